"""`ketlearn show`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ketlearn.cli import options


def show(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A fit, tracker or learner that was saved.")],
    target: options.Target = None,
    expect: options.Expect = None,
    circular: options.Circular = "+i",
    as_json: options.Json = False,
    plot: options.Plot = None,
    page: options.Page = None,
) -> None:
    """Describe a saved result."""
    from ketlearn import state
    from ketlearn.cli.inputs import check_outputs, parse_paulis, resolve_target
    from ketlearn.cli.pictures import Pictures
    from ketlearn.cli.progress import Progress
    from ketlearn.report import text
    from ketlearn.report.summary import summarise

    check_outputs([plot, page], [path, target])
    pictures = Pictures(plot, page, path)
    with Progress(f"Opening {path}") as progress:
        saved = state.load(path)
        goal = None if target is None else resolve_target(target, saved.qubits, circular)
        progress.begin("Working out the error bars")
        assert isinstance(saved, state.Fit)
        summary = summarise(saved, goal, parse_paulis(expect, saved.qubits), name=target)
        printed = json.dumps(summary.to_json()) if as_json else text.describe(summary)
    pictures.write(summary, goal, target)
    print(printed)
