"""What scores the items for a row of ratings, and draws or ranks them."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.recommend.shares import in_shares
from ketlearn.recommend.shortlist import Shortlist
from ketlearn.recommend.sparse import Array, Arrays, Sparse, row_slice, times

BLOCK = 64  # users scored side by side


class Scorer(ABC):
    """A fitted method. It scores every item for rows of ratings, as

        scores = right @ profiles(rows)ᵀ + direct(weights of rows).

    It holds nothing about a user, so that new ratings count at once.
    """

    right: Array  # (items, factors), the weightiest factors first
    least_amplitude = -np.inf

    @abstractmethod
    def profiles(self, rows: Sparse) -> Array:
        """Return the users' factors.

        Args:
            rows: Ratings, as a CSR array of shape (users, items).

        Returns:
            An array of shape (users, factors), whose product with `right` is the low-rank part of the scores.
        """

    @abstractmethod
    def arrays(self) -> Arrays:
        """Return what an archive must hold."""

    def weigh(self, rows: Sparse) -> tuple[Sparse, Array]:
        """Work out what ratings count for.

        Args:
            rows: Ratings, as a CSR array of shape (users, items).

        Returns:
            Their weights, as a matrix of that shape, and their `profiles`.
        """
        return rows, self.profiles(rows)

    def direct(self, rows: Sparse) -> Array | None:
        """Return the part of the scores that is not of low rank.

        Args:
            rows: The weights that `weigh` gave, of shape (users, items).

        Returns:
            An array of shape (items, users), or None if the method has no such part.
        """
        return None

    def links(self) -> list[Sparse]:
        """Return up to two sparse matrices whose product with the weights is the `direct` part."""
        return []

    def side_by_side(self, rows: int) -> bool:
        """Choose how a batch of users is ranked.

        Args:
            rows: The number of users.

        Returns:
            True to work out `direct` for them all at once, and False to follow `links` for each.
        """
        return False

    def scores(self, rows: Sparse) -> Array:
        """Score every item, the users' own included.

        Args:
            rows: Ratings, as a CSR array of shape (users, items).

        Returns:
            An array of shape (items, users).
        """
        weights, profiles = self.weigh(rows)
        low_rank, direct = self.right @ profiles.T, self.direct(weights)
        return np.asarray(low_rank if direct is None else low_rank + direct)

    def draw(self, row: Sparse, size: int, allowed: Array, rng: np.random.Generator) -> Integers:
        """Draw items independently, each in proportion to its squared score.

        Args:
            row: One user's ratings, as a CSR array of shape (1, items).
            size: The number of draws.
            allowed: A mask of the items that may be drawn, of shape (items,).
            rng: The source of the draws.

        Returns:
            The columns drawn, of shape (size,), or none if all that are allowed score zero.
        """
        squares = np.maximum(self.scores(row)[:, 0], self.least_amplitude, dtype=float) ** 2
        weights = squares * allowed
        if (total := weights.sum()) <= 1e-12 * squares.sum():
            return np.zeros(0, np.int64)
        return rng.choice(len(weights), size, p=weights / total)

    def best(self, rows: Sparse, n: int, allowed: Array | None = None) -> tuple[Integers, Array]:
        """Find the best items that each user has not rated.

        Args:
            rows: Ratings, as a CSR array of shape (users, items).
            n: The most items for each.
            allowed: A mask of the items that may be listed, of shape (items,).

        Returns:
            Their columns, best first and padded with -1, and their scores. Both have shape (users, n).
        """
        size = rows.shape[0]
        items, scores = np.empty((size, n), np.int64), np.empty((size, n), np.float32)
        shortlist, dense = self._shortlist, self.side_by_side(size)
        block = BLOCK if dense else 16 * BLOCK

        def fill(share: slice) -> None:
            for start in range(share.start, share.stop, block):
                part = slice(start, min(start + block, share.stop))
                some, profiles = self.weigh(row_slice(rows, part))
                given = self.direct(some) if dense else None
                shortlist.fill(some, profiles, given, items[part], scores[part], allowed)

        if n:  # a user costs about as much as some passes over the items, whatever the ratings
            in_shares(fill, np.arange(size + 1), 16 * size * len(self.right))
        return items, scores

    @cached_property
    def _shortlist(self) -> Shortlist:
        return Shortlist(self.right, self.links())


class Projection(Scorer):
    """Scores a row x as x V Vᵀ, for vectors V of shape (items, rank): PureSVD (Cremonesi et al. 2010)."""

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
