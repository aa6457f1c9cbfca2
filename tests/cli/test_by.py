import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ketlearn import InputError, state
from ketlearn.cli.main import app


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(labels, name="lab.csv"):
    """Write a state for each label, whose <Z> is 0.8, 0.7, ..."""
    rows = [
        f"{label},{basis},{outcome},{count}\n"
        for k, label in enumerate(labels)
        for basis, zeros in zip("XYZ", (500, 500, 900 - 50 * k), strict=True)
        for outcome, count in enumerate((zeros, 1000 - zeros))
    ]
    Path(name).write_text("".join(["arm,basis,outcome,count\n", *rows]), "utf-8")
    return name


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(app, ["state", *arguments], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result.stdout


def fit(*arguments, **options):
    return run("fit", "--method", "linear", *arguments, **options)


def z_of(path):
    rho = state.load(path).rho
    return round((rho[0, 0] - rho[1, 1]).real, 6)


def test_a_result_for_each_label():
    with pytest.raises(InputError, match=r"--by arm .* --pool arm"):
        fit(table(["left", "right"]))
    listed = json.loads(fit("-", "--by", "arm", "--expect", "Z", "--json", input=Path("lab.csv").read_text()))
    assert [one["label"] for one in listed] == ["left", "right"]
    assert [one["expectations"]["Z"] for one in listed] == pytest.approx([0.8, 0.7], abs=0.005)
    assert [line for line in fit("lab.csv", "--by", "arm").split("\n") if "==" in line] == [
        "== left",
        "== right",
    ]
    pooled = json.loads(fit("lab.csv", "--pool", "arm", "--expect", "Z", "--json"))
    assert pooled["expectations"]["Z"] == pytest.approx(0.75, abs=0.005)


@pytest.mark.parametrize("mark", ["{label}", "{name}"])
def test_each_label_has_a_file_of_its_own_inside_the_folder(mark):
    labels = [
        "../up",
        "..",
        "/tmp/x",
        "a/b",
        "a_b",
        "A_B",
        "a\\b",
        "{name}",
        "NUL",
        "x" * 300,
        "x" * 301,
        "φ+",
    ]
    Path("out").mkdir()
    listed = json.loads(fit(table(labels), "--by", "arm", "-o", f"out/{mark}.npz", "--json"))
    files = [Path("out", one["saved_as"] + ".npz") for one in listed]
    assert {path for path in Path().rglob("*") if path.is_file()} == {Path("lab.csv"), *files}
    assert len({path.name.lower() for path in files}) == len(labels)
    assert list(map(z_of, files)) == [round(0.8 - 0.1 * k, 6) for k in range(len(labels))]
    assert {"out/a_b.npz", "out/φ+.npz"} < {path.as_posix() for path in files}


def test_outputs_need_a_placeholder_and_spare_the_input():
    with pytest.raises(InputError, match=r"Put \{label\} in its name"):
        fit(table(["lab.csv", "b"]), "--by", "arm", "-o", "one.npz")
    with pytest.raises(InputError, match="would be lost"):
        fit("lab.csv", "--by", "arm", "-o", "{label}")


def test_several_files_with_labels():
    files = table("ab", "mon.csv"), "absent.csv", table("ba", "tue.csv")
    listed = json.loads(fit(*files, "--by", "arm", "-o", "{name}.npz", "--json", status=2))
    assert [one.get("label") for one in listed] == ["a", "b", None, "b", "a"]
    assert "Cannot read" in listed[2]["error"]
    assert (z_of("mon-a.npz"), z_of("tue-a.npz")) == (0.8, 0.7)


def test_a_page_names_its_label():
    fit(table(["left"]), "--by", "arm", "--report", "{label}.html")
    assert "lab.csv, left" in Path("left.html").read_text("utf-8")


def test_expectations_for_each_label():
    with pytest.raises(InputError, match="--by arm"):
        run("expect", table("ab"), "Z0")
    listed = json.loads(run("expect", "lab.csv", "Z0", "--by", "arm", "--json"))
    assert {one["label"]: one["estimates"][0]["value"] for one in listed} == pytest.approx(
        {"a": 0.8, "b": 0.7}
    )
    assert "Pooled on request: arm" in run("expect", "lab.csv", "Z0", "--pool", "arm")
