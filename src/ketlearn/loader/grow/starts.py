"""Circuits that need no search: a matrix-product state, and exact preparation."""

import math

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.loader.grow.candidate import Candidate
from ketlearn.loader.grow.wiring import Wiring, removable

ONE, J = np.eye(2), np.array([[0.0, -1], [1, 0]])  # RY(t) = exp(t J / 2)
X, Z = np.array([[0.0, 1], [1, 0]]), np.diag([1.0, -1])
# A rotation of two qubits is the product of two unit quaternions, over these two sets of units.
_LEFT = [np.kron(a, b) for a, b in ((ONE, ONE), (J, ONE), (Z, J), (J @ Z, J))]
_RIGHT = [np.kron(a, b) for a, b in ((ONE, ONE), (ONE, J), (J, Z), (J, J @ Z))]
_PRODUCTS = np.array([[left @ right for right in _RIGHT] for left in _LEFT])

_Gates = list[tuple[str, tuple[int, ...], tuple[float, ...]]]


def tree(roots: Reals, wiring: Wiring, *, greedy: bool) -> Candidate:
    """Return 2n - 3 gates that load a bond of two between n >= 2 qubits.

    Qubit after qubit is folded into a neighbour, keeping the two largest of their four Schmidt vectors:
    the least significant first or, if `greedy`, whichever loses least. The circuit undoes the folds.
    """
    left, gates = list(range(len(wiring))), _Gates()
    state = roots.reshape((2,) * len(left)).T

    def facing(fold: tuple[int, int]) -> Reals:
        return np.moveaxis(state, [left.index(q) for q in fold], [0, 1]).reshape(4, -1)

    def lost(fold: tuple[int, int]) -> float:
        matrix = facing(fold)
        return float(np.linalg.eigvalsh(matrix @ matrix.T)[:2].sum())

    while len(left) > 2:
        folds = [(a, b) for a in removable(wiring, left) for b in left if wiring[a, b]]
        a, b = min(folds, key=lost) if greedy else folds[0]
        matrix = facing((a, b))
        basis = np.linalg.eigh(matrix @ matrix.T)[1][:, ::-1].copy()
        basis[:, 3] *= np.linalg.det(basis)
        left.remove(a)
        state = np.moveaxis((basis[:, :2].T @ matrix).reshape((2,) * len(left)), 0, left.index(b))
        gates = _rotation(a, b, basis) + gates
    return Candidate.of(len(wiring), _pair(left[0], left[1], state) + gates)


def _layer(a: int, b: int, first: float, second: float) -> _Gates:
    return [("ry", (a,), (first,)), ("ry", (b,), (second,))]


def _rotation(a: int, b: int, matrix: Reals) -> _Gates:
    """Return two CZ and six RY for a matrix of SO(4), from the Euler angles of its two quaternions."""
    left, _, right = np.linalg.svd(np.einsum("ijkl,kl", _PRODUCTS, matrix))
    angles = []
    for w, x, y, z in (left[:, 0], right[0]):
        both, apart = math.atan2(x, w), math.atan2(z, y)
        angles.append((both - apart, 2 * math.atan2(math.hypot(y, z), math.hypot(w, x)), both + apart))
    (before_a, middle_b, after_a), (before_b, middle_a, after_b) = angles
    cz: _Gates = [("cz", (a, b), ())]
    middle = _layer(a, b, middle_a, middle_b)
    return _layer(a, b, before_a, before_b) + cz + middle + cz + _layer(a, b, after_a, after_b)


def _pair(a: int, b: int, state: Reals) -> _Gates:
    """Return one CZ that prepares two qubits, by their Schmidt form."""
    u, values, v = np.linalg.svd(state)
    weight = math.atan2(-values[1] * np.linalg.det(u @ v), values[0])
    last = 2 * math.atan2(u[1, 0], u[0, 0]), 2 * math.atan2(v[0, 1], v[0, 0]) - math.pi / 2
    return [*_layer(a, b, 2 * weight, math.pi / 2), ("cz", (a, b), ()), *_layer(a, b, *last)]


def exact(target: Reals) -> Candidate:
    """Return 2^n - n - 1 gates that load any probabilities: uniformly controlled RY gates."""
    qubits, gates = len(target).bit_length() - 1, _Gates()
    for above in range(qubits):
        qubit, halves = qubits - 1 - above, np.sqrt(target.reshape(1 << above, 2, -1).sum(axis=2))
        angles = 2 * np.arctan2(halves[:, 1], halves[:, 0])
        for _ in range(above):  # the Walsh-Hadamard transform
            angles = (angles.reshape(2, -1).T @ (X + Z) / 2).ravel()
        for k in range(1 << above):  # in Gray code, so that one CZ leads from each parity to the next
            gates += [("cz", (qubit, qubit + (k & -k).bit_length()), ())] if k else []
            gates.append(("ry", (qubit,), (angles[k ^ k >> 1],)))
    return Candidate.of(qubits, gates)
