"""Measure how much a source's rate varies, from projectors that are counted one after another.

The rate at count k is I_k (1 + f_k). The flicker f is independent from one count to the next, and the
intensity I wanders as a random walk. Neither can be told from a change of state in one count. But a sweep
has more counts than a state has parameters. So the counts are cut into blocks of about a sweep, and a still
state is fitted afresh to each, by one Kalman filter for each level of noise. The likelihoods of the blocks
give a posterior over the levels, which a state that moves between blocks does not raise.

A level is a pair of relative variances: that of the flicker, and what the walk gains with each count. They
enter a filter as f and q in `kalman.observe`. After each block,

    log p(level) ← max(log p(level) - max log p, floor) + log L(block | level)

and the bank assumes 1.1 times the posterior mean, plus 0.6 standard deviations.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import Observations

_WALKS = np.array([0.002, 0.05, 1.0])  # the walk's variance over the flicker's: next to none, some, and much
_RUNGS = np.arange(8.0)  # flickers of 0.25%, 0.5%, ... 32%, at which filters run
_FINE = np.arange(0, 7.1, 0.125)  # those to which their log-likelihoods are interpolated


def _levels(rungs: Reals) -> Reals:
    """Return each walk with each flicker, after a quiet source."""
    flickers = (0.0025 * 2**rungs) ** 2
    return np.vstack([[0.0, 0.0], *(np.outer(flickers, [1, walk]) for walk in _WALKS)])


_FILTERED, _LEVELS = _levels(_RUNGS), _levels(_FINE)
# Log odds. Few sources flicker by more than 7%, and until the counts tell, this prior allows for about 4%.
_PRIOR = np.log(
    np.append(20, np.outer([1, 0.3, 0.1], 1 / (1 + (_LEVELS[1 : 1 + len(_FINE), 0] / 0.07**2) ** 2)))
)
# No level is ever ruled out by more than these log odds, since a source may change. Calm must be plain, as a
# rate that swells is calm at each crest.
_LOUDER, _CALMER = 12.0, 60.0
# The level to assume is above the posterior mean by this factor, and by this share of its standard deviation.
# Too low a level raises false alarms, while too high a one only delays the true ones.
_MARGIN, _DEVIATIONS = 1.1, 0.6
_PLAUSIBLE = 0.005  # the chance of a quiet source below which its noise is reported
_MEASURED = 0.2  # the sum of the changes in the levels' chances at which the counts have had their say
# A block that raises the level by the first factor shows a louder source. One that raises it by the second is
# a surprise, after which every block is fitted again.
_RAISED, _SURPRISING = 1.3, 2.0
_SPARE = 100  # counts of a block beyond the state's parameters, which give the flicker to 7%
_CLOSELY, _THEN_EVERY = 400, 4  # counts that are all fitted, after the start or a surprise; then one block of


class SourceNoise(NamedTuple):
    """Relative standard deviations of a source's rate. Each is zero unless the counts call for it.

    Attributes:
        flicker: From one setting to the next.
        wander: Of its slow part, over a sweep of 6ⁿ settings.
        measured: Whether they were, or else are assumed, since the counts are too few to tell.
    """

    flicker: float
    wander: float
    measured: bool


class RateNoise:
    """The log-posterior of each level of noise, and the block of counts that has yet to enter it.

    Args:
        prior: The variance of each of the state's coefficients, before any counts.

    Attributes:
        level: The one to assume.
        length: The counts of a block.
    """

    def __init__(self, prior: Reals) -> None:
        self._prior, self._qubits, self._logs = prior, len(prior).bit_length() >> 1, _PRIOR.copy()
        self.length = max(min(6**self._qubits, len(prior) + _SPARE), 12)
        self._block = np.zeros((3 * self.length, 3 + len(prior)))  # laid out as a `ProjectorPool`
        self._rotated = np.zeros(len(prior))  # what a rotation has added to the coefficients within the block
        # The rows of the block in progress, the blocks since the last surprise, and whether one was dropped.
        self._rows, self._blocks, self._dropped = 0, 0, False
        self.level = _assumed(self._logs)

    def parts(self) -> dict[str, Reals]:
        """Return the arrays that, with `totals`, are the whole state, by their saved names. Not copies."""
        parts = {"logs": self._logs, "level": self.level, "block": self._block, "turned": self._rotated}
        return {f"noise.{name}": array for name, array in parts.items()}

    @property
    def totals(self) -> Reals:
        """The rows, the blocks, and whether one was dropped, as they are saved."""
        return np.array([self._rows, self._blocks, self._dropped], float)

    @totals.setter
    def totals(self, saved: Reals) -> None:
        rows, blocks, dropped = saved.tolist()
        self._rows, self._blocks, self._dropped = int(rows), int(blocks), bool(dropped)

    def possible(self) -> bool:
        """Return whether a run could have led to these parts, as far as signs and sizes show."""
        return bool(min(*self.level, self._rows, self._blocks) >= 0 and self._rows < 2 * self.length)

    def given(self, data: Observations) -> "RateNoise":
        """Return the noise after these counts, as a block by themselves."""
        noise = RateNoise(self._prior)
        noise._logs[:] = self._logs
        noise.fit(data)
        return noise

    def summary(self) -> SourceNoise:
        """Return the posterior mean of each kind of noise, or the assumed flicker until the counts tell."""
        chances = _chances(self._logs)
        measured = bool(np.abs(chances - _chances(_PRIOR)).sum() > _MEASURED)
        flicker, walk = np.sqrt(chances.dot(_LEVELS) * [1, 6**self._qubits])
        flicker = flicker * (chances[0] < _PLAUSIBLE) if measured else self.level[0] ** 0.5
        walk *= chances[: 1 + len(_FINE)].sum() < _PLAUSIBLE  # the slowest walk stands for none
        return SourceNoise(float(flicker), float(walk), measured)

    def begin(self, data: Observations) -> None:
        """Learn from the first counts ahead of the filters, which would else weigh them by the prior.

        A minimal set of projectors shows no noise by itself, so it begins the first block instead.
        """
        if len(data.cells) > len(self._prior):
            self.fit(data)
            self._rows = -1  # so that `add` does not count them again

    def allow_for(self, rotation: Reals) -> None:
        """Allow for what a rotation has added since the last counts, or it would pass for noise."""
        self._rotated[:] = self._rotated + rotation if self._rows > 0 else 0

    def add(self, data: Observations, *, wait: bool) -> bool:
        """Take counts, and return whether they ended a block that showed the source to be louder.

        With `wait`, a block may grow to twice its length, in case it is about to be dropped.
        """
        rows, blocks = self._rows, self._blocks
        if rows < 0:
            self._rows = 0
            return False
        block = self._block[: rows + len(data.cells)]
        block[rows:, :3], block[rows:, 3:] = data.cells, data.effects[0]
        block[rows:, 2] += data.cells[:, 1] * data.forward(self._rotated)  # as if it were background
        self._rows = len(block)
        if len(block) < self.length * (1 + wait):
            return False
        self._rows, self._blocks, self._dropped, before = 0, blocks + 1, False, self.level.copy()
        if blocks * self.length < _CLOSELY or blocks % _THEN_EVERY == 0:
            self.fit(Observations.of_projectors(block[:, 3:], block[:, :3]))
        if (self.level > _SURPRISING * before).any():
            self._blocks = 0
        return bool((self.level > _RAISED * before).any())

    def fit(self, data: Observations) -> None:
        """Learn from a block of counts."""
        filters = Beliefs.unknown(self._prior)
        filters.forget(0)
        scores = filters.repeat(len(_FILTERED)).observe(data, _FILTERED)
        scores = np.append(scores[0], scores[1:].reshape(len(_WALKS), -1).dot(_interpolation()))
        louder = (_LEVELS[self._logs.argmax()] <= _LEVELS).all(axis=1)
        floor = _PRIOR - np.where(louder, _LOUDER, _CALMER)
        self._set(np.maximum(self._logs - self._logs.max(), floor) + scores)

    def drop_block(self) -> None:
        """Drop the block in progress, in which the state or the rate has jumped.

        Never twice in a row, or a loud source would hide its own noise.
        """
        if not self._dropped:
            self._rows, self._blocks, self._dropped = 0, 0, True

    def assume(self, level: Reals) -> None:
        """Start again from the levels within a factor of about e of this one."""
        least = _LEVELS[1] / 2
        self._set(_PRIOR - np.square(np.log((_LEVELS + least) / (level + least))).sum(axis=1) / 2)
        self._blocks = 0

    def _set(self, logs: Reals) -> None:
        self._logs[:], self.level[:] = logs, _assumed(logs)


def _chances(logs: Reals) -> Reals:
    odds = np.exp(logs - logs.max())
    return np.asarray(odds / odds.sum())


def _assumed(logs: Reals) -> Reals:
    chances = _chances(logs)
    mean = chances.dot(_LEVELS)
    deviation = np.sqrt(chances.dot(np.square(_LEVELS - mean)))
    return np.asarray(_MARGIN * mean + _DEVIATIONS * np.minimum(deviation, mean))


@cache
def _interpolation() -> Reals:
    """Return weights[rung, fine], for the cubic through the four rungs nearest to each."""
    weights = np.zeros((len(_RUNGS), len(_FINE)))
    for place, fine in enumerate(_FINE):
        first = min(max(int(fine) - 1, 0), len(_RUNGS) - 4)
        near = slice(first, first + 4)
        weights[near, place] = np.linalg.solve(np.vander(_RUNGS[near] - fine).T, [0, 0, 0, 1])
    return weights
