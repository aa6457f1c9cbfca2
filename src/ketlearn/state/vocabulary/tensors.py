"""States as chains of tensors A[left, spin, kraus, right], and their dense forms.

A chain is a locally purified density operator (Werner et al. 2016):

    rho = Σ_k |ψ_k⟩⟨ψ_k|,    ⟨s_1 ... s_n|ψ_k⟩ = A_1[:, s_1, k_1, :] ... A_n[:, s_n, k_n, :]

With one Kraus index on every qubit, it is a matrix-product state.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ketlearn.core.arrays import Complexes, as_complexes
from ketlearn.core.errors import InputError

Tensors: TypeAlias = list[Complexes]

_NEGLIGIBLE = 1e-10  # a Schmidt value, over the largest, that is only rounding


def is_chain(target: object) -> bool:
    """Say whether a value is a list of tensors with four indices."""
    if isinstance(target, np.ndarray):
        return target.ndim == 5
    return isinstance(target, list | tuple) and bool(target) and getattr(target[0], "ndim", 0) == 4


def normalised(tensors: Sequence[Any]) -> Tensors:
    """Return the same chain with trace one, in left-canonical form: Σ A†A = I over spin and Kraus index.

    Raises:
        InputError: If the shapes do not join up into a chain of qubits, or the state is zero.
    """
    chain, carried = [], np.ones((1, 1))
    for place, given in enumerate(tensors):
        tensor = as_complexes(given, f"Tensor {place} of the target")
        last = place == len(tensors) - 1
        joins = tensor.ndim == 4 and tensor.size and tensor.shape[:2] == (carried.shape[1], 2)
        if not joins or (last and tensor.shape[3] != 1):
            raise InputError(
                f"Tensor {place} of the target has shape {tensor.shape}. Give A[left, spin, kraus, right], "
                f"here of shape ({carried.shape[1]}, 2, kraus, {1 if last else 'right'})."
            )
        tensor = np.tensordot(carried, tensor, 1)
        isometry, carried = np.linalg.qr(tensor.reshape(-1, tensor.shape[3]))
        if not (norm := np.linalg.norm(carried)):
            raise InputError("The target's tensors multiply to zero. Give those of a state.")
        carried = carried / norm
        chain.append(isometry.reshape(*tensor.shape[:3], -1))
    chain[-1] = chain[-1] * carried.item()
    return chain


def from_dense(root: Complexes) -> Tensors:
    """Return the chain of a ket, or of the state A A† for A of shape (2^n, rank), by successive SVDs."""
    chain, rest = [], root.reshape(1, len(root), -1)
    while rest.shape[1] > 2:
        left, values, right = np.linalg.svd(rest.reshape(2 * len(rest), -1), full_matrices=False)
        kept = values > _NEGLIGIBLE * values[0]
        chain.append(left[:, kept].reshape(len(rest), 2, 1, -1))
        rest = (values[kept, None] * right[kept]).reshape(kept.sum(), rest.shape[1] // 2, -1)
    return [*chain, rest[..., None]]


def to_dense(tensors: Tensors) -> Complexes:
    """Return the ket of a chain with no Kraus index, and otherwise its density matrix."""
    if all(tensor.shape[2] == 1 for tensor in tensors):
        ket = np.ones((1, 1), complex)
        for tensor in tensors:
            ket = (ket @ tensor.reshape(len(tensor), -1)).reshape(-1, tensor.shape[3])
        return ket.ravel()
    # Each half is contracted from its end, so that only the halves carry two open bonds.
    middle = len(tensors) // 2
    left, right = np.ones((2, 1, 1, 1, 1), complex)  # [row, column, bond, conjugate bond]
    for tensor in tensors[:middle]:
        left = np.einsum("xyac,askb,ctkd->xsytbd", left, tensor, tensor.conj(), optimize=True)
        left = left.reshape(2 * len(left), -1, *left.shape[4:])
    for tensor in tensors[middle:][::-1]:
        right = np.einsum("xybd,askb,ctkd->sxtyac", right, tensor, tensor.conj(), optimize=True)
        right = right.reshape(2 * right.shape[1], -1, *right.shape[4:])
    joined: Complexes = np.einsum("xyac,uvac->xuyv", left, right, optimize=True)
    return joined.reshape(2 ** len(tensors), -1)


def purity_of(tensors: Tensors) -> float:
    """Return tr ρ² of a chain of trace one, by contracting two copies of it."""
    joined = np.ones((1, 1, 1, 1))
    for a in tensors:
        steps = "abcd,aske,btkf,ctlg,dslh->efgh"
        joined = np.einsum(
            steps, joined, a, a.conj(), a, a.conj(), optimize=["einsum_path", (0, 1), (0, 3), (0, 2), (0, 1)]
        )
    return float(joined.real.item())
