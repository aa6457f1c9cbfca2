"""The best circuit of each length on a noisy device.

Noise lays a background under a circuit's outcomes: with a chance F of no error, they are F p + background.
So p should follow the target less that background, which leaves room for it, above all in the tails.
"""

from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.loader.figures import Figures
from ketlearn.loader.grid import Grid
from ketlearn.loader.grow.candidate import Candidate
from ketlearn.loader.grow.noise import DeviceNoise
from ketlearn.loader.grow.problem import Problem

_LEFT = 0.1  # the share of a probability that the circuit keeps, however much the noise supplies
_PAST = 1.5  # once a length is so many times as far off as a shorter one, noise has won
_PASSES = 2  # times that a candidate is trained against its own background, which moves as it does
_AROUND = 3  # gates below and above the best length, among which the search goes on
_ROUNDS, _GAIN = 2, 0.03  # the least rounds of that search, and the gain for which there is another


class NoisyCandidate(NamedTuple):
    """A candidate, its outcomes under noise, and their total variation from the target."""

    distance: float
    candidate: Candidate
    noisy: Reals


def lengths(
    problem: Problem, target: Reals, front: list[Candidate], noise: DeviceNoise, most: int, effort: float
) -> dict[int, NoisyCandidate]:
    """Return the best of each length, up to `most` gates, from the best candidates without noise."""
    found: dict[int, NoisyCandidate] = {}

    def tried(candidate: Candidate) -> NoisyCandidate:
        noisy, size = noise.probabilities(candidate), len(candidate.pairs)
        result = NoisyCandidate(float(np.abs(noisy - target).sum() / 2), candidate, noisy)
        if size not in found or result.distance < found[size].distance:
            found[size] = result
        return result

    def aim(result: NoisyCandidate) -> Reals:
        background = result.noisy - noise.survival(result.candidate) * result.candidate.probabilities()
        rest = np.maximum(target - background, _LEFT * target)
        return np.asarray(rest / rest.sum())

    def adapt(result: NoisyCandidate) -> None:
        for _ in range(_PASSES):
            for candidate in problem.search_for(
                aim(result), [result.candidate], len(result.candidate.pairs), 0
            ):
                result = tried(candidate)

    def best() -> NoisyCandidate:
        return min(found.values(), key=lambda result: result.distance)

    for candidate in [problem.start, *front] if problem.start else front:
        adapt(tried(candidate))
        size, leader = len(candidate.pairs), best()
        if size > len(leader.candidate.pairs) and found[size].distance > _PAST * leader.distance:
            break
    for done in range(1, most + 1):
        leader = best()
        size = len(leader.candidate.pairs)
        top = min(size + (leader.candidate.qubits if size + _AROUND > max(found) else _AROUND), most)
        seeds = [result.candidate for length, result in found.items() if length <= top]
        near = [
            d for d in problem.search_for(aim(leader), seeds, top, effort) if len(d.pairs) >= size - _AROUND
        ]
        for result in sorted(map(tried, near), key=lambda result: result.distance)[:_AROUND]:
            adapt(result)
        if done >= _ROUNDS and best().distance >= (1 - _GAIN) * leader.distance:
            break
    return dict(sorted(found.items()))


def steadier(grid: Grid, target: Reals, *searches: dict[int, NoisyCandidate]) -> dict[int, NoisyCandidate]:
    """Return the better of some searches for one column.

    Total variation does not see how far noise throws the mass, so it is weighted by the variance's error.
    """

    def harm(found: dict[int, NoisyCandidate]) -> float:
        best = min(found.values(), key=lambda result: result.distance)
        spreads = [Figures.on_grid(grid, p).spread[0] for p in (best.noisy, target)]
        return float(best.distance * (max(spreads) / (min(spreads) or max(spreads) or 1)) ** 2)

    return min(searches, key=harm)
