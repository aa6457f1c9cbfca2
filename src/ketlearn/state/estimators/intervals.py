"""95% intervals, from unbiased linear estimates.

The figures of a fitted state are biased, often by more than their spread. A weighted sum of the counts is
not, and its variance is known. The fitted state only chooses the weights, which makes them efficient.
"""

import math
import operator
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, ndtr

from ketlearn.core import blocks, threads
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import overlap
from ketlearn.core.devices import Array, fetch, namespace, put
from ketlearn.state.estimate import Z_95
from ketlearn.state.estimators.design import Design, is_small
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.posterior import Reach
from ketlearn.state.measurements.strings import strings_of

Interval = tuple[float, float]

# Each variance is raised by some counts and a share of the mean: no outcome is trusted to be impossible.
_FLOOR, _MIXED = 0.2, 0.002
# Past so many outcomes or levels, weights that follow the state cost more than the fit.
_MOST_WEIGHTED, _MOST_WEIGHTED_DIMENSION = 2**20, 2**8
# Draws of the error: the most, which give a mean to an eighth of its spread, and the fewest, for large
# tables.
_MOST_DRAWS, _FEWEST_DRAWS, _DRAWN_OUTCOMES = 64, 6, 2**19


@dataclass(frozen=True)
class Sum:
    """A weighted sum of counts: its value, its second and third cumulants, and its extreme weights."""

    centre: float
    variance: float
    third: float
    extremes: tuple[float, float]
    reach: Reach = (0.0, 0.0)  # of noise beyond the shots

    def interval(self, score: float = Z_95) -> Interval:
        """Return the interval. Each end allows for one more count of the weight that pushes it out."""
        down, up = (
            self.centre - self._end(self.extremes[0], -score),
            self._end(self.extremes[1], score) - self.centre,
        )
        below, above = (math.sqrt(added) * score / Z_95 for added in self.reach)
        return self.centre - math.hypot(down, below), self.centre + math.hypot(up, above)

    def _end(self, weight: float, score: float) -> float:
        # The sum is taken as a multiple of a Poisson count, which holds when a few events set the error.
        variance = self.variance + weight**2
        if variance == 0:
            return self.centre
        centre = self.centre + 2 * weight**3 / (weight**2 + variance)
        unit = (self.third + weight**3) / variance
        if abs(unit) < 1e-4 * math.sqrt(variance):
            return centre + score * math.sqrt(variance)
        events = variance / unit**2
        return centre + unit * (float(gammaincinv(events, ndtr(score if unit > 0 else -score))) - events)


class ExtraNoise(Protocol):
    """Noise beyond the shots."""

    @property
    def variances(self) -> Reals | None:
        """What it adds to the variance of each count, if least squares should allow for that."""

    @property
    def covariances(self) -> Reals | None:
        """What it adds off the diagonal, as [count, count]."""

    def reach(self, weights: Reals, variance: float) -> Reach:
        """Return how it widens the interval of weights · counts, which has this variance from the shots."""


