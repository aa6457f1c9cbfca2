"""A last line with no line end, which is cut short if the file was copied while it was being written."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ketlearn.state.records import Records

_TAKEN = "The last line has no line end. It is taken to be whole"
_LEFT_OUT = (
    "The last basis is left out: its line has no line end, and it has {:,.0f} of the {:,.0f} shots of the "
    "others. If it is whole, end it with a line end"
)
_WITNESSES = 2  # bases with equal shots, which show how many the last should have


def without_cut_end(blocks: Iterable[Records]) -> Iterator[Records]:
    """Yield the blocks of a whole source, less a last basis that its shots show to be cut short.

    Where the other bases have unequal shots, nothing shows that, and a note says that the line was counted.
    """
    held = None
    for rows in blocks:
        if rows.unfinished and len(rows) and held is not None:
            if held.label == rows.label:
                rows, held = Records.join([held, rows]), None
            rows = _judged(rows)
        if held is not None:
            yield held
        held = rows
    if held is not None:
        yield held


def _judged(rows: Records) -> Records:
    if rows.basis is not None and rows.exposure is None and rows.count.max() > 1 and not rows.leaked:
        changes = (rows.basis[1:] != rows.basis[:-1]).any(axis=tuple(range(1, rows.basis.ndim)))
        starts = np.append(0, np.flatnonzero(changes) + 1)
        *others, last = np.add.reduceat(rows.count, starts).tolist()
        usual = set(
            others[1:] if len(others) > _WITNESSES else others
        )  # the first may begin in another block
        if len(others) >= _WITNESSES and len(usual) == 1 and last <= (shots := usual.pop()):
            if last == shots:
                return rows
            if rows.has_shots is not False and last.is_integer() and shots.is_integer():
                return replace(rows[: starts[-1]], notes=(*rows.notes, _LEFT_OUT.format(last, shots)))
    return replace(rows, notes=(*rows.notes, _TAKEN))
