"""Draw a gate's transfer matrix, and the terms of its error."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from ketlearn.core.arrays import Reals
from ketlearn.process.representations import Dims, choi_of, string_names, transfer_matrix
from ketlearn.process.wording import GateSummary
from ketlearn.report.draw_state import IMAGE, colour_limit, colour_scale, pool
from ketlearn.report.sheet import BLUE, GREY, INK, LEFT, RED, RIGHT, Sheet, shorten
from ketlearn.state.estimate import Estimate

_CELLS, _LABELS = 64, 16  # along a side
_NUMBERED = 4  # the largest side whose cells have room for a number


def draw_gate(sheet: Sheet, summary: GateSummary, name: str) -> None:
    """Draw the transfer matrix beside the target's and their difference, and then the largest errors."""
    gate, target = summary.gate, summary.unitary
    dims, panels = (gate.output_dims, gate.input_dims), {"Transfer matrix": gate.ptm}
    if target is not None:
        wanted = transfer_matrix(choi_of(target[None]), *dims[::-1])
        panels |= {
            f"Target: {shorten(name, 20)}" if name else "Target": wanted,
            "Difference": gate.ptm - wanted,
        }
    side, lefts = (3.4, [1.0]) if target is None else (2.0, [1.0, 3.1, 5.82])
    block = math.gcd(len(gate.ptm), -(-len(gate.ptm) // _CELLS)) if dims[0] == dims[1] else 1
    for column, (title, values) in enumerate(panels.items()):
        cells = pool([values.astype(complex)], block)[0].real if block > 1 else values
        limit = colour_limit(cells.astype(complex)) if title == "Difference" else max(np.abs(cells).max(), 1)
        axes = sheet.axes(lefts[column], 0.35, side, side)
        _heat_map(axes, cells, limit, dims, rows=column == 0)
        axes.set_title(title)
        if column or target is None:
            colour_scale(sheet.axes(lefts[column] + side + 0.06, 0.35, 0.08, side), limit)
    sheet.advance(side + 1)
    if block > 1:
        sheet.text(1, 0, f"Each cell shows the largest entry of its {block} × {block} block.", color=GREY)
        sheet.advance(0.2)
    if (budget := summary.budget) is not None:
        width = (RIGHT - LEFT - 0.8) / 2
        kinds = {"Unwanted rotations θ, in radians": budget.hamiltonian, "Pauli error rates": budget.pauli}
        for column, (title, terms) in enumerate(kinds.items()):
            axes = sheet.axes(LEFT + column * (width + 0.8), 0.3, width, 1.5)
            _terms(axes, terms, summary.standing_out(terms))
            axes.set_title(title)
        sheet.advance(2.25)
        sheet.text(
            LEFT, 0, "Bars have 95% intervals. Red ones stand out from the noise of all terms.", color=GREY
        )
        sheet.advance(0.25)


def _heat_map(axes: Axes, cells: Reals, limit: float, dims: tuple[Dims, Dims], *, rows: bool) -> None:
    outputs, inputs = map(string_names, dims)
    axes.imshow(cells, vmin=-limit, vmax=limit, extent=(0, len(inputs), len(outputs), 0), **IMAGE)
    axes.spines[:].set(visible=True, color="#c5cad1")
    axes.tick_params(length=0, labelsize=6.5)
    across, down = (slice(None, None, -(-len(names) // _LABELS)) for names in (inputs, outputs))
    axes.set_xticks(
        np.arange(len(inputs))[across] + 0.5, inputs[across], rotation=90 * (len(inputs) > _NUMBERED)
    )
    axes.set_yticks(np.arange(len(outputs) * rows)[down] + 0.5, outputs[down] * rows)
    axes.set(xlabel="Input", ylabel="Output" * rows)
    for (row, column), value in np.ndenumerate(cells if max(cells.shape) <= _NUMBERED else np.zeros((0, 0))):
        text, colour = f"{value:z.3f}".replace("-", "−"), "white" if abs(value) > 0.6 * limit else INK
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=7, c=colour)


def _terms(axes: Axes, terms: Mapping[str, Estimate], clear: Mapping[str, Estimate]) -> None:
    values, lows, highs = np.reshape(
        [(term.value, term.low, term.high) for term in terms.values()], (-1, 3)
    ).T
    places = np.arange(len(terms))
    axes.bar(places, values, 0.7, color=[RED if name in clear else BLUE for name in terms], alpha=0.75)
    axes.vlines(places, lows, highs, color=INK, linewidth=0.8)
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.set_xticks(places, list(terms), rotation=90 * (sum(map(len, terms)) > 30))
