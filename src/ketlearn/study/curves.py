"""Means over trials with their confidence intervals, as a table or as curves in panels."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from polars import DataFrame, Series

# Okabe and Ito's colours, which most colour-blind readers tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2330", "#8c6d31")
_DASHES = ("-", "--", ":", "-.")
_FEW_POINTS = 12  # a curve with no more than these gets markers
_DIGIT = 0.07  # inches, in the label of a tick


def means(table: "DataFrame", y: str, by: Sequence[str] = ()) -> "DataFrame":
    """Average a column over trials, with Student's 95% interval: mean ± t(n − 1, 0.975) s / √n.

    Rows of a group with the same `trial` are not independent, so they count once, by their mean. Empty cells
    are left out, and with one trial there is no interval.

    Args:
        table: A Polars frame, such as `Results.table`.
        y: The column to average.
        by: The columns whose values make the groups.

    Returns:
        A row for each group: the columns `by`, then `mean`, `low`, `high` and `n`. Where `by` has one of
        those four names, the new column gets an underscore after it.

    Raises:
        InputError: If a column is not in the table.

    >>> import polars
    >>> means(polars.DataFrame({"error": [1.0, 2.0, 3.0]}), "error").row(0)  # doctest: +ELLIPSIS
    (2.0, -0.484..., 4.484..., 3)
    """
    import polars as pl
    from scipy.special import stdtrit

    by = [by] if isinstance(by, str) else list(by)
    for column in (y, *by):
        if column not in table.columns:
            raise InputError(f"There is no column {column!r}. Choose from {', '.join(table.columns)}.")
    mean, low, high, n = (name + "_" * (name in by) for name in ("mean", "low", "high", "n"))
    table, value = table.with_columns(pl.col(y).cast(pl.Float64).fill_nan(None).alias(mean)), pl.col(mean)
    if "trial" in table.columns:
        table = table.group_by(list(dict.fromkeys([*by, "trial"])), maintain_order=True).agg(value.mean())
    figures = {mean: value.mean(), low: value.std(), high: value.std(), n: value.count()}
    groups = table.group_by(by, maintain_order=True).agg(**figures) if by else table.select(**figures)
    groups = groups.filter(pl.col(n) > 0)
    counts = groups[n].to_numpy().astype(float)
    half = groups[low] * pl.Series(stdtrit(counts - 1, 0.975) / np.sqrt(counts))
    return groups.with_columns(**{low: groups[mean] - half, high: groups[mean] + half})


def curves(
    table: "DataFrame",
    x: str,
    y: str,
    *,
    by: str | None = None,
    rows: str | None = None,
    columns: str | None = None,
    log: str = "",
    names: Mapping[Any, str] | None = None,
    share_y: bool = True,
    extra: "Callable[[Axes, DataFrame], None] | None" = None,
) -> "Figure":
    """Draw the `means` of one column against another, with their 95% bands.

    Args:
        table: A Polars frame, such as `Results.table`.
        x: The column along the horizontal axis.
        y: The column to average.
        by: A column with a curve for each of its values.
        rows: A column with a row of panels for each of its values.
        columns: A column with a column of panels for each of its values.
        log: The axes to draw on a log scale: "x", "y" or "xy".
        names: Better words for any column or value.
        share_y: Whether the panels of a row have one scale.
        extra: Draws more, such as a bound, given a panel's axes and its part of the table. What it labels
            joins the legend.

    Returns:
        A Matplotlib figure.

    Raises:
        InputError: If a column is not in the table.
    """
    from ketlearn.report.sheet import WIDTH, drawing

    def name(key: Any) -> str:
        return (names or {}).get(key, str(key))

    def levels(column: str | None) -> list[Any]:
        return [None] if column is None else table[column].unique(maintain_order=True).to_list()

    def part(frame: "DataFrame", column: str | None, level: Any) -> "DataFrame":
        return frame if column is None else frame.filter(frame[column].eq_missing(level))

    def title(column: str | None, level: Any) -> str:
        return name(level) if isinstance(level, str) else f"{name(column)} {level}"

    summary = means(table, y, list(dict.fromkeys(filter(None, (rows, columns, by, x)))))
    across, gap, mean = levels(columns), 0.5, summary.columns[-4]
    width = max((WIDTH - 0.95 + gap) / len(across) - gap, 1.3)
    height, legend = min(0.8 * width + 0.2, 2.8), dict[str, Any]()
    with drawing(max(WIDTH, 0.95 - gap + len(across) * (width + gap))) as sheet:
        for row in levels(rows):
            panels = [sheet.axes(0.75 + i * (width + gap), 0.5, width, height) for i in range(len(across))]
            for axes, column in zip(panels, across, strict=True):
                if share_y and axes is not panels[0]:
                    axes.sharey(panels[0])
                for letter in {"x", "y"} & set(log):
                    _logarithmic(axes, letter, part(summary, rows, row)[x if letter == "x" else mean])
                shown = part(part(summary, rows, row), columns, column)
                for index, level in enumerate(levels(by)):
                    if not (curve := part(shown, by, level)).is_empty():
                        line = _draw(axes, curve, x, index)
                        if by:  # Matplotlib would leave out a label that starts with an underscore
                            legend[title(by, level)] = line
                            line.set_label(title(by, level))
                if shown[x].dtype.is_integer():
                    _tick_each(axes, shown[x].drop_nulls().unique().sort().to_list(), width)
                if extra:
                    extra(axes, part(part(table, rows, row), columns, column))
                heading = [title(key, level) for key, level in ((rows, row), (columns, column)) if key]
                axes.set_title(("\n" if width < 3 else ", ").join(heading), size=8.5)
                axes.set_xlabel(name(x))
                handles, labels = axes.get_legend_handles_labels()
                legend.update(zip(labels, handles, strict=True))
            if "y" in log:
                _crop(panels)
            panels[0].set_ylabel(name(y))
            sheet.advance(height + 0.95)
        if legend:
            abreast = max(1, min(6, 90 // (max(map(len, legend)) + 6)))
            sheet.figure.legend(list(legend.values()), list(legend), loc="lower center", ncols=abreast)
            sheet.advance(0.15 + 0.2 * -(-len(legend) // abreast))
    return sheet.figure


def _logarithmic(axes: "Axes", letter: str, values: "Series") -> None:
    """Make an axis logarithmic, with plain numbers: our plots parse no mathematics."""
    from matplotlib import ticker

    positive = values.filter(values > 0).to_numpy()
    decades = np.log10(positive.max() / positive.min()) if len(positive) else 0
    steps: Any = (1,) if decades >= 2 else (1, 2, 5) if decades >= 0.7 else "all"
    axes.set(**{f"{letter}scale": "log"})
    axis = getattr(axes, f"{letter}axis")
    axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=12))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_locator(ticker.NullLocator())


def _crop(panels: Sequence["Axes"]) -> None:
    """End a log scale near the curves. A band that almost reaches zero would flatten them."""
    drawn = [value for axes in panels for line in axes.lines for value in np.ravel(line.get_ydata())]
    floor = min((value for value in drawn if value > 0), default=0) / 3
    for axes in panels:
        axes.set_ylim(bottom=max(axes.get_ylim()[0], floor))


def _draw(axes: "Axes", curve: "DataFrame", x: str, index: int) -> "Line2D":
    curve = curve.sort(x) if curve[x].dtype.is_numeric() else curve
    places, mean, low, high = (curve[column].to_numpy() for column in (x, *curve.columns[-4:-1]))
    colour, dashes = COLOURS[index % len(COLOURS)], _DASHES[index // len(COLOURS) % len(_DASHES)]
    marker = "o" if len(places) <= _FEW_POINTS else ""
    [line] = axes.plot(places, mean, dashes, color=colour, lw=1.2, marker=marker, ms=3)
    if len(places) == 1:
        axes.vlines(places, low, high, color=colour, alpha=0.4, lw=4)
    else:
        axes.fill_between(places, low, high, color=colour, alpha=0.2, lw=0)
    return line


def _tick_each(axes: "Axes", places: list[int], width: float) -> None:
    """Put a tick at each of a few whole numbers, if their labels fit side by side in `width` inches."""
    if 0 < len(places) <= _FEW_POINTS:
        labels = [f"{place:,}" for place in places]
        along = axes.xaxis.get_transform().transform(np.array(places, float))
        halves = np.array([_DIGIT * (len(label) + 0.3) / 2 for label in labels])
        if (np.diff(along) * 0.9 * width >= (halves[1:] + halves[:-1]) * np.ptp(along)).all():
            axes.set_xticks(places, labels)
