"""The sampling tree of Kerenidis and Prakash (2017), which draws entries by their squares."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Integers, Reals, as_reals, describe_first
from ketlearn.core.checks import Seed, generator, number, whole
from ketlearn.core.errors import InputError
from ketlearn.recommend import tree_kernels as kernels
from ketlearn.recommend.sparse import Sparse, as_sparse, build, entries, row_counts, sort_stably, with_values
from ketlearn.recommend.tree_kernels import CELLS, SLOTS

MAX_ROWS, MAX_COLUMNS = 2**28, 2**31 - 1
_LARGEST = 1e140  # squares must add up without overflow


class SampleTree:
    """A real matrix A with a binary tree of squares over each row, and another over the rows.

    This is the structure of Kerenidis and Prakash (2017), which Tang (2019) samples. Reading an entry takes
    constant time, and setting or drawing one takes logarithmic time (amortised, where a row grows). Memory is
    about 20 bytes an entry and 50 a row.

    Args:
        shape: The rows and the columns of a matrix that starts as zeros.

    Raises:
        InputError: If they are past `MAX_ROWS` or `MAX_COLUMNS`.

    >>> tree = SampleTree((2, 3))
    >>> tree.update([0, 1, 0], [2, 0, 2], [9.0, 4.0, 3.0])
    >>> tree.get(0, 2), tree.norm, tree.sample_columns([1, 0], seed=0)
    (3.0, 5.0, array([0, 2]))
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        if not isinstance(shape, tuple | list) or len(shape) != 2:
            raise InputError(f"The shape must be (rows, columns), not {shape!r}.")
        self.shape = (
            whole(shape[0], "The rows", most=MAX_ROWS),
            whole(shape[1], "The columns", most=MAX_COLUMNS),
        )
        self._slabs = np.zeros((self.shape[0], 3), np.int64)
        self._top = np.zeros(2 << (self.shape[0] - 1).bit_length())
        self._columns, self._table = np.zeros(0, np.int32), np.zeros(0, np.int32)
        self._values, self._sums = np.zeros(0), np.zeros(0)
        self._used = 0  # leaves handed out, abandoned ones included

    @classmethod
    def from_sparse(cls, matrix: object) -> "SampleTree":
        """Store a whole matrix.

        Args:
            matrix: A SciPy or a dense matrix, of shape (rows, columns).

        Returns:
            The tree, which holds a copy.

        Raises:
            InputError: If a value is not finite, or so large that its square would overflow.
        """
        given = as_sparse(matrix)
        _check_size(given.data)
        tree = cls(given.shape)
        rows = np.flatnonzero(row_counts(given))
        tree._slabs[:, 2] = row_counts(given)
        tree._columns, tree._values = given.indices, np.require(given.data, requirements="W")
        capacities = -(-tree._slabs[rows, 2] // SLOTS)
        tree._repack(rows, given.indptr[rows].astype(np.int64), capacities, int(capacities.sum()))
        return tree

    @property
    def entries(self) -> int:
        """The number of stored entries."""
        return int(self._slabs[:, 2].sum())

    @property
    def nbytes(self) -> int:
        """The memory held."""
        return sum(
            a.nbytes for a in (self._slabs, self._top, self._columns, self._values, self._table, self._sums)
        )

    @property
    def norm(self) -> float:
        """The Frobenius norm."""
        return float(np.sqrt(self._top[1]))

    def row_norms(self, rows: ArrayLike) -> Reals:
        """Read the norms of some rows, each in constant time.

        Args:
            rows: Their places, of any shape.

        Returns:
            |A_i| for each, of the same shape.
        """
        return np.sqrt(self._top[len(self._top) // 2 + self._checked(rows, 0)])

    def get(self, rows: ArrayLike, columns: ArrayLike) -> Any:
        """Read entries.

        Args:
            rows: One place, or an array of them.
            columns: The same, of a shape that broadcasts with `rows`.

        Returns:
            A[rows, columns], as a float or an array. It is zero where nothing is stored.

        Raises:
            InputError: If a place lies outside the matrix, or the shapes do not match.
        """
        i, j = _together(self._checked(rows, 0), self._checked(columns, 1))
        found = kernels.look_up(
            i.flatten(), j.flatten(), self._slabs, self._columns, self._values, self._table
        )
        return found.reshape(i.shape) if i.ndim else float(found[0])

    def update(self, rows: ArrayLike, columns: ArrayLike, values: ArrayLike) -> None:
        """Set one entry, or many in any order. Where a place is given twice, the last value counts.

        Args:
            rows: One place, or an array of them.
            columns: The same.
            values: The new values. The three shapes must broadcast together.

        Raises:
            InputError: If they do not, a place lies outside the matrix, or a value is too large. Nothing is
                set then.
        """
        given = _together(self._checked(rows, 0), self._checked(columns, 1), as_reals(values, "The values"))
        i, j, x = (array.reshape(-1) for array in given)
        _check_size(x)
        if not len(i):
            return
        order, i = sort_stably(i)
        ends = np.flatnonzero(np.diff(i, prepend=-1, append=-1))
        touched, j, x = i[ends[:-1]], j.astype(np.int32)[order], x[order]
        spans = np.stack([ends[:-1], ends[1:]], axis=1)
        while len(touched):
            norms = np.empty(len(touched))
            spans[:, 0] = kernels.store(touched, spans, j, x, self._slabs, *self._pool(), norms)
            kernels.set_norms(touched, norms, self._top)
            full = spans[:, 0] < spans[:, 1]
            touched, spans = touched[full], spans[full]
            if len(touched):
                counts = self._slabs[touched, 2]
                # Entries that repeat need no slot, so a long batch is trusted only so far.
                wanted = counts + np.clip(spans[:, 1] - spans[:, 0], counts // 2, 8 * counts + 256)
                self._grow(touched, -(-wanted // SLOTS))

    def sample_rows(self, size: int, *, seed: Seed = None) -> Integers:
        """Draw rows independently, with P(i) = |A_i|² / |A|².

        Args:
            size: The number of draws.
            seed: The seed of the draws.

        Returns:
            The rows, of shape (size,).

        Raises:
            InputError: If the matrix is zero.
        """
        if not self._top[1]:
            raise InputError("Cannot draw from a matrix of zeros. Store a non-zero entry first.")
        return kernels.draw_rows(generator(seed).random(whole(size, "The size", 0)), self._top)

    def sample_columns(self, rows: ArrayLike, *, seed: Seed = None) -> Integers:
        """Draw a column from each of some rows, with P(j | i) = A_ij² / |A_i|².

        Args:
            rows: The rows i, of any shape.
            seed: The seed of the draws.

        Returns:
            The columns, of the same shape.

        Raises:
            InputError: If one of the rows is zero.
        """
        i = self._checked(rows, 0)
        if (empty := self.row_norms(i) == 0).any():
            raise InputError(f"Cannot draw from row {i[empty].flat[0]}, which is zero. Choose another.")
        slots = kernels.draw_slots(
            i.flatten(), generator(seed).random(i.size), self._slabs, self._values, self._sums
        )
        return self._columns[slots].astype(np.int64).reshape(i.shape)

    def sample_entries(self, size: int, *, seed: Seed = None) -> tuple[Integers, Integers]:
        """Draw entries independently, with P(i, j) = A_ij² / |A|².

        Args:
            size: The number of draws.
            seed: The seed of the draws.

        Returns:
            Their rows and their columns, each of shape (size,).

        Raises:
            InputError: If the matrix is zero.
        """
        rng = generator(seed)
        rows = self.sample_rows(size, seed=rng)
        return rows, self.sample_columns(rows, seed=rng)

    def to_sparse(self, rows: ArrayLike | None = None) -> Sparse:
        """Copy some rows, or all.

        Args:
            rows: Their places, in the order wanted.

        Returns:
            A SciPy CSR array of shape (rows, columns).
        """
        slabs = self._slabs if rows is None else self._slabs[self._checked(rows, 0).reshape(-1)]
        counts = slabs[:, 2].copy()
        starts = np.r_[0, counts.cumsum()]
        columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
        for source, target in (self._columns, columns), (self._values, values):
            kernels.move(counts, SLOTS * slabs[:, 0], starts, source, target)
        matrix = build(values, columns, starts, self.shape[1])
        matrix.sort_indices()
        return matrix

    def _pool(self) -> tuple[Any, Any, Any, Any]:
        return self._columns, self._values, self._table, self._sums

    def _grow(self, rows: Integers, capacities: Integers) -> None:
        """Move rows to larger slabs at the end of the pool, or all rows to a larger pool."""
        if self._used + capacities.sum() > len(self._sums):
            every = self._slabs[:, 1].copy()
            every[rows] = capacities
            rows = np.flatnonzero(every)
            size = int(every.sum() * 1.25) + len(every) // 16  # spare leaves pay for this pass over the rows
            self._repack(rows, SLOTS * self._slabs[rows, 0], every[rows], size)
            return
        starts = self._used + capacities.cumsum() - capacities
        for array in self._columns, self._values:
            kernels.move(self._slabs[rows, 2], SLOTS * self._slabs[rows, 0], SLOTS * starts, array, array)
        self._settle(rows, starts, capacities)

    def _repack(self, rows: Integers, slots: Integers, capacities: Integers, size: int) -> None:
        starts, counts = capacities.cumsum() - capacities, self._slabs[rows, 2]
        # Zeroed pages cost nothing until written, so each old array goes before the next new one fills.
        columns, values = np.zeros(SLOTS * size, np.int32), np.zeros(SLOTS * size)
        self._table, self._sums, self._used = np.zeros(CELLS * size, np.int32), np.zeros(size), 0
        kernels.move(counts, slots, SLOTS * starts, self._columns, columns)
        self._columns = columns
        kernels.move(counts, slots, SLOTS * starts, self._values, values)
        self._values = values
        self._settle(rows, starts, capacities)

    def _settle(self, rows: Integers, starts: Integers, capacities: Integers) -> None:
        self._slabs[rows, 0], self._slabs[rows, 1] = starts, capacities
        self._used += int(capacities.sum())
        kernels.set_norms(rows, kernels.index(rows, self._slabs, *self._pool()), self._top)

    def _checked(self, places: ArrayLike, axis: int) -> Integers:
        array, what = np.asarray(places), ("Rows", "Columns")[axis]
        if array.size and array.dtype.kind not in "iu":
            raise InputError(f"{what} must be whole numbers, not {array.dtype} values.")
        if array.size and (array.min() < 0 or array.max() >= self.shape[axis]):
            faulty = describe_first(array, (array < 0) | (array >= self.shape[axis]))
            raise InputError(f"{what} must be from 0 to {self.shape[axis] - 1}, but {faulty}.")
        return array.astype(np.int64, copy=False)


def subsample(matrix: object, p: float, *, seed: Seed = 0) -> Sparse:
    """Thin a matrix at random, so that its mean stays the same (Achlioptas and McSherry 2007).

        Â_ij = A_ij / p with probability p, and otherwise 0.

    Args:
        matrix: A, dense or sparse.
        p: The probability of keeping an entry.
        seed: The seed of the draws.

    Returns:
        Â, as a SciPy CSR array.

    Raises:
        InputError: If p is not above 0 and at most 1.
    """
    if not number(p, "p", most=1):
        raise InputError("p must be above 0.")
    given = as_sparse(matrix)
    kept = entries(given, generator(seed).random(given.nnz) < p)
    return with_values(kept, kept.data / p)


def _together(*arrays: Any) -> Any:
    try:
        return np.broadcast_arrays(*arrays)
    except ValueError:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise InputError(f"The shapes {shapes} do not match. Give as many of each.") from None


def _check_size(values: Reals) -> None:
    if values.size and max(values.max(), -values.min()) > _LARGEST:
        raise InputError(f"The values must be below {_LARGEST:g} in size. Rescale them.")
