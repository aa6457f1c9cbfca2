"""The interval of a figure that is not linear in the state.

The least-squares matrix is x = ρ + E, with an error E of mean zero. So f(x) is biased by the curvature of f.
Adding more error shows by how much (simulation and extrapolation: Cook and Stefanski 1994):

    b(λ) = mean over E of f(x + √λ E) - f(x).

Where f is smooth on the scale of the noise, b(4) = 4 b(1), and the bias is b(1). At the tip of a cone, such
as |ρ_01| at zero, b(4) is about 3 b(1), and the bias is b(1) / (√2 - 1). The counts cannot tell a state at a
kink from one near it. The truth then lies between two corrected values, and the interval of each is that of
the tangent of f, with the variance that the curvature adds. The tangent is linear, so it carries the skew of
few counts, the noise of a readout calibration, and the noise beyond the shots.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.state.estimate import Z_95, Estimate
from ketlearn.state.estimators.intervals import Interval, Sum
from ketlearn.state.estimators.subsystems import Subsystem

_CONE = 1 / (math.sqrt(2) - 1)  # the bias at the tip of a cone, over b(1)
# How fast the bias is taken to grow from b(1) to that, as b(4) / b(1) falls below 4. A cone beside a parabola
# would give 1.4, but the ratio is itself noisy.
_SHARPENING = 2.0
# Where the truth lies anywhere between two values, only one end of the interval can miss it, and the
# one-sided quantile is enough (Imbens and Manski 2004). The two are noisy, so the quantile falls from Z_95 to
# a little above that, between these distances in standard deviations.
_ONE_SIDED, _APART = 1.78, (0.3, 1.3)


@dataclass(frozen=True)
class Unbiased:
    """An unbiased estimate of a matrix, with its noise. The matrix may be a state, or a gate's Choi state.

    Attributes:
        matrix: The estimate x, of shape (d, d). It need not be positive.
        draws: Draws of its error E, of shape (draws, d, d).
        linear: Returns the estimate of tr(O x) with all its noise, given O.
        pilot: A regularised estimate, which is positive, if the matrix is one that must be.
        exact: Whether the draws were made to have exactly the covariance of E, and so are not independent.
    """

    matrix: Complexes
    draws: Complexes
    linear: Callable[[Complexes], Sum]
    pilot: Complexes | None = None
    exact: bool = False

    def reduced(self, part: Subsystem) -> "Unbiased":
        """Return the estimate of the partial trace."""
        matrix, draws = part.trace(self.matrix), part.trace(self.draws)
        pilot = None if self.pilot is None else part.trace(self.pilot)
        return Unbiased(matrix, draws, lambda kept: self.linear(part.embed(kept)), pilot, self.exact)

    def around(self, matrix: Complexes, scale: float = 1.0) -> Complexes:
        """Return a matrix plus each draw, and then minus each, as a stack. The pairs cancel the odd terms."""
        return np.concatenate([matrix + scale * self.draws, matrix - scale * self.draws])

    def slopes(self, observable: Complexes) -> Reals:
        """Return tr(O E) for each draw."""
        return np.asarray((self.draws.reshape(len(self.draws), -1) @ observable.ravel().conj()).real)


@dataclass(frozen=True)
class Corrected:
    """A figure less one estimate of its bias, with the distance `down` and `up` to its 95% ends."""

    centre: float
    down: float
    up: float

    @classmethod
    def of(cls, centre: float, tangent: Sum, slopes: Reals, variance: float) -> "Corrected":
        """Widen the interval of a tangent for the curvature.

        Args:
            centre: The corrected figure.
            tangent: The estimate of the tangent.
            slopes: How each draw moves the tangent.
            variance: That of the corrected figure over the same draws.

        Returns:
            The figure with its ends.
        """
        linear = float(np.mean(slopes**2))
        widths = np.abs(np.subtract(tangent.interval(), tangent.centre))
        if variance < linear:
            return cls(centre, *(widths * math.sqrt(variance / linear)).tolist())
        return cls(centre, *np.hypot(widths, Z_95 * math.sqrt(variance - linear)).tolist())


def spanning(value: float, rivals: list[Corrected], limits: Interval) -> Estimate:
    """Return the interval of a figure that lies between some corrected values.

    Args:
        value: The best guess.
        rivals: The figure under each view of its bias.
        limits: The possible values. An interval centred outside them moves in first, and so keeps a width.

    Returns:
        The estimate.
    """
    centres = [rival.centre for rival in rivals]
    spread = max(rival.down + rival.up for rival in rivals) / 2 / Z_95 + 1e-300
    share = float(np.interp(np.ptp(centres) / spread, _APART, (Z_95, _ONE_SIDED))) / Z_95
    low = min(min(rival.centre, limits[1]) - share * rival.down for rival in rivals)
    high = max(max(rival.centre, limits[0]) + share * rival.up for rival in rivals)
    low, high = max(low, limits[0]), min(high, limits[1])
    return Estimate(float(min(max(value, low), high)), float(low), float(high))


class Curved(ABC):
    """A real function of a Hermitian matrix, which need not be positive.

    Attributes:
        limits: The least and the most that it can be for a state.
        convex: Whether tr(`gradient`(x) ρ) is at most the figure of every state ρ, for any x.
        reflected: Whether it is known only on the states, and was continued beyond them.
    """

    limits: Interval = (-math.inf, math.inf)
    convex, reflected = False, False

    @abstractmethod
    def values(self, matrices: Complexes) -> Reals:
        """Return the figure of each matrix in a stack, of shape (count, d, d)."""

    @abstractmethod
    def gradient(self, matrix: Complexes) -> Complexes:
        """Return the Hermitian G for which f(x + E) ≈ f(x) + tr(G E)."""

    def value(self, rho: Complexes) -> float:
        """Return the figure of a state, within its limits."""
        return float(np.clip(self.values(rho[None])[0], *self.limits))

    def estimate(self, found: Unbiased) -> Estimate:
        """Return the figure with its 95% interval, by the method at the head of this module."""
        matrix, gradient = found.matrix, self.gradient(found.matrix)
        plain, tangent, slopes = self.values(matrix[None])[0], found.linear(gradient), found.slopes(gradient)
        plus, minus = self.values(found.around(matrix)).reshape(2, -1) - plain
        odd, even = (plus - minus) / 2, (plus + minus) / 2
        bias, doubled = even.mean(), self.values(found.around(matrix, 2)).mean() - plain
        sharpness = float(np.clip(1 + _SHARPENING * (4 - doubled / bias), 1, _CONE)) if bias else 1.0

        def corrected(by: float, times: float) -> Corrected:
            # b(1) moves with the counts too: its gradient is the mean gradient around x, less that at x.
            variance = np.mean((odd + times * (slopes - odd)) ** 2) + even.var()
            return Corrected.of(float(plain - by), tangent, slopes, float(variance))

        rivals = [corrected(bias, 1), corrected(sharpness * bias, sharpness)]
        if self.reflected and found.pilot is not None:
            # The continuation has a bias of its own, which shows only from within the states.
            inside = self.values(found.around(found.pilot)).mean() - self.values(found.pilot[None])[0]
            rivals.append(corrected(sharpness * inside, 1))
        return spanning(float(np.median([rival.centre for rival in rivals])), rivals, self.limits)


class OfSubsystem(Curved):
    """A `figure` of the state of a `part`, as a function of the whole state."""

    def __init__(self, figure: Curved, part: Subsystem) -> None:
        self._figure, self._part = figure, part
        self.limits, self.convex = figure.limits, figure.convex

    def values(self, matrices: Complexes) -> Reals:
        return self._figure.values(self._part.trace(matrices))

    def gradient(self, matrix: Complexes) -> Complexes:
        return self._part.embed(self._figure.gradient(self._part.trace(matrix)))

    def estimate(self, found: Unbiased) -> Estimate:
        return self._figure.estimate(found.reduced(self._part))
