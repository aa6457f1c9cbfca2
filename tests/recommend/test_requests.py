"""Chosen items, sessions, similar items and frames."""

import numpy as np
import polars as pl
import pytest

from ketlearn import InputError, recommend


@pytest.fixture(scope="module", params=["auto", "svd", "tang", "quantum", "popularity"])
def model(request, clubs):
    settings = {} if request.param in ("auto", "popularity") else {"rank": 4}
    return recommend.fit(clubs.with_titles({"i1": "One"}), request.param, **settings)


@pytest.mark.parametrize("user", ["u0", "nobody"])
def test_a_choice_of_items_filters_the_whole_list(model, user):
    allow, exclude = {f"i{item}" for item in range(0, 60, 2)} | {"unknown"}, ["i2", "i4", "i5", "other"]
    everything = model.top(user, 60)
    expected = [pair for pair in everything if pair[0] in allow and pair[0] not in exclude]
    assert model.top(user, 5, allow=allow, exclude=exclude) == expected[:5]
    assert dict(model.top_all(60, [user] * 9, allow=allow, exclude=exclude)[user]) == pytest.approx(
        dict(expected), abs=1e-5
    )
    assert model.top(user, 3, exclude=everything[0][0]) == everything[1:4]
    assert model.top(user, allow=[]) == []
    drawn = model.sample(user, 50, seed=0, allow=allow, exclude=exclude)
    assert len(drawn) == 50
    assert set(drawn) <= dict(expected).keys()


def test_a_session_counts_as_additions_would_and_is_not_stored(model, tmp_path):
    session, size, before = {"i31": 5, "i32": 4, "i3": 1, "unknown": 5}, len(model.ratings), model.top("u0")
    model.save(tmp_path / "m.npz")
    stored = recommend.load(tmp_path / "m.npz")
    for item, value in session.items():
        stored.add("u0", item, value)
        stored.add("guest", item, value)
    assert model.top("u0", session=session) == stored.top("u0")
    assert model.top(session=session) == stored.top("guest")
    assert model.sample(session=session, seed=1) == stored.sample("guest", seed=1)
    assert (len(model.ratings), model.top("u0")) == (size, before)
    assert model.top(session=["i31", "i32"]) == model.top(session={"i31": 5, "i32": 5})
    assert model.top(session=["unknown"]).fallback


@pytest.mark.parametrize(
    "session", [None, {"i1": "good"}, {"i1": np.nan}, [None], pl.DataFrame({"a": [], "b": []})]
)
def test_bad_sessions(clubs, session):
    with pytest.raises(InputError):
        recommend.fit(clubs, "popularity").top(session=session)


def test_similar_items_are_those_of_the_same_club(model):
    closest = model.similar("i0", 5)
    assert {int(item[1:]) // 15 for item, _ in closest} == {0}
    assert "i0" not in dict(model.similar("i0", 60))
    assert model.similar("i0", 4, exclude=[closest[0][0]]) == closest[1:]
    assert dict(model.similar(closest[0][0], 60))["i0"] == pytest.approx(closest[0][1])
    with pytest.raises(InputError, match="knew no item"):
        model.similar("unknown")


def test_an_item_that_the_fans_dislike_is_not_similar():
    rows = [(user, item, mark) for user in range(9) for item, mark in zip("abc", (5, 1, 5), strict=True)]
    model = recommend.fit(recommend.Ratings.from_columns(*zip(*rows, strict=True)))
    assert list(dict(model.similar("a"))) == ["c"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_go_in_and_come_out(clubs, library):
    frames = pytest.importorskip(library)

    def rows(result):
        frame = getattr(result, f"to_{library}")()
        return list(frame.columns), list(zip(*(frame[name] for name in frame.columns), strict=True))

    given = getattr(clubs, f"to_{library}")()
    model = recommend.fit(recommend.read_ratings(given, titles=dict.fromkeys(clubs.items, "T")))
    assert rows(model.ratings) == rows(clubs)
    assert rows(model.top("u1", 3)) == (["item", "score", "title"], [(*p, "T") for p in model.top("u1", 3)])
    assert rows(model.sample("u1", 2, seed=0))[1] == [(item, "T") for item in model.sample("u1", 2, seed=0)]
    assert rows(model.top("u1", 0))[1] == []
    everyone = model.top_all(99, frames.Series(["u2", "nobody"]))
    assert rows(everyone) == (
        ["user", "rank", "item", "score", "title", "fallback"],
        [(u, k, *pair, "T", u == "nobody") for u in everyone for k, pair in enumerate(everyone[u], 1)],
    )
    session = frames.DataFrame({"rating": [5, 1], "movieId": ["i1", "i20"]})
    assert model.top(session=session) == model.top(session={"i1": 5, "i20": 1})
    assert model.top(session=session["movieId"]) == model.top(session=["i1", "i20"])
    assert list(dict(model.top("nobody", allow=session[:1]))) == ["i1"]
    if library == "pandas":
        assert model.top(session=session.set_index("movieId")["rating"]) == model.top(session=session)
    result = recommend.evaluate(given, "svd")
    assert [row[:2] for row in rows(result)[1]] == [(score.method, score.ndcg) for score in result.scores]
