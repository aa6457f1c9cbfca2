"""Noise beyond the shots, as it shows in counts that lie outside the states.

Some faults leave the settings in agreement: 16 projectors have none to spare, and tilted axes move only the
correlations of a Bell state, each of which one basis alone measures. They show only when they take the
least-squares matrix so far that an eigenvalue is negative.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, stdtrit

from ketlearn.core import blocks
from ketlearn.core.arrays import Reals
from ketlearn.core.density import from_spectrum, spectrum
from ketlearn.core.devices import on_host, put
from ketlearn.core.eigen import eigenvalues
from ketlearn.state.estimate import Z_95
from ketlearn.state.estimators.disturbances import Disturbance
from ketlearn.state.estimators.intervals import Intervals
from ketlearn.state.estimators.mle import Maximum
from ketlearn.state.estimators.redundancy import Redundancy

_CURVATURE = (
    2.0  # shot noise strains positivity by up to this much for each entry of the maximum's null block
)
_LEVEL = 0.05  # of the screen that decides whether to ask the test of fit
_LEAST_FREEDOM = 3.0  # the directions that stayed within the states limit the noise too
_DRAWS, _STRIDE = 48, 6  # matrices that are simulated at a strength, and strengths from one such to the next
_HIDDEN = 4.0  # eigenvalues under this many times the most negative one may be one level, split by the noise
_TAILS = 10.0  # the degrees of freedom of the law that the least eigenvalue is taken to have


@dataclass(frozen=True)
class Strain:
    """The whole misfit of the maximum over its degrees of `freedom`, where positivity causes much of it."""

    ratio: float
    freedom: float

    def drop(self, *, outwards: bool) -> float:
        """Return the nats by which the log-likelihood falls at one end of a 95% interval.

        Student's quantile is for the end `outwards`, towards the counts. The truth is seldom near the other,
        as such noise moves the maximum along the edge of the states, and so lowers any figure that is highest
        at the edge. There the normal quantile is enough.
        """
        return self.ratio * (float(stdtrit(self.freedom, 0.975)) if outwards else Z_95) ** 2 / 2


def find_strain(intervals: Intervals, redundancy: Redundancy, found: Maximum) -> Strain | None:
    """Return the strain, if it seems more than the scatter of the settings accounts for."""
    likelihood, whitened = intervals.tables, put(found.whitened, intervals.tables.device)
    misfits = blocks.reduced(
        lambda means, observed, variances: [((observed - means) ** 2 / variances).sum(axis=-1)],
        likelihood.means(likelihood.unwhiten(whitened)),
        likelihood.observed,
        intervals.weighting,
    )
    excess = float(misfits.sum()) - redundancy.squares
    scaled = max(excess, 0) / _CURVATURE / max(redundancy.ratio, 1)
    if chdtrc(1, scaled) > _LEVEL:
        return None
    rank = np.count_nonzero(
        (spectrum if on_host(whitened) else eigenvalues)(whitened) > 0.1 / likelihood.total
    )
    nulls = max(likelihood.size - int(rank), 1) ** 2
    if chdtrc(nulls, scaled) > _LEVEL:
        return None
    freedom = nulls + redundancy.freedom
    return Strain((excess + redundancy.squares) / freedom, max(freedom, _LEAST_FREEDOM))


def strain_evidence(intervals: Intervals, disturbance: Disturbance, grid: Reals) -> Reals:
    """Return ln L(s) / L(0) of the least eigenvalue of the unbiased matrix, from simulated ones.

    The design must be small enough to have a gain.
    """
    values, vectors = np.linalg.eigh(intervals.unbiased)
    least, small = values[0], values <= _HIDDEN * abs(values[0])
    state = from_spectrum(np.where(small, max(values[small].mean(), 0), values), vectors)
    rng, gain = np.random.default_rng(0), intervals.design.gain
    strings = intervals.likelihood.operators.matrices.reshape(len(values) ** 2, -1)
    assert gain is not None
    moves = np.array([disturbance.sample(rng) for _ in range(_DRAWS)])
    moved = intervals.centred(moves).reshape(_DRAWS, -1) @ gain.T @ strings
    axes = np.array(list(intervals.errors()))
    noisy = state + np.tensordot(rng.normal(size=(_DRAWS, len(axes))), axes, 1)
    tried = np.append(0, grid[::_STRIDE])
    lowest = np.linalg.eigvalsh(noisy + np.sqrt(tried)[:, None, None, None] * moved.reshape(noisy.shape))[
        ..., 0
    ]
    spreads = lowest.std(axis=1) + 1e-12
    logs = -np.log(spreads) - (_TAILS + 1) / 2 * np.log1p(
        ((least - lowest.mean(axis=1)) / spreads) ** 2 / _TAILS
    )
    return np.asarray(np.interp(grid, tried, logs - logs[0]))
