"""The noise of a source is measured, reported and allowed for."""

import numpy as np
import pytest

from ketlearn import state
from ketlearn.report.summary import summarise
from ketlearn.state import Tracker
from tests.oracles import apparatus, tracking


def tracked(rng, sweeps, motion="still", shots=40000, **noise):
    states, tracker = tracking.path(rng, 2, "noisy", motion, 36 * sweeps, 1), Tracker(2)
    rate = apparatus.source(rng, len(states), 36, **noise)
    tracker.feed(apparatus.measured(rng, states, shots, photons=True, rate=rate))
    return tracker


@pytest.mark.parametrize("flicker", [0.02, 0.05])
@pytest.mark.parametrize("motion", ["still", "rotating"])
def test_a_flicker_is_measured(rng, flicker, motion):
    found = [tracked(rng, 16, motion, flicker=flicker).rate_noise for _ in range(5)]
    assert np.median([noise.flicker for noise in found]) == pytest.approx(flicker, rel=0.25)
    assert np.median([noise.wander for noise in found]) == 0


def test_a_swell_is_told_from_a_flicker(rng):
    flicker, wander, _ = np.median([tracked(rng, 12, drift=0.2).rate_noise for _ in range(5)], axis=0)
    assert wander > 3 * flicker > 0


def test_a_steady_source_shows_none(rng):
    assert sum(tracked(rng, 4).rate_noise != (0, 0, True) for _ in range(20)) <= 2


def test_the_summary_says_how_much(rng):
    summary = summarise(tracker := tracked(rng, 12, flicker=0.04))
    assert f"flickers by {100 * tracker.rate_noise.flicker:.2g}%" in summary.statements["Noise"].text
    assert summary.to_json()["rate_noise"] == tracker.rate_noise._asdict()
    few, shots = Tracker(1), Tracker(1)
    for setting in "HVDR":
        few.update_projector(setting, 5000)
    shots.update("Z", [5, 5])
    assert "too few" in summarise(few).statements["Noise"].text
    assert "Noise" not in summarise(shots).statements


@pytest.mark.parametrize(("sweeps", "runs"), [(1, 300), (6, 80)])
def test_bands_hold_under_flicker_and_are_not_idle(rng, sweeps, runs):
    setting = 2, "noisy", "still", 40000, 36 * sweeps, 0
    found = [
        apparatus.band_trial(rng, *setting, order="photons", looks=1, flicker=0.04)[0] for _ in range(runs)
    ]
    held, widths, errors = np.transpose(found)
    assert held.mean() >= 0.9
    assert widths.mean() < 2.6 * 3.92 * np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize(
    ("second", "names"),
    [
        ({"exposure": 2}, []),
        ({"exposure": 3}, ["unequal exposures or efficiencies"]),
        ({"exposure": 2, "accidentals": 4}, ["accidentals"]),
    ],
)
@pytest.mark.parametrize("method", ["auto", "ogd"])
def test_corrections_are_named_and_saved(tmp_path, method, second, names):
    tracker = Tracker(1, method)
    tracker.update_projector("H", 100, exposure=2)
    tracker.update_projector("V", 100, **second)
    tracker.save(tmp_path / "run.npz")
    summary = summarise(state.load(tmp_path / "run.npz"))
    assert summary.to_json()["corrections"] == names
    assert summary.statements["Corrections"].text == f"{', '.join(names) or 'none'}.".capitalize()


def test_a_readout_is_named():
    assert summarise(Tracker(1, readout=[[0.9, 0.2], [0.1, 0.8]])).to_json()["corrections"] == [
        "readout error"
    ]
