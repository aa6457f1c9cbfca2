"""`ketlearn state simulate`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ketlearn.cli import options
from ketlearn.cli.outputs import check_outputs


def simulate(
    name: Annotated[
        str,
        typer.Argument(
            metavar="STATE",
            help="bell, phi-, psi+, psi-, ghz, w, cluster, a product such as 0+R, or a file with a ket, a "
            "matrix, a saved chain or an OpenQASM circuit.",
        ),
    ],
    qubits: Annotated[int | None, typer.Option(help="The size of ghz, w and cluster.")] = None,
    dims: Annotated[
        str | None, typer.Option(help="For qudits, the levels of each site, such as 2,3.")
    ] = None,
    shots: Annotated[
        int | None, typer.Option(help="The shots in each basis. By default 1,000, and 100 for a chain.")
    ] = None,
    noise: Annotated[float, typer.Option(help="The share of white noise in the state.")] = 0.0,
    bases: Annotated[
        str | None,
        typer.Option(
            help="The bases, such as XX,ZZ, or how many to draw at random. By default all, or past 12 qubits "
            "1,000 random ones."
        ),
    ] = None,
    local_noise: Annotated[
        float | None, typer.Option(help="For a chain, the chance that each qubit is depolarised.")
    ] = None,
    weak_gate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="QUBIT:ANGLE",
            help="For a chain, the radians by which the CZ from a qubit to the next falls short, such as "
            "24:0.4. May be given repeatedly.",
        ),
    ] = None,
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
    from ketlearn.cli.chain import simulated
    from ketlearn.cli.inputs import resolve_target
    from ketlearn.cli.progress import Progress
    from ketlearn.core.limits import MAX_QUBITS, check_dims
    from ketlearn.io.atomic import replacing
    from ketlearn.state.read import read_readout
    from ketlearn.state.writing import csv_text, json_text

    check_outputs([output], [name, readout])
    sites = None if dims is None else check_dims(options.parse_bits(dims, "--dims") or ())
    if sites and qubits not in (None, len(sites)):
        raise typer.BadParameter(
            f"it lists {len(sites)} sites, and --qubits is {qubits}.", param_hint="--dims"
        )
    shared: dict[str, Any] = {"noise": noise, "readout": readout and read_readout(readout), "seed": seed}
    of_chain = local_noise is not None or weak_gate
    if sites and of_chain:
        raise typer.BadParameter("a chain is of qubits.", param_hint="--dims")
    counts: state.Counts | state.Shadow
    with Progress("Simulating"):
        if of_chain or (not sites and ((qubits or 0) > MAX_QUBITS or (bases or "").isdecimal())):
            shared |= {"shots": shots, "local_noise": local_noise}
            counts = simulated(name, qubits, circular, bases, weak_gate or [], **shared)
            sizes: dict[str, float] = {"bases": len(counts.by_basis), "counts": counts.shots}
        else:
            counts = state.simulate(
                resolve_target(name, sites or qubits, circular),
                1000 if shots is None else shots,
                dims=sites,
                bases=None if bases is None else bases.replace(",", " ").split(),
                **shared,
            )
            sizes = {"bases": len(counts.observed), "counts": counts.total}
        if output is not None:
            with replacing(output) as stream:
                pieces = (json_text if output.suffix.lower() == ".json" else csv_text)(counts)
                stream.writelines(piece.encode() for piece in pieces)
    if output is None:
        sys.stdout.writelines((json_text if as_json else csv_text)(counts))
        return
    facts = {"simulated": True, "qubits": counts.qubits, **sizes}
    sentence = "Simulated {counts:,.0f} shots of {qubits} qubits in {bases:,} bases, into {output}."
    sentence = (
        sentence if set(getattr(counts, "dims", [2])) == {2} else sentence.replace(" qubits in", " qudits in")
    )
    print(json.dumps(facts | {"output": str(output)}) if as_json else sentence.format(**facts, output=output))
