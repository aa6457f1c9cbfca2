"""Sweeps of two rotations at a time over real amplitudes, forwards and backwards.

Every gate is a rotation of one qubit whose sense flips with the parity of a mask of others (see `plan`).
It is applied as [[1, -t], [t, 1]], with t = tan(angle / 2): one fused multiply-add an amplitude. The
cosines that this leaves out are gathered in a scale, by which the amplitudes are still to be multiplied.

A row of `sweeps` has, for each of its two rotations, the columns below. Either both act within a vector,
on qubit 0 and then on qubit 1, or neither does.
"""

import math

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.core.simulator.lanes import flip0, flip1, load, minus, odd, plus, spread, store, times, total

# The qubit's bit; the mask; the place of its angle, or -1; fixed quarter turns; the amplitudes yet in use.
STRIDE, MASK, ANGLE, QUARTERS, REACH = range(5)
LEAST_QUBITS = 4
OUTER = 32  # in a mask, the qubits outside a block are shifted by this
FORWARD, BACKWARD = 1, 2

# A work array starts with 16 numbers of scratch. Then each rotation has its tangent, cosine and derivative.
_TANGENT, _COSINE, _DERIVATIVE = 16, 17, 18
_SMALLEST_SCALE = 1e-30
# For the low two bits of a mask: the sign in each lane, and then its opposite.
_SIGNS = np.array([s * (-1.0) ** (m & k).bit_count() for m in range(4) for s in (1, -1) for k in range(4)])


@kernel
def aligned(size: int) -> Reals:
    """Return an uninitialised vector that starts on a cache line."""
    space = np.empty(size + 8)
    start = -np.int64(space.ctypes.data) % 64 // 8
    return space[start : start + size]


@kernel
def prepare(sweeps: Integers, angles: Reals, work: Reals) -> None:
    """Set the angles in a work array, which has 16 + 6 len(sweeps) entries."""
    for k in range(len(sweeps)):
        for g in range(2):
            place, at = sweeps[k, g, ANGLE], 6 * k + 3 * g
            angle = sweeps[k, g, QUARTERS] * (math.pi / 2) + (angles[place] if place >= 0 else 0.0)
            t = math.tan(angle / 2)
            work[at + _TANGENT], work[at + _COSINE], work[at + _DERIVATIVE] = t, 1 / math.sqrt(1 + t * t), 0.0


@kernel
def collect(sweeps: Integers, work: Reals, gradient: Reals) -> None:
    """Copy out the derivatives that `backward` left in a work array."""
    for k in range(len(sweeps)):
        for g in range(2):
            if sweeps[k, g, ANGLE] >= 0:
                gradient[sweeps[k, g, ANGLE]] = work[6 * k + 3 * g + _DERIVATIVE]


@kernel
def forward(sweeps: Integers, work: Reals, outer: int, state: Reals) -> float:
    """Apply the sweeps to a block whose other qubits read `outer`, and return the scale."""
    scale, outer = 1.0, outer << OUTER
    for k in range(len(sweeps)):
        a, b, reach = sweeps[k, 0, STRIDE], sweeps[k, 1, STRIDE], sweeps[k, 0, REACH]
        mask_a, mask_b = sweeps[k, 0, MASK], sweeps[k, 1, MASK]
        for g in range(2):
            mask, t = sweeps[k, g, MASK], spread(work[6 * k + 3 * g + _TANGENT])
            signs = 8 * ((mask | sweeps[k, g, STRIDE]) & 3) + odd(mask & outer)
            store(work, 8 * g, times(t, load(_SIGNS, signs)))
            store(work, 8 * g + 4, times(t, load(_SIGNS, signs ^ 4)))
            scale *= work[6 * k + 3 * g + _COSINE]
        if a == 1:
            for i in range(0, reach, 4):
                x = load(state, i)
                x = minus(x, load(work, odd(i & mask_a)), flip0(x))
                store(state, i, minus(x, load(work, 8 + odd(i & mask_b)), flip1(x)))
        else:
            i, both, b_turns_a, a_turns_b = 0, a | b, odd(mask_a & b), odd(mask_b & a)
            while i < reach:
                x0, xa = load(state, i), load(state, i + a)
                xb, xc = load(state, i + b), load(state, i + both)
                side = odd(i & mask_a)
                t, u = load(work, side), load(work, side ^ b_turns_a)
                x0, xa, xb, xc = minus(x0, t, xa), plus(xa, t, x0), minus(xb, u, xc), plus(xc, u, xb)
                side = odd(i & mask_b)
                t, u = load(work, 8 + side), load(work, 8 + (side ^ a_turns_b))
                store(state, i, minus(x0, t, xb))
                store(state, i + a, minus(xa, u, xc))
                store(state, i + b, plus(xb, t, x0))
                store(state, i + both, plus(xc, u, xa))
                i = ((i | both) + 4) & ~both
        if scale < _SMALLEST_SCALE:
            for i in range(0, len(state), 4):
                store(state, i, times(spread(scale), load(state, i)))
            scale = 1.0
    return scale


