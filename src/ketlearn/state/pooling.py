"""Add up rows in Pauli bases, in memory that grows with the bases and not with the rows."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.limits import check_outcomes
from ketlearn.state.measurement import PauliBases
from ketlearn.state.repeats import Tally, Visit, find_visits
from ketlearn.state.rows import Rows

_HEAD = 2**16  # the first rows, from which the order and the kind of repeats are told


def pool(blocks: Iterator[Rows]) -> dict[str, Any]:
    """Return the fields of a `Counts`, given one or more blocks."""
    held, length = [], 0
    while length < _HEAD and (block := next(blocks, None)) is not None:
        held.append(block)
        length += len(block)
    head, following = held[0] if len(held) == 1 else Rows.join(held), next(blocks, None)
    table, notes = _Table(head), dict[str, None]()
    for rows in chain([head], [] if following is None else [following], blocks):
        cells = table.add(rows)
        if rows is head:
            first, tally = cells, _tally(head, cells, whole=following is None)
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

    def __init__(self, first: Rows) -> None:
        self._qubits, self.size = first.qubits, 0
        self.columns = {name: np.zeros((0, 2**first.qubits)) for name in _columns(first)}
        self.place: Integers = np.full(3**first.qubits, -1)

    def add(self, rows: Rows) -> Integers:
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


def _columns(rows: Rows) -> dict[str, Reals]:
    columns = {"observed": rows.count, "exposure": rows.exposure, "accidentals": rows.accidentals}
    return {name: column for name, column in columns.items() if column is not None}


def _tally(head: Rows, cells: Integers, *, whole: bool) -> Tally | None:
    """Return a tally of the sweeps, unless the first rows show that there are none to tell apart."""
    if not len(cells) or (whole and len(cells) <= _HEAD and len(np.unique(cells)) == len(cells)):
        return None
    if head.exposure is not None:
        return Tally(head.qubits, Visit.LISTING)
    visit = find_visits(cells, head.count, head.qubits, whole=whole, marginal=head.marginal)
    return None if visit is None else Tally(head.qubits, visit)


def _order(rows: Rows, cells: Integers, size: int) -> Reals:
    """Return the row in which each projector, or else each basis, was last listed."""
    shift = rows.qubits if rows.exposure is None else 0
    order = np.zeros(size >> shift)
    order[cells >> shift] = np.arange(len(cells))
    return order.reshape(size >> rows.qubits, 2 ** (rows.qubits - shift))
