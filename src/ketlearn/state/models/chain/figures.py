"""The exact figures of a chain's state, by contracting it from one end. White noise is left to the caller."""

import math

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import square_root
from ketlearn.state.models.chain.likelihood import pauli_train
from ketlearn.state.models.chain.tensors import PAULIS, Purification
from ketlearn.state.vocabulary import Pauli, Tensors

_TINY = 1e-300


def overlap_logs(tensors: Tensors, target: Tensors) -> Reals:
    """Return ln tr(ρ Π_j) for j = 0 to n, where Π_j projects the first j qubits on the target's support.

    The last is the logarithm of the fidelity ⟨ψ|ρ|ψ⟩.

    Args:
        tensors: Of ρ, right-canonical.
        target: Of ψ, pure and left-canonical.
    """
    factor, logs = np.ones((1, 1, 1), complex), [0.0]  # [Kraus values so far, target's bond, state's bond]
    for tensor, goal in zip(tensors, target, strict=True):
        half = np.tensordot(factor, goal[:, :, 0].conj(), (1, 0))
        factor = (
            np.tensordot(half, tensor, ((1, 2), (0, 1)))
            .swapaxes(1, 2)
            .reshape(-1, goal.shape[3], tensor.shape[3])
        )
        factor = _shortened(factor)
        weight = np.vdot(factor, factor).real + _TINY
        factor /= math.sqrt(weight)
        logs.append(logs[-1] + math.log(weight))
    return np.array(logs)


def error_shares(state: Purification, target: Purification) -> Reals:
    """Return each qubit's share of -ln F. The shares add up to it.

    A target of bond D can be undone qubit by qubit, each step leaving one qubit in |0⟩ and log₂ D behind to
    carry the bond. A qubit's share is -ln of the chance that it is found in |0⟩, given that all before it
    were. The two directions are averaged.
    """
    shares = []
    for one, other, way in ((state, _mirrored(target), 1), (_mirrored(state), target, -1)):
        goal = [tensor.swapaxes(0, 3) for tensor in other.tensors[::-1]]  # left-canonical, as `one` runs
        undone = np.arange(state.qubits + 1) - np.log2(other.bonds[::-1])
        undone = undone + 1e-9 * np.arange(state.qubits + 1)  # rising, for the interpolation
        lost = np.interp(np.arange(state.qubits + 1) + 1e-5, undone, -overlap_logs(one.tensors, goal))
        shares.append(np.diff(lost[1:], prepend=0)[::way])
    return np.asarray(np.mean(shares, axis=0))


def purity_logs(state: Purification) -> tuple[Reals, Reals]:
    """Return ln tr ρ² of the qubits left of each of the n + 1 cuts, and of those right of it."""
    if state.kraus == 1:
        logs = np.log([*(float(weights @ weights) for weights in state.schmidt), 1.0])
        return logs, logs
    train, bond = pauli_train(state.padded), state.bond
    lefts, rights, left, right = [0.0], [0.0], *np.zeros((2, bond**2, bond**2))
    left[0, 0] = right[0, 0] = 1
    identity, left_scale, right_scale = np.eye(bond).ravel(), 0.0, 0.0
    # The other qubits are traced out: on the right that leaves the identity, and on the left these.
    traced = [np.eye(bond**2)[0]]
    for matrices in train[:-1]:
        traced.append(traced[-1] @ matrices[0])
    for forward, backward, outside in zip(train, train[::-1], traced[::-1], strict=True):
        left, right = (
            (forward.mT @ left @ forward).sum(axis=0) / 2,
            (backward @ right @ backward.mT).sum(axis=0) / 2,
        )
        of_left, of_right = identity @ left @ identity, outside @ right @ outside
        left, right = left / of_left, right / of_right
        left_scale, right_scale = left_scale + math.log(of_left), right_scale + math.log(of_right)
        lefts.append(left_scale)
        rights.append(right_scale)
    return np.array(lefts), np.array(rights[::-1])


def entanglement(state: Purification) -> Reals:
    """Return half the Rényi-2 mutual information across each bond, in bits."""
    left, right = purity_logs(state)
    return np.asarray((left[-1] - left - right)[1:-1] / math.log(4))


def expectation(state: Purification, pauli: Pauli) -> float:
    """Return tr(ρ P) of a Pauli string other than the identity."""
    axes = dict(pauli)
    left = np.diag(state.schmidt[pauli[0][0]]).astype(complex)
    for j in range(pauli[0][0], pauli[-1][0] + 1):
        left = carry(left, state.tensors[j], PAULIS[axes.get(j, -1) + 1])
    return float(np.trace(left).real)


def carry(left: Complexes, tensor: Complexes, operator: Complexes) -> Complexes:
    """Move environments [..., ket, bra] one qubit to the right, through an operator on that qubit."""
    bra = (operator.T @ tensor.conj().reshape(len(tensor), 2, -1)).reshape(len(tensor), -1)
    half = (left @ bra).reshape(*left.shape[:-2], -1, tensor.shape[3])
    return np.asarray(tensor.reshape(-1, tensor.shape[3]).T @ half)


def reduced(state: Purification, start: int, stop: int) -> Complexes:
    """Return the density matrix of a few neighbouring qubits."""
    factor = np.diag(np.sqrt(state.schmidt[start]))[:, None].astype(complex)  # [traced out, spins, bond]
    for tensor in state.tensors[start:stop]:
        factor = np.tensordot(factor, tensor, 1).transpose(0, 3, 1, 2, 4)
        factor = _shortened(factor.reshape(-1, 2 * factor.shape[2], tensor.shape[3]))
    return np.asarray(np.tensordot(factor, factor.conj(), ((0, 2), (0, 2))))


def bond_errors(state: Purification, target: Purification) -> Reals:
    """Return 1 - F between the reduced states of the four qubits around each bond, or three at an end."""
    errors = []
    for bond in range(state.qubits - 1):
        one, other = (square_root(reduced(each, max(bond - 1, 0), bond + 3)) for each in (state, target))
        errors.append(1 - np.linalg.svd(one.conj().T @ other, compute_uv=False).sum() ** 2)
    return np.array(errors)


def _shortened(factor: Complexes) -> Complexes:
    """Return a factor with the same Σ_k f_k f_k†, whose first index is no longer than it need be."""
    if len(factor) <= factor[0].size:
        return factor
    return np.reshape(np.linalg.qr(factor.reshape(len(factor), -1), "r"), (-1, *factor.shape[1:]))


def _mirrored(state: Purification) -> Purification:
    return Purification.of([tensor.swapaxes(0, 3) for tensor in state.tensors[::-1]])
