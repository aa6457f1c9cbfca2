"""Named and random states."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.core.checks import generator
from ketlearn.core.density import as_state, hermitian_part
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_dims, check_qubits
from ketlearn.state.labels import size_of
from ketlearn.state.vocabulary import as_dense
from ketlearn.state.vocabulary.named import canonical_name, named_chain
from ketlearn.state.vocabulary.qubits import Names
from ketlearn.state.vocabulary.tensors import to_dense


def named_state(
    name: str, qubits: int | None = None, *, circular: str = "+i", dims: Iterable[int] | None = None
) -> Complexes:
    """Return the ket of a named state.

    Args:
        name: bell (phi+), phi-, psi+, psi- (singlet), ghz, w, cluster, or a product with one of 0, 1, +, -,
            +i, -i, H, V, D, A, R, L for each qubit. Of qudits: bell or ghz, which are Σ_j |j j ...> over the
            levels that all sites have, or a product with a level or + for each site.
        qubits: How many. ghz, w and cluster need it.
        circular: The sign in R = (H ± iV)/√2.
        dims: The dimension of each site, in place of `qubits`.

    Returns:
        A unit vector, of shape (d,).

    Raises:
        InputError: If the name is unknown, or is of another size.

    >>> named_state("0+i").round(3)
    array([0.707+0.j   , 0.   +0.707j, 0.   +0.j   , 0.   +0.j   ])
    """
    if dims is not None:
        if set(sites := check_dims(dims)) != {2}:
            return as_state(_of_qudits(canonical_name(name), name, sites))
        qubits = len(sites)
    chain = named_chain(name, qubits if qubits is None else check_qubits(qubits), circular=circular)
    check_qubits(len(chain))
    return _sized(as_state(to_dense(chain)), None if qubits is None else (2,) * qubits, f"The state {name!r}")


def _of_qudits(key: str, name: str, dims: tuple[int, ...]) -> Complexes:
    ket = np.zeros(dims, complex)
    if key == "ghz" or (key == "phi+" and len(dims) == 2):
        ket[(range(min(dims)),) * len(dims)] = 1
    elif len(key) == len(dims) and all(k in "+" + "0123456789"[:d] for k, d in zip(key, dims, strict=True)):
        ket[tuple(slice(None) if k == "+" else int(k) for k in key)] = 1
    else:
        raise InputError(
            f"Unknown state {name!r} of dims {dims}. Give bell, ghz, or a level or + for each site."
        )
    return ket.ravel()


def as_target(target: Any, sites: int | tuple[int, ...] | None = None, names: Names = None) -> Complexes:
    """Return any target as a normalised ket or density matrix.

    Args:
        target: A name, a ket, a density matrix, or a circuit, chain or state that `as_dense` takes.
        sites: The number of qubits that it must be on, or their `dims`.
        names: The qubits' own numbers or wires, from left to right.

    Returns:
        An array of shape (d,) or (d, d).

    Raises:
        InputError: If the target is no state, or is of another size.
    """
    dims = sites if sites is None or isinstance(sites, tuple) else (2,) * sites
    if isinstance(target, str):
        return named_state(target, dims=dims)
    dense = as_dense(target, len(dims) if dims and set(dims) == {2} else None, names)
    return _sized(as_state(dense, "The target"), dims, "The target")


def _sized(state: Complexes, dims: tuple[int, ...] | None, what: str) -> Complexes:
    if dims is None or len(state) == math.prod(dims):
        return state
    if set(dims) == {2} and len(state).bit_count() == 1:
        raise InputError(f"{what} is on {len(state).bit_length() - 1} qubits, where {len(dims)} are needed.")
    raise InputError(
        f"{what} has dimension {len(state)}, where {math.prod(dims)} is needed for {size_of(dims)}."
    )


def random_state(
    qubits: int | Iterable[int], *, rank: int | None = None, seed: int | np.random.Generator | None = None
) -> Complexes:
    """Return a random density matrix G G† / tr, for a complex Gaussian G (Życzkowski and Sommers 2001).

    Args:
        qubits: How many, or the dimension of each site.
        rank: The columns of G. At 1 the state is pure and Haar-random. By default it is full.
        seed: Of the random numbers.

    Returns:
        A positive matrix of unit trace, of shape (d, d).

    Raises:
        InputError: If the size or the rank is impossible.
    """
    dimension = (
        math.prod(check_dims(qubits)) if isinstance(qubits, list | tuple) else 2 ** check_qubits(qubits)
    )
    if rank is not None and not 1 <= rank <= dimension:
        raise InputError(f"The rank is {rank}, but must be from 1 to {dimension}.")
    root = generator(seed).normal(size=(dimension, rank or dimension, 2)) @ np.array([1, 1j])
    return np.asarray(hermitian_part(root @ root.conj().T / np.vdot(root, root).real))
