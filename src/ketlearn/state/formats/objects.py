"""Counts in JSON and JSON Lines."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, NamedTuple, TypeAlias

from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, RowError, shown, until_fault
from ketlearn.io.documents import Document, Repeated
from ketlearn.io.numbers import readings
from ketlearn.io.tables import Block, Layout, column_key, text_block
from ketlearn.io.text import Text
from ketlearn.io.times import SECONDS, Times
from ketlearn.state.formats.columns import Column, Columns, role_of
from ketlearn.state.formats.groups import Part
from ketlearn.state.formats.mapping import EntryError, rows_from_pairs
from ketlearn.state.formats.options import Reading
from ketlearn.state.formats.outcomes import is_basis, is_setting, parse_key
from ketlearn.state.formats.table import Tables
from ketlearn.state.stamps import Stamps

_EXPECTED = 'Write {"XZ": {"00": 480}}, or records like {"basis": "XZ", "outcome": "00", "count": 480}.'
_WRAPPERS = ("counts", "data", "results", "measurements", "records", "coincidences", "probabilities")
_MAX_DEPTH = 4
_MAX_LAYOUTS = 2**8
_MAX_KEYS = 100  # of remarks that are told apart; more are taken together

Keys: TypeAlias = dict[str, str]
_Time: TypeAlias = tuple[str, Column] | None


class _Entry(NamedTuple):
    """A row of a table, whose `form` is its column names, or else a basis, its outcomes and its time."""

    form: tuple[str, ...] | bool  # for a basis: whether there is a time
    cells: Any
    spare: Keys  # what else its object says, and those around it
    document: Document
    item: int | None  # its place, if the document is an array


class JsonObjects:
    """Reads the documents of one source."""

    def __init__(self, text: Text, tables: Tables) -> None:
        self._text, self._tables = text, tables
        self._times: dict[str, Times] = {}
        self._layouts: dict[tuple[str, ...], Layout[Part]] = {}

    def read(self, documents: list[Document]) -> Iterator[Part]:
        """Yield the rows of a batch of documents."""
        entries: list[_Entry] = []
        for document in documents:
            listed = isinstance(document.value, list)
            for item, value in enumerate(document.value) if listed else [(None, document.value)]:
                try:
                    found = _entries(value, None, {}, self._tables.reading, 0)
                    entries += [_Entry(*entry, document, item) for entry in found]
                except InputError as error:
                    yield from self._rows(entries)
                    raise self._text.error(_line(document, item), error) from None
        yield from self._rows(entries)

    def scan(self, names: tuple[str, ...], block: Block) -> Part | None:
        """Return the rows of flat records, or None to have them read one by one."""
        if self._tables.reading.by:
            return None  # a label must have one spelling, and the bytes of 1.50 or true would give another
        try:
            return self._layout(names).convert(block)
        except InputError:
            return None

    def _rows(self, entries: list[_Entry]) -> Iterator[Part]:
        for _, group in groupby(entries, lambda entry: (entry.form, entry.spare.keys())):
            run = list(group)
            try:
                yield from filter(len, until_fault(self._converter(run), len(run)))
            except InputError as error:
                entry = run[error.row if isinstance(error, RowError) else 0]
                keys = error.keys if isinstance(error, EntryError) else entry.cells[:1]
                where = f"under {shown(keys[0])}, " if isinstance(error, EntryError) and keys[1:] else ""
                raise self._text.error(_line(entry.document, entry.item, *keys), f"{where}{error}") from None

    def _converter(self, run: list[_Entry]) -> Callable[[int], Part]:
        form, cells = run[0].form, [entry.cells for entry in run]
        if isinstance(form, bool):
            self._tables.expect(False, False, form)
        layout = None if isinstance(form, bool) else self._layout(form)

        def convert(size: int) -> Part:
            part = layout.convert(text_block(cells[:size])) if layout else self._bases(cells[:size], form)
            return replace(part, spare={**key_cells([entry.spare for entry in run[:size]]), **part.spare})

        return convert

    def _layout(self, names: tuple[str, ...]) -> Layout[Part]:
        if names not in self._layouts:
            layout = self._tables.find(list(names), ",")
            if layout is None:
                raise InputError(f"a record with the keys {shown(list(names))} has no counts. {_EXPECTED}")
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            self._layouts[names] = layout
        return self._layouts[names]

    def _bases(self, cells: list[Any], timed: object) -> Part:
        bases, tables, times = zip(*cells, strict=True)
        rows, sizes = rows_from_pairs(bases, tables, self._tables.labels)
        if timed and self._tables.timed:
            texts, clocks = zip(*times, strict=True)
            if len(set(names := list(map(_time_name, clocks)))) > 1:
                raise RowError(
                    next(i for i, name in enumerate(names) if name != names[0]),
                    "the unit of time changes. Keep to one.",
                )
            read = self._times.setdefault(names[0], Times(",", clocks[0].unit, dates=clocks[0].dates))
            stamps = Stamps(read(Cells(texts)), Cells(texts))
            rows = replace(rows, time=stamps.seconds.repeat(sizes), stamps=(stamps,))
        return Part(rows, sizes=sizes)


def spare_keys(value: dict[str, Any], used: Collection[str], outer: Keys) -> Keys:
    """Add the keys of an object that are not used to those around it. Inner keys are named like a.b."""
    found = dict(outer)
    waiting = [(key, part, 0) for key, part in value.items() if key not in used]
    for key, part, depth in waiting:
        if isinstance(part, dict) and 0 < len(part) <= _MAX_KEYS and depth < _MAX_DEPTH:
            waiting += [(f"{key}.{inner}", item, depth + 1) for inner, item in part.items()]
        else:
            found[key] = _cell(part)
    if len(found) > _MAX_KEYS + 1:
        rest = str(hash(tuple(islice(found.items(), _MAX_KEYS, None))))
        found = dict(islice(found.items(), _MAX_KEYS)) | {"other keys": rest}
    return found


def key_cells(objects: list[Keys]) -> dict[str, Cells]:
    """Return the spare keys of some objects as columns."""
    names = dict.fromkeys(name for keys in objects for name in keys)
    return {name: Cells([keys.get(name, "") for keys in objects]) for name in islice(names, 2 * _MAX_KEYS)}


def _line(document: Document, item: int | None, *keys: object) -> int:
    return document.line_of(*keys) if item is None else document.line_of_item(item)


def _entries(
    value: Any, time: _Time, outer: Keys, reading: Reading, depth: int
) -> list[tuple[Any, Any, Keys]]:
    """Return the form, the cells and the spare keys of each entry of a value.

    `time` and `outer` are those of the objects around it.
    """
    if isinstance(value, list) and 0 < depth < _MAX_DEPTH:
        return [entry for item in value for entry in _entries(item, time, outer, reading, depth + 1)]
    if not isinstance(value, dict):
        raise InputError(f"{shown(value)} holds no counts. {_EXPECTED}")
    names = tuple(value.keys())
    column, amounts, outcomes, clock = _roles(names, reading)
    if clock:
        time = _cell(value[names[clock.index]]), clock

    timed = (names[clock.index],) if clock and not (reading.by and clock.name in reading) else ()

    def spare(*used: str) -> Keys:
        return outer if len(names) == len(used + timed) else spare_keys(value, {*used, *timed}, outer)

    if column and isinstance(value[label := names[column.index]], str | list) and _is_measured(value, column):
        if isinstance(value, Repeated):
            raise InputError("a record has the same key twice. Keep one.")
        tables = [key for key in amounts + outcomes if isinstance(value[key], dict)]
        tables += [key for key in amounts if isinstance(value[key], list) and not outcomes]
        if tables:
            return [
                (time is not None, (_cell(value[label]), value[tables[0]], time), spare(label, tables[0]))
            ]
        if dict in map(type, value.values()):
            names = tuple(key for key in names if not isinstance(value[key], dict))
            outer = spare_keys(value, names, outer)
        cells = [_cell(value[key]) for key in names]
        return [_row(names, cells, None if clock else time, outer, _cell(value[label]) if outer else "")]
    nests = [(key, part) for key, part in value.items() if isinstance(part, dict | list)]
    if reading.prepared and (inputs := [(key, part) for key, part in nests if _is_input(key, part)]):
        keys = spare(*(key for key, _ in inputs))
        each = [_entries(part, time, keys | {"preparation": key}, reading, depth + 1) for key, part in inputs]
        return [entry for entries in each for entry in entries]
    if not any(is_basis(key) for key, _ in nests):
        inner = [(key, part) for key, part in nests if column_key(key) in _WRAPPERS]
        if len(inner) == 1 and depth < _MAX_DEPTH:
            return _entries(inner[0][1], time, spare(inner[0][0]), reading, depth + 1)
        if any(is_setting(key) and _is_count(key, count) for key, count in value.items()):
            pairs = _labelled(value, is_setting, _is_count)
            keys = spare(*(key for key, _ in pairs))
            return [_row(("setting", "coincidences"), [key, _cell(n)], time, keys, key) for key, n in pairs]
    if pairs := _labelled(value, is_basis, _is_table):
        keys = spare(*(key for key, _ in pairs))
        return [(time is not None, (basis, table, time), keys) for basis, table in pairs]
    if not value:
        return []
    if len(nests) > 1 and depth < _MAX_DEPTH and "key" not in outer:  # {"phi+": {...}, "psi-": {...}}
        keys = spare(*(key for key, _ in nests))
        with suppress(InputError):
            each = [_entries(part, time, keys | {"key": key}, reading, depth + 1) for key, part in nests]
            if all(each):
                return [entry for entries in each for entry in entries]
    raise InputError(f"an object with the keys {shown(list(value))} has no counts. {_EXPECTED}")


@lru_cache(64)
def _roles(
    names: tuple[str, ...], reading: Reading
) -> tuple[Column | None, list[str], list[str], Column | None]:
    """Return the column of the basis, the keys of amounts and of outcomes, and the column of time."""
    columns = Columns(["" if is_basis(name) else name for name in names], reading)
    label, time = columns.best("label"), columns.best("time") or columns.best("date")
    plain = [c for c in columns.all("count") + columns.all("probability") if not (c.rate or c.mean)]
    amounts = [names[column.index] for column in plain if not math.isnan(column.unit or 0)]
    outcomes = [names[column.index] for column in columns.all("outcome")]
    return label, amounts, outcomes, time


def _is_measured(value: dict[str, Any], column: Column) -> bool:
    """Say whether a key names what was measured. A "state" or a "label" may name a whole set of counts."""
    if column.rank < 2:
        return True
    label = _cell(list(value.values())[column.index])
    for key, part in value.items():
        first = next(iter(part), None) if isinstance(part, dict | list) else None
        labelled = isinstance(first, dict) or (isinstance(first, str) and first.isalpha())
        if first is not None and (is_basis(key) or (labelled and column_key(key) in _WRAPPERS)):
            return False
    return (is_basis(label) or is_setting(label)) and label not in value


def _labelled(
    value: dict[str, Any], is_label: Callable[[str], bool], is_data: Callable[[str, Any], bool]
) -> list[Any]:
    """Return the pairs that are labels, or that look like ones with a wrong letter. The rest is metadata."""
    lengths = {len(key) for key in value if is_label(key)}
    return [
        (key, part)
        for key, part in value.items()
        if is_label(key)
        or (is_data(key, part) and (len(key) in lengths or key.isupper()) and not role_of(key))
    ]


def _is_input(key: str, part: Any) -> bool:
    """Say whether a key names a gate's input, such as "0+" or "-", and holds the counts of its settings."""
    settings = part if isinstance(part, dict) and re.fullmatch(r"(?i)[-+01iHVDARL,|>⟩ ]+", key) else ()
    return any(inner.isalpha() for inner in settings)


