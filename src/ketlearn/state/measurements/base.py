"""A measurement, as a linear map from states to the probabilities of its outcomes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.devices import Array, Device, beside, namespace
from ketlearn.core.errors import InputError
from ketlearn.core.operators import operator_basis
from ketlearn.state.measurements.gradients import SMALLEST, Gradient, SmallEffects
from ketlearn.state.readout import Readout

Ratio = Callable[[Array], Array]  # from X to R = Σ_k f_k E_k / p_k


@dataclass(frozen=True)
class Preconditioner:
    """An approximation of F^(-1/2), for the frame operator F_PQ = Σ_k n_k tr(E_k P) tr(E_k Q) / d.

    Attributes:
        diagonal: F_PP^(-1/2) for each string P, as [z, x], and zero where P was not measured.
        whole: The map itself, where it is not diagonal.
        exact: Whether it is F^(-1/2) itself, for detectors that make no errors.
    """

    diagonal: Array
    whole: Callable[[Array], Array] | None = None
    exact: bool = False


class Measurement(ABC):
    """A set of effects E_k, which need never be built. It takes and gives arrays of its own device.

    Attributes:
        dims: The dimension of each site, from left to right.
        dimension: Their product, d.
        qubits: The number of sites.
        shape: That of a table of its outcomes: (settings, outcomes), or (effects,).
        operators: The strings in which matrices are expanded.
        readout: The detectors' errors, which the effects include.
        names: For settings that are products of local ones, each party's names for its own.
        bits: How many qubits give each setting's outcome a bit. It is 0 for other outcomes.
        inputs: The dimension of a gate's input. Its effects are ρᵀ ⊗ E, which act on the Choi state and give
            1 / inputs of each probability. It is 1 for a state.
    """

    readout: Readout | None = None
    names: Sequence[Sequence[str]] | None = None
    bits, inputs = 0, 1

    def __init__(self, dims: tuple[int, ...], shape: tuple[int, ...]) -> None:
        self.dims, self.dimension, self.qubits, self.shape = dims, math.prod(dims), len(dims), shape
        self.operators = operator_basis(dims)

    @abstractmethod
    def on(self, device: Device) -> "Measurement":
        """Return a measurement of the host on a device."""

    @abstractmethod
    def take(self, rows: Integers) -> "Measurement":
        """Return some of the settings."""

    @abstractmethod
    def probabilities(self, hermitian: Array) -> Array:
        """Return tr(E_k M) for every effect."""

    @abstractmethod
    def combine(self, weights: Array) -> Array:
        """Return Σ_k weights_k E_k: the adjoint of `probabilities`."""

    @abstractmethod
    def written(self) -> Complexes:
        """Return the effects of a measurement on the host, as [effect, row, column]."""

    @abstractmethod
    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays that a saved file keeps of it."""

    @property
    def labels(self) -> list[str] | None:
        """The name of each setting, if they have any."""
        return None

    @property
    def work(self) -> int:
        """About the multiplications in one pass over the outcomes, where those are in matrix products."""
        return math.prod(self.shape) * self.dimension**2

    def through(self, readout: Readout | None) -> "Measurement":
        """Return the same settings, seen through another readout."""
        if readout is not None:
            raise InputError("A readout needs outcomes of qubits. Fold it into the effects.")
        return self

    def expand(self, coefficients: Array) -> Array:
        """Return the probabilities of the sum of each string times its coefficient, over d."""
        return self.probabilities(self.operators.compose(coefficients / self.dimension))

    def sums(self, weights: Array) -> Array:
        """Return the coefficients with which the strings add up to `combine(weights)`."""
        return self.operators.decompose(self.combine(weights)) / self.dimension

    def ratio(self, counts: Array, total: float, background: Array | None = None) -> Ratio:
        """Return the map from X to R = Σ_k E_k f_k / (tr(E_k X) + b_k), for f = counts / total."""
        frequencies, xp = counts / total, namespace(counts)
        floor = xp.asarray(SMALLEST, dtype=counts.dtype, device=counts.device)

        def evaluate(state: Array) -> Array:
            means = self.probabilities(state)
            if background is not None:
                means += background
            return self.combine(frequencies / xp.maximum(means, floor))

        return evaluate

    def gradient(
        self, counts: Reals, background: Reals | None, whitening: Complexes | None
    ) -> Gradient | None:
        """Return a quicker way than `ratio` to the gradient on a factor of Z, where X = W Z W†, if any."""
        if self.dimension > pauli.DENSE_DIMENSION:
            return None
        effects = self.written() if whitening is None else whitening.conj().T @ self.written() @ whitening
        background = np.zeros(counts.size) if background is None else background.ravel()
        return SmallEffects(effects, counts.ravel() / counts.sum(), background)

    def tally(self, amounts: Reals) -> Array | None:
        """Return for each string the sum of `amounts` over the settings that measure it, if that is sharp."""
        return None

    def preconditioner(self, rates: Array) -> Preconditioner:
        """Return the preconditioner of least squares, given the rate n_k of each outcome or setting."""
        return Preconditioner(beside(np.ones(2 * (self.dimension,)), rates))

    def inverse(self, frequencies: Array) -> Array | None:
        """Return the X with these probabilities, in least squares, where a closed form gives it."""
        return None


def inverse_root(amounts: Array) -> Array:
    """Return 1 / √amounts, and zero for an amount of zero."""
    xp = namespace(amounts)
    return 1 / xp.sqrt(xp.where(amounts > 0, amounts, np.inf))
