"""One step of L-BFGS (Liu and Nocedal 1989) on the rows of a factor, from gradients alone.

The loss is taken as a parabola along the last move, and the step starts from its least point, with the
gradient interpolated there. That is an exact line search at no cost, so near the maximum these are the steps
of conjugate gradients. Each row is scaled by its own curvature.

`advance` runs compiled on the host, and as it stands on a device, where it waits for the device once. Only
the small functions after it touch a vector.
"""

import math
from collections.abc import Callable

from numba.extending import overload

from ketlearn.core.devices import Array, fetch, namespace
from ketlearn.core.jit import kernel

_SLOTS = 7  # one more than the pairs of a move and a change of gradient that are remembered
# Rows of the memory, after the moves and the changes.
GRADIENT, _SCRATCH, ROWS = 2 * _SLOTS, 2 * _SLOTS + 1, 2 * _SLOTS + 2
# The places of the numbers that stay beside the memory. Each of the last two starts one number a slot.
SCALE, TYPICAL, SLACK, _BEFORE, _AFTER, _RESIDUAL, _REJECTED, _CURVATURES = range(8)
_WEIGHTS = _CURVATURES + _SLOTS
NUMBERS = _WEIGHTS + _SLOTS  # and then one for each row
_OVERSHOT, _FARTHEST = 9.0, 2.5  # in slopes at the start, and in moves: how far a parabola is trusted
# The likelihood's curvature is 1 or more on average. A larger scale would feed on the damping that it sets.
_FLATTEST = 1.0
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def last_move(memory: Array, pairs: int) -> Array:
    """Return the move from the point whose gradient the memory holds."""
    return memory[pairs % _SLOTS]


def advance(
    rows: Array, point: Array, fresh: Array, slack: Array, memory: Array, held: Array, pairs: int
) -> tuple[float, int]:
    """Move `point`, which is `rows` flattened, given its gradient `fresh` and numbers with the norm of I - R.

    Returns the size of that gradient, or infinity if the last move overshot, and the new count of `pairs`.
    """
    slot, gradient, scaled = pairs % _SLOTS, memory[GRADIENT], memory[_SCRATCH]
    move, change, inverses = memory[slot], memory[_SLOTS + slot], held[NUMBERS:]
    add, put = pairs >= 0, pairs < 0  # Numba would compile a loop again for each literal True and False
    # A row's curvature is its weight times the likelihood's, plus the size of I - R.
    held[SLACK] = (_dot(slack, slack) * (2 / rows.shape[1])) ** 0.5
    _weigh(inverses, rows, 2 * held[TYPICAL] * held[SLACK] + 1e-18)
    _scale(scaled, fresh, inverses)
    held[_RESIDUAL], held[_AFTER] = _dot(scaled, fresh), _dot(fresh, move)
    known = _read(held)
    scale, typical, before, after = known[SCALE], known[TYPICAL], known[_BEFORE], known[_AFTER]
    overshot = before < 0 and not after <= -_OVERSHOT * before
    if overshot and abs(after - known[_REJECTED]) < 0.1 * after:
        # A tenth of the move has the same slope, so it was all uphill: the interpolated gradient was wrong.
        before, pairs = 0.0, 0
    elif overshot:
        _mix(point, add, move, -0.9)
        _mix(move, put, move, 0.1)
        held[_BEFORE], held[_REJECTED] = 0.1 * before, 0.1 * after
        return math.inf, pairs

    _mix(change, put, fresh, 1.0)
    _mix(change, add, gradient, -1.0)
    if before < 0 and after - before > -1e-3 * before:
        further = min(before / (before - after), _FARTHEST) - 1
        _mix(point, add, move, further)
        _mix(fresh, add, change, further)
        _scale(scaled, change, inverses)
        held[_CURVATURES + slot], held[SCALE] = after - before, (after - before) / _dot(scaled, change)
        pairs += 1
    elif before < 0:  # the loss is not convex here
        held[SCALE], pairs = 2 * scale, 0
    held[TYPICAL] = min(typical * (scale / typical) ** 0.1, _FLATTEST)
    _mix(gradient, put, fresh, 1.0)

    oldest = pairs - _SLOTS + 1 if pairs >= _SLOTS else 0
    for pair in range(pairs - 1, oldest - 1, -1):
        slot = pair % _SLOTS
        held[_WEIGHTS + slot] = -_dot(memory[slot], fresh) / held[_CURVATURES + slot]
        _mix(fresh, add, memory[_SLOTS + slot], held[_WEIGHTS + slot])
    _scale(scaled, fresh, inverses)
    move = memory[pairs % _SLOTS]
    _mix(move, put, scaled, -held[SCALE])
    for pair in range(oldest, pairs):
        slot = pair % _SLOTS
        back = _dot(memory[_SLOTS + slot], move) / held[_CURVATURES + slot]
        _mix(move, add, memory[slot], held[_WEIGHTS + slot] - back)
    _mix(point, add, move, 1.0)
    held[_BEFORE], held[_REJECTED] = _dot(gradient, move), 0.0
    return math.sqrt(known[_RESIDUAL] / len(rows)), pairs


