"""The likelihood of counts, in one form for shots and for Poisson counts."""

from functools import cached_property
from typing import Self

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import hermitian_part
from ketlearn.state.counts import Counts
from ketlearn.state.measurement import PauliBases, Ratio


class Likelihood:
    """Count k has mean rates_k tr(E_k X) + accidentals_k, where X is the state times an intensity near 1.

    Shots are the case in which the rate is the total of the basis. Solvers work on Z = √G X √G, with
    G the sum of rates_k E_k over the total count: then the effects sum to I, and tr Z is about 1.
    """

    def __init__(self, counts: Counts) -> None:
        self.counts, self.measurement, self.observed = counts, counts.measurement, counts.observed
        self.dimension, self.total = 2**counts.qubits, counts.total
        self.accidentals = counts.accidentals if np.any(counts.accidentals) else None
        self.whitening: Complexes | None = None
        if counts.exposure is None:
            self.rates: Reals = self.observed.sum(axis=1, keepdims=True)
            return
        exposure = counts.exposure / counts.exposure.max()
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

    def means(self, whitened: Complexes) -> Reals:
        """Return the expected counts, given Z."""
        means = self.measurement.probabilities(self.unwhiten(whitened))
        np.maximum(means, 0, out=means)
        means *= self.rates
        return means if self.accidentals is None else means + self.accidentals

    def log_likelihood(self, means: Reals) -> float:
        """Return the log-likelihood of expected counts, less that of a perfect fit."""
        seen = self.observed > 0
        counts, expected = self.observed[seen], np.maximum(means[seen], 1e-300)
        return float(counts @ np.log(expected / counts) + self.total - means.sum())

    def with_observed(self, observed: Reals) -> Self:
        """Return the likelihood of other counts from the same apparatus and exposures."""
        return type(self)(Counts(self.measurement, observed, self.counts.exposure, self.accidentals))
