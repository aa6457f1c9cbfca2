"""The fit of some of the sites."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import state
from ketlearn.state.estimators.subsystems import Subsystem
from tests.oracles import dense, kinds, questions, restless
from tests.oracles.rates import at_least, covers

FLIPS = np.array([[[0.9, 0.2], [0.1, 0.8]], [[0.99, 0.0], [0.01, 1.0]], [[0.95, 0.1], [0.05, 0.9]]])


@given(st.lists(st.integers(2, 3), min_size=1, max_size=3), st.data())
def test_the_partial_trace_and_its_adjoint(dims, data):
    sites = data.draw(st.lists(st.sampled_from(range(len(dims))), min_size=1, unique=True))
    part, rho = Subsystem.checked(tuple(dims), sites), state.random_state(tuple(dims), seed=0)
    reduced, observable = questions.reduced(rho, dims, sites), state.random_state(part.dims, seed=1)
    assert np.allclose(part.trace(np.array([rho, rho]))[1], reduced)
    assert np.vdot(part.embed(observable), rho) == pytest.approx(np.vdot(observable, reduced))


def crossed():
    """A readout in which the left qubit errs more when the middle one is 1."""
    matrix, outcomes = np.kron(np.kron(FLIPS[0], FLIPS[1]), FLIPS[2]), np.arange(8)
    return np.where(outcomes & 2, 0.8 * matrix + 0.2 * matrix[outcomes ^ 4], matrix)


def with_readout(readout, rho, rng):
    return state.fit(state.simulate(rho, 10**7, readout=readout, seed=rng), readout=readout)


def with_losses(rho, rng):
    efficiency, counts = rng.uniform(0.3, 1, 8), state.simulate(rho, 10**7, seed=rng)
    seen = rng.binomial(counts.observed.astype(int), efficiency)
    return state.fit(state.Counts.from_table(counts.bases, seen), efficiency=efficiency)


def with_exposures(rho, rng):
    times = rng.uniform(0.2, 1, 216)
    settings = dense.words("HVDARL", 3)
    kets = np.array([state.named_state(setting) for setting in settings])
    observed = rng.poisson(1e7 * times * np.vecdot(kets, kets @ rho.T).real + 1e5)
    return state.fit(state.Counts.from_projectors(settings, observed, exposure=times, accidentals=1e5))


def with_entangled_effects(rho, rng):
    kets = rng.normal(size=(150, 8, 2)) @ [1, 1j]
    return state.fit(state.Counts.from_effects(kets, rng.poisson(1e7 * np.vecdot(kets, kets @ rho.T).real)))


@pytest.mark.parametrize(
    "measure",
    [
        lambda rho, rng: with_readout(FLIPS, rho, rng),
        lambda rho, rng: with_readout(crossed(), rho, rng),
        with_losses,
        with_exposures,
        with_entangled_effects,
    ],
)
def test_every_correction_carries_over_and_is_saved(measure, rng, tmp_path):
    rho = kinds.whitened(kinds.of_rank(3, 1, rng), 0.1)
    fit, truth = measure(rho, rng), questions.reduced(rho, (2, 2, 2), [2, 0])
    pair = fit.reduced([2, 0])
    assert (pair.dims, pair.corrections, pair.unmeasured) == ((2, 2), fit.corrections, [])
    assert state.trace_distance(pair.rho, truth) < 3e-3
    figures = [
        pair.purity,
        pair.entropy,
        pair.concurrence,
        pair.chsh,
        pair.fidelity("0+"),
        pair.fidelity(truth),
    ]
    truths = [state.purity(truth), state.entropy(truth), state.concurrence(truth), questions.chsh(truth)]
    for found, value in zip(
        figures, [*truths, state.fidelity(truth, state.named_state("0+")), 1], strict=True
    ):
        assert (found.low, found.high) == pytest.approx((value, value), abs=0.015)
    assert pair.reduced([1]).expect("Z").value == pytest.approx(fit.expect("ZII").value, abs=2e-3)
    assert pair.expected.shape == pair.counts.observed.shape
    assert "2-qubit" in str(pair)
    pair.save(tmp_path / "pair.npz")
    assert state.load(tmp_path / "pair.npz").chsh.low == pytest.approx(pair.chsh.low, abs=1e-4)


def test_a_qutrit_of_a_pair():
    rho = state.random_state((2, 3), seed=0)
    one = state.fit(state.simulate(rho, 10**6, dims=(2, 3), seed=0)).reduced([1])
    assert one.dims == (3,)
    assert one.purity.high == pytest.approx(state.purity(questions.reduced(rho, (2, 3), [1])), abs=2e-3)


def test_a_pair_is_determined_where_the_whole_is_not():
    fit = state.fit(state.simulate("w", qubits=4, bases=[f"{a}Z{b}Z" for a in "XYZ" for b in "XYZ"], seed=0))
    pair = fit.reduced([0, 2])
    assert (bool(fit.unmeasured), pair.unmeasured, pair.counts.qubits) == (True, [], 2)
    assert pair.concurrence.value == pytest.approx(0.5, abs=0.1)
    assert "XX" in fit.reduced([0, 1]).unmeasured


def test_sweeps_carry_over(rng):
    rho = np.kron(kinds.whitened(kinds.ghz(2), 0.04), np.eye(2) / 2)
    pair = state.fit(restless.jitter(rho, 2000, 0.3, rng)[0]).reduced([0, 1])
    whole, shots = pair.expect("XY"), pair.shot_noise_only().expect("XY")
    assert pair.excess.repeats == 8
    assert whole.high - whole.low > 3 * (shots.high - shots.low)


def test_adding_up_does_not_hide_the_scatter_of_the_settings(rng):
    rho = kinds.whitened(kinds.projector(np.eye(8)[0]), 0.1) + 0j
    fits = [state.fit(restless.tilts(rho, 5000, 0.1, rng)[0]).reduced([0]) for _ in range(25)]
    assert at_least((covers(fit.expect("X"), 0) for fit in fits), 0.93)
