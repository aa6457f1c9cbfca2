"""Each learner against the paper: its rule, its step, and its theorem."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError, state
from ketlearn.state.online import FTPL, LEARNERS, LOSSES, OGD, RFTL, punishing, regret, stochastic
from ketlearn.state.online.settings import private_stream
from tests.oracles import online as oracle

POLICIES = ["stochastic", *LEARNERS]


def make(method, *arguments, seed=0, **settings):
    return (partial(FTPL, seed=seed) if method == "ftpl" else LEARNERS[method])(*arguments, **settings)


def perturbations(seed, count, d):
    normal = private_stream(seed, "ftpl").standard_normal((count, d, d))
    return (normal + normal.mT + 1j * (normal - normal.mT)) / 2


def theorem_step(method, qubits, rounds, lipschitz):
    d = 2**qubits
    return {"ogd": (d - 1) ** 0.5 / d, "rftl": (qubits * np.log(2) / 2) ** 0.5, "ftpl": 1}[method] / (
        lipschitz * rounds**0.5
    )


def data(policy, truth, rounds, seed=0, **settings):
    if policy == "stochastic":
        return stochastic(truth, rounds, effects="projectors", seed=seed)
    return punishing(truth, rounds, make(policy, len(truth).bit_length() - 1, **settings), seed=seed)


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("qubits", "kind"), [(1, "general"), (2, "kets"), (3, "projectors"), (5, "general")])
def test_rounds_match_oracle(method, loss, qubits, kind):
    effects, outcomes = stochastic(state.random_state(qubits, seed=1), 25, effects=kind, seed=1)
    outcomes[::3] = 0.3
    matrices = oracle.projectors(effects) if kind == "kets" else effects
    noise = perturbations(0, 26, 2**qubits)
    expected, rho = oracle.play(method, matrices[:, None], outcomes[:, None], loss, lambda _: 0.2, noise)
    learner = make(method, qubits, loss, step=0.2)
    assert_allclose(learner.run(effects, outcomes), expected[:, 0], atol=1e-9)
    assert_allclose(learner.rho, rho, atol=1e-9)


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize("copies", [1, 3])
def test_a_measurement_is_one_step_on_the_summed_loss(method, copies, rng):
    """A basis has the Lipschitz constant of one effect, and three copies of it have three times that."""
    kets = np.tile(np.linalg.qr(rng.normal(size=(20, 4, 4, 2)) @ [1, 1j]).Q, (1, copies, 1))
    frequencies = rng.random(kets.shape[:2])
    step = theorem_step(method, 2, 20, 2 * copies)
    noise = perturbations(0, 21, 4)
    expected, _ = oracle.play(method, oracle.projectors(kets), frequencies, "square", lambda _: step, noise)
    assert_allclose(make(method, 2, horizon=20).run_measurements(kets, frequencies), expected, atol=1e-10)


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize(("loss", "lipschitz"), [("absolute", 1), ("square", 2)])
def test_a_horizon_gives_the_theorems_step_which_shrinks_once_it_is_passed(method, loss, lipschitz):
    effects, outcomes = stochastic(state.random_state(3, seed=0), 40, seed=0)

    def step(gradients):
        return theorem_step(method, 3, max(25, len(gradients)), lipschitz)

    expected, _ = oracle.play(
        method, effects[:, None], outcomes[:, None], loss, step, perturbations(0, 41, 8)
    )
    assert_allclose(make(method, 3, loss, horizon=25).run(effects, outcomes), expected[:, 0], atol=1e-10)


@pytest.mark.parametrize(("method", "factor"), [("ogd", 0.25), ("rftl", 2 * np.log(4) ** 0.5), ("ftpl", 2)])
def test_the_adaptive_step_follows_the_gradients(method, factor):
    kets, outcomes = stochastic(state.random_state(2, seed=0), 40, effects="kets", seed=0)

    def step(gradients):
        return (
            factor / (4 + sum(np.linalg.norm(g - g.trace() * np.eye(4) / 4) ** 2 for g in gradients)) ** 0.5
        )

    effects = oracle.projectors(kets)[:, None]
    expected, _ = oracle.play(method, effects, outcomes[:, None], "square", step, perturbations(0, 41, 4))
    assert_allclose(make(method, 2).run(kets, outcomes), expected[:, 0], atol=1e-10)


def test_a_fixed_perturbation_is_drawn_once():
    effects, outcomes = stochastic("bell", 20, seed=0)
    noise = [perturbations(5, 1, 4)[0]] * 21
    expected, _ = oracle.play("ftpl", effects[:, None], outcomes[:, None], "absolute", lambda _: 0.5, noise)
    learner = FTPL(2, "absolute", 0.5, seed=5, perturbation="fixed")
    assert_allclose(learner.run(effects, outcomes), expected[:, 0], atol=1e-10)


def test_the_perturbation_has_the_papers_law():
    z = perturbations(0, 20000, 2)
    parts = [z[:, 0, 0].real, z[:, 1, 1].real, z[:, 0, 1].real, z[:, 0, 1].imag]
    assert_allclose(np.cov(parts), np.diag([1, 1, 0.5, 0.5]), atol=0.04)


@pytest.mark.parametrize("settings", [{"seed": -1}, {"seed": "one"}, {"perturbation": True}])
def test_ftpl_refuses_bad_settings(settings):
    with pytest.raises(InputError):
        FTPL(1, **settings)


@pytest.mark.parametrize("method", ["ogd", "rftl"])
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("loss", "lipschitz"), [("absolute", 1), ("square", 2)])
@pytest.mark.parametrize(("qubits", "rank"), [(1, 1), (2, 4), (4, 1)])
def test_regret_is_within_the_theorems_bound(method, policy, loss, lipschitz, qubits, rank):
    rounds = 500
    game = data(policy, state.random_state(qubits, rank=rank, seed=2), rounds, loss=loss, horizon=rounds)
    result = regret(make(method, qubits, loss, horizon=rounds).run(*game), *game, loss)
    factor = (2**qubits - 1) ** 0.5 if method == "ogd" else 2 * (2 * np.log(2) * qubits) ** 0.5
    assert result.value + result.best.gap <= lipschitz * factor * rounds**0.5


@pytest.mark.parametrize("perturbation", ["fresh", "fixed"])
@pytest.mark.parametrize("loss", ["absolute", "square"])
@pytest.mark.parametrize("policy", ["stochastic", "ftpl"])
@pytest.mark.parametrize("qubits", [1, 2])
def test_ftpls_expected_prediction_has_regret_within_l_d_root_t(perturbation, loss, policy, qubits):
    """Theorem 2, with the constant 1. For the absolute loss, which is linear here, it is also Theorem 3."""
    rounds, settings = 2000, {"loss": loss, "horizon": 2000}
    game = data(policy, state.random_state(qubits, rank=1, seed=2), rounds, **settings)
    runs = [FTPL(qubits, **settings, seed=seed, perturbation=perturbation).run(*game) for seed in range(30)]
    bound = LOSSES[loss].lipschitz * 2**qubits * rounds**0.5
    assert regret(np.mean(runs, axis=0), *game, loss).value <= bound
    if (loss, policy) == ("absolute", "stochastic"):
        assert regret(np.full(rounds, 0.5), *game, loss).value > bound  # learning nothing would fail


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize("rounds", [100, 10000])
def test_the_bounds_hold_on_data_that_defeats_following_the_leader(method, rounds):
    effects, outcomes = np.tile([1, 0], (rounds, 1)), np.arange(rounds) % 2
    effects = effects * np.append(0.5**0.5, np.ones(rounds - 1))[:, None]

    def suffered(**settings):
        runs = [
            make(method, 1, "absolute", seed=seed, **settings).run(effects, outcomes) for seed in range(10)
        ]
        return regret(np.mean(runs, axis=0), effects, outcomes, "absolute").value

    assert suffered(step=1e6) > 0.49 * rounds
    assert (
        suffered(horizon=rounds) <= {"ogd": 1, "rftl": 2 * np.log(4) ** 0.5, "ftpl": 2}[method] * rounds**0.5
    )
    assert (
        suffered()
        <= {"ogd": 4.25, "rftl": 2.5 * np.log(2) ** 0.5, "ftpl": 2}[method] * (1 + rounds / 2) ** 0.5
    )


@pytest.mark.parametrize("learner", [OGD, RFTL])
@pytest.mark.parametrize("settings", [{}, {"horizon": 20000}, {"loss": "log"}], ids=str)
def test_square_and_log_loss_recover_a_mixed_state(learner, settings):
    truth = 0.5 * state.random_state(2, rank=1, seed=0) + np.eye(4) / 8
    model = learner(2, **settings)
    model.run(*stochastic(truth, 20000, effects="kets", seed=0))
    assert state.fidelity(model.rho, truth) > 0.96  # a pure state would give 0.625
    assert state.purity(model.rho) == pytest.approx(state.purity(truth), abs=0.08)


def test_absolute_loss_on_single_shots_heads_for_a_pure_state():
    truth = 0.5 * state.random_state(2, rank=1, seed=0) + np.eye(4) / 8
    model = OGD(2, "absolute", horizon=20000)
    model.run(*stochastic(truth, 20000, effects="kets", seed=0))
    assert state.purity(model.rho) > 0.9


@pytest.mark.parametrize("method", LEARNERS)
def test_an_asymmetric_complex_state_is_neither_reversed_nor_conjugated(method):
    model = make(method, 2)
    model.run(*stochastic("0+i", 20000, effects="kets", seed=0))
    assert state.fidelity(model.rho, np.kron([1, 0], [1, 1j])) > 0.85
