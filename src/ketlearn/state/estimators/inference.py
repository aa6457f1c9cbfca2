"""What the counts say beyond the best state: figures, what was not measured, and whether they fit."""

from functools import cached_property

import numpy as np

from ketlearn.core import density
from ketlearn.core.arrays import Complexes
from ketlearn.core.devices import Array, fetch
from ketlearn.state.estimators import goodness
from ketlearn.state.estimators.auto import regularise
from ketlearn.state.estimators.causes import Cause, bit_order, find_causes
from ketlearn.state.estimators.figures import FigureEstimator
from ketlearn.state.estimators.intervals import Intervals
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.linear import invert
from ketlearn.state.estimators.mle import Maximum, Progress, default_gap, maximise
from ketlearn.state.estimators.noise import Noise
from ketlearn.state.estimators.span import Span, span_of

_LEAST_ON_DEVICE = 2**15  # outcomes. With fewer, a whole refit on the host takes as long as a few steps there


class Inference:
    """Each part is computed when first asked for. None depends on which estimate the user chose.

    The fits run on the device of `solver`, and so do the refits and the intervals unless the table is small.
    """

    def __init__(
        self, solver: Likelihood, seed: int, gap: float | None = None, progress: Progress | None = None
    ) -> None:
        self._solver, self.seed, self._gap, self._progress = solver, seed, gap, progress
        self.likelihood = solver.on_host()
        self._tables = solver if solver.counts.observed.size >= _LEAST_ON_DEVICE else self.likelihood

    @cached_property
    def found(self) -> Maximum:
        """The maximum of the likelihood, on the device."""
        progress, self._progress = self._progress, None
        return maximise(self._solver, self._gap or default_gap(self._solver), progress)

    @cached_property
    def regularised(self) -> Array:
        """The best estimate of X, on the device."""
        return regularise(self._solver, self.found)

    def state(self, method: str) -> Complexes:
        """Return the matrix of unit trace that "auto", "mle" or "linear" gives, on the host."""
        if method == "linear":
            return fetch(self._solver.model.nearest(invert(self._solver)))
        matrix = self.regularised if method == "auto" else self._solver.unwhiten(self.found.whitened)
        rho = density.hermitian_part(matrix)
        rho *= 1 / density.trace(matrix)
        return fetch(rho)

    def gap(self, method: str) -> float | None:
        """Return the nats by which the maximisation behind that matrix may have stopped short."""
        return None if method == "linear" else self.found.gap

    @cached_property
    def maximum(self) -> Maximum:
        """The maximum of the likelihood, on the host."""
        return self.found.on_host()

    @cached_property
    def span(self) -> Span:
        """What was measured."""
        return span_of(self.likelihood)

    @cached_property
    def noise(self) -> Noise:
        """The noise beyond the shots."""
        return Noise(self._intervals, self.maximum, lambda: self.pooled_p_value < goodness.REJECTION)

    @cached_property
    def figures(self) -> FigureEstimator:
        """The figures, with intervals for all the noise that was measured."""
        if not self.noise:
            return self.shot_figures
        return FigureEstimator(self._intervals, self.span, self.maximum, self.noise, self._most_infidelity)

    @cached_property
    def shot_figures(self) -> FigureEstimator:
        """The figures, as they would be if shots were the only noise."""
        return FigureEstimator(self._intervals, self.span, self.maximum, None, self._most_infidelity)

    @cached_property
    def pooled_p_value(self) -> float:
        """The chance of a misfit this large, if some state gave the pooled counts."""
        # How far a fit lowers the misfit depends on the true spectrum. That of the maximum is too wide, and
        # the regularised one, being the best for imperfect eigenvectors, too narrow.
        found = self.found if self._tables is self._solver else self.maximum
        between = (self._pilot + self._tables.unwhiten(found.whitened)) / 2
        return goodness.p_value(self._tables, found, between, self.seed)

    @property
    def p_value(self) -> float:
        """The same, if one state gave every sweep. Two independent tests join by Šidák's rule."""
        if self.noise.sweeps is None:
            return self.pooled_p_value
        least = min(self.pooled_p_value, self.noise.repeats_p_value)
        return least * (2 - least)

    @cached_property
    def causes(self) -> list[Cause]:
        """What would explain the counts, if no one state does."""
        if not self.likelihood.counts.has_shots:
            return list(filter(None, [bit_order(self.likelihood)]))
        if self.p_value >= goodness.REJECTION and not self.noise.scatter.sure:
            return []
        return find_causes(self.likelihood, self.maximum, self.noise)

    @property
    def _pilot(self) -> Array:
        return self.regularised if self._tables is self._solver else fetch(self.regularised)

    @cached_property
    def _intervals(self) -> Intervals:
        return Intervals(self.likelihood, fetch(self.regularised), self.span.hidden, self.seed, self._tables)

    def _most_infidelity(self) -> float:
        return self._infidelity

    @cached_property
    def _infidelity(self) -> float:
        """About the most infidelity between the estimate and the truth, from refits of simulated counts."""
        rng, likelihood, rho = np.random.default_rng(self.seed), self._tables, self._intervals.rho

        def infidelity(other: Likelihood, best: Maximum) -> float:
            return 1 - density.fidelity(other.state(best.whitened), rho)

        runs = 8 if likelihood.dimension < 64 else 2
        return max(goodness.simulate_fits(likelihood, likelihood.means(self._pilot), runs, rng, infidelity))
