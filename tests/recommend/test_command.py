import csv
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ketlearn import InputError, recommend
from ketlearn.cli import recommend as command
from ketlearn.cli import recommender
from ketlearn.cli.main import app
from ketlearn.io import archive

RATINGS = "user,item,rating\n007,a,5\n007,b,4\n7,b,5\n7,=c,2\n8,a,4\n8,=c,3\n9,a,5\n9,a,4\n"


def run(line, stdin=None):
    result = CliRunner().invoke(app, ["recommend", *line.split()], stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in line else result.stdout


@pytest.fixture(autouse=True)
def fitted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("r.csv").write_text(RATINGS)
    Path("t.csv").write_text("item,title\na,Alien\n=c,=Clue\n")
    return run("fit r.csv --titles t.csv -o m.npz --json")


def test_fit_and_top(fitted):
    assert (fitted["ratings"], fitted["users"], fitted["duplicates"], fitted["titles"]) == (7, 4, 1, 2)
    assert archive.load("m.npz", {"recommender": command.describe_saved})[1] == fitted
    assert "1 replaced" in run("fit - --columns 1,item,3", RATINGS)
    assert [entry["item"] for entry in run("top m.npz --user 007 -n 5 --json")["items"]] == ["=c"]
    assert "Alien" in run("top m.npz --user 7")
    assert "fallback" in run("top m.npz --user 70")
    assert len(run("top m.npz --all --json")["users"]) == 4
    first = next(csv.DictReader(run("top m.npz --all").splitlines()))
    assert (first["user"], first["item"], first["title"]) == ("007", "'=c", "'=Clue")


def test_all_users_lists_are_the_models_whatever_their_ids():
    ids = ["a,b", 'say "c"', "d\ne", "f"]
    model = recommend.fit(recommend.Ratings.from_columns(ids, ids).with_titles({"f": "F, the"}))
    model.save("odd.npz")
    rows = list(csv.reader(run("top odd.npz --all").splitlines(keepends=True)))[1:]
    assert [(row[0], row[2]) for row in rows] == [(user, item) for user in ids for item, _ in model.top(user)]
    assert {row[4] for row in rows} == {"", "F, the"}


def test_add_sample_and_predict():
    assert run("add m.npz --user 9 --item b --value 1 --json") == {"added": 1, "replaced": 0, "ratings": 8}
    assert run("add m.npz - --json", "9,b,2\nnew,a,5\n") == {"added": 1, "replaced": 1, "ratings": 9}
    assert [entry["item"] for entry in run("sample m.npz --user 9 -n 2 --json")["items"]] == ["=c", "=c"]
    assert not run("top m.npz --user new --json")["fallback"]
    expected = recommend.load("m.npz").predict(9, "=c")
    assert run("predict m.npz --user 9 --item =c --json")["prediction"] == expected
    assert "fallback" in run("predict m.npz --user 9 --item z")


def test_additions_side_by_side_are_all_kept():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: recommender.add(Path("m.npz"), user=f"n{n}", item="a", value=1.0), range(4)))
    assert len(recommend.load("m.npz").ratings) == 11


@pytest.mark.parametrize(
    "line",
    [
        "add m.npz -",
        "add m.npz --user 1 --item a --value nan",
        "add m.npz --user 1 --item a",
        "add m.npz --user 1",
        "fit - -o m.npz",
        "fit r.csv -o r.csv",
        "top m.npz",
        "top m.npz --all --session a",
        "top m.npz --session a=good",
        "top m.npz --user 7 --exclude missing.txt",
        "similar m.npz --item z",
        "sample m.npz",
        "top r.csv --user 7",
        "export m.npz --user 7 -o c.qasm",
    ],
)
def test_a_refusal_leaves_the_files_whole(line):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(InputError):
        run(line, "1,a,5\n2,a,oops\n3,a,4\n")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_quantum_results_are_labelled_and_exported():
    pytest.importorskip("qiskit")
    assert "simulated" in run("fit r.csv --method quantum --phase-bits 2 -o q.npz")
    assert "Walk steps" in run("sample q.npz --user 9")
    for option, seen in ("", False), ("--seen", True):
        attempts = run(f"sample q.npz --user 9 {option} --json")["resources"]["repetitions"]
        assert attempts == recommend.load("q.npz").resources(9, seen=seen).repetitions
    assert run("export q.npz --user 9 -o c.qasm --json")["resources"]["qubits"] == 7
    assert Path("c.qasm").read_text().startswith("OPENQASM 3")


def test_evaluate():
    scores = run("evaluate r.csv --train 0.5 --liked 2 --json")["scores"]
    assert [score["method"] for score in scores] == ["popularity", "bias", "auto", "svd", "tang", "quantum"]
    assert "nDCG@3" in run("evaluate r.csv --split global --method svd,tang --samples 20 --liked 2 -n 3")


def test_evaluate_on_a_test_set():
    Path("test.csv").write_text("user,item,rating\n9,b,5\n8,b,3\nnew,a,4\n9,a,5\n")
    text = run("evaluate r.csv --test test.csv --method svd")
    assert all(
        words in text for words in ("1 known users", "1 new users", "4 or more", "1 more were left out")
    )
    assert run("evaluate r.csv --test test.csv --method svd --liked 3 --json")["users"] == 2


def test_chosen_items_sessions_and_similar_items():
    def items(line):
        return [entry["item"] for entry in run(f"{line} --json")["items"]]

    Path("stock.txt").write_text("b\n\ngone\n")
    assert (
        items("top m.npz --user 9 --allow stock.txt") == items("top m.npz --user 9 --exclude a,=c") == ["b"]
    )
    assert items("sample m.npz --user 9 -n 2 --exclude b") == ["=c", "=c"]
    assert {row[2] for row in csv.reader(run("top m.npz --all --allow a").splitlines())} == {"item", "a"}
    assert items("top m.npz --session =c --session a=1") == items("top m.npz --session =c=2,a") == ["b"]
    listed = run("top m.npz --session a=1 --json")["items"]
    assert [(e["item"], e["score"]) for e in listed] == recommend.load("m.npz").top(session={"a": 1})
    assert items("similar m.npz --item b -n 1") == ["a"]
    assert "Alien" in run("similar m.npz --item b")


def test_events_and_strengths():
    assert "added to the strength" in run("fit - -o e.npz", "user,item\n1,a\n1,a\n2,b\n")
    assert "repeated 2" in run("add e.npz -", "user,item\n1,a\n1,a\n")
    assert recommend.load("e.npz").vector(1).tolist() == [4, 0]
    assert "strengths" in run("fit r.csv --kind strengths --repeats sum -o s.npz")
    assert recommend.load("s.npz").vector(9).tolist() == [9, 0, 0]
    assert "under 2.6 is a dislike" in run("fit r.csv")
