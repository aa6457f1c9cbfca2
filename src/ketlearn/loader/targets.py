"""From samples or a distribution to a grid and the probabilities on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Reals, as_reals, describe_first
from ketlearn.core.circuit import check_circuit_qubits
from ketlearn.core.errors import InputError
from ketlearn.loader.axes import aligned, choose_axis, even_qubits, lattice_unit
from ketlearn.loader.binning import tally
from ketlearn.loader.figures import Figures, Marginal
from ketlearn.loader.grid import Axis, Grid, default_names
from ketlearn.loader.laws import Law, joint_mass
from ketlearn.loader.moments import tilted, worst_miss
from ketlearn.loader.samples import Samples

Qubits: TypeAlias = int | Sequence[int] | None


@dataclass(frozen=True)
class Binning:
    """What the user asks of a grid."""

    qubits: Qubits = None
    bounds: ArrayLike | None = None
    spacing: str = "auto"
    tails: str | None = None

    def __post_init__(self) -> None:
        if self.spacing not in ("auto", "even"):
            raise InputError(f"There is no spacing {self.spacing!r}. Choose auto or even.")
        if self.tails not in (None, "clip", "drop"):
            raise InputError(f"The tails cannot be {self.tails!r}. Choose clip or drop.")
        if self.tails == "drop" and self.bounds is None:
            raise InputError("Give the bounds beyond which the tails are to be dropped.")

    @property
    def clip(self) -> bool:
        """Whether what lies beyond the grid goes to its ends."""
        return self.bounds is None or self.tails == "clip"

    def axis(self, name: str, column: Marginal, unit: float, qubits: int, *, alone: bool) -> Axis:
        """Return the points for a column without bounds. `alone`, it may take more qubits to be even."""
        even, exact = self.spacing == "even", self.qubits is not None
        qubits = even_qubits(column, unit, qubits) if even and alone and not exact else qubits
        return choose_axis(name, column, unit, qubits, exact=exact, even=even)


@dataclass(frozen=True, eq=False)
class Target:
    """The `probabilities` that a circuit should have, from the `mass` in each cell of a grid."""

    grid: Grid
    mass: Reals
    probabilities: Reals
    raw: Figures | None = None
    outside: float = 0.0
    clipped: float = 0.0

    @classmethod
    def of(cls, grid: Grid, mass: Reals, beyond: float, raw: Figures, asked: Binning) -> "Target":
        """Take the mass in each cell, and that `beyond` the grid. Without bounds, tilt it to `raw`."""
        total = float(mass.sum())
        p = tilted(mass / total, grid, raw) if asked.bounds is None else mass / total
        if asked.clip:
            return cls(grid, mass, p, raw, clipped=beyond / total)
        return cls(grid, mass, p, raw, outside=beyond / (beyond + total))


def from_samples(samples: Samples, raw: Figures, asked: Binning) -> Target:
    """Return the target for samples, whose figures are `raw`."""
    counts = _each(asked.qubits, len(samples.names))
    limits = _limits(asked.bounds, len(counts))
    columns = samples.values.T if samples.weights is None else samples.values[samples.weights > 0].T
    axes, free = [], []
    for k, (name, column, count) in enumerate(zip(samples.names, columns, counts, strict=True)):
        if limits is None:
            unit = lattice_unit(column, raw.marginals[k], count, exact=asked.qubits is not None)
            axes.append(asked.axis(name, raw.marginals[k], unit, count, alone=len(counts) == 1))
            free.append(not unit)
            continue
        axes.append(Axis(name, count, *limits[k]))
        if not ((column >= limits[k][0]) & (column <= limits[k][1])).any():
            raise InputError(
                f"The bounds {limits[k][0]:g} and {limits[k][1]:g} exclude every value of {name}, which runs "
                f"from {column.min():g} to {column.max():g}. Widen them, or leave them out."
            )

    def counted(grid: Grid) -> Target:
        mass, beyond = tally(grid, samples.values, samples.shares, clip=asked.clip)
        if not mass.any():
            raise InputError("The bounds exclude every row. Widen them, or leave them out.")
        return Target.of(grid, mass, beyond, raw, asked)

    def worst(target: Target) -> float:
        return worst_miss(target.probabilities, target.grid, raw)

    target = counted(Grid(tuple(axes)))
    if len(axes) == 1:
        return target
    if limits is None and worst(target) > 1:
        target = min(
            [target, *map(counted, aligned(axes, raw, free, even=asked.spacing == "even"))], key=worst
        )
    picture = target.grid.picture
    joint, rest = tally(picture, samples.values[:, :2], samples.shares)
    return replace(target, raw=replace(raw, joint=joint.reshape(picture.shape) / (joint.sum() + rest)))


def from_distribution(distribution: Any, asked: Binning) -> Target:
    """Return the target for a table of probabilities or a SciPy distribution."""
    if not (hasattr(distribution, "cdf") or hasattr(distribution, "pdf")):
        grid, p = _from_table(distribution, asked.qubits, asked.bounds)
        return Target(grid, p, p)
    try:
        grid, mass, beyond, raw = (_from_cdf if hasattr(distribution, "support") else _from_pdf)(
            distribution, asked
        )
    except TypeError as error:
        raise InputError(f"Give the distribution its parameters, as in lognorm(0.5): {error}.") from None
    if beyond >= 1 or not mass.sum() > 0:
        raise InputError("The bounds exclude all of the distribution. Widen them, or leave them out.")
    return Target.of(grid, mass, beyond, raw, asked)


def _from_table(values: ArrayLike, qubits: Qubits, bounds: ArrayLike | None) -> tuple[Grid, Reals]:
    table = as_reals(values, "The probabilities")
    if (table < 0).any():
        raise InputError(f"The probabilities must not be negative, but {describe_first(table, table < 0)}.")
    if not table.ndim or not table.any():
        raise InputError("The probabilities must be an array with at least one entry above zero.")
    if table.ndim == 1 and np.ndim(qubits) == 1:  # type: ignore[arg-type]
        shape = [1 << count for count in _each(qubits, np.size(qubits))]  # type: ignore[arg-type]
        if np.prod(shape) != table.size:
            raise InputError(f"Qubits {qubits} need {np.prod(shape)} probabilities, not {table.size}.")
        table = table.reshape(shape)
    counts = [max((size - 1).bit_length(), 1) for size in table.shape]
    if qubits is not None and not np.array_equal(qubits, sum(counts)) and _each(qubits, table.ndim) != counts:
        raise InputError(f"Probabilities of shape {table.shape} take {sum(counts)} qubits, not {qubits}.")
    limits = _limits(bounds, table.ndim) or [(0.0, max(size - 1.0, 1.0)) for size in table.shape]
    # The bounds are the values of the first and last entries given, and the padding goes on from there.
    axes = [
        Axis(name, n, low, high + (high - low) / max(size - 1, 1) * ((1 << n) - max(size, 2)))
        for name, n, size, (low, high) in zip(
            default_names(table.ndim), counts, table.shape, limits, strict=True
        )
    ]
    grid = Grid(tuple(axes))
    padded = np.pad(
        table / table.max(), [(0, n - size) for n, size in zip(grid.shape, table.shape, strict=True)]
    )
    return grid, padded.ravel() / padded.sum()


def _from_cdf(distribution: Any, asked: Binning) -> tuple[Grid, Reals, float, Figures]:
    (count,), limits = _each(asked.qubits, 1), _limits(asked.bounds, 1)
    law = Law(distribution, 1 << count)
    axis = (
        Axis("x", count, *limits[0]) if limits else asked.axis("x", law.column, law.unit, count, alone=True)
    )
    return Grid((axis,)), *law.between(axis.edges, clip=asked.clip), Figures((law.column,), np.ones((1, 1)))


def _from_pdf(distribution: Any, asked: Binning) -> tuple[Grid, Reals, float, Figures]:
    columns = getattr(distribution, "dim", None) or getattr(distribution, "d", 1)
    counts, limits = _each(asked.qubits, columns), _limits(asked.bounds, columns)
    if limits is None:
        raise InputError("Give bounds for this distribution: a pair (low, high), or one for each column.")
    if asked.clip:
        raise InputError(
            "The tails of a joint density cannot be clipped. Fit its samples, or widen the bounds."
        )
    names = default_names(columns)
    grid = Grid(tuple(Axis(names[k], counts[k], *limits[k]) for k in range(columns)))
    mass, raw = joint_mass(distribution, grid)
    return grid, mass, max(1 - float(mass.sum()), 0.0), raw


def _each(qubits: Qubits, columns: int) -> list[int]:
    """Return the qubits of each column."""
    if qubits is None:
        qubits = 6 if columns == 1 else min(max(12 // columns, 1), 4)
    counts: list[Any] = list(qubits) if isinstance(qubits, tuple | list | np.ndarray) else [qubits] * columns
    if len(counts) != columns:
        raise InputError(
            f"The data has {columns} columns, but qubits has {len(counts)} numbers. Give one each."
        )
    checked = [check_circuit_qubits(count) for count in counts]
    check_circuit_qubits(sum(checked))
    return checked


def _limits(bounds: ArrayLike | None, columns: int) -> list[tuple[float, float]] | None:
    if bounds is None:
        return None
    pairs = as_reals(bounds, "The bounds")
    if pairs.shape not in ((2,), (1, 2), (columns, 2)):
        raise InputError(f"The bounds must be a pair (low, high), or one for each of {columns} columns.")
    return [(low, high) for low, high in np.broadcast_to(pairs, (columns, 2)).tolist()]
