"""How far the estimate is behind the state, as the counts themselves show it.

The bank weighs its models on all 4^n coefficients at once. So a drift that is plain along one observable may
be too small for it to notice, and a walk that it does pick trails a steady drift by more than the walk's
variance says. Either way, the counts keep missing their forecast on one side. Those misses are averaged here
for each Pauli string, with no model, over several fractions of the bank's memory.
"""

from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.estimate import Estimate
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import FULL_QUBITS, Observations

_MEMORIES = np.array([0.5, 0.25, 0.08])
# A band's edge moves out by twice what a lag shows beyond these many standard deviations. Reaching over the
# lag's whole interval would double the band of a still state, so that is done only once the lag is clear.
_THRESHOLDS, _GAIN = np.array([0.0, 0.8, 0.8]), 2.0
# A drift is not steady. These are the share by which a clear lag may fall short, and the share of its reach
# that goes to the other side. Without covariances the bank follows no rotation, so its counts are older.
_UNSTEADY, _UNSTEADY_ON_MANY = (0.35, 0.0), (0.5, 0.3)
# What a rotation has added to an estimate since its counts were taken may be off by this share, either way.
# But while its forecasts come true, that is at most so many times the reach of the lag.
_FORETOLD, _FORETOLD_REACH = 0.25, 1.5
_MISS, _AGE, _WEIGHT, _VARIANCE = range(4)
_KNOWN = 0.3  # a forecast that owes more than the rest to the prior is none


class Behind(NamedTuple):
    """How a band allows for a lag."""

    shift: float  # the part of the lag that is beyond doubt
    down: float  # how far the lower edge moves out
    up: float  # and the upper one
    left: float  # how far the edge that the state has left moves in, with the sign of the lag

    def applied(self, band: Estimate, low: float, high: float, spare: float = 0.0) -> Estimate:
        """Return a band that allows for the lag, from low to high. It had this much to `spare`."""
        bottom = band.low - max(self.down - spare, 0) + max(self.left, 0)
        top = band.high + max(self.up - spare, 0) + min(self.left, 0)
        ordered = sorted((bottom, band.value + self.shift, top))
        return Estimate(*(min(max(ordered[place], low), high) for place in (1, 0, 2)))


class Lag:
    """Discounted sums of each string's misses, and the mean age of the counts behind its estimate."""

    def __init__(self, qubits: int, *, photonic: bool) -> None:
        self._photonic, self._unsteady = photonic, _UNSTEADY if qubits <= FULL_QUBITS else _UNSTEADY_ON_MANY
        self.sums, self.shots = np.zeros((len(_MEMORIES), 4, 4**qubits)), np.zeros(len(_MEMORIES))
        self.ages, self._every_string = np.zeros(4**qubits), np.arange(4**qubits)[None]

    def parts(self) -> dict[str, Reals]:
        """Return the arrays that are the whole state. They are not copies."""
        return {"lag.sums": self.sums, "lag.shots": self.shots, "lag.ages": self.ages}

    def add(
        self,
        data: Observations,
        before: Beliefs,
        drift: Reals,
        after: Beliefs,
        elapsed: float,
        held: float,
        flicker: float,
    ) -> None:
        """Note the counts that turned one mixture into the next, which holds `held` shots."""
        places = self._every_string if data.places is None else data.places
        belief = before.means[0] + drift, before.known(), before.variances(), after.variances()
        scalars = flicker, elapsed, held, self._photonic
        _add(self.sums, self.shots, self.ages, data.effects, data.cells, places, *belief, *scalars)

    def along(
        self, observable: Reals, belief: Beliefs, velocity: Reals, inflation: float, variance: float
    ) -> Behind:
        """Return the lag of an observable, whose estimate has this `variance`.

        `velocity` is that of the rotation that the bank has allowed for, and `inflation` is as in `Averages`.
        """
        # The shortest memory holds only a few projectors, whose misses say little of any one string.
        sums = self.sums[:-1] if self._photonic else self.sums
        memory = sums, self.ages, belief.means[0], belief.variances(), velocity
        # The outcomes of a basis are not counted together, so that their noises do not cancel.
        inflation = max(inflation, 1.0) if self._photonic else inflation
        return Behind(*_along(*memory, observable, inflation, variance, *self._unsteady))


