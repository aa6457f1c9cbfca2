"""`--plot` and `--report` on each command."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from ketlearn import InputError, report
from ketlearn.cli.main import app


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False).stdout


def stream(rounds):
    """Return counts of a qubit that flips two thirds of the way through."""
    lines = (f"X,50,50\nY,50,50\nZ,{'95,5' if 3 * k < 2 * rounds else '5,95'}\n" for k in range(rounds))
    return "basis,0,1\n" + "".join(lines)


def test_fit_and_show_draw_the_same_and_print_as_ever(james_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = ["state", "fit", james_file, "--circular=-i", "--target", "bell", "--method", "mle", "--json"]
    assert run(*fit, "-o", "s.npz", "--plot", "fit.svg", "--report", "fit.html") == run(*fit)
    run("show", "s.npz", "--target", "bell", "--report", "show.html")
    fitted, shown = ((tmp_path / name).read_text("utf-8") for name in ("fit.html", "show.html"))
    assert "Fidelity to bell" in fitted
    assert fitted.replace("james2001.csv", "s.npz") == shown
    assert "Model REJECTED" in (tmp_path / "fit.svg").read_text("utf-8")


@pytest.mark.parametrize("command", [["state", "fit"], ["state", "track"], ["show"]])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--plot", "a.jpg"], r"\.png, \.svg or \.pdf"),
        (["--report", "a.png"], r"\.html or \.htm"),
        (["--plot", "nowhere/a.png"], "a folder that exists"),
        (["--report", "input.html"], "is an input"),
    ],
)
def test_outputs_are_checked_before_the_input_is_read(command, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input.html").write_text("no counts")
    with pytest.raises(InputError, match=message):
        run(*command, "input.html", *options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["no counts"]


def test_nothing_is_imported_unless_asked_for(james_file, tmp_path):
    script = """if True:
        import sys
        from ketlearn.cli.main import app
        fit = ["state", "fit", sys.argv[1], "--method", "linear"]
        app(fit, standalone_mode=False)
        assert not {"matplotlib", "jinja2"} & set(sys.modules)
        app([*fit, "--plot", "a.png"], standalone_mode=False)
        assert {"matplotlib", "matplotlib.pyplot", "jinja2"} & set(sys.modules) == {"matplotlib"}
    """
    subprocess.run([sys.executable, "-c", script, james_file], cwd=tmp_path, check=True, capture_output=True)


def test_tracking_is_sampled_finely_and_ends_the_same(tmp_path, monkeypatch):
    saved = {}
    monkeypatch.setattr(report, "save", lambda *_, **details: saved.update(details))
    (path := tmp_path / "run.csv").write_text(stream(600))
    track = ["state", "track", path, "--target", "0", "--json"]
    *reports, summary = map(json.loads, run(*track, "--plot", tmp_path / "run.png").splitlines())
    assert summary == json.loads(run(*track).splitlines()[-1])
    updates = [kept.updates for kept in saved["history"]]
    assert updates == sorted(updates)
    assert max(np.diff(updates)) < updates[-1] / 100
    alarms = [line["updates"] for line in reports if line["alarm"]]
    assert [kept.updates for kept in saved["history"] if kept.alarm] == alarms != []


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("reader_gone", [False, True])
def test_the_files_are_written_after_ctrl_c(tmp_path, reader_gone):
    command = [sys.executable, "-m", "ketlearn", "state", "track", "-", "--target", "0", "--every", "1"]
    command += ["--plot", "run.svg", "--report", "run.html"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdin.write(stream(30))
        process.stdin.flush()
        assert any("ALARM" in line for line in process.stdout)
        if reader_gone:  # as when Ctrl-C also ends a `| tee`
            process.stdout.close()
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == (141 if reader_gone else 130)
    assert "Fidelity to 0" in (tmp_path / "run.svg").read_text("utf-8")
    page = (tmp_path / "run.html").read_text("utf-8")
    assert all(part in page for part in ("Standard input", "Over time", "The state has moved"))
