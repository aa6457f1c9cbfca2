"""The overnight watch: how often it names the right fault, its false alarms on a large device, and its cost.

python benchmarks/watching.py [naming] [pairs] [still] [logs]
"""

import os
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
from harness import header, row, say

from ketlearn import state
from ketlearn.state.records import Records
from tests.oracles import dense, watching

RUNS = int(os.environ.get("BENCH_RUNS", 40))
COLUMNS = "Had a cause", "Right, as likeliest", "Right, and alone", "Among those named", "RMS error"
rng = np.random.default_rng(harness.SEED)


def planted(qubits):
    """Return a qubit, an axis, and an angle of 0.3 to 1.5 rad either way."""
    return int(rng.integers(qubits)), "XYZ"[rng.integers(3)], rng.uniform(0.3, 1.5) * rng.choice([-1, 1])


def judge(messages, fault):
    """Return a run's entry for each of the `COLUMNS`."""
    causes = [each for each in messages if each.kind == "cause"]
    faults = [rivals for cause in causes for rivals in cause.changes]
    largest = max(faults, key=lambda rivals: abs(rivals[0].size), default=())
    named = [(change.kind, change.qubit, change.axis) for change in largest]
    truth = ("rotation", *fault[:2])
    right = named[:1] == [truth]
    error = abs(largest[0].size - fault[2]) if right else np.nan
    return bool(causes), right, set(named) == {truth}, truth in named, error


def cells(results):
    *hits, errors = np.array(results).T
    return *(f"{100 * np.mean(each):.0f}%" for each in hits), f"{np.sqrt(np.nanmean(errors**2)):.2g} rad"


def naming():
    say(f"""### Naming a rotation

    One qubit turns about X, Y or Z, by 0.3 to 1.5 rad either way, at a random place in the 11th of 20 sweeps.
    States have 3% white noise, and a basis has 1,000 shots unless the row says otherwise. Jitter turns every
    qubit anew in each sweep, about each axis. A Bell or GHZ state cannot show which qubit turned about Z, so
    the watch names all that fit. Jitter raises alarms of its own, so what is judged is the largest fault that
    was named after the turn. Each row has {RUNS} runs.""")
    header("State", "Apparatus", *COLUMNS)
    cases = [("random", n, "Still", {}) for n in (1, 2, 3)]
    cases += [("product", 3, "Still", {}), ("GHZ", 2, "Still", {}), ("GHZ", 3, "Still", {})]
    cases += [
        ("random", 2, "100 shots a basis", {"shots": 100}),
        ("random", 2, "Random bases, one shot each", {"shots": 1, "shuffle": True, "stretch": 300}),
        ("random", 2, "Projectors, 5% flicker", {"flicker": 0.05}),
        ("random", 2, "Readout error of 3%, uncorrected", {"flips": 0.03}),
        ("random", 2, "0.02 rad of jitter", {"jitter": 0.02}),
        ("random", 2, "0.05 rad of jitter", {"jitter": 0.05}),
        ("random", 3, "0.05 rad of jitter", {"jitter": 0.05}),
    ]
    for kind, qubits, apparatus, options in cases:
        results = [jump(kind, qubits, **options) for _ in range(RUNS)]
        row(f"{kind}, {qubits} qubits", apparatus, *cells(results))


def jump(kind, qubits, *, shots=1000, jitter=0, flips=0, stretch=1, **options):
    ket = {
        "random": lambda: watching.random_ket(rng, qubits),
        "product": lambda: watching.product_ket(rng, qubits),
        "GHZ": lambda: state.named_state("ghz", qubits),
    }[kind]()
    rho, sweep, fault = watching.noisy(ket), 3**qubits * stretch, planted(qubits)
    early = int(rng.integers(sweep))
    lengths = [sweep] * 10 + [early, sweep - early] + [sweep] * 9
    states = [rho] * 11 + [watching.turned(rho, *fault)] * 10
    states = [watching.misread(watching.shaken(rng, each, jitter), flips) for each in states]
    reports = state.track(state.Tracker(qubits), [watching.run(rng, states, lengths, shots, **options)])
    return judge([each for r in reports if r.updates > 10 * sweep + early for each in r.messages], fault)


