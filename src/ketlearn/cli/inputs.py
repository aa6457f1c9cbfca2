"""Turn the text of shared options into states and Pauli strings."""

from pathlib import Path

from ketlearn.core.arrays import Complexes
from ketlearn.core.errors import InputError
from ketlearn.io.archive import is_archive
from ketlearn.state.labels import pauli_mask
from ketlearn.state.read import read_state
from ketlearn.state.saved import load
from ketlearn.state.states import as_target, named_state


def resolve_target(text: str, qubits: int | tuple[int, ...] | None, circular: str = "+i") -> Complexes:
    """Return the ket or density matrix that `--target` names: a named state first, or else a file."""
    try:
        count, dims = (None, qubits) if isinstance(qubits, tuple) else (qubits, None)
        return named_state(text, count, circular=circular, dims=dims)
    except InputError:
        if not Path(text).is_file() and Path(text).suffix == "":
            raise
    return as_target(load(text).rho if is_archive(text) else read_state(text), qubits)


def parse_paulis(options: list[str] | None, qubits: int) -> list[str]:
    """Return the Pauli strings that `--expect` lists, checked before any work."""
    labels = " ".join(options or ()).replace(",", " ").split()
    for label in labels:
        pauli_mask(label, qubits)
    return labels
