import json
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from ketlearn import InputError, state
from ketlearn.cli.main import app
from tests.oracles import dense, tracking

HEADER = "basis,00,01,10,11\n"


@pytest.fixture(scope="module")
def lines():
    rng = np.random.default_rng(0)
    bell = tracking.path(rng, 2, "ghz", "still", 1)[0]
    ket = np.kron(*[np.linalg.eigh(sum(dense.PAULI[axis] for axis in "XYZ"))[1][:, -1]] * 2)
    states = np.array([bell, np.outer(ket, ket.conj())]).repeat(60, 0)  # a jump that every basis shows
    bases, table = tracking.measure(rng, states, 100)
    words = dense.words("XYZ", 2)
    return [",".join([words[b], *map(str, counts)]) + "\n" for b, counts in zip(bases, table, strict=True)]


@pytest.fixture
def counts(tmp_path, lines):
    (tmp_path / "counts.csv").write_text(HEADER + "".join(lines))
    return tmp_path / "counts.csv"


def track(*arguments, **options):
    return CliRunner().invoke(
        app, ["state", "track", *map(str, arguments)], catch_exceptions=False, **options
    )


def summary(*arguments, **options):
    return json.loads(track(*arguments, "--json", **options).stdout.splitlines()[-1])


def start(*arguments):
    command = [sys.executable, "-m", "ketlearn", "state", "track", "-", "--json", *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, text=True, **pipes)


def send(process, text):
    """Write to the open pipe, and wait for the report that it must bring."""
    process.stdin.write(text)
    process.stdin.flush()
    return json.loads(process.stdout.readline())


def test_the_table_shows_the_fidelity_and_the_alarm(counts):
    text = track(counts, "--target", "bell", "--every", 20).stdout.splitlines()
    assert text[0].split() == ["updates", "counts", "fidelity", "95%", "band", "purity"]
    assert float(text[3].split()[2]) == pytest.approx(0.985, abs=0.02)
    assert [line.split()[0] for line in text if "ALARM" in line] == ["80"]
    assert any("1 alarm, the last at update 61" in line for line in text)


@pytest.mark.parametrize("method", ["auto", "rftl"])
def test_json_lines_end_in_a_summary_of_the_saved_tracker(counts, tmp_path, method):
    arguments = "--target", "bell", "--method", method, "--every", 50, "--json", "-o", tmp_path / "out.npz"
    *reports, last = map(json.loads, track(counts, *arguments).stdout.splitlines())
    assert [report["shots"] for report in reports] == [5000, 10000, 12000]
    assert last["fidelity"] == reports[-1]["fidelity"]
    assert last["intervals"] == reports[-1]["intervals"]
    assert ("fidelity" in last["intervals"]) == (method == "auto")
    assert np.trace(last["rho"]["real"]) == pytest.approx(1)
    assert (tmp_path / "out.npz").is_file()


@pytest.mark.parametrize(
    ("name", "options", "fidelity"),
    [
        ("james2001/counts.csv", ["--target=bell", "--circular=-i"], 0.9597),
        ("spdc_36_csv/counts.csv", ["--target=bell"], 0.9959),
        ("kwiat_two_detector/bell_psi_data.txt", ["--target=psi+"], 0.7971),
    ],
)
def test_real_files_end_near_their_batch_fit(real_data, name, options, fidelity):
    last = summary(real_data / name, *options)
    assert last["fidelity"] == pytest.approx(fidelity, abs=0.01)
    assert last["intervals"]["fidelity"][0] < fidelity < last["intervals"]["fidelity"][1]


def test_real_ions_end_near_their_batch_fit(real_data):
    assert summary(real_data / "ions_3q_h5/a1.csv")["purity"] == pytest.approx(0.8805, abs=0.03)


def test_the_real_sweep_raises_an_alarm_every_few_degrees(real_data):
    last = summary(real_data / "photon_sweep_json/sweep.csv")
    assert np.degrees(np.arccos(np.trace(np.array(last["rho"]["real"])[:2, :2]) ** 0.5)) == pytest.approx(
        88.1, abs=1
    )
    assert 4 <= last["alarms"] <= 17


def test_the_early_jump_raises_its_alarm_in_the_third_sweep(real_data):
    last = summary(real_data.parents[1] / "cases/early_jump.csv", "--target=bell")
    assert (last["alarms"], last["last_alarm"]) == (1, 19)
    assert last["fidelity"] == pytest.approx(0.66, abs=0.01)


def test_a_half_written_line_is_held_back_until_the_log_has_grown(real_data, tmp_path):
    options = "--target=bell", "--checkpoint", tmp_path / "run.npz"
    cut, full = (
        summary(real_data.parents[1] / f"cases/log_{name}.csv", *options) for name in ("cut", "full")
    )
    assert [(run["updates"], run["alarms"]) for run in (cut, full)] == [(89, 0), (180, 0)]
    assert cut["fidelity"] == pytest.approx(0.963, abs=0.005)
    assert ["held back" in " ".join(run["notes"]) for run in (cut, full)] == [True, False]


def test_a_checkpoint_in_use_is_refused_and_loses_nothing(counts, lines, tmp_path):
    options = "--checkpoint", tmp_path / "run.npz", "--new-rows"
    with start("--every", 35, *options) as process:
        send(process, HEADER + "".join(lines[:35]))
        with pytest.raises(InputError, match="Another run is using"):
            track(counts, *options)
        process.communicate("".join(lines[35:40]), 60)
    assert summary(counts, *options)["updates"] == 40 + len(lines)


