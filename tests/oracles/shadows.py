"""Shadows, one shot at a time."""

from functools import reduce

import numpy as np

TURNS = np.array([[[1, 1], [1, -1]], [[1, -1j], [1, 1j]], [[2**0.5, 0], [0, 2**0.5]]]) / 2**0.5


def matching_signs(bases, outcomes, pauli):
    """Return the sign that each shot which measured a Pauli string gave."""
    return [
        (-1) ** sum(bit == "1" for bit, letter in zip(outcome, pauli, strict=True) if letter != "I")
        for basis, outcome in zip(bases, outcomes, strict=True)
        if all(letter in ("I", axis) for letter, axis in zip(pauli, basis, strict=True))
    ]


def sample(rng, rho, shots, repeats=1):
    """Return the axes and bits, [shot, qubit], of a small state in random bases."""
    qubits = len(rho).bit_length() - 1
    turns = np.array([reduce(np.kron, TURNS[list(axes)]) for axes in np.ndindex(*[3] * qubits)])
    chances = np.einsum("bij,jk,bik->bi", turns, rho, turns.conj()).real
    bases = rng.integers(3**qubits, size=shots).repeat(repeats)
    outcomes = (rng.random((len(bases), 1)) > chances.cumsum(axis=1)[bases, :-1]).sum(axis=1)
    return (np.stack(np.unravel_index(x, [base] * qubits), axis=1) for x, base in [(bases, 3), (outcomes, 2)])


def draw_unitaries(rng, bases, qubits, haar):
    """Return Haar-random unitaries, or those of random Pauli bases, as [basis, qubit, 2, 2]."""
    if not haar:
        return TURNS[rng.integers(3, size=(bases, qubits))]
    a, b = np.moveaxis(rng.normal(size=(bases, qubits, 2, 2)) @ [1, 1j], 2, 0)
    return (
        np.stack([a, b, -b.conj(), a.conj()], 2).reshape(bases, qubits, 2, 2)
        / np.hypot(abs(a), abs(b))[..., None, None]
    )


def measure(rng, ket, unitaries, shots, flips=(0, 0)):
    """Return bits [basis, shot, qubit] of a ket, or of one a basis, misread with the chances `flips`."""
    bases, qubits = unitaries.shape[:2]
    turned = np.broadcast_to(ket, (bases, 2**qubits))
    for qubit in range(qubits):  # each step moves the first qubit to the end
        turned = (unitaries[:, qubit] @ turned.reshape(bases, 2, -1)).mT
    ends = (abs(turned.reshape(bases, -1)) ** 2).cumsum()
    outcomes = np.searchsorted(ends, np.arange(bases)[:, None] + rng.random((bases, shots)))
    bits = outcomes[..., None] >> np.arange(qubits)[::-1] & 1
    return (bits ^ (rng.random(bits.shape) < np.take(flips, bits))).astype(np.uint8)


def depolarised(ket, chance):
    """Return the state whose shots are those of a ket, with each bit flipped at this chance."""
    qubits = len(ket).bit_length() - 1
    rho = np.outer(ket, ket.conj())
    for qubit in range(qubits):
        parts = rho.reshape(2 * (2**qubit, 2, 2 ** (qubits - qubit - 1)))
        mixed = np.einsum("asbcsd,tu->atbcud", parts, np.eye(2) / 2)
        rho = (1 - 2 * chance) * rho + 2 * chance * mixed.reshape(rho.shape)
    return rho
