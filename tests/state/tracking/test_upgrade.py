"""Checkpoints of ketlearn 0.1.0 resume. Those in format_1/ are of the first 100 lines of `log`."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest

from ketlearn.state.read import read_rows
from ketlearn.state.tracking import Checkpoint, Tracker, track


def log(kind):
    """A qubit with <X> = 0.8, which turns to <Y> = 0.8 after 150 lines. The scatter needs no generator."""
    lines = ["basis,outcome,count" if kind == "shots" else "setting,coincidences"]
    for line in range(180):
        axis, outcome = line // 2 % 3, line % 2
        zeros = (900 if axis == (line >= 150) else 500) + 7 * (line // 2 * 7 % 5 - 2)
        label = f"{'XYZ'[axis]},{outcome}" if kind == "shots" else "DARLHV"[line % 6]
        lines.append(f"{label},{1000 - zeros if outcome else zeros}")
    return [line + "\n" for line in lines]


@pytest.mark.parametrize(
    ("kind", "held", "alarms"), [("shots", 0.79780, [76]), ("photons", 0.79765, [151, 152])]
)
def test_it_opens_as_it_was_and_goes_on(tmp_path, kind, held, alarms):
    path = shutil.copy(Path(__file__).parent / "format_1" / f"{kind}.npz", tmp_path)
    checkpoint = Checkpoint(path, Tracker(1))
    assert 2 * checkpoint.tracker.rho[0, 1].real == pytest.approx(held, abs=1e-4)
    list(track(checkpoint.tracker, read_rows(io.StringIO("".join(log(kind)))), checkpoint=checkpoint))
    tracker = Checkpoint(path, Tracker(1)).tracker
    assert (checkpoint.skipped, tracker.rows, tracker.alarms) == (100, 180, 1)
    assert tracker.last_alarm in alarms
    np.testing.assert_allclose([tracker.expect(axis).value for axis in "XYZ"], [0, 0.8, 0], atol=0.03)
    assert bool(tracker.corrections) == (kind == "photons")  # format 1 did not record them
