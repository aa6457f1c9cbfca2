"""The kernels of `SampleTree`.

`slabs[row]` is (start, leaves, count): the row owns so many leaves from leaf `start` on, and `count` entries.
A leaf is four slots of `columns` and `values`, one node of `sums`, and six cells of the hash `table`, which
finds a column's slot. In a row's heap, nodes from `leaves` on are its leaves, whose sums are not stored.
`top` is the heap over the rows' squared norms. A sum is recomputed from its children, so it cannot drift.
"""

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.recommend.sparse import Array

SLOTS, CELLS = 4, 6


@kernel
def _weight(values: Reals, sums: Reals, start: int, leaves: int, node: int) -> float:
    if node < leaves:
        return sums[start + node]  # type: ignore[no-any-return]
    at = SLOTS * (start + node - leaves)
    a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
    return a * a + b * b + c * c + d * d  # type: ignore[no-any-return]


@kernel
def _cell(columns: Array, table: Array, start: int, leaves: int, column: int) -> int:
    """Return the cell that holds a column's slot plus one, or the empty cell where it belongs."""
    mixed = (np.uint64(column) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
    first, size = CELLS * start, CELLS * leaves
    cell = first + int(np.int64((mixed * np.uint64(size)) >> np.uint64(32)))
    while table[cell] and columns[SLOTS * start + table[cell] - 1] != column:
        cell = cell + 1 if cell + 1 < first + size else first
    return cell


@kernel
def _resum(values: Reals, sums: Reals, start: int, leaves: int) -> None:
    for node in range(leaves - 1, 0, -1):
        left, right = 2 * node, 2 * node + 1
        sums[start + node] = _weight(values, sums, start, leaves, left) + _weight(
            values, sums, start, leaves, right
        )


@kernel
def move(counts: Integers, old: Integers, new: Integers, source: Array, target: Array) -> None:
    """Copy counts[place] entries from slot old[place] of one array to slot new[place] of another."""
    for place in range(len(counts)):
        for slot in range(counts[place]):
            target[new[place] + slot] = source[old[place] + slot]


@kernel
def index(rows: Integers, slabs: Integers, columns: Array, values: Reals, table: Array, sums: Reals) -> Reals:
    """Fill the tables and sums of rows that have just been moved, and return their squared norms."""
    norms = np.empty(len(rows))
    for place, row in enumerate(rows):
        start, leaves, count = slabs[row, 0], slabs[row, 1], slabs[row, 2]
        for slot in range(count):
            table[_cell(columns, table, start, leaves, columns[SLOTS * start + slot])] = slot + 1
        _resum(values, sums, start, leaves)
        norms[place] = _weight(values, sums, start, leaves, np.int64(1))  # type: ignore[arg-type]
    return norms


@kernel
def store(
    rows: Integers,
    ends: Integers,
    new_columns: Array,
    new_values: Reals,
    slabs: Integers,
    columns: Array,
    values: Reals,
    table: Array,
    sums: Reals,
    norms: Reals,
) -> Integers:
    """Set the entries from ends[place, 0] to ends[place, 1] in rows[place], and its squared norm.

    Return, for each row, the first entry that found no slot, or its end.
    """
    stops = np.empty(len(rows), np.int64)
    for place, row in enumerate(rows):
        start, leaves, count = slabs[row, 0], slabs[row, 1], slabs[row, 2]
        entry, end = ends[place, 0], ends[place, 1]
        many = 8 * (end - entry) > leaves
        while entry < end and leaves:
            cell = _cell(columns, table, start, leaves, new_columns[entry])
            if not table[cell]:
                if count == SLOTS * leaves:
                    break
                columns[SLOTS * start + count] = new_columns[entry]
                count += 1
                table[cell] = count
            slot = table[cell] - 1
            values[SLOTS * start + slot] = new_values[entry]
            node = 0 if many else (leaves + slot // SLOTS) >> 1
            while node:
                left = _weight(values, sums, start, leaves, 2 * node)
                sums[start + node] = left + _weight(values, sums, start, leaves, 2 * node + 1)
                node >>= 1
            entry += 1
        if many:
            _resum(values, sums, start, leaves)
        slabs[row, 2], stops[place] = count, entry
        norms[place] = _weight(values, sums, start, leaves, np.int64(1)) if leaves else 0.0  # type: ignore[arg-type]
    return stops


@kernel
def set_norms(rows: Integers, norms: Reals, top: Reals) -> None:
    """Set squared norms in the heap over the rows, which are in rising order."""
    half = len(top) // 2
    for place in range(len(rows)):
        node = half + rows[place]
        top[node] = norms[place]
        following = half + rows[place + 1] if place + 1 < len(rows) else 0
        while node > 1 and node >> 1 != following >> 1:  # the next row will renew the ancestors it shares
            node, following = node >> 1, following >> 1
            top[node] = top[2 * node] + top[2 * node + 1]


@kernel
def look_up(
    rows: Integers, wanted: Integers, slabs: Integers, columns: Array, values: Reals, table: Array
) -> Reals:
    """Return the entries at (rows, wanted)."""
    found = np.zeros(len(rows))
    for place, row in enumerate(rows):
        start, leaves = slabs[row, 0], slabs[row, 1]
        slot = table[_cell(columns, table, start, leaves, wanted[place])] if leaves else 0
        if slot:
            found[place] = values[SLOTS * start + slot - 1]
    return found


@kernel
def draw_rows(uniforms: Reals, top: Reals) -> Integers:
    """Walk down the heap over the rows. Rounding never leads into a branch of no weight."""
    rows, half = np.empty(len(uniforms), np.int64), len(top) // 2
    for place in range(len(rows)):
        node, rest = 1, uniforms[place] * top[1]
        while node < half:
            node *= 2
            if rest >= top[node] and top[node + 1] > 0:
                node, rest = node + 1, rest - top[node]
        rows[place] = node - half
    return rows


@kernel
def draw_slots(rows: Integers, uniforms: Reals, slabs: Integers, values: Reals, sums: Reals) -> Integers:
    """Walk down each row's heap to a slot."""
    slots = np.empty(len(rows), np.int64)
    for place, row in enumerate(rows):
        start, leaves, node = slabs[row, 0], slabs[row, 1], np.int64(1)
        rest = uniforms[place] * _weight(values, sums, start, leaves, node)  # type: ignore[arg-type]
        while node < leaves:
            node *= 2
            left = _weight(values, sums, start, leaves, node)  # type: ignore[arg-type]
            if rest >= left and _weight(values, sums, start, leaves, node + 1) > 0:  # type: ignore[arg-type]
                node, rest = node + 1, rest - left
        for slot in range(SLOTS * (start + node - leaves), SLOTS * (start + node - leaves + 1)):
            if values[slot] * values[slot] > 0 and rest >= 0:
                slots[place], rest = slot, rest - values[slot] * values[slot]
    return slots
