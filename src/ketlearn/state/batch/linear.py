"""Linear inversion."""

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes
from ketlearn.core.errors import InputError
from ketlearn.state.batch.design import Design
from ketlearn.state.batch.likelihood import Likelihood
from ketlearn.state.measurement import PauliBases


def invert(likelihood: Likelihood) -> Complexes:
    """Return the least-squares matrix of unit trace. It need not be positive."""
    if (direct := direct_inversion(likelihood)) is not None:
        return direct
    signal = likelihood.observed - (0 if likelihood.accidentals is None else likelihood.accidentals)
    matrix = Design(likelihood).estimate(signal, exact=True)
    if not matrix.trace().real > 0:
        raise InputError(
            "Linear inversion of these counts has no positive trace. Use the method mle or auto."
        )
    return np.asarray(matrix / matrix.trace().real)


def direct_inversion(likelihood: Likelihood) -> Complexes | None:
    """Return the matrix whose Pauli expectations are the pooled averages, for whole Pauli bases.

    Strings that no basis measured get zero. Other counts, and counts with no signal, give None.
    """
    measurement, coverage = likelihood.measurement, likelihood.coverage
    if coverage is None or not isinstance(measurement, PauliBases):
        return None
    table, stages = likelihood.observed, pauli.hadamards(measurement.qubits)
    if likelihood.accidentals is not None:
        table = table - likelihood.accidentals
    if (readout := measurement.readout) is not None:
        if readout.per_qubit:
            stages = stages @ np.linalg.inv(readout.factors)
        else:
            table = table @ np.linalg.inv(readout.matrix).T
    averages = pauli.contract(table, measurement.masks, stages) / np.where(coverage > 0, coverage, 1)
    if not averages[0, 0] > 0:
        return None
    return pauli.from_coefficients(averages / (averages[0, 0] * likelihood.dimension))
