"""Where a chain's fit begins. Neither start knows the target."""

from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.state.models.chain.shots import Blocks, local_settings
from ketlearn.state.models.chain.tensors import PAULIS, Purification, gaussian
from ketlearn.state.shadows.bases import ShotsByBasis

_SPREAD = 0.3  # of the random part of a start. A wholly random chain gives every shot a useless gradient
_POLARISED = 0.7  # the mean length of the Bloch vectors, above which the state is near a product
_STANDS_OUT = 2.0  # times the next eigenvalue, for a collective excitation
_GLANCE, _AT_ONCE = 2**12, 2**13  # rows that tell whether to look further, and that are held in memory
_VACUUM = 0.05  # the amplitude of no excitation, so that the fit has a slope in it


def near_product(qubits: int, bond: int, rng: np.random.Generator) -> Complexes:
    """Return padded tensors of a pure state near |+...+⟩, with every value of the bond in use."""
    tensors = _SPREAD / bond**0.5 * gaussian(rng, (qubits, bond, 2, 1, bond))
    tensors[:, :, :, 0] += np.eye(bond)[:, None] / 2**0.5
    return np.asarray(tensors)


def collective(data: ShotsByBasis, blocks: Blocks) -> Purification | None:
    """Return one excitation spread over a product state, if the two-qubit correlators show one.

    In a state like W, the phase between neighbours is too faint for a local fit to find, but all pairs
    together give it. With σ⁻ lowering each qubit towards its mean direction, the excitation's amplitudes are
    the leading eigenvector of ⟨σ⁺_k σ⁻_j⟩, which is estimated from classical shadows (Huang et al. 2020).

    Args:
        data: The shots.
        blocks: The same, as dealt.

    Returns:
        A pure state of bond 2, or None.
    """
    qubits, settings = data.bits.shape[1], local_settings(data)[1]
    places, vectors = np.arange(qubits), 3 * blocks.ideal[..., 1:].reshape(qubits, -1, 3)

    def codes(rows: slice) -> Any:
        return places, 2 * settings[data.basis[rows]] + data.bits[rows]

    glance = slice(None, None, -(-len(data.count) // _GLANCE))
    mean = np.tensordot(data.count[glance], vectors[codes(glance)], 1) / data.count[glance].sum()
    if qubits < 3 or np.linalg.norm(mean, axis=1).mean() < _POLARISED:
        return None
    excited, ground = np.linalg.eigh(np.tensordot(mean, PAULIS[1:], 1))[1].transpose(2, 0, 1)
    lowering = np.einsum("jcp,js,pst,jt->jc", vectors / 2, excited.conj(), PAULIS[1:], ground, optimize=True)
    lowering, correlators = lowering.astype(np.complex64), np.zeros((qubits, qubits), complex)
    total = np.zeros(qubits, complex)
    for start in range(0, len(data.count), _AT_ONCE):
        rows = slice(start, start + _AT_ONCE)
        scores = lowering[codes(rows)]
        weighted = scores.T * data.count[rows].astype(np.float32)
        correlators, total = correlators + weighted @ scores.conj(), total + weighted.sum(axis=1)
    correlators -= np.outer(total, total.conj()) / data.count.sum()
    np.fill_diagonal(correlators, 0)
    values, modes = np.linalg.eigh(correlators)
    if values[-1] < _STANDS_OUT * abs(values[-2]):
        return None
    tensors = np.zeros((qubits, 2, 2, 1, 2), complex)  # the bond says whether the excitation has come yet
    tensors[:, 0, :, 0, 0] = tensors[:, 1, :, 0, 1] = ground
    tensors[:, 0, :, 0, 1] = modes[:, -1:] * excited
    return Purification.of([tensors[0, :1], *tensors[1:-1], tensors[-1] @ [[_VACUUM], [1]]])
