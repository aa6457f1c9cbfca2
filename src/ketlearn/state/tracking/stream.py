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
from ketlearn.state.rows import Rows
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
    blocks: Iterable[Rows],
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
    if every is not None and (not isinstance(every, Integral) or every < 1):
        raise InputError(f"every is {every!r}. Give the number of updates between reports, 1 or more.")
    if checkpoint and checkpoint.tracker is not tracker:
        raise InputError("The checkpoint holds another tracker. Pass checkpoint.tracker.")
    ending = ending or Ending(tracker, checkpoint)
    gauge = None if target is None else tracker.gauge(target)

    def next_report(updates: int) -> int:
        stride = every or _stride(updates)
        return (updates // stride + 1) * stride

    def report(now: Tracker) -> Report:
        alarm = now.last_alarm > (now.updates - 1) // (every or 1) * (every or 1)
        return Report(now.rows, now.updates, now.shots, now.time, gauge and gauge(now), now.purity, alarm)

    reported, reported_at, saved_at, whole = 0, time.monotonic(), time.monotonic(), True
    try:
        for rows in _pieces(ending.whole_lines(blocks, live=live)):
            whole = False
            pauses = tracker.follow(rows, next_report)
            reports = [report(tracker) for _ in pauses if not every or tracker.updates % every == 0]
            if live and not every and (reports or time.monotonic() > reported_at + _LIVE_SECONDS):
                closed = tracker.settled(whole=False)
                if closed.updates > (reports[-1].updates if reports else reported):
                    reports.append(report(closed))
            if checkpoint:
                checkpoint.add(rows)
            whole = True
            if checkpoint and (live or time.monotonic() > saved_at + _LIVE_SECONDS):
                with suppress(FileInUse):  # on Windows. Only the last save must succeed
                    checkpoint.save()
                rest, saved_at = saved_at + _REST_SECONDS - time.monotonic(), time.monotonic()
                if rest > 0 and len(rows) < 100:
                    time.sleep(rest)  # rows gather meanwhile, and the disk is spared a write for each
            if reports:
                reported, reported_at = reports[-1].updates, time.monotonic()
            yield from reports
            if stop():
                break
        last = ending.finish()
    finally:
        # After a fault inside a piece, the tracker may be ahead of the marks. The last save then stands.
        if checkpoint and whole:
            checkpoint.save()
    if last.updates > reported:
        yield report(last)


def _stride(updates: int) -> int:
    """Return 1 up to 10 updates, 2 up to 30, 5 up to 50, 10 up to 100, 20 up to 300, and so on."""
    digits = str(updates)
    return max(int((2 if digits < "3" else 5 if digits < "5" else 10) * 10 ** (len(digits) - 2)), 1)


def _pieces(blocks: Iterable[Rows]) -> Iterator[Rows]:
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
