"""Maximum likelihood, stopped on a certificate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ketlearn.core.density import diagonal_in, simplex_shift
from ketlearn.core.devices import Array, beside, fetch, identity, put
from ketlearn.core.eigen import Eigen
from ketlearn.state.estimators import few_bases
from ketlearn.state.estimators.ascent import Ascent
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.linear import first_guess
from ketlearn.state.measurements import Ratio
from ketlearn.state.measurements.gradients import Gradient
from ketlearn.state.models.density import UNCONSTRAINED, DensityMatrix

Progress = Callable[[float], None]
Start = Callable[[Array, float], Ascent]  # from a factor and a scale

_FIRST_ROUND, _LONGEST_ROUND = 6, 200  # steps between eigensolves
_STALLED_WORK = 2**21  # steps times entries, in a round that follows one without progress
_GAPS = ((4, 0.01), (8, 0.05), (16, 0.25))  # the nats at which a fit of up to each dimension stops
_LARGE = 64  # the dimension from which an eigensolve costs as much as several steps
_SINGLE = 1e-6  # the least residual that hides the rounding of an eigensolve in single precision
_PATIENCE = 6  # rounds without progress that make a stall


@dataclass(frozen=True)
class Maximum:
    """Z, its R or else None, and a bound in nats on how far its log-likelihood is below the maximum."""

    whitened: Array
    ratio: Array
    gap: float
    scale: float  # the inverse of the likelihood's typical curvature

    def on_host(self) -> "Maximum":
        """Return this maximum with NumPy's arrays."""
        return Maximum(
            fetch(self.whitened),
            self.ratio if self.ratio is None else fetch(self.ratio),
            self.gap,
            self.scale,
        )


def default_gap(likelihood: Likelihood) -> float:
    """Return 1 nat, or less where that is cheap or where the counts are few or are probabilities."""
    if not likelihood.counts.has_shots:
        return 1e-8 * likelihood.total
    return min(
        next((nats for most, nats in _GAPS if likelihood.dimension <= most), 1.0), 1e-3 * likelihood.total
    )


def first_factor(likelihood: Likelihood) -> Array:
    """Return a factor to start from: about the linear estimate where there is one, or else I / d."""
    size, guess = likelihood.size, first_guess(likelihood)
    if guess is None:
        return put(np.diag(np.full(size, size**-0.5, complex)), likelihood.device)
    eigen = Eigen(guess, rough=likelihood.counts.has_shots and likelihood.total < 1e10)
    values = eigen.values
    weights = np.maximum(
        values - simplex_shift(values), max(-0.02 * values[0], 0.1 / max(likelihood.total, 1e6))
    )
    if size > 4:
        weights[values <= max(-0.1 * values[0], 0) * (size >= _LARGE)] = 0
    return eigen.root(weights / weights.sum()).T


def start_ascent(start: Start, factor: Array, scale: float = 0.3) -> Ascent:
    """Return an ascent that has taken one step, from a start that rules out no observed outcome."""
    ascent = start(factor, scale)
    ascent.step()
    if not ascent.slack < 1e3 * factor.shape[1] ** 0.5:
        eigen = Eigen(factor.T @ factor.conj())
        ascent = start(eigen.root(eigen.values.clip(0) + 0.01 / len(eigen.values)).T, scale)
        ascent.step()
    return ascent


def maximise(likelihood: Likelihood, gap: float, progress: Progress | None = None) -> Maximum:
    """Return the maximum of a likelihood, to within `gap` nats."""
    total, device = likelihood.total, likelihood.device
    if few_bases.are_one(likelihood):
        state = likelihood.measurement.combine(likelihood.observed / total)
        return Maximum(state, None, 0.0, 0.3)
    for rank in few_bases.ranks(likelihood):
        ascent, certified = few_bases.ascend(likelihood.on_host(), rank, gap, progress)
        if ascent is None:
            continue
        if certified:
            return Maximum(put(ascent.state, device), None, gap, ascent.scale)
        factor = put(ascent.factor, device)
        break
    else:
        factor = first_factor(likelihood)
    return climb(likelihood.ratio(), factor, total, gap, progress, likelihood.gradient(), likelihood.model)


def climb(
    ratio: Ratio,
    factor: Array,
    total: float,
    gap: float,
    progress: Progress | None = None,
    gradient: Gradient | None = None,
    model: DensityMatrix = UNCONSTRAINED,
) -> Maximum:
    """Ascend until within `gap` nats of the maximum, or until rounding stalls the ascent.

    The factor is renewed between rounds. `progress` is told each residual, in nats.
    """
    goal, size = max(gap / total, 1e-14), factor.shape[1]
    start = partial(Ascent, ratio, gradient=gradient, model=model)
    ascent = start_ascent(start, factor)
    best, length, taken, idle = None, _FIRST_ROUND + 2 * (size >= _LARGE), 0, 0
    while True:
        bound, residual = _round(ascent, length, goal, total, progress)
        found = Maximum(
            ascent.state, ascent.ratio, gap if bound == gap / total else bound * total, ascent.scale
        )
        taken += length
        idle = 0 if best is None or found.gap < 0.9 * best.gap or bound == np.inf else idle + 1
        best = found if best is None or not found.gap >= best.gap else best
        if bound <= goal or idle >= _PATIENCE:
            return best
        factor = renewed_factor(found, min(0.3, 3 / taken), rough=residual > _SINGLE)
        ascent = start_ascent(start, factor, found.scale)
        # Each round forgets the curvature, so an ill-conditioned fit stalls unless its rounds grow.
        longest = min(_STALLED_WORK // size**2, 16 * _LONGEST_ROUND) if idle else 0
        length = min(int((2.5 if size >= _LARGE else 4) * length), max(_LONGEST_ROUND, length, longest))


def renewed_factor(found: Maximum, share: float, *, rough: bool = False) -> Array:
    """Take a projected gradient step: drop dying rows, and add the directions that a factor cannot grow.

    Directions that the step puts below zero stay if they are within `share` of the deepest.
    """
    step = found.scale * (found.ratio - identity(len(found.ratio), found.ratio))
    eigen = Eigen(found.whitened + step, rough=rough)
    values = eigen.values
    used = values >= min(min(values[0], 0) * share, values[-1])
    values, vectors = values[used], eigen.vectors(used)
    weights = np.maximum(np.maximum(diagonal_in(vectors, found.whitened), values), 1e-3 * np.abs(values))
    return (vectors * beside(np.sqrt(weights), vectors)).T


def _round(
    ascent: Ascent, length: int, goal: float, total: float, progress: Progress | None
) -> tuple[float, float]:
    """Take about `length` steps, and return a bound on the gap for each count, and the last residual.

    A bound costs a factorisation, so the residual says when to ask, and the first rounds do not.
    """
    large = ascent.factor.shape[1] >= _LARGE
    due, last, gap = (0.5 if large else 0.6) * goal, np.inf, np.inf
    for step in range(2 * length + 30):
        residual = ascent.step()
        if progress is not None:
            progress(residual * total)
        if residual <= due:
            gap = goal if large and ascent.is_within(goal) else ascent.certificate()
            if gap <= goal or gap > 100 * residual or gap > last > 10 * residual:
                break
            due, last = residual * max(min(goal / gap, 0.8), 0.2), gap
        elif step >= length - 2 and residual < np.inf:
            gap = np.inf if length < (_LONGEST_ROUND if large else 2 * _FIRST_ROUND) else ascent.certificate()
            break
    else:
        gap = ascent.certificate()
    return gap, residual
