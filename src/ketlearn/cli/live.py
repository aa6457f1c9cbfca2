"""Keep the page of `--report` current while a run lasts."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ketlearn.core.errors import InputError
from ketlearn.report.files import write
from ketlearn.report.html import Status, fill

_SOONEST = 2.0  # seconds between two pages, and before the first of a file that may be over sooner
_LATEST = 30.0  # seconds, after which the page is written again to show that the run is alive
_REST = 5  # times as long as the last drawing took, so that it takes a sixth of the time at most

Drawing = Callable[[Status], str]  # gives the page, from a copy of what it shows


class LivePage:
    """Draws in a thread of its own, so that the counts do not wait for it.

    `snapshot` is called between updates, and returns how to draw the page as it is then.
    """

    _drawing = threading.Lock()  # Matplotlib's settings are global, so pages take turns

    def __init__(self, path: Path, snapshot: Callable[[], Drawing], *, at_once: bool) -> None:
        self._path, self._snapshot = path, snapshot
        self._thread: threading.Thread | None = None
        self._due, self._written = time.monotonic() + _SOONEST * (not at_once), time.monotonic()
        self._shown = self._seen = 0.0  # how far the run had got
        self._arrived = datetime.now()

    def offer(self, done: float) -> None:
        """Begin a new page if one is due. `done` is any number that grows as counts arrive."""
        if done > self._seen:
            self._seen, self._arrived = done, datetime.now()
        now = time.monotonic()
        wanted = done > self._shown or (done and now > self._written + _LATEST)
        if wanted and now >= self._due and not (self._thread and self._thread.is_alive()):
            self._shown, self._written = done, now
            text = (
                f"Live. Written at {_clock(datetime.now())}, and the latest counts came at "
                f"{_clock(self._arrived)}. If this page is minutes old, the watch has stopped."
            )
            self._thread = threading.Thread(
                target=self._write, args=(self._snapshot(), Status(text, live=True))
            )
            self._thread.start()

    def close(self, error: BaseException | None = None) -> None:
        """Wait for the page in hand. After an `error`, a page that says that it is live says so no more."""
        if self._thread:
            self._thread.join()
        if self._thread and isinstance(error, InputError):
            self._write(
                self._snapshot(),
                Status(f"The watch stopped at {_clock(datetime.now())}. {error}", live=False),
            )

    def _write(self, drawing: Drawing, status: Status) -> None:
        with (
            self._drawing,
            suppress(InputError),
        ):  # a full disk must not end the watch. The last page will say so
            start = time.thread_time()
            write(self._path, drawing(status).encode())
        self._due = time.monotonic() + max(_SOONEST, _REST * (time.thread_time() - start))


def write_waiting(path: Path, title: str) -> None:
    """Write a page that a browser can be left on until there are counts."""
    status = Status(f"Waiting for the first counts, since {_clock(datetime.now())}.", live=True)
    write(path, fill("frame.html", title=title, status=status).encode())


def _clock(moment: datetime) -> str:
    return moment.isoformat(" ", "seconds")
