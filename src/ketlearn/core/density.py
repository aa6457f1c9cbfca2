"""Density matrices: the nearest one to a matrix, and the figures that describe one."""

from contextlib import suppress
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core import threads
from ketlearn.core.arrays import Complexes, Reals, as_complexes
from ketlearn.core.devices import Array, beside, fetch, identity, namespace, on_host
from ketlearn.core.eigen import Eigen
from ketlearn.core.errors import InputError
from ketlearn.core.jit import kernel
from ketlearn.core.krylov import thin_root
from ketlearn.core.limits import dims_of

# Published matrices are rounded to three or four decimals, and should still count as states.
_ROUNDING = 5e-3
_TILE = 96  # rows and columns that are transposed within the cache


@kernel
def simplex_shift(ascending: Reals) -> float:
    """Return the s for which max(ascending - s, 0) sums to one."""
    total, shift = -1.0, -np.inf
    for kept in range(1, len(ascending) + 1):
        total += ascending[-kept]
        shift = max(shift, total / kept)
    return shift


def from_spectrum(values: Reals, vectors: Array, floor: float = 0.0) -> Array:
    """Return the exactly Hermitian matrix with these eigenvalues on the columns `vectors`, plus floor I."""
    used = values != 0
    columns = vectors[:, beside(used, vectors)]
    matrix = hermitian_part(threads.product(columns * beside(values[used], vectors), columns.conj().T))
    return matrix + floor * identity(len(matrix), matrix) if floor else matrix


def hermitian_part(matrix: Array) -> Array:
    """Return (M + M†) / 2."""
    if len(matrix) <= 2 * _TILE or not on_host(matrix):
        return (matrix + matrix.conj().T) * 0.5
    out, tiles = np.empty_like(matrix), [slice(at, at + _TILE) for at in range(0, len(matrix), _TILE)]
    for rows, columns in product(tiles, repeat=2):
        out[rows, columns] = (matrix[rows, columns] + matrix[columns, rows].conj().T) * 0.5
    return out


def unpacked(mixed: Array) -> Array:
    """Return the Hermitian matrix whose real and imaginary parts add up to a real one."""
    half = mixed * (0.5 + 0.5j)
    return half + half.conj().T


def to_matrix(state: Complexes) -> Complexes:
    """Return the projector of a ket, and a matrix as it is."""
    return np.outer(state, state.conj()) if state.ndim == 1 else state


def spectrum(rho: Complexes) -> Reals:
    """Return the eigenvalues of a density matrix, largest first."""
    if (root := thin_root(rho)) is not None:
        return np.pad(np.linalg.eigvalsh(root.conj().T @ root)[::-1].clip(0), (0, len(rho) - root.shape[1]))
    return np.asarray(np.linalg.eigvalsh(rho)[::-1].clip(0))


def overlap(first: Array, second: Array) -> float:
    """Return tr(A B) for Hermitian matrices."""
    return float(namespace(first).vdot(first.ravel(), second.ravel()).real)


def trace(hermitian: Array) -> float:
    """Return the trace of a Hermitian matrix."""
    return float(hermitian.diagonal().real.sum())


def diagonal_in(vectors: Array, hermitian: Array) -> Reals:
    """Return <v|M|v> for each column v."""
    return fetch((vectors.conj() * threads.product(hermitian, vectors)).real.sum(axis=0))


def nearest_spectrum(hermitian: Complexes) -> tuple[Reals, Complexes]:
    """Return the ascending eigenvalues and the eigenvectors of the nearest density matrix."""
    values, vectors = np.linalg.eigh(hermitian)
    return onto_simplex(values), vectors


def onto_simplex(ascending: Reals) -> Reals:
    """Return the nearest probabilities."""
    values = ascending - ascending[-1]  # so that the unit sum is not lost in the rounding of huge entries
    return np.asarray(np.maximum(values - simplex_shift(values), 0))


def nearest(hermitian: Array) -> Array:
    """Return the nearest density matrix."""
    eigen = Eigen(hermitian)
    root = eigen.root(onto_simplex(eigen.values))
    return hermitian_part(root @ root.conj().T)


