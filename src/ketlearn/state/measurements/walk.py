"""The maps of Pauli bases on the CPU: a walk over the tree of their letters.

Measuring one qubit turns its four Pauli coefficients into two outcomes. Level j of the tree has measured the
j leftmost qubits, and is an array [letters of the rest, outcome] of d² / 2^j numbers. Bases that start alike
share those levels, so that a pass over all bases costs about three operations an outcome, and stays in cache.
"""

from collections.abc import Callable

import numpy as np

from ketlearn.core import threads
from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.core.packs import Floats, aligned, at_least, load, prefetch, store, unzipped, width, zipped
from ketlearn.state.labels import to_digits
from ketlearn.state.measurements import sites
from ketlearn.state.measurements.gradients import SMALLEST

_DOWN, _UP = 1, 2
_LETTERS = np.array([1, 3, 2])  # the places of X, Y and Z among a qubit's coefficients
_SHARE = 2**19  # the fewest outcomes that repay a thread
_AHEAD = 2048  # counts, which are fetched while the upper levels are worked on


class Walk:
    """`stages[qubit]` takes the coefficients of I and of the measured letter to the two outcomes."""

    def __init__(self, bases: Integers, stages: Reals) -> None:
        rows, self._stages = np.argsort(bases, kind="stable"), stages
        letters = _LETTERS[to_digits(bases[rows], 3, len(stages))]
        self._visits = np.concatenate([letters, rows[:, None]], axis=1)  # each basis's letters, then its row

    def expand(self, coefficients: Reals) -> Reals:
        """Return table[basis, outcome]."""
        table = aligned((len(self._visits), len(coefficients)), float)
        self._pass(_DOWN, table)(coefficients)
        return table

    def expander(self, shape: tuple[int, ...], dtype: type) -> Callable[[Floats], Floats]:
        """Return the map from a matrix, held as in `excess`, to its table. A result overwrites the last."""
        run = self._pass(_DOWN, table := aligned(shape, dtype), matrices=True)
        return lambda matrix: (run(matrix), table)[1]

    def contract(self, table: Reals) -> Reals:
        """Return the adjoint of `expand`."""
        return self._pass(_UP, table)(None)

    def divider(self, counts: Reals, total: float) -> Callable[[Reals], Reals]:
        """Return `expand`, the division of counts / total by the result, and `contract`, as one pass."""
        run = self._pass(_DOWN | _UP, counts)
        return lambda coefficients: run(coefficients) / total

    def excess(self, counts: Floats) -> Callable[[Floats], Floats]:
        """Return the map from X to Σ_k (n_k / p_k - shots of the basis) E_k, in the precision of the counts.

        Both matrices are held as their real part plus their imaginary part. Each result overwrites the last.
        """
        return self._pass(_DOWN | _UP, counts, matrices=True)

    def _pass(self, way: int, table: Floats, *, matrices: bool = False) -> Callable[[Floats | None], Floats]:
        table, (bases, dimension), qubits = (
            np.require(table, None, ["C", "W"]),
            table.shape,
            len(self._stages),
        )
        size, kind = dimension**2, table.dtype
        stages, there = (
            self._stages.astype(kind),
            (sites.TO_PAULI if matrices else sites.AS_THEY_ARE).astype(kind),
        )
        back, signs = there.T.copy(), sites.signs(qubits, kind) if matrices else None
        shots = table.sum(axis=1) if matrices and way & _UP else np.zeros(bases, kind)
        # Each share repeats the top of the tree, which costs as much as several d² outcomes.
        worth = table.size // max(_SHARE, 6 * size)
        shares = (
            np.array_split(self._visits, min(worth, threads.available())) if worth > 1 else [self._visits]
        )
        trees, result = aligned((len(shares), 4 * size), kind), aligned((dimension, dimension), kind)
        top, spare, sums = trees[0, :size], trees[0, size : 2 * size], trees[:, 2 * size : 3 * size]
        first, flat = sums[0], result.ravel()
        trees[:, 3 * size :] = 0

        def visit(share: int) -> None:
            if share and way & _DOWN:
                trees[share, :size] = top
            _walk(way, trees[share], table, shares[share], stages, shots)

        def run(square: Floats | None) -> Floats:
            if square is not None:
                sites.reorder(np.require(square, kind, "W").ravel(), top, spare, there, qubits, False)
                if signs is not None:
                    np.multiply(top, signs, out=top)
            if len(shares) == 1:
                visit(0)
            else:
                threads.each(visit, range(len(shares)))
                for other in sums[1:] if way & _UP else ():
                    np.add(first, other, out=first)
            if signs is not None and way & _UP:
                np.multiply(first, signs, out=first)
            if way & _UP:
                sites.reorder(first, flat, spare, back, qubits, True)
            return result

        return run


