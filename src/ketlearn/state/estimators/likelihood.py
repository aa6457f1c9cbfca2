"""The likelihood of counts, in one form for shots and for Poisson counts."""

import math
from copy import copy
from functools import cached_property

import numpy as np

from ketlearn.core import blocks
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import from_spectrum, hermitian_part, trace
from ketlearn.core.devices import Array, Device, fetch, identity, namespace, on_host, put
from ketlearn.core.eigen import Eigen
from ketlearn.core.krylov import thin_root
from ketlearn.state.corrections import Corrections
from ketlearn.state.counts import Counts
from ketlearn.state.formats.kwiat.effects import CROSSTALK
from ketlearn.state.measurements import Measurement, Ratio
from ketlearn.state.measurements.gradients import Gradient, OfBases, Rotations
from ketlearn.state.models.density import UNCONSTRAINED, DensityMatrix
from ketlearn.state.readout import Readout

_LARGE_TABLE, _LARGE_DIMENSION = 2**17, 2**8  # from which `signals` forms no matrix in double precision
_FEW_BASES = 64  # levels for each basis, from which a matrix of low rank is rotated into each


class Likelihood:
    """Count k has mean μ_k = rates_k tr(E_k X) + accidentals_k, for a state X of intensity near 1.

    The log-likelihood is Poisson's, L = Σ_k (n_k ln μ_k - μ_k). Shots are the case in which the rate is the
    total of the basis: the maximum is then that of the multinomial law. Let G = Σ_k rates_k E_k / N, for N
    counts in all. Solvers work on Z = √G X √G (Řeháček et al. 2007), in which the effects sum to I and tr Z
    is about 1. That would not keep a model's constraint, so under one Z is X itself.

    Args:
        counts: The counts, with their measurement.
        readout: The errors of the detectors.
        efficiency: The relative efficiency of each outcome of a basis.
        device: Where its tables and matrices lie.
        model: What X must be.
    """

    def __init__(
        self,
        counts: Counts,
        readout: Readout | None = None,
        efficiency: Reals | None = None,
        device: Device = None,
        model: DensityMatrix = UNCONSTRAINED,
    ) -> None:
        self.counts, self.readout, self.efficiency, self.model = counts, readout, efficiency, model
        self.dimension, self.fixed_totals = counts.measurement.dimension, counts.exposure is None
        self.operators = counts.measurement.operators
        self._place(device)
        self.rates: Array
        self._effect_sum: Array | None = None
        if self.fixed_totals and efficiency is None:
            self.rates = self.observed.sum(axis=1, keepdims=True)
            self.total = float(self.rates.sum())
            self.rates *= self.measurement.inputs
            return
        self.total = float(self.observed.sum())
        detected = 1 if efficiency is None else put(efficiency, device)
        if counts.exposure is None:
            exposure = (self.observed @ (1 / detected))[:, None] * detected  # from the shots before any loss
        else:
            exposure = put(counts.exposure, device) * detected
        exposure = exposure / exposure.max()
        self._effect_sum = self.measurement.combine(exposure)
        self.rates = exposure * (self.total * self.dimension / trace(self._effect_sum))

    def of(self, counts: Counts, readout: Readout | None) -> "Likelihood":
        """Return the likelihood of other counts, or of another readout, with all else the same."""
        return Likelihood(counts, readout, self.efficiency, self.device, self.model)

    def redrawn(self, observed: Array) -> "Likelihood":
        """Return the likelihood of other `plain` counts with the same totals. `counts` stay the old ones."""
        other = copy(self)
        vars(other).pop("averages", None)
        other.observed = observed
        return other

    @cached_property
    def whitening(self) -> Array | None:
        """The map W for which X = W Z W†, unless that is I."""
        if self._effect_sum is None or self.model.fixed is not None:
            return None
        eigen = Eigen(self._effect_sum)
        values = eigen.values
        if values[0] >= (1 - 1e-13) * values[-1]:
            return None
        return eigen.root(values.mean() / np.where(values > 1e-12 * values[-1], values, np.inf))

    def _place(self, device: Device) -> None:
        counts, self.device = self.counts, device
        measurement = counts.measurement if self.readout is None else counts.measurement.through(self.readout)
        self.measurement: Measurement = measurement if device is None else measurement.on(device)
        self.observed = put(counts.observed, device)
        self.accidentals: Array | None = None
        if counts.accidentals is not None and counts.accidentals.any():
            self.accidentals = put(counts.accidentals, device)

    def on_host(self) -> "Likelihood":
        """Return this likelihood on the host, with the same meaning of Z."""
        if self.device is None:
            return self
        host = copy(self)
        for name in ("coverage", "averages"):
            vars(host).pop(name, None)
        host._place(None)
        host._effect_sum = None if self._effect_sum is None else fetch(self._effect_sum)
        host.rates, host.whitening = (
            fetch(self.rates),
            None if self.whitening is None else fetch(self.whitening),
        )
        return host

    @property
    def size(self) -> int:
        """The dimension of Z: less than the state's if no effect reaches some part of the space."""
        return self.dimension if self.whitening is None else self.whitening.shape[1]

    @cached_property
    def coverage(self) -> Array | None:
        """The shots that measured each Pauli string, if every outcome of a basis has the same rate."""
        if self.rates.ndim == 1 or (self.rates.shape[1] > 1 and (self.rates != self.rates[:, :1]).any()):
            return None
        return self.measurement.tally(fetch(self.rates[:, 0]))

    @cached_property
    def averages(self) -> Array | None:
        """The pooled average of each Pauli string, and zero if it has none, for whole Pauli bases.

        Other counts, and counts with no signal, give None.
        """
        measurement, coverage = self.measurement, self.coverage
        if coverage is None:
            return None
        if self.readout is not None:
            measurement = measurement.through(
                Readout(np.asarray(np.linalg.inv(self.readout.factors).mT, float))
            )
        sums = measurement.sums(self.net_counts)
        averages = sums / namespace(sums).where(coverage > 0, coverage, np.inf)
        return averages / unit if (unit := float(averages[0, 0])) > 0 else None

    @property
    def parameters(self) -> int:
        """The real numbers that fix X: d², less the constraints."""
        return self.dimension**2 - (0 if self.model.fixed is None else int(self.model.fixed.sum()))

    @cached_property
    def directions(self) -> int:
        """A bound on how many of those were measured."""
        if self.coverage is not None:
            return int((self.coverage > 0).sum())
        outcomes = self.counts.observed.size // math.prod(self.rates.shape)
        return min(int((self.rates > 0).sum()) * outcomes, self.parameters)

    def ratio(self) -> Ratio:
        """Return the map from Z to R, for one thread. The log-likelihood has gradient total * (R - I)."""
        plain = self.measurement.ratio(self.observed, self.total, self._background)
        if self._effect_sum is not None and self.model.fixed is not None:
            effect_sum = self._effect_sum * (self.dimension / trace(self._effect_sum))
            offset = identity(self.dimension, effect_sum) - effect_sum
            return lambda matrix: plain(matrix) + offset
        if self.whitening is None:
            return plain
        return lambda whitened: self.whiten(plain(self.unwhiten(whitened)))

    def gradient(self) -> Gradient | None:
        """Return a quicker way than `ratio` to the gradient on a factor of Z, if there is one."""
        if self.device is not None or self.model.fixed is not None:
            return None
        return self.measurement.gradient(self.observed, self._background, self.whitening)

    @property
    def plain(self) -> bool:
        """Whether the counts are shots, with no loss and no background."""
        return self.fixed_totals and self.efficiency is None and self.accidentals is None

    @property
    def corrections(self) -> list[str]:
        """The name of each fault of the apparatus that the means allow for."""
        found = Corrections()
        found.note(self.counts.exposure, self.accidentals, crosstalk=CROSSTALK in self.counts.notes)
        return found.names(readout=self.readout is not None, efficiency=self.efficiency is not None)

    @property
    def _background(self) -> Array | None:
        return None if self.accidentals is None else self.accidentals / (self.rates + (self.rates == 0))

    def unwhiten(self, whitened: Array) -> Array:
        """Return X, given Z."""
        if self.whitening is None:
            return whitened
        return self.whitening @ whitened @ self.whitening.conj().T

    def whiten(self, observable: Array) -> Array:
        """Return the matrix whose trace with Z is the observable's trace with X."""
        if self.whitening is None:
            return observable
        return self.whitening.conj().T @ observable @ self.whitening

    def state(self, whitened: Array) -> Complexes:
        """Return the density matrix on the host, given Z."""
        scaled = hermitian_part(self.unwhiten(whitened))
        return fetch(scaled / trace(scaled))

    def slack(self, ratio: Array) -> Array:
        """Return I - R as a matrix that acts on X: the fall in log-likelihood, for each count."""
        slack = identity(self.size, ratio) - ratio
        return slack if self.whitening is None else self._inverse @ slack @ self._inverse.conj().T

    def scaled(self, matrix: Array) -> Array:
        """Return Z, given X."""
        return matrix if self.whitening is None else self._inverse.conj().T @ matrix @ self._inverse

    @property
    def _inverse(self) -> Array:
        """The adjoint of the whitening's pseudo-inverse."""
        assert self.whitening is not None
        return self.whitening / (abs(self.whitening) ** 2).sum(axis=0)

    @property
    def net_counts(self) -> Array:
        """The counts less the accidentals."""
        return self.observed if self.accidentals is None else self.observed - self.accidentals

    def signal(self, matrix: Array) -> Array:
        """Return the counts that a positive X is expected to give, without accidentals."""

        def scale(chances: Array, rates: Array) -> None:
            chances[chances < 0] = 0
            chances *= rates

        few = self.plain and self.dimension >= _FEW_BASES * len(self.observed) and on_host(matrix)
        if (
            few
            and (root := thin_root(matrix)) is not None
            and isinstance(turns := self.gradient(), Rotations)
        ):
            return turns.table(root, np.ones(root.shape[1])) * self.rates
        blocks.by_rows(scale, signal := self.measurement.probabilities(matrix), self.rates)
        return signal

    def signals(self, vectors: Array, weights: Reals, floors: Reals, places: Array) -> tuple[Array, Reals]:
        """Return the `signal` at some flat places of each matrix Σ_i w_i |v_i><v_i| + floor I, and its sum.

        Args:
            vectors: The v_i, as unit columns.
            weights: w, as [matrix, i].
            floors: One for each matrix.
            places: In the flattened table.
        """
        large = self.counts.observed.size >= _LARGE_TABLE or self.dimension >= _LARGE_DIMENSION
        quick = self.gradient() if large and self.plain and self.coverage is not None else None
        if isinstance(quick, OfBases):
            rates = self.rates[places // self.dimension, 0]
            white = 1 if self.readout is None else self.readout.matrix.sum(axis=1)[places % self.dimension]
            chances = quick.chances(vectors, weights, places) + floors[:, None] * white
            return chances.clip(0) * rates, self.total * (weights.sum(axis=1) + floors * self.dimension)
        rows, sums = [], []
        for own, floor in zip(weights, floors.tolist(), strict=True):
            signal = self.signal(from_spectrum(own, vectors, floor))
            rows.append(signal.take(places))
            sums.append(signal.sum())
        xp = namespace(vectors)
        return xp.stack(rows), fetch(xp.stack(sums))

    def means(self, matrix: Array) -> Array:
        """Return the expected counts, given X."""
        return self.signal(matrix) if self.accidentals is None else self.signal(matrix) + self.accidentals

    def predict(self, rho: Complexes) -> Reals:
        """Return the expected counts of a density matrix, at the intensity that gives the observed total."""
        signal, background = self.signal(rho), 0 if self.accidentals is None else self.accidentals
        return np.asarray(signal * (max(self.total - np.sum(background), 0) / signal.sum()) + background)

    def log_likelihood(self, means: Array) -> float:
        """Return the log-likelihood of expected counts, less that of a perfect fit."""
        seen = self.observed > 0
        counts, expected = self.observed[seen], means[seen].clip(1e-300)
        return float(counts @ namespace(means).log(expected / counts) + self.total - means.sum())
