"""The default ranks what a user will like."""

import io

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ketlearn import InputError, recommend
from ketlearn.recommend import Ratings
from ketlearn.recommend.filter import WEIGHTS
from ketlearn.recommend.scales import Scale, guess_kind
from ketlearn.recommend.sparse import entries, with_values
from tests.oracles.ratings import ease_scores, ranking_quality, stars, tastes

SCALES = {
    "stars": lambda x: x,
    "0 to 10": lambda x: 2.5 * (x - 1),
    "signed": lambda x: x - 3,
    "percent": lambda x: 20 * x,
    "thumbs": lambda x: 1.0 * (x >= 4),
    "signed thumbs": lambda x: np.where(x >= 4, 1.0, -1),
}


def shared(model, items, values, others):
    one, other = (model.top(session=dict(zip(items, each, strict=True))) for each in (values, others))
    return len(dict(one).keys() & dict(other).keys())


def likes(matrix, least):
    return with_values(kept := entries(matrix, matrix.data >= least), np.ones(kept.nnz))


@pytest.fixture(scope="module")
def simulated():
    train, test = recommend.split(stars(700, 300, 30))
    train, test = train.matrix, likes(test.matrix, 4)
    rivals = [ease_scores(likes(train, least), ridge) for least in (1, 4) for ridge in (30, 100)]
    return train, test, max(ranking_quality(scores, train, test) for scores in rivals)


@pytest.mark.parametrize("scale", SCALES)
def test_on_any_scale_likes_rank_first_and_opposites_differ(simulated, scale, rng):
    (train, test, best), rescale = simulated, SCALES[scale]
    rescaled = with_values(train, rescale(train.data))
    model = recommend.fit(rescaled)
    assert ranking_quality(model.scorer.scores(rescaled).T, train, test) > best
    for marks in [5], [5] * 8, [5, 1] * 6:
        values, others = rescale(np.array(marks, float)), rescale(6.0 - np.array(marks))
        assert (
            np.mean([shared(model, rng.permutation(300)[: len(marks)], values, others) for _ in range(10)])
            < 5
        )


def test_on_movielens_likes_rank_first_and_opposites_differ(movielens):
    train, test = recommend.split(movielens)
    model, wanted = recommend.fit(train), likes(test.matrix, 4)
    head = np.argsort(-np.bincount(train.matrix.indices))[:1200]  # EASE lists next to no others
    best = np.zeros(train.matrix.shape)
    ours = ranking_quality(model.scorer.scores(train.matrix).T, train.matrix, wanted)
    for least in 0, 4:
        best[:, head] = ease_scores(likes(train.matrix, least)[:, head], 100)
        assert ours > ranking_quality(best, train.matrix, wanted)
    assert shared(model, ["260"], [5], [0.5]) <= 2  # Star Wars
    assert "1196" in dict(model.top(session={260: 5}))  # its sequel
    rows = [train.matrix[[user]] for user in range(0, 610, 10)]
    overlaps = [shared(model, [train.items[i] for i in r.indices], r.data, 5.5 - r.data) for r in rows]
    assert np.quantile(overlaps, 0.9) <= 5


@pytest.mark.parametrize("users", [40, 600])
@pytest.mark.parametrize("session", [{6: 1, 7: -0.5}, {3: 8}, {3: -9}, {0: -8}, {}])
def test_the_most_rated_items_come_last_if_nobody_likes_them(rng, users, session):
    values = np.clip(np.repeat([-7, 7, 0, 0], 3) + rng.normal(size=(users, 12)), -10, 10)
    model = recommend.fit(
        sp.csr_array(values * (rng.random((users, 12)) < np.repeat([0.9, 0.5, 0.5, 0.5], 3)))
    )
    order = [item for item, _ in model.top("new", 12, session=session)]
    flops = {0, 1, 2} - session.keys()
    assert not flops & set(order[: 6 if session else 3])
    assert order[0] in (3, 4, 5) or session == {3: -9}


def test_the_case_of_signed_ratings(real_data):
    model = recommend.fit(real_data.parents[1] / "cases" / "signed_ratings.csv")
    assert [item[:4] for item, _ in model.top("new")] == ["good"] * 3 + ["plai"] * 4 + ["dull"] * 3


def test_a_dislike_lowers_the_items_neighbours(clubs):
    model = recommend.fit(clubs)
    club = [f"i{item}" for item in range(3, 15)]
    before, after = (
        sum(dict(model.top(n=60, session={"i0": 5, "i20": 5} | more, allow=club)).values())
        for more in ({}, {"i1": 1, "i2": 1})
    )
    assert after < before


def test_thumbs_down_count_against_even_where_they_fall_by_chance(rng):
    met = sp.csr_array(tastes(6000, 400, 6, rank=4, strength=3))
    model = recommend.fit(with_values(met, 1.0 * (rng.random(met.nnz) < 0.4)))
    assert shared(model, range(5), [1] * 5, [0] * 5) <= 5
    mixed = np.arange(10) % 2.0
    assert np.mean([shared(model, range(k, k + 10), mixed, 1 - mixed) for k in range(0, 200, 10)]) <= 5


