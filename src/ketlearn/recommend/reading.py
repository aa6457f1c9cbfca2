"""Ratings and titles from files, data frames and matrices."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_READ_RATINGS
from ketlearn.io.cells import Cells, RowError, refuse, shown
from ketlearn.io.numbers import Numbers, numbers_rows, readings
from ketlearn.io.spans import ByteCells, Vocabulary
from ketlearn.io.tables import (
    BLANK,
    CELL_ERROR,
    Block,
    Layout,
    Result,
    column_key,
    read_table,
    split_line,
)
from ketlearn.io.text import Source, Text, open_text, reading
from ketlearn.io.times import Times
from ketlearn.recommend import columns as roles
from ketlearn.recommend.ids import Id, Ids
from ketlearn.recommend.ratings import REPEATS, Ratings, check_choice
from ketlearn.recommend.settings import MAX_VALUE
from ketlearn.recommend.sparse import Array
from ketlearn.recommend.tree import SampleTree

_SAMPLE_LINES, _JUDGED = 200, 50
# An error or a rounded number stands for many ids, which must not pass for one.
_LOST = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE|UNCALCULATED)!)|\d[.,]\d+[eE]\+\d\d")


def read_ratings(
    source: Any,
    *,
    titles: Source | Mapping[Id, str] | None = None,
    columns: Sequence[str | int] | None = None,
    encoding: str | None = None,
    kind: str | None = None,
    repeats: str | None = None,
) -> Ratings:
    """Read ratings from a text, xlsx or Parquet file, "-" for standard input, a frame, a matrix or a tree.

    A table has a user, an item, and perhaps a rating and a time. They are found by name, or else taken in
    that order. `columns` overrides both, with names or places from 0. `titles` is a file or a mapping.

    `kind` is "ratings", of which low ones are dislikes, or "strengths", such as plays. By default, the name
    of the column and the spread of its values decide. `repeats` says whether a pair that comes twice has the
    "latest" of its values, which is the default, or their "sum", the default for events without values.
    """
    if isinstance(source, Ratings):
        ratings = source
    elif sp.issparse(source) or isinstance(source, SampleTree):
        ratings = Ratings.from_sparse(source.to_sparse() if isinstance(source, SampleTree) else source)
    elif hasattr(type(source), "columns"):
        frame = source.collect() if hasattr(type(source), "collect") else source
        ratings = Ratings.from_frame(frame, columns, repeats=repeats)
    elif (frame := _parquet(source)) is not None:
        try:
            ratings = Ratings.from_frame(frame, columns, repeats=repeats)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    else:
        with open_text(source, exact=True, encoding=encoding) as text:
            ratings = _read_rows(text, columns, repeats)
    if repeats not in (None, ratings.repeats):  # it then holds for what is added
        ratings = replace(ratings, repeats=check_choice(repeats, REPEATS, "repeats"))
    if kind is not None:
        ratings = ratings.with_kind(kind)
    if titles is None:
        return ratings
    return ratings.with_titles(
        titles if isinstance(titles, Mapping) else read_titles(titles, encoding=encoding)
    )


def read_titles(source: Source, *, encoding: str | None = None) -> dict[Id, str]:
    """Read a table of items and their titles: by name, or else its first two columns."""
    if (frame := _parquet(source)) is not None:
        item, title = _title_columns(frame.columns)
        return dict(frame.select(frame.columns[item], frame.columns[title]).drop_nulls().iter_rows())
    with open_text(source, exact=True, encoding=encoding) as text:
        expected = "Give an item and its title on each line."
        separator, rows = _peek(text, expected)
        header = next((row for row in rows[:20] if "title" in roles.named(row, ["title"])), None)
        shifted = len(rows[0]) > 2 and (rows[0][0] == "0" or all(_is_number(row[1]) for row in rows))
        if not header and shifted and numbers_rows([row[0] for row in rows]):
            raise InputError(
                f"{text.name}: it is ambiguous whether column 1 holds the items, or the row numbers that "
                "pandas writes. Put a header above the columns that names the item and the title."
            )
        layout = _Titles(header or rows[0], header is not None)
        titles = dict[Id, str](
            chain.from_iterable(_blocks(text, layout, separator, header or rows[0], expected))
        )
    if not titles:
        raise InputError(f"{text.name} has no titles. {expected}")
    return titles


def _title_columns(header: Sequence[str]) -> tuple[int, int]:
    if len(header) < 2:
        raise InputError("The titles have one column. Give an item and its title.")
    found = roles.named(header, ["title", "item"])
    title = found.get("title", 1)
    return found.get("item", int(not title)), title


def _parquet(source: Any) -> Any:
    if not isinstance(source, str | os.PathLike) or not (path := Path(source).expanduser()).is_file():
        return None
    with reading(str(source)), path.open("rb") as stream:
        if not re.match(rb"PAR1[\x00-\x08\x0e-\x1f]", stream.read(5)):
            return None
    import polars as pl

    try:
        _check_size(pl.scan_parquet(path, glob=False).select(pl.len()).collect().item(), source)
        return pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"Cannot read {source} as Parquet: {error}") from None


def _peek(text: Text, expected: str) -> tuple[str, list[list[str]]]:
    """Return the separator, and the first rows that have the usual number of cells. Consume nothing."""
    lines = list(islice((line for line in text.head(10 * _SAMPLE_LINES) if line.strip(BLANK)), _SAMPLE_LINES))
    data = [line for line in lines if not _is_remark(line)]

    @cache
    def usual(separator: str) -> tuple[int, int]:
        widths = Counter(
            len(line.split("::") if separator == "::" else split_line(line, separator))
            for line in data
            if separator in line or separator == " "
        )
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    # Spaces part the cells only if nothing else does, since names and titles hold them too.
    separator = max(["\t", ";", ",", "|", "::"], key=lambda each: usual(each)[0])
    if usual("::")[0] == usual(separator)[0] and usual("::")[1] > usual(separator)[1]:
        separator = "::"
    if 2 * usual(separator)[0] < usual(" ")[0]:
        separator = " "
    if not (width := usual(separator)[1]):
        problem = f"has one column: it starts {shown(data[0])}" if data else "is empty"
        raise InputError(f"{text.name} {problem}. {expected}")
    if separator == "::":
        separator, text.chunks = "\t", (chunk.replace("::", "\t") for chunk in text.chunks)
        lines = [line.replace("::", "\t") for line in lines]
    if separator != " ":
        text.chunks = (_quote_hashes(chunk, separator, width) for chunk in text.chunks)
        lines = [_quote_hashes(line, separator, width) for line in lines]
    rows: list[list[str]] = []
    for line in lines:
        remark = _is_remark(line)
        cells = [cell.strip() for cell in split_line(line.lstrip("#% "), separator)]
        known = len(roles.named(cells)) >= 2 if not rows else False
        if (len(cells) == width and not remark and sum(map(bool, cells)) > 1) or (
            known and len(cells) >= width - 1
        ):
            rows.append(cells)
    if not rows:
        raise InputError(f"{text.name} has no full row. {expected}")
    width = max(width, len(rows[0]))  # most rows may lack the header's last column
    return separator, [row + [""] * (width - len(row)) for row in rows]


def _is_remark(line: str) -> bool:
    return line.startswith(("#", "%", "//", "sep=")) and not re.match(r"#\d", line)


def _quote_hashes(lines: str, separator: str, width: int) -> str:
    """Quote an id such as #Alive where it opens a full row, which would otherwise pass for a remark."""

    def quoted(match: re.Match[str]) -> str:
        cells = split_line(match[0], separator)
        header = len(roles.named(cells)) >= 2
        full = len(cells) == width and (any(map(_is_number, cells[1:])) or " " not in match[0])
        return f'"{match[1]}"{match[2]}' if full and not header else match[0]

    pattern = rf'(?m)^(#(?!{CELL_ERROR})\w[^"\n{separator}]*)([{separator}].*)'
    return re.sub(pattern, quoted, lines) if "#" in lines else lines


