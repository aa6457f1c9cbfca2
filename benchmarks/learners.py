"""The online learners beside the NumPy baseline: `run` with its input checks, and single calls.

Usage: python benchmarks/learners.py [QUBITS ...]
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import harness

# isort: split
import numpy as np

from ketlearn import state
from ketlearn.state.online import LEARNERS, stochastic

STEP = 0.1  # large enough that OGD often has to project
FIRST_CALL = """
import time
from ketlearn import state
start = time.process_time()
state.{}(2).run([[[0.25] * 4] * 4], [1])
print(time.process_time() - start)
"""


def game(qubits, kind):
    """Return effects as matrices, which is all that the baseline takes, and outcomes."""
    rounds = max(8, min(1000, 4096 // 2**qubits))
    effects, outcomes = stochastic(state.random_state(qubits, seed=0), rounds, effects=kind, seed=0)
    return effects[:, :, None] * effects[:, None].conj() if kind == "kets" else effects, outcomes


def run(learner, qubits, effects, outcomes):
    return learner(qubits, step=STEP).run(effects, outcomes)


def compare_runs(sizes):
    baseline = harness.peer("numpy_baselines").online
    harness.header("qubits", "effects", "learner", "µs a round", "NumPy, µs", "ratio", "largest difference")
    for qubits in sizes:
        for kind, label in (("kets", "rank one"), ("general", "general")):
            effects, outcomes = game(qubits, kind)
            for name, learner in LEARNERS.items():
                calls = (
                    partial(run, learner, qubits, effects, outcomes),
                    partial(baseline, name, effects, outcomes, STEP),
                )
                difference = np.abs(calls[0]() - calls[1]()).max()
                ours, theirs = (harness.seconds(call, 0.2) / len(outcomes) * 1e6 for call in calls)
                harness.row(
                    qubits,
                    label,
                    name,
                    ours,
                    theirs,
                    theirs / ours,
                    "random" if name == "ftpl" else difference,
                )


def time_single_calls(sizes):
    harness.header("qubits", "learner", "predict, µs", "update, µs")
    for qubits in sizes:
        effects, outcomes = game(qubits, "general")
        for name, learner in LEARNERS.items():
            model = learner(qubits, step=STEP)
            loops = partial(repeat, model.predict, effects), partial(repeat, model.update, effects, outcomes)
            harness.row(qubits, name, *(harness.seconds(loop, 0.1) / len(outcomes) * 1e6 for loop in loops))


def repeat(call, *columns):
    for arguments in zip(*columns, strict=True):
        call(*arguments)


def time_first_calls():
    harness.header("learner", "first call ever, s", "first call in a later process, s")
    for learner in LEARNERS.values():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_CALL.format(learner.__name__)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            harness.row(
                learner.name, *(float(subprocess.check_output(command, env=environment)) for _ in range(2))
            )


if __name__ == "__main__":
    sizes = [int(word) for word in sys.argv[1:]] or range(1, 9)
    compare_runs(sizes)
    time_single_calls([qubits for qubits in sizes if qubits <= 4])
    time_first_calls()
