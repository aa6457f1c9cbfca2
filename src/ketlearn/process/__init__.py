"""Learn a gate from counts: process tomography, and what to fix."""

from ketlearn.process.budget import ErrorBudget, VirtualZ
from ketlearn.process.counts import Counts
from ketlearn.process.fitting import fit
from ketlearn.process.gates import named_gate
from ketlearn.process.reading import read_counts, read_groups, read_rows
from ketlearn.process.result import Gate
from ketlearn.process.saved import load
from ketlearn.process.synthetic import simulate
from ketlearn.process.tracking import GateTracker, track
from ketlearn.process.wording import GateSummary

__all__ = [
    "Counts",
    "ErrorBudget",
    "Gate",
    "GateSummary",
    "GateTracker",
    "VirtualZ",
    "fit",
    "load",
    "named_gate",
    "read_counts",
    "read_groups",
    "read_rows",
    "simulate",
    "track",
]
