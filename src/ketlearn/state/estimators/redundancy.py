"""The part of the counts that no matrix explains, positive or not.

Settings overlap: XX, XY and XZ all measure the first qubit's X, and the four projectors of every basis all
measure the intensity. What least squares leaves over is therefore noise alone, whatever the state.
"""

import math
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from ketlearn.core import blocks
from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.devices import Array, fetch
from ketlearn.state.estimators.disturbances import Disturbance
from ketlearn.state.estimators.intervals import Intervals

_MOST_EXACT = 400  # counts whose whole covariance is handled
_MOST_PROJECTED = 2**17  # counts times patterns, past which a disturbance is judged by its variances alone
_TOLERANCE = 0.1  # a share of the variance that would widen no interval by over 5%
_ROUGHNESS = 0.3  # well over the error of the ratio where most counts are zero, which reaches 0.12
_BINS = 4  # for each factor of e in a disturbance's variance

Evidence = tuple[Reals, Reals, Reals]  # the arguments of `posterior.log_ratios`


class Redundancy:
    """The residuals of weighted least squares, in units of shot noise.

    Attributes:
        exact: Whether they are few enough for their whole covariance to be handled.
        freedom: Their degrees of freedom.
        squares: The sum of their squares.
        ratio: That sum, over what shot noise would give.
    """

    def __init__(self, intervals: Intervals) -> None:
        likelihood = self._likelihood = intervals.likelihood
        self._intervals, self._design, self._centred = intervals, intervals.design, intervals.centred
        self._size = likelihood.observed.size
        self.exact = self._design.gain is not None and self._size <= _MOST_EXACT
        self._watched = np.count_nonzero(likelihood.rates) * (self._size // likelihood.rates.size)
        self.freedom, self.squares, self.ratio = self._count_freedom(), 0.0, 1.0
        self._share = self.freedom / self._watched
        if self.freedom < 0.5:
            return
        tables = intervals.tables

        def sums(scores: Array, observed: Array, means: Array, variances: Array, rates: Array) -> list[Array]:
            scores[:] = (observed - means - scores * rates) * variances**-0.5
            squares, shares = scores**2, observed / variances
            # A count where few were expected is its own variance.
            parts = [squares, shares, squares / shares.clip(1.0)]
            return [part.sum(axis=1) if likelihood.fixed_totals else part.ravel() for part in parts]

        self._scores = self._design.strings.expand(intervals.correction)
        squares, shares, self._misfits = blocks.reduced(
            sums, self._scores, tables.observed, intervals.expected, intervals.weighting, tables.rates
        )
        self.squares = float(squares.sum())
        self.ratio = self.squares / (self._share * float(shares.sum()))

    @cached_property
    def scores(self) -> Reals:
        """The residual of each count."""
        return fetch(self._scores)

    @property
    def _means(self) -> Reals:
        return self._intervals.means

    @property
    def _variances(self) -> Reals:
        return self._intervals.variances

    @property
    def suspect(self) -> bool:
        """Whether the residuals are large enough to be worth a closer look, in all or in one setting."""
        if self.freedom < 0.5:
            return False
        if self.ratio > 1 + min(max(math.sqrt(2 / self.freedom), _TOLERANCE), _ROUGHNESS):
            return True
        misfits = self._misfits
        return bool(chdtrc(self._size / len(misfits), misfits.max()) * len(misfits) < 0.01)

    @property
    def certain(self) -> bool:
        """Whether a suspect `ratio` can be believed with no simulation. That of many counts is only rough."""
        return self.exact or self.ratio > 1 + _ROUGHNESS

    def worst(self, most: int) -> Integers:
        """Return the places of the settings that fit worst."""
        misfits = self._misfits
        if self.exact:  # a setting that the others hardly check has a small residual however wrong it is
            contrasts = self._contrasts
            pulls = np.square(contrasts.T @ self._exact_scores) / (np.square(contrasts).sum(axis=0) + 1e-300)
            misfits = pulls.reshape(len(misfits), -1).sum(axis=1)
        return np.argsort(-misfits, kind="stable")[:most]

    def evidence(self, disturbance: Disturbance) -> Evidence | None:
        """Return what the residuals say of a disturbance, or None where that would cost too much."""
        if self.exact:
            patterns, scores = disturbance.patterns(), self._exact_scores
            visible = patterns.reshape(len(patterns), self._means.size) @ self._contrasts.T
        elif disturbance.draws * self._means.size <= _MOST_PROJECTED:
            patterns, scores = disturbance.patterns(), self.scores.ravel()
            visible = self.residuals(patterns).reshape(len(patterns), self._means.size)
        else:
            return self._by_variances(disturbance) if disturbance.local else None
        if len(visible) < visible.shape[1]:
            gains, vectors = np.linalg.eigh(visible @ visible.T)
            squares = np.square(vectors.T @ (visible @ scores)) / gains.clip(1e-300)
        else:
            gains, vectors = np.linalg.eigh(visible.T @ visible)
            squares = np.square(vectors.T @ scores)
        seen = gains > 1e-12 * gains.max(initial=0)
        return gains[seen], np.ones(np.count_nonzero(seen)), squares[seen]

    def greatest_gain(self, disturbance: Disturbance) -> float:
        """Return about the most variance, over shot noise, that a unit strength adds anywhere."""
        gains = disturbance.diagonal / self._variances
        return float(gains.max() * self._likelihood.dimension if disturbance.local else gains.sum()) + 1e-300

    def residuals(self, tables: Reals) -> Reals:
        """Return the scores that each of a stack of changes to the counts would leave."""
        tables = self._centred(tables)
        return np.asarray((tables - self._design.fitted(tables)) / np.sqrt(self._variances))

    def _by_variances(self, disturbance: Disturbance) -> Evidence:
        """Take the residuals as independent, and pool those on which the disturbance has a like effect."""
        effects = disturbance.diagonal / self._variances
        shares = (self._likelihood.observed + self._means) / self._variances * (self._share / 2)
        if disturbance.cause == "scatter":
            return np.ones(1), shares.sum()[None], np.array([self.squares])
        # One draw shows what share of the disturbance lands in the residuals, and not in the state.
        landed = self.residuals(disturbance.sample(np.random.default_rng(0))[None])
        effects *= np.vdot(landed, landed) / (effects.sum() + 1e-300)
        bins = (-_BINS * np.log((effects / (effects.max() + 1e-300)).clip(1e-6))).astype(np.int64).ravel()
        effect, freedom, squares = (
            np.bincount(bins, x.ravel()).astype(float) for x in (effects, shares, self.scores**2)
        )
        seen = freedom > 0
        return effect[seen] / freedom[seen], freedom[seen], squares[seen]

    @cached_property
    def _contrasts(self) -> Reals:
        """The sums of counts that no matrix changes, as [contrast, count], with unit covariance."""
        size = self._means.size
        responses = self.residuals(np.eye(size).reshape(size, *self._means.shape)).reshape(size, size)
        responses *= np.broadcast_to(self._likelihood.rates > 0, self._means.shape).ravel()
        noise = responses * np.sqrt(np.broadcast_to(self._variances, self._means.shape)).reshape(-1, 1)
        values, vectors = np.linalg.eigh(noise.T @ noise)
        kept = slice(size - round(self.freedom), None)
        return np.asarray((responses @ vectors[:, kept] / np.sqrt(values[kept].clip(1e-6))).T)

    @cached_property
    def _exact_scores(self) -> Reals:
        return np.asarray(self._contrasts @ (self._likelihood.observed - self._means).ravel())

    def _count_freedom(self) -> float:
        """Return the counts, less the directions of X that they measure and the totals that are fixed."""
        likelihood = self._likelihood
        free = self._watched - (len(likelihood.observed) - 1 if likelihood.fixed_totals else 0)
        if likelihood.coverage is not None:
            return float(free - likelihood.directions)
        if (rank := self._design.rank) is not None:
            return float(free - rank)
        signs = 2 * np.random.default_rng(0).integers(2, size=(4, *self._means.shape)) - 1
        return float(
            np.square(self.residuals(signs * np.sqrt(self._variances) * (likelihood.rates > 0))).sum() / 4
        )
