"""The contract that every method keeps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import InputError, recommend
from ketlearn.recommend import Ratings

METHODS = ["auto", "svd", "tang", "quantum"]


@pytest.fixture(params=METHODS)
def model(request, clubs):
    return recommend.fit(clubs, request.param, **({} if request.param == "auto" else {"rank": 4}))


def names(top):
    return [item for item, _ in top]


def clubs_of(top):
    return {int(item[1:]) // 15 for item in names(top)}


def test_top_finds_the_users_club_and_lists_only_what_remains(model, clubs):
    assert [clubs_of(model.top(f"u{user}", 4)) for user in range(4)] == [{0}, {1}, {2}, {3}]
    everything = model.top("u0", 1000)
    assert sorted(names(everything)) == sorted(np.array(clubs.items)[model.vector("u0") == 0])
    assert list(dict(everything).values()) == sorted(dict(everything).values(), reverse=True)
    assert not everything.fallback
    assert model.top("u0", 0) == []


def test_all_at_once_equals_one_at_a_time(model):
    everyone, some = model.top_all(5), model.top_all(5, ["u70", "nobody", "u3"])
    assert len(everyone) == 120
    for user in "u3", "u70":
        assert dict(everyone[user]) == pytest.approx(dict(model.top(user, 5)), rel=1e-4)
        assert names(some[user]) == names(everyone[user])
    assert some.fallback.tolist() == [False, True, False]


def test_an_unknown_user_gets_the_most_liked_items(model, clubs):
    top = model.top("nobody", 3)
    assert top.fallback
    assert [score for _, score in top] == sorted((clubs.matrix >= 4).sum(0))[:-4:-1]
    assert model.sample("nobody", 3, seed=0).fallback
    assert model.predict("nobody", "nothing") == pytest.approx(clubs.matrix.data.mean())


@pytest.mark.parametrize("reload", [False, True])
def test_additions_count_at_once(model, clubs, reload, tmp_path):
    if reload:
        model.save(tmp_path / "m.npz")
        model = recommend.load(tmp_path / "m.npz")
    first, second = names(model.top("u0", 2))
    model.add("u0", first, 0)
    model.add("u0", second, -3)
    model.add("u0", "brand new", 5)
    for item in "i31", "i32", "i33", "i34":
        model.add(9, item, 5)
    before = model.top("u0", 99), model.top("9", 4), model.predict(9, "i35")
    assert not {first, second, "brand new"} & {*names(before[0]), *model.sample("u0", 300, seed=0)}
    assert (clubs_of(before[1]), before[1].fallback) == ({2}, False)
    assert (len(model.ratings), model.ratings.users[-1], len(clubs.users)) == (len(clubs) + 7, 9, 120)
    model.save(tmp_path / "m.npz")
    for each in model, recommend.load(tmp_path / "m.npz"):
        assert (each.top("u0", 99), each.top(9, 4), each.predict("9", "i35")) == before
        assert each.sample("u1", seed=3) == model.sample("u1", seed=3)


@pytest.mark.parametrize(
    "rating", [("new", "i1", np.nan), ("new", "i1"), ("new", None, 1), ("", "i1", 1), ("new", "i1", "x")]
)
def test_a_refused_addition_changes_nothing(clubs, rating):
    model = recommend.fit(clubs, "svd")
    with pytest.raises(InputError):
        model.add(*rating)
    assert model.ratings is clubs


def test_the_seed_and_the_settings_give_the_model_again(model, clubs):
    assert recommend.fit(clubs, **model.settings).top("u5") == model.top("u5")


def test_predictions_agree_and_stay_in_range(model):
    users, items = (
        [f"u{n}" for n in range(100)] + ["nobody"],
        ["nothing"] + [f"i{n % 60}" for n in range(100)],
    )
    many = model.predict_many(users, items)
    assert many[::20] == pytest.approx(list(map(model.predict, users[::20], items[::20])))
    assert 1 <= many.min() < many.max() <= 5


def test_ids_stay_as_given(tmp_path):
    model = recommend.fit(
        Ratings.from_columns(["007", "7", 1, 1], [10, "010", 10, 2.5]).with_titles({10: "Ten"})
    )
    model.save(tmp_path / "m.npz")
    for each in model, recommend.load(tmp_path / "m.npz"):
        assert names(each.top(1)) == names(each.top("1")) == names(each.top(np.int8(1))) == ["010"]
        assert set(names(each.top("007"))) == {"010", 2.5}
        assert set(names(each.top(7))) == {10, 2.5}
        assert each.title("10") == "Ten"
    with pytest.raises(InputError, match="no values"):
        model.predict(1, 10)


@pytest.mark.parametrize("method", METHODS)
@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5), st.sampled_from([-1, 0, 5, 1e12])), max_size=15)
)
def test_any_small_table_works(method, rows):
    ratings = Ratings.from_columns(*zip(*rows, (0, 0, 1), strict=True))
    model = recommend.fit(ratings, method)
    unseen = set(ratings.items) - {0} - {item for user, item, _ in rows if user == 0}
    assert sorted(names(model.top(0))) == sorted(unseen)
    assert np.isfinite([model.predict(0, 1), *dict(model.top(0)).values()]).all()
    assert set(model.sample(0, 2, seed=0)) <= unseen


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "als"}, "no method 'als'"),
        ({"rank": 0}, "rank must be"),
        ({"seed": -1}, "seed must be"),
        ({"samples": 10}, "takes no samples"),
        ({"weights": {"luck": 1}}, "weights"),
        ({"method": "tang", "threshold": 1e6}, "No singular value"),
        ({"method": "quantum", "threshold": 1e6}, "No singular value"),
    ],
)
def test_bad_settings(clubs, settings, message):
    with pytest.raises(InputError, match=message):
        recommend.fit(clubs, **settings)


def test_a_damaged_file_is_refused(clubs, tmp_path):
    recommend.fit(clubs, rank=4).save(tmp_path / "m.npz")
    arrays = dict(np.load(tmp_path / "m.npz"))
    arrays["scorer.first.columns"][0] = 10**6
    np.savez(tmp_path / "m.npz", **arrays)
    with pytest.raises(InputError, match="damaged"):
        recommend.load(tmp_path / "m.npz")


@pytest.mark.parametrize("method", ["svd", "tang", "quantum"])
def test_a_user_with_only_zeros_gets_popular_unseen_items(clubs, method):
    model = recommend.fit(clubs, method)
    first, *rest = model.top("nobody", 4)
    model.add("critic", first[0], 0)
    assert model.top("critic", 3).fallback
    assert [score for _, score in model.top("critic", 3)] == [score for _, score in rest]
    assert first[0] not in dict(model.top("critic", 100))
    assert model.top_all(3).fallback.sum() == 1


def test_a_prediction_follows_what_was_added(clubs):
    model = recommend.fit(clubs, rank=4)
    seen = [model.predict("u0", "i3")]
    model.add("u0", "i4", 1)
    seen.append(model.predict("u0", "i3"))
    model.add_many(Ratings.from_columns(["u0"], ["i4"], [5]))
    seen.append(model.predict("u0", "i3"))
    assert seen[0] != seen[1] != seen[2] == pytest.approx(model.predict_many(["u0"], ["i3"])[0])


@pytest.mark.parametrize("kind", ["string", "category", object])
def test_text_ids_in_pandas_match_a_list(kind):
    series = pytest.importorskip("pandas").Series
    users, items = ["7", "007", "b", "7"], ["z", "a", "z", "a"]
    ratings = Ratings.from_columns(series(users, [9, 8, 7, 6], kind), series(items, dtype=kind), [1, 2, 3, 4])
    assert (ratings.users, ratings.items) == (["7", "007", "b"], ["z", "a"])
    assert ratings.matrix.toarray().tolist() == [[1, 4], [0, 2], [3, 0]]
    with pytest.raises(InputError, match=r"users, at index 2.*missing"):
        Ratings.from_columns(series(["a", "a", None, "b"], dtype=kind), items)
