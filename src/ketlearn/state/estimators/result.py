"""A fitted state, with its figures and their error bars."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ketlearn.core import density, pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.io.archive import Archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators import storage
from ketlearn.state.estimators.causes import Cause
from ketlearn.state.estimators.figures import Figures
from ketlearn.state.estimators.goodness import REJECTION
from ketlearn.state.estimators.hardware import blas_for
from ketlearn.state.estimators.inference import Inference
from ketlearn.state.estimators.intervals import Interval
from ketlearn.state.estimators.noise import Excess
from ketlearn.state.estimators.wording import fit_summary
from ketlearn.state.labels import pauli_mask, size_of
from ketlearn.state.states import as_target
from ketlearn.state.summary import Summary


class Fit:
    """The result of `state.fit`. Intervals and the p-value are computed when first asked for.

    `rho` is the density matrix. `gap` bounds, in nats, how far the maximisation behind it stopped below the
    greatest log-likelihood; it is None for linear inversion.

    Under "auto", each figure comes from the estimator that is best for it, and so may differ from that of
    `rho`. Under "mle" and "linear", it is the figure of `rho`.
    """

    def __init__(self, rho: Complexes, method: str, gap: float | None, inference: Inference) -> None:
        self.rho, self.method, self.gap, self._inference = rho, method, gap, inference
        self.counts = inference.likelihood.counts
        self.dims, self.qubits, self._shots_only = self.counts.dims, self.counts.qubits, False

    def __repr__(self) -> str:
        purity = density.overlap(self.rho, self.rho)
        return f"Fit({size_of(self.dims)}, method={self.method!r}, purity={purity:.4f})"

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def summary(self, target: Any = None, expect: Sequence[str] = (), *, name: str | None = None) -> Summary:
        """Return the figures with their intervals, the test of the fit, and the matrix, ready to print.

        Args:
            target: A state to give the fidelity to, as for `fidelity`.
            expect: Observables to give the means of, such as `["ZZ", "XX"]`.
            name: What to call a target that is not given by name.

        Returns:
            What `ketlearn state fit` prints. `print(fit)` is this with no target.

        Raises:
            InputError: If the target or an observable does not fit the state.
        """
        return fit_summary(self, target, expect, name)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.rho, dtype=dtype, copy=copy)

    def fidelity(self, target: str | ArrayLike) -> Estimate:
        """Return the squared fidelity to a named state, a ket or a density matrix."""
        state = as_target(target, self.dims)
        value = (
            density.overlap(state, self.rho @ state) if state.ndim == 1 else density.fidelity(self.rho, state)
        )
        return self._estimate(value, (0, 1), lambda figures: figures.fidelity(state))

    def expect(self, observable: str | ArrayLike) -> Estimate:
        """Return the expectation of a Pauli string, such as "XIZ", or of a Hermitian matrix."""
        dimension = len(self.rho)
        if isinstance(observable, str):
            if set(self.dims) != {2}:
                raise InputError(
                    f"Pauli strings are of qubits. For dims {self.dims}, give a Hermitian matrix."
                )
            unit = np.zeros((dimension, dimension))
            unit.flat[pauli_mask(observable, self.qubits)] = 1
            matrix, limits = pauli.compose(unit), (2 * float(unit[0, 0]) - 1, 1.0)
        else:
            matrix = density.as_hermitian(observable, "The observable")
            if len(matrix) != dimension:
                raise InputError(f"The observable has dimension {len(matrix)}, where {dimension} is needed.")
            values = np.linalg.eigvalsh(matrix)
            limits = (float(values[0]), float(values[-1]))
        value = density.overlap(matrix, self.rho)
        return self._estimate(value, limits, lambda figures: figures.expectation(matrix, limits))

    @cached_property
    def purity(self) -> Estimate:
        """tr rho²."""
        value = density.overlap(self.rho, self.rho)
        return self._estimate(value, (1 / len(self.rho), 1), lambda figures: figures.purity)

    @cached_property
    def concurrence(self) -> Estimate:
        """Wootters' concurrence, for two qubits."""
        if self.dims != (2, 2):
            raise InputError(f"Concurrence needs two qubits, but this state has {size_of(self.dims)}.")
        return self._estimate(density.concurrence(self.rho), (0, 1), lambda figures: figures.concurrence)

    @cached_property
    def spectrum(self) -> Reals:
        """The eigenvalues, largest first."""
        return density.spectrum(self.rho)

    @cached_property
    def entropy(self) -> Estimate:
        """The von Neumann entropy in bits. Its interval is wide where noise hides the small eigenvalues."""
        return self._estimate(
            density.shannon(self.spectrum), (0, math.log2(len(self.rho))), lambda figures: figures.entropy
        )

    def shot_noise_only(self) -> "Fit":
        """Return this fit with the figures and intervals that it would have if shots were the only noise.

        That is the statistical error alone, for quoting beside the whole. It is too small on a restless
        apparatus.
        """
        other = Fit(self.rho, self.method, self.gap, self._inference)
        other._shots_only = True
        return other

    @property
    def p_value(self) -> float | None:
        """The chance of a misfit this large, if one state gave all the counts. None if they have no shots."""
        with blas_for(self.counts):
            return self._inference.p_value if self.counts.has_shots else None

    @property
    def rejected(self) -> bool:
        """Whether no one state explains the counts, at the 1% level."""
        return self.p_value is not None and self.p_value < REJECTION

    @property
    def excess(self) -> Excess | None:
        """The noise that was measured beyond the shots, which the intervals allow for. None without shots."""
        with blas_for(self.counts):
            return self._inference.noise.excess if self.counts.has_shots else None

    @property
    def causes(self) -> list[Cause]:
        """The faults that would explain the counts, the likeliest first. It may be empty."""
        with blas_for(self.counts):
            return list(self._inference.causes)

    @property
    def corrections(self) -> list[str]:
        """What the likelihood allows for: readout error, detector efficiencies, exposures and accidentals."""
        return self._inference.likelihood.corrections

    @property
    def unmeasured_count(self) -> int:
        """How many Pauli strings the measurement leaves open."""
        return int(np.count_nonzero(self._inference.span.hidden.ravel()[1:]))

    @property
    def unmeasured(self) -> list[str]:
        """The Pauli strings that the measurement leaves open."""
        return self.first_unmeasured(self.unmeasured_count)

    def first_unmeasured(self, most: int) -> list[str]:
        """Return at most this many of `unmeasured`."""
        masks = np.flatnonzero(self._inference.span.hidden.ravel()[1:])[:most] + 1
        return sorted(self.counts.measurement.operators.label(int(mask)) for mask in masks)

    @property
    def expected(self) -> Reals:
        """The counts that `rho` predicts, in the shape of `counts.observed`."""
        return self._inference.likelihood.predict(self.rho)

    def save(self, path: PathLike) -> None:
        """Write the state with its counts, so that `state.load` gives back the error bars too."""
        settings, arrays = storage.pack(self._inference.likelihood)
        settings |= {"method": self.method, "gap": self.gap, "seed": self._inference.seed}
        Archive("state", settings, {"rho": self.rho, **arrays}).save(path)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Invert `save`."""
        settings, likelihood = archive.settings, storage.unpack(archive)
        rho = np.asarray(archive.arrays["rho"], complex).reshape(2 * (likelihood.dimension,))
        as_target(rho)
        return cls(
            rho, str(settings["method"]), settings["gap"], Inference(likelihood, int(settings["seed"]))
        )

    def _estimate(self, of_rho: float, limits: Interval, best: Callable[[Figures], Estimate]) -> Estimate:
        """Return the best estimate of a figure or, for other methods, that of rho in the same interval."""
        value, inference = float(min(max(of_rho, limits[0]), limits[1])), self._inference
        if not self.counts.has_shots:
            return Estimate(value, math.nan, math.nan)
        with blas_for(self.counts):
            found = best(inference.shot_figures if self._shots_only else inference.figures)
        return (
            found if self.method == "auto" else Estimate(value, min(found.low, value), max(found.high, value))
        )
