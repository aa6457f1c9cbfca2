"""The eigenvalues of a Hermitian matrix on any device, and those of its eigenvectors that are wanted."""

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.devices import Array, beside, fetch, namespace, on_host

_STAGED, _ROUGH = 256, 64  # the sizes from which the stages repay the import of SciPy, in each precision


def eigenvalues(hermitian: Array) -> Reals:
    """Return the ascending eigenvalues, on the host."""
    return fetch(namespace(hermitian).linalg.eigvalsh(hermitian))


class Eigen:
    """The ascending `values` of a Hermitian matrix, on the host. Its vectors stay on its device.

    A large NumPy matrix goes through LAPACK's stages one by one. The last turns the vectors of a real
    tridiagonal matrix into the matrix's own, and then costs in proportion to how many are wanted. If a
    `rough` result will do, they work in single precision.
    """

    values: Reals

    def __init__(self, hermitian: Array, *, rough: bool = False) -> None:
        self._reflections: tuple[Complexes, Complexes] | None = None
        if len(hermitian) < (_ROUGH if rough else _STAGED) or not on_host(hermitian):
            values, self._vectors = namespace(hermitian).linalg.eigh(hermitian)
            self.values = fetch(values)
            return
        from scipy.linalg import lapack

        reduce, solve = (lapack.chetrd, lapack.sstevd) if rough else (lapack.zhetrd, lapack.dstevd)
        packed, diagonal, off, scales, _ = reduce(hermitian, lower=1, lwork=32 * len(hermitian))
        values, self._vectors, failed = solve(diagonal, off)
        if failed:
            raise np.linalg.LinAlgError("The eigenvalues did not converge.")
        self.values, self._reflections = values.astype(float), (packed[1:, :-1], scales)

    def vectors(self, used: NDArray[np.bool_] | None = None) -> Array:
        """Return the eigenvectors as columns: all, or those that `used` marks."""
        vectors = self._vectors if used is None else self._vectors[:, beside(used, self._vectors)]
        if self._reflections is None:
            return vectors
        from scipy.linalg import lapack

        turn, vectors = lapack.get_lapack_funcs("unmqr", self._reflections), vectors.astype(complex)
        vectors[1:] = turn("L", "N", *self._reflections, vectors[1:], 64 * (len(vectors) + 65))[0]
        return vectors

    def root(self, weights: Reals) -> Array:
        """Return A with these eigenvalues in A A†, and one column for each that is above zero."""
        used = weights > 0
        return self.vectors(used) * beside(np.sqrt(weights[used]), self._vectors)
