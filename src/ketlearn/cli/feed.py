"""The blocks of rows that `state track` waits for."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator

from ketlearn.core import progress
from ketlearn.core.errors import UnfinishedLine
from ketlearn.state.records import Records

_TICK_SECONDS = 0.5


class Feed:
    """The blocks of the input. Ctrl-C breaks in only while we wait for one, when the tracker is at rest.

    At that time alone, another thread calls `idle` about twice a second.
    """

    def __init__(self, blocks: Iterable[Records], idle: Callable[[], None] | None = None) -> None:
        self._busy, self._closed = threading.Lock(), threading.Event()
        self._busy.acquire()
        if idle:
            threading.Thread(target=self._idle, args=(idle,), daemon=True).start()
        self.signal, self._blocks, self._waiting = 0, iter(blocks), False
        self._handlers = {kind: signal.signal(kind, self._catch) for kind in (signal.SIGINT, signal.SIGTERM)}
        if sys.platform != "win32":
            # Python sleeps through a signal that lands just as a read begins, until another wakes it.
            self._handlers[signal.SIGALRM] = signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)

    def __iter__(self) -> Iterator[Records]:
        while True:
            self._busy.release()
            try:
                self._waiting = True
                if self.signal:
                    raise KeyboardInterrupt
                rows = next(self._blocks, None)
            finally:
                self._waiting = False
                self._busy.acquire()
            if rows is None:
                return
            yield rows

    def close(self) -> None:
        """Stop idling, and give the signals back."""
        self._closed.set()
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_REAL, 0)
        for kind, handler in self._handlers.items():
            signal.signal(kind, handler)

    def _idle(self, idle: Callable[[], None]) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            if self._busy.acquire(blocking=False):
                try:
                    idle()
                finally:
                    self._busy.release()

    def _catch(self, kind: int, _: object) -> None:
        self.signal = kind
        if self._waiting:
            self._waiting = False
            raise KeyboardInterrupt


class Position:
    """How far a file has been read: its `rows` so far, and the `share` of its bytes, or 0 for a pipe."""

    def __init__(self) -> None:
        self.rows, self.share = 0, 0.0

    def of(self, blocks: Iterator[Records]) -> Iterator[Records]:
        """Pass on the blocks of a reader, and listen to its progress."""
        while True:
            with progress.listening(self):
                rows = next(blocks, None)
            if rows is None:
                return
            self.rows += len(rows)
            yield rows

    def advance(self, done: float, total: float) -> None:
        """Note the bytes that have been read."""
        self.share = min(done / total, 1.0)

    def begin(self, stage: str) -> None:
        """A reader has one stage."""

    def converge(self, gap: float, goal: float) -> None:
        """A reader has no optimiser."""


def whole_labels(blocks: Iterable[Records]) -> Iterator[Records]:
    """Pass blocks on, but for a last line with no line end whose label may be the start of another."""
    labels: set[str] = set()
    for rows in blocks:
        if label := rows.label:
            if rows.unfinished and any(other != label and other.startswith(label) for other in labels):
                raise UnfinishedLine(f"its label {label!r} may be cut short")
            labels.add(label)
        yield rows
