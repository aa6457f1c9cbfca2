"""From Qiskit's results to counts, and from a fit to Qiskit's state or channel."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np

from ketlearn import process
from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.interop import runs
from ketlearn.interop.qiskit import experiments
from ketlearn.interop.qiskit.registers import Tag, read_tag
from ketlearn.interop.runs import CircuitResult, Kind
from ketlearn.io.cells import shown
from ketlearn.state.counts import Counts
from ketlearn.state.formats.outcomes import parse_key
from ketlearn.state.shadows import Shadow

Index = int | tuple[int, ...] | None

_TOO_MANY_ZEROS = 30  # shots outside the commonest basis; a qubit gives 0 along X, Y and Z at most 79% each


def read_counts(result: Any, bases: Iterable[Any] | None = None, *, index: Index = None) -> Counts:
    """Read the results of `measurement_circuits`, for `state.fit`.

    Args:
        result: A job, a SamplerV2 result, a `Result`, its `get_counts()`, or a list of any of these, in any
            order. Or the `ExperimentData` of `StateTomography` or `MitigatedStateTomography`.
        bases: The basis, or the circuit, of each result, if the results do not name their own.
        index: One set of parameter values of a sampler's sweep.

    Returns:
        The counts. The first qubit is the rightmost letter, and every qubit keeps its number.

    Raises:
        InputError: If a result cannot be read, or it is unclear which register or basis it is of.
    """
    if experiments.is_experiment(result):
        return experiments.state_counts(result)
    return runs.to_counts(*_read(result, bases, index, "measurement"), first="right")


def read_shadow(result: Any, bases: Iterable[Any] | None = None, *, index: Index = None) -> Shadow:
    """Read the results of `measurement_circuits` or `fidelity_circuits`, on any number of qubits.

    Args:
        result: A job, a SamplerV2 result, a `Result`, its `get_counts()`, or a list of any of these.
        bases: As in `read_counts`.
        index: As in `read_counts`.

    Returns:
        The shadow, whose qubits keep the circuit's numbers. Its `counts(qubits)` are those of
        `measurement_circuits(circuit, qubits)`: the first is rightmost.

    Raises:
        InputError: As `read_counts` does.
    """
    return runs.to_shadow(*_read(result, bases, index, "measurement"), first="right")


def read_process(
    result: Any, settings: Iterable[Any] | None = None, *, index: Index = None, experiment: Any = None
) -> process.Counts:
    """Read the results of `process_circuits`, for `process.fit`.

    Args:
        result: As in `read_counts`; `{input: {basis: counts}}`; or the `ExperimentData` of
            `ProcessTomography` or `MitigatedProcessTomography`.
        settings: The circuit, or a pair such as `("0+", "XZ")` of input and basis, for each result, if the
            results do not name their own.
        index: As in `read_counts`.
        experiment: The experiment, for data that were loaded without it. It says what each input was.

    Returns:
        The counts. The first qubit is the rightmost letter, as in Qiskit's `Choi`.

    Raises:
        InputError: As `read_counts` does, or if the experiment is conditional.
    """
    if experiments.is_experiment(result):
        return experiments.gate_counts(result, experiment)
    if isinstance(result, Mapping) and all(isinstance(row, Mapping) for row in result.values()):
        return process.Counts.from_dict(result)
    return runs.to_process(*_read(result, settings, index, "process"), first="right")


def read_calibration(result: Any, circuits: Iterable[Any] | None = None) -> dict[str, dict[str, float]]:
    """Read the results of `calibration_circuits`, for `readout=`.

    Args:
        result: As in `read_counts`. Results of other circuits are passed over. Or the `ExperimentData` of a
            mitigated tomography.
        circuits: The circuit of each result, if the results have lost their registers' names.

    Returns:
        `{prepared: {outcome: count}}`.

    Raises:
        InputError: If a result cannot be read, or none is of a calibration.
    """
    if experiments.is_experiment(result):
        return experiments.calibration(result)
    return runs.to_calibration(_read(result, circuits, None, "calibration")[0])


def density_matrix(state: Any) -> Any:
    """Hand a state to Qiskit.

    Args:
        state: A fit, a tracker, a learner, a ket or a matrix.

    Returns:
        Qiskit's `DensityMatrix`. Its qubit 0 is the rightmost letter: the first of those that were measured.

    Raises:
        InputError: If an array is no state.
    """
    return require("qiskit").quantum_info.DensityMatrix(runs.matrix_of(state))


def choi(gate: process.Gate) -> Any:
    """Hand a fitted gate to Qiskit.

    Args:
        gate: The result of `process.fit`.

    Returns:
        Qiskit's `Choi`, which `PTM`, `Kraus` and Aer's `QuantumError` take. Its qubit 0 is the rightmost
        letter: the first of those that were measured.

    Raises:
        InputError: If it is no fitted gate.
    """
    gate = runs.checked_gate(gate)
    return require("qiskit").quantum_info.Choi(gate.choi, gate.input_dims[::-1], gate.output_dims[::-1])


class _Sampled:
    """One circuit's result from a sampler: an array of shots for each register."""

    def __init__(self, data: Any, index: Index) -> None:
        self._data, self._index = data, index
        self.sizes = {name: getattr(bits, "num_bits", 0) for name, bits in data.items()}

    def run(self, name: str, label: str) -> CircuitResult:
        if not self.sizes[name]:
            raise InputError("it holds analogue signals. Run the circuits at measurement level 2, for bits.")
        array = self._data[name].array
        shape = array.shape[:-2]
        if self._index is not None:
            try:
                array = array[(*np.atleast_1d(self._index), ..., slice(None), slice(None))]
            except IndexError:
                raise InputError(f"index is {self._index}, but its parameters have shape {shape}.") from None
        if math.prod(array.shape[:-2]) > 1:
            raise InputError(f"it sweeps parameter values of shape {shape}. Pick one state with index=.")
        return CircuitResult(label, array.tobytes())


