"""Items that the same people like."""

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.recommend.scales import Scale
from ketlearn.recommend.shortlist import Shortlist
from ketlearn.recommend.sparse import Array, Sparse, build, with_values

_SHRINK = 5.0  # ratings added to each item's own, so that one chance meeting of two rare items is no match


class Cosines:
    """The shrunk cosines between the items' columns, in which a dislike counts as no rating."""

    def __init__(self, ratings: Sparse, scale: Scale) -> None:
        self._size = ratings.shape[1]
        weights = np.maximum(np.interp(ratings.data, scale.values, scale.weights), 0)
        lengths = np.sqrt(np.bincount(ratings.indices, weights**2, self._size) + _SHRINK)
        unit = with_values(ratings, weights / lengths[ratings.indices])
        self._shortlist = Shortlist(np.zeros((self._size, 0)), [unit.T.tocsr(), unit])

    def closest(self, item: int, n: int, allowed: Array | None) -> tuple[Integers, Array]:
        """Return up to n other items whose cosine with this one is positive, and those, largest first."""
        row = build(np.ones(1), np.array([item]), np.arange(2), self._size)
        items = np.empty((1, min(n, self._size)), np.int64)
        cosines = np.empty(items.shape, np.float32)
        if n:
            self._shortlist.fill(row, np.zeros((1, 0)), None, items, cosines, allowed)
        return items[cosines > 0], cosines[cosines > 0]
