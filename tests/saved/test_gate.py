"""A gate that format version 2 wrote goes on opening, whole."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from ketlearn import process

PTM = [
    [1.0, 0.0, 0.0, 0.0],
    [-0.0236, 0.9171, -0.0484, 0.0581],
    [-0.0533, 0.0611, -0.0495, -0.8997],
    [-0.0221, -0.0119, 0.9714, -0.0192],
]


def test_it_opens_with_what_it_held():
    gate = process.load(Path(__file__).parent / "2" / "gate.npz")
    assert_allclose(gate.ptm, PTM, atol=1e-4)
    assert (gate.counts.total, gate.corrections) == (2400, ["preparation error"])
    assert gate.fidelity("sx").value == pytest.approx(0.952, abs=0.005)


def test_a_tracker_opens_and_goes_on():
    tracker = process.load(Path(__file__).parent / "2" / "gate-tracker.npz")
    assert (tracker.updates, tracker.alarms, tracker.last_alarm, tracker.preparation) == (100, 1, 59, [0.01])
    assert_allclose(tracker.ptm[1], [-0.0027, 0.9831, 0.1422, -0.0242], atol=0.005)
    assert not tracker.update("+", "X", [495, 5])
