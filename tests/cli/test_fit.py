import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from ketlearn import InputError, state
from ketlearn.cli.main import app

JAMES = Path(__file__).resolve().parents[2] / "examples" / "james2001.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, **options):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


def fitted(*arguments, **options):
    return json.loads(run("state", "fit", *arguments, "--json", **options))


def test_the_demo_gives_the_known_state_and_says_what_it_assumed():
    text = run("state", "fit", JAMES, "--target", "bell", "--circular=-i")
    for part in ("Fidelity      0.960", "Concurrence   0.921", "REJECTED", "R = (H-iV)/√2", "0.466+0.023i"):
        assert part in text


@pytest.mark.parametrize("name", ["counts.csv", "counts.json"])
def test_simulated_counts_fit_back_to_their_state(name):
    run("state", "simulate", "0R-", "--shots", 5000, "-o", name)
    result, ket = fitted(name, "--target", "0+i-", "--expect", "zyx,ZII"), state.named_state("0R-")
    rho = np.array(result["rho"]["real"]) + 1j * np.array(result["rho"]["imag"])
    assert_allclose(rho, np.outer(ket, ket.conj()), atol=5e-3)
    assert result["qubits"] == 3
    assert result["expectations"] == pytest.approx({"ZYX": -1, "ZII": 1}, abs=1e-3)
    assert (
        result["intervals"]["fidelity"][0] < result["fidelity"] == pytest.approx(result["purity"], abs=1e-3)
    )


def test_a_pipe_of_z_counts_says_what_was_not_measured():
    text = run(
        "state", "fit", "-", "--target", "bell", input=run("state", "simulate", "bell", "--bases", "zz")
    )
    assert "Not measured  IX IY XI XX" in text
    assert "[0.000, 1.000] to bell" in text


def test_probabilities_give_valid_json_without_intervals():
    Path("p.csv").write_text("basis,0,1\nX,.5,.5\nY,.9,.1\nZ,.5,.5\n")
    assert (fitted("p.csv")["intervals"], fitted("p.csv")["p_value"]) == ({}, None)
    assert "purity" in fitted("p.csv", "--shots", 100)["intervals"]


def test_a_readout_file_corrects_saved_counts():
    Path("readout.json").write_text("[[0.95, 0.1], [0.05, 0.9]]")
    run("state", "simulate", "bell", "--shots", 20_000, "--readout", "readout.json", "-o", "counts.csv")
    assert fitted("counts.csv", "--target", "bell")["fidelity"] < 0.85
    assert fitted("counts.csv", "--target", "bell", "--readout", "readout.json")["fidelity"] > 0.99


def test_efficiencies_correct_saved_counts():
    result = fitted("-", "--efficiency", "1,0.5", "--expect", "Z", input="basis,0,1\nZ,1000,500\n")
    assert result["expectations"]["Z"] == pytest.approx(0, abs=1e-3)


def test_show_repeats_a_fit_and_a_saved_fit_is_a_target():
    first = fitted(JAMES, "--target", "bell", "--method", "mle", "-o", "saved")
    assert json.loads(run("show", "saved", "--target", "bell", "--json")) == first
    assert fitted(JAMES, "--target", "saved", "--method", "mle")["fidelity"] == pytest.approx(1)


@pytest.mark.parametrize("make", [state.Tracker, state.OGD])
def test_show_describes_trackers_and_learners(make):
    saved = make(1)
    saved.update(*(("Z", {"0": 90, "1": 10}) if make is state.Tracker else (np.diag([1, 0]), 1)))
    saved.save("saved.npz")
    result = json.loads(run("show", "saved.npz", "--target", "0", "--expect", "Z", "--json"))
    assert_allclose(result["rho"]["real"], saved.rho.real)
    assert result["fidelity"] == pytest.approx(saved.rho[0, 0].real)
    assert result["expectations"]["Z"] == pytest.approx(2 * result["fidelity"] - 1)
    assert "Purity" in run("show", "saved.npz", "--plot", "state.svg")
    assert Path("state.svg").stat().st_size > 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "missing.csv"),
        (["old.npz"], "would be lost"),
        ([JAMES, "--target", "ghzz"], "Unknown state"),
        ([JAMES, "--target", "000"], "3 qubits"),
        ([JAMES, "--method", "best"], "auto, mle, linear"),
        ([JAMES, "--expect", "Z"], "2 letters"),
        ([JAMES, "--efficiency", "high"], "efficiency"),
        ([JAMES, "--plot", "nowhere/state.png"], "folder that exists"),
    ],
)
def test_bad_input_is_named_and_leaves_the_output_alone(arguments, message):
    Path("old.npz").write_text("old")
    with pytest.raises(InputError, match=message):
        run("state", "fit", *arguments, "-o", "old.npz")
    assert Path("old.npz").read_text() == "old"


def test_bad_input_exits_2_with_no_traceback():
    command = [sys.executable, "-m", "ketlearn", "state", "fit", "-"]
    done = subprocess.run(
        command, input=f"basis,outcome\n{'X' * 30},{'0' * 30}\n", capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "limit of 12" in done.stderr
    assert "Traceback" not in done.stderr


def test_help_loads_no_numerical_library():
    script = "import sys, ketlearn.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "scipy", "polars", "matplotlib", "torch"} & set(loaded)


@pytest.mark.parametrize("command", ["fit", "track"])
def test_a_saved_result_never_replaces_a_table(command):
    Path("keep.csv").write_text("old")
    with pytest.raises(InputError, match=r"keep\.npz"):
        run("state", command, JAMES, "-o", "keep.csv")
    assert Path("keep.csv").read_text() == "old"


def test_the_device_is_checked_first_and_then_used(monkeypatch, tmp_path):
    with pytest.raises(InputError, match="torch finds"):
        run("state", "fit", "absent.csv", "--device", "cuda:64")
    run("state", "simulate", "bell", "--noise", "0.2", "--seed", "0", "-o", path := tmp_path / "counts.csv")
    purity = fitted(path)["purity"]
    monkeypatch.setattr("ketlearn.state.estimators.lbfgs.compiled_advance", None)  # the host calls it
    monkeypatch.setattr("ketlearn.state.estimators.goodness._WORK", 0)
    monkeypatch.setattr("ketlearn.state.estimators.inference._LEAST_ON_DEVICE", 0)
    assert fitted(path, "--device", "torch:cpu")["purity"] == pytest.approx(purity, abs=1e-4)
