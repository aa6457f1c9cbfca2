import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize

from ketlearn import state
from ketlearn.state.estimators.mixture import best_mixture
from tests.oracles import kinds, restless


def losses_of(kind, qubits, runs, measure=state.simulate):
    """The infidelities of auto and mle, as [shots, run, method], for 100 to 10,000 shots."""
    rng = np.random.default_rng(qubits)

    def run(shots):
        rho = kinds.KINDS[kind](qubits, rng)
        counts = measure(rho, shots, seed=rng)
        return [1 - state.fidelity(state.fit(counts, method).rho, rho) for method in ("auto", "mle")]

    return np.array([[run(shots) for _ in range(runs)] for shots in (100, 1000, 10_000)])


def ratio_of(losses):
    """auto over mle, as a geometric mean over the shots."""
    return np.prod(losses[..., 0].sum(axis=1) / losses[..., 1].sum(axis=1)) ** (1 / 3)


@pytest.mark.parametrize(("qubits", "runs", "mean"), [(1, 25, 1.05), (2, 20, 0.8), (4, 4, 0.5)])
def test_auto_beats_maximum_likelihood_and_is_never_much_worse(qubits, runs, mean):
    losses = {kind: losses_of(kind, qubits, runs) for kind in kinds.KINDS}
    assert stats.gmean([ratio_of(table) for table in losses.values()]) <= mean
    for kind, table in losses.items():  # no more than 1.15 times, within three standard errors
        over = (table[..., 0] - 1.15 * table[..., 1]) / table[..., 1].mean(axis=1, keepdims=True)
        assert over.mean() <= 3 * stats.sem(over, axis=None), kind


def random_kets(rho, shots, seed):
    kets = seed.normal(size=(200, len(rho), 2)) @ [1, 1j] * np.linspace(1, 2, len(rho))
    observed = seed.poisson(shots * np.vecdot(kets, kets @ rho.T).real / 30 + 5)
    return state.Counts.from_effects(kets, observed, accidentals=5)


def test_auto_helps_with_general_effects_too():
    assert ratio_of(losses_of("10% white noise", 3, 6, random_kets)) < 0.6


@pytest.mark.parametrize(("qubits", "noise", "runs"), [(3, 0.05, 300), (5, 0.2, 40)])
def test_a_ghz_phase_is_kept(qubits, noise, runs, rng):
    rho = kinds.whitened(restless.phased(kinds.ghz(qubits), 0.3), noise)
    phases = np.angle([state.fit(state.simulate(rho, 100, seed=rng)).rho[-1, 0] for _ in range(runs)])
    assert abs(phases.mean() - 0.3) < 0.006 + 3.5 * stats.sem(phases)


def test_a_small_coherence_beside_a_stabiliser_state_is_kept():
    ket = np.array([1, 0.02j, 0, 0, 0, 0, 0, 1])
    assert state.fit(state.simulate(ket, 10**6, seed=0)).rho[1, 0] == pytest.approx(0.01j, abs=5e-4)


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
