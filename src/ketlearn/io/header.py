"""Find the separator and the header of a table, for every job.

A job that knows the names of its columns asks for the first line that has them (`find_by_names`), so that a
pipe need not be waited for. Where users choose the names, the first lines decide by their shape
(`find_by_shape`). Neither consumes anything.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple, TypeVar

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_TITLE_LINES
from ketlearn.io.cells import shown, tidy
from ketlearn.io.frames import SAMPLED
from ketlearn.io.numbers import is_missing, is_number, is_value, numbers_rows
from ketlearn.io.text import Text

Known = TypeVar("Known")

SEPARATORS = "\t;,| "  # in order of preference
CELL_ERROR = r"N/A|[A-Z/0]+[!?]"  # what follows the # of a spreadsheet's error
_REMARK = re.compile(rf"\s*(#(?!{CELL_ERROR}|\d)|%|//|sep=|```)")
_KEY = re.compile(r"[^\W\d][\w ]*:[\s,;]")  # of a title such as "Shots: 1000"
_OPEN_QUOTE = re.compile(r'(^|[\t;,|])"[^"]*$')
_INDEXES = ("date", "datetime", "time", "timestamp", "day", "month", "year", "index", "id")
_LONGEST_HEADER = 2**20  # characters
_WRAPPED = 3  # line breaks within the cells of a header
_LONG_ROWS = 100  # after which long lines, such as those of images, are no longer looked at
_JUDGED = 25  # values, which show whether a column holds numbers
_OVERRULED = 20  # lines that look like rows, and are titles if a known header follows them


class NoHeader(InputError):
    """No line of a table names the columns that a job knows. `find_by_shape` may still show them."""


@dataclass(frozen=True)
class Header:
    """The top of a table.

    Attributes:
        separator: What parts the cells. A space stands for any run of blanks.
        names: The cells of the header, or else of the first row. There is one for each column.
        line: The header as it is written, or "" if there is none.
        start: The number of lines above the first row.
        rows: Some of the first rows, if the table was found by its shape.
        numeric: The places of the columns in which those are mostly numbers.
    """

    separator: str
    names: list[str]
    line: str
    start: int
    rows: Sequence[list[str]] = ()
    numeric: Sequence[int] = ()


class _Line(NamedTuple):
    start: int  # the lines above it
    end: int  # the same for the next: a quoted cell may hold line breaks
    text: str
    remark: bool


def column_key(name: str) -> str:
    """Return a column's name without letter case, spaces or punctuation.

    >>> column_key(" Integration time (s)")
    'integrationtimes'
    """
    return re.sub(r"[\W_]+", "", tidy(name).lower())


def split_line(line: str, separator: str) -> list[str]:
    """Return the cells of one line, without their quotes."""
    if '"' not in line or len(separator) > 1:
        return line.split(None if separator == " " else separator)
    try:
        return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def offer_line(
    line: str, find: Callable[[list[str], str, bool], Known | None], titles: Sequence[str] | None = None
) -> tuple[Known, str, list[str]] | None:
    """Offer a line to `find` under each separator, and return its answer, that separator and the cells.

    `find` is also told whether the line may be a first row with no header. It may if the `titles` above it
    are given, and none has digits or columns, as a damaged row would.
    """
    bare = line.lstrip("#% ")  # NumPy writes the header as a comment
    for separator in SEPARATORS if len(line) < _LONGEST_HEADER else ():
        plain = titles is not None and not any(
            separator in title.strip(separator) or re.search(r"\d", title) for title in titles
        )
        cells = split_line(bare, separator)
        if len(cells) > 1 and (known := find(cells, separator, plain and bare == line.lstrip(" "))):
            return known, separator, cells
    return None


def find_by_names(
    text: Text, find: Callable[[list[str], str, bool], Known | None], expected: str
) -> tuple[Known, Header]:
    """Find the first line that a job knows, and read no further.

    Args:
        text: The table.
        find: Takes the cells of a line, their separator, and whether the line may be a first row. Returns
            what the job makes of them, or None.
        expected: A sentence that describes the header, for the message when there is none.

    Returns:
        The answer of `find`, and that line as a header.

    Raises:
        NoHeader: If `find` knows no line among the first `MAX_TITLE_LINES` that are not comments.
    """
    titles: list[str] = []
    for line in islice(_lines(text), 1 if text.frame else None):
        try:
            found = offer_line(line.text, find, titles)
        except InputError as error:
            raise text.error(line.start + 1, error) from None
        if found:
            return found[0], Header(found[1], found[2], line.text, line.end)
        titles += [] if _REMARK.match(line.text.lstrip(' "')) else [line.text[:200]]
        if len(titles) > MAX_TITLE_LINES:
            break
    problem = f"has no header that is known: it starts {shown(titles[0])}" if titles else "is empty"
    raise NoHeader(f"{text.name} {problem}. {expected}")


def find_by_shape(
    text: Text,
    expected: str,
    known: Callable[[list[str]], bool] = lambda _: False,
    *,
    lone: bool = False,
    counted_row: bool = False,
) -> Header:
    """Find the table among the first `MAX_TITLE_LINES` lines, whatever its columns are called.

    The separator is the one that gives most lines the same number of cells. The header is the first line that
    the job knows, or else the last that has only words above the columns of numbers.

    Args:
        text: The table. If "::" parts its cells, as in MovieLens, that is turned into tabs.
        expected: A sentence that describes the table, for the message when it is empty.
        known: Says whether some cells name the job's columns.
        lone: Whether one column is usual, so that commas under a single name are decimal.
        counted_row: Whether a first line 0,1,2 is a row. Otherwise it may be the header that pandas writes.

    Returns:
        The top of the table.

    Raises:
        InputError: If there is no table, or it is ambiguous whether its first line is a header.
    """
    if frame := text.frame:
        kinds = [k for k in range(len(frame.names)) if frame.sample(k).dtype.is_numeric()]
        return Header(",", frame.names, frame.header, 1, frame.rows(), kinds)
    first_lines = enumerate(islice(_lines(text), MAX_TITLE_LINES))
    lines = [
        line for _, line in takewhile(lambda at: at[0] < _LONG_ROWS or len(at[1].text) < 500, first_lines)
    ]
    if not (filled := [line.text for line in lines if not line.remark]):
        raise InputError(f"{text.name} is empty. {expected}")
    separator, width = _separator(filled, lone)
    table = [
        [cell.strip() for cell in split_line(line.text.lstrip("#% "), separator) or [""]] for line in lines
    ]
    full = [k for k, cells in enumerate(table) if len(cells) == width and not lines[k].remark]
    body = [table[k] for k in full if width < 3 or any(table[k][1:])]
    body = body[len(body) // 2 :]  # below any title
    numeric = [k for k, column in enumerate(zip(*body, strict=True)) if _holds_numbers(column)]
    for line, cells in zip(lines, table, strict=True):
        if len(cells) == width - 1 and not any(row[-1] for row in body):
            cells.append("")  # a separator ends each row, but not the header
        elif len(cells) == width - 1 and numbers_rows([table[k][0] for k in full]):
            cells[:0] = [""] * (line.text.startswith('"') or known(cells))  # R names no column of row numbers

    head, first = _header_and_first_row(lines, table, separator, width, numeric)
    counted = [str(k) for k in range(width)]
    for k, cells in enumerate(table[: first + _OVERRULED]):
        worded, topmost = not any(map(is_number, cells)), head is None and k <= first
        by_numbers = topmost and (
            _named_by_numbers(cells, body) or (cells == counted and len(numeric) < width)
        )
        if len(cells) >= width and (by_numbers or ((worded or topmost or k == head) and known(cells))):
            head, first = k, k + 1
            break
    # It is a row if the table has others like it.
    doubtful = head is None and table[first] == counted and not counted_row
    if doubtful and all(cells not in (counted, ["1"]) for cells in table[first + 1 :]):
        raise text.error(
            lines[first].start + 1,
            f"{shown(lines[first].text)} is ambiguous: it may be a row, or the header that pandas writes for "
            "columns without names. Put names in its place, or above it.",
        )
    if separator == "::":
        separator, text.chunks = "\t", (chunk.replace("::", "\t") for chunk in text.chunks)
    names = table[next((k for k in full if k >= first), first) if head is None else head]
    rows = [table[k] + [""] * (len(names) - width) for k in full if k >= first][:SAMPLED]
    if head is not None:
        return Header(separator, names, lines[head].text.replace("::", "\t"), lines[head].end, rows, numeric)
    while first and lines[first - 1].text.startswith("#"):  # which a job may take for a row
        first -= 1
    return Header(separator, names, "", lines[first].start, rows, numeric)


def _lines(text: Text) -> Iterator[_Line]:
    """Yield the lines that are not empty, and consume nothing."""
    lines = enumerate([text.frame.header] if text.frame else text.ahead())
    for start, line in lines:
        end, remark = start, bool(_REMARK.match(line))
        for _ in range(0 if remark else _WRAPPED):
            if line.count('"') % 2 and _OPEN_QUOTE.search(line):
                end, more = next(lines, (end, ""))
                line = f"{line} {more}"
        if line.strip(SEPARATORS + '"#'):
            yield _Line(start, end + 1, line, remark)


def _separator(lines: list[str], lone: bool) -> tuple[str, int]:
    """Return the separator and the number of columns. A line's vote weighs more the lower it lies."""
    best = (0, "\t", 1)
    for separator in filter("\n".join(lines).__contains__, ["::", *SEPARATORS]):
        if separator == " " and best[0]:  # names and dates hold spaces too
            break
        votes = Counter[int]()
        for weight, line in enumerate(lines, 1):
            votes[len(split_line(line, separator))] += weight
        weight, width = max((weight, width) for width, weight in votes.items())
        best = (weight, separator, width) if width > 1 and weight > best[0] else best
    if lone and best[1:] == (",", 2):
        words = [k for k, line in enumerate(lines) if not (is_number(line) or is_missing(line))]
        if words and "," not in lines[words[-1]] and words[-1] < len(lines) / 2:
            return "\t", 1
    return best[1:]


