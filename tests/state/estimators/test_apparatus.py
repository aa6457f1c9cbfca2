import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError, state
from ketlearn.state import Counts
from ketlearn.state.readout import as_readout
from tests.oracles import dense, kinds
from tests.oracles.rates import at_most

BASES, OUTCOMES = dense.words("XYZ", 2), dense.words("01", 2)
FLIPS = np.array([[[0.95, 0.12], [0.05, 0.88]], [[0.99, 0.03], [0.01, 0.97]]])
CORRELATED = 0.9 * np.kron(*FLIPS) + 0.1 * np.eye(4)[::-1]
RHO = kinds.whitened(kinds.of_rank(2, 1, np.random.default_rng(3)), 0.2)


def calibration(matrix, shots, rng, prepared=range(4)):
    return {
        OUTCOMES[i]: dict(zip(OUTCOMES, rng.multinomial(shots, matrix[:, i]), strict=True)) for i in prepared
    }


@pytest.mark.parametrize("method", ["auto", "mle", "linear"])
@pytest.mark.parametrize(
    ("readout", "matrix"),
    [(FLIPS, np.kron(*FLIPS)), (FLIPS[0], np.kron(FLIPS[0], FLIPS[0])), (CORRELATED, CORRELATED)],
)
def test_readout_error_is_undone(method, readout, matrix):
    counts = Counts.from_table(BASES, np.round(1e7 * dense.probabilities(RHO, BASES) @ matrix.T))
    assert_allclose(state.fit(counts, method, readout=readout).rho, RHO, atol=1e-4)
    assert state.trace_distance(state.fit(counts, method).rho, RHO) > 0.05


def test_calibration_is_per_qubit_unless_it_shows_correlations(rng):
    for prepared in (range(4), [0, 3]):
        assert_allclose(
            as_readout(calibration(np.kron(*FLIPS), 10**6, rng, prepared), 2).factors, FLIPS, atol=2e-3
        )
    assert_allclose(as_readout(calibration(CORRELATED, 10**6, rng), 2).matrix, CORRELATED, atol=2e-3)


@pytest.mark.parametrize("matrix", [np.kron(*FLIPS), CORRELATED])
def test_intervals_count_the_noise_of_the_calibration(matrix, rng):
    truth, scores = np.trace(dense.pauli_matrix("ZI") @ RHO).real, []
    for _ in range(100):
        counts = state.simulate(RHO, 100_000, readout=matrix, seed=rng)
        figure = state.fit(counts, readout=calibration(matrix, 2000, rng)).expect("ZI")
        scores.append(((figure.low + figure.high) / 2 - truth) / (figure.high - figure.low) * 3.92)
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.25


def test_a_noisy_calibration_is_no_reason_to_reject_the_model(rng):
    matrix, rho = np.kron(*FLIPS), kinds.ghz(2)
    fits = [
        state.fit(
            state.simulate(rho, 20_000, readout=matrix, seed=rng), readout=calibration(matrix, 500, rng)
        )
        for _ in range(20)
    ]
    assert at_most((fit.rejected for fit in fits), 0.01)


@pytest.mark.parametrize("method", ["auto", "mle", "linear"])
def test_unequal_detectors_are_undone(method, rng):
    efficiency = np.array([[1, 0.6], [0.5, 0.9]])
    shots = rng.uniform(1e7, 1e8, (9, 1))
    counts = Counts.from_table(
        BASES, np.round(shots * dense.probabilities(RHO, BASES) * np.kron(*efficiency))
    )
    for given in (efficiency, np.kron(*efficiency)):
        assert_allclose(state.fit(counts, method, efficiency=given).rho, RHO, atol=1e-4)


@pytest.mark.parametrize(
    ("readout", "message"),
    [
        (FLIPS.mT, "transpose"),
        (np.full((2, 2), 0.5), "singular"),
        (FLIPS[:1], "shape"),
        ({"00": {"00": 9}}, "both 0 and 1"),
        ({"00": {"00": 9}, "1x": {"11": 9}}, "calibration of '1x'"),
    ],
)
def test_a_bad_readout_names_its_fault(readout, message):
    with pytest.raises(InputError, match=message):
        state.fit({"ZZ": {"00": 5}}, readout=readout)


def test_bounds_on_incomplete_data_count_the_noise_of_the_calibration(rng):
    matrix, rho = np.kron(*FLIPS), kinds.of_rank(2, 1, rng)
    for _ in range(8):
        counts = state.simulate(rho, 100_000, bases=BASES[1:], readout=matrix, seed=rng)
        figure = state.fit(counts, readout=calibration(matrix, 1000, rng, [0, 3])).fidelity(rho)
        assert 0.8 < figure.low < 0.999 < figure.high
