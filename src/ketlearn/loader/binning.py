"""Count samples on a grid, and split them at random."""

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.loader.grid import Grid
from ketlearn.loader.samples import Samples

_TIES = np.array([[-1e-9], [1e-9]])  # in cells: how near to halfway between two points counts as halfway
_PIECE = 2**14  # rows placed at a time


def tally(
    grid: Grid, rows: Reals, weights: Reals | None = None, *, clip: bool = False
) -> tuple[Reals, float]:
    """Return the weight nearest to each point, and that of the rows beyond the grid's edges.

    Those are left out or, with `clip`, go to the ends. A value halfway between two points is shared between
    them, or else whole numbers on a grid of even ones would all move the same way.
    """
    mass, beyond, edges = np.zeros(1 << grid.qubits), 0.0, [axis.edges for axis in grid.axes]
    for start in range(0, len(rows), _PIECE):
        piece = rows[start : start + _PIECE]
        weight = np.ones(len(piece)) if weights is None else weights[start : start + _PIECE]
        inside, outcomes = np.ones(len(piece), bool), np.zeros((2, len(piece)), int)  # ties go down, and up
        for axis, ends, column, size in zip(grid.axes, edges, piece.T, grid.shape, strict=True):
            if axis.even:
                place = (column - axis.low) / axis.step + 0.5  # in cells, from the first edge
            else:
                place = np.interp(column, ends, np.arange(size + 1), left=-1)
            inside &= (place >= 0) & (place < size)
            outcomes = outcomes * size + (place.clip(0.5, size - 0.5) + _TIES).astype(int)
        beyond += float(weight @ ~inside)
        for cells in outcomes:
            np.add.at(mass, cells, (weight if clip else weight * inside) / 2)
    return mass, float(beyond)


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
