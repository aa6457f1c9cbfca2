"""Sparse matrices: their checks, their saved form, and their products with blocks of vectors."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers, as_reals
from ketlearn.core.errors import InputError
from ketlearn.core.jit import kernel
from ketlearn.recommend.shares import in_shares

Sparse: TypeAlias = Any  # a SciPy CSR array. Its stored zeros are entries.
Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = Mapping[str, Array]
Parts: TypeAlias = tuple[Array, Array, Array]
_FOUR = np.uint64(4)


def as_sparse(matrix: object, what: str = "The matrix") -> Sparse:
    """Return a dense or sparse matrix of finite numbers as CSR, with no entry stored twice."""
    given: Any = matrix if sp.issparse(matrix) else as_reals(matrix, what)
    if given.ndim != 2 or 0 in given.shape:
        raise InputError(f"{what} must have rows and columns, but its shape is {given.shape}.")
    rows = given.tocsr() if sp.issparse(given) else sp.csr_array(given)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return with_values(rows, as_reals(rows.data, f"{what}'s stored values"))


def build(values: Array, columns: Array, starts: Array, width: int) -> Sparse:
    """Return the matrix whose row i has the entries from starts[i] to starts[i + 1]."""
    indices = columns.astype(np.int32, copy=False), starts.astype(np.int32, copy=False)
    return sp.csr_array((values, *indices), shape=(len(starts) - 1, width))


def with_values(matrix: Sparse, values: Array) -> Sparse:
    """Return other values in the places of a matrix's entries."""
    return build(values, matrix.indices, matrix.indptr, matrix.shape[1])


def entries(matrix: Sparse, keep: NDArray[np.bool_]) -> Sparse:
    """Return the matrix of some of the entries."""
    starts = np.r_[0, np.cumsum(keep)][matrix.indptr]
    return build(matrix.data[keep], matrix.indices[keep], starts, matrix.shape[1])


def row_counts(matrix: Sparse) -> Array:
    """Return the number of entries in each row."""
    return np.asarray(matrix.indptr[1:] - matrix.indptr[:-1])


def column_counts(matrix: Sparse) -> Array:
    """Return the number of entries in each column."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def row_of_entries(matrix: Sparse) -> Array:
    """Return the row of each entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), row_counts(matrix))


def packed(name: str, matrix: Sparse) -> dict[str, Array]:
    """Return a matrix as the named arrays of an archive."""
    parts = {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}
    return {f"{name}.{part}": array for part, array in parts.items()} | {
        f"{name}.shape": np.array(matrix.shape)
    }


def unpacked(name: str, arrays: Arrays) -> Sparse:
    """Return the matrix that `packed` stored, checked, because kernels trust its indices."""
    values, columns, starts, shape = (arrays[f"{name}.{p}"] for p in ("values", "columns", "starts", "shape"))
    matrix = build(values, columns, starts, int(shape[1]))
    matrix.check_format()
    return matrix


def row_slice(rows: Sparse, part: slice) -> Sparse:
    """Return rows[part], without a copy if that is all of them."""
    return rows if not part.start and part.stop >= rows.shape[0] else rows[part]


def parts(matrix: Sparse) -> Parts:
    """Return a matrix as kernels take it. Unsigned indices spare them the test for a negative one."""
    starts, columns = np.asarray(matrix.indptr, np.int32), np.asarray(matrix.indices, np.int32)
    return starts.view(np.uint32), columns.view(np.uint32), matrix.data


def single_parts(matrix: Sparse) -> Parts:
    """Do as `parts` does, in single precision."""
    starts, columns, values = parts(matrix)
    return starts, columns, np.asarray(values, np.float32)


def times(matrix: Sparse, block: Array) -> Array:
    """Return matrix @ block, in the matrix's precision."""
    block = np.ascontiguousarray(block, matrix.data.dtype)
    shares = in_shares(
        lambda rows: row_slice(matrix, rows) @ block, matrix.indptr, matrix.nnz * block.shape[1]
    )
    return np.concatenate(shares) if len(shares) > 1 else np.asarray(shares[0])


def gram_times(matrix: Sparse, block: Array) -> Array:
    """Return matrix.T @ matrix @ block, in the matrix's precision."""
    block = np.ascontiguousarray(block, matrix.dtype)

    def product(rows: slice) -> Array:
        return np.asarray((share := row_slice(matrix, rows)).T @ (share @ block))

    most = min(matrix.nnz // (16 * len(block)), 4)  # each share has sums, to be small beside its entries
    return reduce(np.add, in_shares(product, matrix.indptr, matrix.nnz * block.shape[1], most))


def as_chain(chain: Sequence[Sparse], places: Array | None = None) -> tuple[Parts, Parts]:
    """Return up to two matrices as `add_paths` takes them, with the last one's columns moved to `places`."""
    links = list(map(single_parts, chain))
    if links and places is not None:
        starts, columns, values = links[-1]
        links[-1] = starts, places[columns], values
    none = np.zeros(1, np.uint32), np.zeros(0, np.uint32), np.zeros(0, np.float32)
    first, second, *_ = *links, none, none
    return first, second


def spread(rows: Sparse, *chain: Sparse) -> Array:
    """Return rows @ first, or rows @ first @ second, as a dense array."""
    out = np.zeros((rows.shape[0], chain[-1].shape[1]), np.float32)
    first, second = as_chain(chain)
    _spread(single_parts(rows), first, second, np.zeros(len(second[0]) - 1, np.float32), out)
    return out


def sort_stably(keys: Integers) -> tuple[Integers, Integers]:
    """Return the stable order of keys from 0 up, and the keys in that order."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = np.argsort(keys, kind="stable")
        return order, keys[order]
    both = keys << bits  # NumPy sorts values many times faster than it finds their order
    both |= np.arange(len(keys))
    both.sort()
    return both & ((1 << bits) - 1), np.right_shift(both, bits, out=both)


@kernel
def add_paths(given: Parts, row: int, first: Parts, second: Parts, middle: Array, sums: Array) -> None:
    """Add a row of given @ first @ second to the sums, or of given @ first if `second` has no rows.

    `middle` has a zero for each row of `second`, and is left so.
    """
    starts, columns, values = first
    next_starts, next_columns, next_values = second
    rows, weights = given[1][given[0][row] : given[0][row + 1]], given[2][given[0][row] :]
    target = middle if len(middle) else sums
    for entry in range(len(rows) if len(columns) else 0):
        weight = weights[entry]
        for at in range(starts[rows[entry]], starts[rows[entry] + 1]):
            target[columns[at]] += weight * values[at]
    for entry in range(len(rows) if len(middle) else 0):
        for via in range(starts[rows[entry]], starts[rows[entry] + 1]):
            weight = middle[columns[via]]
            if weight != 0:
                middle[columns[via]] = 0
                place, end = np.uint64(next_starts[columns[via]]), np.uint64(next_starts[columns[via] + 1])
                while place + _FOUR <= end:  # the compiler does not unroll it
                    for k in range(_FOUR):
                        sums[next_columns[place + np.uint64(k)]] += weight * next_values[place + np.uint64(k)]
                    place += _FOUR
                for k in range(place, end):
                    sums[next_columns[k]] += weight * next_values[k]


@kernel
def _spread(rows: Parts, first: Parts, second: Parts, middle: Array, out: Array) -> None:
    for row in range(len(out)):
        add_paths(rows, row, first, second, middle, out[row])
