"""What `state fit`, `state simulate` and `show` do differently for a chain."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ketlearn.cli.inputs import any_target, parse_paulis
from ketlearn.cli.questions import Questions
from ketlearn.core.errors import InputError
from ketlearn.state import Shadow, read_counts, read_groups, read_shadow, read_shadows, simulate_shadow
from ketlearn.state.models.chain.experiment import pure_target
from ketlearn.state.models.chain.fitting import read_either, wants_chain
from ketlearn.state.shadows.reading import holds_arrays


def read_for_fit(source: str, method: str, reading: Mapping[str, Any], by: list[str] | None = None) -> Any:
    """Return a file's `Counts`, or its `Shadow` if a chain is to be fitted. With `by`, each label's."""
    dense = partial(read_groups, by=by, **reading) if by else partial(read_counts, **reading)
    options = {name: value for name, value in reading.items() if name != "shots"}
    shadow = partial(read_shadows, by=by, **options) if by else partial(read_shadow, **options)
    found = read_either(source, method, dense, shadow)
    return found.counts() if holds_arrays(source) and not wants_chain(found, method) else found


def chain_questions(
    shadow: Shadow, target: str | None, expect: list[str] | None, circular: str, asked: Questions, bars: bool
) -> tuple[Any, list[str]]:
    """Return the target and the observables of a chain. Refuse, before its fit, what it cannot answer."""
    if asked or bars:
        raise InputError(
            "--reduce, --negativity, --tangle, --chsh, --free, --bars and --paulis need a density matrix, "
            "and this is a chain. Its --plot shows the entanglement, and `state expect` takes any few qubits."
        )
    goal = None if target is None else any_target(target, shadow.qubits, circular)
    if goal is not None:
        pure_target(goal, shadow)
    return goal, parse_paulis(expect, shadow.qubits)


def simulated(
    name: str, qubits: int | None, circular: str, bases: str | None, weak_gates: list[str], **options: Any
) -> Shadow:
    """Return the shots that `state simulate` draws of a chain. `options` are those of `simulate_shadow`."""
    target = any_target(name, qubits, circular)  # type: ignore[arg-type]
    if qubits is None and not isinstance(target, list):
        raise InputError(f"Give the size of {name} with --qubits.")
    try:
        weak = {int(place): float(angle) for place, angle in (gate.split(":") for gate in weak_gates)}
    except ValueError:
        raise InputError(
            "Give --weak-gate as its left qubit and an angle in radians, such as 24:0.4."
        ) from None
    if bases is not None:
        options["bases"] = int(bases) if bases.isdecimal() else bases.replace(",", " ").split()
    given = {key: value for key, value in options.items() if value is not None}
    return simulate_shadow(target, qubits=len(target) if qubits is None else qubits, weak_gates=weak, **given)
