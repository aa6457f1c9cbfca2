"""Beliefs for 5 and 6 qubits, where a covariance of 16ⁿ entries is too much to keep."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.tracking.beliefs import Beliefs, Motion, normals
from ketlearn.state.tracking.design import Observations
from ketlearn.state.tracking.kalman import predictive


@dataclass
class Variances(Beliefs):
    """Beliefs that keep only each coefficient's variance, so that `covariances` is of shape (models, D).

    Weights that follow the counts would bias a mean whose covariances are dropped. So each mean is a plain
    running average of its string's outcomes. If a basis gives the average z, with the variance r that it
    would have in the maximally mixed state:

        K = C / (C + r),    m ← m + K (z - m),    C ← K r,    g ← g + K (1 - g)

    The gain g is what the mean would be if every outcome had been +1, so that m / g is unbiased.
    """

    gains: Reals = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        if not self.gains.size:
            self.gains = np.zeros_like(self.means)

    @staticmethod
    def independent(variances: Reals) -> Reals:
        return variances

    def variances(self) -> Reals:
        return np.asarray(self.covariances[0])

    def possible(self) -> bool:
        return bool(self.covariances.min() > -1e-9)

    def known(self) -> Reals:
        return np.concatenate([[1.0], self.gains[0, 1:]])

    def unmeasured(self) -> NDArray[np.bool_]:
        return np.asarray(self.known() < 0.5 / (self.means.shape[1] ** 0.5 + 2))  # half of one shot's

    def unbiased(self, observable: Reals, *, moving: float = 0.0) -> tuple[float, float]:
        weights = observable / self.known().clip(1e-9)
        # A walk wears all coefficients down together, so that their averages lag as one. It costs the
        # variance twice what it costs the gain, which tells how far. The rate is known to a factor of two.
        lags = (1 - super().known() / self.known().clip(1e-9)).clip(0, 1)
        lag = 2 * float(weights * lags @ self.means[0])
        return float(weights @ self.means[0]), self.noise(observable) + lag**2

    def noise(self, observable: Reals) -> float:
        """Return the variance of `unbiased`, without that lag."""
        return float(self.times(observable / self.known().clip(1e-9)) @ observable)

    def averages(self) -> "Variances":
        """Return the first belief with the prior taken out of every coefficient."""
        known = self.known().clip(1e-9)
        return Variances(self.means[:1] / known, self.covariances[:1] / known)

    def distance(self, apart: Reals, floor: float) -> float:
        return float(apart.dot(apart / (self.variances() + floor)))

    def blocks(self, places: Integers, power: int) -> Reals:
        return Beliefs.independent(self.covariances[0, places] ** power)

    def draw(self, count: int) -> Reals:
        return np.asarray(normals(count, self.means.shape[1]) * np.sqrt(self.covariances[0].clip(0)))

    def times(self, vectors: Reals) -> Reals:
        return np.asarray(vectors * self.covariances[0])

    def observe(self, data: Observations, noise: Reals, models: Integers | None = None) -> Reals:
        memory, scores = (self.means, self.covariances, self.gains), np.zeros(len(self.means))
        models = np.arange(len(scores)) if models is None else models
        _observe(*memory, models, data.effects[0], data.places, data.cells, *_averages(data), scores)
        return scores

    def update(self, data: Observations, noise: Reals) -> None:
        averages, variances = _averages(data)
        places, size = data.places.ravel(), self.means.shape[1]
        information = np.bincount(places, 1 / variances.ravel(), size)
        self.covariances /= 1 + self.covariances * information
        sums = np.bincount(places, (averages / variances).ravel(), size)
        self.means += self.covariances * (sums - information * self.means)
        self.gains += self.covariances * information * (1 - self.gains)

    def predict(self, plan: Motion, source: Self, tangent: Reals, prior: Reals) -> None:
        """As `kalman.predict`, but a unitary walk spreads its noise evenly over the coefficients."""
        apart, share = source.means[0] - self.means, plan.shares[:, None]
        self.means += share * apart
        self.gains += share * (source.gains[0] - self.gains)
        self.covariances += share * (source.covariances[0] - self.covariances + (1 - share) * apart**2)
        kept, lost = np.exp(-plan.amounts)[:, None], -np.expm1(-2 * plan.amounts)[:, None]
        moments = (self.means[:, 1:] ** 2 + self.covariances[:, 1:]).mean(1)
        self.means[:, 1:] *= kept
        self.gains *= kept
        goal = np.where(plan.unitary, moments, prior[-1])[:, None]
        self.covariances[:, 1:] += lost * (goal - self.covariances[:, 1:])

    def widen(self, model: int, variances: Reals) -> None:
        self.covariances[model] += variances

    def rescale(self, factors: Reals) -> None:
        self.covariances[0] *= factors**2

    def moments(self, weights: Reals, mean: Reals) -> Self:
        variances = weights @ (self.covariances + (self.means - mean) ** 2)
        return type(self)(mean[None], variances[None], (weights @ self.gains)[None])


def _averages(data: Observations) -> tuple[Reals, Reals]:
    """Return z and r for each string of each basis, both of shape (bases, d)."""
    inverse = _inverse(data.effects.tobytes())
    counts, shots, _ = data.cells.T.reshape(3, -1, len(inverse))
    return counts.dot(inverse.T) / shots, np.square(inverse).mean(axis=1) / shots


@lru_cache(4)
def _inverse(square: bytes) -> Reals:
    entries = np.frombuffer(square)
    return np.asarray(np.linalg.inv(entries.reshape(math.isqrt(len(entries)), -1)))


@kernel
def _observe(
    means: Reals,
    variances: Reals,
    gains: Reals,
    models: Integers,
    effects: Reals,
    places: Integers,
    cells: Reals,
    seen: Reals,
    noise: Reals,
    scores: Reals,
) -> None:
    """Score each basis as `kalman.observe` would, and then add it to the averages of its strings."""
    d = len(effects)
    expected, mean, spread = np.empty(d), np.empty(d), np.empty(d)
    scaled, shared = np.empty((d, d)), np.empty((d, d))
    for basis in range(len(places)):
        shots = cells[basis * d, 1]
        for model in models:
            for string in range(d):
                place = places[basis, string]
                mean[string], spread[string] = means[model, place], variances[model, place]
                step = spread[string] / (spread[string] + noise[basis, string])
                means[model, place] += step * (seen[basis, string] - mean[string])
                gains[model, place] += step * (1 - gains[model, place])
                variances[model, place] = step * noise[basis, string]
            for k in range(d):
                total = 0.0
                for string in range(d):
                    total += effects[k, string] * mean[string]
                    scaled[k, string] = effects[k, string] * spread[string] * shots * shots
                expected[k] = total * shots
            # The covariance of the counts is factorised row by row, each given those before it.
            np.dot(scaled, effects.T, shared)
            for k in range(d):
                count = cells[basis * d + k, 0]
                for later in range(k, d):
                    total = 0.0
                    for earlier in range(k):
                        total += shared[k, earlier] * shared[later, earlier]
                    shared[later, k] -= total
                score, variance = predictive(count, shots, expected[k], shared[k, k], 0.0)
                scores[model] += score
                step, root = (count - expected[k]) / variance, 1 / np.sqrt(variance)
                for later in range(k + 1, d):
                    expected[later] += step * shared[later, k]
                    shared[later, k] *= root
