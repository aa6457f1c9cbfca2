"""Every jump raises an alarm, and nothing else does.

A count of misses or false alarms is held to what its stated rate gives in 999 runs of the test in 1,000.
"""

import io
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from ketlearn import state
from ketlearn.state.read import read_rows
from ketlearn.state.records import Records
from tests.oracles import apparatus, dense, restless, tracking
from tests.oracles.apparatus import CLOCKS, JUMPS, STATES

BELL = 0.96 * np.outer(*[state.named_state("bell")] * 2) + 0.01 * np.eye(4)


def most(runs, rate):
    return binom.ppf(0.999, runs, rate)


def some_apparatus(rng):
    return {"clock": rng.choice(CLOCKS), "shuffled": rng.random() < 0.5}


@pytest.mark.parametrize(
    ("qubits", "runs", "missed", "settings"),
    [
        (1, 96, 1e-3, {}),
        (2, 48, 1e-3, {}),
        (3, 12, 1e-3, {}),
        (2, 12, 1e-3, {"sweeps_before": 200}),
        (1, 48, 3e-3, {"photons": True}),
        (2, 24, 3e-3, {"photons": True}),
        (2, 24, 3e-3, {"photons": True, "flicker": 0.05, "shots": 40000}),
        (2, 12, 3e-3, {"photons": True, "flicker": 0.05, "drift": 0.1, "sweeps_before": 5}),
        (3, 6, 1e-2, {"photons": True}),
    ],
)
def test_a_jump_after_the_first_sweep_raises_an_alarm_within_three(rng, qubits, runs, missed, settings):
    kinds = [*product(STATES, JUMPS)] * 4
    raised = np.array(
        [
            len(apparatus.jump_trial(rng, qubits, *kind, **some_apparatus(rng), **settings))
            for kind in kinds[:runs]
        ]
    )
    assert (raised == 0).sum() <= most(runs, missed)
    assert (raised > 1).sum() <= most(runs, 0.2)  # as more of it comes into view


def test_a_fall_in_the_third_sweep_of_bursts_raises_an_alarm_there(rng):
    states = np.array([BELL, tracking.phased(BELL, 1.2)]).repeat([18, 54], 0)
    assert apparatus.alarms(apparatus.measured(rng, states, 2000, clock="bursts"))[0] == 19


@pytest.mark.parametrize("clock", CLOCKS)
def test_an_alarm_for_a_wobble_does_not_hide_the_jump_that_follows(rng, clock):
    preceded = 0
    for _ in range(14):
        angles = rng.normal(0, 0.05, 15).cumsum() + 1.2 * (np.arange(15) >= 12)
        states = np.array([tracking.phased(BELL, angle) for angle in angles]).repeat(9, 0)
        raised = apparatus.alarms(apparatus.measured(rng, states, 4000, clock=clock)) - 12 * 9
        assert ((raised > 0) & (raised <= 9)).any()
        preceded += ((raised > -3 * 9) & (raised <= 0)).any()
    assert preceded


@pytest.mark.parametrize(
    ("qubits", "rounds", "first", "gap", "missed"),
    [(1, 16, "wobble", 0, 0.025), (2, 2, "wobble", 0, 0.025), (2, 2, "jump", 1, 0.003)],
)
def test_a_jump_soon_after_an_alarm_raises_its_own(rng, qubits, rounds, first, gap, missed):
    kinds = [*product(STATES, JUMPS[:4])] * rounds
    found = [
        apparatus.second_jump_trial(rng, qubits, *kind, first=first, gap=gap, **some_apparatus(rng))
        for kind in kinds
    ]
    assert found.count(False) <= most(len(kinds), missed)


@pytest.mark.parametrize(
    ("qubits", "runs", "shots", "settings"),
    [
        (2, 150, 40000, {"flicker": 0.02}),
        (2, 60, 1000, {"flicker": 0.05}),
        (2, 60, 40000, {"flicker": 0.01, "drift": 0.2}),
        (1, 200, 40000, {"flicker": 0.05}),
        (1, 100, 10**6, {"drift": 0.2}),
        (2, 200, 1000, {"photons": False}),
        (3, 12, 10**5, {"photons": False}),
    ],
)
def test_a_still_state_raises_alarms_at_the_stated_rate(rng, qubits, runs, shots, settings):
    raised = [
        apparatus.still_trial(rng, qubits, STATES[run % 4], shots, 8, **some_apparatus(rng), **settings)
        for run in range(runs)
    ]
    assert sum(raised) <= most(runs, 0.01)


def test_sixteen_projectors_of_a_flickering_source_raise_alarms_at_the_stated_rate(rng):
    settings, runs = restless.SIXTEEN * 7, 200
    rows = next(read_rows(io.StringIO("setting,count\n" + "".join(f"{setting},1\n" for setting in settings))))
    kets = np.array([np.kron(*map(restless.KETS.get, setting)) for setting in settings])
    raised = 0
    for _ in range(runs):
        rho = apparatus.some_state(rng, 2, "pure") / 2 + np.eye(4) / 8
        means = 40000 * np.vecdot(kets, kets @ rho.T).real * apparatus.source(rng, len(kets), 16, 0.05)
        raised += state.Tracker(2).feed(replace(rows, count=1.0 * rng.poisson(means)))
    assert raised <= most(runs, 0.01)


@pytest.mark.parametrize("factor", [0.9, 0.5])
def test_a_step_in_the_rate_is_no_jump_and_hides_none(rng, factor):
    false = missed = 0
    for _ in range(12):
        states = np.array(apparatus.jump(rng, 2, "noisy", "turn")).repeat([5 * 36, 3 * 36], 0)
        rate = np.where(np.arange(len(states)) < rng.integers(3 * 36, 4 * 36), 1, factor)
        raised = apparatus.alarms(apparatus.measured(rng, states, 40000, photons=True, rate=rate))
        false, missed = false + (raised <= 5 * 36).any(), missed + (raised <= 5 * 36).all()
    assert max(false, missed) <= most(12, 0.01)


@pytest.mark.parametrize("shots", [1, 10])
def test_the_maximally_mixed_state_raises_no_alarm(rng, shots):
    states = np.array([np.eye(4) / 4] * (3000 // shots))
    raised = [
        len(apparatus.alarms(tracking.as_rows(*tracking.measure(rng, states, shots)))) > 0 for _ in range(8)
    ]
    assert sum(raised) <= most(8, 0.01)


def test_single_shots_show_a_jump_in_the_second_sweep(rng):
    chances = [
        dense.probabilities(rho, dense.words("XYZ", 2)) / 9 for rho in apparatus.jump(rng, 2, "pure", "turn")
    ]
    cell = np.concatenate(
        [rng.choice(36, n, p=p.ravel().clip(0)) for p, n in zip(chances, (9000, 27000), strict=True)]
    )
    assert (
        apparatus.alarms(Records(dims=(2,) * 2, basis=cell >> 2, outcome=cell & 3, count=np.ones(len(cell))))[
            -1
        ]
        > 9000
    )
