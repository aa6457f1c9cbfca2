"""The latest rows of a stream, and where among them the state changed."""

from collections import deque
from typing import Any

import numpy as np
from scipy.special import chdtri, xlogy

from ketlearn.core.arrays import Integers, Reals
from ketlearn.state.counts import Counts
from ketlearn.state.records import Records

# Enough single shots to place a turn of 0.03 rad, or five sweeps of six qubits. Effects take far more memory.
_ROWS, _EFFECT_ROWS = 2**18, 2**12
_BLOCKS = 256  # short blocks are joined once there are this many
_SPACING = 1.2  # the ratio of the ages of successive places at which a change is tried


class RecentRows:
    """Keeps a bounded number of rows. Of all that it got, it holds those from `start`."""

    def __init__(self) -> None:
        self.start = self.end = 0
        self._blocks: deque[Records] = deque()
        self._short = 0

    def add(self, rows: Records) -> None:
        """Keep the next rows, and forget the oldest."""
        self._blocks.append(rows)
        self.end += len(rows)
        self._short = self._short + 1 if len(rows) < _BLOCKS else 0
        if self._short == _BLOCKS:
            self._blocks.append(Records.join([self._blocks.pop() for _ in range(_BLOCKS)][::-1]))
            self._short = 0
        while self.end - self.start - len(self._blocks[0]) >= (
            _ROWS if rows.effects is None else _EFFECT_ROWS
        ):
            self.start += len(self._blocks.popleft())

    def between(self, start: int, end: int) -> Records:
        """Return the rows from `start` to before `end`, or the latest of them."""
        most = _ROWS if self._blocks[0].effects is None else _EFFECT_ROWS
        start, first, parts = max(start, end - most // 2), self.start, []
        for block in self._blocks:
            parts.append(block[max(start - first, 0) : max(end - first, 0)])
            first += len(block)
        return Records.join(parts)


def cells_of(rows: Records) -> Integers:
    """Return a number for each row's outcome, the same for rows of the same effect."""
    if rows.effects is not None:
        return np.unique(rows.effects.reshape(len(rows), -1), axis=0, return_inverse=True)[1].ravel()
    assert rows.basis is not None
    assert rows.outcome is not None
    return np.asarray(rows.basis * 2**rows.qubits + rows.outcome)


def count_settings(rows: Records) -> int:
    """Return the number of distinct bases, or of projectors: the updates of one sweep."""
    settings = rows.basis if rows.exposure is None and rows.basis is not None else cells_of(rows)
    return int(np.count_nonzero(np.bincount(settings)))


def split_at_change(rows: Records, latest: int) -> tuple[int | None, bool]:
    """Return the first row after the change, and whether the two sides plainly differ, by a G test at 0.1%.

    That row is `latest` at most, or None if the change has no place.
    """
    cells, size = cells_of(rows), 1 if rows.exposure is not None else 2**rows.qubits
    places = np.arange(1, latest + 1)
    if rows.exposure is None and rows.basis is not None:  # the outcomes of one basis stay together
        places = 1 + np.flatnonzero(np.diff(rows.basis[: len(places) + 1]) != 0)
    if not len(places):
        return None, False
    places = places[thinned(len(places))]
    width = (cells.max() // size + 1) * size
    index = (
        np.repeat(np.arange(len(places) + 1) * width, np.diff(places, prepend=0, append=len(rows))) + cells
    )

    def tables(amounts: Reals) -> Reals:
        sums = np.bincount(index, amounts, (len(places) + 1) * width)
        return np.asarray(sums, float).reshape(len(places) + 1, -1, size)

    counts = tables(rows.count)
    exposures = counts.sum(axis=2, keepdims=True) if rows.exposure is None else tables(rows.exposure)
    cut = change_point(counts, exposures)
    before, after, both = (
        _log_likelihood(counts[side].sum(axis=0), exposures[side].sum(axis=0)).sum()
        for side in (slice(cut), slice(cut, None), slice(None))
    )
    freedom = np.count_nonzero(counts[:cut].any(axis=0) & exposures[cut:].any(axis=0))
    return int(places[cut - 1]), bool(2 * (before + after - both) > chdtri(max(freedom, 1), 0.001))


def thinned(size: int) -> Integers:
    """Return places among `size`, in order: each of the last, and ever fewer of the earlier ones."""
    ages = np.unique((_SPACING ** np.arange(np.log(size) / np.log(_SPACING) + 1)).astype(int))
    return np.asarray(size - ages[ages <= size][::-1])


def change_point(counts: Reals, exposures: Reals) -> int:
    """Return the first of some periods after the likeliest change, from tables indexed [period, ...].

    With n and t the sums of an outcome's counts and exposures on one side, it maximises Σ n log(n / t) over
    the outcomes and both sides (Hinkley 1970). The exposure of a shot's outcome is the shots of its basis.
    """
    score = np.zeros(len(counts) - 1)
    for order in (slice(None), slice(None, None, -1)):
        n, t = (table[order].cumsum(axis=0)[:-1][order] for table in (counts, exposures))
        score += _log_likelihood(n, t).reshape(len(score), -1).sum(axis=1)
    return len(score) - int(score[::-1].argmax())  # of places that fit alike, the latest


def _log_likelihood(counts: Reals, exposures: Reals) -> Reals:
    return np.asarray(xlogy(counts, counts / np.maximum(exposures, 1e-300)))


def pooled(rows: Records) -> Counts:
    """Return rows as counts, with those of each outcome added up."""
    _, first, index = np.unique(cells_of(rows), return_index=True, return_inverse=True)
    sums: dict[str, Any] = {
        name: np.bincount(index, column)
        for name in ("count", "exposure", "accidentals")
        if (column := getattr(rows, name)) is not None
    }
    one = rows[first]
    named: dict[str, Any] = (
        {"effects": one.effects} if one.effects is not None else {"basis": one.basis, "outcome": one.outcome}
    )
    return Counts.from_rows([Records(dims=rows.dims, has_shots=True, **named, **sums)])
