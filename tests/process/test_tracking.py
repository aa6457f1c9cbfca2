"""A tracked gate is a channel, is near the truth, and raises an alarm only when it moves."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from ketlearn import InputError, process, state
from ketlearn.cli.main import app
from ketlearn.process import GateTracker
from tests.oracles import channels, drifting

SX, CZ = process.named_gate("sx"), process.named_gate("cz")


def updates_of(rng, unitary, motion, count, shots=500, travel=0.4, **options):
    return drifting.measure(rng, drifting.path(rng, unitary, motion, count, travel), shots, **options)


def fed(updates, **settings):
    tracker = GateTracker(len(updates[0][0]), **settings)
    tracker.feed(drifting.as_rows(updates))
    return tracker


@pytest.mark.parametrize("letters", ["01+R", "01+-RL"])
@pytest.mark.parametrize("qubits", [1, 2])
def test_a_gate_that_is_neither_real_nor_symmetric_is_learnt(rng, qubits, letters):
    unitary = np.linalg.qr(rng.normal(size=(2**qubits, 2**qubits, 2)) @ [1, 1j])[0]
    tracker = fed(updates_of(rng, unitary, "still", 2 * (3 * len(letters)) ** qubits, 4000, letters=letters))
    assert state.trace_distance(tracker.rho, drifting.path(rng, unitary, "still", 1)[0]) < 0.03
    assert np.linalg.eigvalsh(tracker.choi).min() > -1e-12
    assert_allclose(sum(kraus.conj().T @ kraus for kraus in tracker.kraus), np.eye(2**qubits), atol=1e-9)
    assert_allclose(tracker.ptm, channels.ptm(tracker.kraus), atol=1e-9)
    assert (tracker.alarms, tracker.unmeasured) == (0, [])


@pytest.mark.parametrize("motion", drifting.MOTIONS)
def test_the_bands_hold_and_only_motion_raises_alarms(rng, motion):
    trials = [drifting.trial(rng, "sx", motion, 500, 120, shuffled=run % 2) for run in range(10)]
    held, width, _, alarms = np.transpose(trials)
    assert held.mean() > 0.9
    assert np.median(width) < 0.12
    if motion in ("still", "detuning", "jump"):
        assert np.count_nonzero(alarms[-1]) == (0 if motion == "still" else 10)


def test_a_jump_is_named_by_its_rotation(rng):
    turned = channels.rotation({"ZZ": 0.2}) @ CZ
    before, after = updates_of(rng, CZ, "still", 288), updates_of(rng, turned, "still", 432)
    tracker = fed(before + after)
    assert 288 < tracker.last_alarm < 288 + 144
    name, angle = next(iter(tracker.errors("cz").hamiltonian.items()))
    assert (name, angle.value) == ("ZZ", pytest.approx(0.2, abs=0.02))


def test_a_count_that_is_far_out_does_not_cost_the_memory():
    rng = np.random.default_rng(1)
    updates = updates_of(rng, CZ, "still", 1440)[:864]  # of which the 670th is four sigma out
    band = fed(updates).fidelity("cz")
    assert band.high - band.low < 0.02


def test_calibrations_are_not_charged_to_the_gate(rng):
    readout = np.array([[0.97, 0.06], [0.03, 0.94]])
    updates = updates_of(rng, SX, "still", 120, 4000, readout=readout, flip=0.02)
    assert fed(updates).fidelity("sx").high < 0.92
    tracker = fed(updates, readout=readout, preparation=0.02)
    assert tracker.fidelity("sx").value == pytest.approx(0.985, abs=0.007)
    assert tracker.corrections == ["preparation error", "readout error"]


def test_too_few_inputs_leave_the_band_wide(rng):
    tracker = fed(updates_of(rng, SX, "still", 60, letters="01"))
    assert tracker.fidelity("sx").low < 0.6
    with pytest.raises(InputError, match="whole tomography"):
        tracker.errors("sx")


def test_single_updates_and_a_saved_tracker_go_on_as_one_block_does(rng, tmp_path):
    updates, tracker = updates_of(rng, SX, "rotating", 100), GateTracker(1, preparation=0.01)
    for number, update in enumerate(updates):
        tracker.update(*update)
        if number == 41:
            tracker.save(tmp_path / "run.npz")
            tracker = process.load(tmp_path / "run.npz")
    assert_allclose(tracker.choi, fed(updates, preparation=0.01).choi, atol=1e-12)


@pytest.mark.parametrize(
    ("update", "message"),
    [(("Q", "Z", "0"), "Q"), (("00", "Z", "0"), "each of the 1"), ((0, "Z", "0"), "label")],
)
def test_a_bad_update_changes_nothing(update, message):
    tracker = GateTracker(1)
    with pytest.raises(InputError, match=message):
        tracker.update(*update)
    assert tracker.updates == 0


def test_three_qubits_are_refused_with_what_to_do():
    with pytest.raises(InputError, match="--by"):
        GateTracker(3)


def test_the_command_resumes_a_log_that_has_grown(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    turned = channels.rotation({"Z": 0.4}) @ SX
    updates = updates_of(rng, SX, "still", 60) + updates_of(rng, turned, "still", 60)
    lines = [f"{k},{given},{basis},{a},{b}\n" for k, (given, basis, (a, b)) in enumerate(updates)]
    command = [
        "process",
        "track",
        "log.csv",
        "--target",
        "sx",
        "--checkpoint",
        "run.npz",
        "--json",
        "--report",
        "run.html",
    ]
    for end in 50, 120:
        Path("log.csv").write_text("time,preparation,basis,0,1\n" + "".join(lines[:end]))
        printed = CliRunner().invoke(app, command, catch_exceptions=False).stdout.splitlines()
    (alarm,) = [report for report in map(json.loads, printed) if report.get("alarm")]
    assert 60 < alarm["updates"] <= 72
    assert process.load("run.npz").updates == 120
    assert "The gate has moved" in Path("run.html").read_text("utf-8")
