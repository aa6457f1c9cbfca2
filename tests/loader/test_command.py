import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from ketlearn import InputError, loader
from ketlearn.cli.loader import describe_saved
from ketlearn.cli.main import app
from ketlearn.io import archive


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"day {k},{x:.4f},{x + y:.4f}\n" for k, (x, y) in enumerate(rng.normal(size=(300, 2))))
    Path("data.csv").write_text(f"date,spx,=ndx\n{rows}last,NA,1\n")


def run(line, **options):
    result = CliRunner().invoke(app, ["loader", *line.split()], catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_fit_resume_export_and_sample():
    text = run(
        "fit data.csv --column spx --qubits 4 --bounds -2,2 --gates 2 --effort .1 -o a.npz --plot a.svg"
    )
    assert all(words in text for words in ("Exact preparation takes 11", "Held out", "outside", "1 row with"))
    assert "Error against gates" in Path("a.svg").read_text()
    described, first = archive.load("a.npz", {"loader": describe_saved})
    assert described + "\n" == text
    second = json.loads(run("fit a.npz --gates 5 --effort .1 --json -o b.npz"))
    assert second["kl"] < first["kl"]
    model = loader.load("b.npz")
    run("export b.npz --version 3 -o b.qasm")
    assert Path("b.qasm").read_text() == model.to_qasm(3)
    assert run("export b.npz") == model.to_qasm()
    header, *rows = run("sample b.npz -n 20 --seed 3").split()
    assert (header, list(map(float, rows))) == ("spx", model.sample(20, 3).tolist())


@pytest.mark.parametrize(
    "bounds", ["--bounds -1 1 -2 .5", "--bounds=-1 1 --bounds -2, 5e-1", "--bounds -1,1 -2,.5"]
)
def test_numbers_may_be_parted_by_spaces(bounds):
    run(f"fit --qubits 1 2 {bounds} data.csv --holdout 0 -o a.npz")
    assert [(a.qubits, a.low, a.high) for a in loader.load("a.npz").bins.axes] == [(1, -1, 1), (2, -2, 0.5)]


def test_two_columns_from_a_pipe_on_a_line():
    line = "fit - --qubits 2,3 --coupling 0-1,1-2,2-3,3-4 --tolerance .1 --effort .1 --json -o a.npz"
    result = json.loads(run(line, input=Path("data.csv").read_text()))
    assert [column["register"] for column in result["columns"]] == [[3, 4], [0, 1, 2]]
    assert result["kl"] <= 0.1
    run("sample a.npz -n 2 -o out.csv")
    assert Path("out.csv").read_text().startswith("spx,'=ndx\n")
    assert np.shape(json.loads(run("sample a.npz -n 2 --json"))["samples"]) == (2, 2)


def test_the_summary_sets_the_circuit_beside_the_raw_data():
    raw = loader.read_samples("data.csv", "spx").values
    text = run("fit data.csv --column spx --qubits 3 --bounds -1 1 --tails clip --loss kl -o a.npz")
    model, (row,) = loader.load("a.npz"), [line for line in text.splitlines() if "spx, spread" in line]
    spread = np.cov(model.grid, aweights=model.probabilities, bias=True) ** 0.5
    assert list(map(float, row.split()[2:])) == pytest.approx([raw.std(), spread, spread], abs=1e-3)
    assert spread < 0.8 * raw.std()
    assert (
        f"{100 * np.mean(abs(raw) > 8 / 7):.3g}% of the mass is beyond the grid, and went to its ends" in text
    )
    figures = json.loads(run("export a.npz --json"))["figures"]
    assert figures["data"]["mean"] == pytest.approx([raw.mean()])


def test_a_fit_for_a_part_of_a_noisy_device():
    line = "fit data.csv --column spx --qubits 3 --coupling 14-18,13-14 --error-rate .01 --holdout 0 -o a.npz"
    text, model = run(line), loader.load("a.npz")
    assert sorted(model.layout) == [13, 14, 18]
    assert f"belong on {model.layout[0]}, 14, {model.layout[2]}." in text
    assert f"total variation {np.abs(model.noisy - model.target).sum() / 2:.3g}" in text
    assert run("export a.npz --format braket --physical") == model.to_qasm("braket", physical=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.csv", "Choose with --column"),
        ("fit data.csv --column spx -o data.csv", "is an input"),
        ("fit data.csv --column spx --bounds 1", "pair"),
        ("fit data.csv --column spx --plot a.txt", "Cannot tell"),
        ("fit none.csv", "Cannot read"),
        ("export data.csv", "damaged"),
    ],
)
def test_bad_input_is_named(line, message):
    with pytest.raises(InputError, match=message):
        run(line)


def test_samples_are_not_saved_under_the_name_of_another_format():
    loader.fit_distribution([1, 3]).save("a.npz")
    with pytest.raises(InputError, match="written as CSV"):
        run("sample a.npz -o draws.parquet")
    assert not Path("draws.parquet").exists()


def test_an_export_loads_no_compiler():
    loader.fit_distribution([1, 3]).save("a.npz")
    words = [sys.executable, "-X", "importtime", "-m", "ketlearn", "loader", "export", "a.npz"]
    assert "numba" not in subprocess.run(words, capture_output=True, text=True, check=True).stderr
