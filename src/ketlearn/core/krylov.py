"""Large Hermitian matrices with no eigensolve: known only by their products, or of a low rank."""

import math
from collections.abc import Callable

import numpy as np

from ketlearn.core.arrays import Complexes, Reals

Product = Callable[[Complexes], Complexes]  # of the matrix with some columns

_RISK = 1e-6  # that a random start misses the top eigenvalue
_ROUNDING = 1e-13  # of the trace


def steps_for(dimension: int, error: float) -> int:
    """Return the steps after which `top_eigenvalue` is short by a larger share only once in a million runs.

    That chance is at most 1.648 √n exp(-√ε (2k - 1)) after k steps, for any positive real matrix of size n
    (Kuczyński and Woźniakowski 1992). A complex matrix counts as a real one of twice its size.
    """
    return math.ceil((math.log(1.648 * math.sqrt(2 * dimension) / _RISK) / math.sqrt(error) + 1) / 2)


def top_eigenvalue(product: Product, dimension: int, steps: int) -> float:
    """Return the largest eigenvalue from below, by the recurrence of Lanczos 1950 from a random start."""
    from scipy.linalg import eigvalsh_tridiagonal

    vector = np.random.default_rng(0).normal(size=(dimension, 2)).view(complex)
    vector /= np.linalg.norm(vector)
    diagonal: list[float] = []
    before, off = 0 * vector, [0.0]
    while len(diagonal) < steps and (not diagonal or off[-1] > 1e-12):
        image = product(vector) - off[-1] * before
        diagonal.append(np.vdot(vector, image).real)
        image -= diagonal[-1] * vector
        off.append(float(np.linalg.norm(image)))
        before, vector = vector, image / (off[-1] or 1)
    return float(eigvalsh_tridiagonal(diagonal, off[1:-1])[-1])


def ritz_pairs(product: Product, start: Complexes, steps: int) -> tuple[Reals, Complexes]:
    """Return the ascending eigenvalues and the eigenvectors within the block Krylov space of some columns.

    Those at the ends of the spectrum, and the weights of the columns on them, converge first.
    """
    size = start.shape[1] * steps
    basis, images = np.empty((2, size, len(start)), complex)
    block, held = start.T / np.linalg.norm(start, axis=0)[:, None], 0
    for _ in range(steps):
        for _ in range(2):  # once does not make them orthogonal
            block = block - (block.conj() @ basis[:held].T).conj() @ basis[:held]
            _, sizes, block = np.linalg.svd(block, full_matrices=False)
            block = block[sizes > 1e-9]
        if not len(block):
            break
        basis[held : held + len(block)] = block
        images[held : held + len(block)] = block = product(block.T).T
        held += len(block)
    values, vectors = np.linalg.eigh(basis[:held].conj() @ images[:held].T)
    return values, basis[:held].T @ vectors


def thin_root(positive: Complexes) -> Complexes | None:
    """Return A with A A† equal to a large positive matrix, if under d / 8 columns are enough, or else None.

    It is Cholesky's factorisation with pivoting, which reads only as many rows as there are columns.
    """
    if len(positive) < 512:
        return None
    rest = positive.diagonal().real.copy()
    rows, least = np.empty((len(rest) // 8, len(rest)), complex), _ROUNDING * rest.sum()
    for rank, row in enumerate(rows):
        if rest[pivot := rest.argmax()] <= least:
            return rows[:rank].conj().T
        row[:] = (positive[pivot] - rows[:rank, pivot].conj() @ rows[:rank]) / math.sqrt(rest[pivot])
        rest -= row.real**2 + row.imag**2
    return None