class _Counted:
    """One circuit's result as `{outcome: count}`, with the bits of all registers or of ours alone."""

    def __init__(self, counts: Mapping[Any, Any], registers: Iterable[Any] | None, bits: int | None) -> None:
        self._counts, self._bits = counts, bits
        self.sizes: dict[str, int] = dict(registers or ())
        self.chosen = False  # whether we had to work out which of several registers it holds

    def assume(self, circuit: Any, tag: Tag, wide: bool | None) -> None:
        """Take the registers from the circuit, or else from the spaces in an outcome.

        `wide` says whether outcomes that are plain numbers hold all registers, if that is known.
        """
        size = len(tag.label)
        if not hasattr(circuit, "cregs"):
            key = parse_key(next(iter(self._counts), 0))
            sizes = key.registers[::-1] if key and key.registers else [self._bits or size]
            self.sizes = {f"register {number}": size for number, size in enumerate(sizes)}
            return
        self.sizes, total = {r.name: r.size for r in circuit.cregs}, circuit.num_clbits
        self.chosen = total != size
        if not self.chosen or not self._counts:
            self._bits = total
            return
        self._bits = self._bits or self._width(size, total, wide)
        if self._bits == size:
            self.sizes = {tag.name: size}
        elif self._bits not in (total, sum(self.sizes.values())):  # a sampler leaves out bits in no register
            raise InputError(
                f"its outcomes have {self._bits} bits, but the register {tag.name} has {size} and the whole "
                f"circuit {total}. Give the counts of that register, or of all."
            )

    def largest(self) -> int:
        """Return the largest outcome, as a number."""
        return max(_numbers(self._counts), default=0)

    def _width(self, size: int, total: int, wide: bool | None) -> int:
        """Return the number of bits that the outcomes spell or, if they are plain numbers, stand for."""
        widths = {sum(key.registers) for key in map(parse_key, self._counts) if key}
        if len(widths) == 1 and (width := widths.pop()):
            return width
        if wide is None and self.largest() and not str(next(iter(self._counts))).startswith("0x"):
            raise InputError(
                "its outcomes are numbers, which do not show whether they hold all of the circuit's "
                "registers. Give them as strings of bits, as get_counts() does."
            )
        return size if wide is False else total  # hex comes from a `Result`, which holds all

    def run(self, name: str, label: str) -> CircuitResult:
        bits, numbers = self._bits or sum(self.sizes.values()), _numbers(self._counts)
        if numbers and max(numbers) >> bits:
            raise InputError(f"an outcome has more than the {bits} bits that were expected.")
        if bits != len(label):
            later = list(self.sizes.values())[list(self.sizes).index(name) :]
            shift, mask = bits - sum(later), 2 ** len(label) - 1  # bits in no register come before ours
            numbers = [number >> shift & mask for number in numbers]
        return CircuitResult.from_numbers(label, numbers, self._counts.values())


def _numbers(keys: Iterable[Any]) -> list[int]:
    try:
        if all(map(str.startswith, keys, repeat("0x"))):
            return list(map(int, keys, repeat(16)))
        return [int(key.replace(" ", ""), 2) for key in keys]
    except (TypeError, ValueError):
        parsed = {key: parse_key(key) for key in keys}
    for key in (key for key, found in parsed.items() if found is None):
        raise InputError(f"the outcome {shown(key)} is not a string of bits.")
    return [found.value for found in parsed.values() if found]


