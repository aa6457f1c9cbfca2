"""The gradient of Pauli bases through the walk, in real arithmetic, and at first in single precision.

A Hermitian matrix H is held as the real matrix M = Re H + Im H. With b = (1 + i) a for each row a,

    M(X) = Σ_a Re(a b†),    H a = (M b - i Mᵀ b) / 2.
"""

import math
from collections.abc import Callable

import numpy as np

from ketlearn.core import threads
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.packs import Floats
from ketlearn.state.measurements.gradients import OfBases
from ketlearn.state.measurements.walk import Walk

_LEAST_DIMENSION, _MOST_COUNTS = 64, 1e10  # for single precision
_COMPARED = 5e-5  # the residual at which rounding is measured
_MARGIN = 3.0  # times that rounding: the least residual that is left to single precision
_MOST_TABLES = 4  # that are filled at once, each by a thread
_PATIENCE = 40  # steps in which the residual must fall by a third


class Walked(OfBases):
    """Goes over to double precision once the residual nears the rounding of single, or stops falling."""

    def __init__(self, walk: Walk, counts: Reals) -> None:
        self._walk, self._counts, self._total = walk, counts, float(counts.sum())
        self._single = counts.shape[1] >= _LEAST_DIMENSION and self._total <= _MOST_COUNTS
        self.dtype = np.complex64 if self._single else np.complex128
        self._maps: dict[bool, Callable[[Floats], Floats]] = {}
        self._rounding: float | None = None
        self._least, self._idle = math.inf, 0

    def __call__(self, factor: Complexes) -> tuple[Complexes, Reals]:
        real, pair = (np.float32, np.complex64) if self._single else (np.float64, np.complex128)
        if self._single not in self._maps:
            self._maps[self._single] = self._walk.excess(self._counts.astype(real, copy=False))
        columns: Complexes = factor.T.astype(pair, order="C")
        turned = (columns * (1 + 1j)).view(real)
        excess = self._maps[self._single](threads.product(columns.view(real), turned.T))
        pull = threads.product(excess.T, turned).view(pair)
        pull *= -1j
        pull += threads.product(excess, turned).view(pair)
        gradient = pull.T.astype(self.dtype, order="C")
        gradient *= -0.5 / self._total
        return gradient, np.array([math.sqrt(np.vdot(excess, excess)) / self._total])

    def chances(self, vectors: Complexes, weights: Reals, places: Integers) -> Reals:
        real, pair = (np.float32, np.complex64) if self._single else (np.float64, np.complex128)
        columns, table = vectors.astype(pair), np.empty((len(weights), len(places)))

        def fill(share: slice) -> None:
            expand = self._walk.expander(self._counts.shape, real)
            for row, own in zip(table[share], weights[share].astype(real), strict=True):
                used = columns.compress(own != 0, axis=1)
                mixed = (used * own[own != 0]).view(real) @ (used * (1 + 1j)).view(real).T
                row[:] = expand(mixed).take(places)

        threads.each(fill, threads.shares(len(weights), min(threads.available(), _MOST_TABLES)))
        return table

    def follow(self, residual: float, factor: Complexes) -> None:
        if not self._single:
            return
        self._least, self._idle = (
            (residual, 0) if 1.5 * residual < self._least else (self._least, self._idle + 1)
        )
        if self._rounding is None and residual < _COMPARED:
            rough, self._single = self(factor)[0], False
            errors, weights = rough - self(factor)[0], np.vecdot(factor, factor).real
            self._rounding = math.sqrt(
                np.mean(np.vecdot(errors, errors).real / (weights + 1e-3 * weights.mean()))
            )
        self._single = self._idle < _PATIENCE and residual > _MARGIN * (self._rounding or 0)
