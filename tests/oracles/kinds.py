"""Kinds of state on which estimators are judged."""

from functools import reduce

import numpy as np

from tests.oracles.dense import PAULI, pauli_matrix


def projector(ket):
    return np.outer(ket, np.conj(ket)) / np.vdot(ket, ket).real


def with_spectrum(weights, rng):
    size = len(weights)
    vectors = np.linalg.qr(rng.normal(size=(size, size, 2)) @ [1, 1j])[0]
    return vectors * (weights / np.sum(weights)) @ vectors.conj().T


def of_rank(qubits, rank, rng):
    root = rng.normal(size=(2**qubits, rank, 2)) @ [1, 1j]
    return root @ root.conj().T / np.vdot(root, root).real


def on_each_qubit(rho, kraus):
    for left in 2 ** np.arange(len(rho).bit_length() - 1):
        wide = [reduce(np.kron, [np.eye(left), k, np.eye(len(rho) // left // 2)]) for k in kraus]
        rho = sum(k @ rho @ k.conj().T for k in wide)
    return rho


def depolarised(rho, chance):
    return on_each_qubit(rho, [np.sqrt(chance / 4 + (1 - chance) * (k == "I")) * p for k, p in PAULI.items()])


def damped(rho, chance):
    return on_each_qubit(rho, [np.diag([1, np.sqrt(1 - chance)]), np.sqrt(chance) * np.eye(2, k=1)])


def whitened(rho, share):
    return (1 - share) * rho + share * np.eye(len(rho)) / len(rho)


def ghz(qubits):
    return projector(np.eye(2**qubits)[[0, -1]].sum(axis=0))


def misturned(rho, rng):
    """Turn each qubit by a degree or two, about a random axis."""
    turns = [
        PAULI["I"] + 0.012j * sum(rng.normal() * PAULI[axis] for axis in "XYZ")
        for _ in range(len(rho).bit_length() - 1)
    ]
    turned = (turn := reduce(np.kron, turns)) @ rho @ turn.conj().T
    return turned / np.trace(turned).real


def thermal(qubits, rng):
    """The Gibbs state of a chain with random fields and couplings."""
    terms = [
        (term, place) for term in ("X", "Z", "XX", "YY", "ZZ") for place in range(qubits + 1 - len(term))
    ]
    energy = sum(
        rng.normal() * pauli_matrix(("I" * place + term).ljust(qubits, "I")) for term, place in terms
    )
    levels, vectors = np.linalg.eigh(energy)
    return vectors * (np.exp(-levels) / np.exp(-levels).sum()) @ vectors.conj().T


KINDS = {
    "pure": lambda n, rng: of_rank(n, 1, rng),
    "1% white noise": lambda n, rng: whitened(of_rank(n, 1, rng), 0.01),
    "10% white noise": lambda n, rng: whitened(of_rank(n, 1, rng), 0.1),
    "local noise": lambda n, rng: damped(depolarised(of_rank(n, 1, rng), 0.02), 0.02),
    "rank 3": lambda n, rng: of_rank(n, 3, rng),
    "half rank": lambda n, rng: of_rank(n, 2 ** (n - 1), rng),
    "Ginibre": lambda n, rng: of_rank(n, 2**n, rng),
    "power law": lambda n, rng: with_spectrum(np.arange(1, 2**n + 1) ** -2.0, rng),
    "thermal": thermal,
    "noisy product": lambda n, rng: reduce(np.kron, [with_spectrum([0.97, 0.03], rng) for _ in range(n)]),
    "damped W": lambda n, rng: damped(projector(np.eye(2**n)[2 ** np.arange(n)].sum(axis=0)), 0.05),
    "noisy GHZ": lambda n, rng: depolarised(ghz(n), 0.04),
    "misturned noisy GHZ": lambda n, rng: misturned(depolarised(ghz(n), 0.04), rng),
    "misturned GHZ": lambda n, rng: misturned(ghz(n), rng),
}


def circuit_state(qubits, rng):
    """Two layers of random turns and CZ gates, with dephasing and damping after each."""
    bits = np.arange(2**qubits)[:, None] >> np.arange(qubits) & 1
    rho, signs = projector(np.eye(2**qubits)[0]) + 0j, (-1.0) ** (bits[:, 1:] * bits[:, :-1]).sum(axis=1)
    for _ in range(2):
        turns = [np.linalg.qr(rng.normal(size=(2, 2, 2)) @ [1, 1j])[0] for _ in range(qubits)]
        layer = signs[:, None] * reduce(np.kron, turns)
        rho = damped(dephased(layer @ rho @ layer.conj().T, 0.01), 0.015)
    return rho


def dephased(rho, chance):
    return on_each_qubit(rho, [np.sqrt(1 - chance) * PAULI["I"], np.sqrt(chance) * PAULI["Z"]])


def dicke(qubits):
    return projector((np.bitwise_count(np.arange(2**qubits)) == (qubits + 1) // 2) + 0j)


def phased_ghz(qubits, rng):
    return projector(np.array([1, np.exp(1j * rng.normal(0, 0.4))]) @ np.eye(2**qubits)[[0, -1]])


# These had no part in the design of the estimators.
FRESH_KINDS = {
    "noisy circuit": circuit_state,
    "dephased Dicke": lambda n, rng: whitened(dephased(dicke(n), 0.03), 0.02),
    "GHZ with a phase, 25% white noise": lambda n, rng: whitened(phased_ghz(n, rng), 0.25),
    "two kets, 80:20": lambda n, rng: 0.8 * of_rank(n, 1, rng) + 0.2 * of_rank(n, 1, rng),
    "15% coloured noise": lambda n, rng: 0.85 * of_rank(n, 1, rng) + 0.15 * of_rank(n, 2**n, rng),
    "geometric spectrum": lambda n, rng: with_spectrum(0.3 ** np.arange(2**n), rng),
}
