import numpy as np
import polars as pl
import pytest

from ketlearn import InputError, recommend, study
from ketlearn.recommend import Ratings
from tests.oracles.ratings import ranking_quality


def test_splits_by_time():
    ratings = Ratings.from_columns([*"aaaaabbbbb"], [*"vwxyzvwxyz"], times=[5, 1, 2, 3, 4, 6, 7, 10, 9, 8])
    assert recommend.split(ratings, "latest")[1].times.tolist() == [5, 10]
    assert recommend.split(ratings, "time")[1].times.tolist() == [10, 9]
    with pytest.raises(InputError, match="no rating to test"):
        recommend.split(ratings, train=1)


@pytest.mark.parametrize(("liked", "least"), [(None, 4), (5, 5), (0, 0)])
def test_evaluate_matches_a_plain_count(clubs, liked, least):
    result = recommend.evaluate(clubs, ["svd"], rank=4, train=0.7, liked=liked)
    assert [score.method for score in result.scores] == ["popularity", "bias", "svd"]
    train, test = recommend.split(clubs, train=0.7)
    model, likes = recommend.fit(train, "svd", rank=4), test.subset(test.matrix.data >= least)
    scores = model.scorer.scores(train.matrix).T
    assert (result.liked, result.likes, result.new_users) == (least, len(likes), 0)
    assert result["svd"].ndcg == pytest.approx(ranking_quality(scores, train.matrix, likes.matrix))
    wanted = likes.to_polars().group_by("user").agg("item").rows()
    recalls = [np.mean([item in dict(model.top(user)) for item in items]) for user, items in wanted]
    assert result["svd"].recall == pytest.approx(np.mean(recalls))
    errors = [model.predict(user, item) - value for user, item, value in test.to_polars().rows()]
    assert result["svd"].mae == pytest.approx(np.abs(errors).mean())
    assert recommend.evaluate(clubs, "svd", liked=liked, users=7).users == 7


def test_a_given_test_set_scores_known_and_new_users_apart(clubs):
    model = recommend.fit(clubs, "svd", rank=4)
    first, second = dict(model.top("u0", 2))
    rated = clubs.items[clubs.matrix.indices[0]]
    test = pl.DataFrame(
        [
            ("stranger", model.top("stranger")[0][0], 5),
            ("u0", first, 1),
            ("u0", second, 4),
            ("u0", "brand new", 5),
            ("u0", rated, 5),
            ("u1", model.top("u1")[0][0], 2),
        ],
        ["user", "item", "rating"],
        orient="row",
    )
    result = recommend.evaluate(clubs, "svd", test=test, rank=4)
    assert (result.train, result.test, result.likes, result.overlap) == (len(clubs), 5, 3, 1)
    assert (result.users, result.new_users) == (1, 1)
    score, gain = result["svd"], 1 / np.log2(3)
    assert (score.ndcg, score.recall, score.new_ndcg) == pytest.approx((gain / (1 + gain), 0.5, 1))
    errors = [model.predict(user, item) - value for user, item, value in test[[0, 1, 2, 3, 5]].rows()]
    assert score.mae == pytest.approx(np.abs(errors).mean())
    events = recommend.evaluate(clubs, "svd", test=test[:1, :2], rank=4)["svd"]
    assert (events.ndcg, events.new_ndcg, events.mae) == (None, 1, None)


def test_every_play_is_a_hit(clubs, rng):
    plays = clubs.to_polars().with_columns(rating=rng.geometric(0.1, len(clubs)))
    result = recommend.evaluate(plays, "svd")
    assert (result.liked, result.likes) == (1, result.test)


def test_on_movielens_most_users_after_a_time_are_new(movielens):
    result = recommend.evaluate(movielens, "svd", by="time")
    assert (result.users, result.new_users, result.liked) == (28, 88, 4)
    assert result["svd"].new_ndcg > 2 * result["svd"].ndcg


def test_bad_arguments(clubs):
    for options, message in (
        ({"by": "time"}, "needs a time"),
        ({"kappa": 0.1}, "takes kappa"),
        ({"liked": 6}, "none is liked"),
        ({"test": clubs}, "Every pair"),
        ({"test": clubs, "by": "global"}, "Leave out the split"),
        ({"methods": clubs}, "test="),
    ):
        with pytest.raises(InputError, match=message):
            recommend.evaluate(clubs, **{"methods": "svd"} | options)


def test_the_ticks_of_the_error_plots_are_numbers(clubs, tmp_path):
    clubs.to_polars().write_csv(tmp_path / "r.csv")
    settings = {"ratings": tmp_path / "r.csv", "train": [0.2, 0.8], "rank": 2, "samples": 50}
    for picture in study.run("rating-error", settings, trials=2, workers=1).figures.values():
        picture.figure.draw_without_rendering()
        axes = picture.figure.axes[0]
        for labels, ticks in (
            (axes.get_xticklabels(), axes.get_xticks()),
            (axes.get_yticklabels(), axes.get_yticks()),
        ):
            assert len(ticks) > 1
            assert [float(label.get_text().replace("−", "-")) for label in labels] == pytest.approx(ticks)
