"""The errors that a belief's covariance leaves out, found by treating its mean as averages over the bases."""

from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import OutcomeMap

_STRAY = 2  # shots of any outcome added to each basis: none is trusted to be impossible


class Averages:
    """Each Pauli coefficient as the mean over the remembered shots that saw it, of a given `state`."""

    def __init__(self, design: OutcomeMap, belief: Beliefs, state: Reals) -> None:
        self._design, self._state = design, state
        # A basis is alone in seeing its full string, which therefore tells how many of its shots are held.
        held = belief.known() / np.maximum(belief.variances(), 1e-18)
        self._shots = np.maximum(design.noise[-1] * held[design.places[:, -1]], 1e-9)

    def inflation(self, observable: Reals) -> float:
        """Return an observable's variance, over what it would be if the strings were independent coins."""
        design = self._design
        tables = design.places, design.outcomes, design.inverse, design.noise
        return _inflation(observable, self._state, self._shots, *tables)

    def calibration_variance(self, observable: Reals) -> float:
        """Return the variance that the shot noise of the readout's calibration gives to an observable."""
        design = self._design
        assert design.readout is not None
        weights = (observable[design.places] * self._shares) @ design.inverse
        return design.readout.calibration_variance(weights.T @ self._true)

    def calibration_errors(self) -> Reals:
        """Return the error in the coefficients that each of `OutcomeMap.miscalibrations` would cause."""
        errors = (self._true @ change.T for change in self._design.miscalibrations)
        return np.array([self._by_string(self._shares * error) for error in errors])

    @cached_property
    def _shares(self) -> Reals:
        """Each basis's share of the shots that saw each of its strings."""
        shots = self._shots[:, None].repeat(len(self._design.noise), 1)
        return np.asarray(shots / self._by_string(shots)[self._design.places])

    @cached_property
    def _true(self) -> Reals:
        """table[basis, outcome] before the readout."""
        return np.asarray(self._state[self._design.places] @ self._design.walsh.T)

    def _by_string(self, table: Reals) -> Reals:
        return np.asarray(np.bincount(self._design.places.ravel(), table.ravel()), float)


@kernel
def _inflation(
    observable: Reals,
    state: Reals,
    shots: Reals,
    places: Integers,
    outcomes: Reals,
    inverse: Reals,
    noise: Reals,
) -> float:
    d, true, independent = len(outcomes), 0.0, 1e-300
    totals, parts, seen = np.zeros(len(state)), np.empty(d), np.empty(d)
    for basis in range(len(places)):
        for string in range(d):
            totals[places[basis, string]] += shots[basis]
    for basis in range(len(places)):
        for string in range(d):
            place = places[basis, string]
            parts[string], seen[string] = observable[place] / totals[place], state[place]
            independent += shots[basis] * parts[string] * parts[string] * noise[string]
        total = first = second = 0.0
        for outcome in range(d):
            chance = weight = 0.0
            for string in range(d):
                chance += outcomes[outcome, string] * seen[string]
                weight += parts[string] * inverse[string, outcome]
            chance = shots[basis] * max(chance, 0.0) + _STRAY / d
            total, first, second = total + chance, first + chance * weight, second + chance * weight * weight
        true += shots[basis] * max(second - first * first / total, 0.0) / total
    return true / independent
