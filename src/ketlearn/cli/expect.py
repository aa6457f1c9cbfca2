"""`ketlearn state expect`."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ketlearn.cli import options
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.state.estimate import Estimate
    from ketlearn.state.shadows import Expectation, Shadow

_ELSE = (
    "These bases say little of this fidelity. Try `ketlearn state fit --method mps` or, for a stabiliser "
    "state, measure in those of `ketlearn state bases --target`."
)


@options.reads_counts
def expect(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SHOTS",
            help="A table basis,outcome[,count], - for standard input, or an .npz of unitaries and outcomes.",
        ),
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
    target: options.Target = None,
    purity: Annotated[
        list[str] | None,
        typer.Option(
            metavar="QUBITS",
            help="Give the purity and Rényi entropy of these qubits: 0-4, 0,3,7 or all. May be repeated.",
        ),
    ] = None,
    populations: Annotated[
        str | None, typer.Option(metavar="QUBITS", help="Give the chance of each outcome of these along Z.")
    ] = None,
    zero: Annotated[
        str | None,
        typer.Option(
            help="The end of a basis at which qubit 0 lies: left, the default, or right as in Qiskit."
        ),
    ] = None,
    readout: Annotated[
        Path | None, typer.Option(help="A file with one 2x2 readout matrix a qubit, or calibration counts.")
    ] = None,
    by: options.By = None,
    *,
    reading: dict[str, Any],
    as_json: options.Json = False,
) -> None:
    """Estimate observables, purities and a fidelity from shots in random bases, on any number of qubits."""
    from ketlearn.cli.inputs import any_target
    from ketlearn.cli.progress import Progress
    from ketlearn.core.wording import printable
    from ketlearn.io.text import open_text
    from ketlearn.state.read import read_readout
    from ketlearn.state.shadows.reading import read_shadow, read_shadows

    wanted = [(text, text) for text in observables or ()]
    for path in hamiltonian or ():
        with open_text(path) as file:
            wanted.append((str(path), file.read()))
    if not (wanted or target or purity or populations):
        raise InputError(
            "There is nothing to estimate. Name an observable, such as Z0Z1, or give --hamiltonian, "
            "--target, --purity or --populations."
        )
    errors = None if readout is None else read_readout(readout)
    facts, texts, end = [], [], zero or "left"
    with Progress("Reading the shots") as progress:
        reading = reading | {"zero": zero}
        shadows = read_shadows(source, by, **reading) if by else {"": read_shadow(source, **reading)}
        progress.begin("Estimating")
        for label, shadow in shadows.items():
            estimates = shadow.expect([text for _, text in wanted], readout=errors)
            named = [(name, estimate) for (name, _), estimate in zip(wanted, estimates, strict=True)]
            goal = None if target is None else any_target(target, shadow.qubits, reading["circular"])
            figures, rows = _figures(shadow, goal, target, purity or [], populations, errors)
            listed = [{"observable": name, **estimate.to_json()} for name, estimate in named]
            found = {"qubits": shadow.qubits, "shots": shadow.shots, "zero": end, "estimates": listed}
            facts.append(({"label": label} if by else {}) | found | figures | {"notes": list(shadow.notes)})
            lines = [f"== {printable(label)}"] if by else []
            lines.append(
                f"{shadow.shots:,} shots of {shadow.qubits} qubits. Qubit 0 is the {end}most letter."
            )
            texts.append("\n".join([*lines, *(_table(named) if named else []), *rows, *shadow.notes]))
    print(json.dumps(facts if by else facts[0]) if as_json else "\n\n".join(texts))


def _figures(
    shadow: "Shadow", goal: Any, name: str | None, purities: list[str], populations: str | None, readout: Any
) -> tuple[dict[str, Any], list[str]]:
    """Return the figures that were asked for, as JSON and as lines."""
    from ketlearn.state.shadows.choice import INFORMATIVE

    facts: dict[str, Any] = {}
    rows: list[tuple[str, Estimate]] = []
    notes = []
    if goal is not None:
        fidelity = shadow.fidelity(goal, readout=readout)
        facts["fidelity"], notes = (
            fidelity.to_json(),
            [_ELSE] * (fidelity.high - fidelity.low > INFORMATIVE),
        )
        rows.append((f"fidelity to {name}", fidelity))
    for text in purities:
        qubits = _qubits(text, shadow.qubits)
        part = shadow.reduced(qubits, readout=readout)
        both = {"purity": part.purity.to_json(), "renyi": part.renyi.to_json()}
        facts.setdefault("purities", []).append({"qubits": qubits or list(range(shadow.qubits)), **both})
        rows += [(f"purity of {text}", part.purity), (f"Rényi entropy of {text}, bits", part.renyi)]
    if populations is not None:
        found = shadow.populations(_qubits(populations, shadow.qubits), readout=readout)
        facts["populations"] = {bits: estimate.to_json() for bits, estimate in found.items()}
        rows += [(f"population of {bits}", estimate) for bits, estimate in found.items()]
    width = max((len(label) for label, _ in rows), default=0)
    return facts, [*(f"  {label:<{width}}  {estimate}" for label, estimate in rows), *notes]


def _qubits(text: str, size: int) -> list[int] | None:
    """Return the numbers in text such as "0-2,7", or None for "all"."""
    if text.strip().lower() == "all":
        return None
    qubits: list[int] = []
    for part in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split():
        found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        if not found or not int(found[1]) <= int(found[2] or found[1]) < size:
            raise InputError(
                f"Cannot take the qubits {text!r}. Give all, or such as 0-2,7, from 0 to {size - 1}."
            )
        qubits += range(int(found[1]), int(found[2] or found[1]) + 1)
    return qubits


def _table(named: list[tuple[str, "Expectation"]]) -> list[str]:
    width = max(len("observable"), *(len(name) for name, _ in named))
    lines = [f"  {'observable':<{width}}  matching shots   value [95% interval]"]
    for name, estimate in named:
        sign = "" if str(estimate).startswith("-") else " "
        lines.append(f"  {name:<{width}}  {estimate.shots:>14,}  {sign}{estimate}")
    return lines
