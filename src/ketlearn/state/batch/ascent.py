"""Quasi-Newton ascent of a likelihood, on a factor of the state.

The state is X = sum of |a><a| over the rows a of a factor, so it stays positive with no eigensolve. The
loss is tr X - sum f log p(X), whose gradient on a row is (I - R) a. Only gradients are used: the loss
itself would need a logarithm of every outcome, and loses its last digits long before the certificate does.
"""

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.measurement import Ratio

_MEMORY = 6
_SCALE, _SLOPE, _PAIRS, _TYPICAL = range(4)


class Ascent:
    """L-BFGS, with each row scaled by its own curvature. `ratio` maps X to R."""

    def __init__(self, ratio: Ratio, factor: Complexes, scale: float = 0.3) -> None:
        self._ratio_of, self.factor = ratio, np.array(factor, np.complex128, order="C")
        self._point = self.factor.view(float)
        self._history = np.empty((2, _MEMORY + 1, self._point.size))
        self._gradient = np.empty(self._point.size)
        self._scalars = np.array([scale, 0.0, 0.0, scale])

    @property
    def scale(self) -> float:
        """The inverse of the curvature that recent steps met."""
        return float(self._scalars[_TYPICAL])

    def step(self) -> float:
        """Set `state` and `ratio` to those of the current factor, and then move the factor.

        Returns the typical size of R - I on the state's support, or infinity if the last move overshot.
        """
        self.state = self.factor.T @ self.factor.conj()
        self.ratio = self._ratio_of(self.state)
        pulled = (self.factor @ self.ratio.T).view(float)
        return _advance(self._point, pulled, self.ratio, self._gradient, self._history, self._scalars)


@kernel
def _dot(first: Reals, second: Reals) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _add(target: Reals, weight: float, source: Reals) -> None:
    for i in range(len(target)):
        target[i] += weight * source[i]


@kernel
def _advance(
    point: Reals, pulled: Reals, ratio: Complexes, gradient: Reals, history: Reals, scalars: Reals
) -> float:
    """Move `point`, given R times each of its rows. `history` is a ring of moves and gradient changes."""
    rows, width = point.shape
    flat, fresh, slots = point.reshape(-1), pulled.reshape(-1), history.shape[1]
    for i in range(len(flat)):
        fresh[i] = flat[i] - fresh[i]
    pairs, scale, before = int(scalars[_PAIRS]), scalars[_SCALE], scalars[_SLOPE]
    move, change = history[0, pairs % slots], history[1, pairs % slots]
    after = _dot(fresh, move) if before < 0 else 0.0
    if before < 0 and not after <= -0.9 * before:  # by the trapezoid rule, the loss did not fall
        kept = max(before / (before - after), 0.1) if after < np.inf else 0.1
        _add(flat, kept - 1, move)
        _add(move, kept - 1, move)
        scalars[_SLOPE] = kept * before
        return np.inf

    # A row's curvature is its weight times the likelihood's, plus the size of I - R.
    slack = 0.0
    for i in range(len(ratio)):
        slack += _dot(ratio[i].view(np.float64), ratio[i].view(np.float64)) - 2 * ratio[i, i].real + 1
    scalars[_TYPICAL] *= (scale / scalars[_TYPICAL]) ** 0.1
    damping = 1.5 * scalars[_TYPICAL] * np.sqrt(max(slack, 0.0) / len(ratio)) + 1e-18
    softness, residual, weighted = np.empty(rows), 0.0, 0.0
    for i in range(len(flat)):
        change[i], gradient[i] = fresh[i] - gradient[i], fresh[i]
    for row in range(rows):
        part = change[row * width : (row + 1) * width]
        softness[row] = 1 / (_dot(point[row], point[row]) + damping)
        residual += softness[row] * _dot(pulled[row], pulled[row])
        weighted += softness[row] * _dot(part, part)
    if before < 0:
        if after - before > -1e-3 * before:
            scale, pairs = (after - before) / weighted, pairs + 1
        else:  # the loss is not convex here
            scale, pairs = 2 * scale, 0

    used = min(pairs, slots - 1)
    weights, curvatures = np.empty(used), np.empty(used)
    for age in range(used):
        slot = (pairs - 1 - age) % slots
        curvatures[age] = _dot(history[0, slot], history[1, slot])
        weights[age] = _dot(history[0, slot], fresh) / curvatures[age]
        _add(fresh, -weights[age], history[1, slot])
    for row in range(rows):
        _add(pulled[row], scale * softness[row] - 1, pulled[row])
    for age in range(used - 1, -1, -1):
        slot = (pairs - 1 - age) % slots
        _add(fresh, weights[age] - _dot(history[1, slot], fresh) / curvatures[age], history[0, slot])
    move = history[0, pairs % slots]
    for i in range(len(flat)):
        move[i] = -fresh[i]
        flat[i] -= fresh[i]
    scalars[_SCALE], scalars[_SLOPE], scalars[_PAIRS] = scale, _dot(gradient, move), pairs
    return float(np.sqrt(residual / rows))
