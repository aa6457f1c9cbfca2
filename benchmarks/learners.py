"""The online learners beside NumPy, over whole runs.

python benchmarks/learners.py [QUBITS ...]
"""

import harness  # isort: skip

import sys
from functools import partial

import numpy as np
from harness import SEED, header, race, races, row, say

from ketlearn import state
from ketlearn.state.online import LEARNERS, stochastic

STEP = 0.1  # large enough that OGD often has to project
NUMPY = harness.peer("numpy_baselines")
BUDGET = 0.1


def run(name, qubits, effects, outcomes):
    return LEARNERS[name](qubits, step=STEP).run(effects, outcomes)


def whole_runs(sizes):
    say("""`run`, with its checks on every effect, beside the NumPy baseline, which checks nothing. Both get
    the effects as matrices. The second table compares predictions, where no random numbers are drawn.""")
    races()
    differences = {"ogd": 0.0, "rftl": 0.0}
    for qubits in sizes:
        rounds = 5120 if qubits <= 2 else max(6, 2048 >> qubits)
        data = stochastic(state.random_state(qubits, seed=SEED), rounds, effects="general", seed=SEED)
        for name in LEARNERS:
            ours, theirs = partial(run, name, qubits, *data), partial(NUMPY.online, name, *data, STEP)
            predictions = ours()
            if name in differences:
                differences[name] = max(differences[name], np.abs(predictions - theirs()).max())
            size = f"{qubits} qubits, {rounds:,} general effects"
            race(f"`{name.upper()}.run`", size, ours, "NumPy", theirs, budget=BUDGET)
    header("Learner", "Largest difference")
    for name, difference in differences.items():
        row(name.upper(), float(difference))


if __name__ == "__main__":
    say("## Online learners")
    whole_runs([int(word) for word in sys.argv[1:]] or [2, 6, 8])
