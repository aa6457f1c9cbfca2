"""An axis of time that reads as the file's own column does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import ScalarFormatter

from ketlearn.core.arrays import Reals
from ketlearn.core.wording import printable
from ketlearn.io.numbers import readings

dates: Any = matplotlib.dates  # which has no annotations

_DAY = 86400.0
_CLOCK = re.compile(r"(?i)(?<![\d:])(\d{1,3}):(\d\d)(?::[\d.,]+)?\s*([ap]m)?")
_UNDATED = 1e8  # seconds. A clock with no date counts from its first midnight, and a date from 1970


@dataclass(frozen=True)
class TimeAxis:
    """Places a time of t seconds at (t + shift) * scale. With a `calendar`, those are Matplotlib's days."""

    shift: float
    scale: float
    label: str
    calendar: str = ""  # "dates", or "clock" for times of day alone

    def places(self, seconds: Sequence[float | None]) -> Reals:
        """Return the place of each time."""
        return np.asarray((np.array(seconds, float) + self.shift) * self.scale)

    def dress(self, axes: Axes, *, label: bool = True) -> None:
        """Give axes their ticks, and the `label`."""
        axes.set_xlabel(self.label * label)
        if not self.calendar:
            axes.xaxis.set_major_formatter(ScalarFormatter(useOffset=False))
            return
        locator = dates.AutoDateLocator(UTC, minticks=3, maxticks=9)
        axes.xaxis.set_major_locator(locator)
        span = np.ptp(axes.get_xlim()) * _DAY
        pattern = "%H:%M:%S.%f" if span < 5 else "%H:%M:%S" if span < 300 else "%H:%M"
        by_date = self.calendar == "dates" and span > 6 * 3600
        concise = dates.ConciseDateFormatter(locator, UTC, show_offset=False)
        axes.xaxis.set_major_formatter(concise if by_date else dates.DateFormatter(pattern, UTC))


def time_axis(moments: Sequence[tuple[float | None, str | None]]) -> TimeAxis | None:
    """Return the axis for some times in order, each as seconds and as written. None if they span nothing."""
    first, last = moments[0][0], moments[-1][0]
    if first is None or last is None or not last > first:
        return None
    written = [(seconds, when) for seconds, when in moments if seconds is not None and when]
    start, when = written[0] if written else (first, f"{first:.13g}")
    if not readings(when):
        # Seconds are in UTC, and the file's own clock is some quarters of an hour from that.
        zone = 0.0
        if clock := _CLOCK.search(when):
            hour = int(clock[1]) % 12 + 12 * (clock[3].lower() == "pm") if clock[3] else int(clock[1])
            ahead = 900 * round((3600 * hour + 60 * int(clock[2]) - start) / 900)
            zone = (ahead + 10.5 * 3600) % _DAY - 10.5 * 3600
        shift = zone + _DAY * float(dates.date2num(np.datetime64(0, "s")))
        label = printable(f"Time, from {when}")
        return TimeAxis(shift, 1 / _DAY, label, "dates" if start > _UNDATED else "clock")
    scale = 1.0  # the file's unit, of which a second is so many
    if written and written[-1][0] > start and (end := readings(written[-1][1])):
        scale = (min(end.values()) - min(readings(when).values())) / (written[-1][0] - start)
        scale = scale if scale > 0 else 1.0
    if abs(first) > 100 * (last - first):  # such as seconds since 1970
        return TimeAxis(-start, scale, f"Time since {when}")
    return TimeAxis(0.0, scale, "Time")
