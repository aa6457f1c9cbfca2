"""The values that a circuit's outcomes stand for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.circuit import check_circuit_qubits
from ketlearn.core.errors import InputError

_PICTURE_QUBITS = 6


@dataclass(frozen=True)
class Axis:
    """A column's 2^qubits ascending points. A value belongs to the nearest.

    With a `scale`, asinh((x − centre) / scale) is evenly spaced: the points are dense within `scale` of the
    centre, and spread out geometrically beyond.

    Attributes:
        name: The column's name.
        qubits: The qubits that hold it.
        low: The first point.
        high: The last point.
        centre: Where uneven points are densest.
        scale: The width of the dense part, or None for even points.
        whole: Whether uneven points are rounded to whole numbers.

    >>> Axis("claims", 3, 0, 100, centre=0, scale=2, whole=True).points.tolist()
    [0.0, 1.0, 3.0, 7.0, 14.0, 27.0, 52.0, 100.0]
    """

    name: str
    qubits: int
    low: float
    high: float
    centre: float = 0.0
    scale: float | None = None
    whole: bool = False

    def __post_init__(self) -> None:
        check_circuit_qubits(self.qubits)
        if not 0 < (self.high - self.low) / self._last < np.inf:
            raise InputError(
                f"The bounds of {self.name} are {self.low:g} and {self.high:g}. "
                "Give two finite numbers, the lower first."
            )
        if self.scale is not None and not (0 < self.scale < np.inf and self.low <= self.centre <= self.high):
            raise InputError(f"Give {self.name} a scale above 0, and a centre between its bounds.")

    @property
    def even(self) -> bool:
        """Whether the points are evenly spaced, so that a value is linear in its outcome."""
        return self.scale is None

    @property
    def step(self) -> float:
        """The distance between evenly spaced points."""
        if not self.even:
            raise InputError(
                f"The points of {self.name} are unevenly spaced, to suit its tails, so it has no step. "
                'Use its `points`, or fit with spacing="even".'
            )
        return (self.high - self.low) / self._last

    @property
    def points(self) -> Reals:
        """The points, in order."""
        if self.scale is None:
            return np.linspace(self.low, self.high, self._last + 1)
        points = self.centre + self.scale * np.sinh(np.linspace(*self._warped_ends, self._last + 1))
        points[[0, -1]] = self.low, self.high
        return points.round() if self.whole else points

    @property
    def edges(self) -> Reals:
        """The ends of the points' cells: halfway between them, and as far beyond the first and the last."""
        points = self.points
        halves = np.diff(points) / 2
        return np.concatenate([[self.low - halves[0]], points[:-1] + halves, [self.high + halves[-1]]])

    def warped(self, values: ArrayLike) -> Reals:
        """Return values on the scale in which the points are evenly spaced.

        Args:
            values: x, of any shape.

        Returns:
            asinh((x − centre) / scale), or x itself on an even axis.
        """
        values = np.asarray(values, float)
        return values if self.scale is None else np.arcsinh((values - self.centre) / self.scale)

    def formula(self) -> str:
        """Return the value of point k."""
        if self.scale is None:
            return f"{self.low:.12g} + {self.step:.12g} k"
        first, last = self._warped_ends
        inner = f"{first:.12g} + {(last - first) / self._last:.12g} k"
        value = f"{self.centre:.12g} + {self.scale:.12g} sinh({inner})"
        return f"round({value})" if self.whole else value

    @property
    def _last(self) -> int:
        return (1 << self.qubits) - 1

    @property
    def _warped_ends(self) -> tuple[float, float]:
        first, last = self.warped([self.low, self.high])
        return first, last


@dataclass(frozen=True)
class Grid:
    """The values that a circuit's outcomes stand for.

    Attributes:
        axes: One for each column. The first takes the most significant bits of an outcome.

    >>> Grid((Axis("x", 1, 0, 1), Axis("y", 1, 5, 6))).points.tolist()
    [[0.0, 5.0], [0.0, 6.0], [1.0, 5.0], [1.0, 6.0]]
    """

    axes: tuple[Axis, ...]

    def __post_init__(self) -> None:
        check_circuit_qubits(self.qubits)

    @classmethod
    def of_indices(cls, *qubits: int) -> "Grid":
        """Return a grid whose points are 0, 1, 2, and so on.

        Args:
            *qubits: The qubits of each column.

        Returns:
            The grid, with columns named x, or x1, x2, and so on.
        """
        names = default_names(len(qubits))
        return cls(tuple(Axis(name, n, 0.0, 2.0**n - 1) for name, n in zip(names, qubits, strict=True)))

    @property
    def qubits(self) -> int:
        """The qubits of all columns."""
        return sum(axis.qubits for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that gives a vector of probabilities one axis a column."""
        return tuple(1 << axis.qubits for axis in self.axes)

    @property
    def registers(self) -> list[range]:
        """The qubits of each column, the least significant first."""
        tops = self.qubits - np.cumsum([0, *(axis.qubits for axis in self.axes)])
        return [range(tops[k + 1], tops[k]) for k in range(len(self.axes))]

    @cached_property
    def points(self) -> Reals:
        """The value of each outcome: shape (2^n,) for one column, and (2^n, columns) for more."""
        points = self._values(np.arange(1 << self.qubits))
        points.flags.writeable = False
        return points

    def values(self, outcomes: Integers) -> Reals:
        """Return the values that outcomes stand for.

        Args:
            outcomes: Whole numbers below 2^n, of shape (shots,).

        Returns:
            Shape (shots,) for one column, and (shots, columns) for more.
        """
        return self.points.take(outcomes, axis=0) if self.qubits <= 16 else self._values(outcomes)

    def _values(self, outcomes: Integers) -> Reals:
        places = np.unravel_index(outcomes, self.shape)
        columns = [axis.points[place] for axis, place in zip(self.axes, places, strict=True)]
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=-1)

    def marginal(self, probabilities: Reals, *columns: int) -> Reals:
        """Sum probabilities over all but some columns.

        Args:
            probabilities: One for each outcome, of shape (2^n,).
            *columns: The places of the columns to keep.

        Returns:
            Their joint probabilities, with an axis for each, in the grid's order.
        """
        others = tuple(k for k in range(len(self.axes)) if k not in columns)
        table = probabilities.reshape(self.shape)
        return np.asarray(table.sum(others)) if others else table

    @property
    def picture(self) -> "Grid":
        """The first two columns over the same ranges, with as many points as a plot can show."""
        return Grid(tuple(replace(axis, qubits=_PICTURE_QUBITS, whole=False) for axis in self.axes[:2]))

    def layout(self) -> list[str]:
        """Say, for each column, which qubits hold it and what they stand for."""
        return [
            f"{axis.name} = {axis.formula()}, with k on "
            + (f"qubits {bits[0]} (least significant) to {bits[-1]}" if len(bits) > 1 else f"qubit {bits[0]}")
            for axis, bits in zip(self.axes, self.registers, strict=True)
        ]


def default_names(columns: int) -> list[str]:
    """Return names for columns that have none."""
    return ["x"] if columns == 1 else [f"x{k + 1}" for k in range(columns)]
