"""The speed and memory of batch fits, beside plain NumPy and qiskit-experiments (with cvxpy installed).

python benchmarks/fitting.py [mle] [qiskit] [memory] [command]
"""

import signal
import sys
import tempfile
import time
import warnings
from pathlib import Path

import harness
import numpy as np

from ketlearn import state
from tests.oracles import kinds

SPECTRA = ["pure", "10% white noise", "rank 3", "power law", "Ginibre", "noisy GHZ"]
baselines = harness.peer("numpy_baselines")


def draw(kind, qubits):
    rng = np.random.default_rng(qubits)
    return baselines.bases(qubits), state.simulate(kinds.KINDS[kind](qubits, rng), seed=rng).observed


def ours(bases, table, method):
    """The time from a bare table to the state."""
    return harness.seconds(lambda: state.fit(state.Counts.from_table(bases, table), method))


def baseline_ratio(table, ours):
    """On 8 qubits the baseline's line search can stall for a quarter of an hour, so it is cut off."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(int(30 * ours) + 5)
    try:
        return harness.seconds(lambda: baselines.mle(table)) / ours
    except KeyboardInterrupt:
        return "over 30"
    finally:
        signal.alarm(0)


def mle():
    harness.header("Qubits", "mle, median ms", *SPECTRA)
    for qubits in range(2, 9):
        times, ratios = [], []
        for kind in SPECTRA:
            bases, table = draw(kind, qubits)
            times.append(ours(bases, table, "mle"))
            ratios.append(baseline_ratio(table, times[-1]))
        harness.row(qubits, float(np.median(times)) * 1e3, *ratios)


def qiskit():
    peer = harness.peer("tomography")
    warnings.simplefilter("ignore")
    harness.header("Qubits", "Ours", "ms", "qiskit-experiments", "ms", "Ratio", "Ratio to NumPy")
    cases = [(n, "linear", "linear_inversion") for n in (2, 4, 6, 7)]
    for qubits, method, name in cases + [(n, "mle", "cvxpy_gaussian_lstsq") for n in (2, 4, 5)]:
        bases, table = draw("10% white noise", qubits)
        settings = np.array([["ZXY".index(letter) for letter in basis] for basis in bases])
        theirs, mine = (
            harness.seconds(peer.qiskit(name, settings, table.astype(int))),
            ours(bases, table, method),
        )
        plain = harness.seconds(lambda table=table, method=method: getattr(baselines, method)(table))
        harness.row(qubits, method, mine * 1e3, name, theirs * 1e3, theirs / mine, plain / mine)


def memory():
    harness.header("Qubits", "Method", "Peak MB, with the table", "Seconds, with start-up")
    script = (
        "import itertools, sys, numpy; from ketlearn import state; table = numpy.load(sys.argv[1]);"
        "bases = map(''.join, itertools.product('XYZ', repeat=table.shape[1].bit_length() - 1));"
        "state.fit(state.Counts.from_table(bases, table), sys.argv[2])"
    )
    with tempfile.TemporaryDirectory() as folder:
        for qubits, methods in [(9, ["mle", "auto"]), (10, ["linear"])]:
            path = Path(folder, "table.npy")
            np.save(path, draw("10% white noise", qubits)[1].astype(np.int64))
            for method in methods:
                start = time.perf_counter()
                peak = harness.peak_megabytes([sys.executable, "-c", script, path, method])
                harness.row(qubits, method, peak, time.perf_counter() - start)


def command():
    harness.header("Qubits", "`state fit` with intervals and test, seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        for qubits in (2, 5, 7, 8):
            path, prefix = Path(folder, "counts.csv"), [sys.executable, "-m", "ketlearn", "state"]
            harness.peak_megabytes(
                [*prefix, "simulate", "w", f"--qubits={qubits}", "--noise=0.1", "-o", path]
            )
            start = time.perf_counter()
            peak = harness.peak_megabytes([*prefix, "fit", path, "--target=w"])
            harness.row(qubits, time.perf_counter() - start, peak)


if __name__ == "__main__":
    state.fit(state.simulate("ghz", qubits=3, noise=0.1))
    for part in (mle, qiskit, memory, command):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
