"""A fitted recommender."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.checks import generator, whole
from ketlearn.core.errors import InputError
from ketlearn.io import archive
from ketlearn.io.atomic import PathLike
from ketlearn.io.cells import shown
from ketlearn.recommend.ids import Id, Ids, key
from ketlearn.recommend.methods import SCORERS, MethodSettings, fit_residual
from ketlearn.recommend.prediction import Biases
from ketlearn.recommend.quantum import Projector, Resources
from ketlearn.recommend.ranking import Popularity, Scorer
from ketlearn.recommend.ratings import Ratings, as_column
from ketlearn.recommend.reading import read_ratings
from ketlearn.recommend.requests import Items, Session, checked_rating, listed_items, session_ratings
from ketlearn.recommend.results import Rankings, Recommendations, listed
from ketlearn.recommend.settings import MAX_SAMPLES
from ketlearn.recommend.similarity import Cosines
from ketlearn.recommend.sparse import Array, Arrays, Sparse, build, entries, row_counts

KIND = "recommender"
_KEPT_RATERS = 50_000  # users whose bias and factors `predict` remembers, which bounds its memory


class Model:
    """What was learnt about the items, and every user's ratings. Make one with `fit` or `load`.

    It holds nothing else about a user, so a rating that is added counts at once.

    Args:
        ratings: What was fitted.
        scorer: The fitted method, which scores every item for a row of ratings.
        settings: The method and its settings.
        popular: The score of each fitted item in the fallback, of shape (items,). By default, its likes.
    """

    def __init__(
        self, ratings: Ratings, scorer: Scorer, settings: MethodSettings, popular: Array | None = None
    ) -> None:
        self.scorer, self._settings, self._popular = scorer, settings, popular
        self._fitted = ratings  # what the fallback, predictions and similar items come from, when needed
        self._predictor: tuple[Biases, Scorer | None] | None = None
        self._ratings, self._width = ratings, len(ratings.items if popular is None else popular)
        self._projects = settings.method not in ("auto", "popularity")  # then a row of zeros gives nothing
        # Single additions wait here, by user and item, so that each takes constant time.
        self._pending: dict[str, dict[str, tuple[Id, Id, float]]] = {}
        self._raters: dict[str, Callable[[int], float]] = {}  # of the users that `predict` was asked about

    def __repr__(self) -> str:
        return f"Model({self.method}, {self.ratings})"

    @property
    def method(self) -> str:
        """The name of the method: auto, svd, tang, quantum or popularity."""
        return self._settings.method

    @property
    def settings(self) -> dict[str, Any]:
        """What was given or chosen. `fit(ratings, **settings)` fits with nothing left to choose."""
        return self._settings.given()

    @property
    def ratings(self) -> Ratings:
        """The ratings, with those added since the fit."""
        self._ratings, self._pending = self._with_pending(self._ratings), {}
        return self._ratings

    def title(self, item: Id) -> str | None:
        """Look up an item's title.

        Args:
            item: Its id.

        Returns:
            The title, or None if none was given.
        """
        return self._ratings.titles.get(key(item))

    def top(
        self,
        user: Id = None,
        n: int = 10,
        *,
        allow: Items = None,
        exclude: Items = None,
        session: Session = None,
    ) -> Recommendations[tuple[Id, float]]:
        """Rank the items that a user has not rated.

        Args:
            user: The user's id. One who has no ratings gets popular items, marked as a `fallback`.
            n: The most items to list.
            allow: The only items that may be listed. Ids that the fit did not know are passed over.
            exclude: Items that may not be listed.
            session: Ratings that count for this call alone, with the user's own if a user is given: a mapping
                from item to value, a list of liked items, or a frame of items and perhaps their values.

        Returns:
            Up to n pairs of an item and its score, best first. A score is no predicted rating: see `predict`.

        Raises:
            InputError: If there is neither a user nor a session, or n is no whole number.
        """
        row, size = self._row(user, session), min(whole(n, "n", 0), self._width)
        fallback = not row.nnz or (self._projects and not row.data.any())
        scorer = self._popularity if fallback else self.scorer
        columns, scores = scorer.best(row, size, self._allowed(allow, exclude))
        return listed(self._ratings, columns[0], scores[0], fallback)

    def top_all(
        self, n: int = 10, users: Iterable[Id] | None = None, *, allow: Items = None, exclude: Items = None
    ) -> Rankings:
        """Do as `top` does for many users at once, which is far quicker.

        Args:
            n: The most items to list for each.
            users: Their ids. By default, every user.
            allow: The only items that may be listed. Ids that the fit did not know are passed over.
            exclude: Items that may not be listed.

        Returns:
            A mapping from each user to a list, over arrays of shape (users, n).
        """
        names = None if users is None else list(as_column(users, "users"))
        size, rows = min(whole(n, "n", 0), self._width), self._rows(names)
        columns, scores = self.scorer.best(rows, size, allowed := self._allowed(allow, exclude))
        fallback = row_counts(entries(rows, rows.data != 0) if self._projects else rows) == 0
        if fallback.any():
            columns[fallback], scores[fallback] = self._popularity.best(rows[fallback], size, allowed)
        users = self.ratings.users if names is None else names
        return Rankings(users, self._ratings, columns, scores, fallback)

    def similar(
        self, item: Id, n: int = 10, *, allow: Items = None, exclude: Items = None
    ) -> Recommendations[tuple[Id, float]]:
        """List the items that the same people like.

        With w[u, i] the weight of user u's rating of item i, and 0 for a dislike or no rating,

            cosine(i, j) = Σ_u w[u, i] w[u, j] / √((5 + Σ_u w[u, i]²) (5 + Σ_u w[u, j]²)).

        The 5 keeps one chance meeting of two rare items from being a match.

        Args:
            item: The id of item i.
            n: The most items to list.
            allow: The only items that may be listed. Ids that the fit did not know are passed over.
            exclude: Items that may not be listed.

        Returns:
            Up to n pairs of another item and its cosine, which is above zero, closest first.

        Raises:
            InputError: If the fit did not know the item.
        """
        if not 0 <= (column := self._ratings.item_ids.find(item)) < self._width:
            raise InputError(
                f"The fit knew no item {shown(item)}. Give the id of one that it knew, or refit."
            )
        allowed = self._allowed(allow, exclude)
        return listed(self._ratings, *self._cosines.closest(column, whole(n, "n", 0), allowed), False)

    def sample(
        self,
        user: Id = None,
        n: int = 10,
        *,
        seed: int | None = None,
        seen: bool = False,
        allow: Items = None,
        exclude: Items = None,
        session: Session = None,
    ) -> Recommendations[Id]:
        """Draw items independently by squared score, as Kerenidis and Prakash (2017) and Tang (2019) do.

            P(j) = score(j)² / Σ_k score(k)², over the items k that may be drawn.

        Args:
            user: The user's id.
            n: The number of draws. Items may repeat.
            seed: The seed of the draws.
            seen: Whether the user's own items may be drawn.
            allow: The only items that may be listed. Ids that the fit did not know are passed over.
            exclude: Items that may not be listed.
            session: Ratings that count for this call alone, as in `top`.

        Returns:
            The ids drawn. If every score is zero, they are drawn by popularity, and marked as a `fallback`.

        Raises:
            InputError: If there is neither a user nor a session, or n is past `MAX_SAMPLES`.
        """
        size, rng, row = whole(n, "n", 0, MAX_SAMPLES), generator(seed), self._row(user, session)
        allowed = self._drawable(row, seen, allow, exclude)
        drawn = self.scorer.draw(row, size, allowed, rng) if row.nnz else np.zeros(0, np.int64)
        if fallback := len(drawn) < size or not row.nnz:
            drawn = self._popularity.draw(row, size, allowed, rng)
        items = self._ratings.items
        return Recommendations([items[column] for column in drawn], None, fallback, self._ratings.titles)

    def predict(self, user: Id, item: Id) -> float:
        """Predict a rating (Koren et al. 2009).

            r = μ + b_user + b_item + s ρ(user, item),

        clipped to the range of the fitted ratings. μ and s are their mean and standard deviation, each b is a
        shrunk mean offset, and ρ is the method's estimate of the residual.

        Args:
            user: The user's id. An unknown user has no bias and no residual.
            item: The item's id. The same holds for an unknown item.

        Returns:
            The rating r, on the scale of the data.

        Raises:
            InputError: If the ratings have no values.
        """
        if (rate := self._raters.get(key(user))) is None:
            biases, residual = self._learn_predictions()
            if isinstance(residual, Projector):  # which has no factors to keep
                return float(self.predict_many([user], [item])[0])
            if len(self._raters) >= _KEPT_RATERS:
                self._raters = {}
            rate = self._raters[key(user)] = biases.rater(self._row(user), residual)
        return rate(self._ratings.item_ids.places.get(key(item), -1))

    def predict_many(self, users: Iterable[Id], items: Iterable[Id]) -> Reals:
        """Do as `predict` does for each user with the item in the same place.

        Args:
            users: Ids, of shape (pairs,).
            items: Ids, of shape (pairs,).

        Returns:
            The ratings, of shape (pairs,).

        Raises:
            InputError: If the two lengths differ, or the ratings have no values.
        """
        distinct, wanted = Ids(), as_column(items, "items")
        owners = distinct.number_column(as_column(users, "users"))
        if len(owners) != len(wanted):
            raise InputError(
                f"There are {len(owners):,} users and {len(wanted):,} items. Give as many of each."
            )
        biases, residual = self._learn_predictions()
        names = Ids()
        places = names.number_column(wanted)
        columns = np.array([self._ratings.item_ids.places.get(name, -1) for name in names.places], np.int64)
        columns[columns >= self._width] = -1
        return biases.predict(self._rows(distinct.names), owners, columns[places], residual)

    def add(self, user: Id, item: Id, value: float | None = None) -> None:
        """Note a rating, which counts for this user at once. A new item is recommended only after a refit.

        Args:
            user: The user's id, which may be new.
            item: The item's id.
            value: The rating. It may be left out only if the model's ratings have no values.

        Raises:
            InputError: If an id is empty, or the value is missing or no finite number.
        """
        self._check_added(value is not None)
        given, user_key, item_key = 1.0 if value is None else checked_rating(value), key(user), key(item)
        own = self._pending.setdefault(user_key, {})
        own[item_key] = user, item, self._repeated(own[item_key][2] if item_key in own else 0, given)
        self._raters.pop(user_key, None)

    def add_many(self, ratings: Any) -> None:
        """Do as `add` does for many ratings: for all of them, or for none.

        Args:
            ratings: `Ratings`, or whatever `read_ratings` takes.

        Raises:
            InputError: If they cannot be read, or lack the values that the model's have.
        """
        given = read_ratings(ratings, repeats=self._ratings.repeats)
        self._check_added(given.explicit)
        self._ratings, self._raters = self.ratings.extended(given), {}

    def resources(
        self,
        user: Id = None,
        *,
        seen: bool = False,
        allow: Items = None,
        exclude: Items = None,
        session: Session = None,
    ) -> Resources:
        """Count what a quantum computer would need for one item of `sample`, with the same settings.

        An attempt that gives an item which is left out, such as one of the user's own, has failed.

        Args:
            user: The user's id.
            seen: Whether the user's own items count as a success.
            allow: The only items that do.
            exclude: Items that do not.
            session: Ratings that count for this call alone, as in `top`.

        Returns:
            The qubits, the steps of the walk, and the mean number of attempts.

        Raises:
            InputError: If the method is not quantum, or the user has no rating other than zero.
        """
        if not isinstance(self.scorer, Projector):
            raise InputError(f"This model was fitted by {self.method}. Fit one by the method quantum.")
        allowed = self._drawable(self._row(user, session), seen, allow, exclude)
        return self.scorer.resources(self.vector(user, session=session), allowed)

    def vector(self, user: Id = None, *, session: Session = None) -> Reals:
        """Return a user's row of the matrix, as the methods see it.

        Args:
            user: The user's id.
            session: Ratings that count for this call alone, as in `top`.

        Returns:
            The rating of each item that the fit knew, or zero, of shape (items,).

        Raises:
            InputError: If the user has no rating other than zero.
        """
        row = self._row(user, session)
        if not row.data.any():
            raise InputError(
                f"The user {shown(user)} has no rating other than zero. Add one, or choose another."
            )
        return np.asarray(row.toarray()[0])

    def save(self, path: PathLike) -> None:
        """Write the model with its ratings, atomically.

        Args:
            path: The file, usually ending in .npz.

        Raises:
            InputError: If it cannot be written, or is named as another format. Nothing is changed then.
        """
        parts = {"ratings": self.ratings.arrays(), "popularity": self._popularity.arrays()}
        scorers = {"scorer": self.scorer}
        if self._ratings.explicit:
            biases, residual = self._learn_predictions()
            parts["biases"] = biases.arrays()
            scorers |= {} if residual is None else {"residual": residual}
        parts |= {name: scorer.arrays() for name, scorer in scorers.items()}
        kinds = {name: type(scorer).__name__.lower() for name, scorer in scorers.items()}
        arrays = {f"{part}.{name}": array for part, named in parts.items() for name, array in named.items()}
        archive.Archive(KIND, {"fit": self.settings, "kinds": kinds}, arrays).save(path)

    @classmethod
    def from_archive(cls, saved: archive.Archive) -> "Model":
        """Rebuild a model, as `load` does.

        Args:
            saved: The contents of a file that `save` wrote.

        Returns:
            The model.

        Raises:
            ValueError: If its parts do not fit together.
        """

        def part(name: str) -> Arrays:
            return {
                k.removeprefix(f"{name}."): a for k, a in saved.arrays.items() if k.startswith(f"{name}.")
            }

        scorers = {name: SCORERS[kind](part(name)) for name, kind in saved.settings["kinds"].items()}
        ratings, counts = Ratings.from_arrays(part("ratings")), part("popularity")["scores"]
        if any(len(each.right) != len(counts) for each in scorers.values()) or len(counts) > len(
            ratings.items
        ):
            raise ValueError("the parts do not fit together")
        model = cls(ratings, scorers["scorer"], MethodSettings(**saved.settings["fit"]), counts)
        if ratings.explicit:
            model._predictor = Biases.from_arrays(part("biases")), scorers.get("residual")
            if model._predictor[0].items.shape != counts.shape:
                raise ValueError("the biases do not fit the items")
        return model

    def _check_added(self, explicit: bool) -> None:
        if self._ratings.explicit and not explicit:
            raise InputError("This model's ratings have values. Give a value with each new one.")

    def _learn_predictions(self) -> tuple[Biases, Scorer | None]:
        if not self._ratings.explicit:
            raise InputError("These ratings have no values, so there is none to predict. Use top for scores.")
        if self._predictor is None:
            biases = Biases.fit(self._fitted.matrix)
            self._predictor = biases, fit_residual(biases.split(self._fitted.matrix)[1], self._settings)
        return self._predictor

    @cached_property
    def _popularity(self) -> Popularity:
        fitted = self._fitted
        return Popularity(fitted.scale.likes(fitted.matrix) if self._popular is None else self._popular)

    @cached_property
    def _cosines(self) -> Cosines:
        return Cosines(self._fitted.matrix[:, : self._width], self._fitted.scale)

    def _allowed(self, allow: Items, exclude: Items) -> Array | None:
        """Return a mask of the items, unless all are allowed."""
        if allow is None and exclude is None:
            return None
        mask = np.full(len(self._ratings.item_ids) + 1, allow is None)  # the last place takes unknown ids
        for items, mark in (allow, True), (exclude, False):
            if items is not None:
                mask[list(map(self._ratings.item_ids.find, listed_items(items)))] = mark
        return mask[: self._width]

    def _drawable(self, row: Sparse, seen: bool, allow: Items, exclude: Items) -> Array:
        allowed = np.ones(self._width, bool) if (mask := self._allowed(allow, exclude)) is None else mask
        allowed[row.indices] &= bool(seen)
        return allowed

    def _repeated(self, earlier: float, later: float) -> float:
        return checked_rating(earlier + later) if self._ratings.repeats == "sum" else later

    def _with_pending(self, ratings: Ratings) -> Ratings:
        added = [rating for items in self._pending.values() for rating in items.values()]
        return ratings.extended(Ratings.from_columns(*zip(*added, strict=True))) if added else ratings

    def _stored(self, user: str) -> tuple[Array, Array]:
        """Return the columns and values of a user's ratings, without those that are pending."""
        matrix, place = self._ratings.matrix, self._ratings.user_ids.places.get(user, -1)
        span = slice(matrix.indptr[place], matrix.indptr[place + 1]) if place >= 0 else slice(0)
        return matrix.indices[span], matrix.data[span]

    def _row(self, user: Id, session: Session = None) -> Sparse:
        """Return a user's ratings of the items that the fit knew, with those of a session."""
        if user is None and session is None:
            raise InputError("Say whom to recommend for: give a user, a session, or both.")
        name = "" if user is None else key(user)  # no user has an empty id
        columns, values = self._stored(name)
        added = [rating[1:] for rating in self._pending.get(name, {}).values()]
        if session is not None:
            added += session_ratings(session, self._fitted)
        if added:
            merged = dict(zip(columns.tolist(), values.tolist(), strict=True))
            for item, value in added:
                if (column := self._ratings.item_ids.find(item)) >= 0:
                    merged[column] = self._repeated(merged.get(column, 0), value)
            order = sorted(merged)
            columns, values = np.array(order, np.int32), np.array([merged[column] for column in order], float)
        if len(self._ratings.item_ids) > self._width:
            columns, values = columns[columns < self._width], values[columns < self._width]
        row = build(values, columns, np.array([0, len(columns)]), self._width)
        return self._ratings.projected(row) if self._projects else row

    def _rows(self, users: list[Id] | None) -> Sparse:
        """Do as `_row` does for some users, or for all."""
        rows = self.ratings.matrix
        if users is not None:
            places = np.array([self._ratings.user_ids.find(user) for user in users], np.int64)
            rows = rows[places[places >= 0]]
            rows = build(
                rows.data, rows.indices, rows.indptr[np.r_[0, (places >= 0).cumsum()]], rows.shape[1]
            )
        if rows.shape[1] > self._width:
            rows = entries(rows, rows.indices < self._width)
        rows = build(rows.data, rows.indices, rows.indptr, self._width)
        return self._ratings.projected(rows) if self._projects else rows
