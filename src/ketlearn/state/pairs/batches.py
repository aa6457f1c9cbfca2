"""From shots of many qubits to the counts of each neighbouring pair, in batches."""

from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.state.records import Records
from ketlearn.state.stamps import as_written

SHOTS = 144  # in a batch at least: four for each outcome of a pair's nine bases. No alarm comes sooner
_CELLS = 36
_ENTRIES = 2**20  # rows times qubits that are counted at once


class Batch(NamedTuple):
    """The `counts` [pair, basis, outcome] of some updates, and the totals and the time at its end."""

    counts: Reals
    updates: int
    shots: float
    time: float | None
    when: str | None


class Batches:
    """Gathers rows. The rows of one basis and one time are one update, which no batch cuts in two.

    A file may list a basis's shots sorted by outcome, and any part of those would look like another state.
    """

    def __init__(self, qubits: int) -> None:
        self._qubits, self._open = qubits, Batch(np.zeros((qubits - 1, 9, 4)), 0, 0.0, None, None)
        self._basis: Integers | None = None  # of the latest row
        self._closed = 0.0  # the shots before the open batch

    def add(self, rows: Records) -> list[Batch]:
        """Take rows whose bases and outcomes are digits [row, qubit], and return the whole batches."""
        step = max(_ENTRIES // self._qubits, 1)
        return [
            batch for start in range(0, len(rows), step) for batch in self._add(rows[start : start + step])
        ]

    def finish(self) -> list[Batch]:
        """Return the open batch, if it has shots."""
        last, self._open = self._open, self._open._replace(counts=np.zeros_like(self._open.counts))
        empty, self._closed = last.shots == self._closed, last.shots
        return [] if empty else [last]

    def _add(self, rows: Records) -> list[Batch]:
        assert rows.basis is not None
        held = self._open
        first = self._basis is None or not np.array_equal(rows.basis[0], self._basis)
        begins = np.append(first, (rows.basis[1:] != rows.basis[:-1]).any(1))
        if rows.time is not None:
            begins |= np.diff(rows.time, prepend=np.nan if held.time is None else held.time) != 0
        # Totals before each row, and after the last.
        updates, shots = (
            held.updates + np.append(0, begins.cumsum()),
            held.shots + np.append(0, rows.count.cumsum()),
        )
        starts, cuts = np.flatnonzero(begins), []
        before = shots[starts]
        while (next_one := np.searchsorted(before, self._closed + SHOTS)) < len(starts):
            cuts.append(int(starts[next_one]))
            self._closed = float(before[next_one])
        tables = _tables(rows, cuts)
        tables[0] += held.counts
        batches = []
        for counts, end in zip(tables, [*cuts, len(rows)], strict=True):
            time, when = held.time, held.when
            if end and rows.time is not None:
                when = as_written(rows.stamps, time := float(rows.time[end - 1]))
            batches.append(Batch(counts, int(updates[end]), float(shots[end]), time, when))
        self._open, self._basis = batches.pop(), rows.basis[-1].copy()
        return batches


def _tables(rows: Records, cuts: list[int]) -> Reals:
    """Return counts[batch, pair, basis, outcome]. A pair has no count where one of it was left alone."""
    assert rows.basis is not None
    assert rows.outcome is not None
    axes, bits, pairs = rows.basis.astype(np.uint8), rows.outcome.astype(np.uint8), rows.qubits - 1
    cells = 12 * axes[:, :-1] + 4 * axes[:, 1:] + 2 * bits[:, :-1] + bits[:, 1:]
    cells[(axes[:, :-1] > 2) | (axes[:, 1:] > 2)] = _CELLS
    batch = np.searchsorted(cuts, np.arange(len(rows)), side="right")
    places = (batch[:, None] * pairs + np.arange(pairs)) * (_CELLS + 1) + cells
    sums = np.bincount(places.ravel(), rows.count.repeat(pairs), (len(cuts) + 1) * pairs * (_CELLS + 1))
    return np.asarray(sums, float).reshape(-1, pairs, _CELLS + 1)[..., :_CELLS].reshape(-1, pairs, 9, 4)


def pair_rows(counts: Reals) -> tuple[Records, Integers]:
    """Return one pair's counts[batch, basis, outcome] as rows, and the batch of each update in them."""
    batch, basis = np.nonzero(counts.any(axis=2))
    outcome = np.tile(np.arange(4), len(basis))
    count = counts[batch, basis].ravel()
    return Records(dims=(2, 2), basis=basis.repeat(4), outcome=outcome, count=count, has_shots=True), batch
