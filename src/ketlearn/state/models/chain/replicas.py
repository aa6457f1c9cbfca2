"""A chain's intervals, from fits to halves of its bases.

The groups of bases form seven pairs. Each of eight half-samples takes one group of every pair, by a row of a
Hadamard matrix: balanced repeated replication (McCarthy 1969). A half's error about the whole has the same
variance as the whole's about the truth, and the balance cancels those errors in the mean of the halves. What
is left in that mean is the growth of the fit's bias when the shots are halved. With θ the whole's figure,

    b = c (mean θ_half - θ),    estimate = θ - b,    variance = mean (θ_half - mean θ_half)²

A bias that falls as 1/N has c = 1. But noise cannot be negative, so a Kraus value that the state lacks is
fitted with a weight that falls as 1/√N, and c = 1 / (√2 - 1) = 2.4. A mixed state lies between the two.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ketlearn.core import progress, threads
from ketlearn.state.models.chain.learning import Learnt
from ketlearn.state.models.chain.noise import NoisyQubits
from ketlearn.state.models.chain.optimise import polish, polish_noise
from ketlearn.state.models.chain.shots import GROUPS, Blocks
from ketlearn.state.models.chain.tensors import Purification
from ketlearn.state.readout import Readout

HALVES = GROUPS // 2 + 1
_STUDENT = 2.365  # standard errors to each end of a 95% interval, with seven degrees of freedom
_STEPS, _NATS = 40, 0.02  # of L-BFGS for a half, and the gain a qubit and a step at which it stops
_SEED_WEIGHT = 30.0  # over the shots: the weight of the errors that a half may add
_LEAN, _FREE = 1.4, 1.9  # c of the two models of noise, as measured on brickwork, Ising, cluster and W states
_BIAS_ERROR = 0.35  # of b, by which an interval allows c to be wrong
_WEIGHT_ERROR = 0.2  # by which it allows the weights of two models to be wrong


class Replicas(NamedTuple):
    """One model's fits.

    Attributes:
        states: The fit to the whole, and then those to the `HALVES`.
        weight: Of the model in every figure.
        factor: Its c.
    """

    states: list[Purification]
    weight: float
    factor: float


class Debiased(NamedTuple):
    """A figure without its bias, the distance to each end of its 95% interval, and its standard error."""

    value: Any
    reach: Any
    error: Any


def replicate(
    learnt: Learnt, blocks: Blocks, readout: Readout | None, rng: np.random.Generator
) -> list[Replicas]:
    """Fit each half-sample with each model that has a say, starting from its fit of the whole.

    Args:
        learnt: The fit of the whole.
        blocks: Its shots.
        readout: Its detectors. Each half gets what another calibration might have found.
        rng: Drives the starts.

    Returns:
        The fits of one model, or of the lean one and then the free one.
    """
    state, lean, pairs = learnt.state, learnt.lean, np.arange(1, HALVES)
    readouts: Any = [None] * HALVES
    if readout is not None:
        readouts = np.array([readout.recalibrated(rng).factors for _ in readouts])
        readouts = (readouts - readouts.mean(axis=0) + readout.factors).clip(0, 1)
    halves = [
        blocks.of_groups(2 * (pairs - 1) + np.bitwise_count(row & pairs) % 2).through(detectors)
        for row, detectors in enumerate(readouts)
    ]
    seed, found = min(_SEED_WEIGHT / blocks.total, 0.01), []
    refit = partial(_refit, halves=halves, nats=_NATS * max(state.qubits, 10))
    if lean:
        starts = [lean.model.seeded(seed, rng) for _ in halves]
        found.append(Replicas([lean.model.state, *refit(starts)], lean.weight, _LEAN))
    if weight := 1 - lean.weight if lean else 1.0:
        wider = [state.widened(1, state.kraus + 1, seed, rng) if state.kraus > 1 else state for _ in halves]
        found.append(Replicas([state, *refit(wider)], weight, _FREE if state.kraus > 1 else 1.0))
    return found


def corrected(models: Sequence[Replicas], figure: Callable[[Purification], Any]) -> Debiased:
    """Return a figure, or an array of them, without its bias."""
    values, bias, scatter = [], np.zeros(()), np.zeros(())
    for states, weight, factor in models:
        fitted, *halves = (np.asarray(figure(state)) for state in states)
        own = (np.mean(halves, axis=0) - fitted) * factor
        values.append(fitted - own)
        bias, scatter = bias + weight * own, scatter + weight * np.array(halves)
    error = scatter.std(axis=0)
    unsure = np.hypot(_BIAS_ERROR * bias, _WEIGHT_ERROR * (values[0] - values[-1]))
    value = np.average(values, axis=0, weights=[model.weight for model in models])
    return Debiased(value, np.hypot(_STUDENT * error, unsure), error)


def _refit(
    starts: Sequence[Purification | NoisyQubits], halves: list[Blocks], nats: float
) -> list[Purification]:
    def fit(start: Purification | NoisyQubits, half: Blocks) -> Purification:
        with threads.settled(1), progress.listening(None):
            if isinstance(start, NoisyQubits):
                return polish_noise(start, half, _STEPS, nats).state
            return polish(start, half, _STEPS, nats)

    progress.stage("Working out the error bars")
    with threads.mapping(min(threads.available(), HALVES)) as each:
        fits = iter(each(fit, starts, halves))
        return [next(fits) for _ in progress.steps(halves)]