def _flatten(result: Any, index: Index) -> Iterator[_Sampled | _Counted]:
    if hasattr(result, "join_data"):
        yield _Sampled(result.data, index)
    elif callable(getattr(result, "result", None)):
        yield from _flatten(result.result(), index)
    elif index is not None and (isinstance(result, Mapping) or hasattr(result, "results")):
        raise InputError("index is for a sampler's sweep of parameter values. Leave it out.")
    elif isinstance(result, Mapping):
        yield _Counted(result, getattr(result, "creg_sizes", None), getattr(result, "memory_slots", None))
    elif hasattr(result, "results"):
        for experiment in result.results:
            counts, header = getattr(experiment.data, "counts", None), experiment.header or {}
            if not experiment.success or counts is None:
                status = getattr(experiment, "status", None)
                raise InputError(f"The circuit {header.get('name')!r} gave no counts. Its status: {status}")
            yield _Counted(counts, header.get("creg_sizes"), header.get("memory_slots"))
    elif isinstance(result, Iterable) and not isinstance(result, str):
        for part in result:
            yield from _flatten(part, index)
    else:
        raise InputError(f"Cannot read {shown(result)}. Give the result of a SamplerV2 or of backend.run.")


def _read(
    result: Any, given: Iterable[Any] | None, index: Index, kind: Kind
) -> tuple[list[CircuitResult], list[int]]:
    """Return the runs of one kind, and the qubit of each letter."""
    parts = list(_flatten(result, index))
    hints = [None] * len(parts) if given is None else [given] if isinstance(given, str) else list(given)
    if len(hints) != len(parts):
        raise InputError(
            f"There are {len(parts)} results and {len(hints)} bases. Give one for each, in order."
        )
    found: list[CircuitResult] = []
    first: Tag | None = None
    kinds: set[Kind] = set()
    wide = _numbers_are_wide(parts, hints)
    for number, (part, hint) in enumerate(zip(parts, hints, strict=True)):
        try:
            name, tag = _identify(part, hint, wide)
            if tag.kind != kind:
                kinds.add(tag.kind)
                continue
            first = first or tag
            if (len(tag.label), tag.suffix) != (len(first.label), first.suffix):
                raise InputError(
                    f"it measures the qubits {shown(tag.qubits[::-1])}, but an earlier one measures "
                    f"{shown(first.qubits[::-1])}. Read each set of circuits on its own."
                )
            found.append(part.run(name, tag.label)._replace(preparation=tag.preparation))
        except InputError as error:
            raise InputError(f"Result {number}: {error}") from None
    if first is None:
        raise runs.none_of_kind(kind, kinds, "circuits")
    if any(isinstance(part, _Counted) and part.chosen for part in parts) and _never_written(found):
        raise InputError(
            "Every outcome is zero in every basis, which no state gives: these are the counts of one of your "
            f"own registers. Give those of the register that names the basis, such as {first.name}."
        )
    return found, first.qubits


def _numbers_are_wide(parts: list[_Sampled | _Counted], hints: list[Any]) -> bool | None:
    """Say by their size whether outcomes hold all registers or only ours, or None if it cannot be told.

    Ours is the last register, so with others below it, a 1 on its leftmost qubit is too large for it alone.
    A qubit that is measured along two axes gives a 1 along at least one.
    """
    axes = set()
    for part, hint in zip(parts, hints, strict=True):
        if isinstance(part, _Counted) and not part.sizes and (tag := _tag_of(hint)):
            if hint.num_clbits == len(tag.label):
                continue
            with suppress(InputError):  # it is raised again, with the number of the result
                if part.largest() >> len(tag.label):
                    return True
            axes.add(tag.label[0])
    return False if len(axes) > 1 else None


def _never_written(found: list[CircuitResult]) -> bool:
    """Say whether more shots are all zeros, in bases that differ, than any state could give."""
    if any(any(run.outcomes) for run in found):
        return False
    shots = [sum(row.values()) for row in runs.to_calibration(found).values()]
    return sum(shots) - max(shots) >= _TOO_MANY_ZEROS


def _tag_of(circuit: Any) -> Tag | None:
    return next(_tags(register.name for register in getattr(circuit, "cregs", ())), None)


def _identify(part: _Sampled | _Counted, hint: Any, wide: bool | None) -> tuple[str, Tag]:
    """Return the register to read, and what it measured."""
    told = None
    if hint is not None:
        if not (told := _tag_of(hint)):
            preparation, basis = runs.checked_setting(hint)
            told = Tag(basis, "", preparation)
        if isinstance(part, _Counted) and not part.sizes:
            part.assume(hint, told, wide)
    if tag := next(_tags(part.sizes), None):
        if told and told.setting != tag.setting:
            raise InputError(
                f"it measured {shown(tag.setting)}, not {shown(told.setting)}. Leave the bases out."
            )
        return tag.name, tag
    if told is None:
        raise InputError(
            "nothing in it names its basis. Give the circuits that were run, or their bases, "
            "as the second argument, in the order of the results."
        )
    fitting = [name for name, size in part.sizes.items() if size == len(told.label)]
    if len(fitting) != 1:
        raise InputError(
            f"the basis {shown(told.label)} needs exactly one register of {len(told.label)} bits, but the "
            f"registers are {shown(part.sizes)}. Pick the bits with Counts.from_dict(counts, bits=...)."
        )
    return fitting[0], told


def _tags(names: Iterable[str]) -> Iterator[Tag]:
    return filter(None, map(read_tag, names))
