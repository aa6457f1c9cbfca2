"""Ratings held out from a fit, and how well a ranking finds them."""

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.recommend.sparse import Array, Sparse, row_counts, row_of_entries, sort_stably


def last_of_each_row(matrix: Sparse, order: Integers, counts: Array) -> Array:
    """Mark counts[row] entries of each row: those that come last in `order`."""
    rows = row_of_entries(matrix)
    by_row = order[sort_stably(rows[order].astype(np.int64))[0]]
    held = np.zeros(matrix.nnz, bool)
    held[by_row] = np.arange(matrix.nnz) >= (matrix.indptr[1:] - counts)[rows]
    return held


def hits(items: Integers, wanted: Sparse) -> Array:
    """Say whether items[row, place] is an entry of that row of `wanted`, whose columns are sorted."""
    return holds(wanted, np.arange(len(items))[:, None], items)


def holds(matrix: Sparse, rows: Array, columns: Array) -> Array:
    """Say whether a matrix with sorted columns stores these places, which may lie outside it."""
    width = np.int64(matrix.shape[1])
    keys = np.r_[row_of_entries(matrix) * width + matrix.indices, np.iinfo(np.int64).max]
    asked = rows * width + columns
    return np.asarray((keys[np.searchsorted(keys, asked)] == asked) & (columns >= 0) & (columns < width))


def ndcg(found: Array, wanted: Sparse) -> Reals:
    """Return each row's discounted gain over the best possible (Järvelin and Kekäläinen 2002), as in `Score`.

    Args:
        found: The `hits` of a ranking, of shape (users, n).
        wanted: The liked items, as a CSR array of shape (users, items) with no empty row.
    """
    gains = 1 / np.log2(np.arange(found.shape[1]) + 2)
    return np.asarray(found @ gains / gains.cumsum()[np.minimum(row_counts(wanted), len(gains)) - 1])
