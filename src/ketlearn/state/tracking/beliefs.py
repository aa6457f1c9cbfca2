"""Stacks of Gaussian beliefs about a state's Pauli coefficients, one for each model of how it moves."""

from dataclasses import dataclass, field
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers, Reals
from ketlearn.state.tracking import kalman
from ketlearn.state.tracking.design import Data


@cache
def commutator_signs(size: int) -> Reals:
    """Return S, for which -i[P_b, P_c] / 2 = S[a, b] P_a with a = b xor c."""
    d = round(size**0.5)
    a, b = np.indices((size, size))
    ys = np.bitwise_count(np.arange(size) // d & np.arange(size) % d).astype(int)
    # P = i^(z·x) X^x Z^z, so P_b P_c = i^power P_a. An even power means that they commute.
    power = ys[b] + ys[a ^ b] - ys[a] + 2 * np.bitwise_count(b // d & (a ^ b) % d)
    return np.asarray(np.array([0.0, 1, 0, -1])[power % 4])


def _normals(count: int, size: int) -> Reals:
    return np.random.default_rng(0).standard_normal((count, size))


@dataclass
class Beliefs:
    """Beliefs with full covariances. `scatter` is the relative variance of counts beyond Poisson's."""

    means: Reals
    covariances: Reals
    scatter: Reals

    @classmethod
    def prior(cls, qubits: int) -> Self:
        """Return one belief that the state is any state."""
        mean = np.eye(1, 4**qubits)
        return cls(mean, cls._independent((1 - mean) / (2**qubits + 1)), np.zeros(1))

    @staticmethod
    def _independent(variances: Reals) -> Reals:
        return np.asarray(variances[:, None] * np.eye(variances.shape[1]))

    def repeat(self, times: int) -> Self:
        """Return a copy, with each belief several times."""
        return type(self)(*(array.repeat(times, 0) for array in vars(self).values()))

    def variances(self) -> Reals:
        """Return the first belief's variances."""
        return np.asarray(self.covariances[0].diagonal())

    def doubt(self) -> float:
        """Return their sum."""
        return float(self.variances().sum())

    def known(self) -> Reals:
        """Return the share of each coefficient's mean that comes from the counts, and not from the prior."""
        return np.asarray(1 - self.variances() * (self.means.shape[1] ** 0.5 + 1))

    def unmeasured(self) -> NDArray[np.bool_]:
        """Return whether the counts say next to nothing of each coefficient."""
        return self.known() < 0.1

    def unbiased(self, observable: Reals) -> tuple[float, float]:
        """Return the mean and variance of a sum of measured coefficients, with the prior taken out."""
        variance = max(float(self.times(observable) @ observable), 0)
        prior = max(float(observable @ observable), 1e-300) / (len(observable) ** 0.5 + 1)
        known = max(1 - variance / prior, 0.1)
        return float(observable @ self.means[0]) / known, variance / known

    def axes(self) -> tuple[Reals, Reals]:
        """Return the first belief's variances along its principal axes, and those as rows."""
        values, vectors = np.linalg.eigh(self.covariances[0])
        return np.asarray(values, float), np.ascontiguousarray(vectors.T)

    def blocks(self, places: Integers, power: int) -> Reals:
        """Return, for each row of places, that block of a power of the first belief's covariance."""
        return np.linalg.matrix_power(self.covariances[0], power)[places[:, :, None], places[:, None]]

    def draw(self, count: int) -> Reals:
        """Return errors that the first belief finds typical: the same ones on every call."""
        values, axes = self.axes()
        return np.asarray(_normals(count, len(values)) @ axes.T * np.sqrt(values.clip(0)) @ axes)

    def times(self, vectors: Reals) -> Reals:
        """Return rows of vectors times the first belief's covariance."""
        return np.asarray(vectors @ self.covariances[0])

    def observe(self, data: Data) -> Reals:
        """Learn from counts, and return the scores of `kalman.observe`."""
        return kalman.observe(self.means, self.covariances, self.scatter, data.effects, data.cells)

    def diffuse(self, amounts: Reals, unitary: Reals, tangent: Reals) -> None:
        """Let the states wander."""
        kalman.diffuse(self.means, self.covariances, amounts, unitary, tangent)

    def tangent(self) -> Reals:
        """Return the covariance, of unit trace, of a small random turn of the first belief's state."""
        turns = kalman.commutators(self.means[0], commutator_signs(self.means.shape[1]))
        return np.asarray(turns @ turns.T / max(float(np.vdot(turns, turns)), 1e-300))

    def merge(self, shares: Reals, other: Self) -> None:
        """Mix a share of another's first belief into each."""
        kalman.merge(self.means, self.covariances, shares, other.means[0], other.covariances[0])
        self.scatter += shares * (other.scatter[0] - self.scatter)

    def around(self, mean: Reals) -> Self:
        """Return one belief with this mean and no doubt, for `add_moments` to fill."""
        return type(self)(mean[None], np.zeros((1, *(len(mean),) * (self.covariances.ndim - 1))), np.zeros(1))

    def add_moments(self, weights: Reals, mixture: Self) -> None:
        """Add the weighted second moments of these beliefs to those of a mixture."""
        kalman.collapse(self.means, self.covariances, weights, mixture.means[0], mixture.covariances[0])
        mixture.scatter += weights @ self.scatter

    def vary_intensity(self, variances: Reals) -> None:
        """Let the intensity, which scales all coefficients, change by these relative variances."""
        size = 4 ** (self.means.shape[1].bit_length() - 1 >> 1)
        states = self.means[:, :size]
        self.covariances[:, :size, :size] += (variances[:, None] * states)[:, None] * states[:, :, None]

    def forget(self, model: int) -> None:
        """Make one belief know nothing of the state, and only the rough size of the intensity."""
        intensity = max(self.means[model, 0], 1)
        prior = self.prior(self.means.shape[1].bit_length() >> 1)
        self.means[model] = intensity * prior.means[0]
        self.covariances[model] = 2 * intensity**2 * prior.covariances[0]
        self.covariances[model, 0, 0] = intensity**2

    def normalised(self) -> Self:
        """Return the first belief with its intensity divided out."""
        intensity = max(self.means[0, 0], abs(self.covariances[0, 0, 0]) ** 0.5, 1e-100)
        mean = (self.means / intensity).clip(-2, 2)
        mean[0, 0] = 1
        jacobian = (np.eye(mean.size) - mean.T * np.eye(1, mean.size)) / intensity
        return type(self)(mean, jacobian @ self.covariances @ jacobian.T, self.scatter)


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
    def _independent(variances: Reals) -> Reals:
        return variances

    def variances(self) -> Reals:
        return np.asarray(self.covariances[0])

    def known(self) -> Reals:
        return np.concatenate([[1.0], self.gains[0, 1:]])

    def unmeasured(self) -> NDArray[np.bool_]:
        return np.asarray(self.known() < 0.5 / (self.means.shape[1] ** 0.5 + 2))  # half of one shot's

    def unbiased(self, observable: Reals) -> tuple[float, float]:
        weights = observable / self.known().clip(1e-9)
        # A walk wears all coefficients down together, so that their averages lag as one. It costs the
        # variance twice what it costs the gain, which tells how far. The rate is known to a factor of two.
        lags = (1 - super().known() / self.known().clip(1e-9)).clip(0, 1)
        lag = 2 * float(weights * lags @ self.means[0])
        return float(weights @ self.means[0]), float(self.times(weights) @ observable) + lag**2

    def averages(self) -> "Variances":
        """Return the first belief with the prior taken out of every coefficient."""
        known = self.known().clip(1e-9)
        return Variances(self.means[:1] / known, self.covariances[:1] / known, self.scatter[:1])

    def axes(self) -> tuple[Reals, Reals]:
        return self.variances(), np.empty((0, 0))

    def blocks(self, places: Integers, power: int) -> Reals:
        return Beliefs._independent(self.covariances[0, places] ** power)

    def draw(self, count: int) -> Reals:
        return np.asarray(_normals(count, self.means.shape[1]) * np.sqrt(self.covariances[0].clip(0)))

    def times(self, vectors: Reals) -> Reals:
        return np.asarray(vectors * self.covariances[0])

    def observe(self, data: Data) -> Reals:
        scores, d = np.zeros((2, len(self.means))), len(data.effects)
        assert data.places is not None
        inverse = np.linalg.inv(data.effects)
        for places, cells in zip(data.places, data.cells.reshape(-1, d, 3), strict=True):
            means, variances = self.means.take(places, 1), self.covariances.take(places, 1)
            covariances = Beliefs._independent(variances)
            scores += kalman.observe(means.copy(), covariances, self.scatter, data.effects, cells)
            shots = cells[0, 1]
            noise = np.square(inverse).mean(axis=1) / shots
            steps = variances / (variances + noise)
            self.means[:, places] += steps * (inverse @ cells[:, 0] / shots - means)
            self.gains[:, places] += steps * (1 - self.gains[:, places])
            self.covariances[:, places] = steps * noise
        return scores

    def diffuse(self, amounts: Reals, unitary: Reals, tangent: Reals) -> None:
        lost = -np.expm1(-2 * amounts)[:, None]
        moments = (self.means[:, 1:] ** 2 + self.covariances[:, 1:]).mean(1)
        goal = np.where(unitary, moments, 1 / (self.means.shape[1] ** 0.5 + 1))[:, None]
        self.means[:, 1:] *= np.exp(-amounts)[:, None]
        self.gains *= np.exp(-amounts)[:, None]
        self.covariances[:, 1:] += lost * (goal - self.covariances[:, 1:])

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
