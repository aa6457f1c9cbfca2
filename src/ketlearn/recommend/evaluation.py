"""Compare methods on held-out ratings."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numba.core.event import install_recorder

from ketlearn.core.checks import generator, number, whole
from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown
from ketlearn.recommend.fitting import fit
from ketlearn.recommend.frames import Tabular
from ketlearn.recommend.methods import TAKES, MethodSettings
from ketlearn.recommend.prediction import Biases
from ketlearn.recommend.ranking import Popularity
from ketlearn.recommend.ratings import Ratings
from ketlearn.recommend.reading import read_ratings
from ketlearn.recommend.settings import MAX_VALUE
from ketlearn.recommend.sparse import Array, Sparse, entries, row_counts, row_of_entries
from ketlearn.recommend.splits import hits, holds, last_of_each_row, ndcg

METHODS = ("auto", "svd", "tang", "quantum")
USERS = 1000
Result = TypeVar("Result")


@dataclass(frozen=True)
class Score:
    """How one method ranks the liked items of known users, and of new ones. A figure without users is None.

    For a user with m liked items held out, and h_k = 1 if the k-th of the n listed is one of them,

        nDCG = Σ_{k ≤ n} h_k / log₂(k + 1)  /  Σ_{k ≤ min(m, n)} 1 / log₂(k + 1),    recall = Σ_k h_k / m

    (Järvelin and Kekäläinen 2002).

    Attributes:
        method: Its name.
        ndcg: The mean nDCG of the users who have a rating in the fit.
        ndcg_error: Its standard error over those users.
        recall: Their mean recall.
        mae: The mean absolute error of the predictions of all held-out ratings, liked or not. It is None
            without values, and for popularity.
        fit_seconds: The time of the fit, by the clock.
        top_seconds: The time to rank the items for all users scored.
        new_ndcg: The mean nDCG of the users who have no rating in the fit.
        new_ndcg_error: Its standard error.
        new_recall: Their mean recall.
    """

    method: str
    ndcg: float | None
    ndcg_error: float | None
    recall: float | None
    mae: float | None
    fit_seconds: float
    top_seconds: float
    new_ndcg: float | None
    new_ndcg_error: float | None
    new_recall: float | None


@dataclass(frozen=True)
class Evaluation(Tabular):
    """The scores of some methods on one split, by name. As a frame, it has a row for each.

    Attributes:
        split: The kind of split, or "given" for a test set of the user's own.
        n: The length of each list.
        train: The number of ratings fitted.
        test: The number of held-out ratings of the users drawn.
        users: The known users scored: they have a rating in the fit, and a liked one held out.
        scores: One for each method, after those of popularity and the biases.
        new_users: The users scored who have no rating in the fit, and so get popular items.
        liked: The least value that counts as liked, if there are values.
        likes: The number of held-out ratings that are liked.
        overlap: The ratings of a given test set that were left out, as their pairs are in the fit.
    """

    split: str
    n: int
    train: int
    test: int
    users: int
    scores: list[Score]
    new_users: int
    liked: float | None
    likes: int
    overlap: int

    def __getitem__(self, method: str) -> Score:
        return {score.method: score for score in self.scores}[method]

    def _columns(self) -> dict[str, Any]:
        return {field.name: [getattr(score, field.name) for score in self.scores] for field in fields(Score)}


def split(
    ratings: Any, by: str = "random", *, train: float = 0.8, seed: int | None = 0
) -> tuple[Ratings, Ratings]:
    """Part ratings into those to fit and those to test on.

    Args:
        ratings: `Ratings`, or whatever `read_ratings` takes.
        by: "random" holds out the same share of each user's ratings, rounded down, and "latest" the user's
            newest. "global" draws from all ratings alike, and "time" holds out everything after one moment.
        train: The share to fit, from 0 to 1.
        seed: The seed of the draws, which also breaks ties in time.

    Returns:
        The ratings to fit, and the rest. Both have every id, numbered alike.

    Raises:
        InputError: If the split is unknown, needs times that are not there, or leaves one part empty.
    """
    ratings = read_ratings(ratings)
    share, rng, matrix = 1 - number(train, "The training share", most=1), generator(seed), ratings.matrix
    if by not in ("random", "global", "latest", "time"):
        raise InputError(f"There is no split {shown(by)}. Choose random, global, latest or time.")
    order = rng.permutation(len(ratings))
    if by in ("latest", "time"):
        if ratings.times is None:
            raise InputError(
                f"The split {by!r} needs a time for each rating. Add that column, or split at random."
            )
        order = order[np.argsort(ratings.times[order], kind="stable")]
    if by in ("random", "latest"):
        held = last_of_each_row(matrix, order, (row_counts(matrix) * share + 1e-9).astype(np.int64))
    else:
        held = np.zeros(len(ratings), bool)
        held[order[round(len(order) * train) :]] = True
    if held.all() or not held.any():
        part = "fit" if held.any() else "test"
        raise InputError(
            f"That split leaves no rating to {part}. Change the training share, or give more ratings."
        )
    return ratings.subset(~held), ratings.subset(held)


def evaluate(
    ratings: Any,
    methods: Sequence[str] = METHODS,
    *,
    test: Any = None,
    by: str = "random",
    train: float = 0.8,
    liked: float | None = None,
    n: int = 10,
    users: int | None = USERS,
    seed: int | None = 0,
    progress: Callable[[str], None] | None = None,
    **settings: Any,
) -> Evaluation:
    """Score methods by how high they rank held-out items that were liked, beside popularity and the biases.

    Args:
        ratings: `Ratings`, or whatever `read_ratings` takes.
        methods: Names that `fit` takes.
        test: What to score on, with all of `ratings` fitted. Without it, they are split.
        by: The kind of `split`.
        train: The share of the ratings to fit.
        liked: The least value that counts as liked. By default, that is the top 30% of a scale of ratings,
            such as 4 of 5 stars, and any strength above zero.
        n: The length of each user's list.
        users: The most users to score, drawn at random. None scores all.
        seed: The seed of the split, of that draw, and of each fit.
        progress: Is called with each method's name before its fit.
        **settings: Those of `fit`. Each goes to the methods that take it.

    Returns:
        A `Score` for each method, and the sizes of the split.

    Raises:
        InputError: If no held-out rating is liked, no method takes a setting, or both a test set and a split
            are given.
    """
    if not isinstance(methods, Iterable) or hasattr(methods, "shape"):
        raise InputError("After the ratings come the methods, such as 'auto'. Give a test set as test=.")
    names = list(dict.fromkeys(["popularity", "bias", *([methods] if isinstance(methods, str) else methods)]))
    plans = _plans([name for name in names if name != "bias"], settings, seed)
    n, most = whole(n, "n"), None if users is None else whole(users, "The number of users")
    ratings = read_ratings(ratings)
    if test is None:
        (fitted, held), overlap = split(ratings, by, train=train, seed=seed), 0
    elif (by, train) != ("random", 0.8):
        raise InputError("With a test set, all of the ratings are fitted. Leave out the split and its share.")
    else:
        (fitted, held, overlap), by = _given(ratings, read_ratings(test)), "given"
    likes, liked = _likes(held, ratings, liked)
    # Users with no like held out are drawn too: their ratings count for the error of predictions.
    places = generator(seed).permutation(np.flatnonzero(row_counts(held.matrix)))
    places = np.sort(places[np.cumsum(row_counts(likes)[places] > 0) <= (most or len(places))])
    asked, scored = held.matrix[places], places[row_counts(likes)[places] > 0]
    wanted, owners = likes[scored], places[row_of_entries(asked)]
    # A given test set may have more users and items than the fit.
    rows = fitted.matrix.copy()
    rows.resize(held.matrix.shape[0], rows.shape[1])
    known, rated, scores = row_counts(rows)[scored] > 0, fitted.explicit and held.explicit, []
    for name in names:
        if progress:
            progress(name)
        predicted: Array | None = None
        if name == "bias":
            biases, fit_time = _timed(partial(Biases.fit, fitted.matrix))
            rank = partial(Popularity(biases.items).best, rows[scored], min(n, rows.shape[1]))
            (top, _), top_time = _timed(rank)
            items = np.where(asked.indices < rows.shape[1], asked.indices, -1)
            predicted = biases.predict(rows, owners, items, None)
        else:
            model, fit_time = _timed(partial(fit, fitted, **plans[name]))
            rankings, top_time = _timed(partial(model.top_all, n, [held.users[place] for place in scored]))
            top = rankings.columns
            if rated and name != "popularity":
                predicted = model.predict_many(
                    [held.users[o] for o in owners], [held.items[i] for i in asked.indices]
                )
        found = hits(top, wanted)
        gains, recall = ndcg(found, wanted), found.sum(1) / row_counts(wanted)
        error = float(np.abs(predicted - asked.data).mean()) if rated and predicted is not None else None
        old, new = (_means(gains[group], recall[group]) for group in (known, ~known))
        scores.append(Score(name, *old, error, fit_time, top_time, *new))
    sizes = len(fitted), int(asked.nnz), int(known.sum())
    return Evaluation(by, n, *sizes, scores, int((~known).sum()), liked, int(wanted.nnz), overlap)


def _given(fitted: Ratings, test: Ratings) -> tuple[Ratings, Ratings, int]:
    """Return the ratings, the test's other pairs with their ids numbered alike, and how many both have."""
    none = fitted.subset(np.zeros(len(fitted), bool))
    held = replace(replace(none, times=None).extended(test), explicit=test.explicit, declared=test.declared)
    both = holds(fitted.matrix, row_of_entries(held.matrix), held.matrix.indices)
    if both.all():
        raise InputError("Every pair of the test set is among the ratings to fit. Take them out of those.")
    return fitted, held.subset(~both), int(both.sum())


