import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.optimize import isotonic_regression

from ketlearn import state
from ketlearn.core import pauli
from ketlearn.core.density import onto_simplex
from ketlearn.state.records import Records
from ketlearn.state.tracking.beliefs import STEADY, Beliefs, Motion, mixed
from ketlearn.state.tracking.design import (
    Observations,
    OutcomeMap,
    coefficients,
    flattened,
    matrix_of,
    projector_coefficients,
)
from ketlearn.state.tracking.rotation import Commutators
from ketlearn.state.tracking.spectrum import clean_spectrum
from ketlearn.state.tracking.updates import split
from ketlearn.state.tracking.variances import Variances
from tests.oracles import dense, tracking

PRIOR = OutcomeMap(2, None).prior


def flat(rho):
    return pauli.to_coefficients(np.ascontiguousarray(rho)).ravel()


def matrix(vector):
    d = round(len(vector) ** 0.5)
    return pauli.from_coefficients(vector.reshape(d, d).copy())


def covariances(rng, models, size, scale=1e-3):
    roots = rng.normal(size=(models, size, size))
    roots[:, 0] = 0
    return scale * roots @ roots.mT / size


def dense_effects(data, size):
    effects = np.zeros((len(data.places), data.effects.shape[1], size))
    np.put_along_axis(effects, data.places[:, None], data.effects, 2)
    return effects.reshape(-1, size)


@pytest.mark.parametrize("size", [16, 32])
def test_observe_is_one_kalman_update_a_count(rng, size):
    means = np.pad([flat(state.random_state(2, seed=rng)) for _ in range(2)], ((0, 0), (0, size - 16)))
    spread, noise = covariances(rng, 2, size), np.array([[0, 0], [0.01, 0.001]])
    effects = np.array([coefficients(state.random_state(2, rank=1, seed=rng)) for _ in range(22)])
    cells = np.column_stack([rng.poisson(20, 22) * rng.integers(2, size=22), np.full(22, 80), rng.random(22)])
    expected = [tracking.observe(*model, effects, cells) for model in zip(means, spread, noise, strict=True)]
    scores = Beliefs(means, spread).observe(Observations.of_projectors(effects, cells), noise)
    for got, wanted in zip((means, spread, scores), zip(*expected, strict=True), strict=True):
        assert_allclose(got, wanted, atol=1e-10)


@pytest.mark.parametrize(("qubits", "inputs"), [(1, 0), (2, 0), (3, 0), (4, 0), (1, 1), (2, 2)])
def test_shots_update_a_belief_as_their_dense_effects_would(rng, qubits, inputs):
    design = OutcomeMap(qubits, None, np.eye(2**inputs))
    size, table = len(design.prior), np.zeros(design.shape)
    table[rng.choice(len(table), 5)] = rng.poisson(20, (5, design.shape[1]))
    data, mean = design.shots(table), flat(state.random_state(design.qubits, seed=rng))
    belief = Beliefs(mean[None].copy(), covariances(rng, 1, size))
    expected = tracking.observe(mean, belief.covariances[0], (0, 0), dense_effects(data, size), data.cells)
    scores = belief.observe(data, STEADY)
    for got, wanted in zip((belief.means, belief.covariances, scores), expected, strict=True):
        assert_allclose(got[0], wanted, atol=1e-9)


@pytest.mark.parametrize("qubits", [1, 2, 3])
def test_design_and_commutators_match_dense_matrices(rng, qubits):
    rho, h = state.random_state(qubits, seed=rng), rng.normal(size=4**qubits)
    hamiltonian = matrix(h) / 2
    changes = Commutators(4**qubits, np.arange(4**qubits)).of_state(flat(rho))
    assert_allclose(changes @ h, flat(-1j * (hamiltonian @ rho - rho @ hamiltonian)), atol=1e-12)
    expected = dense.probabilities(rho, dense.words("XYZ", qubits))
    assert_allclose(OutcomeMap(qubits, None).probabilities(flat(rho)), expected, atol=1e-12)


def test_a_rotation_moves_the_mean_and_the_covariance_by_the_unitary(rng):
    def moved(joint):
        unitary = expm(-0.5j * matrix(joint[16:]) * 0.02)
        return np.concatenate([flat(unitary @ matrix(joint[:16]) @ unitary.conj().T / 4), joint[16:]])

    joint = np.concatenate([flat(state.random_state(2, seed=rng)), rng.normal(size=16)])
    means, spread = joint[None].copy(), covariances(rng, 1, 32, 1.0)
    jacobian = np.array([(moved(joint + 1e-6 * e) - moved(joint)) / 1e-6 for e in np.eye(32)]).T
    expected = jacobian @ spread[0] @ jacobian.T
    Commutators(16, np.arange(16)).advance(means, spread, 0.02, np.zeros(1))
    assert_allclose(means[0], moved(joint), atol=1e-4)
    assert_allclose(np.triu(spread[0]), np.triu(expected), atol=1e-3)


