"""Fast transforms between matrices, Pauli coefficients and the outcomes of Pauli bases.

A Pauli string is a pair of bit masks (z, x), with the left qubit in the highest bit: X sets x, Z sets z,
and Y sets both. Coefficients are real arrays indexed [z, x]. A basis is a string without I. Its outcome
probabilities are the Walsh transform of the coefficients of its 2^n substrings, so that every pass costs
in proportion to the bases measured. Outcome tables are handled in blocks [outcome, basis] of `LANES`
bases, which keeps the transforms in cache and lets them vectorise.
"""

import numpy as np

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.jit import kernel

LANES = 32
SMALLEST = 1e-17  # a probability below this is rounding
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


@kernel
def _gather(coefficients: Reals, masks: Integers, block: Reals) -> None:
    dimension, flat = len(coefficients), coefficients.reshape(-1)
    for subset in range(dimension):
        kept = subset * dimension + subset
        for lane in range(len(masks)):
            block[np.uint64(subset * LANES + lane)] = flat[np.uint64(masks[lane] & kept)]


@kernel
def _scatter(block: Reals, masks: Integers, coefficients: Reals) -> None:
    dimension, flat = len(coefficients), coefficients.reshape(-1)
    for subset in range(dimension):
        kept = subset * dimension + subset
        for lane in range(len(masks)):
            flat[np.uint64(masks[lane] & kept)] += block[np.uint64(subset * LANES + lane)]


@kernel
def expand(coefficients: Reals, masks: Integers, stages: Reals) -> Reals:
    """Return table[basis, outcome]: `stages` applied to the coefficients of each basis's substrings.

    `masks` holds z * 2^n + x for each basis.
    """
    dimension = len(coefficients)
    table, block = np.empty((len(masks), dimension)), np.zeros(dimension * LANES)
    for first in range(0, len(masks), LANES):
        some = masks[first : first + LANES]
        _gather(coefficients, some, block)
        transform(block, stages)
        for lane in range(len(some)):
            table[first + lane] = block[lane::LANES]
    return table


@kernel
def contract(table: Reals, masks: Integers, stages: Reals) -> Reals:
    """Apply `stages` to each row of a table, and add the results up by substring.

    With each stage transposed, this is the adjoint of `expand`.
    """
    dimension = table.shape[1]
    coefficients, block = np.zeros((dimension, dimension)), np.zeros(dimension * LANES)
    for first in range(0, len(masks), LANES):
        some = masks[first : first + LANES]
        for lane in range(len(some)):
            for outcome in range(dimension):
                block[np.uint64(outcome * LANES + lane)] = table[first + lane, outcome]
        transform(block, stages)
        _scatter(block, some, coefficients)
    return coefficients


def to_blocks(table: Reals) -> Reals:
    """Return table[basis, outcome] as blocks[block, outcome * LANES + lane], padded with zeros."""
    whole, rest = divmod(len(table), LANES)
    blocks = np.zeros((whole + (rest > 0), table.shape[1], LANES))
    blocks[:whole] = table[: whole * LANES].reshape(whole, LANES, table.shape[1]).mT
    blocks[whole:, :, :rest] = table[whole * LANES :].T
    return blocks.reshape(len(blocks), -1)


@kernel
def ratio_sum(
    hermitian: Complexes, blocks: Reals, masks: Integers, stages: Reals, adjoints: Reals
) -> Complexes:
    """Return the sum of E_k f_k / tr(E_k M): `expand`, a division and `contract`, in one pass."""
    coefficients = to_coefficients(hermitian)
    total, block = np.zeros_like(coefficients), np.zeros(blocks.shape[1])
    for index in range(len(blocks)):
        some, frequencies = masks[index * LANES : (index + 1) * LANES], blocks[index]
        _gather(coefficients, some, block)
        transform(block, stages)
        for i in range(len(block)):
            block[i] = frequencies[i] / max(block[i], SMALLEST)
        transform(block, adjoints)
        _scatter(block, some, total)
    return from_coefficients(total)


@kernel
def tally(amounts: Reals, masks: Integers, dimension: int) -> Reals:
    """Return, for each Pauli string, the sum of `amounts` over the bases that measure it."""
    totals = np.zeros(dimension * dimension)
    for basis in range(len(masks)):
        for subset in range(dimension):
            totals[np.uint64(masks[basis] & (subset * dimension + subset))] += amounts[basis]
    return totals.reshape(dimension, dimension)
