"""Quicker ways to the gradient on a factor of the state, on the host. No certificate rests on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce

import numpy as np

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.devices import Array
from ketlearn.core.jit import kernel
from ketlearn.state.labels import KETS, to_digits
from ketlearn.state.readout import Readout

SMALLEST = 1e-17  # a probability below this is rounding
_REAL_BRAS = KETS[[0, 0, 2]].real  # Y is X after a phase
_LEAST_SINGLE, _ROUNDED = 1024, 1e-5  # the dimension for single precision, and the residual that ends it


class Gradient(ABC):
    """The gradient of the loss on each row of a factor.

    Attributes:
        dtype: That of the result. Single precision holds even the smallest gradient to enough digits.
    """

    dtype: type = np.complex128

    @abstractmethod
    def __call__(self, factor: Complexes) -> tuple[Complexes, Reals]:
        """Return (I - R) a for each row a, and numbers with about the norm of I - R."""

    def at_rank(self, rank: int) -> "Gradient | None":
        """Return the quickest way for so many rows, or None if that is through X and R."""
        return self

    def follow(self, residual: float, factor: Complexes) -> None:  # noqa: B027
        """Hear how far the ascent has come."""


class OfBases(Gradient):
    """The gradient for whole Pauli bases, whose way to the probabilities also serves other factors."""

    @abstractmethod
    def chances(self, vectors: Complexes, weights: Reals, places: Integers) -> Reals:
        """Return the probabilities at some flat places, under Σ w_i |v_i><v_i| for each row of `weights`."""


class SmallEffects(Gradient):
    """Small effects in one compiled pass, where NumPy's calls would cost more than their arithmetic."""

    def __init__(self, effects: Complexes, frequencies: Reals, background: Reals) -> None:
        rows = (effects.real + effects.imag).reshape(len(effects), -1)
        self._given = rows, frequencies, background, np.empty((2, rows.shape[1]))

    def __call__(self, factor: Complexes) -> tuple[Complexes, Reals]:
        gradient = np.empty_like(factor)
        _small(factor, gradient, *self._given)
        return gradient, self._given[3][1]


@kernel
def _small(
    factor: Complexes, gradient: Complexes, rows: Reals, frequencies: Reals, background: Reals, work: Reals
) -> None:
    """`work` takes X and I - R. Like the effects' `rows`, each is its real part plus its imaginary part."""
    (rank, size), state, slack = factor.shape, work[0], work[1]
    for i in range(size):
        for j in range(size):
            entry = 0j
            for row in range(rank):
                entry += factor[row, i] * factor[row, j].conjugate()
            state[i * size + j], slack[i * size + j] = entry.real + entry.imag, i == j
    for k in range(len(rows)):
        mean = background[k]
        for i in range(len(state)):
            mean += rows[k, i] * state[i]
        weight = frequencies[k] / (mean if mean > SMALLEST else SMALLEST)
        for i in range(len(state)):
            slack[i] -= weight * rows[k, i]
    for row in range(rank):
        for i in range(size):
            entry = 0j
            for j in range(size):
                here, transposed = slack[i * size + j], slack[j * size + i]
                entry += complex(here + transposed, here - transposed) * factor[row, j]
            gradient[row, i] = 0.5 * entry


class Rotations(OfBases):
    """Pauli bases, by rotating the rows into each and back. The cost is in proportion to bases times rank.

    A rotation is a phase on each amplitude, and then a real matrix on each third of the qubits. Large ones
    are in single precision, until the residual nears its rounding.
    """

    def __init__(
        self, bases: Integers, counts: Reals, readout: Readout | None, otherwise: OfBases | None
    ) -> None:
        self._otherwise = otherwise
        qubits = counts.shape[1].bit_length() - 1
        axes = to_digits(bases, 3, qubits)
        turns = (axes == 1) @ to_digits(np.arange(1 << qubits), 2, qubits).T % 4
        self._phases = np.array([1, -1j, -1, 1j], np.complex64)[turns, None]
        self._thirds = [
            [reduce(np.kron, _REAL_BRAS[third]) for third in np.array_split(basis, 3)] for basis in axes
        ]
        self._frequencies, self._single = counts / counts.sum(), counts.shape[1] >= _LEAST_SINGLE
        self.dtype = np.complex64 if self._single else np.complex128
        self._readout = None if readout is None else readout.matrix

    def at_rank(self, rank: int) -> OfBases | None:
        bases, dimension = self._frequencies.shape
        return self if bases * (rank + 4) < dimension * (2 + rank / 100) else self._otherwise

    def __call__(self, factor: Complexes) -> tuple[Complexes, Reals]:
        rounded: Array = factor.T.astype(np.complex64, order="C").T if self._single else factor
        gradient, slack = self.exact(rounded)
        return gradient.astype(self.dtype, order="C"), slack

    def follow(self, residual: float, factor: Complexes) -> None:
        self._single &= residual > _ROUNDED

    def exact(self, factor: Complexes) -> tuple[Complexes, Reals]:
        """Return the gradient in the factor's own precision, and the weights with which `times` is I - R."""
        slack, readout = np.empty_like(self._frequencies), self._readout

        def weights(basis: int, rotated: Reals) -> Reals:
            chances, frequencies = np.vecdot(rotated, rotated), self._frequencies[basis]
            ratios = frequencies / np.maximum(chances if readout is None else readout @ chances, SMALLEST)
            slack[basis] = frequencies.sum() - (ratios if readout is None else ratios @ readout)
            return np.asarray(slack[basis])

        return self._apply(factor.T, weights).T, slack

    def chances(self, vectors: Complexes, weights: Reals, places: Integers) -> Reals:
        if (other := self.at_rank(vectors.shape[1] // len(weights))) not in (self, None):
            return other.chances(vectors, weights, places)
        return np.ascontiguousarray(self.table(vectors, weights).reshape(-1, len(weights))[places].T)

    def table(self, vectors: Complexes, weights: Reals) -> Reals:
        """Return the probabilities under Σ w_i |v_i><v_i|, as [basis, outcome, any row of `weights`]."""
        columns, twice, tables = np.ascontiguousarray(vectors), weights.repeat(2, axis=-1).T, []
        for phases, thirds in zip(self._phases, self._thirds, strict=True):
            true = np.square(_rotate(thirds, (columns * phases).view(float))) @ twice
            tables.append(true if self._readout is None else self._readout @ true)
        return np.array(tables)

    def times(self, weights: Reals, columns: Complexes) -> Complexes:
        """Multiply columns by the sum of each outcome's projector times its weight."""
        return self._apply(columns, lambda basis, _: weights[basis])

    def _apply(self, columns: Complexes, weights: Callable[[int, Reals], Reals]) -> Complexes:
        columns, real = np.ascontiguousarray(columns), columns.real.dtype
        total = np.zeros_like(columns)
        for basis, (phases, thirds) in enumerate(zip(self._phases, self._thirds, strict=True)):
            rotated = _rotate(thirds, (columns * phases).view(real))
            rotated *= weights(basis, rotated).astype(real)[:, None]
            back = _rotate(thirds, rotated).view(columns.dtype)
            back *= phases.conj()
            total += back
        return total


def _rotate(thirds: list[Reals], columns: Reals) -> Reals:
    size, done = len(columns), 1
    for third in thirds:
        columns = third.astype(columns.dtype, copy=False) @ columns.reshape(done, len(third), -1)
        done *= len(third)
    return columns.reshape(size, -1)
