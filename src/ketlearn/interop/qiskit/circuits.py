"""The circuits to run."""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.interop.qiskit.registers import Tag, read_tag, suffix_of
from ketlearn.interop.runs import Bases, choose_bases, choose_preparations
from ketlearn.io.atomic import PathLike
from ketlearn.io.cells import shown
from ketlearn.io.text import open_text


def measurement_circuits(
    circuit: Any, qubits: Iterable[Any] | None = None, *, bases: Bases = None, seed: int | None = 0
) -> list[Any]:
    """Return a copy of a circuit for each basis, with its final measurements replaced by that basis's.

    `qubits` are those to measure, by default all, and the first is the rightmost letter of a basis. For a
    transpiled circuit they are numbered as before transpiling. `bases` is None for all 3^n, a list such as
    ["XZ", "YZ"], or a number of random ones, drawn with `seed`.

    The only gates added are RZ and SX, so a circuit transpiled for a device that has them is ready to run.
    """
    qiskit = require("qiskit")
    if not isinstance(circuit, qiskit.QuantumCircuit):
        raise InputError(f"The circuit is {shown(circuit)}. Give one QuantumCircuit that prepares the state.")
    if any(read_tag(register.name) for register in circuit.cregs):
        raise InputError("This is already a measurement circuit. Give the one that only prepares the state.")
    places = circuit.layout.final_index_layout() if circuit.layout else range(circuit.num_qubits)
    numbers = _numbers(circuit, qubits, len(places))
    labels, suffix = choose_bases(bases, len(numbers), seed), suffix_of(numbers)
    template = _without_final_measurements(circuit)
    targets = [template.qubits[places[number]] for number in numbers]
    template.barrier(targets)  # so that the transpiler prepares the state alike for every basis
    gates, step = qiskit.circuit.library, qiskit.circuit.CircuitInstruction
    turns = {"X": [gates.RZGate(math.pi / 2), gates.SXGate()], "Y": [gates.SXGate()], "Z": []}
    steps = [{axis: [step(gate, (q,)) for gate in turn] for axis, turn in turns.items()} for q in targets]
    return [_measured(template, steps, targets, Tag(label, suffix)) for label in labels]


def calibration_circuits(circuits: Sequence[Any], *, correlated: bool = False) -> list[Any]:
    """Return circuits that prepare known bits on the very qubits that the measurement circuits read.

    Give the measurement circuits as they will be run, and do not let a transpiler move these afterwards.
    There are two, or with `correlated` one for each of the 2^n strings of bits.
    """
    qiskit = require("qiskit")
    circuits = [circuits] if isinstance(circuits, qiskit.QuantumCircuit) else list(circuits)
    found = set(map(_read_qubits, circuits))
    if len(found) != 1:
        raise InputError(
            "The circuits do not all read the same qubits of the device, so no one calibration fits them. "
            "Transpile your circuit first, and make the measurement circuits from the result."
        )
    ((places, suffix),) = found
    template = qiskit.QuantumCircuit(circuits[0].num_qubits, name="calibration")
    targets = [template.qubits[place] for place in places]
    flip = qiskit.circuit.library.XGate()
    steps = [{"0": [], "1": [qiskit.circuit.CircuitInstruction(flip, (q,))]} for q in targets]
    labels = choose_preparations(len(places), correlated)
    return [_measured(template, steps, targets, Tag(label, suffix)) for label in labels]


def read_circuit(path: PathLike) -> Any:
    """Return the circuit of an OpenQASM 2 or 3 file. It may include only the standard gates."""
    qiskit = require("qiskit")
    with open_text(path) as text:
        source = text.read()
    try:
        if re.search(r"OPENQASM\s+3", source):
            return qiskit.qasm3.loads(source)
        gates = qiskit.qasm2.LEGACY_CUSTOM_INSTRUCTIONS
        return qiskit.qasm2.loads(source, include_path=(), custom_instructions=gates)
    except Exception as error:  # each of the parsers behind these has errors of its own
        raise InputError(f"Qiskit cannot read the circuit in {path}: {error}") from None


