"""The coefficients that least squares works on: those of every string, or of the few that were measured."""

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.devices import Array, fetch
from ketlearn.state.labels import basis_masks
from ketlearn.state.measurements.base import Measurement, Preconditioner, inverse_root
from ketlearn.state.measurements.pauli_bases import PauliBases

_LEAST_DIMENSION, _FEW = 256, 16  # strings are listed if the bases measure under one in so many


class Strings:
    """Every string, as [z, x]. The first is the identity. The maps are those of `Measurement`."""

    def __init__(self, measurement: Measurement) -> None:
        self._measurement, self._operators = measurement, measurement.operators

    def pick(self, square: Array) -> Array:
        """Return the entries of an array [z, x] that belong to these strings."""
        return square

    def decompose(self, hermitian: Array) -> Array:
        """Return tr(P M) for each string P."""
        return self.pick(self._operators.decompose(hermitian))

    def compose(self, coefficients: Array) -> Array:
        """Return the sum of each string times its coefficient."""
        return self._operators.compose(coefficients.reshape(self._measurement.dimension, -1))

    def expand(self, coefficients: Array) -> Array:
        """Return the probabilities of that sum, over d."""
        return self._measurement.expand(coefficients)

    def sums(self, weights: Array) -> Array:
        """Return the coefficients with which the strings add up to Σ_k weights_k E_k."""
        return self._measurement.sums(weights)

    def preconditioner(self, rates: Array) -> Preconditioner:
        """Return the preconditioner of least squares, given the rate of each outcome or setting."""
        return self._measurement.preconditioner(rates)


class MeasuredStrings(Strings):
    """Only the strings of a few Pauli bases, as a column. A basis has d of them, of the d² that there are."""

    def __init__(self, bases: PauliBases) -> None:
        super().__init__(bases)
        d = bases.dimension
        masks = basis_masks(bases.bases, bases.qubits) & np.arange(d)[:, None] * (d + 1)
        self._masks, self._places = np.unique(masks, return_inverse=True)  # places are [subset, basis]
        self._stages, self._matrix = bases.stages, bases.correlated

    def pick(self, square: Array) -> Array:
        return square.ravel()[self._masks, None]

    def compose(self, coefficients: Reals) -> Complexes:
        square = np.zeros(self._measurement.dimension**2)
        square[self._masks] = coefficients.ravel()
        return np.asarray(super().compose(square))

    def expand(self, coefficients: Reals) -> Reals:
        pauli.transform((table := coefficients.ravel()[self._places]).ravel(), self._stages)
        return np.ascontiguousarray((table if self._matrix is None else self._matrix @ table).T)

    def sums(self, weights: Reals) -> Reals:
        table = np.array((weights if self._matrix is None else weights @ self._matrix).T, order="C")
        pauli.transform(table.ravel(), self._stages.mT.copy())
        return np.asarray(np.bincount(self._places.ravel(), table.ravel()), float)[:, None]

    def preconditioner(self, rates: Reals) -> Preconditioner:
        amounts = np.tile(fetch(rates.mean(axis=1)), len(self._places))
        coverage = np.bincount(self._places.ravel(), amounts)[:, None]
        return Preconditioner(inverse_root(coverage), exact=bool((rates == rates[:, :1]).all()))


def strings_of(measurement: Measurement) -> Strings:
    """Return the strings that are quickest to work on."""
    few = measurement.dimension >= max(_LEAST_DIMENSION, _FEW * measurement.shape[0])
    if few and isinstance(measurement, PauliBases) and measurement.device is None:
        return MeasuredStrings(measurement)
    return Strings(measurement)
