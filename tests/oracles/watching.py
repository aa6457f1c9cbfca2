"""Runs with a planted change, simulated with dense matrices."""

from functools import reduce

import numpy as np

from ketlearn.state.records import Records
from tests.oracles import dense

# EIGENKETS[axis, bit], with outcome 0 for eigenvalue +1.
EIGENKETS = np.array([np.linalg.eigh(dense.PAULI[axis])[1].T[::-1] for axis in "XYZ"])


def on_qubit(operator, qubit, qubits):
    return reduce(np.kron, [operator if k == qubit else np.eye(2) for k in range(qubits)])


def turn(axis, angle):
    return np.cos(angle / 2) * np.eye(2) - 1j * np.sin(angle / 2) * dense.PAULI[axis]


def turned(rho, qubit, axis, angle):
    unitary = on_qubit(turn(axis, angle), qubit, len(rho).bit_length() - 1)
    return unitary @ rho @ unitary.conj().T


def random_ket(rng, qubits):
    ket = rng.normal(size=(2**qubits, 2)) @ [1, 1j]
    return ket / np.linalg.norm(ket)


def product_ket(rng, qubits):
    return reduce(np.kron, [random_ket(rng, 1) for _ in range(qubits)])


def shaken(rng, rho, jitter):
    """Turn each qubit about each axis, by angles of this standard deviation."""
    for qubit in range(len(rho).bit_length() - 1) if jitter else ():
        for axis in "XYZ":
            rho = turned(rho, qubit, axis, jitter * rng.normal())
    return rho


def misread(rho, flips):
    """Return the state whose counts are those of `rho` with each bit flipped by this chance."""
    for qubit in range(len(rho).bit_length() - 1) if flips else ():
        rho = (1 - 1.5 * flips) * rho + flips / 2 * sum(turned(rho, qubit, axis, np.pi) for axis in "XYZ")
    return rho


def noisy(state, noise=0.03):
    rho = np.outer(state, np.conj(state)) if np.ndim(state) == 1 else state
    return (1 - noise) * rho + noise * np.eye(len(rho)) / len(rho)


def probabilities(rho):
    """Return table[basis, outcome]."""
    kets = reduce(np.kron, [EIGENKETS] * (len(rho).bit_length() - 1))
    return np.einsum("boi,ij,boj->bo", kets.conj(), rho, kets).real.clip(0)


def run(rng, states, lengths, shots, *, flicker=None, shuffle=False):
    """Return rows in which each state lasts so many bases. With `flicker`, they are of projectors."""
    tables = np.array([probabilities(rho) for rho in states])
    size, (_, bases, d) = sum(lengths), tables.shape
    basis = rng.integers(bases, size=size) if shuffle else np.arange(size) % bases
    chances = tables[np.repeat(range(len(states)), lengths), basis]
    dims, columns = (2,) * (d.bit_length() - 1), {}
    if flicker is None:
        count = rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))
    else:
        count = rng.poisson(shots * chances * (1 + flicker * rng.normal(size=chances.shape)))
        columns = {"exposure": np.ones(count.size)}
    if shots == 1:
        return Records(dims=dims, basis=basis, outcome=count.argmax(axis=1), count=np.ones(size))
    outcome = np.tile(np.arange(d), size)
    return Records(
        dims=dims, basis=basis.repeat(d), outcome=outcome, count=count.ravel().astype(float), **columns
    )


def chain(rng, qubits):
    """Return A[left, spin, right] for each qubit of a random chain of bond 2, isometric from the left."""
    tensors = []
    for qubit in range(qubits):
        left, right = 1 + (qubit > 0), 1 + (qubit < qubits - 1)
        isometry = np.linalg.qr(rng.normal(size=(2 * right, left, 2)) @ [1, 1j])[0]
        tensors.append(isometry.T.reshape(left, 2, right))
    return tensors


def chain_shots(rng, tensors, bases, shots=1, flips=0.01):
    """Return rows of `shots` in each of so many random bases, with each bit misread by the chance `flips`."""
    axes = rng.integers(3, size=(bases, len(tensors)), dtype=np.uint8).repeat(shots, axis=0)
    bits, left, each = np.zeros_like(axes), np.ones((len(axes), 1), complex), np.arange(len(axes))
    for qubit, tensor in enumerate(tensors):
        measured = np.einsum("abs,lsr->labr", EIGENKETS.conj(), tensor)
        both = (left @ measured.reshape(len(tensor), -1)).reshape(len(axes), 3, 2, -1)[each, axes[:, qubit]]
        weights = (both.real**2 + both.imag**2).sum(axis=2)
        bits[:, qubit] = rng.random(len(axes)) < weights[:, 1]
        left = both[each, bits[:, qubit]] / np.sqrt(weights[each, bits[:, qubit]])[:, None]
    bits ^= rng.random(bits.shape) < flips
    return Records(dims=(2,) * len(tensors), basis=axes, outcome=bits, count=np.ones(len(axes)))


def chain_turned(tensors, qubit, axis, angle):
    return [turn(axis, angle) @ tensor if k == qubit else tensor for k, tensor in enumerate(tensors)]
