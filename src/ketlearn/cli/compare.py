"""`ketlearn state compare`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ketlearn.cli import options, questions


@options.reads_counts
def compare(
    first: Annotated[str, typer.Argument(metavar="FIRST", help="A file of counts, or a saved fit.")],
    second: Annotated[
        str, typer.Argument(metavar="SECOND", help="Another. Changes are this less the first.")
    ],
    reduce: questions.Reduce = None,
    readout: options.Readout = None,
    second_readout: Annotated[
        Path | None, typer.Option(help="The readout of the second run, if it was calibrated anew.")
    ] = None,
    efficiency: options.Efficiency = None,
    shots: options.Shots = None,
    *,
    reading: dict[str, Any],
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Say whether two runs measured one state, how far apart they are, and which terms differ."""
    from ketlearn import state
    from ketlearn.cli.progress import Progress

    asked, reading, fits = questions.Questions(reduce), reading | {"shots": shots}, []
    with Progress("Fitting the first run") as progress:
        for source, calibration in ((first, readout), (second, second_readout or readout)):
            fits.append(asked.kept(questions.fitted(source, calibration, efficiency, seed, reading)))
            progress.begin("Fitting the second run" if len(fits) == 1 else "Comparing")
        found = state.compare(*fits)
        shown = json.dumps(found.to_json()) if as_json else found.describe((first, second))
    print(shown)
