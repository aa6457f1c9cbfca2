"""Count samples on a grid, and split them at random."""

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.loader.grid import Grid
from ketlearn.loader.samples import Samples

_TIE = 1e-9  # in cells: how near to halfway between two points counts as halfway


def tally(
    grid: Grid, rows: Reals, weights: Reals | None = None, *, clip: bool = False
) -> tuple[Reals, float]:
    """Return the weight nearest to each point, and that of the rows beyond the grid's edges.

    Those are left out or, with `clip`, go to the ends. A value halfway between two points is shared between
    them, or else whole numbers on a grid of even ones would all move the same way.
    """
    lows, steps = np.array([(a.low, a.step) if a.even else (0.5, 1) for a in grid.axes], float).T.copy()
    if not all(axis.even for axis in grid.axes):
        places = [
            column if a.even else np.interp(column, a.edges, np.arange(size + 1), left=-1, right=size + 1)
            for a, size, column in zip(grid.axes, grid.shape, rows.T, strict=True)
        ]
        rows = np.column_stack(places)
    mass, weights = np.zeros((1 << grid.qubits) + 1), np.zeros(0) if weights is None else weights
    _add(np.ascontiguousarray(rows).ravel(), weights, lows, steps, np.array(grid.shape), clip, mass)
    return mass[:-1], float(mass[-1])


def split(
    grid: Grid, samples: Samples, mass: Reals, share: float, rng: np.random.Generator, *, clip: bool = False
) -> tuple[Reals, Reals, int, float]:
    """Hold out a share of the rows that have this `mass` on the grid.

    Return the mass that is kept, the mass held out, its rows, and the rows of equal weight that it is worth.
    """
    if (weights := samples.shares) is None:
        counts = mass.astype(np.int64)
        rows = int(share * counts.sum())
        held = rng.multivariate_hypergeometric(counts, rows).astype(float)
        return mass - held, held, rows, rows
    used, chosen = np.flatnonzero(weights), np.zeros(len(weights))
    chosen[rng.choice(used, int(share * len(used)), replace=False, shuffle=False)] = 1
    parts = weights * (1 - chosen), weights * chosen, chosen, weights**2 * chosen
    kept, held, ones, squares = (tally(grid, samples.values, part, clip=clip)[0] for part in parts)
    return kept, held, int(ones.sum()), held.sum() ** 2 / (squares.sum() or 1)


@kernel
def _add(
    values: Reals, weights: Reals, lows: Reals, steps: Reals, sizes: Integers, clip: bool, mass: Reals
) -> None:
    columns = len(sizes)
    for row in range(len(values) // columns):
        down, up, beyond = 0, 0, False  # the outcomes with ties rounded each way
        for column in range(columns):
            size = sizes[column]
            place = (values[row * columns + column] - lows[column]) / steps[column] + 0.5
            beyond |= not 0 <= place < size
            place = min(max(place, 0.5), size - 0.5)
            down, up = down * size + int(place - _TIE), up * size + int(place + _TIE)
        weight = weights[row] if len(weights) else 1.0
        if beyond:
            mass[-1] += weight
            if not clip:
                continue
        if up != down:
            weight /= 2
            mass[up] += weight
        mass[down] += weight
