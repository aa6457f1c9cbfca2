"""Noise beyond the shots, as the sweeps show it against each other.

If one state gave every sweep, each count of the pooled table is shared out among the sweeps at random, in
proportion to their shots or exposures. That needs no estimate of the state. A state that jitters moves all
the settings of a sweep together, so the scatter of a figure is taken over whole sweeps.
"""

import math
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from ketlearn.core.arrays import Integers, Reals
from ketlearn.state.estimators import posterior
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.repeats import MOST_SWEEPS, Repeats, in_turn

# The prior and the threshold of `posterior.weigh`, and how many times the measured variance is plausible:
# once the sweeps are known to disagree, and before.
_KNOWN, _UNKNOWN = (10.0, 0.8, 30.0), (0.5, 1.6, 1.0)
_BALANCINGS = 12  # rounds of iterative proportional fitting


class Sweeps:
    """Each sweep's `deviations[sweep, ...]` from its share of the pooled counts.

    Args:
        repeats: The counts of each sweep.
        homes: For general effects, the place at which `repeats` holds each: that of its first listing.

    Attributes:
        ratio: Pearson's statistic of the deviations, over its mean under shot noise.
        freedom: That mean.
        rates: The relative intensity of each sweep of projectors.
    """

    def __init__(self, repeats: Repeats, homes: Integers | None = None) -> None:
        self._homes = homes
        observed, self._shots = repeats.observed, repeats.exposure is None
        self._pooled, axes = observed.sum(axis=0), tuple(range(1, observed.ndim))
        self.rates = np.ones(1)
        if repeats.exposure is None:
            shares = _shares(observed.sum(axis=-1, keepdims=True))
        else:  # each sweep has its own intensity, which no figure depends on
            background = 0 * observed if repeats.accidentals is None else repeats.accidentals
            signal = (self._pooled - background.sum(axis=0)).clip(1e-9)
            seen = (observed - background).sum(axis=axes, keepdims=True).clip(1e-9)
            for _ in range(_BALANCINGS):  # one is enough unless the sweeps list different settings
                shares = _shares(repeats.exposure * self.rates)
                self.rates = self.rates * seen / ((shares * signal).sum(axis=axes, keepdims=True) + 1e-300)
            shares = _shares(_shares(repeats.exposure * self.rates) * signal + background)
        self._shares, self.deviations = shares, observed - shares * self._pooled
        self.freedom, self._variance = self._moments()
        self.expected = shares * self._pooled
        squares = float((self.deviations**2 / np.where(self.expected > 0, self.expected, np.inf)).sum())
        self.ratio = squares / self.freedom if self.freedom > 0.5 else 1.0

    def __len__(self) -> int:
        return len(self.deviations)

    def _moments(self) -> tuple[float, float]:
        """Return the mean and the variance of Pearson's statistic, however few the counts (Haldane, 1937)."""
        visits, seen = np.count_nonzero(self._shares, axis=0), self._pooled > 0
        inverses = (1 / np.where(self._shares > 0, self._shares, np.inf)).sum(axis=0)
        rare = (inverses - visits**2 - 2 * visits + 2) / np.maximum(self._pooled, 1)
        free, variance = float(((visits - 1) * seen).sum()), float(((2 * (visits - 1) + rare) * seen).sum())
        mean = free - (len(self) - 1)
        if self._shots:
            totals, outcomes = self._pooled.sum(axis=1), seen.sum(axis=1)
            mean = float(((visits[:, 0] - 1) * (outcomes - 1) * totals / np.maximum(totals - 1, 1)).sum())
        return mean, max(variance * mean / max(free, 1), 0.2 * mean)

    @cached_property
    def p_value(self) -> float:
        """The chance of so large a Pearson's statistic under shot noise."""
        if self.freedom <= 0.5:
            return 1.0
        freedom = 2 * self.freedom**2 / self._variance
        return float(chdtrc(freedom, self.ratio * freedom))

    @property
    def flicker(self) -> float:
        """The relative scatter of the rate from setting to setting that would give this `ratio`."""
        return math.sqrt(max(self.ratio - 1, 0) * np.count_nonzero(self.expected) / self.expected.sum())

    def gathered(self, tables: Reals) -> Reals:
        """Return a stack of tables over the counts, with each effect's listings added up at its first."""
        if self._homes is None:
            return tables
        return np.array([np.bincount(self._homes, table, len(table)) for table in tables])

    def along(self, weights: Reals) -> "Series":
        """Return how weights · counts differs between the sweeps."""
        if self._shots:
            weights = weights - (np.vecdot(weights, self._pooled) / self._pooled.sum(axis=1))[:, None]
        squares = weights**2 * self._pooled
        squares = (squares.sum(axis=-1) if self._shots else squares).ravel()
        shares = self._shares.reshape(len(self), -1)
        covariance = np.diag(shares @ squares) - shares * squares @ shares.T
        repeated = float(squares[np.count_nonzero(shares, axis=0) > 1].sum())
        return Series(self.deviations.reshape(len(self), -1) @ weights.ravel(), covariance, repeated)


