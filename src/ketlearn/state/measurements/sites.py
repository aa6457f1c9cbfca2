"""Square arrays of qubits, in the order that the walk wants: flat, with each qubit's two bits together.

On the way, each qubit's four entries pass through a 4x4 matrix. That can also give the Pauli coefficients of
a Hermitian matrix, from the real array that is the sum of its real and imaginary parts.
"""

from functools import lru_cache, reduce

import numpy as np

from ketlearn.core.jit import kernel
from ketlearn.core.packs import Floats, load, store, unzipped, width, zipped

AS_THEY_ARE = np.eye(4)
# From the entries 00, 01, 10 and 11 to I, X, Z and iY. `signs` makes up for the factors of i.
TO_PAULI = np.array([[1.0, 0, 0, 1], [0, 1, 1, 0], [1, 0, 0, -1], [0, 1, -1, 0]])


@lru_cache(2)
def signs(qubits: int, dtype: type) -> Floats:
    """Return the sign that each string's Y letters leave."""
    letters = reduce(np.add.outer, [np.array([0, 0, 0, 1], np.int8)] * qubits).ravel()
    return np.asarray(1 - ((letters + 1) & 2), dtype)


@kernel
def reorder(source: Floats, target: Floats, spare: Floats, matrix: Floats, qubits: int, back: bool) -> None:
    """Fill `target` from a flattened square; or, going `back`, fill the square. Half a row is a pack or more.

    Each pass moves the highest bit of the row and that of the column to the end.
    """
    below, step = 1 << 2 * qubits - 1, width(source)
    m0, m1, m2, m3 = matrix[0], matrix[1], matrix[2], matrix[3]
    for done in range(qubits):
        written = target if (qubits - done) & 1 else spare
        right = below >> done + 1 if back else 1 << qubits + done - 1
        for i in range(0, below >> 1, step):
            place, joined = i + (i & -right), 4 * i
            if back:
                a, b = unzipped(load(source, joined), load(source, joined + step))
                c, d = unzipped(load(source, joined + 2 * step), load(source, joined + 3 * step))
                (a, c), (b, d) = unzipped(a, c), unzipped(b, d)
            else:
                a, b = load(source, place), load(source, place + right)
                c, d = load(source, place + below), load(source, place + below + right)
            a, b, c, d = (
                a * m0[0] + b * m0[1] + c * m0[2] + d * m0[3],
                a * m1[0] + b * m1[1] + c * m1[2] + d * m1[3],
                a * m2[0] + b * m2[1] + c * m2[2] + d * m2[3],
                a * m3[0] + b * m3[1] + c * m3[2] + d * m3[3],
            )
            first, second, third, fourth = place, place + right, place + below, place + below + right
            if not back:
                (a, c), (b, d) = zipped(a, c), zipped(b, d)
                (a, b), (c, d) = zipped(a, b), zipped(c, d)
                first, second, third, fourth = joined, joined + step, joined + 2 * step, joined + 3 * step
            store(written, first, a)
            store(written, second, b)
            store(written, third, c)
            store(written, fourth, d)
        source = written
