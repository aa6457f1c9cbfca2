"""The likelihood of counts, in one form for shots and for Poisson counts."""

from functools import cached_property

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import hermitian_part
from ketlearn.state.counts import Counts
from ketlearn.state.measurement import PauliBases, Ratio
from ketlearn.state.readout import Readout


class Likelihood:
    """Count k has mean rates_k tr(E_k X) + accidentals_k, where X is the state times an intensity near 1.

    Shots are the case in which the rate is the total of the basis. Solvers work on Z = √G X √G, with
    G the sum of rates_k E_k over the total count: then the effects sum to I, and tr Z is about 1.
    """

    def __init__(
        self, counts: Counts, readout: Readout | None = None, efficiency: Reals | None = None
    ) -> None:
        self.counts, self.readout, self.efficiency = counts, readout, efficiency
        self.measurement, self.observed = counts.measurement, counts.observed
        if readout is not None and isinstance(self.measurement, PauliBases):
            self.measurement = PauliBases(self.measurement.bases, counts.qubits, readout)
        self.dimension, self.total = 1 << counts.qubits, counts.total
        self.accidentals = counts.accidentals
        if self.accidentals is not None and not self.accidentals.any():
            self.accidentals = None
        self.fixed_totals = counts.exposure is None
        self.whitening: Complexes | None = None
        exposure = counts.exposure
        if exposure is None:
            if efficiency is None:
                self.rates: Reals = self.observed.sum(axis=1, keepdims=True)
                return
            exposure = (self.observed @ (1 / efficiency))[:, None]  # the shots before any were lost
        exposure = exposure if efficiency is None else exposure * efficiency
        exposure = exposure / exposure.max()
        values, vectors = np.linalg.eigh(self.measurement.combine(exposure))
        self.rates = exposure * (self.total / values.mean())
        if values[0] < (1 - 1e-13) * values[-1]:
            seen = values > 1e-12 * values[-1]
            self.whitening = vectors[:, seen] * np.sqrt(values.mean() / values[seen])

    @property
    def size(self) -> int:
        """The dimension of Z: less than the state's if no effect reaches some part of the space."""
        return self.dimension if self.whitening is None else self.whitening.shape[1]

    @cached_property
    def coverage(self) -> Reals | None:
        """The shots that measured each Pauli string, if every outcome of a basis has the same rate."""
        if not isinstance(self.measurement, PauliBases):
            return None
        if self.rates.shape[1] > 1 and (self.rates != self.rates[:, :1]).any():
            return None
        return pauli.tally(np.ascontiguousarray(self.rates[:, 0]), self.measurement.masks, self.dimension)

    @property
    def directions(self) -> int:
        """A bound on the number of independent directions that were measured, of the d² there are."""
        measured = np.count_nonzero(self.rates if self.coverage is None else self.coverage)
        return min(int(measured), self.dimension**2)

    @cached_property
    def ratio(self) -> Ratio:
        """The map from Z to R. The gradient of the log-likelihood is total * (R - I)."""
        background = None
        if self.accidentals is not None:
            background = self.accidentals / np.where(self.rates > 0, self.rates, 1)
        plain = self.measurement.ratio(self.observed / self.total, background)
        if self.whitening is None:
            return plain
        return lambda whitened: self.whiten(plain(self.unwhiten(whitened)))

    def unwhiten(self, whitened: Complexes) -> Complexes:
        """Return X, given Z."""
        if self.whitening is None:
            return whitened
        return self.whitening @ whitened @ self.whitening.conj().T

    def whiten(self, observable: Complexes) -> Complexes:
        """Return the matrix whose trace with Z is the observable's trace with X."""
        if self.whitening is None:
            return observable
        return self.whitening.conj().T @ observable @ self.whitening

    def state(self, whitened: Complexes) -> Complexes:
        """Return the density matrix, given Z."""
        scaled = hermitian_part(self.unwhiten(whitened))
        return np.asarray(scaled / scaled.trace().real)

    def slack(self, ratio: Complexes) -> Complexes:
        """Return I - R as a matrix that acts on X: the fall in log-likelihood, for each count."""
        slack = np.eye(self.size) - ratio
        if self.whitening is None:
            return np.asarray(slack)
        inverse = self.whitening / np.vecdot(self.whitening.T, self.whitening.T)
        return np.asarray(inverse @ slack @ inverse.conj().T)

    def signal(self, matrix: Complexes) -> Reals:
        """Return the counts that a positive X is expected to give, without accidentals."""
        signal = self.measurement.probabilities(matrix)
        np.maximum(signal, 0, out=signal)
        signal *= self.rates
        return signal

    def means(self, matrix: Complexes) -> Reals:
        """Return the expected counts, given X."""
        return self.signal(matrix) if self.accidentals is None else self.signal(matrix) + self.accidentals

    def predict(self, rho: Complexes) -> Reals:
        """Return the expected counts of a density matrix, at the intensity that gives the observed total."""
        signal, background = self.signal(rho), 0 if self.accidentals is None else self.accidentals
        return np.asarray(signal * (max(self.total - np.sum(background), 0) / signal.sum()) + background)

    def log_likelihood(self, means: Reals) -> float:
        """Return the log-likelihood of expected counts, less that of a perfect fit."""
        seen = self.observed > 0
        counts, expected = self.observed[seen], np.maximum(means[seen], 1e-300)
        return float(counts @ np.log(expected / counts) + self.total - means.sum())
