import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.stats import chisquare

from ketlearn import InputError, recommend
from ketlearn.recommend import SampleTree, modfkv


@pytest.fixture
def matrix(rng):
    left, right = (np.linalg.qr(rng.normal(size=(size, 3)))[0] for size in (150, 40))
    return (left * [30, 20, 12] @ right.T + 0.03 * rng.normal(size=(150, 40))) * (
        rng.random((150, 40)) < 0.95
    )


def fits(drawn, row):
    expected = len(drawn) * row**2 / (row @ row)
    bins = np.where(expected < 10, expected.argmax(), np.arange(len(row)))
    observed, expected = np.bincount(bins[drawn], minlength=len(row)), np.bincount(bins, expected, len(row))
    return chisquare(observed[expected > 0], expected[expected > 0]).pvalue > 1e-5


def test_merging_repeats_leaves_the_papers_w(matrix):
    tree, q, rng = SampleTree.from_sparse(matrix), 60, np.random.default_rng(5)
    rows = tree.sample_rows(q, seed=rng)
    columns = tree.sample_columns(rng.choice(rows, q), seed=rng)
    norms = (matrix**2).sum(1)
    by_row, by_column = norms / norms.sum(), (matrix[rows] ** 2 / norms[rows, None]).mean(0)
    left, values, _ = np.linalg.svd((matrix / np.sqrt(np.outer(by_row, by_column)))[rows][:, columns] / q)
    vectors = (matrix[rows] / np.sqrt(q * by_row[rows, None])).T @ left[:, :3] / values[:3]
    sketch = modfkv(tree, samples=q, rank=3, seed=5)
    assert_allclose(sketch.singular_values, values[:3])
    assert_allclose(sketch.right @ sketch.right.T, vectors @ vectors.T, atol=1e-10)


def test_the_sketch_converges_to_the_truncated_svd(matrix):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    best, tree = left[:, :3] * values[:3] @ right[:3], SampleTree.from_sparse(matrix)
    sketches = [modfkv(tree, samples=q, rank=3, seed=seed) for q in (30, 1000, 100_000) for seed in range(8)]
    errors = [np.linalg.norm(matrix @ s.right @ s.right.T - best) / np.linalg.norm(best) for s in sketches]
    errors = np.reshape(errors, (3, -1)).mean(axis=1)
    assert errors[0] > 2 * errors[1] > 4 * errors[2]
    assert errors[2] < 0.015
    assert_allclose(sketches[-1].singular_values, values[:3], rtol=0.01)
    assert len(modfkv(tree, samples=5000, threshold=15).singular_values) == 2


@pytest.mark.parametrize("draws", [None, 10**6])
def test_samples_follow_the_squared_row(matrix, draws):
    tree = SampleTree.from_sparse(matrix)
    sketch = modfkv(tree, samples=20, rank=3)
    drawn = sketch.sample(tree, 4, 10_000, draws=draws, seed=0)
    assert len(drawn) == 10_000
    assert fits(drawn, sketch.right @ (matrix[4] @ sketch.right))
    assert not fits(drawn, sketch.right @ (matrix[5] @ sketch.right))


def test_inner_products_converge(matrix):
    tree = SampleTree.from_sparse(matrix)
    sketch = modfkv(tree, samples=50, rank=3)
    exact = sketch.sample_rows @ matrix[0]
    assert_allclose(sketch.inner_products(tree, 0, draws=None), exact)
    few, many = (np.linalg.norm(sketch.inner_products(tree, 0, draws=n) - exact) for n in (50, 50_000))
    assert 0 < many < min(few / 5, 0.03 * np.linalg.norm(exact))


@pytest.mark.parametrize("method", ["tang", "quantum", "svd"])
@pytest.mark.parametrize("seen", [True, False])
def test_a_model_samples_by_squared_score(clubs, method, seen):
    model = recommend.fit(clubs, method, rank=4)
    row = model.scorer.scores(clubs.matrix[[0]])[:, 0] * (seen | (model.vector("u0") == 0))
    assert fits([clubs.item_ids.find(item) for item in model.sample("u0", 20_000, seed=1, seen=seen)], row)


def test_sampling_ends_when_nothing_can_be_accepted():
    model = recommend.fit(sp.csr_array([[1.0, 1, 0], [0, 0, 1]]), "tang", rank=2)
    drawn = model.sample(0, 2, seed=0)
    assert (drawn, drawn.fallback) == ([2, 2], True)


def test_bad_arguments(matrix):
    tree = SampleTree.from_sparse(matrix)
    for call in lambda: modfkv(matrix, rank=1), lambda: modfkv(tree), lambda: modfkv(tree, samples=0, rank=1):
        with pytest.raises(InputError):
            call()


def test_a_model_of_a_tree_is_that_of_its_matrix(matrix):
    ours, usual = (
        recommend.fit(given, "tang", rank=3)
        for given in (SampleTree.from_sparse(matrix), sp.csr_array(matrix))
    )
    assert ours.settings == usual.settings
    assert ours.top("7") == usual.top(7)
    assert ours.sample(7, seed=0) == usual.sample(7, seed=0)
    assert dict(ours.top_all(3)) == dict(usual.top_all(3))
    assert ours.top_all(3, [7, "007", 150, -1]).fallback.tolist() == [False, True, True, True]
    assert recommend.fit(SampleTree.from_sparse(matrix), "svd").top(7) == recommend.fit(
        usual.ratings, "svd"
    ).top(7)


def test_a_model_reads_only_some_rows_of_a_tree(rng, monkeypatch):
    tree, read, to_sparse = SampleTree((2**20, 30)), [], SampleTree.to_sparse
    tree.update(
        rng.integers(2**12, size=30_000) << 8, rng.integers(30, size=30_000), rng.integers(1, 6, 30_000)
    )
    monkeypatch.setattr(
        SampleTree, "to_sparse", lambda self, rows: read.append(len(rows)) or to_sparse(self, rows)
    )
    model = recommend.fit(tree, "tang", rank=3, samples=50)
    assert not model.top(256).fallback
    assert model.top(1).fallback
    assert len(model.sample(256, 3) + model.similar(0, 3) + model.top_all(3, [256])[256]) == 9
    assert 1 <= model.predict(256, 0) <= 5
    assert sum(read) < 200


def test_a_model_follows_its_tree_and_saves_it_whole(matrix, tmp_path):
    tree = SampleTree.from_sparse(matrix * (np.arange(40) % 3 == np.arange(150)[:, None] % 3))
    model, size = recommend.fit(tree, "tang", rank=3, samples=30), tree.entries
    first, second, third = dict(model.top(0, 3))
    tree.update(0, first, 1.0)
    model.add(0, second, 1)
    model.add_many(recommend.Ratings.from_columns([0, "new"], [third, 1], [1, 2]))
    assert not {first, second, third} & dict(model.top(0, 40)).keys()
    model.save(tmp_path / "m.npz")
    again = recommend.load(tmp_path / "m.npz")
    assert (len(again.ratings), tree.entries) == (size + 4, size + 1)
    assert (again.top(0), again.top("new"), again.top("x")) == (
        model.top(0),
        model.top("new"),
        model.top("x"),
    )
    assert again.predict(0, 5) == pytest.approx(model.predict(0, 5))


def test_trees_that_no_model_can_be_fitted_on():
    wide = SampleTree((2, 2**30))
    with pytest.raises(InputError, match="Every rating is zero"):
        recommend.fit(wide, "tang")
    wide.update(0, 5, 1.0)
    with pytest.raises(InputError, match="Use modfkv"):
        recommend.fit(wide, "tang")
