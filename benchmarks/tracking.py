"""The tracker: its error, bands, alarms, speed and memory.

python benchmarks/tracking.py [error] [bands] [alarms] [jumps] [calls] [files]
"""

import harness  # isort: skip

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

import discounted
import numpy as np
import polars as pl
from harness import KETLEARN, SEED, header, race, races, row, say

from ketlearn import state
from ketlearn.state.read import read_rows
from tests.oracles import apparatus, dense, tracking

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


def generator(*key):
    return np.random.default_rng([SEED, *key])


def error():
    say("""Mean trace distance over a whole run, divided by that of discounted linear inversion at the best
    half-life in hindsight.""")
    header("Error / best half-life", *tracking.MOTIONS, "geometric mean")
    table = []
    for qubits, kind, shots, updates, travel, cycling in SETTINGS:
        table.append([])
        for motion in tracking.MOTIONS:
            ours, rivals = [], []
            for seed in range({1: 6, 2: 3, 3: 1}[qubits]):
                rng = generator(1, len(table), seed)
                states = tracking.path(rng, qubits, kind, motion, updates, travel)
                data, truth = tracking.measure(rng, states, shots, cycling), states[::7]
                ours.append(tracking.trace_distances(tracking.follow(state.Tracker(qubits), *data, 7), truth))
                rivals.append(
                    tracking.trace_distances(tracking.discounted_inversion(*data, HALF_LIVES, 7), truth)
                )
            table[-1].append(np.mean(ours) / np.mean(rivals, axis=(0, 2)).min())
        row(
            f"{qubits} qubits, {kind}, {updates} x {shots} shots",
            *table[-1],
            np.exp(np.log(table[-1]).mean()),
        )
    row("geometric mean", *np.exp(np.log(table).mean(axis=0)), np.exp(np.log(table).mean()))


def bands():
    say("""How often the 95% band holds the fidelity to the leading kets of a run's first, middle and last
    state, at ten times in each run. In brackets is the band's median width. A decay is towards the mixed
    state, a phase is that of one qubit, and a swing turns round four times. The looks of one run are not
    independent, so a row of few runs is rough.""")
    travels = {
        "still": 0,
        "rotating": 1,
        "phase": 0.6,
        "swinging": 2,
        "walk": 2,
        "decay": 3,
        "dephasing": 3,
        "jumps": 2,
    }
    header("Coverage", "runs", *travels)
    for qubits, kind, shots, updates, order, runs, noise in (
        (1, "mixed", 100, 200, "random", 30, {}),
        (2, "noisy", 10, 200, "random", 50, {}),
        (2, "ghz", 50, 200, "sweeps", 20, {}),
        (2, "noisy", 40000, 360, "photons", 15, {"flicker": 0.04}),
        (3, "noisy", 100, 300, "random", 10, {}),
        (5, "ghz", 200, 1800, "sweeps", 3, {}),
        (6, "ghz", 100, 4200, "sweeps", 2, {}),
    ):
        cells = []
        for motion, travel in travels.items():
            setting = qubits, kind, motion, shots, updates, travel
            found = [
                apparatus.band_trial(generator(2, shots, k), *setting, order=order, **noise)
                for k in range(runs)
            ]
            held, widths, _ = np.concatenate(found).T
            cells.append(f"{held.mean():.0%} ({np.median(widths):.3f})")
        taken = {"random": "shots", "sweeps": "shots, in order", "photons": "pairs, 4% flicker"}[order]
        row(f"{qubits} qubits, {kind}, {updates} x {shots} {taken}", runs, *cells)


def restless(key, runs, hows=apparatus.JUMPS):
    """Yield a generator, a kind of state and of jump, and a clock and an order of the bases, for each run."""
    for run, kinds in zip(range(runs), itertools.cycle(itertools.product(apparatus.STATES, hows))):
        rng = generator(key, run)
        yield rng, *kinds, {"clock": rng.choice(apparatus.CLOCKS), "shuffled": rng.random() < 0.5}


