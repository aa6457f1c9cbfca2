"""The one record of shots: what readers yield, and what `Counts`, `Shadow` and the tracker take."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.state.stamps import Stamps


@dataclass(frozen=True, kw_only=True)
class Records:
    """A block of validated counts in the order they were taken. It is sparse: one row for each outcome seen.

    Every array has one entry a row. A row's outcome is given in one of two ways:

    - By `basis` and `outcome`, in the mutually unbiased bases of each site, which for a qubit are X, Y, Z.
      Each is either the digits of the sites, of shape (rows, sites), for any number of sites; or, for a
      system small enough for a dense matrix, the number that they spell, the leftmost most significant.
    - By `effects`, a ket or a matrix for each row. `basis` may then number the settings.

    Without `exposure`, the rows are shots: every outcome of the basis was watched, and those not listed did
    not occur. With it, each row is a projector watched alone, and its count is Poisson with mean
    intensity * exposure * probability + accidentals.

    Attributes:
        dims: The dimension of each measured site, from left to right.
        count: How often the outcome was seen.
        basis: The setting.
        outcome: The outcome of that setting.
        effects: Kets, of shape (rows, d), or positive matrices, of shape (rows, d, d).
        preparation: The label of the state that was put into a gate, such as "0+".
        exposure: The time for which a projector was watched, times its detectors' efficiency.
        accidentals: The part of the count that is expected from background.
        time: In seconds.
        stamps: How the source wrote those times.
        sweep: From a column that numbers the sweeps.
        has_shots: Whether `count` is counts and not probabilities, where the source says.
        leaked: The shots that were left out of this block because a qubit was found outside its two levels.
        notes: What the reader assumed, for the user to see.
        marginal: Whether bits were dropped, so that rows of one outcome may be of one visit.
        unfinished: Whether these are of a last line with no line end, which may be half written.
        label: Of the state that these rows are of, where the source is read by a column.
    """

    dims: tuple[int, ...]
    count: Reals
    basis: Integers | None = None
    outcome: Integers | None = None
    effects: Complexes | None = None
    preparation: NDArray[np.str_] | None = None
    exposure: Reals | None = None
    accidentals: Reals | None = None
    time: Reals | None = None
    stamps: tuple[Stamps, ...] = ()
    sweep: Integers | None = None
    has_shots: bool | None = None
    leaked: float = 0.0
    notes: tuple[str, ...] = ()
    marginal: bool = False
    unfinished: bool = False
    label: str | None = None

    @property
    def qubits(self) -> int:
        """The number of sites."""
        return len(self.dims)

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, rows: slice | Integers) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self._columns()})

    @classmethod
    def join(cls, blocks: Iterable[Self]) -> Self:
        """Concatenate one or more blocks with the columns that all of them have."""
        blocks = list(blocks)
        parts = {name: [getattr(block, name) for block in blocks] for name in blocks[0]._columns()}
        columns: dict[str, Any] = {
            name: None if any(p is None for p in part) else np.concatenate(part)
            for name, part in parts.items()
        }
        notes = tuple(dict.fromkeys(note for block in blocks for note in block.notes))
        columns["stamps"] = tuple(dict.fromkeys(stamps for block in blocks for stamps in block.stamps))
        return replace(blocks[0], notes=notes, leaked=sum(block.leaked for block in blocks), **columns)

    def _columns(self) -> list[str]:
        return [field.name for field in fields(self) if isinstance(getattr(self, field.name), np.ndarray)]
