import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import InputError, state
from ketlearn.state.pairs.batches import Batches
from ketlearn.state.records import Records
from tests.oracles import watching


@pytest.fixture(scope="module")
def shots():
    """Twelve qubits, of which 3 turns about Z after 3,000 shots, and 9 about X after 3,000 more."""
    rng = np.random.default_rng(0)
    chains = [watching.chain(rng, 12)]
    for fault in ((3, "Z", 1.2), (9, "X", -1.2)):
        chains.append(watching.chain_turned(chains[-1], *fault))
    return Records.join([watching.chain_shots(rng, chain, 3000) for chain in chains])


@given(st.integers(0, 99), st.integers(1, 400))
def test_batches_hold_the_counts_of_each_pair(seed, cut):
    rng, batches, expected = np.random.default_rng(seed), Batches(4), np.zeros((3, 4, 4, 2, 2))
    axes, bits, counts = (rng.integers(*each) for each in ((0, 4, (400, 4)), (0, 2, (400, 4)), (1, 4, 400)))
    rows = Records(dims=(2,) * 4, basis=axes, outcome=bits, count=counts.astype(float))
    for basis, outcome, count in zip(axes, bits, counts, strict=True):
        for k in range(3):
            expected[k, basis[k], basis[k + 1], outcome[k], outcome[k + 1]] += count
    found = batches.add(rows[:cut]) + batches.add(rows[cut:]) + batches.finish()
    np.testing.assert_array_equal(sum(batch.counts for batch in found), expected[:, :3, :3].reshape(3, 9, 4))
    assert found[-1].shots == counts.sum()


def test_the_qubits_that_moved_are_named_however_the_shots_are_cut(shots):
    watch = state.PairWatch(12, on_alarm=(heard := []).append)
    said = list(watch.track([shots]))
    named = [change for message in said for rivals in message.changes for change in rivals]
    assert [(change.qubit, change.axis) for change in named] == [(3, "Z"), (9, "X")]
    assert [change.size for change in named] == pytest.approx([1.2, -1.2], abs=0.35)  # from 450 shots
    assert [message.kind for message in said] == ["moved", "cause"] * 2
    assert watch.moved == {3, 9}
    assert heard == said == list(state.PairWatch(12).track(shots[k : k + 777] for k in range(0, 9000, 777)))


def test_a_still_device_shares_one_budget_and_raises_nothing(shots):
    watch = state.PairWatch(12, false_alarm=0.05)
    assert not list(watch.track([shots[:3000]]))
    assert sum(pair.false_alarm for pair in watch.pairs) == pytest.approx(0.05)
    assert watch.summary().to_json()["shots"] == 3000


def test_qubits_that_no_pair_can_see_are_declared(rng):
    axes, bits = rng.integers(3, size=(3000, 5)), rng.integers(2, size=(3000, 5))
    bits[axes[:, 0] == 2, 0] = 0  # qubit 0 is |0>, and the others are maximally mixed
    watch = state.PairWatch(5)
    list(watch.track([Records(dims=(2,) * 5, basis=axes, outcome=bits, count=np.ones(3000))]))
    assert watch.summary().to_json()["unseen"] == [2, 3, 4]


@pytest.mark.parametrize(
    ("basis", "counts", "problem"),
    [("XYZ", "01", "3 letters"), ("XY", "01", "of 3 qubits"), ("XYZ", {"010": 0.5}, "whole numbers")],
)
def test_bad_shots_are_refused(basis, counts, problem):
    with pytest.raises(InputError, match=problem):
        state.PairWatch(3).update(basis, counts)
