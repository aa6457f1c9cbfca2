"""The circuits to run."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.interop.qiskit.registers import Tag, read_tag, suffix_of
from ketlearn.interop.runs import Bases, Inputs, choose_bases, choose_preparations, choose_settings
from ketlearn.io.atomic import PathLike
from ketlearn.io.cells import shown
from ketlearn.io.text import open_text
from ketlearn.state import fidelity_bases

# The gates of each letter, in order. A number is the angle of an RZ.
_TURNS = {"X": [math.pi / 2, "sx"], "Y": ["sx"], "Z": []}
_PREPARATIONS = {
    "0": [],
    "1": ["x"],
    "+": ["sx", math.pi / 2],
    "-": ["sx", -math.pi / 2],
    "R": ["sx", math.pi],
    "L": ["sx"],
}

Steps: TypeAlias = list[dict[str, list[Any]]]  # for each qubit, the instructions of each letter


def measurement_circuits(
    circuit: Any, qubits: Iterable[Any] | None = None, *, bases: Bases = None, seed: int | None = 0
) -> list[Any]:
    """Return a copy of a circuit for each basis, with its final measurements replaced by that basis's.

    The only gates added are RZ and SX, so a circuit transpiled for a device that has them is ready to run.

    Args:
        circuit: The `QuantumCircuit` that prepares the state.
        qubits: Those to measure, by default all. The first is the rightmost letter of a basis. For a
            transpiled circuit they are numbered as before transpiling.
        bases: None for all 3^n, a list such as `["XZ", "YZ"]`, or a number of random ones.
        seed: Of the random bases.

    Returns:
        The circuits. The last register of each is named for its basis, such as `ketlearn_XZ`.

    Raises:
        InputError: If the qubits or bases do not fit, or the circuit was transpiled with its measurements.
    """
    numbers = _numbers(_checked(circuit, "that prepares the state"), qubits)
    labels, suffix = choose_bases(bases, len(numbers), seed), suffix_of(numbers)
    template, targets = _up_to_measurement(circuit, numbers)
    steps = _steps(_TURNS, targets)
    return [_measured(template, steps, targets, Tag(label, suffix)) for label in labels]


def fidelity_circuits(
    circuit: Any,
    target: Any = None,
    qubits: Iterable[Any] | None = None,
    *,
    number: int = 100,
    seed: int | None = 0,
) -> list[Any]:
    """Return the circuits of direct fidelity estimation, for a stabiliser state on any number of qubits.

    They are `measurement_circuits` in the bases of `state.fidelity_bases`. Run each with the same shots.
    Then `read_shadow(result).fidelity(target)` gives the fidelity.

    Args:
        circuit: The `QuantumCircuit` that prepares the state.
        target: The state that it should prepare, as in `state.fidelity_bases`. By default it is the circuit,
            which must then have only Clifford gates and no layout.
        qubits: As in `measurement_circuits`.
        number: How many circuits, from 20 on. Some may be the same.
        seed: Of the draw.

    Returns:
        The circuits.

    Raises:
        InputError: As `measurement_circuits` does, or if the target is no stabiliser state on these qubits.
    """
    numbers = _numbers(_checked(circuit, "that prepares the state"), qubits)
    bases = fidelity_bases(circuit if target is None else target, numbers[::-1], number, seed=seed)
    return measurement_circuits(circuit, numbers, bases=bases)


def process_circuits(
    gate: Any,
    qubits: Iterable[Any] | None = None,
    *,
    inputs: Inputs = 4,
    bases: Bases = None,
    seed: int | None = 0,
) -> list[Any]:
    """Return the circuits of process tomography: each input, then the gate, then each basis.

    The only gates added are RZ, SX and X. Barriers keep a transpiler from merging them with the gate.

    Args:
        gate: A `QuantumCircuit`, whose final measurements are dropped, a gate such as `CZGate()`, or an
            `Operator`.
        qubits: Those to prepare and measure, by default all, as in `measurement_circuits`. Any others start
            in |0> and are traced out.
        inputs: 4 for 0, 1, + and R (which is |+i>) on each qubit; 6 for - and L too; or a list of labels
            such as `["0+", "R1"]`.
        bases: As in `measurement_circuits`.
        seed: Of random bases.

    Returns:
        A circuit for each input and basis: 12^n by default. The last register of each is named for both,
        such as `ketlearn_0p_to_XZ`.

    Raises:
        InputError: As `measurement_circuits` does, or if there are more than five qubits.
    """
    qiskit = require("qiskit")
    if isinstance(gate, qiskit.quantum_info.Operator):
        gate = gate.to_instruction()
    if isinstance(gate, qiskit.circuit.Operation):
        gate, operation = qiskit.QuantumCircuit(gate.num_qubits, gate.num_clbits, name=gate.name), gate
        gate.append(operation, gate.qubits, gate.clbits)
    numbers = _numbers(_checked(gate, "or gate"), qubits)
    settings, suffix = choose_settings(inputs, bases, len(numbers), seed), suffix_of(numbers)
    body, targets = _up_to_measurement(gate, numbers)
    # Routing may leave a qubit elsewhere than where it went in.
    starts = gate.layout.initial_index_layout() if gate.layout else range(gate.num_qubits)
    sources = [body.qubits[starts[number]] for number in numbers]
    preparing, turning, templates = _steps(_PREPARATIONS, sources), _steps(_TURNS, targets), {}
    for label in dict(settings):
        templates[label] = template = body.copy_empty_like()
        _append(template, preparing, label)
        template.barrier(sources)
        template.compose(body, inplace=True)
        template.global_phase = body.global_phase
    return [
        _measured(templates[label], turning, targets, Tag(basis, suffix, label)) for label, basis in settings
    ]


def calibration_circuits(circuits: Sequence[Any], *, correlated: bool = False) -> list[Any]:
    """Return circuits that prepare known bits on the very qubits that some other circuits read.

    Args:
        circuits: Those of `measurement_circuits`, `fidelity_circuits` or `process_circuits`, as they will be
            run. Do not let a transpiler move the calibration afterwards.
        correlated: Whether to prepare each of the 2^n strings of bits, and not just all 0 and all 1.

    Returns:
        The circuits, for `read_calibration`. They may run in the same job as the others.

    Raises:
        InputError: If the circuits do not all read the same qubits, or `correlated` is past 10 qubits.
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
    steps, labels = _steps(_PREPARATIONS, targets), choose_preparations(len(places), correlated)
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


