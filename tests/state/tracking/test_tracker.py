from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ketlearn import InputError, state
from ketlearn.io import archive
from ketlearn.state import Tracker
from ketlearn.state.labels import basis_labels
from ketlearn.state.measurements import PauliBases
from ketlearn.state.read import read_rows
from ketlearn.state.records import Records
from tests.oracles import dense, tracking

BASES = dense.words("XYZ", 2)
LOPSIDED = state.named_state("0+i")
RHO = np.outer(LOPSIDED, LOPSIDED.conj())


def shots_of(rng, rho, updates, shots=50):
    return tracking.measure(rng, np.array([rho] * updates), shots)


def projector_rows(rng, states, intensity):
    cell = np.arange(len(states)) % 36
    p = np.einsum("tij,tji->t", dense.effects(BASES).reshape(36, 4, 4)[cell], states).real.clip(0)
    exposure, accidentals = rng.uniform(0.5, 2, len(p)), np.full(len(p), 20.0)
    count = rng.poisson(intensity * exposure * p + accidentals).astype(float)
    return Records(
        dims=(2,) * 2,
        basis=cell >> 2,
        outcome=cell & 3,
        count=count,
        exposure=exposure,
        accidentals=accidentals,
    )


def stream(kind):
    """Rows with a jump in them, in each form that is pooled differently."""
    rng = np.random.default_rng(1)
    states = np.array([RHO] * 60 + [state.random_state(2, seed=1)] * 30)
    if kind == "projectors":
        return projector_rows(rng, states, 1000)
    if kind == "single shots":
        states = states.repeat(5, 0)
    time = rng.exponential(size=len(states)).cumsum() + 1e9 if kind == "timed" else None
    rows = tracking.as_rows(*tracking.measure(rng, states, 1 if kind == "single shots" else 30), time)
    names = ["basis", "outcome", "count"] + ["time"] * (kind == "timed")
    return replace(rows, **{name: getattr(rows, name)[rows.count > 0] for name in names})


def reopened(tracker, path):
    tracker.save(path)
    return archive.load(path, {"tracker": Tracker.from_archive})


@pytest.mark.parametrize(
    ("motion", "bound"), [("still", 1), ("rotating", 0.8), ("walk", 0.95), ("jumps", 0.7)]
)
def test_auto_beats_the_best_half_life_in_hindsight(rng, motion, bound):
    states = tracking.path(rng, 2, "noisy", motion, 400)
    bases, table = tracking.measure(rng, states, 50)
    rivals = tracking.discounted_inversion(bases, table, [*2.0 ** np.arange(10), np.inf], every=4)
    best = tracking.trace_distances(rivals, states[::4]).mean(axis=1).min()
    ours = tracking.trace_distances(tracking.follow(Tracker(2), bases, table, every=4), states[::4]).mean()
    assert ours < bound * best


def test_auto_follows_the_real_sweep(real_data):
    angles = "55.0 56.7 58.3 60.3 62.5 64.5 66.9 68.6 70.7 72.8 74.4 75.8 77.8 80.0 82.3 83.9 85.9 88.1"
    rows, tracker = Records.join(read_rows(real_data / "photon_sweep_json" / "sweep.csv")), Tracker(2)
    for tomogram, angle in enumerate(angles.split()):
        tracker.feed(rows[36 * tomogram : 36 * tomogram + 36])
        assert np.degrees(np.arccos(tracker.rho[:2, :2].trace().real ** 0.5)) == pytest.approx(
            float(angle), abs=1.5
        )
    assert tracker.alarms


@pytest.mark.parametrize("method", ["auto", "ogd", "rftl"])
@pytest.mark.parametrize("form", ["counts", "shots", "settings", "kets", "matrices"])
def test_a_lopsided_state_is_neither_reversed_nor_conjugated(rng, method, form):
    tracker, table = Tracker(2, method), dense.probabilities(RHO, BASES)
    for _ in range(20 if form == "shots" else 6):
        for basis, p in zip(BASES, table, strict=True):
            if form == "counts":
                tracker.update(basis, dict(zip(dense.words("01", 2), rng.multinomial(200, p), strict=True)))
            elif form == "shots":
                tracker.update(basis, f"{rng.choice(4, p=p):02b}")
    for setting in 5 * dense.words("HVDARL", 2) * (form in ("settings", "kets", "matrices")):
        ket = state.named_state(setting)
        projector = {"settings": setting, "kets": 1j * ket, "matrices": np.outer(ket, ket.conj())}[form]
        tracker.update_projector(projector, rng.poisson(3000 * abs(np.vdot(ket, LOPSIDED)) ** 2), exposure=3)
    assert tracker.fidelity(LOPSIDED).value > (0.9 if method == "auto" else 0.7)
    assert tracker.expect("IY").value > 0.6


