"""The qGAN on the three 3-qubit targets of Zoufal et al., beside Qiskit Machine Learning's recipe.

pip install qiskit-machine-learning
python benchmarks/qgan.py
"""

import harness  # isort: skip

import re
import subprocess
import sys
import time

import numpy as np
from scipy.stats import entropy

from ketlearn import loader

STEPS, SEEDS, SAMPLES = 1000, 10, 20_000
FLOOR = 1e-12  # for bins that no sample reached, where KL(model||data) would be infinite


def targets():
    rng = np.random.default_rng(1)
    samples = {
        "log-normal": rng.lognormal(1, 1, SAMPLES),
        "triangular": rng.triangular(0, 2, 7, SAMPLES),
        "bimodal": np.append(rng.normal(0.5, 1, SAMPLES // 2), rng.normal(3.5, 0.5, SAMPLES // 2)),
    }
    return {name: np.histogram(x, np.arange(9) - 0.5, density=True)[0] for name, x in samples.items()}


def peer():
    """Return the CPU time of the peer's training loop, and its final KL, on the log-normal at depth 2."""
    command = [sys.executable, "-B", harness.SHARED / "peers" / "qiskit_qgan.py", "tuned", str(STEPS), "1"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return map(float, re.search(r"steps \d+ cpu (\S+) s .* final (\S+)", printed).groups())


def main():
    start = time.process_time()
    loader.fit_distribution(np.ones(8), method="qgan", steps=1)
    print(f"First call, with torch's import: {time.process_time() - start:.1f} s")
    theirs, their_kl = peer()
    harness.header("Target", "Depth", "Median KL(model, data)", "Worst", "Seconds", "Times as fast")
    harness.row("log-normal, Qiskit ML, one seed", 2, their_kl, "", theirs, 1)
    for name, target in targets().items():
        for depth in (2, 3):
            start = time.process_time()
            models = [
                loader.fit_distribution(target, method="qgan", depth=depth, steps=STEPS, seed=seed)
                for seed in range(SEEDS)
            ]
            ours = (time.process_time() - start) / SEEDS
            errors = [entropy(model.probabilities, np.maximum(target, FLOOR)) for model in models]
            harness.row(name, depth, np.median(errors), max(errors), ours, theirs / ours)


if __name__ == "__main__":
    main()
