"""95% intervals for means of matching shots. Given the bases, all shots are independent."""

import math

from ketlearn.state.estimate import Z_95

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
