"""Put a long column in order in one pass, without sorting or copying it.

The leading bits of a float rise with its size. So those of a value's distance from the median name a bucket,
which is narrow beside that distance on any scale. Each bucket is then replaced by its least and its greatest
value, weighted to keep its mean. The extremes and lone values stay exact, and the variance grows by at most
one part in 2^(2 _BITS + 2).
"""

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.jit import kernel

_BITS = 8  # of the mantissa, for 256 buckets to each doubling of the distance
_DOUBLINGS = 24  # that have buckets, both below and above the typical distance
_SIDE = 2 * _DOUBLINGS << _BITS  # buckets on each side of the median
_SHIFT = 52 - _BITS
_PROBES = 4096  # values from which the median and the typical distance are judged


def condensed(values: Reals, weights: Reals | None) -> tuple[Reals, Reals]:
    """Return some thousands of ascending values that stand for a column, and their weights."""
    rng = np.random.default_rng(0)
    probes = values[rng.integers(len(values), size=_PROBES)]
    centre = float(np.median(probes))
    distances = np.abs(probes[probes != centre] - centre)
    typical = np.float64(np.median(distances) if len(distances) else abs(centre) or 1)
    table = np.tile([0, 0, np.inf, -np.inf], (2 * _SIDE, 1))
    first = (int(typical.view(np.int64)) >> _SHIFT) - _SIDE // 2
    _fill(values, np.zeros(0) if weights is None else weights, centre, first, table)
    mass, total, least, most = table[table[:, 0] > 0].T
    upper = ((total / mass - (least - centre)) / np.where(most > least, most - least, np.inf)).clip(0, 1)
    return np.ravel([least, most], "F"), np.ravel([mass * (1 - upper), mass * upper], "F")


@kernel
def _fill(values: Reals, weights: Reals, centre: float, first: int, table: Reals) -> None:
    """Keep each bucket's weight, weighted sum of x - centre, least x and greatest x in a row of `table`."""
    for row in range(len(values)):
        value, weight = values[row], weights[row] if len(weights) else 1.0
        if weight > 0:
            bits = int(np.float64(value - centre).view(np.int64))
            far = min(max(((bits & 0x7FFF_FFFF_FFFF_FFFF) >> _SHIFT) - first, 0), _SIDE - 1)
            bucket = np.uint64(_SIDE + (far ^ (bits >> 63)))  # below the centre, -1 - far
            table[bucket, 0] += weight
            table[bucket, 1] += weight * (value - centre)
            table[bucket, 2] = min(table[bucket, 2], value)
            table[bucket, 3] = max(table[bucket, 3], value)
