"""Losses: what a predicted probability costs, once the outcome is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals, as_reals
from ketlearn.core.errors import InputError
from ketlearn.core.jit import kernel
from ketlearn.state.online.settings import check_positive

# The kernels know a loss by its number. With GIVEN, the slopes arrive in place of the outcomes.
ABSOLUTE, SQUARE, LOG, GIVEN = range(4)

# Added to predictions and outcomes alike, it keeps the log loss finite and leaves its minimum unbiased.
_SMOOTHING = 0.01
_LARGEST = 1e50


@dataclass(frozen=True)
class Loss:
    """A loss that is convex in the prediction.

    Attributes:
        value: The loss, as a function of arrays of predictions and outcomes that works entry by entry.
        slope: Its derivative in the prediction, as such a function.
        lipschitz: The largest size of the slope, L. The theorems' steps need it.

    >>> quartic = Loss(lambda p, y: (p - y) ** 4, lambda p, y: 4 * (p - y) ** 3, lipschitz=4)
    """

    value: Callable[[Reals, Reals], Any]
    slope: Callable[[Reals, Reals], Any]
    lipschitz: float | None = None

    def __post_init__(self) -> None:
        if not (callable(self.value) and callable(self.slope)):
            raise InputError("A loss's value and slope must be functions of (predictions, outcomes).")
        if self.lipschitz is not None:
            check_positive(self.lipschitz, "The Lipschitz constant")

    def values(self, predictions: Reals, outcomes: Reals) -> Reals:
        """Evaluate the loss, and check the result.

        Args:
            predictions: Probabilities, of any shape.
            outcomes: Of the same shape.

        Returns:
            The loss at each, in that shape.

        Raises:
            InputError: If `value` does not give one finite number for each.
        """
        return _checked(self.value, predictions, outcomes, "value")

    def slopes(self, predictions: Reals, outcomes: Reals) -> Reals:
        """Evaluate the slope, and check the result.

        Args:
            predictions: Probabilities, of any shape.
            outcomes: Of the same shape.

        Returns:
            The slope at each, in that shape.

        Raises:
            InputError: If `slope` does not give one finite number for each.
        """
        return _checked(self.slope, predictions, outcomes, "slope")


def _checked(
    function: Callable[[Reals, Reals], Any], predictions: Reals, outcomes: Reals, what: str
) -> Reals:
    result = as_reals(function(predictions.flatten(), outcomes.flatten()), f"The loss's {what}")
    if result.size != predictions.size:
        raise InputError(
            f"The loss's {what} gave {result.size} numbers for {predictions.size} predictions. "
            "It must work entry by entry on arrays."
        )
    if np.abs(result).max(initial=0) > _LARGEST:
        raise InputError(f"The loss's {what} is past the limit of {_LARGEST:g}. Scale the loss down.")
    return result.reshape(predictions.shape).copy()


def _value(code: int, prediction: Reals, outcome: Reals) -> Any:
    if code == ABSOLUTE:
        return np.abs(prediction - outcome)
    if code == SQUARE:
        return (prediction - outcome) ** 2
    sides = (prediction, outcome), (1 - prediction, 1 - outcome)
    return sum((y + _SMOOTHING) * np.log((y + _SMOOTHING) / (p + _SMOOTHING)) for p, y in sides)


def _slope(code: int, prediction: Any, outcome: Any) -> Any:
    error = prediction - outcome
    if code == ABSOLUTE:
        # For an outcome of 0 or 1 the loss is linear, and keeps its slope when the prediction is exact.
        return np.sign(error + 1.0 * (outcome == 0) - 1.0 * (outcome == 1))
    if code == SQUARE:
        return 2 * error
    if code == LOG:
        return (1 + 2 * _SMOOTHING) * error / ((prediction + _SMOOTHING) * (1 - prediction + _SMOOTHING))
    return outcome


slope = kernel(_slope)


@dataclass(frozen=True, kw_only=True)
class _BuiltIn(Loss):
    name: str


CODES = {"absolute": ABSOLUTE, "square": SQUARE, "log": LOG}
# The log loss's worst slope is so far above its usual one that a step made for it would barely move.
LOSSES = {
    name: _BuiltIn(partial(_value, CODES[name]), partial(_slope, CODES[name]), lipschitz, name=name)
    for name, lipschitz in (("absolute", 1.0), ("square", 2.0), ("log", None))
}


def as_loss(loss: str | Loss) -> Loss:
    """Return the loss of a name, or a user's own as it is."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss.lower() in LOSSES:
        return LOSSES[loss.lower()]
    raise InputError(
        f"Unknown loss {loss!r}. Give {', '.join(map(repr, LOSSES))}, or your own as Loss(value, slope)."
    )


def name_of(loss: Loss) -> str | None:
    """Return the name of a built-in loss, and None for any other."""
    return loss.name if isinstance(loss, _BuiltIn) else None