@pytest.mark.parametrize(
    ("method", "kind"),
    [("auto", kind) for kind in ("counts", "timed", "single shots", "projectors")]
    + [("ogd", "projectors"), ("rftl", "single shots"), ("ftpl", "counts")],
)
def test_cutting_asking_and_saving_change_nothing(rng, tmp_path, method, kind):
    rows, whole, cut = stream(kind), Tracker(2, method), Tracker(2, method)
    whole.feed(rows)
    for stop in [1, 2, *sorted(rng.choice(len(rows), 8)), len(rows)]:
        cut.feed(rows[cut.rows : stop])
        assert cut.fidelity("bell").value >= 0
        cut = reopened(cut, tmp_path / "run.npz")
    assert_array_equal(cut.rho, whole.rho)
    for name in ("rows", "updates", "shots", "time", "alarms", "last_alarm"):
        assert getattr(cut, name) == getattr(whole, name)


@pytest.mark.parametrize(("qubits", "updates"), [(3, 150), (4, 70)])
def test_asking_after_every_update_changes_nothing(rng, tmp_path, qubits, updates):
    data = tracking.measure(rng, tracking.path(rng, qubits, "noisy", "rotating", updates, 1), 100)
    time = rng.exponential(size=updates).cumsum()
    always, seldom = (tracking.follow(Tracker(qubits), *data, every, time) for every in (1, 23))
    assert_array_equal(always[::23], seldom)
    tracker = Tracker(qubits)
    tracker.feed(tracking.as_rows(*data, time))
    assert_array_equal(reopened(tracker, tmp_path / "run.npz").rho, always[-1])


def test_updates_and_rows_agree(rng):
    bases, table = shots_of(rng, RHO, 40)
    fed, updated = Tracker(2), Tracker(2)
    fed.feed(tracking.as_rows(bases, table))
    for basis, counts in zip(basis_labels(bases, 2), table, strict=True):
        updated.update(basis, counts)
    assert_array_equal(fed.rho, updated.rho)


@pytest.mark.parametrize("method", ["auto", "ogd"])
def test_the_usual_spellings_take_a_short_cut_to_the_same_result(rng, method):
    usual, other = Tracker(2, method), Tracker(2, method)
    for time, (basis, counts) in enumerate(
        zip(4 * BASES, rng.multinomial(30, [0.4, 0.3, 0.2, 0.1], 36), strict=True)
    ):
        table = dict(zip(dense.words("01", 2), counts.tolist(), strict=True))
        forms = counts, counts.astype(float), table, dict(reversed(table.items())), "10"
        usual.update(basis, forms[time % 5], time=time)
        other.update(basis.lower(), forms[time % 5], time=time)
    np.testing.assert_equal(vars(usual.to_archive()), vars(other.to_archive()))


def test_memory_is_constant(rng):
    tracker, sizes = Tracker(2), []
    for updates in (10, 3000):
        tracker.feed(tracking.as_rows(*shots_of(rng, RHO, updates)))
        sizes.append(sum(array.nbytes for array in tracker.to_archive().arrays.values()))
    assert sizes[0] == sizes[1]


def test_a_jump_raises_one_prompt_alarm_and_a_still_state_none(rng):
    tracker = Tracker(2)
    assert not tracker.feed(tracking.as_rows(*shots_of(rng, RHO, 1000)))
    assert tracker.feed(tracking.as_rows(*shots_of(rng, state.random_state(2, seed=0), 300)))
    assert tracker.alarms == 1
    assert 1000 < tracker.last_alarm <= 1009


def test_a_jump_is_found_soon_after_a_million_single_shots(rng):
    tracker = Tracker(2)
    for rho, shots in ((RHO, 10**6), (np.eye(4) / 4, 3000)):
        cell = rng.choice(36, shots, p=dense.probabilities(rho, BASES).ravel() / 9)
        tracker.feed(Records(dims=(2,) * 2, basis=cell >> 2, outcome=cell & 3, count=np.ones(shots)))
    assert 10**6 < tracker.last_alarm < 10**6 + 1500
    assert tracker.fidelity(LOPSIDED).value == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize(("rank", "idle"), [(1, 3.5), (4, 4.5)])
