from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ketlearn import InputError, recommend
from ketlearn.recommend import Ratings, sparse
from ketlearn.recommend.filter import TERMS, FilterParameters, Terms
from ketlearn.recommend.lowrank import exact_svd
from ketlearn.recommend.neighbours import closest_pairs
from ketlearn.recommend.prediction import Factors
from ketlearn.recommend.shortlist import Shortlist
from ketlearn.recommend.sparse import as_sparse
from tests.oracles.ratings import ease_scores, niches, ranking_quality, tastes


@pytest.fixture
def matrix(rng):
    return sp.random_array((70, 50), density=0.2, rng=rng, format="csr", dtype=np.float32)


@pytest.mark.parametrize("width", [1, 37])
def test_products_match_dense_ones(matrix, rng, width):
    block, dense = rng.normal(size=(50, width)), matrix.toarray()
    assert_allclose(sparse.times(matrix, block), dense @ block, atol=1e-5)
    assert_allclose(sparse.gram_times(matrix, block), dense.T @ dense @ block, atol=1e-4)
    assert_allclose(sparse.spread(matrix, matrix.T.tocsr()), dense @ dense.T, atol=1e-5)


def test_closest_pairs_are_the_closest(matrix, rng):
    factor, gram = rng.normal(size=(50, 3)).astype(np.float32), (matrix.T @ matrix).toarray()
    pairs, explained = closest_pairs(matrix, factor, 10)
    places = pairs.tocoo().coords
    assert_allclose(pairs.data, gram[places], rtol=1e-5)
    assert_allclose(explained, (factor @ factor.T)[places], atol=1e-5)
    closeness = gram * gram.diagonal() ** -0.35 * (1 - np.eye(50))
    for row, kept in zip(closeness, pairs.toarray() > 0, strict=True):
        assert 9 <= kept.sum() <= 10
        assert row[kept].min() >= row[~kept].max()


@pytest.mark.parametrize("exact", [True, False])
def test_the_terms_add_up_to_the_scores(clubs, rng, exact):
    parameters = FilterParameters.of(clubs.matrix, True, 8)._replace(exact=exact)
    terms, weights = Terms(clubs.matrix, clubs.scale, parameters, rng), rng.normal(size=len(TERMS))
    values = terms.values(clubs.matrix, np.tile(np.arange(60), (120, 1)), {"evenness": 0.5})
    scorer = terms.combine(dict(zip(TERMS, weights, strict=True), evenness=0.5))
    assert_allclose(values @ weights, scorer.scores(clubs.matrix).T, atol=1e-4)


@pytest.mark.parametrize("method", ["auto", "svd"])
def test_skipping_items_changes_no_ranking(method):
    ratings = Ratings.from_sparse(tastes(200, 3000, 40))
    model = recommend.fit(ratings, method, rank=8)
    scores = np.where(ratings.matrix.toarray(), -np.inf, model.scorer.scores(ratings.matrix).T)
    top = model.top_all(7)
    assert_allclose(top.scores, -np.sort(-scores)[:, :7], atol=1e-5)
    assert_allclose(top.scores, np.take_along_axis(scores, top.columns, 1), atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tastes(300, 1200, 50, rank=6),
        lambda: tastes(3200, 100, 20, rank=8),
        lambda: niches(3200, 900, 15, groups=120),
        lambda: tastes(1500, 600, 20, strength=0),
    ],
    ids=["wide", "tall", "high rank", "no tastes"],
)
def test_auto_ranks_with_the_best(make):
    train, test = recommend.split(Ratings.from_sparse(make()))
    model = recommend.fit(train)
    rivals = [ease_scores(train.matrix, 100), ease_scores(train.matrix, 300), train.matrix.sum(0)]
    best = max(ranking_quality(scores, train.matrix, test.matrix) for scores in rivals)
    assert ranking_quality(model.scorer.scores(train.matrix).T, train.matrix, test.matrix) > 0.98 * best


@pytest.mark.parametrize(("users", "tables"), [(12, 50), (300, 1)])
def test_auto_tells_likes_from_dislikes(rng, users, tables):
    liked = []
    for _ in range(tables):
        rows = [(u, i, 5 if u % 2 == i % 2 else 1) for u in range(users) for i in rng.permutation(20)[:14]]
        top = recommend.fit(Ratings.from_columns(*zip(*rows, strict=True))).top_all(1)
        liked += [top[user][0][0] % 2 == user % 2 for user in top]
    assert np.mean(liked) > 0.9


def test_movielens(movielens):
    assert recommend.evaluate(movielens.to_polars().select("user", "item"), "auto")["auto"].ndcg > 0.35
    scores = recommend.evaluate(movielens, "auto", by="global", rank=8)
    assert scores["auto"].mae < min(0.665, scores["bias"].mae - 0.005)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_the_sketch_is_near_the_truncated_svd(scale):
    matrix = tastes(3000, 300, 60, rank=4)
    values, vectors = recommend.sketch_svd(matrix * scale, 4, samples=1000, passes=2)
    left, exact, right = np.linalg.svd(matrix.toarray(), full_matrices=False)
    best = left[:, :4] * exact[:4] @ right[:4]
    assert_allclose(values / scale, exact[:4], rtol=0.01)
    assert np.linalg.norm(matrix @ vectors @ vectors.T - best) < 0.02 * np.linalg.norm(best)


