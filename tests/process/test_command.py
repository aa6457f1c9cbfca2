"""Gates in files: reading, the command, pictures and saving."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from ketlearn import InputError, process, report, state
from ketlearn.cli.main import app
from ketlearn.process.writing import csv_text


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in line else result.stdout


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_form_of_a_file_gives_the_same_counts():
    counts = process.simulate("cx", 50, noise=0.2, inputs=6, seed=0)
    outcomes, nested = ["00", "01", "10", "11"], {}
    rows = [
        (*setting, *row) for setting, row in zip(counts.settings, counts.observed.astype(int), strict=True)
    ]
    for label, basis, *row in rows:
        nested.setdefault(label, {})[basis] = dict(zip(outcomes, map(int, row), strict=True))
    long = "".join(csv_text(counts))
    wide = "\n".join(",".join(map(str, row)) for row in [("Preparation", "basis", *outcomes), *rows])
    texts = [long, "CNOT, Monday\n\n" + long.replace(",", ";").lower(), wide, json.dumps(nested)]
    for found in [
        *(process.read_counts(io.StringIO(text)) for text in texts),
        process.Counts.from_dict(nested),
    ]:
        assert found.settings == counts.settings
        assert_array_equal(found.observed, counts.observed)


def test_labels_that_a_spreadsheet_made_numbers_are_refused():
    with pytest.raises(InputError, match="spreadsheet"):
        process.read_counts(io.StringIO("preparation,basis,00,01,10,11\nR0,ZZ,5,0,5,0\n1,ZZ,0,9,0,1"))


def test_a_gates_counts_are_not_pooled_as_a_states():
    run("process simulate x -o x.csv")
    with pytest.raises(InputError, match="preparation"):
        state.read_counts("x.csv")


def test_the_command_gives_what_python_does():
    run("process simulate cz --noise 0.04 --preparation 0.01 -o cz.csv")
    options = "--target cz --preparation 0.01 -o cz.npz --report cz.html --plot cz.png --table figures.csv"
    found, gate = run(f"process fit cz.csv {options} --json"), process.fit("cz.csv", preparation=0.01)
    assert found["fidelity"] == pytest.approx(gate.fidelity("cz").value)
    assert found["intervals"]["fidelity"][0] < 0.9625 < found["intervals"]["fidelity"][1]
    assert_allclose(found["ptm"], gate.ptm, atol=1e-12)
    assert run("show cz.npz --target cz --json") == found
    assert str(gate.fidelity("cz")) in run("show cz.npz --target cz")
    assert "Average gate fidelity" in Path("cz.html").read_text("utf-8")
    assert Path("cz.png").read_bytes().startswith(b"\x89PNG")
    assert "nitarity" in Path("figures.csv").read_text("utf-8")


def test_each_label_gets_its_gate_and_a_target_may_be_a_file():
    lines = ["gate,preparation,basis,outcome,count"]
    for name in ("x", "s"):
        lines += [f"{name},{line}" for line in run(f"process simulate {name}").splitlines()[1:]]
    Path("both.csv").write_text("\n".join(lines))
    np.save("s.npy", np.diag([1, 1j]))
    printed = CliRunner().invoke(
        app, ["process", "fit", "both.csv", "--by", "gate", "--target", "s.npy", "--json"]
    )
    found = [json.loads(line) for line in printed.stdout.splitlines()]
    assert [(own["label"], round(own["fidelity"], 1)) for own in found] == [("x", 0), ("s", 1)]
    with pytest.raises(InputError, match="gate"):
        process.read_counts("both.csv")


@pytest.mark.parametrize(
    "options", [{"loss": True}, {"readout": [[0.9, 0.2], [0.1, 0.8]], "preparation": 0.03}]
)
@pytest.mark.parametrize("shape", [(2, 2), (4, 2), (3, 3)])
def test_a_saved_gate_opens_whole(options, shape):
    target = np.eye(shape[0])[::-1, : shape[1]]
    if shape == (3, 3):
        options = {name: value for name, value in options.items() if name != "readout"}
    gate = process.fit(process.simulate(target, noise=0.3, seed=1), **options)
    gate.save("gate.npz")
    again = process.load("gate.npz")
    assert_array_equal(again.choi, gate.choi)
    assert str(again.summary(target)) == str(gate.summary(target))
    assert report.plot_gate(again, target).axes
    with pytest.raises(InputError, match="gate"):
        state.load("gate.npz")
