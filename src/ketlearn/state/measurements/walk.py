"""The maps of Pauli bases on the CPU: a walk over the tree of their letters.

Measuring one qubit turns its four Pauli coefficients into two outcomes. Level j of the tree has measured the
j rightmost qubits, and is an array [z, x, outcome] of d² / 2^j numbers. Bases that end alike share those
levels, so that a pass over all bases costs about three operations an outcome, and stays in cache.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ketlearn.core import threads
from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.labels import from_digits, to_digits
from ketlearn.state.measurements.gradients import SMALLEST

_DOWN, _UP = 1, 2
_SHARE = 2**19  # the fewest outcomes that repay a thread


class Walk:
    """`stages[qubit]` takes the coefficients of I and of the measured letter to the two outcomes."""

    def __init__(self, bases: Integers, stages: Reals) -> None:
        axes = to_digits(bases, 3, len(stages))[:, ::-1]
        rows = np.argsort(from_digits(axes, 3))
        self._visits = np.concatenate([axes[rows], rows[:, None]], axis=1)  # each basis's axes, then its row
        self._stages, self._dimension = stages[::-1].copy(), 1 << len(stages)

    def expand(self, coefficients: Reals) -> Reals:
        """Return table[basis, outcome]."""
        table = np.empty((len(self._visits), self._dimension))
        self._pass(_DOWN, table)(coefficients)
        return table

    def contract(self, table: Reals) -> Reals:
        """Return the adjoint of `expand`."""
        return self._pass(_UP, np.require(table, float, ["C", "W"]))(0.0)

    def divider(self, counts: Reals, total: float) -> Callable[[Reals], Reals]:
        """Return `expand`, the division of counts / total by the result, and `contract`, as one pass.

        Each result is overwritten by the next.
        """
        return self._pass(_DOWN | _UP, np.require(counts, float, ["C", "W"]), total)

    def _pass(self, way: int, table: Reals, scale: float = 1.0) -> Callable[[Reals | float], Reals]:
        dimension = self._dimension
        # Each share repeats the top of the tree, which costs as much as several d² outcomes.
        worth = table.size // max(_SHARE, 6 * dimension**2)
        count = min(worth, threads.available()) if worth > 1 else 1
        length, trees = -(-len(table) // count), np.zeros((count, 2, 2 * dimension**2))
        tops = trees[..., : dimension**2].reshape(count, 2, dimension, dimension)

        def run(index: int, coefficients: Reals | float) -> Reals:
            np.multiply(coefficients, scale, out=tops[index, 0])
            visits = self._visits[index * length : (index + 1) * length]
            _walk(way, trees[index], table, visits, self._stages, SMALLEST * scale)
            return np.asarray(tops[index, 1])

        def run_all(coefficients: Reals | float) -> Reals:
            with threads.mapping(count) as each:
                total, *others = each(run, range(count), [coefficients] * count)
            for other in others:
                total += other
            return np.asarray(total)

        return run_all if count > 1 else partial(run, 0)


@kernel
def _walk(way: int, trees: Reals, table: Reals, visits: Integers, stages: Reals, floor: float) -> None:
    """Visit the bases in turn. `trees` holds the levels end to end, for the way down and for the way up.

    The last level is the table itself, which is written, read, or divided by.
    """
    down, up, last, dimension = trees[0], trees[1], len(stages) - 1, table.shape[1]
    idle, half = np.uint64(2 * dimension * (dimension - 2)), np.uint64(dimension >> 1)
    a, b, c, d = stages[last, 0, 0], stages[last, 0, 1], stages[last, 1, 0], stages[last, 1, 1]
    for i in range(dimension * dimension):
        up[i] = 0.0
    opened = 0
    for basis in range(len(visits)):
        if way & _DOWN:
            for level in range(opened, last):
                _level(down, way & 0, dimension, level, visits[basis, level], stages[level])
        axis, outcomes = visits[basis, last], table[visits[basis, last + 1]]
        measured = idle + np.uint64(2 * (axis != 0) + (axis != 2)) * half
        if way == _DOWN:
            for i in range(half):
                u, v = down[idle + i], down[measured + i]
                outcomes[i], outcomes[half + i] = a * u + b * v, c * u + d * v
        else:
            for i in range(half):
                zero, one = outcomes[i], outcomes[half + i]
                if way & _DOWN:
                    u, v = down[idle + i], down[measured + i]
                    p, q = a * u + b * v, c * u + d * v
                    p, q = p if p > floor else floor, q if q > floor else floor
                    zero, one = zero / p, one / q
                up[idle + i] += a * zero + c * one
                up[measured + i] += b * zero + d * one
        opened = 0
        while (
            basis + 1 < len(visits) and opened < last and visits[basis + 1, opened] == visits[basis, opened]
        ):
            opened += 1
        if way & _UP:
            for level in range(last - 1, opened - 1, -1):
                _level(up, way & _UP, dimension, level, visits[basis, level], stages[level])


@kernel
def _level(tree: Reals, upwards: int, dimension: int, level: int, axis: int, stage: Reals) -> None:
    """Fill the next level from this one; or, upwards, add the adjoint to this one and clear the next."""
    side, width = dimension >> level, np.uint64(1 << level)
    here, half = 2 * dimension * (dimension - side), side >> 1
    letter = np.uint64(((axis != 0) * side + (axis != 2)) << level)
    a, b, c, d = stage[0, 0], stage[0, 1], stage[1, 0], stage[1, 1]
    # One loop runs over z and x. Given two, LLVM tests the whole of both for overlap, and does not vectorise.
    for rest in range(half * half):
        idle = np.uint64(here + ((rest + (rest & -half)) << level + 1))
        zero = np.uint64(here + dimension * side + (rest << level + 1))
        measured, one = idle + letter, zero + width
        if upwards:
            for i in range(width):
                u, v = tree[zero + i], tree[one + i]
                tree[idle + i] += a * u + c * v
                tree[measured + i] += b * u + d * v
                tree[zero + i] = tree[one + i] = 0.0
        else:
            for i in range(width):
                u, v = tree[idle + i], tree[measured + i]
                tree[zero + i], tree[one + i] = a * u + b * v, c * u + d * v
