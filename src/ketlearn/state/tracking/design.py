"""What was measured, as linear functions of the Pauli coefficients.

The tracker describes a state of n qubits, of dimension d = 2ⁿ, by its D = 4ⁿ coefficients c_P = tr(P ρ), in
the flattened order of `core.pauli`. The probability of an effect E is then e · c, with e_P = tr(P E) / d.

A gate is described by its Choi state, whose first qubits stand for the input (Choi 1975).
If the input is σ, the probability of E at the output is d_in tr(ρ σᵀ ⊗ E). A Pauli eigenstate σᵀ
is an outcome of a Pauli basis, so a setting of a gate is the part of a joint basis that has one outcome at
the input. That the gate preserves the trace means c_(P ⊗ I) = 0 for every P but the identity.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.density import to_matrix
from ketlearn.state.labels import basis_masks
from ketlearn.state.readout import Readout

FULL_QUBITS = 4  # the most qubits for which full covariances, of 16ⁿ entries, are kept
DRAWS = 64  # of typical errors, for a band that has no formula. They give its width to 9%
_NO_INPUT = np.ones((1, 1))


class Observations(NamedTuple):
    """Counts, in groups that each depend on a few coefficients. A group of shots is one setting.

    The mean of count k is exposure_k (e_k · c) + background_k. For shots, the exposure is their number.

    Attributes:
        effects: Each e_k on the coefficients of its group, of shape (groups, counts a group, width). If all
            groups have the same, they are given once.
        places: The coefficients of each group, of shape (groups, width).
        cells: The count, exposure and background, of shape (counts, 3).
    """

    effects: Reals
    places: Integers
    cells: Reals

    @classmethod
    def of_projectors(cls, effects: Reals, cells: Reals) -> "Observations":
        """Return one group of counts, whose effects are of shape (counts, D)."""
        return cls(np.array(effects[None]), np.arange(effects.shape[1])[None], np.array(cells))

    def forward(self, vector: Reals) -> Reals:
        """Return e_k · vector for each count."""
        if len(self.effects) == 1:
            return np.dot(vector[self.places], self.effects[0].T).ravel()  # type: ignore[no-any-return]
        return np.vecdot(self.effects, vector[self.places][:, None]).ravel()  # type: ignore[no-any-return]

    def adjoint(self, weights: Reals, size: int) -> Reals:
        """Return Σ weights_k e_k, as a vector of `size` coefficients."""
        grouped = weights.reshape(len(self.places), -1)
        sums = grouped.dot(self.effects[0]) if len(self.effects) == 1 else grouped[:, None] @ self.effects
        return np.bincount(self.places.ravel(), sums.ravel(), size)  # type: ignore[return-value]

    def squared(self) -> "Observations":
        """Return these with each entry of the effects squared, which is how they map variances."""
        return Observations(self.effects * self.effects, self.places, self.cells)


class OutcomeMap:
    """The outcomes of every Pauli basis, as a readout gives them.

    Args:
        measured: The number of qubits that are measured.
        readout: Their readout error, if any.
        flips: For a gate, the chance of each input's signs given those that were meant, of shape
            (d_in, d_in). It enters as a readout error of the input does.
        feasible: For a gate, what makes a positive matrix preserve the trace.

    Attributes:
        inputs: The number of qubits at the input of a gate, or 0 for a state.
        qubits: n, which for a gate counts its input too.
        shape: That of a table of shots: settings, and outcomes. A gate's setting is its joint basis times
            d_in, plus the outcome at the input.
        sweep: The fewest settings that determine the state.
        places: The d strings that each basis measures, of shape (3ⁿ, d).
        outcomes: The map from those strings' coefficients to the basis's probabilities, of shape (d, d).
        walsh: The same map without readout error: the Walsh-Hadamard matrix over d.
        inverse: The inverse of `outcomes`: what one shot of each outcome says of each string.
        noise: The variance of that for each string, in the maximally mixed state.
        prior: The variance of each coefficient before any counts: 1 / (d + 1), as for a Haar-random pure
            state, or 0 for one that cannot vary.
        generators: The strings that a Hamiltonian may hold. On a gate it acts at the output.
    """

    def __init__(
        self,
        measured: int,
        readout: Readout | None,
        flips: Reals = _NO_INPUT,
        feasible: Callable[[Complexes], Complexes] = np.asarray,
    ) -> None:
        inputs, self._flips, self.feasible = len(flips).bit_length() - 1, flips, feasible
        self.qubits, self.inputs, self.readout = inputs + measured, inputs, readout
        d, d_out = 2**self.qubits, 2**measured
        self.shape, self.sweep = (3**self.qubits << inputs, d_out), 4**inputs * 3**measured
        self.places = basis_masks(np.arange(3**self.qubits), self.qubits)[:, None] & np.arange(d) * (d + 1)
        self.walsh = reduce(np.kron, pauli.hadamards(self.qubits) / 2)
        self.outcomes = self._joint(readout) @ self.walsh
        self.inverse = np.linalg.inv(self.outcomes)
        self.noise = np.square(self.inverse).mean(axis=1)
        letters = np.bitwise_or(*np.divmod(np.arange(d * d), d))  # a bit for each that is not I
        self.prior = (letters % d_out > 0) / (d + 1)
        self.generators = np.flatnonzero(letters < d_out)

    @property
    def calibrated(self) -> bool:
        """Whether the readout comes from counts, and so has errors of its own."""
        return self.readout is not None and self.readout.shots is not None

    @cached_property
    def miscalibrations(self) -> Reals:
        """For each of some other calibrations, the change in what a true outcome says of each string."""
        assert self.readout is not None
        rng = np.random.default_rng(0)
        others = np.array([self._joint(self.readout.recalibrated(rng)) for _ in range(DRAWS)])
        return np.asarray(self.inverse @ (others - self._joint(self.readout)))

    def probabilities(self, coefficients: Reals) -> Reals:
        """Return the table of probabilities, whose rows are the settings."""
        return np.reshape(coefficients[self.places].dot(self.outcomes.T) * (1 << self.inputs), self.shape)

    def effect(self, basis: int, outcome: int) -> Reals:
        """Return the e of one outcome of a state."""
        effect = np.zeros(len(self.prior))
        effect[self.places[basis]] = self.outcomes[outcome]
        return effect

    def shots(self, table: Reals) -> Observations:
        """Return the settings of a table that have shots."""
        (used,) = np.nonzero(table.any(axis=1))
        return self.of_settings(used, table.take(used, 0))

    def of_settings(self, settings: Integers, counts: Reals) -> Observations:
        """Return the counts of some settings, given as counts[setting, outcome]."""
        cells = np.zeros((*counts.shape, 3))
        cells[:, :, 0], cells[:, :, 1] = counts, np.add.reduce(counts, 1, keepdims=True)
        if not self.inputs:
            return Observations(self.outcomes[None], self.places.take(settings, 0), cells.reshape(-1, 3))
        bases, prepared = np.divmod(settings, 2**self.inputs)
        effects = self.outcomes.reshape(2**self.inputs, counts.shape[1], -1)[prepared] * 2**self.inputs
        return Observations(effects, self.places[bases], cells.reshape(-1, 3))

    def _joint(self, readout: Readout | None) -> Reals:
        return np.asarray(np.kron(self._flips, readout.matrix if readout else np.eye(self.shape[1])))


def coefficients(operator: Complexes) -> Reals:
    """Return e, for which e · c is the mean of a Hermitian matrix, or of a ket's projector."""
    return flattened(np.ascontiguousarray(to_matrix(operator))) / len(operator)


