"""Watch a device that is too large for a density matrix, through each of its neighbouring pairs."""

from ketlearn.state.pairs.watch import PairWatch

__all__ = ["PairWatch"]
