"""Simulated shots of a long chain, in random Pauli bases."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ketlearn.core.checks import generator
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_CHAIN_BITS, MAX_CHAIN_QUBITS, check_qubits
from ketlearn.state.labels import AXES, parse_words
from ketlearn.state.models.chain.experiment import shadow_of
from ketlearn.state.models.chain.sampling import draw
from ketlearn.state.models.chain.tensors import Purification, apply, depolarising
from ketlearn.state.readout import ReadoutLike
from ketlearn.state.shadows import Shadow
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.vocabulary import Tensors, as_chain


def simulate_shadow(
    state: Any,
    shots: int = 100,
    *,
    qubits: int,
    bases: int | Iterable[str] = 1000,
    noise: float = 0.0,
    local_noise: float = 0.0,
    weak_gates: Mapping[int, float] | None = None,
    readout: ReadoutLike | None = None,
    seed: int | np.random.Generator | None = None,
) -> Shadow:
    """Draw shots of a chain of any length, in random or given Pauli bases.

    Args:
        state: A name such as "cluster", tensors, a fitted chain, or a shallow circuit.
        shots: In each basis.
        qubits: The length of the chain.
        bases: How many to draw at random, or a list such as `["XZY", "ZZX"]`.
        noise: The share of white noise, whose shots are random bits.
        local_noise: The p of ρ → (1 - p) ρ + p I / 2, on every qubit.
        weak_gates: `{j: δ}` turns |11⟩ of qubits j and j + 1 by -δ radians. In a cluster state, that is a CZ
            whose phase falls short of π by δ.
        readout: One 2x2 matrix M[measured, true] for all qubits, or for each.
        seed: Of the bases and the shots.

    Returns:
        The shots. Qubits count from 0 on the left.

    Raises:
        InputError: If a size or a share is out of range, or the state is not on these qubits.

    >>> simulate_shadow("cluster", 10, qubits=50, bases=20, seed=0)
    Shadow(qubits=50, shots=200)
    """
    qubits, rng = check_qubits(qubits, MAX_CHAIN_QUBITS, " for a chain."), generator(seed)
    for name, share in (("noise", noise), ("local_noise", local_noise)):
        if not (isinstance(share, Real) and 0 <= share <= 1):
            raise InputError(f"{name} is {share!r}. Give a share from 0 to 1.")
    axes = (
        None
        if not isinstance(bases, Iterable)
        else parse_words(bases, AXES, "basis", MAX_CHAIN_QUBITS).astype(np.uint8)
    )
    count: Any = bases if axes is None else len(axes)
    if not all(isinstance(size, Integral) and int(size) > 0 for size in (count, shots)):
        raise InputError(f"There are {count!r} bases of {shots!r} shots. Give whole numbers of at least 1.")
    if int(count) * int(shots) * max(qubits, 32) > MAX_CHAIN_BITS:
        raise InputError(
            f"That is past the limit of {MAX_CHAIN_BITS // max(qubits, 32):,} shots of {qubits} qubits."
        )
    if axes is None:
        axes = rng.integers(3, size=(count, qubits), dtype=np.uint8)
    if axes.shape[1] != qubits:
        raise InputError(f"Each basis has {axes.shape[1]} letters, but the state has {qubits} qubits.")
    tensors = as_chain(state, qubits, range(qubits))
    for place, angle in (weak_gates or {}).items():
        _turn(tensors, place, angle)
    noisy = Purification.of([apply(tensor, depolarising(local_noise)) for tensor in tensors], noise)
    matrices = None if readout is None else Flips(readout, qubits).matrices
    return shadow_of(draw(noisy, axes, np.arange(count).repeat(shots), matrices, rng), range(qubits))


def _turn(tensors: Tensors, place: int, angle: float) -> None:
    """Apply diag(1, 1, 1, exp(-i angle)) to a qubit and the next, in place."""
    if not (isinstance(place, Integral) and 0 <= place < len(tensors) - 1 and np.isfinite(angle)):
        raise InputError(
            f"A weak gate is at {place!r}, by {angle!r}. Give its left qubit, from 0 to {len(tensors) - 2}, "
            "and an angle in radians."
        )
    left = np.einsum("askb,sc->askbc", tensors[place], np.eye(2))  # the bond also carries the left bit
    right = np.einsum("atkb,ct->actkb", tensors[place + 1], [[1, 1], [1, np.exp(-1j * angle)]])
    tensors[place : place + 2] = left.reshape(*left.shape[:3], -1), right.reshape(-1, *right.shape[2:])
