"""Bases and outcomes of any length, as rows of digits."""

import os
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from ketlearn.core.arrays import as_reals, describe_first
from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, RowError, shown
from ketlearn.io.text import Source
from ketlearn.state.formats.digits import EXPECTED_SHOTS, Digits, LongLabels
from ketlearn.state.formats.options import Reading
from ketlearn.state.read import read_records
from ketlearn.state.records import Records


def shot_rows(source: Source, reading: Reading) -> Iterator[Records]:
    """Yield the blocks of a long table, as rows whose bases and outcomes are digits."""
    empty, name = True, "The table" if not isinstance(source, str | os.PathLike) else source
    if reading.bits is not None:
        raise InputError("bits is for counts of a few qubits. Give shots with one bit for each letter.")
    for rows in read_records(source, reading, LongLabels()):
        if rows.exposure is not None or np.ndim(rows.basis) != 2:  # type: ignore[arg-type]
            raise InputError(f"{name} has exposures or projectors, where shots are needed. {EXPECTED_SHOTS}")
        if rows.has_shots is False or (rows.count != rows.count.round()).any():
            raise InputError(f"{name} has counts that are not whole. Give the numbers of shots.")
        empty = empty and not rows.count.any()
        yield rows
    if empty:
        raise InputError(f"{name} has no shots. Give at least one.")


def as_digits(values: Any, what: str, base: int, labels: LongLabels) -> Digits:
    """Return strings, or rows of numbers below `base`, as digits."""
    if (
        isinstance(values, str)
        or not isinstance(values, Collection)
        or not (np.iterable(values) and len(values))
    ):
        raise InputError(f"The {what} are {shown(values)}. Give a list or an array, with one for each shot.")
    if isinstance(next(iter(values)), str):
        cells = Cells(values.tolist() if isinstance(values, np.ndarray) else list(values))
        try:
            return np.asarray(labels.basis_cells(cells) if base == 3 else labels.outcome_cells(cells))
        except RowError as error:
            raise InputError(f"Row {error.row}: {error}") from None
    whole = isinstance(values, np.ndarray) and values.dtype.kind in "biu"
    array = np.asarray(values) if whole else as_reals(values, f"The {what}")
    if array.ndim != 2 or not array.size:
        raise InputError(f"The {what} have shape {array.shape}. Give an array [shot, qubit], or strings.")
    if array.min() < 0 or array.max() >= base or not (whole or np.array_equal(array, array.round())):
        allowed = "0, 1 or 2 for X, Y or Z" if base == 3 else "bits, with 0 for eigenvalue +1"
        fault = describe_first(array, ~np.isin(array, range(base)))
        raise InputError(f"The {what} must be {allowed}, but {fault}.")
    return array.view(np.uint8) if array.itemsize == 1 else array.astype(np.uint8)
