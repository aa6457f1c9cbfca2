"""The states that circuits of Qiskit, PennyLane and Stim prepare from |0...0⟩."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.state.vocabulary.qubits import QubitNames
from ketlearn.state.vocabulary.stabilisers import is_stabilisers, matrix_of, placed_steps
from ketlearn.state.vocabulary.tensors import Tensors, normalised

MAX_TARGET_BOND = 256

# A matrix, and the place of each of its tensor factors from left to right.
PlacedGate: TypeAlias = tuple[Complexes, list[int]]

_IDLE = {"barrier", "delay", "Barrier", "Snapshot", "WireCut", "GlobalPhase", "global_phase"}


def is_circuit(target: object) -> bool:
    """Say whether a value is a Qiskit circuit, a PennyLane tape or QNode, or stabilisers."""
    marks = "remove_final_measurements", "operations", "diff_method"
    return any(hasattr(target, name) for name in marks) or is_stabilisers(target)


def unmeasured(circuit: Any) -> Any:
    """Return a Qiskit circuit without its final measurements, or the tape of a QNode.

    Raises:
        InputError: If the circuit has free parameters, or was laid out on a device.
    """
    if hasattr(circuit, "operations"):
        return circuit
    if not hasattr(circuit, "remove_final_measurements"):
        try:
            return require("pennylane").tape.make_qscript(circuit.func)()
        except TypeError:
            raise InputError(
                "The target is a QNode that takes arguments. Give its tape: "
                "qml.workflow.construct_tape(node, level='top')(*args)."
            ) from None
    if circuit.num_parameters:
        raise InputError("The target circuit has free parameters. Give them values with assign_parameters.")
    if circuit.layout:
        raise InputError("The target circuit was laid out on a device. Give the one from before transpiling.")
    return circuit.remove_final_measurements(inplace=False) if circuit.num_clbits else circuit


def gates_of(circuit: Any, qubits: QubitNames) -> Iterator[PlacedGate]:
    """Yield the gates of a circuit in order, each on one or two qubits.

    Raises:
        InputError: If the circuit is on other qubits, or has a step that is no gate.
    """
    if is_stabilisers(circuit):
        return ((matrix_of(name), places) for name, places in placed_steps(circuit, qubits))
    circuit = unmeasured(circuit)
    if hasattr(circuit, "operations"):
        return _pennylane_gates(circuit.operations, qubits)
    if circuit.num_qubits != len(qubits):
        raise InputError(f"The target is on {circuit.num_qubits} qubits, where {len(qubits)} are needed.")
    return _qiskit_gates(circuit, qubits.qiskit_places(), set())


def circuit_ket(circuit: Any, qubits: QubitNames) -> Complexes:
    """Return the ket that a circuit prepares, of shape (2^n,)."""
    ket = np.zeros((2,) * len(qubits), complex)
    ket.flat[0] = 1
    for matrix, places in gates_of(circuit, qubits):
        first = range(len(places))
        moved = np.moveaxis(ket, places, first)
        ket = np.moveaxis((matrix @ moved.reshape(len(matrix), -1)).reshape(ket.shape), first, places)
    return ket.ravel()


def circuit_chain(circuit: Any, qubits: QubitNames) -> Tensors:
    """Return the matrix-product state that a circuit prepares, as quimb contracts it.

    Raises:
        InputError: If a bond grows past `MAX_TARGET_BOND`.
    """
    gates = list(gates_of(circuit, qubits))
    require("quimb")
    from quimb.tensor import CircuitMPS

    simulator = CircuitMPS(len(qubits), cutoff=1e-14)
    for matrix, places in gates:
        simulator.apply_gate_raw(matrix, places)
        # Reading the state copies it, so the bonds are looked at in place.
        if len(places) > 1 and simulator._psi.max_bond() > MAX_TARGET_BOND:
            raise InputError(
                f"The target circuit needs a bond past the limit of {MAX_TARGET_BOND}. Give a shallower one, "
                "or number the qubits so that its gates join near neighbours."
            )
    return normalised(of_quimb(simulator.psi))


def of_quimb(state: Any) -> Tensors:
    """Return the tensors of quimb's `MatrixProductState`."""
    state = state.copy()
    state.permute_arrays("lpr")
    arrays = list(state.arrays)
    arrays[0] = arrays[0][None]
    arrays[-1] = arrays[-1][..., None]
    return [array[:, :, None] for array in arrays]


def _qiskit_gates(circuit: Any, places: Sequence[int], used: set[int]) -> Iterator[PlacedGate]:
    for step in circuit.data:
        gate, on = step.operation, [places[circuit.find_bit(qubit).index] for qubit in step.qubits]
        if gate.name in _IDLE or (gate.name == "reset" and on[0] not in used):
            continue
        if len(on) <= 2 and hasattr(gate, "__array__"):
            used.update(on)
            yield np.asarray(gate, complex), on[::-1]  # Qiskit's first qubit is the last factor
        elif hasattr(gate, "to_circuit") or getattr(gate, "definition", None) is not None:
            yield from _qiskit_gates(
                gate.to_circuit() if hasattr(gate, "to_circuit") else gate.definition, on, used
            )
        else:
            raise _no_gate(gate.name)


def _pennylane_gates(operations: Sequence[Any], qubits: QubitNames) -> Iterator[PlacedGate]:
    for gate in operations:
        if gate.name in _IDLE:
            continue
        if gate.has_matrix and len(gate.wires) <= 2:
            yield np.asarray(gate.matrix(), complex), list(map(qubits.place, gate.wires))
        elif gate.has_decomposition:
            with require("pennylane").QueuingManager.stop_recording():
                parts = gate.decomposition()
            yield from _pennylane_gates(parts, qubits)
        else:
            raise _no_gate(gate.name)


def _no_gate(name: str) -> InputError:
    return InputError(f"The target circuit has a step {name!r} that is no gate. Give the ideal gates alone.")
