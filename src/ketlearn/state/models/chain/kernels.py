"""The compiled loops of a chain: its likelihood, its trace, and shots drawn from it.

Pure or mixed, the chance of a shot comes from a product of real matrices, one for each qubit j:

    v = e₀ᵀ Π_j M_j,    M_j = Σ_p c[j, code, p] T[j, p],    p = 0, 1, 2, 3

The train T holds the state, and c what the shot found on qubit j. A pure state has probability v₀² + v₁²,
and a mixed one v₀. Within a block, the shots that found the same on a qubit form a run, which shares its M.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.models.chain.lanes import LANES, add_scaled, load, norm, store, zeros

Singles: TypeAlias = NDArray[np.float32]
BLOCK = 256  # shots. Their numbers fit a byte, and their vectors the first cache
ROWS = 8  # of a matrix that are summed side by side. A train has a multiple of this many
_RESCALE = 8  # qubits between rescalings: too few for a vector's squared length to leave single precision
_RAREST = 1e-9  # of the last vector's length: a chance below this is rounding error


@kernel
def _combine(train: Singles, site: int, table: Singles, code: int, rows: int, matrix: Singles) -> None:
    """Set the first rows of `matrix` to Σ_p table[code, p] train[site, p]."""
    size = train.shape[2] * train.shape[3]
    for at in range(0, rows * train.shape[3], LANES):
        total = zeros()
        for p in range(4):
            total = add_scaled(table, 4 * code + p, load(train, (4 * site + p) * size + at), total)
        store(matrix, at, total)


@kernel
def _multiply(
    vectors: Singles, source: int, target: int, matrix: Singles, shape: tuple[int, int], run: Any, order: Any
) -> None:
    """Set vectors[target, shot] = vectors[source, shot] @ matrix over a run, eight rows at a time."""
    pitch, (rows, columns), (first, last) = vectors.shape[2], shape, run
    for column in range(0, columns, LANES):
        for a in range(0, rows, ROWS):
            at = a * pitch + column
            m0, m1, m2 = load(matrix, at), load(matrix, at + pitch), load(matrix, at + 2 * pitch)
            m3, m4 = load(matrix, at + 3 * pitch), load(matrix, at + 4 * pitch)
            m5, m6 = load(matrix, at + 5 * pitch), load(matrix, at + 6 * pitch)
            m7 = load(matrix, at + 7 * pitch)
            read, written = source * BLOCK * pitch + a, target * BLOCK * pitch + column
            for i in range(first, last):
                shot = pitch * order[np.uint64(i)]
                at, total = read + shot, load(vectors, written + shot) if a else zeros()
                total = add_scaled(vectors, at + 1, m1, add_scaled(vectors, at, m0, total))
                total = add_scaled(vectors, at + 3, m3, add_scaled(vectors, at + 2, m2, total))
                total = add_scaled(vectors, at + 5, m5, add_scaled(vectors, at + 4, m4, total))
                total = add_scaled(vectors, at + 7, m7, add_scaled(vectors, at + 6, m6, total))
                store(vectors, written + shot, total)


@kernel
def _outer(
    vectors: Singles, left: int, right: int, matrix: Singles, shape: tuple[int, int], run: Any, order: Any
) -> None:
    """Set matrix = Σ outer(vectors[left, shot], vectors[right, shot]) over a run, eight rows at a time."""
    pitch, (rows, columns), (first, last) = vectors.shape[2], shape, run
    left, right = left * BLOCK * pitch, right * BLOCK * pitch
    for column in range(0, columns, LANES):
        for a in range(0, rows, ROWS):
            t0 = t1 = t2 = t3 = t4 = t5 = t6 = t7 = zeros()
            for i in range(first, last):
                shot = pitch * order[np.uint64(i)]
                row, at = load(vectors, right + shot + column), left + shot + a
                t0, t1 = add_scaled(vectors, at, row, t0), add_scaled(vectors, at + 1, row, t1)
                t2, t3 = add_scaled(vectors, at + 2, row, t2), add_scaled(vectors, at + 3, row, t3)
                t4, t5 = add_scaled(vectors, at + 4, row, t4), add_scaled(vectors, at + 5, row, t5)
                t6, t7 = add_scaled(vectors, at + 6, row, t6), add_scaled(vectors, at + 7, row, t7)
            at = a * pitch + column
            store(matrix, at, t0)
            store(matrix, at + pitch, t1)
            store(matrix, at + 2 * pitch, t2)
            store(matrix, at + 3 * pitch, t3)
            store(matrix, at + 4 * pitch, t4)
            store(matrix, at + 5 * pitch, t5)
            store(matrix, at + 6 * pitch, t6)
            store(matrix, at + 7 * pitch, t7)


@kernel
def _scale(vectors: Singles, slot: int, width: int, factors: Singles, site: int) -> None:
    """Multiply vectors[slot, shot] by factors[site, shot]."""
    for shot in range(BLOCK):
        start = (slot * BLOCK + shot) * vectors.shape[2]
        for at in range(start, start + width, LANES):
            store(vectors, at, add_scaled(factors, site * BLOCK + shot, load(vectors, at), zeros()))


@kernel
def contract(
    model: tuple[Singles, Singles, Integers, bool, float, float],
    table: Singles,
    runs: tuple[NDArray[np.uint8], Integers, NDArray[np.int32], NDArray[np.int32]],
    counts: Reals,
    blocks: Integers,
    workspace: tuple[Singles, Singles, Singles],
    logs: Reals,
    gradient: Singles,
) -> None:
    """Set the log-probability of each shot of some blocks, and add up the gradient in the train.

    Args:
        model: The train (qubits, 4, rows, pitch); its transpose; the width of each bond; whether the state is
            pure; the logarithm of its trace; and the odds w of a garbage shot.
        table: c, with four numbers for each code.
        runs: `order` lists the shots of each block and qubit by code. The runs of block b and qubit j are
            those from pointers[b * qubits + j]. Each has its place in `order`, and its code.
        counts: Of shape (all blocks, BLOCK).
        blocks: The blocks to visit.
        workspace: Vectors (qubits + 3, BLOCK, pitch), a matrix (rows, pitch), and factors (qubits, BLOCK).
        logs: Receives ln p, of shape (len(blocks), BLOCK).
        gradient: Shaped as the train, or empty. The gradient of Σ count ln(p + w), at fixed trace, is added.
    """
    train, transposed, widths, pure, log_trace, odds = model
    order, pointers, starts, codes = runs
    vectors, matrix, factors = workspace
    qubits, pitch = len(train), train.shape[3]
    size, scales = train.shape[2] * pitch, np.empty(BLOCK)
    for shot in range(BLOCK):
        vectors[0, shot, 0] = 1
    for visit in range(len(blocks)):
        block = blocks[visit]
        for shot in range(BLOCK):
            scales[shot], logs[visit, shot] = 1, 0
        for j in range(qubits):
            for r in range(pointers[block * qubits + j], pointers[block * qubits + j + 1]):
                run = (np.int64(starts[r]), np.int64(starts[r + 1]))
                _combine(train, j, table, int(codes[r]), widths[j], matrix)
                _multiply(vectors, j, j + 1, matrix, (widths[j], widths[j + 1]), run, order)
            if j % _RESCALE == _RESCALE - 1:
                for shot in range(BLOCK):
                    square, start = np.float32(1e-30), ((j + 1) * BLOCK + shot) * pitch
                    for at in range(start, start + widths[j + 1], LANES):
                        square += norm(load(vectors, at))
                    factors[j, shot] = 1 / np.sqrt(square)
                    scales[shot] *= factors[j, shot]
                    if not 1e-200 < scales[shot] < 1e200:
                        logs[visit, shot], scales[shot] = logs[visit, shot] - np.log(scales[shot]), 1
                _scale(vectors, j + 1, widths[j + 1], factors, j)

        here, there = qubits + 1, qubits + 2  # the slots of the vectors that travel back
        for shot in range(BLOCK):
            x, y = np.float64(vectors[qubits, shot, 0]), np.float64(vectors[qubits, shot, 1])
            chance = x * x + y * y + _RAREST**2 if pure else max(x, _RAREST)
            log = np.log(chance) + (1 + pure) * (logs[visit, shot] - np.log(scales[shot])) - log_trace
            logs[visit, shot] = log
            weight = counts[block, shot] / chance / (1 + odds * np.exp(min(-log, 600.0)))
            store(vectors, (here * BLOCK + shot) * pitch, zeros())
            vectors[here, shot, 0] = 2 * weight * x if pure else weight * (x > _RAREST)
            vectors[here, shot, 1] = 2 * weight * y * pure
        for j in range(len(gradient) - 1, -1, -1):
            if j % _RESCALE == _RESCALE - 1:
                _scale(vectors, here, widths[j + 1], factors, j)
            for r in range(pointers[block * qubits + j], pointers[block * qubits + j + 1]):
                run, code = (np.int64(starts[r]), np.int64(starts[r + 1])), int(codes[r])
                _outer(vectors, j, here, matrix, (widths[j], widths[j + 1]), run, order)
                for at in range(0, widths[j] * pitch, LANES):
                    row = load(matrix, at)
                    for p in range(4):
                        place = (4 * j + p) * size + at
                        store(gradient, place, add_scaled(table, 4 * code + p, row, load(gradient, place)))
                _combine(transposed, j, table, code, widths[j + 1], matrix)
                _multiply(vectors, here, there, matrix, (widths[j + 1], widths[j]), run, order)
            here, there = there, here


@kernel
def log_trace(tensors: Complexes, conjugates: Complexes, gradient: Complexes) -> float:
    """Return ln tr ρ, and set half its gradient, ∂/∂A*.

    Args:
        tensors: A, of shape (qubits, bond, spin * kraus * bond). The chain starts and ends on index 0.
        conjugates: A*.
        gradient: Shaped as A.
    """
    qubits, bond, _ = tensors.shape
    left, right = np.zeros((bond, bond), np.complex128), np.zeros((bond, bond), np.complex128)
    half, traces = np.empty(tensors.shape[1:], np.complex128), np.empty(qubits)
    left[0, 0], total = 1, 0.0
    for j in range(qubits):
        np.dot(left, tensors[j], gradient[j])
        np.dot(conjugates[j].reshape(-1, bond).T, gradient[j].reshape(-1, bond), left)
        traces[j] = 0
        for a in range(bond if j < qubits - 1 else 1):
            traces[j] += left[a, a].real
        total += np.log(traces[j])
        for a in range(left.size):
            left.flat[a] *= 1 / traces[j]
    right[0, 0] = 1
    for j in range(qubits - 1, -1, -1):
        for a in range(right.size):
            right.flat[a] *= 1 / traces[j]
        np.dot(gradient[j].reshape(-1, bond), right, half.reshape(-1, bond))
        for a in range(half.size):
            gradient[j].flat[a] = half.flat[a]
        np.dot(tensors[j].reshape(-1, bond), right, half.reshape(-1, bond))
        np.dot(half, conjugates[j].T, right)
    return total


@kernel
def draw_site(
    tensor: Complexes, bras: Complexes, settings: Integers, uniforms: Reals, vectors: Complexes, bits: Any
) -> None:
    """Draw one qubit's Kraus index and outcome for every shot, and move each shot's vector past the qubit.

    Args:
        tensor: Of a right-canonical chain, as (kraus, right, spin, left).
        bras: Of shape (settings, outcome, spin).
        settings: Each shot's.
        uniforms: A random number for each shot.
        vectors: Of unit length, and of shape (shots, the widest bond).
        bits: Receives each shot's outcome.
    """
    kraus, right, _, left = tensor.shape
    after, chances = np.empty((2, right), np.complex128), np.empty(2)
    for shot in range(len(bits)):
        rest, u = uniforms[shot], settings[shot]
        for k in range(kraus):
            chances[0] = chances[1] = 0
            for b in range(right):
                up = down = 0j
                for a in range(left):
                    up += vectors[shot, a] * tensor[k, b, 0, a]
                    down += vectors[shot, a] * tensor[k, b, 1, a]
                for bit in range(2):
                    amplitude = after[bit, b] = bras[u, bit, 0] * up + bras[u, bit, 1] * down
                    chances[bit] += amplitude.real**2 + amplitude.imag**2
            if rest < chances[0] + chances[1]:
                break
            rest -= chances[0] + chances[1]
        bits[shot] = found = int(rest >= chances[0])
        scale = 1 / np.sqrt(chances[found] + 1e-300)
        for b in range(right):
            vectors[shot, b] = scale * after[found, b]
