"""Sweeps of two rotations at a time over real amplitudes, forwards and backwards.

Every gate is a rotation of one qubit whose sense flips with the parity of a mask of others (see `plan`).
It is applied as [[1, -t], [t, 1]], with t = tan(angle / 2): one fused multiply-add an amplitude. The
cosines that this leaves out are gathered in a scale, by which the amplitudes are still to be multiplied.

A row of `sweeps` has, for each of its two rotations, the columns below. Either both act within a vector,
on qubit 0 and then on qubit 1, or neither does.
"""

import math
from typing import cast

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.core.simulator.lanes import flip0, flip1, load, minus, odd, plus, spread, store, times, total

# The qubit's bit; the mask; the place of its angle, or -1; fixed quarter turns; the amplitudes yet in use.
STRIDE, MASK, ANGLE, QUARTERS, REACH = range(5)
LEAST_QUBITS = 4
OUTER = 32  # in a mask, the qubits outside a block are shifted by this
NO_OUTER = cast(int, np.int64(0))  # for a plain 0, Numba would compile each callee once more
FORWARD, BACKWARD = 1, 2

_TANGENT, _COSINE, _DERIVATIVE = range(3)  # what a work array holds for each rotation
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
    """Set the angles in a work array, which has 6 len(sweeps) entries."""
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
        a, b, mask_a, mask_b = (
            sweeps[k, 0, STRIDE],
            sweeps[k, 1, STRIDE],
            sweeps[k, 0, MASK],
            sweeps[k, 1, MASK],
        )
        signs_a, signs_b = 8 * ((mask_a | a) & 3), 8 * ((mask_b | b) & 3)
        tan_a, tan_b = spread(work[6 * k + _TANGENT]), spread(work[6 * k + 3 + _TANGENT])
        # j runs over the bits that decide the senses, and i, in a loop with no signs in it, over the rest.
        rest = (sweeps[k, 0, REACH] - 1) & ~(a | b | 3)
        deciding, free, j = rest & (mask_a | mask_b), rest & ~(mask_a | mask_b), 0
        while True:
            ta = times(tan_a, load(_SIGNS, signs_a + odd((outer | j) & mask_a)))
            tb = times(tan_b, load(_SIGNS, signs_b + odd((outer | j) & mask_b)))
            i = 0
            if a == 1:
                while True:
                    x = load(state, j + i)
                    x = minus(x, ta, flip0(x))
                    store(state, j + i, minus(x, tb, flip1(x)))
                    i = (i - free) & free
                    if i == 0:
                        break
            else:
                ua, ub = times(ta, load(_SIGNS, odd(mask_a & b))), times(tb, load(_SIGNS, odd(mask_b & a)))
                ja, jb, jc = j + a, j + b, j + a + b
                while True:
                    x0, xa, xb, xc = (
                        load(state, j + i),
                        load(state, ja + i),
                        load(state, jb + i),
                        load(state, jc + i),
                    )
                    x0, xa, xb, xc = minus(x0, ta, xa), plus(xa, ta, x0), minus(xb, ua, xc), plus(xc, ua, xb)
                    store(state, j + i, minus(x0, tb, xb))
                    store(state, ja + i, minus(xa, ub, xc))
                    store(state, jb + i, plus(xb, tb, x0))
                    store(state, jc + i, plus(xc, ub, xa))
                    i = (i - free) & free
                    if i == 0:
                        break
            j = (j - deciding) & deciding
            if j == 0:
                break
        scale *= work[6 * k + _COSINE] * work[6 * k + 3 + _COSINE]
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
        a, b, mask_a, mask_b = (
            sweeps[k, 0, STRIDE],
            sweeps[k, 1, STRIDE],
            sweeps[k, 0, MASK],
            sweeps[k, 1, MASK],
        )
        signs_a, signs_b = 8 * ((mask_a | a) & 3), 8 * ((mask_b | b) & 3)
        tan_a, tan_b = spread(work[6 * k + _TANGENT]), spread(work[6 * k + 3 + _TANGENT])
        rest = (sweeps[k, 0, REACH] - 1) & ~(a | b | 3)
        deciding, free, j = rest & (mask_a | mask_b), rest & ~(mask_a | mask_b), 0
        slope_a = slope_b = spread(0.0)
        while True:
            sa = load(_SIGNS, signs_a + odd((outer | j) & mask_a))
            sb = load(_SIGNS, signs_b + odd((outer | j) & mask_b))
            ta, tb = times(tan_a, sa), times(tan_b, sb)
            da = db = ea = eb = spread(0.0)
            i = 0
            if a == 1:
                while True:
                    x, y = load(state, j + i), load(adjoint, j + i)
                    db = minus(db, y, flip1(x))
                    x, y = plus(x, tb, flip1(x)), plus(y, tb, flip1(y))
                    da = minus(da, y, flip0(x))
                    store(state, j + i, plus(x, ta, flip0(x)))
                    store(adjoint, j + i, plus(y, ta, flip0(y)))
                    i = (i - free) & free
                    if i == 0:
                        break
            else:
                b_turns_a, a_turns_b = load(_SIGNS, odd(mask_a & b)), load(_SIGNS, odd(mask_b & a))
                ua, ub, ja, jb, jc = times(ta, b_turns_a), times(tb, a_turns_b), j + a, j + b, j + a + b
                while True:
                    x0, xb, y0, yb = (
                        load(state, j + i),
                        load(state, jb + i),
                        load(adjoint, j + i),
                        load(adjoint, jb + i),
                    )
                    db = minus(plus(db, yb, x0), y0, xb)
                    x0, xb, y0, yb = plus(x0, tb, xb), minus(xb, tb, x0), plus(y0, tb, yb), minus(yb, tb, y0)
                    xa, xc, ya, yc = (
                        load(state, ja + i),
                        load(state, jc + i),
                        load(adjoint, ja + i),
                        load(adjoint, jc + i),
                    )
                    eb = minus(plus(eb, yc, xa), ya, xc)
                    xa, xc, ya, yc = plus(xa, ub, xc), minus(xc, ub, xa), plus(ya, ub, yc), minus(yc, ub, ya)
                    da = minus(plus(da, ya, x0), y0, xa)
                    store(state, j + i, plus(x0, ta, xa))
                    store(state, ja + i, minus(xa, ta, x0))
                    store(adjoint, j + i, plus(y0, ta, ya))
                    store(adjoint, ja + i, minus(ya, ta, y0))
                    ea = minus(plus(ea, yc, xb), yb, xc)
                    store(state, jb + i, plus(xb, ua, xc))
                    store(state, jc + i, minus(xc, ua, xb))
                    store(adjoint, jb + i, plus(yb, ua, yc))
                    store(adjoint, jc + i, minus(yc, ua, yb))
                    i = (i - free) & free
                    if i == 0:
                        break
                da, db = plus(da, b_turns_a, ea), plus(db, a_turns_b, eb)
            slope_a, slope_b = plus(slope_a, sa, da), plus(slope_b, sb, db)
            j = (j - deciding) & deciding
            if j == 0:
                break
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
def run_whole(
    sweeps: Integers, both_ways: bool, angles: Reals, weights: Reals, p: Reals, gradient: Reals
) -> None:
    """Fill in the probabilities of a circuit that fits one block and, going both ways, the gradient.

    Unlike other kernels it checks its input, since on a few qubits Python takes longer to check than this
    does to run.
    """
    flat, outcomes, nan_if_bad = angles.ravel(), len(p), 0.0
    for i in range(len(flat)):
        nan_if_bad += 0.0 * flat[i]
    for i in range(len(weights)):
        nan_if_bad += 0.0 * weights[i]
    if nan_if_bad != 0 or angles.shape != gradient.shape or (both_ways and len(weights) != outcomes):
        raise ValueError
    size = max(outcomes, 1 << LEAST_QUBITS)
    space = aligned(2 * size + 6 * len(sweeps))
    state, adjoint, work = space[:size], space[size : 2 * size], space[2 * size :]
    for i in range(0, 2 * size, 4):
        store(space, i, spread(0.0))
    state[0] = 1.0
    prepare(sweeps, flat, work)
    scale = forward(sweeps, work, NO_OUTER, state)
    for i in range(outcomes):
        state[i] *= scale
        p[i] = state[i] * state[i]
    if both_ways:
        for i in range(outcomes):
            adjoint[i] = weights[i] * state[i]
        backward(sweeps, work, NO_OUTER, state, adjoint)
        collect(sweeps, work, gradient.ravel())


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
