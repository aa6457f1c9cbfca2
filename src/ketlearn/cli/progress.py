"""Progress on standard error, for work that takes long enough to need it."""

import math
import os
import shutil
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack
from typing import Self

from ketlearn.core import progress
from ketlearn.core.jit import watch_compiles

_QUIET = 2.0  # seconds before the first message
_REDRAW = 0.2  # seconds between redraws on a terminal
_LOG_EVERY = 10.0  # seconds between lines of a log
_SAMPLE_EVERY, _SAMPLES = 0.25, 120  # so the pace is that of the last half minute, or more
_FIRST_RUN = "Compiling, on the first run only"
_EVERY_RUN = "Compiling. To do so only once, set NUMBA_CACHE_DIR to a folder that can be written"


class Pace:
    """The time left in a stage, from how fast the work that is left has been falling."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float]] = deque(maxlen=_SAMPLES)

    def note(self, now: float, left: float) -> None:
        """Note that `left` units of work remain at the time `now`, in seconds."""
        if not self._samples or now >= self._samples[-1][0] + _SAMPLE_EVERY:
            self._samples.append((now, left))

    def seconds_left(self, now: float) -> float | None:
        """Return the time to go, or None if the work has not been seen to fall or is overdue."""
        samples = list(self._samples)
        if len(samples) < 2:
            return None
        # The first steps include setting up, and an optimiser gains far more in them than later.
        (then, before), (latest, left) = samples[(len(samples) - 1) // 3], samples[-1]
        if left >= before:
            return None
        seconds = left * (latest - then) / (before - left) - (now - latest)
        return seconds if seconds > 0 else None


def roughly(seconds: float) -> str:
    """Return a time to no more digits than a guess deserves.

    >>> roughly(3.2), roughly(43), roughly(200), roughly(9000)
    ('4 s', '45 s', '3 min', '2.5 h')
    """
    if seconds < 90:
        return f"{math.ceil(seconds) if seconds < 10 else 5 * round(seconds / 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Progress:
    """Within a `with` block, shows the stage, its `detail`, and the time taken and left.

    It hears what the library tells `core.progress`. It is silent for the first two seconds, and always if
    standard error is no terminal, unless KETLEARN_PROGRESS=1 asks for a line in a log every ten seconds.
    With no stage, it shows only that kernels are being compiled.
    """

    def __init__(self, stage: str) -> None:
        self._stack, self._screen, self._shown = ExitStack(), threading.Lock(), ""
        self._done, self._thread = threading.Event(), threading.Thread(target=self._show, daemon=True)
        self.begin(stage)

    def __enter__(self) -> Self:
        self._terminal = sys.stderr is not None and sys.stderr.isatty()
        if self._terminal or os.environ.get("KETLEARN_PROGRESS") == "1":
            self._compiles = self._stack.enter_context(watch_compiles())
            self._stack.enter_context(progress.listening(self))
            self._thread.start()
            self._stack.callback(self._thread.join)
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._stack.close()

    def begin(self, stage: str) -> None:
        """Move on to another stage."""
        self.stage, self.detail, self._pace = stage, "", Pace()
        self._share: float | None = None
        self._gap = math.inf

    def advance(self, done: float, total: float) -> None:
        """Note that `done` of the stage's `total` work is over."""
        share = min(done / total, 1.0) if total else 1.0
        if self._share is None or share < self._share:  # another loop has begun
            self._pace = Pace()
        self._share = share
        self._pace.note(time.monotonic(), 1 - share)

    def converge(self, gap: float, goal: float) -> None:
        """Note an optimiser's gap. It falls about geometrically, so the work left is log(gap / goal)."""
        if self._share is None and 0 < gap < math.inf:  # or else this is one of the many fits of a loop
            self._gap = min(self._gap, gap)
            self._pace.note(time.monotonic(), max(math.log(self._gap / goal), 0.0))

    def residual(self, nats: float) -> None:
        """Note how far a fit is from its maximum, which it is to come within one nat of."""
        if nats < math.inf:
            self.detail = f": about {nats:,.0f} nats to go"
            self.converge(nats, 1.0)

    def print(self, text: str) -> None:
        """Print a result on standard output, clear of the line of progress."""
        with self._screen:
            self._draw("")
            print(text, flush=True)

    def line(self, elapsed: float) -> str:
        """Return what is shown after so many seconds."""
        left = self._pace.seconds_left(time.monotonic())
        share = "" if self._share is None or self.detail else f": {self._share:.0%}"
        times = f"{elapsed:.0f} s" + ("" if left is None else f", about {roughly(left)} left")
        return self.stage and f"{self.stage}{self.detail}{share} ({times})"

    def _show(self) -> None:
        start, due = time.monotonic(), _QUIET
        while not self._done.wait(_REDRAW):
            if (elapsed := time.monotonic() - start) < due:
                continue
            compiling = f"{_FIRST_RUN if self._compiles.kept else _EVERY_RUN} ({elapsed:.0f} s)"
            line = compiling if self._compiles.active else self.line(elapsed)
            with self._screen:
                if self._terminal:
                    self._draw(line[: shutil.get_terminal_size().columns - 1])
                elif line:
                    print(line, file=sys.stderr, flush=True)
                    due = elapsed + _LOG_EVERY
        with self._screen:
            self._draw("")

    def _draw(self, line: str) -> None:
        if line or self._shown:
            print("\r" + line.ljust(len(self._shown)), end="" if line else "\r", file=sys.stderr, flush=True)
        self._shown = line
