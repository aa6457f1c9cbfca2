"""What the commands need for a chain: targets and observables of any length."""

from pathlib import Path
from typing import Any

from ketlearn.core.errors import InputError
from ketlearn.io.archive import is_archive
from ketlearn.state.read import read_state
from ketlearn.state.saved import load
from ketlearn.state.vocabulary import QubitNames, Tensors, as_chain, outcome_bits, pauli_terms
from ketlearn.state.vocabulary.named import named_chain


def chain_target(text: str, qubits: int | None, circular: str = "+i") -> Tensors:
    """Return the tensors that `--target` names: a named state first, or else a file."""
    try:
        target: Any = named_chain(text, qubits, circular=circular)
    except InputError:
        if not Path(text).is_file() and Path(text).suffix == "":
            raise
        target = load(text) if is_archive(text) else read_state(text)
        target = getattr(target, "tensors", None) or getattr(target, "rho", target)
    return as_chain(target, qubits or (len(target) if isinstance(target, list) else len(target).bit_length() - 1))


def chain_observables(options: list[str] | None, names: QubitNames) -> list[str]:
    """Return the observables that `--expect` lists, checked before any work."""
    labels = [label.strip() for option in options or () for label in option.split(",") if label.strip()]
    for label in labels:
        if outcome_bits(label, (2,) * len(names)) is None:
            pauli_terms(label, names)
    return labels
