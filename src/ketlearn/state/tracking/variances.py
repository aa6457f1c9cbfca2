"""Beliefs for many qubits, where a covariance of 16^n entries is too much to keep."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.tracking.beliefs import Beliefs, normals
from ketlearn.state.tracking.design import Observations
from ketlearn.state.tracking.kalman import judge


@dataclass
class Variances(Beliefs):
    """Beliefs that keep only each coefficient's variance, for more qubits.

    Weights that follow the counts would bias a mean whose covariances are dropped. So each is a plain
    running average of its string's outcomes, and `gains` is what it would be if they had all been +1.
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

    def axes(self) -> tuple[Reals, Reals]:
        return self.variances(), np.empty((0, 0))

    def distance(self, apart: Reals, floor: float) -> float:
        return float(apart.dot(apart / (self.variances() + floor)))

    def doubt(self) -> float:
        return float(self.variances().sum())

    def blocks(self, places: Integers, power: int) -> Reals:
        return Beliefs.independent(self.covariances[0, places] ** power)

    def draw(self, count: int) -> Reals:
        return np.asarray(normals(count, self.means.shape[1]) * np.sqrt(self.covariances[0].clip(0)))

    def times(self, vectors: Reals) -> Reals:
        return np.asarray(vectors * self.covariances[0])

    def observe(self, data: Observations, noise: Reals) -> Reals:
        assert data.places is not None
        memory = self.means, self.covariances, self.gains
        inverse = np.asarray(np.linalg.inv(data.effects), float)
        return _observe(*memory, data.effects, inverse, data.cells, data.places)

    def diffuse(self, amounts: Reals, unitary: Reals, tangent: Reals) -> None:
        lost = -np.expm1(-2 * amounts)[:, None]
        moments = (self.means[:, 1:] ** 2 + self.covariances[:, 1:]).mean(1)
        goal = np.where(unitary, moments, 1 / (self.means.shape[1] ** 0.5 + 1))[:, None]
        self.means[:, 1:] *= np.exp(-amounts)[:, None]
        self.gains *= np.exp(-amounts)[:, None]
        self.covariances[:, 1:] += lost * (goal - self.covariances[:, 1:])

    def widen(self, model: int, variances: Reals) -> None:
        self.covariances[model] += variances

    def rescale(self, factors: Reals) -> None:
        self.covariances[0] *= factors**2

    def tangent(self) -> Reals:
        return np.empty(0)

    def merge(self, shares: Reals, other: Self) -> None:
        apart, share = other.means[0] - self.means, shares[:, None]
        self.means += share * apart
        self.gains += share * (other.gains[0] - self.gains)
        self.covariances += share * (other.covariances[0] - self.covariances + (1 - share) * apart**2)

    def add_moments(self, weights: Reals, mixture: Self) -> None:
        mixture.covariances += weights @ (self.covariances + (self.means - mixture.means) ** 2)
        mixture.gains += weights @ self.gains


@kernel
def _observe(
    means: Reals,
    variances: Reals,
    gains: Reals,
    effects: Reals,
    inverse: Reals,
    cells: Reals,
    places: Integers,
) -> Reals:
    """Score each basis as `kalman.observe` would, and then add it to the averages of its strings."""
    d, scores = len(effects), np.zeros(len(means))
    expected, seen, noise = np.empty(d), np.empty(d), np.empty(d)
    mean, spread, scaled, shared = np.empty(d), np.empty(d), np.empty((d, d)), np.empty((d, d))
    for basis in range(len(places)):
        shots = cells[basis * d, 1]
        for string in range(d):
            total = square = 0.0
            for k in range(d):
                total += inverse[string, k] * cells[basis * d + k, 0]
                square += inverse[string, k] * inverse[string, k]
            seen[string], noise[string] = total / shots, square / d / shots
        for model in range(len(means)):
            for string in range(d):
                place = places[basis, string]
                mean[string], spread[string] = means[model, place], variances[model, place]
                step = spread[string] / (spread[string] + noise[string])
                means[model, place] += step * (seen[string] - mean[string])
                gains[model, place] += step * (1 - gains[model, place])
                variances[model, place] = step * noise[string]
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
                score, variance = judge(count, shots, expected[k], shared[k, k], 0.0)
                scores[model] += score
                step, root = (count - expected[k]) / variance, 1 / np.sqrt(variance)
                for later in range(k + 1, d):
                    expected[later] += step * shared[later, k]
                    shared[later, k] *= root
    return scores
