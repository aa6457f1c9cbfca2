import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from ketlearn import InputError, state
from ketlearn.cli.main import app
from tests.oracles import browser, dense, watching

HEADER = "time,basis,00,01,10,11\n"


def moment(update):
    return str(np.datetime64("2027-01-02T23:59:00") + update)


@pytest.fixture(scope="module")
def lines():
    """A Bell state whose phase jumps after 45 of 90 bases."""
    bell = watching.noisy(state.named_state("bell"))
    rows = watching.run(np.random.default_rng(0), [bell, watching.turned(bell, 1, "Z", 0.8)], [45, 45], 1000)
    words, table = dense.words("XYZ", 2), rows.count.astype(int).reshape(-1, 4).tolist()
    return [f"{moment(k + 1)},{words[k % 9]},{str(row)[1:-1]}\n" for k, row in enumerate(table)]


def track(*arguments):
    return CliRunner().invoke(app, ["state", "track", *map(str, arguments)], catch_exceptions=False).stdout


@contextmanager
def following(log, *options):
    command = [sys.executable, "-m", "ketlearn", "state", "track", log, "--follow", "--json", *options]
    with subprocess.Popen(
        [*command, "--target=bell", "--below=0.9"], text=True, stdout=subprocess.PIPE
    ) as run:
        try:
            yield run
        finally:
            run.kill()


def reports_until(run, updates):
    reports = []
    while not reports or reports[-1]["updates"] < updates:
        reports.append(json.loads(run.stdout.readline()))
    return reports


def append(log, text):
    with log.open("a") as file:
        file.write(text)


def test_the_summary_says_when_and_what(tmp_path, lines):
    (log := tmp_path / "log.csv").write_text(HEADER + "".join(lines))
    text = " ".join(track(log, "--target=bell", "--below=0.9").split())
    assert f"ALARM at {moment(46)}: the state has moved" in text
    angle = re.search(f"What moved At {moment(46)}, qubit 0 or 1 turned (.*?) rad about Z", text)[1]
    assert float(angle) == pytest.approx(0.8, abs=0.05)
    assert "is below 0.9" in text
    assert "17989" not in text  # seconds since 1970


def test_a_rotated_log_with_half_lines_ends_as_the_whole_file_does(tmp_path, lines):
    log, saved, whole = (tmp_path / name for name in ("log.csv", "run.npz", "whole.csv"))
    log.write_text(HEADER + "".join(lines[:20]) + lines[20][:-2])
    with following(log, "--checkpoint", saved, "--every=20") as run:
        reports = reports_until(run, 20)
        append(log, lines[20][-2:] + "".join(lines[21:40]))
        log.rename(tmp_path / "log.1")
        log.write_text(HEADER + "".join(lines[40:80]) + lines[80][:-2])
        reports += reports_until(run, 80)
        run.send_signal(signal.SIGINT)
        last = json.loads(run.stdout.readlines()[-1])
        assert (run.wait(), last["updates"], last["when"]) == (130, 80, moment(80))
    alarms = [(each["updates"], each["messages"][0]["when"]) for each in reports if each["alarm"]]
    assert alarms[0] == (46, moment(46))  # at once, and not with the next of every 20
    append(log, lines[80][-2:] + "".join(lines[81:]))
    whole.write_text(HEADER + "".join(lines))
    resumed, straight = (
        track(*each, "--json").splitlines()[-1] for each in ([log, "--checkpoint", saved], [whole])
    )
    assert resumed == straight


def test_an_open_browser_keeps_up_and_warns_after_a_kill(tmp_path, lines):
    log, page = tmp_path / "log.csv", tmp_path / "live.html"
    with following(log, "--report", page) as run:
        browser.until(page.exists)
        with browser.opened(page) as call:
            browser.until(lambda: "Waiting for the first counts" in browser.shown(call))
            log.write_text(HEADER + "".join(lines))
            text = browser.until(lambda: "after 90 updates" in (text := browser.shown(call)) and text)
            assert text.startswith("Live.")
            assert "rad about Z" in text
            run.kill()
            run.wait()
            call("Page.enable")
            call("Page.addScriptToEvaluateOnNewDocument", source="Date.now = () => +new Date() + 3600e3")
            call("Page.reload")
            text = browser.until(
                lambda: (
                    (text := browser.shown(call)).startswith("The watch has stopped.")
                    and "Made by" in text
                    and text
                )
            )
            assert "after 90 updates" in text
            on_top = "scrollTo(0, 500), document.elementFromPoint(innerWidth / 2, 20).closest('p').id"
            assert call("Runtime.evaluate", expression=on_top)["result"]["value"] == "stale"


def test_a_bad_line_ends_the_watch_and_the_page_says_why(tmp_path, lines):
    (log := tmp_path / "log.csv").write_text(HEADER + "".join(lines[:20]) + lines[20][:25] + lines[21])
    with pytest.raises(InputError, match="line 22"):
        track(log, "--follow", "--report", page := tmp_path / "live.html")
    assert "line 22" in page.read_text()
    assert "refresh" not in page.read_text()


@pytest.mark.parametrize("options", [["--below=0.9"], ["--below=90", "--target=bell"]])
def test_a_bad_threshold_is_refused_before_the_log_is_waited_for(tmp_path, options):
    with pytest.raises(InputError, match="below"):
        track(tmp_path / "log.csv", "--follow", *options)


def test_a_large_device_is_followed_by_its_pairs(tmp_path, rng):
    chain, text = watching.chain(rng, 8), "basis,outcome\n"
    for tensors in (chain, watching.chain_turned(chain, 5, "Y", 1.5)):
        rows = watching.chain_shots(rng, tensors, 2000)
        for axes, bits in zip(rows.basis + ord("X"), rows.outcome + ord("0"), strict=True):
            text += f"{bytes(axes).decode()},{bytes(bits).decode()}\n"
    (log := tmp_path / "shots.csv").write_text(text)
    printed = track(log, "--json", "--report", page := tmp_path / "pairs.html")
    alarm, cause, last = map(json.loads, printed.splitlines())
    assert (alarm["alarm"], cause["changes"][0][0]["axis"], last["moved"]) == (True, "Y", [5])
    assert "qubit 5 turned" in page.read_text()
    with pytest.raises(InputError, match="takes no --checkpoint"):
        track(log, "--checkpoint", tmp_path / "run.npz")
