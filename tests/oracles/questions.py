"""The figures that follow a fit, from their definitions."""

import math
from functools import reduce
from itertools import product

import numpy as np
from scipy.optimize import minimize

from ketlearn import state
from tests.oracles.dense import pauli_matrix
from tests.oracles.restless import turn


def _entries(rho, dims):
    """Yield the digits of each entry's row and column, with the entry."""
    levels = list(product(*map(range, dims)))
    return ((row, column, rho[i, j]) for i, row in enumerate(levels) for j, column in enumerate(levels))


def reduced(rho, dims, sites):
    kept = [dims[site] for site in sites]
    found = np.zeros(2 * kept, complex)
    for row, column, entry in _entries(rho, dims):
        if all(row[site] == column[site] for site in range(len(dims)) if site not in sites):
            found[tuple(digits[site] for digits in (row, column) for site in sites)] += entry
    return found.reshape(math.prod(kept), -1)


def negativity(rho, dims, cut):
    swapped = np.zeros(2 * tuple(dims), complex)
    for row, column, entry in _entries(rho, dims):
        pairs = [
            (c, r) if site in cut else (r, c) for site, (r, c) in enumerate(zip(row, column, strict=True))
        ]
        swapped[tuple(np.transpose(pairs).ravel())] = entry
    return max((np.abs(np.linalg.eigvalsh(swapped.reshape(rho.shape))).sum() - 1) / 2, 0)


def chsh(rho):
    means = np.array([[np.trace(rho @ pauli_matrix(a + b)).real for b in "XYZ"] for a in "XYZ"])
    return 2 * np.sqrt(np.linalg.eigvalsh(means.T @ means)[1:].sum())


def turned(target, angles):
    """A ket or a density matrix with each qubit turned by an angle about Z, or by a vector of three."""
    unitary = reduce(np.kron, [turn(own if np.ndim(own) else [0, 0, own]) for own in angles])
    return unitary @ target if np.ndim(target) == 1 else unitary @ target @ unitary.conj().T


def best_fidelity(rho, target, free, starts=6):
    shape, rng = (len(rho).bit_length() - 1, *[3] * (free == "local")), np.random.default_rng(0)

    def loss(angles):
        return -state.fidelity(rho, turned(target, angles.reshape(shape)))

    return max(-minimize(loss, rng.uniform(-2, 2, math.prod(shape))).fun for _ in range(starts))


def product_mixture(qubits, terms, rng):
    """A mixture of so many pure states with the left qubit apart. With few terms, it is on the boundary."""
    kets = [
        np.kron(*(rng.normal(size=(d, 2)) @ [1, 1j] for d in (2, 2 ** (qubits - 1)))) for _ in range(terms)
    ]
    rho = sum(np.outer(ket, ket.conj()) for ket in kets)
    return rho / np.trace(rho).real
