"""The best circuit of each length on a noisy device.

Noise lays a background under a circuit's outcomes: with a chance F of no error, they are F p + background.
So p should follow the target less that background, which leaves room for it, above all in the tails.
"""

from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.loader.figures import Figures
from ketlearn.loader.grid import Grid
from ketlearn.loader.grow.draft import Draft
from ketlearn.loader.grow.noise import Noise
from ketlearn.loader.grow.problem import Problem

_LEFT = 0.1  # the share of a probability that the circuit keeps, however much the noise supplies
_PAST = 1.5  # once a length is so many times as far off as a shorter one, noise has won
_TURNS = 2  # times that a draft is trained against its own background, which moves as it does
_AROUND = 3  # gates below and above the best length, among which the search goes on
_ROUNDS, _GAIN = 2, 0.03  # the least rounds of that search, and the gain for which there is another


class Trial(NamedTuple):
    """A draft, its outcomes under noise, and their total variation from the target."""

    distance: float
    draft: Draft
    noisy: Reals


def lengths(
    problem: Problem, target: Reals, front: list[Draft], noise: Noise, most: int, effort: float
) -> dict[int, Trial]:
    """Return the best trial of each length, from the best drafts without noise, and up to `most` gates."""
    found: dict[int, Trial] = {}

    def tried(draft: Draft) -> Trial:
        noisy, size = noise.probabilities(draft), len(draft.pairs)
        trial = Trial(float(np.abs(noisy - target).sum() / 2), draft, noisy)
        if size not in found or trial.distance < found[size].distance:
            found[size] = trial
        return trial

    def aim(trial: Trial) -> Reals:
        background = trial.noisy - noise.survival(trial.draft) * trial.draft.probabilities()
        rest = np.maximum(target - background, _LEFT * target)
        return np.asarray(rest / rest.sum())

    def adapt(trial: Trial) -> None:
        for _ in range(_TURNS):
            for draft in problem.search_for(aim(trial), [trial.draft], len(trial.draft.pairs), 0):
                trial = tried(draft)

    def best() -> Trial:
        return min(found.values(), key=lambda trial: trial.distance)

    for draft in [problem.start, *front] if problem.start else front:
        adapt(tried(draft))
        size, leader = len(draft.pairs), best()
        if size > len(leader.draft.pairs) and found[size].distance > _PAST * leader.distance:
            break
    for done in range(1, most + 1):
        leader = best()
        size = len(leader.draft.pairs)
        top = min(size + (leader.draft.qubits if size + _AROUND > max(found) else _AROUND), most)
        seeds = [trial.draft for length, trial in found.items() if length <= top]
        near = [
            d for d in problem.search_for(aim(leader), seeds, top, effort) if len(d.pairs) >= size - _AROUND
        ]
        for trial in sorted(map(tried, near), key=lambda trial: trial.distance)[:_AROUND]:
            adapt(trial)
        if done >= _ROUNDS and best().distance >= (1 - _GAIN) * leader.distance:
            break
    return dict(sorted(found.items()))


def steadier(grid: Grid, target: Reals, *searches: dict[int, Trial]) -> dict[int, Trial]:
    """Return the better of some searches for one column.

    Total variation does not see how far noise throws the mass, so it is weighted by the variance's error.
    """

    def harm(found: dict[int, Trial]) -> float:
        best = min(found.values(), key=lambda trial: trial.distance)
        spreads = [Figures.on_grid(grid, p).spread[0] for p in (best.noisy, target)]
        return float(best.distance * (max(spreads) / (min(spreads) or max(spreads) or 1)) ** 2)

    return min(searches, key=harm)
