"""Add up rows in Pauli bases, in memory that grows with the bases and not with the rows."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.limits import check_outcomes
from ketlearn.state.measurement import PauliBases
from ketlearn.state.records import Records
from ketlearn.state.repeats import Tally, Visit, by_labels, find_visits, in_turn

_HEAD = 2**18  # the first rows, from which the order and the kind of repeats are told
_FEW = 8  # rows, which may rise or fall by chance
_HIDDEN = (
    "Settings are listed more than once, in an order that hides the sweeps, so these are not compared. "
    "Number them in a column 'sweep'"
)


def pool(blocks: Iterator[Records]) -> dict[str, Any]:
    """Return the fields of a `Counts`, given one or more blocks."""
    held, length = [], 0
    while length < _HEAD and (block := next(blocks, None)) is not None:
        held.append(block)
        length += len(block)
    head, following = held[0] if len(held) == 1 else Records.join(held), next(blocks, None)
    table = _Table(head)
    first = table.add(head)
    tally, hidden = _tally(head, first, table.size, whole=following is None)
    notes = dict.fromkeys([*head.notes, *[_HIDDEN] * hidden])
    for rows in chain([] if following is None else [following], blocks):
        cells = table.add(rows)
        if tally is not None:
            tally.add(cells, _columns(rows), table.size)
        notes.update(dict.fromkeys(rows.notes))
    bases = np.flatnonzero(table.place >= 0)
    places = table.place[bases]
    in_order = np.array_equal(places, np.arange(len(places)))
    repeats = None if tally is None else tally.repeats(table.columns)
    return {
        "measurement": PauliBases(bases, head.qubits),
        **{name: column if in_order else column[places] for name, column in table.columns.items()},
        "notes": tuple(notes),
        "repeats": repeats and repeats.mapped(lambda sweeps: sweeps[:, places]),
        "order": _order(head, first, table.size)[places] if following is None and length < _HEAD else None,
    }


class _Table:
    """The pooled `columns` as [basis, outcome], with the bases as they came. `place` has the row of each."""

    def __init__(self, first: Records) -> None:
        self._qubits, self.size = first.qubits, 0
        self.columns = {name: np.zeros((0, 2**first.qubits)) for name in _columns(first)}
        self.place: Integers = np.full(3**first.qubits, -1)

    def add(self, rows: Records) -> Integers:
        """Add some rows, and return the place of each in the flat table."""
        assert rows.basis is not None
        assert rows.outcome is not None
        cells, seen = self.place.take(rows.basis), self.size >> self._qubits
        if cells.min(initial=0) < 0:
            new = np.flatnonzero(np.bincount(rows.basis[cells < 0]))
            self.place[new] = np.arange(seen, seen + len(new))
            seen += len(new)
            check_outcomes(seen, self._qubits)
            cells, self.size = self.place.take(rows.basis), seen << self._qubits
        cells <<= self._qubits
        cells += rows.outcome
        for name, column in _columns(rows).items():
            self.columns[name].resize((seen, 2**self._qubits), refcheck=False)
            np.add.at(self.columns[name].reshape(-1), cells, column)
        return cells


def _columns(rows: Records) -> dict[str, Reals]:
    columns = {"observed": rows.count, "exposure": rows.exposure, "accidentals": rows.accidentals}
    return {name: column for name, column in columns.items() if column is not None}


def _tally(head: Records, cells: Integers, size: int, *, whole: bool) -> tuple[Tally | None, bool]:
    """Return a tally of the sweeps in the first rows, if any, and whether they are hidden."""
    if not len(cells) or (whole and np.bincount(cells).max() == 1):
        return None, False
    projectors, single = head.exposure is not None, head.count.max() <= 1
    visit: Visit | None = Visit.LISTING
    if not projectors:
        visit = find_visits(cells, head.count, head.qubits, whole=whole, marginal=head.marginal)
    elif len(cells) > _FEW and not ((steps := np.diff(head.count)).min() < 0 < steps.max()) and steps.any():
        visit = None  # sorted by the counts
    numbers = None
    # Among single shots, a column may as well count the shots of each visit.
    if whole and head.sweep is not None and (visit is None or not single):
        numbers = by_labels(cells if projectors else cells >> head.qubits, head.sweep)
    if whole and numbers is None and projectors and visit is not None:
        numbers = in_turn(cells)
    if visit is None and numbers is None:
        return None, not (single or head.marginal)
    tally = Tally(head.qubits, visit or Visit.LISTING)
    tally.add(cells, _columns(head), size, numbers)
    return tally, False


def _order(rows: Records, cells: Integers, size: int) -> Reals:
    """Return the row in which each projector, or else each basis, was last listed."""
    shift = rows.qubits if rows.exposure is None else 0
    order = np.zeros(size >> shift)
    order[cells >> shift] = np.arange(len(cells))
    return order.reshape(size >> rows.qubits, 2 ** (rows.qubits - shift))
