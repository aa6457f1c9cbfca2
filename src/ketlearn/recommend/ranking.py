"""The best unseen items of many users, without scoring those that cannot be among them."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.core.jit import kernel
from ketlearn.recommend.sparse import Array, Arrays, Sparse, build, row_of_entries, times

BLOCK = 64  # users scored side by side
_FIRST_ITEMS = 256


class Scorer(ABC):
    """Scores every item for rows of ratings, as right @ profiles(rows).T + direct(rows).

    It holds nothing about a user, so that new ratings count at once.
    """

    right: Array  # (items, factors)
    least_amplitude = -np.inf

    @abstractmethod
    def profiles(self, rows: Sparse) -> Array:
        """Return the factors of each row."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """Return what an archive must hold."""

    def direct(self, rows: Sparse) -> Array:
        """Return the part of scores[item, row] that is not of low rank, as a new array."""
        return np.zeros((len(self.right), rows.shape[0]), np.float32)

    def scores(self, rows: Sparse) -> Array:
        """Return scores[item, row]."""
        return np.asarray(self.right @ self.profiles(rows).T + self.direct(rows))

    def draw(self, row: Sparse, size: int, allowed: Array, rng: np.random.Generator) -> Integers:
        """Draw allowed items by squared score, or none if they all score zero."""
        squares = np.square(np.maximum(self.scores(row)[:, 0], self.least_amplitude), dtype=float)
        weights = squares * allowed
        if weights.sum() <= 1e-12 * squares.sum():
            return np.zeros(0, np.int64)
        return rng.choice(len(weights), size, p=weights / weights.sum())

    def best(self, rows: Sparse, n: int) -> tuple[Integers, Array]:
        """Return each row's n best unseen items, padded with -1, and their scores."""
        items = np.full((rows.shape[0], n), -1)
        scores = np.full(items.shape, -np.inf, np.float32)
        for start in range(0, len(items) if n else 0, BLOCK):
            end = start + BLOCK
            self._fill(row_slice(rows, start, end), items[start:end], scores[start:end])
        order = np.lexsort((items, -scores))
        return np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)

    @cached_property
    def _sorted(self) -> tuple[Integers, Array, Array]:
        """The items with the longest factors first, which tend to be the best; the factors; their squares."""
        squares = np.square(self.right, dtype=np.float32)
        order = np.argsort(-squares.sum(1), kind="stable")
        return order, self.right[order].astype(np.float32), squares[order]

    def _fill(self, rows: Sparse, items: Integers, scores: Array) -> None:
        order, right, squares = self._sorted
        profiles = self.profiles(rows).astype(np.float32, copy=False)
        direct = np.ascontiguousarray(self.direct(rows), np.float32)
        direct[rows.indices, row_of_entries(rows)] = -np.inf
        floors = scores[:, 0].copy()
        start, end = 0, _FIRST_ITEMS if len(items) >= 8 else len(order)
        _offer(order[:end], right[:end] @ profiles.T, direct, floors, items, scores)
        # Cauchy-Schwarz bounds the other scores, and more tightly with each factor in its typical unit.
        units = np.square(profiles).mean(0) + np.float32(1e-30)
        reach = np.sqrt((np.square(profiles) / units).sum(1)) * np.float32(1.0001)
        while end < len(order):
            start, end = end, 4 * end
            lengths = np.sqrt(squares[start:end] @ units)
            kept = start + np.flatnonzero(_may_enter(order[start:end], lengths, reach, direct, floors))
            _offer(order[kept], right[kept] @ profiles.T, direct, floors, items, scores)


class Projection(Scorer):
    """Scores a row x as x V V^T."""

    def __init__(self, vectors: Array) -> None:
        self.right = np.ascontiguousarray(vectors, float)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Projection":
        return cls(arrays["vectors"])

    def arrays(self) -> Arrays:
        return {"vectors": self.right}

    def profiles(self, rows: Sparse) -> Array:
        return times(rows, self.right)


class Popularity(Scorer):
    """Scores an item the same for everyone."""

    def __init__(self, scores: Array) -> None:
        self.right = scores[:, None].astype(float)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Popularity":
        return cls(arrays["scores"])

    def arrays(self) -> Arrays:
        return {"scores": self.right[:, 0]}

    def profiles(self, rows: Sparse) -> Array:
        return np.ones((rows.shape[0], 1))


def row_slice(rows: Sparse, start: int, end: int) -> Sparse:
    """Return rows[start:end], faster than SciPy does."""
    if not start and end >= rows.shape[0]:
        return rows
    starts = rows.indptr[start : end + 1]
    part = slice(starts[0], starts[-1])
    return build(rows.data[part], rows.indices[part], starts - starts[0], rows.shape[1])


@kernel
def _may_enter(offered: Integers, lengths: Array, reach: Array, direct: Array, floors: Array) -> Array:
    hopes = np.empty(len(offered), np.int32)
    for place in range(len(offered)):
        item, length, count = offered[place], lengths[place], np.int32(0)
        for user in range(len(floors)):
            count = np.int32(count + (direct[item, user] + length * reach[user] > floors[user]))
        hopes[place] = count
    return hopes


@kernel
def _offer(
    offered: Integers, low_rank: Array, direct: Array, floors: Array, items: Integers, scores: Array
) -> None:
    """Keep each user's best in a heap whose root is the worst of them, and the root's score in `floors`."""
    n = items.shape[1]
    for place in range(len(offered)):
        item, count = offered[place], np.int32(0)
        for user in range(len(floors)):
            count = np.int32(count + (low_rank[place, user] + direct[item, user] > floors[user]))
        for user in range(len(floors) if count else 0):
            score = low_rank[place, user] + direct[item, user]
            if score > floors[user]:
                node, child = 0, 1
                while child < n:
                    child += child + 1 < n and scores[user, child + 1] < scores[user, child]
                    if scores[user, child] >= score:
                        break
                    scores[user, node], items[user, node] = scores[user, child], items[user, child]
                    node, child = child, 2 * child + 1
                scores[user, node], items[user, node] = score, item
                floors[user] = scores[user, 0]
