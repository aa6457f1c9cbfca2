"""The likeliest mixture of a few fixed matrices, with weights that may only fall."""

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.jit import kernel

_CHUNK = 512  # outcomes whose table stays in cache


@kernel
def best_mixture(table: Reals, observed: Reals, background: Reals, costs: Reals, start: Reals) -> Reals:
    """Return the descending x >= 0 that maximises observed · log(x table + background) - costs · x."""
    size = len(start)
    steps, levels = np.empty(size), start.copy()
    for i in range(size):
        steps[i] = max(start[i] - start[i + 1], 0.0) if i + 1 < size else start[i]
    gradient, curvature, trial = np.empty(size), np.empty((size, size)), np.empty(size)
    _sum_from_end(steps, levels)
    for _ in range(50):
        _derivatives(table, observed, background, levels, gradient, curvature)
        # The variables are the steps between levels, so that the only constraint is their sign.
        for i in range(size):
            gradient[i] += (gradient[i - 1] if i else 0.0) - costs[i]
            curvature[i, i] += 1e-3 * costs[i] if costs[i] > 0 else 1e-9
            for j in range(size):
                curvature[i, j] += curvature[i, j - 1] if j else 0.0
            for j in range(size):
                curvature[i, j] += curvature[i - 1, j] if i else 0.0
        target = _nonnegative_newton(curvature, gradient, steps)
        gain = 0.0
        for i in range(size):
            gain += gradient[i] * (target[i] - steps[i])
        _sum_from_end(target, trial)
        length = _safe_length(table, background, levels, trial)
        for i in range(size):
            steps[i] = length * target[i] + (1 - length) * steps[i]
        _sum_from_end(steps, levels)
        if length == 1 and gain < 0.3:
            break
    return levels


@kernel
def _sum_from_end(steps: Reals, levels: Reals) -> None:
    total = 0.0
    for i in range(len(steps) - 1, -1, -1):
        total += steps[i]
        levels[i] = total


@kernel
def _means(table: Reals, background: Reals, levels: Reals, first: int, out: Reals) -> None:
    extra = background[first : first + len(out)]
    for k in range(len(out)):
        out[k] = extra[k] + 1e-100
    for i in range(len(levels)):
        row = table[i][first : first + len(out)]
        for k in range(len(out)):
            out[k] += levels[i] * row[k]


@kernel
def _derivatives(
    table: Reals, observed: Reals, background: Reals, levels: Reals, gradient: Reals, curvature: Reals
) -> None:
    gradient.fill(0)
    curvature.fill(0)
    weights, scaled = np.empty(_CHUNK), np.empty(_CHUNK)
    for first in range(0, len(observed), _CHUNK):
        counts = observed[first : first + _CHUNK]
        width = len(counts)
        _means(table, background, levels, first, weights[:width])
        for k in range(width):
            weights[k] = 1 / weights[k]
        for i in range(len(levels)):
            row, total = table[i][first : first + width], 0.0
            for k in range(width):
                share = row[k] * counts[k] * weights[k]
                total += share
                scaled[k] = share * weights[k]
            gradient[i] += total
            for j in range(i + 1):
                row, total = table[j][first : first + width], 0.0
                for k in range(width):
                    total += scaled[k] * row[k]
                curvature[i, j] += total
                curvature[j, i] = curvature[i, j]


@kernel
def _safe_length(table: Reals, background: Reals, levels: Reals, trial: Reals) -> float:
    """Return how much of a move keeps every observed outcome above a fifth of its present mean."""
    least, before, after = 1.0, np.empty(_CHUNK), np.empty(_CHUNK)
    for first in range(0, len(background), _CHUNK):
        width = min(_CHUNK, len(background) - first)
        _means(table, background, levels, first, before[:width])
        _means(table, background, trial, first, after[:width])
        for k in range(width):
            if after[k] < least * before[k]:
                least = after[k] / before[k]
    return 1.0 if least >= 0.2 else 0.8 / (1 - least)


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
