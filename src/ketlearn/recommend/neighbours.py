"""The item-item matrix A^T A, kept for the closest pairs of items."""

import numpy as np

from ketlearn.core.jit import kernel
from ketlearn.recommend.shares import in_shares
from ketlearn.recommend.sparse import (
    Array,
    Parts,
    Sparse,
    build,
    column_counts,
    entries,
    parts,
    row_counts,
    row_of_entries,
)

_PAIRS_PER_ENTRY, _FREE_PAIRS = 40, 2 * 10**7  # the budget of products


def closest_pairs(matrix: Sparse, factor: Array, width: int) -> tuple[Sparse, Array]:
    """Keep G = AᵀA at the closest other items j of each item i, which have the largest G_ij / G_jj^0.35.

    Where users have so many items that all pairs would cost too much, only popular items are neighbours.

    Args:
        matrix: A, of shape (users, items), with positive entries.
        factor: F, of shape (items, rank).
        width: The most neighbours of an item.

    Returns:
        G at those pairs, as a CSR array of shape (items, items), and F Fᵀ at each of its stored entries.
    """
    size = matrix.shape[1]
    order = np.argsort(-column_counts(matrix), kind="stable")
    costs = np.bincount(matrix.indices, row_counts(matrix)[row_of_entries(matrix)], size)[order].cumsum()
    head = np.zeros(size, bool)
    head[
        order[: max(width, int(np.searchsorted(costs, _FREE_PAIRS + _PAIRS_PER_ENTRY * matrix.nnz, "right")))]
    ] = True
    targets = matrix if head.all() else entries(matrix, head[matrix.indices])
    sources = matrix.T.tocsr()
    # Between the cosine, which favours chance meetings of rare items, and the count, which favours hits.
    closeness = (
        np.maximum(np.bincount(matrix.indices, matrix.data**2, size), 1e-9).astype(np.float32) ** -0.35
    )
    work = np.bincount(matrix.indices, row_counts(targets)[row_of_entries(matrix)], size)

    def share(items: slice) -> tuple[Array, Array, Array]:
        most = int(np.minimum(work[items], width).sum())
        out = (
            np.empty(items.stop - items.start, np.int64),
            np.empty(most, np.int32),
            np.empty((2, most), np.float32),
        )
        scratch = np.zeros(size, np.float32), np.empty(size + 1, np.uint32), np.empty(size, np.float32)
        _closest(items.start, parts(sources), parts(targets), work, closeness, factor, width, scratch, out)
        return out[0], out[1][: out[0].sum()], out[2][:, : out[0].sum()]

    shares = in_shares(share, np.r_[0, work.cumsum()], 8 * work.sum())
    counts, columns, values = (np.concatenate(part, axis=-1) for part in zip(*shares, strict=True))
    return build(values[0], columns, np.r_[0, counts.cumsum()], size), values[1]


@kernel
def _closest(
    first: int,
    sources: Parts,
    targets: Parts,
    work: Array,
    closeness: Array,
    factor: Array,
    width: int,
    scratch: Parts,
    out: Parts,
) -> None:
    (item_starts, users, by_item), (user_starts, items, by_user) = sources, targets
    (sums, touched, keys), (counts, columns, values) = scratch, out
    filled = 0
    for item in range(first, first + len(counts)):
        found, busy = 0, work[item] > len(sums)  # then it pays to look afterwards for those that were touched
        for entry in range(item_starts[item], item_starts[item + 1]):
            user, weight = users[entry], by_item[entry]
            if busy:
                for at in range(user_starts[user], user_starts[user + 1]):
                    sums[items[at]] += weight * by_user[at]
                continue
            for at in range(user_starts[user], user_starts[user + 1]):
                other = items[at]
                touched[found] = other  # kept only if it is new: a branch here would be mispredicted
                found += sums[other] == 0
                sums[other] += weight * by_user[at]
        for other in range(len(sums) if busy else 0):
            touched[found] = other
            found += sums[other] != 0
        sums[item] = 0
        for place in range(found):
            keys[place] = sums[touched[place]] * closeness[touched[place]]
        cut, last = _cut(keys, found, width), filled + width
        for place in range(found):
            other = touched[place]
            if keys[place] > cut and filled < last:
                explained = np.float32(0)
                for k in range(factor.shape[1]):
                    explained += factor[item, k] * factor[other, k]
                columns[filled], values[0, filled], values[1, filled] = other, sums[other], explained
                filled += 1
            sums[other] = 0
        counts[item - first] = filled - (last - width)


@kernel
def _cut(keys: Array, found: int, width: int) -> np.float32:
    """Bisect for a level that at most `width` keys exceed, and not many fewer."""
    low, high = np.float32(0), np.float32(0)
    for place in range(found if found > width else 0):
        high = max(high, keys[place])
    for _ in range(16 if high else 0):
        middle, above = (low + high) * np.float32(0.5), np.int32(0)
        for place in range(found):
            above = np.int32(above + (keys[place] > middle))
        low, high = (middle, high) if above > width else (low, middle)
        if 0.9 * width <= above <= width:
            break
    return high
