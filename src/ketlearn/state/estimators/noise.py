"""The noise beyond the shots: between settings, between sweeps, and against positivity."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import chdtri

from ketlearn.core.arrays import Reals
from ketlearn.state.estimators.disturbances import Faults
from ketlearn.state.estimators.goodness import REJECTION
from ketlearn.state.estimators.intervals import Intervals
from ketlearn.state.estimators.mle import Maximum
from ketlearn.state.estimators.posterior import Reach
from ketlearn.state.estimators.redundancy import Redundancy
from ketlearn.state.estimators.scatter import Hypothesis, Scatter
from ketlearn.state.estimators.strain import find_strain, strain_evidence
from ketlearn.state.estimators.sweeps import Series, Sweeps, sweeps_of

# The confidence of the bound on a jitter's variance, and the fewest sweeps that it is taken to rest on. They
# trade a few percent of coverage for an interval that is not many times too wide.
_UNSEEN, _LEAST_DRAWS = 0.94, 4
_CLEAR = 6.0  # times its shot noise, for the variance of the rate between sweeps
_PROJECTED = 8  # sweeps that are enough to tell a flicker from a moving state
_FEW_DRAWS = (
    2.0  # a measured excess may be this many times too small, as it rests on a few sweeps or settings
)


@dataclass(frozen=True)
class Excess:
    """How much more the counts scatter than shot noise allows, as ratios of standard deviations.

    Attributes:
        settings: That of the settings against each other and against positivity, or 1 if they show no more.
        sweeps: That between the sweeps, where they differ most, or 1 if they agree.
        repeats: How many sweeps, or groups of neighbouring sweeps, were compared.
        checked: Whether the settings check each other. If not, a fault that all sweeps share may not show.
    """

    settings: float
    sweeps: float
    repeats: int
    checked: bool


class Noise:
    """What was measured. It is false if that widens no interval.

    Args:
        intervals: The estimates under shot noise.
        found: The maximum of the likelihood, on the host.
        rejected: Says whether the test of fit fails. It is slow, and is asked only when all else points that
            way.
    """

    def __init__(self, intervals: Intervals, found: Maximum, rejected: Callable[[], bool]) -> None:
        likelihood = intervals.likelihood
        self._intervals, self._fixed_totals = intervals, likelihood.fixed_totals
        self._design, self.complete = intervals.design, likelihood.directions >= likelihood.parameters
        self.redundancy, self.sweeps = Redundancy(intervals), sweeps_of(likelihood)
        strain = find_strain(intervals, self.redundancy, found)
        self.strain = strain if strain is not None and rejected() else None
        self.scatter, readout = Scatter(), likelihood.readout
        # The shot noise of a calibration over all qubits scatters the settings too, and is counted already.
        calibrated = readout is not None and readout.shots is not None and not readout.per_qubit
        if self.strain is not None and self.redundancy.freedom >= 1 and intervals.design.gain is not None:
            self.scatter = Scatter.measured(
                self.redundancy, self.apparatus, partial(strain_evidence, intervals)
            )
        elif self.redundancy.suspect and ((self.redundancy.certain and not calibrated) or rejected()):
            self.scatter = Scatter.measured(self.redundancy, self.apparatus)
        elif self.redundancy.freedom < 1 and self.sweeps is not None and not likelihood.fixed_totals:
            self.scatter = self._ramp(self.sweeps)

    @cached_property
    def apparatus(self) -> Faults:
        """The disturbances that could have acted."""
        return Faults(self._intervals.likelihood, self._intervals.pilot, self._intervals.means)

    def _ramp(self, sweeps: Sweeps) -> Scatter:
        """Take a rate that moves from sweep to sweep as moving within them, where no setting can show it."""
        steps = np.diff(np.log(sweeps.rates.ravel()))
        shots = 2 * len(sweeps) / sweeps.expected.sum()
        strength, ramp = float(np.mean(steps**2)) - shots, self.apparatus.ramp()
        if ramp is None or strength < _CLEAR * shots:
            return Scatter()
        return Scatter([Hypothesis(ramp, np.array([strength]), np.ones(1))])

    def __bool__(self) -> bool:
        return bool(self.scatter) or self.sweeps is not None or self.strain is not None

    @property
    def variances(self) -> Reals | None:
        """What is added to the variance of each count."""
        return self.scatter.variances

    @property
    def covariances(self) -> Reals | None:
        """What is added off the diagonal of the counts' covariance."""
        return self.scatter.covariances

    def reach(self, weights: Reals, variance: float) -> Reach:
        """Return how the interval of weights · counts is widened, given its variance from the shots."""
        (down, up), added = self.scatter.reach(weights, variance) if self.scatter else ((0.0, 0.0), 0.0)
        if self.sweeps is None:
            return down, up
        between = (series := self.sweeps.along(weights)).reach(variance + added, added, disagree=self.moved)
        fall = self._unseen_jitter(weights, series.spread) if self.moved and self.turns else 0.0
        return down + max(between, min(fall, 0) ** 2), up + max(between, max(fall, 0) ** 2)

    def _unseen_jitter(self, weights: Reals, spread: float) -> float:
        """Return how much further the sum may move with the square of the largest turn.

        A fidelity falls with the square of a jitter, so a few sweeps seldom show its worst, and Student's
        interval is too short on that side. The variance of the angle has a chi-squared law. Incomplete
        settings may not see the turn itself. A square strays by more than its mean, so the sum's own `spread`
        between the sweeps then limits that mean.
        """
        largest = int(np.argmax([series.ratio for series in self.turns[:-1]]))
        series = self.turns[largest]
        if not series.freedom:
            return 0.0
        # Shot noise may hide a turn as large as itself.
        variance = max(series.excess, len(series.scores) / series.variance)
        mean, most = (
            np.vdot(weights, self.apparatus.blurs[largest]) * variance,
            math.inf if self.complete else spread,
        )
        draws = max(series.freedom + 1, _LEAST_DRAWS)
        return float(np.clip(mean, -most, most) * (draws / chdtri(draws, _UNSEEN) - 1))

    @property
    def excess(self) -> Excess:
        """What was measured, for a reader."""
        sweeps, between = self.sweeps, 1.0
        if sweeps is not None and self.repeats_p_value < REJECTION:
            between = max(sweeps.ratio, *(series.ratio for series in self.turns), 1.0)
        settings = max(self.scatter.ratio, self.strain.ratio if self.strain else 1)
        checked = self.redundancy.freedom >= 0.5
        return Excess(math.sqrt(settings), math.sqrt(between), 1 if sweeps is None else len(sweeps), checked)

    @property
    def dispersion(self) -> float:
        """By how much a region of likelihood should grow: the ratio of variances, over all directions."""
        between = self.sweeps.ratio if self.sweeps is not None and self.repeats_p_value < REJECTION else 1
        return 1 + _FEW_DRAWS * (max(self.excess.settings**2, between) - 1)

    @cached_property
    def turns(self) -> list[Series]:
        """How each qubit turns about X, Y and Z from sweep to sweep, and lastly how mixed the state is."""
        if self.sweeps is None or not self.apparatus.small:
            return []
        slopes = [*self.apparatus.turns, self.apparatus.blurs.sum(axis=0)]
        return [self.sweeps.along(slope / self._intervals.variances) for slope in slopes]

    @cached_property
    def repeats_p_value(self) -> float:
        """The chance that the sweeps of one state differ this much. Half of it is spent on the `turns`."""
        if self.sweeps is None:
            return 1.0
        if not self.turns:
            return self.sweeps.p_value
        return min(
            2 * self.sweeps.p_value, 2 * len(self.turns) * min(series.p_value for series in self.turns), 1.0
        )

    def flicker_between_sweeps(self) -> float | None:
        """Return the relative scatter of the rate, if that and not the state differs between sweeps.

        A change of the state leaves no residual in least squares, and a flicker leaves as much as the same
        deviations would with random signs.
        """
        sweeps = self.sweeps
        if sweeps is None or self._fixed_totals:
            return None
        moves, variances = sweeps.deviations[:_PROJECTED], sweeps.gathered(self._intervals.variances[None])
        scrambled = moves * np.random.default_rng(0).choice([-1, 1], moves.shape)
        left, if_flicker = (
            (np.square(tables - sweeps.gathered(self._design.fitted(tables))) / (variances + 1e-300)).sum()
            for tables in (moves, scrambled)
        )
        if not left > max(if_flicker / 2, 1):
            return None
        return sweeps.flicker

    @cached_property
    def moved(self) -> bool:
        """Whether the sweeps differ by more than the scatter of the settings would make them."""
        if self.sweeps is None:
            return False
        beyond = not self.scatter or self.sweeps.ratio - 1 > _FEW_DRAWS * (self.scatter.ratio - 1)
        return beyond and self.repeats_p_value < REJECTION
