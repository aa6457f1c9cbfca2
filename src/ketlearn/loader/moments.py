"""The expectations that binning and training must keep, and what it costs to miss them.

Each is a function f of the columns, with a wanted value. Its miss r = (E f - wanted) / allowance costs

    2 PRICE (sqrt(1 + r^2) - 1)

nats beside the KL. That is quadratic near 0, and linear far off, so that a figure which is out of reach,
such as a correlation without gates, does not spoil the others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.loader.figures import TAIL, Figures, Marginal
from ketlearn.loader.grid import Grid

PRICE = 0.01
# The allowances: of a mean in mean absolute deviations, of a correlation, and of the others as shares.
_MEAN, _CORRELATION, _VARIANCE, _PUT, _CVAR = 0.005, 0.005, 0.007, 0.005, 0.015
_COARSE_PUT = 0.015  # on 3 or 4 qubits, where the puts must not pull the mean away
TAIL_QUBITS = 3  # a column with fewer has no point to spare for a tail
_TAILS = TAIL, 0.05
_CIRCUIT_TAILS = *_TAILS, TAIL / 2, TAIL * 2  # the last two keep the 99% VaR at its point
_AMPLE = 4 * TAIL  # a mass up to the VaR that no good circuit lets fall below the tail's
_LEAST_PUT = 1e-3  # in standard deviations. A smaller price is within rounding of the least value
_KEPT = 0.1  # a miss, in allowances, that is not worth mending
_PASSES, _NEWTON_STEPS, _SETTLED = 3, 40, 1e-10  # the last is in nats


@dataclass(frozen=True)
class Moment:
    """E f, where f is a product of `factors`, each a function of one column. Its unit is the allowance."""

    factors: dict[int, Callable[[Reals], Reals]]
    wanted: float

    def at(self, columns: Sequence[Reals]) -> Reals:
        """Return f - wanted, at the points whose coordinates are `columns`."""
        return np.asarray(
            np.prod([factor(columns[k]) for k, factor in self.factors.items()], 0) - self.wanted
        )

    def miss(self, grid: Grid, probabilities: Reals) -> float:
        """Return r, the miss of a probability for each outcome."""
        vectors = [factor(grid.axes[k].points) for k, factor in self.factors.items()]
        return float(reduce(np.dot, vectors[::-1], grid.marginal(probabilities, *self.factors))) - self.wanted


def moments(wanted: Figures, grid: Grid, probabilities: Reals, tails: Sequence[float]) -> Iterator[Moment]:
    """Yield each column's mean, variance, puts at the money and CVaRs of `tails`, and the covariances.

    A CVaR is linear in the probabilities while its VaR stays at one point, that of `probabilities`.
    """
    varied = {k: marginal for k, marginal in enumerate(wanted.marginals) if marginal.spread > 0}
    for k, marginal in varied.items():
        deviation = 2 * marginal.shortfall(marginal.mean) / marginal.spread  # heavy tails inflate the spread
        yield Moment({k: _power(marginal, 1, _MEAN * max(deviation, _LEAST_PUT))}, 0)
        yield Moment({k: _power(marginal, 2, _VARIANCE)}, 1 / _VARIANCE)
        spare = grid.axes[k].qubits - TAIL_QUBITS  # few points cannot keep everything
        priced = spare > 1 or (spare >= 0 and _is_price(grid, marginal))
        leeway = _PUT if spare > 1 else _COARSE_PUT
        for strike in (marginal.mean, marginal.quantile(0.5)) if priced else ():
            if (put := marginal.shortfall(strike)) > _LEAST_PUT * marginal.spread:
                yield Moment({k: _put(1, strike, leeway * put)}, 1 / leeway)
        binned = Marginal(grid.axes[k].points, grid.marginal(probabilities, k))
        for sign, raw, held in (1, marginal, binned), (-1, marginal.negated, binned.negated):
            found = dict[float, Moment]()  # tails with the same VaR are the same moment
            for tail in tails if spare > 0 else tails[: spare == 0]:
                cvar, var = raw.tail_mean(tail), held.quantile(tail)
                allowance = _cvar_allowance(raw, cvar)
                if var < cvar:  # the VaR must move inwards, unless that gains little or empties the bulk
                    if cvar - var < 2 * allowance or held.weights[held.values < cvar].sum() > 2 * tail:
                        continue
                    var = held.values.take(held.values.searchsorted(cvar), mode="clip")
                found.setdefault(
                    var, Moment({k: _put(sign, var, tail * allowance)}, (var - cvar) / allowance)
                )
            yield from found.values()
    for j, k in combinations(varied, 2):
        factors = {j: _power(varied[j], 1, _CORRELATION), k: _power(varied[k], 1, 1)}
        yield Moment(factors, wanted.correlation[j, k] / _CORRELATION)


def of_target(grid: Grid, target: Reals) -> list[Moment]:
    """Return the moments that a circuit should share with its target."""
    wanted = Figures.on_grid(grid, target)
    kept = list(moments(wanted, grid, target, _CIRCUIT_TAILS))
    for k, marginal in enumerate(wanted.marginals):
        sides = (1, marginal), (-1, marginal.negated)
        for sign, side in sides if grid.axes[k].qubits >= TAIL_QUBITS and marginal.spread > 0 else ():
            # The put at the VaR is blind to that point's own mass, and if that shrinks, so does the CVaR.
            # A put at the next point holds it, unless it has mass to spare.
            inner = float(side.values.take(side.weights.cumsum().searchsorted(TAIL) + 1, mode="clip"))
            if inner <= side.quantile(_AMPLE):
                allowance = TAIL * _cvar_allowance(side, side.tail_mean())
                kept.append(Moment({k: _put(sign, inner, allowance)}, side.shortfall(inner) / allowance))
    return kept


def _is_price(grid: Grid, marginal: Marginal) -> bool:
    """Say whether a column may be a price: alone, never negative, and no count."""
    return len(grid.axes) == 1 and marginal.values[0] >= 0 and bool((grid.points % 1).any())


def _cvar_allowance(marginal: Marginal, cvar: float) -> float:
    return _CVAR * max(marginal.mean - cvar, marginal.spread)


def _power(marginal: Marginal, power: int, allowance: float) -> Callable[[Reals], Reals]:
    return lambda x: ((x - marginal.mean) / marginal.spread) ** power / allowance


def _put(sign: int, strike: float, allowance: float) -> Callable[[Reals], Reals]:
    return lambda x: np.maximum(strike - sign * x, 0) / allowance


def cost(misses: Reals) -> float:
    """Return what some misses add to the KL."""
    return float(2 * PRICE * (np.hypot(1, misses) - 1).sum())


def tilted(binned: Reals, grid: Grid, raw: Figures) -> Reals:
    """Return the probabilities nearest to the `binned` ones, in KL, that have the raw data's moments.

    Rounding to a coarse grid adds variance, and so weakens correlations. The remedy has the form
    p = binned exp(w . f), with the weights w at which the KL and the cost of the misses are least together.
    Each pass takes that cost as quadratic about the last one's misses, and each VaR where it left it. A VaR
    may swing between two points, so the last pass holds the CVaR at both, and the best pass is kept.
    """
    if (np.abs(_misses(binned, grid, raw)) < _KEPT).all():
        return binned
    p, cells, passes = binned, np.flatnonzero(binned), []
    kept: list[Moment] = []
    places = np.unravel_index(cells, grid.shape)
    points = [axis.points[place] for axis, place in zip(grid.axes, places, strict=True)]
    for done in range(_PASSES):
        earlier, kept = kept, list(moments(raw, grid, p, _TAILS))
        if done == _PASSES - 1:
            present = {(*moment.factors, moment.wanted) for moment in kept}
            kept += [moment for moment in earlier if (*moment.factors, moment.wanted) not in present]
        f = np.array([moment.at(points) for moment in kept])
        misses = f @ p[cells] * (done > 0)
        passes.append(p := np.zeros(len(binned)))
        p[cells] = _nearest(np.log(binned[cells]), f, np.hypot(1, misses) / (2 * PRICE))
    return min(passes, key=lambda p: cost(_misses(p, grid, raw)))


def worst_miss(probabilities: Reals, grid: Grid, raw: Figures) -> float:
    """Return the greatest miss of the raw data's moments, or of a CVaR that the grid cannot reach."""
    held = Figures.on_grid(grid, probabilities)
    tails = [
        (a.tail_mean() - b.tail_mean()) / _cvar_allowance(b, b.tail_mean())
        for ours, theirs, axis in zip(held.marginals, raw.marginals, grid.axes, strict=True)
        for a, b in ((ours, theirs), (ours.negated, theirs.negated))
        if theirs.spread > 0 and axis.qubits >= TAIL_QUBITS
    ]
    return float(np.abs([*_misses(probabilities, grid, raw), *tails]).max(initial=0))


