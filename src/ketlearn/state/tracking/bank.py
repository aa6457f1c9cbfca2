"""A bank of Kalman filters, one for each of the `models` of how a state may move, mixed by their weights.

One step takes a pool of counts, at their mean time:

1. Each model takes its share of the mixture, and moves to that time (`kalman.predict`, `rotation`).
2. Each filter scores the counts, and learns from them (`kalman.observe`).
3. The scores weigh the models, whose moments make the new mixture (`beliefs.mixed`).
4. The same scores are evidence for an alarm (`alarms`).

It is multiple model adaptive estimation (Magill 1965).
"""

import math

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.tracking.alarms import SETTLING_SWEEPS, VAGUE, ChangeDetector
from ketlearn.state.tracking.beliefs import Beliefs, Motion, mixed
from ketlearn.state.tracking.design import FULL_QUBITS, Observations, OutcomeMap
from ketlearn.state.tracking.models import MotionModels
from ketlearn.state.tracking.noise import RateNoise
from ketlearn.state.tracking.rotation import Commutators
from ketlearn.state.tracking.variances import Variances

_SURPRISE = 5.0  # log odds, which take a miss of some five standard deviations
# A small jump is this many times the share of the prior's variance that is left, so that it stands out from
# the error, within limits: it is neither too small to matter, nor as large as a large jump.
_SMALL_JUMP, _SMALLEST_JUMP, _LARGEST_JUMP = 10, 0.03, 0.3
_POOL_ROTATION = 2.5  # how far the state may rotate in a pool, over its error. About the middle, it cancels
_SHOTS_A_BASIS = 10  # with fewer, an update counts as only part of a visit to its basis


