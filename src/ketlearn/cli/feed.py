"""The blocks of rows that `state track` waits for."""

import signal
import sys
from collections.abc import Iterable, Iterator

from ketlearn.core.errors import UnfinishedLine
from ketlearn.state.records import Records

_TICK_SECONDS = 0.5


class Feed:
    """The blocks of the input. Ctrl-C breaks in only while we wait for one, when the tracker is at rest."""

    def __init__(self, blocks: Iterable[Records]) -> None:
        self.signal, self._blocks, self._waiting = 0, iter(blocks), False
        self._handlers = {kind: signal.signal(kind, self._catch) for kind in (signal.SIGINT, signal.SIGTERM)}
        if sys.platform != "win32":
            # Python sleeps through a signal that lands just as a read begins, until another wakes it.
            self._handlers[signal.SIGALRM] = signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)

    def __iter__(self) -> Iterator[Records]:
        while True:
            self._waiting = True
            if self.signal:
                raise KeyboardInterrupt
            try:
                rows = next(self._blocks, None)
            finally:
                self._waiting = False
            if rows is None:
                return
            yield rows

    def close(self) -> None:
        """Give the signals back."""
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_REAL, 0)
        for kind, handler in self._handlers.items():
            signal.signal(kind, handler)

    def _catch(self, kind: int, _: object) -> None:
        self.signal = kind
        if self._waiting:
            self._waiting = False
            raise KeyboardInterrupt


def whole_labels(blocks: Iterable[Records]) -> Iterator[Records]:
    """Pass blocks on, but for a last line with no line end whose label may be the start of another."""
    labels: set[str] = set()
    for rows in blocks:
        if label := rows.label:
            if rows.unfinished and any(other != label and other.startswith(label) for other in labels):
                raise UnfinishedLine(f"its label {label!r} may be cut short")
            labels.add(label)
        yield rows
