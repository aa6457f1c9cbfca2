"""The leading singular values and right singular vectors of a sparse matrix."""

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.checks import generator, whole
from ketlearn.core.threads import taken_from_blas
from ketlearn.recommend.settings import MAX_RANK, MAX_SAMPLES
from ketlearn.recommend.sparse import (
    Array,
    Sparse,
    as_sparse,
    gram_times,
    row_counts,
    times,
    with_values,
)

_DENSE_SIDE = 200  # up to which a dense eigensolve costs less than Lanczos' iteration


def exact_svd(matrix: Sparse, rank: int) -> tuple[Reals, Reals]:
    """Return up to `rank` non-zero singular values, largest first, and their vectors as columns."""
    if not matrix.data.any():
        return np.zeros(0), np.zeros((matrix.shape[1], 0))
    if min(matrix.shape) > max(_DENSE_SIDE, 2 * rank):
        values, vectors = _lanczos(matrix, rank)
        kept = np.count_nonzero(values > 1e-6 * values[0])
        return values[:kept], vectors[:, :kept]
    wide = matrix.shape[0] < matrix.shape[1]
    squares, vectors = eigenpairs((matrix @ matrix.T if wide else matrix.T @ matrix).toarray())
    values, vectors = np.sqrt(squares[:rank]), vectors[:, :rank]
    return values, matrix.T @ vectors / values if wide else vectors


@taken_from_blas()
def sketch_svd(
    matrix: object, rank: int, *, samples: int = 5000, passes: int = 1, seed: int | None = 0
) -> tuple[Reals, Reals]:
    """Estimate the leading singular values and right singular vectors of a matrix A.

    A block Ω of vectors starts from two steps of subspace iteration on rows of A that are drawn by squared
    norm (Frieze et al. 2004). Each pass over A but the last replaces it by an orthonormal basis of AᵀA Ω. The
    last gives Nyström's approximation (Halko et al. 2011),

        AᵀA ≈ Y (Ωᵀ Y)⁺ Yᵀ,    Y = AᵀA Ω,

    whose eigenpairs are the squared singular values and the vectors. The work is in single precision.

    Args:
        matrix: A, dense or sparse, of shape (rows, columns).
        rank: The most singular values wanted.
        samples: The number of rows to draw.
        passes: The number of products with AᵀA.
        seed: The seed of the draws.

    Returns:
        The k ≤ rank values, largest first, and the vectors, of shape (columns, k).

    Raises:
        InputError: If an entry is not finite, or a setting is past its limit.

    >>> sketch_svd([[3, 0], [0, 4], [0, 0]], rank=2)[0].round(4)
    array([4., 3.])
    """
    rank, rng = whole(rank, "The rank", most=MAX_RANK), generator(seed)
    samples, passes = whole(samples, "samples", most=MAX_SAMPLES), whole(passes, "passes", most=100)
    rows = as_sparse(matrix)
    scale = max(rows.data.max(initial=0), -rows.data.min(initial=0))
    if not scale:
        return exact_svd(rows, rank)
    rows = with_values(rows, np.divide(rows.data, scale, out=np.empty(rows.nnz, np.float32)))
    squares = with_values(rows, np.square(rows.data)).sum(axis=1).astype(float)
    drawn, repeats = np.unique(
        rng.choice(len(squares), samples, p=squares / squares.sum()), return_counts=True
    )
    sample = rows[drawn]
    sample.data *= np.repeat(np.sqrt(repeats / squares[drawn]), row_counts(sample))
    width = 32 * (1 + (rank + 8) // 32)
    block = _iterate(sample, rng.standard_normal((rows.shape[1], width), np.float32), 2)
    eigenvalues, vectors = _nystrom(rows, _iterate(rows, block, passes - 1), rank)
    return np.sqrt(eigenvalues) * scale, vectors.astype(float)


def subspace(matrix: Sparse, rank: int, passes: int, rng: np.random.Generator) -> tuple[Reals, Array]:
    """Estimate the leading eigenpairs of AᵀA by subspace iteration on A's shorter side (Halko et al. 2011).

    Returns:
        Up to `rank` eigenvalues, largest first, and their vectors, of shape (columns, rank).
    """
    wide = matrix.shape[0] < matrix.shape[1]
    tall = matrix.T.tocsr() if wide else matrix
    block = _iterate(tall, rng.random((tall.shape[1], rank), np.float32) - 0.5, passes - (not wide))
    return _factor_pairs(times(tall, block), rank) if wide else _nystrom(tall, block, rank)


def eigenpairs(gram: Array, floor: float = 1e-12) -> tuple[Reals, Reals]:
    """Return the eigenvalues above `floor` times the largest, in falling order, and their vectors."""
    values, vectors = np.linalg.eigh(gram.astype(float))
    keep = np.flatnonzero(values > floor * values.max(initial=0))[::-1]
    return values[keep], vectors[:, keep]


def _lanczos(matrix: Sparse, rank: int) -> tuple[Reals, Reals]:
    """Do as SciPy's `svds`, which cannot seed the random restarts that choose among tied singular values."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    wide = matrix.shape[0] < matrix.shape[1]
    tall, flat = (matrix.T, matrix) if wide else (matrix, matrix.T)
    side, rng = tall.shape[1], np.random.default_rng(0)
    gram = LinearOperator((side, side), lambda vector: flat @ (tall @ vector), dtype=matrix.dtype)
    basis = np.linalg.qr(eigsh(gram, rank, v0=rng.standard_normal(side), rng=rng)[1])[0]
    left, values, right = np.linalg.svd(tall @ basis, full_matrices=False)
    return values, left if wide else basis @ right.T


def _factor_pairs(factor: Array, rank: int) -> tuple[Reals, Array]:
    """Return the leading eigenpairs of factor @ factor.T."""
    values, vectors = eigenpairs(factor.T @ factor, 0)
    if len(values) < factor.shape[1] or values[-1:].sum() < 1e-5 * values[:1].sum():
        precise = factor.astype(float)  # single precision cannot resolve such a spread
        values, vectors = eigenpairs(precise.T @ precise)
    return values[:rank], factor @ (vectors / np.sqrt(values))[:, :rank].astype(factor.dtype)


def _iterate(matrix: Sparse, block: Array, passes: int) -> Array:
    """Replace a block Ω by an orthonormal basis of AᵀA Ω, so many times."""
    for _ in range(passes):
        block = _factor_pairs(gram_times(matrix, block), block.shape[1])[1]
    return block


def _nystrom(matrix: Sparse, block: Array, rank: int) -> tuple[Reals, Array]:
    """Return the leading eigenpairs of Y (Ωᵀ Y)⁺ Yᵀ, with Y = AᵀA Ω and Ω the block."""
    image = gram_times(matrix, block)
    values, vectors = eigenpairs(block.T @ image, 1e-6)
    return _factor_pairs(image @ (vectors / np.sqrt(values)).astype(image.dtype), rank)
