"""Choose the points of a column."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.loader.figures import TAIL, Figures, Marginal
from ketlearn.loader.grid import Axis, Grid
from ketlearn.loader.moments import TAIL_QUBITS

_FINE = 3  # steps to the interquartile range. A normal's spread is then off by under 1%
_HEAVY = 8  # the range of heavy tails, in interquartile ranges. Ten million normal samples stay within it
_COMB = 16  # with fewer distinct values than this to a cell, unequal shares of them would show
_PIECE = 2**14  # values tested at a time, so that those on no lattice are soon seen
_TRIED_QUBITS = 10  # beyond, each qubit only halves the error
_MOST_EVEN_QUBITS = 12  # that even spacing takes of its own accord
_CLOSE = 0.7  # a correlation that coarse points may be unable to reach


def choose_axis(name: str, column: Marginal, unit: float, qubits: int, *, exact: bool, even: bool) -> Axis:
    """Return even points over all of a column if they resolve its bulk, or else those that move it least.

    Args:
        unit: the distance of a lattice that holds the values, or 0.
        exact: whether to use all of `qubits`, even for a few whole numbers.
        even: whether the points must be evenly spaced.
    """
    low, high = column.values[[0, -1]].tolist()
    if low == high:
        qubits = qubits if exact else 1
        return Axis(name, qubits, low, low + max(1.0, abs(low) * 1e-6) * (2**qubits - 1))
    covering = _even(name, qubits, low, high, unit, exact)
    if covering.step <= max(_width(column) / _FINE, 1.5 * unit):
        return covering
    ends = [(a, b) for a, b in product(_ends(column, qubits), -_ends(column.negated, qubits)) if a < b]
    if unit:
        ends = [(low + (a - low) // unit * unit, high - (high - b) // unit * unit) for a, b in ends]
    evens = [covering, *(_even(name, qubits, a, b, unit, True) for a, b in ends)]
    scored = [(_error(axis, column), axis) for axis in evens]
    if not even and qubits > 1 and high - low > _HEAVY * _width(column):
        tried, whole = min(qubits, _TRIED_QUBITS), unit == 1 and low.is_integer()
        for axis in _uneven(name, qubits, column, ends, whole):
            scored.append((_error(replace(axis, qubits=tried), column) / 2 ** (qubits - tried), axis))
    return min(scored, key=lambda pair: pair[0])[1]


def aligned(axes: Sequence[Axis], raw: Figures, free: Sequence[bool], *, even: bool) -> Iterator[Grid]:
    """Yield grids on which closely correlated columns have the same points, in standard deviations.

    Few points that do not line up put a ceiling on the correlation, whatever their probabilities. The
    points are chosen for those columns pooled, then for the first, and then for the rest. Only the `free`
    columns may move.
    """
    left, groups = [k for k in range(len(axes)) if free[k]], list[dict[int, float]]()
    for j in sorted(left, key=lambda j: -(raw.correlation[j] ** 4).sum()):  # the most closely tied first
        near = [k for k in left if abs(raw.correlation[j, k]) > _CLOSE and axes[k].qubits == axes[j].qubits]
        if j in left and len(near) > 1:
            groups.append({k: math.copysign(raw.marginals[k].spread, raw.correlation[j, k]) for k in near})
            left = [k for k in left if k not in near]
    for pool in (slice(None), slice(1), slice(1, None)) if groups else ():
        moved = list(axes)
        for spreads in groups:
            columns = [(raw.marginals[k], spread) for k, spread in spreads.items()][pool]
            scores = np.hstack([(column.values - column.mean) / spread for column, spread in columns])
            pooled = Marginal.of(scores, np.hstack([column.weights for column, _ in columns]))
            shared = choose_axis("", pooled, 0, axes[min(spreads)].qubits, exact=True, even=even)
            for k, spread in spreads.items():
                moved[k] = _rescaled(shared, axes[k].name, raw.marginals[k].mean, spread)
        yield Grid(tuple(moved))


def _rescaled(axis: Axis, name: str, shift: float, factor: float) -> Axis:
    low, high = sorted(shift + factor * end for end in (axis.low, axis.high))
    if axis.scale is None:
        return Axis(name, axis.qubits, low, high)
    return Axis(name, axis.qubits, low, high, shift + factor * axis.centre, abs(factor) * axis.scale)


def even_qubits(column: Marginal, unit: float, least: int) -> int:
    """Return the qubits with which even points resolve a column's bulk, within limits."""
    steps = (column.values[-1] - column.values[0]) / (max(_width(column) / _FINE, unit) or 1)
    return min(max(int(np.ceil(steps)).bit_length(), least), _MOST_EVEN_QUBITS)


