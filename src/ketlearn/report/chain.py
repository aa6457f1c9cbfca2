"""Where a chain is bad: the error at each qubit and bond, and the entanglement along it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ketlearn.core.wording import printable
from ketlearn.report.html import embedded, fill
from ketlearn.report.sheet import BLUE, GREY, LEFT, RED, RIGHT, Sheet, drawing, render, shorten
from ketlearn.state.estimate import Estimate
from ketlearn.state.models.chain.problems import Withheld
from ketlearn.state.models.chain.result import Chain
from ketlearn.state.models.chain.summary import ChainSummary

_MARGIN, _PANEL, _GAP = 0.3, 1.35, 0.8  # inches
_ROWS = 5  # of the tables of worst qubits and bonds
_LABELLED = 3  # errors that stand out, in a panel


def chain_summary(
    result: object, target: Any, expect: Any = (), name: str | None = None, **_: Any
) -> ChainSummary | None:
    """Return the summary of a chain, or None for another result. A summary is not worked out again."""
    if isinstance(result, Chain):
        return result.summary(target, expect, name=name)
    return result if isinstance(result, ChainSummary) else None


def chain_figure(summary: ChainSummary, title: str | None = None) -> Figure:
    """Return the three profiles on one sheet, under the figures and warnings."""
    with drawing() as sheet:
        sheet.text(_MARGIN, 0.2, shorten(printable(title or "Chain"), 60), size=13, weight="bold")
        sheet.advance(0.46)
        for line in _lines(summary):
            sheet.text(_MARGIN, 0, line[0], color=RED if line[1] else GREY, family="monospace", size=8)
            sheet.advance(0.15)
        _draw_profiles(sheet, summary)
    return sheet.figure


def chain_page(summary: ChainSummary, title: str | None = None) -> str:
    """Return the HTML page of a chain."""
    with drawing() as sheet:
        _draw_profiles(sheet, summary)
    figures = {name.capitalize(): figure for name, figure in summary.figures.items()}
    figures |= {f"⟨{label}⟩": figure for label, figure in summary.expectations.items()}
    qubits, bonds = summary.qubit_errors, summary.bond_errors
    return fill(
        "chain.html",
        title=printable(title or "Chain"),
        summary=summary,
        figures={name: str(figure).partition(" ")[::2] for name, figure in figures.items()},
        image=embedded(render(sheet.figure, "png")),
        tables={
            "Worst qubits": [(summary.names[j], qubits[j]) for j in summary.worst(qubits, _ROWS)],
            "Worst bonds": [(summary.bond_name(j), bonds[j]) for j in summary.worst(bonds, _ROWS)],
        },
    )


def _lines(summary: ChainSummary) -> list[tuple[str, bool]]:
    """Return each line of the summary's text, and whether it is part of a warning."""
    lines, grave = [], False
    for line in str(summary).splitlines():
        if line[2] != " ":
            grave = any(line[2:].startswith(name) for name, said in summary.statements.items() if said.grave)
        lines.append((printable(line), grave))
    return lines


def _draw_profiles(sheet: Sheet, summary: ChainSummary) -> None:
    against = f"against {shorten(printable(summary.target), 30)}" if summary.target else "from noise"
    names = [printable(str(name)) for name in summary.names]
    panels = {
        f"Error at each qubit, {against}": (summary.qubit_errors, 0.0, "Share of −ln F"),
        f"Error around each bond, {against}": (summary.bond_errors, 0.5, "1 − F of four qubits"),
        "Entanglement across each bond": (summary.entanglement, 0.5, "Bits"),
    }
    for heading, (figures, offset, unit) in panels.items():
        axes = sheet.axes(LEFT, 0.4, RIGHT - LEFT, _PANEL)
        withheld = isinstance(figures[0], Withheld)
        axes.set_title(heading + ": withheld, and only as fitted" * withheld)
        _draw_profile(axes, figures, offset)
        if figures is not summary.entanglement:
            _mark(axes, summary, figures, offset)
        axes.set(xlim=(-0.7, len(names) - 0.3), xlabel="Qubit", ylabel=unit)
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(lambda place, _: names[int(place)] if 0 <= place < len(names) else "")
        sheet.advance(_PANEL + _GAP)
    sheet.advance(0.1)


def _mark(axes: Axes, summary: ChainSummary, errors: Sequence[Estimate], offset: float) -> None:
    """Colour the errors that stand out, and name the largest of each group of neighbours."""
    named: list[int] = []
    for place in summary.outliers(errors):
        point = (place + offset, errors[place].value)
        axes.plot(*point, "o", color=RED, markersize=4.5)
        if len(named) < _LABELLED and all(abs(place - other) > len(errors) / 10 for other in named):
            named.append(place)
            label = printable(summary.bond_name(place) if offset else str(summary.names[place]))
            side = "left" if place < 0.85 * len(errors) else "right"
            shift = (6 if side == "left" else -6, 3)
            axes.annotate(label, point, shift, textcoords="offset points", color=RED, ha=side)


def _draw_profile(axes: Axes, figures: Sequence[Estimate], offset: float) -> None:
    places = np.arange(len(figures)) + offset
    size = float(np.clip(300 / len(figures), 1, 3.5))
    if isinstance(figures[0], Withheld):
        axes.plot(
            places, [getattr(figure, "fitted", 0) for figure in figures], "x", color=GREY, markersize=size
        )
    else:
        lows, highs = zip(*((figure.low, figure.high) for figure in figures), strict=True)
        axes.vlines(places, lows, highs, color=BLUE, alpha=0.35, linewidth=size / 2)
        axes.plot(places, [figure.value for figure in figures], "o", color=BLUE, markersize=size)
    axes.set_ylim(0, 1.15 * max(axes.dataLim.y1, 1e-4))
    axes.grid(axis="y")
