"""Stabiliser states as targets: generators, graphs, and the circuits and tableaus of Stim (Gidney 2021)."""

import re
from collections.abc import Iterable
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.cells import shown
from ketlearn.state.vocabulary.qubits import QubitNames

MAX_STABILISER_QUBITS = 5000  # a tableau grows as the square

_GENERATOR = re.compile(r"[+-]?[IXYZ_]+")
_ANNOTATIONS = {"TICK", "QUBIT_COORDS"}


def graph_state(edges: Iterable[tuple[int, int]]) -> Any:
    """Return a graph state as a target: |+> on every qubit, then a CZ on every edge (Hein et al. 2004).

    Args:
        edges: Pairs of qubits, by their numbers in the counts. One that is listed in both directions, as in
            a device's coupling map, counts once.

    Returns:
        A `stim.Circuit` on the qubits that the edges name, which every `fidelity` takes.

    Raises:
        InputError: If an edge is not two different numbers.

    >>> print(graph_state([(0, 1), (1, 2), (2, 1)]))
    H 0 1 2
    CZ 0 1 1 2
    """
    import stim

    pairs: dict[tuple[int, int], None] = {}
    for edge in edges if isinstance(edges, Iterable) else [edges]:
        ends = list(edge) if isinstance(edge, Iterable) else []
        numbers = all(isinstance(end, Integral) and 0 <= int(end) < MAX_STABILISER_QUBITS for end in ends)
        if len(ends) != 2 or not numbers or ends[0] == ends[1]:
            raise InputError(
                f"The edge {shown(edge)} is not a pair of different qubits, numbered from 0 to "
                f"{MAX_STABILISER_QUBITS - 1}. Give edges such as [(0, 1), (1, 2)]."
            )
        pairs[min(ends), max(ends)] = None
    if not pairs:
        raise InputError("The graph has no edge. Give edges such as [(0, 1), (1, 2)].")
    circuit, joined = stim.Circuit(), [int(end) for pair in pairs for end in pair]
    circuit.append("H", sorted(set(joined)))
    circuit.append("CZ", joined)
    return circuit


def is_stabilisers(target: object) -> bool:
    """Say whether a value is a circuit or a tableau of Stim, or a list of generators such as "-XZI"."""
    if not (isinstance(target, list | tuple) and target):
        return _of_stim(target, "Circuit", "Tableau")
    return all(
        _GENERATOR.fullmatch(g.upper()) if isinstance(g, str) else _of_stim(g, "PauliString") for g in target
    )


def stim_circuit(target: Any) -> Any:
    """Return the Clifford gates that prepare such a target from |0...0>, on its own numbers of qubits.

    Raises:
        InputError: If the generators fix no single state, or the circuit has a step that is no gate.
    """
    import stim

    if not isinstance(target, stim.Circuit | stim.Tableau):
        try:
            generators = [stim.PauliString(str(each).upper()) for each in target]
            if len(set(map(len, generators))) > 1:
                raise ValueError("They differ in length.")
            check_qubits(len(generators[0]), MAX_STABILISER_QUBITS, ".")
            target = stim.Tableau.from_stabilizers(generators, allow_redundant=True)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"The generators fix no single state: {str(error).splitlines()[0].rstrip('.')}. Give as many "
                "independent, commuting Pauli strings as there are qubits."
            ) from None
    given = target.to_circuit("graph_state") if isinstance(target, stim.Tableau) else target
    check_qubits(given.num_qubits, MAX_STABILISER_QUBITS, ".")
    circuit, used = stim.Circuit(), set[int]()
    for step in given:
        if isinstance(step, stim.CircuitRepeatBlock):
            raise InputError("The target has a REPEAT block. Write it out, as `flattened()` does.")
        if step.name in _ANNOTATIONS:
            continue
        on = [each.value for each in step.targets_copy()]
        plain = on and all(each.is_qubit_target for each in step.targets_copy())
        if plain and step.name in ("R", "RX") and used.isdisjoint(on):
            circuit.append("I" if step.name == "R" else "H", on)
        elif plain and stim.gate_data(step.name).is_unitary:
            circuit.append(step)
        elif on:
            raise InputError(
                f"The target has a step {step.name} that is no gate. Give the ideal gates alone."
            )
        used.update(on)
    return circuit


def placed_steps(target: Any, qubits: QubitNames) -> list[tuple[str, list[int]]]:
    """Return each gate of such a target by Stim's name, with the places that it acts on.

    Generators that are text line up with the letters of a basis. Stim's qubit k is the one named k or, where
    the qubits have other names, the k-th from the left.
    """
    circuit = stim_circuit(target)
    steps = [(step.name, [t.value for t in group]) for step in circuit for group in step.target_groups()]
    spelled = isinstance(target, list | tuple) and isinstance(target[0], str)
    used = {qubit for _, on in steps for qubit in on}
    if not spelled and set(qubits) in (used, set(range(circuit.num_qubits))):
        return [(name, list(map(qubits.place, on))) for name, on in steps]
    if circuit.num_qubits != len(qubits):
        raise InputError(f"The target is on {circuit.num_qubits} qubits, where {len(qubits)} are needed.")
    return steps


@cache
def matrix_of(gate: str) -> Complexes:
    """Return the unitary of one of Stim's gates, with its first qubit as the left factor."""
    import stim

    rough = stim.Tableau.from_named_gate(gate).to_unitary_matrix(endian="big").astype(complex)
    # Stim has single precision. The entries that are not zero share one size, and eighths of a turn.
    there = np.abs(rough) > 0.1
    phases = np.exp(0.25j * np.pi * np.round(np.angle(rough) * 4 / np.pi))
    return np.asarray(there * phases / np.sqrt(there[0].sum()))


def _of_stim(value: object, *kinds: str) -> bool:
    return type(value).__module__.partition(".")[0] == "stim" and type(value).__name__ in kinds
