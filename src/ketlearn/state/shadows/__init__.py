"""Classical shadows: Pauli observables from shots in random bases, without forming a state."""

from ketlearn.state.shadows.shadow import Expectation, Shadow, read_shadow

__all__ = ["Expectation", "Shadow", "read_shadow"]