def _misses(probabilities: Reals, grid: Grid, raw: Figures) -> Reals:
    """Return how far some probabilities are from each of the raw data's moments, in allowances."""
    return np.array([m.miss(grid, probabilities) for m in moments(raw, grid, probabilities, _TAILS)])


def _nearest(logs: Reals, f: Reals, ridge: Reals) -> Reals:
    """Return exp(logs + w . f) / Z, where Newton's method takes w to the least log Z + ridge . w^2 / 2."""

    def dual(w: Reals) -> tuple[float, Reals]:
        exponents = logs + w @ f
        q = np.exp(exponents - exponents.max())
        return exponents.max() + np.log(q.sum()) + ridge @ w**2 / 2, q / q.sum()

    w = np.zeros(len(f))
    value, q = dual(w)
    for _ in range(_NEWTON_STEPS):
        r = f @ q
        centred, slope = f - r[:, None], r + ridge * w
        step = -np.linalg.lstsq(centred * q @ centred.T + np.diag(ridge), slope)[0]
        if -step @ slope < _SETTLED:
            break
        while dual(w + step)[0] > value:
            step /= 2
        value, q = dual(w := w + step)
    return q


def on_qubits(kept: Sequence[Moment], grid: Grid, core: Sequence[int], halves: Reals) -> Reals:
    """Return the matrix that takes the probabilities of the ascending `core` qubits to the misses.

    Each other qubit q is independent, and reads 0 and 1 with the probabilities `halves[q]`.
    """
    rows = np.empty((len(kept), 1 << len(core)))
    for row, moment in zip(rows, kept, strict=True):
        vectors = []
        for k, (axis, register) in enumerate(zip(grid.axes, grid.registers, strict=True)):
            vector = moment.factors.get(k, np.ones_like)(axis.points)
            for bit, qubit in reversed(list(enumerate(register))):
                if qubit not in core:
                    vector = (halves[qubit] @ vector.reshape(-1, 2, 1 << bit)).ravel()
            vectors.append(vector)
        row[:] = reduce(np.multiply.outer, vectors).ravel() - moment.wanted
    return rows