class Intervals:
    """The unbiased estimates of the figures that the counts determine, under shot noise.

    Args:
        likelihood: The counts, on the host.
        pilot: A regularised estimate of X, which chooses the weights.
        hidden: Marks the Pauli strings that were not measured, as [z, x].
        seed: For the probes of the noise in a large matrix.
        tables: The same likelihood on the device that is to work on the tables. By default, the host does.

    Attributes:
        tables: That likelihood.
        expected: The counts that the pilot expects, on its device.
        weighting: The variance by which least squares weighs each count, on its device.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        pilot: Complexes,
        hidden: NDArray[np.bool_],
        seed: int,
        tables: Likelihood | None = None,
    ) -> None:
        self.likelihood, self.pilot, self._hidden, self._seed = likelihood, pilot, hidden, seed
        self._intensity = float(pilot.trace().real)
        self.rho: Complexes = pilot * (1 / self._intensity)
        self.tables = tables = likelihood if tables is None or is_small(likelihood) else tables
        self.expected: Array = tables.means(put(pilot, tables.device))
        self._weighted = (
            likelihood.observed.size <= _MOST_WEIGHTED and likelihood.dimension <= _MOST_WEIGHTED_DIMENSION
        )
        self._noise: ExtraNoise | None = None
        self._twin: Intervals | None = None  # with the same weights, which does the costly work for both
        self._extra: Array | float = 0.0
        self._shot_variances: Array = tables.observed
        self.weighting: Array = tables.rates / likelihood.dimension + 1e-300
        if self._weighted:
            self.weighting = self.expected + _MIXED * self.weighting + _FLOOR
        self.design = Design(tables, self.weighting if self._weighted else None)
        self._measured = ~self.design.strings.pick(hidden)

    @cached_property
    def _coefficients(self) -> Reals:
        """tr(P rho) for each of the design's strings."""
        return fetch(self.design.strings.decompose(put(self.rho, self.tables.device)))

    @property
    def known_purity(self) -> float:
        """The part of the purity of `rho` that lies in the measured strings."""
        return float(np.square(self._coefficients * self._measured).sum()) / len(self.rho)

    @cached_property
    def means(self) -> Reals:
        """The counts that the pilot expects, on the host."""
        return fetch(self.expected)

    @cached_property
    def variances(self) -> Reals:
        """The `weighting`, on the host."""
        return fetch(self.weighting)

    def under(self, noise: ExtraNoise) -> "Intervals":
        """Return the estimates under more noise, with weights that allow for it."""
        other = copy(self)
        other._noise = noise
        if not self._weighted or noise.variances is None:
            other._twin = self
            return other
        for name in ("variances", "correction", "_unbiased", "unbiased", "_errors"):
            vars(other).pop(name, None)
        other._extra = put(noise.variances, self.tables.device)
        other.weighting = self.weighting + other._extra
        other.design = Design(self.tables, other.weighting, noise.covariances)
        return other

    def supposing(self, rho: Complexes) -> "Intervals":
        """Return the estimates with the weights that suit another state."""
        other = Intervals(self.likelihood, rho * self._intensity, self._hidden, self._seed, self.tables)
        return other if self._noise is None else other.under(self._noise)

    def as_expected(self) -> "Intervals":
        """Return the estimates with `errors` from the counts that the pilot expects, and not those seen."""
        other = copy(self)
        vars(other).pop("_errors", None)
        other._shot_variances, other._twin = self.expected, None
        return other

    def linear(self, observable: Complexes) -> Sum:
        """Return the unbiased estimate of tr(O rho)."""
        coefficients = self.design.strings.decompose(put(observable, self.tables.device))
        return self._linear(coefficients, overlap(observable, self.rho))

    def of_outcomes(self, scores: Reals) -> Sum:
        """Return that of O = Σ_k scores_k E_k, for the effects E_k of detectors that make no errors."""
        ideal = strings_of(self.tables.measurement.through(None))
        sums = ideal.sums(put(scores, self.tables.device))
        return self._linear(sums * len(self.rho), float(np.vdot(fetch(sums), self._coefficients)))

    def _linear(self, coefficients: Array, value: float) -> Sum:
        """Return it from tr(P O) for the design's strings, which is overwritten, and the pilot's value."""
        coefficients[0, 0] -= value * len(self.rho)
        weights, xp = self.design.weights(coefficients / self._intensity), namespace(self.expected)

        def moments(weights: Array, observed: Array, means: Array) -> list[Array]:
            if self.likelihood.fixed_totals:  # the total of each basis is fixed, and adds no noise
                weights -= (xp.vecdot(weights, means) / means.sum(axis=1))[:, None]
            squares = weights**2 * observed
            sums = [
                xp.vecdot(weights, observed - means).sum(),
                squares.sum(),
                xp.vecdot(squares, weights).sum(),
            ]
            return [number[None] for number in (*sums, weights.min(), weights.max())]

        *sums, least, most = blocks.reduced(moments, weights, self.tables.observed, self.expected)
        shift, variance, third = (float(each.sum()) for each in sums)
        variance += self._calibration_variance(weights)
        found = Sum(value + shift, variance, third, (float(least.min()), float(most.max())))
        if self._noise is None:
            return found
        low, high = found.interval()
        return replace(found, reach=self._noise.reach(fetch(weights), ((high - low) / 2 / Z_95) ** 2))

    @cached_property
    def correction(self) -> Array:
        """What least squares adds to the pilot's tr(P X), for the design's strings and on its device."""
        return self.design.coefficients(blocks.mapped(operator.sub, self.tables.observed, self.expected))

    @cached_property
    def unbiased(self) -> Complexes:
        """The least-squares matrix of unit trace, with zero in the strings that were not measured."""
        return np.asarray(self.design.strings.compose(self._unbiased / len(self.rho)))

    @cached_property
    def _unbiased(self) -> Reals:
        """Its tr(P x), for each of the design's strings."""
        found = (self._intensity * self._coefficients + fetch(self.correction)) * self._measured
        # Where accidentals drown the signal, the trace may be near zero, and the pilot's makes up the rest.
        weight = max(found[0, 0], self._intensity / 2)
        return np.asarray((found + (weight - found[0, 0]) * self._coefficients) / weight)

    def purity(self, strings: NDArray[np.bool_] | None = None) -> Sum:
        """Return the unbiased estimate of tr rho²: that of the unbiased matrix, less what noise adds.

        For incomplete data, it is the part of the purity that lies in the measured strings. `strings` marks,
        as [z, x], the only ones to count.
        """
        unbiased, errors, d = self._unbiased, self._errors, len(self.rho)
        if strings is not None:
            counted = self.design.strings.pick(strings)
            unbiased, errors = unbiased * counted, errors * counted.ravel()
        if self.design.gain is not None:
            first, second = float(np.vdot(errors, errors)), float(np.square(errors @ errors.T).sum())
        else:  # tr C and tr C², for the covariance C, from the overlaps of independent probes
            overlaps = errors @ errors.T
            first = float(overlaps.trace())
            second = (
                float(np.square(overlaps[np.triu_indices(len(errors), 1)]).mean())
                * len(errors)
                * (len(errors) + 1)
            )
        at_pilot = float(np.vdot(unbiased, self._coefficients)) / d
        tangent = self._linear(put(2 * unbiased, self.tables.device), 2 * at_pilot)
        # The tangent at the noisy matrix counts the second-order noise twice.
        variance = max(tangent.variance - 2 * second, 2 * second)
        third = tangent.third + 4 * second / max(first, 1e-300) * variance
        return replace(
            tangent, centre=float(np.vdot(unbiased, unbiased)) / d - first, variance=variance, third=third
        )

    def errors(self, most: int | None = None) -> Iterator[Complexes]:
        """Yield matrices whose squares add up to the covariance of the unbiased matrix.

        They are its principal axes where it is small, and else at `most` so many random probes.
        """
        rows = self._errors if self.design.gain is not None else self._errors[:most]
        scale = math.sqrt(len(self._errors) / len(rows) / len(self.rho))
        return (self.design.strings.compose(scale * row) for row in rows)

    def draws(self, rng: np.random.Generator) -> Complexes:
        """Return independent draws of the error in the unbiased matrix, of shape (draws, d, d).

        Where the matrix is small, they are made to have exactly the right covariance.
        """
        if self.design.gain is None:
            count = int(np.clip(_DRAWN_OUTCOMES // self.likelihood.observed.size, _FEWEST_DRAWS, _MOST_DRAWS))
            moves = (self.design.strings.compose(moved / len(self.rho)) for moved in self._probes(count, rng))
            return np.array([self._of_unit_trace(moved) for moved in moves])
        axes = np.array(list(self.errors()))
        mixes = rng.normal(size=(_MOST_DRAWS, len(axes)))
        if len(axes) <= len(mixes):
            mixes = np.linalg.qr(mixes)[0] * math.sqrt(len(mixes))
        return np.tensordot(mixes, axes, 1)

    def response(self, change: Reals) -> Complexes:
        """Return how a small change of the counts moves the least-squares matrix of unit trace."""
        return self._of_unit_trace(fetch(self.design.estimate(put(self.centred(change), self.tables.device))))

    def centred(self, changes: Reals) -> Reals:
        """Return changes to the counts, less what they add to each basis's shots, which are fixed."""
        return np.asarray(self._centred(changes, self.means, self.likelihood.rates))

    def _centred(self, changes: Array, means: Array, rates: Array) -> Array:
        if not self.likelihood.fixed_totals:
            return changes
        even = rates.shape[1] == 1  # or else the detectors of a basis differ
        added, shots = ((table if even else table / rates).sum(axis=-1) for table in (changes, means))
        return changes - (added / shots)[..., None] * means

    def _of_unit_trace(self, moved: Complexes) -> Complexes:
        return np.asarray((moved - moved.trace().real * self.rho) / self._intensity)

    def _probes(self, count: int, rng: np.random.Generator) -> list[Reals]:
        """Return how the least-squares matrix's coefficients move, as each count moves by its spread."""
        tables, large = self.tables, self.likelihood.observed.size >= _DRAWN_OUTCOMES

        def noise(means: Array, signs: Array, variances: Array, extra: Array, rates: Array) -> Array:
            return self._centred((variances + extra) ** 0.5 * signs, means, rates)

        def probe(rng: np.random.Generator) -> Reals:
            signs = blocks.random_signs(self.expected, rng)
            moves = blocks.mapped(
                noise, self.expected, signs, self._shot_variances, self._extra, tables.rates
            )
            return fetch(self.design.coefficients(moves))

        rngs = rng.spawn(count) if large else [rng] * count
        return threads.side_by_side(probe, rngs, large and tables.device is None)

    def _calibration_variance(self, weights: Array) -> float:
        likelihood, readout = self.likelihood, self.likelihood.readout
        if readout is None or readout.shots is None:
            return 0.0
        true = likelihood.counts.measurement.probabilities(self.pilot)
        return readout.calibration_variance((fetch(weights) * likelihood.rates).T @ true)

    @cached_property
    def _errors(self) -> Reals:
        """The matrices of `errors`, as rows of Pauli coefficients with the Frobenius norm."""
        if self._twin is not None:
            return self._twin._errors
        observed, fixed = self.likelihood.observed, self.likelihood.fixed_totals
        if self.design.gain is not None:
            spreads = np.sqrt(self._shot_variances + self._extra)
            responses = self.design.gain.reshape(-1, *observed.shape) * len(self.rho)
            if fixed:
                responses -= (np.vecdot(responses, self.means) / self.means.sum(axis=1))[..., None]
            errors = self._normalised((responses * spreads).reshape(len(responses), -1).T)
            covariance = errors.T @ errors
            if self._noise is not None and (off := self._noise.covariances) is not None:
                slopes = self._normalised(responses.reshape(len(responses), -1).T)
                covariance += slopes.T @ off @ slopes
            values, vectors = np.linalg.eigh(covariance)
            return np.asarray((vectors * np.sqrt(values.clip(0))).T[1:].copy())
        probes = self._probes(16 if observed.size < 2**16 else 6, np.random.default_rng(self._seed))
        return self._normalised(np.reshape(probes, (len(probes), -1))) / math.sqrt(len(probes))

    def _normalised(self, errors: Reals) -> Reals:
        """Turn rows of errors in tr(P X) into errors in the measured part of rho, with the Frobenius norm."""
        errors = errors - errors[:, :1] * self._coefficients.ravel()
        errors *= self._measured.ravel() / (self._intensity * math.sqrt(self.likelihood.dimension))
        return np.asarray(errors)
