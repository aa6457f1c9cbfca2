"""Named gates, and the check of a target."""

import math
import re
from functools import reduce
from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes, as_complexes
from ketlearn.core.errors import InputError
from ketlearn.process.foreign import foreign_unitary
from ketlearn.process.inputs import check_gate_dims
from ketlearn.state.vocabulary import QubitNames

_PAULIS = {"i": np.eye(2), "x": np.eye(2)[::-1], "y": np.array([[0, -1j], [1j, 0]]), "z": np.diag([1, -1])}
_SWAP, _HALF = np.eye(4)[[0, 2, 1, 3]], math.sqrt(0.5)
_FIXED = _PAULIS | {
    "h": _HALF * (_PAULIS["x"] + _PAULIS["z"]),
    "s": np.diag([1, 1j]),
    "t": np.diag([1, 1j**0.5]),
    "sx": _HALF * 1j**0.5 * (np.eye(2) - 1j * _PAULIS["x"]),
    "swap": _SWAP,
    "iswap": _SWAP * np.array([1, 1j, 1j, 1]),
    "sqrtiswap": np.diag([1, _HALF, _HALF, 1]) + np.diag([0, 1j * _HALF, 1j * _HALF, 0])[::-1],
    "ecr": _HALF * (np.kron(_PAULIS["x"], np.eye(2)) - np.kron(_PAULIS["y"], _PAULIS["x"])),
}
_ALIASES = {
    "not": "x",
    "cnot": "cx",
    "toffoli": "ccx",
    "fredkin": "cswap",
    "hadamard": "h",
    "ms": "rxx(pi/2)",
}
_ANGLE = r"\(([+-]?)(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)?\*?(pi|π)?(?:/([1-9]\d*))?\)"
_ROUNDING = 5e-3  # of the entries of a published matrix
NAMES = (
    "identity, x, y, z, h, s, t, sx, swap, iswap, sqrtiswap, ecr, ms, a rotation such as rx(pi/2), "
    "rzz(0.3) or p(pi/4), any of those after c for a control (cx, cz, ccx) or before dg for its inverse "
    "(sdg), or one for each qubit between commas"
)


def named_gate(name: str, qubits: int | None = None) -> Complexes:
    """Return the unitary of a named gate. The left qubit is the left tensor factor, and any control.

    Qiskit writes its first qubit on the right, so its matrix for `cx(1, 0)` is this `cx`.

    Args:
        name: identity, x, y, z, h, s, t, sx, swap, iswap, sqrtiswap, ecr or ms; a rotation exp(-iθP/2) about
            any Pauli string, such as rx(pi/2) or rzz(0.3); or the phase p(θ). Each c in front adds a control,
            as in cz and ccx, and dg at the end inverts. Commas make a tensor product, such as "x,i".
        qubits: How many, for the identity.

    Returns:
        The matrix, of shape (d, d).

    Raises:
        InputError: If the name is unknown.

    >>> named_gate("cz").diagonal().real
    array([ 1.,  1.,  1., -1.])
    """
    keys = re.sub(r"[\s_]", "", name.lower()).replace("√", "sqrt").split(",")
    if keys in (["i"], ["id"], ["idle"], ["identity"]):
        check_gate_dims(*2 * [(2,) * (qubits or 1)])
        return np.eye(2 ** (qubits or 1), dtype=complex)
    factors: list[Any] = [_factor(key) for key in keys] if len(name) < 200 else [None]
    if any(factor is None for factor in factors):
        raise InputError(f"Unknown gate {name!r}. Give {NAMES}.")
    check_gate_dims(*2 * [tuple(len(factor) for factor in factors)])
    return np.asarray(reduce(np.kron, factors), complex)


def _factor(key: str) -> Any:
    key = _ALIASES.get(key, key)
    if key in _FIXED:
        return _FIXED[key]
    if (match := re.fullmatch(r"(p|phase|r[ixyz]{1,5})" + _ANGLE, key)) and (match[3] or match[4]):
        angle = float(match[2] + (match[3] or "1")) * (math.pi if match[4] else 1) / int(match[5] or 1)
        if match[1][0] == "p":
            return np.diag([1, np.exp(1j * angle)])
        string = reduce(np.kron, [_PAULIS[letter] for letter in match[1][1:]])
        return math.cos(angle / 2) * np.eye(len(string)) - 1j * math.sin(angle / 2) * string
    if key.startswith("c") and not key.startswith("c" * 5) and (inner := _factor(key[1:])) is not None:
        return np.kron(np.diag([1, 0]), np.eye(len(inner))) + np.kron(np.diag([0, 1]), inner)
    if key.endswith("dg") and (inner := _factor(key[:-2])) is not None:
        return inner.conj().T
    return None


def as_unitary(target: Any, inputs: int, outputs: int, names: QubitNames | None = None) -> Complexes:
    """Return a target as an exact unitary, or as an isometry if more comes out than goes in.

    Args:
        target: A name of `named_gate`, a matrix of shape (outputs, inputs), or what `foreign_unitary` takes.
        inputs: The dimension that goes in.
        outputs: That which comes out.
        names: The qubits' own numbers or wires, if they have them.

    Returns:
        V, with V†V = I.

    Raises:
        InputError: If the shape is wrong, or the matrix is not unitary up to rounding.
    """
    if isinstance(target, str):
        idle = target.strip().lower() in ("i", "id", "idle", "identity")
        matrix = np.eye(inputs, dtype=complex) if idle else named_gate(target)
    else:
        names = names or QubitNames(inputs.bit_length() - 1)
        matrix = as_complexes(foreign_unitary(target, names), "The target")
    if matrix.shape != (outputs, inputs):
        raise InputError(f"The target has shape {matrix.shape}, where this gate needs {(outputs, inputs)}.")
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    if outputs < inputs or np.abs(values - 1).max() > _ROUNDING * math.sqrt(inputs):
        least = values[-1] if outputs >= inputs else 0
        raise InputError(
            f"The target is not unitary: its singular values run from {least:.3g} to {values[0]:.3g}, where "
            "all must be 1. Give the unitary of the gate, and not its Choi or transfer matrix."
        )
    return np.asarray(left @ right)
