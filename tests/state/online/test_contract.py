"""What every learner promises."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ketlearn import InputError, state
from ketlearn.state.online import FTPL, OGD, RFTL, Learner, Loss, stochastic
from tests.oracles.online import projectors

MAKERS = {
    "ogd": OGD,
    "rftl": RFTL,
    "ftpl": partial(FTPL, seed=1),
    "fixed ftpl": partial(FTPL, seed=1, perturbation="fixed"),
}
pytestmark = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
schedules = pytest.mark.parametrize("schedule", [{}, {"step": 0.3}, {"horizon": 20}], ids=str)
SQUARE = Loss(lambda p, y: (p - y) ** 2, lambda p, y: 2 * (p - y), lipschitz=2)


def game(qubits=2, rounds=30, effects="general", seed=0):
    return stochastic(state.random_state(qubits, seed=seed), rounds, effects=effects, seed=seed)


def assert_same_future(first, second):
    future = game(first.qubits, seed=9)
    assert first.rounds == second.rounds
    assert_array_equal(first.run(*future), second.run(*future))
    assert_array_equal(first.rho, second.rho)


@given(
    qubits=st.integers(1, 4),
    loss=st.sampled_from(["square", "absolute", "log"]),
    step=st.sampled_from([None, 1e-30, 0.1, 30, 1e6, 1e12, 1e30]),
    kind=st.sampled_from(["general", "projectors", "kets", "plain"]),
    seed=st.integers(0, 100),
)
def test_state_is_always_valid(make, qubits, loss, step, kind, seed):
    learner, d = make(qubits, loss, step), 2**qubits
    effects, outcomes = game(qubits, 16, "general" if kind == "plain" else kind, seed)
    if kind == "plain":
        effects = [np.eye(d) / 3, np.eye(d)[0], np.zeros((d, d)), np.ones(d) / d**0.5] * 4
    for effect, outcome in zip(effects, outcomes, strict=True):
        learner.update(effect, outcome)
        rho = learner.rho
        assert_array_equal(rho, rho.conj().T)
        assert rho.trace() == pytest.approx(1, abs=1e-12)
        assert np.linalg.eigvalsh(rho)[0] > -1e-13
        assert 0 <= learner.predict(effect) <= 1
        assert not isinstance(learner, FTPL) or np.allclose(rho @ rho, rho)


@schedules
@pytest.mark.parametrize(("qubits", "kind"), [(1, "kets"), (2, "general"), (7, "kets")])
def test_run_equals_repeated_update(make, schedule, qubits, kind):
    whole, single = make(qubits, **schedule), make(qubits, **schedule)
    effects, outcomes = game(qubits, 18, kind)
    predictions = []
    for effect, outcome in zip(effects, outcomes, strict=True):
        predictions.append(single.predict(effect))
        single.rho.fill(0)
        assert single.predict(effect) == predictions[-1]
        single.update(effect, outcome)
    assert_allclose(whole.run(effects, outcomes), predictions, rtol=0, atol=1e-14)
    assert_array_equal(whole.rho, single.rho)
    assert whole.rounds == single.rounds == 18


@schedules
def test_saving_halfway_changes_nothing(make, schedule, tmp_path):
    learner = make(2, "absolute", **schedule)
    learner.run_measurements(game(effects="kets").effects.reshape(10, 3, 4), np.full((10, 3), 0.4))
    learner.save(tmp_path / "learner.npz")
    loaded = Learner.load(tmp_path / "learner.npz")
    assert type(loaded) is type(learner)
    assert_same_future(learner, loaded)


def test_a_learner_sent_to_a_worker_keeps_its_loss(make):
    received = pickle.loads(pickle.dumps(make(2, "log")))
    assert_same_future(Learner.from_archive(received.to_archive()), make(2, "log"))


def test_an_archive_shares_nothing_with_its_learners(make):
    learner = make(2)
    archive = learner.to_archive()
    learner.run(*game())
    Learner.from_archive(archive).run(*game())
    assert_same_future(Learner.from_archive(archive), make(2))


@pytest.mark.parametrize("damage", [lambda rho: rho[:2], lambda rho: rho * np.nan, lambda rho: rho * 2])
def test_a_damaged_archive_is_refused(make, damage):
    archive = make(2).to_archive()
    archive.arrays["rho"] = damage(archive.arrays["rho"])
    with pytest.raises(InputError, match="saved rho"):
        Learner.from_archive(archive)


def test_every_form_of_an_effect_gives_the_same_predictions(make):
    kets, outcomes = game(effects="kets")
    expected = make(2).run(kets, outcomes)
    frozen = np.broadcast_to(kets, kets.shape)
    for form in (
        projectors(kets),
        kets * 1j,
        kets.tolist(),
        kets[..., None],
        np.asfortranarray(kets),
        frozen,
    ):
        assert_allclose(make(2).run(form, outcomes.astype(bool)), expected, atol=1e-11)
    assert_allclose(make(2).run(projectors(kets).astype(np.complex64), outcomes), expected, atol=1e-5)
    assert_array_equal(make(2).run_measurements(kets[:, None], outcomes[:, None])[:, 0], expected)


def test_no_rounds_change_nothing(make):
    learner = make(2)
    assert learner.run([], []).shape == (0,)
    assert_same_future(learner, make(2))


@pytest.mark.parametrize(
    ("effect", "outcome", "message"),
    [
        (np.diag([1.001, 0, 0, 0]), 1, "eigenvalues from 0 to 1.001"),
        (np.diag([1, 1, 1, -0.001]), 1, "eigenvalues from -0.001 to 1"),
        (np.full((4, 4), 0.3), 1, "to 1.2,"),
        (np.full((4, 4), 1e200), 1, "eigenvalues"),
        (np.triu(np.ones((4, 4))) / 4, 1, "not Hermitian"),
        (np.eye(4) * (0.5 + 0.1j), 1, "not Hermitian"),
        (np.diag([0j, 0, np.nan, 0]), 1, "finite"),
        (np.diag([np.inf, 0j, 0], 1), 1, "finite"),
        (np.array([np.nan, 0, 0, 0j]), 1, "finite"),
        ([1, 1, 0, 0], 1, "norm 1.414214"),
        (np.eye(2), 1, "shape"),
        ("ZZ", 1, "numbers"),
        (np.eye(4), -1, "from 0 to 1"),
        (np.eye(4), 26, "from 0 to 1"),
        (np.eye(4), np.nan, "finite"),
        (np.eye(4), None, "finite|numbers"),
        (np.eye(4), [1, 0], "shape|numbers"),
    ],
)
def test_bad_input_changes_nothing(make, effect, outcome, message):
    learner = make(2)
    with pytest.raises(InputError, match=message):
        learner.update(effect, outcome)
    with pytest.raises(InputError, match=message):
        learner.run([np.zeros(np.shape(effect)), effect], [1, outcome])
    assert_same_future(learner, make(2))


def test_a_refusal_names_the_round(make):
    effects, outcomes = game()
    effects[17] *= -1
    with pytest.raises(InputError, match="effect of round 17"):
        make(2).run(effects, outcomes)
    kets = np.array([np.eye(2), np.eye(2), [[1, 0], [1, 1]]])
    with pytest.raises(InputError, match="Ket 1 of round 2"):
        make(1).run_measurements(kets, np.ones((3, 2)) / 2)
    with pytest.raises(InputError, match="one for each effect"):
        make(1).run_measurements(kets[:2], np.ones(2) / 2)


@pytest.mark.parametrize(
    "settings",
    [
        *({"qubits": qubits} for qubits in (0, 1.5, 30)),
        *({"loss": loss} for loss in ("hinge", abs, None)),
        *({"step": step} for step in (0, -1, np.nan, np.inf, "0.1")),
        *({"horizon": horizon} for horizon in (0, 2.5, np.nan, True)),
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_bad_settings_are_refused(make, settings):
    with pytest.raises(InputError):
        make(**{"qubits": 1, **settings})


@schedules
def test_an_own_loss_plays_like_its_built_in_twin(make, schedule):
    own, built_in = make(2, SQUARE, **schedule), make(2, **schedule)
    kets, frequencies = game(effects="kets").effects.reshape(10, 3, 4), np.full((10, 3), 0.4)
    assert_allclose(own.run_measurements(kets, frequencies), built_in.run_measurements(kets, frequencies))
    assert_allclose(own.run(*game()), built_in.run(*game()))


def test_an_own_loss_that_fails_midway_changes_nothing(make):
    fragile = Loss(SQUARE.value, lambda p, y: np.where(y == 0.5, np.nan, p - y))
    learner, (effects, outcomes) = make(2, fragile), game()
    outcomes[20] = 0.5
    with pytest.raises(InputError, match="slope must be finite"):
        learner.run(effects, outcomes)
    assert_same_future(learner, make(2, fragile))


def test_an_own_loss_must_be_given_again_after_loading(make, tmp_path):
    learner, path = make(2, SQUARE, horizon=50), tmp_path / "learner.npz"
    learner.run(*game())
    learner.save(path)
    without = Learner.load(path)
    assert_array_equal(without.rho, learner.rho)
    with pytest.raises(InputError, match="loss=your_loss"):
        without.update(np.eye(4), 1)
    assert_same_future(Learner.load(path, loss=SQUARE), learner)
