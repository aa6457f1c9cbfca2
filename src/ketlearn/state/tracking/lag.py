"""How far the estimate is behind the state, as the counts themselves show it.

The bank weighs its models on all 4ⁿ coefficients at once. So a drift that is plain along one observable may
be too small for it to notice, and a walk that it does pick trails a steady drift by more than the walk's
variance says. Either way, the counts keep missing their forecast on one side. Those misses are averaged here
for each Pauli string, with no model, over several fractions of the bank's memory. It is a forecaster's
tracking signal (Trigg 1964).

For a count y_k with forecast μ_k, let s_kP = ±1 be what its outcome says of the string P. Three sums are
discounted so that each holds its fraction of the bank's shots, the third by the square of the discount:

    M_P = Σ s_kP (y_k - μ_k),    W_P = the shots that saw P,    V_P = the variance of M_P

The lag of an observable o is L = ρ Σ o_P M_P / W_P, where ρ, from 1/2 to 2, is the mean age of the counts
behind the estimate now, over what it was at the time of the misses. Its standard deviation σ adds half of
the estimate's variance to that of the sum. On the side of the lag, the band's edge moves out by

    min(2 (|L| - θ σ), 1.35 |L| + σ)

for the memory in which that is largest, with θ = 0, 0.8 and 0.8. Once L² > 5σ², the value moves by
L - 5σ² / L, averaged over the two shorter memories. These constants were set on simulated drifts, for the
narrowest bands that hold 95% of the time. A gate has its L from `overlaps`.
"""

import math
from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.estimate import Estimate
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import FULL_QUBITS, Observations, OutcomeMap
from ketlearn.state.tracking.overlaps import Overlaps

_MEMORIES = np.array([0.5, 0.25, 0.08])  # as fractions of the bank's
# A band's edge moves out by twice what a lag shows beyond these many standard deviations. Reaching over the
# lag's whole interval would double the band of a still state, so that is done only once the lag is clear.
_THRESHOLDS, _GAIN = (0.0, 0.8, 0.8), 2.0
_CLEAR = 5.0  # the squared standard deviations at which a lag moves the value
_VERY_CLEAR = 4.0  # the standard deviations past which the edge that the state has left follows, half way
# A drift is not steady. These are the share by which a clear lag may fall short, and the share of its reach
# that goes to the other side. Without covariances the bank follows no rotation, so its counts are older.
_UNSTEADY, _UNSTEADY_ON_MANY = (0.35, 0.0), (0.5, 0.3)
# What a rotation has added to an estimate since its counts were taken may be off by this share, either way.
# But while its forecasts come true, that is at most so many times the reach of the lag.
_FORETOLD, _FORETOLD_REACH = 0.25, 1.5
_KNOWN = 0.3  # a forecast that owes less than this share to the counts is none
_UNSEEN = 0.03  # of a memory's usual shots: added to W, so that a string that it has not seen has no say


class Behind(NamedTuple):
    """How a band allows for a lag.

    Attributes:
        shift: The part of the lag that is beyond doubt.
        down: How far the lower edge moves out.
        up: How far the upper edge moves out.
        left: How far the edge that the state has left moves in, with the sign of the lag.
    """

    shift: float
    down: float
    up: float
    left: float

    def applied(self, band: Estimate, low: float, high: float, spare: float = 0.0) -> Estimate:
        """Return a band that allows for the lag, from low to high. It had this much to `spare`."""
        bottom = band.low - max(self.down - spare, 0) + max(self.left, 0)
        top = band.high + max(self.up - spare, 0) + min(self.left, 0)
        ordered = sorted((bottom, band.value + self.shift, top))
        return Estimate(*(min(max(ordered[place], low), high) for place in (1, 0, 2)))