@kernel
def _walk(way: int, tree: Floats, table: Floats, visits: Integers, stages: Floats, shots: Floats) -> None:
    """Visit the bases in turn. `tree` holds the levels end to end for the way down, and again for the way up.

    The last level is the table itself, which is written, read, or divided by. On the way up, each level is
    added to the one above, and cleared.
    """
    last, outcomes, step, up = len(stages) - 1, table.shape[1], width(table), len(tree) >> 1
    for i in range(0, up >> 1, step):
        store(tree, up + i, 0)
    opened = 0
    for basis in range(len(visits)):
        for level in range(opened, last if way & _DOWN else 0):
            a, b, c, d = stages[level, 0, 0], stages[level, 0, 1], stages[level, 1, 0], stages[level, 1, 1]
            quarter = up >> level + 3
            idle, below = up - 8 * quarter, up - 4 * quarter
            measured = idle + visits[basis, level] * quarter
            for i in range(0, quarter, step):
                u, v = load(tree, idle + i), load(tree, measured + i)
                u, v = zipped(u * a + v * b, u * c + v * d)
                store(tree, below + 2 * i, u)
                store(tree, below + 2 * i + step, v)

        a, b, c, d = stages[last, 0, 0], stages[last, 0, 1], stages[last, 1, 0], stages[last, 1, 1]
        idle, row, taken = (
            up - 4 * outcomes,
            visits[basis, last + 1] * outcomes,
            shots[visits[basis, last + 1]],
        )
        measured = idle + visits[basis, last] * (outcomes >> 1)
        for i in range(0, outcomes >> 1, step):
            u, v, place = load(tree, idle + i), load(tree, measured + i), row + 2 * i
            u, v = u * a + v * b, u * c + v * d
            if way == _DOWN:
                u, v = zipped(u, v)
                store(table, place, u)
                store(table, place + step, v)
                continue
            prefetch(table, place + _AHEAD)
            prefetch(table, place + _AHEAD + step)
            zero, one = unzipped(load(table, place), load(table, place + step))
            if way & _DOWN:
                zero, one = zero / at_least(u, SMALLEST) - taken, one / at_least(v, SMALLEST) - taken
            store(tree, up + idle + i, load(tree, up + idle + i) + zero * a + one * c)
            store(tree, up + measured + i, load(tree, up + measured + i) + zero * b + one * d)

        opened = 0
        while (
            basis + 1 < len(visits) and opened < last and visits[basis + 1, opened] == visits[basis, opened]
        ):
            opened += 1
        for level in range(last - 1, opened - 1 if way & _UP else last, -1):
            a, b, c, d = stages[level, 0, 0], stages[level, 0, 1], stages[level, 1, 0], stages[level, 1, 1]
            quarter = up >> level + 3
            idle, below = 2 * up - 8 * quarter, 2 * up - 4 * quarter
            measured = idle + visits[basis, level] * quarter
            for i in range(0, quarter, step):
                zero, one = unzipped(load(tree, below + 2 * i), load(tree, below + 2 * i + step))
                store(tree, below + 2 * i, 0)
                store(tree, below + 2 * i + step, 0)
                store(tree, idle + i, load(tree, idle + i) + zero * a + one * c)
                store(tree, measured + i, load(tree, measured + i) + zero * b + one * d)
