"""Quasi-Newton ascent of a likelihood, on a factor of the state.

The state is X = sum of |a><a| over the rows a of a factor, so it stays positive with no eigensolve. The
loss is tr X - sum f log p(X), whose gradient on a row is (I - R) a. Only gradients are used: the loss
itself would need a logarithm of every outcome, and loses its last digits long before the certificate does.
Under a constraint, each step starts by retracting the factor onto it, and R includes its multiplier: this is
L-BFGS (Liu and Nocedal 1989) on a manifold, in the factored form of Burer and Monteiro 2003.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numba.extending import overload

from ketlearn.core import threads
from ketlearn.core.arrays import Reals
from ketlearn.core.devices import Array, identity, namespace, on_host
from ketlearn.core.jit import kernel
from ketlearn.state.measurements import Ratio
from ketlearn.state.measurements.gradients import Gradient
from ketlearn.state.models.density import UNCONSTRAINED, DensityMatrix

_SLOTS = 7  # one more than the pairs of a move and a change of gradient that are remembered
# The places of the numbers that a step keeps. Each of the last two starts one number a slot.
_SCALE, _SLOPE, _PAIRS, _TYPICAL, _CURVATURES, _WEIGHTS = 0, 1, 2, 3, 4, 4 + _SLOTS
_GRADIENT, _SCRATCH = 2 * _SLOTS, 2 * _SLOTS + 1  # rows of the memory, after the moves and the changes
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


class Ascent:
    """L-BFGS, with each row scaled by its own curvature. `ratio` maps X to R.

    Steps use `gradient` in its place where that is quicker. X and R are then built only when asked for.
    """

    def __init__(
        self,
        ratio: Ratio,
        factor: Array,
        scale: float = 0.3,
        gradient: Gradient | None = None,
        model: DensityMatrix = UNCONSTRAINED,
    ) -> None:
        xp = namespace(factor)
        self._ratio_of, self._real, self._model = ratio, xp.float64, model
        self._gradient = gradient if gradient and gradient.repays(len(factor)) else None
        self._identity = None if self._gradient else identity(factor.shape[1], factor)
        self.factor = xp.empty(factor.shape, dtype=factor.dtype, device=factor.device)
        self.factor[:] = factor
        self._rows = self.factor.view(self._real)
        self._point = self._rows.ravel()
        self._memory = xp.zeros((_SCRATCH + 1, len(self._point)), dtype=self._real, device=factor.device)
        self._scalars = np.zeros(_WEIGHTS + _SLOTS)
        self._scalars[_SCALE] = self._scalars[_TYPICAL] = scale
        self._advance = _compiled_advance if on_host(factor) else _advance
        self._times = threads.product if on_host(factor) else xp.matmul

    @property
    def scale(self) -> float:
        """The inverse of the curvature that recent steps met."""
        return float(self._scalars[_TYPICAL])

    @cached_property
    def state(self) -> Array:
        """X, as it was before the last move."""
        return self._times(self._before.T, self._before.conj())

    @cached_property
    def ratio(self) -> Array:
        """R, as it was before the last move."""
        return self._ratio_of(self.state)

    def certificate(self) -> float:
        """Return the model's bound on the gap for each count, at `state`."""
        return self._model.certificate(self.state, self.ratio)

    def step(self) -> float:
        """Move the factor.

        Returns the typical size of R - I on the state's support, or infinity if the last move overshot.
        """
        if self._gradient is None:
            self._model.retract(self.factor)
            self.state = self._times(self.factor.T, self.factor.conj())
            self.ratio = self._model.with_multiplier(self.state, self._ratio_of(self.state))
            slack = self._identity - self.ratio
            gradient = self._times(self.factor, slack.T)
        else:
            for name in ("state", "ratio"):
                vars(self).pop(name, None)
            self._before = self.factor.copy()
            gradient, slack = self._gradient(self.factor)
        gradient, slack = gradient.ravel().view(self._real), slack.ravel().view(self._real)
        return self._advance(self._rows, self._point, gradient, slack, self._memory, self._scalars)


