"""A loader's circuit against the raw data, and its error against its gates."""

import textwrap
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ketlearn.core.arrays import Reals
from ketlearn.core.wording import printable
from ketlearn.loader.figures import Marginal
from ketlearn.loader.grid import Axis
from ketlearn.loader.model import Model
from ketlearn.report.loader import STAGES, comparison, statements, title
from ketlearn.report.sheet import BLUE, GREY, INK, LEFT, RED, Sheet, drawing, logarithmic, shorten

_MOST_BINS = 1024  # along an axis; finer ones are added up
_RAW_BINS = 96
_WIDTH, _HEIGHT, _GAP, _LINE = 3.4, 2.0, 0.75, 0.145
_PALE = "#c9ced6"
_ABOVE: dict[str, Any] = {
    "loc": "upper center",
    "ncols": 4,
    "fontsize": 7,
    "handlelength": 1,
    "columnspacing": 1,
}
_COLOURS = {"data": INK, "grid": GREY, "circuit": BLUE, "noisy": RED}


def plot_loader(model: Model) -> Figure:
    """Return each column and its tails beside the raw data, the first two jointly, and the error's progress.

    A column with uneven points is drawn on the scale in which they are even.

    Args:
        model: The result of `loader.fit`.

    Returns:
        A Matplotlib figure.
    """
    with drawing() as sheet:
        _write(sheet, model)
        panels = _panels(sheet)
        if len(model.bins.axes) > 1:
            _draw_joint(panels, model)
        for k, axis in enumerate(model.bins.axes):
            columns = {stage: figures.marginals[k] for stage, figures in model.figures.items()}
            _draw_column(next(panels), axis, columns)
            _draw_tails(next(panels), axis, columns)
        if len(model.history):
            _draw_progress(next(panels), model)
        sheet.advance(_HEIGHT + 0.85)
    return sheet.figure


def _write(sheet: Sheet, model: Model) -> None:
    sheet.text(0.3, 0.2, title(model), size=12, weight="bold")
    sheet.advance(0.5)
    for heading, text in statements(model).items():
        lines = textwrap.wrap(printable(f"{heading}: {text}"), 125)
        sheet.text(0.3, 0, "\n".join(lines), color=GREY)
        sheet.advance(_LINE * len(lines) + 0.03)
    for name, *cells in comparison(model):
        sheet.text(0.3, 0.08, shorten(name, 45))
        for k, cell in enumerate(cells):
            sheet.text(4 + 1.1 * k, 0.08, cell, ha="right")
        sheet.advance(_LINE + 0.01)
    sheet.advance(0.1)


def _panels(sheet: Sheet) -> Iterator[Axes]:
    for done in count():
        if done and done % 2 == 0:
            sheet.advance(_HEIGHT + 0.8)
        yield sheet.axes(LEFT + done % 2 * (_WIDTH + _GAP), 0.35, _WIDTH, _HEIGHT)


def _label(panel: Axes, side: str, axis: Axis) -> None:
    """Name a side of a panel, and mark it in the column's own values."""
    ruler = getattr(panel, f"{side}axis")
    ruler.set_label_text(shorten(printable(axis.name), 40) + ("" if axis.even else " (uneven scale)"))
    if axis.scale is None:
        ruler.set_major_locator(MaxNLocator(5))
        return
    ends = np.array(ruler.get_view_interval())
    offsets = axis.scale * np.sinh(np.linspace(ends[0], ends[1], 13)[1::2])
    # Each mark is rounded to one digit of its distance from its neighbours.
    units = 10 ** np.floor(np.log10(np.hypot(offsets, axis.scale) * np.ptp(ends) / 8))
    marks = np.unique(((axis.centre + offsets) / units).round() * units)
    marks = marks[(ends[0] <= axis.warped(marks)) & (axis.warped(marks) <= ends[1])]
    ruler.set_ticks(axis.warped(marks), [f"{mark:z.6g}" for mark in marks])


