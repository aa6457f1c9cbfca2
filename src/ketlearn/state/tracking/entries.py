"""One update, as a user gives it in Python, checked and made into rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Integers, Reals, as_complexes, as_reals
from ketlearn.core.errors import InputError
from ketlearn.state.effects import as_effects
from ketlearn.state.formats.mapping import rows_from_dict
from ketlearn.state.labels import from_digits, parse_words, polarisations
from ketlearn.state.records import Records

MAX_COUNT = 1e12
_LISTED_QUBITS = 6  # up to these, the usual spelling of every basis and outcome is kept in a table
_WHOLE = {int, np.int64}
_NUMBERS = {*_WHOLE, float, np.float64}


@cache
def _places(letters: str, qubits: int) -> dict[str, int]:
    words = product(letters, repeat=qubits) if qubits <= _LISTED_QUBITS else ()
    return {"".join(word): place for place, word in enumerate(words)}


def plain_shots(qubits: int, basis: Any, counts: Any) -> tuple[int, Integers, list[float]] | None:
    """Return the basis, outcomes and counts of an update in its usual spelling, which needs no more checks.

    For anything else return None, and leave it to `shot_rows`, which takes twenty times as long.
    """
    place = _places("XYZ", qubits).get(basis) if type(basis) is str else None
    if type(counts) is np.ndarray:
        counts = counts.tolist()
    elif type(counts) is str:
        counts = {counts: 1}
    if type(counts) is list and len(counts) == 1 << qubits:
        outcomes = np.arange(len(counts))
    elif isinstance(counts, dict) and counts and counts.keys() <= (known := _places("01", qubits)).keys():
        outcomes, counts = np.array([known[key] for key in counts]), list(counts.values())
    else:
        return None
    if place is None or not (kinds := set(map(type, counts))) <= _NUMBERS or min(counts) < 0:
        return None
    least = 0 if kinds <= _WHOLE else 2  # fewer, and they may be probabilities
    return (place, outcomes, counts) if max(counts) <= MAX_COUNT and sum(counts) >= least else None


def shot_rows(basis: str, counts: Mapping[Any, float] | ArrayLike, time: float | None) -> Records:
    """Return the rows of one basis's counts, or of one shot."""
    if not isinstance(basis, str):
        raise InputError(f"The basis is {basis!r}. Give one letter X, Y or Z a qubit, such as 'XZ'.")
    return _timed(rows_from_dict({basis: {counts: 1} if isinstance(counts, str) else counts}), time)


def projector_rows(
    projector: str | ArrayLike, amounts: tuple[float, float, float], time: float | None, circular: str
) -> Records:
    """Return the row of one projector, whose `amounts` are its count, exposure and accidentals."""
    checked: Reals = as_reals(amounts, "The count, exposure and accidentals")
    if checked.ndim > 1 or min(checked.tolist()) < 0 or (checked[0] and not checked[1]):
        raise InputError("Give one count and its accidentals, zero or more, and an exposure above zero.")
    columns: dict[str, Any] = {"count": checked[:1], "exposure": checked[1:2], "accidentals": checked[2:]}
    if isinstance(projector, str):
        return _timed(Records(**_setting(projector, str(circular)), **columns), time)
    effects = as_effects(as_complexes(projector, "The projector")[None])
    return _timed(Records(dims=(2,) * (effects.shape[1].bit_length() - 1), effects=effects, **columns), time)


@lru_cache(6**4)
def _setting(word: str, circular: str) -> dict[str, Any]:
    letters = parse_words(word, polarisations(circular), "setting")
    basis, outcome = from_digits(letters >> 1, 3), from_digits(letters & 1, 2)
    return {"dims": (2,) * letters.shape[1], "basis": basis, "outcome": outcome}


def _timed(rows: Records, time: float | None) -> Records:
    if time is None:
        return rows
    if (moment := as_reals(time, "The time")).ndim:
        raise InputError("The time must be one number, in any fixed unit.")
    return replace(rows, time=np.full(len(rows), moment))
