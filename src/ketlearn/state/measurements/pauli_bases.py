"""Whole Pauli bases of qubits."""

from functools import cache, cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.devices import Array, Device, fetch, put
from ketlearn.state.labels import KETS, basis_labels
from ketlearn.state.measurements.base import Measurement, Preconditioner, Ratio, inverse_root
from ketlearn.state.measurements.effects import Effects
from ketlearn.state.measurements.gradients import Gradient, Rotations
from ketlearn.state.measurements.products import Products
from ketlearn.state.measurements.walk import Walk
from ketlearn.state.measurements.walked import Walked
from ketlearn.state.readout import Readout

_MEASURES = np.array([[1.0, 1, 1], [1, 0, 0], [0, 0, 1], [0, 1, 0]])  # [IXZY, axis]


class PauliBases(Measurement):
    """Every outcome of some Pauli bases, in tables indexed [basis, outcome], seen through a readout.

    Attributes:
        correlated: The matrix of a readout that is no product over the qubits.
    """

    def __init__(
        self, bases: Integers, qubits: int, readout: Readout | None = None, device: Device = None
    ) -> None:
        super().__init__((2,) * qubits, (len(bases), 2**qubits))
        self.bases, self.bits, self.readout, self.device = bases, qubits, readout, device
        self._dense = device is None and 1 << qubits <= pauli.DENSE_DIMENSION
        self.correlated = None if readout is None or readout.per_qubit else put(readout.factors[0], device)

    def on(self, device: Device) -> "PauliBases":
        return PauliBases(self.bases, self.qubits, self.readout, device)

    def take(self, rows: Integers) -> "PauliBases":
        return PauliBases(self.bases[rows], self.qubits, self.readout, self.device)

    def through(self, readout: Readout | None) -> "PauliBases":
        return PauliBases(self.bases, self.qubits, readout, self.device)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"bases": self.bases}

    @property
    def labels(self) -> list[str]:
        return basis_labels(self.bases, self.qubits)

    @property
    def work(self) -> int:
        return 0  # the walk is no matrix product

    def probabilities(self, hermitian: Array) -> Array:
        return (
            self._effects.probabilities(hermitian) if self._dense else self.expand(pauli.decompose(hermitian))
        )

    def expand(self, coefficients: Array) -> Array:
        if self._dense:
            return super().expand(coefficients)
        table = self._maps.expand(coefficients)
        return table if self.correlated is None else table @ self.correlated.T

    def combine(self, weights: Array) -> Array:
        return self._effects.combine(weights) if self._dense else pauli.compose(self.sums(weights))

    def written(self) -> Complexes:
        return self._effects.written()

    def sums(self, weights: Array) -> Array:
        if self._dense:
            return super().sums(weights)
        return self._maps.contract(weights if self.correlated is None else weights @ self.correlated)

    def ratio(self, counts: Array, total: float, background: Array | None = None) -> Ratio:
        if self._dense:
            return self._effects.ratio(counts, total, background)
        if background is not None or self.correlated is not None:
            return super().ratio(counts, total, background)
        divide = self._maps.divider(counts, total)
        return lambda state: pauli.compose(divide(pauli.decompose(state)))

    def gradient(
        self, counts: Reals, background: Reals | None, whitening: Complexes | None
    ) -> Gradient | None:
        if self._dense or background is not None or whitening is not None:
            return super().gradient(counts, background, whitening)
        walked = (
            Walked(self._maps, counts) if isinstance(self._maps, Walk) and self.correlated is None else None
        )
        return (
            walked
            if 4 * len(counts) > self.dimension
            else Rotations(self.bases, counts, self.readout, walked)
        )

    def preconditioner(self, rates: Array) -> Preconditioner:
        even = rates.shape[1] == 1 or bool((rates == rates[:, :1]).all())
        return Preconditioner(inverse_root(self.tally(fetch(rates.mean(axis=1)))), exact=even)

    def tally(self, amounts: Reals) -> Array:
        if self._dense:
            return amounts.dot(_measured_strings(self.qubits)[self.bases]).reshape(1 << self.qubits, -1)
        totals = put(np.bincount(self.bases, amounts, 3**self.qubits), self.device)
        measures = put(_MEASURES, self.device)
        for done in range(self.qubits):
            side = 1 << done
            totals = (measures @ totals.reshape(-1, 3, side**2)).reshape(-1, 2, 2, side, side).swapaxes(2, 3)
        return totals.reshape(1 << self.qubits, -1)

    @property
    def stages(self) -> Reals:
        """For each qubit, the map from the coefficients of I and its axis to its two outcomes."""
        stages = pauli.hadamards(self.qubits) / 2
        return self.readout.factors @ stages if self.readout and self.readout.per_qubit else stages

    @cached_property
    def _maps(self) -> Walk | Products:
        if self.device is None:
            return Walk(self.bases, self.stages)
        return Products(self.bases, self.stages, self.device)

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
