"""From shots in any form to a chain, and when `state.fit` needs one."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ketlearn.core.errors import InputError, TooLargeForDense
from ketlearn.core.limits import MAX_CHAIN_BOND, MAX_OUTCOMES, MAX_QUBITS
from ketlearn.state.counts import Counts
from ketlearn.state.labels import to_digits
from ketlearn.state.models.chain.experiment import Experiment
from ketlearn.state.models.chain.result import Chain
from ketlearn.state.readout import ReadoutLike
from ketlearn.state.shadows import Shadow
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.reading import read_shadow

Read = TypeVar("Read")


def fit_chain(shots: Any, readout: ReadoutLike | None, bond: int | None, seed: int) -> Chain:
    """Return the chain of a `Shadow`, `Counts` in Pauli bases, a dictionary of counts, or a file.

    Raises:
        InputError: If the shots or the readout are not of a form that a chain takes, or are past its limits.
    """
    shadow = as_shadow(shots)
    flips = Flips(readout, shadow.qubits)
    detectors = None if flips.perfect else flips.readout
    return Chain.learn(Experiment(shadow, detectors, MAX_CHAIN_BOND if bond is None else bond, seed))


def is_past_dense(shots: object) -> bool:
    """Say whether these are shots that no density matrix can be fitted to."""
    if not isinstance(shots, Shadow):
        return False
    return shots.qubits > MAX_QUBITS or len(shots.by_basis) << shots.qubits > MAX_OUTCOMES


def read_either(source: Any, dense: Callable[[Any], Read], shadow: Callable[[Any], Read]) -> Read:
    """Read counts for a density matrix or, if they prove too large for one, as a shadow.

    Raises:
        InputError: If they cannot be read, or are too large and come from a stream, which cannot be read again.
    """
    try:
        return dense(source)
    except InputError as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, TooLargeForDense):
            cause = cause.__context__
        if cause is None:
            raise
        if hasattr(source, "read") or (isinstance(source, str | os.PathLike) and not Path(source).is_file()):
            raise InputError(f"{error} Or give the method mps, for a chain.") from None
    return shadow(source)


def as_shadow(shots: Any) -> Shadow:
    """Return shots in any form that `fit_chain` takes as a shadow."""
    if isinstance(shots, Shadow):
        return shots
    if isinstance(shots, Mapping):
        return Shadow.from_dict(shots)
    if isinstance(shots, np.ndarray | list | tuple | float | int | None):
        raise InputError(f"Cannot fit a {type(shots).__name__}. Give a path or a Shadow: Shadow.from_arrays takes arrays.")
    if not isinstance(shots, Counts):
        return read_shadow(shots)
    if not (shots.has_shots and shots.measurement.bits and shots.measurement.labels):
        raise InputError("A chain needs whole shots of qubits. Give counts in Pauli bases, or a Shadow.")
    basis, outcome = shots.observed.nonzero()
    labels = np.array(shots.bases)[basis]
    return Shadow.from_arrays(labels, to_digits(outcome, 2, shots.qubits), shots.observed[basis, outcome])
