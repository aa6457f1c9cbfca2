"""Run a tracker over a stream of rows, and report on it as they arrive."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from numpy.typing import ArrayLike

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import FileInUse
from ketlearn.state.estimate import Estimate, figures_json
from ketlearn.state.records import Records
from ketlearn.state.tracking.checkpoint import Checkpoint
from ketlearn.state.tracking.ending import Ending
from ketlearn.state.tracking.tracker import Tracker

_PIECE_SECONDS = 0.2  # of work between two chances to report, save or stop
_LIVE_SECONDS = 1.0  # between reports on a live input, and between checkpoints of any other
_REST_SECONDS = 0.05  # between checkpoints of a trickle


@dataclass(frozen=True)
class Report:
    """The tracker at one moment. `alarm` says whether it raised one since the report before."""

    rows: int
    updates: int
    shots: float
    time: float | None
    fidelity: Estimate | None
    purity: float
    alarm: bool

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON can carry them."""
        return vars(self) | figures_json({"fidelity": self.fidelity} if self.fidelity else {})


def track(
    tracker: Tracker,
    blocks: Iterable[Records],
    *,
    target: str | ArrayLike | None = None,
    every: int | None = None,
    live: bool = False,
    checkpoint: Checkpoint | None = None,
    stop: Callable[[], bool] = lambda: False,
    ending: Ending | None = None,
) -> Generator[Report, None, None]:
    """Feed blocks to a tracker, and yield a report after every `every` updates, and after the last.

    Without `every`, reports thin out as the run grows, and each alarm has its own. `live` input cannot be
    read again: it is also reported each second, and it is saved to the `checkpoint` before it is reported.
    The run ends early once `stop()` is true. A last line or basis that seems half written is held back: pass
    an `ending` of the same tracker and checkpoint to learn of that.
    """
    run = Run(tracker, target=target, every=every, live=live, checkpoint=checkpoint, ending=ending)
    yield from run.take(blocks, stop)
    yield from run.finish()


class Run:
    """What `track` does, in steps, so that several states can take turns. The arguments are its own."""

    def __init__(
        self,
        tracker: Tracker,
        *,
        target: str | ArrayLike | None = None,
        every: int | None = None,
        live: bool = False,
        checkpoint: Checkpoint | None = None,
        ending: Ending | None = None,
    ) -> None:
        if every is not None and (not isinstance(every, Integral) or every < 1):
            raise InputError(f"every is {every!r}. Give the number of updates between reports, 1 or more.")
        if checkpoint and checkpoint.tracker is not tracker:
            raise InputError("The checkpoint holds another tracker. Pass checkpoint.tracker.")
        self.tracker, self.ending = tracker, ending or Ending(tracker, checkpoint)
        self._every, self._live, self._checkpoint = every, live, checkpoint
        self._gauge = None if target is None else tracker.gauge(target)
        self._reported, self._reported_at, self._saved_at = 0, time.monotonic(), time.monotonic()

    def take(
        self, blocks: Iterable[Records], stop: Callable[[], bool] = lambda: False
    ) -> Generator[Report, None, None]:
        """Feed blocks, and yield the reports that fall due. A checkpoint needs all its input in one call."""
        checkpoint, whole = self._checkpoint, True
        try:
            for rows in _pieces(self.ending.whole_lines(blocks, live=self._live)):
                whole = False
                reports = self._follow(rows)
                if checkpoint:
                    checkpoint.add(rows)
                whole = True
                if checkpoint and (self._live or time.monotonic() > self._saved_at + _LIVE_SECONDS):
                    self._save(checkpoint, trickle=len(rows) < 100)
                if reports:
                    self._reported, self._reported_at = reports[-1].updates, time.monotonic()
                yield from reports
                if stop():
                    break
        finally:
            # After a fault inside a piece, the tracker may be ahead of the marks. The last save then stands.
            if checkpoint and whole:
                checkpoint.save()

    def finish(self) -> Iterator[Report]:
        """End the input, and yield the last report unless it has been given."""
        last = self.ending.finish()
        if self._checkpoint:
            self._checkpoint.save()
        if last.updates > self._reported:
            yield self._report(last)

    def _follow(self, rows: Records) -> list[Report]:
        tracker, every = self.tracker, self._every
        pauses = tracker.follow(rows, self._next_report)
        reports = [self._report(tracker) for _ in pauses if not every or tracker.updates % every == 0]
        if self._live and not every and (reports or time.monotonic() > self._reported_at + _LIVE_SECONDS):
            closed = tracker.settled(whole=False)
            if closed.updates > (reports[-1].updates if reports else self._reported):
                reports.append(self._report(closed))
        return reports

    def _save(self, checkpoint: Checkpoint, *, trickle: bool) -> None:
        with suppress(FileInUse):  # on Windows. Only the last save must succeed
            checkpoint.save()
        rest, self._saved_at = self._saved_at + _REST_SECONDS - time.monotonic(), time.monotonic()
        if rest > 0 and trickle:
            time.sleep(rest)  # rows gather meanwhile, and the disk is spared a write for each

    def _next_report(self, updates: int) -> int:
        stride = self._every or _stride(updates)
        return (updates // stride + 1) * stride

    def _report(self, now: Tracker) -> Report:
        every, gauge = self._every or 1, self._gauge
        alarm = now.last_alarm > (now.updates - 1) // every * every
        return Report(now.rows, now.updates, now.shots, now.time, gauge and gauge(now), now.purity, alarm)


def _stride(updates: int) -> int:
    """Return 1 up to 10 updates, 2 up to 30, 5 up to 50, 10 up to 100, 20 up to 300, and so on."""
    digits = str(updates)
    return max(int((2 if digits < "3" else 5 if digits < "5" else 10) * 10 ** (len(digits) - 2)), 1)


def _pieces(blocks: Iterable[Records]) -> Iterator[Records]:
    """Cut blocks into pieces that each take the caller a fraction of a second."""
    size = 256
    for rows in blocks:
        start = 0
        while start < len(rows):
            piece, began = rows[start : start + size], time.monotonic()
            yield piece
            start += len(piece)
            if time.monotonic() - began > _PIECE_SECONDS:
                size = max(size // 2, 256)
            elif len(piece) == size:
                size *= 2
