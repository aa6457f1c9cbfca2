"""From shots in any form to a chain, and when `state.fit` needs one."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ketlearn.core.checks import check_seed
from ketlearn.core.errors import InputError, TooLargeForDense
from ketlearn.core.limits import MAX_CHAIN_BOND, MAX_OUTCOMES, MAX_QUBITS
from ketlearn.state.counts import Counts
from ketlearn.state.labels import to_digits
from ketlearn.state.models.chain.experiment import Experiment
from ketlearn.state.models.chain.result import Chain
from ketlearn.state.readout import ReadoutLike
from ketlearn.state.shadows import Shadow
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.reading import holds_arrays

METHOD = Chain.method


def fit_chain(
    shots: Shadow | Counts, readout: ReadoutLike | None, bond: int | None, seed: int | None
) -> Chain:
    """Return the chain of a `Shadow`, or of `Counts` in Pauli bases.

    Raises:
        InputError: If the shots or the readout are not of a form that a chain takes, or are past its limits.
    """
    check_seed(seed)
    shadow = shots if isinstance(shots, Shadow) else _shadow_of(shots)
    flips = Flips(readout, shadow.qubits)
    detectors = None if flips.perfect else flips.readout
    return Chain.learn(
        Experiment(shadow, detectors, MAX_CHAIN_BOND if bond is None else bond, int(seed or 0))
    )


def wants_chain(shots: object, method: str) -> bool:
    """Say whether a method asks for a chain, or leaves the choice open on shots past the dense limit."""
    if str(method).lower() != "auto" or not isinstance(shots, Shadow):
        return str(method).lower() == METHOD
    return shots.qubits > MAX_QUBITS or len(shots.by_basis) << shots.qubits > MAX_OUTCOMES


def read_either(source: Any, method: str, dense: Callable[[Any], Any], shadow: Callable[[Any], Any]) -> Any:
    """Read counts for a density matrix, or else as a shadow: for a chain, or if they prove too large.

    Raises:
        InputError: If they cannot be read, or are too large and come from a stream, which is read only once.
    """
    if wants_chain(None, method) or holds_arrays(source):
        return shadow(source)
    try:
        return dense(source)
    except InputError as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, TooLargeForDense):
            cause = cause.__context__  # a reader says where, in an error of its own
        if cause is None:
            raise
        is_stream = (
            not Path(source).is_file() if isinstance(source, str | os.PathLike) else hasattr(source, "read")
        )
        if is_stream or str(method).lower() != "auto":
            raise InputError(f"{error} Or give the method {METHOD}, for a chain.") from None
    return shadow(source)


def _shadow_of(shots: Counts) -> Shadow:
    if not (shots.has_shots and shots.measurement.bits and shots.measurement.labels):
        raise InputError("A chain needs whole shots of qubits. Give counts in Pauli bases, or a Shadow.")
    basis, outcome = shots.observed.nonzero()
    labels = np.array(shots.bases)[basis]
    return Shadow.from_arrays(labels, to_digits(outcome, 2, shots.qubits), shots.observed[basis, outcome])
