"""Targets in any form, as a dense array or as a chain."""

from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes, as_complexes
from ketlearn.core.density import as_state, square_root
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.state.vocabulary.circuits import circuit_chain, circuit_ket, is_circuit, of_quimb, unmeasured
from ketlearn.state.vocabulary.named import named_chain
from ketlearn.state.vocabulary.qubits import Names, QubitNames
from ketlearn.state.vocabulary.stabilisers import is_stabilisers, stim_circuit
from ketlearn.state.vocabulary.tensors import Tensors, from_dense, is_chain, normalised, to_dense

_MAX_KET_QUBITS = 16  # up to which a circuit is simulated as a ket, sooner than quimb is imported


def as_dense(target: Any, qubits: int | None = None, names: Names = None) -> Any:
    """Return a circuit, a chain or another library's state as an array, and any other value as it is.

    Args:
        target: A Qiskit circuit, `Statevector`, `DensityMatrix` or `StabilizerState`; a PennyLane tape or
            QNode; a QuTiP `Qobj`; a quimb MPS; a circuit or tableau of Stim; stabiliser generators; tensors
            A[left, spin, kraus, right]; or a result that has them.
        qubits: The number of qubits measured, if known.
        names: Their numbers or wires from left to right, if they have their own.

    Returns:
        A ket or a matrix, unchecked, whose first tensor factor is the leftmost letter of a basis.
    """
    target = unwrapped(target)
    if is_chain(target):
        check_qubits(len(target))
        return to_dense(normalised(target))
    if is_circuit(target):
        return circuit_ket(target, QubitNames(check_qubits(qubits or _width(target)), names))
    return foreign_array(target, None if qubits is None else QubitNames(qubits, names))


def as_chain(target: Any, qubits: int, names: Names = None) -> Tensors:
    """Return any target as tensors A[left, spin, kraus, right] of trace one, from left to right.

    Args:
        target: A name, a ket, a density matrix, or anything that `as_dense` takes, on any number of qubits.
        qubits: The number of qubits measured.
        names: Their numbers or wires from left to right, if they have their own.

    Returns:
        The tensors, in left-canonical form. Those of a pure state have one Kraus index.

    Raises:
        InputError: If the target is no state, or is on another number of qubits.

    >>> [tensor.shape for tensor in as_chain("ghz", 3)]
    [(1, 2, 1, 2), (2, 2, 1, 2), (2, 2, 1, 1)]
    """
    target, named = unwrapped(target), QubitNames(qubits, names)
    if isinstance(target, str):
        chain = normalised(named_chain(target, qubits))
    elif is_chain(target):
        chain = normalised(target)
    elif is_circuit(target):
        small = qubits <= _MAX_KET_QUBITS
        chain = from_dense(circuit_ket(target, named)) if small else circuit_chain(target, named)
    else:
        chain = from_dense(_root(as_complexes(foreign_array(target, named), "The target"), qubits))
    if len(chain) != qubits:
        raise InputError(f"The target is on {len(chain)} qubits, where {qubits} are needed.")
    return chain


def foreign_array(value: Any, qubits: QubitNames | None) -> Any:
    """Return the array of a state or dense operator of QuTiP or Qiskit, and any other value as it is."""
    if hasattr(value, "isbra"):  # QuTiP's first factor is leftmost, as ours is
        return (value.dag() if value.isbra else value).full()
    if not (hasattr(value, "reverse_qargs") and isinstance(value.data, np.ndarray)):
        return value
    if qubits is None or value.num_qubits != len(qubits):
        return value.data
    # Factor j of Qiskit's array, from the left, is its qubit n - 1 - j.
    size, order = len(qubits), np.argsort(qubits.qiskit_places()[::-1])
    axes = [side * size + factor for side in range(value.data.ndim) for factor in order]
    return value.data.reshape((2,) * len(axes)).transpose(axes).reshape(value.data.shape)


def unwrapped(target: Any) -> Any:
    """Return the tensors of a fitted chain or of quimb's, or the circuit of a stabiliser state."""
    target = getattr(target, "clifford", target)
    if hasattr(target, "symplectic_matrix"):
        return target.to_circuit()
    if hasattr(target, "permute_arrays"):
        return of_quimb(target)
    return target.tensors if is_chain(getattr(target, "tensors", None)) else target


def _width(circuit: Any) -> int:
    """Return the qubits of a circuit: for PennyLane's, up to its highest wire."""
    if is_stabilisers(circuit):
        return int(stim_circuit(circuit).num_qubits)
    circuit = unmeasured(circuit)
    if hasattr(circuit, "operations"):
        return 1 + max((wire for wire in circuit.wires if isinstance(wire, int)), default=0)
    return int(circuit.num_qubits)


def _root(state: Complexes, qubits: int) -> Complexes:
    """Return A with A A† the state, of trace one. A ket may be past the limit of a density matrix."""
    if state.size == 2**qubits == max(state.shape, default=0) and state.any():
        ket = state.ravel() / np.abs(state).max()
        return np.asarray(ket / np.linalg.norm(ket))
    state = as_state(state, "The target")
    return state if state.ndim == 1 else square_root(state)
