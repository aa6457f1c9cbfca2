"""Tell from a source's content which kind of file it is, and hand it to the reader of that kind."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ketlearn.core.errors import InputError, UnfinishedLine, located
from ketlearn.io.documents import is_json, read_documents
from ketlearn.io.header import Header, NoHeader, column_key, find_by_shape
from ketlearn.io.tables import Block, Layout, read_body, read_table
from ketlearn.io.text import Text, open_text
from ketlearn.state.formats import kwiat, literals
from ketlearn.state.formats.columns import Columns
from ketlearn.state.formats.groups import Part
from ketlearn.state.formats.kets import KetLabels, ket_columns, with_kets
from ketlearn.state.formats.layouts import is_filler
from ketlearn.state.formats.naming import explain, is_row, names_outcomes
from ketlearn.state.formats.objects import DEFINITIONS, WRAPPERS, JsonObjects
from ketlearn.state.formats.options import Reading
from ketlearn.state.formats.schema import Schema
from ketlearn.state.formats.table import EXPECTED, Tables

_EXPECTED_KETS = "Name the columns setting,outcome,ket, or setting,ket for projectors."
_GATE_SET = re.compile(r"(?i)##\s*columns\s*=")


def parts_of(text: Text, tables: Tables) -> Iterator[Part]:
    """Yield the rows of a source of any kind.

    Raises:
        UnfinishedLine: If the fault is in a last line that has no line end.
        InputError: For any other fault.
    """
    reading = tables.reading
    try:
        yield from _parts(text, tables)
    except NoHeader:
        raise
    except InputError as error:
        if not text.unfinished:
            raise
        raise UnfinishedLine(error) from None
    if reading.bases and tables.listed is None:
        raise InputError(f"{text.name} names its own settings. Leave --bases out.")
    if reading.bases and (tables.listed or 0) % len(reading.bases) and not reading.live:
        raise InputError(
            f"{text.name} has {tables.listed:,} sets of counts, and bases lists {len(reading.bases):,}. List "
            "one setting for each, or those of one sweep if all sweeps are whole."
        )


def _parts(text: Text, tables: Tables) -> Iterator[Part]:
    first, conf = text.first_line(), tables.reading.conf
    if not text.frame and _GATE_SET.match(next(text.ahead(), "")):
        raise InputError(
            f"{text.name} is a data set of gate sequences in pyGSTi's format, for gate set tomography. "
            "Give the counts of one state in several bases, or of one gate on several inputs."
        )
    if kwiat.is_script(first):
        yield Part(kwiat.read_script(text, conf))
    elif is_document(text):
        objects = JsonObjects(text, tables)
        for documents in read_documents(text, objects.scan):
            text.unfinished = False  # JSON that parses is whole
            if isinstance(documents, Part):
                yield documents
            elif len(documents) == 1 and kwiat.is_document(documents[0].value):
                yield kwiat.read_document(documents[0].value, text, conf)
            elif len(documents) == 1 and (records := _as_records(documents[0].value)):
                yield from objects.read([documents[0]._replace(value=records)])
            elif len(documents) == 1 and (lines := _array_as_table(documents[0].value)):
                yield from _table(Text(f"The array in {text.name}", None, iter([lines])), tables)
            else:
                yield from objects.read(documents)
    else:
        yield from _table(text, tables)


def is_document(text: Text) -> bool:
    """Say whether a source is JSON, or dictionaries as Python prints them, which it then spells as JSON."""
    if text.first_line().startswith("```"):  # copied from a page, with its fence
        text.chunks = (re.sub("(?m)^```.*", "", chunk) for chunk in text.chunks)
    start = text.first_line()
    if start and not start.strip("[{ "):  # the first key is on a later line
        start += next((line for line in text.ahead() if line.strip("[{ \t") and "#" not in line), "")
    if printed := literals.is_printed(start):
        text.chunks = map(literals.as_json, text.chunks)
    return printed or is_json(start)


def _table(text: Text, tables: Tables) -> Iterator[Part]:
    def find(cells: list[str], separator: str, headless: bool) -> Layout[Part] | None:
        bare = headless and not (reading.columns or reading.bases)
        return tables.find(cells, separator, headless) or (
            kwiat.MatrixLayout.find(cells, text, reading.conf) if bare else None
        )

    reading = tables.reading
    # Columns that have no names are told by the shape of the first lines, for which a live pipe cannot wait.
    waits = not reading.live or text.frame or (text.path and text.path.is_file())
    if waits and (reading.by_place or reading.bases):
        header = _by_shape(text)
        try:
            layout = tables.layout(header.names, header.separator, headed=bool(header.line))
        except InputError as error:
            raise text.error(header.start + (not header.line), error) from None
        if layout:
            yield from read_body(text, header, layout)
            return
        problem = f"{text.name} has no header that is known."
    else:
        try:
            yield from read_table(text, find, EXPECTED)
            return
        except NoHeader as error:
            problem = str(error)
            if len((header := _by_shape(text)).names) < 2:
                raise NoHeader(f"{error} For a bare list of counts, give --bases.") from None
    raise NoHeader(f"{problem}\n{explain(header, reading)}")


def _by_shape(text: Text) -> Header:
    header = find_by_shape(text, EXPECTED, names_outcomes, lone=True, counted_row=True)
    # Above cells that hold dictionaries, no column of numbers shows the header.
    if not header.line and not is_row(header.names) and any(map(is_row, header.rows[1:2])):
        return find_by_shape(text, EXPECTED, header.names.__eq__)
    return header


def _as_records(value: Any) -> dict[str, Any] | None:
    """Respell `[[basis, counts], ...]`, or a list for each column: `{"bases": [...], "counts": [...]}`."""
    if isinstance(value, list):
        pairs = all(isinstance(pair, list) and list(map(type, pair)) == [str, dict] for pair in value)
        return {"records": [dict([pair]) for pair in value]} if value and pairs else None
    if not isinstance(value, dict):
        return None
    known, names = Columns(list(value)), list(value)
    label, amount = known.best("label"), known.best("count") or known.best("probability")
    if not (label and amount and isinstance(labels := value[names[label.index]], list | dict)):
        return None
    rows = labels.keys() if isinstance(labels, dict) else range(len(labels))  # pandas keys them by its index
    columns = [
        name
        for name, part in value.items()
        if type(part) is type(labels)
        and (part.keys() if isinstance(part, dict) else range(len(part))) == rows
    ]
    if names[amount.index] not in columns:
        return None
    rest = {name: part for name, part in value.items() if name not in columns}
    defined = {name: rest.pop(name) for name in DEFINITIONS & rest.keys()}
    return defined | {"records": [rest | {name: value[name][row] for name in columns} for row in rows]}


def _array_as_table(value: Any) -> str | None:
    """Return a JSON array of rows, or of single numbers, as CSV. It may be under a key such as "data"."""
    names = []
    if isinstance(value, dict):
        names = (
            [value["columns"]] if isinstance(value.get("columns"), list) else []
        )  # as pandas splits a frame
        arrays = [part for key, part in value.items() if column_key(key) in WRAPPERS]
        value = (
            arrays[0] if len(arrays) == 1 and not {"basis", "setting"} & set(map(column_key, value)) else None
        )
    if not isinstance(value, list) or not value:
        return None
    rows = value if isinstance(value[0], list) else [[item] for item in value]
    if not all(
        isinstance(row, list) and not any(isinstance(cell, dict | list) for cell in row) for row in rows
    ):
        return None
    csv.writer(lines := io.StringIO(), lineterminator="\n").writerows(names + rows)
    return lines.getvalue()


def read_kets(reading: Reading) -> KetLabels:
    """Read the option `kets`: a dictionary, a table or JSON with the kets or effects of each setting.

    Raises:
        InputError: If it cannot be read, or defines a setting twice.
    """
    labels = KetLabels(reading)
    if isinstance(reading.kets, Mapping):
        labels.define_all(_under_kets(reading.kets))
        return labels
    assert reading.kets is not None
    with open_text(reading.kets, encoding=reading.encoding) as text:
        if not is_document(text):
            list(read_table(text, lambda *line: _KetTable.find(labels, *line), _EXPECTED_KETS))
            return labels
        batches: Iterator[Any] = read_documents(text)
        for document in (document for batch in batches for document in batch):
            with located(text.name):
                labels.define_all(_under_kets(document.value))
    return labels


def _under_kets(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError('give {"kets": {setting: ...}} or {"effects": {setting: ...}}.')
    return dict(value) if {"kets", "effects"} & set(value) else {"kets": dict(value)}


class _KetTable(Layout[None]):
    """A table of kets without counts."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self.needed = schema, 1 + max(schema.spent)

    @classmethod
    def find(cls, labels: KetLabels, names: list[str], separator: str, _: bool) -> "_KetTable | None":
        schema = Schema(names, separator, Reading())
        return cls(with_kets(schema, labels)) if "label" in schema.columns and ket_columns(schema) else None

    def holds(self, cells: list[str]) -> bool:
        return not is_filler(cells, 0)

    def skips(self, cells: list[str]) -> bool:
        return is_filler(cells, 0)

    def convert(self, block: Block) -> None:
        self._schema.rewrite(block)
