"""A loader's data against its model, and its error against its gates."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ketlearn.core.arrays import Reals
from ketlearn.loader.grid import Axis
from ketlearn.loader.model import Model
from ketlearn.report.loader import statements, title
from ketlearn.report.sheet import BLUE, GREY, LEFT, RED, Sheet, drawing, shorten
from ketlearn.report.text import printable

_MOST_BINS = 1024  # along an axis; finer ones are added up
_WIDTH, _HEIGHT, _GAP = 3.4, 2.0, 0.75


def plot_loader(model: Model) -> Figure:
    """Return each column's data and model, the joint distribution of the first two, and the KL's progress."""
    tables = {"Data": model.target, "Model": model.probabilities}
    shaped = {name: p.reshape(model.bins.shape) for name, p in tables.items() if p is not None}
    axes = model.bins.axes
    with drawing() as sheet:
        sheet.text(0.3, 0.2, title(model), size=12, weight="bold")
        sheet.advance(0.5)
        for heading, text in statements(model).items():
            lines = textwrap.wrap(f"{heading}: {text}", 125)
            sheet.text(0.3, 0, "\n".join(lines), color=GREY)
            sheet.advance(0.145 * len(lines) + 0.03)
        count = 0
        if len(axes) > 1:
            joints = {name: _marginal(table, 0, 1) for name, table in shaped.items()}
            norm = PowerNorm(0.5, 0, max(joint.max() for joint in joints.values()))
            for name, joint in joints.items():
                panel, count = _panel(sheet, count), count + 1
                extent = (*_ends(axes[0]), *_ends(axes[1]))
                panel.imshow(joint.T, "Blues", norm, origin="lower", extent=extent, aspect="auto")
                panel.set(
                    title=f"{name} (shade is √probability)", xlabel=_label(axes[0]), ylabel=_label(axes[1])
                )
        for k, axis in enumerate(axes):
            panel, count = _panel(sheet, count), count + 1
            _draw_column(panel, axis, {name: _marginal(table, k) for name, table in shaped.items()})
        if len(model.history):
            _draw_progress(_panel(sheet, count), model)
        sheet.advance(_HEIGHT + 0.85)
    return sheet.figure


def _panel(sheet: Sheet, count: int) -> Axes:
    if count and count % 2 == 0:
        sheet.advance(_HEIGHT + 0.8)
    return sheet.axes(LEFT + count % 2 * (_WIDTH + _GAP), 0.35, _WIDTH, _HEIGHT)


def _marginal(table: Reals, *kept: int) -> Reals:
    table = table.sum(tuple(k for k in range(table.ndim) if k not in kept))
    for k, size in enumerate(table.shape):
        table = np.add.reduceat(table, np.arange(0, size, max(size // _MOST_BINS, 1)), k)
    return table


def _ends(axis: Axis) -> tuple[float, float]:
    return axis.low - axis.step / 2, axis.high + axis.step / 2


def _label(axis: Axis) -> str:
    return shorten(printable(axis.name), 40)


def _draw_column(panel: Axes, axis: Axis, masses: dict[str, Reals]) -> None:
    edges = np.linspace(*_ends(axis), len(masses["Model"]) + 1)
    if "Data" in masses:
        panel.stairs(masses["Data"], edges, fill=True, color="#c9ced6", label="Data")
    panel.stairs(masses["Model"], edges, color=BLUE, linewidth=1.2, label="Model")
    panel.set(title="Data and model", xlabel=_label(axis), ylabel="Probability")
    panel.xaxis.set_major_locator(MaxNLocator(6))
    panel.legend()


def _draw_progress(panel: Axes, model: Model) -> None:
    places, errors = model.history[:, 0], np.maximum(model.history[:, 1], 1e-16)
    if model.method == "grow":
        panel.plot(places, errors, ".-", color=BLUE, drawstyle="steps-post", linewidth=1, label="Best found")
        panel.plot(places[-1], errors[-1], "o", color=RED, label="This circuit")
        panel.set(title="Error against gates", xlabel="Two-qubit gates")
        panel.legend()
    else:
        panel.plot(places, errors, color=BLUE, linewidth=1)
        panel.set(title="Error through training", xlabel="Step")
    panel.set(yscale="log", ylabel="KL(data||model)")
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
