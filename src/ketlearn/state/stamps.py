"""Times as a file wrote them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.io.cells import Cells


@dataclass(frozen=True, eq=False)
class Stamps:
    """The cells of one block of a column of times, beside the seconds that they were read as."""

    seconds: Reals
    cells: Cells

    def __deepcopy__(self, _: object) -> Self:
        return self  # nothing changes it, and a tracker is often copied with the rows of its open update


def as_written(stamps: Iterable[Stamps], seconds: float | None) -> str | None:
    """Return the text of the cell that was read as this time, if one of these blocks has it."""
    for block in stamps if seconds is not None else ():
        if len(rows := np.flatnonzero(block.seconds == seconds)):
            return str(block.cells[int(rows[0])]).strip()
    return None