def test_bands_cover_a_still_state_and_are_not_idle(rng, rank, idle):
    """A band allows for any state and for a drift that has not shown yet, while the value gains from
    the state being nearly pure. A mixed target has no unbiased estimate, so its band is the wider.
    """
    hits, widths, errors = [], [], []
    for _ in range(150):
        rho, target = (
            tracking.path(rng, 2, "noisy", "still", 1)[0],
            state.random_state(2, rank=rank, seed=rng),
        )
        tracker = Tracker(2)
        tracker.feed(tracking.as_rows(*shots_of(rng, rho, 60, 100)))
        band, truth = tracker.fidelity(target), state.fidelity(rho, target)
        hits.append(band.low <= truth <= band.high)
        widths.append(band.high - band.low)
        errors.append(band.value - truth)
    assert np.mean(hits) >= 0.93
    assert np.mean(widths) < idle * 3.92 * np.sqrt(np.mean(np.square(errors)))


def test_only_z_bases_give_no_confident_state():
    tracker = Tracker(2)
    for _ in range(50):
        tracker.update("ZZ", {"00": 500, "11": 500})
    band = tracker.fidelity("bell")
    assert (band.low, band.high) == pytest.approx((0, 1), abs=0.01)
    assert set(tracker.unmeasured) == set(dense.words("IXYZ", 2)) - {"II", "IZ", "ZI", "ZZ"}
    assert "Z" not in tracker.suggest()


def test_suggestions_for_a_target_are_the_bases_that_show_its_fidelity(rng):
    bell = 0.8 * np.outer(*[state.named_state("bell")] * 2) + 0.05 * np.eye(4)
    tracker, chosen = Tracker(2), []
    for _ in range(30):
        chosen.append(tracker.suggest("bell"))
        tracker.update(chosen[-1], rng.multinomial(100, dense.probabilities(bell, chosen[-1:])[0]))
    assert set(chosen) == {"XX", "YY", "ZZ"}


def test_timestamps_carry_a_rotation_across_gaps(rng):
    time = np.cumsum(np.where(rng.random(300) < 0.1, 30, 1))
    states = tracking.path(rng, 2, "noisy", "rotating", time[-1] + 1, travel=10)[time]
    data = tracking.measure(rng, states, 1000)
    timed, untimed = (tracking.follow(Tracker(2), *data, every=3, time=t) for t in (time * 1e-3 + 1e9, None))
    errors = [tracking.trace_distances(ours, states[::3])[30:].mean() for ours in (timed, untimed)]
    assert errors[0] < 0.6 * errors[1]


@pytest.mark.parametrize("shape", ["swell", "step"])
def test_a_changing_intensity_is_no_change_of_state(rng, shape):
    rho, row = 0.9 * RHO + 0.025 * np.eye(4), np.arange(720)
    intensity = 5000 * (1 + 0.3 * np.sin(row / 100) if shape == "swell" else np.where(row < 400, 1, 0.5))
    tracker = Tracker(2)
    assert not tracker.feed(projector_rows(rng, np.array([rho] * 720), intensity))
    assert state.trace_distance(tracker.rho, rho) < 0.015


def test_readout_error_is_corrected(rng, tmp_path):
    errors = np.array([[[0.95, 0.1], [0.05, 0.9]], [[0.8, 0.02], [0.2, 0.98]]])
    table = rng.multinomial(5000, np.tile(dense.probabilities(RHO, BASES), (4, 1)) @ np.kron(*errors).T)
    tracker = reopened(Tracker(2, readout=errors), tmp_path / "run.npz")
    tracker.feed(tracking.as_rows(np.arange(36) % 9, table))
    assert tracker.fidelity(LOPSIDED).value > 0.99


def test_five_qubits_follow_a_jump(rng, tmp_path):
    tracker = Tracker(5)
    for name, sweeps in (("0+i1-+", 5), ("ghz", 2)):
        ket = state.named_state(name, 5)
        table = PauliBases(np.arange(243), 5).probabilities(np.outer(ket, ket.conj())).clip(0)
        bases = np.concatenate([rng.permutation(243) for _ in range(sweeps)])
        tracker.feed(tracking.as_rows(bases, rng.multinomial(500, table[bases])))
        tracker = reopened(tracker, tmp_path / "run.npz")
        assert tracker.fidelity(ket).value > 0.9
    assert tracker.alarms in (1, 2)  # the first bases may show only a small part of the jump
    assert len(tracker.suggest()) == 5


