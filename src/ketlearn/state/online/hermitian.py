"""Kernels on Hermitian matrices of even size, which beat LAPACK by having no overhead.

A matrix is held as its lower triangle together with the whole 2 x 2 blocks on its diagonal, so that
every row is a whole number of pairs. Vectors are rows: bras, not kets.
"""

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.online.pairs import dot_add, dot_start, dot_value, load, store


@kernel
def add_rank_two(
    matrix: Complexes, size: int, rows: Complexes, first: int, a: float, b: complex, c: float
) -> None:
    """Add V† [[a, b], [b*, c]] V to the leading block, where V is rows `first` and `first + 1`."""
    for i in range(0, size, 2):
        x0, y0 = rows[first, i].conjugate(), rows[first + 1, i].conjugate()
        x1, y1 = rows[first, i + 1].conjugate(), rows[first + 1, i + 1].conjugate()
        x0, y0 = x0 * a + y0 * b.conjugate(), x0 * b + y0 * c
        x1, y1 = x1 * a + y1 * b.conjugate(), x1 * b + y1 * c
        for j in range(0, i + 2, 2):
            u, v = load(rows, first, j), load(rows, first + 1, j)
            store(matrix, i, j, load(matrix, i, j) + u * x0 + v * y0)
            store(matrix, i + 1, j, load(matrix, i + 1, j) + u * x1 + v * y1)


@kernel
def is_positive(matrix: Complexes) -> bool:
    """Say whether a matrix is positive definite, by block Cholesky elimination, which overwrites it."""
    for i in range(len(matrix) - 2, -1, -2):
        a, b, c = matrix[i, i].real, matrix[i + 1, i].conjugate(), matrix[i + 1, i + 1].real
        determinant = a * c - b.real**2 - b.imag**2
        if not (a > 0 and determinant > 0):
            return False
        add_rank_two(matrix, i, matrix, i, -c / determinant, b * (1 / determinant), -a / determinant)
    return True


@kernel
def reflect(matrix: Complexes, reflectors: Complexes, index: int) -> None:
    """Replace the leading block M by H M H, where H = I - r† r and r is `reflectors[index]`.

    r is zero from entry `index` on. The row before it is overwritten with r M.
    """
    size, image = index + index % 2, index - 1
    for i in range(0, size, 2):
        x, y = reflectors[index, i], reflectors[index, i + 1]
        upper = lower = dot_start()
        for j in range(0, i, 2):
            u, v, bra = load(matrix, i, j), load(matrix, i + 1, j), load(reflectors, index, j)
            store(reflectors, image, j, load(reflectors, image, j) + u * x + v * y)
            upper, lower = dot_add(upper, u, bra), dot_add(lower, v, bra)
        corner = matrix[i + 1, i]
        reflectors[image, i] = dot_value(upper).conjugate() + x * matrix[i, i].real + y * corner
        reflectors[image, i + 1] = (dot_value(lower) + corner * x.conjugate()).conjugate() + y * matrix[
            i + 1, i + 1
        ].real
    mean = dot_start()
    for j in range(0, size, 2):
        mean = dot_add(mean, load(reflectors, image, j), load(reflectors, index, j))
    add_rank_two(matrix, size, reflectors, image, 0.0, -1 + 0j, dot_value(mean).real)


@kernel
def reflect_rows(rows: Complexes, first: int, last: int, reflectors: Complexes, index: int) -> None:
    """Multiply rows `first` to `last` (an even number of them) by the H of `reflect`, on the right."""
    for i in range(first, last, 2):
        upper = lower = dot_start()
        for j in range(0, index, 2):
            bra = load(reflectors, index, j)
            upper, lower = dot_add(upper, load(rows, i, j), bra), dot_add(lower, load(rows, i + 1, j), bra)
        x, y = -dot_value(upper), -dot_value(lower)
        for j in range(0, index, 2):
            bra = load(reflectors, index, j)
            store(rows, i, j, load(rows, i, j) + bra * x)
            store(rows, i + 1, j, load(rows, i + 1, j) + bra * y)


@kernel
def tridiagonalise(matrix: Complexes, reflectors: Complexes, bands: Reals) -> None:
    """Write M as Q† T Q by Householder's reflections, overwriting M.

    T is real and tridiagonal: `bands[0]` is its diagonal, and `bands[1, i] >= 0` joins i to i + 1.
    Q is P H_1 ... H_(n-1), with the phases P in the last row of `reflectors`, which has n + 1 rows.
    """
    n = len(matrix)
    phase = 1 + 0j
    bands[1, n - 1] = 0
    for i in range(n - 1, 0, -1):
        bands[0, i], reflectors[n, i] = matrix[i, i].real, phase
        matrix[i, i], last, square = 0, matrix[i, i - 1], dot_start()
        for j in range(0, i, 2):
            square = dot_add(square, load(matrix, i, j), load(matrix, i, j))
        norm, length = np.sqrt(dot_value(square).real), np.sqrt(last.real**2 + last.imag**2)
        direction = last * (1 / length) if length > 1e-100 else 1 + 0j
        scale = 1 / np.sqrt(norm * (norm + length)) if norm > 1e-50 else 0.0
        for j in range(0, i, 2):
            store(reflectors, i, j, load(matrix, i, j) * scale)
        reflectors[i, i - 1] = direction * ((norm + length) * scale)
        bands[1, i - 1] = norm
        phase *= -direction
        reflect(matrix, reflectors, i)
    bands[0, 0], reflectors[n, 0] = matrix[0, 0].real, phase


@kernel
def complete(matrix: Complexes, rho: Complexes) -> None:
    """Write a matrix out in full, exactly Hermitian and scaled to unit trace."""
    trace = 0.0
    for i in range(len(rho)):
        trace += matrix[i, i].real
    scale = 1 / trace
    for i in range(len(rho)):
        for j in range(i):
            real, imaginary = matrix[i, j].real * scale, matrix[i, j].imag * scale
            rho[i, j], rho[j, i] = complex(real, imaginary), complex(real, -imaginary)
        rho[i, i] = matrix[i, i].real * scale
