"""Linear inversion: the matrix X that minimises Σ_k (n_k - μ_k(X))² / rates_k, positive or not.

The method "linear" then takes the nearest state (Smolin, Gambetta and Smith 2012).
"""

from contextlib import suppress

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.density import trace, unpacked
from ketlearn.core.devices import Array
from ketlearn.core.errors import InputError
from ketlearn.state.estimators.design import Design
from ketlearn.state.estimators.likelihood import Likelihood


def invert(likelihood: Likelihood) -> Array:
    """Return the least-squares matrix of unit trace. It need not be positive."""
    if likelihood.averages is not None:
        return pauli.compose(likelihood.averages / likelihood.dimension)
    matrix = _closed_form(likelihood)
    if matrix is None:
        matrix = _solve(likelihood)
    if matrix is None:
        matrix = Design(likelihood).estimate(likelihood.net_counts, exact=True)
    if not trace(matrix) > 0:
        raise InputError(
            "Linear inversion of these counts has no positive trace. Use the method mle or auto."
        )
    return matrix / trace(matrix)


def _closed_form(likelihood: Likelihood) -> Array | None:
    """Return the measurement's own inverse, if it has one and every outcome was watched."""
    rates = likelihood.rates
    return likelihood.measurement.inverse(likelihood.net_counts / rates) if (rates > 0).all() else None


def _solve(likelihood: Likelihood) -> Array | None:
    """Solve the normal equations of general effects, where they are well conditioned and that is quicker."""
    measurement, dimension, count = likelihood.measurement, likelihood.dimension, len(likelihood.observed)
    if likelihood.device is not None or likelihood.observed.ndim > 1 or count < dimension**2:
        return None
    if dimension > 16 and (count >= 2 * dimension**2 or dimension > 64):
        return None
    effects, roots = measurement.written(), np.sqrt(likelihood.rates)
    rows = (effects.real + effects.imag).reshape(count, -1)
    target = (likelihood.net_counts * (roots > 0)) @ rows
    rows *= roots[:, None]
    gram, probe = rows.T @ rows, np.cos(np.arange(dimension**2) ** 2)
    with suppress(np.linalg.LinAlgError):
        solution, response = np.linalg.solve(gram, np.array([target, probe]).T).T
        if response @ response * gram.diagonal().max() ** 2 < 1e20:
            return unpacked(solution.reshape(dimension, dimension))
    return None


def first_guess(likelihood: Likelihood) -> Array | None:
    """Return a Z of unit trace near the least-squares one, where that is cheap and the counts may fix it."""
    if likelihood.directions < likelihood.parameters:
        return None
    if likelihood.averages is not None:
        return invert(likelihood)
    matrix = _closed_form(likelihood)
    if matrix is None:
        if likelihood.dimension <= pauli.DENSE_DIMENSION:  # the steps that it would save are cheaper
            return None
        matrix = Design(likelihood).sketch(likelihood.net_counts)
    matrix = likelihood.scaled(matrix)
    return matrix / trace(matrix) if trace(matrix) > 0.1 else None
