"""The tracker: its error, bands, alarms, suggestions, speed and memory.

python benchmarks/tracking.py [error] [bands] [alarms] [suggestions] [speed]
"""

import harness  # isort: skip

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from ketlearn import state
from ketlearn.state.read import read_rows
from tests.oracles import dense, tracking

# qubits, kind of state, shots an update, updates, radians travelled or jumps made, bases in a cycle
SETTINGS = [
    (1, "mixed", 1000, 400, 3, True),
    (1, "pure", 1, 2000, 3, False),
    (2, "mixed", 50, 600, 3, False),
    (2, "pure", 1000, 400, 2, True),
    (2, "noisy", 1, 3000, 2, False),
    (2, "ghz", 50, 600, 8, True),
    (2, "noisy", 10, 1000, 1, False),
    (3, "mixed", 200, 500, 2, True),
    (3, "pure", 10, 600, 2, False),
]
HALF_LIVES = [*2.0 ** np.arange(-1, 12), np.inf]


def error():
    """Mean trace distance over the whole run, over that of the best half-life in hindsight."""
    harness.header("Error / best half-life", *tracking.MOTIONS, "geometric mean")
    table = []
    for qubits, kind, shots, updates, travel, cycling in SETTINGS:
        table.append([])
        for motion in tracking.MOTIONS:
            ours, rivals = [], []
            for seed in range({1: 6, 2: 3, 3: 2}[qubits]):
                rng = np.random.default_rng([100, seed])
                states = tracking.path(rng, qubits, kind, motion, updates, travel)
                data, truth = tracking.measure(rng, states, shots, cycling), states[::7]
                ours.append(tracking.trace_distances(tracking.follow(state.Tracker(qubits), *data, 7), truth))
                rivals.append(
                    tracking.trace_distances(tracking.discounted_inversion(*data, HALF_LIVES, 7), truth)
                )
            table[-1].append(np.mean(ours) / np.mean(rivals, axis=(0, 2)).min())
        name = f"{qubits} qubits, {kind}, {updates} x {shots} shots"
        harness.row(name, *table[-1], np.exp(np.log(table[-1]).mean()))
    harness.row("geometric mean", *np.exp(np.log(table).mean(axis=0)), np.exp(np.log(table).mean()))


def bands():
    """How often the band holds the fidelity to the first state's leading ket, at ten times in each run."""
    harness.header("Coverage of the 95% band", *tracking.MOTIONS)
    for qubits, kind, shots, runs in (
        (1, "mixed", 100, 30),
        (2, "pure", 100, 30),
        (2, "noisy", 10, 30),
        (2, "ghz", 50, 30),
    ):
        covered = {motion: [] for motion in tracking.MOTIONS}
        for motion, hits in covered.items():
            for seed in range(runs):
                rng = np.random.default_rng([200, seed])
                states = tracking.path(rng, qubits, kind, motion, 200, 2)
                rows, tracker = tracking.as_rows(*tracking.measure(rng, states, shots)), state.Tracker(qubits)
                target = np.linalg.eigh(states[0])[1][:, -1]
                for update in range(19, 200, 20):
                    tracker.feed(rows[tracker.rows : (update + 1) << qubits])
                    band = tracker.fidelity(target)
                    hits.append(band.low - 1e-9 <= state.fidelity(states[update], target) <= band.high + 1e-9)
        harness.row(
            f"{qubits} qubits, {kind}, {shots} shots", *(f"{np.mean(h):.1%}" for h in covered.values())
        )


def alarms():
    """The still runs that raise any alarm, and the updates from a jump to its alarm."""
    stated, runs = (0.01, 0.2), 40
    harness.header("Still runs with an alarm", *(f"stated {rate:.0%}" for rate in stated))
    for qubits, kind, shots, updates in (
        (1, "mixed", 1, 5000),
        (2, "pure", 1000, 1000),
        (2, "ghz", 10, 1000),
    ):
        raised = dict.fromkeys(stated, 0)
        for seed in range(runs):
            rng = np.random.default_rng([300, seed])
            states = tracking.path(rng, qubits, kind, "still", 1).repeat(updates, 0)
            rows = tracking.as_rows(*tracking.measure(rng, states, shots))
            for rate in stated:
                raised[rate] += state.Tracker(qubits, false_alarm=rate).feed(rows)
        name = f"{qubits} qubits, {kind}, {updates} x {shots} shots"
        harness.row(name, *(f"{count} of {runs}" for count in raised.values()))

    harness.header("Jump in trace distance, 2 qubits x 50 shots", "median delay", "longest", "alarms a jump")
    for distance in (0.8, 0.3, 0.1, 0.05):
        delays, counts = [], []
        for seed in range(15):
            rng = np.random.default_rng([400, seed])
            before, other = (tracking.path(rng, 2, "noisy", "still", 1)[0] for _ in range(2))
            after = before + (other - before) * min(distance / state.trace_distance(before, other), 1)
            rows = tracking.as_rows(*tracking.measure(rng, np.array([before] * 500 + [after] * 1000), 50))
            reports = list(state.track(state.Tracker(2), [rows]))
            raised = [report.updates - 500 for report in reports if report.alarm and report.updates > 500]
            delays.append(min(raised, default=np.inf))
            counts.append(len(raised))
        harness.row(distance, f"{np.median(delays):g} updates", f"{max(delays):g}", np.mean(counts))