def lattice_unit(values: Reals, column: Marginal, qubits: int, *, exact: bool) -> float:
    """Return the distance of a lattice that holds all the values: 1, or their least gap. Otherwise 0."""
    low, span = float(column.values[0]), float(column.values[-1] - column.values[0])
    gap = float(np.diff(np.unique(values[:100_000])).min(initial=span))
    for unit in (1.0, gap) if exact and span < 2**qubits else (gap, 1.0):
        if unit / 2 < span < (2**52 if unit == 1 else unit * (_COMB << qubits)):
            unit = unit if unit == 1 else span / round(span / unit)
            pieces = ((values[k : k + _PIECE] - low) / unit for k in range(0, len(values), _PIECE))
            if all(np.abs(multiples - multiples.round()).max() < 1e-6 for multiples in pieces):
                return unit
    return 0.0


def _width(column: Marginal) -> float:
    """Return the interquartile range or, where one value fills that, the mean distance from that value."""
    lower, upper = column.quantile(0.25), column.quantile(0.75)
    return upper - lower or float(column.weights @ np.abs(column.values - lower))


def _ends(column: Marginal, qubits: int) -> Reals:
    """Return places for the first point: the least value, and means of tails that leave the CVaR in reach."""
    shares = [TAIL / 100, TAIL / 10, TAIL / 3, TAIL / 1.5] + [0.03, 0.1, 0.25, 0.5] * (qubits < TAIL_QUBITS)
    return np.unique([column.values[0], *map(column.tail_mean, shares)])


def _even(name: str, qubits: int, low: float, high: float, unit: float, exact: bool) -> Axis:
    """Return even points. On a lattice through `low`, each has the same number of values."""
    if not unit:
        return Axis(name, qubits, float(low), float(high))
    steps = max(round((high - low) / unit), 1)
    qubits = qubits if exact else min(qubits, steps.bit_length())
    last = (1 << qubits) - 1
    return Axis(name, qubits, float(low), float(low + unit * -(-steps // last) * last))


def _uneven(
    name: str, qubits: int, column: Marginal, ends: list[tuple[float, float]], whole: bool
) -> Iterator[Axis]:
    """Yield axes that are dense at the median, or at an end as a log-normal needs."""
    width, median, last = _width(column), column.quantile(0.5), (1 << qubits) - 1
    for (low, high), times in product(ends, 2.0 ** np.arange(-4, 3)):
        if whole and high - low <= 1.1 * last:
            continue
        # Even a Cauchy's peak needs no scale below half its width.
        for centre in [low, high] + [min(max(median, low), high)] * bool(times >= 0.5):
            scale = float(times * width)
            while whole:  # the least step must be 1, so that no two points round to the same number
                step = (
                    scale * (math.asinh((high - centre) / scale) - math.asinh((low - centre) / scale)) / last
                )
                if step >= 1:
                    break
                scale *= 1.001 / step
            yield Axis(name, qubits, float(low), float(high), float(centre), scale, whole)


def _error(axis: Axis, column: Marginal) -> float:
    """Return how much rounding to the points loses, in the bulk and in the tails.

    It adds the mean move, the RMS move and the CVaRs' moves, each on its own scale, to the chance that two
    values fall on one point.
    """
    points, weights = axis.points, column.weights
    places = np.interp(column.values, points, np.arange(len(points))).round().astype(int)
    moves, rounded = np.abs(column.values - points[places]) / column.spread, Marginal(points[places], weights)
    bulk = weights @ moves * column.spread / _width(column) + (np.bincount(places, weights) ** 2).sum()
    sides = [(rounded, column), (rounded.negated, column.negated)] * (axis.qubits >= TAIL_QUBITS)
    cvars = sum(abs(a.tail_mean() - b.tail_mean()) for a, b in sides) / (2 * column.spread)
    return float(bulk + np.sqrt(weights @ moves**2) + cvars)
