"""Times as seconds, from numbers, dates or clock readings."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, PolarsCells, RowError, shown, tidy
from ketlearn.io.numbers import Numbers, readings

_DAY = 86400.0
SECONDS = {
    name: seconds
    for names, seconds in {
        "fs fsec femtosecond": 1e-15,
        "ps psec picosec picosecond": 1e-12,
        "ns nsec nanosec nanosecond": 1e-9,
        "us usec \u03bcs \u03bcsec microsec microsecond": 1e-6,
        "ms msec millisec millisecond": 1e-3,
        "s sec second": 1.0,
        "min minute": 60.0,
        "h hr hour": 3600.0,
        "d day": _DAY,
    }.items()
    for word in names.split()
    for name in ([word, word + "s"] if len(word) > 1 and word[-1] != "s" else [word])
}
# A spreadsheet's date is a serial: days since 30 December 1899.
_SERIAL_1970, _SERIAL_2000, _SERIAL_2050 = 25569, 36526, 54789
_LONGEST_STEP = 0.05  # days, between the rows of a run
# A clock that passes 24:00 is dated from day zero of a spreadsheet's calendar, which is one of these.
_ZERO_1900, _ZERO_1904, _YEAR_1905 = (
    datetime(*day, tzinfo=UTC).timestamp() for day in [(1899, 12, 31), (1904, 1, 1), (1905, 1, 1)]
)
_NO_DATE = datetime(4, 1, 1)  # from which dateutil fills in what a text leaves out
_CLOCK = re.compile(r"(?i)(\d{1,3})(:\d\d(?::\d\d(?:[.,]\d+)?)?(?![\d.:]).{0,10})")
_NUMERIC_DATE = re.compile(r"(?<![\d:.])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
# Turn the first match of each in a date into a format for Polars. Only the day and the month are then left.
_FORMAT = [
    (r"\d\d?(?=:.*[AaPp][Mm])", "%I"),
    (r"(?<!%I:)(?<![\d:])\d\d?(?=:)", "%H"),
    (r":\d\d", ":%M"),
    (r"(?<=%M):\d\d(\.\d+)?", ":%S%.f"),
    (r"[AaPp][Mm]$", "%p"),
    (r"(?<=[fM ])[-+]\d\d:?\d\d$", "%z"),
    (r"\d{4}", "%Y"),
    (r"(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*", "%A"),
    (r"(?<!%)[A-Z][a-z]{2,}", "%B"),
]


class Times:
    """Reads a column of times, block after block. Its first cell says whether they are numbers.

    A date becomes seconds since 1970, and counts as UTC unless it has an offset. A clock reading alone
    becomes seconds since the first midnight. 01/02/2026 is refused unless a date in its block or before it
    shows whether the day comes first.

    Args:
        separator: The table's separator.
        unit: The seconds in 1 if the column's name gives that, and NaN if it gives an unknown unit.
        dates: Whether the column is known to hold dates, so that a number may be a spreadsheet's serial.
    """

    def __init__(self, separator: str, unit: float | None = None, *, dates: bool = False) -> None:
        self._numbers, self._unit, self._dates = Numbers("time", separator, signed=True), unit, dates
        self._kind = ""
        self._day_first: bool | None = None
        self._clock, self._days = 0.0, 0
        self._first: float | None = None  # a number that may be a serial, until another one settles it
        self.serials: bool | None = None if unit is None else False

    def __call__(self, cells: Cells) -> Reals:
        """Return the seconds of a block, of shape (cells,), or raise a `RowError` at a bad cell."""
        if not self._kind:
            first = tidy(cells[0])
            clock = _CLOCK.fullmatch(first) or re.match("1899-12-3|190[04]-01-", first)
            self._kind = "number" if readings(first) else "clock" if clock else "date"
        if self._kind == "number":
            return self._seconds(self._numbers(cells))
        stamps = self._by_polars(cells) if isinstance(cells, PolarsCells) else np.full(len(cells), np.nan)
        if len(rest := np.flatnonzero(np.isnan(stamps))):
            self._learn_order(cells.take(rest).texts)
            stamps[rest] = cells.map_at(rest, self._parse)
        if self._kind == "clock":
            days = self._days + np.cumsum(np.diff(stamps, prepend=self._clock) < -_DAY / 2)
            self._clock, self._days = stamps[-1], days[-1]
            stamps += days * _DAY
        return stamps

    def _seconds(self, values: Reals) -> Reals:
        if self.serials is None and self._dates:
            self.serials = bool(values.min() > _SERIAL_1970 and values.max() < _SERIAL_2050)
        elif self.serials is None or self._first is not None:
            self._judge_serials(values)
        if self.serials:
            return np.round((values - _SERIAL_1970) * _DAY, 3)
        if self._unit is None:  # Unix times of this century, in a smaller unit
            self._unit = next((u for u in (1e-3, 1e-6, 1e-9) if 1e9 < values[0] * u < 4e9), 1.0)
        if math.isnan(self._unit):
            raise RowError(0, "the unit of the time is not understood. Give one such as s, ms or min.")
        return values if self._unit == 1 else values * self._unit

    def _judge_serials(self, values: Reals) -> None:
        """Tell serials from seconds: they step by small fractions, which are whole seconds of a day."""
        first = values[0] if self._first is None else self._first
        if not _SERIAL_2000 < first < _SERIAL_2050:
            self.serials = False
            return
        steps = values[values != first][:32] - first
        seen = steps if len(steps) else np.array([first])
        decimals = next((k for k in range(9) if np.abs(seen - seen.round(k)).max() < 1e-10), 9)
        slack = _DAY * 10.0**-decimals + 0.002
        whole = decimals > 3 and np.abs(seen * _DAY - np.rint(seen * _DAY)).max() < slack
        short = bool(len(steps)) and abs(steps[0]) < _LONGEST_STEP
        serials = bool(whole and (short or decimals > 6))
        if (short and not serials) or self.serials not in (None, serials):
            raise RowError(
                0,
                f"times from {first:.12g} on are ambiguous: they may be seconds, or a spreadsheet's dates. "
                "Name the column time (s), or date.",
            )
        self.serials, self._first = serials, None if len(steps) else first

    def _by_polars(self, cells: Cells) -> Reals:
        """Parse the cells that have the format of the first, if `_parse` agrees on that. Others are NaN."""
        import polars as pl

        texts = "1970-01-01 " + cells.series if self._kind == "clock" else cells.series
        form = texts[0].replace("%", "")
        numeric = bool(_NUMERIC_DATE.search(form))
        self._learn_order([form])
        if re.search(r":\d\d,\d", form):
            texts, form = texts.str.replace(r"(:\d\d),", "$1."), re.sub(r"(:\d\d),", r"\1.", form)
        for pattern, code in _FORMAT:
            form = re.sub(pattern, code, form, count=1)
        for code in ["%d"] if "%B" in form else ["%d", "%m"] if numeric and self._day_first else ["%m", "%d"]:
            form = re.sub(r"\d+", code, form, count=1)
        with suppress(pl.exceptions.PolarsError, InputError):
            moments = texts.str.to_datetime(
                re.sub(r"\d\d", "%y", form), time_unit="us", strict=False, cache=False
            )
            stamps: Reals = moments.dt.epoch("us").to_numpy() / 1e6
            if abs(stamps[0] - self._parse(cells[0])) < 1e-5:
                doubtful = stamps < _ZERO_1900  # Polars takes 26 for a year
                if numeric and self._day_first is None:
                    doubtful |= moments.dt.day().ne_missing(moments.dt.month()).to_numpy()
                return np.where(doubtful, np.nan, stamps)
        return np.full(len(cells), np.nan)

    def _learn_order(self, texts: Sequence[str]) -> bool:
        """Learn from dots, or a number above 12, whether the day comes first. Say if no date is ambiguous."""
        dates = list(filter(None, map(_NUMERIC_DATE.search, texts)))
        for date in dates:
            if self._day_first is None and (date[2] == "." or max(int(date[1]), int(date[3])) > 12):
                self._day_first = int(date[3]) <= 12
        return self._day_first is not None or all(int(date[1]) == int(date[3]) for date in dates)

    def _parse(self, text: str) -> float:
        """Return the seconds of one cell. What dateutil would guess or refuse is first put as ISO 8601."""
        plain, days = re.sub(r"(?i)(utc|gmt)(?=[-+])|_", " ", tidy(text)), 0
        if serial := re.match(r"\d{5}\b", plain):
            plain, days = "1970-01-01" + plain[5:], int(serial[0]) - _SERIAL_1970
        elif self._kind == "clock" and (clock := _CLOCK.fullmatch(plain)):
            days, hour = divmod(int(clock[1]), 24)
            plain = f"1970-01-01 {hour:02}{clock[2]}"
        elif date := _NUMERIC_DATE.search(plain):
            if not self._learn_order([plain]):
                raise InputError(
                    f"the date {date[0]!r} is ambiguous: the day or the month may come first. "
                    "Write the year first, like 2026-01-31."
                )
            month, day = date.group(3, 1) if self._day_first else date.group(1, 3)
            year = date[4] if len(date[4]) > 2 else datetime.strptime(date[4], "%y").year
            plain = f"{year}-{month:0>2}-{day:0>2} {plain.replace(date[0], '').strip()}".strip()
        stamp = _timestamp(plain)
        if self._kind == "clock" and not _CLOCK.fullmatch(tidy(text)):
            zero = _ZERO_1900 if stamp < _ZERO_1904 else _ZERO_1904
            stamp = stamp - zero if stamp < _YEAR_1905 else math.nan
            stamp = stamp % _DAY if stamp < 0 else stamp
        if math.isnan(stamp):
            like = "13:45:10" if self._kind == "clock" else "2026-01-31 13:45:10"
            raise InputError(
                f"cannot read the time {shown(text)}. Write all times as seconds, or all like {like}."
            )
        return stamp + days * _DAY


def _timestamp(text: str) -> float:
    """Return the seconds since 1970 of a whole date, or NaN. A zone must be UTC, or be given as an offset."""
    with suppress(ValueError):  # which is fifty times quicker
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    from dateutil.parser import parse

    with suppress(ValueError, ArithmeticError):
        # Unless the year leads or the month is named, dateutil would guess the order.
        plain = re.search(r"(?i)^\D*\d{4}|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", text)
        whole = plain and len(re.findall(r"\d+|[A-Za-z]{3,}", text)) > 2
        moment = parse(
            text,
            default=_NO_DATE,
            tzinfos=lambda name, offset: UTC if not name and offset is None else offset,
        )
        if whole and moment.year != _NO_DATE.year and moment.tzinfo:
            return float(moment.timestamp())
    return math.nan
