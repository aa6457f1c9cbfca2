"""An orthogonal basis of the Hermitian matrices of any sites: Pauli strings, or their like for qudits.

Each site of dimension d has the d² generalised Gell-Mann matrices (Bertlmann and Krammer 2008), scaled so
that tr(P Q) = d δ_PQ. For d = 2 they are I, X, Z and Y. A string is a tensor product of one for each site.
Coefficients are real arrays indexed [z, x], with one digit of each for each site. Digit x = 0 marks the
diagonal matrices, so that [0, 0] is the identity.
"""

import math
from functools import cache, cached_property, reduce
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.devices import Array, beside, fetch


class OperatorBasis:
    """The strings of sites with these dimensions, from left to right. `operator_basis` keeps one of each."""

    def __init__(self, dims: tuple[int, ...]) -> None:
        self.dims, self.dimension, self._qubits = dims, math.prod(dims), set(dims) == {2}
        self._by_site = [axis for site in range(len(dims)) for axis in (site, site + len(dims))]
        self._from_sites, self._paired = np.argsort(self._by_site).tolist(), np.repeat(dims, 2).tolist()

    def decompose(self, hermitian: Array) -> Array:
        """Return tr(P M) for every string P."""
        if self._qubits:
            return pauli.decompose(hermitian)
        found = self._through([_site(d).conj() for d in self.dims], fetch(hermitian))
        return beside(np.ascontiguousarray(found.real), hermitian)

    def compose(self, coefficients: Array) -> Array:
        """Return the sum of each string times its coefficient."""
        if self._qubits:
            return pauli.compose(coefficients)
        return beside(self._through([_site(d).T for d in self.dims], fetch(coefficients)), coefficients)

    def part(self, hermitian: Complexes, strings: NDArray[np.bool_]) -> Complexes:
        """Return the part of a matrix that lies in the marked strings."""
        return np.asarray(self.compose(self.decompose(hermitian) * strings / self.dimension))

    @cached_property
    def matrices(self) -> Complexes:
        """Every string, as [string, row, column]. They take d⁴ numbers."""
        factors = [_site(d).toarray().reshape(d, d, d, d) for d in self.dims]
        return np.asarray(reduce(np.kron, factors)).reshape(-1, self.dimension, self.dimension)

    def by_site(self, square: Array) -> Array:
        """Return an array [z, x] or [row, column], flattened with the two digits of each site together."""
        return _permuted(square.reshape(2 * self.dims), self._by_site).ravel()

    def from_sites(self, flat: Array) -> Array:
        """Invert `by_site`."""
        return _permuted(flat.reshape(self._paired), self._from_sites).reshape(self.dimension, -1)

    def label(self, place: int) -> str:
        """Return the name of the string at a place among the flattened coefficients.

        On a qudit, X01 is |0><1| + |1><0|, Y01 is its partner, and Z2 weighs the levels below 2 against 2.

        >>> operator_basis((2, 2)).label(7), operator_basis((2, 3)).label(4)
        ('XY', 'X X01')
        """
        digits = np.reshape(np.unravel_index(place, 2 * self.dims), (2, -1)).T.tolist()
        letters = [_names(d)[z * d + x] for d, (z, x) in zip(self.dims, digits, strict=True)]
        return ("" if self._qubits else " ").join(letters)

    def _through(self, maps: list[Any], square: Reals | Complexes) -> Complexes:
        flat = self.by_site(square)
        for matrix in maps:
            flat = (matrix @ flat.reshape(matrix.shape[1], -1)).T
        return np.ascontiguousarray(self.from_sites(flat))


@cache
def operator_basis(dims: tuple[int, ...]) -> OperatorBasis:
    """Return the strings of sites with these dimensions."""
    return OperatorBasis(dims)


def _permuted(array: Array, axes: list[int]) -> Array:
    return array.transpose(axes) if isinstance(array, np.ndarray) else array.permute(axes)


@cache
def _site(d: int) -> Any:
    """Return the matrices of one site as the rows of a sparse array, [z d + x, row d + column]."""
    from scipy.linalg import helmert
    from scipy.sparse import lil_array

    rows, places = lil_array((d * d, d * d), dtype=complex), np.arange(d * d).reshape(d, d)
    rows[np.ix_(places[:, 0], places.diagonal())] = math.sqrt(d) * helmert(d, full=True)
    (real, imaginary), above = places[:, 1:].reshape(2, -1), np.triu_indices(d, 1)
    for strings, entry in ((real, math.sqrt(d / 2)), (imaginary, -1j * math.sqrt(d / 2))):
        rows[strings, places[above]], rows[strings, places.T[above]] = entry, np.conj(entry)
    return rows.tocsr()


@cache
def _names(d: int) -> list[str]:
    if d == 2:
        return list("IXZY")
    pairs = iter([f"{axis}{j}{',' * (d > 10)}{k}" for axis in "XY" for j, k in combinations(range(d), 2)])
    return [next(pairs) if x else f"Z{z}" if z else "I" for z in range(d) for x in range(d)]
