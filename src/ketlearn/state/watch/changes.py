"""The faults that an alarm can name, each a channel on one qubit or on all alike.

With σ the Pauli matrix along the axis, and a size θ or p:

    rotation       ρ → U ρ U†, with U = exp(−iθσ/2)
    dephasing      ρ → (1 − p/2) ρ + (p/2) σρσ, so the coherence across the axis falls by the share p
    depolarising   ρ → (1 − p) ρ + p (I/2) ⊗ tr₁ρ
    decay          amplitude damping, which takes |1⟩ to |0⟩ with probability p
    white noise    ρ → (1 − p) ρ + p I/d, on the whole state
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ketlearn.core.arrays import Complexes

AXES = {"X": (1.0, 0.0, 0.0), "Y": (0.0, 1.0, 0.0), "Z": (0.0, 0.0, 1.0)}
_PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_IDENTITY = np.eye(2)
_NEAR = math.radians(20)  # a fitted axis within this of X, Y or Z is named by that
_ALIKE = 0.15  # the relative difference up to which rivals' sizes are told as one


@dataclass(frozen=True)
class Change:
    """One way in which a state may have moved.

    Attributes:
        kind: "rotation", "dephasing", "depolarising", "decay" or "white noise".
        qubit: The qubit that it acts on, from 0 at the left. None if it acts on all.
        axis: "X", "Y", "Z" or a unit vector, for a rotation or dephasing. Otherwise None.
        size: A rotation's right-handed angle in radians, or else the share that was lost, from 0 to 1.
        tilt: The angle in radians from a rotation's fitted axis to the "X", "Y" or "Z" that it is named by.
    """

    kind: str
    qubit: int | None
    axis: str | tuple[float, ...] | None
    size: float
    tilt: float = 0.0

    def __str__(self) -> str:
        return tell([self])


def by_nearest_axis(change: Change) -> Change:
    """Return a rotation about a fitted axis as one about X, Y or Z with a tilt, if it lies near one.

    >>> print(by_nearest_axis(Change("rotation", 1, (-0.98, 0.2, 0.0), 0.7)))
    qubit 1 turned -0.70 rad about X, tilted by 11°
    """
    if not isinstance(change.axis, tuple):
        return change
    name, cosine = max(zip(AXES, change.axis, strict=True), key=lambda each: abs(each[1]))
    tilt = math.acos(min(abs(cosine), 1))
    near = replace(change, axis=name, size=math.copysign(1, cosine) * change.size, tilt=tilt)
    return near if tilt <= _NEAR else change


def moved(rho: Complexes, qubits: Sequence[int], change: Change) -> Complexes:
    """Return the density matrix of some `qubits`, of shape (d, d), after a change."""
    if change.kind == "white noise":
        return np.asarray((1 - change.size) * rho + change.size / len(rho) * np.eye(len(rho)))
    kraus = _kraus(change)
    channel = np.einsum("nik,njl->ijkl", kraus, kraus.conj())
    for place, qubit in enumerate(qubits):
        if change.qubit in (None, qubit):
            shape = (2**place, 2, len(rho) >> place + 1)
            rho = np.einsum("ijkl,akbcld->aibcjd", channel, rho.reshape(shape + shape)).reshape(rho.shape)
    return rho


def _kraus(change: Change) -> Complexes:
    size = change.size
    if change.kind == "decay":
        return np.array([[[1, 0], [0, math.sqrt(1 - size)]], [[0, math.sqrt(size)], [0, 0]]], complex)
    if change.axis is None:
        return np.array([math.sqrt(1 - 0.75 * size) * _IDENTITY, *math.sqrt(size / 4) * _PAULIS])
    direction = AXES[change.axis] if isinstance(change.axis, str) else change.axis
    sigma = np.dot(direction, _PAULIS.reshape(3, 4)).reshape(2, 2)
    if change.kind == "rotation":
        return np.array([math.cos(size / 2) * _IDENTITY - 1j * math.sin(size / 2) * sigma])
    return np.array([math.sqrt(1 - size / 2) * _IDENTITY, math.sqrt(size / 2) * sigma])


def tell(rivals: Sequence[Change]) -> str:
    """Return the words for one change, or for several of which one happened.

    >>> tell([Change("rotation", 0, "Z", 0.8), Change("rotation", 1, "Z", 0.81)])
    'qubit 0 or 1 turned 0.80 rad about Z'
    """
    groups: list[list[Change]] = []
    for change in rivals:
        if group := next((group for group in groups if _alike(group[0], change)), None):
            group.append(change)
        else:
            groups.append([change])
    return ", or ".join(f"{_who(group)} {_what(group[0])}" for group in groups)


def _alike(first: Change, second: Change) -> bool:
    same = (first.kind, first.axis) == (second.kind, second.axis) and None not in (first.qubit, second.qubit)
    return same and abs(first.size - second.size) <= _ALIKE * abs(first.size)


def _who(group: list[Change]) -> str:
    if group[0].qubit is None:
        return "the state" if group[0].kind == "white noise" else "every qubit"
    *others, last = sorted(change.qubit or 0 for change in group)
    return "qubit " + f"{', '.join(map(str, others))} or " * bool(others) + str(last)


def _what(change: Change) -> str:
    axis = change.axis
    if isinstance(axis, tuple):
        axis = "the axis (" + ", ".join(f"{part:z.2f}" for part in axis) + ")"
    if change.kind == "rotation":
        tilted = f", tilted by {math.degrees(change.tilt):.0f}°" * (change.tilt > 0.01)
        return f"turned {change.size:.{2 if abs(change.size) >= 0.1 else 3}f} rad about {axis}{tilted}"
    share = f"{100 * change.size:.{0 if change.size >= 0.1 else 1}f}%"
    return {
        "dephasing": f"dephased by {share} about {axis}",
        "depolarising": f"depolarised by {share}",
        "decay": f"decayed towards 0 by {share}",
        "white noise": f"took on {share} of white noise",
    }[change.kind]
