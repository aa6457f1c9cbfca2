"""The `lag` of a gate, whose settings overlap.

One input in one basis shows only sums of coefficients, so a miss cannot be given to each string by itself.
The misses are fitted by weighted least squares instead. For a count y_k with the forecast μ_k ± σ_k, let
h_k = exposure_k e_k and w_k = 1 / (μ_k + σ_k² + 1/2). Each memory discounts

    S = Σ w_k h_k (y_k - μ_k),    G = Σ w_k h_k h_kᵀ

In place of Σ o_P M_P / W_P, an observable o then has u · S, of variance κ uᵀ G u, where

    u = (G + 0.03 f / diag C)⁻¹ o

f is the memory's fraction of the bank's, and κ the mean of the discounts that its counts have had.
"""

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import Observations


class Overlaps:
    """S and G for each memory.

    Args:
        ridges: 0.03 f for each.
        size: D.
    """

    def __init__(self, ridges: Reals, size: int) -> None:
        self._ridges, self._ridge = ridges, np.ones(size)
        self._scores, self._grams = np.zeros((len(ridges), size)), np.zeros((len(ridges), size, size))
        self._totals = np.zeros((2, len(ridges)))  # of the weights, discounted once and twice
        self._factors: list[Reals] = []  # Cholesky's, until the next counts

    def parts(self) -> dict[str, Reals]:
        """Return the arrays that are the whole state, by their saved names. They are not copies."""
        parts = {"scores": self._scores, "grams": self._grams, "totals": self._totals, "ridge": self._ridge}
        return {f"lag.{name}": array for name, array in parts.items()}

    def add(
        self, data: Observations, misses: Reals, usable: Reals, beliefs: tuple[Beliefs, Beliefs], kept: Reals
    ) -> None:
        """Note the misses of the `usable` counts, given the mixture before and after them. Then discount."""
        (before, after), size = beliefs, len(self._ridge)
        counts, exposures, _ = data.cells.T
        doubts = np.vecdot(data.effects @ before.blocks(data.places, 1), data.effects).ravel()
        weights = usable * exposures / ((counts - misses).clip(0) + exposures**2 * doubts.clip(0) + 0.5)
        blocks = data.effects.mT * (weights * exposures).reshape(len(data.places), 1, -1) @ data.effects
        entries = data.places[:, :, None] * size + data.places[:, None]
        self._scores += data.adjoint(weights * misses, size)
        self._grams += np.bincount(entries.ravel(), blocks.ravel(), size * size).reshape(size, size)
        self._totals += weights.dot(exposures)
        self._scores *= kept[:, None]
        self._grams *= kept[:, None, None]
        self._totals *= [kept, kept * kept]
        self._ridge[:], self._factors = 1 / (np.abs(after.variances()) + 1e-30), []

    def along(self, observable: Reals) -> tuple[Reals, Reals]:
        """Return u · S and its variance, for each memory."""
        from scipy.linalg import cho_solve

        if not self._factors:
            ridges = self._ridges[:, None] * self._ridge + 1e-12 * self._grams.diagonal(0, 1, 2)
            self._factors = list(np.linalg.cholesky(self._grams + Beliefs.independent(ridges)))
        weights = np.array(
            [cho_solve((lower.T, False), observable, check_finite=False) for lower in self._factors]
        )
        noises = np.vecdot(np.vecdot(self._grams, weights[:, None]), weights)
        return np.vecdot(weights, self._scores), noises.clip(0) * self._totals[1] / (self._totals[0] + 1e-300)
