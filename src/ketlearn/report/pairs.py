"""The plot and the page of a device whose neighbouring pairs are watched."""

import textwrap

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.core.wording import printable
from ketlearn.report.html import Status, embedded, fill
from ketlearn.report.sheet import BLUE, GREY, LEFT, RED, RIGHT, Sheet, drawing, render, shorten
from ketlearn.report.times import time_axis
from ketlearn.state.pairs import PairWatch
from ketlearn.state.pairs.wording import PairSummary

_REFERENCE = 8  # the first eighth of the run is what the rest is compared with
_SCALE = (2.0, 10.0)  # standard deviations, from those that chance gives to those that leave no doubt


def plot_pairs(watch: PairWatch | PairSummary, *, title: str = "") -> Figure:
    """Return where and when a device moved, under its alarms, and the purity of each pair now.

    Args:
        watch: A `PairWatch`, or its summary.
        title: The heading.

    Returns:
        A Matplotlib figure.

    Raises:
        InputError: If it has had no shots.
    """
    summary = watch.summary() if isinstance(watch, PairWatch) else watch
    with drawing() as sheet:
        sheet.text(0.3, 0.2, shorten(printable(title), 60) or "Neighbouring pairs", size=13, weight="bold")
        sheet.text(0.3, 0.46, summary.title, color=GREY)
        sheet.advance(0.74)
        for heading, said in summary.statements.items():
            lines = textwrap.wrap(printable(f"{heading}: {said.text}"), 125, max_lines=4, placeholder=" …")
            sheet.text(0.3, 0, "\n".join(lines), color=RED if said.grave else GREY)
            sheet.advance(0.145 * len(lines) + 0.03)
        _draw(sheet, summary)
    return sheet.figure


def pairs_page(summary: PairSummary, title: str, status: Status | None = None) -> str:
    """Return the HTML that `state track --report` writes for pairs."""
    with drawing() as sheet:
        _draw(sheet, summary)
    image = embedded(render(sheet.figure, "png"))
    return fill("pairs.html", title=printable(title), summary=summary, image=image, status=status)


def shifts(counts: Reals) -> Reals:
    """Return how far counts[period, pair, basis, outcome] lie from the first, in standard deviations.

    It is Pearson's χ² of the two tables, less its k degrees of freedom, over √(2k).
    """
    start = counts[: max(len(counts) // _REFERENCE, 1)].sum(axis=0)
    now, then = counts.sum(axis=-1, keepdims=True), start.sum(axis=-1, keepdims=True)
    weights = now * then * (counts + start)
    terms = np.divide((counts * then - start * now) ** 2, weights, np.zeros_like(counts), where=weights > 0)
    freedom = ((weights > 0).sum(axis=-1) - 1).clip(0).sum(axis=-1)
    return np.asarray((terms.sum(axis=(-2, -1)) - freedom) / np.sqrt(2 * freedom.clip(1)))


def _draw(sheet: Sheet, summary: PairSummary) -> None:
    if not (periods := summary.periods):
        raise InputError("There are no shots to plot. Feed the watch, and call its finish().")
    pairs, width = len(summary.purities), RIGHT - LEFT - 2.35
    axes = sheet.axes(LEFT, 0.4, width, 3.6)
    clock = time_axis([(period.time, period.when) for period in periods])
    ends = (
        clock.places([period.time for period in periods]) if clock else np.array([p.updates for p in periods])
    )
    edges = np.append(2 * ends[0] - ends[1] if clock else 0, ends)
    values = shifts(np.array([period.counts for period in periods])).T
    mesh = axes.pcolormesh(edges, np.arange(pairs + 1), values, cmap="Blues", clim=_SCALE, rasterized=True)
    causes = [alarm for alarm in summary.alarms if alarm.kind == "cause" and 0 < len(alarm.qubits) < 5]
    if named := [(alarm, qubit) for alarm in causes for qubit in alarm.qubits]:
        x = (
            clock.places([alarm.time for alarm, _ in named])
            if clock
            else [alarm.update for alarm, _ in named]
        )
        axes.plot(
            x, [qubit for _, qubit in named], "o", mfc="none", mec=RED, ms=7, label="named", clip_on=False
        )
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, fontsize=7.5, handletextpad=0)
    axes.set(
        title="Shift of each pair's counts since the start", xlabel="Updates", ylabel="Qubit", ylim=(pairs, 0)
    )
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if clock:
        clock.dress(axes)
    scale = sheet.figure.colorbar(
        mesh, sheet.axes(LEFT + width + 0.08, 0.4, 0.09, 3.6), label="Standard deviations"
    )
    scale.ax.spines[:].set_visible(False)
    side = sheet.axes(RIGHT - 1.3, 0.4, 1.3, 3.6)
    side.stairs(summary.purities, np.arange(pairs + 1), orientation="horizontal", baseline=None, color=BLUE)
    side.set(title="Purity now", xlim=(0.22, 1.02), xticks=[0.25, 0.5, 0.75, 1], ylim=(pairs, 0))
    for each in (axes, side):
        each.yaxis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5, 10]))
    sheet.advance(4.55)