@kernel
def _along(
    sums: Reals,
    ages: Reals,
    mean: Reals,
    variances: Reals,
    velocity: Reals,
    observable: Reals,
    inflation: float,
    variance: float,
    curved: float,
    turned: float,
) -> tuple[float, float, float, float]:
    shift = down = up = bend = 0.0
    for level in range(len(sums)):
        miss = noise = age = then = value = moved = chance = size = 0.0
        for string in range(len(ages) - 1, -1, -1):
            # A string that was not seen within this memory has no say. String 0 is the intensity: when that
            # changes, all forecasts miss alike.
            part = observable[string] if string else -value
            least = 0.03 * _MEMORIES[level] / (abs(variances[string]) + 1e-12) if string else 1e-9
            weight = part / (sums[level, _WEIGHT, string] + least)
            miss += weight * sums[level, _MISS, string]
            noise += weight * weight * sums[level, _VARIANCE, string]
            if string:
                age, then = age + part * part * ages[string], then + part * weight * sums[level, _AGE, string]
                value += part * mean[string]
                # The square of one string's miss, less what its shots and its forecast's error give to that.
                share = weight * sums[level, _WEIGHT, string]
                own = weight * weight * sums[level, _VARIANCE, string] + share * share * variances[string] * 2
                lone, term = weight * sums[level, _MISS, string], part * mean[string]
                moved, chance, size = moved + lone * lone - own, chance + 2 * own * own, size + term * term
        # A lag grows with the age of the counts, which may have been less at the time of the misses.
        ratio = min(max(age / then, 0.5), 2.0) if then > 0 else 1.0
        lag, spread = ratio * miss, np.sqrt(ratio * ratio * noise * inflation + variance / 2) + 1e-15
        reach = min(_GAIN * (abs(lag) - _THRESHOLDS[level] * spread), (1 + curved) * abs(lag) + spread)
        down, up = max(down, reach * (lag < 0)), max(up, reach * (lag > 0))
        # A turn by an angle a takes a share of up to a² from the mean, even if the lags cancel.
        angle = ratio * ratio * (moved - np.sqrt(chance)) / (size + 1e-300)
        bend = max(bend, min(angle, 1.0) * abs(value))
        if level and lag * lag > 5 * spread * spread:
            shift += (lag - 5 * spread * spread / lag) / (len(sums) - 1)
    carried, squares = 0.0, 1e-300
    for string in range(1, len(ages)):
        carried += observable[string] * velocity[string] * age
        squares += observable[string] * observable[string]
    # A drift that has turned round leaves its old lag in the sums, on the wrong side.
    reach = max(down, up)
    both = min(_FORETOLD * abs(carried) / squares, _FORETOLD_REACH * reach)
    back = min(turned * reach, 2 * spread)  # a lag that is large is far from turning
    down, up = max(down, back) + both, max(up, back) + both
    # The edge that the state has left follows only a lag that is far beyond doubt, and only half way.
    left = max(abs(shift) - 4 * spread, 0.0) / 2
    down, up = max(down, bend * (value > 0)), max(up, bend * (value < 0))
    return shift, down, up, left if shift > 0 else -left


@kernel
def _add(
    sums: Reals,
    remembered: Reals,
    ages: Reals,
    effects: Reals,
    cells: Reals,
    places: Integers,
    mean: Reals,
    known: Reals,
    before: Reals,
    after: Reals,
    flicker: float,
    elapsed: float,
    held: float,
    photonic: bool,
) -> None:
    size, shots, intensity = len(mean), 0.0, max(mean[0], 1e-9)
    d, found = np.sqrt(size), np.zeros((4, size))
    known[0] = 1
    for string in range(size):
        mean[string] *= 1 / known[string] if known[string] > _KNOWN else 0.0
    for k in range(len(cells)):
        basis, row = divmod(k, len(effects))
        exposure, miss, doubt, blind = cells[k, 1], cells[k, 0] - cells[k, 2], 0.0, False
        shots += cells[k, 0]
        for j in range(effects.shape[1]):
            part, place = exposure * effects[row, j], np.uint64(places[basis, j])
            miss -= part * mean[place]
            # A whole basis keeps its strings apart. In a lone projector's count, each one's error is noise
            # to the others.
            if photonic and part != 0:
                doubt, blind = doubt + part * part * abs(before[place]), blind or known[place] <= _KNOWN
        if blind:
            continue
        rate = exposure * effects[row, 0] * intensity + cells[k, 2]
        for j in range(effects.shape[1]):
            sign = d * effects[row, j]
            if sign != 0:
                place = np.uint64(places[basis, j])
                found[_MISS, place] += sign * miss
                found[_WEIGHT, place] += sign * sign * exposure * intensity / d
                found[_VARIANCE, place] += sign * sign * (rate + flicker * rate * rate + doubt)
    for string in range(size):
        seen, scale = found[_WEIGHT, string], 1 / (intensity * intensity)
        # Many shots at once still tell of only one forecast.
        share = (known[string] > _KNOWN) / (1 + seen * abs(before[string]) * scale)
        age = (ages[string] + elapsed) * (known[string] > _KNOWN)
        ages[string] = age * max(1 - seen * abs(after[string]) * scale, 0.0)
        found[_MISS, string] *= share
        found[_AGE, string] = share * seen * age
        found[_WEIGHT, string] *= share
        found[_VARIANCE, string] *= share * share * (photonic or string > 0)  # shots have no intensity
    for level in range(len(sums)):
        total = remembered[level] + shots
        kept = min(_MEMORIES[level] * held / (total + 1e-9), 1.0)
        remembered[level] = total * kept
        for kind in range(4):
            factor = kept * kept if kind == _VARIANCE else kept
            for string in range(size):
                sums[level, kind, string] = factor * (sums[level, kind, string] + found[kind, string])