def _advance(rows: Array, point: Array, fresh: Array, slack: Array, memory: Array, scalars: Reals) -> float:
    """Move `point`, which is `rows` flattened, given its gradient `fresh` and I - R.

    This runs compiled on the host, and as it stands on a device. Only the three loops below touch a vector.
    """
    pairs, scale, before = int(scalars[_PAIRS]), scalars[_SCALE], scalars[_SLOPE]
    slot, gradient, scaled = pairs % _SLOTS, memory[_GRADIENT], memory[_SCRATCH]
    move, change = memory[slot], memory[_SLOTS + slot]
    add, put = pairs >= 0, pairs < 0  # Numba would compile a loop again for each literal True and False
    after = _dot(fresh, move) if before < 0 else 0.0
    if before < 0 and not after <= -0.9 * before:  # by the trapezoid rule, the loss did not fall
        kept = before / (before - after) if after < -9 * before else 0.1
        _mix(point, add, move, kept - 1)
        _mix(move, put, move, kept)
        scalars[_SLOPE] = kept * before
        return math.inf

    # A row's curvature is its weight times the likelihood's, plus the size of I - R.
    scalars[_TYPICAL] *= (scale / scalars[_TYPICAL]) ** 0.1
    damping = 1.5 * scalars[_TYPICAL] * math.sqrt(2 * _dot(slack, slack) / rows.shape[1]) + 1e-18
    _mix(change, put, fresh, 1.0)
    _mix(change, add, gradient, -1.0)
    _mix(gradient, put, fresh, 1.0)
    _precondition(scaled, fresh, rows, damping)
    residual = _dot(scaled, fresh)
    if before < 0:
        if after - before > -1e-3 * before:
            _precondition(scaled, change, rows, damping)
            scalars[_CURVATURES + slot] = after - before
            scale, pairs = (after - before) / _dot(scaled, change), pairs + 1
        else:  # the loss is not convex here
            scale, pairs = 2 * scale, 0

    oldest = pairs - _SLOTS + 1 if pairs >= _SLOTS else 0
    for pair in range(pairs - 1, oldest - 1, -1):
        slot = pair % _SLOTS
        scalars[_WEIGHTS + slot] = _dot(memory[slot], fresh) / scalars[_CURVATURES + slot]
        _mix(fresh, add, memory[_SLOTS + slot], -scalars[_WEIGHTS + slot])
    _precondition(scaled, fresh, rows, damping)
    move = memory[pairs % _SLOTS]
    _mix(move, put, scaled, -scale)
    for pair in range(oldest, pairs):
        slot = pair % _SLOTS
        back = _dot(memory[_SLOTS + slot], move) / scalars[_CURVATURES + slot]
        _mix(move, add, memory[slot], -scalars[_WEIGHTS + slot] - back)
    _mix(point, add, move, 1.0)
    scalars[_SCALE], scalars[_SLOPE], scalars[_PAIRS] = scale, _dot(gradient, move), pairs
    return math.sqrt(residual / len(rows))


_compiled_advance = kernel(_advance)


def _dot(first: Array, second: Array) -> float:
    """Return the sum of the products."""
    return float(first @ second)


def _mix(target: Array, kept: bool, source: Array, weight: float) -> None:
    """Add weight * source to `target`, which is cleared first unless it is `kept`."""
    if kept:
        target.add_(source, alpha=float(weight))
    else:
        namespace(target).mul(source, float(weight), out=target)


def _precondition(target: Array, source: Array, factor: Array, damping: float) -> None:
    """Set `target` to `source`, each row divided by `damping` plus the weight of that row of `factor`."""
    weights = namespace(factor).sum(factor * factor, axis=1, keepdims=True) + float(damping)
    target[:] = (source.reshape(factor.shape) / weights).ravel()


@overload(_dot, jit_options=_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _compiled_dot(*_: object) -> Callable[..., float]:
    def loop(first: Array, second: Array) -> float:
        total = 0.0
        for i in range(len(first)):
            total += first[i] * second[i]
        return total

    return loop


@overload(_mix, jit_options=_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _compiled_mix(*_: object) -> Callable[..., None]:
    def loop(target: Array, kept: bool, source: Array, weight: float) -> None:
        for i in range(len(target)):
            target[i] = weight * source[i] + (target[i] if kept else 0.0)

    return loop


@overload(_precondition, jit_options=_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _compiled_precondition(*_: object) -> Callable[..., None]:
    def loop(target: Array, source: Array, factor: Array, damping: float) -> None:
        rows, width = factor.shape
        for row in range(rows):
            inverse = 1 / (_dot(factor[row], factor[row]) + damping)
            written, read = target[row * width :], source[row * width :]
            for i in range(width):
                written[i] = inverse * read[i]

    return loop
