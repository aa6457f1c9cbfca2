"""What every framework shares: choosing the circuits to run, and pooling what they gave."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, product, repeat
from numbers import Integral
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ketlearn import process
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.checks import generator
from ketlearn.core.density import as_density
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.cells import shown
from ketlearn.process.inputs import LETTERS, STANDARD_INPUTS, check_gate_dims, input_numbers, input_qubits
from ketlearn.state.counts import Counts
from ketlearn.state.formats.mapping import as_counts
from ketlearn.state.labels import AXES, from_digits, parse_words, to_digits
from ketlearn.state.records import Records
from ketlearn.state.shadows import Shadow
from ketlearn.state.vocabulary import QubitNames

Bases: TypeAlias = Iterable[str] | int | None
Inputs: TypeAlias = Iterable[str] | int
Kind: TypeAlias = Literal["measurement", "process", "calibration"]  # as in the names of their makers

MAX_CIRCUITS = 10**6
_MAX_EVERY = 10  # qubits, for a circuit in every basis or for every string of bits
_MAX_LETTERS = 10**5
_MAX_TABLE = 2**24  # runs times outcomes: 128 MiB


class CircuitResult(NamedTuple):
    """The shots of one circuit. An outcome is the fewest bytes that spell its bits as a big-endian number."""

    label: str  # the basis, or the bits that a calibration prepared
    outcomes: bytes
    counts: Iterable[Any] | None = None  # None if each outcome is one shot
    preparation: str = ""  # the input of a gate

    @classmethod
    def from_numbers(cls, label: str, outcomes: Iterable[int], counts: Iterable[Any]) -> "CircuitResult":
        """Take outcomes as numbers that fit in the label's bits."""
        size = _bytes_for(label)
        joined = bytes(outcomes) if size == 1 else b"".join([outcome.to_bytes(size) for outcome in outcomes])
        return cls(label, joined, counts)


def choose_bases(bases: Bases, qubits: int, seed: int | None) -> list[str]:
    """Return every basis for None, that many random ones for a number, or the given ones, checked.

    >>> choose_bases(None, 1, 0), choose_bases(["xz"], 2, 0)
    (['X', 'Y', 'Z'], ['XZ'])
    """
    if bases is None:
        if qubits > _MAX_EVERY:
            raise InputError(
                f"{qubits} qubits have 3^{qubits} bases, past the limit of 3^{_MAX_EVERY}. "
                "Measure fewer qubits, or ask for random bases, such as bases=1000."
            )
        return list(map("".join, product(AXES, repeat=qubits)))
    if np.iterable(bases):
        labels = checked_labels(bases)
        if len(labels[0]) != qubits:
            raise InputError(f"The basis {shown(labels[0])} needs {qubits} letters: one for each qubit.")
        return labels
    if not isinstance(bases, Integral) or isinstance(bases, bool) or not 1 <= int(bases) <= MAX_CIRCUITS:
        raise InputError(f"bases is {shown(bases)}. List them, or give a number from 1 to {MAX_CIRCUITS:,}.")
    drawn = generator(seed).integers(ord("X"), ord("Z") + 1, (int(bases), qubits), np.uint8)
    return [row.tobytes().decode() for row in drawn]


def choose_settings(inputs: Inputs, bases: Bases, qubits: int, seed: int | None) -> list[tuple[str, str]]:
    """Return each input of a gate with each basis. A number stands for that many inputs on every qubit.

    >>> choose_settings(["+i", "1"], ["z"], 1, 0)
    [('R', 'Z'), ('1', 'Z')]
    """
    check_gate_dims(*2 * [(2,) * qubits])
    if np.iterable(inputs) and (listed := [inputs] if isinstance(inputs, str) else list(inputs)):
        labels = [checked_input(label, qubits) for label in listed]
    elif isinstance(inputs, Integral) and inputs in STANDARD_INPUTS:
        labels = list(map("".join, product(STANDARD_INPUTS[int(inputs)], repeat=qubits)))
    else:
        raise InputError(f"inputs is {shown(inputs)}. Give 4 or 6 for each qubit, or labels such as '0+'.")
    chosen = choose_bases(bases, qubits, seed)
    if (number := len(labels) * len(chosen)) > MAX_CIRCUITS:
        raise InputError(f"{number:,} circuits are past the limit of {MAX_CIRCUITS:,}. Take fewer inputs.")
    return list(product(labels, chosen))


