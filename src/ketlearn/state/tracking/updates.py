"""Cut rows into updates, in a way that does not depend on how the rows came in blocks.

An update is one projector's count, one single shot, or the counts of one basis: these end where the basis
changes, where an outcome comes a second time, or once every outcome has come.
"""

from dataclasses import dataclass

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.errors import InputError
from ketlearn.core.jit import kernel
from ketlearn.state.records import Records


@dataclass(frozen=True)
class Updates:
    """Whole updates: number i is `rows[bounds[i] : bounds[i + 1]]`."""

    rows: Records
    bounds: Integers

    def __len__(self) -> int:
        return len(self.bounds) - 1


def split(rows: Records, singles: bool) -> tuple[Updates, bool]:
    """Return the updates that have surely ended, and whether every row so far is a single shot."""
    if rows.exposure is not None or (singles and (rows.count == 1).all()):
        return Updates(rows, np.arange(len(rows) + 1)), singles
    assert rows.basis is not None
    assert rows.outcome is not None
    first = int(np.argmax(rows.count != 1)) if singles else 0
    bounds = np.arange(len(rows) + 1)
    found = _find_bounds(rows.basis, rows.outcome, np.full(2**rows.qubits, -1), bounds, first)
    return Updates(rows, bounds[:found]), False


@kernel
def _find_bounds(
    basis: Integers, outcome: Integers, last_seen: Integers, bounds: Integers, start: int
) -> int:
    found = start + 1
    for row in range(start, len(basis)):
        if basis[row] != basis[start] or last_seen[outcome[row]] >= start:
            bounds[found] = start = row
            found += 1
        last_seen[outcome[row]] = row
        if row + 1 - start == len(last_seen):
            bounds[found] = start = row + 1
            found += 1
    return found


def refuse_probabilities(count: Reals, bounds: Integers, rows_before: int) -> None:
    """Refuse updates that hold probabilities, which would pass for one shot each."""
    count = count[: bounds[-1]]
    if len(count) and (fractional := count != count.round()).any():
        faulty = (np.add.reduceat(count, bounds[:-1]) < 1.02) & np.logical_or.reduceat(
            fractional, bounds[:-1]
        )
        if faulty.any():
            raise InputError(
                f"The counts from number {rows_before + bounds[faulty.argmax()] + 1:,} on look like "
                "probabilities, but a tracker weighs each update by its shots. Multiply them by the shots."
            )


def refuse_disorder(times: Reals, before: float, rows_before: int) -> None:
    """Refuse times that go back."""
    if (back := np.diff(times, prepend=before) < 0).any():
        row = int(back.argmax())
        raise InputError(
            f"Time goes back at count number {rows_before + row + 1:,}, from "
            f"{times[row - 1] if row else before} to {times[row]}. Sort the counts by time. Clock times "
            "need their date where a new input begins after midnight."
        )
