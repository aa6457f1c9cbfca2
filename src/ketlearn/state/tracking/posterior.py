"""From a Gaussian belief to what a user asks for: a state, a fidelity with its band, the next basis.

The belief is that of `nowcast`, of mean m and covariance C.

**The state.** The mean's eigenvalues are cleaned (`spectrum`). Errors are correlated, so that change Δ says
something of the other directions too. With V the coefficients of the eigenvectors' projectors, the
eigenvectors are taken from the regression

    m + 0.7 C Vᵀ (V C Vᵀ)⁻¹ Δ

and the result is then held to the counts where they are sharp (`reconcile`). A gate's guess is made to
preserve the trace before that, and again after it.

**A band** on o · c is centred on the estimate x with the prior taken out, of variance v (`Beliefs.unbiased`):

    x ± (1.96 (1 + 0.2 w) √v + Σ |o_P| over the unmeasured strings)

w is the weight of the moving models during the first sweep, and rises to 1 over the second. The variance of
a readout's calibration is added (`averages`), and the edges then move out by the `lag`.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import from_spectrum, hermitian_part, nearest_spectrum, square_root
from ketlearn.state.estimate import Z_95, Estimate
from ketlearn.state.labels import pauli_label
from ketlearn.state.tracking.averages import Averages
from ketlearn.state.tracking.bank import Bank
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import DRAWS, coefficients, flattened, matrix_of, projector_coefficients
from ketlearn.state.tracking.lag import Lag
from ketlearn.state.tracking.lapack import eigh, solve
from ketlearn.state.tracking.reconcile import explains, reconciled
from ketlearn.state.tracking.spectrum import clean_spectrum
from ketlearn.state.tracking.variances import Variances

# No model of a drift is exact, and one that has not shown yet shifts an estimate all the same. Without this
# share added, bands hold the truth 85% of the time in the worst drifts.
_MARGIN = 0.2
_REGRESSED = 0.7  # of the change in the eigenvalues. The rest of it is the cleaning's own error
_RIDGE = 1e-3  # of the eigenvalues' total variance. Their sum is fixed, so their covariance is singular
_TRUST = 0.5  # how much of the band the value may use, to be that of the state: about one standard deviation


class Posterior:
    """What is known of the state now. Each part is worked out when it is first asked for.

    Args:
        bank: The filters, which must not step while this is in use.
        lag: Their misses.
        belief: The `nowcast`, which is behind the bands.
        sharp: The belief that the state is guessed from. It differs only while a source's noise is assumed.
        pooled: The updates since the bank's last step.
    """

    def __init__(self, bank: Bank, lag: Lag, belief: Beliefs, sharp: Beliefs, pooled: float) -> None:
        self._design, self._bank, self._lag, self._pooled = bank.design, bank, lag, pooled
        self.belief, self._sharp, self._d = belief, sharp, 2**bank.design.qubits
        self._rho: Complexes | None = None

    @property
    def rho(self) -> Complexes:
        """The best guess at the state."""
        if self._rho is None:
            sharp = self._sharp
            # On many qubits, a guess may rightly put back much that the prior took.
            self._counted = sharp.averages() if isinstance(sharp, Variances) else sharp
            guess = self._design.feasible(self._cleaned(sharp))
            rho = reconciled(guess, self._counted)
            self._rho = rho if rho is guess else self._design.feasible(rho)
        return self._rho

    def _cleaned(self, belief: Beliefs) -> Complexes:
        """Return the mean, less what noise and the prior did to its spectrum."""
        d, mean = self._d, belief.means[0]
        values, vectors = eigh(matrix_of(mean))
        projectors = projector_coefficients(vectors)
        shared = belief.times(projectors)
        covariance = shared.dot(projectors.T)
        cleaned, _ = out = np.zeros((2, d))
        clean_spectrum(values, covariance, shared.dot(shared.T), belief.total_variance(), out)
        diagonal = covariance.ravel()[:: d + 1]
        diagonal += _RIDGE * abs(sum(diagonal.tolist())) + 1e-14
        vectors = eigh(matrix_of(mean + solve(covariance, _REGRESSED * (cleaned - values)).dot(shared)))[1]
        return hermitian_part((vectors * cleaned).dot(vectors.conj().T))  # type: ignore[no-any-return]

    @property
    def _wary(self) -> float:
        """The share of the bands' margin that applies even if the state seems still.

        One sweep of shots is as good as a fit. After it the state may have drifted. A source always may.
        """
        sweeps = (self._bank.tally.updates + self._pooled) / self._design.sweep
        return 1.0 if self._bank.photonic else min(max(sweeps - 1, 0), 1)

    @cached_property
    def _guess(self) -> Reals:
        return flattened(self.rho)

    @cached_property
    def _averages(self) -> Averages:
        return Averages(self._design, self.belief, self._guess)

    @cached_property
    def unmeasured(self) -> NDArray[np.bool_]:
        """Whether the counts say next to nothing of each coefficient."""
        return self.belief.unmeasured()

    def unmeasured_strings(self) -> list[str]:
        """Return the names of the `unmeasured` strings."""
        masks = self.unmeasured.nonzero()[0].tolist()
        return sorted(pauli_label(mask, self._design.qubits) for mask in masks if mask)

    def expect(self, observable: Reals, low: float, high: float) -> Estimate:
        """Return the mean of an observable, given as `coefficients`, whose values lie from low to high.

        The value is that of `rho` within half the band of the centre x. Past that limit L, it is
        x + L² / (guess - x), which falls back to x as the two part.
        """
        guess = min(max(float(observable.dot(self._guess)), low), high)
        # The band must hold for any state, so the prior is taken out of it. A coefficient that was never
        # measured may be anything from -1 to 1.
        measured = observable * ~self.unmeasured
        measured[0] = 0
        moving, trust = self._bank.models.moving(), _TRUST
        centre, variance = self.belief.unbiased(measured, moving=moving)
        inflation, noise = self._averages.inflation(measured), variance
        if isinstance(self.belief, Variances):
            # The state may make shots less noisy than coins, but it does not make a drift any smaller.
            # And on many qubits, the bias of the guess exceeds its share of the band.
            variance, trust = variance * (inflation + moving * max(1 - inflation, 0)), 0
            noise = inflation * self.belief.noise(measured)
        reach = Z_95 * (1 + _MARGIN * max(self._wary, moving)) * variance**0.5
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
        """Return the fidelity to a density matrix, with a band from states drawn about the guess.

        It is a parametric bootstrap: errors are drawn from the belief, and each sum is projected on states.
        """
        root = square_root(target)
        noise = self.belief.draw(DRAWS) / np.sqrt(np.maximum(self.belief.known(), 0.1))
        if self._design.calibrated:
            noise += self._averages.calibration_errors()
        states = [self.rho, *(from_spectrum(*nearest_spectrum(self.rho + matrix_of(e))) for e in noise)]
        overlaps = root.conj().T @ np.array(states) @ root
        value, *drawn = np.minimum(np.sqrt(np.linalg.eigvalsh(overlaps).clip(0)).sum(axis=1) ** 2, 1).tolist()
        # Fidelity is concave, so noise lowers it: the guess lies below the truth as the draws lie below it.
        # Or it lies above, where cleaning spread out a tail that is in truth as uneven as theirs.
        reach = Z_95 * (1 + _MARGIN * self._bank.models.moving()) * float(np.std(drawn))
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
        """Return the basis whose shots would most lower the variance of an observable, or the total.

        With H the basis's outcomes and R their shot noise, the covariance would fall by
        C Hᵀ (H C Hᵀ + R)⁻¹ H C. This is a Bayesian A-optimal design of one step (Chaloner and Verdinelli
        1995).
        """
        design = self._design
        places, outcomes = design.places, design.outcomes
        spread = outcomes @ self.belief.blocks(places, 1) @ outcomes.T
        rates = (
            design.probabilities(self.belief.means[0]).clip(0)
            + np.sqrt(spread.diagonal(0, 1, 2).clip(1e-18)) / 2
        )
        spread += rates[:, None] * np.eye(self._d) / min(shots, 1e6) + 1e-12 * np.eye(self._d)
        if observable is None:
            shared = outcomes @ self.belief.blocks(places, 2) @ outcomes.T
            return int(np.linalg.solve(spread, shared).trace(0, 1, 2).argmax())
        shared = self.belief.times(observable)[places] @ outcomes.T
        return int(np.vecdot(shared, np.linalg.solve(spread, shared[..., None])[..., 0]).argmax())


def _yielded(guess: float, centre: float, limit: float) -> float:
    """Return a guess within a limit of an unbiased centre. The further past it, the less of it is kept."""
    return guess if abs(guess - centre) <= limit else centre + limit**2 / (guess - centre)
