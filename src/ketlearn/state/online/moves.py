"""Kernels that make the adversaries' effects."""

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.online.hermitian import reflect, tridiagonalise
from ketlearn.state.online.rules import add_vectors
from ketlearn.state.online.tridiagonal import diagonalise

# An eigenvalue below this is a rounded zero, whose eigenvector is noise.
TIE = 1e-9


@kernel
def random_effects(values: Reals, normals: Complexes, effects: Complexes) -> None:
    """Fill `effects`, all zeros so far, with each row of `values` on Haar-random eigenvectors.

    This is Stewart's method: the k-th reflection takes the k-th axis to a random direction among the first
    k. A row of `normals` holds those directions, of lengths 1 to d.
    """
    d = values.shape[1]
    reflectors = np.zeros((d + 1, d), np.complex128)
    for t in range(len(effects)):
        effect = effects[t]
        for i in range(d):
            effect[i, i] = values[t, i]
        for k in range(2, d + 1):
            first, square = k * (k - 1) // 2, 0.0
            for j in range(first, first + k):
                square += normals[t, j].real ** 2 + normals[t, j].imag ** 2
            last = normals[t, first + k - 1]
            norm, length = np.sqrt(square), np.sqrt(last.real**2 + last.imag**2)
            scale = 1 / np.sqrt(norm * (norm + length))
            for j in range(d):
                reflectors[k, j] = normals[t, first + j] * scale if j < k else 0j
            reflectors[k, k - 1] *= 1 + norm / length
            reflect(effect, reflectors, k)
        _fill_above(effect)


@kernel
def worst_effect(
    rho: Complexes, truth: Complexes, effect: Complexes, work: Complexes, bands: Reals, rotations: Reals
) -> float:
    """Fill `effect`, all zeros so far, with the projector on the positive eigenspace of `rho - truth`.

    It returns the effect's probability in `truth`. The other arrays are those of `adversary_workspace`.
    """
    d = len(rho)
    reflectors, matrix, bras = work[: d + 1], work[d + 1 : 2 * d + 1], work[2 * d + 1 :]
    for i in range(d):
        for j in range(d):
            matrix[i, j] = rho[i, j] - truth[i, j]
    tridiagonalise(matrix, reflectors, bands)
    count = diagonalise(bands, rotations)
    # Add up the positive eigenvectors or, if they are most, take the others from the identity.
    positive = 0
    for i in range(d):
        positive += bands[0, i] > TIE
    remove, chosen = 2 * positive > d, 0
    for i in range(d):
        effect[i, i] = 1.0 if remove else 0.0
        for j in range(d):
            matrix[i, j] = 0
        if (bands[0, i] > TIE) != remove:
            matrix[i, chosen // 2] = 1j if chosen % 2 else 1 + 0j
            chosen += 1
    add_vectors(effect, -1.0 if remove else 1.0, matrix, chosen, reflectors, bras, rotations, count)
    _fill_above(effect)
    probability = 0.0
    for i in range(d):
        for j in range(d):
            probability += effect[i, j].real * truth[i, j].real + effect[i, j].imag * truth[i, j].imag
    return probability


def adversary_workspace(d: int) -> tuple[Complexes, Reals, Reals]:
    """Return the arrays that `worst_effect` works in."""
    return np.empty((3 * d + 1, d), complex), np.empty((4, d)), np.empty((4 * d * (d + 16), 3))


@kernel
def _fill_above(matrix: Complexes) -> None:
    for i in range(len(matrix)):
        matrix[i, i] = matrix[i, i].real
        for j in range(i):
            matrix[j, i] = matrix[i, j].conjugate()
