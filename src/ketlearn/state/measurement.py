"""What was measured, as a linear map from states to outcome probabilities."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property, reduce

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.density import unpacked
from ketlearn.core.devices import Array, Device, namespace, on_host, put
from ketlearn.state.labels import KETS
from ketlearn.state.measurements import SMALLEST
from ketlearn.state.measurements.products import Products
from ketlearn.state.measurements.walk import Walk
from ketlearn.state.readout import Readout

Ratio = Callable[[Array], Array]

_BLOCK = 2**16  # numbers that stay in cache
_MEASURES = np.array([[1.0, 1, 1], [1, 0, 0], [0, 0, 1], [0, 1, 0]])  # [IXZY, axis]


class Measurement(ABC):
    """A set of effects E_k, which need never be built. It takes and gives arrays of its own device."""

    qubits: int

    @abstractmethod
    def on(self, device: Device) -> "Measurement":
        """Return a measurement of the host on a device."""

    @abstractmethod
    def probabilities(self, hermitian: Array) -> Array:
        """Return tr(E_k M) for every effect."""

    @abstractmethod
    def combine(self, weights: Array) -> Array:
        """Return the sum of weights_k E_k: the adjoint of `probabilities`."""

    @abstractmethod
    def written(self) -> Complexes:
        """Return the effects of a measurement on the host, as [effect, row, column]."""

    def expand(self, coefficients: Array) -> Array:
        """Return the probabilities of the sum of each Pauli string times its coefficient, over d."""
        return self.probabilities(pauli.compose(coefficients / 2**self.qubits))

    def sums(self, weights: Array) -> Array:
        """Return the coefficients with which the Pauli strings add up to `combine(weights)`."""
        return pauli.decompose(self.combine(weights)) / 2**self.qubits

    def ratio(self, counts: Array, total: float, background: Array | None = None) -> Ratio:
        """Return the map from X to the sum of E_k f_k / (tr(E_k X) + b_k), for f = counts / total."""
        frequencies, xp = counts / total, namespace(counts)
        floor = xp.asarray(SMALLEST, dtype=counts.dtype, device=counts.device)

        def evaluate(state: Array) -> Array:
            means = self.probabilities(state)
            if background is not None:
                means += background
            return self.combine(frequencies / xp.maximum(means, floor))

        return evaluate


class Kets(Measurement):
    """The effects |v><v| of the rows v of an array."""

    def __init__(self, kets: Array) -> None:
        self.kets, self.qubits = kets, kets.shape[1].bit_length() - 1

    def on(self, device: Device) -> "Kets":
        return Kets(put(self.kets, device))

    def probabilities(self, hermitian: Array) -> Array:
        # The sum of the real and imaginary parts takes half the arithmetic of the matrix.
        moved = (self._parts @ (hermitian.real + hermitian.imag)).reshape(self._turned.shape)
        return namespace(moved).einsum("ki,ki->k", moved, self._turned)

    def combine(self, weights: Array) -> Array:
        turned = self._turned * weights[:, None]
        return unpacked(self._parts.T @ turned.reshape(self._parts.shape))

    def written(self) -> Complexes:
        return np.asarray(self.kets[:, :, None] * self.kets[:, None].conj())

    def ratio(self, counts: Array, total: float, background: Array | None = None) -> Ratio:
        if on_host(counts) and self.qubits <= 4 and len(counts) * 4**self.qubits <= 16 * _BLOCK:
            # So few small effects are quicker written out.
            return Effects(self.written()).ratio(counts, total, background)
        return super().ratio(counts, total, background)

    @cached_property
    def _parts(self) -> Array:
        kets = self.kets
        return namespace(kets).concat([kets.real, kets.imag], axis=1).reshape(2 * len(kets), -1)

    @cached_property
    def _turned(self) -> Array:
        kets = self.kets
        return namespace(kets).concat([kets.real - kets.imag, kets.real + kets.imag], axis=1)


class Effects(Measurement):
    """Any positive matrices, in an array [..., row, column].

    Each is held as a real row. A large one adds its real and imaginary parts, which keeps inner products and
    halves the traffic. For a small one, the calls cost more than that saves.
    """

    def __init__(self, effects: Array) -> None:
        self.effects, self.qubits = effects, effects.shape[-1].bit_length() - 1
        self._packed = effects.shape[-1] > pauli.DENSE_DIMENSION or not on_host(effects)

    def on(self, device: Device) -> "Effects":
        return Effects(put(self.effects, device))

    def probabilities(self, hermitian: Array) -> Array:
        return (self._flat @ self._row(hermitian)).reshape(self.effects.shape[:-2])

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
            (self._flat[k : k + length], frequencies[k : k + length]) for k in range(0, counts.size, length)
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
        return self._row(self.effects).reshape(math.prod(self.effects.shape[:-2]), -1)

    def _row(self, hermitian: Array) -> Array:
        return (hermitian.real + hermitian.imag).ravel() if self._packed else hermitian.ravel().view(float)

    def _matrix(self, row: Array) -> Array:
        size = 1 << self.qubits
        return unpacked(row.reshape(size, size)) if self._packed else row.view(complex).reshape(size, size)


class PauliBases(Measurement):
    """Every outcome of some Pauli bases, in tables indexed [basis, outcome], seen through a readout."""

    def __init__(
        self, bases: Integers, qubits: int, readout: Readout | None = None, device: Device = None
    ) -> None:
        self.bases, self.qubits, self.readout, self._device = bases, qubits, readout, device
        self._dense = device is None and 1 << qubits <= pauli.DENSE_DIMENSION
        self._matrix = None if readout is None or readout.per_qubit else put(readout.factors[0], device)

    def on(self, device: Device) -> "PauliBases":
        return PauliBases(self.bases, self.qubits, self.readout, device)

    def through(self, readout: Readout) -> "PauliBases":
        """Return the same bases, seen through another readout."""
        return PauliBases(self.bases, self.qubits, readout, self._device)

    def probabilities(self, hermitian: Array) -> Array:
        return (
            self._effects.probabilities(hermitian) if self._dense else self.expand(pauli.decompose(hermitian))
        )

    def expand(self, coefficients: Array) -> Array:
        if self._dense:
            return super().expand(coefficients)
        table = self._maps.expand(coefficients)
        return table if self._matrix is None else table @ self._matrix.T

    def combine(self, weights: Array) -> Array:
        return self._effects.combine(weights) if self._dense else pauli.compose(self.sums(weights))

    def written(self) -> Complexes:
        return self._effects.written()

    def sums(self, weights: Array) -> Array:
        if self._dense:
            return super().sums(weights)
        return self._maps.contract(weights if self._matrix is None else weights @ self._matrix)

    def ratio(self, counts: Array, total: float, background: Array | None = None) -> Ratio:
        if self._dense:
            return self._effects.ratio(counts, total, background)
        if background is not None or self._matrix is not None:
            return super().ratio(counts, total, background)
        divide = self._maps.divider(counts, total)
        return lambda state: pauli.compose(divide(pauli.decompose(state)))

    def tally(self, amounts: Reals) -> Array:
        """Return, for each Pauli string, the sum of the host's `amounts` over the bases that measure it."""
        if self._dense:
            return amounts.dot(_measured_strings(self.qubits)[self.bases]).reshape(1 << self.qubits, -1)
        totals = put(np.bincount(self.bases, amounts, 3**self.qubits), self._device)
        measures = put(_MEASURES, self._device)
        for done in range(self.qubits):
            side = 1 << done
            totals = (measures @ totals.reshape(-1, 3, side**2)).reshape(-1, 2, 2, side, side).swapaxes(2, 3)
        return totals.reshape(1 << self.qubits, -1)

    @cached_property
    def _maps(self) -> Walk | Products:
        stages = pauli.hadamards(self.qubits) / 2
        if self.readout is not None and self.readout.per_qubit:
            stages = self.readout.factors @ stages
        return (
            Walk(self.bases, stages) if self._device is None else Products(self.bases, stages, self._device)
        )

    @cached_property
    def _effects(self) -> Effects:
        effects = _every_effect(self.qubits).take(self.bases, axis=0)
        if self.readout is not None:
            effects = (self.readout.matrix @ effects.reshape(*effects.shape[:2], -1)).reshape(effects.shape)
        return Effects(effects)


@cache
def _measured_strings(qubits: int) -> Reals:
    """Return whether each basis measures each Pauli string."""
    return np.asarray(reduce(np.kron, [_MEASURES.T.reshape(3, 2, 2)] * qubits)).reshape(3**qubits, -1)


@cache
def _every_effect(qubits: int) -> Complexes:
    """Return effects[basis, outcome]."""
    factors: list[Array] = [KETS[..., :, None] * KETS[..., None, :].conj()] * qubits
    return np.asarray(reduce(np.kron, factors))
