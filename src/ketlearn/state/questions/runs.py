"""One run of a comparison: its estimate of each string, and the noise in that."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ketlearn.core import progress
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.operators import OperatorBasis, operator_basis
from ketlearn.state.estimate import Z_95
from ketlearn.state.estimators.curved import Unbiased
from ketlearn.state.estimators.marginals import hidden_strings
from ketlearn.state.estimators.redundancy import Redundancy
from ketlearn.state.estimators.result import Fit, evidence_of
from ketlearn.state.estimators.scatter import Scatter
from ketlearn.state.questions.homogeneity import RunNoise

_UNLIKELY = 0.05  # the chance of a disturbance, below which it is left out
_PROBES = 16  # of each noise whose covariance is not written out
_FAINT = 0.03  # of the mean variance. An axis with less rests on a count or two, and weighs less
_SLIGHT = 3.0  # the ratio of variances past which a scatter of the settings is beyond doubt


class Run:
    """What the comparison needs of one fit.

    Attributes:
        rho: The regularised state.
        total: The counts.
        outcomes: How many outcomes were watched.
        measured: Marks the strings that the counts determine, but for the identity.
    """

    def __init__(self, fit: Fit) -> None:
        self._figures, self._part = evidence_of(fit)
        self._operators, likelihood = operator_basis(fit.dims), self._figures.intervals.likelihood
        self.total, self.outcomes, self._readout = (
            likelihood.total,
            likelihood.observed.size,
            likelihood.readout,
        )
        self.rho, span = self._part.trace(self._figures.intervals.rho), self._figures.span
        self.measured: NDArray[np.bool_] = ~(hidden_strings(span, self._part).ravel() | span.hidden[0, 0])
        self.measured[0] = False

    @cached_property
    def found(self) -> Unbiased:
        """The unbiased estimate of the state."""
        return self._figures.unbiased.reduced(self._part)

    def draws(self, rng: np.random.Generator) -> Complexes:
        """Return fresh draws of its error."""
        return self._part.trace(self._figures.intervals.draws(rng))

    def shares_calibration(self, other: "Run") -> bool:
        """Whether one calibration corrects both runs, so that its error cancels."""
        mine, theirs = self._readout, other._readout
        return mine is not None and theirs is not None and np.array_equal(mine.factors, theirs.factors)

    def about(
        self, pooled: Complexes, shared: NDArray[np.bool_], rng: np.random.Generator, *, calibration: bool
    ) -> tuple[Reals, RunNoise]:
        """Return the mean of each shared string, and the noise that it would have in the `pooled` state."""
        own, noise = self._figures.intervals, self._figures.noise
        intervals, likelihood = own.supposing(pooled if self._part.is_whole else own.rho), own.likelihood

        def rows(matrices: Iterable[Complexes]) -> Reals:
            found = [
                self._operators.decompose(self._part.trace(matrix)).ravel()[shared] for matrix in matrices
            ]
            return np.reshape(found, (len(found), np.count_nonzero(shared)))

        exact = intervals.design.gain is not None
        if exact:
            axes = rows(intervals.as_expected().errors())
            axes *= math.sqrt(max(_variance_ratio(rows(intervals.errors()), axes), 1))
        else:
            axes = rows(draws := intervals.draws(rng)) / math.sqrt(len(draws))
        changes, freedom = [], math.inf
        if calibration and (readout := self._readout) is not None and readout.shots is not None:
            others = (likelihood.of(likelihood.counts, readout.recalibrated(rng)) for _ in range(2 * _PROBES))
            changes += [
                (other.means(intervals.pilot) - intervals.means) / (2 * _PROBES) ** 0.5 for other in others
            ]
        if not likelihood.fixed_totals and (noise is None or not (noise.scatter.sure or noise.sweeps)):
            # Few sources are quite steady, and a flicker too slight to be sure of would still raise alarms.
            residuals = Redundancy(own)
            if residuals.ratio > 1:
                axes, freedom = axes * math.sqrt(min(residuals.ratio, _SLIGHT)), residuals.freedom
        if noise is not None and noise.scatter and (noise.scatter.sure or likelihood.fixed_totals):
            freedom = noise.redundancy.freedom / max(1 - 1 / noise.scatter.ratio, 0.1) ** 2
            changes += _scatter_probes(noise.scatter, rng)
        elif noise is not None and noise.strain:
            axes, freedom = axes * math.sqrt(noise.strain.ratio), noise.strain.freedom
        more = rows(map(intervals.response, progress.steps(changes)))
        if exact:
            axes = np.concatenate([axes, more])
        elif len(more):  # the rows must stay alike, so the other noises are mixed into each
            axes = axes + rng.choice([-1, 1], (len(axes), len(more))) @ more / math.sqrt(len(axes))
        if exact and noise is not None and noise.scatter and noise.sweeps is None:
            axes = self._as_wide_as_intervals(axes, shared)
        found = RunNoise(axes, exact, freedom, axes[:0], 0.0)
        if noise is not None and (sweeps := noise.sweeps) is not None:
            shares = sweeps.expected.reshape(len(sweeps), -1).sum(axis=1) / sweeps.expected.sum()
            if (kept := 1 - shares @ shares) > 0:
                moves = rows(map(intervals.response, sweeps.deviations)) / math.sqrt(kept)
                found = replace(found, sweeps=moves, sweep_freedom=kept / (1 - kept))
        return rows([intervals.unbiased])[0], found

    def _as_wide_as_intervals(self, axes: Reals, shared: NDArray[np.bool_]) -> Reals:
        """Stretch each principal axis to its own interval, which allows for the cause being uncertain."""
        _, spreads, directions = np.linalg.svd(axes, full_matrices=False)
        for index, direction in enumerate(directions):
            low, high = self.found.linear(composed(self._operators, shared, direction)).interval()
            spreads[index] = max(spreads[index], (high - low) / 2 / Z_95)
        return np.asarray(spreads[:, None] * directions)


def composed(operators: OperatorBasis, shared: NDArray[np.bool_], coefficients: Reals) -> Complexes:
    """Return the sum of the shared strings, each times its coefficient."""
    every = np.zeros(shared.size)
    every[shared] = coefficients
    return np.asarray(operators.compose(every.reshape(operators.dimension, -1)))


def _variance_ratio(seen: Reals, expected: Reals) -> float:
    """Return the variance that the counts show over that which a state expects, as a mean over all axes.

    A regularised state expects too few of the rare outcomes. The counts have no such bias, but are too noisy
    to give the variance of each axis.
    """
    values, vectors = np.linalg.eigh(expected.T @ expected)
    weights = 1 / (values.clip(0) + _FAINT * values.mean() + 1e-300)
    return float(np.square(seen @ vectors).sum(axis=0) @ weights / (values @ weights + 1e-300))


def _scatter_probes(scatter: Scatter, rng: np.random.Generator) -> Iterator[Reals]:
    """Yield changes of the counts whose squares add up to the scatter that `Intervals.errors` leaves out."""
    for one in (one for one in scatter.hypotheses if one.chance > _UNLIKELY):
        moves = one.disturbance
        parts = [] if one in scatter.weighted else [(moves, one.strength)]
        if moves.shift is not None:  # the blur of a misaligned setting strays by as much as its mean
            groups = None if moves.groups is None else np.broadcast_to(moves.groups, moves.slopes.shape)[:1]
            parts.append((replace(moves, slopes=moves.shift[None], groups=groups), one.strength**2))
        for part, variance in parts:
            yield from (math.sqrt(one.chance * variance / _PROBES) * part.sample(rng) for _ in range(_PROBES))
