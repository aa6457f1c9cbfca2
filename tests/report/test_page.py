import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.image import imread

from ketlearn import report, state
from tests.oracles import browser

MARKUP = "</title><script>document.title='ran'</script><img src=x>{{ 7 * 7 }}\"'&amp;"


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.warnings, self.text, self._warning = [], [], [], "", False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if ("role", "alert") in attributes:
            self._warning = True
            self.warnings.append("")

    def handle_endtag(self, tag):
        self._warning &= tag != "p"

    def handle_data(self, data):
        self.text += data
        if self._warning:
            self.warnings[-1] += data


@pytest.fixture
def browse(tmp_path):
    """Open a page in headless Chromium, and return its document, its pixels and the browser's log."""
    chromium = browser.chromium(tmp_path / "profile")

    def run(path):
        flags = ["dump-dom", "enable-logging=stderr", "window-size=1000,2200"]
        flags += [f"screenshot={tmp_path / 'screen.png'}"]
        command = [*chromium, *(f"--{flag}" for flag in flags), path.as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120)
        return Document(done.stdout), (255 * imread(tmp_path / "screen.png")[..., :3]).round(), done.stderr

    return run


def rows_with(pixels, colour):
    return np.flatnonzero((pixels == list(bytes.fromhex(colour))).all(axis=2).sum(axis=1) > 30)


def test_the_page_in_a_browser(james, tmp_path, browse):
    report.save(path := tmp_path / "state.html", james, "bell", title=MARKUP, name=MARKUP)
    document, pixels, log = browse(path)
    assert "CONSOLE" not in log  # where a request that the page's policy refused would show
    assert "script" not in document.tags
    assert document.tags.count("img") == 2
    assert all(link.startswith("data:") for link in document.links)
    assert document.text.count(MARKUP) == 3
    assert "REJECTED" in document.warnings[0]
    # The warning is on the first screen. Below it the pictures were decoded: the matrix, then the spectrum.
    warning, matrix, spectrum = (rows_with(pixels, colour) for colour in ("fdecea", "053061", "2166ac"))
    assert warning[0] < warning[-1] < 400
    assert warning[-1] < matrix[0] < spectrum[-1]


def test_the_figures_come_before_the_pictures(sound):
    html = report.page(sound, "0+i", expect=["ZY"])
    head = Document(html[: html.index("<img")])
    for estimate in (sound.fidelity("0+i"), sound.purity, sound.concurrence, sound.expect("ZY")):
        assert str(estimate) in " ".join(head.text.split())
    assert "explains the counts" in head.text
    assert head.warnings == []


def test_unmeasured_directions_are_a_warning():
    fit, tracker = state.fit(state.Counts.from_dict({"Z": [70, 30]})), state.Tracker(1)
    tracker.update("Z", [700, 300])
    for result in (fit, tracker):
        (warning,) = Document(report.page(result)).warnings
        assert warning.startswith("Not measured: X Y.")


def test_probabilities_claim_no_error_bars():
    fit = state.fit(state.Counts.from_table(["X", "Y", "Z"], [[0.5, 0.5], [0.5, 0.5], [0.9, 0.1]]))
    text = Document(report.page(fit)).text
    assert "These are probabilities" in text
    assert not any(word in text for word in ("95%", "σ", "nan"))


def test_a_real_file_of_kets_names_its_worst_setting(real_data):
    fit = state.fit(state.read_counts(real_data / "kwiat_two_detector" / "bell_psi_data.txt"), "mle")
    assert "#7 VD 944" in " ".join(Document(report.page(fit)).text.split())
