"""Bands hold the truth while the state drifts, whether or not the bank's models have noticed.

The looks of one run are not independent, so each test pools enough runs for its mean to lie three standard
errors or more above 90%. A band is idle if it is far wider than the 3.92 errors of an ideal one.
"""

import numpy as np
import pytest

from ketlearn import state
from ketlearn.state import Tracker
from ketlearn.state.tracking.beliefs import Beliefs
from tests.oracles import apparatus, tracking

IDLE = 2.5 * 3.92


def assert_holds(found):
    held, widths, errors = np.concatenate(found).T
    assert held.mean() >= 0.9
    assert np.median(widths) < IDLE * np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize(
    ("qubits", "kind", "motion", "shots", "updates", "travel", "order", "runs"),
    [
        (1, "noisy", "decay", 100, 100, 3, "sweeps", 40),
        (2, "noisy", "decay", 10, 200, 3, "random", 60),
        (2, "pure", "dephasing", 100, 150, 3, "sweeps", 25),
        (2, "noisy", "rotating", 10, 200, 0.7, "sweeps", 15),
        (2, "noisy", "decay", 1000, 360, 3, "photons", 12),
        (3, "ghz", "decay", 100, 150, 2, "sweeps", 8),
    ],
)
def test_bands_hold_a_drifting_fidelity_and_are_not_idle(
    rng, qubits, kind, motion, shots, updates, travel, order, runs
):
    setting = qubits, kind, motion, shots, updates, travel
    assert_holds([apparatus.band_trial(rng, *setting, order=order, looks=6) for _ in range(runs)])


def test_bands_hold_on_five_qubits(rng):
    drifts = ("noisy", "rotating", 0.8), ("ghz", "decay", 2), ("ghz", "walk", 2), ("ghz", "still", 0)
    assert_holds(
        [
            apparatus.band_trial(rng, 5, kind, motion, 100, 1500, travel, order="sweeps", looks=6)
            for kind, motion, travel in drifts
        ]
    )


def test_bands_hold_a_slow_phase_drift_on_six_qubits_with_the_bases_in_order(rng):
    assert_holds([apparatus.band_trial(rng, 6, "ghz", "phase", 100, 4200, 1, order="sweeps")])


def test_a_clear_lag_is_taken_out_of_the_value(rng):
    states, tracker = tracking.path(rng, 5, "ghz", "decay", 1500, travel=2), Tracker(5)
    tracker.feed(tracking.as_rows(*tracking.measure(rng, states, 100, cycling=True)))
    truth = state.fidelity(states[-1], state.named_state("ghz", 5))
    assert tracker.fidelity("ghz").value == pytest.approx(
        truth, abs=0.025
    )  # the mean of the run is 0.08 above


def test_a_mixed_target_s_band_follows_a_decay(rng):
    held = []
    for _ in range(60):
        states = tracking.path(rng, 1, "noisy", "decay", 150, travel=5)
        rows, tracker = tracking.as_rows(*tracking.measure(rng, states, 100, cycling=True)), Tracker(1)
        for update in range(30, 151, 30):
            tracker.feed(rows[tracker.rows : 2 * update])
            band = tracker.fidelity(states[0])
            held.append(band.low < state.fidelity(states[update - 1], states[0]) < band.high < band.low + 0.3)
    assert np.mean(held) >= 0.9


def test_doubt_about_a_turn_does_not_inflate_a_fidelity():
    """All 15 stabilisers of a 4-qubit state stand at 0.5 ± 0.06, and move together."""
    stabilisers = np.zeros(256)
    stabilisers[1:16] = 1
    belief = Beliefs(np.eye(1, 256) + stabilisers / 2, 0.06**2 * np.outer(stabilisers, stabilisers)[None])
    assert belief.unbiased(stabilisers / 15, moving=1)[0] == pytest.approx(0.5, abs=0.04)
