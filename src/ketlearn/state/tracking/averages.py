"""The errors that a belief's covariance leaves out, found by treating its mean as averages over the bases.

If basis b has N_b shots in the memory, an observable o is estimated by Σ_b N_b w_b · f_b, where f_b are the
basis's frequencies, and w_b is what each outcome says of Σ_P o_P c_P / N_P, with N_P the shots that saw P.
Its variance is Σ_b N_b Var_b(w_b), under the probabilities of the state. That differs from what independent
strings would give, since those of one basis come from the same shots.
"""

from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import OutcomeMap

_STRAY = 2  # shots of any outcome added to each basis: none is trusted to be impossible


class Averages:
    """Each Pauli coefficient as the mean over the remembered shots that saw it, of a given `state`."""

    def __init__(self, design: OutcomeMap, belief: Beliefs, state: Reals) -> None:
        self._design, self._state = design, state[design.places]
        # A basis is alone in seeing its full string, which therefore tells how many of its shots are held.
        held = belief.known() / np.maximum(belief.variances(), 1e-18)
        self._shots = np.maximum(design.noise[-1] * held[design.places[:, -1]], 1e-9)
        self._totals = self._by_string(self._shots.repeat(len(design.noise)))

    def inflation(self, observable: Reals) -> float:
        """Return an observable's variance, over what it would be if the strings were independent coins."""
        design, shots = self._design, self._shots
        parts = (observable / self._totals)[design.places]
        weights, chances = parts.dot(design.inverse), np.maximum(self._state.dot(design.outcomes.T), 0)
        counts = shots[:, None] * chances + _STRAY / len(design.noise)
        counts /= counts.sum(axis=1)[:, None]
        weights -= np.vecdot(counts, weights)[:, None]
        independent = shots.dot(parts * parts).dot(design.noise) + 1e-300
        return float(shots.dot(np.vecdot(counts, weights * weights)) / independent)

    def calibration_variance(self, observable: Reals) -> float:
        """Return the variance that the shot noise of the readout's calibration gives to an observable."""
        design = self._design
        assert design.readout is not None
        weights = (observable[design.places] * self._shares) @ design.inverse
        outcomes = design.shape[1]  # each input of a gate has the same readout
        return design.readout.calibration_variance(
            weights.reshape(-1, outcomes).T @ self._true.reshape(-1, outcomes)
        )

    def calibration_errors(self) -> Reals:
        """Return the error in the coefficients that each of `OutcomeMap.miscalibrations` would cause."""
        errors = (self._true @ change.T for change in self._design.miscalibrations)
        return np.array([self._by_string(self._shares * error) for error in errors])

    @cached_property
    def _shares(self) -> Reals:
        """Each basis's share of the shots that saw each of its strings."""
        return np.asarray(self._shots[:, None] / self._totals[self._design.places])

    @cached_property
    def _true(self) -> Reals:
        """table[basis, outcome] before the readout."""
        return np.asarray(self._state @ self._design.walsh.T)

    def _by_string(self, table: Reals) -> Reals:
        return np.asarray(np.bincount(self._design.places.ravel(), table.ravel()), float)
