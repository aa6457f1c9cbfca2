"""`ketlearn state simulate`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from ketlearn.cli import options
from ketlearn.cli.outputs import check_outputs


def simulate(
    name: Annotated[
        str,
        typer.Argument(
            metavar="STATE",
            help="bell, phi-, psi+, psi-, ghz, w, a product such as 0+R, or a file with a ket or a matrix.",
        ),
    ],
    qubits: Annotated[int | None, typer.Option(help="The size of ghz and w.")] = None,
    dims: Annotated[
        str | None, typer.Option(help="For qudits, the levels of each site, such as 2,3.")
    ] = None,
    shots: Annotated[int, typer.Option(help="The shots in each basis.")] = 1000,
    noise: Annotated[float, typer.Option(help="The share of white noise in the state.")] = 0.0,
    bases: Annotated[str | None, typer.Option(help="The bases, such as XX,ZZ. By default, all.")] = None,
    readout: options.Readout = None,
    circular: options.Circular = "+i",
    seed: options.Seed = 0,
    as_json: options.Json = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write the counts here: CSV, or JSON for .json.")
    ] = None,
) -> None:
    """Simulate the counts of a known state in Pauli bases, or in the unbiased bases of qudits."""
    from ketlearn import state
    from ketlearn.cli.inputs import resolve_target
    from ketlearn.cli.progress import Progress
    from ketlearn.core.limits import check_dims
    from ketlearn.io.atomic import replacing
    from ketlearn.state.read import read_readout
    from ketlearn.state.writing import csv_text, json_text

    check_outputs([output], [name, readout])
    sites = None if dims is None else check_dims(options.parse_bits(dims, "--dims") or ())
    if sites and qubits not in (None, len(sites)):
        raise typer.BadParameter(
            f"it lists {len(sites)} sites, and --qubits is {qubits}.", param_hint="--dims"
        )
    with Progress("Simulating"):
        counts = state.simulate(
            resolve_target(name, sites or qubits, circular),
            shots,
            dims=sites,
            noise=noise,
            bases=None if bases is None else bases.replace(",", " ").split(),
            readout=None if readout is None else read_readout(readout),
            seed=seed,
        )
        if output is not None:
            with replacing(output) as stream:
                pieces = (json_text if output.suffix.lower() == ".json" else csv_text)(counts)
                stream.writelines(piece.encode() for piece in pieces)
    if output is None:
        sys.stdout.writelines((json_text if as_json else csv_text)(counts))
        return
    facts = {
        "simulated": True,
        "qubits": counts.qubits,
        "bases": len(counts.observed),
        "counts": counts.total,
    }
    sentence = "Simulated {counts:,.0f} shots of {qubits} qubits in {bases:,} bases, into {output}."
    sentence = sentence if set(counts.dims) == {2} else sentence.replace(" qubits in", " qudits in")
    print(json.dumps(facts | {"output": str(output)}) if as_json else sentence.format(**facts, output=output))
