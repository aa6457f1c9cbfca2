"""The reports of a tracking run, kept in bounded memory for a plot."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby

from numpy.typing import ArrayLike

from ketlearn.state.tracking import Report
from ketlearn.state.tracking.base import BaseTracker
from ketlearn.state.watch.alarms import KEPT_ALARMS, Alarm

_MOST = 4000
_RUNS = 400  # what thinning leaves at most, with up to five reports in each


class History:
    """Keeps at most 4,000 reports, however many are added.

    Past that, each stretch of the run keeps its extremes of fidelity and purity and its first alarm, so that
    a brief dip is still seen.

    Args:
        reports: Those to start with.

    Attributes:
        added: How many reports it has been given.
        alarms: The latest 1,000 messages of those reports.
    """

    def __init__(self, reports: Iterable[Report] = ()) -> None:
        self.added = 0
        self._kept: list[tuple[int, Report]] = []
        self.alarms: deque[Alarm] = deque(maxlen=KEPT_ALARMS)
        for report in reports:
            self.add(report)
        if isinstance(reports, History):  # which may have thinned out reports with messages
            self.alarms = reports.alarms.copy()

    def __iter__(self) -> Iterator[Report]:
        return (report for _, report in self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, report: Report) -> None:
        """Keep the next report of a run.

        Args:
            report: As `state.track` yields it.
        """
        if len(self._kept) == _MOST:
            self._thin()
        self._kept.append((self.added, report))
        self.alarms.extend(report.messages)
        self.added += 1

    def record(self, tracker: BaseTracker, target: str | ArrayLike | None = None) -> None:
        """Keep a report of a tracker as it is now, if it has had an update since the last one.

        Args:
            tracker: The tracker.
            target: A state, or a gate, to keep the fidelity to.
        """
        before = self._kept[-1][1].updates if self._kept else max(tracker.updates - 1, 0)
        if tracker.updates > before:
            now = {name: getattr(tracker, name) for name in ("rows", "updates", "shots", "time", "purity")}
            fidelity = None if target is None else tracker.fidelity(target)
            self.add(Report(**now, fidelity=fidelity, alarm=tracker.last_alarm > before))

    def _thin(self) -> None:
        # Lengths are powers of two, so that each stretch is a union of earlier ones.
        length = 1 << (self.added // _RUNS).bit_length()
        kept = dict(self._kept[:1])
        for _, group in groupby(self._kept, lambda entry: entry[0] // length):
            run = list(group)
            for figure in (_fidelity, _purity):
                kept.update([min(run, key=figure), max(run, key=figure)])
            kept.update([entry for entry in run if entry[1].alarm][:1])
        self._kept = sorted(kept.items())


def _fidelity(entry: tuple[int, Report]) -> float:
    return entry[1].fidelity.value if entry[1].fidelity else 0


def _purity(entry: tuple[int, Report]) -> float:
    return entry[1].purity
