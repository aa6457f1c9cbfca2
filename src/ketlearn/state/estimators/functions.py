"""A function that is known only on the states, and only by its values: one that a user wrote.

The unbiased matrix x may have negative eigenvalues, and the figure of the nearest state P would be biased. So
the function is continued beyond the states by reflection through P:

    f(x) = f(P) + (f(P) - f(P - ε (x - P))) / ε,    with ε = 1 unless the counts are very few.

That is exact for a linear function. The function itself sees only density matrices of full rank.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from ketlearn.core import progress
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import unpacked
from ketlearn.core.errors import InputError
from ketlearn.state.estimators.curved import Curved
from ketlearn.state.estimators.intervals import Interval

_LEAST = 1e-12  # eigenvalue, so that a logarithm or a root stays finite through rounding
_STEP = 1e-5  # of a finite difference: far above the rounding of a root, and below the noise of 10⁸ shots


class Function(Curved):
    """The continuation of a `function` of a density matrix, whose values lie within `limits`."""

    reflected = True

    def __init__(self, function: Callable[[Complexes], Any], limits: Interval | None = None) -> None:
        self._function = function
        if limits is not None:
            if (
                np.shape(limits) != (2,)
                or not all(isinstance(end, Real) for end in limits)
                or not limits[0] < limits[1]
            ):
                raise InputError(f"limits is {limits!r}. Give the least and the most, such as (0, 1).")
            self.limits = float(limits[0]), float(limits[1])

    def values(self, matrices: Complexes) -> Reals:
        levels, vectors = np.linalg.eigh(matrices)
        # P keeps a share of each positive eigenvalue, so that its reflection is positive too. The other part
        # is that of the nearest state.
        kept = np.minimum(0.5, 0.9 / levels.clip(0).sum(axis=1, keepdims=True))
        floor, step = kept * levels.clip(0), kept / (1 - kept)
        totals = np.cumsum((levels - floor)[:, ::-1], axis=1) - 1 + floor.sum(axis=1, keepdims=True)
        shift = (totals / np.arange(1, levels.shape[1] + 1)).max(axis=1, keepdims=True)
        near = np.maximum(levels - shift, floor)
        found, beyond = self._on(near, vectors), levels[:, 0] < 0
        inner = self._on((near - step * (levels - near))[beyond], vectors[beyond])
        found[beyond] += (found[beyond] - inner) / step[beyond, 0]
        return found

    def gradient(self, matrix: Complexes) -> Complexes:
        size, here, slopes = len(matrix), self.values(matrix[None])[0], []
        for row in progress.steps(range(size)):
            # These matrices are orthonormal. Each is made traceless, which leaves the trace at 1.
            units = np.array(
                [unpacked(unit.reshape(size, size)) for unit in np.eye(size, size**2, row * size)]
            )
            units[row] -= np.eye(size) / size
            slopes.append(self.values(matrix + _STEP * units) - here)
        return np.asarray(unpacked(np.array(slopes) / _STEP))

    def _on(self, levels: Reals, vectors: Complexes) -> Reals:
        """Return the function of the states with these eigenvalues, none of which is left at zero."""
        lifted = levels.clip(_LEAST)
        states = vectors * (lifted / lifted.sum(axis=1, keepdims=True))[:, None] @ vectors.conj().mT
        return np.array([self._at(rho) for rho in (states + states.conj().mT) / 2])

    def _at(self, rho: Complexes) -> float:
        returned = self._function(rho)
        try:
            number = complex(np.asarray(returned).item())
        except (TypeError, ValueError):
            number = complex(math.nan)
        if not (math.isfinite(number.real) and abs(number.imag) <= 1e-5 * max(abs(number.real), 1)):
            raise InputError(
                f"The function returned {returned!r:.80}. It must return one finite real number for every "
                "density matrix: take its .real, .imag or abs."
            )
        return number.real