@kernel
def backward(sweeps: Integers, work: Reals, outer: int, state: Reals, adjoint: Reals) -> float:
    """Undo the sweeps on both vectors, add up the derivatives of 2 adjoint . state, and return the scale."""
    scale, outer = 1.0, outer << OUTER
    for k in range(len(sweeps) - 1, -1, -1):
        a, b, reach = sweeps[k, 0, STRIDE], sweeps[k, 1, STRIDE], sweeps[k, 0, REACH]
        mask_a, mask_b = sweeps[k, 0, MASK], sweeps[k, 1, MASK]
        signs_a = 8 * ((mask_a | a) & 3) + odd(mask_a & outer)
        signs_b = 8 * ((mask_b | b) & 3) + odd(mask_b & outer)
        for side in (0, 4):
            store(work, side, times(spread(work[6 * k + _TANGENT]), load(_SIGNS, signs_a ^ side)))
            store(work, 8 + side, times(spread(work[6 * k + 3 + _TANGENT]), load(_SIGNS, signs_b ^ side)))
        slope_a = slope_b = spread(0.0)
        if a == 1:
            for i in range(0, reach, 4):
                x, y, side = load(state, i), load(adjoint, i), odd(i & mask_b)
                slope_b = minus(slope_b, load(_SIGNS, signs_b ^ side), times(y, flip1(x)))
                t = load(work, 8 + side)
                x, y, side = plus(x, t, flip1(x)), plus(y, t, flip1(y)), odd(i & mask_a)
                slope_a = minus(slope_a, load(_SIGNS, signs_a ^ side), times(y, flip0(x)))
                t = load(work, side)
                store(state, i, plus(x, t, flip0(x)))
                store(adjoint, i, plus(y, t, flip0(y)))
        else:
            i, both, b_turns_a, a_turns_b = 0, a | b, odd(mask_a & b), odd(mask_b & a)
            while i < reach:
                x0, xa = load(state, i), load(state, i + a)
                xb, xc = load(state, i + b), load(state, i + both)
                y0, ya = load(adjoint, i), load(adjoint, i + a)
                yb, yc = load(adjoint, i + b), load(adjoint, i + both)
                side = odd(i & mask_b)
                other = side ^ a_turns_b
                slope_b = plus(slope_b, load(_SIGNS, signs_b ^ side), minus(times(yb, x0), y0, xb))
                slope_b = plus(slope_b, load(_SIGNS, signs_b ^ other), minus(times(yc, xa), ya, xc))
                t, u = load(work, 8 + side), load(work, 8 + other)
                x0, xb, xa, xc = plus(x0, t, xb), minus(xb, t, x0), plus(xa, u, xc), minus(xc, u, xa)
                y0, yb, ya, yc = plus(y0, t, yb), minus(yb, t, y0), plus(ya, u, yc), minus(yc, u, ya)
                side = odd(i & mask_a)
                other = side ^ b_turns_a
                slope_a = plus(slope_a, load(_SIGNS, signs_a ^ side), minus(times(ya, x0), y0, xa))
                slope_a = plus(slope_a, load(_SIGNS, signs_a ^ other), minus(times(yc, xb), yb, xc))
                t, u = load(work, side), load(work, other)
                store(state, i, plus(x0, t, xa))
                store(state, i + a, minus(xa, t, x0))
                store(state, i + b, plus(xb, u, xc))
                store(state, i + both, minus(xc, u, xb))
                store(adjoint, i, plus(y0, t, ya))
                store(adjoint, i + a, minus(ya, t, y0))
                store(adjoint, i + b, plus(yb, u, yc))
                store(adjoint, i + both, minus(yc, u, yb))
                i = ((i | both) + 4) & ~both
        work[6 * k + 3 + _DERIVATIVE] += scale * scale * total(slope_b)
        scale *= work[6 * k + 3 + _COSINE]
        work[6 * k + _DERIVATIVE] += scale * scale * total(slope_a)
        scale *= work[6 * k + _COSINE]
        if scale < _SMALLEST_SCALE:
            for i in range(0, len(state), 4):
                store(state, i, times(spread(scale), load(state, i)))
                store(adjoint, i, times(spread(scale), load(adjoint, i)))
            scale = 1.0
    return scale


