"""Whether any state explains the counts, by a parametric bootstrap."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.special import chdtrc

from ketlearn.core import blocks, threads
from ketlearn.core.arrays import Reals
from ketlearn.core.density import trace
from ketlearn.core.devices import Array, fetch
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.mle import Maximum, maximise
from ketlearn.state.sampling import draw_shots

Result = TypeVar("Result")

REJECTION = 0.01  # the p-value below which the counts are said to fit no state
_DOUBTFUL = 0.1  # the p-value below which sparse counts are tried against a pure state too
_POWERS = 12  # of the pilot, which leave little but its top eigenvector
_FLOOR = 0.5  # counts
_WORK = 200_000  # to spend on refits, in units of an outcome of a Pauli basis
_COSTLY = 10**6  # the work of a refit that takes about a second
_TAIL = 20  # of the simulated bases, the worst few, which show how the chance of a worse one falls
_SINGLE_SHARE = 0.05  # of the chance of a false rejection, the part that is spent on single bases


def p_value(likelihood: Likelihood, found: Maximum, pilot: Array, seed: int) -> float:
    """Return the chance of a misfit this large, if the counts came from the state `pilot`.

    The misfit is Pearson's with each count taken off its own square, which gives it a mean of zero at the
    true state however few the counts. Refits of simulated counts show how far fitting lowers it.

    Fitting lowers it least if the state is pure, and sparse counts cannot tell the small eigenvalues of
    `pilot` from zero. They then fit badly only if they also do beside the counts of a pure state.
    """
    chance = _bootstrap(likelihood, found, pilot, seed)
    if chance < _DOUBTFUL and _are_sparse(likelihood):
        return max(chance, _bootstrap(likelihood, found, _purest(pilot), seed))
    return chance


def _are_sparse(likelihood: Likelihood) -> bool:
    """Return whether they are the shots of a state, that leave most of its many parameters unmeasured."""
    few = likelihood.directions < likelihood.parameters / 2
    return few and likelihood.dimension > 16 and likelihood.model.fixed is None


def _purest(pilot: Array) -> Array:
    """Return about the projector on the top eigenvector, with the same trace."""
    column = pilot[:, int(pilot.diagonal().real.argmax())]
    for _ in range(_POWERS):
        column = pilot @ column
        column = column / (abs(column) ** 2).sum() ** 0.5
    return column[:, None] * column.conj() * trace(pilot)


def _bootstrap(likelihood: Likelihood, found: Maximum, pilot: Array, seed: int) -> float:
    rng, expected = np.random.default_rng(seed), likelihood.means(pilot)
    fewest = 3 if _cost(likelihood) < _COSTLY else 2
    runs, rows = min(max(_WORK // _cost(likelihood), fewest), 50), misfits_of(likelihood, found)
    simulated = np.array(simulate_fits(likelihood, expected, runs, rng, misfits_of))
    shot_noise = (
        2 * blocks.reduced(lambda means: [((means / (means + _FLOOR)) ** 2).sum(axis=-1)], expected)[0]
    )
    whole = _whole_tail(likelihood, float(rows.sum()), simulated.sum(axis=1), float(shot_noise.sum()))
    if len(rows) < 3**4:  # among so few bases, one that is wrong stands out in the sum
        return whole
    spreads = np.sqrt(shot_noise + 1)
    return min(whole, _worst_tail(rows / spreads, simulated / spreads) / _SINGLE_SHARE)


def _worst_tail(scores: Reals, simulated: Reals) -> float:
    """Return about the chance that some basis fits as badly as the worst.

    The simulated bases are too few to count that chance, so their tail is continued. It is taken as
    exponential in the root of the score, which errs towards accepting unless the counts are very few.
    """
    middle = np.median(simulated)
    threshold, *worst = np.sqrt(np.sort(simulated, axis=None)[-_TAIL - 1 :] - middle)
    excess = np.sqrt(max(scores.max() - middle, 0)) - threshold
    scale = max(float(np.sum(worst - threshold)), 0.05 * _TAIL)
    return float(_TAIL / len(simulated) * (1 + max(excess, 0) / scale) ** -_TAIL)


def _whole_tail(likelihood: Likelihood, misfit: float, misfits: Reals, shot_noise: float) -> float:
    """Return the chance of so large a sum over all outcomes, given the simulated ones."""
    excess, runs = misfit - float(misfits.mean()), len(misfits)
    # With many outcomes the runs are too few to show the spread, which is then close to the shot noise.
    variance = float(misfits.var(ddof=1)) * (1 + 3 / runs) if runs >= 20 else shot_noise * (1 + 1 / runs)
    if variance < 1:  # nearly any counts can be fitted exactly
        return max(float(chdtrc(1, max(excess + 1, 0))) / 2, float((misfits > misfit - 0.05).mean()))
    freedom = variance / 2
    if likelihood.readout is not None and likelihood.readout.shots is not None:
        # A calibration's error is a few large terms, which give a longer tail than many small ones.
        extra = max(float(misfits.var(ddof=1)) - shot_noise, 0)
        variance = max(variance, extra)
        freedom = min(freedom, (variance / max(extra, 1e-9)) ** 3)
    return float(chdtrc(freedom, max(freedom + excess * (2 * freedom / variance) ** 0.5, 0)))


def simulate_fits(
    likelihood: Likelihood,
    expected: Array,
    runs: int,
    rng: np.random.Generator,
    figure: Callable[[Likelihood, Maximum], Result],
) -> list[Result]:
    """Repeat the experiment, with its calibration, and return a figure of each likelihood and its maximum.

    Args:
        likelihood: That of the real counts.
        expected: The means of the simulated ones.
        runs: How many repeats. Costly ones run side by side.
        rng: Draws them.
        figure: What to keep of each.
    """

    def refit(rng: np.random.Generator) -> Result:
        simulated = _repeated(likelihood, expected, rng)
        return figure(simulated, maximise(simulated, gap))

    # The certificate is so loose that this leaves the misfit within a tenth of its spread. Sparse counts
    # would meet the first gap at the start.
    gap = likelihood.dimension**2 / 16
    if _are_sparse(likelihood):
        gap = min(gap, max(likelihood.total / 500, 16))
    costly = _cost(likelihood) >= _WORK
    worth = costly and likelihood.device is None
    return threads.side_by_side(refit, rng.spawn(runs) if costly else [rng] * runs, worth)


def _cost(likelihood: Likelihood) -> int:
    return (
        likelihood.counts.observed.size + likelihood.measurement.work // 30 + likelihood.dimension**3 // 100
    )


def _repeated(likelihood: Likelihood, expected: Array, rng: np.random.Generator) -> Likelihood:
    counts, readout = likelihood.counts, likelihood.readout
    if not likelihood.fixed_totals:
        observed = rng.poisson(fetch(expected)).astype(float)
    else:
        totals = fetch(likelihood.rates[:, 0]) / likelihood.measurement.inputs
        totals = totals if likelihood.plain else counts.observed.sum(axis=1)
        observed = draw_shots(shots := np.ceil(totals - 1e-6).astype(np.int64), expected, rng)
        if likelihood.plain and (shots == totals).all() and (readout is None or readout.shots is None):
            return likelihood.redrawn(observed)
    counts = replace(counts, observed=fetch(observed)) if observed.any() else counts
    return likelihood.of(counts, readout and readout.recalibrated(rng))


def misfits_of(likelihood: Likelihood, found: Maximum) -> Reals:
    """Return the misfit of each basis, or one of all general effects."""

    def misfits(means: Array, observed: Array) -> list[Array]:
        return [(((observed - means) ** 2 - observed) / (means + _FLOOR)).sum(axis=-1)]

    means = likelihood.means(likelihood.unwhiten(found.whitened))
    return blocks.reduced(misfits, means, likelihood.observed).ravel()
