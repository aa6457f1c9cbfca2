"""Each figure of a state, from the estimator that suits it, with its 95% interval.

Three matrices are at hand: the least-squares matrix x, which is unbiased and need not be positive; the
maximum of the likelihood; and the regularised state. A figure that the counts determine is a weighted sum of
them, tr(O x), where O is the figure's observable or its tangent (`tangents`), less what curvature adds. Any
other is bounded over the likelihood region (`bounds`). Each result then passes through
`_allowing_for_strain`.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ketlearn.core import density
from ketlearn.core.arrays import Complexes
from ketlearn.state.estimate import Z_95, Estimate
from ketlearn.state.estimators import ranges, tangents
from ketlearn.state.estimators.bounds import LARGE, Region
from ketlearn.state.estimators.curved import Curved, Unbiased
from ketlearn.state.estimators.entanglement import negativity
from ketlearn.state.estimators.entropy import entropy, range_by_purity
from ketlearn.state.estimators.intervals import Interval, Intervals, Sum
from ketlearn.state.estimators.mle import Maximum
from ketlearn.state.estimators.noise import Noise
from ketlearn.state.estimators.span import Span
from ketlearn.state.estimators.subsystems import Subsystem
from ketlearn.state.estimators.witness import Witness
from ketlearn.state.shadows.choice import tighter
from ketlearn.state.shadows.dense import ShadowFigures

_SHARED_SCORE = 2.2414  # of an interval that takes half of the 5%, and leaves half to the likelihood region
_WHITE_COUNTS = 100  # counts of white noise that are mixed in before a tangent is taken
_RESOLVED = 2.5  # standard deviations, below which an eigenvalue may be zero
_NEAR_ZERO = 2.0  # widths of its interval, beyond which a concurrence is surely above zero
_MOST_PROFILED = 8  # the dimension up to which the maximum's bias is within its spread
# In standard deviations: how far a value may move towards the maximum's, and the gaps over which that fades.
_PULL, _NEAR, _FAR = 0.2, 1.0, 2.0


class FigureEstimator:
    """The figures of one set of counts. None depends on which estimate of rho the user chose.

    Args:
        intervals: The unbiased estimates under shot noise.
        span: What was measured.
        found: The maximum of the likelihood, on the host.
        noise: The noise beyond the shots, or None to leave it out.
        infidelity: Returns about the most infidelity between the estimate and the truth.

    Attributes:
        intervals: The unbiased estimates, under that noise.
        span: What was measured.
        noise: The noise that is allowed for, if any.
    """

    def __init__(
        self,
        intervals: Intervals,
        span: Span,
        found: Maximum,
        noise: Noise | None,
        infidelity: Callable[[], float],
    ) -> None:
        self._likelihood, self.span, self._found = intervals.likelihood, span, found
        self.intervals, self._infidelity = intervals.under(noise) if noise else intervals, infidelity
        self._dispersion = noise.dispersion if noise else 1.0
        self._region = Region(self._likelihood, found, self._dispersion)
        self.noise = noise

    def expectation(self, observable: Complexes, limits: Interval) -> Estimate:
        """Return tr(O ρ).

        Args:
            observable: O, Hermitian, of shape (d, d).
            limits: Its least and greatest eigenvalue.

        Returns:
            tr(O x) with its interval if O was measured, or else its range over the likelihood region.
        """
        found = self._expectation(observable, limits)
        return self._allowing_for_strain(
            found, lambda rho: density.overlap(observable, rho), lambda _: observable
        )

    @cached_property
    def purity(self) -> Estimate:
        """tr ρ², as tr x² - tr C for the covariance C of x.

        Each string that was not measured adds between 0 and 1 / d. The lower end for such counts is also
        bounded by the tangent at the regularised state σ: tr ρ² ≥ 2 tr(σ ρ) - tr σ².
        """
        found = self._tighter(self._purity(), ShadowFigures.purity)
        return self._allowing_for_strain(found, lambda rho: density.overlap(rho, rho), lambda rho: 2 * rho)

    def purity_in(self, strings: NDArray[np.bool_], most: float) -> Estimate:
        """Return the part of the purity that lies in some strings, Σ_P tr(P ρ)² / d.

        Args:
            strings: Marks those strings, as [z, x].
            most: The most that the sum can be. It is the upper end if some of them were not measured.

        Returns:
            The sum, less what noise adds to it.
        """
        operators, limits = self._likelihood.operators, (0.0, most)

        def figure(rho: Complexes) -> float:
            return density.overlap(rho, operators.part(rho, strings))

        measured = self.intervals.purity(strings)
        if (self.span.hidden & strings).any():
            found = _inside(figure(self.intervals.rho), _within(measured, limits)[0], most, limits)
        else:
            found = self._towards_maximum(measured, figure(self._likeliest), limits)
        return self._allowing_for_strain(found, figure, lambda rho: 2 * operators.part(rho, strings))

    @cached_property
    def concurrence(self) -> Estimate:
        """The concurrence of two qubits (Wootters 1998), as tr(W x) + l - s / 2.

        W is the optimal witness at the maximum, after a little white noise is mixed in. That costs l, the
        concurrence of the maximum less its tr(W ρ). Choosing W on the same counts gains s = Σ_k tr((W_k - W)
        E_k), where W_k is the witness after the error E_k along the k-th axis of the noise (Stein 1981). The
        interval is that of tr(W x), with s / 3 off its lower end and l added to its upper end.
        """
        found = self._allowing_for_strain(self._concurrence(), density.concurrence, self._witness_at)
        # Two qubits are entangled only if their negativity is above zero, and that has the sounder test.
        near_zero = 0 < found.low < _NEAR_ZERO * (found.high - found.low) and self.span.complete
        if near_zero and self.curved(negativity(Subsystem((2, 2), (0,)))).low == 0:
            return Estimate(found.value, 0.0, found.high)
        return found

    @cached_property
    def entropy(self) -> Estimate:
        """-tr ρ log₂ ρ, from the bracket of `entropy`, or for incomplete counts from the purity's range."""
        dimension = self._likelihood.dimension
        if self.span.complete:
            value, low, high = entropy(self.intervals)
            # Where the state may be pure, positivity tells more than the bracket does.
            found = min(value, _entropy(self._likeliest)) if low <= 0 else value, low, high
        else:
            found = (
                _entropy(self.intervals.rho),
                *range_by_purity((self.purity.low, self.purity.high), dimension),
            )
        return self._allowing_for_strain(
            _inside(*found, (0, math.log2(dimension))),
            _entropy,
            lambda rho: tangents.entropy_tangent(self._with_white_noise(rho)),
        )

    @cached_property
    def unbiased(self) -> Unbiased:
        """The least-squares matrix with its noise. What was not measured is as in the regularised state."""
        own = self.intervals
        matrix = (
            own.unbiased
            if self.span.complete
            else own.rho + own.response(own.likelihood.observed - own.means)
        )
        draws = own.draws(np.random.default_rng(0))
        return Unbiased(matrix, draws, own.linear, own.rho, exact=matrix.size <= len(draws))

    def curved(self, figure: Curved) -> Estimate:
        """Return a figure that is not linear in the state.

        Args:
            figure: Its values and its gradient.

        Returns:
            `Curved.estimate` if the counts determine it, or else its range over the likelihood region.
        """
        rho = self.intervals.rho
        if ranges.is_determined(figure, self.span, rho):
            found = figure.estimate(self.unbiased)
        else:
            high = ranges.farthest(figure, self._region, self.span, rho, 1)
            if figure.convex:  # any tangent bounds it
                low = self._region.lower(figure.gradient(rho))
            else:
                low = ranges.farthest(figure, self._region, self.span, rho, -1)
            found = _inside(figure.value(rho), min(low, high), high, figure.limits)

        def slope(state: Complexes) -> Complexes:
            gradient = figure.gradient(self._with_white_noise(state))
            return np.asarray(gradient / (np.ptp(np.linalg.eigvalsh(gradient)) or 1))

        return self._allowing_for_strain(found, figure.value, slope)

    def fidelity(self, target: Complexes) -> Estimate:
        """Return the squared fidelity F = (tr |√ρ √σ|)² (Jozsa 1994).

        For a ket it is an expectation. Where that was not measured, a `witness` and the likelihood region
        share the 5%. For a mixed target, the value is that of the regularised state. The interval is that of
        the tangent there, widened by that state's own infidelity in simulated repeats.

        Args:
            target: σ, a unit ket of shape (d,) or a density matrix of shape (d, d).

        Returns:
            The fidelity.
        """
        if target.ndim == 1:
            return self._ket_fidelity(target)
        if density.overlap(target, target) > 1 - 1e-12:
            column = target.diagonal().real.argmax()
            return self._ket_fidelity(target[:, column] / np.sqrt(target[column, column].real))

        def tangent_at(rho: Complexes) -> Complexes:
            return tangents.fidelity_tangent(self._with_white_noise(rho), target)

        tangent, value = tangent_at(self.intervals.rho), density.fidelity(self.intervals.rho, target)
        if self.span.complete:  # the figure may differ from its tangent by the estimate's own infidelity
            low, high = _within(self.intervals.linear(tangent), (0, 1))
            curve = self._dispersion * self._infidelity()
            ends = min(low, value - (high - low) / 2) - curve, high + 2 * curve
        else:
            ends = self._region.lower(target), self._region.upper(tangent)
        return self._allowing_for_strain(
            _inside(value, *ends, (0, 1)), lambda rho: density.fidelity(rho, target), tangent_at
        )

    def _expectation(self, observable: Complexes, limits: Interval) -> Estimate:
        if not self.span.holds(observable):
            return self._bounded(observable, limits, limits)
        likeliest = density.overlap(observable, self._likeliest)
        return self._towards_maximum(self.intervals.linear(observable), likeliest, limits, both=True)

    def _purity(self) -> Estimate:
        dimension, rho = self._likelihood.dimension, self.intervals.rho
        if self.span.complete:
            likeliest = density.overlap(self._likeliest, self._likeliest)
            return self._towards_maximum(self.intervals.purity(), likeliest, (1 / dimension, 1))
        value = plain = density.overlap(rho, rho)
        low, high = 1 / dimension, 1.0
        if not self.span.hidden[0, 0]:  # each string that was not measured adds between 0 and 1 / d
            measured = self.intervals.purity()
            low, high = _within(measured, (low, high))
            high = min(high + np.count_nonzero(self.span.hidden) / dimension, 1)
            value = measured.centre + plain - self.intervals.known_purity
        if self._likelihood.coverage is None or self._likelihood.size <= LARGE:
            # The purity lies above its tangent at rho.
            low = 2 * self._region.lower(rho, known=(low + plain) / 2) - plain
        return _inside(value, min(low, high), high, (1 / dimension, 1))

    def _concurrence(self) -> Estimate:
        rho = self._likeliest
        tangent, likeliest = self._witness_at(rho), density.concurrence(rho)
        if not self.span.complete:
            return _inside(density.concurrence(self.intervals.rho), self._region.lower(tangent), 1, (0, 1))
        found, axes = self.intervals.linear(tangent), list(self.intervals.errors())
        low, high = _within(found, (0, 1))
        # The witness was chosen on these counts, which raises it. The white noise in it lowers it.
        gain = sum(
            density.overlap(self._witness_at(density.nearest(rho + axis)) - tangent, axis) for axis in axes
        )
        gain, loss = max(gain, 0), max(likeliest - max(density.overlap(tangent, rho), 0), 0)
        value = found.centre + loss - gain / 2
        if high + loss >= 1:
            value = max(value, likeliest)
        # The concurrence rises as a root where an eigenvalue falls to zero, and so far above its witness.
        values, vectors = np.linalg.eigh(rho)
        spreads = np.linalg.norm([density.diagonal_in(vectors, axis) for axis in axes], axis=0)
        values[:-1] *= values[:-1] > _RESOLVED * spreads[:-1]
        edge = density.from_spectrum(values / values.sum(), vectors)
        loss = max(loss, density.concurrence(edge) - max(density.overlap(tangent, edge), 0))
        return _inside(value, low - gain / 3, high + loss, (0, 1))

    def _witness_at(self, rho: Complexes) -> Complexes:
        return tangents.concurrence_witness(self._with_white_noise(rho))

    def _ket_fidelity(self, ket: Complexes) -> Estimate:
        likelihood, projector, known = self._likelihood, density.to_matrix(ket), (0.0, 1.0)
        if self.span.holds(projector):
            return self.expectation(projector, known)
        if likelihood.coverage is not None:
            scored = Witness(likelihood.counts.measurement, likelihood.rates[:, 0], ket)
            known = scored.fidelity_range(self.intervals.of_outcomes(scored.scores).interval(_SHARED_SCORE))
        return self._tighter(self._bounded(projector, (0, 1), known), lambda state: state.fidelity(ket))

    def _tighter(self, found: Estimate, figure: Callable[[ShadowFigures], Estimate | None]) -> Estimate:
        """Return a range over what was not measured or, if that is narrower, the classical shadow's estimate.

        Bases that were drawn at random stand for those that were not.
        """
        if self.span.complete or self._likelihood.efficiency is not None:
            return found
        return tighter(found, lambda: figure(self._model_free))

    @cached_property
    def _model_free(self) -> ShadowFigures:
        return ShadowFigures(self._likelihood.counts, self._likelihood.readout)

    @cached_property
    def _likeliest(self) -> Complexes:
        return self._likelihood.state(self._found.whitened)

    def _with_white_noise(self, rho: Complexes) -> Complexes:
        """Mix in a little white noise: tangents are infinitely steep at an eigenvalue of zero."""
        weight = max(_WHITE_COUNTS / (_WHITE_COUNTS + self._likelihood.total), 1e-9)
        return (1 - weight) * rho + weight * np.eye(len(rho)) / len(rho)

    def _towards_maximum(
        self, found: Sum, likeliest: float, limits: Interval, *, both: bool = False
    ) -> Estimate:
        """Return an unbiased estimate, after taking what is safe from the figure of the maximum.

        Positivity makes the maximum's figure less noisy, and biases it. Where the two nearly agree, that bias
        is small, so the value moves towards it by at most `_PULL` standard deviations. Where the interval
        reaches the top of the range (or `both` ends), no estimate is unbiased, and positivity tells more.
        """
        (low, high), centre = _within(found, limits), min(max(found.centre, limits[0]), limits[1])
        ends = found.interval()
        spread, gap = (ends[1] - ends[0]) / 2 / Z_95 + 1e-300, likeliest - centre
        above, below = max(ends[1] - limits[1], 0), both * max(limits[0] - ends[0], 0)
        if (above and gap > 0) or (below and gap < 0):
            return _inside(likeliest, low, high, limits)
        most = _PULL * spread + (max(above, below) if self._likelihood.coverage is None else 0)
        if self._likelihood.model.fixed is not None:  # a gate's maximum is biased by several times its spread
            most = 0.0
        fade = min(max((_FAR - abs(gap) / spread) / (_FAR - _NEAR), 0), 1)
        return _inside(centre + fade * min(max(gap, -most), most), low, high, limits)

    def _bounded(self, observable: Complexes, limits: Interval, known: Interval) -> Estimate:
        low = self._region.lower(observable, limits, known[0])
        high = self._region.upper(observable, limits, known[1])
        # They cross only where the two kinds of bound disagree.
        return _inside(
            density.overlap(observable, self.intervals.rho), min(low, high), max(low, high), limits
        )

    def _allowing_for_strain(
        self, found: Estimate, figure: Callable[[Complexes], float], slope: Callable[[Complexes], Complexes]
    ) -> Estimate:
        """Return an estimate as it is, unless the counts lie further outside the states than it allows.

        The unbiased matrix is then no safer than the maximum. For a few qubits, the figure is the maximum's,
        with its profile-likelihood interval at Student's quantile. For more, the interval holds both.
        """
        noise = self.noise
        if noise is None or noise.strain is None:
            return found
        value = figure(self._likeliest)
        if not self.span.complete or self._likelihood.dimension > _MOST_PROFILED:
            return Estimate(found.value, min(found.low, value), max(found.high, value))
        drops = {sign: noise.strain.drop(outwards=sign * (found.value - value) > 0) for sign in (-1, 1)}
        ends = [value, *(self._region.farthest(figure, slope, sign, drop) for sign, drop in drops.items())]
        if noise.scatter or noise.moved:
            ends += [found.low, found.high]
        return Estimate(value, min(ends), max(ends))


def _entropy(rho: Complexes) -> float:
    return density.shannon(density.spectrum(rho))


def _within(estimate: Sum, limits: Interval) -> Interval:
    """Cut an interval to the possible values. One centred outside them moves in first, and keeps a width."""
    shift = min(max(estimate.centre, limits[0]), limits[1]) - estimate.centre
    low, high = estimate.interval()
    return max(low + shift, limits[0]), min(high + shift, limits[1])


def _inside(value: float, low: float, high: float, limits: Interval) -> Estimate:
    """Cut all three to the possible values. A guess that the interval rules out gives way to its middle."""
    value, low, high = (float(min(max(number, limits[0]), limits[1])) for number in (value, low, high))
    return Estimate(value if low <= value <= high else (low + high) / 2, low, high)
