"""PennyLane: tapes for states and gates, their results, and classical shadows.

Labels and matrices are in PennyLane's order, so the first of the wires is the leftmost letter.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from numbers import Integral
from operator import itemgetter
from typing import Any

import numpy as np

from ketlearn import process
from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.interop import runs
from ketlearn.interop.qnodes import preparation
from ketlearn.interop.runs import Bases, CircuitResult, Inputs, Kind
from ketlearn.io.cells import Cells, shown
from ketlearn.state.counts import Counts
from ketlearn.state.formats.digits import LongLabels
from ketlearn.state.shadows import Shadow

Wires = Iterable[Hashable] | int | None

# A tape's gates after its last barrier say what it measures. A wire without one has the letter Z, or bit 0.
_GATES = {"X": "Hadamard", "Y": "SX", "1": "PauliX"}
_LETTERS = {gate: letter for letter, gate in _GATES.items()}
_PREPARED = {
    "0": [],
    "1": ["PauliX"],
    "+": ["Hadamard"],
    "-": ["PauliX", "Hadamard"],
    "R": ["PauliX", "SX"],
    "L": ["SX"],
}
_PLACES = 2 ** np.arange(8, dtype=np.float32)[::-1]


def measurement_tapes(
    circuit: Any,
    wires: Wires = None,
    *,
    args: Sequence[Any] = (),
    bases: Bases = None,
    shots: int = 1000,
    seed: int | None = 0,
) -> list[Any]:
    """Return a tape for each basis. The circuit's own final measurements are left out.

    Args:
        circuit: A quantum function, a QNode, a tape or an operator, that prepares the state.
        wires: Those to measure from left to right, or how many. By default they are those of a QNode's
            device, or an operator's own. Under a transform, such as `transpile`, they are named as in the
            function.
        args: What a function or a QNode is called with.
        bases: None for all 3^n, a list such as `["XZ", "YZ"]`, or a number of random ones.
        shots: Of each tape.
        seed: Of the random bases.

    Returns:
        The tapes, for `qml.execute`.

    Raises:
        InputError: If the wires or bases do not fit, or a transform does not leave one circuit.
    """
    with require("pennylane").QueuingManager.stop_recording():
        gates, names, ends = _gates(circuit, wires, args)
        labels = runs.choose_bases(bases, len(names), seed)
        return _tapes([*gates, _barrier(names, ends)], ends, labels, shots)


def process_tapes(
    gate: Any,
    wires: Wires = None,
    *,
    args: Sequence[Any] = (),
    inputs: Inputs = 4,
    bases: Bases = None,
    shots: int = 1000,
    seed: int | None = 0,
) -> list[Any]:
    """Return the tapes of process tomography: each input, then the gate, then each basis.

    Args:
        gate: An operator such as `qml.CZ([0, 1])`, a quantum function, a QNode or a tape.
        wires: Those to prepare and measure, as in `measurement_tapes`. Any others start in |0> and are
            traced out.
        args: What a function or a QNode is called with.
        inputs: 4 for 0, 1, + and R (which is |+i>) on each wire; 6 for - and L too; or a list of labels such
            as `["0+", "R1"]`.
        bases: As in `measurement_tapes`.
        shots: Of each tape.
        seed: Of random bases.

    Returns:
        A tape for each input and basis, 12^n by default, for `qml.execute`.

    Raises:
        InputError: As `measurement_tapes` does, or if there are more than five wires.
    """
    qml, tapes = require("pennylane"), []
    with qml.QueuingManager.stop_recording():
        gates, names, ends = _gates(gate, wires, args)
        for label, settings in groupby(runs.choose_settings(inputs, bases, len(names), seed), itemgetter(0)):
            pairs = zip(label, names, strict=True)
            before = [
                getattr(qml, name)(wires=[wire]) for letter, wire in pairs for name in _PREPARED[letter]
            ]
            operations = [*before, qml.Barrier(names), *gates, _barrier(names, ends, label)]
            tapes += _tapes(operations, ends, [basis for _, basis in settings], shots)
    return tapes


def calibration_tapes(wires: Wires, *, shots: int = 1000, correlated: bool = False) -> list[Any]:
    """Return tapes that prepare known bits.

    Args:
        wires: Those that the other tapes read, in the same order, or how many.
        shots: Of each tape.
        correlated: Whether to prepare each of the 2^n strings of bits, and not just all 0 and all 1.

    Returns:
        The tapes, for `read_calibration`. They may be executed with the others.

    Raises:
        InputError: If a wire is repeated, or `correlated` is past 10 wires.
    """
    listed = _wires(wires)
    with require("pennylane").QueuingManager.stop_recording():
        return _tapes([], listed, runs.choose_preparations(len(listed), correlated), shots)


def read_counts(results: Any, tapes: Iterable[Any] | None = None) -> Counts:
    """Read the results of `measurement_tapes`, for `state.fit`.

    Args:
        results: For each tape, its `qml.sample` of shape (shots, wires), or its `qml.counts`. Without
            `tapes`, the (bits, recipes) of `qml.classical_shadow`, or a `ClassicalShadow`.
        tapes: The tape, or the basis, of each result.

    Returns:
        The counts. The first wire is the leftmost letter, and every wire keeps its name.

    Raises:
        InputError: If a result is not bits, or the results do not match the tapes.
    """
    if tapes is None:
        return read_shadow(results).counts()
    return runs.to_counts(*_read(results, tapes, "measurement"))


def read_shadow(results: Any, tapes: Iterable[Any] | None = None, *, wires: Wires = None) -> Shadow:
    """Read the same as `read_counts`, on any number of wires.

    Args:
        results: As in `read_counts`.
        tapes: As in `read_counts`.
        wires: The name of each column, for data that do not name their own. By default they count from 0.

    Returns:
        The shadow.

    Raises:
        InputError: As `read_counts` does.
    """
    names = None if wires is None else _wires(wires)
    if tapes is not None:
        found, measured = _read(results, tapes, "measurement")
        return runs.to_shadow(found, names or measured)
    if hasattr(results, "recipes"):
        results, names = (results.bits, results.recipes), names or list(results.wire_map)
    pair = isinstance(results, list | tuple | np.ndarray) and np.iterable(results) and len(results) == 2
    if not pair or any(np.ndim(part) != 2 for part in results):
        raise InputError(
            "These are not the (bits, recipes) of one classical shadow. For the results of tapes, "
            "give the tapes or their bases as the second argument."
        )
    bits, recipes = map(np.asarray, results)
    return Shadow.from_arrays(recipes, bits, names=names or range(bits.shape[1]))


def read_process(results: Any, tapes: Iterable[Any]) -> process.Counts:
    """Read the results of `process_tapes`, for `process.fit`.

    Args:
        results: For each tape, its `qml.sample` of shape (shots, wires), or its `qml.counts`.
        tapes: The tape, or a pair such as `("0+", "XZ")` of input and basis, for each result.

    Returns:
        The counts. The first wire is the leftmost letter, and every wire keeps its name.

    Raises:
        InputError: As `read_counts` does.
    """
    return runs.to_process(*_read(results, tapes, "process"))


def read_calibration(results: Any, tapes: Iterable[Any]) -> dict[str, dict[str, float]]:
    """Read the results of `calibration_tapes`, for `readout=`.

    Args:
        results: As in `read_counts`. Those of other tapes are passed over.
        tapes: The tape of each result.

    Returns:
        `{prepared: {outcome: count}}`.

    Raises:
        InputError: If a result is not bits, or none is of a calibration of the wires that were measured.
    """
    return runs.to_calibration(_read(results, tapes, "calibration")[0])


def density_matrix(state: Any, wires: Wires = None) -> Any:
    """Hand a state to PennyLane.

    Args:
        state: A fit, a tracker, a learner, a ket or a matrix.
        wires: Those to put it on, from left to right. By default they count from 0.

    Returns:
        The operation `qml.QubitDensityMatrix`.

    Raises:
        InputError: If an array is no state, or the wires do not fit it.
    """
    rho = runs.matrix_of(state)
    return require("pennylane").QubitDensityMatrix(rho, wires=_wires_for(len(rho).bit_length() - 1, wires))


def channel(gate: process.Gate, wires: Wires = None) -> Any:
    """Hand a fitted gate to PennyLane, with its noise.

    Args:
        gate: The result of `process.fit`.
        wires: Those to put it on, from left to right. By default they are those that were measured.

    Returns:
        The operation `qml.QubitChannel`, for the device "default.mixed".

    Raises:
        InputError: If the gate has loss or is not from qubits to as many, or the wires do not fit it.
    """
    qubits = len(runs.checked_gate(gate).input_dims)
    if gate.loss or not gate.input_dims == gate.output_dims == (2,) * qubits:
        raise InputError("PennyLane's channels take qubits to as many, without loss. Use gate.kraus.")
    listed = _wires_for(qubits, gate.counts.site_names if wires is None else wires)
    return require("pennylane").QubitChannel(list(gate.kraus), wires=listed)


def _wires_for(qubits: int, wires: Wires) -> list[Hashable]:
    listed = _wires(qubits if wires is None else wires)
    if len(listed) != qubits:
        raise InputError(f"There are {qubits} qubits, but wires lists {len(listed)}. Give one for each.")
    return listed


def _gates(
    circuit: Any, wires: Wires, args: Sequence[Any]
) -> tuple[list[Any], list[Hashable], list[Hashable]]:
    """Return the gates of a circuit, the wires to measure, and the wire on which each of those ends."""
    qml = require("pennylane")
    if isinstance(circuit, qml.operation.Operator):
        circuit, wires = qml.tape.QuantumScript([circuit]), circuit.wires if wires is None else wires
    if not callable(circuit) and not isinstance(circuit, qml.tape.QuantumScript):
        raise InputError(f"The circuit is {shown(circuit)}. Give a quantum function, a QNode or a tape.")
    names = _wires(circuit.device.wires if wires is None and isinstance(circuit, qml.QNode) else wires)
    gates, ends = preparation(circuit, args, names) if callable(circuit) else (circuit.operations, names)
    return gates, names, ends


def _barrier(names: list[Hashable], ends: list[Hashable], prepared: str = "") -> Any:
    """Return the barrier before the gates of a basis. It carries what those gates cannot say."""
    barrier = require("pennylane").Barrier(ends)
    barrier.input_of_gate = prepared
    if ends != names:
        barrier.names_in_function = names
    return barrier


def _wires(wires: Wires) -> list[Hashable]:
    listed: list[Any] = list(wires) if isinstance(wires, Iterable) else []
    listed = list(range(int(wires))) if isinstance(wires, Integral) else listed
    # A circuit's own wires will not do: they come in order of first use, and leave out the idle ones.
    if isinstance(wires, str) or not listed or len(set(listed)) < len(listed):
        raise InputError(f"wires is {shown(wires)}. List the different wires to measure, from left to right.")
    return listed


def _tapes(operations: list[Any], wires: list[Hashable], labels: list[str], shots: int) -> list[Any]:
    qml = require("pennylane")
    if not isinstance(shots, Integral) or shots < 1:
        raise InputError(f"shots is {shown(shots)}. Give the shots of each tape, 1 or more.")
    gates = [{letter: getattr(qml, gate)(wires=[wire]) for letter, gate in _GATES.items()} for wire in wires]
    sample, tapes = qml.sample(wires=wires), []
    for label in labels:
        turns = [gate[letter] for gate, letter in zip(gates, label, strict=True) if letter in gate]
        tapes.append(qml.tape.QuantumScript([*operations, *turns], [sample], shots=int(shots)))
    return tapes


def _identify(tape: Any) -> tuple[str, str, list[Hashable], list[Hashable]]:
    """Return a gate's input, the basis or prepared bits, and each letter's wire and name."""
    if not hasattr(tape, "measurements"):
        prepared, label = runs.checked_setting(tape)
        return prepared, label, list(range(len(label))), list(range(len(label)))
    wires = list(tape.measurements[0].wires) if len(tape.measurements) == 1 else []
    letters, blank, names, prepared = {}, "0", wires, ""
    for gate in reversed(tape.operations):
        if gate.name == "Barrier":
            blank, names = "Z", getattr(gate, "names_in_function", wires)
            prepared = getattr(gate, "input_of_gate", "")
            break
        if gate.name not in _LETTERS or gate.wires[0] in letters:
            wires = []
            break
        letters[gate.wires[0]] = _LETTERS[gate.name]
    label = "".join(letters.get(wire, blank) for wire in wires)
    if not label or label.strip("01" if blank == "0" else "XYZ"):
        raise InputError(
            "its tape does not say what it measures. Give the tapes as they were made, or bases."
        )
    return prepared, label, wires, names


def _read(results: Any, tapes: Iterable[Any], kind: Kind) -> tuple[list[CircuitResult], list[Hashable]]:
    tapes = list(tapes)
    if (
        isinstance(results, Mapping)
        or not np.iterable(results)
        or len(results := list(results)) != len(tapes)
    ):
        raise InputError(f"There are {len(tapes)} tapes or bases. Give a list with the result of each.")
    found: list[CircuitResult] = []
    first: list[Hashable] = []
    named: list[Hashable] = []
    moved: list[Hashable] = []
    kinds: set[Kind] = set()
    for number, (result, tape) in enumerate(zip(results, tapes, strict=True)):
        try:
            prepared, label, wires, names = _identify(tape)
            moved = wires if names != wires else moved
            kinds.add(own := runs.kind_of(label, prepared))
            if own != kind:
                continue
            if wires != (first := first or wires):
                raise InputError(f"it measures the wires {shown(wires)}, but an earlier one {shown(first)}.")
            named = names
            found.append(_run(label, result)._replace(preparation=prepared))
        except InputError as error:
            raise InputError(f"Result {number}: {error}") from None
    if not found:
        raise runs.none_of_kind(kind, kinds, "tapes")
    if moved and moved != first:
        raise InputError(
            f"A transform has moved the state to the wires {shown(moved)}, but these tapes read "
            f"{shown(first)}. Calibrate with calibration_tapes({shown(moved)})."
        )
    return found, named


def _run(label: str, result: Any) -> CircuitResult:
    qubits, counts = len(label), None
    if isinstance(result, Mapping):
        # Counts of an observable are keyed by eigenvalue, where 1 would pass for a bit.
        if not result or not all(isinstance(key, str) and len(key) == qubits for key in result):
            raise InputError(f"its outcomes must be strings of {qubits} bits. Use qml.counts(wires=...).")
        labels = LongLabels()
        labels.qubits, counts = qubits, result.values()
        result = labels.outcome_cells(Cells(list(map(str, result))))
    bits = np.asarray(result)
    if bits.ndim == 1 and (qubits == 1 or len(bits) == qubits):
        bits = bits.reshape(-1, qubits)
    ones = bits == 1
    if bits.shape[1:] != (qubits,) or np.count_nonzero(ones) + np.count_nonzero(bits == 0) != bits.size:
        raise InputError(f"it must be bits of shape (shots, {qubits}). Use qml.sample(wires=...).")
    if qubits <= 8:  # short rows are slow to copy and pack
        return CircuitResult(
            label, (ones.astype(np.float32) @ _PLACES[-qubits:]).astype(np.uint8).tobytes(), counts
        )
    padded = np.zeros((len(bits), qubits + -qubits % 8), bool)
    padded[:, -qubits:] = ones
    return CircuitResult(label, np.packbits(padded).tobytes(), counts)
