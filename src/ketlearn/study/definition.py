"""What a study is: its settings, one trial, and what to show of the results.

A plan gives each setting its value, or several values where the setting is an axis. A *cell* is one choice
from each axis, and every cell is tried `trials` times.

>>> def walk(trial):
...     steps = trial.shared("steps").normal(size=trial["length"])  # the same steps for every drift
...     return {"step": range(1, len(steps) + 1), "place": (steps + trial["drift"]).cumsum()}
>>> def figures(results):
...     from ketlearn.study.curves import curves
...     return {"place": Picture(curves(results.table, "step", "place", by="drift"), "Where the walks went.")}
>>> study = Study(
...     name="walk",
...     summary="Random walks with a drift.",
...     settings={
...         "drift": Setting([0.0, 0.5], "The mean step.", least=-1, most=1),  # a list makes an axis
...         "length": Setting(100, "The steps of a walk.", least=1, most=10_000),
...     },
...     trial=walk,
...     trials=20,
...     figures=figures,
... )

A trial runs in any thread, process or machine, beside other trials. So it changes no shared state, draws its
random numbers from its `Trial` alone, and reads no file but those of its settings. A built-in study is the
`STUDY` of a module of `study.papers`, whose `BUILT_IN` maps each study's name to its module's name.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from ketlearn.study.settings import Setting, match
from ketlearn.study.table import tabulate, to_csv
from ketlearn.study.trials import Outcome, Trial, TrialGrid, TrialRows

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from polars import DataFrame


class Picture(NamedTuple):
    """A figure for a study's report.

    Attributes:
        figure: A Matplotlib figure, such as `curves` draws.
        caption: The sentences that go under it.
    """

    figure: "Figure"
    caption: str = ""


@dataclass(frozen=True, kw_only=True)
class Study:
    """A grid of settings, and what to do in each cell of it.

    `figures` and `tables` must cope with any plan, such as one trial or one value of an axis.

    Attributes:
        name: Plain words, which go into file names.
        summary: One line.
        settings: By name, in lower case with underscores. The axes nest in this order.
        trial: Runs one `Trial`, and returns its columns by name, or an `Outcome`.
        trials: The trials of each cell, unless the plan says otherwise.
        check: Runs once, before any work, on the plan's settings (an axis as a tuple). It raises
            `InputError`.
        figures: Draws the `Results`. Each picture is written as NAME.png, and shown in the report.
        tables: Gives small Polars frames by their titles, for the report and the terminal.
        notes: Paragraphs for the head of the report: the method, and what to look for.
    """

    name: str
    summary: str
    settings: Mapping[str, Setting] = field(default_factory=dict)
    trial: Callable[[Trial], TrialRows | Outcome]
    trials: int = 10
    check: Callable[[Mapping[str, Any]], None] | None = None
    figures: "Callable[[Results], Mapping[str, Picture]] | None" = None
    tables: "Callable[[Results], Mapping[str, DataFrame]] | None" = None
    notes: str = ""


class Results:
    """What `study.run` returns.

    Args:
        study: What was run.
        grid: The values of its settings, and the order of its trials.
        outcomes: What each trial returned, in that order.
        reused: How many of them were found finished.

    Attributes:
        settings: The plan's values, with an axis as a tuple of labels.
        trials: The trials of each cell.
        seed: The plan's seed.
        total: The trials of all cells.
        files: What was written.
        earlier: Where the results that those files replaced are now.
    """

    def __init__(self, study: Study, grid: TrialGrid, outcomes: Sequence[Outcome], reused: int) -> None:
        self.study, self.trials, self.seed = study, grid.trials, grid.seed
        self.total, self.reused, self.files, self.earlier = len(outcomes), reused, list[Path](), list[Path]()
        self.settings, self._grid, self._outcomes = grid.settings(), grid, outcomes
        for name, setting in self.study.settings.items():
            if setting.kind is Path and not setting.axis:
                self.settings[name] = grid.settings("value")[name]

    def __repr__(self) -> str:
        return f"<Results of {self.study.name}: {self.total:,} trials>"

    @cached_property
    def table(self) -> "DataFrame":
        """A column for each axis, then `trial`, then the trials' own columns."""
        return tabulate(self._grid, [outcome.rows for outcome in self._outcomes])

    def arrays(self, name: str, /, **where: Any) -> list[NDArray[Any]]:
        """Collect an array that the trials returned in their `Outcome`.

        Args:
            name: The array's name.
            **where: Values of settings, or of `trial`, that pick the trials.

        Returns:
            A copy from each of those trials, in the table's order.

        Raises:
            InputError: If `where` names no setting.
        """
        where = {match(key, [*self.settings, "trial"], "setting"): value for key, value in where.items()}
        found = []
        for place, outcome in enumerate(self._outcomes):
            trial = self._grid.trial(place)
            if name in outcome.arrays and where.items() <= {**trial.labels, "trial": trial.index}.items():
                found.append(outcome.arrays[name].copy())
        return found

    @cached_property
    def figures(self) -> Mapping[str, Picture]:
        """The study's figures by name, each with its caption."""
        drawn = self.study.figures(self) if self.study.figures else {}
        return {name: one if isinstance(one, Picture) else Picture(one) for name, one in drawn.items()}

    @cached_property
    def tables(self) -> Mapping[str, "DataFrame"]:
        """The study's summary tables, by title."""
        return self.study.tables(self) if self.study.tables else {}

    def to_csv(self) -> bytes:
        """Return `results.csv`. Text that would pass for a formula goes behind an apostrophe."""
        return to_csv(self.table)
