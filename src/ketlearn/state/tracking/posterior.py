"""From a Gaussian belief to what a user asks for: a state, a fidelity with its band, the next basis."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import from_spectrum, hermitian_part, nearest_spectrum, square_root
from ketlearn.core.pauli import from_coefficients, to_coefficients
from ketlearn.state.estimate import Z_95, Estimate
from ketlearn.state.tracking.averages import Averages
from ketlearn.state.tracking.bank import Bank
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import DRAWS, OutcomeMap, coefficients
from ketlearn.state.tracking.lag import Lag
from ketlearn.state.tracking.lapack import eigh, solve
from ketlearn.state.tracking.reconcile import explains, reconciled
from ketlearn.state.tracking.spectrum import clean_spectrum, projector_coefficients
from ketlearn.state.tracking.variances import Variances

# No model of a drift is exact, and one that has not shown yet shifts an estimate all the same. Without this
# share added, bands hold the truth 85% of the time in the worst drifts.
_MARGIN = 0.2


class Posterior:
    """One belief about the state now, and the bank that it comes from.

    `wary` is the share of the bands' margin that applies even if the state seems still.
    The guess at the state is made from the belief `sharp`, where that differs from the one behind the bands.
    """

    def __init__(
        self,
        belief: Beliefs,
        design: OutcomeMap,
        bank: Bank,
        lag: Lag,
        wary: float,
        sharp: Beliefs | None = None,
    ) -> None:
        self.belief, self.mean, self._sharp = belief, belief.means[0], sharp or belief
        self._design, self._bank, self._lag, self._wary = design, bank, lag, wary
        self._d = round(len(self.mean) ** 0.5)

    @cached_property
    def rho(self) -> Complexes:
        """The best guess at the state."""
        return reconciled(self._cleaned(), self._counted)

    @cached_property
    def _counted(self) -> Beliefs:
        """What a guess is held to. On many qubits it may rightly put back much that the prior took."""
        return self._sharp.averages() if isinstance(self._sharp, Variances) else self._sharp

    def _cleaned(self) -> Complexes:
        """Return the mean, less what noise and the prior did to its spectrum."""
        d, belief, mean = self._d, self._sharp, self._sharp.means[0]
        values, vectors = eigh(self._matrix(mean))
        projectors = projector_coefficients(vectors)
        shared = belief.times(projectors)
        covariance = shared.dot(projectors.T)
        cleaned = clean_spectrum(values, covariance, shared.dot(shared.T) * (d + 1), belief.doubt())
        # Errors are correlated, so what corrects the eigenvalues says something of the eigenvectors too.
        diagonal = covariance.ravel()[:: d + 1]
        diagonal += 1e-3 * abs(sum(diagonal.tolist())) + 1e-14
        vectors = eigh(self._matrix(mean + solve(covariance, 0.7 * (cleaned - values)).dot(shared)))[1]
        return np.asarray(hermitian_part((vectors * cleaned).dot(vectors.conj().T)))

    @cached_property
    def _guess(self) -> Reals:
        return to_coefficients(self.rho).ravel()

    @cached_property
    def _averages(self) -> Averages:
        return Averages(self._design, self.belief, self._guess)

    @cached_property
    def unmeasured(self) -> NDArray[np.bool_]:
        """Whether the counts say next to nothing of each coefficient."""
        return self.belief.unmeasured()

    def expect(self, observable: Reals, low: float, high: float) -> Estimate:
        """Return the mean of an observable, given as `coefficients`, whose values lie from low to high."""
        guess = min(max(float(observable.dot(self._guess)), low), high)
        # The band must hold for any state, so the prior is taken out of it. A coefficient that was never
        # measured may be anything from -1 to 1.
        measured = observable * ~self.unmeasured
        measured[0] = 0
        centre, variance = self.belief.unbiased(measured, moving=self._bank.moving())
        trust = 0.5  # how much of the band the guess may use. On many qubits its bias exceeds that
        inflation, noise = self._averages.inflation(measured), variance
        if isinstance(self.belief, Variances):
            # The state may make shots less noisy than coins, but it does not make a drift any smaller.
            variance, trust = variance * (inflation + self._bank.moving() * max(1 - inflation, 0)), 0
            noise = inflation * self.belief.noise(measured)
        reach = Z_95 * (1 + _MARGIN * max(self._wary, self._bank.moving())) * variance**0.5
        # Within a first sweep, the misses are mostly noise. A calibration's error shows as a lag too.
        spare = (1 - self._wary) * reach
        if self._design.calibrated:
            more = math.hypot(reach, Z_95 * self._averages.calibration_variance(measured) ** 0.5) - reach
            reach, spare = reach + more, spare + more
        unknown = float(np.abs(observable).dot(self.unmeasured))
        centre = min(max(float(observable[0]) + centre, low), high)
        value = near = guess
        limit, reach = trust * reach + unknown, reach + unknown
        # Counts that no state explains are at fault themselves, and their mean is no better than the guess.
        if abs(guess - centre) > limit and explains(self.rho, self._counted):
            value, near = _yielded(guess, centre, limit), _yielded(guess, centre, reach)
        band = Estimate(value, min(centre - reach, near - reach / 2), max(centre + reach, near + reach / 2))
        behind = self._lag.along(measured, self.belief, self._bank.velocity, inflation, noise)
        return behind.applied(band, low, high, spare)

    def mixed_fidelity(self, target: Complexes) -> Estimate:
        """Return the fidelity to a density matrix, with a band from states drawn about the guess."""
        root = square_root(target)
        noise = self.belief.draw(DRAWS) / np.sqrt(np.maximum(self.belief.known(), 0.1))
        if self._design.calibrated:
            noise += self._averages.calibration_errors()
        states = [self.rho, *(from_spectrum(*nearest_spectrum(self.rho + self._matrix(e))) for e in noise)]
        overlaps = root.conj().T @ np.array(states) @ root
        value, *drawn = np.minimum(np.sqrt(np.linalg.eigvalsh(overlaps).clip(0)).sum(axis=1) ** 2, 1).tolist()
        # Fidelity is concave, so noise lowers it: the guess lies below the truth as the draws lie below it.
        # Or it lies above, where cleaning spread out a tail that is in truth as uneven as theirs.
        reach = Z_95 * (1 + _MARGIN * self._bank.moving()) * float(np.std(drawn))
        bias = max(value - float(np.mean(drawn)), 0)
        band = Estimate(value, min(value - reach - bias, *drawn), value + reach + 2 * bias)
        # Its slope is taken at the mean of the draws, which has no eigenvalue of zero to make it infinite.
        values, vectors = np.linalg.eigh(overlaps.mean(axis=0))
        half = root @ vectors * (value / values.clip(1e-12)) ** 0.25
        slope = coefficients(half @ half.conj().T) * ~self.unmeasured
        slope[0] = 0
        behind = self._lag.along(
            slope, self.belief, self._bank.velocity, self._averages.inflation(slope), float(np.var(drawn))
        )
        # This band errs on the wide side already, so it need not reach quite as far for a lag.
        return behind.applied(band, 0.0, 1.0, reach / 4)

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

    def _matrix(self, flat: Reals) -> Complexes:
        return from_coefficients(flat.reshape(self._d, self._d) / self._d)


def _yielded(guess: float, centre: float, limit: float) -> float:
    """Return a guess within a limit of an unbiased centre. The further past it, the less of it is kept."""
    return guess if abs(guess - centre) <= limit else centre + limit**2 / (guess - centre)