def flattened(rho: Complexes) -> Reals:
    """Return the coefficients c of a Hermitian matrix."""
    if len(rho) > pauli.DENSE_DIMENSION:
        return pauli.decompose_by_products(rho).ravel()  # type: ignore[no-any-return]
    return rho.ravel().view(float).dot(_whole_map(len(rho))[0])  # type: ignore[no-any-return]


def matrix_of(flat: Reals) -> Complexes:
    """Return Σ c_P P / d."""
    d = math.isqrt(len(flat))
    if d > pauli.DENSE_DIMENSION:
        return pauli.compose_by_products(flat.reshape(d, d) / d)  # type: ignore[no-any-return]
    return _whole_map(d)[1].dot(flat).view(complex).reshape(d, d)  # type: ignore[no-any-return]


def projector_coefficients(vectors: Complexes) -> Reals:
    """Return the `coefficients` of each column's projector, of shape (d, D)."""
    d, kets = len(vectors), vectors.T
    if d > pauli.DENSE_DIMENSION:
        return pauli.decompose_kets(kets * d**-0.5).reshape(d, -1)
    projectors = np.multiply(kets[:, :, None], kets.conj()[:, None], order="C")
    return projectors.reshape(d, -1).view(float).dot(_whole_map(d)[1])  # type: ignore[no-any-return]


@cache
def _whole_map(d: int) -> tuple[Reals, Reals]:
    """Return the real and imaginary parts of every string as columns, and the same over d."""
    columns = np.ascontiguousarray(pauli.strings(d).view(float).T)
    return columns, columns / d
