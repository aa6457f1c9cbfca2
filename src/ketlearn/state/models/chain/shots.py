"""A chain's data, laid out for its kernels and dealt into independent groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.state.labels import KETS
from ketlearn.state.models.chain.kernels import BLOCK, Singles
from ketlearn.state.shadows.bases import ShotsByBasis, bloch_vectors

GROUPS = 14  # seven pairs, from which the half-samples are drawn
_HEAVY = 1 / 200  # a basis with more of the shots than this is part of the design, and not a random draw
_RUN = 16  # shots of one general basis that stay together, as each change of basis costs about two shots


@dataclass(frozen=True, eq=False)
class Blocks:
    """Shots in blocks of `BLOCK` rows. A block lies within one group, and its spare rows have no count.

    Attributes:
        bras: What each outcome found, as √2 times Re and Im of a bra, of shape (qubits, settings, 2, 4).
        ideal: The same as tr(E σ) for σ = I, X, Y, Z.
        runs: As `kernels.contract` takes them.
        counts: Of shape (all blocks, BLOCK).
        rows: The row of the data behind each count.
        group: Of each block.
        chosen: The blocks in use.
        readout: M[qubit, measured, true], if there is readout error.
    """

    bras: Singles
    ideal: Singles
    runs: tuple[NDArray[Any], ...]
    counts: Reals
    rows: Integers
    group: Integers
    chosen: Integers
    readout: Reals | None = None

    @classmethod
    def deal(cls, data: ShotsByBasis, rng: np.random.Generator) -> Self:
        """Shuffle shots into groups. A basis stays whole, unless it holds a large share of the shots."""
        unitaries, settings = local_settings(data)
        run = 1 if data.axes is not None else _RUN
        rows, counts, groups = [], [], []
        for group, (members, count) in enumerate(_groups(data, rng)):
            order = rng.permutation(-(-len(members) // run))[:, None] * run + np.arange(run)
            order = order[order < len(members)]
            spare = -len(order) % BLOCK
            rows.append(np.pad(members[order], (0, spare), "edge" if spare else "constant"))
            counts.append(np.pad(count[order], (0, spare)))
            groups += [group] * (len(rows[-1]) // BLOCK)
        members = np.concatenate(rows).reshape(-1, BLOCK)
        effects = np.ones((*unitaries.shape[:3], 4), np.float32)
        effects[..., 1:] = bloch_vectors(unitaries)[:, :, None] * [[1], [-1]]
        return cls(
            bras=np.ascontiguousarray(2**0.5 * unitaries, np.complex64).view(np.float32),
            ideal=effects,
            runs=_sort(settings, data, members, 2 * unitaries.shape[1]),
            counts=np.concatenate(counts).reshape(-1, BLOCK),
            rows=members,
            group=np.array(groups),
            chosen=np.arange(len(members)),
        )

    @cached_property
    def effects(self) -> Singles:
        """The same as `ideal`, with any readout error."""
        return self.ideal if self.readout is None else self.readout[:, None].astype(np.float32) @ self.ideal

    @property
    def weights(self) -> Reals:
        """The counts of the blocks in use."""
        return self.counts[self.chosen]

    @property
    def total(self) -> float:
        """The shots in use."""
        return float(self.weights.sum())

    def of_groups(self, groups: ArrayLike) -> Self:
        """Return the shots of some groups."""
        return replace(self, chosen=np.flatnonzero(np.isin(self.group, groups)))

    def through(self, readout: Reals | None) -> Self:
        """Return the same shots, as read through M[qubit, measured, true]."""
        return replace(self, readout=readout)


def local_settings(data: ShotsByBasis) -> tuple[Complexes, NDArray[Any]]:
    """Return each qubit's unitaries (qubits, settings, 2, 2), and the setting in each (basis, qubit)."""
    qubits = data.bits.shape[1]
    if data.axes is not None:
        return np.broadcast_to(KETS.conj(), (qubits, 3, 2, 2)), data.axes
    numbers = np.arange(len(data), dtype=np.uint32)[:, None]
    return data.unitaries.swapaxes(0, 1), np.broadcast_to(numbers, (len(data), qubits))


def _groups(data: ShotsByBasis, rng: np.random.Generator) -> list[tuple[Integers, Reals]]:
    """Return the rows of each group, with their counts."""
    heavy = (data.shots > max(_HEAVY * data.shots.sum(), 1))[data.basis]
    home = np.where(heavy, -1, rng.permutation(len(data))[data.basis] % GROUPS)
    shared = np.flatnonzero(heavy)
    split = rng.multinomial(data.count[shared].astype(np.int64), np.full(GROUPS, 1 / GROUPS))
    groups = []
    for group, share in enumerate(split.T):
        own = np.flatnonzero(home == group)
        groups.append((np.append(own, shared[share > 0]), np.append(data.count[own], share[share > 0])))
    return groups


def _sort(settings: NDArray[Any], data: ShotsByBasis, rows: Integers, codes: int) -> tuple[NDArray[Any], ...]:
    """Sort the shots of each block by what they found on each qubit."""
    qubits = data.bits.shape[1]
    order = np.empty((len(rows), qubits, BLOCK), np.uint8)
    starts, found, offsets = [], [], codes * np.arange(qubits)
    for block, members in enumerate(rows):
        code = 2 * settings[data.basis[members]] + data.bits[members]
        keys = np.ascontiguousarray(code.T, np.uint32) * BLOCK + np.arange(BLOCK, dtype=np.uint32)
        keys.sort()
        order[block] = keys  # the low byte
        keys //= BLOCK
        fresh = np.ones(keys.shape, bool)
        np.not_equal(keys[:, 1:], keys[:, :-1], out=fresh[:, 1:])
        places = np.flatnonzero(fresh)
        starts.append((places + block * keys.size).astype(np.int32))
        found.append((keys.take(places) + offsets[places // BLOCK]).astype(np.int32))
    edges = np.concatenate([*starts, [order.size]], dtype=np.int32)
    pointers = np.searchsorted(edges, np.arange(0, order.size + 1, BLOCK, dtype=np.int32))
    return order.ravel(), pointers, edges, np.concatenate(found)
