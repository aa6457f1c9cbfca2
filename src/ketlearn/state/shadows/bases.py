"""Shots grouped by the basis that they were taken in: the independent units of a randomized measurement."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.state.labels import KETS

UNMEASURED = 3  # the axis of a qubit that a basis left alone, after 0, 1, 2 for X, Y, Z
_DENSE = 16  # entries of a table of all outcomes for each row, up to which that is quicker than sorting
_PAULI_UNITARIES = np.concatenate([KETS.conj(), [np.eye(2)]])
_PAULI_DIRECTIONS = np.eye(4, 3)


@dataclass(frozen=True, eq=False)
class ShotsByBasis:
    """One row for each outcome that a basis gave. The rows are sorted by basis, and every basis has some.

    In basis b, the unitary u = unitaries[b, q] acted on qubit q before a measurement of Z. So bit s found
    the qubit in the ket u†|s⟩, whose bra is row s of u, and whose Bloch vector is (-1)^s directions[b, q].

    Attributes:
        settings: What `axes` holds for Pauli bases, and otherwise what `unitaries` holds.
        basis: The number of each row's basis, of shape (rows,).
        bits: Of shape (rows, qubits), with 0 for a qubit that was not measured.
        count: The shots of each row, of shape (rows,).
    """

    settings: NDArray[Any]
    basis: Integers
    bits: NDArray[np.uint8]
    count: Reals

    @classmethod
    def merged(cls, settings: NDArray[Any], basis: Integers, bits: NDArray[np.uint8], count: Reals) -> Self:
        """Sort rows by basis, add up those of one outcome, and drop the bases that have no shots.

        Args:
            settings: As the attribute.
            basis: The number of each row's basis, in any order.
            bits: Of shape (rows, qubits).
            count: The shots of each row.

        Returns:
            The shots.
        """
        if not count.all():
            basis, bits, count = basis[count > 0], bits[count > 0], count[count > 0]
        if (qubits := bits.shape[1]) <= 16 and len(settings) << qubits <= _DENSE * len(basis):
            outcome = (bits @ 2 ** np.arange(qubits, dtype=np.float32)[::-1]).astype(np.int64)
            table = np.asarray(np.bincount(basis << qubits | outcome, count, len(settings) << qubits), float)
            cells, used = np.flatnonzero(table > 0), table.reshape(len(settings), -1).any(axis=1)
            bits = np.unpackbits(cells.astype(">u2").view(np.uint8)).reshape(-1, 16)[:, -qubits:]
            return cls(settings[used], (used.cumsum() - 1)[cells >> qubits], bits.copy(), table[cells])
        numbers = basis.astype(">u4").view(np.uint8).reshape(-1, 4)  # big-endian bytes sort as numbers do
        first, row = distinct_rows(np.hstack([numbers, np.packbits(bits, axis=1)]))
        used, basis = np.unique(basis[first], return_inverse=True)
        return cls(settings[used], basis, bits[first], np.asarray(np.bincount(row, count), float))

    def __len__(self) -> int:
        return len(self.settings)

    @property
    def axes(self) -> NDArray[np.uint8] | None:
        """Of shape (bases, qubits): 0, 1, 2 for X, Y, Z, and 3 if not measured. None for other bases."""
        return self.settings if self.settings.ndim == 2 else None

    @property
    def unitaries(self) -> Complexes:
        """Of shape (bases, qubits, 2, 2). A qubit that was not measured has the identity."""
        return self.settings if self.axes is None else _PAULI_UNITARIES[self.axes]

    @property
    def directions(self) -> Reals:
        """The Bloch vector of outcome 0, of shape (bases, qubits, 3). It is zero where not measured."""
        return bloch_vectors(self.settings) if self.axes is None else _PAULI_DIRECTIONS[self.axes]

    @cached_property
    def starts(self) -> Integers:
        """The rows of basis b are starts[b] to starts[b + 1]."""
        return np.searchsorted(self.basis, np.arange(len(self) + 1))

    @cached_property
    def shots(self) -> Reals:
        """The shots of each basis, of shape (bases,)."""
        return np.add.reduceat(self.count, self.starts[:-1])

    def on(self, places: list[int]) -> Self:
        """Keep some of the qubits. Bases stay apart, even if they agree on those.

        Args:
            places: The qubits, from 0 at the left, in their new order.

        Returns:
            Their shots.
        """
        return self.merged(self.settings[:, places], self.basis, self.bits[:, places], self.count)

    def pooled(self) -> Self:
        """Make equal bases one.

        Returns:
            The same shots.
        """
        first, which = distinct_rows(self.settings)
        return self.merged(self.settings[first], which[self.basis], self.bits, self.count)


def distinct_rows(table: NDArray[Any]) -> tuple[Integers, Integers]:
    """Return where each distinct row first stands, in the order of their bytes, and which each row is."""
    table = np.ascontiguousarray(table.reshape(len(table), -1))
    octets = table.view(np.uint8)
    if octets.shape[1] <= 8:  # numbers sort several times as fast as strings of bytes
        keys = np.pad(octets, ((0, 0), (8 - octets.shape[1], 0))).view(">u8").ravel().astype(np.uint64)
    else:
        keys = octets.view(f"V{octets.shape[1]}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first, which


def bloch_vectors(unitaries: Complexes) -> Reals:
    """Return the Bloch vector of u†|0⟩ for each unitary u, of shape (..., 3)."""
    up, down = unitaries[..., 0, 0], unitaries[..., 0, 1]
    coherence = 2 * up * down.conj()
    return np.stack([coherence.real, coherence.imag, abs(up) ** 2 - abs(down) ** 2], axis=-1)
