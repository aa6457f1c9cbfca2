"""Fast transforms between Hermitian matrices and their Pauli coefficients.

A Pauli string is a pair of bit masks (z, x), with the left qubit in the highest bit: X sets x, Z sets z,
and Y sets both. Coefficients are real arrays indexed [z, x]. `to_coefficients` and `from_coefficients` are
kernels. `decompose` and `compose` do the same on any device, and compile nothing for up to three qubits.
"""

from functools import cache, lru_cache, reduce

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.devices import Array, Device, on_host, put
from ketlearn.core.jit import kernel

DENSE_DIMENSION = 8  # up to which a matrix of the whole map is as quick as a kernel
_CACHED = 2**13  # entries that are worked on at a time, so that they stay in the cache
_HADAMARD = np.array([[1.0, 1.0], [1.0, -1.0]])


def hadamards(qubits: int) -> Reals:
    """Return the stages of a plain Walsh transform."""
    return np.tile(_HADAMARD, (qubits, 1, 1))


@kernel
def transform(flat: Reals, stages: Reals) -> None:
    """Multiply a flattened (2^n, width) array, in place, by the tensor product of n 2x2 matrices."""
    size = np.uint64(len(flat))
    half = size
    for stage in stages:
        half >>= np.uint64(1)
        a, b, c, d = stage[0, 0], stage[0, 1], stage[1, 0], stage[1, 1]
        for start in range(np.uint64(0), size, half + half):
            top, bottom = flat[start : start + half], flat[start + half : start + half + half]
            for i in range(half):
                u, v = top[i], bottom[i]
                top[i], bottom[i] = a * u + b * v, c * u + d * v


@kernel
def _walsh_signs(dimension: int) -> tuple[Reals, Reals]:
    """Return the Walsh stages, and for each mask of Y letters the sign that its phase i^k leaves."""
    qubits = int(np.log2(dimension) + 0.5)
    stages = np.ones((qubits, 2, 2))
    stages[:, 1, 1] = -1
    letters, signs = np.zeros(dimension, np.int64), np.ones(dimension)
    for mask in range(1, dimension):
        letters[mask] = letters[mask >> 1] + (mask & 1)
        signs[mask] = 1 - ((letters[mask] + 1) & 2)
    return stages, signs


@kernel
def to_coefficients(hermitian: Complexes) -> Reals:
    """Return tr(P M) for every Pauli string P."""
    dimension = len(hermitian)
    stages, signs = _walsh_signs(dimension)
    # Re M reaches only the strings with an even number of Ys, and Im M the rest: one real transform does.
    out = np.empty((dimension, dimension))
    for row in range(dimension):
        for x in range(dimension):
            entry = hermitian[row, np.uint64(row ^ x)]
            out[row, x] = entry.real + entry.imag
    transform(out.reshape(-1), stages)
    for z in range(dimension):
        for x in range(dimension):
            out[z, x] *= signs[np.uint64(z & x)]
    return out


@kernel
def from_coefficients(coefficients: Reals) -> Complexes:
    """Return the sum of each Pauli string times its coefficient."""
    dimension = len(coefficients)
    stages, signs = _walsh_signs(dimension)
    mixed = np.empty((dimension, dimension))
    for z in range(dimension):
        for x in range(dimension):
            mixed[z, x] = coefficients[z, x] * signs[np.uint64(z & x)] / 2
    transform(mixed.reshape(-1), stages)
    out = np.empty((dimension, dimension), np.complex128)
    for row in range(dimension):
        for column in range(dimension):
            flips = np.uint64(row ^ column)
            here, mirrored = mixed[row, flips], mixed[column, flips]
            out[row, column] = complex(here + mirrored, here - mirrored)
    return out


def decompose(hermitian: Array) -> Array:
    """Return tr(P M) for every Pauli string P."""
    dimension = len(hermitian)
    if not on_host(hermitian):
        return decompose_by_products(hermitian)
    if dimension > DENSE_DIMENSION:
        return to_coefficients(hermitian)
    return (strings(dimension).view(float) @ hermitian.ravel().view(float)).reshape(dimension, dimension)


def compose(coefficients: Array) -> Array:
    """Return the sum of each Pauli string times its coefficient."""
    dimension = len(coefficients)
    if not on_host(coefficients):
        return compose_by_products(coefficients)
    if dimension > DENSE_DIMENSION:
        return from_coefficients(coefficients)
    return (coefficients.ravel() @ strings(dimension).view(float)).view(complex).reshape(dimension, dimension)


def decompose_by_products(hermitian: Array) -> Array:
    """As `decompose`, by a product with the Walsh matrix. It compiles nothing, but takes d³ steps."""
    rows, flips, walsh, signs = _tables(len(hermitian), _device_of(hermitian))
    return walsh @ (hermitian.real + hermitian.imag)[rows, flips] * signs


def compose_by_products(coefficients: Array) -> Array:
    """As `compose`, in the same way."""
    rows, flips, walsh, signs = _tables(len(coefficients), _device_of(coefficients))
    half = (walsh @ (coefficients * signs))[rows, flips] * (0.5 + 0.5j)
    return half + half.conj().T


def decompose_kets(kets: Complexes) -> Reals:
    """Return <k|P|k> for each row k and every string P, of shape (kets, d, d), in the same way."""
    count, dimension = kets.shape
    _, flips, walsh, signs = _tables(dimension, None)
    out, block = np.empty((count, dimension, dimension)), max(_CACHED // dimension**2, 1)
    for first in range(0, count, block):
        some = kets[first : first + block]
        # The real part of entry [row, x] is the real plus the imaginary part of k[row] k*[row xor x].
        products = np.take(some.conj(), flips, axis=1)
        products *= (some * (1 - 1j))[:, :, None]
        np.multiply(walsh @ products.real.copy(), signs, out=out[first : first + block])
    return out


def _device_of(array: Array) -> Device:
    return None if on_host(array) else array.device


@cache
def strings(dimension: int) -> Complexes:
    """Return every Pauli string of a few qubits as a flattened matrix, in the order of the coefficients."""
    letters = np.array([[[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[[1, 0], [0, -1]], [[0, -1j], [1j, 0]]]])
    return np.asarray(reduce(np.kron, [letters] * (dimension.bit_length() - 1))).reshape(dimension**2, -1)


@lru_cache(4)
def _tables(dimension: int, device: Device) -> tuple[Array, Array, Array, Array]:
    """Return each row's number, each entry's flips, the Walsh matrix, and the sign of each string's phase."""
    numbers = np.arange(dimension)
    letters, columns = put(np.bitwise_count(numbers).astype(float), device), put(numbers, device)
    rows = columns[:, None]
    shared = letters[rows & columns]
    return rows, rows ^ columns, 1 - 2 * (shared % 2), 1 - 2 * ((shared + 1) // 2 % 2)