def checked_input(label: str, qubits: int) -> str:
    """Return the label of a gate's input, in the letters 0, 1, +, -, R and L."""
    if not isinstance(label, str) or input_qubits(label) != qubits:
        raise InputError(
            f"The input {shown(label)} needs {qubits} of 0, 1, +, -, R and L: one for each qubit."
        )
    return "".join(LETTERS[digit] for digit in to_digits(input_numbers([label], qubits), 6, qubits)[0])


def checked_setting(given: Any) -> tuple[str, str]:
    """Return the input and the basis that a user lists for a circuit. A basis alone has the input ""."""
    if not (isinstance(given, tuple | list) and len(given) == 2):
        return "", checked_labels([given])[0]
    (basis,) = checked_labels([given[1]])
    return checked_input(given[0], len(basis)), basis


def kind_of(label: str, preparation: str) -> Kind:
    """Say what a circuit is for, from the basis or bits that it reads and the input of its gate."""
    return "calibration" if label[0] in "01" else "process" if preparation else "measurement"


def none_of_kind(wanted: Kind, found: Iterable[Kind], made: str) -> InputError:
    """Return the refusal of results among which none is of the wanted kind of "circuits" or "tapes"."""
    readers = {"measurement": "read_counts", "process": "read_process"}
    others = [f" Those of {kind}_{made} are for {readers[kind]}." for kind in readers.keys() & set(found)]
    pairs = " For your own, list a pair (input, basis) for each." * (wanted == "process")
    return InputError(
        f"None of the results is of {wanted}_{made}. Run those, and give their result.{pairs}"
        + "".join(sorted(others))
    )


def checked_labels(bases: Iterable[str]) -> list[str]:
    """Return bases of one length, in capitals."""
    labels = [bases] if isinstance(bases, str) else list(bases)
    parse_words(labels, AXES, "basis", _MAX_LETTERS)
    return [label.upper() for label in labels]


def choose_preparations(qubits: int, correlated: bool) -> list[str]:
    """Return the bits to prepare for a readout calibration."""
    if not correlated:
        return ["0" * qubits, "1" * qubits]
    if qubits > _MAX_EVERY:
        raise InputError(f"A correlated calibration takes 2^n circuits. Its limit is {_MAX_EVERY} qubits.")
    return list(map("".join, product("01", repeat=qubits)))


def to_counts(runs: Sequence[CircuitResult], names: Iterable[Hashable], first: str = "left") -> Counts:
    """Return the counts of runs in Pauli bases. `names` and `first` are as in `Shadow.from_arrays`."""
    return replace(_pooled(runs), site_names=QubitNames(len(runs[0].label), names, first))


def _pooled(runs: Sequence[CircuitResult]) -> Counts:
    """Repeats of a basis are handed on apart, and in order."""
    qubits = check_qubits(len(runs[0].label))
    outcomes, counts, sizes = _joined(runs)
    numbers = outcomes[:, -1].astype(np.int64)
    if qubits > 8:
        numbers += outcomes[:, 0].astype(np.int64) << 8
    numbers &= 2**qubits - 1
    labels = [run.label for run in runs]
    # A table is the quicker way unless it is sparse, and single shots would not show where a repeat ends.
    if len(runs) <= (_MAX_TABLE if len(set(labels)) < len(runs) else len(numbers)) >> qubits:
        cells = (np.arange(len(runs)) << qubits).repeat(sizes) + numbers
        table = np.bincount(cells, counts, len(runs) << qubits)
        return Counts.from_table(labels, table.reshape(len(runs), -1))
    basis = from_digits(parse_words(labels, AXES, "basis"), 3).repeat(sizes)
    counts = np.ones(len(basis)) if counts is None else counts
    return Counts.from_rows(
        [Records(dims=(2,) * qubits, basis=basis, outcome=numbers, count=counts, marginal=True)]
    )


