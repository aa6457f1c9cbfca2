"""A chain's intervals, from fits to halves of its bases.

The groups of bases form seven pairs. Each of eight half-samples takes one group of every pair, by a row of a
Hadamard matrix: balanced repeated replication (McCarthy 1969). A half's error about the whole has the same
variance as the whole's about the truth, and the balance cancels those errors in the mean of the halves. What
is left in that mean is the growth of the fit's bias when the shots are halved. With θ the whole's figure,

    b = c (mean θ_half - θ),    estimate = θ - b,    variance = mean (θ_half - mean θ_half)²

A bias that falls as 1/N has c = 1. That of a mixed state falls more slowly, as noise cannot be negative.
"""

from typing import Any, cast

import numpy as np

from ketlearn.core import progress, threads
from ketlearn.core.arrays import Reals
from ketlearn.state.models.chain.optimise import polish
from ketlearn.state.models.chain.shots import GROUPS, Blocks
from ketlearn.state.models.chain.tensors import Purification
from ketlearn.state.readout import Readout

HALVES = GROUPS // 2 + 1
_STUDENT = 2.365  # standard errors to each end of a 95% interval, with seven degrees of freedom
_STEPS, _NATS = 40, 0.02  # of L-BFGS for a half, and the gain a qubit and a step at which it stops
_SEED_WEIGHT = 30.0  # over the shots: the weight of the Kraus value that a half may add
_MIXED_BIAS = 1.2  # c, as measured on noisy chains
_BIAS_ERROR = 0.5  # of b, by which an interval allows c to be wrong


def refit_halves(
    state: Purification, blocks: Blocks, readout: Readout | None, rng: np.random.Generator
) -> list[Purification]:
    """Fit each half-sample, starting from the fit of the whole.

    Args:
        state: The fit of the whole.
        blocks: Its shots.
        readout: Its detectors. Each half gets what another calibration might have found.
        rng: Drives the starts.

    Returns:
        The `HALVES` states.
    """
    pairs, readouts = np.arange(1, HALVES), cast(Any, [None] * HALVES)
    if readout is not None:
        readouts = np.array([readout.recalibrated(rng).factors for _ in readouts])
        readouts = (readouts - readouts.mean(axis=0) + readout.factors).clip(0, 1)
    seed = min(_SEED_WEIGHT / blocks.total, 0.01)
    starts = [state.widened(1, state.kraus + 1, seed, rng) if state.kraus > 1 else state for _ in readouts]

    def refit(row: int) -> Purification:
        half = blocks.of_groups(2 * (pairs - 1) + np.bitwise_count(row & pairs) % 2).through(readouts[row])
        with threads.settled(1), progress.listening(None):
            return polish(starts[row], half, _STEPS, _NATS * max(state.qubits, 10))

    progress.stage("Working out the error bars")
    with threads.mapping(min(threads.available(), HALVES)) as each:
        halves = iter(each(refit, range(HALVES)))
        return [next(halves) for _ in progress.steps(range(HALVES))]


def interval(whole: Reals, halves: Reals, mixed: bool) -> tuple[Reals, Reals]:
    """Return the estimate without its bias, and the distance to each end of its 95% interval.

    Args:
        whole: A figure, or an array of them.
        halves: The same from each half, along a first axis.
        mixed: Whether the chain has Kraus indices.
    """
    bias = (halves.mean(axis=0) - whole) * (_MIXED_BIAS if mixed else 1)
    return whole - bias, np.hypot(_STUDENT * halves.std(axis=0), _BIAS_ERROR * bias)
