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
    """Fit a recommender.

    Let A be the matrix [user, item] of ratings, with zero where there is none, and x a user's row. The
    methods score the items by:

        auto        a weighted sum of filters on the spectrum of the normalised AᵀA, as in `recommend.filter`
        svd         x V Vᵀ, with V the leading right singular vectors of A (Cremonesi et al. 2010)
        tang        the same, with V estimated from sampled rows by `modfkv` (Tang 2019)
        quantum     Σ_i a(σ_i) ⟨x, v_i⟩ v_i, with a the chance that phase estimation puts the singular
                    value σ_i above a threshold (Kerenidis and Prakash 2017)
        popularity  the number of ratings of each item

    Args:
        ratings: `Ratings`, or whatever `read_ratings` takes. Of a `SampleTree`, tang reads only the rows that
            it draws, and later those of the users asked about.
        method: One of the names above.
        rank: How many of the largest singular values to keep. By default it is chosen from the size.
        weights: For auto, the weight of each term. By default they are fitted on held-out ratings.
        threshold: For tang and quantum, the least singular value to keep, in place of a rank.
        samples: For tang, the number q of rows and of columns to draw.
        kappa: For quantum, the share of the threshold below it within which a singular value may go either
            way.
        phase_bits: For quantum, the qubits of the phase register.
        seed: The seed of the splits and the draws.

    Returns:
        The model, whose `settings` say what was chosen.

    Raises:
        InputError: If the ratings cannot be read, the method takes no such setting, or no singular value
            passes the threshold.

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
    """Open a saved recommender. Nothing in the file is executed.

    Args:
        path: A file that `Model.save` wrote.

    Returns:
        The model, with its ratings.

    Raises:
        InputError: If the file cannot be read, is damaged, or holds something else.
    """
    return archive.load(path, {KIND: Model.from_archive})
