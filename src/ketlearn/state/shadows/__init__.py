"""Classical shadows: observables, purity and fidelity from shots in random bases, with no model."""

from ketlearn.state.shadows.bases import ShotsByBasis
from ketlearn.state.shadows.packed import Expectation
from ketlearn.state.shadows.reading import read_shadow
from ketlearn.state.shadows.reduced import ReducedState
from ketlearn.state.shadows.shadow import Shadow

__all__ = ["Expectation", "ReducedState", "Shadow", "ShotsByBasis", "read_shadow"]