def _blocks(
    text: Text, layout: Layout[Result], separator: str, first: list[str], expected: str
) -> Iterator[Result]:
    wanted = [column_key(cell) for cell in first if cell]

    def find(cells: list[str], tried: str, headless: bool) -> Layout[Result] | None:
        same = tried == separator and [column_key(cell) for cell in cells if cell.strip()] == wanted
        return layout if same and (layout.headed or headless) else None

    return read_table(text, find, expected)


def _header_place(rows: list[list[str]], columns: Sequence[str | int] | None) -> int | None:
    """Return which of the first rows is the header, if one is."""
    names = {column_key(name) for name in columns or () if isinstance(name, str) and name}
    for place, row in enumerate(rows[:20]):
        if names <= set(map(column_key, row)) if names else {"user", "item"} <= set(roles.named(row)):
            return place
    if rows[0] == ["", *map(str, range(len(rows[0]) - 1))]:  # pandas' names for columns that have none
        return 0
    if rows[0] == [str(k) for k in range(len(rows[0]))] and not all(
        any(map(_is_number, cells)) for cells in zip(*rows[1:], strict=True)
    ):
        return 0
    # Whatever their names, words over a column of numbers are a header. NaN and its like are no such words.
    tops = [
        top
        for top, *cells in zip(*rows[:_JUDGED], strict=True)
        if 2 * sum(map(_is_number, cells)) > len(cells)
    ]
    worded = any(tops) and not any(re.search(r"(?i)^(nan?|n/a|null|none|-?inf)$|^\W+$", top) for top in tops)
    named = "user" in roles.named([cell for cell in rows[0] if len(cell) > 3])
    return 0 if (worded or named) and not any(map(_is_number, rows[0])) else None


