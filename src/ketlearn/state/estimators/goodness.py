"""Whether any state explains the counts, by a parametric bootstrap."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from ketlearn.core.arrays import Reals
from ketlearn.core.devices import Array, fetch
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.mle import Maximum, maximise
from ketlearn.state.sampling import draw_shots

REJECTION = 0.01  # the p-value below which the counts are said to fit no state
_FLOOR = 0.5  # counts
_WORK = 200_000  # to spend on refits, in units of an outcome of a Pauli basis
_COSTLY = 10**6  # the work of a refit that takes about a second
_TAIL = 20  # of the simulated bases, the worst few, which show how the chance of a worse one falls
_SINGLE_SHARE = 0.05  # of the chance of a false rejection, the part that is spent on single bases


def p_value(likelihood: Likelihood, found: Maximum, pilot: Array, seed: int) -> float:
    """Return the chance of a misfit this large, if the counts came from the state `pilot`.

    The misfit is Pearson's with each count taken off its own square, which gives it a mean of zero at the
    true state however few the counts. Refits of simulated counts show how far fitting lowers it.
    """
    rng, expected = np.random.default_rng(seed), likelihood.means(pilot)
    fewest = 3 if _cost(likelihood) < _COSTLY else 2
    refits = simulate_fits(likelihood, pilot, min(max(_WORK // _cost(likelihood), fewest), 50), rng)
    rows, simulated = misfits_of(likelihood, found), np.array([misfits_of(*refit) for refit in refits])
    shot_noise = 2 * fetch(((expected / (expected + _FLOOR)) ** 2).sum(axis=-1))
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
    likelihood: Likelihood, matrix: Array, runs: int, rng: np.random.Generator
) -> Iterator[tuple[Likelihood, Maximum]]:
    """Repeat the experiment on X, with its calibration, and yield each likelihood with its maximum."""
    expected = fetch(likelihood.means(matrix))
    for _ in range(runs):
        observed = _draw(likelihood, expected, rng)
        counts = replace(likelihood.counts, observed=observed) if observed.any() else likelihood.counts
        readout = likelihood.readout and likelihood.readout.recalibrated(rng)
        simulated = likelihood.of(counts, readout)
        # The certificate is loose by far more than a factor of d, so this leaves well under a nat.
        yield simulated, maximise(simulated, likelihood.dimension**2 / 16)


def _cost(likelihood: Likelihood) -> int:
    return (
        likelihood.counts.observed.size + likelihood.measurement.work // 30 + likelihood.dimension**3 // 100
    )


def _draw(likelihood: Likelihood, expected: Reals, rng: np.random.Generator) -> Reals:
    if not likelihood.fixed_totals:
        return rng.poisson(expected).astype(float)
    shots = np.ceil(likelihood.counts.observed.sum(axis=1) - 1e-6).astype(np.int64)
    return draw_shots(shots, expected, rng)


def misfits_of(likelihood: Likelihood, found: Maximum) -> Reals:
    """Return the misfit of each basis, or one of all general effects."""
    observed, means = likelihood.observed, likelihood.means(likelihood.unwhiten(found.whitened))
    return fetch((((observed - means) ** 2 - observed) / (means + _FLOOR)).sum(axis=-1)).reshape(-1)