def suggestions():
    """Squared error falls as one over the shots, so its ratio is the share of the shots that is needed."""
    harness.header("Shots saved over random bases", "for the state", "for the fidelity")
    for qubits, kind, updates, runs in ((2, "noisy", 100, 30), (2, "ghz", 100, 30), (3, "ghz", 300, 6)):
        errors = {"random": [], "state": [], "fidelity": []}
        words = dense.words("XYZ", qubits)
        for seed in range(runs):
            rng = np.random.default_rng([500, seed])
            rho = tracking.path(rng, qubits, kind, "still", 1)[0]
            target, table = np.linalg.eigh(rho)[1][:, -1], dense.probabilities(rho, words)
            for aim, found in errors.items():
                tracker = state.Tracker(qubits)
                for update in range(updates):
                    chosen = aim != "random" and tracker.suggest(target if aim == "fidelity" else None)
                    basis = chosen or str(rng.choice(words))
                    tracker.update(basis, rng.multinomial(100, table[words.index(basis)]))
                    if update >= updates / 2 and update % 5 == 0:
                        miss = tracker.fidelity(target).value - state.fidelity(rho, target)
                        found.append([state.trace_distance(tracker.rho, rho), miss])
        random, for_state, for_fidelity = (np.square(found).mean(axis=0) for found in errors.values())
        saved = 1 - for_state[0] / random[0], 1 - for_fidelity[1] / random[1]
        harness.row(f"{qubits} qubits, {kind}, {updates} x 100 shots", *(f"{share:.0%}" for share in saved))


def write_shots(path, motion, shots):
    rng = np.random.default_rng(0)
    effects = dense.effects(dense.words("XYZ", 2))
    chances = np.einsum("boij,tji->tbo", effects, tracking.path(rng, 2, "ghz", motion, 2000, 1)).real / 9
    cells = np.concatenate([rng.choice(36, shots // 2000, p=p.ravel()) for p in chances])
    bases, outcomes = pl.Series(dense.words("XYZ", 2)), pl.Series(dense.words("01", 2))
    pl.DataFrame({"basis": bases.gather(cells >> 2), "outcome": outcomes.gather(cells & 3)}).write_csv(path)


def process_seconds(*arguments):
    """The least CPU time of a Python process, start-up and all."""
    times = []
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times)


def speed():
    """Ten million single shots with 1,000 reports beside Polars, the memory of a pipe, and one update."""
    command = "-m", "ketlearn", "state", "track", "--target=bell", "--every=10000"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shots.csv")
        harness.header("10 million shots", "Polars, s", "ketlearn, s", "ratio")
        for motion in ("still", "rotating"):
            write_shots(path, motion, 10**7)
            parse = f"import polars; polars.read_csv({str(path)!r}, infer_schema=False)"
            theirs, ours = process_seconds("-c", parse), process_seconds(*command, path)
            harness.row(f"{motion}, as commands", theirs, ours, ours / theirs)
            theirs = harness.seconds(lambda: pl.read_csv(path, infer_schema=False), 1)
            ours = harness.seconds(
                lambda: list(state.track(state.Tracker(2), read_rows(path), target="bell", every=10**4)), 3
            )
            harness.row(f"{motion}, inside Python", theirs, ours, ours / theirs)

        # A child's peak starts at its parent's, so the command is started, and measured, by a small one.
        measure = (
            "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL, check=True)"
        )
        measure += "; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 1024)"
        harness.header("Shots through a pipe", "peak memory, MB")
        heading, body = path.read_bytes()[: 14 + 6 * 10**6].split(b"\n", 1)
        for millions in (1, 10, 30):
            piped = [sys.executable, "-c", measure, sys.executable, *command, "-"]
            done = subprocess.run(
                piped, input=heading + b"\n" + body * millions, capture_output=True, check=True
            )
            harness.row(f"{millions} million", float(done.stdout))

    harness.header("Qubits", "ms an update of 100 shots", "ms to read rho")
    for qubits in range(1, 7):
        rng, tracker = np.random.default_rng(0), state.Tracker(qubits)
        data = [
            ("".join(rng.choice(list("XYZ"), qubits)), rng.multinomial(100, [0.5**qubits] * 2**qubits))
            for _ in range(300)
        ]
        update = harness.seconds(lambda: [tracker.update(*pair) for pair in data], 1e-9)  # noqa: B023
        read = harness.seconds(lambda: (tracker.update(*data[0]), tracker.rho), 0.2)  # noqa: B023
        harness.row(qubits, 1e3 * update / len(data), 1e3 * read)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (error, bands, alarms, suggestions, speed)}
    parser = argparse.ArgumentParser(description="Measure the tracker.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"no part is called {min(unknown)}. Give any of {', '.join(parts)}.")
    for name in chosen:
        began = time.monotonic()
        parts[name]()
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
