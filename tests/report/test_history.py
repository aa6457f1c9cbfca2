import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ketlearn import InputError, report, state
from ketlearn.state.tracking import Report


def moment(update, fidelity=0.9, purity=0.8, alarm=False, time=None):
    estimate = fidelity and state.Estimate(fidelity, fidelity - 0.01, fidelity + 0.01)
    return Report(update, update, update, time, estimate, purity, alarm)


@settings(max_examples=3)
@given(st.lists(st.integers(2, 39_000), min_size=3, max_size=3, unique=True))
def test_thinning_bounds_memory_and_keeps_every_event(places):
    events = dict(zip(places, ({"fidelity": 0.2}, {"purity": 1.0}, {"alarm": True}), strict=True))
    history = report.History()
    for update in range(1, 40_001):
        history.add(moment(update, **events.get(update, {})))
        assert len(history) <= 4000
    updates = [kept.updates for kept in history]
    assert {1, *places, 40_000} <= set(updates)
    assert all(0 < later - earlier < 400 for earlier, later in itertools.pairwise(updates))


def test_thinning_keeps_up_with_constant_alarms_and_noise(rng):
    history = report.History(moment(k, *rng.random(2), alarm=True) for k in range(20_000))
    assert len(history) <= 4000


def test_record_marks_each_alarm_once():
    tracker, history, raised = state.Tracker(1), report.History(), []
    for update, basis in enumerate(20 * "XYZ", 1):
        if tracker.update(basis, {"01"[update > 30]: 100} if basis == "Z" else [50, 50]):
            raised.append(update)
        history.record(tracker, "0")
        history.record(tracker, "0")
    assert len(history) == 60
    assert [kept.updates for kept in history if kept.alarm] == raised != []
    assert list(history)[-1].fidelity == tracker.fidelity("0")
    resumed = report.History()
    resumed.record(tracker)
    assert [kept.alarm for kept in resumed] == [False]


def test_the_traces_show_the_reports():
    reports = [moment(k, 0.5 if k == 3 else 0.9, alarm=k == 3, time=1.7e9 + 2 * k) for k in range(200)]
    fidelity, purity = report.plot_history(reports, name="bell").axes
    assert fidelity.get_title("left") == "Fidelity to bell"
    assert fidelity.lines[0].get_xydata()[3].tolist() == [6, 0.5]
    assert fidelity.get_ylim()[0] < 0.49  # an early event is not cropped with the first guesses
    assert set(purity.lines[0].get_ydata()) == {0.8}
    assert [segment[0, 0] for segment in purity.collections[0].get_segments()] == [6]
    assert purity.get_xlabel() == "Time since 1700000000"


def test_one_report_without_a_target_is_drawn_and_none_is_refused():
    (purity,) = report.plot_history([moment(1, None)]).axes
    assert purity.get_xlabel() == "Updates"
    with pytest.raises(InputError, match="no reports"):
        report.plot_history([])
