import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

from ketlearn import InputError
from ketlearn.recommend import SampleTree, subsample
from tests.oracles.ratings import PythonTree

ENTRY = st.tuples(st.integers(0, 4), st.integers(0, 69), st.sampled_from([0.0, -2.0, 1.0, 1e-3, 1e6]))


@given(st.lists(st.lists(ENTRY, min_size=1, max_size=80), min_size=1, max_size=6))
def test_updates_match_the_plain_tree(batches):
    tree, twin, dense = SampleTree((5, 70)), PythonTree(5, 70), np.zeros((5, 70))
    for batch in batches:
        tree.update(*zip(*batch, strict=True))
        for row, column, value in batch:
            twin.set(row, column, value)
            dense[row, column] = value
        assert tree.norm**2 == pytest.approx(twin.top[1])
    assert tree.entries == len(twin.values)
    assert_array_equal(tree.get(*np.indices(dense.shape)), dense)
    assert_array_equal(tree.to_sparse().toarray(), dense)
    assert_allclose(tree.row_norms(range(5)), np.linalg.norm(dense, axis=1))


def test_entries_are_drawn_by_their_squares(rng):
    dense = rng.uniform(1, 3, (7, 90)) * rng.choice([-1, 0, 1], (7, 90))
    dense[3] = 0
    tree = SampleTree.from_sparse(dense)
    for row, column, value in zip(
        rng.choice([0, 1, 6], 60), rng.integers(90, size=60), [0, 4] * 30, strict=True
    ):
        tree.update(row, column, value)
        dense[row, column] = value
    counts = np.zeros(dense.shape)
    np.add.at(counts, tree.sample_entries(200_000, seed=0), 1)
    assert not counts[dense == 0].any()
    assert chisquare(counts[dense != 0], 200_000 * dense[dense != 0] ** 2 / (dense**2).sum()).pvalue > 1e-5


def test_sums_do_not_drift_and_memory_does_not_creep(rng):
    tree = SampleTree((50, 4000))
    for size in [100_000] * 20 + [100] * 200:
        tree.update(
            rng.integers(50, size=size), rng.integers(4000, size=size), 10 ** rng.uniform(-9, 9, size)
        )
    assert tree.norm == pytest.approx(math.sqrt(math.fsum(tree.to_sparse().data ** 2)), rel=1e-14)
    assert tree.nbytes < 80 * tree.entries
    tree.update(*np.indices(tree.shape), 0.0)
    tree.update(7, 9, 1e-20)
    assert tree.norm == pytest.approx(1e-20, rel=1e-15, abs=0)
    assert np.unique(tree.sample_entries(100, seed=0)).tolist() == [7, 9]


@pytest.mark.parametrize(
    "update",
    [
        ([0, 2], [0, 0], 1),
        (0, -1, 1),
        (0.5, 0, 1),
        ([0, 1], 0, [1, np.nan]),
        (0, 0, 1e200),
        ([0, 1], [0] * 3, 1),
    ],
)
def test_a_refused_update_changes_nothing(update):
    tree = SampleTree.from_sparse([[3, 0], [0, 4]])
    with pytest.raises(InputError):
        tree.update(*update)
    assert_array_equal(tree.to_sparse().toarray(), [[3, 0], [0, 4]])


def test_zeros_cannot_be_drawn():
    with pytest.raises(InputError, match="zeros"):
        SampleTree((2, 2)).sample_rows(1)
    with pytest.raises(InputError, match="row 1"):
        SampleTree.from_sparse([[1], [0]]).sample_columns([0, 1])


def test_subsampling_is_unbiased():
    kept = subsample(np.full((300, 300), 2.0), 0.25)
    assert set(kept.data) == {8}
    assert kept.mean() == pytest.approx(2, abs=0.04)
    with pytest.raises(InputError):
        subsample([[1]], 0)
