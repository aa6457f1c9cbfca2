"""Chains as dense matrices, and states to learn."""

from functools import reduce

import numpy as np

PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def random_chain(rng, bonds, kraus):
    """Return Gaussian tensors, with these bonds between the qubits."""
    sizes = [1, *bonds, 1]
    return [rng.normal(size=(sizes[j], 2, kraus, sizes[j + 1], 2)) @ [1, 1j] for j in range(len(bonds) + 1)]


def dense(tensors):
    """Return ρ = Σ_k |ψ_k⟩⟨ψ_k|, of trace one."""
    rho = np.ones((1, 1, 1, 1))
    for tensor in tensors:
        half = np.tensordot(rho, tensor, (2, 0))
        rho = np.tensordot(half, tensor.conj(), ((2, 4), (0, 2))).transpose(0, 2, 1, 4, 3, 5)
        rho = rho.reshape(2 * len(rho), 2 * len(rho), *rho.shape[4:])
    return rho[:, :, 0, 0] / np.trace(rho[:, :, 0, 0])


def chances(rho, unitaries, readout=None):
    """Return the chance of each outcome in one basis, through each qubit's M[measured, true]."""
    turn = reduce(np.kron, unitaries)
    true = np.diag(turn @ rho @ turn.conj().T).real
    return true if readout is None else reduce(np.kron, readout) @ true


def part(rho, start, stop):
    """Return the reduced state of some neighbours."""
    shape = (2**start, 2 ** (stop - start), len(rho) >> stop)
    return np.einsum("aibajb->ij", rho.reshape(shape + shape))


def brickwork(rng, qubits, layers, noise=0.0):
    """Return the tensors of random turns and CZs in layers, with every qubit depolarised after each."""
    channel = PAULIS * np.sqrt([1 - 3 * noise / 4, *[noise / 4] * 3])[:, None, None]
    chain = [np.eye(2, 1, dtype=complex).reshape(1, 2, 1, 1)] * qubits
    for layer in range(layers):
        chain = [after(np.linalg.qr(rng.normal(size=(2, 2, 2)) @ [1, 1j])[0][None], a) for a in chain]
        for j in range(layer % 2, qubits - 1, 2):
            left = np.einsum("askb,sc->askbc", chain[j], np.eye(2))
            right = np.einsum("atkb,ct->actkb", chain[j + 1], [[1, 1], [1, -1]])
            chain[j : j + 2] = left.reshape(*left.shape[:3], -1), right.reshape(-1, *right.shape[2:])
        chain = [after(channel, a) for a in chain] if noise else chain
    return chain


def after(operators, tensor):
    """Return a qubit's tensor after a channel, with no more Kraus values than it needs."""
    struck = np.einsum("mst,atkb->asbmk", operators, tensor)
    left, sizes, _ = np.linalg.svd(struck.reshape(np.prod(struck.shape[:3]), -1), full_matrices=False)
    return (left * sizes)[:, sizes > 1e-9 * sizes[0]].reshape(*struck.shape[:3], -1).swapaxes(2, 3)


def ghz(qubits, phase):
    """Return the tensors of |0...0⟩ + exp(i phase) |1...1⟩."""
    middle = np.einsum("as,sb->asb", np.eye(2), np.eye(2))[:, :, None].astype(complex)
    first = np.diag([1, np.exp(1j * phase)]).reshape(1, 2, 1, 2)
    return [first, *[middle] * (qubits - 2), np.eye(2).reshape(2, 2, 1, 1)]
