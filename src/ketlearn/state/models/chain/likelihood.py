"""The likelihood of a chain's shots, and its gradient in the tensors.

    L = Σ count ln[(1 - w) 2ⁿ tr(E ρ) / tr ρ + w]

E is the product of the effects that a shot found, and w the share of white noise. The factor 2ⁿ makes L zero
for the maximally mixed state. This file turns tensors into the real trains of `kernels`, and gradients back.
A pure state's train acts on the real and imaginary parts of a vector. A mixed state's acts on Re X + Im X,
which holds all of a Hermitian matrix X on the bond.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ketlearn.core import threads
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.state.models.chain.kernels import BLOCK, ROWS, Singles, contract, log_trace
from ketlearn.state.models.chain.lanes import LANES
from ketlearn.state.models.chain.shots import Blocks
from ketlearn.state.models.chain.tensors import PAULIS, Purification

_PARTS, _BLOCKS_A_PART = 8, 32  # the split among threads. It is the same for any number, and so is the fit
_SPINS = PAULIS.transpose(0, 2, 1).reshape(4, 4)  # [pauli, (ket, bra)]


class Slope(NamedTuple):
    """L, its gradient ∂/∂Re + i ∂/∂Im in the padded tensors, and its derivative in the white share."""

    value: float
    tensors: Complexes
    white: float


class ChainLikelihood:
    """L for tensors of one shape. It keeps its arrays from call to call, so each thread needs its own.

    Args:
        blocks: The shots.
        bonds: The dimension of every bond, with the two ends.
        pure: Whether to use the quick form for one Kraus value, which leaves out readout error.
    """

    def __init__(self, blocks: Blocks, bonds: list[int], pure: bool) -> None:
        self.blocks, self._pure, self._bond = blocks, pure, max(bonds)
        self._widths = 2 * np.array(bonds) if pure else np.array(bonds) ** 2
        widest = int(self._widths.max())
        self._shape = (len(bonds) - 1, 4, -(-widest // ROWS) * ROWS, -(-widest // LANES) * LANES)
        self._train, self._transposed = _aligned(self._shape), _aligned(self._shape)
        self._spare: list[Any] = []

    def logs(self, tensors: Complexes) -> Reals:
        """Return ln[2ⁿ tr(E ρ) / tr ρ] of each row, shaped as `blocks.weights`."""
        return self._pass(tensors, 0.0, self.blocks.chosen, False)[0]

    def slope(self, tensors: Complexes, white: float = 0.0, chosen: Integers | None = None) -> Slope:
        """Return L with its derivatives, from all the shots or from the `chosen` blocks."""
        chosen = self.blocks.chosen if chosen is None else chosen
        logs, gradient, of_trace = self._pass(tensors, white / (1 - white), chosen, True)
        counts, mixed = self.blocks.counts[chosen], with_white(logs, white)
        garbage = float(np.vdot(counts, np.exp(np.minimum(-mixed, 600))))  # the expected count, over w
        good = float(counts.sum()) - white * garbage
        back = self._from_pure(gradient) if self._pure else self._from_mixed(gradient, tensors)
        back -= 2 * good * of_trace
        return Slope(float(np.vdot(counts, mixed)), back, garbage - good / (1 - white))

    def _pass(self, tensors: Complexes, odds: float, chosen: Integers, back: bool) -> tuple[Reals, Any, Any]:
        flat = tensors.reshape(len(tensors), self._bond, -1)
        of_trace = np.empty_like(flat)
        trace = log_trace(flat, flat.conj(), of_trace)
        (self._set_pure if self._pure else self._set_mixed)(tensors)
        widest = int(self._widths.max())
        self._transposed[:, :, :widest, :widest] = self._train[:, :, :widest, :widest].swapaxes(2, 3)
        model = (self._train, self._transposed, self._widths, self._pure, trace, odds)
        table = self.blocks.bras if self._pure else self.blocks.effects
        logs, parts = np.empty((len(chosen), BLOCK)), min(-(-len(chosen) // _BLOCKS_A_PART), _PARTS)

        def visit(part: int) -> Singles:
            rows = slice(len(chosen) * part // parts, len(chosen) * (part + 1) // parts)
            gradient, workspace = _aligned((back * self._shape[0], *self._shape[1:])), self._workspace()
            runs: Any = self.blocks.runs
            contract(model, table, runs, self.blocks.counts, chosen[rows], workspace, logs[rows], gradient)
            self._spare.append(workspace)
            return gradient

        with threads.mapping(min(threads.available(), parts) if parts > 1 else 1) as each:
            gradients = iter(each(visit, range(parts)))
            total = next(gradients)
            for gradient in gradients:
                total += gradient
        return logs, total, of_trace.reshape(tensors.shape)

    def _workspace(self) -> Any:
        qubits, _, rows, pitch = self._shape
        try:
            return self._spare.pop()
        except IndexError:
            return _aligned((qubits + 3, BLOCK, pitch)), _aligned((rows, pitch)), _aligned((qubits, BLOCK))

    def _complex(self, train: Singles) -> Any:
        """View a pure train as [qubit, spin, part of the bra, left, part of the vector, right]."""
        return train.view(np.complex64).reshape(len(train), 2, 2, self._shape[2] // 2, 2, -1)[
            :, :, :, : self._bond, :, : self._bond
        ]

    def _set_pure(self, tensors: Complexes) -> None:
        train, matrices = self._complex(self._train), tensors[:, :, :, 0].swapaxes(1, 2).astype(np.complex64)
        train[:, :, 0, :, 0], train[:, :, 1, :, 1] = matrices, -matrices
        train[:, :, 0, :, 1] = train[:, :, 1, :, 0] = 1j * matrices

    def _from_pure(self, gradient: Singles) -> Complexes:
        g = self._complex(gradient)
        total = g[:, :, 0, :, 0] - g[:, :, 1, :, 1] - 1j * (g[:, :, 0, :, 1] + g[:, :, 1, :, 0])
        return np.ascontiguousarray(total.swapaxes(1, 2)[:, :, :, None], complex)

    def _set_mixed(self, tensors: Complexes) -> None:
        order = _by_shell(self._bond)
        self._train[:, :, : len(order), : len(order)] = pauli_train(tensors)[:, :, order[:, None], order]

    def _from_mixed(self, gradient: Singles, tensors: Complexes) -> Complexes:
        qubits, bond, back = len(tensors), self._bond, np.argsort(_by_shell(self._bond))
        g = gradient[:, :, back[:, None], back].reshape(qubits, 4, bond, bond, bond, bond)
        g = _SPINS.T @ (g - 1j * g.swapaxes(2, 3)).reshape(qubits, 4, -1)
        g = (
            g.reshape(qubits, 2, 2, *[bond] * 4)
            .transpose(0, 4, 2, 6, 3, 1, 5)
            .reshape(qubits, 2 * bond**2, -1)
        )
        columns = (g + g.conj().mT) @ tensors.swapaxes(3, 4).reshape(qubits, 2 * bond**2, -1)
        return np.ascontiguousarray(columns.reshape(qubits, bond, 2, bond, -1).swapaxes(3, 4))


def pauli_train(tensors: Complexes) -> Reals:
    """Return real matrices T[qubit, pauli, left², right²] whose product is tr(ρ P), from padded tensors."""
    qubits, bond = tensors.shape[:2]
    columns = tensors.swapaxes(3, 4).reshape(qubits, 2 * bond**2, -1)
    choi = (columns @ columns.conj().mT).reshape(qubits, bond, 2, bond, bond, 2, bond)
    train = _SPINS @ choi.transpose(0, 2, 5, 1, 4, 3, 6).reshape(qubits, 4, -1)
    train = train.reshape(qubits, 4, bond, bond, -1)
    return np.asarray((train.real + train.imag.swapaxes(2, 3)).reshape(qubits, 4, bond**2, -1))


def with_white(logs: Reals, white: float) -> Reals:
    """Return ln[(1 - white) exp(logs) + white]."""
    return np.logaddexp(logs + math.log1p(-white), math.log(white)) if white else logs


def shot_logs(state: Purification, blocks: Blocks) -> Reals:
    """Return ln[2ⁿ p] of each row, shaped as `blocks.weights`."""
    likelihood = ChainLikelihood(blocks, state.bonds, state.kraus == 1 and blocks.readout is None)
    return with_white(likelihood.logs(state.padded), state.white)


def log_likelihood(state: Purification, blocks: Blocks) -> float:
    """Return L."""
    return float(np.vdot(shot_logs(state, blocks), blocks.weights))


@cache
def _by_shell(bond: int) -> Integers:
    """Order the entries of a matrix so that each leading square comes first. A narrow bond costs less."""
    return np.argsort(np.maximum.outer(np.arange(bond), np.arange(bond)).ravel(), kind="stable")


def _aligned(shape: tuple[int, ...]) -> Singles:
    """Return zeros that start on a cache line, so that no vector lies across two."""
    size = math.prod(shape)
    memory = np.zeros(size + LANES, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LANES
    return memory[start : start + size].reshape(shape)
