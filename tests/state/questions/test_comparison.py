"""`state.compare`."""

import json

import numpy as np
import pytest

from ketlearn import InputError, state
from tests.oracles import kinds, restless
from tests.oracles.rates import at_least, at_most, covers

WERNER = kinds.whitened(kinds.ghz(2), 0.05) + 0j


def run(rho, rng, shots=1000, **settings):
    return state.fit(state.simulate(rho, shots, seed=rng, **settings))


@pytest.mark.parametrize(
    "measure",
    [
        lambda rng: state.simulate(WERNER, int(rng.choice([200, 5000])), seed=rng),
        lambda rng: restless.jitter(WERNER, 1000, 0.2, rng)[0],
        lambda rng: restless.flicker(WERNER, 20_000, 0.04, rng)[0],
    ],
    ids=["still", "jitter", "flicker"],
)
def test_equal_states_are_rejected_at_the_level(measure, rng):
    values = np.array(
        [state.compare(state.fit(measure(rng)), state.fit(measure(rng))).p_value for _ in range(40)]
    )
    assert at_most(values < 0.05, 0.05)
    assert at_least(values < 0.5, 0.4)


def test_shots_alone_would_take_jitter_for_a_change(rng):
    pairs = [[state.fit(restless.jitter(WERNER, 5000, 0.3, rng)[0]) for _ in "ab"] for _ in range(8)]
    assert sum(state.compare(a.shot_noise_only(), b.shot_noise_only()).differ for a, b in pairs) >= 4


def test_a_phase_is_found_and_named(rng):
    turned = restless.phased(WERNER, 0.2)
    found = [state.compare(run(WERNER, rng), run(turned, rng)) for _ in range(40)]
    assert at_least((one.differ for one in found), 0.97)
    assert at_least((next(iter(one.terms), "") in ("XY", "YX") for one in found), 0.95)
    assert at_least((covers(one.distance, state.trace_distance(WERNER, turned)) for one in found), 0.95)
    assert at_least((covers(one.change("XY"), 0.95 * np.sin(0.2)) for one in found), 0.95)


def test_jitter_does_not_hide_a_change_of_another_kind(rng):
    flipped = 0.97 * WERNER + 0.03 * kinds.projector(state.named_state("01"))
    a, b = (state.fit(restless.jitter(rho, 2000, 0.3, rng)[0]) for rho in (WERNER, flipped))
    assert next(iter(state.compare(a, b).terms)) == "ZZ"


@pytest.mark.parametrize("dims", [(2, 3), (2, 2, 2, 2)])
def test_the_distance_of_qudits_and_of_many_qubits(dims, rng):
    a, b = (state.random_state(dims, seed=rng) for _ in "ab")
    first, again, second = (run(rho, rng, 10**6, dims=dims) for rho in (a, a, b))
    assert state.compare(first, second).distance.value == pytest.approx(state.trace_distance(a, b), abs=3e-3)
    assert state.compare(first, again).p_value > 1e-4


def test_each_run_keeps_its_own_readout_and_settings(rng):
    flips = [[0.9, 0.15], [0.1, 0.85]]
    misread = state.simulate(WERNER, 5000, readout=flips, seed=rng)
    projectors = state.fit(restless.coincidences(WERNER, 5000, rng)[0])
    assert state.compare(projectors, state.fit(misread)).p_value < 1e-10
    assert state.compare(projectors, state.fit(misread, readout=flips)).p_value > 1e-4
    assert (
        state.compare(projectors.reduced([1]), state.fit(misread, readout=flips).reduced([0])).p_value > 1e-4
    )


def test_only_what_both_runs_measured_is_compared(rng):
    few = run(WERNER, rng, bases=["ZZ", "XX"])
    assert state.compare(few, run(restless.phased(WERNER, 0.05), rng)).p_value > 1e-4
    found = state.compare(few, run("phi-", rng))
    assert (found.complete, next(iter(found.terms)), found.distance.high) == (False, "XX", 1)
    assert 0.9 < found.distance.low < 0.99
    assert "Only 6 of 15" in str(found)
    assert json.loads(json.dumps(found.to_json()))["intervals"]["XX"][1] < -1.9


@pytest.mark.parametrize("counts", [{"Z": {"0": 100}}, {"ZZ": {"00": 1}, "XX": {"11": 1}}])
def test_a_run_does_not_differ_from_itself(counts):
    found = state.compare(state.fit(counts), state.fit(counts))
    assert (found.p_value, found.terms, found.distance.low) == (pytest.approx(1), {}, 0)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"Z": {"0": 5}}, "same sites"),
        ({"XX": {"00": 5}}, "in common"),
        ({"ZZ": {"00": 0.5, "11": 0.5}}, "probabilities"),
        (None, "state.fit"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, message):
    with pytest.raises(InputError, match=message):
        state.compare(state.fit({"ZZ": {"00": 5}}), other and state.fit(other))


def test_the_distance_allows_for_a_change_that_jitter_cancelled(rng):
    phases = np.array([-0.4, -0.2, 0, 0.2, 0.4])  # their mean is uncertain by 0.14 rad in each run
    runs = [restless.swept([restless.phased(WERNER, phase) for phase in phases], 2000, rng) for _ in range(2)]
    found = state.compare(*map(state.fit, runs))
    assert not found.differ
    assert found.distance.high > state.trace_distance(WERNER, restless.phased(WERNER, 0.3))