def _checked(circuit: Any, what: str) -> Any:
    if not isinstance(circuit, require("qiskit").QuantumCircuit):
        raise InputError(f"The circuit is {shown(circuit)}. Give one QuantumCircuit {what}.")
    if any(read_tag(register.name) for register in circuit.cregs):
        raise InputError("This is already a measurement circuit. Give the one that it was made from.")
    return circuit


def _ends(circuit: Any) -> Sequence[int]:
    """Return where each qubit, as numbered before transpiling, lies at the end of the circuit."""
    return circuit.layout.final_index_layout() if circuit.layout else range(circuit.num_qubits)


def _up_to_measurement(circuit: Any, numbers: list[int]) -> tuple[Any, list[Any]]:
    """Return a copy that is ready for the gates of a basis, and the qubits that they go on."""
    template, ends = _without_final_measurements(circuit), _ends(circuit)
    targets = [template.qubits[ends[number]] for number in numbers]
    template.barrier(targets)  # so that the transpiler prepares the state alike for every basis
    return template, targets


def _steps(recipes: Mapping[str, Any], qubits: list[Any]) -> Steps:
    from qiskit.circuit import CircuitInstruction, library

    fixed = {"sx": library.SXGate(), "x": library.XGate()}
    gates = {letter: [fixed.get(g) or library.RZGate(g) for g in own] for letter, own in recipes.items()}
    return [
        {letter: [CircuitInstruction(gate, (qubit,)) for gate in own] for letter, own in gates.items()}
        for qubit in qubits
    ]


def _append(circuit: Any, steps: Steps, label: str) -> None:
    # Qiskit documents _append as the public way to add instructions that need no checks.
    for choices, letter in zip(steps, reversed(label), strict=True):
        for step in choices[letter]:
            circuit._append(step)


def _numbers(circuit: Any, qubits: Iterable[Any] | None) -> list[int]:
    size = len(_ends(circuit))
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


def _measured(template: Any, steps: Steps, targets: list[Any], tag: Tag) -> Any:
    from qiskit.circuit import CircuitInstruction, ClassicalRegister, Measure

    circuit, register = (
        template.copy(f"{template.name}_{tag.setting}"),
        ClassicalRegister(len(targets), tag.name),
    )
    circuit.add_register(register)
    _append(circuit, steps, tag.label)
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
