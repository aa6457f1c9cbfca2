"""`ketlearn state expect`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ketlearn.cli import options
from ketlearn.core.errors import InputError


def expect(
    source: Annotated[
        str, typer.Argument(metavar="SHOTS", help="A table basis,outcome[,count], or - for standard input.")
    ],
    observables: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="OBSERVABLES", help="Such as ZZI, Z0Z7 or '0.5*Z0Z1 - X2'.", show_default=False
        ),
    ] = None,
    hamiltonian: Annotated[
        list[Path] | None,
        typer.Option(help="A file with a sum to estimate, one term a line, such as -0.5 Z0Z1."),
    ] = None,
    zero: Annotated[
        str, typer.Option(help="The end of a basis at which qubit 0 lies: left, or right as in Qiskit.")
    ] = "left",
    readout: Annotated[
        Path | None, typer.Option(help="A file with one 2x2 readout matrix a qubit, or calibration counts.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Estimate Pauli observables from shots in random bases, on any number of qubits."""
    from ketlearn.io.text import open_text
    from ketlearn.state.read import read_readout
    from ketlearn.state.shadows import read_shadow

    wanted = [(text, text) for text in observables or ()]
    for path in hamiltonian or ():
        with open_text(path) as file:
            wanted.append((str(path), file.read()))
    if not wanted:
        raise InputError("There is nothing to estimate. Name an observable, such as Z0Z1, or --hamiltonian.")
    errors = None if readout is None else read_readout(readout)
    shadow = read_shadow(source, zero=zero)
    estimates = shadow.expect([text for _, text in wanted], readout=errors)
    named = [(name, estimate) for (name, _), estimate in zip(wanted, estimates, strict=True)]
    if as_json:
        listed = [{"observable": name, **estimate.to_json()} for name, estimate in named]
        print(json.dumps({"qubits": shadow.qubits, "shots": shadow.shots, "zero": zero, "estimates": listed}))
        return
    width = max(len("observable"), *(len(name) for name, _ in named))
    print(f"{shadow.shots:,} shots of {shadow.qubits} qubits. Qubit 0 is the {zero}most letter.")
    print(f"  {'observable':<{width}}  matching shots   value [95% interval]")
    for name, estimate in named:
        sign = "" if str(estimate).startswith("-") else " "
        print(f"  {name:<{width}}  {estimate.shots:>14,}  {sign}{estimate}")
