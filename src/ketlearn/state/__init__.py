"""Learn a quantum state from counts, in batch or as they arrive."""

from ketlearn.core.density import concurrence, entropy, fidelity, project, purity, trace_distance
from ketlearn.state.batch.fitting import fit
from ketlearn.state.counts import Counts
from ketlearn.state.online import FTPL, OGD, RFTL, Loss
from ketlearn.state.read import read_counts
from ketlearn.state.states import named_state, random_state
from ketlearn.state.tracking import Tracker, track

__all__ = [
    "FTPL",
    "OGD",
    "RFTL",
    "Counts",
    "Loss",
    "Tracker",
    "concurrence",
    "entropy",
    "fidelity",
    "fit",
    "named_state",
    "project",
    "purity",
    "random_state",
    "read_counts",
    "trace_distance",
    "track",
]
