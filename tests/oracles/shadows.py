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
