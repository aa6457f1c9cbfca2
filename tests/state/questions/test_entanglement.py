"""Negativity, tangle, CHSH, rotated fidelities and users' functions."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import InputError, state
from ketlearn.state.estimators.spectral import _freedom
from tests.oracles import kinds, questions, restless
from tests.oracles.rates import at_least, at_most, covers

WERNER = kinds.whitened(kinds.ghz(2), 0.05) + 0j


def nearly_exact(rho, dims=None):
    return state.fit(state.simulate(rho, 10**10, dims=dims, seed=0))


def width(estimate):
    return estimate.high - estimate.low


@given(st.sampled_from([(2, 2), (2, 2, 2), (3, 2), (3, 3)]), st.integers(0, 99), st.data())
def test_negativity_is_that_of_the_definition(dims, seed, data):
    cut = data.draw(
        st.lists(st.sampled_from(range(len(dims))), min_size=1, max_size=len(dims) - 1, unique=True)
    )
    rho = kinds.whitened(state.random_state(dims, rank=2, seed=seed), 0.1)
    found = nearly_exact(rho, dims).negativity(cut)
    assert [found.low, found.value, found.high] == pytest.approx(
        [questions.negativity(rho, dims, cut)] * 3, abs=2e-4
    )


@given(st.integers(0, 999))
def test_the_analysers_give_the_chsh_value(seed):
    rho = state.random_state(2, seed=seed)
    found = nearly_exact(rho).chsh
    theta, phi = np.moveaxis(found.angles, -1, 0)
    kets = np.stack([np.cos(theta / 2), np.exp(1j * phi) * np.sin(theta / 2)], axis=-1)
    (a, a2), (b, b2) = 2 * kets[..., :, None] * kets[..., None, :].conj() - np.eye(2)
    operator = np.kron(a, b + b2) + np.kron(a2, b - b2)
    assert np.allclose(found.operator, operator)
    assert [found.value, np.vdot(operator, rho).real] == pytest.approx([questions.chsh(rho)] * 2, abs=3e-4)


@pytest.mark.parametrize("free", ["z", "local"])
@pytest.mark.parametrize(("qubits", "rank"), [(1, 1), (2, 1), (3, 1), (2, 3)])
def test_the_best_rotations_are_those_of_a_general_search(free, qubits, rank, rng):
    rho, target = kinds.whitened(kinds.of_rank(qubits, 2, rng), 0.1), kinds.of_rank(qubits, rank, rng)
    found = nearly_exact(rho).fidelity(target, free=free)
    assert found.value > questions.best_fidelity(rho, target, free, 2) - 1e-4
    assert np.allclose(found.target, questions.turned(target, found.angles))
    assert state.fidelity(rho, found.target) == pytest.approx(found.value, abs=1e-4)


def test_a_phase_of_a_ghz_state_is_found_as_one_angle():
    fit = state.fit(state.simulate(restless.phased(kinds.ghz(3), 2.5), 2000, noise=0.04, seed=0))
    found = fit.fidelity("ghz", free="z")
    assert found.angles == pytest.approx([2.5, 0, 0], abs=0.05)
    assert found.value == pytest.approx(0.965, abs=0.008)
    assert pickle.loads(pickle.dumps(found)).angles[0] == found.angles[0]
    assert set(found.to_json()) == {"value", "low", "high"}


def test_intervals_hold_the_truth_at_a_kink(rng):
    fits = [state.fit(state.simulate(WERNER, 500, seed=rng)) for _ in range(60)]
    assert at_least((covers(fit.chsh, 0.95 * 8**0.5) for fit in fits), 0.95)
    assert at_least((covers(fit.tangle, 0.925**2) for fit in fits), 0.95)
    assert at_least((covers(fit.estimate(lambda rho: np.abs(rho).sum()), 1.95) for fit in fits[:30]), 0.92)
    assert np.mean([width(fit.chsh) for fit in fits]) < 0.2
    fits = [state.fit(state.simulate("ghz", 500, qubits=3, noise=0.04, seed=rng)) for _ in range(40)]
    assert at_least((covers(fit.negativity([1]), 0.475) for fit in fits), 0.95)


def test_angles_that_fit_the_noise_do_not_raise_the_fidelity(rng):
    rho = kinds.whitened(kinds.ghz(2), 0.6)
    fits = [state.fit(state.simulate(rho, 30, seed=rng), "linear") for _ in range(40)]
    plain = [fit.fidelity("bell", free="local") for fit in fits]
    assert at_least((covers(found, 0.55) for found in plain), 0.95)
    corrected = [state.fit(fit.counts).fidelity("bell", free="local") for fit in fits]
    assert np.mean(corrected) < np.mean(plain) - 0.01


@pytest.mark.parametrize(
    "rho", [np.diag([0.5, 0, 0, 0.5]), questions.product_mixture(2, 1, np.random.default_rng(0))]
)
def test_separable_states_are_seldom_called_entangled(rho, rng):
    fits = [state.fit(state.simulate(rho, 300, seed=rng)) for _ in range(100)]
    assert at_most((fit.negativity().low > 0 for fit in fits), 0.025)
    assert not any(fit.concurrence.low > 0 and fit.negativity().low == 0 for fit in fits)


def test_a_linear_function_has_the_interval_of_its_observable(rng):
    fit, matrix = state.fit(state.simulate(kinds.of_rank(3, 1, rng), 200, seed=rng)), kinds.of_rank(3, 3, rng)
    ours, theirs = fit.estimate(lambda rho: np.trace(matrix @ rho)), fit.expect(matrix)
    assert [ours.low, ours.high] == pytest.approx([theirs.low, theirs.high], abs=1e-6)


def test_a_function_sees_only_states_even_with_very_few_counts():
    def least(rho):
        assert np.trace(rho) == pytest.approx(1)
        return np.log(np.linalg.eigvalsh(rho)[0])

    assert state.fit(state.simulate("w", 1, qubits=3, seed=0)).estimate(least).value < 0
    assert state.fit(state.simulate("bell", seed=0)).estimate(state.purity, (0, 1)).high == 1


@pytest.mark.parametrize(
    "ask",
    [
        state.Fit.negativity,
        partial(state.Fit.fidelity, target="bell", free="z"),
        partial(state.Fit.estimate, function=state.purity),
        lambda fit: fit.chsh,
    ],
)
def test_jitter_and_a_short_calibration_widen_every_figure(ask, rng):
    fit = state.fit(restless.fading(WERNER, 20_000, 0.05, rng)[0])
    assert width(ask(fit)) > 2 * width(ask(fit.shot_noise_only()))
    flips = [[0.9, 0.1], [0.1, 0.9]]
    counts = state.simulate(WERNER, 20_000, noise=0.2, readout=flips, seed=rng)
    short = {"00": {"00": 405, "01": 45, "10": 45, "11": 5}, "11": {"11": 405, "01": 45, "10": 45, "00": 5}}
    assert width(ask(state.fit(counts, readout=short))) > 2 * width(ask(state.fit(counts, readout=flips)))


def test_incomplete_counts_give_the_whole_range():
    fit = state.fit({"ZZ": {"00": 500, "11": 500}})
    for found, most in [(fit.negativity(), 0.5), (fit.estimate(lambda rho: abs(rho[0, 3])), 0.5)]:
        assert (found.low, found.high) == pytest.approx((0, most), abs=0.02)
    assert fit.chsh.low < 2 < 2.8 < fit.chsh.high
    assert width(fit.estimate(lambda rho: rho[0, 0].real ** 2)) < 0.07
    assert state.fit({"ZZ": {"00": 500, "11": 500}, "XX": {"00": 500, "11": 500}}).negativity().low > 0.45


def test_five_bases_determine_the_fidelity_with_a_free_phase():
    turned = restless.phased(WERNER, 1)
    few, every = (
        state.fit(state.simulate(turned, bases=bases, seed=0)).fidelity("bell", free="z")
        for bases in (["XX", "XY", "YX", "YY", "ZZ"], None)
    )
    assert width(few) == pytest.approx(width(every), rel=0.25)


def test_probabilities_give_values_with_no_interval():
    counts = state.simulate(WERNER, 10**9, seed=0)
    fit = state.fit(state.Counts.from_table(counts.bases, counts.observed / 1e9))
    figures = [
        fit.negativity(),
        fit.chsh,
        fit.tangle,
        fit.fidelity("phi-", free="z"),
        fit.estimate(state.purity),
    ]
    assert np.isnan([found.low for found in figures]).all()
    assert [found.value for found in figures] == pytest.approx(
        [0.4625, 2.687, 0.8556, 0.9625, 0.9269], abs=2e-3
    )


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.negativity([3]), "from 0, the leftmost, to 2"),
        (lambda fit: fit.negativity([0, 0]), "at most once"),
        (lambda fit: fit.negativity([]), "does not name"),
        (lambda fit: fit.negativity([0, 1, 2]), "other side"),
        (lambda fit: fit.reduced("02"), "does not name"),
        (lambda fit: fit.chsh, "Choose two"),
        (lambda fit: fit.tangle, "two qubits"),
        (lambda fit: fit.fidelity("ghz", free="x"), "'z'"),
        (lambda fit: fit.estimate("ZZZ"), "no function"),
        (lambda fit: fit.estimate(lambda rho: rho), "one finite real number"),
        (lambda fit: fit.estimate(lambda rho: rho[0, 7] + 1j), "one finite real number"),
        (lambda fit: fit.estimate(state.purity, (1, 0)), "the least and the most"),
    ],
)
def test_bad_questions_are_refused(ask, message):
    with pytest.raises(InputError, match=message):
        ask(state.fit(state.simulate("ghz", 50, qubits=3, seed=0)))


@pytest.mark.parametrize("exact", [False, True])
def test_the_freedom_of_a_spread_is_that_of_its_covariance(exact, rng):
    mixes = rng.normal(size=(64, 48))
    draws = np.linalg.qr(mixes)[0] * 8 if exact else mixes
    assert _freedom(draws, exact) == pytest.approx(48, rel=0.15)
