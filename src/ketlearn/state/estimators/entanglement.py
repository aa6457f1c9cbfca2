"""Negativity, and the best CHSH value with its analysers."""

import math
from dataclasses import dataclass, field

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.spectral import Eigenframe, NegativePart, Spectral
from ketlearn.state.estimators.subsystems import Subsystem

_SIGMAS = pauli.strings(2).reshape(4, 2, 2)[[1, 3, 2]]  # X, Y, Z
_PAIRS = np.array([[np.kron(left, right) for right in _SIGMAS] for left in _SIGMAS])


def negativity(side: Subsystem) -> NegativePart:
    """Return the negativity (‖ρ^T_A‖₁ - 1) / 2 across a cut (Vidal and Werner 2002).

    Args:
        side: The sites A on one side of the cut.

    Returns:
        The figure. It is at most (d - 1) / 2, for the dimension d of the smaller side.

    Raises:
        InputError: If no site is on the other side.
    """
    if not side.others:
        raise InputError(
            f"The cut {list(side.sites)} leaves no qubit on its other side. Name the qubits of one side only."
        )
    size = math.prod(side.dims)
    return NegativePart(side.transpose, (min(size, math.prod(side.whole) // size) - 1) / 2)


@dataclass(frozen=True)
class BellValue(Estimate):
    """The best CHSH value S = <a b> + <a b'> + <a' b> - <a' b'>, with the analysers that give it.

    Attributes:
        value: The estimate.
        low: The lower end of its 95% interval.
        high: The upper end.
        directions: The Bloch vector of each analyser's +1 outcome, of shape (2, 2, 3): a and a' on the left
            qubit, then b and b' on the right.
    """

    directions: Reals = field(default_factory=lambda: np.zeros((2, 2, 3)), compare=False, repr=False)

    @property
    def angles(self) -> Reals:
        """The polar angle θ and the azimuth φ of each direction in radians, of shape (2, 2, 2).

        The analyser passes cos(θ/2) |0> + exp(iφ) sin(θ/2) |1>, where |0> is H for a photon.
        """
        x, y, z = np.moveaxis(self.directions, -1, 0)
        return np.stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)], axis=-1)

    @property
    def operator(self) -> Complexes:
        """The observable S at these analysers, of shape (4, 4)."""
        left, right = self.directions
        return np.tensordot(left.T @ np.array([[1, 1], [1, -1]]) @ right, _PAIRS, 2)


class Chsh(Spectral):
    """The most that a CHSH test can give: 2 √(s₁² + s₂²) (Horodecki, Horodecki and Horodecki 1995).

    s₁ and s₂ are the two largest singular values of the correlations T_ij = <σ_i ⊗ σ_j>.
    """

    limits = (0.0, math.sqrt(8))

    def levels(self, matrices: Complexes) -> Reals:
        return np.asarray(np.linalg.svdvals(_correlations(matrices)), float)

    def frame(self, matrix: Complexes) -> Eigenframe:
        left, values, right = np.linalg.svd(_correlations(matrix))

        def blocks(changes: Complexes) -> Reals:
            rotated = left.T @ _correlations(changes) @ right.T
            return np.asarray((rotated + rotated.mT) / 2)

        return Eigenframe(values, lambda weights: np.tensordot(left * weights @ right, _PAIRS, 2), blocks, 4)

    def weights(self, levels: Reals) -> Reals:
        two = (levels + 1e-150) * [1, 1, 0]
        return np.asarray(2 * two / np.linalg.norm(two, axis=-1, keepdims=True))

    def _lowered(self, levels: Reals, weights: Reals, fall: float) -> Reals:
        # Singular values have one more kink, at zero. What is left of the fall takes them towards it.
        met = super()._lowered(levels, weights, fall)
        return np.asarray(met * np.clip((levels @ weights - fall) / (met @ weights + 1e-300), 0, 1))


def best_analysers(rho: Complexes) -> Reals:
    """Return `BellValue.directions` for a two-qubit state, of shape (4, 4).

    For T = Σ s_i u_i v_iᵀ, they are a = u₁, a' = u₂, and b, b' = v₁ cos χ ± v₂ sin χ with tan χ = s₂ / s₁.
    """
    left, values, right = np.linalg.svd(_correlations(rho))
    angle = math.atan2(values[1], values[0])
    mixed = np.array([[math.cos(angle), math.sin(angle)], [math.cos(angle), -math.sin(angle)]])
    return np.array([left.T[:2], mixed @ right[:2]])


def _correlations(matrices: Complexes) -> Reals:
    return np.asarray(np.tensordot(matrices, _PAIRS.conj(), ((-2, -1), (2, 3))).real)