def _likes(held: Ratings, ratings: Ratings, least: float | None) -> tuple[Sparse, float | None]:
    """Return the held-out ratings that are liked, and the least value that is."""
    values = held.matrix.data
    if least is not None:
        least = number(least, "liked", -MAX_VALUE, MAX_VALUE)
        if not held.explicit and values.max() == 1:
            raise InputError("The held-out rows have no values, so each counts as liked. Leave liked out.")
    elif held.explicit:
        scale, every = (ratings if ratings.explicit else held).scale, np.r_[ratings.matrix.data, values]
        least = float(np.min(every[scale.liked(every)], initial=scale.like))
    if least is None:
        return held.matrix, None
    if not (values >= least).any():
        raise InputError(
            f"No held-out rating is {least:g} or more, so none is liked. Give a lower liked (--liked)."
        )
    return entries(held.matrix, values >= least), least


def _means(gains: Array, recall: Array) -> tuple[float | None, float | None, float | None]:
    if not len(gains):
        return None, None, None
    return float(gains.mean()), float(gains.std() / len(gains) ** 0.5), float(recall.mean())


def _timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """Time a call, and repeat it if loading or compiling kernels may have been much of the time."""
    for _ in range(2):
        with install_recorder("numba:compile") as compiles:
            start = time.perf_counter()
            result = call()
            seconds = time.perf_counter() - start
        if seconds > 3 and not compiles.buffer:
            break
    return result, seconds


def _plans(names: list[str], settings: dict[str, Any], seed: int | None) -> dict[str, dict[str, Any]]:
    """Return each method's arguments, checked before any work."""
    given, plans = {name: value for name, value in settings.items() if value is not None}, {}
    for name in names:
        own = {setting: given[setting] for setting in TAKES.get(name, ()) if setting in given}
        plans[name] = MethodSettings(name, seed, **own).checked().given()
    for unused in given.keys() - {setting for plan in plans.values() for setting in plan}:
        raise InputError(f"None of these methods takes {unused}. Leave it out.")
    return plans
