"""What `state fit`, `state simulate` and `show` do differently for a chain."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ketlearn.cli.inputs import any_target, parse_paulis
from ketlearn.cli.questions import Questions
from ketlearn.core.errors import InputError
from ketlearn.state import Shadow, read_counts, read_groups, read_shadow, read_shadows
from ketlearn.state.models.chain.fitting import read_either, wants_chain
from ketlearn.state.shadows.reading import holds_arrays
from ketlearn.state.vocabulary import Tensors, as_chain


def read_for_fit(source: str, method: str, reading: Mapping[str, Any], by: list[str] | None = None) -> Any:
    """Return a file's `Counts`, or its `Shadow` if a chain is to be fitted. With `by`, each label's."""
    dense = partial(read_groups, by=by, **reading) if by else partial(read_counts, **reading)
    options = {name: value for name, value in reading.items() if name != "shots"}
    shadow = partial(read_shadows, by=by, **options) if by else partial(read_shadow, **options)
    found = read_either(source, method, dense, shadow)
    return found.counts() if holds_arrays(source) and not wants_chain(found, method) else found


def chain_questions(
    shadow: Shadow, target: str | None, expect: list[str] | None, circular: str, asked: Questions, bars: bool
) -> tuple[Tensors | None, list[str]]:
    """Return the target and the observables of a chain. Refuse, before its fit, what it cannot answer."""
    if asked or bars:
        raise InputError(
            "--reduce, --negativity, --tangle, --chsh, --free, --bars and --paulis need a density matrix, "
            "and this is a chain. Its --plot shows the entanglement, and `state expect` takes any few qubits."
        )
    goal = None if target is None else as_chain(any_target(target, shadow.qubits, circular), shadow.qubits)
    return goal, parse_paulis(expect, shadow.qubits)
