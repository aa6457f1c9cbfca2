"""`ketlearn show`."""

import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ketlearn.cli import options, questions
from ketlearn.cli.outputs import check_outputs
from ketlearn.cli.process_fit import describe, resolve_gate
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.io.archive import Archive

# The module whose `describe_saved` takes each kind of archive. A state gets more, and is handled here.
_DESCRIBERS = {"loader": "loader", "image generator": "images", "recommender": "recommend"}
_STATES = ("state", "chain", "tracker", "learner")


def show(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Anything that ketlearn saved.")],
    target: options.Target = None,
    expect: options.Expect = None,
    reduce: questions.Reduce = None,
    negativity: questions.Negativity = None,
    tangle: questions.Tangle = False,
    chsh: questions.Chsh = False,
    free: questions.Free = None,
    circular: options.Circular = "+i",
    as_json: options.Json = False,
    plot: options.Plot = None,
    page: options.Page = None,
    bars: options.Bars = None,
    paulis: options.Paulis = None,
    table: options.TableFile = None,
) -> None:
    """Describe a saved result. The options other than --json are for states and gates."""
    from ketlearn.io import archive

    check_outputs(files := [plot, page, bars, paulis, table], [path, target])
    pictures = None
    if any(files):
        from ketlearn.cli.pictures import Pictures, check_table, write_table

        pictures = Pictures(plot, page, path, bars, paulis)
        check_table(table)
    builders: dict[str, Callable[[Archive], Any]] = dict.fromkeys(_STATES, _build_state)
    builders |= {kind: partial(_describe, module) for kind, module in _DESCRIBERS.items()}
    saved = archive.load(path, builders | dict.fromkeys(("gate", "gate tracker"), _build_gate))
    asked = questions.Questions(reduce, negativity, tangle, chsh, free)
    if isinstance(saved, tuple):
        if target or expect or pictures or asked:
            raise InputError(f"{path} is not a state, and takes no option but --json.")
        print(json.dumps(saved[1]) if as_json else saved[0])
        return

    if hasattr(saved, "choi"):
        if expect or asked or bars or paulis:
            raise InputError(f"{path} is a gate, which takes --target, --json, --plot, --report and --table.")
        unitary = None if target is None else resolve_gate(target, saved.input_dims, saved.output_dims)
        described = describe(saved, unitary, target, pictures, as_json=as_json)
        if table:
            write_table(table, described)
        return

    from ketlearn.cli.chain import chain_questions
    from ketlearn.cli.inputs import parse_paulis, resolve_target
    from ketlearn.cli.progress import Progress
    from ketlearn.report.summary import summarise
    from ketlearn.state import Chain, Fit

    if asked and not isinstance(saved, Fit):
        raise InputError(
            f"{path} is not a fit. --reduce, --negativity, --tangle, --chsh and --free need one."
        )
    with Progress("Working out the figures"):
        goal: Any
        summary: Any
        if isinstance(saved, Chain):
            goal, observables = chain_questions(
                saved.shadow, target, expect, circular, asked, bool(bars or paulis)
            )
        else:
            dims = asked.dims(saved.dims, target) if isinstance(saved, Fit) else (2,) * saved.qubits
            goal = None if target is None else resolve_target(target, dims, circular)
            observables = parse_paulis(expect, len(dims))
        if asked:
            summary = asked.summary(asked.kept(saved), goal, observables, target)
        elif isinstance(saved, Chain):
            summary = saved.summary(goal, observables, name=target)
        else:
            summary = summarise(saved, goal, observables, name=target)
        printed = json.dumps(summary.to_json()) if as_json else str(summary)
    if pictures:
        pictures.write(summary, goal, target)
        write_table(table, summary)
    print(printed)


def _build_state(archive: "Archive") -> Any:
    from ketlearn.state.saved import BUILDERS

    return BUILDERS[archive.kind](archive)


def _build_gate(archive: "Archive") -> Any:
    from ketlearn.process.saved import BUILDERS

    return BUILDERS[archive.kind](archive)


def _describe(module: str, archive: "Archive") -> Any:
    return import_module(f"ketlearn.cli.{module}").describe_saved(archive)
