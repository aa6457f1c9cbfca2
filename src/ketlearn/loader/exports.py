"""Circuits of RY, CZ and CX gates, for Qiskit, PennyLane, Cirq and Braket."""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any

from numpy.typing import ArrayLike

from ketlearn.core.circuit import Circuit
from ketlearn.core.errors import InputError
from ketlearn.core.extras import require


def to_qiskit(
    circuit: Circuit,
    angles: ArrayLike,
    backend: Any = None,
    layout: Sequence[int] | None = None,
    *,
    measure: bool = False,
) -> Any:
    """Return a `QuantumCircuit`, for a backend on its qubits `layout`. Qiskit numbers qubits as we do."""
    qiskit = require("qiskit")
    built = qiskit.QuantumCircuit(circuit.qubits, name="load")
    for name, qubits, values in circuit.bound(angles):
        getattr(built, name)(*values, *qubits)
    if measure:
        built.measure_all()
    if backend is None:
        return built
    try:
        return qiskit.transpile(
            built, backend, initial_layout=layout, optimization_level=1, seed_transpiler=0
        )
    except qiskit.QiskitError as error:
        raise InputError(
            f"The circuit does not suit this backend: {error} Fit it with that backend."
        ) from None


def to_cirq(circuit: Circuit, angles: ArrayLike, qubits: Iterable[Any] | None, *, measure: bool) -> Any:
    """Return a `cirq.Circuit`. Its first qubit is the most significant, so qubit 0 goes on the last."""
    cirq = require("cirq")
    given = range(circuit.qubits) if qubits is None else qubits
    places = _reversed(circuit, (q if isinstance(q, cirq.Qid) else cirq.LineQubit(q) for q in given))
    operations = [cirq.I(places[qubit]) for qubit in circuit.idle]  # or Cirq would leave them out
    for name, targets, values in circuit.bound(angles):
        gate = cirq.ry(*values) if values else cirq.CZ if name == "cz" else cirq.CNOT
        operations.append(gate(*(places[qubit] for qubit in targets)))
    return cirq.Circuit(operations, [cirq.measure(*places[::-1], key="outcome")] * measure)


def to_braket(program: str) -> Any:
    """Return a Braket `Circuit`, from a program in Braket's OpenQASM."""
    try:
        return import_module("braket.circuits").Circuit.from_ir(program)
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "This needs amazon-braket-sdk. It pins an old cloudpickle, so it is best kept in an environment "
            'of its own: there, give the text of to_qasm("braket") to Circuit.from_ir.',
            name="braket",
        ) from None


def to_pennylane(circuit: Circuit, angles: ArrayLike) -> Callable[..., None]:
    """Return a quantum function, such that `qml.probs(wires)` after it gives the circuit's probabilities.

    PennyLane's first wire is the most significant bit, so qubit 0 goes on the last.
    """
    qml, gates = require("pennylane"), circuit.bound(angles)
    operations = {"ry": qml.RY, "cz": qml.CZ, "cx": qml.CNOT}

    def load(wires: Iterable[Any] = range(circuit.qubits)) -> None:
        places = _reversed(circuit, wires)
        for name, qubits, values in gates:
            operations[name](*values, wires=[places[qubit] for qubit in qubits])

    return load


def _reversed(circuit: Circuit, wires: Iterable[Any]) -> list[Any]:
    places = list(wires)[::-1]
    if not len(places) == len(set(places)) == circuit.qubits:
        raise InputError(f"The circuit needs {circuit.qubits} wires, not {len(set(places))}.")
    return places
