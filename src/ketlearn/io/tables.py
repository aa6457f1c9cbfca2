"""The rows of a table, read block by block in constant memory.

`csv` defines what a line means: it reads small files and the lines of a live pipe, and names a bad line.
A large chunk is first offered to Polars, as columns of text, and comes back if it holds anything but full,
valid rows. A `Layout` casts the blocks of both.
"""

import csv
import os
import re
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, PolarsCells, RowError, shown, until_fault
from ketlearn.io.header import CELL_ERROR, Header, find_by_names, offer_line, split_line
from ketlearn.io.header import column_key as column_key
from ketlearn.io.text import Text

if TYPE_CHECKING:
    import polars as pl

Result = TypeVar("Result")
# Returns the cells of some columns of a block, row after row.
Block: TypeAlias = Callable[[Sequence[int]], Cells]

# `csv` reads this many characters in the time that importing Polars takes, and in the time that a call does.
POLARS_AFTER, POLARS_FROM = 2**19, 2**12
_FRAME_ROWS = 2**17  # in a block of a data frame
_REMARKS = 2**9  # above a header, that are offered to its layout
_met = 0.0  # the characters of tables that this process has met


class Layout(ABC, Generic[Result]):
    """What the columns of a table mean to a job."""

    needed: int  # a row must reach this many columns
    headed: bool = True  # false if the line that showed the layout is itself a row

    @abstractmethod
    def convert(self, block: Block) -> Result:
        """Cast a block, or raise a `RowError`. It must raise for any row that `holds` would doubt."""

    def holds(self, cells: list[str]) -> bool:
        """Say, quickly, whether a line looks like a row of data."""
        return bool("".join(cells).strip())

    def skips(self, cells: list[str]) -> bool:
        """Say whether a line that does not look like data can be left out."""
        return False

    def under(self, remark: str, *, among_rows: bool) -> "Layout[Result] | None":
        """Return the layout of the rows below a title or a comment, or None if that says nothing of them.

        It may be asked twice about one line.
        """
        return None


# Takes the cells of a line, their separator, and whether the table might start here without a header.
Finder: TypeAlias = Callable[[list[str], str, bool], Layout[Result] | None]


def read_table(text: Text, find: Finder[Result], expected: str) -> Iterator[Result]:
    """Yield the converted blocks of a table whose columns are known by name.

    Args:
        text: The table. It may join several, each with its own header.
        find: Returns the layout that a line stands for, or None.
        expected: A sentence that describes the header, for the message when there is none.

    Raises:
        NoHeader: If `find` knows no line.
        InputError: For a bad line, which it names. The rows before it are yielded first.
    """
    layout, header = find_by_names(text, find, expected)
    if not layout.headed:
        if text.frame:
            raise text.error(1, f"they look like a row. {expected}")
        header = replace(header, line="", start=header.start - 1)
    yield from read_body(text, replace(header, names=_without_empty_last(header.names)), layout, find)


def read_body(
    text: Text, header: Header, layout: Layout[Result], find: Finder[Result] = lambda *_: None
) -> Iterator[Result]:
    """Do as `read_table` does below a header that was found. In a lone column, an empty line is a cell."""
    if not (frame := text.frame):
        yield from _Body(text, header, layout, find).blocks()
        return
    for start in range(0, frame.height, _FRAME_ROWS):
        try:
            yield layout.convert(polars_block(lambda k: frame.column(k).slice(start, _FRAME_ROWS)))  # noqa: B023
        except RowError as error:
            raise text.error(start + error.row + 2, error) from None


def text_block(rows: Sequence[Sequence[str]]) -> Block:
    """Return rows of strings as a block."""
    return lambda columns: Cells([row[column] for row in rows for column in columns])


def polars_block(column: Callable[[int], "pl.Series"]) -> Block:
    """Return the Polars series at each place as a block."""
    import polars as pl

    def block(columns: Sequence[int]) -> Cells:
        parts = list(map(column, columns))
        if len(parts) == 1:
            return PolarsCells(parts[0])
        if len({part.dtype for part in parts}) > 1:
            numeric = all(part.dtype.is_numeric() for part in parts)
            parts = [part.cast(pl.Float64) if numeric else PolarsCells(part).series for part in parts]
        joined = pl.concat(parts)
        return PolarsCells(joined.rechunk()).take(np.arange(len(joined)).reshape(len(parts), -1).T.ravel())

    return block


