"""A bank of Kalman filters, one for each of the `models` of how a state may move, mixed by their weights."""

import math

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.tracking import kalman, models
from ketlearn.state.tracking.alarms import SETTLING_SWEEPS, ChangeDetector
from ketlearn.state.tracking.beliefs import Beliefs, commutator_signs, mixed
from ketlearn.state.tracking.design import FULL_QUBITS, Observations
from ketlearn.state.tracking.models import ALARMS, ARMED, CELLS, ELAPSED, SHOTS, STEPS, SWEEPS, TURNING
from ketlearn.state.tracking.noise import RateNoise
from ketlearn.state.tracking.variances import Variances

_SURPRISE = 5.0  # log odds, which take a miss of some five standard deviations


class Bank:
    """The models' beliefs and weights. `photonic` counts have an unknown intensity, and shots do not."""

    def __init__(self, qubits: int, false_alarm: float, *, photonic: bool) -> None:
        self.qubits, self.false_alarm, self.photonic = qubits, false_alarm, photonic
        full, size = qubits <= FULL_QUBITS, 4**qubits
        self._shot: float = (2**qubits + 1) * 3**qubits / 4  # the rate times time that undoes one shot
        self.mixture = (Beliefs if full else Variances).prior(qubits)
        if photonic:
            self.mixture.forget(0)
        self.plain, self.turning = self.mixture.repeat(TURNING), None
        self._groups = [(self.plain, slice(TURNING))]
        if full:
            self._unturned = self.mixture.around(np.zeros(2 * size))
            self.turning = self._with_hamiltonian().repeat(models.MODELS - TURNING)
            self._groups.append((self.turning, slice(TURNING, None)))
        self.table = models.new_table(models.MODELS if full else TURNING)
        self.velocity, self.tally = np.zeros(size), np.zeros(len(models.TALLY))
        self.rate = RateNoise(qubits) if photonic else None
        self.watch = ChangeDetector(self.mixture, self.table.shape[1], false_alarm, self.rate)
        self.surprised = False  # whether the latest counts look far more like a fresh state than like the old
        self._levels = np.zeros((self.table.shape[1], 2))  # of the source's noise, the same for each model

    def parts(self) -> dict[str, Reals]:
        """Return the arrays that, with the tally, are the bank's whole state. They are not copies."""
        stacks = {"mixture": self.mixture, "plain": self.plain, "turning": self.turning}
        parts = dict(zip(models.COLUMNS, self.table, strict=False), velocity=self.velocity) | {
            f"{stack}.{name}": array
            for stack, beliefs in stacks.items()
            if beliefs
            for name, array in vars(beliefs).items()
        }
        return parts | self.watch.parts() | (self.rate.parts() if self.rate else {})

    def possible(self) -> bool:
        """Return whether a run could have led to these parts, as far as signs show."""
        # Rounding can ruin a model that has no weight, if intensities are huge and erratic.
        others = [self.rate] if self.rate else [self.watch.filters, *(beliefs for beliefs, _ in self._groups)]
        least = min(self.table[: models.SHARE].min(), self.tally.min())
        return bool(least > -1e-9) and all(each.possible() for each in (self.mixture, *others))

    def step(self, data: Observations, elapsed: float, updates: int) -> None:
        """Let time pass, then learn from the pooled counts of some updates."""
        table, tally, levels = self.table, self.tally, self._levels
        shots, growth, leader, large, small = models.count_step(table, tally, data.cells, elapsed, updates)
        if tally[STEPS] > 1:
            self._move(elapsed, growth, leader, large, small)
        if self.rate:
            self.rate.turn(self.velocity * elapsed)
            levels[:] = self.rate.level
        scores = np.concatenate([beliefs.observe(data, levels[places]) for beliefs, places in self._groups])
        self.surprised = bool(scores[large] > scores[leader] + _SURPRISE)
        models.weigh(table, tally, scores, shots)
        self._mix()
        settled = not tally[ALARMS] or tally[SWEEPS] >= SETTLING_SWEEPS
        if self.watch.step(data, scores, (large, small), tally[ARMED], settled=bool(settled)):
            self.watch.restart(self._groups)
            tally[[ALARMS, SWEEPS, ARMED]] = tally[ALARMS] + 1, 0, 0
        else:
            bases = min(updates / 2**self.qubits if self.photonic else updates, shots / 10)
            tally[SWEEPS] += bases / 3**self.qubits
            tally[ARMED] += 1

    def limits(self) -> tuple[float, float]:
        """Return the shots and the time over which counts can be pooled at no real loss."""
        if not self.tally[STEPS]:
            return 0.0, 0.0
        doubt, mean = self.mixture.doubt(), self.mixture.means[0]
        speed = math.sqrt(self.velocity.dot(self.velocity) / max(doubt, 1e-30))
        # No memory is of use that is much shorter than a sweep through the bases.
        shots, time = models.pooling(self.table, self.tally, self._noise, 3**self.qubits / 10, speed)
        # Nor is one of fewer shots than it takes to tell the state plainly from the mixed one.
        signal = float(mean.dot(mean) + doubt) / max(float(mean[0]) ** 2, 1e-300) - 1
        least = min(4 * 6**self.qubits / max(signal, 1e-30), self.tally[SHOTS]) / models.POOLS
        return max(shots, least), max(time, least * self.tally[models.TEMPO])

    @property
    def _noise(self) -> float:
        """The rate of a walk times the time in which it undoes one count, which flicker makes worth less."""
        if not self.rate:
            return self._shot
        return float(self._shot * (1 + self.rate.level[0] * self.tally[SHOTS] / self.tally[CELLS]))

    def held(self) -> float:
        """Return the shots in the mixture's memory."""
        return float(self.table[models.WEIGHT].dot(self.table[models.HELD]))

    def moving(self) -> float:
        """Return the weight of the models in which the state drifts."""
        return float(self.table[models.WEIGHT].dot(self.table[models.RATE] > 0))

    def _with_hamiltonian(self) -> Beliefs:
        """Return the mixture, with a Hamiltonian of zero."""
        size, joint, mixture = 4**self.qubits, self._unturned, self.mixture
        joint.means[:, :size], joint.covariances[:, :size, :size] = mixture.means, mixture.covariances
        return joint

    def _move(self, elapsed: float, growth: float, leader: int, large: int, small: int) -> None:
        """Let each model take over from the mixture, and take it to the time of the next counts."""
        table, tally, turning, d = self.table, self.tally, self.turning, 2.0**self.qubits
        weights, held = table[models.WEIGHT, TURNING:], self.held()
        known = sum(weights.tolist())  # once a rotation leads, the others take over from the rotations alone
        if turning and known >= 0.5:
            source = mixed([(turning, weights / known)])
        elif turning:
            source = self._with_hamiltonian()
        jump = 0.0 if self.photonic else min(max(10 * self.mixture.doubt() / (d - 1), 0.03), 0.3)
        models.climb(table, tally, elapsed, growth, self._noise, d)
        models.plan(table, tally, elapsed, growth, self._noise, held, leader, large, small, jump, known < 0.5)

        tangent = self.mixture.tangent()
        self.plain.merge(table[models.SHARE, :TURNING], self.mixture)
        self.plain.diffuse(table[models.AMOUNT, :TURNING], table[models.TURNS, :TURNING], tangent)
        if self.photonic:
            self.plain.forget(large)
            self.plain.step_intensity(small)
        if turning:
            turning.merge(table[models.SHARE, TURNING:], source)
            if tally[ELAPSED]:
                signs, changes = commutator_signs(len(tangent)), table[models.AMOUNT, TURNING:] * (4 / d**2)
                amounts = kalman.turn(turning.means, turning.covariances, signs, elapsed, changes)
                turning.diffuse(amounts, table[models.TURNS, TURNING:], tangent)

    def _mix(self) -> None:
        """Sum the models up in one Gaussian and one velocity."""
        size, parts = 4**self.qubits, self.table[models.PART]
        self.mixture = mixed([(beliefs, parts[places]) for beliefs, places in self._groups])
        if self.turning:
            turns = kalman.commutators(self.mixture.means[0], commutator_signs(size))
            self.velocity = turns.dot(parts[TURNING:].dot(self.turning.means)[size:])
