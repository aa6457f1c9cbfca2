"""What each basis saw of each subset of a few qubits, and how that bears on their Pauli strings.

A subset S is a mask with the leftmost qubit in the highest bit, and its weight |S| is its size. A shot's
parity x_S is the product of its scores on S. In a basis with directions n_q, its mean is

    Σ_P D_bP ⟨P⟩,    D_bP = Π_q n_q[axis of P on q]

over the strings P that act on just S. In a Pauli basis, one D is 1 and the others are 0. Strings are numbered
as in `core.pauli`.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ketlearn.core import density, pauli, progress
from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.limits import MAX_QUBITS
from ketlearn.state.labels import from_digits, to_digits
from ketlearn.state.shadows.bases import UNMEASURED, ShotsByBasis
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.vocabulary.tensors import Tensors, to_dense

MAX_PARITIES = 2**26  # subsets times bases: 512 MiB a table
_BASES_AT_ONCE = 2**10


def have_room(shots: ShotsByBasis) -> bool:
    """Say whether the table of every subset in every basis is within the limits."""
    qubits = shots.bits.shape[1]
    return bool(qubits <= MAX_QUBITS and len(shots) << qubits <= MAX_PARITIES)


class Parities:
    """The sums of x_S over the shots of each basis, by a Walsh transform of its counts.

    Attributes:
        sums: Σ x_S, of shape (2^k, bases).
        shots: The shots of each basis.
    """

    def __init__(self, grouped: ShotsByBasis, flips: Flips) -> None:
        self.grouped, self.flips, self.shots = grouped, flips, grouped.shots
        self.qubits = grouped.bits.shape[1]
        self._outcome = from_digits(grouped.bits, 2)
        self._stages = np.stack([np.ones_like(flips.scores), flips.scores], axis=1)
        self.sums = self.transformed(self._stages)

    def transformed(self, stages: Reals) -> Reals:
        """Return counts[outcome, basis], multiplied by the tensor product of one 2x2 matrix a qubit."""
        table = np.zeros((2**self.qubits, len(self.grouped)))
        table[self._outcome, self.grouped.basis] = self.grouped.count
        pauli.transform(table.reshape(-1), np.ascontiguousarray(stages))
        return table

    @cached_property
    def squares(self) -> Reals:
        """Σ x_S², of the shape of `sums`."""
        if self.flips.perfect:
            return np.broadcast_to(self.shots, self.sums.shape)
        return self.transformed(self._stages**2)

    @cached_property
    def weights(self) -> Integers:
        """|S| for each subset."""
        return np.bitwise_count(np.arange(2**self.qubits)).astype(np.int64)

    def by_weight(self) -> Iterator[tuple[int, Integers]]:
        """Yield each weight from 1 on, with its subsets."""
        for weight in progress.steps(range(1, self.qubits + 1)):
            yield weight, np.flatnonzero(self.weights == weight)

    def shot_variance(self, slopes: Reals, centres: Reals) -> float:
        """Return Σ (Σ_S slopes[S, b] x_S − centres[b])² over all shots. It overwrites `slopes`."""
        pauli.transform(slopes.reshape(-1), np.ascontiguousarray(self._stages.mT))
        basis = self.grouped.basis
        return float(self.grouped.count @ (slopes[self._outcome, basis] - centres[basis]) ** 2)

    def readout_slopes(self, subsets: Integers, slopes: Reals, own: Reals | float = 0.0) -> Reals:
        """Return `whole` and `rest` of `Flips.variance` for some subsets, of shape (2, qubits).

        Args:
            subsets: The rows of `sums`.
            slopes: The estimate's derivative along each of their entries.
            own: For a sum over pairs of shots, the factor of each shot's pairing with itself in `slopes`.
        """
        found = np.zeros((2, self.qubits))
        if self.flips.calibrated:
            own, whole = np.broadcast_to(own, slopes.shape), slopes * self.sums[subsets]
            whole = (whole - own * self.squares[subsets]).sum(axis=1)
            for place in range(self.qubits):
                bit = 1 << self.qubits - 1 - place
                rows = (subsets & bit) > 0
                others, mean = subsets[rows] ^ bit, self.sums[bit] / self.shots
                rest = slopes[rows] * self.sums[others] - own[rows] * self.squares[others] * mean
                found[:, place] = whole[rows].sum(), rest.sum()
        return found

    def strings(self, subsets: Integers) -> tuple[Integers, Integers, Reals]:
        """For Pauli bases, return the strings that were measured on some subsets.

        Returns:
            The strings; which of them each subset is in each basis, of shape (subsets, bases); and in that
            shape 1, or 0 where the basis left out a qubit of the subset.
        """
        axes, masks = self.grouped.settings, subsets[:, None]
        z, x, idle = (from_digits(np.isin(axes, some), 2) for some in ([1, 2], [0, 1], [UNMEASURED]))
        numbers = (z << self.qubits | x) & (masks << self.qubits | masks)
        seen, rank = np.zeros(4**self.qubits, bool), np.empty(4**self.qubits, np.int64)
        seen[numbers] = True
        strings = np.flatnonzero(seen)
        rank[strings] = np.arange(len(strings))
        return strings, rank[numbers], ((idle & masks) == 0).astype(float)


def string_weights(qubits: int) -> Integers:
    """Return the number of letters other than I in each Pauli string, flattened."""
    masks = np.arange(2**qubits, dtype=np.uint16)
    return np.bitwise_count(masks[:, None] | masks).ravel()


def string_means(tensors: Tensors) -> Reals:
    """Return ⟨ψ|P|ψ⟩ of a pure chain for each Pauli string, flattened."""
    return np.asarray(pauli.decompose(density.to_matrix(to_dense(tensors))).ravel())


def onto_strings(values: Reals, directions: Reals) -> Reals:
    """Return Σ_b D_bP values[S(P), b] for each string P, flattened. It is the adjoint of `onto_bases`."""
    table = np.zeros(4 ** directions.shape[1], values.dtype)
    for strings, subsets, bases, left, right, sizes in _blocks(directions.astype(values.dtype)):
        table[strings] += left.T @ (right * values[subsets, bases].T.repeat(sizes, axis=1))
    return table


def onto_bases(table: Reals, directions: Reals) -> Reals:
    """Return Σ_P D_bP table[P] over the strings of each subset, of shape (2^k, bases)."""
    values = np.empty((2 ** directions.shape[1], len(directions)))
    for strings, subsets, bases, left, right, sizes in _blocks(directions.astype(table.dtype)):
        values[subsets, bases] = np.add.reduceat(left @ table[strings] * right, sizes.cumsum() - sizes, 1).T
    return values


def _blocks(directions: Reals) -> Iterator[tuple[Integers, slice, slice, Reals, Reals, Integers]]:
    """Split D into a left and a right half of the qubits, so that sums over it are matrix products.

    Each block has one subset of the left half, every subset of the right, and some of the bases.
    """
    qubits = directions.shape[1]
    cut, width = qubits // 2, qubits - qubits // 2
    for start in progress.steps(range(0, len(directions), _BASES_AT_ONCE)):
        bases = slice(start, start + _BASES_AT_ONCE)
        left, left_strings, left_sizes = _products(directions[bases, :cut], qubits)
        right, right_strings, sizes = _products(directions[bases, cut:], qubits)
        for subset, end in enumerate(left_sizes.cumsum()):
            columns = slice(end - left_sizes[subset], end)
            strings = left_strings[columns, None] << width | right_strings
            yield strings, slice(subset << width, subset + 1 << width), bases, left[:, columns], right, sizes


def _products(directions: Reals, qubits: int) -> tuple[Reals, Integers, Integers]:
    """Return D[basis, string] of a few qubits sorted by subset, the strings, and how many each subset has."""
    bases, size, _ = directions.shape
    table = np.ones((bases, 1), directions.dtype)
    for direction in directions.swapaxes(0, 1):
        table = (table[:, :, None] * np.insert(direction, 0, 1, axis=1)[:, None]).reshape(bases, -1)
    letters = to_digits(np.arange(4**size), 4, size)  # I, X, Y, Z
    z, x = from_digits(letters >= 2, 2), from_digits(letters % 3 > 0, 2)
    order = np.argsort(z | x, kind="stable")
    return table.take(order, axis=1), (z << qubits | x)[order], np.bincount(z | x)