def to_shadow(runs: Sequence[CircuitResult], names: Iterable[Hashable] | None, first: str = "left") -> Shadow:
    """Keep the shots of the runs in Pauli bases. `first` is as in `Shadow.from_arrays`."""
    qubits = len(runs[0].label)
    outcomes, counts, sizes = _joined(runs)
    axes = np.frombuffer("".join(run.label for run in runs).encode(), np.uint8).reshape(-1, qubits) - ord("X")
    bits = np.unpackbits(outcomes, axis=1)[:, -qubits:]
    return Shadow.from_arrays(axes.repeat(sizes, axis=0), bits, counts, names=names, first=first)


def to_process(
    runs: Sequence[CircuitResult], names: Iterable[Hashable], first: str = "left"
) -> process.Counts:
    """Return the counts of runs of a gate. Repeats of a setting are handed on apart, and in order."""
    qubits = len(runs[0].label)
    check_gate_dims(*2 * [(2,) * qubits])
    outcomes, counts, sizes = _joined(runs)
    cells = (np.arange(len(runs)) << qubits).repeat(sizes) + outcomes[:, -1] % 2**qubits
    table = np.bincount(cells, counts, len(runs) << qubits).reshape(len(runs), -1)
    rows = gate_records([run.preparation for run in runs], [run.label for run in runs], table)
    return replace(process.Counts.from_rows([rows]), site_names=QubitNames(qubits, names, first))


def gate_records(preparations: Sequence[str], bases: Sequence[str], table: NDArray[Any]) -> Records:
    """Return table[circuit, outcome] as records, given the input and the Pauli basis of each circuit."""
    outcomes = table.shape[1]
    return Records(
        dims=(2,) * len(bases[0]),
        preparation=np.repeat(preparations, outcomes),
        basis=from_digits(parse_words(bases, AXES, "basis"), 3).repeat(outcomes),
        outcome=np.arange(table.size) % outcomes,
        count=table.ravel().astype(float),
    )


def to_calibration(runs: Sequence[CircuitResult]) -> dict[str, dict[str, float]]:
    """Return `{prepared: {outcome: count}}`."""
    calibration: dict[str, dict[str, float]] = {}
    for run in runs:
        label, (outcomes, counts, _) = run.label, _joined([run])
        keys = outcomes.view(f"V{outcomes.shape[1]}").ravel()
        distinct, codes = np.unique(keys, return_inverse=True)
        row = calibration.setdefault(label, {})
        for key, count in zip(distinct.tolist(), np.bincount(codes, counts).tolist(), strict=True):
            outcome = f"{int.from_bytes(key):0{len(label)}b}"[-len(label) :]
            row[outcome] = row.get(outcome, 0) + count
    return calibration


def matrix_of(state: Any) -> Complexes:
    """Return the density matrix of a fit, a tracker, a learner, a ket or a matrix."""
    return as_density(getattr(state, "rho", state))


def checked_gate(gate: Any) -> process.Gate:
    """Return a fitted gate, and refuse anything else."""
    if not isinstance(gate, process.Gate):
        raise InputError(f"The gate is {shown(gate)}. Give the result of process.fit.")
    return gate


def _bytes_for(label: str) -> int:
    return -(-len(label) // 8)


def _joined(runs: Sequence[CircuitResult]) -> tuple[NDArray[np.uint8], Reals | None, list[int]]:
    """Return a row of bytes for each outcome of all runs, its count, and the number of rows of each run."""
    size = _bytes_for(runs[0].label)
    sizes, counts = [len(run.outcomes) // size for run in runs], None
    if any(run.counts is not None for run in runs):
        each = [
            repeat(1, n) if run.counts is None else run.counts for run, n in zip(runs, sizes, strict=True)
        ]
        counts = as_counts(list(chain.from_iterable(each)))
    joined = np.frombuffer(b"".join([run.outcomes for run in runs]), np.uint8)
    return joined.reshape(-1, size), counts, sizes
