"""What was measured, as a linear map from states to outcome probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.density import hermitian_part
from ketlearn.state.labels import basis_masks
from ketlearn.state.readout import Readout

Ratio = Callable[[Complexes], Complexes]


class Measurement(ABC):
    """A set of effects E_k, which need never be built."""

    qubits: int

    @abstractmethod
    def probabilities(self, hermitian: Complexes) -> Reals:
        """Return tr(E_k M) for every effect."""

    @abstractmethod
    def combine(self, weights: Reals) -> Complexes:
        """Return the sum of weights_k E_k: the adjoint of `probabilities`."""

    def ratio(self, frequencies: Reals, background: Reals | None = None) -> Ratio:
        """Return the map from X to the sum of E_k f_k / (tr(E_k X) + b_k): the likelihood's gradient."""

        def evaluate(state: Complexes) -> Complexes:
            means = self.probabilities(state)
            if background is not None:
                means += background
            return self.combine(frequencies / np.maximum(means, pauli.SMALLEST))

        return evaluate


class PauliBases(Measurement):
    """Every outcome of some Pauli bases, in tables indexed [basis, outcome], seen through a readout."""

    def __init__(self, bases: Integers, qubits: int, readout: Readout | None = None) -> None:
        self.bases, self.qubits, self.readout = bases, qubits, readout
        self._stages = pauli.hadamards(qubits) / 2
        self._matrix = None
        if readout is not None and readout.per_qubit:
            self._stages = readout.factors @ self._stages
        elif readout is not None:
            self._matrix = readout.factors[0]
        self._adjoints = self._stages.mT.copy()

    @cached_property
    def masks(self) -> Integers:
        """The place of each basis among flattened Pauli coefficients."""
        return basis_masks(self.bases, self.qubits)

    def probabilities(self, hermitian: Complexes) -> Reals:
        table = pauli.expand(pauli.to_coefficients(hermitian), self.masks, self._stages)
        return table if self._matrix is None else table @ self._matrix.T

    def combine(self, weights: Reals) -> Complexes:
        table = weights if self._matrix is None else weights @ self._matrix
        return pauli.from_coefficients(pauli.contract(table, self.masks, self._adjoints))

    def ratio(self, frequencies: Reals, background: Reals | None = None) -> Ratio:
        if background is not None or self._matrix is not None:
            return super().ratio(frequencies, background)
        arguments = pauli.to_blocks(frequencies), self.masks, self._stages, self._adjoints
        return lambda state: pauli.ratio_sum(state, *arguments)


class Kets(Measurement):
    """The effects |v><v| of the rows v of an array."""

    def __init__(self, kets: Complexes) -> None:
        self.kets, self.qubits = kets, kets.shape[1].bit_length() - 1

    def probabilities(self, hermitian: Complexes) -> Reals:
        return np.asarray(np.vecdot((self.kets @ hermitian.T).view(float), self.kets.view(float)))

    def combine(self, weights: Reals) -> Complexes:
        return hermitian_part(self.kets.T * weights @ self.kets.conj())


class Effects(Measurement):
    """Any positive matrices."""

    def __init__(self, effects: Complexes) -> None:
        self.effects, self.qubits = effects, effects.shape[1].bit_length() - 1
        self._flat = effects.reshape(len(effects), -1).view(float)

    def probabilities(self, hermitian: Complexes) -> Reals:
        return np.asarray(self._flat @ hermitian.ravel().view(float))

    def combine(self, weights: Reals) -> Complexes:
        return np.asarray((weights @ self._flat).view(complex).reshape(self.effects.shape[1:]))
