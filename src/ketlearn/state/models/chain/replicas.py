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
from ketlearn.core.arrays import Reals
from ketlearn.state.models.chain.figures import purity_logs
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
# These values of c were measured on brickwork, Ising and cluster states: see benchmarks/chains.py.
_LEAN = 2.0  # of noise on single qubits
_RESOLVED, _FAINT = 0.8, 2.4  # of free Kraus indices
_MIDWAY = 3.0  # the weight of lesser errors, over the growth of the bias, at which c lies between those two
_BIAS_ERROR = 0.5  # of b, by which an interval allows c to be wrong
_SPREAD_BIAS = 0.75  # standard errors of bias in the lean model, for each standard deviation against it
_UNSEEN = 1.0  # evidence against it that the shots may have missed


class Replicas(NamedTuple):
    """One model's fits.

    Attributes:
        states: The fit to the whole, and then those to the `HALVES`.
        weight: Of the model in every figure.
        growth: c.
        misfit: The bias that the model is likely to have in ln F, in standard errors.
    """

    states: list[Purification]
    weight: float
    growth: float
    misfit: float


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
        The fits of one model, or of two.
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
        states = [lean.model.state, *refit([lean.model.seeded(seed, rng) for _ in halves])]
        found.append(Replicas(states, lean.weight, _LEAN, _SPREAD_BIAS * (lean.evidence + _UNSEEN) ** 0.5))
    if state.kraus == 1 and not lean:
        found.append(Replicas([state, *refit([state] * HALVES)], 1.0, 1.0, 0.0))
    elif not lean or lean.weight < 1:
        states = [state, *refit([state.widened(1, state.kraus + 1, seed, rng) for _ in halves])]
        found.append(Replicas(states, 1 - lean.weight if lean else 1.0, _growth(states), 0.0))
    return found


def _growth(states: list[Purification]) -> float:
    """Return c for free Kraus indices, by how much of each qubit's lesser errors is only fitted noise."""
    whole, *halves = (-purity_logs(each)[0][-1] / 2 for each in states)
    lesser = sum(weights[2:].sum() for weights in states[0].kraus_weights)
    fitted = (_MIDWAY * max(np.mean(halves) - whole, 0)) ** 4
    return float(_RESOLVED + (_FAINT - _RESOLVED) * fitted / (fitted + lesser**4 + 1e-300))


def corrected(
    models: Sequence[Replicas], figure: Callable[[Purification], Any], whole: bool
) -> tuple[Reals, Reals]:
    """Return a figure without its bias, and the distance to each end of its 95% interval.

    Args:
        models: The fits.
        figure: Gives a number, or an array of them.
        whole: Whether the figure sums over the chain, so that a small misfit on each qubit adds up.
    """
    value = bias = scatter = misfit = np.zeros(())
    for states, weight, growth, wrong in models:
        fitted, *halves = (weight * np.asarray(figure(state)) for state in states)
        value, scatter = value + fitted, scatter + np.array(halves)
        bias = bias + growth * (np.mean(halves, axis=0) - fitted)
        misfit = misfit + whole * wrong * np.std(halves, axis=0)
    reach = np.sqrt((_STUDENT * scatter.std(axis=0)) ** 2 + (_BIAS_ERROR * bias) ** 2)
    return value - bias, reach + misfit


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
