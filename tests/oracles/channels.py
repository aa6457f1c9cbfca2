"""Channels as lists of Kraus operators, and everything about them by its definition."""

from functools import reduce
from itertools import product

import numpy as np
from scipy.linalg import expm
from scipy.stats import unitary_group

from tests.oracles.dense import pauli_matrix, words

_HALF = 0.5**0.5
KETS = {"0": [1, 0], "1": [0, 1], "+": [_HALF, _HALF], "-": [_HALF, -_HALF]}
KETS |= {"R": [_HALF, 1j * _HALF], "L": [_HALF, -1j * _HALF]}
_OUTCOMES = {"X": "+-", "Y": "RL", "Z": "01"}


def ket(label):
    return reduce(np.kron, [KETS[letter] for letter in label], np.ones(1, complex))


def apply(kraus, rho):
    return sum(k @ rho @ k.conj().T for k in kraus)


def choi(kraus):
    size = kraus[0].shape[1]
    units = np.eye(size * size).reshape(-1, size, size)
    return sum(np.kron(unit, apply(kraus, unit)) for unit in units)


def ptm(kraus):
    outputs, inputs = (words("IXYZ", size.bit_length() - 1) for size in kraus[0].shape)
    images = [apply(kraus, pauli_matrix(p)) / kraus[0].shape[1] for p in inputs]
    return np.array([[np.trace(pauli_matrix(q) @ image).real for image in images] for q in outputs])


def fidelity(kraus, unitary):
    return sum(abs(np.vdot(unitary, k)) ** 2 for k in kraus) / unitary.shape[1] ** 2


def unitarity(kraus):
    return np.sum(ptm(kraus)[1:, 1:] ** 2) / (len(kraus[0]) ** 2 - 1)


def analysers(basis):
    """Return the ket of each outcome, as rows."""
    return np.array([ket(word) for word in product(*(_OUTCOMES[letter] for letter in basis))])


def probabilities(kraus, inputs, bases):
    """Return [input, basis, outcome], for labels or kets."""
    kets = [ket(given) if isinstance(given, str) else given for given in inputs]
    images = np.einsum("koi,pi->pko", kraus, kets)
    return np.stack([np.sum(abs(images @ analysers(basis).conj().T) ** 2, axis=1) for basis in bases], axis=1)


def shots_of(chances, shots, rng):
    return rng.multinomial(shots, chances / chances.sum(axis=-1, keepdims=True))


def effects(inputs, bases):
    """Return ρᵀ ⊗ E for every count of a table, in its order."""
    kets = [
        np.kron(ket(label).conj(), row) for label in inputs for basis in bases for row in analysers(basis)
    ]
    return np.einsum("ki,kj->kij", kets, np.conj(kets))


def mle(inputs, bases, table, rounds=3000):
    """Return the Choi matrix, by the fixed-point iteration of Ježek, Fiurášek and Hradil (2003)."""
    each, outputs = effects(inputs, bases), table.shape[2]
    size = each.shape[1] // outputs
    found = np.eye(size * outputs, dtype=complex) / outputs
    for _ in range(rounds):
        ratio = np.tensordot(table.ravel() / np.einsum("kij,ji->k", each, found).real, each, 1)
        found = ratio @ found @ ratio
        values, vectors = np.linalg.eigh(np.einsum("iaja->ij", found.reshape(2 * (size, outputs))))
        root = np.kron(vectors / np.sqrt(values) @ vectors.conj().T, np.eye(outputs))
        found = root @ found @ root
    return found


def log_likelihood(matrix, inputs, bases, table):
    chances = np.einsum("kij,ji->k", effects(inputs, bases), matrix).real
    return table.ravel() @ np.log(np.maximum(chances, 1e-300))


def random_channel(inputs, outputs, rank, rng):
    """Return the Kraus operators of a random isometry into the output and an environment."""
    return unitary_group.rvs(outputs * rank, random_state=rng)[:, :inputs].reshape(rank, outputs, inputs)


def rotation(angles):
    """Return exp(-i Σ θ_P P / 2), for the angle of each string."""
    return expm(-0.5j * sum(angle * pauli_matrix(name) for name, angle in angles.items()))


def pauli_noise(rates):
    identity = "I" * len(next(iter(rates)))
    rates = {identity: 1 - sum(rates.values())} | rates
    return np.array([rate**0.5 * pauli_matrix(name) for name, rate in rates.items()], complex)


def white(qubits, share):
    return pauli_noise(dict.fromkeys(words("IXYZ", qubits)[1:], share / 4**qubits))


def on_each(qubits, kraus):
    return np.array([reduce(np.kron, chosen) for chosen in product(kraus, repeat=qubits)], complex)


def damping(qubits, rate):
    return on_each(qubits, [np.diag([1, (1 - rate) ** 0.5]), np.array([[0, rate**0.5], [0, 0]])])


def then(first, second):
    """Return few Kraus operators of one channel after another."""
    both = np.einsum("aij,bjk->abik", second, first).reshape(-1, second.shape[1] * first.shape[2])
    values, vectors = np.linalg.eigh(both.T @ both.conj())
    return (vectors * np.sqrt(values.clip(0))).T[values > 1e-14].reshape(-1, second.shape[1], first.shape[2])


def _sparse(qubits, rng):
    return pauli_noise(dict.fromkeys(rng.choice(words("IXYZ", qubits)[1:], 2, replace=False), 0.015))


def _misturned(qubits, rng):
    angles = {name: 0.15 / 2**qubits * rng.normal() for name in words("IXYZ", qubits)[1:]}
    return then(rotation(angles)[None], white(qubits, 0.01))


def _environment(qubits, rng):
    size = 2**qubits
    return np.concatenate([0.95**0.5 * np.eye(size)[None], 0.05**0.5 * random_channel(size, size, 3, rng)])


NOISES = {  # what follows a gate
    "2% white noise": lambda n, _: white(n, 0.02),
    "10% white noise": lambda n, _: white(n, 0.1),
    "damping and white noise": lambda n, _: then(damping(n, 0.02), white(n, 0.02)),
    "damping": lambda n, _: damping(n, 0.03),
    "dephasing": lambda n, _: on_each(n, pauli_noise({"Z": 0.015})),
    "two Pauli errors": _sparse,
    "misturned": _misturned,
    "a small environment": _environment,
}


def noisy_gate(kind, qubits, rng):
    """Return a random unitary, and the Kraus operators of it followed by a kind of noise."""
    unitary = unitary_group.rvs(2**qubits, random_state=rng)
    return unitary, NOISES[kind](qubits, rng) @ unitary