compiled_advance = kernel(advance)


def _read(held: Array) -> Array:
    """Return the numbers on the host."""
    return fetch(held).tolist()


def _dot(first: Array, second: Array) -> Array:
    """Return the sum of the products, which stays on the device."""
    return first @ second


def _mix(target: Array, kept: bool, source: Array, weight: Array) -> None:
    """Add weight * source to `target`, which is cleared first unless it is `kept`."""
    if not kept:
        namespace(target).mul(source, weight, out=target)
    elif isinstance(weight, float):
        target.add_(source, alpha=weight)
    else:
        target.addcmul_(source, weight)


def _weigh(inverses: Array, factor: Array, damping: Array) -> None:
    """Set `inverses` to 1 / (`damping` + the weight of each row)."""
    namespace(factor).reciprocal((factor * factor).sum(1) + damping, out=inverses)


def _scale(target: Array, source: Array, weights: Array) -> None:
    """Set `target` to `source`, with each row times its weight."""
    namespace(target).mul(source.view(len(weights), -1), weights[:, None], out=target.view(len(weights), -1))


@overload(_read, strict=False, inline="always")  # type: ignore[untyped-decorator]
def _compiled_read(held: Array) -> Callable[..., Array]:
    return lambda held: held


@overload(_dot, jit_options=_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _compiled_dot(*_: object) -> Callable[..., float]:
    def loop(first: Array, second: Array) -> float:
        total = first.dtype.type(0)
        for i in range(len(first)):
            total += first[i] * second[i]
        return float(total)

    return loop


@overload(_mix, jit_options=_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _compiled_mix(*_: object) -> Callable[..., None]:
    def loop(target: Array, kept: bool, source: Array, weight: float) -> None:
        zero, weight = target.dtype.type(0), target.dtype.type(weight)
        for i in range(len(target)):
            target[i] = weight * source[i] + (target[i] if kept else zero)

    return loop


@overload(_weigh, jit_options=_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _compiled_weigh(*_: object) -> Callable[..., None]:
    def loop(inverses: Array, factor: Array, damping: float) -> None:
        for row in range(len(factor)):
            inverses[row] = 1 / (_dot(factor[row], factor[row]) + damping)

    return loop


@overload(_scale, jit_options=_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _compiled_scale(*_: object) -> Callable[..., None]:
    def loop(target: Array, source: Array, weights: Array) -> None:
        width = len(target) // len(weights)
        for row in range(len(weights)):
            written, read, weight = (
                target[row * width :],
                source[row * width :],
                target.dtype.type(weights[row]),
            )
            for i in range(width):
                written[i] = weight * read[i]

    return loop
