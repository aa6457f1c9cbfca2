"""From a Gaussian belief to what a user asks for: a state, a fidelity with its band, the next basis."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import from_spectrum, nearest_spectrum, simplex_shift, square_root
from ketlearn.core.jit import kernel
from ketlearn.core.pauli import from_coefficients, to_coefficients
from ketlearn.state.estimate import Z_95, Estimate
from ketlearn.state.tracking.averages import Averages
from ketlearn.state.tracking.beliefs import Beliefs, Variances
from ketlearn.state.tracking.design import DRAWS, Design
from ketlearn.state.tracking.reconcile import explains, reconciled


class Posterior:
    """One belief about the state now, and the chance that the state is `moving`."""

    def __init__(self, belief: Beliefs, design: Design, moving: float) -> None:
        self.belief, self.mean = belief, belief.means[0]
        self._design, self._moving = design, moving
        self._d = round(len(self.mean) ** 0.5)
        # No model of a drift is exact. Without this margin, bands held the truth 90% of the time.
        self._z = Z_95 * (1 + 0.2 * moving)

    @cached_property
    def rho(self) -> Complexes:
        """The best guess at the state."""
        return reconciled(self._cleaned(), self._counted)

    @cached_property
    def _counted(self) -> Beliefs:
        """What a guess is held to. On many qubits it may rightly put back much that the prior took."""
        return self.belief.averages() if isinstance(self.belief, Variances) else self.belief

    def _cleaned(self) -> Complexes:
        """Return the mean, less what noise and the prior did to its spectrum."""
        values, vectors = np.linalg.eigh(self._matrix(self.mean))
        projectors = _projectors(vectors)
        shared = self.belief.times(projectors)
        covariance = shared @ projectors.T
        prior = shared @ shared.T * (self._d + 1)
        cleaned = clean_spectrum(values, covariance, prior, self.belief.doubt())
        # Errors are correlated, so what corrects the eigenvalues says something of the eigenvectors too.
        covariance.flat[:: self._d + 1] += 1e-3 * abs(covariance.trace()) + 1e-14
        moved = self.mean + 0.7 * np.linalg.solve(covariance, cleaned - values) @ shared
        return from_spectrum(cleaned, np.linalg.eigh(self._matrix(moved))[1])

    @cached_property
    def _averages(self) -> Averages:
        return Averages(self._design, self.belief, to_coefficients(self.rho).ravel())

    @cached_property
    def unmeasured(self) -> NDArray[np.bool_]:
        """Whether the counts say next to nothing of each coefficient."""
        return self.belief.unmeasured()

    def expect(self, observable: Reals, low: float, high: float) -> Estimate:
        """Return the mean of an observable, given as `coefficients`, whose values lie from low to high."""
        guess = min(max(float(observable @ to_coefficients(self.rho).ravel()), low), high)
        # The band must hold for any state, so the prior is taken out of it. A coefficient that was never
        # measured may be anything from -1 to 1.
        measured = observable * ~self.unmeasured
        measured[0] = 0
        centre, variance = self.belief.unbiased(measured)
        trust = 0.5  # how much of the band the guess may use. On many qubits its bias exceeds that
        if isinstance(self.belief, Variances):
            # The state may make shots less noisy than coins, but it does not make a drift any smaller.
            inflation = self._averages.inflation(measured)
            variance, trust = variance * (inflation + self._moving * max(1 - inflation, 0)), 0
        reach = self._z * variance**0.5
        if self._design.calibrated:
            reach = math.hypot(reach, Z_95 * self._averages.calibration_variance(measured) ** 0.5)
        unknown = float(np.abs(observable) @ self.unmeasured)
        centre = min(max(float(observable[0]) + centre, low), high)
        value = near = guess
        limit, reach = trust * reach + unknown, reach + unknown
        # Counts that no state explains are at fault themselves, and their mean is no better than the guess.
        if abs(guess - centre) > limit and explains(self.rho, self._counted):
            value, near = _yielded(guess, centre, limit), _yielded(guess, centre, reach)
        return Estimate(
            value,
            max(min(centre - reach, near - reach / 2), low),
            min(max(centre + reach, near + reach / 2), high),
        )

    def mixed_fidelity(self, target: Complexes) -> Estimate:
        """Return the fidelity to a density matrix, with a band from states drawn about the guess."""
        root = square_root(target)
        noise = self.belief.draw(DRAWS) / np.sqrt(np.maximum(self.belief.known(), 0.1))
        if self._design.calibrated:
            noise += self._averages.calibration_errors()
        states = [self.rho, *(from_spectrum(*nearest_spectrum(self.rho + self._matrix(e))) for e in noise)]
        overlaps = np.linalg.eigvalsh(root.conj().T @ np.array(states) @ root)
        value, *drawn = np.minimum(np.sqrt(overlaps.clip(0)).sum(axis=1) ** 2, 1).tolist()
        # Fidelity is concave, so noise lowers it: the guess lies below the truth as the draws lie below it.
        # Or it lies above, where cleaning spread out a tail that is in truth as uneven as theirs.
        reach, bias = self._z * float(np.std(drawn)), max(value - float(np.mean(drawn)), 0)
        return Estimate(value, max(min(value - reach - bias, *drawn), 0), min(value + reach + 2 * bias, 1))

    def best_basis(self, shots: float, observable: Reals | None) -> int:
        """Return the basis whose shots would most lower the variance of an observable, or the total."""
        design = self._design
        places, outcomes = design.places, design.outcomes
        spread = outcomes @ self.belief.blocks(places, 1) @ outcomes.T
        rates = design.probabilities(self.mean).clip(0) + np.sqrt(spread.diagonal(0, 1, 2).clip(1e-18)) / 2
        spread += rates[:, None] * np.eye(self._d) / min(shots, 1e6) + 1e-12 * np.eye(self._d)
        if observable is None:
            shared = outcomes @ self.belief.blocks(places, 2) @ outcomes.T
            return int(np.linalg.solve(spread, shared).trace(0, 1, 2).argmax())
        shared = self.belief.times(observable)[places] @ outcomes.T
        return int(np.vecdot(shared, np.linalg.solve(spread, shared[..., None])[..., 0]).argmax())

    def _matrix(self, coefficients: Reals) -> Complexes:
        return from_coefficients(coefficients.reshape(self._d, self._d) / self._d)


def _yielded(guess: float, centre: float, limit: float) -> float:
    """Return a guess within a limit of an unbiased centre. The further past it, the less of it is kept."""
    return guess if abs(guess - centre) <= limit else centre + limit**2 / (guess - centre)


@kernel
def _projectors(vectors: Complexes) -> Reals:
    """Return the `coefficients` of each column."""
    d = len(vectors)
    out, matrix = np.empty((d, d * d)), np.empty((d, d), np.complex128)
    for k in range(d):
        for i in range(d):
            for j in range(d):
                matrix[i, j] = vectors[i, k] * vectors[j, k].conjugate() / d
        flat = to_coefficients(matrix).reshape(-1)
        for i in range(d * d):
            out[k, i] = flat[i]
    return out


@kernel
def clean_spectrum(values: Reals, covariance: Reals, prior: Reals, doubt: float) -> Reals:
    """Return probabilities for the noisy ascending eigenvalues of a mean, whose total variance is `doubt`.

    `covariance` is that of the eigenvalues, and `prior` its part that comes from the prior, not from noise.
    The prior pulls every state towards the mixed one, which is undone as far as the state looks pure. Noise
    pushes eigenvalues apart, which is undone as in Stein's covariance estimator: a tail that noise explains
    comes out flat.
    """
    d, signal = len(values), -1.0
    for value in values:
        signal += d * value**2
    known = max(1 - doubt / (d - 1), 0.3)
    pureness = min(max((signal / known - doubt) / known / (d - 1), 0.0), 1.0)
    pull = 0.0  # along the state itself, which may be well measured when much else is not
    for i in range(d):
        for j in range(d):
            pull += values[i] * covariance[i, j] * values[j] * d**2 * (d + 1) / max(signal, 1e-9)
    stretch = 1 / (1 - 0.8 * min(max(pull, 0.0), 0.7) * pureness)

    # What was not measured is missing from the mean, which scrambles it only as far as there is a signal.
    out, noises = np.empty(d), np.empty((d, d))
    for i in range(d):
        for j in range(d):
            noises[i, j] = covariance[i, j] - (1 - pureness) * prior[i, j]
    for i in range(d):
        out[i] = 1 / d + stretch * (values[i] - 1 / d)
        for j in range(i):
            # Trace distance asks for less of this on the leading eigenvalue than squared error would.
            if i == d - 1:
                strength, noise = 0.5, min(noises[i, i], noises[j, j]) * d / (d - 1)
            else:
                strength, noise = 2.5, (noises[i, i] + noises[j, j]) / 2 - noises[i, j]
            gap, noise = values[i] - values[j], max(noise, 0.0)
            push = stretch * strength * noise * gap / (gap**2 + noise / 2 + 1e-300)
            out[i] -= push
            out[j] += push
    # Hildreth's method lifts clearly negative values, and moves the others as their errors go along. With a
    # longer tail it would take too much from the leading one.
    lifts = np.zeros(d)
    for _ in range(20 if d <= 4 else 0):
        for i in range(d):
            variance = max(covariance[i, i], 1e-14)
            change = max(-lifts[i], -(out[i] + variance**0.5) / variance)
            lifts[i] += change
            for j in range(d):
                out[j] += change * covariance[i, j]
    first = 0
    while first < d:  # isotonic regression: each run takes the least mean of any that starts with it
        total, least, last = 0.0, np.inf, first
        for i in range(first, d):
            total += out[i]
            if total / (i + 1 - first) < least:
                least, last = total / (i + 1 - first), i
        for i in range(first, last + 1):
            out[i] = least
        first = last + 1
    shift = simplex_shift(out)
    for i in range(d):
        out[i] = max(out[i] - shift, 0.0)
    return out