class Lag:
    """Discounted sums of each string's misses, and the mean age of the counts behind its estimate.

    Attributes:
        sums: For each memory: M, the ages weighted as W is, W and V. Of shape (memories, 4, D).
        shots: Those that each memory holds.
        ages: Of shape (D,).
    """

    def __init__(self, design: OutcomeMap, *, photonic: bool) -> None:
        self._photonic, self._outcomes, size = photonic, design.shape[1], len(design.prior)
        # A whole basis keeps its strings apart. In part of one, each string's error is noise to the others.
        self._partial = photonic or design.inputs > 0
        self._unsteady = _UNSTEADY if design.qubits <= FULL_QUBITS else _UNSTEADY_ON_MANY
        self.sums, self.shots = np.zeros((len(_MEMORIES), 4, size)), np.zeros(len(_MEMORIES))
        self.ages = np.zeros(size)
        self._overlaps = Overlaps(_UNSEEN * _MEMORIES, size) if design.inputs else None

    def parts(self) -> dict[str, Reals]:
        """Return the arrays that are the whole state, by their saved names. They are not copies."""
        parts = {"lag.sums": self.sums, "lag.shots": self.shots, "lag.ages": self.ages}
        return parts | (self._overlaps.parts() if self._overlaps else {})

    def add(
        self,
        data: Observations,
        before: Beliefs,
        drift: Reals,
        after: Beliefs,
        elapsed: float,
        shots: float,
        held: float,
        flicker: float,
    ) -> None:
        """Note the counts that turned one mixture into the next.

        Args:
            data: The counts.
            before: The mixture of the step before. With the prior taken out, it makes the forecast.
            drift: What a rotation has added to its mean since.
            after: The mixture now.
            elapsed: The time between the two.
            shots: The sum of the counts.
            held: The shots in the bank's memory.
            flicker: The relative variance of the source's rate.
        """
        known, variances, d = before.known(), np.abs(before.variances()), self._outcomes
        known[0], size, squared = 1, len(known), data.squared()
        trusted = known > _KNOWN
        forecast = (before.means[0] + drift) * trusted / np.maximum(known, _KNOWN)
        counts, exposures, backgrounds = data.cells.T
        intensity = max(float(forecast[0]), 1e-9)
        misses = counts - backgrounds - exposures * data.forward(forecast)
        if self._partial:
            usable = squared.forward((~trusted).astype(float)) == 0
            rates = exposures * data.effects[:, :, 0].ravel() * intensity + backgrounds
            noise = rates + flicker * rates * rates + exposures * exposures * squared.forward(variances)
            misses, seen = misses * usable, squared.adjoint(exposures * usable, size) * (d * intensity)
            spread = squared.adjoint(noise * usable, size) * (d * d)
        else:
            seen = spread = squared.adjoint(exposures, size) * d
        # Many shots at once still tell of only one forecast.
        information = seen / (intensity * intensity)
        share, ages = trusted / (1 + information * variances), (self.ages + elapsed) * trusted
        self.ages = ages * np.maximum(1 - information * np.abs(after.variances()), 0)
        found = share * np.array([data.adjoint(misses, size) * d, seen * ages, seen, share * spread])
        found[-1, 0] *= self._photonic  # string 0 is the intensity, and shots have none
        self.shots += shots
        kept = np.minimum(_MEMORIES * held / (self.shots + 1e-9), 1)
        self.shots *= kept
        self.sums += found
        self.sums *= kept[:, None, None]
        self.sums[:, -1] *= kept[:, None]
        if self._overlaps:
            self._overlaps.add(data, misses, usable, (before, after), kept)

    def along(
        self, observable: Reals, belief: Beliefs, velocity: Reals, inflation: float, variance: float
    ) -> Behind:
        """Return the lag of an observable, whose estimate has this `variance`.

        `velocity` is that of the rotation that the bank has allowed for, and `inflation` is as in `Averages`.
        """
        # The shortest memory holds only a few projectors, whose misses say little of any one string. And the
        # outcomes of a basis are not counted together, so that their noises do not cancel.
        levels = len(_MEMORIES) - self._photonic
        inflation = max(inflation, 1.0) if self._partial else inflation
        misses, ages, seen, spreads = self.sums[:levels].swapaxes(0, 1)
        terms, variances = observable * belief.means[0], belief.variances()
        value, squares = float(terms.sum()), observable * observable
        weights = observable / (seen + _UNSEEN * _MEMORIES[:levels, None] / (np.abs(variances) + 1e-12))
        lone, noises = weights * misses, weights * weights * spreads
        # The square of one string's miss, less what its shots and its forecast's error give to that.
        chance = noises + 2 * (weights * seen) ** 2 * variances
        sums = np.array(
            [lone, noises, observable * weights * ages, lone * lone - chance, chance * chance]
        ).sum(2)
        intensity = -value / (seen[:, 0] + 1e-9)  # when that changes, all forecasts miss alike
        sums[0] += intensity * misses[:, 0]
        sums[1] += intensity * intensity * spreads[:, 0]
        if self._overlaps:
            sums[:2], inflation = self._overlaps.along(observable), 1.0

        age, size = float(squares.dot(self.ages)), float(terms.dot(terms)) + 1e-300
        (curved, reversal), shift, down, up, bend = self._unsteady, 0.0, 0.0, 0.0, 0.0
        for level, (miss, noise, then, moved, scatter) in enumerate(sums.T.tolist()):
            ratio = min(max(age / then, 0.5), 2.0) if then > 0 else 1.0
            lag, spread = ratio * miss, math.sqrt(ratio * ratio * noise * inflation + variance / 2) + 1e-15
            reach = min(_GAIN * (abs(lag) - _THRESHOLDS[level] * spread), (1 + curved) * abs(lag) + spread)
            down, up = max(down, reach * (lag < 0)), max(up, reach * (lag > 0))
            # A rotation by an angle a takes a share of up to a² from the mean, even if the lags cancel.
            angle = ratio * ratio * (moved - math.sqrt(2 * scatter)) / size
            bend = max(bend, min(angle, 1.0) * abs(value))
            if level and lag * lag > _CLEAR * spread * spread:
                shift += (lag - _CLEAR * spread * spread / lag) / (levels - 1)
        reach, carried = (
            max(down, up),
            float(observable.dot(velocity)) * age / (float(squares.sum()) + 1e-300),
        )
        both = min(_FORETOLD * abs(carried), _FORETOLD_REACH * reach)
        # A drift that has reversed leaves its old lag in the sums. A lag that is large is far from reversing.
        back = min(reversal * reach, 2 * spread)
        down, up = max(down, back) + both, max(up, back) + both
        left = math.copysign(max(abs(shift) - _VERY_CLEAR * spread, 0.0) / 2, shift)
        return Behind(shift, max(down, bend * (value > 0)), max(up, bend * (value < 0)), left)
