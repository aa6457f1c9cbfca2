"""Count samples on a grid, and split them at random."""

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.loader.grid import Grid
from ketlearn.loader.samples import Samples

_TIE = 1e-9  # in cells: how near to halfway between two points counts as halfway
_PIECE = 2**14  # rows placed at a time


def tally(
    grid: Grid, rows: Reals, weights: Reals | None = None, *, clip: bool = False
) -> tuple[Reals, float]:
    """Return the weight nearest to each point, and that of the rows beyond the grid's edges.

    Those are left out or, with `clip`, go to the ends. A value halfway between two points is shared between
    them, or else whole numbers on a grid of even ones would all move the same way.
    """
    mass, weights = np.zeros((1 << grid.qubits) + 1), np.zeros(0) if weights is None else weights
    edges = [np.zeros(0) if axis.even else axis.edges for axis in grid.axes]
    places = np.empty((len(grid.axes), _PIECE))  # in cells, from the first edge
    for start in range(0, len(rows), _PIECE):
        piece = rows[start : start + _PIECE]
        for axis, ends, column, found in zip(grid.axes, edges, piece.T, places[:, : len(piece)], strict=True):
            if axis.even:
                _among_even(column, axis.low, axis.step, found)
            else:
                _among_edges(column, ends, found)
        _add(places, len(piece), weights[start : start + _PIECE], np.array(grid.shape), clip, mass)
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
def _among_even(values: Reals, low: float, step: float, places: Reals) -> None:
    for row in range(len(values)):
        places[row] = (values[row] - low) / step + 0.5


@kernel
def _among_edges(values: Reals, edges: Reals, places: Reals) -> None:
    """Bisect 2^n cells, a level at a time for all the values, so that none waits for its last lookup."""
    cells, half = np.zeros(len(values), np.uint64), np.uint64(len(edges) // 2)
    while half:
        for row in range(len(values)):
            cells[row] += half * np.uint64(values[row] >= edges[cells[row] + half])
        half >>= np.uint64(1)
    for row, cell in enumerate(cells):
        places[row] = cell + (values[row] - edges[cell]) / (edges[cell + np.uint64(1)] - edges[cell])


@kernel
def _add(places: Reals, rows: int, weights: Reals, sizes: Integers, clip: bool, mass: Reals) -> None:
    for row in range(rows):
        down, up, beyond = 0, 0, False  # the outcomes with ties rounded each way
        for column in range(len(sizes)):
            size, place = sizes[column], places[column, row]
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
