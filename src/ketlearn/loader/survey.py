"""The shape of a table of samples, whose column names are not known in advance."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown, tidy
from ketlearn.io.numbers import numbers_rows, readings
from ketlearn.io.tables import BLANK, CELL_ERROR, SEPARATORS, column_key, split_line
from ketlearn.io.text import Text
from ketlearn.loader.samples import is_missing

_HEAD_LINES = 1000  # from which the table's shape is judged
_JUDGED = 25  # values of each column
_LEAST_COUNTED = 5  # rows, below which samples may count up by chance
_INDEXES = ("date", "datetime", "time", "timestamp", "day", "month", "year", "index", "id")
COMMENT = re.compile(rf"\s*(#(?!{CELL_ERROR})|%|//|sep=)")
# Meant as a value, though it cannot be read as one, so it does not replace the header above it.
_BAD_VALUE = re.compile(
    r"(?i)([~≈<>]|about|approx\.?|ca\.?) ?-?[\d.,]+|\([\d.,]+\)|#?[A-Z/0]+!|#?NAME\?"
    r"|[-+]?(inf(inity)?|[$€£] ?[-+]?[\d.,]+|[\d.,]+( ?[-%$€£]| [a-zμ°]{1,3}))"
)


@dataclass(frozen=True)
class Shape:
    """A table's separator (or none), its first line, its header if any, and its numeric columns."""

    separator: str
    start: int
    header: list[str]
    width: int
    numeric: list[int]
    indexed: bool  # whether, with no header, the first of several columns counts up from 0


def survey(text: Text, wanted: list[str]) -> Shape:
    """Judge a table by its first lines, and by the names of the columns that are wanted. Consume nothing."""
    lines = text.head(_HEAD_LINES)
    filled = [k for k, line in enumerate(lines) if line.strip(BLANK) and not COMMENT.match(line)]
    if not filled:
        raise InputError(f"{text.name} is empty. Give a table with a column of numbers.")
    separator, width = _separator([lines[k] for k in filled])
    body = (split_line(lines[k], separator or "\t") for k in filled[len(filled) // 2 :])  # below any title
    rows = [cells for cells in body if len(cells) == width]
    numeric = [
        k
        for k in range(width)
        if (present := list(islice((row[k] for row in rows if not is_missing(row[k])), _JUDGED)))
        and 2 * sum(map(_is_value, present)) > len(present)
    ]
    start, header = _top(lines, filled, separator, rows, width, numeric, wanted)
    if not header and _cells(lines[start], separator) == [str(k) for k in range(width)]:
        # It is a row if the table has others like it.
        others = {line.strip() for line in lines[start + 1 :]}
        if others.isdisjoint({lines[start], "1"}):
            raise text.error(
                start + 1,
                f"{shown(lines[start])} is ambiguous: it may be a row, or the header that pandas writes for "
                "columns without names. Put names in its place, or above it.",
            )
    first = [] if header else [_cells(lines[k], separator)[0] for k in filled[:_JUDGED] if k >= start]
    indexed = len(numeric) > 1 and len(first) >= _LEAST_COUNTED and first[0] == "0" and numbers_rows(first)
    return Shape(separator, start, header, width, numeric, indexed)


def _cells(line: str, separator: str) -> list[str]:
    return split_line(line, separator or "\t") if line.strip() else [""]


def _separator(lines: list[str]) -> tuple[str, int]:
    """Return the separator, or none, and the number of columns."""
    body = lines[len(lines) // 2 :]
    for mark in filter("".join(body).__contains__, SEPARATORS):
        width = Counter(len(_cells(line, mark)) for line in body[-4 * _JUDGED :]).most_common(1)[0][0]
        if width == 1:
            continue
        if mark == "," and width == 2:
            words = [
                line for line in lines if "," not in line and not readings(line) and not is_missing(line)
            ]
            below = lines[lines.index(words[-1]) + 1 :] if 0 < len(words) <= len(body) else []
            if below and all(readings(line) or is_missing(line) for line in below):
                break  # under a header of one name, the commas are decimal
        return mark, width
    return "", 1


def _top(
    lines: list[str],
    filled: list[int],
    separator: str,
    rows: list[list[str]],
    width: int,
    numeric: list[int],
    wanted: list[str],
) -> tuple[int, list[str]]:
    """Return the table's first line, and its header if it has one."""
    start, header, keys = None, list[str](), {column_key(column) for column in wanted}
    worded = not all(key.isdecimal() for key in keys)
    places, counted = {str(k + 1) for k in range(width)}, [str(k) for k in range(width)]
    # A separator may end each row, and not the header.
    trailing = not any(row[-1].strip() for row in rows)
    for k, line in enumerate(lines[: filled[-1] + 1]):
        comment, cells = bool(COMMENT.match(line)), _cells(line.lstrip("#% "), separator)
        if trailing and len(cells) == width - 1:
            cells.append("")
        if len(cells) != width or not "".join(cells).strip():
            continue
        judged = [cells[c] for c in numeric or range(width) if c or cells[c].strip()]
        # A number that is no column's place can only be a name. A row of data may hold it too, 0 above all.
        named = not keys <= places and (cells == counted or not ("0" in keys or readings(cells[0])))
        if keys <= set(map(column_key, cells)) and (worded or (named and not header)):
            return k, cells
        if not comment and not header and _named_by_numbers(cells, rows):
            return k, cells
        is_value = _is_value if header else readings  # a first header may well say INF or 95%
        if judged and not any(is_value(cell) or is_missing(cell) for cell in judged):
            if not comment or start is None or start not in filled:  # NumPy writes the header as a comment
                start, header = k, cells
            continue
        present = [cell for cell in judged if not is_missing(cell)]
        if not comment and (header or (all(map(_is_value, present)) and (present or width == 1))):
            return k if start is None else start, header
    return filled[0] if start is None else start, header


def _is_value(cell: str) -> bool:
    return bool(readings(cell) or _BAD_VALUE.fullmatch(tidy(cell)))


def _named_by_numbers(cells: list[str], rows: list[list[str]]) -> bool:
    """Say whether a line is a header such as date,1,5,10, or the ,0,1 that pandas writes for an array."""
    if len(cells) < 2 or not all(re.search(r"\d", row[0]) for row in rows):
        return False
    if not cells[0].strip():
        return cells[1:] == [str(k) for k in range(len(cells) - 1)]
    return column_key(cells[0]) in _INDEXES and any(map(readings, cells[1:]))
