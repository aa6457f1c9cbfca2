"""Weighted least squares, from counts to a matrix and from an observable to weights on the counts."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.density import from_spectrum, overlap
from ketlearn.core.devices import Array, fetch, put
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.measurements.base import inverse_root
from ketlearn.state.measurements.strings import strings_of

_Map = Callable[[Array], Array]

_MOST_DENSE = 2**22  # entries of a map that is built and inverted outright
_ROUGH_STEPS, _MOST_STEPS = 5, 3000


def is_small(likelihood: Likelihood) -> bool:
    """Return whether the map is small enough to be built and inverted outright."""
    dimension, most = likelihood.dimension, 16 if likelihood.coverage is None else 8
    return dimension <= 4 or (
        dimension <= most and dimension**2 * likelihood.counts.observed.size <= _MOST_DENSE
    )


class Design:
    """The map A from a matrix X to rates_k tr(E_k X), and its inverse (Aᵀ V⁻¹ A)⁺ Aᵀ V⁻¹ (Gauss and Markov).

    It works on the coefficients that the model leaves free, scaled by the measurement's preconditioner. For
    whole Pauli bases and variances that follow the rates, the map is then orthogonal and one step inverts it.

    Args:
        likelihood: The counts.
        variances: The diagonal of V. By default, those of the maximally mixed state.
        covariances: The rest of V, as [count, count]. They count only where the map is small enough for a
            `gain`.
        diagonal: Whether to scale each coefficient alone, so that the pseudo-inverse never mixes one that was
            measured with one that was not.

    Attributes:
        strings: Those whose coefficients it works on.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        variances: Array | None = None,
        covariances: Reals | None = None,
        *,
        diagonal: bool = False,
    ) -> None:
        self._rates, self._covariances = likelihood.rates, covariances
        self._measurement, dimension = likelihood.measurement, likelihood.dimension
        self._shape, self._device = likelihood.observed.shape, likelihood.device
        self._operators, self.strings = likelihood.operators, strings_of(self._measurement)
        scaling = self.strings.preconditioner(likelihood.rates)
        self._columns, self._whole = scaling.diagonal, None if diagonal else scaling.whole
        fixed = likelihood.model.fixed
        self._free = None if fixed is None else put(self.strings.pick(~fixed), likelihood.device)
        if self._free is not None:
            self._columns = self._columns * self._free
        exact = scaling.exact and (self._whole is not None or scaling.whole is None)
        self._orthogonal = exact and variances is None and likelihood.readout is None
        # The weights of the counts are then all alike, and no table need be scaled.
        self._even = self._orthogonal and bool((likelihood.rates > 0).all())
        variances = likelihood.rates / dimension if variances is None else variances
        self._precision = inverse_root(variances)
        self._rows = likelihood.rates * self._precision * dimension
        # Whole bases are well conditioned, so that a few steps of conjugate gradients are enough.
        self._tolerance = 1e-3 if exact else 1e-7
        self._dense = likelihood.device is None and is_small(likelihood)

    @cached_property
    def gain(self) -> Reals | None:
        """The inverse map, as [string, count], where it is small."""
        if not self._dense:
            return None
        precision = np.broadcast_to(self._precision, self._shape).ravel()
        matrix = weighted = self._signals * precision * self._columns.reshape(-1, 1)
        if self._covariances is not None:
            correlations = np.eye(len(precision)) + self._covariances * np.outer(precision, precision)
            weighted = np.linalg.solve(correlations, matrix.T).T
        values, vectors = np.linalg.eigh(weighted @ matrix.T)
        inverse = from_spectrum(1 / np.where(values > 1e-13 * values[-1], values, np.inf), vectors) @ weighted
        return np.asarray(self._columns.reshape(-1, 1) * inverse * precision)

    @cached_property
    def _signals(self) -> Reals:
        """The map itself, as [string, count]."""
        table = np.array([self._measurement.probabilities(string) for string in self._operators.matrices])
        return np.asarray((table * self._rates).reshape(len(table), -1))

    @property
    def rank(self) -> int | None:
        """How many directions of X were measured, where the map is small."""
        return None if self.gain is None else round(float(np.vdot(self.gain, self._signals)))

    def fitted(self, tables: Reals) -> Reals:
        """Return the part of each of a stack of tables of counts that some X explains."""
        if self.gain is not None:
            return np.asarray(tables.reshape(len(tables), -1) @ self.gain.T @ self._signals).reshape(
                tables.shape
            )
        found = (self.coefficients(put(table, self._device)) for table in tables)
        return np.array([fetch(self.strings.expand(each) * self._rates) for each in found])

    def sketch(self, counts: Array) -> Array:
        """Return a rough `estimate`, at the cost of a few passes."""
        scaled = _least_squares(self._forward, self._adjoint, counts * self._precision, 1e-7, _ROUGH_STEPS)
        return self.strings.compose(self._scaled(scaled))

    def estimate(self, counts: Array, exact: bool = False) -> Array:
        """Return the X that best explains `counts`, with zero in the directions that were not measured."""
        return self.strings.compose(self.coefficients(counts, exact) / self._measurement.dimension)

    def coefficients(self, counts: Array, exact: bool = False) -> Array:
        """Return tr(P X) of that X, for each of the `strings`."""
        if self.gain is not None:
            found = (self.gain @ counts.ravel()).reshape(self._columns.shape)
        elif self._even:
            found = self._scaled(self._scaled(self.strings.sums(counts)))
        else:
            found = self._scaled(self._solve(self._forward, self._adjoint, counts * self._precision, exact))
        return found * self._measurement.dimension

    def weights(self, coefficients: Array, exact: bool = False) -> Array:
        """Return the w of least variance for which w · counts estimates tr(O X), as far as O was measured.

        O is given by tr(P O), for each of the `strings`.
        """
        if self.gain is not None:
            return (coefficients.ravel() @ self.gain).reshape(self._shape)
        if self._even:
            return self.strings.expand(self._scaled(self._scaled(coefficients)))
        scaled = self._solve(self._adjoint, self._forward, self._scaled(coefficients), exact)
        return scaled * self._precision

    def _solve(self, forward: _Map, adjoint: _Map, target: Array, exact: bool) -> Array:
        if self._orthogonal:
            return adjoint(target) / self._measurement.dimension**2
        return _least_squares(forward, adjoint, target, 1e-11 if exact else self._tolerance)

    def _forward(self, scaled: Array) -> Array:
        table = self.strings.expand(self._scaled(scaled))
        table *= self._rows
        return table

    def _adjoint(self, table: Array) -> Array:
        return self._scaled(self.strings.sums(table * self._rows))

    def _scaled(self, coefficients: Array) -> Array:
        """Apply the preconditioner, which is symmetric and keeps to the free coefficients."""
        if self._whole is None:
            return coefficients * self._columns
        if self._free is None:
            return self._whole(coefficients)
        traceless = coefficients * self._free
        traceless[0, 0] = 0
        scaled = self._whole(traceless) * self._free
        scaled[0, 0] = coefficients[0, 0] * self._columns[0, 0]
        return scaled


def _least_squares(
    forward: _Map, adjoint: _Map, target: Array, tolerance: float, steps: int = _MOST_STEPS
) -> Array:
    """Return the shortest x that minimises |forward(x) - target|, by conjugate gradients."""
    direction = gradient = adjoint(target)
    solution, size = 0 * gradient, overlap(gradient, gradient)
    goal = tolerance**2 * size
    for _ in range(steps):
        if size <= goal:
            break
        image = forward(direction)
        step = size / overlap(image, image)
        solution += step * direction
        target = target - step * image
        gradient = adjoint(target)
        size, last = overlap(gradient, gradient), size
        direction = gradient + size / last * direction
    return solution