def jumps():
    say("""Jumps of 0.2 in trace distance that raise an alarm within three sweeps, at 1,000 shots or pairs a
    basis. The states are pure, mixed and stabiliser states. A third of the jumps change only what single
    bases measure, which is hardest to see. Bases come in order or shuffled, with even, bursty or no
    times.""")
    flickering = {"photons": True, "flicker": 0.05}
    header("Jumps caught", "1 qubit", "2 qubits", "3 qubits")
    for name, settings in {
        "Shots, in the second sweep": {},
        "Shots, in the ninth": {"sweeps_before": 8},
        "Photons, in the second sweep": {"photons": True},
        "Photons, 5% flicker, in the second sweep": flickering,
        "Photons, 5% flicker, in the fifth": flickering | {"sweeps_before": 4},
    }.items():
        found = (
            [
                len(apparatus.jump_trial(rng, qubits, kind, how, **more, **settings)) > 0
                for rng, kind, how, more in restless(8, runs)
            ]
            for qubits, runs in ((1, 240), (2, 96), (3, 24))
        )
        row(name, *(f"{sum(caught)} of {len(caught)}" for caught in found))
    for first, gap in itertools.product(("wobble", "jump"), (0, 1)):
        found = (
            [
                apparatus.second_jump_trial(rng, qubits, kind, how, first=first, gap=gap, **more)
                for rng, kind, how, more in restless(9, runs, apparatus.JUMPS[:4])
            ]
            for qubits, runs in ((1, 96), (2, 48), (3, 16))
        )
        name = f"Shots, {'a sweep' if gap else 'straight'} after the alarm of a {first}"
        row(name, *(f"{sum(caught)} of {len(caught)}" for caught in found))


def alarms():
    say("The still runs that raise any alarm, and the updates from a jump to its alarm.")
    stated = 0.01, 0.2
    header("Still runs with an alarm", *(f"stated {rate:.0%}" for rate in stated))
    for name, qubits, shots, sweeps, runs, settings in (
        ("shot", 1, 1, 1500, 100, {"photons": False}),
        ("shots", 2, 1000, 100, 100, {"photons": False}),
        ("pairs, 2% flicker", 2, 40000, 20, 200, {"flicker": 0.02}),
        ("pairs, 5% flicker", 2, 1000, 20, 200, {"flicker": 0.05}),
        ("pairs, 5% flicker", 1, 40000, 20, 400, {"flicker": 0.05}),
        ("pairs, 1% flicker and a 20% swell", 2, 40000, 20, 100, {"flicker": 0.01, "drift": 0.2}),
    ):
        raised = (
            sum(
                apparatus.still_trial(rng, qubits, kind, shots, sweeps, false_alarm=rate, **more, **settings)
                for rng, kind, _, more in restless(3, runs, [None])
            )
            for rate in stated
        )
        row(f"{qubits} qubits, {sweeps} sweeps x {shots} {name}", *(f"{n} of {runs}" for n in raised))

    header("Jump in trace distance, 2 qubits x 50 shots", "median delay", "longest", "alarms a jump")
    for distance in (0.8, 0.3, 0.1, 0.05):
        delays, counts = [], []
        for seed in range(15):
            rng = generator(4, seed)
            before, other = (tracking.path(rng, 2, "noisy", "still", 1)[0] for _ in range(2))
            after = before + (other - before) * min(distance / state.trace_distance(before, other), 1)
            rows = tracking.as_rows(*tracking.measure(rng, np.array([before] * 500 + [after] * 1000), 50))
            reports = list(state.track(state.Tracker(2), [rows]))
            raised = [report.updates - 500 for report in reports if report.alarm and report.updates > 500]
            delays.append(min(raised, default=np.inf))
            counts.append(len(raised))
        row(distance, f"{np.median(delays):g} updates", f"{max(delays):g}", np.mean(counts))


def runner(make, qubits, data, every):
    """Return a function that gives a new tracker one update at a time, and reads its state after some."""

    def run():
        tracker, states = make(qubits), []
        for number, (basis, counts) in enumerate(data, 1):
            tracker.update(basis, counts)
            if number % every == 0:
                states.append(tracker.rho)
        return states

    return run


