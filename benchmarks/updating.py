"""Give a tracker one update at a time, and read its state after each. It runs on 0.1.0 as well.

python benchmarks/updating.py RUNS.npz RESULTS.npz
"""

import itertools
import sys
import time

import numpy as np

from ketlearn import state


def run(bases, table):
    """Return the CPU seconds of all the calls, and every fifth state."""
    qubits = table.shape[1].bit_length() - 1
    words = ["".join(word) for word in itertools.product("XYZ", repeat=qubits)]
    tracker, states, began = state.Tracker(qubits), [], time.process_time()
    for basis, counts in zip(bases, table, strict=True):
        tracker.update(words[basis], counts)
        states.append(tracker.rho)
    return time.process_time() - began, states[4::5]


if __name__ == "__main__":
    given = np.load(sys.argv[1])
    runs = list(zip(given["bases"], given["tables"], strict=True))
    run(*runs[-1])  # so that no compiling is timed
    seconds, states = zip(*(run(*each) for each in runs), strict=True)
    np.savez(sys.argv[2], seconds=seconds, states=states)
