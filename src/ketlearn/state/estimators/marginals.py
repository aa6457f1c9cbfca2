"""The state of some sites, from the counts of all.

Shots in Pauli bases are added up over the other qubits, and fitted afresh. That needs detectors that err one
qubit at a time. Other counts cannot be added up, so each figure is then asked of the whole state, as a
function of its partial trace. Either way, every correction and the noise beyond the shots carry over.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ketlearn.core import density
from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.operators import operator_basis
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.curved import Curved, OfSubsystem
from ketlearn.state.estimators.entanglement import negativity
from ketlearn.state.estimators.figures import FigureEstimator
from ketlearn.state.estimators.functions import Function
from ketlearn.state.estimators.intervals import Interval
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.span import Span
from ketlearn.state.estimators.subsystems import Subsystem
from ketlearn.state.estimators.sweeps import Sweeps
from ketlearn.state.labels import from_digits, to_digits
from ketlearn.state.measurements import PauliBases
from ketlearn.state.readout import Readout
from ketlearn.state.repeats import MOST_SWEEPS, Repeats

_DISAGREE = 0.02  # the p-value below which the visits to a reduced basis are kept apart


def added_up(likelihood: Likelihood, part: Subsystem) -> Likelihood | None:
    """Return the likelihood of the counts of some qubits, or None if those cannot be added up.

    A reduced basis is measured once for each basis of the other qubits. Where those visits disagree, they are
    kept apart as sweeps are, so that the sum does not hide their scatter.
    """
    counts, readout, sites = likelihood.counts, likelihood.readout, list(part.sites)
    if not (isinstance(counts.measurement, PauliBases) and likelihood.plain):
        return None
    if readout is not None:
        if not readout.per_qubit:
            return None
        readout = Readout(readout.factors[sites], None if readout.shots is None else readout.shots[sites])
    letters = to_digits(counts.measurement.bases, 3, len(part.whole))[:, sites]
    bases, rows = np.unique(from_digits(letters, 3), return_inverse=True)

    def summed(table: Reals, visits: Integers | int = 0) -> Reals:
        split = table.reshape(-1, *part.whole).transpose(0, *np.add([*sites, *part.others], 1))
        sums = np.zeros((np.max(visits) + 1, len(bases), 2 ** len(sites)))
        np.add.at(
            sums.reshape(-1, sums.shape[2]),
            visits * len(bases) + rows,
            split.reshape(len(table), sums.shape[2], -1).sum(axis=2),
        )
        return sums

    repeats = None
    if counts.repeats is not None:
        repeats = Repeats(np.concatenate([summed(sweep) for sweep in counts.repeats.observed]))
    elif counts.has_shots and len(bases) < len(rows):
        order, visits = np.argsort(rows, kind="stable"), np.empty_like(rows)
        visits[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
        apart = Repeats(summed(counts.observed, visits % MOST_SWEEPS))
        repeats = apart if Sweeps(apart).p_value < _DISAGREE else None
    times = counts.order
    if times is not None:
        times = (np.bincount(rows, times[:, 0]) / np.bincount(rows))[:, None]
    measurement, observed = PauliBases(bases, len(sites)), summed(counts.observed)[0]
    counts = replace(counts, measurement=measurement, observed=observed, repeats=repeats, order=times)
    return Likelihood(
        replace(counts, site_names=counts.site_names and counts.site_names.of(len(sites))), readout
    )


def hidden_strings(span: Span, part: Subsystem) -> NDArray[np.bool_]:
    """Return which strings of some sites the counts leave open, as [z, x]."""
    if part.is_whole:
        return span.hidden
    traced = part.trace(span.likelihood.operators.compose(span.hidden * 1.0))
    return np.asarray(np.abs(operator_basis(part.dims).decompose(traced)) > 0.5)


class MarginalFigures:
    """The figures of a `part` of the state, as `FigureEstimator` gives those of the `whole`."""

    def __init__(self, whole: FigureEstimator, part: Subsystem) -> None:
        self._whole, self._part, self._dimension = whole, part, math.prod(part.dims)

    def curved(self, figure: Curved) -> Estimate:
        """Return a figure that is not linear."""
        return self._whole.curved(OfSubsystem(figure, self._part))

    def expectation(self, observable: Complexes, limits: Interval) -> Estimate:
        """Return tr(O ρ), given the ends of the spectrum of O."""
        return self._whole.expectation(self._part.embed(observable), limits)

    def fidelity(self, target: Complexes) -> Estimate:
        """Return the fidelity to a ket or a density matrix."""
        matrix = density.to_matrix(target)
        if density.overlap(matrix, matrix) > 1 - 1e-12:
            return self.expectation(matrix, (0, 1))
        return self.curved(Function(lambda rho: density.fidelity(rho, matrix), (0, 1)))

    @cached_property
    def purity(self) -> Estimate:
        """tr ρ²."""
        return self.curved(Function(lambda rho: density.overlap(rho, rho), (1 / self._dimension, 1)))

    @cached_property
    def entropy(self) -> Estimate:
        """The von Neumann entropy in bits."""
        return self.curved(Function(density.entropy, (0, math.log2(self._dimension))))

    @cached_property
    def concurrence(self) -> Estimate:
        """Wootters' concurrence, which is above zero only if the negativity is."""
        found = self.curved(Function(density.concurrence, (0, 1)))
        return found if self.curved(negativity(Subsystem((2, 2), (0,)))).low > 0 else replace(found, low=0.0)
