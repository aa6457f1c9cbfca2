"""A figure with its error bar."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

Z_95 = 1.959964  # standard deviations to each end of a normal 95% interval


@dataclass(frozen=True)
class Estimate(float):
    """A value with its 95% interval. Both ends are NaN when the data had no shots to count.

    It is a number too: in arithmetic and in comparisons, it stands for its value.

    Attributes:
        value: The best guess.
        low: The lower end of the interval.
        high: The upper end.

    >>> 1 - Estimate(0.75, 0.7, 0.8), Estimate(0.75, 0.7, 0.8) > 0.5
    (0.25, True)
    """

    value: float
    low: float = math.nan
    high: float = math.nan

    def __new__(cls, value: float, *_: object, **__: object) -> Self:
        return super().__new__(cls, value)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __bool__(self) -> bool:
        """Even a value of zero is a result, so that `if report.fidelity:` asks only whether there is one.

        >>> bool(Estimate(0.0, 0.0, 0.01))
        True
        """
        return True

    def __format__(self, spec: str) -> str:
        """A format for numbers applies to the value.

        >>> f"{Estimate(0.95971, 0.9553, 0.9641):.1%}"
        '96.0%'
        """
        return format(self.value if spec[-1:] in tuple("eEfFgG%") else str(self), spec)

    def __str__(self) -> str:
        """Give the digits that the interval supports.

        >>> print(Estimate(0.95971, 0.9553, 0.9641))
        0.9597 [0.9553, 0.9641]
        """
        if math.isnan(self.low):
            return f"{self.value:.4f}"
        digits = min(max(2 - math.floor(math.log10(max(self.high - self.low, 1e-9)) + 0.5), 3), 8)
        return f"{self.value:z.{digits}f} [{self.low:z.{digits}f}, {self.high:z.{digits}f}]"

    def scaled(self, factor: float, offset: float = 0.0) -> "Estimate":
        """Return the estimate of factor * figure + offset.

        Args:
            factor: Of either sign.
            offset: What is added after it.

        Returns:
            The estimate, with its ends in order.

        >>> print(Estimate(0.96, 0.95, 0.98).scaled(-1, 1))
        0.0400 [0.0200, 0.0500]
        """
        ends = (self.low, self.high)[:: 1 if factor >= 0 else -1]
        return Estimate(*(factor * number + offset for number in (self.value, *ends)))

    def to_json(self) -> dict[str, float | None]:
        """Return the three numbers by name, with None for a missing end."""
        numbers = {"value": self.value, "low": self.low, "high": self.high}
        return {name: None if math.isnan(number) else number for name, number in numbers.items()}


def figures_json(figures: Mapping[str, Estimate]) -> dict[str, Any]:
    """Return each value under its name, and under "intervals" the ends of those that have them."""
    intervals = {name: [e.low, e.high] for name, e in figures.items() if not math.isnan(e.low)}
    return {name: e.value for name, e in figures.items()} | {"intervals": intervals}
