"""Bases and outcomes of any length, as rows of digits."""

import os
from collections.abc import Iterator

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.io.text import Source
from ketlearn.state.formats.digits import EXPECTED_SHOTS as _EXPECTED
from ketlearn.state.formats.digits import Digits as Digits
from ketlearn.state.formats.digits import LongLabels as LongLabels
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
            raise InputError(f"{name} has exposures or projectors, where shots are needed. {_EXPECTED}")
        if rows.has_shots is False or (rows.count != rows.count.round()).any():
            raise InputError(f"{name} has counts that are not whole. Give the numbers of shots.")
        empty = empty and not rows.count.any()
        yield rows
    if empty:
        raise InputError(f"{name} has no shots. Give at least one.")
