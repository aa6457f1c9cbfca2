"""Arithmetic on the rows of large tables, written once for the host and for a device.

NumPy sends each intermediate table through main memory. Here the rows are taken in blocks that stay in cache,
and the blocks are shared among the threads.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ketlearn.core import threads
from ketlearn.core.arrays import Reals
from ketlearn.core.devices import Array, beside, fetch, namespace, on_host

_BLOCK, _SHARE = 2**16, 2**18  # entries that stay in cache, and the fewest that repay a thread


def by_rows(function: Callable[..., Array], *tables: Array) -> list[Array]:
    """Return a function of each block of rows of some tables. It may change the blocks in place.

    The first table is the widest. A number stands for a table that holds it everywhere.
    """
    first = tables[0]
    if not on_host(first) or first.ndim < 2 or first.size < 2 * _BLOCK:
        return [function(*tables)]
    length = max(_BLOCK // first.shape[1], 1)
    starts = range(0, len(first), length)

    def run(share: slice) -> list[Array]:
        return [
            function(*(table[row : row + length] if np.ndim(table) else table for table in tables))
            for row in starts[share]
        ]

    count = min(first.size // _SHARE, threads.available()) or 1
    return [part for share in threads.each(run, threads.shares(len(starts), count)) for part in share]


def reduced(function: Callable[..., Sequence[Array]], *tables: Array) -> Reals:
    """Return, on the host and as [quantity, row], what a function reduces each row of some tables to."""
    xp = namespace(tables[0])
    parts = by_rows(lambda *blocks: fetch(xp.stack(function(*blocks))), *tables)
    return parts[0].reshape(len(parts[0]), -1) if len(parts) == 1 else np.concatenate(parts, axis=1)


def mapped(function: Callable[..., Array], *tables: Array) -> Array:
    """Return the table that a function makes of some tables, row by row."""
    if not on_host(tables[0]) or tables[0].size < 2 * _BLOCK:
        return function(*tables)
    out = np.empty(tables[0].shape)
    by_rows(lambda target, *blocks: np.copyto(target, function(*blocks)), out, *tables)
    return out


def random_signs(like: Array, rng: np.random.Generator) -> Array:
    """Return a table of +1 and -1 in single bytes, with the shape and the device of another."""
    if (size := math.prod(like.shape)) < _BLOCK:
        bits = rng.integers(2, size=size, dtype=np.int8)
    else:
        bits = np.unpackbits(np.frombuffer(rng.bytes(size // 8 + 1), np.uint8), count=size).view(np.int8)
    return 2 * beside(bits, like).reshape(like.shape) - 1
