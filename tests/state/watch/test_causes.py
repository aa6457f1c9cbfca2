import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import InputError, state
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.read import read_rows
from ketlearn.state.readout import as_readout
from ketlearn.state.records import Records
from ketlearn.state.watch import inquiry
from ketlearn.state.watch.changes import moved
from ketlearn.state.watch.diagnosis import likeliest
from ketlearn.state.watch.recent import pooled
from tests.oracles import dense, watching

BELL = watching.noisy(state.named_state("bell"))
GENERIC = watching.noisy(watching.random_ket(np.random.default_rng(1), 2))


def messages(rows, cut=None, **options):
    blocks = [rows] if cut is None else [rows[k : k + cut] for k in range(0, len(rows), cut)]
    reports = state.track(state.Tracker(rows.qubits), blocks, **options)
    return [message for report in reports for message in report.messages]


def causes(rows, **options):
    return [message for message in messages(rows, **options) if message.kind == "cause"]


def mixed(rho, qubit, weights):
    """Apply Pauli errors with these chances."""
    flips = sum(p * watching.turned(rho, qubit, axis, np.pi) for axis, p in weights.items())
    return (1 - sum(weights.values())) * rho + flips


def decayed(rho, qubit, p):
    kraus = [watching.on_qubit(k, qubit, 2) for k in (np.diag([1, (1 - p) ** 0.5]), p**0.5 * np.eye(2, k=1))]
    return sum(k @ rho @ k.T for k in kraus)


FAULTS = {
    ("rotation", "Y"): lambda rho, qubit, size: watching.turned(rho, qubit, "Y", size),
    ("dephasing", "Z"): lambda rho, qubit, size: mixed(rho, qubit, {"Z": size / 2}),
    ("depolarising", None): lambda rho, qubit, size: mixed(rho, qubit, dict.fromkeys("XYZ", size / 4)),
    ("decay", None): decayed,
}


@given(st.sampled_from(list(FAULTS)), st.integers(0, 1), st.floats(0, 1))
def test_each_change_matches_its_dense_channel(fault, qubit, size):
    found = moved(GENERIC, [0, 1], state.Change(fault[0], qubit, fault[1], size))
    np.testing.assert_allclose(found, FAULTS[fault](GENERIC, qubit, size), atol=1e-12)


@pytest.mark.parametrize("flicker", [None, 0.05])
def test_the_likeliest_state_is_that_of_the_fit(rng, flicker):
    counts, readout = pooled(watching.run(rng, [GENERIC], [9], 1000, flicker=flicker)), None
    if flicker is None:
        readout = as_readout([[0.97, 0.06], [0.03, 0.94]], 2)
    expected = state.fit(counts, "mle", readout=readout).rho
    np.testing.assert_allclose(likeliest(Likelihood(counts, readout)), expected, atol=2e-3)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_kind_of_fault_is_named_with_its_size(rng, fault):
    (cause,) = causes(watching.run(rng, [GENERIC, FAULTS[fault](GENERIC, 1, 0.5)], [49, 50], 4000))
    ((change,),) = cause.changes
    assert (change.kind, change.axis, change.qubit, cause.qubits) == (*fault, 1, (1,))
    assert change.size == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("qubit", "axis", "options"),
    [
        (0, "X", {"shots": 300}),
        (0, "Z", {"shots": 1000, "flicker": 0.05}),
        (1, "Z", {"shots": 1, "shuffle": True}),
    ],
)
def test_a_turn_is_named_from_bases_projectors_and_single_shots(rng, qubit, axis, options):
    lengths = [50 if options["shots"] > 1 else 5000] * 2
    rows = watching.run(rng, [GENERIC, watching.turned(GENERIC, qubit, axis, -0.8)], lengths, **options)
    change = causes(rows)[0].changes[0][0]
    assert (change.kind, change.qubit, change.axis) == ("rotation", qubit, axis)
    assert change.size == pytest.approx(-0.8, abs=0.15)


def test_a_small_move_just_before_a_jump_does_not_blur_it(rng):
    nudged = watching.turned(GENERIC, 0, "X", 0.12)
    rows = watching.run(rng, [GENERIC, nudged, watching.turned(nudged, 1, "Z", 1.2)], [45, 6, 40], 10_000)
    first, *_ = said = messages(rows)
    cause = next(message for message in said if message.kind == "cause")
    assert first.update <= 51 < cause.update
    assert (cause.changes[0][0].qubit, cause.changes[0][0].axis) == (1, "Z")
    assert cause.changes[0][0].size == pytest.approx(1.2, abs=0.1)


def test_a_bell_state_names_both_qubits_and_says_why(rng):
    (cause,) = causes(watching.run(rng, [BELL, watching.turned(BELL, 1, "Z", 0.8)], [45, 45], 1000))
    assert cause.qubits == (0, 1)
    assert cause.text.startswith("qubit 0 or 1 turned 0.")
    assert cause.text.endswith("about Z (this state cannot show which)")


