"""Kernels on a real tridiagonal matrix T, given as the `bands` of `hermitian.tridiagonalise`.

Rows 2 and 3 of `bands` are workspace.
"""

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.online.pairs import dot_add, dot_start, dot_value, load, reciprocal, store, twice

# exp(x) is the real part of sum(RESIDUES / (POLES - x)), to 1e-13 for all x <= 0: Cauchy's integral by the
# midpoint rule, on the upper half of the Talbot contour that Weideman optimised.
_ANGLES = (np.arange(12) + 0.5) * np.pi / 12
_COTANGENTS = 1 / np.tan(0.6407 * _ANGLES)
POLES = 24 * (0.5017 * _ANGLES * _COTANGENTS - 0.6122 + 0.2645j * _ANGLES)
RESIDUES = -2j * np.exp(POLES) * (0.5017 * (_COTANGENTS - 0.6407 * _ANGLES * (1 + _COTANGENTS**2)) + 0.2645j)


@kernel
def norm_bound(bands: Reals) -> float:
    """Return Gershgorin's bound on the size of every eigenvalue."""
    bound, before = 1e-50, 0.0
    for i in range(bands.shape[1]):
        row = before + abs(bands[0, i]) + bands[1, i]
        bound, before = row if row > bound else bound, bands[1, i]
    return bound


@kernel
def is_definite(bands: Reals) -> bool:
    """Say whether every eigenvalue is above zero."""
    carried = 0.0
    for i in range(bands.shape[1]):
        pivot = bands[0, i] - carried
        if pivot <= 0:
            return False
        carried = bands[1, i] ** 2 / pivot
    return True


@kernel
def top_value(bands: Reals, start: float, tolerance: float) -> float:
    """Return an x just above the largest eigenvalue, by Laguerre's descent from `start`.

    The reciprocal pivots of x - T are left in `bands[2]`.
    """
    n, x = bands.shape[1], start + tolerance
    for _ in range(1000):
        # g and h are a pivot's first and second derivatives in x, over the pivot.
        carried = g = h = first = second = 0.0
        for i in range(n):
            pivot = x - bands[0, i] - carried
            if pivot <= 0:
                break
            bands[2, i] = inverse = 1 / pivot
            g, h = (1 + carried * g) * inverse, carried * (h - 2 * g * g) * inverse
            first, second, carried = first + g, second + g * g - h, bands[1, i] ** 2 * inverse
        else:
            move = n / (first + np.sqrt((n - 1) * abs(n * second - first * first)))
            if move < tolerance:
                break
            x -= 0.9999 * move  # a full move could pass the eigenvalue by rounding
            continue
        x += tolerance
    return x


@kernel
def top_vector(bands: Reals) -> None:
    """Leave the eigenvector of the largest eigenvalue in `bands[3]`, not normalised.

    That vector has no negative entry, so inverse iteration from all ones cannot miss it.
    """
    n, bound = bands.shape[1], norm_bound(bands)
    top_value(bands, bound, 1e-10 * bound)
    for i in range(n):
        bands[3, i] = 1
    for _ in range(3):
        carried = 0.0
        for i in range(n):
            bands[3, i] = (bands[3, i] * bound + carried) * bands[2, i]
            carried = bands[3, i] * bands[1, i]
        carried = 0.0
        for i in range(n - 1, -1, -1):
            bands[3, i] = carried = bands[3, i] + bands[1, i] * bands[2, i] * carried


@kernel
def exponential(bands: Reals, matrix: Complexes, work: Complexes) -> None:
    """Fill the lower triangle of `matrix` with a multiple of exp(T), in O(n²) and with no eigenvectors.

    It is a sum of resolvents (pole - T)^-1, and left of the diagonal each row of a resolvent is a
    multiple of the row above. `work` has shape (2 n + 2, number of poles).
    """
    n = bands.shape[1]
    top = top_value(bands, norm_bound(bands), 0.25 / n)
    # Row j of `work` holds entry j of the resolvents' present row, and row n + i the reciprocal pivots of
    # elimination from the bottom. The last band is zero, so the row past those may hold the poles.
    poles, residues = 2 * n, 2 * n + 1
    for p in range(len(POLES)):
        work[poles, p], work[residues, p] = POLES[p], RESIDUES[p]
    for i in range(n - 1, -1, -1):
        gap, square = twice(top - bands[0, i]), bands[1, i] ** 2
        for p in range(0, len(POLES), 2):
            store(work, n + i, p, reciprocal(load(work, poles, p) + gap - load(work, n + i + 1, p) * square))
    for i in range(n):
        for j in range(i + 1):
            total = twice(0.0)
            for p in range(0, len(POLES), 2):
                inverse = load(work, n + i, p)
                entry = inverse * load(work, residues, p) if j == i else twice(0.0)
                if i:
                    entry = entry + load(work, j - (j == i), p) * (inverse * bands[1, i - 1])
                store(work, j, p, entry)
                total = total + entry
            matrix[i, j] = dot_value(dot_add(dot_start(), total, twice(1.0))).real


@kernel
def diagonalise(bands: Reals, rotations: Reals) -> int:
    """Turn `bands[0]` into the eigenvalues by the implicit QL method, and return the rotations used.

    Each is recorded in `rotations` as (row, cosine, sine), to build only the eigenvectors that are wanted.
    """
    n, count = bands.shape[1], 0
    small = 2e-16 * norm_bound(bands)
    for low in range(n):
        while count + n <= len(rotations):
            high = low
            while abs(bands[1, high]) > small:
                high += 1
            if high == low:
                break
            g = (bands[0, low + 1] - bands[0, low]) / (2 * bands[1, low])
            g = bands[0, high] - bands[0, low] + bands[1, low] / (g + np.copysign(np.sqrt(g * g + 1), g))
            sine, cosine, moved = 1.0, 1.0, 0.0
            for i in range(high - 1, low - 1, -1):
                f, b = sine * bands[1, i], cosine * bands[1, i]
                bands[1, i + 1] = radius = np.sqrt(f * f + g * g)
                sine, cosine = (f / radius, g / radius) if radius > 1e-140 else (0.0, 1.0)
                g = bands[0, i + 1] - moved
                r = (bands[0, i] - g) * sine + 2 * cosine * b
                moved = sine * r
                bands[0, i + 1], g = g + moved, cosine * r - b
                rotations[count, 0], rotations[count, 1], rotations[count, 2] = i, cosine, sine
                count += 1
            bands[0, low] -= moved
            bands[1, low], bands[1, high] = g, 0.0
    return count


@kernel
def rotate_back(rotations: Reals, count: int, columns: Complexes, width: int) -> None:
    """Turn the unit vector j, in each of `width` columns, into the eigenvector of eigenvalue j."""
    for r in range(count - 1, -1, -1):
        i, cosine, sine = int(rotations[r, 0]), rotations[r, 1], rotations[r, 2]
        for j in range(0, width, 2):
            x, y = load(columns, i, j), load(columns, i + 1, j)
            store(columns, i, j, x * cosine + y * sine)
            store(columns, i + 1, j, y * cosine - x * sine)
