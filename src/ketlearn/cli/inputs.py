"""Turn the text of shared options into states."""

from pathlib import Path

from ketlearn.core.arrays import Complexes
from ketlearn.core.errors import InputError
from ketlearn.state.read import read_state
from ketlearn.state.states import as_target, named_state


def resolve_target(text: str, qubits: int | None, circular: str = "+i") -> Complexes:
    """Return the ket or density matrix that `--target` names: a named state first, or else a file."""
    try:
        return named_state(text, qubits, circular=circular)
    except InputError:
        if not Path(text).is_file() and Path(text).suffix == "":
            raise
    return as_target(read_state(text), qubits)
