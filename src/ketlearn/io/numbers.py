"""Numbers as people write them: with a decimal point or comma, grouped digits, or an imaginary part."""

import cmath
import math
import re
from collections.abc import Sequence

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, RowError, refuse, shown, tidy

_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '\u2019_]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER.items()
}
_PLAIN = {mark: str.maketrans(mark, ".", f"{other} '\u2019_") for mark, other in _OTHER.items()}
_MISSING = frozenset(["", ".", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"])
_COMPLEX = re.compile(r"(?i)\(?[-+]?[\d.][-+\d.,e]*\*?(i|j|im)\)?")
# Meant as a value, though it cannot be read as one.
_BAD_VALUE = re.compile(
    r"(?i)([~≈<>]|about|approx\.?|ca\.?) ?-?[\d.,]+|\([\d.,]+\)|#?[A-Z/0]+!|#?NAME\?"
    r"|[-+]?(inf(inity)?|[$€£] ?[-+]?[\d.,]+|[\d.,]+( ?[-%$€£]| [a-zμ°]{1,3}))"
)


def is_missing(cell: str) -> bool:
    """Say whether a cell is one of the usual spellings of no value."""
    return tidy(cell).lower() in _MISSING


def is_number(cell: str) -> bool:
    """Say whether a cell is a real or a complex number, under either decimal mark."""
    return bool(readings(cell) or _COMPLEX.fullmatch(tidy(cell)))


def is_value(cell: str) -> bool:
    """Say whether a cell is a number or was meant as one, like "$5" or "#DIV/0!", and so is no name."""
    return is_number(cell) or bool(_BAD_VALUE.fullmatch(tidy(cell)))


def readings(text: str) -> dict[str, float]:
    """Return the value of a number under each decimal mark that can explain it.

    >>> readings("1,234"), readings("0,234"), readings("n/a")
    ({'.': 1234.0, ',': 1.234}, {',': 0.234}, {})
    """
    text = tidy(text)
    if text.isdigit() and text.isascii():
        return dict.fromkeys(_NUMBER, float(text))
    return {
        mark: float(text.translate(_PLAIN[mark]))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


def numbers_rows(cells: Sequence[str]) -> bool:
    """Say whether a column counts up as a data frame's index does, if with a few gaps or fresh starts.

    >>> numbers_rows(["0", "1", "2", "4", "5", "6"]), numbers_rows(["1", "1", "2", "2", "3", "3"])
    (True, False)
    """
    if len(cells) < 2 or not all(re.fullmatch(r"\s*[0-9]{1,15}\s*", cell) for cell in cells):
        return False
    steps = np.diff([int(cell) for cell in cells])
    return bool(steps.all() and (steps == 1).mean() >= 0.8)


class Numbers:
    """Reads a column of finite numbers, block after block, and learns its decimal mark on the way.

    The first number that only one mark explains, such as 0,5 or 1,234.5, settles it. Until then 1.234 and
    1,234 could each be a fraction or over a thousand:

    - Between commas, a point is decimal. A quoted 1,234 is over a thousand if `whole`, and otherwise refused.
    - Between other separators, the mark is decimal unless `whole`, or unless another value reaches 100. Then
      it is refused.

    A later number that contradicts what was assumed is refused too.

    Args:
        what: What messages call a cell.
        separator: The table's separator.
        whole: Whether the numbers are usually whole, as counts are.
        signed: Whether they may be negative.
        empty: The value of an empty cell, if one is allowed.
        missing: Whether cells such as NA become NaN.
        percent: Whether 26.3% is allowed, as 0.263.
    """

    def __init__(
        self,
        what: str,
        separator: str,
        *,
        whole: bool = False,
        signed: bool = False,
        empty: float | None = None,
        missing: bool = False,
        percent: bool = False,
    ) -> None:
        self._what, self._whole, self._signed, self._empty = what, whole, signed, empty
        self._separator, self._missing, self._percent = separator, missing, percent
        self._mark = "." if separator == "," else ""
        self._settled = False
        self._assumed: set[str] = set()  # the marks that were taken as decimal before any was settled
        self.saw_empty = self.saw_percent = self._saw_large = False

    def __call__(self, cells: Cells) -> Reals:
        """Return the values of a block, of shape (cells,), or raise a `RowError` at a cell that has none."""
        earlier, values = self.saw_percent, self._read(cells)
        if self.saw_percent:
            marked = cells.matches("%")
            large = ((np.abs(values) > 1) & ~marked) | self._saw_large
            mixed = np.logical_or.accumulate(marked | earlier) & np.logical_or.accumulate(large)
            if mixed.any():
                self.saw_percent, row = earlier, int(mixed.argmax())  # the rows before it are read again
                raise RowError(
                    row,
                    f"the {self._what} {shown(cells[row])} is ambiguous, since only some of its column "
                    "have a %. Give it to all or none.",
                )
        elif self._percent and not self._saw_large:
            self._saw_large = bool((np.abs(values) > 1).any())
        return values

    def _read(self, cells: Cells) -> Reals:
        values = cells.decimals(self._mark)
        if not self._settled and np.isnan(values.max()) and self._settle(cells):
            values = cells.decimals(self._mark)
        if len(odd := np.flatnonzero(np.isnan(values) if self._signed else ~(values >= 0))):
            values[odd] = cells.map_at(odd, self._parse)
            if not self._settled:
                self._check_marks(cells, values)
        return values

    def _settle(self, cells: Cells) -> bool:
        """Take the decimal mark from the first number that only one mark explains, and say if one does."""
        for row in np.flatnonzero(cells.matches("[.,]")).tolist():
            if len(marks := readings(cells[row].rstrip("% "))) == 1:
                if self._assumed - set(marks):
                    raise RowError(
                        row,
                        f"the {self._what} {shown(cells[row])} shows that a mark in an earlier one was "
                        "misread. Leave the thousands marks out.",
                    )
                (self._mark,), self._settled = marks, True
                break
        return self._settled

    def _parse(self, text: str) -> float:
        if self._missing and is_missing(text):
            return math.nan
        if not text.strip():
            if self._empty is None:
                raise InputError(f"the {self._what} is empty. Give a number, or remove the row.")
            self.saw_empty = True
            return self._empty
        percent = self._percent and text.rstrip().endswith("%")
        values = readings(text.rstrip().removesuffix("%") if percent else text)
        # With no mark known, the one in the cell counts as decimal until `_check_marks` objects.
        mark = self._mark or ("," if "," in text else ".")
        if self._separator == "," and "," not in text:
            mark = "."
        value = values.get(mark, next(iter(values.values()), math.nan))
        if not math.isfinite(value):
            raise InputError(
                f"the {self._what} {shown(text)} is not a finite number. Correct it, or remove the row."
            )
        if value < 0 and not self._signed:
            raise InputError(f"the {self._what} {shown(text)} is negative. Give zero or more.")
        self.saw_percent |= percent
        return value / 100 if percent else value

    def _check_marks(self, cells: Cells, values: Reals) -> None:
        """Refuse 1.234 or 1,234 where nothing shows which is meant, and either could be."""
        marks = "," if self._separator == "," else ".,"
        found = {mark: cells.matches(f"[{mark}]") & ~np.isnan(values) for mark in marks}
        doubtful = np.logical_or.reduce(list(found.values()))
        if self._separator == "," and self._whole and not self.saw_percent:
            self._assumed |= {"."} if doubtful.any() else set()
        elif self.saw_percent or (
            not self._whole and self._separator != "," and not (np.abs(values[~doubtful]) >= 100).any()
        ):
            self._assumed |= {mark for mark in marks if found[mark].any()}
        else:
            refuse(
                doubtful,
                lambda row: (
                    f"the {self._what} {shown(cells[row])} is ambiguous: its mark may be decimal, or may "
                    "group thousands. Leave the thousands mark out, or write a fourth decimal."
                ),
            )


def parse_complex(text: str, what: str = "entry") -> complex:
    """Read a finite number that may have an imaginary part, written with i or j.

    >>> parse_complex("(0.5 + 0.25j)"), parse_complex("-0,5i")
    ((0.5+0.25j), -0.5j)
    """
    plain = re.sub(r"\*?(im|i)\b", "j", re.sub(r"\s*([-+*ij()])\s*", r"\1", tidy(text).lower()))
    try:
        value = complex(plain.replace(",", "."))
    except ValueError:
        value = complex(math.nan)
    if not cmath.isfinite(value):
        raise InputError(f"the {what} {shown(text)} is not a finite number. Write it like 0.5 or 0.5+0.1j.")
    return value
