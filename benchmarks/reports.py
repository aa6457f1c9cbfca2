"""Drawing: a density matrix beside Qiskit's picture of it, whole reports, and a long pipe's plot."""

from harness import KETLEARN, SEED, command, duration, header, race, races, row, say  # isort: skip

import io
import tempfile
from pathlib import Path

import matplotlib
from qiskit.visualization import plot_state_hinton

from ketlearn import report, state
from ketlearn.report.summary import summarise


def drawing(folder, qubits):
    fit = state.fit(state.simulate("ghz", 1000, qubits=qubits, noise=0.1, seed=SEED), "linear")
    summary, size = summarise(fit, "ghz"), f"{qubits} qubits"

    def png(draw):
        return lambda: draw(fit.rho).savefig(io.BytesIO(), dpi=100)

    rival = ("plot_state_hinton", png(plot_state_hinton)) if qubits <= 5 else ()
    race("`plot_matrix`, as PNG", size, png(report.plot_matrix), *rival, budget=1)
    for kind in ("png", "html"):
        race(
            f"Every plot, as {kind.upper()}",
            size,
            lambda k=kind: report.save(folder / f"a.{k}", summary, "ghz"),
            budget=1,
        )


def long_pipe(folder):
    header("Reports of `state track --plot`", "Time", "Peak MB")
    track = [KETLEARN, "state", "track", "-", "--target", "0", "--every", "1", "--plot", folder / "run.png"]
    for rounds in (1, 1_000, 10_000):
        counts = "basis,0,1\n" + rounds * "X,50,50\nY,50,50\nZ,95,5\n"
        took, peak = command(track, 1, input=counts.encode())
        if rounds > 1:  # the first run compiles
            row(f"{3 * rounds:,}", duration(took), round(peak))


if __name__ == "__main__":
    matplotlib.use("agg")
    with tempfile.TemporaryDirectory() as name:
        report.save([Path(name, "a.png"), Path(name, "a.html")], [1, 0])  # so that no import is timed
        say("## Plots and reports")
        say("Nearly all of the time is Matplotlib's. No peer draws a whole report.")
        races()
        for qubits in (5,):
            drawing(Path(name), qubits)
        long_pipe(Path(name))