def _added(table: Reals) -> Reals:
    for k, size in enumerate(table.shape):
        table = np.add.reduceat(table, np.arange(0, size, max(size // _MOST_BINS, 1)), k)
    return table


def _edges(axis: Axis) -> Reals:
    return axis.warped(axis.edges[:: max((1 << axis.qubits) // _MOST_BINS, 1)])


def _draw_joint(panels: Iterator[Axes], model: Model) -> None:
    grid, tables = model.bins, {}
    if model.raw and model.raw.joint is not None:
        tables["data"] = model.raw.joint, grid.picture
    elif model.target is not None:
        tables["grid"] = _added(grid.marginal(model.target, 0, 1)), grid
    stage, p = ("circuit", model.probabilities) if model.noisy is None else ("noisy", model.noisy)
    tables[stage] = _added(grid.marginal(p, 0, 1)), grid
    for stage, (table, cells) in tables.items():
        panel, (x, y) = next(panels), map(_edges, cells.axes[:2])
        panel.pcolormesh(x, y, table.T, cmap="Blues", norm=PowerNorm(0.5, 0), rasterized=True)
        across, up = (_edges(axis)[[0, -1]] for axis in grid.axes[:2])
        panel.set(title=f"{STAGES[stage]} (shade is √probability)", xlim=across, ylim=up)
        _label(panel, "x", grid.axes[0])
        _label(panel, "y", grid.axes[1])


def _draw_column(panel: Axes, axis: Axis, columns: dict[str, Marginal]) -> None:
    edges = _edges(axis)
    cell = np.ptp(edges) / (len(edges) - 1)
    for stage, column in columns.items():
        if stage == "data" and len(column.values) > 1:
            # Each raw value stands for the stretch to halfway to its neighbours, or to an end of its cell.
            places, fine = axis.warped(column.values), np.linspace(edges[0], edges[-1], _RAW_BINS + 1)
            halves = np.minimum(np.diff(places), max(cell, np.ptp(edges) / _RAW_BINS)) / 2
            knots = np.ravel(
                [places - np.append(halves[0], halves), places + np.append(halves, halves[-1])], "F"
            )
            below = np.interp(fine, knots, np.append(0, column.weights.cumsum()).repeat(2)[1:-1])
            panel.stairs(
                np.diff(below) / np.diff(fine) * cell, fine, fill=True, color=_PALE, label=STAGES[stage]
            )
        elif stage != "data":
            filled = stage == "grid" and "data" not in columns
            look = {"fill": True, "color": _PALE} if filled else {"color": _COLOURS[stage]}
            heights = _added(column.weights) / np.diff(edges) * cell
            panel.stairs(
                heights, edges, linewidth=0.6 if stage == "grid" else 1.2, label=STAGES[stage], **look
            )
    panel.set(title="Distribution", ylabel="Probability a point")
    panel.set_ylim(0, 1.15 * panel.get_ylim()[1])
    _label(panel, "x", axis)
    panel.legend(**_ABOVE)


def _draw_tails(panel: Axes, axis: Axis, columns: dict[str, Marginal]) -> None:
    first = next(iter(columns.values())).weights
    floor = max(first[first > 0].min() / 3, 1e-8)
    for stage, column in columns.items():
        if stage != "grid" or "data" not in columns:
            column = Marginal.of(column.values, column.weights) if len(column.values) > _MOST_BINS else column
            below, above = column.weights.cumsum() - column.weights, column.weights[::-1].cumsum()[::-1]
            tails = np.maximum(np.append(np.minimum(below, above), 0).repeat(2)[1:-1], floor / 2)
            places = axis.warped(column.values).repeat(2)
            panel.plot(places, tails, color=_COLOURS[stage], linewidth=1, label=STAGES[stage])
    panel.set(title="Tails", ylabel="Probability beyond", ylim=(floor, floor**-0.1))
    logarithmic(panel)
    _label(panel, "x", axis)
    panel.legend(**_ABOVE)


def _draw_progress(panel: Axes, model: Model) -> None:
    noisy = "lengths" in model.arrays
    places, errors = (model.arrays["lengths"] if noisy else model.history).T
    errors = np.maximum(errors, 1e-16)
    if model.method == "grow":
        # A circuit that gave up some KL for the moments lies above the curve.
        curve = slice(None if noisy or errors[-1] == errors.min() else -1)
        panel.plot(
            places[curve],
            errors[curve],
            ".-",
            color=BLUE,
            drawstyle="steps-post",
            linewidth=1,
            label="Best found",
        )
        panel.plot(model.gates, errors[places == model.gates][-1], "o", color=RED, label="This circuit")
        panel.set(title="Error against gates", xlabel="Two-qubit gates")
        panel.legend()
    else:
        panel.plot(places, errors, color=BLUE, linewidth=1)
        panel.set(title="Error through training", xlabel="Step")
    panel.set(ylabel="Total variation under noise" if noisy else "KL(data||model)")
    logarithmic(panel)
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
