"""The maps of Pauli bases on a device: the twin of the walk, as two matrix products.

The last few qubits go through the dense map to all of their bases, as long as most of those were measured.
For each distinct start of a basis, the coefficients of its substrings are gathered and transformed.
A pass thus reads and writes the table only a few times, and costs in proportion to the bases.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.devices import Array, Device, namespace, put
from ketlearn.state.labels import basis_masks
from ketlearn.state.measurements.gradients import SMALLEST

_MOST_DENSE = 3  # qubits. With more, the product's arithmetic outweighs the traffic that it saves


class Products:
    """Tables are held as [first outcomes, start and end of the basis, last outcomes]."""

    def __init__(self, bases: Integers, stages: Reals, device: Device) -> None:
        for last in range(min(len(stages), _MOST_DENSE), -1, -1):
            starts, start_of = np.unique(bases // 3**last, return_inverse=True)
            if len(starts) * 3**last <= 2 * len(bases):
                break
        first = len(stages) - last
        self._first, self._last, self._columns = 2**first, 2**last, len(starts) * 3**last
        self._slots = put(start_of * 3**last + bases % 3**last, device)
        kept = put(_substrings(first)[:, None], device)
        self._gathered = (kept & put(basis_masks(starts, first), device)).ravel()
        self._left = put(np.ones((1, 1)), device)
        for stage in put(stages[:first], device):
            self._left = namespace(stage).kron(self._left, stage)
        right, ends = np.zeros((4**last, 3**last, 2**last)), np.arange(3**last)
        transform = np.asarray(reduce(np.kron, [np.ones((1, 1)), *stages[first:]]))
        right[_substrings(last)[:, None] & basis_masks(ends, last), ends] = transform.T[:, None]
        self._right = put(right.reshape(4**last, -1), device)

    def expand(self, coefficients: Array) -> Array:
        """Return table[basis, outcome]."""
        return self._down(coefficients).swapaxes(0, 1)[self._slots].reshape(len(self._slots), -1)

    def contract(self, table: Array) -> Array:
        """Return the adjoint of `expand`."""
        return self._up(self._held(table))

    def divider(self, counts: Array, total: float) -> Callable[[Array], Array]:
        """Return `expand`, the division of counts / total by the result, and `contract`."""
        held = self._held(counts)
        return lambda coefficients: self._up(held / self._down(coefficients).clip(SMALLEST)) / total

    def _held(self, table: Array) -> Array:
        held = table.new_zeros((self._first, self._columns, self._last))
        return held.index_add_(1, self._slots, table.reshape(-1, self._first, self._last).swapaxes(0, 1))

    def _down(self, coefficients: Array) -> Array:
        first, last = self._first, self._last
        split = coefficients.reshape(first, last, first, last).swapaxes(1, 2).reshape(first**2, -1)
        started = self._left @ split.index_select(0, self._gathered).reshape(first, -1)
        return (started.reshape(-1, last**2) @ self._right).reshape(first, -1, last)

    def _up(self, held: Array) -> Array:
        first, last = self._first, self._last
        started = held.reshape(-1, self._right.shape[1]) @ self._right.T
        parts = (self._left.T @ started.reshape(first, -1)).reshape(-1, last**2)
        split = held.new_zeros((first**2, last**2)).index_add_(0, self._gathered, parts)
        return split.reshape(first, first, last, last).swapaxes(1, 2).reshape(first * last, -1)


def _substrings(qubits: int) -> Integers:
    """Return the mask that keeps the letters of each subset of the qubits."""
    return np.arange(1 << qubits) * ((1 << qubits) + 1)
