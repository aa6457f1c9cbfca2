"""Run a tracker over a stream of rows, and report on it as they arrive."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Generic

from numpy.typing import ArrayLike

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import FileInUse
from ketlearn.state.estimate import Estimate, figures_json
from ketlearn.state.records import Records
from ketlearn.state.summary import Summary
from ketlearn.state.tracking.base import AnyTracker
from ketlearn.state.tracking.checkpoint import Checkpoint
from ketlearn.state.tracking.ending import Ending
from ketlearn.state.tracking.entries import projector_rows, shot_rows
from ketlearn.state.tracking.tracker import Tracker
from ketlearn.state.watch.alarms import KEPT_ALARMS, Alarm, with_alarms
from ketlearn.state.watch.inquiry import Inquiry
from ketlearn.state.watch.sentry import Sentry
from ketlearn.state.watch.threshold import Threshold

_PIECE_SECONDS = 0.2  # of work between two chances to report, save or stop
_LIVE_SECONDS = 1.0  # between reports on a live input, and between checkpoints of any other
_REST_SECONDS = 0.05  # between checkpoints of a trickle


@dataclass(frozen=True)
class Report:
    """The tracker at one moment.

    Attributes:
        rows: The counts taken so far: one for each outcome that was listed.
        updates: The bases with their counts, single shots, or projectors.
        shots: The sum of all counts.
        time: Of the latest counts, in seconds, if they have one.
        fidelity: To the target, with its 95% band, if there is a target.
        purity: tr ρ².
        alarm: Whether an alarm was raised since the report before.
        when: The time as the file wrote it.
        messages: The alarms since the report before, the causes that were found, and any recovery.
    """

    rows: int
    updates: int
    shots: float
    time: float | None
    fidelity: Estimate | None
    purity: float
    alarm: bool
    when: str | None = None
    messages: tuple[Alarm, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON can carry them, with the band under "intervals"."""
        messages = {"messages": [message.to_json() for message in self.messages]}
        return vars(self) | messages | figures_json({"fidelity": self.fidelity} if self.fidelity else {})


def track(
    tracker: AnyTracker,
    blocks: Iterable[Records],
    *,
    target: str | ArrayLike | None = None,
    every: int | None = None,
    live: bool = False,
    checkpoint: Checkpoint[AnyTracker] | None = None,
    stop: Callable[[], bool] = lambda: False,
    ending: Ending[AnyTracker] | None = None,
    below: float | None = None,
    on_alarm: Callable[[Alarm], object] | None = None,
) -> Generator[Report, None, None]:
    """Feed blocks to a tracker, and report on it as they arrive.

    Args:
        tracker: The tracker, which is changed.
        blocks: From `read_rows` or `follow`.
        target: A state to report the fidelity to.
        every: The updates between reports. By default reports thin out as the run grows, and each alarm has
            its own.
        live: Whether the input cannot be read again. It is then also reported each second, and saved to the
            checkpoint before it is reported.
        checkpoint: Where to save the run as it goes. `tracker` must be its own.
        stop: The run ends early once this returns true.
        ending: One of the same tracker and checkpoint, whose `notes` will say if a last line or basis was
            held back as half written.
        below: Raise an alarm when the whole band of the fidelity falls under this level.
        on_alarm: Is called with each `Alarm`, such as to notify someone.

    Yields:
        The reports, and one after the last update.

    Raises:
        InputError: At rows that the tracker refuses, or if `below` has no target or no band.
    """
    watch = Watch(
        tracker,
        target=target,
        below=below,
        on_alarm=on_alarm,
        every=every,
        live=live,
        checkpoint=checkpoint,
        ending=ending,
    )
    yield from watch.take(blocks, stop)
    yield from watch.finish()


