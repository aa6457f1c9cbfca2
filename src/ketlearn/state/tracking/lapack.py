"""BLAS and LAPACK for the tracker's small matrices, on which NumPy's wrappers take longer than the work."""

from functools import cache
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from ketlearn.core.arrays import Reals
from ketlearn.core.devices import Array
from ketlearn.core.jit import kernel

_dsyrk = types.ExternalFunction("ketlearn_dsyrk", types.void(*[types.intp] * 10))
_ARGUMENTS = np.dtype(
    [("alpha", "f8"), ("beta", "f8"), ("n", "i4"), ("k", "i4"), ("uplo", "u1"), ("trans", "u1")]
)


@cache
def _routines() -> Any:
    from scipy.linalg import lapack

    add_symbol(_dsyrk.symbol, get_cython_function_address("scipy.linalg.cython_blas", "dsyrk"))
    return lapack


def eigh(matrix: Any) -> tuple[Reals, Any]:
    """Return the ascending eigenvalues and the eigenvectors of a Hermitian matrix."""
    routine = _routines().zheevd if matrix.dtype.kind == "c" else _routines().dsyevd
    values, vectors, _ = routine(matrix)
    return values, vectors


def solve(matrix: Reals, vector: Reals) -> Any:
    """Return the x for which matrix @ x = vector."""
    return _routines().dgesv(matrix, vector)[2]


@cache
def _arguments(size: int) -> Array:
    _routines()
    return np.array([(0.0, 1.0, size, 0, ord("L"), ord("N"))], _ARGUMENTS)


def fortran_arguments(size: int) -> Array:
    """Return memory for the arguments that `add_squares` passes by address, for a matrix of this size."""
    return _arguments(size).copy()


@kernel
def add_squares(matrix: int, rows: Reals, first: int, last: int, sign: float, call: Array) -> None:
    """Add sign · Σ r rᵀ over `rows[first:last]` to the upper triangle of the matrix at an address."""
    call[0].alpha, call[0].k = sign, last - first
    alpha, given = call.ctypes.data, rows.ctypes.data + first * rows.strides[0]
    beta, n, k, uplo, trans = alpha + 8, alpha + 16, alpha + 20, alpha + 24, alpha + 25
    if first < last:
        _dsyrk(uplo, trans, n, k, alpha, given, n, beta, matrix, n)
