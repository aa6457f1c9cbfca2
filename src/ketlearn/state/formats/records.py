"""Counts in JSON and JSON Lines."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from ketlearn.core.errors import InputError
from ketlearn.io.cells import RowError, TextCells, shown, until_fault
from ketlearn.io.documents import Document, Repeated
from ketlearn.io.tables import Block, Layout, column_key, text_block
from ketlearn.io.text import Text
from ketlearn.io.times import SECONDS, Times
from ketlearn.state.formats.columns import Columns, role_of
from ketlearn.state.formats.mapping import EntryError, rows_from_pairs
from ketlearn.state.formats.outcomes import is_basis, is_setting, parse_key
from ketlearn.state.formats.table import Tables
from ketlearn.state.rows import Rows

_EXPECTED = 'Write {"XZ": {"00": 480}}, or records like {"basis": "XZ", "outcome": "00", "count": 480}.'
_WRAPPERS = ("counts", "data", "results", "measurements", "records", "coincidences", "probabilities")
_MAX_DEPTH = 4
_MAX_LAYOUTS = 2**8


class _Entry(NamedTuple):
    """A row of a table, whose `form` is its column names, or else a basis, its outcomes and its time."""

    form: tuple[str, ...] | bool  # for a basis: whether there is a time
    cells: Any
    document: Document
    item: int | None  # its place, if the document is an array


class Records:
    """Reads the documents of one source."""

    def __init__(self, text: Text, tables: Tables) -> None:
        self._text, self._tables = text, tables
        self._times: dict[float | None, Times] = {}
        self._layouts: dict[tuple[str, ...], Layout[Rows]] = {}

    def read(self, documents: list[Document]) -> Iterator[Rows]:
        """Yield the rows of a batch of documents."""
        entries: list[_Entry] = []
        for document in documents:
            listed = isinstance(document.value, list)
            for item, value in enumerate(document.value) if listed else [(None, document.value)]:
                try:
                    entries += [_Entry(*found, document, item) for found in _entries(value, None, 0)]
                except InputError as error:
                    yield from self._rows(entries)
                    raise self._text.error(_line(document, item), error) from None
        yield from self._rows(entries)

    def scan(self, names: tuple[str, ...], block: Block) -> Rows | None:
        """Return the rows of flat records, or None to have them read one by one."""
        try:
            return self._layout(names).convert(block)
        except InputError:
            return None

    def _rows(self, entries: list[_Entry]) -> Iterator[Rows]:
        for form, group in groupby(entries, itemgetter(0)):
            run = list(group)
            try:
                yield from filter(len, until_fault(self._converter(form, [e.cells for e in run]), len(run)))
            except InputError as error:
                entry = run[error.row if isinstance(error, RowError) else 0]
                keys = error.keys if isinstance(error, EntryError) else entry.cells[:1]
                where = f"under {shown(keys[0])}, " if isinstance(error, EntryError) and keys[1:] else ""
                raise self._text.error(_line(entry.document, entry.item, *keys), f"{where}{error}") from None

    def _converter(self, form: tuple[str, ...] | bool, cells: list[Any]) -> Callable[[int], Rows]:
        if isinstance(form, bool):
            self._tables.expect(False, False, form)
            return lambda size: self._bases(cells[:size], form)
        layout = self._layout(form)
        return lambda size: layout.convert(text_block(cells[:size]))

    def _layout(self, names: tuple[str, ...]) -> Layout[Rows]:
        if names not in self._layouts:
            layout = self._tables.find(list(names), ",")
            if layout is None:
                raise InputError(f"a record with the keys {shown(list(names))} has no counts. {_EXPECTED}")
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            self._layouts[names] = layout
        return self._layouts[names]

    def _bases(self, cells: list[Any], timed: bool) -> Rows:
        bases, tables, times = zip(*cells, strict=True)
        rows, sizes = rows_from_pairs(bases, tables, self._tables.labels)
        if not timed or not self._tables.timed:
            return rows
        texts, units = zip(*times, strict=True)
        if len(set(units)) > 1:
            raise RowError(
                next(i for i, u in enumerate(units) if u != units[0]),
                "the unit of time changes. Keep to one.",
            )
        read = self._times.setdefault(units[0], Times(",", units[0]))
        return replace(rows, time=read(TextCells(texts)).repeat(sizes))


def _line(document: Document, item: int | None, *keys: object) -> int:
    return document.line_of(*keys) if item is None else document.line_of_item(item)


def _entries(value: Any, time: tuple[str, float | None] | None, depth: int) -> list[tuple[Any, Any]]:
    """Return the form and the cells of each entry of a value. `time` is that of the object around it."""
    if isinstance(value, list) and 0 < depth < _MAX_DEPTH:
        return [entry for item in value for entry in _entries(item, time, depth + 1)]
    if not isinstance(value, dict):
        raise InputError(f"{shown(value)} holds no counts. {_EXPECTED}")
    names = tuple(value.keys())
    label, amounts, outcomes, clock = _roles(names)
    if clock:
        time = _cell(value[clock[0]]), clock[1]
    if label is not None and isinstance(value[label], str | list):
        if isinstance(value, Repeated):
            raise InputError("a record has the same key twice. Keep one.")
        tables = [value[key] for key in amounts + outcomes if isinstance(value[key], dict)]
        tables += [value[key] for key in amounts if isinstance(value[key], list) and not outcomes]
        if tables:
            return [(time is not None, (_cell(value[label]), tables[0], time))]
        return [_row(names, list(map(_cell, value.values())), None if clock else time)]
    nests = [(key, part) for key, part in value.items() if isinstance(part, dict | list)]
    if not any(is_basis(key) for key, _ in nests):
        inner = [part for key, part in nests if column_key(key) in _WRAPPERS]
        if len(inner) == 1 and depth < _MAX_DEPTH:
            return _entries(inner[0], time, depth + 1)
        if any(is_setting(key) and _is_count(key, count) for key, count in value.items()):
            pairs = _labelled(value, is_setting, _is_count)
            return [_row(("setting", "coincidences"), [key, _cell(count)], time) for key, count in pairs]
    if pairs := _labelled(value, is_basis, _is_table):
        return [(time is not None, (basis, table, time)) for basis, table in pairs]
    if not value:
        return []
    raise InputError(f"an object with the keys {shown(list(value))} has no counts. {_EXPECTED}")


@lru_cache(64)
def _roles(
    names: tuple[str, ...],
) -> tuple[str | None, list[str], list[str], tuple[str, float | None] | None]:
    """Return the key of the label, the keys of amounts and of outcomes, and the key and unit of time."""
    columns = Columns(["" if is_basis(name) else name for name in names])
    label, time = columns.best("label"), columns.best("time") or columns.best("date")
    amounts = [names[column.index] for role in ("count", "probability") for column in columns.all(role)]
    outcomes = [names[column.index] for column in columns.all("outcome")]
    return (
        names[label.index] if label else None,
        amounts,
        outcomes,
        (names[time.index], time.unit) if time else None,
    )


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


def _is_count(key: str, part: Any) -> bool:
    return isinstance(part, int | float) or (isinstance(part, str) and part.isdigit())


def _is_table(key: str, part: Any) -> bool:
    if isinstance(part, dict):
        return bool(part) and parse_key(next(iter(part))) is not None
    return isinstance(part, list) and len(part) == 2 ** min(len(key), 30)


def _row(names: tuple[str, ...], cells: list[str], time: tuple[str, float | None] | None) -> tuple[Any, Any]:
    if time is None:
        return names, cells
    unit = next(name for name, seconds in SECONDS.items() if seconds == time[1]) if time[1] else ""
    return (*names, f"timestamp {unit}"), [*cells, time[0]]


def _cell(value: Any) -> str:
    if isinstance(value, list):  # ["X", "Z"] or [0, 1]
        return ",".join(map(str, value))
    return "" if value is None else str(value)
