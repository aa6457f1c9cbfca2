import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ketlearn import state
from ketlearn.state import Counts
from ketlearn.state.records import Records
from ketlearn.state.repeats import MOST_SWEEPS
from tests.oracles import dense

BASES = dense.words("XYZ", 2)


def read(header, lines, **options):
    text = "\n".join([header, *(",".join(map(str, line)) for line in lines)])
    return state.read_counts(io.StringIO(text), **options)


def long_rows(sweeps, key, *, zeros=True):
    """The rows of sweeps[sweep, basis, outcome], sorted by those of the three that `key` lists."""
    cells = sorted(np.ndindex(sweeps.shape), key=lambda cell: [cell[axis] for axis in key])
    return [(BASES[b], f"{o:02b}", sweeps[s, b, o]) for s, b, o in cells if zeros or sweeps[s, b, o]]


@pytest.fixture
def sweeps(rng):
    table = rng.integers(2, 500, (3, 9, 4))
    table[1, :, 2] = 0
    return table


@pytest.mark.parametrize("key", [(0, 1, 2), (1, 0, 2), (1, 2, 0), (2, 0, 1), (0, 2, 1)])
def test_a_table_that_lists_its_zeros_shows_its_sweeps_in_any_order(sweeps, key):
    assert_array_equal(read("basis,outcome,count", long_rows(sweeps, key)).repeats.observed, sweeps)


@pytest.mark.parametrize("key", [(0, 1, 2), (1, 0, 2)])
def test_one_that_leaves_them_out_shows_them_in_the_order_of_time(sweeps, key):
    assert_array_equal(
        read("basis,outcome,count", long_rows(sweeps, key, zeros=False)).repeats.observed, sweeps
    )


@pytest.mark.parametrize("key", [(1, 2, 0), (2, 0, 1), (0, 2, 1)])
def test_sorting_that_hides_the_sweeps_makes_up_none(sweeps, key):
    counts = read("basis,outcome,count", long_rows(sweeps, key, zeros=False))
    assert counts.repeats is None
    assert "hides the sweeps" in " ".join(counts.notes)
    assert_array_equal(counts.observed, sweeps.sum(axis=0))


@pytest.mark.parametrize("zeros", [True, False])
def test_shuffled_rows_show_their_sweeps_only_by_a_column(sweeps, zeros, rng):
    lines = [(f"run {s + 9}", BASES[b], f"{o:02b}", sweeps[s, b, o]) for s, b, o in np.ndindex(sweeps.shape)]
    lines = [lines[k] for k in rng.permutation(len(lines)) if zeros or lines[k][-1]]
    assert_array_equal(read("run,basis,outcome,count", lines).repeats.observed, sweeps)
    assert read("basis,outcome,count", [line[1:] for line in lines]).repeats is None