def _holds_numbers(column: Sequence[str]) -> bool:
    present = list(islice((cell for cell in column if not is_missing(cell)), _JUDGED))
    return 2 * sum(map(is_value, present)) > len(present)


def _header_and_first_row(
    lines: list[_Line], table: list[list[str]], separator: str, width: int, numeric: list[int]
) -> tuple[int | None, int]:
    """Return the places of the last line of words above the numbers, if any, and of the first row."""
    head, damaged = None, list[int]()
    for k, (line, cells) in enumerate(zip(lines, table, strict=True)):
        fits, several = len(cells) == width, sum(map(bool, cells)) > 1
        judged = [cells[c] for c in numeric if c or cells[c]] if fits else []
        meant = _is_amount if head is None else is_value  # a first header may well say INF or 95%
        figures = all(map(is_number, re.split(r"[\s,;|]+", cells[0]))) and width == 1
        if judged and not (figures or any(meant(cell) or is_missing(cell) for cell in judged)):
            head = k if not line.remark or head is None or lines[head].remark else head
        elif line.remark or (fits and width > 1 and not several and not any(judged)):
            continue
        elif fits and (head is not None or all(is_value(cell) or is_missing(cell) for cell in judged)):
            return head, k if head is not None else min([k, *damaged])
        elif not _KEY.match(line.text):
            parted = several and (fits or (separator != " " and ", " not in line.text))
            # Unless a header follows, a damaged row must not be dropped as a title.
            damaged += [k] * (figures or parted or is_value(cells[0]))
    return head, head + 1 if head is not None else min(damaged, default=0)


def _is_amount(cell: str) -> bool:
    return is_number(cell) or is_number(cell.strip("()-$€£ ")) or bool(re.fullmatch(CELL_ERROR, cell))


def _named_by_numbers(cells: list[str], body: list[list[str]]) -> bool:
    """Say whether a line is a header such as date,1,5,10, or the ,0,1 that pandas writes for an array."""
    if len(cells) < 2 or not all(re.search(r"\d", row[0]) for row in body):
        return False
    if not cells[0]:
        return cells[1:] == [str(k) for k in range(len(cells) - 1)]
    return column_key(cells[0]) in _INDEXES and any(map(is_number, cells[1:]))
