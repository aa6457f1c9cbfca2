"""Stacks of Gaussian beliefs about a state's Pauli coefficients, one for each model of how it moves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers, Reals
from ketlearn.state.tracking import kalman
from ketlearn.state.tracking.design import Observations
from ketlearn.state.tracking.lapack import eigh, solve


@cache
def commutator_signs(size: int) -> Reals:
    """Return S, for which -i[P_b, P_c] / 2 = S[a, b] P_a with a = b xor c."""
    d = round(size**0.5)
    a, b = np.indices((size, size))
    ys = np.bitwise_count(np.arange(size) // d & np.arange(size) % d).astype(int)
    # P = i^(z·x) X^x Z^z, so P_b P_c = i^power P_a. An even power means that they commute.
    power = ys[b] + ys[a ^ b] - ys[a] + 2 * np.bitwise_count(b // d & (a ^ b) % d)
    return np.asarray(np.array([0.0, 1, 0, -1])[power % 4])


def normals(count: int, size: int) -> Reals:
    """Return normal numbers: the same ones on every call."""
    return np.random.default_rng(0).standard_normal((count, size))


@dataclass
class Beliefs:
    """Beliefs with full covariances."""

    means: Reals
    covariances: Reals

    @classmethod
    def prior(cls, qubits: int) -> Self:
        """Return one belief that the state is any state."""
        mean = np.eye(1, 4**qubits)
        return cls(mean, cls.independent((1 - mean) / (2**qubits + 1)))

    @staticmethod
    def independent(variances: Reals) -> Reals:
        """Return the covariances of coefficients that have these variances and no more."""
        return np.asarray(variances[:, None] * np.eye(variances.shape[1]))

    def repeat(self, times: int) -> Self:
        """Return a copy, with each belief several times."""
        return type(self)(*[array.repeat(times, 0) for array in vars(self).values()])

    def variances(self) -> Reals:
        """Return the first belief's variances."""
        return self.covariances[0].diagonal()  # type: ignore[no-any-return]

    def possible(self) -> bool:
        """Return whether every covariance is positive, with ample room for rounding."""
        room = 1e-3 * np.abs(self.covariances).max() + 1e-9
        try:
            np.linalg.cholesky(self.covariances + room * np.eye(self.means.shape[1]))
        except np.linalg.LinAlgError:
            return False
        return True

    def doubt(self) -> float:
        """Return the trace of the first belief's covariance."""
        return math.fsum(self.variances().tolist())

    def known(self) -> Reals:
        """Return the share of each coefficient's mean that comes from the counts, and not from the prior."""
        return np.asarray(1 - self.variances() * (self.means.shape[1] ** 0.5 + 1))

    def unmeasured(self) -> NDArray[np.bool_]:
        """Return whether the counts say next to nothing of each coefficient."""
        return self.known() < 0.1

    def unbiased(self, observable: Reals, *, moving: float = 0.0) -> tuple[float, float]:
        """Return the mean and variance of a sum of measured coefficients, with the prior taken out.

        The prior shrank the mean by the share of its own variance that is left. But a turn moves many
        coefficients together, which adds variance along their sum and shrinks little. So as far as the state
        is `moving`, from 0 to 1, the variance of each coefficient by itself is the guide.
        """
        variance, squares = max(float(self.times(observable).dot(observable)), 0), observable * observable
        size = max(float(squares.sum()), 1e-300)
        known = max(1 - variance / size * (len(observable) ** 0.5 + 1), 0.1)
        kept = known + moving * max(float(squares.dot(self.known())) / size - known, 0)
        return float(observable.dot(self.means[0])) / kept, variance / known

    def axes(self) -> tuple[Reals, Reals]:
        """Return the first belief's variances along its principal axes, and those as rows."""
        values, vectors = eigh(self.covariances[0])
        return np.asarray(values, float), np.ascontiguousarray(vectors.T)

    def distance(self, apart: Reals, floor: float) -> float:
        """Return an error's squared length in standard deviations, with `floor` added to each variance."""
        covariance = self.covariances[0].copy()
        covariance.ravel()[:: len(apart) + 1] += floor
        return abs(float(solve(covariance, apart).dot(apart)))

    def blocks(self, places: Integers, power: int) -> Reals:
        """Return, for each row of places, that block of a power of the first belief's covariance."""
        return np.linalg.matrix_power(self.covariances[0], power)[places[:, :, None], places[:, None]]

    def draw(self, count: int) -> Reals:
        """Return errors that the first belief finds typical: the same ones on every call."""
        values, axes = self.axes()
        return np.asarray(normals(count, len(values)) @ axes.T * np.sqrt(values.clip(0)) @ axes)

    def times(self, vectors: Reals) -> Reals:
        """Return rows of vectors times the first belief's covariance."""
        return np.asarray(vectors.dot(self.covariances[0]))

    def observe(self, data: Observations, noise: Reals) -> Reals:
        """Learn from counts, and return the scores of `kalman.observe`."""
        return kalman.observe(self.means, self.covariances, noise, data.effects, data.cells)

    def diffuse(self, amounts: Reals, unitary: Reals, tangent: Reals) -> None:
        """Let the states wander."""
        kalman.diffuse(self.means, self.covariances, amounts, unitary, tangent)

    def tangent(self) -> Reals:
        """Return the covariance, of unit trace, of a small random turn of the first belief's state."""
        turns = kalman.commutators(self.means[0], commutator_signs(self.means.shape[1]))
        return np.asarray(turns.dot(turns.T) / (np.vdot(turns, turns) + 1e-300))

    def merge(self, shares: Reals, other: Self) -> None:
        """Mix a share of another's first belief into each."""
        kalman.merge(self.means, self.covariances, shares, other.means[0], other.covariances[0])

    def around(self, mean: Reals) -> Self:
        """Return one belief with this mean and no doubt, for `add_moments` to fill."""
        return type(self)(mean[None], np.zeros((1,) + mean.shape * (self.covariances.ndim - 1)))

    def add_moments(self, weights: Reals, mixture: Self) -> None:
        """Add the weighted second moments of these beliefs to those of a mixture."""
        kalman.collapse(self.means, self.covariances, weights, mixture.means[0], mixture.covariances[0])

    def assign(self, model: int, other: Self, source: int = 0) -> None:
        """Make one belief the same as one of another stack, or of this one."""
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[model] = theirs[source]

    def widen(self, model: int, variances: Reals) -> None:
        """Let one belief's coefficients jump independently, by these variances at unit intensity."""
        self.covariances[model].ravel()[:: len(variances) + 1] += variances * self.means[model, 0] ** 2

    def narrow(self, most: Reals) -> None:
        """Hold the first belief's variances to these at most, and keep its correlations."""
        self.rescale(np.sqrt(np.minimum(np.abs(most / (self.variances() + 1e-300)), 1)))

    def rescale(self, factors: Reals) -> None:
        """Multiply the first belief's standard deviations by these factors."""
        self.covariances[0] *= np.outer(factors, factors)

    def step_intensity(self, model: int) -> None:
        """Let one belief's intensity, which scales all coefficients, step by about half."""
        self.covariances[model] += self.means[model, :, None] / 4 * self.means[model]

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
        return type(self)(mean, jacobian @ self.covariances @ jacobian.T)


def mixed(parts: Sequence[tuple[Beliefs, Reals]]) -> Beliefs:
    """Return the one Gaussian that has the moments of a mixture of stacks, each with its beliefs' weights.

    It is of the same size as the first stack: a Hamiltonian in another is left out.
    """
    (first, weights), *others = parts
    mean = weights.dot(first.means)
    for stack, weights in others:
        mean += weights.dot(stack.means)[: len(mean)]
    mixture = first.around(mean)
    for stack, weights in parts:
        stack.add_moments(weights, mixture)
    return mixture