class Bank:
    """The models' beliefs and weights.

    Args:
        design: What is measured.
        false_alarm: The most chance that a still state ever raises an alarm.
        photonic: Whether the counts are of projectors, and so have an unknown intensity.

    Attributes:
        mixture: The one Gaussian that sums the models up.
        plain: The filters of the state alone.
        rotating: Those of the state and its Hamiltonian, on up to 4 qubits.
        velocity: dc/dt under the rotations, each by its weight.
        rate: The noise of the source, for projector counts.
        surprised: Whether the latest counts looked far more like a fresh state than like the old one.
    """

    def __init__(self, design: OutcomeMap, false_alarm: float, *, photonic: bool) -> None:
        self.design, self.false_alarm, self.photonic = design, false_alarm, photonic
        self.models, size = MotionModels(design.qubits), len(design.prior)
        self.tally, first = self.models.tally, self.models.rotations.start
        self.mixture = (Beliefs if design.qubits <= FULL_QUBITS else Variances).unknown(design.prior)
        if photonic:
            self.mixture.forget(0)
        self.plain, self.rotating = self.mixture.repeat(first), None
        self._stacks = [(self.plain, slice(first))]
        if self.models.rotations:
            self._commutators = Commutators(size, design.generators)
            self._joint_prior = np.pad(design.prior, (0, len(design.generators)))
            self._joint = Beliefs.unknown(self._joint_prior)
            self.rotating = self._with_hamiltonian().repeat(len(self.models.rotations))
            self._stacks.append((self.rotating, slice(first, None)))
        self.velocity, self.surprised = np.zeros(size), False
        self.rate = RateNoise(design.prior) if photonic else None
        self.detector = ChangeDetector(self.mixture, design, self.models.slots, false_alarm, self.rate)
        self._levels = np.zeros((len(self.models.all), 2))  # of the source's noise, the same for each model

    def parts(self) -> dict[str, Reals]:
        """Return the arrays that, with the models, are the bank's whole state, by their saved names.

        They are not copies.
        """
        stacks = {"mixture": self.mixture, "plain": self.plain, "turning": self.rotating}
        parts = {"velocity": self.velocity} | {
            f"{stack}.{name}": array
            for stack, beliefs in stacks.items()
            if beliefs
            for name, array in vars(beliefs).items()
        }
        return parts | self.detector.parts() | (self.rate.parts() if self.rate else {})

    def possible(self) -> bool:
        """Return whether a run could have led to these parts, as far as signs show."""
        # Rounding can ruin a model that has no weight, if intensities are huge and erratic.
        others = [self.rate] if self.rate else [self.detector.filters, *(stack for stack, _ in self._stacks)]
        return all(each.possible() for each in (self.mixture, *others))

    def step(self, data: Observations, elapsed: float, updates: int, shots: float) -> None:
        """Let time pass, then learn from the pooled counts of some updates, which add up to `shots`."""
        models, tally, levels = self.models, self.tally, self._levels
        growth = tally.add(updates, len(data.cells), shots, elapsed)
        if tally.steps > 1:
            self._predict(elapsed, growth)
        if self.rate:
            self.rate.allow_for(self.velocity * elapsed)
            levels[:] = self.rate.level
        scores = self.plain.observe(data, levels, models.live()).tolist()
        if self.rotating:
            scores += (
                self.rotating.observe(data, levels).tolist()
                if tally.steps > 1
                else [0.0] * len(models.rotations)
            )
        scores = [
            score if model.weight else -math.inf for model, score in zip(models.all, scores, strict=True)
        ]
        if self.design.inputs and self._first_sight():
            most, held = scores[models.leader], models.all[models.leader].held
            scores = [
                score if model.held > held else min(score, most)
                for model, score in zip(models.all, scores, strict=True)
            ]
        self.surprised = scores[models.born[0]] > scores[models.leader] + _SURPRISE
        self._mix(models.weigh(scores, shots))
        settled = not tally.alarms or tally.sweeps >= SETTLING_SWEEPS
        if self.detector.step(data, scores, models.born, tally.armed_steps, settled=settled):
            self.detector.restart(self._stacks)
            tally.alarms, tally.sweeps, tally.armed_steps = tally.alarms + 1, 0, 0
        else:
            bases = updates / self.design.shape[1] if self.photonic else updates
            tally.sweeps += min(bases, shots / _SHOTS_A_BASIS) / self.design.sweep
            tally.armed_steps += 1

    def limits(self) -> tuple[float, float]:
        """Return the shots and the time over which counts can be pooled at no real loss."""
        if not self.tally.steps:
            return 0.0, 0.0
        error, mean = self.mixture.total_variance(), self.mixture.means[0]
        speed = math.sqrt(self.velocity.dot(self.velocity) / max(error, 1e-30)) / _POOL_ROTATION
        shots, time = self.models.pooling(self._noise, self.design.sweep, speed)
        # No memory is of use that has fewer shots than it takes to tell the state plainly from the mixed one.
        signal = float(mean.dot(mean) + error) / max(float(mean[0] * mean[0]), 1e-300) - 1
        least = (
            min(4 * 6**self.design.qubits / max(signal, 1e-30), self.tally.shots) * self.models.pool.of_memory
        )
        return max(shots, least), max(time, least * self.tally.tempo)

    @property
    def _noise(self) -> float:
        """The amount of a walk that undoes one count, which flicker makes worth less.

        A shot tells 3⁻ⁿ of most strings, and a walk of amount a adds 2a / (d + 1) to their variances.
        """
        shot: float = (2**self.design.qubits + 1) * 3**self.design.qubits / 4
        if not self.rate:
            return shot
        return float(shot * (1 + self.rate.level[0] * self.tally.shots / self.tally.cells))

    def _first_sight(self) -> bool:
        """Return whether the latest counts showed the leading model some coefficient for the first time.

        Such counts judge priors alone. A gate's setting mixes new coefficients with known ones, so a model
        that has forgotten those would win whenever a new one is large, as a Clifford gate's are. A model that
        remembers more than the leader has no such advantage, and may win back its lead.
        """
        stack, places = self._stacks[self.models.leader >= self.models.rotations.start]
        before = self.mixture.variances()
        after = stack.covariances[self.models.leader - (places.start or 0)].diagonal()[: len(before)]
        return bool(
            ((before > VAGUE * self.design.prior) & (after < before / 2) & (self.design.prior > 0)).any()
        )

    def _with_hamiltonian(self) -> Beliefs:
        """Return the mixture, with a Hamiltonian of zero."""
        size, joint, mixture = len(self.design.prior), self._joint, self.mixture
        joint.means[:, :size], joint.covariances[:, :size, :size] = mixture.means, mixture.covariances
        return joint

    def _predict(self, elapsed: float, growth: float) -> None:
        """Let each model take over from the mixture, and take it to the time of the next counts."""
        models, rotating, first = self.models, self.rotating, self.models.rotations.start
        left = self.mixture.total_variance() / (2**self.design.qubits - 1)
        jump = 0.0 if self.photonic else min(max(_SMALL_JUMP * left, _SMALLEST_JUMP), _LARGEST_JUMP)
        weights = models.rotating()
        shares, amounts, unitary = models.plan(elapsed, growth, self._noise, jump)
        tangent = self._commutators.tangent(self.mixture.means[0]) if rotating else np.empty((0, 0))
        self.plain.predict(
            Motion(shares[:first], amounts[:first], unitary[:first]), self.mixture, tangent, self.design.prior
        )
        if self.photonic:
            self.plain.forget(models.born[0])
            self.plain.step_intensity(models.born[1])
        if not rotating:
            return
        none, source = np.zeros(len(weights)), self._joint
        if any(shares[first:].tolist()):
            # Once a rotation leads, the others take over from the rotations alone.
            learnt = sum(weights) >= 0.5
            source = (
                mixed([(rotating, np.array(weights) / sum(weights))]) if learnt else self._with_hamiltonian()
            )
            rotating.predict(Motion(shares[first:], none, none), source, tangent, self._joint_prior)
        if self.tally.elapsed:
            changes = amounts[first:] * (4 / len(self.design.generators))
            rest = self._commutators.advance(rotating.means, rotating.covariances, elapsed, changes)
            rotating.predict(Motion(none, rest, unitary[first:]), source, tangent, self._joint_prior)

    def _mix(self, parts: Reals) -> None:
        """Sum the models up in one Gaussian and one velocity."""
        self.mixture = mixed([(stack, parts[places]) for stack, places in self._stacks])
        if self.rotating:
            hamiltonian = parts[self.models.rotations.start :].dot(self.rotating.means)[len(self.velocity) :]
            self.velocity = self._commutators.of_state(self.mixture.means[0]).dot(hamiltonian)
