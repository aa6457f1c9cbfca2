"""The observables that touch a curved figure at a state. Near that state, the figure is their expectation."""

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.core.density import from_spectrum, hermitian_part, spin_flip_overlaps, square_root


def concurrence_witness(rho: Complexes) -> Complexes:
    """Return W with tr(W sigma) at most the concurrence of every sigma, and equal at a full-rank `rho`.

    Where `rho` is separable, the trace is the negative number that the concurrence clips to zero.
    """
    root = square_root(rho)
    flips = spin_flip_overlaps(root)
    # Takagi's vectors, from a real problem: singular vectors would not do where two values are equal.
    values, real = np.linalg.eigh(np.block([[flips.real, flips.imag], [flips.imag, -flips.real]]))
    vectors = real[:4, 4:] - 1j * real[4:, 4:]
    return np.asarray(from_spectrum(values[4:] * [-1, -1, -1, 1], np.linalg.inv(root).conj().T @ vectors))


def fidelity_tangent(rho: Complexes, target: Complexes) -> Complexes:
    """Return O with tr(O sigma) at least the fidelity of every sigma to `target`, and equal at `rho`."""
    root = square_root(target)
    values, vectors = np.linalg.eigh(hermitian_part(root.conj().T @ rho @ root))
    roots = np.sqrt(values.clip(1e-16 * values[-1]))
    return np.asarray(from_spectrum(roots.sum() / roots, root @ vectors))


def entropy_tangent(rho: Complexes) -> Complexes:
    """Return -log2 rho, whose expectation is at least the entropy of every state, and equal at `rho`."""
    values, vectors = np.linalg.eigh(rho)
    return np.asarray(from_spectrum(-np.log2(values.clip(1e-300)), vectors))
