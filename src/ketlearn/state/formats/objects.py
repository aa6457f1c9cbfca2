"""Counts in JSON and JSON Lines."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain, groupby, islice
from typing import Any, NamedTuple, TypeAlias

from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_dims
from ketlearn.io.cells import Cells, RowError, shown, until_fault
from ketlearn.io.documents import Document, Repeated
from ketlearn.io.numbers import readings
from ketlearn.io.tables import Block, Layout, column_key, text_block
from ketlearn.io.text import Text
from ketlearn.io.times import SECONDS, Times
from ketlearn.state.formats import qiskit
from ketlearn.state.formats.columns import Column, Columns, role_of
from ketlearn.state.formats.groups import Part
from ketlearn.state.formats.kets import KetLabels
from ketlearn.state.formats.mapping import EntryError, rows_from_pairs
from ketlearn.state.formats.options import Reading, is_named
from ketlearn.state.formats.outcomes import is_basis, is_setting, parse_key
from ketlearn.state.formats.qudits import QuditLabels
from ketlearn.state.formats.table import Tables
from ketlearn.state.stamps import Stamps

_EXPECTED = 'Write {"XZ": {"00": 480}}, or records like {"basis": "XZ", "outcome": "00", "count": 480}.'
WRAPPERS = ("counts", "data", "results", "measurements", "records", "coincidences", "probabilities")
DEFINITIONS = frozenset({"dims", "kets", "effects"})
_MAX_DEPTH = 4
_NAMES_BASIS = re.compile("(?i)basis|setting|pauli|axis")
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
        self._layouts: dict[tuple[str, ...], Layout[Part] | None] = {}

    def read(self, documents: list[Document]) -> Iterator[Part]:
        """Yield the rows of a batch of documents."""
        entries: list[_Entry] = []
        for document in documents:
            item = None
            try:
                value = self._without_definitions(document.value)
                listed = isinstance(value, list)
                if qiskit.is_result(value):
                    value, listed = (
                        [record for record in qiskit.records(value) if "prepared" not in record],
                        False,
                    )
                for item, part in enumerate(value) if listed else [(None, value)]:
                    found = self._entries(part, None, {}, int(not listed and isinstance(part, list)))
                    entries += [_Entry(*entry, document, item) for entry in found]
            except InputError as error:
                yield from self._rows(entries)
                raise self._text.error(_line(document, item), error) from None
        yield from self._rows(entries)

    def _without_definitions(self, value: Any) -> Any:
        """Take the `dims`, `kets` and `effects` that a document has beside its counts."""
        if not isinstance(value, dict) or DEFINITIONS.isdisjoint(value):
            return value
        tables, dims = self._tables, value.get("dims")
        if isinstance(value.get("kets") or value.get("effects"), dict):
            tables.use(KetLabels).define_all(value)
        elif isinstance(dims, list) and set(map(type, dims)) == {int} and not tables.reading.dims:
            tables.reading.dims = check_dims(dims)
            if set(dims) != {2}:
                tables.use(QuditLabels)
        return (
            Repeated([(key, part) for key, part in value.items() if key not in DEFINITIONS])
            if isinstance(value, Repeated)
            else {key: part for key, part in value.items() if key not in DEFINITIONS}
        )

    def scan(self, names: tuple[str, ...], block: Block) -> Part | None:
        """Return the rows of flat records, or None to have them read one by one."""
        if self._tables.reading.by:
            return None  # a label must have one spelling, and the bytes of 1.50 or true would give another
        try:
            return layout.convert(block) if (layout := self._layout(names)) else None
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
            self._tables.allow(str(cells[0][0]))
        layout = None if isinstance(form, bool) else self._layout(form)
        if not (layout or isinstance(form, bool)):
            raise InputError(f"a record with the keys {shown(list(form))} has no counts. {_EXPECTED}")

        def convert(size: int) -> Part:
            part = layout.convert(text_block(cells[:size])) if layout else self._bases(cells[:size], form)
            keys = key_cells([entry.spare for entry in run[:size]])
            if part.origin is not None:
                keys = {name: column.take(part.origin) for name, column in keys.items()}
            return replace(part, spare={**keys, **part.spare})

        return convert

    def _layout(self, names: tuple[str, ...]) -> Layout[Part] | None:
        if names not in self._layouts:
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            self._layouts[names] = self._tables.layout(list(names), ",", headed=True)
        return self._layouts[names]

    def _entries(self, value: Any, time: _Time, outer: Keys, depth: int) -> list[tuple[Any, Any, Keys]]:
        """Return the form, the cells and the spare keys of each entry of a value.

        `time` and `outer` are those of the objects around it.
        """
        if isinstance(value, list) and 0 < depth < _MAX_DEPTH:
            return [entry for item in value for entry in self._entries(item, time, outer, depth + 1)]
        if not isinstance(value, dict):
            raise InputError(f"{shown(value)} holds no counts. {_EXPECTED}")
        names, reading, knows = tuple(value.keys()), self._tables.reading, self._tables.labels.knows
        column, amounts, outcomes, clock = _roles(names, reading)
        if clock:
            time = _cell(value[names[clock.index]]), clock
        timed = (names[clock.index],) if clock and not (reading.by and clock.name in reading) else ()

        def spare(*used: str) -> Keys:
            return outer if len(names) == len(used + timed) else spare_keys(value, {*used, *timed}, outer)

        def record(label: str = "") -> list[tuple[Any, Any, Keys]]:
            """Take the object as a row, whose cells may be tables of outcomes but no other objects."""
            if isinstance(value, Repeated):
                raise InputError("a record has the same key twice. Keep one.")
            flat, around = names, outer
            if dict in map(type, value.values()):
                flat = tuple(
                    key for key in names if not isinstance(value[key], dict) or _is_table("", value[key])
                )
                around = spare_keys(value, flat, outer)
            return [_row(flat, [_cell(value[key]) for key in flat], None if clock else time, around, label)]

        def nested(parts: list[tuple[str, Any]], name: str) -> list[list[tuple[Any, Any, Keys]]]:
            keys = spare(*(key for key, _ in parts))
            return [self._entries(part, time, keys | {name: key}, depth + 1) for key, part in parts]

        def is_setting_key(key: str) -> bool:
            return is_setting(key) or knows(key)

        def is_basis_key(key: str) -> bool:
            return is_basis(key) or knows(key)

        if reading.columns and self._layout(names):
            return record()
        if (
            column
            and isinstance(value[label := names[column.index]], str | list)
            and (knows(_cell(value[label])) or _is_measured(value, column))
        ):
            tables = [key for key in amounts + outcomes if isinstance(value[key], dict)]
            tables += [key for key in amounts if isinstance(value[key], list) and not outcomes]
            if not tables or isinstance(value, Repeated):
                return record(_cell(value[label]) if outer else "")
            return [
                (time is not None, (_cell(value[label]), value[tables[0]], time), spare(label, tables[0]))
            ]
        nests = [(key, part) for key, part in value.items() if isinstance(part, dict | list)]
        if reading.prepared and (inputs := [(key, part) for key, part in nests if _is_input(key, part)]):
            return list(chain(*nested(inputs, "preparation")))
        if not any(is_basis_key(key) for key, _ in nests):
            inner = [(key, part) for key, part in nests if column_key(key) in WRAPPERS]
            if len(inner) == 1 and depth < _MAX_DEPTH:
                return self._entries(inner[0][1], time, spare(inner[0][0]), depth + 1)
            if any(is_setting_key(key) and _is_count(key, count) for key, count in value.items()):
                pairs = _labelled(value, is_setting_key, _is_count)
                keys = spare(*(key for key, _ in pairs))
                return [
                    _row(("setting", "coincidences"), [key, _cell(n)], time, keys, key) for key, n in pairs
                ]
            if _is_table("", value) and not nests and all(map(_is_outcome, names)):
                return [self._unlabelled(value, time, outer)]
            if value and not reading.bases and self._layout(names):
                return record()
        if pairs := _labelled(value, is_basis_key, _is_table):
            keys = spare(*(key for key, _ in pairs))
            return [(time is not None, (basis, table, time), keys) for basis, table in pairs]
        if not value:
            return []
        if len(nests) > 1 and depth < _MAX_DEPTH and "key" not in outer:  # {"phi+": {...}, "psi-": {...}}
            with suppress(InputError):
                if all(each := nested(nests, "key")):
                    return list(chain(*each))
        raise InputError(f"an object with the keys {shown(list(value))} has no counts. {_EXPECTED}")

    def _unlabelled(self, table: dict[str, Any], time: _Time, outer: Keys) -> tuple[Any, Any, Keys]:
        """Return the row of bare counts, whose basis is among the keys around them, or is given in order."""
        reading, short = self._tables.reading, {key: key.rpartition(".")[2] for key in outer}
        named = [key for key in outer if any(is_named(key, name) for name in reading.columns.values())]
        named = named or [key for key in outer if _NAMES_BASIS.search(short[key]) and outer[key].isalpha()]
        names = (*(short[key] for key in named), "counts")
        if not self._layout(names):
            raise InputError(
                f"no basis is named for the counts {shown(table, 40)}. Give the bases in their order, as in "
                "--bases XX,XY,XZ,... or --bases XYZ:2 (bases= in Python)."
            )
        rest = {key: cell for key, cell in outer.items() if key not in named}
        return _row(names, [*(outer[key] for key in named), _cell(table)], time, rest, "")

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
        if first is not None and (is_basis(key) or (labelled and column_key(key) in WRAPPERS)):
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


def _is_outcome(key: str) -> bool:
    return key.isdigit() or parse_key(key) is not None


def _is_table(key: str, part: Any) -> bool:
    if isinstance(part, dict):
        return bool(part) and _is_outcome(next(iter(part)))
    return isinstance(part, list) and len(part) in (2 ** min(len(key), 30), 3 ** min(len(key), 30))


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
    if isinstance(value, dict) or (isinstance(value, list) and value and isinstance(value[0], list)):
        return json.dumps(value)
    if isinstance(value, list):  # ["X", "Z"] or [0, 1]
        return ",".join(map(str, value))
    return "" if value is None else str(value)
