"""The range of a curved figure when the counts do not determine the state.

A figure that is blind to all that was not measured keeps its narrow interval. Any other spans its values over
the likelihood region, which is convex. Each end is searched by the method of Frank and Wolfe (1956): go to
the state of the region that is farthest along the gradient, and keep the best state on the way there. That
can miss a far corner, but the region allows for every direction at once, and is much wider than one figure
needs.
"""

import numpy as np

from ketlearn.core.arrays import Complexes
from ketlearn.core.density import to_matrix
from ketlearn.state.estimators.bounds import Region
from ketlearn.state.estimators.curved import Curved
from ketlearn.state.estimators.span import Span

_STEPS = 3  # of the search from each start
_SHARES = np.linspace(0, 1, 9)[:, None, None]  # of the way to the farthest state
_WHITE = 0.2  # the share of white noise in the states that a figure is tried at, so that they can be moved
_BLIND = 1e-6  # the most that a blind figure moves, beside its differences between those states


def is_determined(figure: Curved, span: Span, rho: Complexes) -> bool:
    """Return whether a figure stays the same when states are moved in a direction that no count sees."""
    if span.complete or span.hidden[0, 0]:
        return span.complete
    rng, size = np.random.default_rng(0), len(rho)
    kets = np.linalg.qr(rng.normal(size=(size, 2, 2)) @ [1, 1j])[0].T
    states = (1 - _WHITE) * np.array([rho, *map(to_matrix, kets)]) + _WHITE / size * np.eye(size)
    direction = span.hidden_direction(rng)
    moved = states + direction * _WHITE / size / np.linalg.norm(direction, 2)
    before, after = figure.values(np.concatenate([states, moved])).reshape(2, -1)
    return bool(np.abs(after - before).max() < _BLIND * np.ptp(before))


def farthest(figure: Curved, region: Region, span: Span, start: Complexes, sign: int) -> float:
    """Return about the most (for a `sign` of 1) or the least (-1) that a figure is over the region.

    The search runs from the state `start`. That often lies where the gradient has no hidden part, by
    symmetry, so a second search sets out in a hidden direction at random.
    """
    best = sign * figure.value(start)
    for rho in (start, region.extreme(span.hidden_direction(np.random.default_rng(0)))):
        for _ in range(_STEPS):
            path = rho + _SHARES * (region.extreme(sign * figure.gradient(rho)) - rho)
            values = sign * figure.values(path)
            rho, best = path[values.argmax()], max(best, values.max())
            if values.max() - values[0] <= 0.01 * np.ptp(values):
                break
    return float(sign * best)
