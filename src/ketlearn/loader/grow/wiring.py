"""Which qubits may share a gate, as a symmetric matrix of booleans."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from operator import index
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown

Wiring: TypeAlias = NDArray[np.bool_]


def edges_of(coupling: Any, qubits: Sequence[int]) -> list[tuple[int, int]]:
    """Return the pairs (a < b) of a list or a `CouplingMap`, or among some qubits: "line", "ring" or None."""
    if coupling is None:
        coupling = combinations(qubits, 2)
    elif isinstance(coupling, str) and coupling in ("line", "ring"):
        coupling = pairwise([*qubits, *qubits[: coupling == "ring"]])
    try:
        edges = [(index(a), index(b)) for a, b in coupling]
    except (TypeError, ValueError):
        edges = [(-1, -1)]
    if any(min(edge) < 0 for edge in edges):
        raise InputError(
            f"The coupling is {shown(coupling)}. Give 'line', 'ring', or pairs such as [(0, 1), (1, 2)]."
        )
    return [(min(a, b), max(a, b)) for a, b in edges if a != b]


def joined(wiring: Wiring, among: Sequence[int]) -> bool:
    """Say whether gates lead from each of some qubits to all the others, without leaving them."""
    reached, rows = list(among[:1]), wiring.tolist()
    for qubit in reached:
        reached += [q for q in among if rows[qubit][q] and q not in reached]
    return len(reached) == len(among)


def removable(wiring: Wiring, among: Sequence[int]) -> list[int]:
    """Return those of some joined qubits that can be left out without cutting the others apart."""
    return [q for q in among if joined(wiring, [k for k in among if k != q])]
