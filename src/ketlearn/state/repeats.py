"""The counts of each sweep, where a file went through its settings more than once.

Pooling would hide whether the sweeps agree, so they are kept beside the pooled table. Without a column that
numbers them, the k-th visit to a setting is taken to belong to the k-th sweep. Past `MOST_SWEEPS`, neighbours
are added in pairs, so that memory does not grow with the rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain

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


def find_visits(cells: Integers, count: Reals, outcomes: int, *, whole: bool, marginal: bool) -> Visit | None:
    """Return how rows of shots show their visits, or None if they were sorted so as to hide them.

    Args:
        cells: The place of each row in a flat table[basis, outcome].
        count: The count of each row.
        outcomes: The outcomes of each basis.
        whole: Whether these are all the rows, and not just the first.
        marginal: Whether bits were dropped from the outcomes, so that one visit may list an outcome often.
    """
    bases, single = cells // outcomes, count.max() <= 1
    listings = np.bincount(cells, minlength=(bases.max() + 1) * outcomes).reshape(-1, outcomes)
    if whole and not (single or marginal) and (listings == listings.max()).all():
        # Sorting a whole table by its columns puts the listings of every outcome the same way apart.
        places = np.argsort(cells, kind="stable").reshape(listings.size, -1)
        if not np.ptp(np.diff(places), axis=0).any():
            return Visit.LISTING
    runs, seen = 1 + np.count_nonzero(np.diff(bases)), np.count_nonzero(listings)
    if not single and runs > 0.8 * len(cells):  # the outcomes of a visit lie apart
        return None
    by_basis = np.argsort(bases.astype(np.min_scalar_type(len(listings))), kind="stable")  # a radix sort
    if np.count_nonzero(np.diff(cells[by_basis])) < seen:  # no outcome comes back after another
        first_sweep = runs == len(listings) < seen and (single or marginal or listings.max() == 1)
        if whole or not first_sweep:
            return None
    return Visit.RUN if single or marginal else Visit.RECURRENCE


def by_labels(settings: Integers, labels: Integers) -> Integers | None:
    """Return the sweep of each row from a column's numbers, unless those number rows or visits instead."""
    sweeps = np.unique(labels, return_inverse=True)[1]
    kinds, visits = len(np.unique(settings)), len(np.unique(settings * (sweeps.max() + 1) + sweeps))
    return sweeps if sweeps.any() and kinds > 1 and 2 * visits > kinds * (sweeps.max() + 1) else None


def in_turn(settings: Integers) -> Integers | None:
    """Return the sweep of each projector, if sweeps follow one another. Each may list one several times."""
    order, listing, listings = (
        np.argsort(settings, kind="stable"),
        np.empty_like(settings),
        np.bincount(settings),
    )
    listing[order] = np.arange(len(settings)) - np.searchsorted(settings[order], settings[order])
    common = int(np.gcd.reduce(listings))
    divided = (
        listing * sweeps // listings[settings] for sweeps in range(common, 1, -1) if common % sweeps == 0
    )
    for numbers in chain([listing], divided):
        if numbers.any() and (np.diff(numbers) >= 0).all():
            return numbers
    return None


class Tally:
    """Adds rows up by sweep, as they arrive."""

    def __init__(self, bases: int, outcomes: int, visit: Visit) -> None:
        self._outcomes, self._visit, self._merges, self._basis = outcomes, visit, 0, -1
        self._visits = np.zeros(bases, np.int64)  # so far, to each basis
        # The visit in which each cell was last listed. Zeros take no memory until they are written.
        self._listed = np.zeros(min(bases * outcomes, _MOST_ENTRIES // 2), np.int64)
        self._tables: dict[str, Reals] = {}  # [sweep, cell]
        self._too_large = False

    def add(
        self, cells: Integers, columns: Mapping[str, Reals], size: int, numbers: Integers | None = None
    ) -> None:
        """Take the columns of some rows, whose `cells` are places in a flat table of this size.

        `numbers` is the sweep of each row, where that is known.
        """
        most = min(MOST_SWEEPS, _MOST_ENTRIES // size)
        self._too_large = self._too_large or most < 2
        if self._too_large or not len(cells):
            return
        if numbers is None:
            numbers = _number(
                cells, self._outcomes, int(self._visit), self._basis, self._visits, self._listed
            )
        self._basis, last = int(cells[-1]) // self._outcomes, int(numbers.max())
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
    cells: Integers, outcomes: int, visit: int, basis: int, visits: Integers, listed: Integers
) -> Integers:
    """Return the visit of each row, from 0, and bring the counters up to date. `basis` is the last row's."""
    numbers = np.empty(len(cells), np.int64)
    for row in range(len(cells)):
        cell = cells[row]
        if visit == Visit.LISTING.value:
            listed[cell] += 1
        else:
            if cell // outcomes != basis or (
                visit == Visit.RECURRENCE.value and listed[cell] == visits[basis]
            ):
                basis = cell // outcomes
                visits[basis] += 1
            listed[cell] = visits[basis]
        numbers[row] = listed[cell] - 1
    return numbers
