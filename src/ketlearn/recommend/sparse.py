"""Sparse matrices: their checks, their saved form, and their products with blocks of vectors."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers, as_reals
from ketlearn.core.errors import InputError
from ketlearn.core.jit import kernel

Sparse: TypeAlias = Any  # a SciPy CSR array. Its stored zeros are entries.
Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = Mapping[str, Array]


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
    return np.asarray(np.diff(matrix.indptr))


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


def parts(matrix: Sparse) -> tuple[Array, Array, Array]:
    """Return a matrix as kernels take it. Unsigned indices spare them the test for a negative one."""
    starts, columns = (
        a.astype(np.int32, copy=False).view(np.uint32) for a in (matrix.indptr, matrix.indices)
    )
    return starts, columns, matrix.data


def times(matrix: Sparse, block: Array) -> Array:
    """Return matrix @ block, in the matrix's precision."""
    if matrix.shape[1] != len(block):
        raise ValueError(f"cannot multiply {matrix.shape} by {block.shape}")
    if block.shape[1] < 8:
        return np.asarray(matrix @ block.astype(matrix.dtype, copy=False))
    out = np.empty((matrix.shape[0], block.shape[1]), matrix.dtype)
    _times(*parts(matrix), np.ascontiguousarray(block, matrix.dtype), out)
    return out


def gram_times(matrix: Sparse, block: Array) -> Array:
    """Return matrix.T @ matrix @ block in the matrix's precision, reading the matrix once."""
    block = np.ascontiguousarray(block, matrix.dtype)
    if block.shape[1] < 8:
        return np.asarray(matrix.T @ (matrix @ block))
    out = np.zeros_like(block)
    _gram_times(*parts(matrix), block, np.empty_like(block[:1]), out)
    return out


def spread(rows: Sparse, matrix: Sparse) -> Array:
    """Return (pattern(rows) @ matrix).T as a dense array, where the pattern has 1 for each entry."""
    out = np.zeros((matrix.shape[1], rows.shape[0]), matrix.dtype)
    _spread(*parts(rows)[:2], *parts(matrix), np.zeros(len(out), out.dtype), out)
    return out


def group(keys: Integers, size: int, labels: Array, values: Array) -> tuple[Integers, Integers, Array, Array]:
    """Sort int32 labels and their values stably by keys below `size`.

    Return the distinct keys, where each starts and the last ends, and the labels and values.
    """
    if 8 * len(keys) < size or len(keys) < 1000:
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1, append=size))
        return keys[order[starts[:-1]]].astype(np.int64), starts, labels[order], values[order]
    counts = np.bincount(keys, minlength=size)
    distinct, starts = np.flatnonzero(counts), counts.cumsum() - counts
    out = np.empty(len(keys), np.int32), np.empty(len(keys), values.dtype)
    ends = np.r_[starts[distinct], len(keys)]
    keys, labels, values = (np.require(a, requirements=["C", "W"]) for a in (keys, labels, values))
    _deal(keys, labels, values, starts, *out)
    return distinct, ends, *out


@kernel
def _deal(
    keys: Integers, labels: Array, values: Array, places: Integers, new_labels: Array, new_values: Array
) -> None:
    for entry, key in enumerate(keys):
        new_labels[places[key]], new_values[places[key]] = labels[entry], values[entry]
        places[key] += 1


@kernel
def _set_row(start: int, end: int, columns: Array, values: Array, block: Array, out: Array, row: int) -> None:
    for k in range(block.shape[1]):
        out[row, k] = 0
    # Four entries at a time, so that the sum is stored a quarter as often.
    at, end = np.int64(start), np.int64(end)  # type: ignore[assignment]
    while at + 4 <= end:
        a, b, c, d = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
        p, q, r, s = values[at], values[at + 1], values[at + 2], values[at + 3]
        for k in range(block.shape[1]):
            out[row, k] += p * block[a, k] + q * block[b, k] + r * block[c, k] + s * block[d, k]
        at += 4
    for rest in range(at, end):
        a, p = columns[rest], values[rest]
        for k in range(block.shape[1]):
            out[row, k] += p * block[a, k]


@kernel
def _times(starts: Array, columns: Array, values: Array, block: Array, out: Array) -> None:
    for row in range(len(out)):
        _set_row(starts[row], starts[row + 1], columns, values, block, out, row)


@kernel
def _gram_times(starts: Array, columns: Array, values: Array, block: Array, inner: Array, out: Array) -> None:
    for row in range(len(starts) - 1):
        _set_row(starts[row], starts[row + 1], columns, values, block, inner, row - row)
        for at in range(starts[row], starts[row + 1]):
            column, value = columns[at], values[at]
            for k in range(block.shape[1]):
                out[column, k] += value * inner[0, k]


@kernel
def _spread(
    row_starts: Array,
    row_columns: Array,
    starts: Array,
    columns: Array,
    values: Array,
    sums: Array,
    out: Array,
) -> None:
    for row in range(len(row_starts) - 1):
        work = 0
        for entry in range(row_starts[row], row_starts[row + 1]):
            work += np.int64(starts[row_columns[entry] + 1] - starts[row_columns[entry]])  # type: ignore[assignment]
        busy = work > 2 * len(sums)  # then it pays to add up where the sums lie side by side
        target = sums[:] if busy else out[:, row]
        for entry in range(row_starts[row], row_starts[row + 1]):
            source = row_columns[entry]
            for at in range(starts[source], starts[source + 1]):
                target[columns[at]] += values[at]
        for column in range(len(sums) if busy else 0):
            out[column, row], sums[column] = sums[column], 0
