"""What was measured, as a linear map from states to outcome probabilities."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.density import hermitian_part
from ketlearn.state.labels import basis_masks


class Measurement(ABC):
    """A set of effects E_k, which need never be built."""

    qubits: int

    @abstractmethod
    def probabilities(self, hermitian: Complexes) -> Reals:
        """Return tr(E_k M) for every effect."""

    @abstractmethod
    def combine(self, weights: Reals) -> Complexes:
        """Return the sum of weights_k E_k: the adjoint of `probabilities`."""


class PauliBases(Measurement):
    """Every outcome of some Pauli bases, in tables indexed [basis, outcome]."""

    def __init__(self, bases: Integers, qubits: int) -> None:
        self.bases, self.qubits = bases, qubits
        self._stages = pauli.hadamards(qubits) / 2

    @cached_property
    def masks(self) -> Integers:
        """The place of each basis among flattened Pauli coefficients."""
        return basis_masks(self.bases, self.qubits)

    def probabilities(self, hermitian: Complexes) -> Reals:
        return pauli.expand(pauli.to_coefficients(hermitian), self.masks, self._stages)

    def combine(self, weights: Reals) -> Complexes:
        return pauli.from_coefficients(pauli.contract(weights, self.masks, self._stages))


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
