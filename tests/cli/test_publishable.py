"""What `state fit` says of real and of awkward files."""

import json

import pytest
from typer.testing import CliRunner

from ketlearn import state
from ketlearn.cli.main import app
from ketlearn.report import page
from tests.oracles import kinds, restless


def fitted(*arguments):
    result = CliRunner().invoke(app, ["state", "fit", *map(str, arguments), "--json"], catch_exceptions=False)
    summary = json.loads(result.stdout)
    return summary, " ".join(summary["statements"])


@pytest.fixture
def cases(real_data):
    return real_data.parents[1] / "cases"


def test_the_demo_ends_with_an_error_bar_around_its_fidelity(request):
    summary, said = fitted(
        request.config.rootpath / "examples/james2001.csv", "--target", "bell", "--circular=-i"
    )
    low, high = summary["intervals"]["fidelity"]
    assert summary["fidelity"] == pytest.approx(0.9597, abs=5e-4)
    assert 0.86 < low < 0.93 < 0.9787 < high < 0.999  # which holds the published figure
    assert f"widened for it: fidelity {summary['widening']['fidelity']:.1f}x" in said


def test_sweeps_that_disagree_point_to_the_tracker(cases):
    summary, said = fitted(cases / "drifting_sweeps.csv", "--target", "bell")
    assert (summary["rejected"], summary["causes"], summary["excess"]["repeats"]) == (True, ["drift"], 10)
    assert "the repeats disagree" in said
    assert "state track" in said


@pytest.mark.parametrize("name", ["reversed_bits.json", "reversed_bits_probabilities.json"])
def test_the_other_bit_order_comes_with_its_option(cases, name):
    assert "--bits 0,1" in fitted(cases / name)[1]
    summary, _ = fitted(cases / name, "--target", "0R", "--bits", "0,1")
    assert (summary["fidelity"], summary["causes"]) == (pytest.approx(0.967, abs=2e-3), [])


def test_totals_that_scatter_are_rejected_and_widened(cases):
    summary, _ = fitted(cases / "mean_rates_as_totals.csv", "--target", "bell")
    assert summary["rejected"]
    assert summary["widening"]["fidelity"] > 1.5


def test_the_unequal_detectors_of_kwiats_example_are_found(real_data):
    summary, _ = fitted(real_data / "kwiat_two_detector/bell_psi_data.txt", "--target", "psi+")
    low, high = summary["intervals"]["fidelity"]
    assert summary["causes"] == ["detectors"]
    assert 0.74 < low < 0.7954 < high < 0.85  # that tool's own figure


def test_the_real_sweep_is_a_drift(real_data):
    assert fitted(real_data / "photon_sweep_json/sweep.csv")[0]["causes"][0] == "drift"


def test_corrections_are_always_stated(rng):
    shots = state.simulate("bell", noise=0.1, seed=rng)
    projectors = restless.coincidences(kinds.whitened(kinds.ghz(2), 0.1), 1000, rng)[0]
    timed = state.Counts.from_projectors(list("HVDR"), [90, 20, 50, 60], exposure=[1, 2, 1, 1], accidentals=2)
    for fit, text in [
        (state.fit(shots), "None."),
        (state.fit(projectors), "None."),
        (
            state.fit(shots, readout=[[0.99, 0.02], [0.01, 0.98]], efficiency=[1, 1, 1, 0.98]),
            "Readout error, detector efficiencies.",
        ),
        (state.fit(timed), "Unequal exposures or efficiencies, accidentals."),
    ]:
        assert f"<strong>Corrections:</strong> {text}" in page(fit)
