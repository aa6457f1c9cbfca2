from collections import OrderedDict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import InputError
from ketlearn.state import Counts
from ketlearn.state.records import Records
from tests.oracles import dense

BASES = dense.words("XYZ", 2)


@given(
    st.lists(st.tuples(st.integers(0, 8), st.integers(0, 3), st.integers(2, 9)), min_size=1),
    st.integers(1, 5),
)
def test_pooling_matches_a_loop(entries, size):
    table = np.zeros((9, 4))
    for basis, outcome, count in entries:
        table[basis, outcome] += count
    basis, outcome, count = np.array(entries).T
    rows = Records(dims=(2,) * 2, basis=basis, outcome=outcome, count=count.astype(float))
    for counts in [
        Counts.from_rows(rows[at : at + size] for at in range(0, len(rows), size)),
        Counts.from_table([BASES[b] for b in basis], np.eye(4)[outcome] * count[:, None]),
    ]:
        assert counts.bases == [BASES[b] for b in sorted(set(basis))]
        assert counts.observed.tolist() == table[table.any(axis=1)].tolist()


def test_table_is_copied_and_empty_bases_are_dropped():
    table = np.array([[3.0, 1.0], [0.0, 0.0]])
    whole, partial = Counts.from_table(["X"], table[:1]), Counts.from_table(["X", "Z"], table)
    table[0, 0] = 9
    assert whole.observed.tolist() == partial.observed.tolist() == [[3, 1]]


@pytest.mark.parametrize(
    ("table", "with_shots"),
    [([[0.25, 0.75]], [25, 75]), ([[12.5, 87.5]], [12.5, 87.5]), ([[0.5, 0.5]] * 4, [200, 200])],
)
def test_probabilities_have_shots_only_when_given(table, with_shots):
    assert not Counts.from_table(["Z"] * len(table), table).has_shots
    counts = Counts.from_table(["Z"] * len(table), table, shots=100)
    assert counts.has_shots
    assert counts.observed.tolist() == [with_shots]


def test_single_shots_are_not_probabilities():
    assert Counts.from_table(["X", "Z", "Z"], [[1, 0], [0, 1], [0, 1]]).has_shots


def test_projector_listed_twice_adds_its_exposure():
    counts = Counts.from_projectors(["V", "V", "D"], [5, 7, 0], exposure=[1, 2, 4], accidentals=0.5)
    assert counts.observed.tolist() == [[0, 0], [0, 12]]
    assert counts.exposure.tolist() == [[4, 0], [0, 3]]
    assert counts.accidentals.tolist() == [[0.5, 0], [0, 1]]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Counts.from_table(["Z"], [[1, -1]]), "negative"),
        (lambda: Counts.from_table(["Z"], [[1, np.nan]]), "finite"),
        (lambda: Counts.from_table(["ZZ"], [[1, 1]]), "shape"),
        (lambda: Counts.from_table(["Z"], [[0, 0]]), "add up to 0"),
        (lambda: Counts.from_table(["Z" * 30], [[1]]), "limit of 12"),
        (lambda: Counts.from_table(["Z"], [[30, 20]], shots=100), "for probabilities"),
        (lambda: Counts.from_table(["Z"], [[0.5, 0.5]], shots=0), "1 or more"),
        (lambda: Counts.from_projectors(["H"], [5], exposure=0), "no exposure"),
        (lambda: Counts.from_projectors(["H"], [5], circular="left"), "circular"),
        (lambda: Counts.from_effects([[[1, 0], [0, -1]]], [5]), "positive"),
        (lambda: Counts.from_effects(np.ones((1, 3)), [5], dims=(2, 2)), "make 4"),
        (lambda: Counts.from_rows([]), "no counts"),
    ],
)
def test_bad_input(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@given(
    st.dictionaries(
        st.sampled_from([*BASES, "xz"]),
        st.dictionaries(st.sampled_from(dense.words("01", 2)), st.integers(1, 9) | st.just(0.25), min_size=1),
        min_size=1,
    )
)
def test_a_plain_dictionary_is_read_as_any_other(nested):
    for basis, outcomes in nested.items():
        nested[basis] = OrderedDict(outcomes)
        nested[basis].move_to_end(next(iter(outcomes)))
    plain, other = Counts.from_dict(nested), Counts.from_dict(nested, bits=[1, 0])
    assert (plain.bases, plain.has_shots) == (other.bases, other.has_shots)
    assert np.array_equal(plain.observed, other.observed)


@pytest.mark.parametrize("count", [True, -1, -0.5, np.nan, np.inf, 1j, None, 10**400])
def test_a_bad_count_in_a_plain_dictionary_is_named(count):
    with pytest.raises(InputError, match="Under 'Z': the count"):
        Counts.from_dict({"X": {"0": 5, "1": 5}, "Z": {"0": 3, "1": count}})
