"""Delimited tables, read block by block in constant memory.

The header is found by the column names that the caller knows, and fixes the separator. Lines are split in
plain Python, which defines what a table means. Large chunks are first offered to the kernels of `scan`,
and come back here if they hold anything but full, valid rows.
"""

import csv
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Generic, TypeAlias, TypeVar

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_TITLE_LINES
from ketlearn.io.cells import Cells, RowError, TextCells, shown, tidy, until_fault
from ketlearn.io.spans import Spans
from ketlearn.io.text import Text

Result = TypeVar("Result")
# Returns the cells of some columns of a block, row after row.
Block: TypeAlias = Callable[[Sequence[int]], Cells]

# Below these sizes, of all input so far and of one chunk, loading and calling the kernels does not pay.
SCAN_AFTER, SCAN_FROM = 2**19, 2**10
SEPARATORS = "\t;,| "
BLANK = SEPARATORS + '"'  # all that an empty row may hold
CELL_ERROR = r"N/A|[A-Z/0]+[!?]"  # what follows the # of a spreadsheet's error
_LEADING = re.compile(r'(?:#[^"\n]*\n)+')
_MAX_HEADER = 2**20
_MAX_REMARKS = 2**9  # above a header, that are offered to its layout
_met = 0  # the characters of tables that this process has met


class Layout(ABC, Generic[Result]):
    """What the columns of a table mean."""

    needed: int  # a row must reach this many columns
    headed: bool = True  # false if the line that showed the layout is itself a row

    @abstractmethod
    def convert(self, block: Block) -> Result:
        """Cast a block, or raise a `RowError`. It must raise for any row that `holds` would doubt."""

    @abstractmethod
    def holds(self, cells: list[str]) -> bool:
        """Say, quickly, whether a line looks like a row of data."""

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
    """Yield the converted blocks of a table. The rows before a bad line are yielded before it is refused.

    `expected` describes the header, for the message when there is none.
    """
    return _Reader(text, find, expected).blocks()


def read_known_table(text: Text, layout: Layout[Result], separator: str, start: int) -> Iterator[Result]:
    """Do as `read_table` does, for a table whose header, or else first row, has `start` lines above it.

    It may have just one column, and then an empty line is an empty cell.
    """
    return _Reader(text, lambda *_: None, "", (layout, separator, start)).blocks()


def column_key(name: str) -> str:
    """Return a column's name without letter case, spaces or punctuation.

    >>> column_key(" Integration time (s)")
    'integrationtimes'
    """
    return re.sub(r"[\W_]+", "", tidy(name).lower())


def text_block(rows: Sequence[Sequence[str]]) -> Block:
    """Return rows of strings as a block."""
    return lambda columns: TextCells([row[column] for row in rows for column in columns])


def split_line(line: str, separator: str) -> list[str]:
    """Return the cells of one line."""
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def worth_scanning(chunk: str) -> bool:
    """Say whether a chunk should be offered to the kernels. Many small files count as one large one."""
    global _met
    _met += len(chunk)
    return _met >= SCAN_AFTER and len(chunk) >= SCAN_FROM


