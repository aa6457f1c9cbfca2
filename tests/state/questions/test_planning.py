"""`state.plan`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ketlearn import InputError, state
from ketlearn.state.questions.planning import fewest_bases
from tests.oracles import dense, kinds, restless

WERNER = kinds.whitened(kinds.ghz(2), 0.05) + 0j
FLIPS = [[0.9, 0.1], [0.1, 0.9]]


def mean_error(figures):
    return np.mean([(found.high - found.low) / 2 for found in figures])


@given(st.sets(st.text("IXYZ", min_size=3, max_size=3), min_size=1, max_size=6))
def test_the_bases_measure_every_string(strings):
    bases = fewest_bases(sum(map(dense.pauli_matrix, strings)) + 0j)
    for string in strings:
        assert any(
            all(letter in ("I", axis) for letter, axis in zip(string, basis, strict=True)) for basis in bases
        )
    assert len(bases) <= len(strings)


def test_a_bell_state_takes_what_the_formula_says():
    # F = (1 + XX - YY + ZZ) / 4, and each mean of 0.8 has variance 0.36 / shots.
    found = state.plan("bell", 0.002, noise=0.2)
    assert found.bases == ["XX", "YY", "ZZ"]
    assert found.shots == pytest.approx(3 * 0.36 / 16 * (1.96 / 0.002) ** 2, rel=0.03)
    assert len(state.plan("ghz", 0.05, qubits=4).bases) == 9
    assert len(state.plan("bell", 0.05, bases="all").bases) == 9


@pytest.mark.parametrize(
    ("settings", "ask"),
    [
        ({"noise": 0}, lambda fit: fit.fidelity("bell")),
        ({"noise": 0.1, "readout": FLIPS}, lambda fit: fit.fidelity("bell")),
        ({"noise": 0.1, "figure": "negativity"}, state.Fit.negativity),
        ({"noise": 0.1, "figure": "XY"}, lambda fit: fit.expect("XY")),
    ],
)
def test_the_planned_shots_give_the_error_bar(settings, ask, rng):
    found, readout = state.plan("bell", 0.01, **settings), settings.get("readout")
    apparatus = {"noise": settings["noise"], "bases": found.bases, "readout": readout, "seed": rng}
    runs = [state.fit(state.simulate("bell", found.shots, **apparatus), readout=readout) for _ in range(20)]
    assert mean_error(map(ask, runs)) == pytest.approx(0.01, rel=0.15)


def test_a_pilot_of_projectors_is_scaled(rng):
    found = state.plan(state.fit(restless.coincidences(WERNER, 5000, rng)[0]), 0.001, target="bell")
    runs = [state.fit(restless.coincidences(WERNER, 5000 * found.factor, rng)[0]) for _ in range(8)]
    assert mean_error(fit.shot_noise_only().fidelity("bell") for fit in runs) == pytest.approx(
        0.001, rel=0.15
    )
    assert found.shots is None


def test_no_shots_will_do_past_the_extra_noise(rng):
    pilot = state.fit(restless.jitter(WERNER, 2000, 0.2, rng)[0])
    found = state.plan(pilot, 0.02, figure="XY")
    assert (found.reachable, found.to_json()["shots"]) == (False, None)
    assert found.sweeps > 100
    assert "NO NUMBER OF SHOTS" in str(found)
    assert state.plan(pilot, 0.02, figure="ZZ").reachable


def test_no_shots_will_do_past_a_calibration_or_without_the_bases():
    short = {"00": {"00": 81, "01": 9, "10": 9, "11": 1}, "11": {"11": 81, "01": 9, "10": 9, "00": 1}}
    found = state.plan("bell", 0.01, readout=short)
    assert (found.reachable, "calibration" in str(found)) == (False, True)
    found = state.plan("bell", 0.01, bases=["ZZ"])
    assert (found.reachable, "more bases" in str(found)) == (False, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"error": 0}, "above zero"),
        ({"error": "1%"}, "finite number"),
        ({"noise": 5}, "from 0 to 1"),
        ({"figure": "fidelty"}, "neither one of"),
        ({"figure": lambda fit: 1.0}, "an Estimate"),
        ({"source": "ghz"}, "qubits"),
        ({"source": state.fit({"Z": {"0": 5}}), "noise": 0.1}, "its own"),
    ],
)
def test_bad_plans_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        state.plan(**{"source": "bell", "error": 0.01} | settings)
