"""The counts of a readout calibration: how often each prepared string of bits was read as each other."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_WATCHED_QUBITS, check_qubits
from ketlearn.io.cells import map_distinct, shown
from ketlearn.io.numbers import Numbers
from ketlearn.io.tables import Block, Layout, by_rows
from ketlearn.state.formats import qiskit
from ketlearn.state.formats.columns import Columns, outcome_columns, role_of
from ketlearn.state.formats.layouts import is_filler
from ketlearn.state.formats.mapping import as_counts
from ketlearn.state.formats.outcomes import Key, parse_key

Calibration: TypeAlias = dict[str, dict[str, float]]
Entries: TypeAlias = list[tuple[Key, Key, float]]

EXPECTED = "Name the columns prepared,outcome,count."
_CLEAR = (
    0.15  # from 1/2, in the share of ones: a qubit that errs more often may as well be in a superposition
)


def pooled(entries: Iterable[tuple[Key, Key, float]]) -> Calibration:
    """Add up entries, with all keys padded to the longest."""
    entries = list(entries)
    if not entries:
        raise InputError(f"there are no calibration counts. {EXPECTED}")
    keys = {key for entry in entries for key in entry[:2]}
    length = _length(keys)
    for key in keys:
        if max(1, key.value.bit_length()) < key.length < length:
            raise InputError(f"{key.value:0{key.length}b} has {key.length} bits, but others have {length}.")
    counts: Calibration = {}
    for prepared, outcome, count in entries:
        row, name = counts.setdefault(f"{prepared.value:0{length}b}", {}), f"{outcome.value:0{length}b}"
        row[name] = row.get(name, 0.0) + count
    return counts


def from_json(value: Any) -> Entries | None:
    """Return the entries of calibration counts in JSON, or None for a matrix.

    They are `{prepared: {outcome: count}}`, a result of Qiskit's, records that name what was prepared, or a
    bare list of `{outcome: count}`. In that, each qubit was prepared in the bit that it mostly shows.
    """
    if qiskit.is_result(value):
        circuits = qiskit.records(value)
        value = [record for record in circuits if "prepared" in record]
        value = value or [record["counts"] for record in circuits]
    if isinstance(value, dict):
        return [entry for prepared, row in value.items() for entry in _entries(prepared, row)]
    if not (isinstance(value, list) and value and all(isinstance(item, dict) for item in value)):
        return None
    entries: Entries = []
    for item in value:
        columns, cells = Columns(list(item)), list(item.values())
        prepared, outcome, count = (columns.best(role) for role in ("prepared", "outcome", "count"))
        row = (
            item
            if not count
            else {cells[outcome.index]: cells[count.index]}
            if outcome
            else cells[count.index]
        )
        entries += _entries(cells[prepared.index] if prepared else None, row)
    return entries


def _entries(prepared: object, row: Any) -> Entries:
    if not isinstance(row, dict) or not row:
        raise InputError(f"{shown(prepared)} has {shown(row)}. Give {{prepared: {{outcome: count}}}}.")
    outcomes, counts = list(map(_key, row.keys())), as_counts(list(row.values()))
    if prepared is None:
        length = _length(outcomes)
        bits = np.array([[key.value >> bit & 1 for bit in reversed(range(length))] for key in outcomes])
        shares = counts @ bits / max(counts.sum(), 1e-300)
        if not counts.any() or np.abs(shares - 0.5).min() < _CLEAR:
            raise InputError(
                f"the counts {shown(row)} do not show which bits were prepared. "
                "Give {prepared: {outcome: count}}."
            )
        prepared = "".join("01"[share > 0.5] for share in shares.tolist())
    return [(_key(prepared), key, count) for key, count in zip(outcomes, counts.tolist(), strict=True)]


def _length(keys: Iterable[Key]) -> int:
    """Return the number of qubits. Shadows and chains take far more than a density matrix does."""
    return check_qubits(max(1, *(key.length for key in keys)), MAX_WATCHED_QUBITS, " for a calibration.")


def _key(text: object) -> Key:
    if (key := parse_key(text)) is None:
        raise InputError(f"{shown(text)} is not a string of bits. Give 0 or 1 for each qubit.")
    return key


class CalibrationLayout(Layout[Entries]):
    """prepared,outcome,count or prepared,00,01,10,11."""

    def __init__(self, prepared: int, outcome: int | list[Key], counts: list[int], separator: str) -> None:
        self._prepared, self._outcome, self._counts = prepared, outcome, counts
        self._numbers = Numbers("count", separator, whole=True, percent=True)
        self.needed = 1 + max(prepared, outcome if isinstance(outcome, int) else 0, *counts)

    @classmethod
    def find(cls, names: list[str], separator: str, headless: bool = False) -> "CalibrationLayout | None":
        """Return the layout of a header."""
        columns = Columns(names)
        if not (prepared := columns.best("prepared")):
            return None
        outcome, count = columns.best("outcome"), columns.best("count") or columns.best("probability")
        if outcome and count:
            return cls(prepared.index, outcome.index, [count.index], separator)
        wide = outcome_columns(dict(enumerate(names)))
        keys = list(map(_key, wide.values()))
        unknown = [
            name for k, name in enumerate(names) if name.strip() and k not in wide and not role_of(name)
        ]
        if keys and unknown and len(keys) < 2 ** max(key.length for key in keys):
            raise InputError(
                f"some outcomes have no column, so it is ambiguous whether {unknown[0]!r} holds one. "
                "Name it by its bits, or remove it."
            )
        return cls(prepared.index, keys, list(wide), separator) if wide else None

    def holds(self, cells: list[str]) -> bool:
        return parse_key(cells[self._prepared]) is not None

    def skips(self, cells: list[str]) -> bool:
        return is_filler(cells, self._prepared)

    def convert(self, block: Block) -> Entries:
        def keys(column: int) -> list[Key]:
            texts, codes = block([column]).distinct()
            map_distinct(lambda text: _key(text).length, texts, codes, int)  # names the row of a bad key
            found = list(map(_key, texts))
            return [found[code] for code in codes.tolist()]

        width, prepared = len(self._counts), keys(self._prepared)
        outcomes = keys(self._outcome) if isinstance(self._outcome, int) else self._outcome * len(prepared)
        counts = by_rows(self._numbers, block, self._counts).ravel().tolist()
        return list(zip([key for key in prepared for _ in range(width)], outcomes, counts, strict=True))
