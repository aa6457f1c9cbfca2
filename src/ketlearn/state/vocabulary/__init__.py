"""The one vocabulary of observables and targets, for fits, trackers, shadows and chains.

Other libraries' objects are recognised by their attributes, so none is imported until a user hands one in.
"""

from ketlearn.state.vocabulary.observables import Pauli, as_observable, listed, outcome_bits, pauli_terms
from ketlearn.state.vocabulary.qubits import QubitNames
from ketlearn.state.vocabulary.targets import as_chain, as_dense
from ketlearn.state.vocabulary.tensors import Tensors

__all__ = [
    "Pauli",
    "QubitNames",
    "Tensors",
    "as_chain",
    "as_dense",
    "as_observable",
    "listed",
    "outcome_bits",
    "pauli_terms",
]
