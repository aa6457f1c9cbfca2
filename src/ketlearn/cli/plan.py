"""`ketlearn state plan`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ketlearn.cli import options, questions
from ketlearn.core.errors import InputError


@options.reads_counts
def plan(
    pilot: Annotated[
        str | None, typer.Argument(metavar="[PILOT]", help="The counts or the saved fit of a pilot run.")
    ] = None,
    *,
    error: Annotated[float, typer.Option(help="The wanted half-width of the 95% interval: 0.01 for ±0.01.")],
    target: options.Target = None,
    figure: Annotated[
        str,
        typer.Option(
            help="fidelity, purity, concurrence, tangle, entropy, chsh, negativity (of the first qubit "
            "against the rest), or an observable such as ZZI."
        ),
    ] = "fidelity",
    qubits: Annotated[int | None, typer.Option(help="How many, for a target such as ghz.")] = None,
    noise: Annotated[
        float | None, typer.Option(help="The share of white noise expected in the target. Default: 0.05.")
    ] = None,
    all_bases: Annotated[
        bool,
        typer.Option("--all-bases", help="Plan for every basis, and not only those that the figure needs."),
    ] = False,
    readout: options.Readout = None,
    efficiency: options.Efficiency = None,
    shots: options.Shots = None,
    reading: dict[str, Any],
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Work out the shots and the bases that a wanted error bar takes, from a pilot run or a target."""
    from ketlearn import state
    from ketlearn.cli.inputs import resolve_target
    from ketlearn.cli.progress import Progress
    from ketlearn.state.read import read_readout

    settings: dict[str, Any] = {"figure": figure, "bases": "all" if all_bases else None, "seed": seed}
    source: Any
    with Progress("Planning"):
        if pilot is not None and target is None and pilot.isalnum() and not Path(pilot).exists():
            raise InputError(f"There is no file {pilot}. To plan for a state, give --target {pilot}.")
        if pilot is not None:
            source = questions.fitted(pilot, readout, efficiency, seed, reading | {"shots": shots})
            if target is not None:
                settings["target"] = resolve_target(target, source.dims, reading["circular"])
            settings["qubits"] = qubits
        elif target is None:
            raise InputError("There is nothing to plan from. Give the counts of a pilot run, or --target.")
        elif efficiency or shots:
            raise InputError("--efficiency and --shots are for a pilot run. Give one, or leave them out.")
        else:
            source = resolve_target(target, qubits, reading["circular"])
            settings["readout"] = None if readout is None else read_readout(readout)
        found = state.plan(source, error, noise=noise, **settings)
    print(json.dumps(found.to_json()) if as_json else found)
