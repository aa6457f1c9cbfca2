"""Draw a tracked state's figures over time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from ketlearn.core.arrays import Reals
from ketlearn.report.history import History
from ketlearn.report.sheet import BLUE, GREY, LEFT, RED, RIGHT, Sheet, shorten
from ketlearn.report.times import time_axis
from ketlearn.state.estimate import Estimate

_VAGUE = 0.2  # the width of a fidelity's band, past which the value in it means little


def draw_history(sheet: Sheet, history: History, name: str, below: float | None = None) -> None:
    """Draw the fidelity with its band, if there was a target, then the purity. Alarms are lines in both."""
    reports = list(history)
    clock = time_axis([(report.time, report.when) for report in reports])
    x = clock.places([r.time for r in reports]) if clock else np.array([r.updates for r in reports], float)
    alarms = x[[report.alarm for report in reports]]
    # The first guesses are wild, and would squash the rest. They end, at the latest, before the first alarm.
    settled = x >= x[x < alarms.min(initial=x[0] + (x[-1] - x[0]) / 25)].max(initial=x[0])
    traces = {"Purity": np.array([[report.purity, np.nan, np.nan] for report in reports])}
    if any(report.fidelity for report in reports):
        estimates = [report.fidelity or Estimate(np.nan) for report in reports]
        title = f"Fidelity to {shorten(name, 40)}" if name else "Fidelity"
        traces = {title: np.array([[e.value, e.low, e.high] for e in estimates])} | traces
        # Just after a jump the tracker knows little, and says so by its band. Its guesses there are left out.
        width = traces[title][:, 2] - traces[title][:, 1]
        vague = width > max(_VAGUE, 3 * float(np.median(width)))
        for trace in traces.values():
            trace[vague, 0] = np.nan
    for row, (title, trace) in enumerate(traces.items()):
        height = 1.15 if row else 1.9
        axes = sheet.axes(LEFT, 0.35, RIGHT - LEFT, height)
        _trace(axes, x, trace, settled)
        if len(alarms):
            # Fainter when there are many, so that the trace shows through.
            alpha, tall = max(min(10 / len(alarms), 0.9), 0.15), axes.get_xaxis_transform()
            axes.vlines(alarms, 0, 1, RED, transform=tall, lw=0.8, alpha=alpha, label="alarm", zorder=1)
        axes.set_title(title)
        if below is not None and title != "Purity":
            axes.axhline(below, color=GREY, lw=0.8, ls="--", label="threshold")
            bottom, top = axes.get_ylim()
            axes.set_ylim(min(bottom, below - (top - below) / 10), max(top, below + (below - bottom) / 10))
        if clock:
            clock.dress(axes, label=row == len(traces) - 1)
        elif x[-1] >= 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if row == 0 and axes.get_legend_handles_labels()[0]:
            axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=3, fontsize=7.5)
        sheet.advance(height + 0.5)
    if not clock:
        axes.set_xlabel("Updates")
    sheet.advance(0.35)


def _trace(axes: Axes, x: Reals, trace: Reals, settled: NDArray[np.bool_]) -> None:
    value, low, high = trace.T
    if not np.isnan(low).all():
        axes.fill_between(x, low, high, color=BLUE, alpha=0.2, lw=0, label="95% band")
    axes.plot(x, value, color=BLUE, lw=1.1, marker="o" if len(x) < 40 else "", ms=3)
    known = np.isfinite(value)
    seen = trace[settled & known] if (settled & known).any() else trace
    bottom, top = min(np.nanmin(seen), np.nanmin(high[settled], initial=np.inf)), np.nanmax(seen)
    margin = (top - bottom) / 10 if top - bottom > 1e-6 else 0.009
    axes.set_ylim(bottom - margin, top + margin)
    axes.margins(x=0.01)
    axes.ticklabel_format(useOffset=False)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color="#e6e9ed", lw=0.6)
    axes.set_axisbelow(True)
