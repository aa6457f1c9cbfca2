"""The best unseen items of many users, without scoring those that cannot be among them."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.core.jit import kernel
from ketlearn.recommend.sparse import Array, Arrays, Sparse, build, row_of_entries, times

BLOCK = 128  # users scored side by side
_FIRST_ITEMS, _ITEMS = 512, 512  # scored at a time
_LEADING = 16
_TINY = np.float32(1e-12)


class Scorer(ABC):
    """Scores every item for rows of ratings, as right @ profiles(rows).T + direct(rows).

    It holds nothing about a user, so that new ratings count at once.
    """

    right: Array  # (items, factors), the weightiest factors first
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
        block = BLOCK if len(self.right) <= 2**16 else BLOCK // 4  # it holds a score for each item and user
        for start in range(0, len(items) if n else 0, block):
            end = start + block
            self._fill(row_slice(rows, start, end), items[start:end], scores[start:end])
        order = np.lexsort((items, -scores))
        return np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)

    @cached_property
    def _sorted(self) -> tuple[Integers, Array, Array, Array]:
        """The items, longest factors first; those factors; the squares of the later ones; and their mean."""
        order = np.argsort(-np.square(self.right).sum(1), kind="stable")
        right = self.right[order].astype(np.float32)
        squares = np.square(right[:, _LEADING:])
        return order, right, squares, squares[len(order) // 4 :].mean(0)

    def _fill(self, rows: Sparse, items: Integers, scores: Array) -> None:
        order, right, squares, typical = self._sorted
        profiles = np.ascontiguousarray(self.profiles(rows).T, np.float32)
        direct = np.ascontiguousarray(self.direct(rows), np.float32)
        direct[rows.indices, row_of_entries(rows)] = -np.inf
        floors = scores[:, 0].copy()
        end = _FIRST_ITEMS if len(items) >= 8 else len(order)
        _offer(order[:end], right[:end] @ profiles, direct, floors, items, scores)
        # For the other items, the leading factors are multiplied out, and Cauchy-Schwarz bounds the later
        # ones. It is tightest in units where both sides have the same size.
        later = np.square(profiles[_LEADING:])
        units = np.sqrt((later.mean(1) + _TINY) / (typical + _TINY))
        reach, lengths = np.sqrt(1.001 / units @ later), np.sqrt(squares @ units)
        for start in range(end, len(order), _ITEMS):
            part = slice(start, start + _ITEMS)
            leading = right[part, :_LEADING] @ profiles[:_LEADING]
            kept = start + _may_enter(order[part], leading, lengths[part], reach, direct, floors).nonzero()[0]
            _offer(order[kept], right[kept] @ profiles, direct, floors, items, scores)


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
def _may_enter(
    offered: Integers, leading: Array, lengths: Array, reach: Array, direct: Array, floors: Array
) -> Array:
    hopes = np.empty(len(offered), np.int32)
    for place in range(len(offered)):
        item, length, count = offered[place], lengths[place], np.int32(0)
        for user in range(len(floors)):
            bound = leading[place, user] + direct[item, user] + length * reach[user]
            count = np.int32(count + (bound > floors[user]))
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
