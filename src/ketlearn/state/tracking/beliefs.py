"""Stacks of Gaussian beliefs about a state's Pauli coefficients, one for each model of how it moves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers, Reals
from ketlearn.state.tracking import kalman
from ketlearn.state.tracking.design import Observations
from ketlearn.state.tracking.lapack import eigh, fortran_arguments, solve

STEADY = np.zeros((1, 2))  # the noise of a source that has none, for one belief
_LEAST_KNOWN = 0.1  # a coefficient that owes less than this share to the counts is taken as unmeasured


class Motion(NamedTuple):
    """How each belief of a stack moves in one step: the arguments of that name in `kalman.predict`."""

    shares: Reals
    amounts: Reals
    unitary: Reals


def normals(count: int, size: int) -> Reals:
    """Return normal numbers: the same ones on every call."""
    return np.random.default_rng(0).standard_normal((count, size))


@dataclass
class Beliefs:
    """Gaussians with full covariances. A method that names no model is about the first.

    Attributes:
        means: Of shape (models, D).
        covariances: Of shape (models, D, D).
    """

    means: Reals
    covariances: Reals

    @classmethod
    def unknown(cls, prior: Reals) -> Self:
        """Return one belief that the state is any state: maximally mixed, with the variances `prior`."""
        return cls(np.eye(1, len(prior)), cls.independent(np.array(prior[None])))

    @staticmethod
    def independent(variances: Reals) -> Reals:
        """Return the covariances of independent coefficients, whose variances are of shape (models, D)."""
        return np.asarray(variances[:, None] * np.eye(variances.shape[1]))

    def repeat(self, times: int) -> Self:
        """Return a copy, with each belief several times."""
        return type(self)(*[array.repeat(times, 0) for array in vars(self).values()])

    def moved(self, change: Reals) -> Self:
        """Return these beliefs with a change added to their means. The other arrays are shared."""
        means, *others = vars(self).values()
        return type(self)(means + change, *others)

    def variances(self) -> Reals:
        """Return the diagonal of the covariance."""
        return self.covariances[0].diagonal()  # type: ignore[no-any-return]

    def total_variance(self) -> float:
        """Return the trace of the covariance."""
        return float(np.add.reduce(self.variances()))

    def possible(self) -> bool:
        """Return whether every covariance is positive, with an ample allowance for rounding."""
        allowance = 1e-3 * np.abs(self.covariances).max() + 1e-9
        try:
            np.linalg.cholesky(self.covariances + allowance * np.eye(self.means.shape[1]))
        except np.linalg.LinAlgError:
            return False
        return True

    def known(self) -> Reals:
        """Return the share of each coefficient's mean that comes from the counts: 1 - (d + 1) C_PP."""
        return 1 - self.variances() * (self.means.shape[1] ** 0.5 + 1)  # type: ignore[no-any-return]

    def unmeasured(self) -> NDArray[np.bool_]:
        """Return whether the counts say next to nothing of each coefficient."""
        return self.known() < _LEAST_KNOWN

    def unbiased(self, observable: Reals, *, moving: float = 0.0) -> tuple[float, float]:
        """Return the mean and variance of a sum o · c of measured coefficients, with the prior taken out.

        The prior shrank the mean to the share k = 1 - (d + 1) oᵀ C o / |o|², so the result is o · m / k, with
        variance oᵀ C o / k. But a rotation moves many coefficients together, which adds variance along their
        sum and shrinks little. So as far as the state is `moving`, from 0 to 1, the mean is divided by the
        average of `known` under the weights o², where that is larger.
        """
        variance, squares = max(float(self.times(observable).dot(observable)), 0), observable * observable
        size = max(float(squares.sum()), 1e-300)
        known = max(1 - variance / size * (len(observable) ** 0.5 + 1), _LEAST_KNOWN)
        kept = known + moving * max(float(squares.dot(self.known())) / size - known, 0)
        return float(observable.dot(self.means[0])) / kept, variance / known

    def distance(self, apart: Reals, floor: float) -> float:
        """Return an error's squared Mahalanobis length, with `floor` added to each variance."""
        covariance = self.covariances[0].copy()
        covariance.ravel()[:: len(apart) + 1] += floor
        return abs(float(solve(covariance, apart).dot(apart)))

    def blocks(self, places: Integers, power: int) -> Reals:
        """Return, for each row of places, that block of a power of the covariance."""
        return np.linalg.matrix_power(self.covariances[0], power)[places[:, :, None], places[:, None]]

    def draw(self, count: int) -> Reals:
        """Return typical errors, of shape (count, D): the same ones on every call."""
        values, axes = eigh(self.covariances[0])
        return np.asarray(normals(count, len(values)) @ axes * np.sqrt(values.clip(0)) @ axes.T)

    def times(self, vectors: Reals) -> Reals:
        """Return rows of vectors times the covariance."""
        return vectors.dot(self.covariances[0])  # type: ignore[no-any-return]

    def observe(self, data: Observations, noise: Reals, models: Integers | None = None) -> Reals:
        """Update all beliefs, or the listed ones, by `kalman.observe`, and return each one's score."""
        count, size = self.means.shape
        stride = max(data.places.shape[1] // 16, 2)  # between steps of the rate's walk: a sixteenth of D
        scores, workspace = np.zeros(count), np.zeros((2 * kalman.BATCH + 2, size))
        models, call = np.arange(count) if models is None else models, fortran_arguments(size)
        kalman.observe(self.means, self.covariances, models, noise, *data, stride, scores, workspace, call)
        return scores

    def update(self, data: Observations, noise: Reals) -> None:
        """Update a lone belief, whose score is not needed."""
        self.observe(data, noise)

    def predict(self, plan: Motion, source: Self, tangent: Reals, prior: Reals) -> None:
        """Mix shares of `source` into the beliefs, and let them walk, by `kalman.predict`."""
        other = source.means[0], source.covariances[0]
        kalman.predict(self.means, self.covariances, plan.shares, *other, *plan[1:], tangent, prior)

    def moments(self, weights: Reals, mean: Reals) -> Self:
        """Return one belief with this mean, and the weighted second moments of these beliefs about it."""
        size, apart = len(mean), self.means[:, : len(mean)] - mean
        moments = np.dot(apart.T * weights, apart)
        for model, weight in enumerate(weights.tolist()):
            if weight:
                moments += weight * self.covariances[model, :size, :size]
        return type(self)(mean[None], moments[None])

    def assign(self, model: int, other: Self, source: int = 0) -> None:
        """Make one belief the same as one of another stack, or of this one."""
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[model] = theirs[source]

    def widen(self, model: int, variances: Reals) -> None:
        """Let one belief's coefficients jump independently, by these variances at unit intensity."""
        self.covariances[model].ravel()[:: len(variances) + 1] += variances * self.means[model, 0] ** 2

    def narrow(self, most: Reals) -> None:
        """Hold the variances to these at most, and keep the correlations."""
        self.rescale(np.sqrt(np.minimum(np.abs(most / (self.variances() + 1e-300)), 1)))

    def rescale(self, factors: Reals) -> None:
        """Multiply the standard deviations by these factors."""
        self.covariances[0] *= factors
        self.covariances[0] *= factors[:, None]

    def step_intensity(self, model: int) -> None:
        """Let one belief's intensity, which scales all coefficients, step by about half: C ← C + m mᵀ / 4."""
        self.covariances[model] += self.means[model, :, None] / 4 * self.means[model]

    def forget(self, model: int) -> None:
        """Make one belief know nothing of the state, and of the intensity I only that it is about I ± I."""
        intensity, size = max(self.means[model, 0], 1), self.means.shape[1]
        self.means[model] = intensity * np.eye(1, size)
        self.covariances[model] = 2 * intensity**2 / (math.sqrt(size) + 1) * np.eye(size)
        self.covariances[model, 0, 0] = intensity**2

    def normalised(self) -> Self:
        """Return the belief about c / c₀, to first order: the state, with the intensity divided out."""
        intensity = max(self.means[0, 0], abs(self.covariances[0, 0, 0]) ** 0.5, 1e-100)
        mean = (self.means / intensity).clip(-2, 2)
        mean[0, 0] = 1
        jacobian = (np.eye(mean.size) - mean.T * np.eye(1, mean.size)) / intensity
        return type(self)(mean, jacobian @ self.covariances @ jacobian.T)


def mixed(parts: Sequence[tuple[Beliefs, Reals]]) -> Beliefs:
    """Return the one Gaussian that has the moments of a mixture of stacks, each with its beliefs' weights.

        m = Σ w_j m_j,    C = Σ w_j (C_j + (m_j - m)(m_j - m)ᵀ)

    It is of the same size as the first stack: a Hamiltonian in another is left out.
    """
    size, parts = parts[0][0].means.shape[1], [part for part in parts if any(part[1].tolist())]
    mean: Any = sum([weights.dot(stack.means)[:size] for stack, weights in parts])
    mixture, *others = [stack.moments(weights, mean) for stack, weights in parts]
    for other in others:
        for name in list(vars(mixture))[1:]:
            vars(mixture)[name] += vars(other)[name]
    return mixture