def project(matrix: ArrayLike) -> Complexes:
    """Return the density matrix nearest to a Hermitian matrix, in Frobenius norm.

    The eigenvectors stay. Each eigenvalue λ becomes max(λ − s, 0), with the one shift s that makes them sum
    to 1 (Yang et al. 2020, Theorem 4).

    Args:
        matrix: Hermitian, of shape (d, d).

    Returns:
        A positive matrix of unit trace, of shape (d, d).

    Raises:
        InputError: If the matrix is not square, or not Hermitian.

    >>> project([[2, 0], [0, 0]]).real
    array([[1., 0.],
           [0., 0.]])
    """
    return np.asarray(nearest(as_hermitian(matrix, "The matrix")))


def as_hermitian(matrix: ArrayLike, what: str) -> Complexes:
    """Return a square matrix that is Hermitian up to rounding, made exactly so."""
    array = as_complexes(matrix, what)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise InputError(f"{what} must be square, but has shape {array.shape}.")
    hermitian = np.ascontiguousarray(hermitian_part(array))
    if (array != hermitian).any() and np.abs(array - hermitian).max() > _ROUNDING * np.abs(array).max():
        raise InputError(f"{what} is not Hermitian. To use its Hermitian part, pass (M + M.conj().T) / 2.")
    return hermitian


def as_state(state: ArrayLike, what: str = "The state") -> Complexes:
    """Return a ket as a unit vector, or a density matrix with unit trace. Neither need be normalised."""
    array = as_complexes(state, what)
    if array.ndim == 1 or (array.ndim == 2 and 1 in array.shape):
        dims_of(array.size, what)
        if not array.any():
            raise InputError(f"{what} is a ket of zeros. Give at least one amplitude that is not zero.")
        ket = array.ravel() / np.abs(array).max()
        return np.asarray(ket / np.linalg.norm(ket))
    hermitian = as_hermitian(array, what)
    dims_of(len(hermitian), what)
    if (weight := trace(hermitian)) > 0:
        rho = np.asarray(hermitian * (1 / weight))
        if is_positive(rho, 1e-14):
            return rho
    values, vectors = np.linalg.eigh(hermitian)
    if values.sum() <= 0 or values[0] < -_ROUNDING * values.sum():
        raise InputError(
            f"{what} is not a density matrix: its eigenvalues run from {values[0]:.3g} to {values[-1]:.3g}. "
            "state.project gives the nearest one."
        )
    return np.asarray(from_spectrum(values.clip(0) / values.clip(0).sum(), vectors))


def is_positive(hermitian: Array, slack: Reals | float) -> bool:
    """Return whether no eigenvalue of a matrix, or of any in a stack, is below minus its slack."""
    if not on_host(hermitian):
        shifted = hermitian + slack * identity(len(hermitian), hermitian)
        return not namespace(shifted).linalg.cholesky_ex(shifted)[1]
    shifted = hermitian.copy()
    np.einsum("...ii->...i", shifted)[:] += slack
    try:
        np.linalg.cholesky(shifted)  # which is several times as quick as the eigenvalues
    except np.linalg.LinAlgError:
        return False
    return True


def as_density(state: ArrayLike, what: str = "The state") -> Complexes:
    """Return a ket or a density matrix as a density matrix."""
    return to_matrix(as_state(state, what))


def square_root(rho: Complexes) -> Complexes:
    """Return A with A A† = rho, and one column for each eigenvalue above rounding."""
    eigen = Eigen(rho)
    return np.asarray(eigen.root(eigen.values * (eigen.values > 1e-14 * eigen.values[-1])))


def _any_root(state: Complexes) -> Complexes:
    """Return some A with A A† = rho: for a state of full rank, one that needs no eigenvectors."""
    if state.ndim == 1:
        return state[:, None]
    with suppress(np.linalg.LinAlgError):
        root = np.asarray(np.linalg.cholesky(state), complex)
        if root.diagonal().real.min() > 1e-6:
            return root
    return square_root(state)


