"""PennyLane: measurement tapes, their results, and classical shadows.

Labels and matrices are in PennyLane's order, so the first of the wires is the leftmost letter.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.interop import runs
from ketlearn.interop.qnodes import preparation
from ketlearn.interop.runs import Bases, CircuitResult
from ketlearn.io.cells import Cells, shown
from ketlearn.state.counts import Counts
from ketlearn.state.formats.digits import LongLabels
from ketlearn.state.shadows import Shadow

Wires = Iterable[Hashable] | int | None

# A tape's gates after its last barrier say what it measures. A wire without one has the letter Z, or bit 0.
_GATES = {"X": "Hadamard", "Y": "SX", "1": "PauliX"}
_LETTERS = {gate: letter for letter, gate in _GATES.items()}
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
    """Return a tape for each basis, for `qml.execute`. The circuit's own final measurements are left out.

    `circuit` is a quantum function or a QNode, called with `args`, or a tape. `wires` are those to measure,
    or how many; by default those of a QNode's device. `bases` is None for all 3^n, a list such as
    ["XZ", "YZ"], or a number of random ones, drawn with `seed`. Under a transform, such as `transpile`, the
    wires are named as in the function.
    """
    qml = require("pennylane")
    if not callable(circuit) and not isinstance(circuit, qml.tape.QuantumScript):
        raise InputError(f"The circuit is {shown(circuit)}. Give a quantum function, a QNode or a tape.")
    names = _wires(circuit.device.wires if wires is None and isinstance(circuit, qml.QNode) else wires)
    labels = runs.choose_bases(bases, len(names), seed)
    with qml.QueuingManager.stop_recording():
        gates, ends = preparation(circuit, args, names) if callable(circuit) else (circuit.operations, names)
        barrier = qml.Barrier(ends)
        if ends != names:
            barrier.names_in_function = names
        return _tapes([*gates, barrier], ends, labels, shots)


def calibration_tapes(wires: Wires, *, shots: int = 1000, correlated: bool = False) -> list[Any]:
    """Return two tapes that prepare known bits, or with `correlated` one for each string of bits."""
    listed = _wires(wires)
    with require("pennylane").QueuingManager.stop_recording():
        return _tapes([], listed, runs.choose_preparations(len(listed), correlated), shots)


def read_counts(results: Any, tapes: Iterable[Any] | None = None) -> Counts:
    """Read the `qml.sample` or `qml.counts` of each tape, or of each basis that `tapes` lists by name.

    Without `tapes`, read the (bits, recipes) of `qml.classical_shadow`, or a `ClassicalShadow`.
    """
    if tapes is None:
        return read_shadow(results).counts()
    return runs.to_counts(*_read(results, tapes, calibration=False))


def read_shadow(results: Any, tapes: Iterable[Any] | None = None, *, wires: Wires = None) -> Shadow:
    """Read the same as `read_counts`, on any number of wires.

    `wires` names the columns of data that does not name them itself. By default they are 0, 1, 2, ...
    """
    names = None if wires is None else _wires(wires)
    if tapes is not None:
        found, measured = _read(results, tapes, calibration=False)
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


def read_calibration(results: Any, tapes: Iterable[Any]) -> dict[str, dict[str, float]]:
    """Read the results of `calibration_tapes` as `{prepared: {outcome: count}}`, for `readout=`."""
    return runs.to_calibration(_read(results, tapes, calibration=True)[0])


def density_matrix(state: Any, wires: Wires = None) -> Any:
    """Return the state of a fit, a tracker or an array as the operation `qml.QubitDensityMatrix`."""
    rho = runs.matrix_of(state)
    qubits = len(rho).bit_length() - 1
    listed = _wires(qubits if wires is None else wires)
    if len(listed) != qubits:
        raise InputError(
            f"The state is on {qubits} qubits, but wires lists {len(listed)}. Give one for each."
        )
    return require("pennylane").QubitDensityMatrix(rho, wires=listed)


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


def _identify(tape: Any) -> tuple[str, list[Hashable], list[Hashable]]:
    """Return the basis or the prepared bits, the wire that each letter is read on, and its name."""
    if not hasattr(tape, "measurements"):
        (label,) = runs.checked_labels([tape])
        return label, list(range(len(label))), list(range(len(label)))
    wires = list(tape.measurements[0].wires) if len(tape.measurements) == 1 else []
    letters, blank, names = {}, "0", wires
    for gate in reversed(tape.operations):
        if gate.name == "Barrier":
            blank, names = "Z", getattr(gate, "names_in_function", wires)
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
    return label, wires, names


def _read(
    results: Any, tapes: Iterable[Any], *, calibration: bool
) -> tuple[list[CircuitResult], list[Hashable]]:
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
    for number, (result, tape) in enumerate(zip(results, tapes, strict=True)):
        try:
            label, wires, names = _identify(tape)
            moved = wires if names != wires else moved
            if (label[0] in "01") != calibration:
                continue
            if wires != (first := first or wires):
                raise InputError(f"it measures the wires {shown(wires)}, but an earlier one {shown(first)}.")
            named = names
            found.append(_run(label, result))
        except InputError as error:
            raise InputError(f"Result {number}: {error}") from None
    if not found:
        raise InputError(f"None of the tapes is of {'calibration' if calibration else 'measurement'}_tapes.")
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
