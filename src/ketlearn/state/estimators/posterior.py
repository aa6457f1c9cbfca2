"""How strong a noise is, given a few of its draws, and how far an interval must reach to allow for it.

Residuals in units of shot noise have variances 1 + s λ_i under a noise of strength s. The strength has a flat
prior in ln s as far as it is plausible, so that where the noise dominates, the interval is Student's. But
most counts have no such noise, and should not pay for it. So a strength has weight only by as much as it
explains the residuals better than a threshold times no noise does:

    weight(s) = prior(s) * max(L(s) / L(0) - threshold, 0) d ln s,    weight(0) = 1.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import ndtr

from ketlearn.core.arrays import Reals
from ketlearn.state.estimate import Z_95

Reach = tuple[float, float]  # what is added to the squares of an interval's lower and upper half-widths

_STEP = 0.1  # in ln s
_TAIL = 0.025
_NEGLIGIBLE = 1e-5  # a weight


def strengths(least: float, most: float) -> Reals:
    """Return the grid of strengths between two ends."""
    return np.asarray(np.exp(np.arange(math.log(least), math.log(most), _STEP)))


def tapered(grid: Reals, plausible: float) -> Reals:
    """Return the prior of each strength: 1 up to about the `plausible` one, and then falling as 1 / s²."""
    return np.asarray(1 / (1 + (grid / plausible) ** 2))


def log_ratios(grid: Reals, gains: Reals, freedom: Reals, squares: Reals) -> Reals:
    """Return ln L(s) / L(0) for each strength s of a grid.

    Args:
        grid: The strengths.
        gains: λ for each group of residuals.
        freedom: The degrees of freedom of each group.
        squares: The sum of the squares of each group.
    """
    excess = np.outer(grid, gains)
    return np.asarray((excess / (1 + excess)) @ squares - np.log1p(excess) @ freedom) / 2


def weigh(ratios: Sequence[Reals], priors: Iterable[Reals], thresholds: Iterable[float]) -> list[Reals]:
    """Return the posterior weight of each strength of each noise, given their `log_ratios`.

    What the weights leave of 1 is the chance of no noise.
    """
    top = max(0, *(part.max(initial=0) for part in ratios))
    quiet = math.exp(-top)
    weights = [
        prior * _STEP * (np.exp(part - top) - threshold * quiet).clip(0)
        for part, prior, threshold in zip(ratios, priors, thresholds, strict=True)
    ]
    total = quiet + sum(part.sum() for part in weights)
    return [np.where(part > _NEGLIGIBLE * total, part / total, 0) for part in weights]


def reach(variance: float, weights: Reals, extras: Reals, shifts: Reals | float = 0.0) -> float:
    """Return what a mixture of noises adds to the square of a 95% half-width.

    Args:
        variance: That of the estimate with no noise, which has the weight that `weights` leave.
        weights: The weight of each noise.
        extras: The variance that each adds.
        shifts: How far each moves the truth towards this end of the interval.
    """
    shifts = np.append(np.broadcast_to(shifts, weights.shape), 0)
    spreads, weights = (
        np.sqrt(variance + np.append(extras, 0) + 1e-300),
        np.append(weights, 1 - weights.sum()),
    )
    low, high = Z_95 * spreads[-1], float((shifts + Z_95 * spreads).max())
    while high - low > 1e-3 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if weights @ ndtr((shifts - middle) / spreads) > _TAIL else (low, middle)
    return max(((low + high) / 2) ** 2 - Z_95**2 * variance, 0.0)