@pytest.mark.parametrize("size", [300, 100_000])
@pytest.mark.parametrize(
    ("kind", "draw"),
    [
        ("strengths", lambda g, n: g.geometric(0.4, n)),
        ("strengths", lambda g, n: np.minimum(g.geometric(0.5, n), 4)),
        ("strengths", lambda g, n: 1 + g.poisson(0.2, n)),
        ("strengths", lambda g, n: g.poisson(30, n)),
        ("strengths", lambda g, n: np.minimum(g.zipf(1.7, n), 10**6)),
        ("strengths", lambda g, n: g.lognormal(5, 1, n)),
        ("strengths", lambda g, n: g.integers(1, 500, n)),
        ("ratings", lambda g, n: g.integers(1, 6, n)),
        ("ratings", lambda g, n: g.integers(0, 101, n)),
        ("ratings", lambda g, n: g.choice(5, n, p=[0.4, 0.3, 0.05, 0.1, 0.15]) + 1),
        ("ratings", lambda g, n: g.binomial(10, 0.7, n)),
        ("ratings", lambda g, n: g.random(n) < 0.1),
        ("ratings", lambda g, n: np.where(g.random(n) < 0.2, 5, 1)),
        ("ratings", lambda g, n: g.normal(0, 4, n)),
        ("ratings", lambda g, n: g.uniform(1, 5, n)),
    ],
)
def test_counts_are_told_from_ratings(rng, kind, draw, size):
    assert guess_kind(draw(rng, size).astype(float)) == kind


def test_a_stray_code_leaves_the_scale_as_it_is(rng):
    values = np.r_[rng.integers(1, 6, 5000), 999, -1]
    assert Scale.of(values, guess_kind(values)).liked(np.arange(1, 6)).tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("name", "values", "given", "kind"),
    [
        ("plays", [1, 5, 5], None, "strengths"),
        ("rating", [1, 1, 1, 1, 2, 2, 3], None, "ratings"),
        ("value", [1, 1, 1, 1, 2, 2, 3], None, "strengths"),
        ("rating", [1, 2, 900], None, "strengths"),
        ("rating", [1, 5, 5], "strengths", "strengths"),
    ],
)
def test_a_name_or_the_user_settles_the_kind(name, values, given, kind, tmp_path):
    text = f"user,item,{name}\n" + "".join(f"u{k},a,{value}\n" for k, value in enumerate(values))
    ratings = recommend.read_ratings(io.StringIO(text), kind=given)
    recommend.fit(ratings).save(tmp_path / "m.npz")
    assert ratings.kind == recommend.load(tmp_path / "m.npz").ratings.kind == kind


def test_one_play_is_no_dislike(rng):
    train, test = (part.matrix for part in recommend.split(tastes(600, 300, 25)))
    plays = with_values(train, np.ceil(rng.lognormal(1, 1.5, train.nnz)))
    plain, played = recommend.fit(train), recommend.fit(plays)
    usual = ranking_quality(plain.scorer.scores(train).T, train, test)
    assert ranking_quality(played.scorer.scores(plays).T, train, test) > 0.97 * usual
    assert shared(played, range(5), [1] * 5, [200] * 5) >= 6


def test_repeated_events_are_strength(clubs, tmp_path):
    frame = clubs.subset(clubs.matrix.data > 1).to_polars()
    users, items = frame["user"].to_list(), frame["item"].to_list()
    users, items = users + ["a"] * 41 + ["b"] * 41, [*items, *["i0"] * 40, "i20", "i0", *["i20"] * 40]
    events = Ratings.from_columns(users, items)
    recommend.fit(events).save(tmp_path / "m.npz")
    model = recommend.load(tmp_path / "m.npz")
    assert [int(model.top(user)[0][0][1:]) // 15 for user in "ab"] == [0, 1]
    for item in ["i0"] * 39 + ["i20"]:
        model.add("c", item)
    model.add_many(Ratings.from_columns(["c"], ["i0"]))
    assert model.top("c") == model.top("a") == model.top(session=["i0"] * 40 + ["i20"])
    once = Ratings.from_columns(users, items, repeats="latest")
    assert recommend.fit(once).top("a") == recommend.fit(once).top("b")
    assert recommend.fit(events, "svd").top("a") == recommend.fit(once, "svd").top("a")


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=20))
def test_repeats_add_up(rows):
    ratings, totals = (
        Ratings.from_columns(*zip(*rows, strict=True), range(len(rows), 0, -1), repeats="sum"),
        {},
    )
    for user, item, value in rows:
        totals[user, item] = totals.get((user, item), 0) + value
    assert {row[:2]: row[2] for row in ratings.to_polars().rows()} == totals


@pytest.mark.parametrize("settings", [{"kind": "stars"}, {"kind": "ratings"}, {"repeats": "mean"}])
def test_bad_readings(settings):
    with pytest.raises(InputError, match=r"must be|no values"):
        recommend.read_ratings(io.StringIO("user,item\na,b\n"), **settings)


def test_the_profiles_are_sums_by_weight(clubs, rng):
    scorer = recommend.fit(clubs, weights=WEIGHTS).scorer
    rows = with_values(clubs.matrix, rng.uniform(-1, 7, len(clubs)))
    own, felt = (with_values(rows, np.interp(rows.data, *scorer.curves[[0, k]])).toarray() for k in (1, 2))
    rated = rows.toarray() != 0
    weights, profiles = scorer.weigh(rows)
    assert_allclose(weights.data, own[rated], atol=1e-6)
    assert_allclose(
        profiles[:, 1:], np.c_[abs(own).sum(1), own @ scorer.left, felt @ scorer.taste], atol=1e-5
    )
