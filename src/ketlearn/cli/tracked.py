"""One tracked state or gate of a command, with its history and its files."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ketlearn.cli.live import Drawing, LivePage
from ketlearn.cli.pictures import Pictures
from ketlearn.core.arrays import Complexes
from ketlearn.report.history import History
from ketlearn.report.html import Status
from ketlearn.report.summary import with_notes
from ketlearn.state.records import Records
from ketlearn.state.summary import Summary
from ketlearn.state.tracking import Notes, Report, Watch
from ketlearn.state.watch.alarms import with_alarms

_SAMPLES = 150  # at least, across a time trace


class TrackedState:
    """A watch, and what is kept of it for the summary, the plot and the page.

    `goal` is the target, `name` what the user called it, and `drawn` whether a history is needed.
    """

    def __init__(
        self, watch: Watch[Any], goal: Complexes | None, name: str | None, below: float | None, *, drawn: bool
    ) -> None:
        self.watch, self._goal, self._name, self._below = watch, goal, name, below
        self._noted, self._history = Notes(), History() if drawn else None
        self._seen = self._due = 0  # rows
        self.page: LivePage | None = None

    def go_live(self, page: Path, title: str, *, at_once: bool) -> None:
        """Keep a page current from now on."""
        self.page = LivePage(page, partial(self._snapshot, title), at_once=at_once)

    def refresh(self) -> None:
        """Draw the live page again if that is due. The tracker must be between updates."""
        if self.page:
            self.page.offer(self.watch.tracker.settled(whole=False).updates)

    def keep(self, report: Report) -> None:
        """Keep a report for the time traces."""
        if self._history is not None:
            self._history.add(report)

    def sampled(self, blocks: Iterable[Records], *, sample: bool, cut: bool) -> Iterator[Records]:
        """Pass blocks on to the tracker, and `sample` it between them. With `cut`, also inside large ones.

        The printed reports thin out too fast to plot: the second half of a run has as few as five.
        """
        history = self._history if sample else None
        for rows in self._noted.watch(blocks):
            step = max((self._seen + len(rows)) // _SAMPLES, 1)
            whole = history is None or not cut
            for piece in [rows] if whole else (rows[k : k + step] for k in range(0, len(rows), step)):
                yield piece
                self._seen += len(piece)
                if history is not None and self._seen >= self._due:
                    history.record(self.watch.tracker.settled(whole=False), self._goal)
                    self._due = self._seen + step

    def summary(self, *, causes: bool = False) -> Summary:
        """Return the summary of the finished run, with the `causes` of its last alarms if they are wanted."""
        ending = self.watch.ending
        notes = [*self._noted.listed(self.watch.tracker), *ending.notes]
        summary = with_notes(ending.finish().summary(self._goal, name=self._name), notes)
        statements = with_alarms(summary.statements, self.watch.alarms if causes else ())
        return replace(summary, statements=statements, facts=summary.facts | {"when": self.watch.when})

    def write(self, output: Path | None, pictures: Pictures) -> None:
        """Write the files of the finished run."""
        last = self.watch.ending.finish()
        if output:
            self.watch.ending.tracker.save(output)
        if self._history is not None:
            self._history.record(last, self._goal)  # a run that was cut short has made no last report
            pictures.write(self.summary(), self._goal, self._name, history=self._history, below=self._below)

    def _snapshot(self, title: str) -> Drawing:
        from ketlearn.report.overview import overview_of

        tracker = self.watch.tracker.settled(whole=False)
        overview = overview_of(
            tracker,
            self._goal,
            name=self._name,
            title=title,
            history=self._history,
            below=self._below,
            notes=self._noted.so_far,
        )

        def draw(status: Status) -> str:
            from ketlearn.report.webpage import overview_page  # Matplotlib loads in the drawing thread

            return overview_page(overview, status)

        return draw
