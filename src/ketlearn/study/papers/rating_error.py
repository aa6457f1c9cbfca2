"""Figure 6 of Jain and Dasgupta: the mean absolute error of Tang's algorithm against the training ratio."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ketlearn import recommend
from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.recommend.filter import WEIGHTS
from ketlearn.recommend.prediction import Biases
from ketlearn.recommend.settings import MAX_RANK, MAX_SAMPLES
from ketlearn.recommend.sparse import row_of_entries
from ketlearn.recommend.tang import SAMPLES
from ketlearn.study.curves import curves, means
from ketlearn.study.definition import Picture, Results, Study
from ketlearn.study.settings import Setting
from ketlearn.study.trials import Trial, TrialRows

if TYPE_CHECKING:
    from polars import DataFrame

RAW = "tang-raw"
METHODS = (RAW, "mean", "bias", "tang", "svd", "auto")
_NAMES = {
    RAW: "Tang, on the ratings",
    "mean": "the mean rating",
    "bias": "user and item biases",
    "tang": "biases + Tang",
    "svd": "biases + exact SVD",
    "quantum": "biases + quantum (simulated)",
    "auto": "biases + factors (auto)",
    "train": "training ratio",
    "mae": "mean absolute error",
}


def score(trial: Trial) -> TrialRows:
    """Hide some ratings, and predict all of them by each method."""
    # One seed for every ratio nests the training sets, so that a trial's curve is smooth.
    seed = int(trial.shared("split").integers(2**32))
    ratings = trial["ratings"].read(recommend.read_ratings)
    fitted, hidden = recommend.split(ratings, "global", train=trial["train"], seed=seed)
    users, items = row_of_entries(hidden.matrix).astype(np.int64), hidden.matrix.indices

    def predict(method: str) -> Reals:
        if method == "mean":
            return np.full(len(items), fitted.matrix.data.mean())
        if method == "bias":
            return Biases.fit(fitted.matrix).predict(fitted.matrix, users, items, None)
        name = method.removesuffix("-raw")
        samples = trial["samples"] if name == "tang" else None
        weights = WEIGHTS if name == "auto" else None  # they only rank, so none need be chosen
        model = recommend.fit(fitted, name, rank=trial["rank"], samples=samples, weights=weights, seed=seed)
        if method == RAW:
            return np.asarray(
                np.vecdot(model.scorer.profiles(fitted.matrix)[users], model.scorer.right[items])
            )
        return model.predict_many([hidden.users[u] for u in users], [hidden.items[i] for i in items])

    errors = [np.abs(predict(method) - hidden.matrix.data).mean() for method in trial["methods"]]
    return {"method": trial["methods"], "mae": np.round(errors, 6), "hidden_ratings": len(items)}


def check(settings: Mapping[str, Any]) -> None:
    """Refuse a file that has no values, or too few to split."""
    ratings = settings["ratings"].read(recommend.read_ratings)
    if not ratings.explicit:
        raise InputError(
            "These ratings have no values, so there is no error to measure. Give a rating column."
        )
    for train in {min(settings["train"]), max(settings["train"])}:
        recommend.split(ratings, "global", train=train)


def figures(results: Results) -> dict[str, Picture]:
    """Draw the paper's method beside the mean rating, and the others on a finer scale."""
    table, pictures = results.table, {}
    bands = f"Means of {results.trials} random splits, with 95% bands."
    for name, methods, caption in (
        ("error", (RAW, "mean", "tang"), "Tang's algorithm on the ratings as they are, and after biases."),
        ("error-after-biases", (*METHODS[2:], "quantum"), "The methods that take out biases first."),
    ):
        if not (part := table.filter(table["method"].is_in(methods))).is_empty():
            pictures[name] = Picture(
                curves(part, "train", "mae", by="method", names=_NAMES), f"{caption} {bands}"
            )
    return pictures


def tables(results: Results) -> "dict[str, DataFrame]":
    """Give each method's mean error at each ratio."""
    errors = means(results.table, "mae", ["train", "method"])
    return {"Mean absolute error": errors.pivot("method", index="train", values="mean")}


STUDY = Study(
    name="rating-error",
    summary="The error of predicted ratings against the training ratio (Jain and Dasgupta, Figure 6).",
    settings={
        "ratings": Setting(None, "Your file of user, item and rating.", kind=Path, required=True),
        "train": Setting(
            [k / 10 for k in range(1, 10)], "The share of ratings fitted.", least=0.001, most=0.999
        ),
        "methods": Setting(METHODS, "What predicts the ratings.", choices=(*METHODS, "quantum")),
        "rank": Setting(20, "The singular values kept.", least=1, most=MAX_RANK),
        "samples": Setting(SAMPLES, "Tang's q: the rows and columns drawn.", least=1, most=MAX_SAMPLES),
    },
    trial=score,
    trials=10,
    check=check,
    figures=figures,
    tables=tables,
    notes="""A random share of all ratings is fitted, and every other rating is predicted. The paper does
not name its data, its rank or its number of samples.

"tang-raw" is the paper's algorithm: the entry of ModFKV's low-rank matrix, in which a missing rating
counts as zero. The other methods take out the mean and the biases of users and items, and run on what is
left. "bias" is that first step alone, so its distance from the others is what their linear algebra
adds.""",
)