def test_outputs_never_replace_the_counts(counts):
    with pytest.raises(InputError, match="would be lost"):
        track(counts, "-o", counts)
    with pytest.raises(InputError, match="folder that exists"):
        track(counts, "--checkpoint", counts / "run.npz")


def limit_files(process):
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, 1000))  # to a writer, this is a full disk


FAULTS = {
    "kill": (lambda process: process.kill(), -signal.SIGKILL),
    "ctrl-c": (lambda process: process.send_signal(signal.SIGINT), 130),
    "terminate": (lambda process: process.terminate(), 143),
    "closed pipe": (lambda process: process.stdout.close(), 141),
    "full disk": (limit_files, 2),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_leaves_a_checkpoint_that_resumes_to_the_same_result(counts, lines, tmp_path, name):
    if name == "full disk" and not hasattr(resource, "prlimit"):
        pytest.skip("Only Linux limits another process.")
    (fault, status), path, whole = FAULTS[name], tmp_path / "run.npz", summary(counts)
    with start("--every", 35, "--checkpoint", path, "-o", tmp_path / "out.npz") as process:
        assert send(process, HEADER + "".join(lines[:35]))["updates"] == 35
        fault(process)
        if name in ("closed pipe", "full disk"):
            process.stdin.write("".join(lines[35:70]))
            process.stdin.flush()
        assert process.wait(60) == status
        said = [line for line in process.stderr if not line.startswith("Compiling")]
        assert [line[:19] for line in said] == ["Error: Cannot write"] * (name == "full disk")
        if name in ("ctrl-c", "terminate"):
            assert json.loads(process.stdout.read())["shots"] == 3500
    left = {"counts.csv", "run.npz"} | ({"out.npz"} if name in ("ctrl-c", "terminate") else set())
    assert {file.name for file in tmp_path.iterdir()} == left
    saved, rest = path.read_bytes(), lines[70 if name == "closed pipe" else 35 :]
    assert summary("-", "--checkpoint", path, input=HEADER + "".join(rest)) == whole
    path.write_bytes(saved)
    assert summary(counts, "--checkpoint", path) == whole


def test_a_probability_column_needs_its_shots():
    with pytest.raises(InputError, match="shots column"):
        track("-", input="basis,outcome,probability\nZ,0,70\nZ,1,30\n")
    assert summary("-", input="basis,outcome,probability,shots\nZ,0,.7,50\nZ,1,.3,50\n")["shots"] == 50


@pytest.mark.parametrize("piped", [False, True])
def test_each_label_is_tracked_as_if_it_were_alone(tmp_path, lines, piped):
    parts = {"left": lines, "a/b": lines[:60] * 2}
    turns = [f"{label},{own[row]}" for row in range(120) for label, own in parts.items()]
    (tmp_path / "both.csv").write_text(text := "device," + HEADER + "".join(turns))
    source = "-" if piped else tmp_path / "both.csv"
    outputs = "-o", tmp_path / "{label}.npz", "--report", tmp_path / "{label}.html"
    found = track(source, "--by=device", "--json", "--every=7", "--target=bell", *outputs, input=text)
    found = [json.loads(line) for line in found.stdout.splitlines()]
    for (label, own), stem, alarms in zip(parts.items(), ["left", "a_b"], [1, 0], strict=True):
        alone = track("-", "--json", "--every=7", "--target=bell", input=HEADER + "".join(own))
        alone = [json.loads(line) | {"label": label} for line in alone.stdout.splitlines()]
        alone[-1]["saved_as"] = stem
        assert [line for line in found if line["label"] == label] == alone
        assert state.load(tmp_path / f"{stem}.npz").alarms == alone[-1]["alarms"] == alarms
        assert stem in (tmp_path / f"{stem}.html").read_text()


def test_labels_are_parted_or_pooled_only_on_request(tmp_path, lines):
    turns = [f"{'left' if row < 60 else 'right'},{line}" for row, line in enumerate(lines)]
    (both := tmp_path / "both.csv").write_text("device," + HEADER + "".join(turns))
    with pytest.raises(InputError, match="--by device"):
        track(both)
    assert "Pooled on request: device" in track(both, "--pool=device").stdout
    assert "== right" in track(both, "--by=device").stdout
    with pytest.raises(InputError, match="an output of its own"):
        track(both, "--by=device", "-o", tmp_path / "one.npz")
    with pytest.raises(InputError, match="holds one tracker"):
        track(both, "--by=device", "--checkpoint", tmp_path / "one.npz")


@pytest.mark.parametrize("label", ["q1", "q", ""])
def test_a_label_that_was_cut_short_counts_for_no_other_state(label):
    sweep = "X,50,50,q1\nY,50,50,q1\nZ,99,1,q1\nX,50,50,q12\nY,50,50,q12\nZ,1,99,q12\n"
    found = track("-", "--by=device", "--json", input=f"basis,0,1,device\n{sweep * 3}Z,1,99,{label}")
    summaries = [line for line in map(json.loads, found.stdout.splitlines()) if "summary" in line]
    assert [(each["label"], each["updates"]) for each in summaries] == [("q1", 9), ("q12", 9)]
    assert "held back" in found.stdout


@pytest.mark.parametrize("backwards", [False, True])
def test_the_other_bit_order_is_named(backwards):
    counts = state.simulate("0R", 1000, noise=0.04, seed=0)
    rows = zip(counts.bases, counts.observed[:, [0, 2, 1, 3] if backwards else range(4)], strict=True)
    text = HEADER + "".join(f"{basis},{','.join(map(str, row))}\n" for basis, row in rows)
    assert ("--bits 0,1" in track("-", "--json", input=text).stdout) == backwards
