"""The state, the values and the bands agree with the counts, however few or uneven those are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import hadamard
from scipy.optimize import minimize

from ketlearn import InputError, state
from ketlearn.core import pauli
from ketlearn.state import Tracker
from ketlearn.state.measurements import PauliBases
from ketlearn.state.readout import as_readout
from ketlearn.state.tracking import Checkpoint
from ketlearn.state.tracking.averages import Averages
from ketlearn.state.tracking.beliefs import Motion
from ketlearn.state.tracking.design import OutcomeMap, coefficients
from ketlearn.state.tracking.reconcile import nearest_state
from ketlearn.state.tracking.variances import Variances
from tests.oracles import dense, tracking

BASES = dense.words("XYZ", 2)
ERRORS = np.array([[[0.97, 0.08], [0.03, 0.92]], [[0.9, 0.05], [0.1, 0.95]]])
INDEPENDENT = np.kron(*ERRORS)
CORRELATED = 0.9 * INDEPENDENT + 0.1 * np.eye(4)[::-1]


def noisy(ket, noise):
    return (1 - noise) * np.outer(ket, ket.conj()) + noise * np.eye(len(ket)) / len(ket)


def named(name, qubits):
    if name == "random":
        return np.linalg.eigh(state.random_state(qubits, rank=1, seed=3))[1][:, -1]
    return state.named_state(name, qubits)


def calibration(rng, matrix, shots=1000):
    words = dense.words("01", 2)
    return {
        word: dict(zip(words, rng.multinomial(shots, column).tolist(), strict=True))
        for word, column in zip(words, matrix.T, strict=True)
    }


@pytest.mark.parametrize(
    ("name", "noise", "shots"),
    [
        ("ghz", 0, {"ZZ": 1000, "XX": 1000}),
        ("ghz", 0.1, {"ZZ": 1000, "XX": 1000}),
        ("ghz", 0, {"ZZZ": 1000, "XXX": 1000}),
        ("ghz", 0, {"ZZZZZ": 1000, "XXXXX": 1000}),
        ("random", 0, dict.fromkeys(["XY", "YZ", "ZZ", "XX"], 10**5)),
        ("random", 0.1, dict.fromkeys(BASES, 10) | {"XX": 10**5}),
    ],
)
def test_missing_bases_and_unequal_shots_leave_the_measured_ones_right(rng, name, noise, shots):
    bases, totals = list(shots), np.array(list(shots.values()))
    tracker = Tracker(len(bases[0]))
    truth = dense.probabilities(noisy(named(name, tracker.qubits), noise), bases).clip(0)
    for _ in range(10):
        for basis, counts in zip(bases, rng.multinomial(totals, truth), strict=True):
            tracker.update(basis, counts)
    deviations = (10 * totals) ** -0.5
    assert (np.abs(dense.probabilities(tracker.rho, bases) - truth).max(axis=1) < 2.5 * deviations).all()
    parities = truth @ (-1.0) ** np.bitwise_count(np.arange(truth.shape[1]))
    assert (np.abs([tracker.expect(basis).value for basis in bases] - parities) < 4 * deviations).all()
    assert_allclose(state.project(tracker.rho), tracker.rho, atol=1e-9)


def test_projectors_of_two_bases_leave_those_right():
    tracker, settings = Tracker(2), ["HH", "HV", "VH", "VV", "DD", "DA", "AD", "AA"]
    for setting in 20 * settings:
        tracker.update_projector(setting, 500 * (setting[0] == setting[1]))
    assert_allclose(dense.probabilities(tracker.rho, ["ZZ", "XX"]), [[0.5, 0, 0, 0.5]] * 2, atol=0.005)


def test_the_nearest_state_is_the_one_that_a_general_minimiser_finds(rng):
    precisions = np.geomspace(10, 1e4, 16)
    centre = 4 * coefficients(named("random", 2)) + 2 * rng.normal(size=16) / precisions**0.5

    def cost(rho):
        return precisions @ (4 * coefficients(rho) - centre) ** 2

    def from_root(parts):
        root = parts.reshape(4, 4, 2) @ [1, 1j]
        return root @ root.conj().T / (parts @ parts)

    least = minimize(lambda parts: cost(from_root(parts)), rng.normal(size=32), tol=1e-3).fun
    found = nearest_state(centre, precisions)
    assert cost(found) == pytest.approx(least, abs=0.5)
    assert cost(state.project(pauli.from_coefficients(centre.reshape(4, 4) / 4))) > least + 5


def test_counts_that_no_state_explains_give_the_values_of_the_state():
    tracker = Tracker(1)
    for basis, zeros in 5 * [("X", 9500), ("Y", 5000), ("Z", 9500)]:
        tracker.update(basis, [zeros, 10**4 - zeros])
    band = tracker.expect("X")
    assert band.value == pytest.approx(0.5**0.5, abs=0.02)
    assert band.high > 0.9


def test_variances_keep_plain_averages_and_know_their_spread(rng):
    design = OutcomeMap(5, None)
    belief = Variances.unknown(design.prior)
    rho, observable = noisy(named("ghz", 5), 0.1), coefficients(named("ghz", 5))
    observable[0] = 0
    chances = PauliBases(np.arange(243), 5).probabilities(rho).clip(0)
    totals = rng.integers(100, 400, 243)
    tables = rng.multinomial(totals, chances, (1000, 243))
    belief.observe(design.shots(tables[0].astype(float)), np.zeros((1, 2)))
    seen = np.bincount(design.places.ravel(), totals.repeat(32))
    means = np.tensordot(tables, (observable / seen)[design.places] @ hadamard(32), 2)
    centre, variance = belief.unbiased(observable)
    assert centre == pytest.approx(means[0])
    variance *= Averages(design, belief, 32 * coefficients(rho)).inflation(observable)
    assert variance == pytest.approx(np.var(means), rel=0.3)


def test_variances_allow_for_how_far_a_walk_leaves_them_behind(rng):
    design, ket = OutcomeMap(5, None), named("ghz", 5)
    belief = Variances.unknown(design.prior)
    observable = coefficients(ket) * (np.arange(1024) > 0)
    chances = PauliBases(np.arange(243), 5).probabilities(noisy(ket, 0.1))
    belief.observe(design.shots(rng.multinomial(1000, chances).astype(float)), np.zeros((1, 2)))
    belief.predict(Motion(np.zeros(1), np.array([0.1]), np.ones(1)), belief, np.empty((0, 0)), design.prior)
    centre, variance = belief.unbiased(observable)
    assert 0.2 < (centre - 0.9 * 31 / 32 * np.exp(-0.1)) / variance**0.5 < 1


@pytest.mark.parametrize(
    ("name", "qubits", "shots", "deviation"),
    [("random", 3, 5, 0.08), ("ghz", 5, 100, 0.006), ("random", 5, 100, 0.011), ("ghz", 5, 2, 0.06)],
)
def test_fidelities_on_many_qubits_are_unbiased(rng, name, qubits, shots, deviation):
    ket, bases, bands, runs = named(name, qubits), np.arange(3**qubits), [], 8
    chances, truth = PauliBases(bases, qubits).probabilities(noisy(ket, 0.1)), 0.9 + 0.1 / 2**qubits
    for _ in range(runs):
        tracker = Tracker(qubits)
        tracker.feed(tracking.as_rows(bases, rng.multinomial(shots, chances)))
        bands.append(tracker.fidelity(ket))
    assert sum(not band.low < truth < band.high for band in bands) <= 3  # all but once in 2,700, at 95%
    assert np.mean([band.value for band in bands]) == pytest.approx(truth, abs=4 * deviation / runs**0.5)
    assert np.median([band.high - band.low for band in bands]) < 10 * deviation


@pytest.mark.parametrize("matrix", [INDEPENDENT, CORRELATED])
def test_bands_allow_for_the_shot_noise_of_a_calibration(rng, matrix):
    bell = named("ghz", 2)
    rho, mixed, bands = noisy(bell, 0.2), noisy(named("random", 2), 0.3), []
    truths = [state.fidelity(rho, bell), 0.8, state.fidelity(rho, mixed)]
    for _ in range(100):
        tracker = Tracker(2, readout=calibration(rng, matrix))
        table = rng.multinomial(10**4, dense.probabilities(rho, 4 * BASES) @ matrix.T)
        tracker.feed(tracking.as_rows(np.arange(36) % 9, table))
        found = tracker.fidelity(bell), tracker.expect("ZZ"), tracker.fidelity(mixed)
        bands.append([[band.value, band.low, band.high] for band in found])
    values, lows, highs = np.moveaxis(bands, 2, 0)
    assert (((lows <= truths) & (truths <= highs)).mean(axis=0) >= 0.88).all()
    assert ((highs - lows).mean(axis=0) < 3.92 * values.std(axis=0) * [1.8, 1.8, 2.5]).all()


@pytest.mark.parametrize("matrix", [INDEPENDENT, CORRELATED])
def test_a_calibration_keeps_its_shots_in_a_checkpoint(rng, tmp_path, matrix):
    counts, path = calibration(rng, matrix), tmp_path / "run.npz"
    tracker = Tracker(2, readout=counts)
    tracker.update("ZZ", [4000, 1000, 1000, 4000])
    tracker.save(path)
    assert Checkpoint(path, Tracker(2, readout=counts)).tracker.expect("ZZ") == tracker.expect("ZZ")
    for other in (None, as_readout(counts, 2).matrix, calibration(rng, matrix)):
        with pytest.raises(InputError, match="another readout"):
            Checkpoint(path, Tracker(2, readout=other))
