"""95% intervals for means of matching shots, and for estimates whose independent units are bases."""

import math
from typing import Any, TypeAlias

import numpy as np
from scipy.special import stdtrit

from ketlearn.core.arrays import Reals
from ketlearn.state.estimate import Z_95, Estimate

Interval: TypeAlias = tuple[float, float]

PHANTOMS = Z_95**2  # an outcome that no shot showed may still be expected this many times
# The Poisson means under which 1, 2 or 3 events or more have a chance of 5%.
_RAREST = (0.0, 0.05129, 0.35536, 0.81769)


def sign_interval(minus: float, shots: float) -> tuple[float, float]:
    """Return the interval for the mean of signs, of which `minus` were -1.

    It is Wilson's, with Poisson ends for the rarest counts, where Wilson's alone covers as little as 84%.

    >>> [round(end, 3) for end in sign_interval(0, 10)]
    [0.445, 1.0]
    """
    return 2 * _least_share(shots - minus, shots) - 1, 1 - 2 * _least_share(minus, shots)


def _least_share(seen: float, shots: float) -> float:
    spread = Z_95 * math.sqrt(seen * (shots - seen) / shots + PHANTOMS / 4)
    wilson = (seen + PHANTOMS / 2 - spread) / (shots + PHANTOMS)
    return min(max(wilson, 0), _RAREST[int(seen)] / shots) if seen < len(_RAREST) else wilson


def reaches(variance: float, third: float) -> tuple[float, float]:
    """Return how far the interval of a sum reaches down and up, from its second and third cumulants.

    As in Wilson's interval, the variance is that of the end being tried: it grows along the skew.
    """
    shift = PHANTOMS * third / variance / 2 if variance > 0 else 0.0
    half = math.sqrt(PHANTOMS * variance + shift**2)
    return half - shift, half + shift


def over_bases(
    value: float,
    influence: Reals,
    limits: Interval,
    *,
    variance: float | None = None,
    least: Interval = (0.0, 0.0),
    unknown: Interval = (0.0, 0.0),
) -> Estimate:
    """Return an estimate with the 95% interval of the jackknife over bases.

    With i_b the change on leaving out basis b, the variance is V = Σ i². A few bases often carry most of it,
    so the quantile is Student's, on Satterthwaite's 2 V² / Σ (i² − V/B)² degrees of freedom, and the interval
    moves along the skew by (2 z² + 1) Σ i³ / 6 V (Hall 1992).

    Args:
        value: The estimate, which may lie outside `limits`.
        influence: The i_b, of shape (bases,).
        limits: The values that a state can give. The result is cut to them.
        variance: The whole variance, if it is not Σ i².
        least: How far the interval reaches down and up at least, for what no shot showed.
        unknown: How much lower and higher the parts that were never measured could make it.
    """
    squares = influence**2
    variance = float(squares.sum()) if variance is None else variance
    down, up = least
    if variance > 0:
        scatter = float(((squares - squares.mean()) ** 2).sum())
        freedom = 2 * variance**2 / max(scatter, 1e-12 * variance**2)
        if squares.sum() >= variance:
            freedom = min(freedom, max(len(influence) - 1, 1))
        shift = (2 * PHANTOMS + 1) / 6 * float(squares @ influence) / max(variance, float(squares.sum()))
        half = math.hypot(stdtrit(max(freedom, 1), 0.975) * math.sqrt(variance), shift)
        down, up = max(down, half - shift), max(up, half + shift)
    # An unbiased estimate can overshoot what any state gives. The interval then starts from the edge.
    value = min(max(value, limits[0]), limits[1])
    low, high = max(value - down - unknown[0], limits[0]), min(value + up + unknown[1], limits[1])
    return Estimate(float(value), float(low), float(high))


def ratio_over_bases(y: Reals, x: Reals) -> tuple[Any, Reals]:
    """Return Σy / Σx along the last axis, that of the bases, and how much it falls on leaving out each.

    A basis that alone holds the sum shows no spread. Its distance from zero overstates it, which is safe.
    """
    total = np.maximum(x.sum(axis=-1, keepdims=True), 1e-300)
    ratio, others = y.sum(axis=-1, keepdims=True) / total, total - x
    alone = others < 1e-12 * total
    return ratio[..., 0], np.where(alone, ratio, (y - ratio * x) / np.where(alone, 1, others))
