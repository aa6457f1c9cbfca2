"""Effects that are given one by one, as kets or as matrices."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Integers
from ketlearn.core.density import unpacked
from ketlearn.core.devices import Array, Device, namespace, on_host, put
from ketlearn.core.limits import dims_of
from ketlearn.state.measurements.base import Measurement, Ratio
from ketlearn.state.measurements.gradients import SMALLEST

_BLOCK = 2**16  # numbers that stay in cache


class Kets(Measurement):
    """The effects |v><v| of the kets v in an array [..., amplitude]."""

    def __init__(self, kets: Array, dims: tuple[int, ...] | None = None) -> None:
        super().__init__(dims or dims_of(kets.shape[-1]), tuple(kets.shape[:-1]))
        self.kets = kets

    def on(self, device: Device) -> "Kets":
        return Kets(put(self.kets, device), self.dims)

    def take(self, rows: Integers) -> "Kets":
        return Kets(self.kets[rows], self.dims)

    def probabilities(self, hermitian: Array) -> Array:
        # The sum of the real and imaginary parts takes half the arithmetic of the matrix.
        moved = (self._parts @ (hermitian.real + hermitian.imag)).reshape(self._mixed.shape)
        return namespace(moved).einsum("ki,ki->k", moved, self._mixed).reshape(self.shape)

    def combine(self, weights: Array) -> Array:
        weighted = self._mixed * weights.reshape(-1, 1)
        return unpacked(self._parts.T @ weighted.reshape(self._parts.shape))

    def written(self) -> Complexes:
        kets = self.kets.reshape(-1, self.dimension)
        return np.asarray(kets[:, :, None] * kets[:, None].conj())

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"kets": self.kets}

    def ratio(self, counts: Array, total: float, background: Array | None = None) -> Ratio:
        if on_host(counts) and self.dimension <= 16 and self.work <= 16 * _BLOCK:
            # So few small effects are quicker written out.
            effects = self.written().reshape(*self.shape, self.dimension, -1)
            return Effects(effects, self.dims).ratio(counts, total, background)
        return super().ratio(counts, total, background)

    @cached_property
    def _parts(self) -> Array:
        kets = self.kets.reshape(-1, self.dimension)
        return namespace(kets).concat([kets.real, kets.imag], axis=1).reshape(2 * len(kets), -1)

    @cached_property
    def _mixed(self) -> Array:
        kets = self.kets.reshape(-1, self.dimension)
        return namespace(kets).concat([kets.real - kets.imag, kets.real + kets.imag], axis=1)


class Effects(Measurement):
    """Any positive matrices, in an array [..., row, column].

    Each is held as a real row. A large one adds its real and imaginary parts, which keeps inner products and
    halves the traffic. For a small one, the calls cost more than that saves.
    """

    def __init__(self, effects: Array, dims: tuple[int, ...] | None = None) -> None:
        super().__init__(dims or dims_of(effects.shape[-1]), tuple(effects.shape[:-2]))
        self.effects = effects
        self._packed = effects.shape[-1] > pauli.DENSE_DIMENSION or not on_host(effects)

    def on(self, device: Device) -> "Effects":
        return Effects(put(self.effects, device), self.dims)

    def take(self, rows: Integers) -> "Effects":
        return Effects(self.effects[rows], self.dims)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"effects": self.effects}

    def probabilities(self, hermitian: Array) -> Array:
        return (self._flat @ self._row(hermitian)).reshape(self.shape)

    def combine(self, weights: Array) -> Array:
        return self._matrix(weights.ravel() @ self._flat)

    def written(self) -> Complexes:
        return np.asarray(self.effects.reshape(-1, *self.effects.shape[-2:]))

    def ratio(self, counts: Array, total: float, background: Array | None = None) -> Ratio:
        if background is not None or not on_host(counts):
            return super().ratio(counts, total, background)
        # Each block is used both ways while it is in cache.
        frequencies, length = counts.ravel() / total, max(_BLOCK // self._flat.shape[1], 4)
        blocks = [
            (self._flat[k : k + length], frequencies[k : k + length])
            for k in range(0, len(frequencies), length)
        ]

        def evaluate(state: Complexes) -> Array:
            row, total = self._row(state), None
            for flat, part in blocks:
                term = (part / np.maximum(flat.dot(row), SMALLEST)).dot(flat)
                total = term if total is None else total + term
            return self._matrix(total)

        return evaluate

    @cached_property
    def _flat(self) -> Array:
        return self._row(self.effects).reshape(math.prod(self.shape), -1)

    def _row(self, hermitian: Array) -> Array:
        return (hermitian.real + hermitian.imag).ravel() if self._packed else hermitian.ravel().view(float)

    def _matrix(self, row: Array) -> Array:
        size = self.dimension
        return unpacked(row.reshape(size, size)) if self._packed else row.view(complex).reshape(size, size)