def by_rows(cast: Callable[[Cells], NDArray[Any]], block: Block, columns: Sequence[int]) -> NDArray[Any]:
    """Return `cast` of some columns, as an array [row, column]. A `RowError` names the row of the block."""
    try:
        return cast(block(columns)).reshape(-1, len(columns))
    except RowError as error:
        raise RowError(error.row // len(columns), error) from None


def worth_polars(chunk: str) -> bool:
    """Say whether a chunk should be offered to Polars. Many small files count as one large one."""
    global _met
    _met += len(chunk)
    return _met >= POLARS_AFTER and len(chunk) >= POLARS_FROM


def _after_fork() -> None:
    """Keep a forked child from Polars, which would wait for ever on the threads of its parent."""
    global _met
    _met = -np.inf if "polars" in sys.modules else _met


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


class _Body(Generic[Result]):
    """The lines below a header: rows, comments, and the headers of any tables that were joined to it."""

    def __init__(self, text: Text, header: Header, layout: Layout[Result], find: Finder[Result]) -> None:
        self._text, self._find, self._line = text, find, header.start  # the lines consumed
        self._among_rows = False
        self._open = ""  # the lines of a row that a quote has left unfinished
        above = enumerate(islice(text.ahead(), header.start - bool(header.line)), 1)
        self._remarks = deque(above, _REMARKS)  # since the last row, with their numbers
        self._adopt(layout, header.separator, header.names, header.line, header.start)

    def blocks(self) -> Iterator[Result]:
        above = self._line
        for chunk in self._text.chunks if self._width > 1 else _without_empty_end(self._text.chunks):
            *dropped, chunk = (self._open + chunk).split("\n", above)
            above, self._open = above - len(dropped), ""
            parsed = worth_polars(chunk) and (self._parse(chunk) or self._parse(self._only_rows(chunk)))
            if parsed:
                self._line, self._among_rows = self._line + chunk.count("\n"), True
                self._remarks.clear()
            yield from parsed or self._split(chunk)
        if self._open:
            raise self._text.error(self._line + 1, "a quote opens here and never closes. Close or remove it.")

    def _adopt(
        self, layout: Layout[Result], separator: str, names: list[str], line: str, number: int
    ) -> None:
        """Take a header, with what the remarks above it say."""
        self._layout, self._separator, self._names = layout, separator, names
        self._width = max(layout.needed, len(names))
        self._repeat = line if re.search(r"[^\W\d]", line) else None  # numbers that come again are a row
        # Neither a spreadsheet's #N/A nor a row's number, #12, opens a comment.
        self._comment = rf"[ \t]*(?:#(?!{CELL_ERROR}|\d+[{separator}]|#+[{separator}]\S)|```)"
        for place, remark in self._remarks:
            self._layout = (
                self._ask(place, self._layout.under, remark[:1000], among_rows=self._among_rows)
                or self._layout
            )
        if line.startswith(separator):  # ",counts,s,Hz" may be the units of a header below
            self._remarks.append((number, line))

    def _ask(self, number: int, question: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Put a question about a line to the job, and name that line if it is refused."""
        try:
            return question(*args, **options)
        except InputError as error:
            raise self._text.error(number, error) from None

    def _parse(self, chunk: str) -> list[Result]:
        """Return the block of a chunk by Polars, or nothing unless `csv` would surely give the same."""
        import polars as pl

        separator, quoted = self._separator, '"' in chunk
        if (
            not chunk
            or (self._repeat and max(self._repeat) in chunk and self._repeat + "\n" in chunk)
            or (("#" in chunk or "`" in chunk) and re.search(f"(?m)^{self._comment}", chunk))
            or (quoted and ' "' in chunk and re.search(rf'(?m)(^|[{separator}]) +"', chunk))
            or (separator == " " and not (chunk.isascii() and "\t" not in chunk))
        ):
            return []
        fields = max(self._width, len(split_line(chunk[: chunk.index("\n")], separator)))
        with suppress(pl.exceptions.PolarsError, RowError, UnicodeError):
            schema = dict.fromkeys(map(str, range(fields)), pl.String)
            frame = pl.read_csv(chunk.encode(), has_header=False, separator=separator, schema=schema)
            empty, rows = frame.null_count().row(0), len(frame)
            # Polars fills a short or an empty line with nulls, as it does an empty cell.
            short = empty[-1] and (quoted or chunk.count(separator) != rows * (fields - 1))
            blank = (
                fields > 1 and all(empty) and frame.select(pl.all_horizontal(pl.all().is_null()).any()).item()
            )
            ragged = (separator == " " and any(empty)) or set(empty[self._width :]) - {rows}
            if not (short or blank or ragged or (quoted and rows != chunk.count("\n"))):
                return [self._layout.convert(polars_block(frame.to_series))]
        return []

    def _only_rows(self, chunk: str) -> str:
        """Return a chunk without empty lines, idle comments and its header, as joining files leaves them."""

        def kept(line: re.Match[str]) -> str:
            idle = not line[1] or self._layout.under(line[1], among_rows=True) in (None, self._layout)
            return "" if idle else line[0]

        if self._width == 1 or (self._repeat or "").startswith("#") or not self._among_rows:
            return ""
        idle = rf"\n(?:{re.escape(self._repeat or '')}|[ {self._separator}]*|({self._comment}.*))(?=\n)"
        with suppress(InputError):
            return re.sub(idle, kept, "\n" + chunk)[1:]
        return ""

    def _split(self, chunk: str) -> Iterator[Result]:
        """Yield the blocks of a chunk by `csv`, and then raise its first fault."""
        rows, fault = list[tuple[Layout[Result], int, list[str]]](), None
        try:
            rows.extend(self._rows(chunk.split("\n")[:-1]))
        except InputError as error:
            fault = error
        for layout, run in groupby(rows, lambda row: row[0]):
            _, numbers, cells = zip(*run, strict=True)
            try:
                yield from until_fault(partial(_convert_first, layout, cells), len(cells))
            except RowError as error:
                raise self._text.error(numbers[error.row], error) from None
        if fault:
            raise fault

    def _rows(self, lines: list[str]) -> Iterator[tuple[Layout[Result], int, list[str]]]:
        first, self._line = self._line + 1, self._line + len(lines)
        numbered = enumerate(lines, first)
        for number, line in numbered:
            if line == self._repeat:
                continue
            if comment := ("#" in line or "`" in line) and bool(re.match(self._comment, line)):
                cells: list[str] | None = []
            else:
                cells = (
                    self._quoted(line, number, numbered) if '"' in line else split_line(line, self._separator)
                )
            if cells is None:
                self._open, self._line = "\n".join([*lines[number - first :], ""]), number - 1
                return
            if (len(cells) == self._width and self._layout.holds(cells)) or self._is_row(
                line, cells, number, comment
            ):
                yield self._layout, number, cells
                self._among_rows = True
                self._remarks.clear()

    def _is_row(self, line: str, cells: list[str], number: int, comment: bool) -> bool:
        """Act on a line that is no plain row. If it must be a row all the same, fill it up to the width."""
        layout = self._layout
        if len(cells) == self._width + 1 and self._repeat and not (self._among_rows or layout.holds(cells)):
            names = ["", *self._names]  # R names no column of row numbers
            if (shifted := self._ask(number, self._find, names, self._separator, False)) and shifted.holds(
                cells
            ):
                self._adopt(shifted, self._separator, names, self._repeat, number)
                return True
        if len(cells) < max(1, layout.needed) or not layout.holds(cells):
            may_head = line.strip() and (not comment or (self._repeat or "").startswith("#"))
            if may_head and (found := self._ask(number, offer_line, line, self._find)):
                new, separator, names = found
                self._adopt(new, separator, _without_empty_last(names), line, number)
                return False
            if not comment and (not "".join(cells).strip() or layout.skips(cells)):
                return False
            below = self._ask(number, layout.under, line, among_rows=self._among_rows)
            if below or comment:
                self._layout = below or layout
                self._remarks.append((number, line))
                return False
        if len(cells) < layout.needed or "".join(cells[self._width :]).strip():
            raise self._text.error(
                number,
                f"{shown(self._separator.join(cells))} has {len(cells)} of the {self._width} columns. "
                "Give one value for each, and quote any that holds the separator. Start a remark with #.",
            )
        cells += [""] * (self._width - len(cells))
        return True

    def _quoted(self, line: str, number: int, rest: Iterator[tuple[int, str]]) -> list[str] | None:
        """Return the cells of a row with quotes, or None if a quote is still open at the end of the chunk."""
        separator, taken = self._separator, list[str | None]()

        def feed() -> Iterator[str]:
            for part in chain([line], (part for _, part in rest)):
                taken.append(part)
                # Lines that would each be a whole row were not meant as one cell.
                if len(taken) == 2 and min(line.count(separator), part.count(separator)) >= self._width - 1:
                    raise csv.Error
                yield part.strip(" ") + "\n"
            taken.append(None)

        try:
            cells = next(csv.reader(feed(), delimiter=separator, skipinitialspace=True))
        except csv.Error:
            raise self._text.error(
                number, "a quote opens here and does not close. Close or remove it."
            ) from None
        return None if taken[-1] is None else cells


def _convert_first(layout: Layout[Result], rows: Sequence[list[str]], size: int) -> Result:
    return layout.convert(text_block(rows[:size]))


def _without_empty_last(names: list[str]) -> list[str]:
    return names[: max((k + 1 for k, name in enumerate(names) if name.strip()), default=0)]


def _without_empty_end(chunks: Iterable[str]) -> Iterator[str]:
    """Hold empty lines back until a row follows them."""
    empty = 0
    for chunk in chunks:
        if rows := chunk.rstrip():
            yield "\n" * empty + rows + "\n"
            empty = -1
        empty += chunk.count("\n", len(rows))
