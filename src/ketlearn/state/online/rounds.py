"""The rounds of the three learners, as one kernel."""

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.online.losses import slope
from ketlearn.state.online.pairs import conj, dot_add, dot_start, dot_value, load, store, twice
from ketlearn.state.online.rules import gibbs_state, nearest_state, new_workspace, top_state

# The step is COEFFICIENT if FIXED; COEFFICIENT / (OVERLAP sqrt(max(FLOOR, ROUNDS))) with a HORIZON;
# and COEFFICIENT / sqrt(FLOOR + SQUARES) if ADAPTIVE.
FIXED, HORIZON, ADAPTIVE = range(3)
# The entries of `schedule`: three settings, then three running figures.
KIND, COEFFICIENT, FLOOR, ROUNDS, SQUARES, OVERLAP = range(6)


@kernel
def born(rho: Complexes, effects: Complexes, are_kets: bool, first: int) -> float:
    """Return the probability of the ket in row `first` of `effects`, or of the matrix that starts there."""
    d, total = len(rho), dot_start()
    for i in range(d):
        for j in range(0, d, 2):
            entries = (
                conj(load(effects, first, j)) * effects[first, i] if are_kets else load(effects, first + i, j)
            )
            total = dot_add(total, load(rho, i, j), entries)
    probability = dot_value(total).real
    return 0.0 if probability < 0 else 1.0 if probability > 1 else probability


@kernel
def _overlap(kets: Complexes, first: int, last: int) -> float:
    """Bound the norm of the sum of some kets' effects, by the largest row sum of their Gram matrix."""
    largest = 0.0
    for a in range(first, last):
        row = 0.0
        for b in range(first, last):
            products = dot_start()
            for j in range(0, kets.shape[1], 2):
                products = dot_add(products, load(kets, a, j), load(kets, b, j))
            product = dot_value(products)
            row += np.sqrt(product.real**2 + product.imag**2)
        largest = row if row > largest else largest
    return largest


@kernel
def play(
    effects: Complexes,
    are_kets: bool,
    outcomes: Reals,
    predictions: Reals,
    loss: int,
    schedule: Reals,
    rho: Complexes,
    total: Complexes | None,
    noise: Reals | None,
    ogd: bool | None,
    rftl: bool | None,
) -> None:
    """Play one round for each row of `outcomes`, and write the `predictions` made before it.

    `effects` stacks the rounds' kets, or their matrices, into rows. OGD keeps no `total` of gradients, and
    only FTPL has `noise`: a square of normal numbers for each round, or one for all. The flags `ogd` and
    `rftl` are True or None, because Numba skips compiling a branch only if an argument of None rules it out.
    """
    d, m = len(rho), outcomes.shape[1]
    matrix, workspace = np.empty((d, d), np.complex128), new_workspace(d)
    for t in range(len(outcomes)):
        for i in range(d):
            for j in range(0, d, 2):
                store(matrix, i, j, twice(0.0))
        slopes = 0.0
        for k in range(m):
            first = t * m + k if are_kets else t * d
            predictions[t, k] = born(rho, effects, are_kets, first)
            weight = slope(loss, predictions[t, k], outcomes[t, k])
            slopes += abs(weight)
            for i in range(d):
                factor = effects[first, i] * weight
                for j in range(0, d, 2):
                    if are_kets:
                        store(matrix, i, j, load(matrix, i, j) + conj(load(effects, first, j)) * factor)
                    else:
                        store(matrix, i, j, load(effects, first + i, j) * weight)

        # A multiple of the identity in the gradient moves no learner, so it should not shrink the step.
        trace, squares = 0.0, dot_start()
        for i in range(d):
            trace += matrix[i, i].real
        for i in range(d):
            matrix[i, i] -= trace / d
            for j in range(0, d, 2):
                squares = dot_add(squares, load(matrix, i, j), load(matrix, i, j))
        square = dot_value(squares).real
        # OGD's regret grows with the Frobenius norm. The others' grows with the operator norm, below both.
        schedule[SQUARES] += square if total is None or square < slopes**2 else slopes**2
        schedule[ROUNDS] += 1
        step = schedule[COEFFICIENT]
        if schedule[KIND] == HORIZON:
            if m > 1:
                schedule[OVERLAP] = max(schedule[OVERLAP], _overlap(effects, t * m, t * m + m))
            step /= schedule[OVERLAP] * np.sqrt(max(schedule[FLOOR], schedule[ROUNDS]))
        elif schedule[KIND] == ADAPTIVE:
            step /= np.sqrt(schedule[FLOOR] + schedule[SQUARES])

        for i in range(d):
            for j in range(0, d, 2):
                if total is None:
                    store(rho, i, j, load(rho, i, j) - load(matrix, i, j) * step)
                    store(matrix, i, j, load(rho, i, j))
                else:
                    store(total, i, j, load(total, i, j) + load(matrix, i, j))
                    store(matrix, i, j, load(total, i, j) * -step)
        if ogd is not None:
            nearest_state(matrix, rho, workspace)
        if rftl is not None:
            gibbs_state(matrix, rho, workspace)
        if noise is not None:
            draw = t % len(noise)
            for i in range(d):
                for j in range(i + 1):
                    a, b = noise[draw, i, j], noise[draw, j, i]
                    matrix[i, j] += complex((a + b) / 2, (a - b) / 2)
            top_state(matrix, rho, workspace)
