import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from ketlearn import state
from ketlearn.state import Estimate
from ketlearn.state.estimators.entropy import _ascending, range_by_purity
from tests.oracles import dense, kinds, restless
from tests.oracles.rates import at_least, covers


def w_state(qubits):
    return kinds.projector(state.named_state("w", qubits))


@pytest.mark.parametrize(
    ("rho", "shots", "runs"),
    [
        (kinds.whitened(w_state(2), 0.12), 250, 200),
        (kinds.depolarised(kinds.ghz(3), 0.04), 500, 150),
        (kinds.depolarised(w_state(4), 0.04), 300, 80),
    ],
    ids=["W on 2", "GHZ on 3", "W on 4"],
)
def test_fidelity_and_purity_have_no_lean(rho, shots, runs, rng):
    ket = np.linalg.eigh(rho)[1][:, -1]
    truth, auto, mle = [state.fidelity(rho, ket), state.purity(rho)], [], []
    for _ in range(runs):
        counts = state.simulate(rho, shots, seed=rng)
        fit, likeliest = state.fit(counts), state.fit(counts, "mle").rho
        assert all(e.low < e.value < e.high or e.value == 1 for e in (fit.fidelity(ket), fit.purity))
        auto.append([fit.fidelity(ket).value, fit.purity.value])
        mle.append([state.fidelity(likeliest, ket), state.purity(likeliest)])
    errors, others = np.subtract(auto, truth), np.subtract(mle, truth)
    assert (np.abs(errors.mean(axis=0)) / errors.std(axis=0) < 0.4 + 3 / runs**0.5).all()
    assert ((errors**2).mean(axis=0) < 1.25**2 * (others**2).mean(axis=0)).all()


def test_the_named_methods_give_the_figures_of_their_own_state():
    counts = state.simulate("w", 100, qubits=4, noise=0.1, seed=0)
    for method in ("mle", "linear"):
        fit = state.fit(counts, method)
        found = [fit.fidelity("w"), fit.purity, fit.entropy]
        assert found == pytest.approx(
            [
                state.fidelity(fit.rho, state.named_state("w", 4)),
                state.purity(fit.rho),
                state.entropy(fit.rho),
            ]
        )
        assert all(covers(figure, figure.value) for figure in found)


def test_sixteen_projectors_lose_nothing_to_maximum_likelihood_near_a_pure_state(rng):
    rho, errors = kinds.whitened(kinds.ghz(2), 0.02), []
    for _ in range(150):
        counts = restless.coincidences(rho, 2000, rng, restless.SIXTEEN)[0]
        errors.append(
            [state.fit(counts, method).fidelity("bell").value - 0.985 for method in ("auto", "mle")]
        )
    auto, mle = np.square(errors).mean(axis=0)
    assert auto < 1.25**2 * mle


@pytest.mark.parametrize(
    ("kind", "qubits", "shots", "runs"),
    [
        ("10% white noise", 1, 100, 200),
        ("pure", 1, 300, 100),
        ("Ginibre", 2, 5000, 100),
        ("half rank", 3, 100, 60),
        ("10% white noise", 4, 100, 30),
        ("local noise", 5, 300, 10),
    ],
)
def test_the_interval_of_the_entropy_holds_it(kind, qubits, shots, runs, rng):
    states = [kinds.KINDS[kind](qubits, rng) for _ in range(runs)]
    found = [state.fit(state.simulate(rho, shots, seed=rng)).entropy for rho in states]
    assert at_least((covers(e, state.entropy(rho)) for e, rho in zip(found, states, strict=True)), 0.95)
    assert np.mean([e.high - e.low for e in found]) < (0.11 if shots > 1000 else 1.2)


def test_entropy_from_too_few_bases_is_not_confident(rng):
    rho = kinds.with_spectrum(np.append(0.8 ** np.arange(32), np.zeros(224)), rng)
    bases = ["".join(letters) for letters in rng.choice(list("XYZ"), (200, 8))]
    assert covers(state.fit(state.simulate(rho, 150, bases=bases, seed=rng)).entropy, state.entropy(rho))


def test_one_missing_basis_adds_at_most_one_string_to_the_purity():
    bases = [basis for basis in dense.words("XYZ", 4) if basis != "XYZX"]
    purity = state.fit(state.simulate("ghz", qubits=4, noise=0.6, bases=bases, seed=0)).purity
    assert 0.19 < purity.low < 0.22
    assert purity.high == pytest.approx(0.28, abs=0.02)
    assert purity.value == pytest.approx(0.2125, abs=0.01)


@given(st.integers(0, 10**6), st.integers(1, 4), st.floats(0.05, 5))
def test_purity_bounds_the_entropy_of_every_spectrum(seed, qubits, evenness):
    spectrum = np.random.default_rng(seed).dirichlet(np.full(2**qubits, evenness))
    low, high = range_by_purity(2 * (spectrum @ spectrum,), 2**qubits)
    assert low - 1e-6 <= stats.entropy(spectrum, base=2) <= high + 1e-6


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=20))
def test_pooling_violators_is_isotonic_regression(values):
    assert _ascending(np.array(values)) == pytest.approx(optimize.isotonic_regression(values).x, abs=1e-9)


def test_an_estimate_serves_wherever_a_number_did():
    entropy = state.fit(state.simulate("bell", noise=0.2, seed=0)).entropy
    assert 0 < entropy < 2
    assert (entropy + 1, round(entropy, 2), f"{entropy:.3f}") == (
        entropy.value + 1,
        round(entropy.value, 2),
        f"{entropy.value:.3f}",
    )
    assert json.loads(json.dumps(entropy)) == entropy.value
    assert pickle.loads(pickle.dumps(entropy)) == entropy != Estimate(entropy.value, 0, 2)
