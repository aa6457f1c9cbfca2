"""The state that each learner predicts, as a function of a Hermitian matrix."""

from typing import TypeAlias

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import simplex_shift
from ketlearn.core.jit import kernel
from ketlearn.state.online.hermitian import add_rank_two, complete, reflect, reflect_rows, tridiagonalise
from ketlearn.state.online.pairs import load, store, twice
from ketlearn.state.online.tridiagonal import (
    POLES,
    diagonalise,
    exponential,
    is_definite,
    norm_bound,
    rotate_back,
    top_vector,
)

# Arrays to work in, made once for many rounds: reflectors, bands, bras, resolvents and rotations.
Workspace: TypeAlias = tuple[Complexes, Reals, Complexes, Complexes, Reals]

# Past this norm, rounding would swamp an exponential that is already a projector.
_COLDEST = 1e9


@kernel
def new_workspace(n: int) -> Workspace:
    # QL takes about n² rotations, and the memory of those it does not take is never touched.
    return (
        np.empty((n + 1, n), np.complex128),
        np.empty((4, n), np.float64),
        np.empty((n, n), np.complex128),
        np.empty((2 * n + 2, len(POLES)), np.complex128),
        np.empty((4 * n * (n + 16), 3), np.float64),
    )


@kernel
def add_vectors(
    total: Complexes,
    sign: float,
    columns: Complexes,
    chosen: int,
    reflectors: Complexes,
    bras: Complexes,
    rotations: Reals,
    count: int,
) -> None:
    """Add sign |v><v| for `chosen` real vectors, two to a column, in the eigenbasis of `diagonalise`."""
    n, width = len(total), (chosen + 1) // 2
    rotate_back(rotations, count, columns, width)
    for j in range(width):
        for i in range(n):
            bras[2 * j, i] = reflectors[n, i] * columns[i, j].real
            bras[2 * j + 1, i] = reflectors[n, i] * columns[i, j].imag
    for i in range(1, n):
        reflect_rows(bras, 0, 2 * width, reflectors, i)
    for j in range(width):
        add_rank_two(total, n, bras, 2 * j, sign, 0j, sign)


@kernel
def nearest_state(matrix: Complexes, rho: Complexes, workspace: Workspace) -> None:
    """Replace `rho`, a Hermitian matrix of unit trace, by the nearest state. `matrix` starts as its copy."""
    reflectors, bands, bras, _, rotations = workspace
    n = len(rho)
    tridiagonalise(matrix, reflectors, bands)
    if not is_definite(bands):
        count = diagonalise(bands, rotations)
        for i in range(n):
            j = i
            while j and bands[3, j - 1] > bands[0, i]:
                bands[3, j] = bands[3, j - 1]
                j -= 1
            bands[3, j] = bands[0, i]
        top, spread = bands[3, n - 1], bands[3, n - 1] - bands[3, 0]
        for i in range(n):
            bands[0, i] -= top  # so that the unit trace is not lost in the rounding of huge values
            bands[3, i] -= top
        shift = simplex_shift(bands[3])
        # Add up the eigenvectors that stay or, if they are most, remove the others from the matrix.
        remove = bands[3, n // 2 - 1] > shift and spread < 4
        for i in range(n):
            for j in range(0, n, 2):
                store(matrix, i, j, twice(0.0))
                if not remove:
                    store(rho, i, j, twice(0.0))
            if remove:
                rho[i, i] -= top + shift
        # The eigenvectors of T are real, so a complex column carries two.
        chosen = 0
        for i in range(n):
            weight = shift - bands[0, i] if remove else bands[0, i] - shift
            if weight > 0:
                matrix[i, chosen // 2] = np.sqrt(weight) * (1j if chosen % 2 else 1 + 0j)
                chosen += 1
        add_vectors(rho, 1.0, matrix, chosen, reflectors, bras, rotations, count)
    complete(rho, rho)


@kernel
def gibbs_state(matrix: Complexes, rho: Complexes, workspace: Workspace) -> None:
    """Set `rho` to exp(matrix) over its trace, overwriting `matrix`."""
    reflectors, bands, _, resolvents, _ = workspace
    n = len(rho)
    tridiagonalise(matrix, reflectors, bands)
    bound = norm_bound(bands)
    if bound > _COLDEST:
        for i in range(n):
            bands[0, i] *= _COLDEST / bound
            bands[1, i] *= _COLDEST / bound
    exponential(bands, matrix, resolvents)
    for i in range(n):
        for j in range(0, i + 1, 2):
            store(matrix, i, j, load(matrix, i, j) * load(reflectors, n, j) * reflectors[n, i].conjugate())
    for i in range(1, n):
        reflect(matrix, reflectors, i)
        reflect_rows(matrix, i + i % 2, n, reflectors, i)
    complete(matrix, rho)


@kernel
def top_state(matrix: Complexes, rho: Complexes, workspace: Workspace) -> None:
    """Set `rho` to the projector on the top eigenvector of `matrix`, overwriting `matrix`."""
    reflectors, bands, bras, _, _ = workspace
    n = len(rho)
    tridiagonalise(matrix, reflectors, bands)
    top_vector(bands)
    for i in range(n):
        bras[0, i], bras[1, i] = reflectors[n, i] * bands[3, i], 0
    for i in range(1, n):
        reflect_rows(bras, 0, 2, reflectors, i)
    for i in range(n):
        for j in range(0, i + 1, 2):
            store(matrix, i, j, load(bras, 0, j) * bras[0, i].conjugate())
    complete(matrix, rho)