@kernel
def run_whole(sweeps: Integers, angles: Reals, weights: Reals, p: Reals, gradient: Reals) -> bool:
    """Run a circuit that fits one block: backwards too, if there are weights. Say whether all was finite."""
    size = max(len(p), 1 << LEAST_QUBITS)
    space = aligned(2 * size + 16 + 6 * len(sweeps))
    state, adjoint, work = space[:size], space[size : 2 * size], space[2 * size :]
    for i in range(0, size, 4):
        store(state, i, spread(0.0))
    store(adjoint, 0, spread(0.0))
    for i in range(len(p) & ~3, size, 4):
        store(adjoint, i, spread(0.0))
    state[0], doubt = 1.0, 0.0
    prepare(sweeps, angles, work)
    scale = forward(sweeps, work, np.int64(0), state)
    for i in range(len(p)):
        state[i] *= scale
        p[i] = state[i] * state[i]
    if len(weights):
        for i in range(len(p)):
            adjoint[i] = weights[i] * state[i]
            doubt += adjoint[i]
        backward(sweeps, work, np.int64(0), state, adjoint)
        collect(sweeps, work, gradient)
    return math.isfinite(doubt + scale)


@kernel
def run_blocks(
    sweeps: Integers,
    work: Reals,
    outers: Integers,
    offsets: Integers,
    run: int,
    way: int,
    state: Reals,
    adjoint: Reals,
    weights: Reals,
    p: Reals,
) -> None:
    """Run a stage on each block in turn: copy it out to stay in the cache, sweep it, and put it back.

    A block is `run` amplitudes from each of outer + offsets. Going both ways, it turns round in the middle:
    it writes `p` there, and starts the adjoint from `weights`.
    """
    size = run * len(offsets)
    space = aligned(2 * size)
    xs, ys = space[:size], space[size:]
    for outer in outers:
        for k in range(len(offsets)):
            there = outer + offsets[k]
            for i in range(0, run, 4):
                store(xs, k * run + i, load(state, there + i))
                if way == BACKWARD:
                    store(ys, k * run + i, load(adjoint, there + i))
        scale = spread(forward(sweeps, work, outer, xs) if way & FORWARD else 1.0)
        if way == FORWARD | BACKWARD:
            for k in range(len(offsets)):
                there = outer + offsets[k]
                for i in range(0, run, 4):
                    x = times(scale, load(xs, k * run + i))
                    store(xs, k * run + i, x)
                    store(ys, k * run + i, times(x, load(weights, there + i)))
                    store(p, there + i, times(x, x))
        if way & BACKWARD:
            scale = spread(backward(sweeps, work, outer, xs, ys))
        for k in range(len(offsets)):
            there = outer + offsets[k]
            for i in range(0, run, 4):
                store(state, there + i, times(scale, load(xs, k * run + i)))
                if way & BACKWARD:
                    store(adjoint, there + i, times(scale, load(ys, k * run + i)))
