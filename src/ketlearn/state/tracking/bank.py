"""A bank of Kalman filters, one for each way that a state may move, mixed by how well they predict.

The models are: still; a unitary random walk and a walk in any direction, each at a ladder of rates; jumps,
large and small, at the few most likely times; and a rotation under an unknown Hamiltonian, at a ladder of
speeds. Any model may take over from the mixture at any step. With projector counts, a small jump is one of
the intensity alone.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.tracking import kalman
from ketlearn.state.tracking.beliefs import Beliefs, Variances, commutator_signs
from ketlearn.state.tracking.design import FULL_QUBITS, Data

# The places of the models. The reference has no weight: it is the still state that alarms are raised against.
REFERENCE, STILL = 0, 1
UNITARY, ISOTROPIC, WALKS = slice(2, 9), slice(9, 16), slice(2, 16)
LARGE, SMALL, JUMPS = slice(16, 19), slice(19, 22), slice(16, 22)
PLAIN, TURNING = slice(0, 22), slice(22, 26)


class Ladder(NamedTuple):
    """Models that differ only in their rate."""

    models: slice
    rung: float  # the ratio of neighbouring rates
    power: int  # the rate goes as one over this power of the model's memory
    odds: float  # that a rate has held from the start
    switch: float  # that it sets in while the run grows e times longer


_LADDERS = (
    Ladder(UNITARY, 4, 2, 0.04, 7e-4),
    Ladder(ISOTROPIC, 4, 2, 0.01, 7e-4),
    Ladder(TURNING, 64, 4, 0.025, 1e-3),
)
_STOP, _JUMP = 5e-3, 0.02  # the odds that motion ends, and of each kind of jump, as for `switch`
_NONE = -1e6  # the logarithm of no evidence
_POOLS = 16  # to a memory
_SWEEPS = 4  # through all bases, before alarms are armed


@dataclass
class Tally:
    """The bank's running totals."""

    steps: int = 0
    updates: int = 0
    elapsed: float = 0.0
    shots: float = 0.0
    cells: int = 0
    tempo: float = 0.0  # the usual time a shot, lately
    timed_shots: float = 0.0  # the shots when time last moved on
    jumps: float = 0.0  # how many the models have found, roughly
    alarms: int = 0
    sweeps: float = 0.0  # since the last alarm
    armed_steps: int = 0

    @property
    def span(self) -> float:
        """How long the run would have taken at its usual tempo. A night's pause does not stretch it."""
        return self.tempo * self.shots

    def add(self, shots: float, cells: int, elapsed: float, updates: int) -> None:
        """Count a step."""
        self.steps += 1
        self.updates += updates
        self.elapsed += elapsed
        self.shots += shots
        self.cells += cells
        if elapsed:
            tempo = elapsed / max(self.shots - self.timed_shots, 1)
            self.tempo, self.timed_shots = (self.tempo or tempo) ** 0.9 * tempo**0.1, self.shots


