"""Turn the text of shared options into states and observables."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ketlearn.core.arrays import Complexes
from ketlearn.core.errors import InputError
from ketlearn.io.archive import is_archive
from ketlearn.io.text import open_text
from ketlearn.state.read import read_state
from ketlearn.state.saved import load
from ketlearn.state.states import as_target, named_state
from ketlearn.state.vocabulary import QubitNames, outcome_bits, pauli_terms
from ketlearn.state.vocabulary.named import canonical_name, named_chain
from ketlearn.state.vocabulary.qubits import Names


def resolve_target(
    text: str, qubits: int | tuple[int, ...] | None, circular: str = "+i", names: Names = None
) -> Complexes:
    """Return the ket or density matrix that `--target` names: a named state first, or else a file."""
    count, dims = (None, qubits) if isinstance(qubits, tuple) else (qubits, None)
    return as_target(
        _found(text, lambda: named_state(text, count, circular=circular, dims=dims)), qubits, names
    )


def any_target(text: str, qubits: int, circular: str = "+i") -> Any:
    """Return the same for any number of qubits, in a form that shadows and chains take."""
    if canonical_name(text) in ("ghz", "cluster"):  # as names, they are known for stabiliser states
        return text
    return _found(text, lambda: named_chain(text, qubits, circular=circular))


def _found(text: str, by_name: Callable[[], Any]) -> Any:
    try:
        return by_name()
    except InputError:
        if not Path(text).is_file() and Path(text).suffix == "":
            raise
    if Path(text).suffix.lower() == ".qasm":
        from ketlearn.interop.qiskit.circuits import read_circuit

        return read_circuit(text)
    if Path(text).suffix.lower() == ".stim":
        return _stim_circuit(text)
    if is_archive(text):
        saved: Any = load(text)
        return saved if hasattr(saved, "tensors") else saved.rho
    return read_state(text)


def _stim_circuit(path: str) -> Any:
    import stim

    with open_text(path) as file:
        source = file.read()
    try:
        return stim.Circuit(source)
    except ValueError as error:
        raise InputError(f"Stim cannot read the circuit in {path}: {error}") from None


def parse_paulis(options: list[str] | None, qubits: int) -> list[str]:
    """Return the observables that `--expect` lists, checked before any work.

    Commas part them. So do spaces, in a list of full strings or outcomes such as "ZZ XX".
    """
    labels: list[str] = []
    for part in filter(str.strip, ",".join(options or ()).split(",")):
        labels += part.split() if re.fullmatch(r"[IXYZ\s]+|[01\s]+", part.upper()) else [part.strip()]
    if any(re.search(r"(?<![\w.])\d+,\d+\W*[IXYZ]", option.upper()) for option in options or ()):
        raise InputError("A comma parts observables. Write a weight with a decimal point, as in 0.5*ZZ.")
    for label in labels:
        if outcome_bits(label, (10,) * qubits) is None:
            pauli_terms(label, QubitNames(qubits))
    return labels
