"""Counts in the order they were taken: what a reader yields, and what a tracker takes."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ketlearn.core.arrays import Complexes, Integers, Reals


@dataclass(frozen=True, kw_only=True)
class Rows:
    """A block of validated counts, one outcome to a row. Every array has one entry a row.

    An outcome is either `basis` and `outcome`, or an entry of `effects`: a ket or a matrix. A basis is
    its index in `itertools.product("XYZ", repeat=qubits)`, and an outcome is its bits as a binary number.

    Without `exposure`, the rows are shots: every outcome of the basis was watched, and those not listed
    did not occur. With it, each row is a projector watched alone, and its count is Poisson with mean
    intensity * exposure * probability + accidentals. Rows of effects always have an exposure.
    """

    qubits: int
    count: Reals
    basis: Integers | None = None
    outcome: Integers | None = None
    effects: Complexes | None = None  # (rows, d) kets or (rows, d, d) matrices
    exposure: Reals | None = None
    accidentals: Reals | None = None
    time: Reals | None = None  # seconds
    sweep: Integers | None = None  # from a column that numbers the sweeps
    has_shots: bool | None = None  # whether `count` is counts and not probabilities, where the source says
    notes: tuple[str, ...] = ()  # what the reader assumed, for the user to see
    marginal: bool = False  # whether bits were dropped, so that rows of one outcome may be of one visit
    unfinished: bool = False  # whether these are of a last line with no line end, which may be half written
    label: str | None = None  # of the state that these rows are of, where the source is read by a column

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, rows: slice | Integers) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self._columns()})

    @classmethod
    def join(cls, blocks: Iterable[Self]) -> Self:
        """Concatenate one or more blocks with the columns that all of them have."""
        blocks = list(blocks)
        parts = {name: [getattr(block, name) for block in blocks] for name in blocks[0]._columns()}
        columns = {
            name: None if any(p is None for p in part) else np.concatenate(part)
            for name, part in parts.items()
        }
        notes = tuple(dict.fromkeys(note for block in blocks for note in block.notes))
        return replace(blocks[0], notes=notes, **columns)  # type: ignore[arg-type]

    def _columns(self) -> list[str]:
        return [field.name for field in fields(self) if isinstance(getattr(self, field.name), np.ndarray)]
