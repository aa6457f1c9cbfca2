"""Turn what a tracker knows into alarms that say when they came and why."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ketlearn.state.estimate import Estimate
from ketlearn.state.records import Records
from ketlearn.state.stamps import Stamps, as_written
from ketlearn.state.watch.alarms import Alarm
from ketlearn.state.watch.inquiry import Inquiry
from ketlearn.state.watch.threshold import Threshold

_CHECKS = 50  # the threshold is checked each time the run since the last alarm has grown by 1 part in this
_STAMPS = 4  # blocks whose times are kept, since an update may end a block after it began


class Sentry:
    """Looks at a tracker when it pauses. It reads only the tracker's totals and its `time`.

    Args:
        last_alarm: The update of the tracker's latest alarm so far, which is not told again.
        inquiry: What finds the cause of each alarm, if that is wanted.
        threshold: A level for the fidelity, and the function that gives the fidelity of a tracker.
        subject: What is tracked.
    """

    def __init__(
        self,
        last_alarm: int,
        inquiry: Inquiry | None,
        threshold: tuple[Threshold, Callable[[Any], Estimate]] | None,
        subject: str = "state",
    ) -> None:
        self._subject = subject
        self._told, self._inquiry, self._threshold = last_alarm, inquiry, threshold
        self._check = 0  # the update at which the threshold is next checked
        self._stamps: deque[Stamps] = deque(maxlen=_STAMPS)

    def note_times(self, rows: Records) -> None:
        """Keep how the times of these rows were written."""
        self._stamps.extendleft([stamps for stamps in rows.stamps if stamps not in self._stamps])

    def note(self, rows: Records) -> None:
        """Keep the rows that the tracker takes next."""
        self.note_times(rows)
        if self._inquiry and len(rows):
            self._inquiry.recent.add(replace(rows, stamps=()))

    def when(self, seconds: float | None) -> str | None:
        """Return a recent time as the file wrote it."""
        return as_written(self._stamps, seconds)

    def next_look(self, updates: int, latest: int) -> int:
        """Return the update after `updates` at which the tracker is to pause, which is `latest` at most."""
        due = [self._inquiry and self._inquiry.due, self._threshold and max(self._check, 1)]
        return max(min([latest, *(update for update in due if update)]), updates + 1)

    def look(self, now: Any, ahead: int = 0, *, check: bool = False, last: bool = False) -> list[Alarm]:
        """Return what there is to tell.

        Args:
            now: The tracker, with no open update.
            ahead: How many of the rows that were noted it has yet to take.
            check: Whether to check the threshold even if that is not due.
            last: Whether the input has ended, so that an open alarm gets the best cause there is.
        """
        said, inquiry, updates = [], self._inquiry, now.updates

        def alarm(kind: str, text: str, update: int = updates) -> Alarm:
            return Alarm(kind, update, now.time, self.when(now.time), text)

        if now.last_alarm > self._told:
            self._told, self._check = now.last_alarm, 0
            further = " further" * bool(inquiry and inquiry.waiting)
            moved = alarm("moved", f"the {self._subject} has moved{further}", self._told)
            said += [
                *(inquiry.open(moved, inquiry.recent.end - ahead, now.shots / updates) if inquiry else ()),
                moved,
            ]
        if inquiry and inquiry.due and (last or updates >= inquiry.due):
            said += inquiry.look(updates, inquiry.recent.end - ahead, last=last)
        if self._threshold and updates and (check or last or updates >= self._check):
            threshold, gauge = self._threshold
            self._check = updates + 1 + (updates - self._told) // _CHECKS
            said += [alarm(*crossed)] if (crossed := threshold.crossing(gauge(now))) else []
        return said
