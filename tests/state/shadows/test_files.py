import io
import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from ketlearn import InputError, state
from ketlearn.cli.main import app

ASKED = ["Z0", "X49", "Y3Z20 - 2*X7"]


def shots(rows):
    rng = np.random.default_rng(0)
    axes, bits = rng.integers(3, size=(rows, 50)), rng.integers(2, size=(rows, 50))
    bits[axes[:, 0] == 2, 0], bits[axes[:, 49] == 0, 49] = 0, 1
    columns = [
        (x + ord(first)).astype(np.uint8).view("S50").ravel() for x, first in [(axes, "X"), (bits, "0")]
    ]
    return state.Shadow.from_arrays(axes, bits), list(zip(*(x.astype(str) for x in columns), strict=True))


@pytest.mark.parametrize("rows", [60, 6000])  # the larger file goes through the kernels
@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("basis,outcome\n", "{0},{1}\n".format),
        ("", "{0},{1},1\n".format),
        ("Run 7\r\n\r\nCounts;Bitstring;Basis\r\n", lambda b, o: f"1;{o};{b.lower()}\r\n"),
        ('"basis", "outcome"\n', '"{0}", "{1}"\n'.format),
        ("basis,outcome\n", lambda b, o: f"{b},{int(o)}\n"),
        ("basis\toutcome\n", lambda b, o: f"{b}\t{int(o, 2):#x}\n"),
        ("basis,outcome,time\n", lambda b, o: f"{b},{o[:20]} {o[20:]},0.5\n"),
    ],
)
def test_every_spelling_of_a_file(rows, header, line):
    shadow, pairs = shots(rows)
    read = state.read_shadow(io.StringIO(header + "".join(line(*pair) for pair in pairs)))
    assert read.expect(ASKED) == shadow.expect(ASKED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("basis,outcome\nXZ,00\nXZZ,000\n", "line 3: the basis 'XZZ' has 3 letters"),
        ("basis,outcome\nXZ,00\nXQ,00\n", "line 3: the basis 'XQ'"),
        ("basis,outcome\n,00\n", "line 2: the basis ''"),
        ("basis,outcome\nXZZ,01\n", "line 2: the outcome '01' has 2 bits"),
        ("basis,outcome\nXZZ,1.01E+49\n", "spreadsheet"),
        ("basis,outcome,count\nXZ,00,-1\n", "line 2: the count"),
        ("basis,outcome,count\nXZ,00,0.5\n", "not whole"),
        ("basis,outcome,weight\nXZ,00,5\n", "ambiguous"),
        ("basis,outcome,count,exposure\nXZ,00,5,2\n", "exposures"),
        ("basis,00,01,10,11\nXZ,1,2,3,4\n", "a row for each outcome"),
        ("setting,coincidences\nHH,5\n", "no outcomes"),
        ("basis,outcome\n", "no rows"),
        ("basis,outcome,count\nXZ,00,0\n", "no shots"),
        ("basis,outcome,count\nXX,0,98\nXX,1,2\nZZ,0,97\nZZ,1,3\n", "parities"),
        ("basis,outcome,counts (Hz)\nXZ,00,5\n", "numbers of shots"),
    ],
)
def test_bad_files(text, message):
    with pytest.raises(InputError, match=message):
        state.read_shadow(io.StringIO(text))


def test_a_fault_deep_in_a_large_file_has_its_line():
    lines = [f"{basis},{outcome}\n" for basis, outcome in shots(6000)[1]]
    lines[5900] = lines[5900][:-2] + "2\n"
    with pytest.raises(InputError, match="line 5902: the outcome"):
        state.read_shadow(io.StringIO("basis,outcome\n" + "".join(lines)))


@pytest.mark.parametrize(("name", "labels"), [("state", ["a", "b"]), ("delay", ["0", "2.5"])])
def test_labelled_shots_in_random_bases_are_kept_apart(name, labels):
    pairs = shots(200)[1]
    rows = [f"{labels[0]},{b},{o},1" for b, o in pairs[:100]]
    rows += [f"{labels[1]},{b},1{o[1:]},1" for b, o in pairs[100:]]
    text = "\n".join([f"{name},basis,outcome,count", *rows])
    with pytest.raises(InputError, match=f"--by {name}"):
        state.read_shadow(io.StringIO(text))
    shadows = state.read_shadows(io.StringIO(text), by=name)
    assert [shadows[label].expect("Z0").value for label in labels] == [1, -1]
    pooled = state.read_shadow(io.StringIO(text), pool=name)
    assert (pooled.shots, pooled.notes) == (200, (f"Pooled on request: {name}",))


def test_the_command(tmp_path):
    (data := tmp_path / "shots.csv").write_text("basis,outcome,count\nZX,01,90\nZX,11,10\n")
    (terms := tmp_path / "h.txt").write_text("2 Z1\n-0.5 X0\n")
    (readout := tmp_path / "m.json").write_text("[[[0.9, 0], [0.1, 1]], [[1, 0], [0, 1]]]")

    def run(*arguments):
        return CliRunner().invoke(
            app, ["state", "expect", *map(str, (data, *arguments))], catch_exceptions=False
        )

    def values(*arguments):
        return [each["value"] for each in json.loads(run(*arguments, "--json").stdout)["estimates"]]

    assert values("Z0", "ZX") == pytest.approx([0.8, -0.8])
    assert values("ZX", "--zero", "right", "--hamiltonian", terms) == pytest.approx([-0.8, 2.1])
    assert values("ZI", "--readout", readout) == pytest.approx([1])
    printed = run("Z0", "Y1").stdout
    assert "Qubit 0 is the leftmost" in printed
    assert "no shot measured Y1" in printed


def test_the_command_refuses_a_bad_observable_from_a_pipe():
    command = [sys.executable, "-m", "ketlearn", "state", "expect", "-", "Z5"]
    done = subprocess.run(command, input="basis,outcome\nZX,01\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("Error: There is no qubit 5")
