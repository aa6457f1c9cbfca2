"""Slow, obvious twins of the Pauli transforms: every matrix is built in full."""

import itertools
from functools import reduce

import numpy as np

PAULI = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}


def words(alphabet, length):
    return ["".join(letters) for letters in itertools.product(alphabet, repeat=length)]


def pauli_matrix(label):
    return reduce(np.kron, [PAULI[letter] for letter in label])


def effect(basis, outcome):
    """The projector of an outcome, such as "01", in a basis, such as "XZ"."""
    halves = [
        (PAULI["I"] + (-1) ** int(bit) * PAULI[axis]) / 2 for axis, bit in zip(basis, outcome, strict=True)
    ]
    return reduce(np.kron, halves).astype(complex)


def effects(bases):
    """effects[basis, outcome]"""
    return np.array([[effect(basis, outcome) for outcome in words("01", len(basis))] for basis in bases])


def probabilities(rho, bases):
    return np.einsum("boij,ji->bo", effects(bases), rho).real.clip(0)
