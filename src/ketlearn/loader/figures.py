"""What a user reads off a distribution: means, spreads, correlations and tails."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.loader.grid import Grid
from ketlearn.loader.samples import Samples

TAIL = 0.01  # the share of the mass behind a 99% CVaR
_GROUPS = 500  # about how many values stand for a long column. Its figures then move by under 0.1%
_SINGLY = 8  # the values at each end that are never grouped, so that outliers keep their own
_PIECE = 2**14  # rows standardised at a time


@dataclass(frozen=True, eq=False)
class Marginal:
    """One column's distribution: ascending `values`, with `weights` that add up to 1."""

    values: Reals
    weights: Reals

    @classmethod
    def of(cls, values: Reals, weights: Reals | None = None) -> "Marginal":
        """Return a column in a few hundred values, each the mean of some neighbours. The tails have most."""
        if weights is None:
            values, ranks = np.sort(values), _shares(len(values)) * len(values)
        else:
            order = np.flatnonzero(weights)[np.argsort(values[weights > 0])]
            values, weights, shares = values[order], weights[order], _shares(len(order))
            sums = weights.cumsum()
            ranks = np.append(shares * len(values), sums.searchsorted(shares * sums[-1]))
        ends = np.arange(_SINGLY)
        cuts = values.take(np.concatenate([ranks.astype(int), ends, len(values) - 1 - ends]), mode="clip")
        starts = np.unique(values.searchsorted(cuts))  # equal values stay together
        sizes = np.diff(starts, append=len(values))
        masses = sizes if weights is None else np.add.reduceat(weights, starts)
        means = np.add.reduceat(values if weights is None else values * weights, starts) / masses
        return cls(means.clip(values[starts], values[starts + sizes - 1]), masses / masses.sum())

    @cached_property
    def mean(self) -> float:
        """The mean."""
        return float(self.weights @ self.values)

    @cached_property
    def spread(self) -> float:
        """The standard deviation."""
        span = float(self.values[-1] - self.values[0]) or 1.0  # so that no square overflows
        return span * float(np.sqrt(self.weights @ ((self.values - self.mean) / span) ** 2))

    @cached_property
    def negated(self) -> "Marginal":
        """The distribution of -x, whose lower tail is the upper one of x."""
        return Marginal(-self.values[::-1], self.weights[::-1])

    def quantile(self, share: float) -> float:
        """Return the least value with at least this share of the mass at or below it."""
        return float(self.values.take(self.weights.cumsum().searchsorted(share), mode="clip"))

    def shortfall(self, level: float) -> float:
        """Return E max(level - x, 0), the payoff of a put."""
        return float(self.weights @ np.maximum(level - self.values, 0))

    def tail_mean(self, share: float = TAIL) -> float:
        """Return the CVaR, the mean of the lowest share s of the mass (Rockafellar and Uryasev 2000).

            CVaR = q − E max(q − x, 0) / s,  where q is the quantile at s, the VaR

        >>> Marginal(np.array([-4.0, 0, 1]), np.array([0.25, 0.25, 0.5])).tail_mean(0.5)
        -2.0
        """
        level = self.quantile(share)
        return level - self.shortfall(level) / share


@dataclass(frozen=True, eq=False)
class Figures:
    """The means, standard deviations, correlations and tails of a distribution.

    Attributes:
        marginals: The distribution of each column: ascending `values`, and their `weights`.
        correlation: Pearson's, of shape (columns, columns).
        joint: For plots of raw data, the probabilities of the first two columns on `Grid.picture`.
    """

    marginals: tuple[Marginal, ...]
    correlation: Reals
    joint: Reals | None = None

    @classmethod
    def of_samples(cls, samples: Samples) -> "Figures":
        """Return the figures of raw samples.

        Args:
            samples: The rows, with any weights.

        Returns:
            The figures. A long column is kept in about 500 values, which moves them by under 0.1%.
        """
        weights = samples.shares
        marginals = tuple(Marginal.of(column, weights) for column in samples.values.T)
        if len(marginals) == 1:
            return cls(marginals, np.ones((1, 1)))
        means, spreads = np.array([[[m.mean], [m.spread or np.inf]] for m in marginals]).swapaxes(0, 1)
        products = np.zeros((len(marginals), len(marginals)))
        for start in range(0, len(samples.values), _PIECE):
            scores = (np.ascontiguousarray(samples.values[start : start + _PIECE].T) - means) / spreads
            products += (scores if weights is None else scores * weights[start : start + _PIECE]) @ scores.T
        roots = np.sqrt(products.diagonal()) + 1e-150
        correlation = products / roots / roots[:, None]
        np.fill_diagonal(correlation, 1)
        return cls(marginals, correlation)

    @classmethod
    def on_grid(cls, grid: Grid, probabilities: Reals) -> "Figures":
        """Return the figures of a distribution on a grid.

        Args:
            grid: The value of each outcome.
            probabilities: One for each outcome, of shape (2^n,).

        Returns:
            The exact figures.
        """
        marginals = tuple(
            Marginal(a.points, grid.marginal(probabilities, k)) for k, a in enumerate(grid.axes)
        )
        correlation = np.eye(len(marginals))
        for j, k in combinations(range(len(marginals)), 2):
            x, y = ((m.values - m.mean) / (m.spread or np.inf) for m in (marginals[j], marginals[k]))
            correlation[j, k] = correlation[k, j] = x @ grid.marginal(probabilities, j, k) @ y
        return cls(marginals, correlation)

    @property
    def mean(self) -> Reals:
        """The mean of each column."""
        return np.array([marginal.mean for marginal in self.marginals])

    @property
    def spread(self) -> Reals:
        """The standard deviation of each column."""
        return np.array([marginal.spread for marginal in self.marginals])

    @property
    def lower_cvar(self) -> Reals:
        """The mean of each column's lowest 1%. For returns, this is the 99% CVaR, negative for a loss."""
        return np.array([marginal.tail_mean() for marginal in self.marginals])

    @property
    def upper_cvar(self) -> Reals:
        """The mean of each column's highest 1%."""
        return np.array([-marginal.negated.tail_mean() for marginal in self.marginals])


def _shares(count: int) -> Reals:
    """Return shares from 1 / count to 1 - 1 / count, evenly spaced in their log-odds."""
    return np.asarray(1 / (1 + np.exp(np.linspace(1, -1, _GROUPS) * np.log(count + 1))))
