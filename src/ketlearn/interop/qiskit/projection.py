"""Kerenidis and Prakash's projection with threshold, gate by gate."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.recommend.quantum import Projector, register_size
from ketlearn.recommend.sparse import as_sparse

MAX_GATES = 2 * 10**6


def projection_circuit(matrix: object, vector: ArrayLike, *, threshold: float, phase_bits: int) -> Any:
    """Return the circuit that `recommend.quantum.project` simulates, without measurements.

    Its registers, from qubit 0 on, are item, user, phase and flag. Where the flag is 1, and user and phase
    are 0, the amplitudes of item are the projection of the normalised vector (Kerenidis and Prakash 2017):

        Σ_i a_i <v_i|x> v_i

    Here v_i are the right singular vectors, and a_i is the chance that phase estimation puts the singular
    value at or above the threshold.

    Args:
        matrix: Dense or sparse, of shape (users, items).
        vector: x, of shape (items,).
        threshold: The least singular value to keep.
        phase_bits: The qubits of phase estimation.

    Returns:
        The `QuantumCircuit`.

    Raises:
        InputError: If the vector is zero or does not fit, or the circuit would pass 2,000,000 gates.
    """
    qiskit = require("qiskit")
    from qiskit.circuit.library import QFTGate

    projector = Projector(as_sparse(matrix), threshold, phase_bits)
    x, (rows, columns) = projector.checked(vector), projector.matrix.shape
    if not x.any():
        raise InputError("The vector is zero, so it has no quantum state. Give a non-zero entry.")
    sizes = {"item": register_size(columns), "user": register_size(rows), "phase": phase_bits, "flag": 1}
    gates = 2 ** (sizes["item"] + sizes["user"] + phase_bits + 3)
    if gates > MAX_GATES:
        raise InputError(
            f"The circuit would have about {gates:,} gates, past the limit of {MAX_GATES:,}. "
            "Use fewer rows, columns or phase bits, or the closed form in recommend.quantum.project."
        )
    # OpenQASM has a gate named phase.
    item, user, phase, flag = (qiskit.QuantumRegister(size, f"{name}s") for name, size in sizes.items())
    padded = np.zeros((2 ** len(user), 2 ** len(item)))
    padded[:rows, :columns] = projector.matrix.toarray()
    load_norms = _preparation(np.linalg.norm(padded, axis=1)[None, :], "norms")
    load_rows = _preparation(padded, "rows")

    step = qiskit.QuantumCircuit(item, user, qiskit.QuantumRegister(1, "control"), name="walk")
    for load, qubits, target in (load_norms, user[:], user[:]), (load_rows, [*item, *user], item[:]):
        # This is minus the reflection about the loaded states, and the two signs cancel.
        step.append(load.inverse(), qubits)
        step.x(target)
        step.h(step.qubits[-1])
        step.mcx(target, step.qubits[-1])
        step.h(step.qubits[-1])
        step.x(target)
        step.append(load, qubits)
    walk, unwalk = step.to_gate(), step.inverse().to_gate()

    circuit = qiskit.QuantumCircuit(item, user, phase, flag, name="projection")
    controls = [qubit for bit, qubit in enumerate(phase) for _ in range(2**bit)]
    circuit.append(_preparation(np.pad(x, (0, padded.shape[1] - columns))[None, :], "vector"), item)
    circuit.append(load_norms, user)
    circuit.h(phase)
    for control in controls:
        circuit.append(walk, [*item, *user, control])
    circuit.append(QFTGate(phase_bits).inverse(), phase)
    _rotate(circuit, np.where(projector.accepted, np.pi, 0.0), flag[0], phase[:])
    circuit.append(QFTGate(phase_bits), phase)
    for control in reversed(controls):
        circuit.append(unwalk, [*item, *user, control])
    circuit.h(phase)
    circuit.append(load_norms.inverse(), user)
    return circuit


def projection_qasm(circuit: Any, version: int = 3) -> str:
    """Write a circuit in one-qubit gates and CX, with every qubit measured.

    Args:
        circuit: That of `projection_circuit`.
        version: Of OpenQASM: 2 or 3.

    Returns:
        The program.

    Raises:
        InputError: If there is no such version.
    """
    qiskit = require("qiskit")
    if version not in (2, 3):
        raise InputError(f"There is no OpenQASM {version}. Choose 2 or 3.")
    plain = qiskit.transpile(circuit, basis_gates=["h", "x", "ry", "rz", "cx"], optimization_level=0)
    plain.global_phase = 0
    plain.measure_all()
    return str((qiskit.qasm2 if version == 2 else qiskit.qasm3).dumps(plain))


def _preparation(amplitudes: Reals, name: str) -> Any:
    """Return the gate |0>|i> -> |amplitudes[i]>|i>: one rotation for each level of the rows' trees."""
    rows, width = amplitudes.shape
    bits = register_size(width)
    circuit = require("qiskit").QuantumCircuit(bits + (rows - 1).bit_length(), name=name)
    for bit in reversed(range(bits)):
        branches = amplitudes.reshape(-1, 2, 2**bit)
        left, right = (
            np.linalg.norm(branches, axis=2) if bit else branches[..., 0]
        ).T  # leaves keep their signs
        _rotate(circuit, 2 * np.arctan2(right, left), circuit.qubits[bit], circuit.qubits[bit + 1 :])
    return circuit.to_gate()


def _rotate(circuit: Any, angles: Reals, target: Any, controls: list[Any]) -> None:
    """Turn the target about Y by the angle that the controls spell, in RY and CX along a Gray code."""
    turns = np.array(angles, float).reshape([2] * len(controls))
    for axis in range(turns.ndim):
        low, high = np.split(turns, 2, axis)
        turns = np.concatenate([low + high, low - high], axis) / 2
    for place in range(turns.size):
        circuit.ry(turns.flat[place ^ (place >> 1)], target)
        if controls:
            circuit.cx(controls[min((place ^ (place + 1)).bit_length(), len(controls)) - 1], target)
