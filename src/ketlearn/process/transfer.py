"""Intervals for every entry of a large transfer matrix at once."""

import math

import numpy as np

from ketlearn.core import progress
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.process.representations import Dims, transfer_matrix
from ketlearn.state.estimate import Z_95
from ketlearn.state.estimators.design import Design
from ketlearn.state.estimators.figures import FigureEstimator

_DRAWS = 200  # which give each standard deviation to 5%
_FLOOR = 0.5  # counts, since no outcome is trusted to be impossible


def plain_intervals(figures: FigureEstimator, inputs: Dims, outputs: Dims) -> tuple[Reals, Reals]:
    """Return the entries by unweighted least squares, and the half-widths of their 95% intervals.

    The best weights differ for each entry, and would take a solve each. These serve all, and their variances
    come from draws of the shot noise and of the readout's calibration. An entry that was not measured gets an
    infinite width.
    """
    intervals, rng = figures.intervals, np.random.default_rng(0)
    likelihood, design = intervals.likelihood, Design(intervals.likelihood)

    def response(change: Reals) -> Reals:
        moved = design.estimate(intervals.centred(change))
        return entries((moved - moved.trace().real * intervals.rho) / intervals.pilot.trace().real)

    def entries(matrix: Complexes) -> Reals:
        return transfer_matrix(matrix * math.prod(inputs), inputs, outputs)

    spreads, variances = np.sqrt((likelihood.observed + intervals.means) / 2 + _FLOOR), 0.0
    spreads *= math.sqrt(figures.noise.dispersion if figures.noise else 1)
    for _ in progress.steps(range(_DRAWS)):
        change = spreads * (2 * rng.integers(2, size=spreads.shape, dtype=np.int8) - 1)
        if likelihood.readout is not None and likelihood.readout.shots is not None:
            other = likelihood.of(likelihood.counts, likelihood.readout.recalibrated(rng))
            change += other.means(intervals.pilot) - intervals.means
        variances += response(change) ** 2 / _DRAWS  # type: ignore[assignment]
    hidden = np.abs(entries(likelihood.operators.compose(figures.span.hidden / likelihood.dimension))) > 0.5
    centres = entries(intervals.rho) + response(likelihood.observed - intervals.means)
    return centres, np.where(hidden, np.inf, Z_95 * np.sqrt(variances))
