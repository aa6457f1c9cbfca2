import json

import pytest
from typer.testing import CliRunner

from ketlearn import InputError
from ketlearn.cli.main import app


def run(command, **options):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def shots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("state simulate cluster --qubits 14 --shots 5 --weak-gate 6:0.8 -o shots.csv")


def test_a_weak_gate_is_found_saved_and_drawn(tmp_path):
    text = run("state fit shots.csv --target cluster --expect X0Z1 -o c.npz --report c.html --table t.csv")
    assert "Worst bond    6-7" in text
    assert run("show c.npz --target cluster --expect X0Z1") == text
    assert "<td>6-7</td>" in (tmp_path / "c.html").read_text("utf-8")
    found = json.loads(run("show c.npz --target cluster --json"))
    assert found["fidelity"] == pytest.approx(0.886, abs=0.04)  # |3 + exp(0.8 i)|² / 16
    name, value, *_ = (tmp_path / "t.csv").read_text().splitlines()[1].split(",")
    assert (name, float(value)) == ("fidelity", pytest.approx(found["fidelity"]))


def test_each_label_gets_its_chain(tmp_path):
    rows = (tmp_path / "shots.csv").read_text().splitlines()
    labelled = [f"run,{rows[0]}", *(f"{'ab'[number % 2]},{row}" for number, row in enumerate(rows[1:]))]
    (tmp_path / "both.csv").write_text("\n".join(labelled) + "\n")
    found = json.loads(run("state fit both.csv --by run --workers 1 --json"))
    assert [(each["label"], each["method"]) for each in found] == [("a", "mps"), ("b", "mps")]


def test_what_a_chain_cannot_do_is_refused_before_the_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("ketlearn.state.Chain.learn", None)
    for command, message in {
        "state fit shots.csv --chsh": "need a density matrix",
        "state fit shots.csv --target bell": "2 qubits",
        "state fit -": "method mps",
        "state simulate cluster --qubits 14 --weak-gate 3": "24:0.4",
    }.items():
        with pytest.raises(InputError, match=message):
            run(command, input=(tmp_path / "shots.csv").read_text())
