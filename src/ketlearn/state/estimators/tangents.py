"""The observables that touch a curved figure at a state. Near that state, the figure is their expectation."""

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.core.density import from_spectrum, hermitian_part, spin_flip_overlaps, square_root


def concurrence_witness(rho: Complexes) -> Complexes:
    """Return the entanglement witness that is best for a two-qubit state.

    With ρ = A A†, the symmetric matrix Aᵀ (Y ⊗ Y) A has Takagi vectors v_i and values λ₁ ≥ ... ≥ λ₄, and the
    concurrence is λ₁ - λ₂ - λ₃ - λ₄ (Wootters 1998). Each λ_i is the expectation of one term of

        W = Σ_i ± λ_i |w_i><w_i|,    w_i = (A†)⁻¹ v_i,    with + for i = 1 alone.

    Args:
        rho: Of full rank, and of shape (4, 4).

    Returns:
        W, of shape (4, 4). tr(W σ) is at most the concurrence of every σ, and equal to it at `rho`. Where
        `rho` is separable, it is the negative number that the concurrence clips to zero.
    """
    root = square_root(rho)
    flips = spin_flip_overlaps(root)
    # Takagi's vectors, from a real problem: singular vectors would not do where two values are equal.
    values, real = np.linalg.eigh(np.block([[flips.real, flips.imag], [flips.imag, -flips.real]]))
    vectors = real[:4, 4:] - 1j * real[4:, 4:]
    return np.asarray(from_spectrum(values[4:] * [-1, -1, -1, 1], np.linalg.inv(root).conj().T @ vectors))


def fidelity_tangent(rho: Complexes, target: Complexes) -> Complexes:
    """Return the gradient of the fidelity F = (tr √M)² to a target σ, where M = √σ ρ √σ.

        O = √F √σ M^(-1/2) √σ.

    Args:
        rho: Of full rank, and of shape (d, d).
        target: σ, a density matrix of the same shape.

    Returns:
        O. Since F is concave (Jozsa 1994), the expectation of O in any state is at least that state's
        fidelity, and equal to it at `rho`.
    """
    root = square_root(target)
    values, vectors = np.linalg.eigh(hermitian_part(root.conj().T @ rho @ root))
    roots = np.sqrt(values.clip(1e-16 * values[-1]))
    return np.asarray(from_spectrum(roots.sum() / roots, root @ vectors))


def entropy_tangent(rho: Complexes) -> Complexes:
    """Return -log₂ ρ, the gradient of the entropy.

    Args:
        rho: Of full rank, and of shape (d, d).

    Returns:
        The matrix. Its expectation in any state is at least that state's entropy (Klein's inequality), and
        equal to it at `rho`.
    """
    values, vectors = np.linalg.eigh(rho)
    return np.asarray(from_spectrum(-np.log2(values.clip(1e-300)), vectors))
