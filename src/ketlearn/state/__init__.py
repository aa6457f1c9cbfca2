"""Learn a quantum state from counts, in batch or as they arrive."""

from ketlearn.core.density import concurrence, entropy, fidelity, project, purity, trace_distance
from ketlearn.state.counts import Counts
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.entanglement import BellValue
from ketlearn.state.estimators.fitting import fit
from ketlearn.state.estimators.result import Fit
from ketlearn.state.estimators.rotations import RotatedFidelity
from ketlearn.state.labels import unbiased_bases
from ketlearn.state.many import fit_many
from ketlearn.state.models.chain.problems import Withheld
from ketlearn.state.models.chain.result import Chain
from ketlearn.state.models.chain.synthetic import simulate_shadow
from ketlearn.state.online import FTPL, OGD, RFTL, Loss
from ketlearn.state.pairs import PairWatch
from ketlearn.state.questions.comparison import Comparison, compare
from ketlearn.state.questions.planning import Plan, plan
from ketlearn.state.read import read_counts, read_groups
from ketlearn.state.saved import load
from ketlearn.state.shadows import Shadow
from ketlearn.state.shadows.direct import fidelity_bases
from ketlearn.state.shadows.reading import read_shadow, read_shadows
from ketlearn.state.states import named_state, random_state
from ketlearn.state.summary import Summary
from ketlearn.state.synthetic import simulate
from ketlearn.state.tracking import Tracker, Watch, track
from ketlearn.state.vocabulary.stabilisers import graph_state
from ketlearn.state.watch.alarms import Alarm
from ketlearn.state.watch.changes import Change
from ketlearn.state.watch.growing import follow

__all__ = [
    "FTPL",
    "OGD",
    "RFTL",
    "Alarm",
    "BellValue",
    "Chain",
    "Change",
    "Comparison",
    "Counts",
    "Estimate",
    "Fit",
    "Loss",
    "PairWatch",
    "Plan",
    "RotatedFidelity",
    "Shadow",
    "Summary",
    "Tracker",
    "Watch",
    "Withheld",
    "compare",
    "concurrence",
    "entropy",
    "fidelity",
    "fidelity_bases",
    "fit",
    "fit_many",
    "follow",
    "graph_state",
    "load",
    "named_state",
    "plan",
    "project",
    "purity",
    "random_state",
    "read_counts",
    "read_groups",
    "read_shadow",
    "read_shadows",
    "simulate",
    "simulate_shadow",
    "trace_distance",
    "track",
    "unbiased_bases",
]
