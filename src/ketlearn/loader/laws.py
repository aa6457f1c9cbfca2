"""The mass of a SciPy distribution between points."""

from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals, as_reals
from ketlearn.loader.figures import Figures, Marginal
from ketlearn.loader.grid import Axis, Grid

_TAILS: Any = np.geomspace(0.1, 1e-8, 8)  # where a tail may be clipped
_LEAST_TAILS = 4  # it is followed at least to 0.01%
_SPENT = 0.1  # a tail ends where P(beyond x) x^2, its part in the variance, is this share of its peak
_NEAR = 0.25  # the end of the support is taken if it widens the range by no more than this
_QUBITS = 10  # of the points that stand for the whole distribution


class Law:
    """A distribution of one column, with `column`, a fine version of it out to where its tails are spent."""

    def __init__(self, distribution: Any, points: int) -> None:
        self._distribution = distribution
        self._quantile = getattr(distribution, "ppf", None) or distribution.icdf
        lower, median, upper = self._range([0.25, 0.5, 0.75])
        self._median = median
        reach = [self._reach(shares) for shares in (_TAILS, 1 - _TAILS)]
        stepped = hasattr(distribution, "pmf") and distribution.pmf(median) > 0
        self.unit = float(stepped and all(round(x - median, 9).is_integer() for x in (lower, upper, *reach)))
        support = np.array(distribution.support(), float)
        near = np.abs(support - reach) <= _NEAR * (reach[1] - reach[0])
        fits = self.unit and reach[1] - support[0] < points  # then outcome k can count from the least value
        low, high = np.where(near | [bool(fits), bool(fits and np.ptp(support) < points)], support, reach)
        if self.unit and high - low < 1 << _QUBITS:
            values = np.arange(low, high + 0.5)
        else:
            values = Axis("x", _QUBITS, low, high, median, upper - lower or 1.0).points
            values = low + np.unique((values - low).round()) if self.unit else values
        edges = np.concatenate([[low - 1], (values[1:] + values[:-1]) / 2, [high + 1]])
        self.column = Marginal(values, self.between(edges, clip=True)[0])

    def between(self, edges: Reals, *, clip: bool) -> tuple[Reals, float]:
        """Return the mass between edges, and that beyond them, which with `clip` also goes to the ends."""
        law = self._distribution
        tries = [edges]
        if self.unit:  # a whole number on an edge is shared, and SciPy's newer laws interpolate between two
            tries = [self._median + np.floor(edges - self._median + shift) for shift in (-1e-6, 1e-6)]
        below, above = (
            np.mean([as_reals(function(each), "The distribution") for each in tries], axis=0)
            for function in (law.cdf, getattr(law, "sf", None) or law.ccdf)
        )
        # Past the median, differences of the upper tail keep their digits.
        mass = np.maximum(np.where(below[1:] < 0.5, np.diff(below), -np.diff(above)), 0)
        mass[0] += below[0] * clip
        mass[-1] += above[-1] * clip
        return mass, max(float(below[0] + above[-1]), 0.0)

    def _reach(self, shares: Reals) -> float:
        peak = 0.0
        for place, (tail, share) in enumerate(zip(_TAILS, shares, strict=True), 1):
            (end,) = self._range([share])
            peak = max(peak, part := tail**0.5 * abs(end - self._median))
            if place >= _LEAST_TAILS and 0 < part <= _SPENT**0.5 * peak:
                break
        return end

    def _range(self, shares: list[float]) -> list[float]:
        return list(as_reals(self._quantile(np.array(shares)), "The distribution's range").tolist())


def joint_mass(distribution: Any, grid: Grid) -> tuple[Reals, Figures]:
    """Return the mass of a density in each cell of an even grid, and its figures within that grid."""
    # Each cell is the mean over a finer grid, so that a narrow ridge between the points is not missed.
    columns = len(grid.axes)
    extra = min(max(18 - grid.qubits, 0) // columns, 4)
    margins = [axis.step * (1 - 0.5**extra) / 2 for axis in grid.axes]
    fine = Grid(
        tuple(
            Axis(a.name, a.qubits + extra, a.low - m, a.high + m)
            for a, m in zip(grid.axes, margins, strict=True)
        )
    )
    points = fine.points.T if hasattr(distribution, "dataset") else fine.points  # gaussian_kde takes columns
    density = as_reals(distribution.pdf(points), "The density")
    cells = density.reshape([n for size in grid.shape for n in (size, 1 << extra)])
    mass = cells.mean(tuple(range(1, 2 * columns, 2))).ravel() * np.prod([a.step for a in grid.axes])
    return mass, Figures.on_grid(fine, density / (density.sum() or 1))