def calls():
    say("""Whole runs of single calls, with 100 shots an update, on a state that turns by one radian. The
    peers are in `benchmarks/discounted.py`: discounted linear inversion at a half-life of 64 updates, and a
    bank of those at eleven half-lives, mixed by their likelihood. Neither gives bands or alarms. The second
    table gives the mean trace distance to the truth in the same runs.""")
    races()
    makers = {
        "Tracker": state.Tracker,
        "NumPy bank": discounted.Bank,
        "NumPy, one half-life": discounted.Discounted,
    }
    errors = []
    for qubits, updates in ((2, 10000), (4, 100), (6, 60)):
        rng, size = generator(6, qubits), f"{qubits} qubits, {updates:,} updates"
        states = tracking.path(rng, qubits, "noisy", "rotating", updates, 1)
        bases, table = tracking.measure(rng, states, 100)
        data, tenth = (
            list(zip(np.array(dense.words("XYZ", qubits))[bases].tolist(), table, strict=True)),
            updates // 10,
        )
        found = [runner(make, qubits, data, tenth)() for make in makers.values()]
        errors.append(
            [size, *(tracking.trace_distances(f, states[tenth - 1 :: tenth]).mean() for f in found)]
        )
        for feature, every in {"`update`": updates, "`update`, `rho`": 1}.items():
            ours, theirs = (runner(makers[key], qubits, data, every) for key in ("Tracker", "NumPy bank"))
            race(feature, size, ours, "NumPy bank", theirs)
    header("Error", *makers)
    for cells in errors:
        row(*cells)


def write_shots(path, motion, shots):
    rng = generator(7)
    effects = dense.effects(dense.words("XYZ", 2))
    chances = np.einsum("boij,tji->tbo", effects, tracking.path(rng, 2, "ghz", motion, 2000, 1)).real / 9
    cells = np.concatenate([rng.choice(36, shots // 2000, p=p.ravel()) for p in chances])
    bases, outcomes = pl.Series(dense.words("XYZ", 2)), pl.Series(dense.words("01", 2))
    pl.DataFrame({"basis": bases.gather(cells >> 2), "outcome": outcomes.gather(cells & 3)}).write_csv(path)


def files():
    say("""Single shots on 2 qubits, with 1,000 reports of the fidelity and its band. Polars only parses the
    file, and the aim is to take at most five times as long: a last column of 0.2 or more.""")
    races()
    with tempfile.TemporaryDirectory() as folder:
        path, saved = Path(folder, "shots.csv"), Path(folder, "run.npz")
        track = [KETLEARN, "state", "track", "--target=bell", "--every=10000"]
        parse = harness.python(f"import polars; polars.read_csv({str(path)!r}, infer_schema=False)")

        def follow():
            return list(state.track(state.Tracker(2), read_rows(path), target="bell", every=10**4))

        write_shots(path, "rotating", 10**7)
        follow()
        size = "10 million shots, rotating"
        race("`track`", size, follow, "Polars", lambda: pl.read_csv(path, infer_schema=False), budget=1)
        race("`state track`", size, [*track, path], "Polars", parse, repeats=2)
        anew = ["sh", "-c", 'rm -f "$0"; exec "$@" --checkpoint "$0"', saved, *track, path]
        race("`state track --checkpoint`", size, anew, "Polars", parse, repeats=1)
        race("resuming at the end", size, [*track, path, "--checkpoint", saved], "Polars", parse, repeats=1)
        for times in (1, 10):
            feed = f'(cat "$0"; for _ in $(seq 2 {times}); do tail -n +2 "$0"; done) | "$@" -'
            piped = ["sh", "-c", feed, path, *track[:-1], f"--every={times * 10**4}"]
            race(
                "`state track`",
                f"{10 * times} million shots",
                piped,
                door="pipe",
                repeats=2 if times == 1 else 1,
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (error, bands, alarms, jumps, calls, files)}
    parser = argparse.ArgumentParser(description="Measure the tracker.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"no part is called {min(unknown)}. Give any of {', '.join(parts)}.")
    say("## Tracking")
    for name in chosen:
        began = time.process_time()
        parts[name]()
        print(f"{name} took {time.process_time() - began:.0f} s of CPU", file=sys.stderr)
