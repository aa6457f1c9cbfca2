"""The ways to write a channel, each from its Choi matrix J = Σ_ij |i><j| ⊗ Λ(|i><j|), input first.

Strings run in the order I, X, Y, Z on each qubit, with the left one most significant. On a qudit they are the
Gell-Mann matrices of `core.operators`, in the order of their names.
"""

import math
from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.eigen import Eigen
from ketlearn.core.operators import operator_basis

Dims = tuple[int, ...]


def choi_of(kraus: Complexes) -> Complexes:
    """Return J for the channel ρ -> Σ_k K_k ρ K_k†, given the K as [k, out, in]."""
    vectors = kraus.mT.reshape(len(kraus), -1)
    return np.asarray(vectors.T @ vectors.conj())


def choi_ket(unitary: Complexes) -> Complexes:
    """Return the Choi state of a unitary or an isometry: Σ_i |i> ⊗ U|i> / √d."""
    return np.asarray(unitary.T.ravel() / math.sqrt(unitary.shape[1]))


def kraus_of(choi: Complexes, inputs: int) -> Complexes:
    """Return orthogonal Kraus operators as [k, out, in], the weightiest first, with real largest entries."""
    eigen = Eigen(choi)
    vectors = eigen.root(eigen.values * (eigen.values > 1e-13 * eigen.values[-1])).T[::-1]
    largest = np.take_along_axis(vectors, np.abs(vectors).round(9).argmax(axis=1)[:, None], axis=1)
    return np.ascontiguousarray((vectors * np.abs(largest) / largest).reshape(len(vectors), inputs, -1).mT)


def transfer_matrix(choi: Complexes, inputs: Dims, outputs: Dims) -> Reals:
    """Return R_QP = tr(Q Λ(P)) / d = tr[(Pᵀ ⊗ Q) J] / d, as [output string, input string]."""
    size, basis = math.prod(inputs), operator_basis(inputs + outputs)
    transposed = choi.reshape(2 * (size, len(choi) // size)).swapaxes(0, 2).reshape(choi.shape)
    table = basis.by_site(basis.decompose(np.ascontiguousarray(transposed))).reshape(size * size, -1)
    return np.asarray(table[np.ix_(_order(inputs), _order(outputs))].T / size)


def chi_matrix(choi: Complexes, dims: Dims) -> Complexes:
    """Return χ, of trace 1, for which Λ(ρ) = Σ_PQ χ_PQ P ρ Q (Chuang and Nielsen 1997)."""
    vectors = strings(dims).mT.reshape(len(choi), -1)
    return np.asarray(vectors.conj() @ choi @ vectors.T / len(choi))


@cache
def strings(dims: Dims) -> Complexes:
    """Return every string, as [string, row, column]."""
    factors: list[Any] = [operator_basis((d,)).matrices[_order((d,))] for d in dims]
    return np.asarray(reduce(np.kron, factors))


@cache
def string_names(dims: Dims) -> list[str]:
    """Return the name of each of `strings`."""
    names = [sorted(map(operator_basis((d,)).label, range(d * d))) for d in dims]
    return [("" if set(dims) == {2} else " ").join(word) for word in product(*names)]


@cache
def _order(dims: Dims) -> Integers:
    """Return the place of each string among coefficients that are flattened site by site."""
    own = [np.argsort([operator_basis((d,)).label(k) for k in range(d * d)]) for d in dims]
    return np.arange(math.prod(dims) ** 2).reshape([d * d for d in dims])[np.ix_(*own)].ravel()
