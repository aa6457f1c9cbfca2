from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ketlearn import InputError
from ketlearn.io.archive import Archive
from ketlearn.io.atomic import FileInUse
from ketlearn.state.estimate import Estimate
from ketlearn.state.tracking import Checkpoint, Report, Tracker, track
from tests.oracles import tracking


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    states = np.array(
        [[[0.75, 0.25 - 0.25j], [0.25 + 0.25j, 0.25]]] * 150
    )  # so that every basis shows the jump
    states[100:] = np.eye(2) - states[100:]
    return tracking.as_rows(*tracking.measure(rng, states, 200))


def blocks(rows, size):
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def run(path, rows, *, live=False, new_rows=False):
    checkpoint = Checkpoint(path, Tracker(1), new_rows=new_rows)
    list(track(checkpoint.tracker, blocks(rows, 47), live=live, checkpoint=checkpoint))
    return checkpoint.tracker


def assert_took(tracker, rows):
    whole = Tracker(1)
    whole.feed(rows)
    assert (tracker.rows, tracker.shots, tracker.alarms) == (whole.rows, whole.shots, whole.alarms)
    assert_array_equal(tracker.rho, whole.rho)


@pytest.mark.parametrize("every", [None, 7])
def test_reports_do_not_depend_on_the_blocks(rows, every):
    first, *others = (
        list(track(Tracker(1), blocks(rows, size), target="0", every=every)) for size in (1, 37, 999)
    )
    assert others == [first, first]
    assert [report.updates for report in first if report.alarm] == [105 if every else 101]
    assert first[-1].shots == rows.count.sum()
    if every:
        assert [report.updates for report in first] == [*range(7, 150, 7), 150]
    else:
        assert [report.updates for report in first[:12]] == [*range(1, 11), 12, 14]
        assert len(first) < 40


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param(
            [(0, 101, False), (0, 300, False), (0, 300, False)], id="a file grows, inside an update"
        ),
        pytest.param([(0, 101, True), (0, 300, True)], id="a pipe replays"),
        pytest.param([(0, 101, True), (101, 200, True), (200, 300, True)], id="a pipe goes on"),
        pytest.param([(0, 101, True), (101, 200, True), (101, 300, True)], id="a pipe replays its own part"),
        pytest.param([(0, 101, True), (101, 200, True), (0, 300, False)], id="a file holds both parts"),
    ],
)
def test_a_resumed_run_counts_every_row_once(tmp_path, rows, parts):
    for start, stop, live in parts:
        tracker = run(tmp_path / "run.npz", rows[start:stop], live=live)
    assert_took(tracker, rows)


def test_a_next_file_is_taken_only_when_it_is_called_new(tmp_path, rows):
    path = tmp_path / "run.npz"
    run(path, rows[:100])
    before = path.read_bytes()
    for other, message in ((rows[100:], "not the one"), (rows[:50], "ends at row 50")):
        with pytest.raises(InputError, match=message):
            run(path, other)
    with pytest.raises(InputError, match="method"):
        Checkpoint(path, Tracker(1, "ogd"))
    assert path.read_bytes() == before
    assert_took(run(path, rows[100:], new_rows=True), rows)


@pytest.mark.parametrize(("row", "message"), [(100, "not the one"), (5000, "differs")])
def test_a_replay_with_an_edit_is_not_taken_for_new_rows(tmp_path, rng, row, message):
    long = tracking.as_rows(*tracking.measure(rng, np.array([np.eye(2) / 2] * 3000), 10))
    run(tmp_path / "run.npz", long)
    with pytest.raises(InputError, match=message):
        run(tmp_path / "run.npz", replace(long, count=long.count + (np.arange(6000) == row)), live=True)


def test_a_checkpoint_that_another_program_holds_for_a_while_does_not_end_the_run(
    tmp_path, rows, monkeypatch
):
    save, tries = Archive.save, []

    def held_at_first(archive, path):
        tries.append(path)
        if len(tries) == 1:
            raise FileInUse("open in a spreadsheet")
        save(archive, path)

    monkeypatch.setattr(Archive, "save", held_at_first)
    run(tmp_path / "run.npz", rows, live=True)
    assert_took(Checkpoint(tmp_path / "run.npz", Tracker(1)).tracker, rows)


def test_rows_before_a_bad_line_are_saved(tmp_path, rows):
    def broken():
        yield rows[:120]
        raise InputError("line 122")

    checkpoint = Checkpoint(tmp_path / "run.npz", Tracker(1))
    with pytest.raises(InputError, match="line 122"):
        list(track(checkpoint.tracker, broken(), checkpoint=checkpoint))
    assert_took(Checkpoint(tmp_path / "run.npz", Tracker(1)).tracker, rows[:120])


def test_a_fidelity_of_zero_is_reported_with_its_band():
    report = Report(1, 1, 1, None, Estimate(0.0, 0.0, 0.01), 1.0, alarm=False)
    assert report.to_json()["intervals"] == {"fidelity": [0, 0.01]}
