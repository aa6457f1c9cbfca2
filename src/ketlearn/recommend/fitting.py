"""From ratings, a sampling tree or a file to a model."""

from collections.abc import Mapping
from typing import Any

from ketlearn.io import archive
from ketlearn.io.atomic import PathLike
from ketlearn.recommend.methods import MethodSettings, fit_filter, fit_projection, fit_sketch
from ketlearn.recommend.model import KIND, Model
from ketlearn.recommend.ranking import Popularity
from ketlearn.recommend.reading import read_ratings
from ketlearn.recommend.sparse import column_counts
from ketlearn.recommend.tree import SampleTree
from ketlearn.recommend.tree_model import TreeModel


def fit(
    ratings: Any,
    method: str = "auto",
    *,
    rank: int | None = None,
    weights: Mapping[str, float] | None = None,
    threshold: float | None = None,
    samples: int | None = None,
    kappa: float | None = None,
    phase_bits: int | None = None,
    seed: int | None = 0,
) -> Model:
    """Fit `Ratings`, or whatever `read_ratings` takes, by auto, svd, tang, quantum or popularity.

    Every method but popularity keeps the `rank` largest singular values; tang and quantum may keep those
    above a `threshold` instead. auto chooses its `weights` on a validation split, unless they are given.
    `samples` is Tang's q. `kappa` and `phase_bits` are the quantum method's.

    Of a `SampleTree`, tang reads only the rows that it draws, and later those of the users asked about.

    >>> from ketlearn.recommend import Ratings
    >>> model = fit(Ratings.from_columns(["ann", "ann", "bo", "cy"], ["tea", "jam", "tea", "ale"]))
    >>> [item for item, score in model.top("bo")]
    ['jam', 'ale']
    """
    settings = MethodSettings(method, seed, rank, weights, threshold, samples, kappa, phase_bits).checked()
    if method == "tang" and isinstance(ratings, SampleTree):
        return TreeModel(ratings, *fit_sketch(ratings, settings))
    given = read_ratings(ratings)
    if method == "popularity":
        counts = column_counts(given.matrix)
        return Model(given, Popularity(counts), settings, counts)
    if method == "auto":
        return Model(given, *fit_filter(given.matrix, given.scale, settings))
    return Model(given, *fit_projection(given.projected(given.matrix), settings))


def load(path: PathLike) -> Model:
    """Return the model that `save` wrote. Nothing in the file is executed."""
    return archive.load(path, {KIND: Model.from_archive})
