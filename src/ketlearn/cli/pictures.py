"""The plots, pages and tables of a command. Unless one is asked for, nothing heavy is loaded."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ketlearn import report
from ketlearn.cli.progress import Progress
from ketlearn.core.arrays import Complexes
from ketlearn.report.files import PAGES, PLOTS, TABLES, kind_of

if TYPE_CHECKING:
    from ketlearn.report.overview import Result


class Pictures:
    """The files of `--plot`, `--report`, `--bars` and `--paulis`, whose names are checked at once."""

    def __init__(
        self,
        plot: Path | None,
        page: Path | None,
        source: str | Path,
        bars: Path | None = None,
        paulis: Path | None = None,
    ) -> None:
        self._paths, self._title = [path for path in (plot, page) if path], title_of(source)
        self._bars, self._paulis = bars, paulis
        for path, kinds in ((plot, PLOTS), (page, PAGES), (bars, PLOTS), (paulis, PLOTS)):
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

    def write(self, result: "Result", target: Complexes | None, name: str | None, **details: Any) -> None:
        """Write the files. `result` is a summary, and `details` are those of `report.plot`."""
        if not (self._paths or self._bars or self._paulis):
            return
        with Progress("Drawing"):
            if self._paths:
                report.save(self._paths, result, target, name=name, title=self._title, **details)
            if self._bars:
                report.save_figure(self._bars, report.plot_bars(result, target))
            if self._paulis:
                report.save_figure(self._paulis, report.plot_paulis(result, target, name=name))


def title_of(source: str | Path) -> str:
    """Return the heading of a plot or a page of some counts."""
    return "Standard input" if source == "-" else Path(source).name


def check_table(path: Path | None) -> None:
    """Refuse a name for `--table` that does not say what to write."""
    if path:
        kind_of(path, TABLES)


def write_table(path: Path | None, results: Any) -> None:
    """Write what `--table` asks for. `results` is as for `report.table`."""
    if path:
        report.table(results).save(path)
