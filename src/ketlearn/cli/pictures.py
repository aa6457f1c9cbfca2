"""The plots, pages and tables of a command. Unless one is asked for, nothing heavy is loaded."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ketlearn import report
from ketlearn.cli.progress import Progress
from ketlearn.core.arrays import Complexes
from ketlearn.report.files import PAGES, PLOTS, TABLES, kind_of
from ketlearn.state.records import Records
from ketlearn.state.tracking import Report, Tracker

if TYPE_CHECKING:
    from ketlearn.report.overview import Result

_SAMPLES = 150  # at least, across a time trace


class Pictures:
    """The plot and the page that a command was asked for. Their names are checked at once."""

    def __init__(
        self,
        plot: Path | None,
        page: Path | None,
        source: str | Path,
        bars: Path | None = None,
        paulis: Path | None = None,
    ) -> None:
        self._bars, self._paulis = bars, paulis
        for path in filter(None, (bars, paulis)):
            kind_of(path, PLOTS)
        self._history: report.History | None = None
        self._seen = self._due = 0  # rows, for `watch`
        self.rename(plot, page, source)

    def rename(self, plot: Path | None, page: Path | None, source: str | Path) -> None:
        """Say where to write, and what the counts are called."""
        self._paths = [path for path in (plot, page) if path]
        self._title = "Standard input" if source == "-" else Path(source).name
        for path, kinds in ((plot, PLOTS), (page, PAGES)):
            if path:
                kind_of(path, kinds)

    def check(self, dims: tuple[int, ...]) -> None:
        """Refuse, before a long fit, bars that cannot be drawn of sites with these dimensions."""
        if self._bars or self._paulis:
            from ketlearn.report import bars

            if self._bars:
                bars.check_bars(math.prod(dims))
            if self._paulis:
                bars.check_paulis(dims)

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
        if not (paths or self._bars or self._paulis):
            return
        if isinstance(result, Tracker):
            result = result.settled()
            if self._history:  # a run that was cut short has made no last report
                self._history.record(result, target)
        with Progress("Drawing"):
            if paths:
                details |= {"name": name, "title": self._title, "history": self._history}
                report.save(paths, result, target, **details)
            if self._bars:
                report.save_figure(self._bars, report.plot_bars(result, target))
            if self._paulis:
                report.save_figure(self._paulis, report.plot_paulis(result, target, name=name))

    def _kept(self) -> "report.History":
        if self._history is None:
            self._history = report.History()
        return self._history


def check_table(path: Path | None) -> None:
    """Refuse a name for `--table` that does not say what to write."""
    if path:
        kind_of(path, TABLES)


def write_table(path: Path | None, results: Any) -> None:
    """Write what `--table` asks for. `results` is as for `report.table`."""
    if path:
        report.table(results).save(path)
