"""The whole tasks that users wait for, beside version 0.1.0 on the same files.

python benchmarks/waiting.py [fits] [tracker] [first]
"""

import harness  # isort: skip

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import command, duration, header, release, row, say

from ketlearn import state
from ketlearn.state.writing import csv_text
from tests.oracles import kinds, tracking

STATE = [sys.executable, "-m", "ketlearn", "state"]
rng = np.random.default_rng(harness.SEED)


def written(counts):
    Path("counts.csv").write_text("".join(csv_text(counts)))
    return "counts.csv"


def versus(name, ours, theirs):
    row(name, duration(ours[0]), round(ours[1]), duration(theirs[0]), round(theirs[1]), theirs[0] / ours[0])


def fit_by(env, counts):
    """Return the seconds and megabytes of the default command, on 1,000 shots a basis."""
    fit = [*STATE, "fit", written(counts), "--target=ghz"]
    return command(fit, 1, env=env, stderr=subprocess.DEVNULL)


def few_bases(qubits, count):
    bases = sorted({"".join(letters) for letters in rng.choice(list("XYZ"), (count, qubits))})
    return state.simulate(kinds.KINDS["10% white noise"](qubits, rng), bases=bases, seed=rng)


def fits():
    say("""`state fit --target`, which reads a CSV file, fits it, gives fidelity and purity with intervals,
    and tests the fit. There are 1,000 shots a basis, and a random state has 10% white noise.""")
    for counts in state.simulate("ghz", qubits=7, noise=0.1, seed=rng), few_bases(9, 2), few_bases(9, 100):
        for env in None, release():  # which compile
            fit_by(env, counts)
    header("Counts", "Time", "Peak MB", "0.1.0", "Its MB", "Times as fast")
    for qubits in 8, 9:
        for name, kind in ("noisy GHZ", "noisy GHZ"), ("a random state", "10% white noise"):
            counts = state.simulate(kinds.KINDS[kind](qubits, rng), seed=rng)
            versus(f"{qubits} qubits, {name}", fit_by(None, counts), fit_by(release(), counts))
    counts = few_bases(10, 400)
    versus("10 qubits, 400 random bases", fit_by(None, counts), fit_by(release(), counts))
    ours, theirs = fit_by(None, few_bases(12, 2)), fit_by(release(), few_bases(10, 2))
    versus("Two random bases: 12 qubits, but 10 for 0.1.0", ours, theirs)


def tracker():
    say("""The tracker's `update` and then `rho`, with 100 shots an update, on a state that is still, rotates,
    walks or jumps. The error is the mean trace distance to the truth.""")
    header("Qubits", "Updates", "Time of one", "0.1.0", "Times as fast", "Error over 0.1.0's")
    script = [sys.executable, Path(__file__).with_name("updating.py"), "runs.npz", "results.npz"]
    for qubits, updates, repeats in (2, 600, 4), (3, 600, 3), (4, 600, 1), (6, 100, 1):
        paths = np.array(
            [tracking.path(rng, qubits, "noisy", how, updates, 1) for how in repeats * list(tracking.MOTIONS)]
        )
        bases, tables = zip(*(tracking.measure(rng, path, 100) for path in paths), strict=True)
        np.savez("runs.npz", bases=bases, tables=tables)
        found = []
        for env in None, release():
            subprocess.run(script, env=env, check=True)
            with np.load("results.npz") as results:
                errors = np.abs(np.linalg.eigvalsh(results["states"] - paths[:, 4::5])).sum(axis=-1)
                found.append((results["seconds"].mean() / updates, errors.mean()))
        (ours, error), (theirs, their_error) = found
        row(qubits, updates, duration(ours), duration(theirs), theirs / ours, error / their_error)


def first():
    say("The first `state track` after installing, which compiles its kernels.")
    header("Counts", "Time", "Peak MB", "0.1.0", "Its MB", "Times as fast")
    for qubits in 2, 3:
        track = [*STATE, "track", written(state.simulate("ghz", qubits=qubits, seed=rng)), "--target=ghz"]
        times = [
            command(
                track, 1, env=env | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=".")}, stderr=subprocess.DEVNULL
            )
            for env in (os.environ, release())
        ]
        versus(f"{qubits} qubits", *times)


if __name__ == "__main__":
    say("## Whole tasks")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in (fits, tracker, first):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()