def test_a_unitary_walk_keeps_the_purity_and_any_other_ends_at_the_prior(rng):
    one, prior = Beliefs(flat(state.random_state(2, seed=rng))[None], covariances(rng, 1, 16)), PRIOR
    both, tangent = one.repeat(2), Commutators(16, np.arange(16)).tangent(one.means[0])
    both.predict(Motion(np.zeros(2), np.array([0.1, 50]), np.array([1.0, 0])), one, tangent, prior)
    before, after = (np.sum(each.means[0] ** 2) + each.total_variance() for each in (one, both))
    assert after == pytest.approx(before)
    assert_allclose(both.means[0, 1:], np.exp(-0.1) * one.means[0, 1:])
    assert_allclose(both.covariances[1], np.diag(prior), atol=1e-12)


@pytest.mark.parametrize("kind", [Beliefs, Variances])
def test_merging_and_collapsing_give_the_moments_of_the_mixture(rng, kind):
    means, spread, weights = rng.normal(size=(2, 4)), covariances(rng, 2, 4, 1.0), np.array([0.3, 0.7])
    mean = weights @ means
    expected = np.tensordot(weights, spread + means[:, None] * means[..., None], 1) - np.outer(mean, mean)
    if kind is Variances:
        spread, expected = spread.diagonal(0, 1, 2).copy(), expected.diagonal()
    both = kind(means, spread)
    mixture, none = mixed([(both, weights)]), np.zeros(2)
    both.predict(Motion(np.array([0, 0.3]), none, none), both.repeat(1), np.empty((0, 0)), PRIOR[:4])
    assert_allclose(both.means[1], mean)
    assert_allclose([mixture.covariances[0], both.covariances[1]], [expected, expected])


def test_variances_score_a_basis_as_full_covariances_would(rng):
    design, table = OutcomeMap(5, None), np.zeros((243, 32))
    table[100] = rng.multinomial(200, np.full(32, 1 / 32))
    belief, data = Variances.unknown(design.prior), design.shots(table)
    belief.means[0, 1:], belief.covariances[0, 1:] = rng.normal(size=1023) / 20, rng.random(1023) / 100
    mean, variances = belief.means[0, design.places[100]], belief.covariances[0, design.places[100]]
    expected = tracking.observe(mean, np.diag(variances), (0, 0), data.effects[0], data.cells)[2]
    assert belief.observe(data, np.zeros((1, 2)))[0] == pytest.approx(expected)


@pytest.mark.parametrize("qubits", range(1, 7))
def test_the_transforms_match_the_kernels(rng, qubits):
    rho = state.random_state(qubits, seed=rng)
    assert_allclose(flattened(rho), flat(rho), atol=1e-12)
    assert_allclose(matrix_of(flat(rho)), rho, atol=1e-12)
    vectors = np.linalg.eigh(rho)[1]
    expected = [flat(np.outer(ket, ket.conj())) / len(rho) for ket in vectors.T]
    assert_allclose(projector_coefficients(vectors), expected, atol=1e-12)


def cleaned(values, covariance, total_variance):
    out = np.zeros((2, len(values)))
    clean_spectrum(values, covariance, 0 * covariance, total_variance, out)
    return out[0]


@given(st.lists(st.floats(-1, 1), min_size=5, max_size=8))
def test_with_no_noise_a_spectrum_is_only_ordered_and_projected(values):
    values = np.array(values)
    expected = onto_simplex(isotonic_regression(values).x)
    assert_allclose(cleaned(values, np.zeros((len(values),) * 2), 0.0), expected, atol=1e-9)


def test_a_tail_that_noise_explains_comes_out_flat_and_a_clear_one_stays():
    values, centring = np.array([0.01, 0.03, 0.05, 0.91]), np.eye(4) - 1 / 4
    noisy, clear = (cleaned(values, scale * centring, 50 * scale) for scale in (4e-4, 1e-9))
    assert np.ptp(noisy[:3]) < 1e-12
    assert noisy[3] == pytest.approx(0.91, abs=0.01)
    assert_allclose(clear, values, atol=1e-6)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3), st.sampled_from([1, 1, 5])), min_size=1))
def test_updates_end_where_the_rule_says(rows):
    basis, outcome, count = np.array(rows).T.copy()
    updates, _ = split(Records(dims=(2,) * 2, basis=basis, outcome=outcome, count=count.astype(float)), True)
    assert updates.bounds.tolist() == tracking.bounds(basis, outcome, count, 4)