def _is_count(key: str, part: Any) -> bool:
    return isinstance(part, int | float) or (isinstance(part, str) and part.isdigit())


def _is_table(key: str, part: Any) -> bool:
    if isinstance(part, dict):
        return bool(part) and parse_key(next(iter(part))) is not None
    return isinstance(part, list) and len(part) == 2 ** min(len(key), 30)


def _row(
    names: tuple[str, ...], cells: list[str], time: _Time, outer: Keys, label: str
) -> tuple[Any, Any, Keys]:
    """Return the entry of a flat record. A projector takes an exposure and a window from around it."""
    if outer and is_setting(label):
        taken = _inherited(names, tuple(key for key, cell in outer.items() if readings(cell)))
        names, cells = (*names, *taken.values()), [*cells, *(outer[key] for key in taken)]
        outer = {key: cell for key, cell in outer.items() if key not in taken}
    return (
        (names, cells, outer) if time is None else ((*names, _time_name(time[1])), [*cells, time[0]], outer)
    )


@lru_cache(64)
def _inherited(names: tuple[str, ...], keys: tuple[str, ...]) -> Keys:
    own = Columns(list(names))
    around = Columns([key.rpartition(".")[2] for key in keys])
    roles = [role for role in ("exposure", "window")[: 1 + ("singles" in own)] if role not in own]
    found = [column for role in roles for column in around.all(role) if column.rank < 1]
    return {keys[column.index]: column.name for column in found}


@lru_cache(64)
def _time_name(clock: Column) -> str:
    """Return a name that says what the clock's does, and that no exposure could have."""
    unit = next((name for name, seconds in SECONDS.items() if seconds == clock.unit), "unknown")
    return ("datetime" if clock.dates else "timestamp") + ("" if clock.unit is None else f" ({unit})")


def _cell(value: Any) -> str:
    if isinstance(value, list):  # ["X", "Z"] or [0, 1]
        return ",".join(map(str, value))
    return "" if value is None else str(value)
