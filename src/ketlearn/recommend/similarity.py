"""Items that the same people like."""

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.recommend.scales import Scale
from ketlearn.recommend.sparse import Array, Sparse, with_values

_SHRINK = 5.0  # ratings added to each item's own, so that one chance meeting of two rare items is no match


class Cosines:
    """The shrunk cosines between the items' columns, in which a dislike counts as no rating."""

    def __init__(self, ratings: Sparse, scale: Scale) -> None:
        weights = np.maximum(np.interp(ratings.data, scale.values, scale.weights), 0)
        lengths = np.sqrt(np.bincount(ratings.indices, weights**2, ratings.shape[1]) + _SHRINK)
        self._by_user = with_values(ratings, weights / lengths[ratings.indices])
        self._by_item = self._by_user.T.tocsr()

    def closest(self, item: int, n: int, allowed: Array | None) -> tuple[Integers, Reals]:
        """Return up to n other items whose cosine with this one is positive, and those, largest first."""
        column = self._by_item[item : item + 1]
        cosines = column.data @ self._by_user[column.indices]
        cosines[item] = 0
        others = np.flatnonzero(cosines > 0 if allowed is None else cosines * allowed[: len(cosines)] > 0)
        best = others[np.argsort(-cosines[others], kind="stable")[:n]]
        return best, cosines[best]
