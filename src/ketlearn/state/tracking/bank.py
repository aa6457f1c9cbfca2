"""A bank of Kalman filters, one for each way that a state may move, mixed by how well they predict.

The models are: still; a unitary random walk and a walk in any direction, each at a ladder of rates; a
rotation under an unknown Hamiltonian, at a ladder of rates at which that changes; and jumps, large and
small, at the few most likely times. Any model may take over from the mixture at any step.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.tracking import kalman
from ketlearn.state.tracking.beliefs import Beliefs, Variances, commutator_signs
from ketlearn.state.tracking.design import FULL_QUBITS, Data

REFERENCE, STILL = 0, 1  # the reference has no weight: alarms are raised against it
UNITARY, ISOTROPIC, LARGE, SMALL, TURNING = (
    slice(2, 9),
    slice(9, 16),
    slice(16, 19),
    slice(19, 22),
    slice(22, None),
)
WALKS, JUMPS, PLAIN = slice(2, 16), slice(16, 22), slice(22)
TURNS = 4
WALK_RUNG, TURN_RUNG = 4.0, 64.0  # ratios of neighbouring rates: memories differ by 2 and by 2.8

# The prior odds that a model takes over while the run's length grows by a factor of e.
ODDS = dict(still=0.005, unitary=0.001, isotropic=0.001, jump=0.01, turning=0.001)
TUNE = dict(
    second=1.0,
    hs=1.0,
    hv=1.0,
    temper=1.0,
    small=0.01,
    pool=24,
    settle=4,
    eta=0.03,
    qi=100,
    smallk=10,
    b2=0.06,
    b9=0.015,
    b22=0.02,
    jk=50,
    reach=0.4,
)


@dataclass
class Tally:
    """The bank's running totals."""

    steps: int = 0
    elapsed: float = 0.0
    shots: float = 0.0
    cells: int = 0
    alarms: int = 0
    jumps: float = 0.0
    settling: float = 0.0  # the part of the wait before alarms are armed that is over
    armed_steps: int = 0