class Series:
    """The deviation of one weighted sum in each sweep, as `scores` in units of shot noise.

    Attributes:
        variance: That of the pooled sum under shot noise, from the settings that were repeated.
        ratio: The mean square of the scores.
        freedom: Its degrees of freedom: one less than the sweeps, if those are alike.
    """

    def __init__(self, deviations: Reals, covariance: Reals, variance: float) -> None:
        used = covariance.diagonal() > 1e-9 * variance
        spreads, self.variance = np.sqrt(covariance.diagonal()[used]), variance
        self.scores, self.ratio, self.freedom = deviations[used] / spreads, 0.0, 0.0
        if variance > 0 and used.any():
            correlations = covariance[np.ix_(used, used)] / np.outer(spreads, spreads)
            self.ratio = float(np.mean(self.scores**2))
            self.freedom = len(spreads) ** 2 / float(np.square(correlations).sum())

    @property
    def p_value(self) -> float:
        """The chance of so large a ratio under shot noise."""
        return float(chdtrc(self.freedom, self.ratio * self.freedom)) if self.freedom else 1.0

    @property
    def spread(self) -> float:
        """The standard deviation of the sum from one sweep to the next, less what shots add."""
        return math.sqrt(max(self.ratio - 1, 0) * len(self.scores) * self.variance)

    @property
    def excess(self) -> float:
        """The variance between the sweeps of the parameter whose score the sum is, less what shots add."""
        # A score is the parameter times its own variance, which is the Fisher information.
        return max(self.ratio - 1, 0) * len(self.scores) / self.variance

    def reach(self, variance: float, explained: float, *, disagree: bool) -> float:
        """Return what this adds to the square of the sum's half-width.

        Args:
            variance: What the interval already allows for.
            explained: The part of that which is not shot noise, and would scatter the sweeps too.
            disagree: Whether the sweeps are known to differ by more than that.
        """
        if not self.freedom:
            return 0.0
        usual = self.variance + explained
        ratio = self.ratio * self.variance / usual
        prior, threshold, plausible = _KNOWN if disagree else _UNKNOWN
        grid = posterior.strengths(0.1, 1e3 * max(ratio, 1))
        ratios = posterior.log_ratios(grid, *np.array([[1], [self.freedom], [ratio * self.freedom]]))
        priors = prior * posterior.tapered(grid, plausible * max(ratio, 1))
        weights = posterior.weigh([ratios], [priors], [threshold])[0]
        if not weights.any():
            return 0.0
        return posterior.reach(variance, weights, grid * usual)


def sweeps_of(likelihood: Likelihood) -> Sweeps | None:
    """Return the sweeps of some counts, if they have several."""
    counts = likelihood.counts
    if counts.observed.ndim == 1:
        return _of_effects(likelihood)
    return None if counts.repeats is None else Sweeps(counts.repeats)


def _of_effects(likelihood: Likelihood) -> Sweeps | None:
    """Return the sweeps of effects that were listed again and again."""
    counts, dimension = likelihood.counts, likelihood.dimension
    generic = likelihood.operators.compose(np.cos(np.arange(dimension**2) ** 2).reshape(dimension, dimension))
    marks = likelihood.measurement.probabilities(generic)
    _, firsts, kinds = np.unique((marks / np.abs(marks).max()).round(11), True, True)
    # Effects that coincide here and there are no sweeps, and check each other as any settings do.
    if (numbers := in_turn(kinds)) is None:
        return None
    numbers //= numbers.max() // MOST_SWEEPS + 1

    def spread(column: Reals) -> Reals:
        table = np.zeros((numbers.max() + 1, len(kinds)))
        np.add.at(table, (numbers, firsts[kinds]), column)
        return table

    return Sweeps(Repeats(counts.observed, counts.exposure, counts.accidentals).mapped(spread), firsts[kinds])


def _shares(amounts: Reals) -> Reals:
    return np.asarray(amounts / (amounts.sum(axis=0) + 1e-300))