def pairs():
    runs = max(RUNS // 2, 1)
    say(f"""### The pairs of a large device

    A random chain of 50 qubits with bond 2 and 1% readout error, in random bases. After 10,000 shots one
    qubit turns as above, and 20,000 more follow. Jitter is drawn anew every 1,000 shots. The delay is
    the median. Each row has {runs} runs.""")
    header("Shots a basis", "Jitter", *COLUMNS, "Delay")
    for shots, jitter in ((1, 0), (100, 0), (100, 0.05)):
        results, delays = [], []
        for _ in range(runs):
            chain, fault, watch = watching.chain(rng, 50), planted(50), state.PairWatch(50)
            chains = [chain] * 10 + [watching.chain_turned(chain, *fault)] * 20
            blocks = [
                watching.chain_shots(rng, shaken(each, jitter), 1000 // shots, shots) for each in chains
            ]
            said = [each for each in watch.track([Records.join(blocks)]) if each.update * shots > 10_000]
            results.append(judge(said, fault))
            delays.append(said[0].update * shots - 10_000 if said else np.inf)
        row(shots, f"{jitter} rad", *cells(results), f"{np.median(delays):,.0f} shots")


def shaken(chain, jitter):
    for axis in "XYZ" if jitter else "":
        chain = [watching.turn(axis, jitter * rng.normal()) @ tensor for tensor in chain]
    return chain


def still():
    say("""Still devices, with 10,000 shots each. A budget of 1% would take thousands of runs to test, so a
    loose one is tried too.""")
    header("Qubits", "Shots a basis", "Budget", "Runs", "With any alarm")
    for qubits, shots, budget in ((50, 1, 0.01), (50, 1, 0.5), (50, 100, 0.5), (100, 1, 0.01)):
        runs, alarmed = RUNS * 25 // qubits, 0
        for _ in range(runs):
            rows = watching.chain_shots(rng, watching.chain(rng, qubits), 10_000 // shots, shots)
            alarmed += any(state.PairWatch(qubits, false_alarm=budget).track([rows]))
        row(qubits, shots, f"{budget:.0%}", runs, alarmed)


def write_sweeps(path, sweeps):
    bell = watching.noisy(state.named_state("bell"))
    rows = watching.run(rng, [bell, watching.turned(bell, 1, "Z", 0.8)], [9 * sweeps // 2] * 2, 1000)
    times = np.datetime64("2027-01-02T22:00:00") + np.arange(len(rows) // 4)
    words, counts = dense.words("XYZ", 2), rows.count.astype(int).reshape(-1, 4).tolist()
    lines = (
        f"{t},{words[b]},{str(c)[1:-1]}\n" for t, b, c in zip(times, rows.basis[::4], counts, strict=True)
    )
    path.write_text("time,basis,00,01,10,11\n" + "".join(lines))


def write_shots(path, qubits, shots):
    chain = watching.chain(rng, qubits)
    rows = Records.join([watching.chain_shots(rng, chain, 10_000) for _ in range(shots // 10_000)])
    ends = [np.full((len(rows), 1), ord(end)) for end in ",\n"]
    text = np.hstack([rows.basis + ord("X"), ends[0], rows.outcome + ord("0"), ends[1]]).astype(np.uint8)
    path.write_bytes(b"basis,outcome\n" + text.tobytes())


def logs():
    say("""### Long logs

    The whole command, with its start-up. The watch has `--target bell --below 0.9 --report live.html`, and
    its log has dates and one jump.""")
    header("Log", "Size", "Time", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        path, track = Path(folder, "log.csv"), [harness.KETLEARN, "state", "track"]
        options = ["--target=bell", "--below=0.9", "--report", path.with_name("live.html")]
        for sweeps in (10_000, 100_000):
            write_sweeps(path, sweeps)
            took, peak = harness.command([*track, path, *options], repeats=1)
            row("2 qubits, watched", f"{9 * sweeps:,} lines", harness.duration(took), round(peak))
        for shots in (100_000, 400_000):
            write_shots(path, 100, shots)
            took, peak = harness.command([*track, path], repeats=1)
            row("The pairs of 100 qubits", f"{shots:,} shots", harness.duration(took), round(peak))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (naming, pairs, still, logs)}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"No part is called {min(unknown)}. Give any of {', '.join(parts)}.")
    say("## The watch")
    for name in sys.argv[1:] or parts:
        parts[name]()
