"""The options and commands that ask more of a fit."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from ketlearn import InputError, state
from ketlearn.cli.main import app
from tests.oracles.dense import pauli_matrix

LINEAR = [pauli_matrix(a + b) for a in "XZ" for b in "XZ"]


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in line else result.stdout


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("state simulate w --qubits 3 --noise 0.02 -o a.csv")
    run("state simulate w --qubits 3 --noise 0.2 --seed 1 -o b.csv")


def test_the_options_give_what_python_does():
    options = "--reduce 2,0 --target psi- --free z --negativity 0 --tangle --chsh"
    found, pair = run(f"state fit a.csv {options} --json"), state.fit("a.csv").reduced([2, 0])
    rotated = pair.fidelity("psi-", free="z")
    figures = {"negativity": pair.negativity(), "tangle": pair.tangle, "chsh": pair.chsh}
    for name, figure in (figures | {"rotated_fidelity": rotated}).items():
        assert [found[name], *found["intervals"][name]] == pytest.approx(
            [figure.value, figure.low, figure.high]
        )
    assert abs(found["angles"]["rotated_fidelity"][0]) == pytest.approx(np.pi, abs=0.1)
    assert np.allclose(found["angles"]["chsh"], pair.chsh.angles)
    assert "Negativity 0,2|1" in run("state fit a.csv --negativity 0,2 -o a.npz")
    assert run(f"show a.npz {options}") == run(f"state fit a.csv {options}")
    assert [
        len(one["eigenvalues"]) for one in run("state fit a.csv b.csv --reduce 1 --workers 1 --json")
    ] == [2, 2]


def test_compare_and_plan_take_counts_or_saved_fits():
    run("state fit a.csv -o a.npz")
    found = run("state compare a.npz b.csv --json")
    assert (found["differ"], found["terms"]["ZZZ"]) == (True, pytest.approx(0.18, abs=0.07))
    assert "One state explains both runs" in run("state compare a.csv a.npz --reduce 0")
    assert run("state plan --target bell --error 0.01 --json") == state.plan("bell", 0.01).to_json()
    assert "in each of 7 bases" in run("state plan a.npz --target w --error 0.01")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("state fit a.csv --chsh", "--reduce"),
        ("state fit a.csv --free z", "--target"),
        ("state fit a.csv --reduce first", "such as 0,2"),
        ("state fit a.csv --reduce 0,2 --negativity 2", "to 1"),
        ("state plan --error 0.01", "nothing to plan from"),
        ("state plan bell --error 0.01", "give --target bell"),
    ],
)
def test_bad_options_are_refused(line, message):
    with pytest.raises(InputError, match=message):
        run(line)


def test_kwiats_example_agrees_with_that_tool(real_data):
    """The numbers are those of Quantum-Tomography 1.2, whose state is 0.003 from ours in trace distance."""
    path = real_data / "kwiat_two_detector" / "bell_psi_data.txt"
    fit = state.fit(path)
    assert fit.tangle.value == pytest.approx(0.4959, abs=0.008)
    assert 2 * fit.negativity().value == pytest.approx(0.6929, abs=0.008)
    # Its Bell test turns only linear polarisers, which see X and Z.
    linear = fit.estimate(lambda rho: 2 * np.linalg.norm([np.trace(rho @ pair).real for pair in LINEAR]))
    assert linear.value == pytest.approx(2.1029, abs=0.02)
    assert fit.chsh.value > linear.value
