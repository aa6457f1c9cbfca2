"""Classical shadows: Pauli observables from shots in random bases, without forming a state."""

from ketlearn.state.shadows.reading import read_shadow
from ketlearn.state.shadows.shadow import Expectation, Shadow

__all__ = ["Expectation", "Shadow", "read_shadow"]