def test_a_coupling_is_not_blamed_on_one_qubit(rng):
    plus, cz = watching.noisy(state.named_state("++")), np.diag([1, 1, 1, -1])
    (cause,) = causes(watching.run(rng, [plus, cz @ plus @ cz], [45, 45], 1000))
    assert not cause.changes
    assert cause.text.startswith("no turn or noise of single qubits explains it")


def test_the_threshold_speaks_once_each_way_however_the_rows_are_cut(rng):
    rows, heard = watching.run(rng, [BELL, watching.turned(BELL, 0, "Z", 0.8), BELL], [45] * 3, 1000), []
    said = messages(rows, target="bell", below=0.9, on_alarm=heard.append)
    below, recovered = (message for message in said if message.kind in ("below", "recovered"))
    assert (below.kind, 45 < below.update <= 63, 90 < recovered.update <= 108) == ("below", True, True)
    assert heard == said == messages(rows, 7, target="bell", below=0.9)


def test_a_state_that_is_bad_from_the_start_is_below_without_having_moved(rng):
    rows = watching.run(rng, [watching.turned(BELL, 0, "Z", 0.8)], [45], 1000)
    assert [message.kind for message in messages(rows, target="bell", below=0.9)] == ["below"]
    assert not messages(rows, target="bell", below=0.8)


@pytest.mark.parametrize("options", [{"below": 0.9}, {"below": 90, "target": "bell"}])
def test_a_threshold_needs_a_target_and_a_fidelity(options):
    with pytest.raises(InputError, match="below"):
        state.Watch(state.Tracker(2), **options)


@pytest.mark.parametrize(
    "pattern", ["2027-01-02T23:{:02}:00+01:00", "23:{:02}:30", "25/01/2027 11:{:02} PM", "17988606{:02}.50"]
)
def test_times_are_told_as_the_file_wrote_them(rng, pattern):
    rows = watching.run(rng, [GENERIC, watching.turned(GENERIC, 0, "X", 2)], [30, 30], 1000)
    bases, table = np.array(dense.words("XYZ", 2))[rows.basis[::4]], rows.count.reshape(-1, 4).astype(int)
    lines = [f"{pattern.format(k)},{bases[k]},{str(table[k].tolist())[1:-1]}\n" for k in range(60)]
    blocks = read_rows(io.StringIO("time,basis,00,01,10,11\n" + "".join(lines)))
    reports = list(state.track(state.Tracker(2), blocks))
    assert [report.when for report in reports] == [pattern.format(report.updates - 1) for report in reports]
    alarm = next(message for report in reports for message in report.messages)
    assert str(alarm) == f"ALARM at {pattern.format(alarm.update - 1)}: the state has moved"


def test_a_watch_takes_single_calls_and_prints_what_moved(rng):
    rows = watching.run(rng, [GENERIC, watching.turned(GENERIC, 1, "Y", 0.8)], [27, 27], 1000)
    watch, said = state.Watch(state.Tracker(2)), []
    for k, counts in enumerate(rows.count.reshape(-1, 4)):
        said += watch.update(dense.words("XYZ", 2)[k % 9], counts, time=100.5 + k)
    assert said[0].time == 99.5 + said[0].update
    assert f"At {said[0].time}, qubit 1 turned 0." in str(watch)


def test_the_real_sweep_of_two_polarisations_is_told_as_turns_about_y(real_data):
    """Fits of its first and last tomograms are products, whose qubits turned by 1.2 and 0.7 rad about Y."""
    found = causes(Records.join(list(read_rows(real_data / "photon_sweep_json/sweep.csv"))))
    leading = [cause.changes[0][0] for cause in found if cause.changes]
    turns = [change.size for change in leading if (change.kind, change.axis) == ("rotation", "Y")]
    assert len(turns) > 0.6 * len(found)
    assert 0.5 < sum(turns) < 1.2


def test_a_slow_drift_in_a_long_log_is_seldom_fitted_but_a_jump_in_it_is_named(rng, monkeypatch):
    fitted, diagnose = [], inquiry.diagnose
    monkeypatch.setattr(inquiry, "diagnose", lambda parts: fitted.append(parts) or diagnose(parts))
    states = [watching.turned(BELL, 0, "Y", angle) for angle in np.linspace(0, 0.3, 100)]
    states.append(watching.turned(states[-1], 1, "X", 0.8))
    *slow, jump = causes(watching.run(rng, states, [20_000] * 101, 1, shuffle=True))
    assert len(fitted) <= len(slow) + 4 < 4 * len(slow)
    assert {(change.kind, change.axis) for change in jump.changes[0] if change.qubit == 1} == {
        ("rotation", "X")
    }
