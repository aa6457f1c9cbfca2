"""Give a tracker one update at a time, and read its state after each. It runs on 0.1.0 as well.

python benchmarks/updating.py RUNS.npz RESULTS.npz
"""

import itertools
import sys
import time

import numpy as np

from ketlearn import state

LOOKS = 20  # at the band, in each run


def run(bases, table, kets):
    """Return the CPU seconds of `update` with `rho`, each state, the bands at the looks, and the alarms."""
    qubits = table.shape[1].bit_length() - 1
    words = ["".join(word) for word in itertools.product("XYZ", repeat=qubits)]
    tracker, seconds, states, bands, alarms = state.Tracker(qubits), 0.0, [], [], []
    stride = max(len(bases) // LOOKS, 1)
    for number, (basis, counts) in enumerate(zip(bases, table, strict=True), 1):
        began = time.process_time()
        alarm = tracker.update(words[basis], counts)
        rho = tracker.rho
        seconds += time.process_time() - began
        alarms.append(alarm)
        if number % 5 == 0:
            states.append(rho)
        if number % stride == 0:
            band = tracker.fidelity(kets[len(bands)])
            bands.append((band.low, band.high))
    return seconds, states, bands, alarms


if __name__ == "__main__":
    given = np.load(sys.argv[1])
    runs = list(zip(given["bases"], given["tables"], given["kets"], strict=True))
    run(*runs[-1])  # so that no compiling is timed
    results = zip(*(run(*each) for each in runs), strict=True)
    np.savez(sys.argv[2], **dict(zip(("seconds", "states", "bands", "alarms"), results, strict=True)))
