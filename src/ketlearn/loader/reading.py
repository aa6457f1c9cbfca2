"""Samples from CSV and Parquet files."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.io.cells import ByteCells, Cells, RowError, refuse, shown, tidy
from ketlearn.io.numbers import Numbers, readings
from ketlearn.io.tables import SEPARATORS, Block, Layout, column_key, read_table, split_line
from ketlearn.io.text import Source, Text, open_text
from ketlearn.loader.samples import Samples, is_missing

_HEAD_LINES = 1000  # from which the table's shape is judged
_TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average")
_INDEXES = ("date", "datetime", "time", "timestamp", "day", "month", "year", "index", "id")
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//|sep=)")
# Meant as a value, though it cannot be read as one, so it does not replace the header above it.
_BAD_VALUE = re.compile(r"(?i)[-+]?(inf(inity)?|[$€£] ?[-+]?[\d.,]+|[\d.,]+ ?[%$€£])|#?[A-Z/0]+!|#?NAME\?")


def read_samples(
    source: Source, columns: str | Sequence[str] | None = None, *, weights: str | None = None
) -> Samples:
    """Read the named columns of a CSV or Parquet file, or by default all that hold numbers.

    `weights` names a column of weights. Without a header, the columns are named 1, 2, ... A row with a
    missing value in a column that is read is skipped, and counted.
    """
    wanted = [columns] if isinstance(columns, str) else [str(name) for name in columns or ()]
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".parquet", ".pq"):
        name, (names, values) = str(source), _read_parquet(Path(source).expanduser(), wanted, weights)
    else:
        with open_text(source) as text:
            name, (names, values) = text.name, _read_text(text, wanted, weights)
    try:
        if weights is None:
            return Samples.of(values, names=names)
        return Samples.of(values[:, :-1], values[:, -1], names[:-1])
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _choose(
    name: str, names: list[str], numeric: list[int], wanted: list[str], weights: str | None
) -> list[int]:
    """Return the places of the wanted columns, and then that of the weights."""

    def place(column: str) -> int:
        found = [k for k, other in enumerate(names) if other == column]
        found = found or [k for k, other in enumerate(names) if column_key(other) == column_key(column)]
        if len(found) != 1:
            raise InputError(
                f"{name} has {'several columns' if found else 'no column'} named {shown(column)}. "
                f"Choose from {shown(names, 300)}."
            )
        return found[0]

    joined = [name for name in names if [part.strip() for part in name.split(",")] == wanted]
    wanted = joined[:1] or wanted  # the command parts a name at its commas
    last = [] if weights is None else [place(weights)]
    # A column without a name is the index that pandas writes.
    chosen = [place(column) for column in wanted] or [k for k in numeric if k not in last and names[k]]
    if not chosen:
        raise InputError(f"{name} has no column of numbers among {shown(names, 300)}.")
    return chosen + last


def _read_parquet(path: Path, wanted: list[str], weights: str | None) -> tuple[list[str], Reals]:
    import polars as pl

    try:
        with path.open("rb") as stream:
            schema = pl.read_parquet_schema(stream)
            names, numeric = list(schema), [k for k, kind in enumerate(schema.values()) if kind.is_numeric()]
            numeric = [k for k in numeric if not names[k].startswith("__index_level")]
            chosen = [names[k] for k in _choose(str(path), names, numeric, wanted, weights)]
            frame = pl.read_parquet(stream, columns=list(dict.fromkeys(chosen)))
        if dated := [name for name in chosen if schema[name].is_temporal()]:
            raise InputError(f"{path}: the column {shown(dated[0])} holds times. Choose one of numbers.")
        return chosen, np.column_stack([frame[name].cast(pl.Float64).to_numpy() for name in chosen])
    except (OSError, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(f"Cannot read {path}: {reason}.") from None


def _read_text(text: Text, wanted: list[str], weights: str | None) -> tuple[list[str], Reals]:
    head = ""
    for chunk in text.chunks:
        head += chunk
        if head.count("\n") >= _HEAD_LINES:
            break
    lines = head.split("\n", _HEAD_LINES)[:-1]
    separator, start, header, numeric = _survey(text.name, lines, wanted)
    width = len(_cells(lines[start], separator))
    names = [tidy(cell) for cell in header] if header else [str(k + 1) for k in range(width)]
    chosen = _choose(text.name, names, numeric, wanted, weights)
    chunks: Iterator[str] = chain([head.split("\n", start)[-1]], text.chunks)
    layout = _Columns(chosen, names, separator or "\t", weights is not None, shift=not separator)
    if not separator:
        chunks = _widened(chunks)
    # The table reader finds the layout at the first line that is not empty.
    text.chunks = chain(["\n" * start], chunks)
    layout.headed, unused = bool(header), [layout]
    blocks = read_table(
        text, lambda _, mark, __: unused.pop() if unused and mark == layout.separator else None, ""
    )
    values = np.concatenate([np.empty((0, len(chosen))), *blocks])
    if not len(values):
        raise InputError(f"{text.name} has a header but no rows.")
    return [names[k] if header else f"x{k + 1}" for k in chosen], values


def _cells(line: str, separator: str) -> list[str]:
    return split_line(line, separator or "\t") if line.strip() else [""]


def _survey(name: str, lines: list[str], wanted: list[str]) -> tuple[str, int, list[str], list[int]]:
    """Return the separator (or none), the table's first line, its header if any, and its numeric columns."""
    filled = [k for k, line in enumerate(lines) if line.strip(SEPARATORS + '"') and not _COMMENT.match(line)]
    if not filled:
        raise InputError(f"{name} is empty. Give a table with a column of numbers.")
    body = [lines[k] for k in filled[len(filled) // 2 :]]  # safely below any title
    widths = {
        mark: Counter(len(_cells(line, mark)) for line in body).most_common(1)[0][0] for mark in SEPARATORS
    }
    separator = next((mark for mark in SEPARATORS if widths[mark] > 1), "")
    words = [lines[k] for k in filled if not readings(lines[k]) and not is_missing(lines[k])]
    if separator == "," and 0 < len(words) <= len(body) and "," not in words[-1]:
        separator = ""  # under a header of one name, the commas are decimal
    width = widths.get(separator, 1)
    rows = [cells for line in body if len(cells := _cells(line, separator)) == width]
    numeric = [
        k
        for k in range(width)
        if (present := [row[k] for row in rows if not is_missing(row[k])])
        and 2 * sum(map(_is_value, present)) > len(present)
    ]
    start, header, keys = None, list[str](), {column_key(column) for column in wanted}
    worded = not all(key.isdecimal() for key in keys)
    places, counted = {str(k + 1) for k in range(width)}, [str(k) for k in range(width)]
    trailing = not any(
        row[-1].strip() for row in rows
    )  # a separator ends each row, but perhaps not the header
    for k, line in enumerate(lines[: filled[-1] + 1]):
        comment, cells = bool(_COMMENT.match(line)), _cells(line.lstrip("#% "), separator)
        if trailing and len(cells) == width - 1:
            cells.append("")
        if len(cells) != width or not "".join(cells).strip():
            continue
        judged = [cells[c] for c in numeric or range(width) if c or cells[c].strip()]
        # A number that is no column's place can only be a name. A row of data may hold it too, 0 above all.
        named = not keys <= places and (cells == counted or not ("0" in keys or readings(cells[0])))
        if keys <= set(map(column_key, cells)) and (worded or (named and not header)):
            return separator, k, cells, numeric
        if not comment and not header and _named_by_numbers(cells, rows):
            return separator, k, cells, numeric
        is_value = _is_value if header else readings  # a first header may well say INF or 95%
        if judged and not any(is_value(cell) or is_missing(cell) for cell in judged):
            if not comment or start is None or start not in filled:  # NumPy writes the header as a comment
                start, header = k, cells
            continue
        present = [cell for cell in judged if not is_missing(cell)]
        if not comment and (header or (all(map(_is_value, present)) and (present or width == 1))):
            return separator, k if start is None else start, header, numeric
    return separator, filled[0] if start is None else start, header, numeric


def _is_value(cell: str) -> bool:
    return bool(readings(cell) or _BAD_VALUE.fullmatch(tidy(cell)))


def _named_by_numbers(cells: list[str], rows: list[list[str]]) -> bool:
    """Say whether a line is a header such as date,1,5,10, or the ,0,1 that pandas writes for an array."""
    if len(cells) < 2 or not all(re.search(r"\d", row[0]) for row in rows):
        return False
    if not cells[0].strip():
        return cells[1:] == [str(k) for k in range(len(cells) - 1)]
    return column_key(cells[0]) in _INDEXES and any(map(readings, cells[1:]))


def _widened(chunks: Iterable[str]) -> Iterator[str]:
    """Put a column before a lone one, so that an empty line within it is a row with a missing value."""
    held = ""
    for chunk in chunks:
        chunk = held + chunk
        rows = chunk.rstrip()
        held = chunk[len(rows) :].partition("\n")[2] if rows else chunk
        if rows:
            yield "-\t" + rows.replace("\n", "\n-\t") + "\n"


class _Columns(Layout[Reals]):
    def __init__(
        self, chosen: list[int], names: list[str], separator: str, weighted: bool, shift: bool
    ) -> None:
        self.separator, self._places, self._lone = separator, [k + shift for k in chosen], shift
        self._readers = [Numbers(f"value of {names[k]}", separator, signed=True) for k in chosen]
        self._weighted, self.needed = weighted, max(self._places) + 1

    def holds(self, cells: list[str]) -> bool:
        return not self.skips(cells) and any(cell.strip() for cell in cells)

    def skips(self, cells: list[str]) -> bool:
        return self._lone and bool(_COMMENT.match(cells[-1]))

    def convert(self, block: Block) -> Reals:
        columns = [_numbers(block([k]), read) for k, read in zip(self._places, self._readers, strict=True)]
        labels = block([0])
        if column_key(label := labels[len(labels) - 1]) in _TOTALS:
            raise RowError(len(labels) - 1, f"the row {shown(label)} sums up the others. Remove it.")
        if self._weighted:
            refuse(
                columns[-1] < 0,
                lambda row: f"the weight {columns[-1][row]:g} is negative. Give zero or more.",
            )
        return np.column_stack(columns)


def _numbers(cells: Cells, read: Numbers) -> Reals:
    negative = np.zeros(len(cells), bool)
    if isinstance(cells, ByteCells):  # the quick path takes no sign, so set it aside where that path will do
        starts, ends = cells.spans.T
        negative = (np.frombuffer(cells.raw, np.uint8)[starts] == ord("-")) & (ends > starts)
        bare = ByteCells(cells.raw, np.column_stack([starts + negative, ends]))
        negative &= ~np.isnan(np.fmin(bare.decimals("."), bare.decimals(",")))
        cells = ByteCells(cells.raw, np.column_stack([starts + negative, ends]))
    values = cells.decimals(".")
    doubtful = np.flatnonzero(np.isnan(values))
    present = np.ones(len(cells), bool)
    if len(doubtful):
        present[doubtful] = ~cells.take(doubtful).map(is_missing, bool)
    rows = np.flatnonzero(present)
    try:
        if len(rows):
            values[rows] = read(cells.take(rows))
    except RowError as error:
        raise RowError(rows[error.row], error) from None
    return np.where(negative, -values, values)