class _Reader(Generic[Result]):
    def __init__(
        self,
        text: Text,
        find: Finder[Result],
        expected: str,
        known: tuple[Layout[Result], str, int] | None = None,
    ) -> None:
        self._text, self._find, self._expected, self._known = text, find, expected, known
        self._layout: Layout[Result] | None = None
        self._header, self._separator, self._width = "", ",", 0
        self._titles: list[str] = []
        self._remarks: deque[tuple[int, str]] = deque(maxlen=_MAX_REMARKS)  # since the last row, by line
        self._among_rows = False
        self._line = 0  # the lines consumed
        self._open = ""  # the lines of a row that a quote has left unfinished

    def blocks(self) -> Iterator[Result]:
        for chunk in self._text.chunks:
            chunk, self._open, start = self._open + chunk, "", 0
            while self._layout is None and start < len(chunk):
                end = chunk.index("\n", start)
                if self._take_preamble(chunk[start:end]):
                    self._line, start = self._line + 1, end + 1
            # Comments under the header go first, so that those which are left are among the rows.
            if not self._among_rows and (lead := _LEADING.match(chunk, start)):
                yield from self._split(lead[0])
                start = lead.end()
            if chunk := chunk[start:]:
                scanned = None
                if worth_scanning(chunk):
                    scanned = self._scan(chunk) or self._scan(self._without_repeats(chunk))
                yield from self._split(chunk) if scanned is None else scanned
        if self._open:
            raise self._text.error(self._line + 1, "a quote opens here and never closes. Close or remove it.")
        if self._layout is None:
            raise self._no_header()

    def _take_preamble(self, line: str) -> bool:
        """Look for the layout in a line, and return whether the line is used up."""
        if self._known:
            layout, separator, start = self._known
            if self._line < start:
                return True
            self._adopt((layout, separator, split_line(line.lstrip("#% "), separator)), line)
            return layout.headed
        if self._adopt(self._recognise(line, self._line + 1), line):
            assert self._layout is not None
            return self._layout.headed
        self._remarks.append((self._line + 1, line[:1000]))
        if line.strip(BLANK) and not re.match(rf'[ "]*(#(?!{CELL_ERROR})|%|//|sep=)', line):
            self._titles.append(line[:200])
        if len(self._titles) > MAX_TITLE_LINES:
            raise self._no_header()
        return True

    def _no_header(self) -> InputError:
        if not self._titles:
            return InputError(f"{self._text.name} is empty. {self._expected}")
        first = shown(self._titles[0])
        return InputError(
            f"{self._text.name} has no header that is known: it starts {first}. {self._expected}"
        )

    def _recognise(self, line: str, number: int) -> tuple[Layout[Result], str, list[str]] | None:
        bare = line.lstrip("#% ")  # NumPy writes the header as a comment
        for separator in SEPARATORS if len(line) < _MAX_HEADER else ():
            cells = split_line(bare, separator)
            # Without a header, a line above that has digits or columns may be a damaged row.
            headless = (
                self._layout is None
                and bare == line.lstrip(" ")
                and not any(separator in t.strip(separator) or re.search(r"\d", t) for t in self._titles)
            )
            try:
                layout = self._find(cells, separator, headless) if len(cells) > 1 else None
            except InputError as error:
                raise self._text.error(number, error) from None
            if layout:
                return layout, separator, cells
        return None

    def _adopt(self, found: tuple[Layout[Result], str, list[str]] | None, line: str) -> bool:
        if found:
            self._layout, self._separator, cells = found
            self._header = line if self._layout.headed else ""
            filled = [column + 1 for column, cell in enumerate(cells) if cell.strip()]
            self._width = max([self._layout.needed, *filled])
            for number, remark in self._remarks:
                self._layout = self._under(remark, number) or self._layout
            if line.startswith(self._separator):  # ",counts,s,Hz" may be the units of a header below
                self._remarks.append((self._line + 1, line[:1000]))
        return bool(found)

    def _under(self, remark: str, number: int) -> Layout[Result] | None:
        assert self._layout is not None
        try:
            return self._layout.under(remark, among_rows=self._among_rows)
        except InputError as error:
            raise self._text.error(number, error) from None

    def _scan(self, chunk: str) -> list[Result] | None:
        assert self._layout is not None
        if not (spans := Spans.of(chunk, self._separator, self._width)):
            return None
        try:
            result = self._layout.convert(spans)
        except (RowError, csv.Error):
            return None
        self._line, self._among_rows = self._line + spans.lines, True
        self._remarks.clear()
        return [result]

    def _split(self, chunk: str) -> Iterator[Result]:
        lines = chunk.split("\n")[:-1]
        numbered = enumerate(lines, self._line + 1)
        first, self._line = self._line + 1, self._line + len(lines)
        rows: list[list[str]] = []
        numbers: list[int] = []
        for number, line in numbered:
            layout = self._layout
            assert layout is not None
            try:
                if comment := "#" in line and bool(re.match(self._comment(), line)):
                    cells = []
                elif '"' not in line:
                    cells = line.split(None if self._separator == " " else self._separator)
                elif (quoted := self._quoted(line, number, numbered)) is not None:
                    cells = quoted
                else:
                    self._open, self._line = "\n".join([*lines[number - first :], ""]), number - 1
                    break
                if len(cells) != self._width or not layout.holds(cells):
                    if line == self._header:
                        continue
                    row = len(cells) >= max(1, layout.needed) and layout.holds(cells)
                    may_head = line.strip() and not row and (self._header.startswith("#") or not comment)
                    found = self._recognise(line, number) if may_head else None
                    if not (found or comment) and (not "".join(cells).strip() or layout.skips(cells)):
                        continue
                    below = None if found or row else self._under(line, number)
                    if found or below not in (None, layout):
                        finished, rows, numbers = (rows, numbers), [], []
                        yield from self._convert(*finished)
                        self._layout = below or layout
                    if self._adopt(found, line):
                        continue
                    if below or comment:
                        self._remarks.append((number, line[:1000]))
                        continue
                    self._check_width(cells, number)
                    cells += [""] * (self._width - len(cells))
            except InputError:
                yield from self._convert(rows, numbers)
                raise
            rows.append(cells)
            numbers.append(number)
            if self._remarks or not self._among_rows:
                self._among_rows = True
                self._remarks.clear()
        yield from self._convert(rows, numbers)

    def _comment(self) -> str:
        # Neither a spreadsheet's #N/A nor a row's number, #12, opens a comment.
        separator = re.escape(self._separator)
        return rf"[ \t]*#(?!{CELL_ERROR}|\d+{separator}|#+{separator}\S)"

    def _without_repeats(self, chunk: str) -> str:
        """Empty the lines that joining files leaves among the rows: the same header, and comments."""
        layout = self._layout
        assert layout is not None
        if self._width == 1 or (not self._among_rows and re.match(r"\s*#", chunk)):
            return ""

        def emptied(line: re.Match[str]) -> str:
            idle = line[1] == self._header or layout.under(line[1], among_rows=True) in (None, layout)
            return "\n" if idle else line[0]

        comment = "" if self._header.startswith("#") else f"|{self._comment()}.*"
        try:
            return re.sub(rf"\n({re.escape(self._header)}{comment})(?=\n)", emptied, "\n" + chunk)[1:]
        except InputError:
            return ""

    def _quoted(self, line: str, number: int, rest: Iterator[tuple[int, str]]) -> list[str] | None:
        """Return the cells of a row with quotes, or None if a quote is still open at the end of the chunk."""
        taken: list[str | None] = []

        def feed() -> Iterator[str]:
            for part in chain([line], (part for _, part in rest)):
                taken.append(part)
                # Lines that would each be a whole row were not meant as one cell.
                if len(taken) == 2 and min(line.count(separator), part.count(separator)) >= self._width - 1:
                    raise csv.Error
                yield part.strip(" ") + "\n"
            taken.append(None)

        separator = self._separator
        try:
            cells = next(csv.reader(feed(), delimiter=separator, skipinitialspace=True))
        except csv.Error:
            raise self._text.error(
                number, "a quote opens here and does not close. Close or remove it."
            ) from None
        return None if taken[-1] is None else cells

    def _check_width(self, cells: list[str], number: int) -> None:
        assert self._layout is not None
        if len(cells) < self._layout.needed or "".join(cells[self._width :]).strip():
            raise self._text.error(
                number,
                f"{shown(self._separator.join(cells))} has {len(cells)} of the {self._width} columns. "
                "Give one value for each, and quote any that holds the separator. Start a remark with #.",
            )

    def _convert(self, rows: list[list[str]], numbers: list[int]) -> Iterator[Result]:
        layout = self._layout
        assert layout is not None
        try:
            yield from until_fault(lambda size: layout.convert(text_block(rows[:size])), len(rows))
        except RowError as error:
            raise self._text.error(numbers[error.row], error) from None
