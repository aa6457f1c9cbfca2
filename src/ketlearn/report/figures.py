"""The plots, as Matplotlib figures. None of them touches pyplot, the backend or the global settings."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.figure import Figure

from ketlearn.core.errors import InputError
from ketlearn.core.wording import printable
from ketlearn.process import Gate, GateSummary, GateTracker
from ketlearn.report.chain import chain_figure, chain_summary
from ketlearn.report.draw_gate import draw_gate
from ketlearn.report.draw_history import draw_history
from ketlearn.report.draw_residuals import draw_bases, draw_counts, draw_scores
from ketlearn.report.draw_state import draw_matrix, draw_spectrum
from ketlearn.report.history import History
from ketlearn.report.overview import Overview, Result, Target, overview_of, states_of
from ketlearn.report.residuals import Residuals
from ketlearn.report.sheet import GREY, LEFT, RED, RIGHT, Sheet, drawing, shorten
from ketlearn.state.estimators.result import Fit
from ketlearn.state.tracking import Report

_MARGIN = 0.3
_FIGURES = 12  # at the head of a plot


def plot(result: Result, target: Target = None, **details: Any) -> Figure:
    """Return all the plots of a result on one sheet, under its figures and warnings, as `--plot` does.

    Args:
        result: A fit, a chain, a gate, a tracker, a learner, a summary, a ket of shape (d,) or a density
            matrix, (d, d).
        target: A name, a ket or a density matrix to compare it with.
        **details: `title`; the `name` of a target that is an array; observables to `expect`; a tracker's
            `history`, and its threshold `below`; `notes` of your own; and `levels` and `dims`, as for
            `plot_matrix`.

    Returns:
        A Matplotlib figure, which is not registered with pyplot.

    Raises:
        InputError: If the result is no state, or the target does not fit it.
    """
    if chain := chain_summary(result, target, **details):
        return chain_figure(chain, details.get("title"))
    return overview_figure(overview_of(result, target, **details))


def plot_matrix(
    result: Result,
    target: Target = None,
    *,
    name: str | None = None,
    levels: str | None = None,
    dims: Sequence[int] | None = None,
) -> Figure:
    """Return the real and imaginary parts of a density matrix, as heat maps beside the target's.

    Args:
        result: As for `plot`.
        target: As for `plot`. The difference from it is drawn too, on a colour scale of its own.
        name: What to call a target that is given as an array.
        levels: A letter for each level, such as "HV" or "ge". Photons have H and V, and all else digits.
        dims: The dimension of each site, for a ket or a matrix that is not of qubits.

    Returns:
        A Matplotlib figure.

    Raises:
        InputError: If the result is no state, or the target does not fit it.

    >>> len(plot_matrix([[0.5, 0.5j], [-0.5j, 0.5]]).axes)
    3
    """
    return matrix_figure(states_of(result, target, name, levels=levels, dims=dims))


def plot_gate(
    gate: Gate | GateTracker | GateSummary, target: Target = None, *, name: str | None = None
) -> Figure:
    """Return a gate's Pauli transfer matrix. With a target, it adds the difference and the largest errors.

    Args:
        gate: The result of `process.fit`, the tracker of a gate, or the summary of either.
        target: A name or a unitary.
        name: What to call a target that is given as an array.

    Returns:
        A Matplotlib figure.

    Raises:
        InputError: If the target does not fit the gate.
    """
    return matrix_figure(overview_of(gate, target, name=name))


def plot_spectrum(result: Result, target: Target = None) -> Figure:
    """Return the eigenvalues of a density matrix, largest first, with the target's if one is given.

    Args:
        result: As for `plot`.
        target: As for `plot`.

    Returns:
        A Matplotlib figure.

    Raises:
        InputError: If the result is no state, or the target does not fit it.
    """
    overview = states_of(result, target, None)
    with drawing(4.5) as sheet:
        draw_spectrum(sheet.axes(0.6, 0.35, 3.7, 2.2), overview.spectrum, overview.target_spectrum)
        sheet.advance(3.05)
    return sheet.figure


def plot_residuals(fit: Fit) -> Figure:
    """Return the observed counts against those that a fit expects, with the worst outcomes named.

    Args:
        fit: The result of `state.fit`. See `Residuals` for what is drawn.

    Returns:
        A Matplotlib figure.

    Raises:
        InputError: If it is anything else, and so has no counts.
    """
    residuals = Residuals(fit)
    with drawing() as sheet:
        _draw_checks(sheet, None, residuals)
    return sheet.figure


def plot_history(reports: Iterable[Report], *, name: str = "", below: float | None = None) -> Figure:
    """Return the fidelity, purity and alarms of a tracked state or gate over time.

    Args:
        reports: A `History`, or the reports that `state.track` or `process.track` yields.
        name: What to call the target.
        below: A threshold of the fidelity, to draw as a line.

    Returns:
        A Matplotlib figure.

    Raises:
        InputError: If there are no reports.
    """
    if not (history := History(reports)):
        raise InputError("There are no reports to plot. Give those of state.track, or a History of them.")
    with drawing() as sheet:
        draw_history(sheet, history, printable(name), below)
    return sheet.figure


def matrix_figure(overview: Overview) -> Figure:
    """Return the density matrix of an overview."""
    with drawing() as sheet:
        _draw_result(sheet, overview)
    return sheet.figure


def checks_figure(overview: Overview) -> Figure:
    """Return the spectrum of an overview, with its residuals if it has counts."""
    with drawing() as sheet:
        _draw_checks(sheet, overview, overview.residuals)
    return sheet.figure


def overview_figure(overview: Overview) -> Figure:
    """Return the whole of an overview."""
    with drawing() as sheet:
        _draw_heading(sheet, overview)
        if overview.history:
            draw_history(sheet, overview.history, overview.name, overview.below)
        _draw_result(sheet, overview)
        _draw_checks(sheet, overview, overview.residuals)
    return sheet.figure


def _draw_result(sheet: Sheet, overview: Overview) -> None:
    if overview.gate is None:
        draw_matrix(sheet, overview.rho, overview.target_matrix, overview.name, overview.levels)
    else:
        draw_gate(sheet, overview.gate, overview.name)


def _draw_checks(sheet: Sheet, overview: Overview | None, residuals: Residuals | None) -> None:
    bases = residuals is not None and residuals.by_basis is not None
    columns, gap = max((overview is not None) + (residuals is not None) + bases, 2), 0.62
    width = (RIGHT - LEFT + gap) / columns - gap
    panels = (sheet.axes(LEFT + column * (width + gap), 0.35, width, 1.6) for column in range(columns))
    if overview:
        draw_spectrum(next(panels), overview.spectrum, overview.target_spectrum)
    if residuals:
        draw_counts(next(panels), residuals)
    if residuals and bases:
        draw_bases(next(panels), residuals)
    sheet.advance(2.45)
    if residuals:
        draw_scores(sheet, residuals)


def _draw_heading(sheet: Sheet, overview: Overview) -> None:
    """Write the figures and the warnings, which must go wherever the picture is pasted."""
    sheet.text(_MARGIN, 0.2, shorten(overview.title, 60), size=13, weight="bold")
    sheet.text(_MARGIN, 0.46, overview.origin, color=GREY)
    sheet.advance(0.74)
    figures = {name: str(estimate) for name, estimate in overview.figures.items()}
    for index, (name, text) in enumerate(list(figures.items())[:_FIGURES]):
        if index and index % 3 == 0:
            sheet.advance(0.42)
        label = f"Fidelity to {shorten(overview.name, 24)}" if name == "Fidelity" and overview.name else name
        sheet.text(_MARGIN + index % 3 * 2.7, 0, label + " in bits" * (name == "Entropy"), color=GREY)
        sheet.text(_MARGIN + index % 3 * 2.7, 0.16, text, size=11 if len(text) < 30 else 9)
    sheet.advance(0.47)
    for heading, text in overview.warnings.items():
        lines = textwrap.wrap(f"{heading}: {text}", 104)
        box = {"facecolor": "#fdecea", "edgecolor": RED, "linewidth": 0.8, "pad": 4}
        sheet.text(_MARGIN + 0.05, 0.05, "\n".join(lines), color=RED, weight="bold", bbox=box)
        sheet.advance(0.145 * len(lines) + 0.2)
    for heading, text in overview.statements.items():
        lines = textwrap.wrap(f"{heading}: {text}", 125, max_lines=3, placeholder=" …")
        sheet.text(_MARGIN, 0, "\n".join(lines), color=GREY)
        sheet.advance(0.145 * len(lines) + 0.03)
