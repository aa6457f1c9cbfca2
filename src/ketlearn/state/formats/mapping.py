"""Counts as `{basis: {outcome: count}}`."""

import math
import struct
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, product
from operator import itemgetter
from typing import Any

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_QUBITS
from ketlearn.io.cells import RowError, number_distinct, shown
from ketlearn.state.formats.options import Reading
from ketlearn.state.formats.outcomes import Labels, parse_key
from ketlearn.state.formats.qudits import Leakage, Qudits, labels_for
from ketlearn.state.records import Records

_WHOLE = {int, np.int64}


class EntryError(RowError):
    """A fault in the counts of one basis. `keys` lead to it."""

    def __init__(self, row: int, problem: object, *keys: object) -> None:
        super().__init__(row, problem)
        self.keys = keys


def rows_from_dict(
    counts: Mapping[str, Any], *, bits: Sequence[int] | None = None, dims: Sequence[int] | None = None
) -> Records:
    """Return the rows of a dictionary of counts."""
    if not hasattr(counts, "items") or not len(counts):
        raise InputError(f"The counts are {shown(counts)}. Give a dictionary like {{'XZ': {{'00': 480}}}}.")
    bases, tables = zip(*counts.items(), strict=True)
    reading = Reading(bits=bits, dims=dims)
    labels = labels_for(reading)
    try:
        rows = rows_from_pairs(bases, tables, labels)[0]
    except EntryError as error:
        raise InputError(f"Under {shown(error.keys[0])}: {error}") from None
    labels.count_padded(rows)
    if problem := labels.doubt_padding(ended=True):
        raise InputError(f"In the counts, {problem}")
    try:
        (rows,) = Leakage("The counts", reading, labels).without_leaks([rows])
    except Qudits as found:
        return rows_from_dict(counts, bits=bits, dims=found.dims)
    return rows


def plain_table(counts: Mapping[str, Any], qubits: int) -> Reals | None:
    """Return table[basis, outcome], if every key has one bit a qubit and every count is a good number.

    Anything else gives None, and is for `rows_from_dict` to read or to refuse.
    """
    tables = list(counts.values())
    try:
        values = list(chain.from_iterable(map(dict.values, tables)))
        if not (kinds := set(map(type, values))) <= _WHOLE | {float, np.float64}:
            return None
        # These take several times less than `np.fromiter` over a `map`.
        code = "q" if kinds <= _WHOLE else "d"
        numbers = np.frombuffer(struct.pack(f"{len(values)}{code}", *values), code)
        outcomes = itemgetter(*chain.from_iterable(map(dict.keys, tables)))(_places(qubits))
        cells = np.frombuffer(struct.pack(f"{len(values)}q", *outcomes), np.int64)
    except (KeyError, TypeError, OverflowError, struct.error):
        return None
    if not numbers.min() >= 0 or (code == "d" and numbers.max() == math.inf):
        return None
    size = len(tables) << qubits
    cells = cells + np.arange(0, size, 1 << qubits).repeat(list(map(len, tables)))
    return np.asarray(np.bincount(cells, numbers, size), float).reshape(len(tables), -1)


def rows_from_pairs(bases: Sequence[Any], tables: Sequence[Any], labels: Labels) -> tuple[Records, Integers]:
    """Return the rows of bases that each have `{outcome: count}` or a list of counts, and the rows of each.

    A fault raises an `EntryError` whose row is the place of its basis.
    """
    try:
        basis = labels.bases(*number_distinct(bases, len(bases)))
    except RowError as error:
        raise EntryError(error.row, error, bases[error.row]) from None
    keys: list[Collection[Any]] = []
    values: list[Collection[Any]] = []
    for place, table in enumerate(tables):
        if isinstance(table, list | tuple | np.ndarray):
            table = _keyed(table, labels)
        if not hasattr(table, "keys"):
            raise EntryError(
                place,
                f"the counts are {shown(table)}. Give {{outcome: count}}, "
                f"or a list of {labels.size()} counts.",
                bases[place],
            )
        keys.append(table.keys())
        values.append(table.values() if isinstance(table, Mapping) else list(table))
    sizes = np.array(list(map(len, keys)), np.int64)
    distinct, codes = number_distinct(chain.from_iterable(keys), int(sizes.sum()))
    try:
        outcome, count = labels.outcomes(distinct, codes), as_counts(list(chain.from_iterable(values)))
    except RowError as error:
        place = int(np.searchsorted(sizes.cumsum(), error.row, "right"))
        raise EntryError(place, error, bases[place], distinct[codes[error.row]]) from None
    notes = tuple(labels.notes)
    return Records(
        dims=labels.dims,
        basis=basis.repeat(sizes, axis=0),
        outcome=outcome,
        count=count,
        notes=notes,
        marginal=labels.drops_bits,
    ), sizes


def _keyed(table: Any, labels: Labels) -> Any:
    """Count a list with the bits of each shot, or give a list with a count for every outcome its keys."""
    if len(getattr(table, "shape", (0,))) and (shots := _shots(table, labels.qubits)):
        return shots
    if getattr(table, "ndim", 1) != 1 or labels.qubits > MAX_QUBITS:
        return table
    if type(labels) is not Labels and labels.size() in (0, len(table)):
        return dict(enumerate(table))
    for levels in "01", "012":
        if len(table) in (0, len(levels) ** labels.qubits):
            return dict(zip(map("".join, product(levels, repeat=labels.qubits)), table, strict=False))
    return table


def _shots(table: Any, qubits: int) -> Counter[str] | None:
    """Return how often each outcome is listed, as by Qiskit's `get_memory` or PennyLane's `sample`."""
    if not len(table) or not isinstance(table[0], str | list | tuple | np.ndarray):
        return None
    if isinstance(table[0], str):
        shots = Counter(map(str, table))
    elif len(table) > 2 and all(np.iterable(s) and [len(str(b)) for b in s] == [1] * qubits for s in table):
        shots = Counter("".join(map(str, shot)) for shot in table)
    else:
        return None
    # Counts may be written as text too, and those of one or two qubits may look like bits.
    counted = qubits < 3 and len(table) == 2**qubits and isinstance(table[0], str)
    return None if counted or not all(len(key) >= qubits and parse_key(key) for key in shots) else shots


@cache
def _places(qubits: int) -> dict[str, int]:
    return {f"{outcome:0{qubits}b}": outcome for outcome in range(2**qubits)}


def as_counts(values: list[Any]) -> Reals:
    """Return finite numbers of zero or more, or raise a `RowError` at the first value that is not one."""
    with suppress(TypeError, ValueError, OverflowError):
        if not any(issubclass(kind, complex | bool) for kind in set(map(type, values))):
            counts = np.fromiter(values, float, len(values))
            if not len(counts) or 0 <= counts.min() <= counts.max() < math.inf:
                return counts
    return np.array([_count(row, value) for row, value in enumerate(values)])


def _count(row: int, value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, complex | bool) and 0 <= float(value) < math.inf:
            return float(value)
    raise RowError(row, f"the count {shown(value)} is negative or not a finite number. Give zero or more.")
