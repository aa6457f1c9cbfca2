"""Draw the shots of many bases."""

import math

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.devices import Array, beside, fetch, on_host
from ketlearn.core.extras import require
from ketlearn.core.jit import kernel

_LEAST_OUTCOMES = 2**16  # that repay a kernel
_MOST_SHOTS = 8  # for each outcome. With more, one binomial an outcome is quicker than one draw a shot
_CHUNK = 2**16  # shots


def draw_shots(shots: Integers, weights: Array, rng: np.random.Generator) -> Array:
    """Return counts[basis, outcome] for the `shots` of each basis, in proportion to weights on any device."""
    if math.prod(weights.shape) < _LEAST_OUTCOMES or shots.max() > _MOST_SHOTS * weights.shape[1]:
        host = fetch(weights)
        return beside(rng.multinomial(shots, host / host.sum(axis=1, keepdims=True)).astype(float), weights)
    if not on_host(weights):
        return _draw_on_device(shots, weights, rng)
    counts = np.zeros(weights.shape)
    ends, guide = np.empty(weights.shape[1]), np.zeros(2 * weights.shape[1] + 1, np.int64)
    length = _CHUNK // max(int(shots.max()), weights.shape[1]) + 1
    for first in range(0, len(shots), length):
        part = slice(first, first + length)
        _invert(weights[part], shots[part], rng.random(shots[part].sum()), ends, guide, counts[part])
    return counts


def _draw_on_device(shots: Integers, weights: Array, rng: np.random.Generator) -> Array:
    """Draw the most shots for every basis, and count those that it was given."""
    torch, most = require("torch"), int(shots.max())
    generator = torch.Generator(weights.device).manual_seed(int(rng.integers(2**63)))
    outcomes = torch.multinomial(weights + 1e-300, most, replacement=True, generator=generator)
    counted = beside(np.arange(most), weights) < beside(shots, weights)[:, None]
    return torch.zeros_like(weights).scatter_add_(1, outcomes, counted.to(weights.dtype))


@kernel
def _invert(
    weights: Reals, shots: Integers, uniforms: Reals, ends: Reals, guide: Integers, counts: Reals
) -> None:
    """Count the outcome of each uniform number.

    Outcomes divide a line of even cells, up to their `ends`. `guide` holds the first outcome in each cell.
    """
    cells, last, drawn = len(guide) - 1, len(ends) - 1, 0
    for basis in range(len(shots)):
        chances, row, total, end, passed = weights[basis], counts[basis], 0.0, 0.0, 0
        for outcome in range(last + 1):
            total += chances[outcome]
        for cell in range(cells + 1):
            guide[cell] = 0
        for outcome in range(last):
            end += chances[outcome] * (cells / total)
            ends[outcome] = end
            guide[np.uint64(min(int(end) + 1, cells))] += 1
        ends[last] = np.inf
        for cell in range(cells):
            passed += guide[cell]
            guide[cell] = passed
        some = uniforms[drawn : drawn + shots[basis]]
        for shot in range(len(some)):
            place = some[shot] * cells
            found = np.uint64(guide[np.uint64(int(place))])
            # Two steps without a branch are nearly always enough.
            found += np.uint64(ends[found] <= place)
            found += np.uint64(ends[found] <= place)
            while ends[found] <= place:
                found += np.uint64(1)
            row[found] += 1
        drawn += len(some)