@pytest.mark.parametrize("rows", [1, 4], ids=["each row", "each visit"])
def test_a_column_that_numbers_something_else_is_passed_over(sweeps, rows):
    lines = [(k // rows, *line) for k, line in enumerate(long_rows(sweeps, (0, 1, 2)))]
    assert_array_equal(read("run,basis,outcome,count", lines).repeats.observed, sweeps)


@pytest.mark.parametrize("single", [False, True])
def test_a_first_sweep_that_fills_the_first_rows_hides_no_later_one(sweeps, single, monkeypatch):
    monkeypatch.setattr("ketlearn.state.pooling._HEAD", 2000 if single else 10)
    _, basis, outcome = (
        np.indices(sweeps.shape).reshape(3, -1).repeat(sweeps.ravel() if single else 1, axis=1)
    )
    count = np.ones(len(basis)) if single else sweeps.ravel().astype(float)
    rows, step = Records(dims=(2,) * 2, basis=basis, outcome=outcome, count=count), 1000 if single else 5
    counts = Counts.from_rows(rows[start : start + step] for start in range(0, len(rows), step))
    assert_array_equal(counts.repeats.observed, sweeps)


def test_a_projector_that_closes_each_sweep_again_stays_in_it():
    counts = Counts.from_projectors(list("HVDH" * 3), [1, 9, 2, 3, 4, 8, 5, 6, 7, 7, 8, 9])
    assert counts.repeats.observed[:, 1, 0].tolist() == [4, 10, 16]


def test_projectors_that_were_sorted_by_their_counts_make_up_no_drift(rng):
    settings, observed = np.array(list("HVDARL" * 4)), rng.poisson(1000, 24)
    assert Counts.from_projectors(settings[observed.argsort()], np.sort(observed)).repeats is None


def test_single_shots_are_gathered_by_visit(rng):
    outcomes = rng.integers(4, size=(3, 9, 20))
    lines = [(BASES[b], f"{outcomes[s, b, k]:02b}") for s, b, k in np.ndindex(outcomes.shape)]
    assert_array_equal(read("basis,outcome", lines).repeats.observed, np.eye(4)[outcomes].sum(axis=2))
    assert read("basis,outcome", sorted(lines, key=lambda line: line[::-1])).repeats is None


def test_a_bit_that_is_dropped_makes_no_sweeps():
    table = {basis: {f"{o:03b}": 10 + 50 * o for o in range(8)} for basis in BASES}
    lines = [(basis, outcome, count) for basis, row in table.items() for outcome, count in row.items()]
    assert Counts.from_dict(table, bits=[1, 0]).repeats is None
    assert read("basis,outcome,count", lines, bits=[1, 0]).repeats is None
    assert len(read("basis,outcome,count", 2 * lines, bits=[1, 0]).repeats) == 2


def test_projectors_keep_the_exposure_and_the_accidentals_of_each_sweep():
    counts = Counts.from_projectors(list("HVHVH"), [1, 2, 3, 4, 5], exposure=[1, 1, 2, 2, 3], accidentals=0.5)
    assert counts.repeats.observed.tolist() == [[[1, 2]], [[3, 4]], [[5, 0]]]
    assert counts.repeats.exposure.tolist() == [[[1, 1]], [[2, 2]], [[3, 0]]]
    assert counts.repeats.accidentals[:, 0, 1].tolist() == [0.5, 0.5, 0]


def test_probabilities_with_shots_are_scaled_in_each_sweep():
    lines = [("Z", 0.25, 0.75), ("X", 0.5, 0.5), ("Z", 0.1, 0.9)]
    assert_allclose(read("basis,0,1", lines, shots=100).repeats.observed[:, 1], [[25, 75], [10, 90]])


@given(st.integers(0, 10**6), st.integers(1, 150), st.integers(1, 400))
def test_sweeps_match_a_loop_however_the_rows_arrive(seed, visits, length):
    rng = np.random.default_rng(seed)
    bases, tables = rng.integers(3, size=visits), rng.integers(2, 50, (visits, 2)).astype(float)
    rows = Records(
        dims=(2,) * 1, basis=bases.repeat(2), outcome=np.tile([0, 1], visits), count=tables.ravel()
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ketlearn.state.pooling._HEAD", 40)
        counts = Counts.from_rows(rows[start : start + length] for start in range(0, len(rows), length))
    most = np.bincount(bases).max()
    if most == 1:
        assert counts.repeats is None
        return
    merged = next(2**k for k in range(9) if most <= MOST_SWEEPS * 2**k)
    expected, seen = np.zeros((-(-most // merged), 3, 2)), [0, 0, 0]
    for basis, table in zip(bases, tables, strict=True):
        expected[seen[basis] // merged, basis] += table
        seen[basis] += 1
    assert_array_equal(counts.repeats.observed, expected[:, np.unique(bases)])


def test_sweeps_are_saved_with_a_fit(sweeps, tmp_path):
    fit = state.fit(Counts.from_table(BASES * 3, sweeps.reshape(-1, 4)))
    fit.save(tmp_path / "fit.npz")
    again = state.load(tmp_path / "fit.npz")
    assert fit.excess.sweeps > 2
    assert (again.excess, again.fidelity("bell")) == (fit.excess, fit.fidelity("bell"))
