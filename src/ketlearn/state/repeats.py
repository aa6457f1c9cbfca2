"""The counts of each sweep, where a file went through its settings more than once.

Pooling would hide whether the sweeps agree, so they are kept beside the pooled table. A file does not mark
its sweeps: the k-th visit to a setting is taken to belong to the k-th. Past `MOST_SWEEPS`, neighbours are
added in pairs, so that memory does not grow with the rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel

MOST_SWEEPS = 32  # which measure a variance to a quarter of itself
_MOST_ENTRIES = 2**24  # of all sweeps together


@dataclass(frozen=True, eq=False)
class Repeats:
    """The columns of a `Counts`, each with a first axis for the sweep. They add up to the pooled ones."""

    observed: Reals
    exposure: Reals | None = None
    accidentals: Reals | None = None

    def __len__(self) -> int:
        return len(self.observed)

    def mapped(self, change: Callable[[Reals], Reals]) -> "Repeats":
        """Return these with each column changed alike."""
        return Repeats(
            **{
                name: np.ascontiguousarray(change(column))
                for name, column in vars(self).items()
                if column is not None
            }
        )


class Visit(IntEnum):
    """What starts a new visit to a setting."""

    LISTING = 0  # each listing of an outcome: for projectors, and for tables that list their zeros
    RUN = 1  # each run of rows in one basis: for single shots, and for outcomes that were cut to a few bits
    RECURRENCE = 2  # a run too, and within it an outcome that comes again: for tallies that leave zeros out


def find_visits(cells: Integers, count: Reals, qubits: int, *, whole: bool, marginal: bool) -> Visit | None:
    """Return how rows of shots show their visits, or None if they were sorted so as to hide them.

    Args:
        cells: The place of each row in a flat table[basis, outcome].
        count: The count of each row.
        qubits: The bits of an outcome.
        whole: Whether these are all the rows, and not just the first.
        marginal: Whether bits were dropped from the outcomes, so that one visit may list an outcome often.
    """
    bases, single = cells >> qubits, count.max() <= 1
    listings = np.bincount(cells, minlength=(bases.max() + 1) << qubits).reshape(-1, 1 << qubits)
    if whole and not (single or marginal) and (listings == listings[:, :1]).all():
        return Visit.LISTING
    by_basis = np.argsort(bases.astype(np.min_scalar_type(len(listings))), kind="stable")  # a radix sort
    changes = np.count_nonzero(np.diff(cells[by_basis]))
    sorted_by_outcome = changes < np.count_nonzero(listings)
    scattered = not single and np.count_nonzero(np.diff(bases)) > 0.8 * len(cells)
    if sorted_by_outcome or scattered:
        return None
    return Visit.RUN if single or marginal else Visit.RECURRENCE


class Tally:
    """Adds rows up by sweep, as they arrive."""

    def __init__(self, qubits: int, visit: Visit) -> None:
        self._qubits, self._visit, self._merges, self._basis = qubits, visit, 0, -1
        self._visits = np.zeros(0, np.int64)  # so far, to each basis
        self._listed = np.zeros(0, np.int64)  # the visit in which each cell was last listed
        self._tables: dict[str, Reals] = {}  # [sweep, cell]
        self._too_large = False

    def add(self, cells: Integers, columns: Mapping[str, Reals], size: int) -> None:
        """Take the columns of some rows, whose `cells` are places in a flat table of this size."""
        most = min(MOST_SWEEPS, _MOST_ENTRIES // size)
        self._too_large = self._too_large or most < 2
        if self._too_large or not len(cells):
            return
        self._visits, self._listed = _grown(self._visits, size >> self._qubits), _grown(self._listed, size)
        numbers = _number(cells, self._qubits, int(self._visit), self._basis, self._visits, self._listed)
        self._basis, last = int(cells[-1]) >> self._qubits, int(numbers.max())
        if last == 0:  # the first sweep is what the others leave of the pooled table
            return
        tables = self._tables or {name: np.zeros((0, 0)) for name in columns}
        while (sweeps := max((last >> self._merges) + 1, len(tables["observed"]))) > most:
            tables, self._merges = {name: _in_pairs(t) for name, t in tables.items()}, self._merges + 1
        self._tables = {name: _grown(table, sweeps, size) for name, table in tables.items()}
        places = (numbers >> self._merges) * size + cells
        for name, column in columns.items():
            np.add.at(self._tables[name].reshape(-1), places, column)

    def repeats(self, pooled: Mapping[str, Reals]) -> Repeats | None:
        """Return the sweeps, if there are several, given each column's table[basis, outcome] of all rows."""
        if self._too_large or not self._tables:
            return None
        sweeps = {}
        for name, table in self._tables.items():
            sweeps[name] = _grown(table, len(table), pooled[name].size).reshape(-1, *pooled[name].shape)
            sweeps[name][0] = (pooled[name] - sweeps[name][1:].sum(axis=0)).clip(0)
        return Repeats(**sweeps)


def _grown(array: np.ndarray, *shape: int) -> np.ndarray:
    if array.shape == shape:
        return array
    return np.pad(array, [(0, new - old) for new, old in zip(shape, array.shape, strict=True)])


def _in_pairs(table: Reals) -> Reals:
    return np.add.reduceat(table, np.arange(0, len(table), 2)) if len(table) else table


@kernel
def _number(
    cells: Integers, qubits: int, visit: int, basis: int, visits: Integers, listed: Integers
) -> Integers:
    """Return the visit of each row, from 0, and bring the counters up to date. `basis` is the last row's."""
    numbers = np.empty(len(cells), np.int64)
    for row in range(len(cells)):
        cell = cells[row]
        if visit == Visit.LISTING.value:
            listed[cell] += 1
        else:
            if cell >> qubits != basis or (visit == Visit.RECURRENCE.value and listed[cell] == visits[basis]):
                basis = cell >> qubits
                visits[basis] += 1
            listed[cell] = visits[basis]
        numbers[row] = listed[cell] - 1
    return numbers
