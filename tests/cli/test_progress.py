import io
import sys
import time

import pytest

from ketlearn.cli import progress as display
from ketlearn.core import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def _at_once(monkeypatch):
    monkeypatch.setattr(display, "_QUIET", 0)
    monkeypatch.setattr(display, "_REDRAW", 0.005)


def wait_for(stream, text):
    deadline = time.monotonic() + 10
    while text not in stream.getvalue() and time.monotonic() < deadline:
        time.sleep(0.005)
    assert text in stream.getvalue()


def test_a_terminal_shows_the_stages_of_the_library_and_is_left_clear(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    with display.Progress("Fitting") as shown:
        shown.residual(1234.0)
        wait_for(screen, "\rFitting: about 1,234 nats to go (")
        progress.stage("Refitting")
        progress.advance(1, 4)
        wait_for(screen, "\rRefitting: 25% (")
    assert screen.getvalue().endswith("  \r")
    assert capsys.readouterr().out == ""


def test_a_log_gets_nothing_unless_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    with display.Progress("Reading"):
        time.sleep(0.05)
    assert log.getvalue() == ""
    monkeypatch.setenv("KETLEARN_PROGRESS", "1")
    with display.Progress("Reading"):
        wait_for(log, " s)\n")
    assert log.getvalue().startswith("Reading (")


@pytest.mark.parametrize("optimiser", [False, True])
def test_the_time_left_follows_the_pace_after_a_slow_start(monkeypatch, optimiser):
    shown = display.Progress("Fitting")
    for step in range(41):  # of 100, at half a second each, after five seconds of setting up
        monkeypatch.setattr(time, "monotonic", lambda step=step: step / 2 + 5 * (step > 0))
        shown.converge(0.1 * 1.2 ** (100 - step), 0.1) if optimiser else shown.advance(step, 100)
    assert shown.line(25).endswith("(25 s, about 30 s left)")
    monkeypatch.setattr(time, "monotonic", lambda: 60)
    assert shown.line(60).endswith("(60 s)")  # an overdue guess is withdrawn
