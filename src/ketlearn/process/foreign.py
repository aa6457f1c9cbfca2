"""The unitaries of other libraries' circuits and operators. None is imported until one is handed in."""

from typing import Any

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.io.cells import shown
from ketlearn.process.inputs import check_gate_dims
from ketlearn.state.vocabulary import QubitNames
from ketlearn.state.vocabulary.circuits import unmeasured
from ketlearn.state.vocabulary.targets import foreign_array

_NO_UNITARY = "The target has no unitary: {} Give the ideal gates alone."


def foreign_unitary(target: Any, names: QubitNames | None = None) -> Any:
    """Return the matrix of another library's gate, and any other value as it is.

    Args:
        target: A Qiskit circuit, gate, `Operator`, `Clifford` or unitary channel; a PennyLane operator, tape,
            quantum function or QNode; or a QuTiP operator.
        names: The gate's qubits from left to right, if their number is known.

    Returns:
        The matrix, unchecked, whose first tensor factor is the leftmost letter of a basis.

    Raises:
        InputError: If the target is on other qubits, has free parameters, or has a step that is no gate.
    """
    if isinstance(target, type):
        raise InputError(f"The target is the class {target.__name__}. Call it, to make the gate.")
    if hasattr(target, "isbra"):
        return target.full()
    if hasattr(target, "num_qubits"):
        return foreign_array(_qiskit_operator(target, names), names)
    if hasattr(target, "wires") or callable(target):
        return _pennylane_matrix(target, names)
    return target


def _qiskit_operator(target: Any, names: QubitNames | None) -> Any:
    qiskit = require("qiskit")
    if isinstance(target, qiskit.QuantumCircuit):
        target = unmeasured(target)
        if names is not None and names.given and target.num_qubits > len(names):
            target = _without_idle(target, names)
    check_gate_dims(*2 * [(2,) * (target.num_qubits or 1)])
    try:
        return qiskit.quantum_info.Operator(target)
    except (qiskit.QiskitError, TypeError) as error:
        raise InputError(_NO_UNITARY.format(str(error).strip("'.") + ".")) from None


def _without_idle(circuit: Any, names: QubitNames) -> Any:
    """Return a circuit on the named qubits alone, lined up as Qiskit writes them."""
    narrow = require("qiskit").QuantumCircuit(len(names))
    for step in circuit.data:
        if step.name not in ("barrier", "delay"):
            numbers = [circuit.find_bit(qubit).index for qubit in step.qubits]
            if not set(numbers) <= set(names):
                raise InputError(
                    f"The target has a {step.name} on the qubits {numbers}, but the counts are of "
                    f"{shown(list(names))}. Give a circuit that acts on those alone."
                )
            narrow.append(step.operation, [names.qiskit_places().index(names.place(q)) for q in numbers])
    return narrow


def _pennylane_matrix(target: Any, names: QubitNames | None) -> Any:
    qml = require("pennylane")
    if isinstance(target, qml.operation.Operator):
        target = qml.tape.QuantumScript([target])
    elif isinstance(target, qml.QNode):
        target = unmeasured(target)
    elif not isinstance(target, qml.tape.QuantumScript):
        try:
            target = qml.tape.make_qscript(target)()
        except TypeError as error:
            raise InputError(f"The target cannot be called without arguments: {error}.") from None
        if not target.operations:
            raise InputError("The target is a function that applies no gate of PennyLane. Give the gate.")
    tape = qml.tape.QuantumScript([gate for gate in target.operations if gate.name != "Barrier"])
    wires = list(tape.wires)
    if names is not None and set(wires) <= set(names):
        wires = list(names)
    elif names is None and set(wires) == set(range(len(wires))):
        wires.sort()
    elif names is not None and (names.given or len(wires) != len(names)):
        raise InputError(f"The target is on the wires {wires}, but the counts are of {shown(list(names))}.")
    check_gate_dims(*2 * [(2,) * len(wires)])
    try:
        with qml.QueuingManager.stop_recording():
            return np.asarray(qml.matrix(tape, wire_order=wires))
    except qml.exceptions.MatrixUndefinedError:
        raise InputError(_NO_UNITARY.format("one of its steps is no gate.")) from None
