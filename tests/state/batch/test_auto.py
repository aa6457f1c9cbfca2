import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from ketlearn import state
from ketlearn.state.batch.mixture import best_mixture
from tests.oracles import dense, kinds


def infidelity_ratio(kind, qubits, runs, measure=state.simulate):
    """auto over mle, as a geometric mean over 100 to 10,000 shots."""
    rng, ratios = np.random.default_rng(qubits), []
    for shots in (100, 1000, 10_000):
        losses = np.zeros(2)
        for _ in range(runs):
            rho = kinds.KINDS[kind](qubits, rng)
            counts = measure(rho, shots, seed=rng)
            losses += [1 - state.fidelity(state.fit(counts, method).rho, rho) for method in ("auto", "mle")]
        ratios.append(losses[0] / losses[1])
    return np.prod(ratios) ** (1 / 3)


@pytest.mark.parametrize(("qubits", "runs", "mean"), [(1, 25, 1.05), (2, 20, 0.8), (4, 4, 0.5)])
def test_auto_beats_maximum_likelihood_and_is_never_much_worse(qubits, runs, mean):
    ratios = {kind: infidelity_ratio(kind, qubits, runs) for kind in kinds.KINDS}
    assert max(ratios.values()) <= 1.15, ratios
    assert np.exp(np.log(list(ratios.values())).mean()) <= mean


def random_kets(rho, shots, seed):
    kets = seed.normal(size=(200, len(rho), 2)) @ [1, 1j] * np.linspace(1, 2, len(rho))
    observed = seed.poisson(shots * np.vecdot(kets, kets @ rho.T).real / 30 + 5)
    return state.Counts.from_effects(kets, observed, accidentals=5)


def test_auto_helps_with_general_effects_too():
    assert infidelity_ratio("10% white noise", 3, 6, random_kets) < 0.6


def test_symmetry_is_used_only_while_the_counts_allow_it():
    ket = np.array([1, 0.02j, 0, 0, 0, 0, 0, 1])  # the best GHZ-like state has infidelity 2e-4
    fit = state.fit(state.simulate(ket, 10**6, seed=0))
    assert 1 - state.fidelity(fit.rho, ket) < 1e-5
    fit = state.fit(state.simulate("ghz", qubits=3, seed=0))
    assert abs(np.trace(dense.pauli_matrix("XIY") @ fit.rho)) < 2e-3


@given(st.integers(1, 6), st.integers(0, 10**6))
def test_the_mixture_is_as_likely_as_a_general_optimiser_finds(size, seed):
    rng = np.random.default_rng(seed)
    table, background = 50 * rng.random((size, 700)) ** 4, rng.random(700)
    observed, costs = (
        1.0 + rng.poisson(rng.random(size) @ table),
        table.sum(axis=1) * rng.uniform(0.8, 1.5, size),
    )

    def loss(levels):
        return costs @ levels - observed @ np.log(levels @ table + background)

    slow = minimize(lambda steps: loss(np.cumsum(steps)[::-1]), np.ones(size), bounds=[(0, None)] * size)
    levels = best_mixture(table, observed, background, costs, np.linspace(1, 0.1, size))
    assert (np.diff(levels, append=0) <= 0).all()
    assert loss(levels) <= slow.fun + 0.01