@given(st.integers(1, 700), st.integers(0, 20), st.integers(1, 30), st.integers(0, 2), st.integers(0, 2**32))
def test_the_shortlist_is_that_of_a_full_sort(items, rank, n, links, seed):
    rng = np.random.default_rng(seed)
    right = rng.normal(size=(items, rank)) * rng.random((items, 1)) ** 4 / np.arange(1, rank + 1)
    profiles, rows = rng.normal(size=(5, rank)), sp.random_array((5, items), density=0.1, rng=rng).tocsr()
    shapes = [[], [(items, items)], [(items, 9), (9, items)]][links]
    chain = [(rng.random(shape) < 0.1) * rng.normal(0, 0.3, shape) for shape in shapes]
    allowed = rng.random(items) < 0.8
    expected = profiles @ right.T
    if chain:
        expected += reduce(np.matmul, chain, rows.toarray())
    expected[(rows.toarray() != 0) | ~allowed] = -np.inf
    expected = np.pad(expected, [(0, 0), (0, n)], constant_values=-np.inf)
    found, scores = np.empty((5, n), np.int64), np.empty((5, n), np.float32)
    Shortlist(right, list(map(sp.csr_array, chain))).fill(rows, profiles, None, found, scores, allowed)
    assert_allclose(scores, -np.sort(-expected)[:, :n], atol=1e-4)
    assert_allclose(scores, np.take_along_axis(expected, found, 1), atol=1e-4)


@pytest.mark.parametrize("method", ["svd", "tang"])
def test_the_unit_of_the_ratings_changes_no_ranking(rng, method):
    matrix = sp.csr_array(rng.random((50, 600)) * (rng.random((50, 600)) < 0.1))
    usual = recommend.fit(matrix, method).top_all().scores
    for unit in 1e-25, 1e15:
        assert_allclose(recommend.fit(matrix * unit, method).top_all().scores / unit, usual, rtol=1e-3)
    with pytest.raises(InputError, match="Rescale"):
        recommend.fit(matrix * 1e-60, method)


def test_equal_scores_go_in_the_order_of_the_items():
    model = recommend.fit(Ratings.from_columns(range(600), range(600)), "popularity")
    assert [item for item, _ in model.top(1, 4)] == [0, 2, 3, 4]


@pytest.mark.parametrize("rank", [3, 16])
def test_factors_are_ridge_regressions(matrix, rng, rank):
    right, rows = rng.normal(size=(50, rank)), matrix.astype(float)
    for row, profile in zip(rows.toarray(), Factors(right).profiles(rows), strict=True):
        own = right[row != 0]
        assert_allclose(profile, np.linalg.solve(own.T @ own + 15 * np.eye(rank), right.T @ row), atol=1e-12)


def test_threads_change_no_result(monkeypatch):
    matrix = tastes(3200, 100, 20)
    ratings = Ratings.from_sparse(sparse.with_values(matrix, np.arange(matrix.nnz) % 5 + 1.0))

    def results(count):
        monkeypatch.setattr("ketlearn.core.threads.available", lambda: count)
        model = recommend.fit(ratings, rank=16, weights=TERMS)
        return np.r_[model.top_all().scores.ravel(), model.predict_many(range(100), range(100))]

    whole = results(1)
    monkeypatch.setattr("ketlearn.recommend.shares.WORTH", 1000)
    shared = results(1)
    assert np.array_equal(results(3), shared)
    assert_allclose(shared, whole, atol=1e-3)


@pytest.mark.parametrize("largest", [50, 2**62])
def test_keys_sort_stably(rng, largest):
    keys = rng.choice(rng.integers(largest, size=30), 500)
    order, ascending = sparse.sort_stably(keys)
    assert np.array_equal(order, np.argsort(keys, kind="stable"))
    assert np.array_equal(ascending, np.sort(keys))


def test_a_chance_lead_over_popularity_is_not_taken():
    train, _ = recommend.split(Ratings.from_sparse(tastes(600, 500, 20, strength=0, seed=3)))
    assert recommend.fit(train).settings["weights"]["popularity"] == 1


@pytest.mark.parametrize("block", [(1, 1), (100, 110), (110, 100)])
def test_tied_singular_values_give_the_same_vectors_every_time(block):
    matrix = as_sparse(np.kron(np.eye(300 // min(block)), np.ones(block)))
    (values, vectors), again = exact_svd(matrix, 8), exact_svd(matrix, 8)
    assert np.array_equal(vectors, again[1])
    assert values == pytest.approx([np.sqrt(np.prod(block))] * min(8, 300 // min(block)))
    assert matrix.T @ (matrix @ vectors) == pytest.approx(vectors * values**2)
    assert vectors.T @ vectors == pytest.approx(np.eye(len(values)))