class Bank:
    """The models' beliefs and weights. `photonic` counts have an unknown intensity, and shots do not."""

    def __init__(self, qubits: int, false_alarm: float, *, photonic: bool) -> None:
        self.qubits, self.false_alarm, self.photonic = qubits, false_alarm, photonic
        self.mixture = (Beliefs if qubits <= FULL_QUBITS else Variances).prior(qubits)
        if photonic:
            self.mixture.forget(0)
        self.plain = self.mixture.repeat(PLAIN.stop)
        self.turning = self._with_hamiltonian().repeat(TURNS) if qubits <= FULL_QUBITS else None
        models = PLAIN.stop + (TURNS if self.turning else 0)
        self.weights, self.rates, self.unitary, self.held, self.evidence = np.zeros((5, models))
        self.weights[STILL] = self.unitary[UNITARY] = self.unitary[TURNING] = 1
        self.velocity = np.zeros(4**qubits)
        self.tally = Tally()
        self._odds = np.zeros(models)
        for models, name in zip((STILL, UNITARY, ISOTROPIC, JUMPS, TURNING), ODDS, strict=True):
            self._odds[models] = ODDS[name]

    def step(self, data: Data, elapsed: float, updates: int) -> None:
        """Let time pass, then learn from the pooled counts of some updates."""
        tally, shots = self.tally, float(data.cells[:, 0].sum())
        tally.steps += 1
        tally.elapsed += elapsed
        tally.shots += shots
        tally.cells += len(data.cells)
        if tally.steps > 1:
            self._advance(elapsed, (shots / tally.shots + (elapsed and elapsed / tally.elapsed)) / 2, updates)
        scores, slopes = np.concatenate([beliefs.observe(data) for beliefs, _ in self._groups()], axis=1)
        self.held += shots
        if self.photonic:
            for beliefs, models in self._groups():
                scale = beliefs.scatter + tally.cells / tally.shots
                change = TUNE["eta"] / max(1, updates * TUNE["eta"]) * scale**2 * slopes[models]
                beliefs.scatter[:] = np.clip(beliefs.scatter + change, 0, 1)
        before = self.weights[JUMPS].max()
        self.weights *= np.exp(np.minimum(scores - scores[self.weights > 0].max(), 0))
        self.weights /= self.weights.sum()
        self.tally.jumps += max(self.weights[JUMPS].max() - before, 0) ** 2
        self._mix()
        self._watch(scores, updates, shots)

    def limits(self) -> tuple[float, float]:
        """Return the shots and the time over which counts can be pooled at no real loss."""
        if not self.tally.steps:
            return 0.0, 0.0
        shots = 1 / (TUNE["pool"] * self.weights @ (1 / np.maximum(self.held, 1)))
        if not self.tally.elapsed:
            return shots, 0.0
        pace = TUNE["pool"] * max(self.weights @ (1 / self._memories()), 1 / self.tally.elapsed)
        return shots, 1 / max(pace, math.sqrt(self.velocity @ self.velocity / self.mixture.doubt()))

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

    def _groups(self) -> list[tuple[Beliefs, slice]]:
        return [(self.plain, PLAIN)] + ([(self.turning, TURNING)] if self.turning else [])

    def _with_hamiltonian(self) -> Beliefs:
        size = 4**self.qubits
        joint = self.mixture.around(np.concatenate([self.mixture.means[0], np.zeros(size)]))
        joint.covariances[:, :size, :size], joint.scatter[:] = self.mixture.covariances, self.mixture.scatter
        return joint

    def _noise(self) -> float:
        """Return the variance of a coefficient that unit time of counts leaves, as a share of its prior."""
        return (2**self.qubits + 1) * 3**self.qubits / 2 * self.tally.elapsed / self.tally.shots

    def _memories(self) -> Reals:
        """Return the time over which each model averages."""
        memories = np.sqrt(self._noise() / 2 / np.maximum(self.rates, 1e-200))
        memories[TURNING] **= 0.5
        return memories

    def _advance(self, elapsed: float, growth: float, updates: int) -> None:
        """Move every model to the time of the next counts, which lengthen the run by the share `growth`."""
        odds = self._odds * (growth + 1e-12)
        if elapsed:
            self._climb(elapsed, odds)
        born = [family.start + self.weights[family].argmin() for family in (LARGE, SMALL)]
        shares = self._switch(odds, born)
        doubt, tangent = self.mixture.doubt(), self.mixture.tangent()

        amounts, unitary = self.rates[PLAIN] * elapsed, self.unitary[PLAIN].copy()
        amounts[born] = 50, min(0.3, max(TUNE["small"], TUNE["smallk"] * doubt / (2**self.qubits - 1)))
        unitary[born] = 0
        self.plain.diffuse(amounts, unitary, tangent)
        if self.turning and self.tally.elapsed:
            # A rotation that starts now is as fast as the model's own changes make it within one memory.
            starts = shares[TURNING] * (self.weights[TURNING].sum() < 0.5) * self._memories()[TURNING]
            changes = self.rates[TURNING] * (elapsed + TUNE["hv"] * starts) * TUNE["hs"] * 4 / 4**self.qubits
            signs = commutator_signs(4**self.qubits)
            amounts = kalman.turn(self.turning.means, self.turning.covariances, signs, elapsed, changes)
            self.turning.diffuse(amounts * TUNE["second"], self.unitary[TURNING], tangent)
        if self.photonic:
            self.plain.forget(born[0])
            for beliefs, _ in self._groups():
                excess = beliefs.scatter**2 / (beliefs.scatter + self.tally.cells / self.tally.shots)
                beliefs.vary_intensity(updates * excess / TUNE["qi"])

    def _climb(self, elapsed: float, odds: Reals) -> None:
        """Keep each ladder of rates over the range that the run calls for, by moving one rung at a time."""
        ladders = [(UNITARY, WALK_RUNG), (ISOTROPIC, WALK_RUNG), (TURNING, TURN_RUNG)][
            : len(self._groups()) + 1
        ]
        if not self.rates[UNITARY.start]:
            for models, rung in ladders:
                slowest = self._noise() / 2 / (elapsed * 2**self.qubits) ** (4 if models is TURNING else 2)
                self.rates[models] = slowest * rung ** np.arange(len(self.rates[models]))
                odds[models] = TUNE[f"b{models.start}"]
        memories = self._memories()
        for models, rung in ladders:
            rates, weights = self.rates[models], self.weights[models]
            order = rates.argsort().tolist()
            slowest, fastest = order[0], order[-1]
            if weights[fastest] > 0.3 and memories[models][fastest] > elapsed / 30:
                moved, rates[slowest] = slowest, rates[fastest] * rung
            elif memories[models][slowest] < TUNE["reach"] * self.tally.elapsed and (
                weights[order[(len(order) + 1) // 2 :]].sum() < 0.02
            ):
                moved, rates[fastest] = fastest, rates[slowest] / rung
                odds[models][moved] = TUNE[f"b{models.start}"]
            else:
                continue
            weights[moved] = self.evidence[models][moved] = 0

    def _switch(self, odds: Reals, born: list[Any]) -> Reals:
        """Let each model take over from the mixture, and return the share of its belief that is new."""
        weights, leader = self.weights, self.weights.argmax()
        jump = min(odds[JUMPS.start] * (1 + TUNE["jk"] * self.tally.jumps), 0.1)
        odds[JUMPS] = weights[born] = self.evidence[born] = 0
        odds[born] = jump
        turning = weights[TURNING].sum()
        if self.turning:
            source = self._with_hamiltonian()
            if turning >= 0.5:
                source = self.turning.around(weights[TURNING] @ self.turning.means / turning)
                self.turning.add_moments(weights[TURNING] / turning, source)
        held = weights @ self.held / weights.sum()
        weights += odds
        shares = odds / np.maximum(weights, 1e-300)
        shares[shares < 1e-3] = 0
        weights /= weights.sum()
        self.held += shares * (held - self.held)
        self.held[born] = 0
        # After a jump, the state goes on walking as it did before.
        self.rates[born] = self.rates[leader] if leader < PLAIN.stop else 0
        self.unitary[born] = self.unitary[leader]
        self.plain.merge(shares[PLAIN], self.mixture)
        if self.turning:
            self.turning.merge(shares[TURNING], source)
        self._born = born
        return shares

    def _mix(self) -> None:
        """Sum the models up: in one Gaussian, in a point estimate's offset from its mean, and in a velocity."""
        size, groups = 4**self.qubits, self._groups()
        means = np.concatenate([beliefs.means[:, :size] for beliefs, _ in groups])
        weights = self.weights * (self.weights > 1e-4)
        weights /= weights.sum()
        self.mixture = self.plain.around(weights @ means)
        for beliefs, models in groups:
            beliefs.add_moments(weights[models], self.mixture)
        if self.turning:
            turns = kalman.commutators(self.mixture.means[0], commutator_signs(size))
            self.velocity = turns @ (weights[TURNING] @ self.turning.means[:, size:])

    def _watch(self, scores: Reals, updates: int, shots: float) -> None:
        """Raise an alarm when the moving models have outpredicted the reference by 1 / false_alarm.

        The evidence is a likelihood ratio, summed over models and over times of onset whose prior weights add
        up to one. If the reference is right, Ville's inequality bounds the chance that it ever gets that far.
        """
        tally = self.tally
        if tally.settling < 1:
            # The reference follows the mixture until the new state is known, so one jump raises one alarm.
            sweeps = updates / (6 if self.photonic else 3) ** self.qubits * (2 if self.photonic else 1)
            tally.settling += min(sweeps, shots / 10 / 3**self.qubits) / TUNE["settle"]
            self.plain.merge(np.eye(1, PLAIN.stop)[0], self.mixture)
            return
        stakes = np.zeros(len(scores))
        stakes[WALKS] = stakes[TURNING] = 0.5 / (len(scores) - 8)
        stakes[self._born] = 0.25
        onset = (1 + tally.armed_steps / 100) ** -0.5 - (1.01 + tally.armed_steps / 100) ** -0.5
        tally.armed_steps += 1
        self.evidence += onset * stakes
        self.evidence *= np.exp(np.minimum(scores - scores[REFERENCE], 100))
        if self.evidence.sum() * self.false_alarm > 1:
            tally.alarms += 1
            tally.settling = tally.armed_steps = 0
            self.evidence[:] = 0
