"""The range of a figure over the states that explain the counts well enough."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from ketlearn.core.arrays import Complexes
from ketlearn.core.density import overlap, to_matrix
from ketlearn.state.estimators.intervals import Interval
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.mle import Maximum, climb, renewed_factor

LARGE = 128  # the size past which each fit of the search is felt
_PROFILE_FITS, _EXTREME_FITS = 8, 5
_STEEPEST = 10.0  # nats a count for each unit of a figure, past which a tilt has reached the figure's limit


class Region:
    """The states that explain the counts well enough, at `dispersion` times the variance of shots."""

    def __init__(self, likelihood: Likelihood, found: Maximum, dispersion: float) -> None:
        self._likelihood, self._found, self._dispersion = likelihood, found, dispersion

    @cached_property
    def drop(self) -> float:
        """The nats by which the log-likelihood may fall below its maximum: χ²(97.5%) / 2 (Wilks 1938).

        It grows with the dispersion, and with the noise of a readout calibration.
        """
        shots = self._dispersion * chdtri(max(self._likelihood.directions - 1, 1), 0.025) / 2
        return (math.sqrt(shots) + math.sqrt(_calibration_drop(self._likelihood, self._found))) ** 2

    def extreme(self, observable: Complexes) -> Complexes:
        """Return a state at the edge of the region, or just past it, with about the greatest tr(O rho)."""
        likelihood, whitened, drop = self._likelihood, self._found.whitened, self.drop
        values, vectors = np.linalg.eigh(observable)
        least = self._log_likelihood(whitened) - drop
        empty = (
            likelihood.accidentals is not None and likelihood.log_likelihood(likelihood.accidentals) >= least
        )
        if likelihood.size < likelihood.dimension or drop > likelihood.total or empty or not np.ptp(values):
            return to_matrix(vectors[:, -1])
        goal, unit = (likelihood.whiten(m) for m in (observable / np.ptp(values), np.eye(len(values)) + 0j))
        tilt, reached = math.sqrt(drop * likelihood.total), -math.inf
        for _ in range(_EXTREME_FITS):
            whitened = self._tilted(whitened, goal, unit, tilt, drop / 30).whitened
            margin, before, reached = self._log_likelihood(whitened) - least, reached, overlap(goal, whitened)
            if -drop / 2 < margin <= 0 or (margin > 0 and abs(reached - before) < 1e-3):
                break
            tilt *= min(math.sqrt(1.2 * drop / max(drop - margin, 1e-9)), 8)
        return likelihood.state(whitened)

    def lower(self, observable: Complexes, limits: Interval | None = None, known: float = -math.inf) -> float:
        """Return the least that tr(O rho) can be, as `upper` returns the most."""
        return -self.upper(-observable, limits and (-limits[1], -limits[0]), -known)

    def upper(self, observable: Complexes, limits: Interval | None = None, known: float = math.inf) -> float:
        """Return the most that tr(O rho) can be in the 97.5% likelihood region, or `known` if that is less.

        `limits` are the ends of the spectrum of O, if they are at hand.
        The maximum of L + t tr(O rho) bounds it for any t > 0, so a rough search for the best t is enough.
        """
        likelihood, found = self._likelihood, self._found
        bottom, top = limits or np.linalg.eigvalsh(observable)[[0, -1]].tolist()
        bound, spread, size = min(top, known), top - bottom, likelihood.size
        if size < likelihood.dimension or spread == 0:  # any weight may hide where no effect reaches
            return bound
        total, drop = likelihood.total, self.drop
        if drop > total:  # too few counts to rule much out
            return bound
        least = self._log_likelihood(found.whitened) - drop
        if likelihood.accidentals is not None and likelihood.log_likelihood(likelihood.accidentals) >= least:
            return bound  # there may be no signal at all
        goal, unit = likelihood.whiten(observable), likelihood.whiten(np.eye(size, dtype=complex))
        whitened, tilt = found.whitened, math.sqrt(drop * total) / spread

        def figure(state: Complexes) -> float:
            return overlap(goal, state) / overlap(unit, state)

        # Mixing in this share of any state stays in the region, so that no search can get below that mixture.
        reach = figure(whitened) - math.expm1(-drop / total) * (top - figure(whitened))
        if bound <= reach + (0.05 * spread if size > LARGE else 0):
            return bound
        faintest = _least_intensity(likelihood, found, unit, drop)
        for _ in range(8 if size <= LARGE else 3):
            best = self._tilted(whitened, goal, unit, tilt, drop / (30 if size <= LARGE else 5))
            whitened = best.whitened
            margin = self._log_likelihood(whitened) - least
            # What is bounded is tr((O - figure) X), which a faint X turns into a larger share of rho.
            rest = max(margin + best.gap, 0) / tilt * max(overlap(unit, whitened) / faintest, 1)
            bound = min(bound, figure(whitened) + rest)
            if -drop / 3 < margin + best.gap <= 0 or (
                margin > 0 and bound - figure(whitened) < 1e-4 * spread
            ):
                break
            tilt *= min(math.sqrt(1.15 * drop / max(drop - margin, 1e-9)), 8)
        return bound

    def farthest(
        self,
        figure: Callable[[Complexes], float],
        slope: Callable[[Complexes], Complexes],
        sign: int,
        drop: float,
    ) -> float:
        """Return an end of the profile-likelihood interval of a figure.

        Args:
            figure: A function of rho.
            slope: Its gradient, as a matrix.
            sign: 1 for the upper end, and -1 for the lower.
            drop: The nats by which the log-likelihood may fall below its maximum.
        """
        likelihood, whitened = self._likelihood, self._found.whitened
        unit, top = (
            likelihood.whiten(np.eye(likelihood.dimension, dtype=complex)),
            self._log_likelihood(whitened),
        )
        rho, tilt = likelihood.state(whitened), math.sqrt(drop * likelihood.total)
        falls, values, gradient = [0.0], [sign * figure(rho)], slope(rho)
        for _ in range(_PROFILE_FITS):
            whitened = self._tilted(
                whitened, likelihood.whiten(sign * gradient), unit, tilt, drop / 300
            ).whitened
            rho = likelihood.state(whitened)
            falls.append(math.sqrt(max(top - self._log_likelihood(whitened), 1e-6 * drop) / drop))
            values.append(sign * figure(rho))
            gradient = (gradient + slope(rho)) / 2  # a curved figure's gradient would overshoot
            tilt = min(tilt * min(max(1.02 / falls[-1], 0.5), 4), _STEEPEST * likelihood.total)
        # The figure moves about as the root of the fall, and each state that was met is a point on or below
        # that line.
        order = np.argsort(falls)
        return sign * float(
            np.interp(1, np.take(falls, order), np.maximum.accumulate(np.take(values, order)))
        )

    def _log_likelihood(self, whitened: Complexes) -> float:
        return self._likelihood.log_likelihood(self._likelihood.means(self._likelihood.unwhiten(whitened)))

    def _tilted(
        self, whitened: Complexes, goal: Complexes, unit: Complexes, tilt: float, gap: float
    ) -> Maximum:
        """Return the maximum of L + tilt tr(goal Z) / tr(unit Z) to within `gap` nats, from this start."""
        ratio, total = self._likelihood.ratio(), self._likelihood.total

        def tilted(state: Complexes) -> Complexes:
            weight = overlap(unit, state)
            return np.asarray(
                ratio(state) + tilt / total / weight * (goal - overlap(goal, state) / weight * unit)
            )

        model = self._likelihood.model
        near = replace(
            self._found, whitened=whitened, ratio=model.with_multiplier(whitened, tilted(whitened))
        )
        return climb(tilted, renewed_factor(near, 0.1), total, gap, model=model)


def _calibration_drop(likelihood: Likelihood, found: Maximum) -> float:
    """Return about the most log-likelihood that the true state loses to the noise of a calibration."""
    readout, matrix = likelihood.readout, likelihood.unwhiten(found.whitened)
    if readout is None or readout.shots is None:
        return 0.0
    rng, roots = np.random.default_rng(0), np.sqrt(likelihood.means(matrix))
    others = (likelihood.of(likelihood.counts, readout.recalibrated(rng)) for _ in range(20))
    return max(2 * float(np.square(np.sqrt(other.means(matrix)) - roots).sum()) for other in others)


def _least_intensity(likelihood: Likelihood, found: Maximum, unit: Complexes, drop: float) -> float:
    """Return about the least tr X in the region."""
    if likelihood.fixed_totals and likelihood.whitening is None:
        return 1.0
    signal = float(found.whitened.trace().real)
    return float(np.linalg.eigvalsh(unit)[0]) * max(
        signal - math.sqrt(2 * drop / likelihood.total), signal / 50
    )
