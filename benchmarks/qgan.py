"""The qGAN on the three 3-qubit targets of Zoufal et al., beside Qiskit Machine Learning's recipe."""

import harness  # isort: skip

import re
import subprocess
import sys
import time

import numpy as np
from scipy.stats import entropy

from ketlearn import loader

STEPS, SEEDS, SAMPLES = 1000, 10, 20_000
PEER_STEPS = 200  # each takes the same time
FLOOR = 1e-12  # for bins that no sample reached, where KL(model||data) would be infinite


def targets():
    rng = np.random.default_rng(harness.SEED)
    samples = {
        "log-normal": rng.lognormal(1, 1, SAMPLES),
        "triangular": rng.triangular(0, 2, 7, SAMPLES),
        "bimodal": np.append(rng.normal(0.5, 1, SAMPLES // 2), rng.normal(3.5, 0.5, SAMPLES // 2)),
    }
    return {name: np.histogram(x, np.arange(9) - 0.5, density=True)[0] for name, x in samples.items()}


def peer():
    """Return the CPU time of the peer's training loop, for all the steps, on the log-normal at depth 2."""
    command = [
        sys.executable,
        "-B",
        harness.SHARED / "peers" / "qiskit_qgan.py",
        "tuned",
        str(PEER_STEPS),
        "1",
    ]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.search(r"steps \d+ cpu (\S+) s", printed)[1]) * STEPS / PEER_STEPS


def main():
    harness.say("## The qGAN")
    harness.say(f"""
        Three qubits, {STEPS:,} steps and {SEEDS} seeds, with the default settings. The peer is Qiskit Machine
        Learning's recipe, tuned, on the log-normal at depth 2. Its time is scaled up from {PEER_STEPS} steps.
    """)
    loader.fit_distribution(np.ones(8), method="qgan", steps=1)
    theirs = peer()
    harness.header("Target", "Depth", "Median KL(model‖data)", "Worst", "Time", "The peer's", "Times as fast")
    for name, target in targets().items():
        for depth in (2, 3):
            start = time.process_time()
            models = [
                loader.fit_distribution(target, method="qgan", depth=depth, steps=STEPS, seed=seed)
                for seed in range(harness.SEED, harness.SEED + SEEDS)
            ]
            ours = (time.process_time() - start) / SEEDS
            errors = [entropy(model.probabilities, np.maximum(target, FLOOR)) for model in models]
            harness.row(
                name,
                depth,
                np.median(errors),
                max(errors),
                *map(harness.duration, (ours, theirs)),
                theirs / ours,
            )


if __name__ == "__main__":
    main()
