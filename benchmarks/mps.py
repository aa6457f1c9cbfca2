"""Chains: their fidelity to the truth, their speed, how honest their figures are, and what they catch.

python benchmarks/mps.py [pure] [speed] [noisy] [faults]
"""

import harness  # isort: skip

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import duration, header, row, say

from ketlearn import state
from ketlearn.state import Shadow, Withheld
from tests.oracles.chains import ghz
from tests.oracles.rates import covers

RUNS = int(os.environ.get("BENCH_RUNS", 20))
PURE = {"cluster": 0.995, "w": 0.995, "ising": 0.975, "brick": 0.98}  # with the fidelity that is asked
NAMES = {"cluster": "cluster", "w": "W", "ising": "Ising quench", "brick": "brickwork", "gates": "brickwork"}
peer = harness.peer("chains")


def shadow_of(codes):
    return Shadow.from_arrays(codes // 2, codes % 2)


def timed_fit(codes, **options):
    start = time.process_time()
    return state.fit(shadow_of(codes), "mps", **options), time.process_time() - start


def pure():
    say(f"""Pure states of 100 qubits, from 100,000 shots in as many bases, in {RUNS} runs. The fidelity is
    that of the fitted tensors to the truth. The peer is `chains.baseline`, likelihood by torch's autograd. It
    is told the bond, and is given twenty times our time on the first run's shots.""")
    header("State", "Fidelity, median", "Least", "Runs above", "Time, median", "The peer in 20x the time")
    for name, asked in PURE.items():
        rows = []
        for seed in range(harness.SEED, harness.SEED + RUNS):
            truth = peer.make(name, 100, seed=seed)
            chain, took = timed_fit(codes := peer.sample(truth, 100_000, seed=seed))
            rows.append((peer.overlap(chain.tensors, truth), took))
            if len(rows) == 1:
                theirs = peer.overlap(peer.baseline(codes, chain.bond, seconds=20 * took), truth)
        found, times = np.transpose(rows)
        above = f"{asked}: {(found >= asked).sum()}"
        cells = f"{np.median(found):.4f}", f"{found.min():.4f}", above, duration(np.median(times))
        row(NAMES[name], *cells, f"{theirs:.4f}")


def speed():
    say("The whole command, with the intervals of every figure, on a cluster state in 1,000 bases.")
    harness.races()
    with tempfile.TemporaryDirectory() as folder:
        path, prefix = Path(folder, "shots.csv"), [harness.KETLEARN, "state"]
        for qubits, shots, noise in (100, 10, 0), (100, 100, 0), (1000, 100, 0), (100, 100, 0.005):
            settings = f"--qubits={qubits} --bases=1000 --shots={shots} --local-noise={noise}".split()
            harness.command([*prefix, "simulate", "cluster", *settings, "-o", path], 1)
            size = f"{qubits:,} {'noisy' if noise else 'pure'} qubits, {1000 * shots:,} shots"
            harness.race("`state fit`", size, [*prefix, "fit", path, "--target=cluster"], repeats=1)


def noisy():
    runs = max(RUNS // 4, 1)
    say(f"""Noisy states of 50 qubits, from 100,000 shots, in {runs} runs each. The error is the RMS of the
    fidelity's, over the true fidelity, and the width is over that too. The time includes the intervals.""")
    columns = "Fidelity", "Error", "Width", "Held", "Purity held", "Withheld", "Time"
    header("State", "Noise", "Bases x shots", *columns)
    for name, noise, channel in (
        ("cluster", "1% depolarising", peer.depolarising(0.01)),
        ("ising", "1% damping", peer.damping(0.01)),
        ("brick", "1% depolarising", peer.depolarising(0.01)),
        ("gates", "0.25% after each layer", peer.depolarising(0.0025)),
    ):
        for bases in 1000, 100_000:
            rows = [noisy_run(name, channel, bases, harness.SEED + run) for run in range(runs)]
            truth, error, width, held, purity, withheld, took = np.transpose(rows)
            row(
                NAMES[name],
                noise,
                f"{bases:,} x {100_000 // bases}",
                f"{truth.mean():.2f}",
                f"{np.sqrt(np.nanmean(error**2)):.1%}",
                f"{np.median(width):.1%}",
                *(f"{own.sum():.0f} of {runs}" for own in (held, purity, withheld)),
                duration(np.median(took)),
            )


def noisy_run(name, channel, bases, seed):
    ideal, truth = peer.make(name, 50, seed=seed), peer.make(name, 50, channel, seed)
    codes, start = peer.sample(truth, bases, 100_000 // bases, seed), time.process_time()
    chain, true = timed_fit(codes)[0], peer.overlap(truth, ideal)
    found, took = chain.fidelity(ideal), time.process_time() - start
    held = covers(found, true), covers(chain.purity, peer.overlap(truth, truth))
    errors = found.value / true - 1, (found.high - found.low) / true
    return true, *errors, *held, isinstance(found, Withheld), took


def too_small_a_bond(seed):
    truth = peer.make("brick", 50, seed=seed)
    return isinstance(timed_fit(peer.sample(truth, 1000, 20, seed), bond=2)[0].fidelity(truth), Withheld)


def garbage(seed):
    chain = state.fit(state.simulate_shadow("cluster", 20, qubits=50, noise=0.05, seed=seed))
    return chain.garbage > 0.03 and covers(chain.fidelity("cluster"), 0.95)


def phase(seed, *, mended):
    truth = ghz(50, np.random.default_rng(seed).uniform(0.5, 6))
    chain = state.fit(state.simulate_shadow(truth, 20, qubits=50, seed=seed))
    if not mended:
        return isinstance(chain.fidelity(truth), Withheld)
    more = state.simulate_shadow(truth, 20, qubits=50, bases=chain.suggest(100), seed=seed + 1)
    return chain.update(more).fidelity(truth).value > 0.97


def faults():
    say("What the checks catch on 50 qubits, in 1,000 bases of 20 shots.")
    header("Fault", "Right response", "Runs")
    for fault, response, trial in (
        ("A bond of 2, where 4 is needed", "The fidelity is withheld", too_small_a_bond),
        ("5% of the shots are garbage", "They are counted, and the interval holds", garbage),
        ("A GHZ phase is unmeasured", "The fidelity is withheld", partial(phase, mended=False)),
        ("The same, with 100 suggested bases", "The fidelity is above 0.97", partial(phase, mended=True)),
    ):
        row(fault, response, f"{sum(trial(harness.SEED + run) for run in range(RUNS))} of {RUNS}")


if __name__ == "__main__":
    say("## Chains")
    state.fit(state.simulate_shadow("w", 5, qubits=14, local_noise=0.02, seed=0)).purity  # noqa: B018  compiles
    for part in (pure, speed, noisy, faults):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