def _is_number(cell: str) -> bool:
    return bool(readings(cell))


def _read_rows(text: Text, columns: Sequence[str | int] | None, repeats: str | None) -> Ratings:
    expected = "Give a user, an item and perhaps a rating on each line, under the header user,item,rating."
    separator, rows = _peek(text, expected)
    place = _header_place(rows, columns)
    rows, headed = rows[place:], place is not None
    try:
        if not headed and rows[0] == [str(k) for k in range(len(rows[0]))]:
            raise InputError(
                f"its first row, {shown(separator.join(rows[0]))}, is ambiguous: it may be a rating, or "
                "the header that pandas writes for columns without names. "
                "Put user,item,rating in its place, or above it."
            )
        if columns is not None:
            found = roles.chosen(rows[0], columns)
        else:
            found = roles.completed(roles.named(rows[0]) if headed else {}, rows[0], rows[headed:])
    except InputError as error:
        raise InputError(f"{text.name}: {error}") from None
    layout = _Rows(found, separator, rows[0] if headed else None)
    blocks, size = [], 0
    for block in _blocks(text, layout, separator, rows[0], expected):
        blocks.append(block)
        _check_size(size := size + len(block["user"]), text.name)
    if not blocks:
        raise InputError(f"{text.name} has no ratings. {expected}")
    users, items, values, times = (
        np.concatenate([block.pop(role) for block in blocks]) if role in found else None
        for role in roles.ROLES
    )
    user_ids, item_ids = (column.ids for column in layout.columns.values())
    assert users is not None
    assert items is not None
    ratings = Ratings.from_codes(user_ids, item_ids, users, items, values, times, repeats)
    return ratings.named(rows[0][found["rating"]]) if headed and "rating" in found else ratings


def _check_size(rows: int, name: object) -> None:
    if rows > MAX_READ_RATINGS:
        raise InputError(f"{name} is past the limit of {MAX_READ_RATINGS:,} ratings. Give fewer rows.")


