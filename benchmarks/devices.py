"""More cores, and a GPU if there is one: first whether it agrees with the CPU, and then its speed.

python benchmarks/devices.py [cores] [gpu]

BENCH_DEVICE=torch:cpu runs the GPU's part on the CPU, at small sizes, to try this script.
"""

import harness  # isort: skip

import os
import sys
import time
from functools import partial

import numpy as np
from harness import by_the_clock, duration, header, row, say

from ketlearn import process, state
from tests.oracles import kinds

CORES, DEVICE = len(os.sched_getaffinity(0)), os.environ.get("BENCH_DEVICE", "cuda")
SIZES = (6, 8, 9, 10, 11) if DEVICE == "cuda" else (5, 6)
rng = np.random.default_rng(harness.SEED)


def random_counts(qubits):
    return state.simulate(kinds.KINDS["10% white noise"](qubits, rng), seed=rng)


def whole(job, counts, target, method="auto", **options):
    """Return the figures that the command prints."""
    fit = job.fit(counts, method, **options)
    return [fit.fidelity(target).value, fit.p_value, (fit.purity if job is state else fit.unitarity).value]


def chain(shadow):
    return state.fit(shadow).fidelity("cluster")


def cores():
    say("The default fit with its intervals and its test, in Python and by the clock.")
    header("Task", "One thread", f"{CORES} threads", "Times as fast")
    cluster = partial(state.simulate_shadow, "cluster", seed=rng)
    whole(state, random_counts(7), "ghz"), chain(cluster(5, qubits=14, local_noise=0.02))  # which compile
    gate = process.simulate("cz,cz", noise=0.04, seed=rng)
    for name, task in {
        "A state of 8 qubits": partial(whole, state, random_counts(8), "ghz"),
        "A state of 9 qubits": partial(whole, state, random_counts(9), "ghz"),
        "A gate of 4 qubits": partial(whole, process, gate, "cz,cz"),
        "A noisy chain of 50 qubits": partial(chain, cluster(qubits=50, local_noise=0.01)),
    }.items():
        one, every = (by_the_clock(task, threads, 5) for threads in (1, CORES))
        row(name, duration(one), duration(every), one / every)


def agreement():
    header("Fit", "Trace distance to the CPU's", "Largest difference in fidelity and purity")
    readout = [[0.98, 0.05], [0.02, 0.95]]
    for name, job, counts, target, options in (
        ("6 qubits", state, random_counts(6), "ghz", {}),
        (
            "6 qubits, with readout",
            state,
            state.simulate("w", qubits=6, readout=readout),
            "w",
            {"readout": readout},
        ),
        ("8 qubits in 200 bases", state, state.simulate("w", qubits=8, bases=some_bases(8, 200)), "w", {}),
        ("a gate of 3 qubits", process, process.simulate("ccx", noise=0.04, seed=rng), "ccx", {}),
    ):
        for method in "auto", "mle", "linear":
            fits = [job.fit(counts, method, device=device, **options) for device in ("cpu", DEVICE)]
            states = fits if job is state else [fit.state for fit in fits]
            figures = [(f.fidelity(target).value, s.purity.value) for f, s in zip(fits, states, strict=True)]
            distance = state.trace_distance(*(own.rho for own in states))
            row(f"`{method}`, {name}", distance, float(np.ptp(figures, axis=0).max()))


def some_bases(qubits, count):
    return sorted({"".join(letters) for letters in rng.choice(list("XYZ"), (count, qubits))})


def bandwidth():
    """Return the bytes a second that a large copy reads and writes."""
    import torch

    source = torch.ones(2**27, dtype=torch.float64, device=DEVICE.removeprefix("torch:"))
    target = torch.empty_like(source)

    def copy():
        for _ in range(10):
            target.copy_(source)
        return float(target[0])  # which waits

    return 20 * source.nbytes / harness.seconds(copy, 1, time.perf_counter)


def gpu():
    import torch

    if DEVICE == "cuda" and not torch.cuda.is_available():
        say("This machine has no GPU. [Fitting](fitting.md#on-a-gpu) has the last figures from one.")
        return
    say(f"On {torch.cuda.get_device_name() if DEVICE == 'cuda' else DEVICE}, with torch {torch.__version__}:")
    agreement()
    speed = bandwidth()
    say(f"""All bases of a random state, by the clock. A copy moves {speed / 1e9:,.0f} GB/s. The last column
    is the time of a step over that of one read of the counts at that rate.""")
    header("Qubits", "`mle`", "Steps", "The whole default task", "Reads a step")
    for qubits in SIZES:
        counts, steps = random_counts(qubits), []
        state.fit(counts, "mle", device=DEVICE, progress=steps.append)
        took = by_the_clock(partial(state.fit, counts, "mle", device=DEVICE), CORES)
        task = by_the_clock(partial(whole, state, counts, "ghz", device=DEVICE), CORES)
        row(
            qubits,
            duration(took),
            len(steps),
            duration(task),
            took / len(steps) * speed / counts.observed.nbytes,
        )


if __name__ == "__main__":
    say("## Cores and GPUs")
    for part in (cores, gpu):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
