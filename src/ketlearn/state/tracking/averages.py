"""The errors that a belief's covariance leaves out, found by treating its mean as averages over the bases."""

from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import Design

_STRAY = 2  # shots of any outcome added to each basis: none is trusted to be impossible


class Averages:
    """Each Pauli coefficient as the mean over the remembered shots that saw it, of a given `state`."""

    def __init__(self, design: Design, belief: Beliefs, state: Reals) -> None:
        self._design, self._state = design, state
        # A basis is alone in seeing its full string, which therefore tells how many of its shots are held.
        own = design.places[:, -1]
        held = design.noise[-1] * belief.known()[own] / belief.variances()[own].clip(1e-18)
        self._shots = held.clip(1e-9)[:, None]
        self._shares = self._shots / self._by_string(self._shots.repeat(len(design.noise), 1))[design.places]

    def inflation(self, observable: Reals) -> float:
        """Return an observable's variance, over what it would be if the strings were independent coins."""
        design, parts = self._design, observable[self._design.places] * self._shares
        chances = self._shots * design.probabilities(self._state).clip(0) + _STRAY / len(design.noise)
        chances /= chances.sum(axis=1, keepdims=True)
        weights = parts @ design.inverse
        weights -= np.vecdot(weights, chances)[:, None]
        independent = float((parts**2 * design.noise / self._shots).sum())
        return float((chances * weights**2 / self._shots).sum()) / max(independent, 1e-300)

    def calibration_variance(self, observable: Reals) -> float:
        """Return the variance that the shot noise of the readout's calibration gives to an observable."""
        design = self._design
        assert design.readout is not None
        weights = (observable[design.places] * self._shares) @ design.inverse
        return design.readout.calibration_variance(weights.T @ self._true)

    def calibration_errors(self) -> Reals:
        """Return the error in the coefficients that each of `Design.miscalibrations` would cause."""
        errors = (self._true @ change.T for change in self._design.miscalibrations)
        return np.array([self._by_string(self._shares * error) for error in errors])

    @cached_property
    def _true(self) -> Reals:
        """table[basis, outcome] before the readout."""
        return np.asarray(self._state[self._design.places] @ self._design.walsh.T)

    def _by_string(self, table: Reals) -> Reals:
        return np.asarray(np.bincount(self._design.places.ravel(), table.ravel()), float)
