"""Which qubits may share a gate, as a symmetric matrix of booleans."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown

Wiring: TypeAlias = NDArray[np.bool_]


def wiring_of(coupling: Any, qubits: int) -> Wiring:
    """Read "line", "ring", pairs of qubits or Qiskit's `CouplingMap`. With None, every pair is allowed."""
    if coupling is None:
        return ~np.eye(qubits, dtype=bool)
    if isinstance(coupling, str) and coupling in ("line", "ring"):
        coupling = [(q, (q + 1) % qubits) for q in range(qubits - (coupling == "line"))]
    try:
        edges = np.array([(a, b) for a, b in coupling] or np.empty((0, 2), int)).astype(
            int, casting="same_kind"
        )
    except (TypeError, ValueError):
        edges = np.array([[-1, -1]])
    if (edges < 0).any():
        raise InputError(
            f"The coupling is {shown(coupling)}. Give 'line', 'ring', or pairs such as [(0, 1), (1, 2)]."
        )
    a, b = edges[(edges < qubits).all(axis=1)].T
    wiring = np.zeros((qubits, qubits), bool)
    wiring[a, b] = wiring[b, a] = a != b
    if apart := sorted(set(range(qubits)) - _reached(wiring, range(qubits))):
        raise InputError(
            f"The coupling does not join qubit {apart[0]} to qubit 0 within qubits 0 to {qubits - 1}. "
            "Number the device's qubits that you mean to use from 0."
        )
    return wiring


def removable(wiring: Wiring, among: Sequence[int]) -> list[int]:
    """Return those of some joined qubits that can be left out without cutting the others apart."""
    return [q for q in among if len(_reached(wiring, [k for k in among if k != q])) == len(among) - 1]


def _reached(wiring: Wiring, among: Sequence[int]) -> set[int]:
    reached, rows = list(among[:1]), wiring.tolist()
    for qubit in reached:
        reached += [q for q in among if rows[qubit][q] and q not in reached]
    return set(reached)