class Bank:
    """The models' beliefs and weights. `photonic` counts have an unknown intensity, and shots do not."""

    def __init__(self, qubits: int, false_alarm: float, *, photonic: bool) -> None:
        self.qubits, self.false_alarm, self.photonic = qubits, false_alarm, photonic
        full = qubits <= FULL_QUBITS
        self._noise: float = (2**qubits + 1) * 3**qubits / 4  # the rate times time that undoes one shot
        self.mixture = (Beliefs if full else Variances).prior(qubits)
        if photonic:
            self.mixture.forget(0)
        self.plain = self.mixture.repeat(PLAIN.stop)
        self.turning = self._with_hamiltonian().repeat(TURNING.stop - TURNING.start) if full else None
        self._groups = (
            [(self.plain, PLAIN), (self.turning, TURNING)] if self.turning else [(self.plain, PLAIN)]
        )
        self._ladders = _LADDERS if full else _LADDERS[:2]

        # `held` is the shots in a model's memory, and `evidence` the log of its part in the next alarm.
        table = np.zeros((6, self._groups[-1][1].stop))
        self.weights, self.rates, self.unitary, self.held, self.evidence, self._switches = table
        self.weights[STILL] = self.unitary[UNITARY] = self.unitary[TURNING] = 1
        self.evidence[:], self._switches[STILL] = _NONE, _STOP
        for ladder in self._ladders:
            self._switches[ladder.models] = ladder.switch
        self.velocity = np.zeros(4**qubits)
        self.tally = Tally()

    def parts(self) -> dict[str, Reals]:
        """Return the arrays that, with the tally, are the bank's whole state. They are not copies."""
        names = "weights", "rates", "unitary", "held", "evidence", "velocity"
        stacks = {"mixture": self.mixture, "plain": self.plain, "turning": self.turning}
        return {name: getattr(self, name) for name in names} | {
            f"{stack}.{name}": array
            for stack, beliefs in stacks.items()
            if beliefs
            for name, array in vars(beliefs).items()
        }

    def step(self, data: Data, elapsed: float, updates: int) -> None:
        """Let time pass, then learn from the pooled counts of some updates."""
        tally, weights, shots = self.tally, self.weights, float(data.cells[:, 0].sum())
        tally.add(shots, len(data.cells), elapsed, updates)
        # A new jump takes the place of the least likely one of its size.
        born = [jumps.start + int(weights[jumps].argmin()) for jumps in (LARGE, SMALL)]
        if tally.steps > 1:
            growth = (shots / tally.shots + (elapsed and elapsed / tally.elapsed)) / 2 + 1e-12
            self._move(elapsed, self._switch(elapsed, growth, born), born)
            if self.photonic:
                self._vary_intensity(updates, *born)

        scores, slopes = np.concatenate([beliefs.observe(data) for beliefs, _ in self._groups], axis=1)
        self.held += shots
        if self.photonic:
            self._learn_scatter(slopes, updates)
        before = weights[JUMPS].max()
        weights *= np.exp(np.minimum(scores - scores[weights > 0].max(), 0))
        weights /= weights.sum()
        tally.jumps += float(max(weights[JUMPS].max() - before, 0)) ** 2
        self._mix()
        self._watch(scores, born, updates, shots)

    def limits(self) -> tuple[float, float]:
        """Return the shots and the time over which counts can be pooled at no real loss."""
        tally = self.tally
        if not tally.steps:
            return 0.0, 0.0
        # No memory is of use that is much shorter than a sweep through the bases.
        least = 3**self.qubits / 10 / tally.updates
        shots = max(1 / (_POOLS * float(self.weights @ (1 / np.maximum(self.held, 1)))), least * tally.shots)
        if not tally.elapsed:
            return shots, 0.0
        paces = self.held * self.rates / self._noise
        paces[TURNING] = 1 / self._memories()[TURNING]
        pace = _POOLS * max(float(self.weights @ paces), 1 / tally.span)
        speed = math.sqrt(self.velocity @ self.velocity / max(self.mixture.doubt(), 1e-30))
        return shots, 1 / max(min(pace, 1 / (least * tally.span)), speed)

    def moving(self) -> float:
        """Return the weight of the models in which the state drifts."""
        return float(self.weights @ (self.rates > 0))

    def _with_hamiltonian(self) -> Beliefs:
        """Return the mixture, with a Hamiltonian of zero."""
        size = 4**self.qubits
        joint = self.mixture.around(np.concatenate([self.mixture.means[0], np.zeros(size)]))
        joint.covariances[:, :size, :size], joint.scatter[:] = self.mixture.covariances, self.mixture.scatter
        return joint

    def _unit_rate(self) -> float:
        """Return the rate of the walk that averages over unit time, at the usual tempo."""
        return self._noise * self.tally.tempo

    def _memories(self) -> Reals:
        """Return the time over which each model averages."""
        memories = np.sqrt(self._unit_rate() / np.maximum(self.rates, 1e-200))
        memories[TURNING] **= 0.5
        return memories

    def _climb(self, elapsed: float, odds: Reals) -> None:
        """Keep each ladder over the rates that the run calls for, by moving one model to its other end."""
        if not self.rates[UNITARY.start]:
            for ladder in self._ladders:
                rungs = np.arange(ladder.models.stop - ladder.models.start)
                slowest = self._unit_rate() / (elapsed * 2**self.qubits) ** ladder.power
                self.rates[ladder.models] = slowest * ladder.rung**rungs
                odds[ladder.models] += ladder.odds / 4**rungs
        rates, weights, memories = self.rates.tolist(), self.weights.tolist(), self._memories()
        for ladder in self._ladders:
            order = sorted(range(ladder.models.start, ladder.models.stop), key=rates.__getitem__)
            slowest, fastest = order[0], order[-1]
            spare = sum(weights[model] for model in order[(len(order) + 1) // 2 :]) < 0.02
            idle = memories[slowest] > 3 * self.tally.span + elapsed * 2**self.qubits
            if idle or (weights[fastest] > 0.3 and memories[fastest] > elapsed / 30):
                self.rates[slowest], self.weights[slowest] = rates[fastest] * ladder.rung, 0
            elif spare and memories[slowest] < 0.4 * self.tally.span:
                self.rates[fastest], self.weights[fastest] = rates[slowest] / ladder.rung, 0
                odds[fastest] += ladder.odds

    def _switch(self, elapsed: float, growth: float, born: list[int]) -> Reals:
        """Let each model take over from the mixture, and return the share of its belief that is new.

        `growth` is the share of the run that this step makes up.
        """
        weights, odds = self.weights, self._switches * growth
        leader, held, turning = weights.argmax(), weights @ self.held, weights[TURNING].sum()
        if self.turning and turning >= 0.5:
            source = self.turning.around(weights[TURNING] @ self.turning.means / turning)
            self.turning.add_moments(weights[TURNING] / turning, source)
        if elapsed:
            self._climb(elapsed, odds)
        for model in born:
            weights[model], self.evidence[model] = 0, _NONE
            odds[model] = min(_JUMP * growth * (1 + 25 * self.tally.jumps), 0.1)
            # After a jump, the state goes on walking as it did before.
            self.rates[model] = self.rates[leader] if leader < PLAIN.stop else 0
            self.unitary[model] = self.unitary[leader]
        weights += odds
        shares = odds / np.maximum(weights, 1e-300)
        shares[shares < 1e-3] = 0
        self.held += shares * (held - self.held)
        self.held[born] = 0
        self.plain.merge(shares[PLAIN], self.mixture)
        if self.turning:
            self.turning.merge(shares[TURNING], source if turning >= 0.5 else self._with_hamiltonian())
            shares[TURNING] *= turning < 0.5
        return shares

    def _move(self, elapsed: float, shares: Reals, born: list[int]) -> None:
        """Take every model to the time of the next counts. `shares` of the rotations start only now."""
        tangent, amounts, unitary = self.mixture.tangent(), self.rates * elapsed, self.unitary.copy()
        self.held[PLAIN] /= 1 + (self.held * amounts)[PLAIN] / self._noise
        small = min(max(10 * self.mixture.doubt() / (2**self.qubits - 1), 0.03), 0.3)
        amounts[born] = 50, 0 if self.photonic else small
        unitary[born] = 0
        self.plain.diffuse(amounts[PLAIN], unitary, tangent)
        if self.turning and self.tally.elapsed:
            # A rotation starts fast enough to show within one memory, and then hardly changes.
            times = 10 * (shares * self._memories())[TURNING] + elapsed / 100
            changes = self.rates[TURNING] * times * 4 / 4**self.qubits
            signs = commutator_signs(4**self.qubits)
            amounts = kalman.turn(self.turning.means, self.turning.covariances, signs, elapsed, changes)
            self.turning.diffuse(amounts, unitary[TURNING], tangent)

    def _vary_intensity(self, updates: int, large: int, small: int) -> None:
        """Let the intensity wander, the more so the further the counts scatter beyond Poisson's law."""
        self.plain.forget(large)
        for beliefs, models in self._groups:
            excess = beliefs.scatter**2 / (beliefs.scatter + self.tally.cells / self.tally.shots)
            beliefs.vary_intensity(updates * excess / 20 + (np.arange(TURNING.stop) == small)[models] / 4)

    def _learn_scatter(self, slopes: Reals, updates: int) -> None:
        """Move each model's scatter up its likelihood, with a memory of some fifty counts."""
        for beliefs, models in self._groups:
            scale = beliefs.scatter + self.tally.cells / self.tally.shots
            change = scale**2 * slopes[models] / max(50, updates)
            beliefs.scatter[:] = np.clip(beliefs.scatter + change, 0, 1)

    def _mix(self) -> None:
        """Sum the models up in one Gaussian and one velocity."""
        size = 4**self.qubits
        # An unlikely jump would swamp the variance, though a 95% band need not cover it.
        weights = self.weights * (self.weights > 0.01)
        weights /= weights.sum()
        mean = sum(weights[models] @ beliefs.means[:, :size] for beliefs, models in self._groups)
        self.mixture = self.plain.around(np.asarray(mean))
        for beliefs, models in self._groups:
            beliefs.add_moments(weights[models], self.mixture)
        if self.turning:
            turns = kalman.commutators(self.mixture.means[0], commutator_signs(size))
            self.velocity = turns @ (weights[TURNING] @ self.turning.means[:, size:])

    def _watch(self, scores: Reals, born: list[int], updates: int, shots: float) -> None:
        """Raise an alarm once the moving models have outpredicted the reference by 1 / false_alarm.

        The evidence is a likelihood ratio, summed over models and over times of onset whose prior weights add
        up to one. If the reference is right, Ville's inequality bounds the chance that it ever gets that far.
        """
        tally = self.tally
        if tally.sweeps < _SWEEPS:
            # The reference follows the mixture until the new state is known, so one jump raises one alarm.
            bases = min(updates / 2 ** (self.qubits - 1) if self.photonic else updates, shots / 10)
            tally.sweeps += bases / 3**self.qubits
            self.plain.merge(np.eye(1, PLAIN.stop, REFERENCE)[0], self.mixture)
            return
        onset = (1 + tally.armed_steps / 100) ** -0.5 - (1.01 + tally.armed_steps / 100) ** -0.5
        tally.armed_steps += 1
        stakes = np.full(len(scores), _NONE)
        stakes[WALKS] = stakes[TURNING] = math.log(onset / 36)  # half of it, over the 18 rungs
        stakes[born] = math.log(onset / 4)
        self.evidence[:] = np.logaddexp(self.evidence, stakes) + scores - scores[REFERENCE]
        self.evidence[[REFERENCE, STILL]] = _NONE
        evidence, dimmed = self.evidence, _NONE
        if self.photonic:  # a step in intensity is no change of state, and counts for the reference
            evidence, dimmed = np.delete(evidence, SMALL), np.logaddexp.reduce(evidence[SMALL])
        moved = np.logaddexp.reduce(evidence)
        alarm = bool(moved + math.log(self.false_alarm) > np.logaddexp(0, dimmed))
        if alarm or dimmed > max(moved, 0) + 7:
            tally.alarms += alarm
            tally.sweeps, tally.armed_steps, self.evidence[:] = 0.0, 0, _NONE
