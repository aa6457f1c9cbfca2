"""What the bases left unmeasured, and which bases would measure it. This looks at no outcome."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Reals
from ketlearn.state.models.chain.figures import carry
from ketlearn.state.models.chain.tensors import PAULIS, Purification
from ketlearn.state.shadows.bases import ShotsByBasis

_WINDOW, _FEWEST = 3, 5.0  # neighbours whose every correlator must be measured, and by how many shots
_BASES = 2000  # that are looked at for it
_CORRELATED = 0.1  # the correlation along one axis at which a qubit belongs to a cat state
_SMALLEST_CAT, _REACH = 4, 12  # qubits in one, and the longest gap between them
_PHASE_SHOTS = 100.0  # that must see a cat's phase. They fix it to about 0.15 rad


class Gap(NamedTuple):
    """Something that the bases do not measure.

    Attributes:
        places: The qubits, counted from the left.
        axes: For the phase of a cat state, the Pauli axis along which each is correlated. Otherwise empty.
        shots: How many shots measure it.
    """

    places: tuple[int, ...]
    axes: tuple[int, ...]
    shots: float


def gaps(state: Purification, data: ShotsByBasis) -> list[Gap]:
    """Return the first run of neighbours that lacks a correlator, or else each phase that is unmeasured."""
    if thin := _thin_window(data):
        return [thin]
    found = []
    for places, axes in _cats(state):
        # Of (|↑...↑⟩ + exp(iφ) |↓...↓⟩), a basis sees φ with visibility Π sin θ, θ being its angle to ↑.
        seen = np.array(data.shots)
        for place, axis in zip(places, axes, strict=True):
            seen *= 1 - (_directions(data, slice(None), place) @ axis) ** 2
        if seen.sum() < _PHASE_SHOTS:
            found.append(Gap(tuple(places), tuple(abs(axes).argmax(axis=1).tolist()), float(seen.sum())))
    return found


def suggested(found: list[Gap], qubits: int, count: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Return random Pauli bases, of shape (count, qubits), that avoid the axes of every unmeasured cat."""
    bases = rng.integers(3, size=(count, qubits), dtype=np.uint8)
    for gap in found:
        if gap.axes:
            bases[:, gap.places] = (np.array(gap.axes) + rng.integers(1, 3, (count, len(gap.axes)))) % 3
    return bases


def _directions(data: ShotsByBasis, bases: slice | NDArray[np.int64], place: int) -> Reals:
    """Return the Bloch vectors along which some bases measured one qubit."""
    one = ShotsByBasis(data.settings[bases, place : place + 1], data.basis, data.bits, data.count)
    return one.directions[:, 0]


def _thin_window(data: ShotsByBasis) -> Gap | None:
    """Find neighbours with a correlator that few shots measure: the least eigenvalue of their design."""
    qubits, width = data.bits.shape[1], min(_WINDOW, data.bits.shape[1])
    bases = np.random.default_rng(0).permutation(len(data))[:_BASES]
    weights = np.sqrt(data.shots[bases] * len(data) / len(bases))[:, None]
    directions = [_directions(data, bases, place) for place in range(qubits)]
    for start in range(qubits - width + 1):
        design = weights
        for each in directions[start : start + width]:
            design = (design[:, :, None] * each[:, None]).reshape(len(bases), -1)
        if (least := np.linalg.eigvalsh(design.T @ design)[0]) < _FEWEST - 1e-6:
            return Gap(tuple(range(start, start + width)), (), max(float(least), 0))
    return None


def _cats(state: Purification) -> list[tuple[list[int], Reals]]:
    """Return each set of qubits that is correlated along one axis each, with those axes."""
    cats: list[tuple[list[int], Reals]] = []
    taken: set[int] = set()
    for first, tensor in enumerate(state.tensors):
        if first in taken:
            continue
        alone, *after = (carry(np.diag(state.schmidt[first] + 0j), tensor, pauli) for pauli in PAULIS)
        connected = np.array([each - np.trace(each) * alone for each in after])
        places, axes = [first], [np.zeros(3)]
        for place in range(first + 1, state.qubits):
            if place - places[-1] > _REACH or np.linalg.norm(connected) < _CORRELATED / 10:
                break
            connected, *closed = (carry(connected, state.tensors[place], pauli) for pauli in PAULIS)
            left, sizes, right = np.linalg.svd(np.trace(closed, axis1=2, axis2=3).real.T)
            if sizes[0] > max(_CORRELATED, 2 * sizes[1]):
                places, axes = [*places, place], [left[:, 0], *axes[1:], right[0]]
        if len(places) >= _SMALLEST_CAT:
            cats.append((places, np.array(axes)))
            taken.update(places)
    return cats
