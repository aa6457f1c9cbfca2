"""The inner loops of the search: optimise a candidate's angles, and look into it for places to add a gate."""

import math

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.core.simulator.kernels import (
    ANGLE,
    LEAST_QUBITS,
    MASK,
    NO_OUTER,
    REACH,
    STRIDE,
    aligned,
    backward,
    collect,
    forward,
    prepare,
)
from ketlearn.loader.distances import FLOOR
from ketlearn.loader.moments import PRICE

EXACT = 1e-14  # a KL that rounding hides
KL, PADE, VARIATION = range(3)
_SOME_KL, _CORNER = 0.1, 0.01  # the second is a share of the mean probability
_WINDOW = 10  # steps over which progress is judged


@kernel
def lay_out(qubits: int, pairs: Integers, masks: Integers, sweeps: Integers) -> int:
    """Fill `sweeps` for a candidate, as `simulator.plan` would but far sooner, and return their number.

    Their quarter turns must be zero. `masks` is a workspace of one number a qubit.
    """
    layer, count, reach = (qubits + 1) // 2, 0, 4
    for q in range(len(masks)):
        masks[q] = 0
    for step in range(layer + len(pairs)):
        if step < layer:
            a, b, first = 2 * step, 2 * step + 1, 2 * step
        else:
            a, b, first = pairs[step - layer, 0], pairs[step - layer, 1], qubits + 2 * (step - layer)
            masks[a] ^= 1 << b
            masks[b] ^= 1 << a
        # With a < b, a rotation within a vector and one across vectors each share a sweep with an idle one.
        for part in range(2 if a < 2 <= b else 1):
            low, high = (a, b) if b < 2 or a >= 2 else (0, 1) if part == 0 else (b, 2 if b > 2 else 3)
            if high >= max(qubits, 4):  # the last of an odd number
                high = 2
            reach = max(reach, 2 << max(low, high))
            for g in range(2):
                q = high if g else low
                sweeps[count, g, STRIDE], sweeps[count, g, MASK], sweeps[count, g, REACH] = (
                    1 << q,
                    masks[q],
                    reach,
                )
                sweeps[count, g, ANGLE] = first if q == a else first + 1 if q == b and b < qubits else -1
            count += 1
    return count


@kernel
def inherit(parent: Reals, at: int, added: int, inverse: Reals) -> None:
    """Fill a zeroed inverse Hessian with a parent's, which mostly still holds, around some added angles."""
    for i in range(len(parent)):
        for j in range(len(parent)):
            inverse[i + added * (i >= at), j + added * (j >= at)] = parent[i, j]
    for i in range(len(inverse)):
        inverse[i, i] += 0.1 + (at <= i < at + added)


@kernel
def descend(
    sweeps: Integers,
    roots: Reals,
    misses: Reals,
    angles: Reals,
    inverse: Reals,
    runs: int,
    stall: float,
    kind: int,
) -> tuple[float, int]:
    """Lower the loss by BFGS, in at most so many runs of the circuit. Return the loss and the runs made.

    The step is found by backtracking to Armijo's condition, and the update of the inverse Hessian is that of
    Nocedal and Wright (2006, chapter 6). The angles and that `inverse` change in place. It stops once the
    loss has fallen by less than the share `stall` over some steps.

    With x the circuit's amplitudes, and r the `roots` of the target's probabilities, the `kind` of loss is:

        KL         Σ r² ln(r²/x²) + x² − r²
        PADE       Σ (|x| − r)² (1 + 2r / (|x| + r))
        VARIATION  Σ (√((x² − r²)² + c²) − c) + KL / 10,  with c a hundredth of the mean probability

    PADE is the KL with ln(a/b) ≈ 2(a − b)/(a + b), which is quicker, and puts no infinite wall where an
    amplitude changes sign. VARIATION is twice the total variation, with a little KL to keep the tails.

    Each row m of `misses` gives a moment's error e = m·x², which adds 2 PRICE (√(1 + e²) − 1).
    """
    size, count = len(roots), len(angles)
    space = aligned(2 * size + 6 * len(sweeps) + 6 * count)
    state, adjoint, work, vectors = (
        space[:size],
        space[size : 2 * size],
        space[2 * size :],
        len(space) - 6 * count,
    )
    trial, last_gradient = space[vectors:], space[vectors + count :]
    gradient, direction = space[vectors + 2 * count :], space[vectors + 3 * count :]
    change, image = space[vectors + 4 * count :], space[vectors + 5 * count :]
    for i in range(count):
        direction[i] = last_gradient[i] = 0.0
    loss = earlier = math.inf
    length, derivative, made = 1.0, 0.0, 0
    while made < runs and loss > EXACT and length > 1e-9:
        made += 1
        for i in range(count):
            trial[i] = angles[i] + length * direction[i]
        for i in range(size):
            state[i] = 0.0
        state[0], value = 1.0, 0.0
        prepare(sweeps, trial, work)
        scale = forward(sweeps, work, NO_OUTER, state)
        if kind != PADE:
            for i in range(size):
                x, p = state[i] * scale, roots[i] * roots[i]
                q = x * x + FLOOR
                value += q - p + (p * math.log(p / q) if p > 0 else 0.0)
                state[i], adjoint[i] = x, x * (1 - p / q)
        else:
            for i in range(size):
                x, r = state[i] * scale, roots[i]
                share = r / (abs(x) + r + 1e-300)
                value += (abs(x) - r) ** 2 * (1 + 2 * share)
                state[i], adjoint[i] = x, x - math.copysign(4 * r * share * share, x)
        if kind == VARIATION:
            value *= _SOME_KL
            for i in range(size):
                gap, corner = state[i] ** 2 - roots[i] ** 2, _CORNER / size
                root = math.sqrt(gap * gap + corner * corner)
                value += gap * gap / (root + corner)
                adjoint[i] = _SOME_KL * adjoint[i] + state[i] * gap / root
        for j in range(len(misses)):
            miss = 0.0
            for i in range(size):
                miss += misses[j, i] * state[i] * state[i]
            root = math.sqrt(1 + miss * miss)
            value += 2 * PRICE * miss * miss / (1 + root)
            pull = 2 * PRICE * miss / root
            for i in range(size):
                adjoint[i] += pull * misses[j, i] * state[i]
        if not value <= loss + 1e-4 * length * derivative:
            # The minimum of the parabola through what is known, within limits.
            length *= max(0.1, min(0.5, -length * derivative / (2 * (value - loss - length * derivative))))
            continue
        backward(sweeps, work, NO_OUTER, state, adjoint)
        collect(sweeps, work, gradient)
        curvature = bend = 0.0
        for i in range(count):
            angles[i], direction[i], change[i], last_gradient[i] = (
                trial[i],
                length * direction[i],
                gradient[i] - last_gradient[i],
                gradient[i],
            )
            curvature += direction[i] * change[i]
        for i in range(count):
            product = 0.0
            for j in range(count):
                product += inverse[i, j] * change[j]
            image[i] = product
            bend += product * change[i]
        weight = 1 / curvature if curvature > 1e-300 else 0.0
        derivative = longest = 0.0
        for i in range(count):
            u, v, product = (
                weight * ((1 + weight * bend) * direction[i] - image[i]),
                weight * direction[i],
                0.0,
            )
            for j in range(count):
                inverse[i, j] += u * direction[j] - v * image[j]
                product += inverse[i, j] * last_gradient[j]
            gradient[i] = -product
            derivative -= product * last_gradient[i]
            longest = max(longest, abs(product))
        for i in range(count):
            direction[i] = gradient[i]
        loss, length = value, min(1.0, 1 / longest)
        if not derivative < 0:
            break
        if made % _WINDOW == 0:
            if earlier - loss < stall * loss:
                break
            earlier = loss
    return loss, made


