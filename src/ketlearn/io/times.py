"""Times as seconds, from numbers, dates or clock readings."""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, RowError, shown, tidy
from ketlearn.io.numbers import Numbers, readings
from ketlearn.io.spans import ByteCells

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
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = re.compile(
    r"(?<![\d:])(?P<hour>\d{1,3}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?(?![\d.:])",
    re.IGNORECASE,
)
_NUMERIC_DATE = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")


class Times:
    """Reads a column of times, block after block. Its first cell says whether they are numbers.

    A date becomes seconds since 1970, and counts as UTC unless it has an offset. A clock reading alone
    becomes seconds since the first midnight. `unit` is the seconds in 1, if the column's name gives it, and
    NaN if the name gives a unit that is not understood. `dates` says that the column is known to hold dates.
    """

    def __init__(self, separator: str, unit: float | None = None, *, dates: bool = False) -> None:
        self._numbers, self._unit, self._dates = Numbers("time", separator, signed=True), unit, dates
        self._kind = ""
        self._day_first: bool | None = None
        self._clock, self._days = 0.0, 0
        self._first: float | None = None  # a number that may be a serial, until another one settles it
        self.serials: bool | None = None if unit is None else False

    def __call__(self, cells: Cells) -> Reals:
        if not self._kind:
            first = tidy(cells[0])
            clock = _CLOCK.fullmatch(first) or re.match("1899-12-3|190[04]-01-", first)
            self._kind = "number" if readings(first) else "clock" if clock else "date"
        if self._kind == "number":
            return self._seconds(self._numbers(cells))
        stamps = self._by_minute(cells) if isinstance(cells, ByteCells) else None
        if stamps is None:
            self._learn_order(cells.distinct()[0])
            stamps = cells.map(self._parse, float)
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

    def _by_minute(self, cells: ByteCells) -> Reals | None:
        """Parse each minute once and add the seconds, if they lie at the same place in every cell."""
        start, end = cells.spans[0]
        clock = _CLOCK.search(cells.raw[start:end].decode("latin-1"))
        if not clock or not clock["second"]:
            return None
        starts, ends = cells.spans.T
        before, after = clock.start("second"), len(clock.string) - clock.end("second")
        if (ends - starts).min() < before + 2 + after:
            return None
        head, middle, tail = (
            ByteCells(cells.raw, np.stack(span, axis=1))
            for span in [(starts, starts + before), (starts + before, ends - after), (ends - after, ends)]
        )
        seconds = middle.decimals(".")
        plain = (cells.data[[starts + before, ends - after - 1]] >= ord("0")).all(axis=0) & (seconds < 61)
        if not cells.raw.isascii() or not plain.all():
            return None
        (minutes, codes), zones = head.distinct(), tail.distinct()[0]
        if len(zones) > 1 or not all(minute.endswith(":") for minute in minutes):
            return None
        texts = [f"{minute}00{zones[0]}" for minute in minutes]
        self._learn_order(texts)
        try:
            return np.asarray(np.array([self._parse(text) for text in texts])[codes] + seconds)
        except InputError:
            return None

    def _learn_order(self, texts: list[str]) -> None:
        for text in texts if self._day_first is None else ():
            date = _NUMERIC_DATE.match(text.strip())
            if not date:
                return
            if date[2] == "." or max(int(date[1]), int(date[3])) > 12:
                self._day_first = int(date[3]) <= 12
                return

    def _parse(self, text: str) -> float:
        plain = tidy(text)
        clock = _CLOCK.search(plain)
        date = f"{plain[: clock.start()]} {plain[clock.end() :]}" if clock else plain
        try:
            bare = self._kind == "clock" and clock and date == " "
            midnight = 0.0 if bare else _midnight(date, self._day_first)
            if self._kind == "clock" and not bare:
                if midnight >= _YEAR_1905:
                    raise ValueError
                midnight = max(midnight - (_ZERO_1900 if midnight < _ZERO_1904 else _ZERO_1904), 0)
            if not clock:
                return midnight
            hour, minute = int(clock["hour"]), int(clock["minute"])
            second = float((clock["second"] or "0").replace(",", "."))
            if minute > 59 or second >= 61 or hour > (12 if clock["half"] else 999 if bare else 24):
                raise ValueError
        except InputError:
            raise
        except (ValueError, OverflowError):
            like = "13:45:10" if self._kind == "clock" else "2026-01-31 13:45:10"
            raise InputError(
                f"cannot read the time {shown(text)}. Write all times as seconds, or all like {like}."
            ) from None
        if clock["half"]:
            hour = hour % 12 + 12 * (clock["half"].lower() == "pm")
        if clock["sign"]:
            minute -= int(clock["sign"] + "1") * (60 * int(clock["hours"]) + int(clock["minutes"] or 0))
        return midnight + 60 * (60 * hour + minute) + second


@lru_cache(256)
def _midnight(text: str, day_first: bool | None) -> float:
    text = text.lower().strip(" t_,")
    if re.fullmatch(r"\d{5}", text):
        return (int(text) - _SERIAL_1970) * _DAY
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    names = [
        word[:3]
        for word in re.findall(r"[a-z]{3,}", text)
        if not re.match("mon|tue|wed|thu|fri|sat|sun", word)
    ]
    if names:
        (name,), (day, year) = names, numbers[::-1] if text[:4].isdigit() else numbers
        month = _MONTHS.index(name) + 1
    elif re.fullmatch(r"\d{4}([./-])\d\d?\1\d\d?", text):
        year, month, day = numbers
    elif _NUMERIC_DATE.fullmatch(text):
        day, month, year = numbers
        if day_first is None and day != month:
            raise InputError(
                f"the date {text!r} is ambiguous: the day or the month may come first. "
                "Write the year first, like 2026-01-31."
            )
        day, month = (day, month) if day_first else (month, day)
    else:
        stamp = datetime.fromisoformat(text.upper())
        return stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp()
    return datetime(year + 2000 * (year < 100), month, day, tzinfo=UTC).timestamp()
