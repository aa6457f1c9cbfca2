"""Keep the page of `--report` current while a run lasts."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import ClassVar

from ketlearn.cli.pictures import title_of
from ketlearn.core.errors import InputError
from ketlearn.report.files import write
from ketlearn.report.html import Status, fill

_SOONEST = 2.0  # seconds between two pages, and before the first of a file that may be over sooner
_LATEST = 30.0  # seconds, after which the page is written again to show that the run is alive
_REST = 5  # times as long as the last drawing took, so that drawing takes a sixth of the time at most
_MISSED = 4  # pages that fail to come, after which a browser warns that the run has stopped

Drawing = Callable[[Status], str]  # gives the page, from a copy of what it shows


class LivePage:
    """Draws in a thread of its own, so that the counts do not wait for it.

    Args:
        path: The page, which is replaced atomically.
        snapshot: Is called between updates, and returns how to draw the page as it is then.
        at_once: Whether the first counts bring a page, as they should if the input is live.
    """

    _drawing = threading.Lock()  # Matplotlib's settings are global, so pages take turns
    _open: ClassVar[set["LivePage"]] = set()  # which share the time for drawing

    def __init__(self, path: Path, snapshot: Callable[[], Drawing], *, at_once: bool) -> None:
        self._path, self._snapshot = path, snapshot
        self._thread: threading.Thread | None = None
        self._due, self._written = time.monotonic() + _SOONEST * (not at_once), time.monotonic()
        self._rest = _SOONEST
        self._shown = self._seen = 0.0  # how far the run had got
        self._arrived = _now()
        self._open.add(self)

    def offer(self, done: float) -> None:
        """Begin a new page if one is due. `done` is any number that grows as counts arrive."""
        if done > self._seen:
            self._seen, self._arrived = done, _now()
        now = time.monotonic()
        wanted = done > self._shown or (done and now > self._written + _LATEST)
        if wanted and now >= self._due and not (self._thread and self._thread.is_alive()):
            self._shown, self._written = done, now
            text = f"Live. Written at {_now()}. The latest counts were read at {self._arrived}."
            status = Status(text, live=True, expires=time.time() + _MISSED * max(_LATEST, self._rest))
            self._thread = threading.Thread(target=self._write, args=(self._snapshot(), status))
            self._thread.start()

    def close(self, error: BaseException | None = None) -> None:
        """Wait for the page in hand. After an `error`, a page that says that it is live says so no more."""
        self._open.discard(self)
        if self._thread:
            self._thread.join()
        if self._thread and isinstance(error, InputError):
            self._write(self._snapshot(), _stopped(error))

    def _write(self, drawing: Drawing, status: Status) -> None:
        # A full disk must not end the watch. The page expires, and the last try to write it will say why.
        with self._drawing, suppress(InputError):
            start = time.thread_time()
            write(self._path, drawing(status).encode())
        self._rest = max(_SOONEST, _REST * len(self._open) * (time.thread_time() - start))
        self._due = time.monotonic() + self._rest


@contextmanager
def awaiting(source: str, page: Path | None) -> Iterator[None]:
    """Wrap the wait for the first counts of a log. If it has none, say so, also on a `page` to leave open."""

    def show(status: Status) -> None:
        if page:
            write(page, fill("frame.html", title=title_of(source), status=status).encode())

    def announce() -> None:
        announced.set()
        print(f"Waiting for the first counts in {source}.", file=sys.stderr)
        with suppress(InputError):
            show(Status(f"Waiting for the first counts, since {_now()}.", live=True))

    announced, timer = threading.Event(), threading.Timer(_SOONEST / 2, announce)
    timer.start()
    try:
        yield
    except (InputError, KeyboardInterrupt) as error:
        timer.cancel()
        timer.join()
        if announced.is_set():
            show(_stopped(error))
        raise
    finally:
        timer.cancel()
        timer.join()


def _stopped(error: BaseException) -> Status:
    return Status(f"The watch stopped at {_now()}. {error}", live=False)


def _now() -> str:
    return datetime.now().isoformat(" ", "seconds")
