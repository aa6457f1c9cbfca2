"""The likeliest mixture of a few fixed matrices, with weights that may only fall."""

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.devices import Array, beside, fetch, on_host
from ketlearn.core.jit import kernel

_CHUNK, _DEVICE_CHUNK = 2**12, 2**22  # outcomes whose table stays in cache, and that fill a device


def best_mixture(table: Array, observed: Array, background: Array, costs: Reals, start: Reals) -> Reals:
    """Return the descending x >= 0 that maximises observed · log(x table + background) - costs · x."""
    # The variables are the steps between levels, so that the only constraint is their sign.
    to_levels = np.tri(len(start)).T
    steps, ridge = start.copy(), np.diag(np.where(costs > 0, 1e-3 * costs, 1e-9))
    steps[:-1] = np.maximum(start[:-1] - start[1:], 0)
    background, roots = background + 1e-100, observed**0.5
    means = beside(to_levels @ steps, table) @ table + background
    for _ in range(50):
        slopes, curvature = _derivatives(table, roots, means)
        gradient = (slopes - costs) @ to_levels
        target = _nonnegative_newton(to_levels.T @ (curvature + ridge) @ to_levels, gradient, steps)
        trial = beside(to_levels @ target, table) @ table + background
        # A move keeps every observed outcome above a fifth of its present mean.
        if (least := float((trial / means).min())) < 0.2:
            length = 0.8 / (1 - least)
            target, trial = length * target + (1 - length) * steps, length * trial + (1 - length) * means
        gain, steps, means = gradient @ (target - steps), target, trial
        if least >= 0.2 and gain < 0.3:
            break
    return np.cumsum(steps[::-1])[::-1]


def _derivatives(table: Array, roots: Array, means: Array) -> tuple[Reals, Reals]:
    """Return the gradient of roots² · log(means) in the levels, and minus its Hessian."""
    chunk, weights = _CHUNK if on_host(table) else _DEVICE_CHUNK, roots / means
    slopes = curvature = 0
    for first in range(0, len(roots), chunk):
        part = table[:, first : first + chunk] * weights[first : first + chunk]
        slopes, curvature = slopes + part @ roots[first : first + chunk], curvature + part @ part.T
    return fetch(slopes), fetch(curvature)


@kernel
def _nonnegative_newton(curvature: Reals, gradient: Reals, start: Reals) -> Reals:
    """Maximise the quadratic model about `start` over x >= 0, by Lawson and Hanson's active sets."""
    size = len(start)
    point, free, system = start.copy(), np.empty(size, np.bool_), np.empty((size, size + 1))
    for i in range(size):
        free[i] = start[i] > 0
    for _ in range(10 * size):
        for i in range(size):
            system[i, size] = gradient[i]
            for j in range(size):
                system[i, j] = curvature[i, j]
                system[i, size] -= curvature[i, j] * (point[j] - start[j])
        # After this, a free row holds its Newton move, and a bound row its slope after that move.
        for pivot in range(size):
            if free[pivot]:
                for i in range(size):
                    factor = 0.0 if i == pivot else system[i, pivot] / system[pivot, pivot]
                    for j in range(size + 1):
                        system[i, j] -= factor * system[pivot, j]
        length, blocked, steepest, best = 1.0, -1, -1, 1e-8
        for i in range(size):
            if free[i]:
                system[i, size] /= system[i, i]
                if point[i] + length * system[i, size] < 0:
                    length, blocked = -point[i] / system[i, size], i
            elif system[i, size] > best * np.sqrt(curvature[i, i]):
                steepest, best = i, system[i, size] / np.sqrt(curvature[i, i])
        for i in range(size):
            point[i] = max(point[i] + length * system[i, size], 0.0) if free[i] and i != blocked else 0.0
        if blocked >= 0:
            free[blocked] = False
        elif steepest >= 0:
            free[steepest] = True
        else:
            break
    return point
