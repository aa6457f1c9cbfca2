"""Draw a density matrix and its spectrum."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.report.sheet import BLUE, GREY, INK, LEFT, Sheet, shorten
from ketlearn.state.summary import Levels

_CELLS = 32  # along a side. Any smaller, and the four corners of a GHZ state are easily missed.
_LABELS = 12  # along a side
_NUMBERED = 4  # the largest side whose cells have room for a number
_LINEAR = 16  # eigenvalues that are spaced evenly
_SMALLEST = 1e-6  # eigenvalue on a logarithmic axis
# Images, since thousands of vector cells are slow to write and show seams.
IMAGE: dict[str, Any] = {"cmap": "RdBu_r", "interpolation": "nearest", "aspect": "auto"}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def draw_matrix(sheet: Sheet, rho: Complexes, target: Complexes | None, name: str, levels: Levels) -> None:
    """Draw the real and imaginary parts, beside those of the target and of the difference."""
    block = len(rho) // _leading(levels.dims, _CELLS)[1]
    if target is None:
        (cells,) = pool([rho], block)
        side, limit = 3.0 if len(rho) > 2 else 2.0, colour_limit(cells)
        for column, (part, values) in enumerate({"Real": cells.real, "Imaginary": cells.imag}.items()):
            axes = sheet.axes(LEFT + 0.2 + column * (side + 0.3), 0.35, side, side)
            _heat_map(axes, values, limit, levels, rows=column == 0, columns=True)
            axes.set_title(f"{part} part of ρ")
        colour_scale(sheet.axes(LEFT + 2 * side + 0.7, 0.35, 0.11, side), limit)
        sheet.advance(side + 0.35)
    else:
        side, lefts = 2.0, (1.0, 3.1, 5.82)
        cells, wanted = pool([rho, target], block)
        (difference,) = pool([rho - target], block)
        limits = [max(colour_limit(cells), colour_limit(wanted))] * 2 + [colour_limit(difference)]
        titles = ("Estimate ρ", f"Target: {shorten(name, 20)}" if name else "Target", "ρ − target")
        for column, matrix in enumerate((cells, wanted, difference)):
            for row, values in enumerate((matrix.real, matrix.imag)):
                axes = sheet.axes(lefts[column], 0.35 + row * (side + 0.1), side, side)
                _heat_map(axes, values, limits[column], levels, rows=column == 0, columns=row == 1)
                if row == 0:
                    axes.set_title(titles[column])
                if column == 0:
                    axes.set_ylabel(("Real part", "Imaginary part")[row])
            if column:
                colour_scale(
                    sheet.axes(lefts[column] + side + 0.06, 0.35, 0.08, 2 * side + 0.1), limits[column]
                )
        sheet.advance(2 * side + 0.45)
    sheet.advance(0.3 if len(rho) <= _NUMBERED else 0.55)
    if block > 1:
        sheet.text(1, 0, f"Each cell shows the largest entry of its {block} × {block} block.", color=GREY)
        sheet.advance(0.2)


def _leading(dims: tuple[int, ...], most: int) -> tuple[int, int]:
    """Return how many of the first sites, one at least, have at most so many states, and their states."""
    sites = max(int(np.searchsorted(np.cumprod(dims), most, side="right")), 1)
    return sites, math.prod(dims[:sites])


def pool(matrices: list[Complexes], block: int) -> list[Complexes]:
    """Shrink matrices to the cells of a plot, by keeping of each block the entry where they are largest.

    An average would wash a sparse state out. All keep the same entries, so that they can be compared.
    """
    side = len(matrices[0]) // block
    sizes = np.sum([np.abs(matrix) for matrix in matrices], axis=0)
    best = sizes.reshape(side, block, side, block).swapaxes(1, 2).reshape(side, side, -1).argmax(axis=2)
    rows, columns = np.indices((side, side)) * block + np.divmod(best, block)
    return [matrix[rows, columns] for matrix in matrices]


def colour_limit(cells: Complexes) -> float:
    """Return the end of the colour scale: the largest part, rounded up to two digits."""
    largest = max(np.abs(cells.real).max(), np.abs(cells.imag).max(), 1e-6)
    unit = 10.0 ** (math.floor(math.log10(largest)) - 1)
    return float(math.ceil(largest / unit - 1e-6) * unit)


def _heat_map(axes: Axes, values: Reals, limit: float, levels: Levels, *, rows: bool, columns: bool) -> None:
    side = len(values)
    axes.imshow(values, vmin=-limit, vmax=limit, extent=(0, side, side, 0), **IMAGE)
    # The margin keeps the frame off the corners, where the entries of a GHZ state are.
    margin = side / 80
    axes.set(xlim=(-margin, side + margin), ylim=(side + margin, -margin))
    axes.spines[:].set(visible=True, color="#c5cad1")
    sites, groups = _leading(levels.dims, _LABELS)
    grouped, every = sites < len(levels.dims), -(-groups // _LABELS)
    places = (np.arange(0, groups, every) + 0.5) * side / groups
    labels = [
        label + "…" * grouped for label in Levels(levels.dims[:sites], levels.letters).labels()[::every]
    ]
    axes.tick_params(length=0)
    axes.xaxis.set_major_locator(NullLocator())
    axes.yaxis.set_major_locator(NullLocator())
    if rows:
        axes.set_yticks(places, [f"⟨{label}|" for label in labels])
    if columns:
        axes.set_xticks(places, [f"|{label}⟩" for label in labels], rotation=90 * (side > _NUMBERED))
    if grouped:
        edges = np.arange(1, groups) * side / groups
        for lines in (axes.hlines, axes.vlines):
            lines(edges, 0, side, colors="black", alpha=0.08, linewidth=0.5)
    elif side <= _NUMBERED:
        digits = max(3, 1 - math.floor(math.log10(limit)))
        for (row, column), value in np.ndenumerate(values):
            if text := f"{value:.{digits}f}".replace("-", "−") if round(value, digits) else "":
                colour = "white" if abs(value) > 0.6 * limit else INK
                axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=22 / digits, c=colour)


def colour_scale(axes: Axes, limit: float) -> None:
    axes.imshow(np.linspace(1, -1, 256)[:, None], extent=(0, 1, -limit, limit), **IMAGE)
    axes.spines[:].set_visible(False)
    axes.xaxis.set_major_locator(NullLocator())
    axes.yaxis.tick_right()
    axes.set_yticks([-limit, 0, limit], [f"−{limit:.2g}", "0", f"{limit:.2g}"], rotation=90, va="center")
    for label, alignment in zip(axes.get_yticklabels(), ("bottom", "center", "top"), strict=True):
        label.set(va=alignment)


def draw_spectrum(axes: Axes, values: Reals, target: Reals | None = None) -> None:
    """Draw eigenvalues, largest first: as bars up to four of them, and on a logarithmic scale beyond."""
    ranks, shown = np.arange(1, len(values) + 1), values > _SMALLEST
    axes.set_title("Spectrum")
    zeros = len(values) - int(shown.sum())
    axes.set_xlabel("Eigenvalue number" + f" ({zeros:,} under 10⁻⁶)" * (zeros > 0 and len(values) > 4))
    if len(values) <= 4:
        axes.bar(ranks, values, 0.9, color=BLUE, label="estimate")
        for rank, value in enumerate(values, 1):
            height, colour = (value / 2, "white") if value > 0.3 else (value + 0.06, INK)
            axes.text(rank, height, f"{value:.4f}", ha="center", va="center", size=7, color=colour)
        axes.set(xticks=ranks, yticks=[0, 0.5, 1], ylim=(0, 1.05), xlim=(0.45, len(values) + 0.55))
    else:
        lowest = math.floor(math.log10(min(values[shown].min(), 0.1)))
        powers = range(0, lowest - 1, -2 if lowest < -5 else -1)
        # Plotting the logarithms avoids Matplotlib's log axes, whose labels start its slow maths parser.
        place = ranks if len(values) <= _LINEAR else np.log2(ranks)
        axes.plot(place[shown], np.log10(values[shown]), "o-", color=BLUE, ms=3.5, lw=0.8, label="estimate")
        axes.set_yticks(powers, ["10" + str(p).translate(_SUPERSCRIPTS) if p else "1" for p in powers])
        ticks = 2 ** np.arange(0, len(values).bit_length(), 1 + (len(values) > 64))
        ticks = ranks if len(values) <= 9 else ticks
        axes.set_xticks(place[ticks - 1], [str(tick) for tick in ticks])
        axes.set(ylim=(1.04 * lowest, -0.06 * lowest), xlim=(place[0] - 0.4, place[-1] + 0.4))
    if target is not None:
        used = target > _SMALLEST
        x, y = (ranks[used], target[used]) if len(values) <= 4 else (place[used], np.log10(target[used]))
        axes.plot(x, y, "_", color=INK, ms=12, mew=1.2, label="target")
        axes.legend(loc="upper right", fontsize=7.5, handlelength=1.5)