def _pair(first: ArrayLike, second: ArrayLike) -> tuple[Complexes, Complexes]:
    a, b = as_state(first), as_state(second)
    if len(a) != len(b):
        raise InputError(f"The states have dimensions {len(a)} and {len(b)}. Give states of the same sites.")
    return a, b


def fidelity(first: ArrayLike, second: ArrayLike) -> float:
    """Return the squared fidelity of two states, F = (tr |√ρ √σ|)² (Jozsa 1994).

    Args:
        first: ρ, as a ket of shape (d,) or a density matrix of shape (d, d). It need not be normalised.
        second: σ, likewise.

    Returns:
        F, from 0 to 1. For a ket ψ it is ⟨ψ|σ|ψ⟩.

    Raises:
        InputError: If either is no state, or their dimensions differ.

    >>> round(fidelity([1, 0], [1, 1]), 6)
    0.5
    """
    a, b = sorted(_pair(first, second), key=np.ndim)
    if a.ndim < b.ndim:
        return min(max(overlap(a, b @ a), 0.0), 1.0)
    return min(float(np.linalg.svdvals(_any_root(a).conj().T @ _any_root(b)).sum()) ** 2, 1.0)


def trace_distance(first: ArrayLike, second: ArrayLike) -> float:
    """Return the trace distance of two states, ½ tr |ρ − σ|.

    Args:
        first: ρ, as a ket of shape (d,) or a density matrix of shape (d, d). It need not be normalised.
        second: σ, likewise.

    Returns:
        The distance, from 0 to 1.

    Raises:
        InputError: If either is no state, or their dimensions differ.
    """
    a, b = map(to_matrix, _pair(first, second))
    return float(np.abs(np.linalg.eigvalsh(a - b)).sum() / 2)


def purity(state: ArrayLike) -> float:
    """Return the purity of a state, tr ρ².

    Args:
        state: A ket of shape (d,) or a density matrix of shape (d, d). It need not be normalised.

    Returns:
        The purity, from 1/d to 1.

    Raises:
        InputError: If it is no state.
    """
    rho = as_density(state)
    return min(overlap(rho, rho), 1.0)


def entropy(state: ArrayLike) -> float:
    """Return the von Neumann entropy of a state, −tr ρ log₂ ρ.

    Args:
        state: A ket of shape (d,) or a density matrix of shape (d, d). It need not be normalised.

    Returns:
        The entropy in bits, from 0 to log₂ d.

    Raises:
        InputError: If it is no state.

    >>> entropy([[0.5, 0], [0, 0.5]])
    1.0
    """
    return shannon(np.asarray(np.linalg.eigvalsh(as_density(state)), float))


def shannon(probabilities: Reals) -> float:
    """Return the entropy of a distribution in bits."""
    values = probabilities[probabilities > 0]
    return max(0.0, float(-values @ np.log2(values)))


def concurrence(state: ArrayLike) -> float:
    """Return the concurrence of two qubits, C = max(0, λ₁ − λ₂ − λ₃ − λ₄) (Wootters 1998).

    The λ are the descending square roots of the eigenvalues of ρ (Y ⊗ Y) ρ̄ (Y ⊗ Y), with ρ̄ the conjugate.

    Args:
        state: A ket of shape (4,) or a density matrix of shape (4, 4). It need not be normalised.

    Returns:
        C, from 0 to 1.

    Raises:
        InputError: If it is no state of two qubits.

    >>> round(concurrence([1, 0, 0, 1]), 6)
    1.0
    """
    rho = as_density(state)
    if len(rho) != 4:
        raise InputError(f"Concurrence needs two qubits, but this state has dimension {len(rho)}.")
    values = np.linalg.svd(spin_flip_overlaps(_any_root(rho)), compute_uv=False)
    return float(min(max(values[0] - values[1:].sum(), 0), 1))


def spin_flip_overlaps(root: Complexes) -> Complexes:
    """Return Aᵀ (Y ⊗ Y) A, whose singular values are Wootters' for the two-qubit state A A†."""
    return np.asarray(root.T @ (root[::-1] * np.array([[-1], [1], [1], [-1]])))
