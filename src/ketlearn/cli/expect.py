"""`ketlearn state expect`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ketlearn.cli import options
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.state.shadows import Expectation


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
    by: options.By = None,
    pool: options.Pool = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """Estimate Pauli observables from shots in random bases, on any number of qubits."""
    from ketlearn.io.text import open_text
    from ketlearn.report.text import printable
    from ketlearn.state.read import read_readout
    from ketlearn.state.shadows.reading import read_shadow, read_shadows

    wanted = [(text, text) for text in observables or ()]
    for path in hamiltonian or ():
        with open_text(path) as file:
            wanted.append((str(path), file.read()))
    if not wanted:
        raise InputError("There is nothing to estimate. Name an observable, such as Z0Z1, or --hamiltonian.")
    errors = None if readout is None else read_readout(readout)
    reading: dict[str, Any] = {"zero": zero, "pool": pool, "encoding": encoding}
    shadows = read_shadows(source, by, **reading) if by else {"": read_shadow(source, **reading)}
    facts, texts = [], []
    for label, shadow in shadows.items():
        estimates = shadow.expect([text for _, text in wanted], readout=errors)
        named = [(name, estimate) for (name, _), estimate in zip(wanted, estimates, strict=True)]
        listed = [{"observable": name, **estimate.to_json()} for name, estimate in named]
        found = {"qubits": shadow.qubits, "shots": shadow.shots, "zero": zero, "estimates": listed}
        facts.append(({"label": label} if by else {}) | found | {"notes": list(shadow.notes)})
        lines = [f"== {printable(label)}"] if by else []
        lines.append(f"{shadow.shots:,} shots of {shadow.qubits} qubits. Qubit 0 is the {zero}most letter.")
        texts.append("\n".join([*lines, *_table(named), *shadow.notes]))
    print(json.dumps(facts if by else facts[0]) if as_json else "\n\n".join(texts))


def _table(named: list[tuple[str, "Expectation"]]) -> list[str]:
    width = max(len("observable"), *(len(name) for name, _ in named))
    lines = [f"  {'observable':<{width}}  matching shots   value [95% interval]"]
    for name, estimate in named:
        sign = "" if str(estimate).startswith("-") else " "
        lines.append(f"  {name:<{width}}  {estimate.shots:>14,}  {sign}{estimate}")
    return lines
