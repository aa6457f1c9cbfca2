"""What a model recommends."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.recommend.frames import Tabular
from ketlearn.recommend.ids import Id, key
from ketlearn.recommend.ratings import Ratings
from ketlearn.recommend.sparse import Array

Entry = TypeVar("Entry")


class Recommendations(list[Entry], Tabular):
    """One user's list: pairs of an item and its score, or items alone if they were drawn.

    As a frame, it has the columns item, score (unless the items were drawn), and title if there are titles.

    Args:
        items: The ids, best first.
        scores: Their scores, or None.
        fallback: Whether the list comes from popularity, because nothing is known of the user. It is kept as
            an attribute.
        titles: The title of each item, by the text of its id.
    """

    def __init__(
        self, items: list[Id], scores: list[float] | None, fallback: bool, titles: Mapping[str, str]
    ) -> None:
        entries: Iterable[Any] = items if scores is None else zip(items, scores, strict=False)
        super().__init__(entries)
        self.fallback, self._scored, self._titles = fallback, scores is not None, titles

    def __repr__(self) -> str:
        return super().__repr__() + " (fallback: popular items)" * self.fallback

    def _columns(self) -> dict[str, Any]:
        entries: list[Any] = list(self)
        items = [item for item, _ in entries] if self._scored else entries
        scores = {"score": np.array([score for _, score in entries])} if self._scored else {}
        return {"item": items, **scores, **_title_column(items, self._titles)}


def listed(
    ratings: Ratings, columns: Integers, scores: Array, fallback: bool
) -> Recommendations[tuple[Id, float]]:
    """Return one user's items and scores, without the padding at their end."""
    ids = ratings.items
    items = [ids[column] for column in columns.tolist() if column >= 0]
    return Recommendations(items, scores.tolist(), fallback, ratings.titles)


class Rankings(Mapping[Id, Recommendations[tuple[Id, float]]], Tabular):
    """Many users' recommendations: a mapping from user to list, over arrays that are kept as attributes.

    As a frame, it has the columns user, rank, item, score, title if there are titles, and fallback.

    Args:
        users: The id of each row.
        ratings: What gives `item_ids`, and the titles.
        columns: Places in `item_ids`, of shape (users, n), best first and padded with -1.
        scores: Their scores, of the same shape.
        fallback: Whether each row comes from popularity, of shape (users,).
    """

    def __init__(
        self, users: list[Id], ratings: Ratings, columns: Integers, scores: Array, fallback: Array
    ) -> None:
        self.users, self.item_ids, self._ratings = users, ratings.items, ratings
        self.columns, self.scores, self.fallback = columns, scores, fallback

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Id]:
        return (self.users[row] for row in self._rows.values())

    def __getitem__(self, user: Id) -> Recommendations[tuple[Id, float]]:
        return self.row(self._rows[key(user)])

    def row(self, row: int) -> Recommendations[tuple[Id, float]]:
        """Return a list by its place.

        Args:
            row: A place in `users`.

        Returns:
            That user's items and scores, without the padding.
        """
        return listed(self._ratings, self.columns[row], self.scores[row], bool(self.fallback[row]))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {key(user): row for row, user in enumerate(self.users)}

    def _columns(self) -> dict[str, Any]:
        rows, places = np.nonzero(self.columns >= 0)
        items = [self.item_ids[column] for column in self.columns[rows, places].tolist()]
        return {
            "user": [self.users[row] for row in rows.tolist()],
            "rank": places + 1,
            "item": items,
            "score": self.scores[rows, places].astype(float),
            **_title_column(items, self._ratings.titles),
            "fallback": self.fallback[rows],
        }


def _title_column(items: list[Id], titles: Mapping[str, str]) -> dict[str, Any]:
    return {"title": [titles.get(key(item)) for item in items]} if titles else {}
