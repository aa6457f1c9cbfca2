"""`--plot` and `--report`. Without them, nothing here loads more than the command would."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ketlearn import report
from ketlearn.cli.progress import Progress
from ketlearn.core.arrays import Complexes
from ketlearn.state.records import Records
from ketlearn.state.tracking import Report, Tracker

if TYPE_CHECKING:
    from ketlearn.report.overview import Result

_SAMPLES = 150  # at least, across a time trace


class Pictures:
    """The plot and the page that a command was asked for. Their names are checked at once."""

    def __init__(self, plot: Path | None, page: Path | None, source: str | Path) -> None:
        self._history: report.History | None = None
        self._seen = self._due = 0  # rows, for `watch`
        self.rename(plot, page, source)

    def rename(self, plot: Path | None, page: Path | None, source: str | Path) -> None:
        """Say where to write, and what the counts are called."""
        self._paths = [path for path in (plot, page) if path]
        self._title = "Standard input" if source == "-" else Path(source).name
        if self._paths:
            from ketlearn.report.files import PAGES, PLOTS, kind_of

            for path, kinds in ((plot, PLOTS), (page, PAGES)):
                if path:
                    kind_of(path, kinds)

    def keep(self, latest: Report) -> None:
        """Keep a tracker's report for the time traces."""
        if self._paths:
            self._kept().add(latest)

    def watch(
        self, tracker: Tracker, blocks: Iterable[Records], target: Complexes | None, *, cut: bool
    ) -> Iterator[Records]:
        """Pass blocks on to a tracker, and sample it between them. With `cut`, also inside large ones.

        The printed reports thin out too fast to plot: the second half of a run has as few as five.
        """
        for rows in blocks:
            step = max((self._seen + len(rows)) // _SAMPLES, 1)
            for piece in (
                (rows[k : k + step] for k in range(0, len(rows), step)) if self._paths and cut else [rows]
            ):
                yield piece
                self._seen += len(piece)
                if self._paths and self._seen >= self._due:
                    self._kept().record(tracker.settled(whole=False), target)
                    self._due = self._seen + step

    def write(self, result: "Result", target: Complexes | None, name: str | None, **details: Any) -> None:
        """Write the files, once. `result` is a summary of a fit, a tracker, a learner or a bare state."""
        paths, self._paths = self._paths, []
        if not paths:
            return
        if isinstance(result, Tracker):
            result = result.settled()
            if self._history:  # a run that was cut short has made no last report
                self._history.record(result, target)
        with Progress("Drawing"):
            report.save(paths, result, target, name=name, title=self._title, history=self._history, **details)

    def _kept(self) -> "report.History":
        if self._history is None:
            self._history = report.History()
        return self._history
