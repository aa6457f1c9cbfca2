"""The unitary that is nearest to a channel, and the Hamiltonian that takes the target to it.

The nearest unitary W maximises the process fidelity f(W) = <W|ρ|W>, where ρ is the Choi state and |W> that of
W. The error after the target U is then

    W U† = exp(-i Σ_P θ_P P / 2),

so that θ_ZZ is the angle of an unwanted rzz gate. Undoing it would gain f(W) - f(U), the coherent error. What
is left, 1 - f(W), no unitary mends (Carignan-Dugas, Alexander and Emerson 2019).
"""

import math

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import to_matrix
from ketlearn.core.eigen import Eigen
from ketlearn.process.representations import Dims, choi_ket, strings
from ketlearn.state.estimators.curved import Curved

_ROUNDS, _ROUNDS_OF_DRAWS = 300, 6  # of the search, at most. Each gains a factor of about the infidelity
_SETTLED = 1e-10


class NearestUnitary:
    """W for one Choi state, with the slope of each θ_P.

    Args:
        rho: The Choi state.
        target: U.
        dims: The dimension of each site.

    Attributes:
        unitary: W.
        angles: θ_P for each string P, in radians. That of the identity is zero.
        kets: The Choi state of P W, as [string, amplitude].
    """

    def __init__(self, rho: Complexes, target: Complexes, dims: Dims) -> None:
        from scipy.linalg import schur

        size, self._strings = len(target), strings(dims)
        leading = Eigen(rho).vectors(np.arange(len(rho)) == len(rho) - 1).T
        overlaps, kets = _climb(rho[None], np.concatenate([choi_ket(target)[None], leading]), _ROUNDS)
        self.unitary = kets[int(overlaps[1] > overlaps[0] + 1e-9)].reshape(size, size).T * math.sqrt(size)
        error = self.unitary @ target.conj().T
        # The global phase is chosen so that the branch cut of the logarithm lies far from the eigenvalues.
        diagonal, self._vectors = schur(error * np.exp(-1j * np.angle(np.trace(error))), output="complex")
        self._energies = -np.angle(diagonal.diagonal())
        self.angles = 2 * self._coefficients(np.diag(self._energies))
        self.angles[0] = 0
        self.kets = (self._strings @ self.unitary).mT.reshape(len(rho), -1) / math.sqrt(size)
        # f after a small rotation exp(-i Σ δ_P P / 2) is f + g · δ - δᵀ H δ / 2, with g = 0 at ρ itself.
        images = self.kets @ rho.T
        moved = self._strings[1:] @ (images[0].reshape(size, size).T @ self.unitary.conj().T)
        products = (
            self._strings[1:].reshape(-1, size**2).conj() @ moved.reshape(-1, size**2).T / math.sqrt(size)
        )
        hessian = (products + products.T).real / 4 - (self.kets[1:].conj() @ images[1:].T).real / 2
        self._compliance = np.linalg.pinv(hessian, 1e-9, hermitian=True)

    def tangent(self, string: int) -> Complexes:
        """Return the observable whose mean is θ_P, to first order about ρ.

        A change of ρ gives f the slope g_Q = Im <Q W|ρ|W>, and so moves the maximum by δ = H⁻¹ g. In the
        eigenbasis of the Hamiltonian, with gaps Δ, a rotation δ changes its entries by δ e^(iΔ/2) /
        sinc(Δ/2).
        """
        gaps = self._energies[:, None] - self._energies
        own = self._vectors.conj().T @ self._strings[string] @ self._vectors
        slopes = self._coefficients(own * np.exp(-0.5j * gaps) / np.sinc(gaps / 2 / np.pi))[1:]
        half = np.outer(-0.5j * (slopes @ self._compliance) @ self.kets[1:], self.kets[0].conj())
        return np.asarray(half + half.conj().T + self.angles[string] * np.eye(len(half)))

    def _coefficients(self, in_eigenbasis: Complexes) -> Reals:
        matrix = self._vectors @ in_eigenbasis @ self._vectors.conj().T
        return np.asarray((self._strings.reshape(-1, matrix.size).conj() @ matrix.ravel()).real / len(matrix))


class BestFidelity(Curved):
    """max_W f(W), near a `unitary` that was found already, less f of any `target`."""

    limits, convex = (0.0, 1.0), True

    def __init__(self, unitary: Complexes, target: Complexes | None = None) -> None:
        self._start = choi_ket(unitary)
        self._less = 0 * self._start if target is None else choi_ket(target)

    def values(self, matrices: Complexes) -> Reals:
        best = _climb(matrices, self._start[None], _ROUNDS if len(matrices) == 1 else _ROUNDS_OF_DRAWS)[0]
        return np.asarray(best - (matrices @ self._less @ self._less.conj()).real)

    def gradient(self, matrix: Complexes) -> Complexes:
        return to_matrix(_climb(matrix[None], self._start[None], _ROUNDS)[1][0]) - to_matrix(self._less)


def _climb(matrices: Complexes, kets: Complexes, rounds: int) -> tuple[Reals, Complexes]:
    """Return f and |W> after rounds of the power method, each made unitary by its polar factor."""
    size, images = math.isqrt(kets.shape[1]), matrices @ kets[..., None]
    for _ in range(rounds):
        left, _, right = np.linalg.svd(images.reshape(-1, size, size))
        kets, before = (left @ right).reshape(len(left), -1) / math.sqrt(size), kets
        images = matrices @ kets[..., None]
        if np.abs(kets - before).max() < _SETTLED:
            break
    return np.vecdot(kets, images[..., 0]).real, kets