@kernel
def averaged(qubits: int, pairs: Integers, angles: Reals, p: Reals) -> None:
    """Add to `p` the mean of a candidate's probabilities over rows of `angles`."""
    sweeps = np.zeros((angles.shape[1] + 1, 2, 5), np.int64)
    sweeps = sweeps[: lay_out(qubits, pairs, np.zeros(qubits + LEAST_QUBITS, np.int64), sweeps)]
    state, work = aligned(max(len(p), 1 << LEAST_QUBITS)), aligned(6 * len(sweeps))
    for run in range(len(angles)):
        for i in range(len(state)):
            state[i] = 1.0 if i == 0 else 0.0
        prepare(sweeps, angles[run], work)
        weight = forward(sweeps, work, NO_OUTER, state) ** 2 / len(angles)
        for i in range(len(p)):
            p[i] += weight * state[i] * state[i]


@kernel
def _rotate(state: Reals, qubit: int, angle: float) -> None:
    c, s, bit = math.cos(angle / 2), math.sin(angle / 2), 1 << qubit
    for i in range(len(state)):
        if not i & bit:
            state[i], state[i + bit] = c * state[i] - s * state[i + bit], s * state[i] + c * state[i + bit]


@kernel
def _apply_cz(state: Reals, both: int) -> None:
    for i in range(len(state)):
        if i & both == both:
            state[i] = -state[i]


@kernel
def environments(
    qubits: int, pairs: Integers, angles: Reals, roots: Reals, sites: Integers, found: Reals
) -> None:
    """Fill zeroed found[k] so that a gate G at sites[k] makes the overlap with the target sum(G * found[k]).

    A site is (the gates before it, a, b), and they come in order. G acts on a (x) b.
    """
    state, goal = aligned(len(roots)), aligned(len(roots))
    for i in range(len(state)):
        state[i] = 1.0 if i == 0 else 0.0
    for q in range(qubits):
        _rotate(state, q, angles[q])
    for k in range(len(pairs)):
        _apply_cz(state, 1 << pairs[k, 0] | 1 << pairs[k, 1])
        for g in range(2):
            _rotate(state, pairs[k, g], angles[qubits + 2 * k + g])
    for i in range(len(state)):
        goal[i] = math.copysign(roots[i], state[i])
    k = len(pairs)
    for site in range(len(sites) - 1, -1, -1):
        while k > sites[site, 0]:
            k -= 1
            for vector in (state, goal):
                for g in range(2):
                    _rotate(vector, pairs[k, g], -angles[qubits + 2 * k + g])
                _apply_cz(vector, 1 << pairs[k, 0] | 1 << pairs[k, 1])
        a, b = 1 << sites[site, 1], 1 << sites[site, 2]
        for row in range(4):
            shift, i = (row >> 1) * a + (row & 1) * b, 0
            s0 = s1 = s2 = s3 = 0.0
            while i < len(state):
                y = goal[np.uint64(i + shift)]
                s0, s1 = s0 + y * state[np.uint64(i)], s1 + y * state[np.uint64(i + b)]
                s2, s3 = s2 + y * state[np.uint64(i + a)], s3 + y * state[np.uint64(i + a + b)]
                i = ((i | a | b) + 1) & ~(a | b)
            found[site, row, 0], found[site, row, 1], found[site, row, 2], found[site, row, 3] = (
                s0,
                s1,
                s2,
                s3,
            )
