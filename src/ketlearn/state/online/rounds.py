"""The rounds of the three learners, as kernels."""

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.online.losses import slope

PROJECT, EXPONENTIATE, PERTURB = range(3)
FIXED, HORIZON, ADAPTIVE = range(3)
# The entries of `schedule`: three settings, three running figures, and the step that they give.
KIND, COEFFICIENT, FLOOR, ROUNDS, SQUARES, OVERLAP, STEP = range(7)


@kernel
def born(rho: Complexes, effects: Complexes, are_kets: bool, t: int, k: int) -> float:
    """Return the probability of effect k of round t."""
    d, total = len(rho), 0.0
    for i in range(d):
        if are_kets:
            row = 0j
            for j in range(d):
                row += rho[i, j] * effects[t, k, j]
            total += row.real * effects[t, k, i].real + row.imag * effects[t, k, i].imag
        else:
            for j in range(d):
                total += rho[i, j].real * effects[t, i, j].real + rho[i, j].imag * effects[t, i, j].imag
    return min(max(total, 0.0), 1.0)


@kernel
def _overlap(kets: Complexes, t: int) -> float:
    """Bound the norm of the sum of a round's effects, by the largest row sum of their Gram matrix."""
    largest = 0.0
    for a in range(kets.shape[1]):
        row = 0.0
        for b in range(kets.shape[1]):
            product = 0j
            for j in range(kets.shape[2]):
                product += kets[t, a, j].conjugate() * kets[t, b, j]
            row += np.sqrt(product.real**2 + product.imag**2)
        largest = max(largest, row)
    return largest


@kernel
def play(
    rule: int,
    loss: int,
    effects: Complexes,
    are_kets: bool,
    outcomes: Reals,
    rho: Complexes,
    total: Complexes,
    schedule: Reals,
    predictions: Reals,
) -> None:
    """Play rounds in place."""
    d = len(rho)
    gradient = np.empty((d, d), np.complex128)
    for t in range(len(effects)):
        gradient[:] = 0
        slopes = 0.0
        for k in range(outcomes.shape[1]):
            predictions[t, k] = born(rho, effects, are_kets, t, k)
            weight = slope(loss, predictions[t, k], outcomes[t, k])
            slopes += abs(weight)
            for i in range(d):
                for j in range(d):
                    gradient[i, j] += weight * (
                        effects[t, k, i] * effects[t, k, j].conjugate() if are_kets else effects[t, i, j]
                    )
        square, trace = 0.0, 0.0
        for i in range(d):
            trace += gradient[i, i].real
            for j in range(d):
                square += gradient[i, j].real ** 2 + gradient[i, j].imag ** 2
        square = max(square - trace * trace / d, 0.0)
        schedule[ROUNDS] += 1
        schedule[SQUARES] += square if rule == PROJECT else min(square, slopes * slopes)
        step = schedule[COEFFICIENT]
        if schedule[KIND] == HORIZON:
            if outcomes.shape[1] > 1:
                schedule[OVERLAP] = max(schedule[OVERLAP], _overlap(effects, t))
            step /= schedule[OVERLAP] * np.sqrt(max(schedule[FLOOR], schedule[ROUNDS]))
        elif schedule[KIND] == ADAPTIVE:
            step /= np.sqrt(schedule[FLOOR] + schedule[SQUARES])
        schedule[STEP] = step
        for i in range(d):
            for j in range(d):
                if rule == PROJECT:
                    rho[i, j] -= step * gradient[i, j]
                else:
                    total[i, j] += gradient[i, j]