class Watch(Generic[AnyTracker]):
    """A tracker whose alarms say when they came and what moved. `track` is this, run over a whole input.

    Args:
        tracker: As for `track`.
        target: As for `track`.
        below: As for `track`.
        on_alarm: As for `track`.
        every: As for `track`.
        live: As for `track`.
        checkpoint: As for `track`.
        ending: As for `track`.
        prompt: Whether each message has a report of its own even under `every`.

    Attributes:
        tracker: The tracker, to ask for the state now.
        alarms: The latest 1,000 messages.

    Raises:
        InputError: If `every` is not 1 or more, the checkpoint is another tracker's, or `below` has no target
            or no band.

    >>> watch = Watch(Tracker(1))
    >>> for x, y in 9 * [(950, 500)] + 3 * [(814, 823)]:
    ...     for basis, zeros in zip("XYZ", (x, y, 500)):
    ...         _ = watch.update(basis, [zeros, 1000 - zeros])
    >>> print(watch.alarms[-1])
    Cause of the alarm at update 28: qubit 0 turned 0.80 rad about Z
    """

    def __init__(
        self,
        tracker: AnyTracker,
        *,
        target: str | ArrayLike | None = None,
        below: float | None = None,
        on_alarm: Callable[[Alarm], object] | None = None,
        every: int | None = None,
        live: bool = False,
        checkpoint: Checkpoint[AnyTracker] | None = None,
        ending: Ending[AnyTracker] | None = None,
        prompt: bool = False,
    ) -> None:
        if every is not None and (not isinstance(every, Integral) or every < 1):
            raise InputError(f"every is {every!r}. Give the number of updates between reports, 1 or more.")
        if checkpoint and checkpoint.tracker is not tracker:
            raise InputError("The checkpoint holds another tracker. Pass checkpoint.tracker.")
        if below is not None and (target is None or tracker.method != "auto"):
            raise InputError("below needs a target, and the bands of the method auto. Give both.")
        self.tracker, self.ending = tracker, ending or Ending(tracker, checkpoint)
        self.alarms: deque[Alarm] = deque(maxlen=KEPT_ALARMS)
        self._every, self._live, self._checkpoint, self._on_alarm = every, live, checkpoint, on_alarm
        self._target, self._prompt = target, prompt or not every
        self._gauge = gauge = None if target is None else tracker.gauge(target)
        self._sentry = Sentry(
            tracker.settled(whole=False).last_alarm,
            Inquiry(tracker.readout) if isinstance(tracker, Tracker) and tracker.method == "auto" else None,
            (Threshold(below), gauge) if gauge and below is not None else None,
            tracker.subject,
        )
        self._untold: list[Alarm] = []  # to the callback
        self._unreported: list[Alarm] = []
        self._reported, self._reported_at, self._saved_at = 0, time.monotonic(), time.monotonic()

    @property
    def when(self) -> str | None:
        """The time of the latest counts as the file wrote it, if it has times."""
        return self._sentry.when(self.ending.tracker.time)

    def __str__(self) -> str:
        return str(self.summary())

    def summary(self) -> Summary:
        """Return the tracker's summary with the fidelity to the target, and when and what moved."""
        summary: Summary = self.ending.tracker.summary(self._target)
        return replace(summary, statements=with_alarms(summary.statements, self.alarms))

    def update(
        self: "Watch[Tracker]",
        basis: str,
        counts: Mapping[Any, float] | ArrayLike,
        *,
        time: float | None = None,
    ) -> list[Alarm]:
        """Take the counts of one basis, or one shot.

        Args:
            basis: As for `Tracker.update`.
            counts: As for `Tracker.update`.
            time: As for `Tracker.update`.

        Returns:
            The messages that they brought, which `on_alarm` has had too.

        Raises:
            InputError: If the tracker refuses them.
        """
        self.tracker.update(basis, counts, time=time)
        return self._after(shot_rows(basis, counts, time))

    def update_projector(
        self: "Watch[Tracker]", projector: str | ArrayLike, count: float, **details: Any
    ) -> list[Alarm]:
        """Take the count of one projector.

        Args:
            projector: As for `Tracker.update_projector`.
            count: As for `Tracker.update_projector`.
            **details: Its `exposure`, `accidentals`, `time` and `circular`.

        Returns:
            The messages that it brought, which `on_alarm` has had too.

        Raises:
            InputError: If the tracker refuses it.
        """
        self.tracker.update_projector(projector, count, **details)
        amounts = count, details.get("exposure", 1), details.get("accidentals", 0)
        return self._after(projector_rows(projector, amounts, None, details.get("circular", "+i")))

    def take(
        self, blocks: Iterable[Records], stop: Callable[[], bool] = lambda: False
    ) -> Generator[Report, None, None]:
        """Feed blocks. A checkpoint needs all its input in one call.

        Args:
            blocks: As for `track`.
            stop: As for `track`.

        Yields:
            The reports that fall due.

        Raises:
            InputError: At rows that the tracker refuses.
        """
        checkpoint, whole = self._checkpoint, True
        try:
            for rows in _pieces(self.ending.whole_lines(self._timed(blocks), live=self._live)):
                whole = False
                reports = self._follow(rows)
                if checkpoint:
                    checkpoint.add(rows)
                whole = True
                if checkpoint and (self._live or time.monotonic() > self._saved_at + _LIVE_SECONDS):
                    self._save(checkpoint, trickle=len(rows) < 100)
                self._tell()
                yield from reports
                if stop():
                    break
        finally:
            # After a fault inside a piece, the tracker may be ahead of the marks. The last save then stands.
            if checkpoint and whole:
                checkpoint.save()

    def latest(self) -> list[Report]:
        """Return a report of the last whole update, unless it has had one or `every` is set."""
        reports = self._latest()
        self._tell()
        return reports

    def _latest(self) -> list[Report]:
        closed = self.tracker.settled(whole=False)
        if self._every or closed.updates <= self._reported:
            return []
        self._look(closed, self.tracker.rows - closed.rows, check=True)
        return [self._report(closed)]

    def finish(self) -> Iterator[Report]:
        """End the input. An alarm that still waits for its cause gets the best there is.

        Yields:
            The last report, unless it has been given.
        """
        rows = self.tracker.rows
        last = self.ending.finish()
        if self._checkpoint:
            self._checkpoint.save()
        self._look(last, max(rows - last.rows, 0), last=True)
        self._tell()
        if last.updates > self._reported or self._unreported:
            yield self._report(last)

    def _timed(self, blocks: Iterable[Records]) -> Iterator[Records]:
        """Note the times of rows that are held back too, as a last line may count in the end."""
        for rows in blocks:
            self._sentry.note_times(rows)
            yield rows

    def _after(self, rows: Records) -> list[Alarm]:
        self._sentry.note(rows)
        self._look(self.tracker, 0)
        said, self._unreported = self._unreported, []
        self._tell()
        return said

    def _follow(self, rows: Records) -> list[Report]:
        tracker, reports, end = self.tracker, [], self.tracker.rows + len(rows)
        self._sentry.note(rows)
        for _ in tracker.follow(rows, lambda done: self._sentry.next_look(done, self._next_report(done))):
            self._look(tracker, end - tracker.rows)
            due = self._next_report(tracker.updates - 1) == tracker.updates
            if due or (self._unreported and self._prompt):
                reports.append(self._report(tracker))
        if self._live and (reports or time.monotonic() > self._reported_at + _LIVE_SECONDS):
            reports += self._latest()
        return reports

    def _look(self, now: AnyTracker, ahead: int, **how: bool) -> None:
        said = self._sentry.look(now, ahead, **how)
        for waiting in (self.alarms, self._untold, self._unreported):
            waiting.extend(said)

    def _tell(self) -> None:
        untold, self._untold = self._untold, []
        if self._on_alarm:
            for alarm in untold:
                self._on_alarm(alarm)

    def _save(self, checkpoint: Checkpoint[AnyTracker], *, trickle: bool) -> None:
        with suppress(FileInUse):  # on Windows. Only the last save must succeed
            checkpoint.save()
        rest, self._saved_at = self._saved_at + _REST_SECONDS - time.monotonic(), time.monotonic()
        if rest > 0 and trickle:
            time.sleep(rest)  # rows gather meanwhile, and the disk is spared a write for each

    def _next_report(self, updates: int) -> int:
        stride = self._every or _stride(updates)
        return (updates // stride + 1) * stride

    def _report(self, now: AnyTracker) -> Report:
        messages, self._unreported = tuple(self._unreported), []
        self._reported, self._reported_at = now.updates, time.monotonic()
        totals, raised = (now.rows, now.updates, now.shots, now.time), any(each.raised for each in messages)
        fidelity = self._gauge and self._gauge(now)
        return Report(*totals, fidelity, now.purity, raised, self._sentry.when(now.time), messages)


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
