"""What drawing costs beside importing Matplotlib, and the memory of a tracker's plot on a long pipe."""

import subprocess
import sys
import tempfile
from pathlib import Path

import harness

from ketlearn import report, state
from ketlearn.report.summary import summarise

IMPORT = """
import time, numpy
start = time.process_time()
import matplotlib.figure, matplotlib.backends.backend_agg
print(time.process_time() - start)
"""


def drawing(folder):
    base = min(float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(3))
    kinds = ("png", "svg", "pdf", "html")
    report.save([folder / f"a.{kind}" for kind in kinds], [1, 0])  # so that no import is timed
    print(f"Importing Matplotlib takes {base:.2f} s. Writing a fit with its target, as a multiple of that:")
    harness.header("qubits", *kinds)
    for qubits in (1, 2, 4, 6, 8):
        fit = state.fit(state.simulate("ghz", 1000, qubits=qubits, noise=0.1, seed=0), "linear")
        summary = summarise(fit, "ghz")
        summary.statements()
        times = [
            harness.seconds(lambda k=kind, s=summary: report.save(folder / f"a.{k}", s, "ghz"), budget=1)
            for kind in kinds
        ]
        harness.row(qubits, *(time / base for time in times))


def memory(folder):
    harness.header("reports on a pipe", "peak MB with --plot")
    command = [sys.executable, "-m", "ketlearn", "state", "track", "-", "--target", "0", "--every", "1"]
    for index, rounds in enumerate((1, 2_000, 12_000)):
        (path := folder / "run.csv").write_text("basis,0,1\n" + rounds * "X,50,50\nY,50,50\nZ,95,5\n")
        with path.open() as counts:
            peak = harness.peak_megabytes([*command, "--plot", folder / "run.png"], stdin=counts)
        if index:  # the first run compiles
            harness.row(f"{3 * rounds:,}", peak)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        memory(Path(name))  # first, since a child's peak starts at its parent's size
        print()
        drawing(Path(name))
