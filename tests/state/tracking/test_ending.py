"""A log that is still being written loses nothing, and one that is finished is counted to its end."""

import io
import json
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ketlearn import InputError, state
from ketlearn.state.read import read_rows
from ketlearn.state.tracking import Checkpoint, Ending, Tracker, track
from tests.oracles import dense

BASES, OUTCOMES = 4 * dense.words("XYZ", 2), dense.words("01", 2)
RHO = 0.96 * np.outer(*[state.named_state("bell")] * 2) + 0.01 * np.eye(4)
TABLE = np.random.default_rng(0).multinomial(5000, dense.probabilities(RHO, BASES)).tolist()
CELLS = [
    (b, o, n) for b, counts in zip(BASES, TABLE, strict=True) for o, n in zip(OUTCOMES, counts, strict=True)
]
LETTERS = {"X": "DA", "Y": "RL", "Z": "HV"}
LOGS = {
    "wide": "basis,00,01,10,11\n"
    + "".join(f"{b},{','.join(map(str, counts))}\n" for b, counts in zip(BASES, TABLE, strict=True)),
    "long": "basis,outcome,count\n" + "".join(f"{b},{o},{n}\n" for b, o, n in CELLS),
    "time last": "basis,outcome,count,time\n"
    + "".join(f"{b},{o},{n},{100 + k // 4}\n" for k, (b, o, n) in enumerate(CELLS)),
    "photons": "setting,coincidences\n"
    + "".join(f"{LETTERS[b[0]][int(o[0])]}{LETTERS[b[1]][int(o[1])]},{n}\n" for b, o, n in CELLS),
    "json lines": "".join(
        json.dumps({"basis": b, "counts": dict(zip(OUTCOMES, counts, strict=True))}) + "\n"
        for b, counts in zip(BASES, TABLE, strict=True)
    ),
}


def run(text, path=None, *, live=False, new_rows=False):
    """The tracker that is reported on, and the notes."""
    checkpoint = path and Checkpoint(path, Tracker(2), new_rows=new_rows)
    tracker = checkpoint.tracker if checkpoint else Tracker(2)
    ending = Ending(tracker, checkpoint)
    reports = list(
        track(tracker, read_rows(io.StringIO(text)), live=live, checkpoint=checkpoint, ending=ending)
    )
    assert reports[-1].updates == ending.finish().updates
    return ending.finish(), " ".join(ending.notes)


def assert_same(tracker, text):
    whole, _ = run(text)
    assert (tracker.updates, tracker.shots, tracker.alarms) == (whole.updates, whole.shots, whole.alarms)
    assert_array_equal(tracker.rho, whole.rho)


@pytest.mark.parametrize("form", LOGS)
@settings(max_examples=12)
@given(st.floats(0.4, 1), st.booleans())
def test_a_log_cut_anywhere_gives_no_wrong_figure_and_resumes_to_the_whole(
    tmp_path_factory, form, share, saved
):
    log, path = LOGS[form], tmp_path_factory.mktemp("log") / "run.npz" if saved else None
    early, _ = run(log[: int(share * len(log))], path)
    assert early.fidelity("bell").value == pytest.approx(0.97, abs=0.02)
    assert early.alarms <= run(log)[0].alarms
    assert_same(run(log, path)[0], log)


@pytest.mark.parametrize(
    ("form", "cut", "updates", "note"),
    [
        ("wide", 3, 35, "last line is held back"),
        ("wide", 9, 35, "cannot be read"),
        ("long", 3, 35, "last basis is held back"),
        ("long", len("ZZ,11,2400\n"), 35, "last basis is held back"),
        ("time last", 2, 35, "Time goes back"),
        ("photons", 3, 143, "last line is held back"),
        ("json lines", 4, 35, "cannot be read"),
    ],
)
@pytest.mark.parametrize("saved", [False, True])
def test_what_is_half_written_is_held_back_and_said(tmp_path, form, cut, updates, note, saved):
    tracker, notes = run(LOGS[form][:-cut], (saved and tmp_path / "run.npz") or None)
    assert tracker.updates == updates
    assert note in notes


@pytest.mark.parametrize("form", LOGS)
def test_a_finished_file_needs_no_last_line_end(tmp_path, form):
    log = LOGS[form]
    for path in (None, tmp_path / "run.npz", tmp_path / "run.npz"):
        assert_same(run(log.rstrip(), path)[0], log)


def test_a_last_line_with_all_its_shots_may_raise_an_alarm():
    assert run(LOGS["wide"] + "XX,0,2500,2500,0")[0].alarms == run(LOGS["wide"])[0].alarms + 1


def test_a_finished_file_may_leave_out_its_zeros():
    tracker, notes = run(LOGS["long"] + "ZZ,00,20\nZZ,11,22\nXX,00,18\nXX,11,21\n")
    assert (tracker.updates, notes) == (38, "")


@pytest.mark.parametrize("form", ["wide", "long", "photons"])
@pytest.mark.parametrize("how", [{"new_rows": True}, {"live": True}])
def test_a_last_line_without_its_end_is_kept_when_other_rows_follow(tmp_path, form, how):
    header, *lines = LOGS[form].splitlines(keepends=True)
    half = len(lines) // 3
    run("".join([header, *lines[:half]]).rstrip(), tmp_path / "run.npz")
    assert_same(run("".join([header, *lines[half:]]), tmp_path / "run.npz", **how)[0], LOGS[form])
    assert_same(run(LOGS[form], tmp_path / "run.npz")[0], LOGS[form])


def test_a_fault_in_a_whole_line_is_still_refused():
    for text in (
        LOGS["wide"] + "XX,5\n",
        LOGS["wide"] + "XX,5\nXX,1,2,3,4",
        '{"basis": "XX", "counts": {"00',
    ):
        with pytest.raises(InputError, match="line"):
            run(text)


@pytest.mark.parametrize("exists", [False, True])
def test_of_two_runs_on_one_checkpoint_the_second_to_save_is_refused(tmp_path, exists):
    path, log = tmp_path / "run.npz", LOGS["wide"]
    if exists:
        run(log, path)
    first, second = (Checkpoint(path, Tracker(2), new_rows=True) for _ in range(2))
    list(track(first.tracker, read_rows(io.StringIO(log)), checkpoint=first))
    with pytest.raises(InputError, match="Another run has saved"):
        list(track(second.tracker, read_rows(io.StringIO(log[: log.index("XY")])), checkpoint=second))
    os.utime(path, (0, 0))  # as a backup may, which is no other run
    list(track(first.tracker, read_rows(io.StringIO(log)), checkpoint=first))
    assert state.load(path).updates == 36 * (2 + exists)


def test_a_saved_tracker_leaves_out_the_basis_that_its_run_held_back(tmp_path):
    text, path = "".join(LOGS["long"].splitlines(keepends=True)[: 1 + 4 * 19 + 1]), tmp_path / "run.npz"
    last, notes = run(text, path)
    assert "held back" in notes
    saved = state.load(path)
    assert (saved.alarms, saved.updates) == (0, 19)
    assert_array_equal(saved.rho, last.rho)
    assert_array_equal(run(LOGS["long"], path)[0].rho, run(LOGS["long"])[0].rho)


def test_a_projector_that_lost_a_digit_is_held_back_in_the_first_sweep_too():
    sweep = "".join(LOGS["photons"].splitlines(keepends=True)[:37])
    (whole, none), (cut, notes) = run(sweep[:-1]), run(sweep[:-2])
    assert (whole.updates, none, cut.updates) == (36, "", 35)
    assert "held back" in notes