class _Rows(Layout[dict[str, Array]]):
    def __init__(self, found: roles.Roles, separator: str, header: list[str] | None) -> None:
        self._found, self.needed, self.headed = found, max(found.values()) + 1, header is not None
        self._names = [header[found[role]] for role in roles.ROLES[:2]] if header else None
        times = Times(separator, dates=True)
        self._casts = {"rating": Numbers("rating", separator, signed=True), "time": times}
        self.columns = {role: _IdColumn(role) for role in roles.ROLES[:2]}

    def holds(self, cells: list[str]) -> bool:
        names = [cells[self._found["user"]].strip(), cells[self._found["item"]].strip()]
        return all(names) and names != self._names

    def convert(self, block: Block) -> dict[str, Array]:
        cells = {role: block([column]) for role, column in self._found.items()}
        for role, column in self.columns.items():
            column.look(cells[role])
        if self._names and all(map(_IdColumn.has, self.columns.values(), self._names)):
            user, item = (cells[role].map(str.strip, object) for role in self.columns)
            refuse(
                (user == self._names[0]) & (item == self._names[1]),
                lambda _: "this repeats the header with other columns. Remove the line.",
            )
        out = {role: cast(cells[role]) for role, cast in self._casts.items() if role in cells}  # type: ignore[operator]
        if "rating" in out:
            refuse(
                np.abs(out["rating"]) > MAX_VALUE, lambda _: f"the rating is past ±{MAX_VALUE:g}. Rescale it."
            )
        return out | {role: column.accept() for role, column in self.columns.items()}


class _IdColumn:
    """Numbers the ids of a column in two steps, so that a block that is refused leaves none behind."""

    def __init__(self, role: str) -> None:
        self.ids, self._role = Ids(), role
        self._known: Vocabulary | None = None  # the cells of accepted blocks
        self._numbers = np.empty(0, np.int32)  # of each of those

    def look(self, cells: Cells) -> None:
        """Check the cells of a block."""
        self._seen, self._known = self._known if isinstance(cells, ByteCells) else None, None
        if self._seen is None:
            self._numbers = self._numbers[:0]
        if isinstance(cells, ByteCells):
            self._seen = self._seen or Vocabulary()
            texts, self._codes = self._seen.add(cells)
        else:
            texts, self._codes = cells.distinct()
        self._new = list(map(str.strip, texts))
        if "" in self._new:
            raise self._fault("", "is empty. Give one, or remove the row.")
        joined = "".join(self._new)
        if ("#" in joined or "+" in joined) and (lost := next(filter(_LOST.fullmatch, self._new), "")):
            raise self._fault(lost, f"{shown(lost)} is an id that a spreadsheet lost. Store the ids as text.")

    def _fault(self, name: str, problem: str) -> RowError:
        row = np.argmax(self._codes == len(self._numbers) + self._new.index(name))
        return RowError(int(row), f"the {self._role} {problem}")

    def has(self, name: str) -> bool:
        """Say whether an id is in this block or an earlier one."""
        return name in self.ids.places or name in self._new

    def accept(self) -> Array:
        """Return the number of each id of the block."""
        self._known = self._seen
        self._numbers = np.concatenate([self._numbers, self.ids.number(self._new)], dtype=np.int32)
        return self._numbers.take(self._codes)


class _Titles(Layout[list[tuple[str, str]]]):
    def __init__(self, first: list[str], headed: bool) -> None:
        self._columns = _title_columns(first) if headed else (0, 1)
        self.needed, self.headed = max(self._columns) + 1, headed

    def holds(self, cells: list[str]) -> bool:
        return bool(cells[self._columns[0]].strip())

    def convert(self, block: Block) -> list[tuple[str, str]]:
        items, titles = (block([column]).map(str.strip, object) for column in self._columns)
        refuse(items == "", lambda _: "the item is empty. Give one, or remove the row.")
        return [(item, title) for item, title in zip(items, titles, strict=True) if title]