COUNTS = st.sampled_from([0, 0, 1, 3, 1000, 1e6, 1e12])
GAPS = st.sampled_from([0, 1e-9, 1, 1, 1e9])


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from("XYZ"), COUNTS, COUNTS, GAPS), max_size=40), st.booleans())
def test_wild_counts_and_gaps_still_give_a_state(updates, photonic):
    tracker, time = Tracker(1), 0
    for basis, first, second, gap in updates:
        time += gap
        if photonic:
            tracker.update_projector("DARLHV"[2 * "XYZ".index(basis) + (second > 1)], first, time=time)
        else:
            tracker.update(basis, [first, second], time=time)
        band, rho = tracker.fidelity("+i"), tracker.rho
        assert 0 <= band.low <= band.value <= band.high <= 1
        assert_allclose(state.project(rho), rho, atol=1e-9)
    assert tracker.suggest() in "XYZ"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda t: t.update("XZZ", {"000": 1}, time=6), "3 qubits"),
        (lambda t: t.update("XQ", {"00": 1}, time=6), "XQ"),
        (lambda t: t.update("XZ", {"00": -1}, time=6), "negative"),
        (lambda t: t.update("XZ", [5, np.nan, 0, 0], time=6), "finite"),
        (lambda t: t.update("XZ", [True, False, False, False], time=6), "finite"),
        (lambda t: t.update("XZ", {"00": 1}, time=np.inf), "finite"),
        (lambda t: t.update("XZ", {"00": 1e30}, time=6), "limit"),
        (lambda t: t.update("XZ", {"00": 0.4, "11": 0.6}, time=6), "probabilities"),
        (lambda t: t.update("XZ", {"00": 1}, time=4), "Time goes back"),
        (lambda t: t.update("XZ", {"00": 1}, time=np.nan), "finite"),
        (lambda t: t.update("XZ", {"00": 1}), "time for all"),
        (lambda t: t.update_projector("HH", 5, time=6), "not both"),
        (lambda t: t.update_projector("HH", 5, exposure=0), "exposure"),
    ],
)
def test_a_refused_update_changes_nothing(fault, message):
    tracker = Tracker(2)
    tracker.update("ZZ", {"00": 24, "11": 26}, time=5)
    before = tracker.to_archive()
    with pytest.raises(InputError, match=message):
        fault(tracker)
    np.testing.assert_equal(vars(tracker.to_archive()), vars(before))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tracker(30), "limit"),
        (lambda: Tracker(7), "up to 6 qubits"),
        (lambda: Tracker(5).update_projector("HHHHH", 1), "up to 4 qubits"),
        (lambda: Tracker(2, "kalman"), "Unknown method"),
        (lambda: Tracker(2, false_alarm=0), "false_alarm"),
        (lambda: Tracker(2, state.OGD(1)), "learner"),
        (lambda: Tracker(1, "ogd", readout=np.eye(2)), "readout"),
        (lambda: Tracker(1, "ogd").suggest(), "auto"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize("factor", [np.nan, -1])
@pytest.mark.parametrize(
    "name", ["mixture.covariances", "plain.covariances", "turning.covariances", "rates", "pool.table"]
)
def test_an_archive_with_impossible_numbers_is_refused(tmp_path, name, factor):
    tracker = Tracker(1)
    for basis in 20 * "XYZ" + "X":
        tracker.update(basis, [5, 5])
    saved = tracker.to_archive()
    assert saved.arrays[f"engine.{name}"].any()
    saved.arrays[f"engine.{name}"] *= factor
    saved.save(tmp_path / "run.npz")
    with pytest.raises(InputError, match="damaged"):
        archive.load(tmp_path / "run.npz", {"tracker": Tracker.from_archive})


@pytest.mark.parametrize("count", [1, 10**6, 10**12])
@pytest.mark.parametrize("tick", [1e-9, 1e9])
def test_no_run_leads_to_an_archive_that_is_refused(count, tick, rng):
    shots, photons = Tracker(1), Tracker(1)
    for step in range(40):
        shots.update("XYZ"[step % 3], [count, count * rng.integers(2)], time=step * tick)
        photons.update_projector("HVDARL"[step % 6], count * rng.integers(2), time=step * tick)
        for tracker in shots, photons:
            assert Tracker.from_archive(tracker.to_archive()).shots == tracker.shots


@pytest.mark.parametrize(
    ("name", "array"), [("engine.plain.means", np.ones(3)), ("open.outcome", np.array([-1]))]
)
def test_a_damaged_archive_is_refused(tmp_path, name, array):
    tracker = Tracker(2)
    tracker.feed(Records(dims=(2,) * 2, basis=np.array([0]), outcome=np.array([0]), count=np.array([5.0])))
    saved = tracker.to_archive()
    saved.arrays[name] = array
    saved.save(tmp_path / "run.npz")
    with pytest.raises(InputError, match="damaged"):
        archive.load(tmp_path / "run.npz", {"tracker": Tracker.from_archive})
