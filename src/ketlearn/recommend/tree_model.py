"""Tang's algorithm on a sampling tree, at a cost that does not grow with the number of users."""

import re
from dataclasses import replace
from typing import Any

import scipy.sparse as sp

from ketlearn.core.errors import InputError
from ketlearn.recommend.ids import Id
from ketlearn.recommend.methods import MethodSettings
from ketlearn.recommend.model import Model
from ketlearn.recommend.ratings import Ratings
from ketlearn.recommend.reading import read_ratings
from ketlearn.recommend.settings import MAX_TREE_ITEMS
from ketlearn.recommend.sparse import Array, Sparse, row_of_entries
from ketlearn.recommend.tang import Sketch
from ketlearn.recommend.tree import SampleTree


class TreeModel(Model):
    """A model whose users are the rows of a tree, and whose items are its columns.

    A user's row is read when it is needed, so the tree's updates count at once. `add` leaves the tree as it
    is. The rows that the sketch drew stand in for all ratings in popularity, biases and similar items.
    """

    def __init__(self, tree: SampleTree, sketch: Sketch, settings: MethodSettings) -> None:
        if tree.shape[1] > MAX_TREE_ITEMS:
            raise InputError(
                f"The tree has {tree.shape[1]:,} columns, past a model's limit of {MAX_TREE_ITEMS:,}. "
                "Use modfkv, which draws from a tree of any width."
            )
        drawn = Ratings.from_sparse(tree.to_sparse(sketch.rows), sketch.rows.tolist())
        super().__init__(drawn, sketch, settings)
        self._tree = tree

    def __repr__(self) -> str:
        return "Model(tang, a tree of {:,} users and {:,} items)".format(*self._tree.shape)

    @property
    def ratings(self) -> Ratings:
        """All of the tree, as it is now, with the ratings that were added."""
        whole = read_ratings(self._tree, repeats=self._ratings.repeats)
        return self._with_pending(replace(whole, explicit=self._ratings.explicit))

    def add_many(self, ratings: Any) -> None:
        given = read_ratings(ratings, repeats=self._ratings.repeats)
        self._check_added(given.explicit)
        matrix = given.matrix
        for row, column, value in zip(row_of_entries(matrix), matrix.indices, matrix.data, strict=True):
            self.add(given.users[row], given.items[column], value)

    def predict(self, user: Id, item: Id) -> float:
        return float(self.predict_many([user], [item])[0])  # nothing is kept, as the tree may change

    def _stored(self, user: str) -> tuple[Array, Array]:
        known = re.fullmatch("0|[1-9][0-9]{0,9}", user) and int(user) < self._tree.shape[0]
        row = self._tree.to_sparse([int(user)] if known else [])
        return row.indices, row.data

    def _rows(self, users: list[Id] | None) -> Sparse:
        if not users:
            return super()._rows(users)
        return sp.vstack(list(map(self._row, users)), format="csr")