def _numbers(circuit: Any, qubits: Iterable[Any] | None, size: int) -> list[int]:
    listed: list[Any] = list(
        range(size) if qubits is None else qubits if isinstance(qubits, Iterable) else ()
    )
    virtual = circuit.layout.input_qubit_mapping if circuit.layout else None
    known = virtual or {qubit: number for number, qubit in enumerate(circuit.qubits)}
    numbers = [int(q) if isinstance(q, Integral) else known.get(q, -1) for q in listed]
    if not numbers or len(set(numbers)) < len(numbers) or not all(0 <= number < size for number in numbers):
        raise InputError(
            f"qubits is {shown(qubits)}. List different qubits of the circuit, from 0 to {size - 1}"
            + (", numbered as before transpiling." if virtual else ".")
        )
    return numbers


def _without_final_measurements(circuit: Any) -> Any:
    # Qiskit's remove_final_measurements also removes one whose bit steers a later gate on another qubit.
    from qiskit.converters import circuit_to_dag, dag_to_circuit

    if "measure" not in circuit.count_ops():
        return circuit.copy()
    graph, measured, exposed = circuit_to_dag(circuit), False, False
    trailing = {"measure", "barrier"} | ({"delay"} if circuit.layout else set())  # a schedule pads the end
    for node in reversed(list(graph.topological_op_nodes())):
        if node.name in trailing and not list(graph.op_successors(node)):
            if node.name == "measure":
                measured, exposed = True, exposed or not _is_of_measure_all(graph, node)
            graph.remove_op_node(node)
    if not measured:
        return circuit.copy()
    # A simulator needs no layout. Then this attribute, which every pass manager sets, is the only sign.
    if circuit.layout or (exposed and hasattr(circuit, "_clbit_write_latency")):
        raise InputError(
            "The circuit was transpiled, and ends in measurements. A transpiler that sees them may drop "
            "phases, and so change the state. Give the circuit from before transpiling, or one that was "
            "transpiled without measurements and has had none added."
        )
    return dag_to_circuit(graph)


def _is_of_measure_all(graph: Any, measurement: Any) -> bool:
    """Say whether `measure_all` made a measurement: its barrier keeps the transpiler off the last gates.

    Another barrier proves nothing, since a gate may have been dropped from behind it.
    """
    registers = graph.find_bit(measurement.cargs[0]).registers
    before = [getattr(node, "name", None) for node in graph.quantum_predecessors(measurement)]
    return before == ["barrier"] and any(re.fullmatch(r"meas\d*", each.name) for each, _ in registers)


def _measured(template: Any, steps: list[dict[str, list[Any]]], targets: list[Any], tag: Tag) -> Any:
    from qiskit.circuit import CircuitInstruction, ClassicalRegister, Measure

    circuit, register = (
        template.copy(f"{template.name}_{tag.label}"),
        ClassicalRegister(len(targets), tag.name),
    )
    circuit.add_register(register)
    # Qiskit documents _append as the public way to add instructions that need no checks.
    for choices, letter in zip(steps, reversed(tag.label), strict=True):
        for step in choices[letter]:
            circuit._append(step)
    measure = Measure()
    for qubit, bit in zip(targets, register, strict=True):
        circuit._append(CircuitInstruction(measure, (qubit,), (bit,)))
    return circuit


def _read_qubits(circuit: Any) -> tuple[tuple[int, ...], str]:
    """Return the qubit that each bit of our register is read from, and how the register names them."""
    for register in getattr(circuit, "cregs", ()):
        if tag := read_tag(register.name):
            unread, sources = set(register), {}
            for step in reversed(circuit.data):
                if step.name == "measure" and step.clbits[0] in unread:
                    unread.remove(step.clbits[0])
                    sources[step.clbits[0]] = circuit.find_bit(step.qubits[0]).index
                    if not unread:
                        return tuple(sources[bit] for bit in register), tag.suffix
    raise InputError("A calibration is made for measurement circuits. Give those of measurement_circuits.")
