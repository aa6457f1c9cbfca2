"""Add up records, in memory that grows with the bases and not with the rows."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.limits import check_outcomes
from ketlearn.state.measurements import Measurement
from ketlearn.state.records import Records
from ketlearn.state.repeats import Tally, Visit, by_labels, find_visits, in_turn

_HEAD = 2**18  # the first rows, from which the order and the kind of repeats are told
_FEW = 8  # rows, which may rise or fall by chance
_HIDDEN = (
    "Settings are listed more than once, in an order that hides the sweeps, so these are not compared. "
    "Number them in a column 'sweep'"
)


def pool(
    blocks: Iterator[Records], settings: int, outcomes: int, measure: Callable[[Integers], Measurement]
) -> dict[str, Any]:
    """Return the fields of a `Counts`.

    Args:
        blocks: One or more, whose bases and outcomes are numbers.
        settings: How many bases there could be.
        outcomes: How many outcomes each has.
        measure: Returns the measurement in the bases with some ascending numbers.
    """
    held, length = [], 0
    while length < _HEAD and (block := next(blocks, None)) is not None:
        held.append(block)
        length += len(block)
    head, following = held[0] if len(held) == 1 else Records.join(held), next(blocks, None)
    table = _Table(head, settings, outcomes)
    first = table.add(head)
    tally, hidden = _tally(head, first, table, whole=following is None)
    notes, leaked = dict.fromkeys([*head.notes, *[_HIDDEN] * hidden]), head.leaked
    for rows in chain([] if following is None else [following], blocks):
        cells, leaked = table.add(rows), leaked + rows.leaked
        if tally is not None:
            tally.add(cells, _columns(rows), table.size)
        notes.update(dict.fromkeys(rows.notes))
    bases = np.flatnonzero(table.place >= 0)
    places = table.place[bases]
    in_order = np.array_equal(places, np.arange(len(places)))
    repeats = None if tally is None else tally.repeats(table.columns)
    return {
        "measurement": measure(bases),
        "leaked": leaked,
        **{name: column if in_order else column[places] for name, column in table.columns.items()},
        "notes": tuple(notes),
        "repeats": repeats and repeats.mapped(lambda sweeps: sweeps[:, places]),
        "order": _order(head, first, table)[places] if following is None and length < _HEAD else None,
    }


class _Table:
    """The pooled `columns` as [basis, outcome], with the bases as they came. `place` has the row of each."""

    def __init__(self, first: Records, settings: int, outcomes: int) -> None:
        self.outcomes, self.size = outcomes, 0
        self.columns = {name: np.zeros((0, outcomes)) for name in _columns(first)}
        self.place: Integers = np.full(settings, -1)

    def add(self, rows: Records) -> Integers:
        """Add some rows, and return the place of each in the flat table."""
        assert rows.basis is not None
        assert rows.outcome is not None
        cells, seen = self.place.take(rows.basis), self.size // self.outcomes
        if cells.min(initial=0) < 0:
            new = np.flatnonzero(np.bincount(rows.basis[cells < 0]))
            self.place[new] = np.arange(seen, seen + len(new))
            seen += len(new)
            check_outcomes(seen, self.outcomes)
            cells, self.size = self.place.take(rows.basis), seen * self.outcomes
        cells *= self.outcomes
        cells += rows.outcome
        for name, column in _columns(rows).items():
            self.columns[name].resize((seen, self.outcomes), refcheck=False)
            np.add.at(self.columns[name].reshape(-1), cells, column)
        return cells


def _columns(rows: Records) -> dict[str, Reals]:
    columns = {"observed": rows.count, "exposure": rows.exposure, "accidentals": rows.accidentals}
    return {name: column for name, column in columns.items() if column is not None}


def _tally(head: Records, cells: Integers, table: _Table, *, whole: bool) -> tuple[Tally | None, bool]:
    """Return a tally of the sweeps in the first rows, if any, and whether they are hidden."""
    if not len(cells) or (whole and np.bincount(cells).max() == 1):
        return None, False
    projectors, single = head.exposure is not None, head.count.max() <= 1
    visit: Visit | None = Visit.LISTING
    if not projectors:
        visit = find_visits(cells, head.count, table.outcomes, whole=whole, marginal=head.marginal)
    elif len(cells) > _FEW and not ((steps := np.diff(head.count)).min() < 0 < steps.max()) and steps.any():
        visit = None  # sorted by the counts
    numbers = None
    # Among single shots, a column may as well count the shots of each visit.
    if whole and head.sweep is not None and (visit is None or not single):
        numbers = by_labels(cells if projectors else cells // table.outcomes, head.sweep)
    if whole and numbers is None and projectors and visit is not None:
        numbers = in_turn(cells)
    if visit is None and numbers is None:
        return None, not (single or head.marginal)
    tally = Tally(len(table.place), table.outcomes, visit or Visit.LISTING)
    tally.add(cells, _columns(head), table.size, numbers)
    return tally, False


def _order(rows: Records, cells: Integers, table: _Table) -> Reals:
    """Return the row in which each projector, or else each basis, was last listed."""
    together = table.outcomes if rows.exposure is None else 1
    order = np.zeros(table.size // together)
    order[cells // together] = np.arange(len(cells))
    return order.reshape(table.size // table.outcomes, table.outcomes // together)
