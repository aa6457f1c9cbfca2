"""A fitted state, with its figures and their error bars."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ketlearn.core import density
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_FUNCTION_DIMENSION
from ketlearn.core.operators import operator_basis
from ketlearn.io.archive import Archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators import storage
from ketlearn.state.estimators.causes import Cause
from ketlearn.state.estimators.curved import Curved
from ketlearn.state.estimators.entanglement import BellValue, Chsh, best_analysers, negativity
from ketlearn.state.estimators.extras import Extras
from ketlearn.state.estimators.figures import FigureEstimator
from ketlearn.state.estimators.functions import Function
from ketlearn.state.estimators.goodness import REJECTION
from ketlearn.state.estimators.hardware import blas_for
from ketlearn.state.estimators.inference import Inference
from ketlearn.state.estimators.intervals import Interval
from ketlearn.state.estimators.marginals import MarginalFigures, added_up, hidden_strings
from ketlearn.state.estimators.noise import Excess
from ketlearn.state.estimators.rotations import Rotated, RotatedFidelity
from ketlearn.state.estimators.subsystems import Subsystem
from ketlearn.state.estimators.wording import fit_summary
from ketlearn.state.labels import size_of
from ketlearn.state.shadows.choice import INFORMATIVE
from ketlearn.state.shadows.dense import ShadowFigures, are_few
from ketlearn.state.states import as_target
from ketlearn.state.summary import Summary
from ketlearn.state.vocabulary import as_observable, listed


class Fit:
    """The result of `state.fit`. Intervals and the p-value are computed when first asked for.

    Each figure is an `Estimate` with a 95% interval, which allows for the shots, for the shots of a readout
    calibration, and for the noise that the counts show beyond them. Under "auto", each value comes from the
    estimator that is best for it, and so may differ from that of `rho`. Under "mle" and "linear", it is the
    figure of `rho`. Probabilities in place of counts give values with no interval.

    Attributes:
        rho: The density matrix, of shape (d, d).
        method: "auto", "mle" or "linear".
        gap: A bound, in nats, on how far the maximisation behind `rho` stopped below the greatest
            log-likelihood. It is None for linear inversion.
        counts: What was fitted.
        dims: The dimension of each site, from left to right.
        qubits: The number of sites.

    Args:
        inference: What computes the intervals and the test, from the counts.
        part: The sites that `rho` is of, for a reduced fit. By default, all.
    """

    def __init__(
        self,
        rho: Complexes | None,
        method: str,
        gap: float | None,
        inference: Inference,
        part: Subsystem | None = None,
    ) -> None:
        self.method, self._inference = method, inference
        if rho is not None:  # or else it is fitted when it is first needed
            self.rho, self.gap = rho, gap
        self.counts = counts = inference.likelihood.counts
        self._part = part or Subsystem(counts.dims, tuple(range(counts.qubits)))  # the sites that `rho` is of
        self.dims, self.qubits, self._shots_only = self._part.dims, len(self._part.sites), False
        self._names = counts.site_names
        if self._names and not self._part.is_whole:
            self._names = self._names.of(self.qubits)

    @cached_property
    def rho(self) -> Complexes:
        """The density matrix, of shape (d, d)."""
        with blas_for(self.counts):
            return self._inference.state(self.method)

    @cached_property
    def gap(self) -> float | None:
        """The most nats by which the fit behind `rho` stopped below the maximum. None for "linear"."""
        with blas_for(self.counts):
            return self._inference.gap(self.method)

    def __repr__(self) -> str:
        purity = density.overlap(self.rho, self.rho)
        return f"Fit({size_of(self.dims)}, method={self.method!r}, purity={purity:.4f})"

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def summary(
        self,
        target: Any = None,
        expect: Sequence[str] = (),
        *,
        name: str | None = None,
        cuts: Sequence[Iterable[int] | int] = (),
        tangle: bool = False,
        chsh: bool = False,
        free: str | None = None,
    ) -> Summary:
        """Return the figures with their intervals, the test of the fit, and the matrix, ready to print.

        Args:
            target: A state to give the fidelity to, as for `fidelity`.
            expect: Observables to give the means of, such as `["ZZ", "XX"]`.
            name: What to call a target that is not given by name.
            cuts: For each negativity to give, the sites on one side, such as `[[0], [0, 2]]`.
            tangle: Whether to give the tangle.
            chsh: Whether to give the best CHSH value, with its analysers.
            free: "z" or "local", to give the fidelity after those rotations too, with the angles.

        Returns:
            What `ketlearn state fit` prints. `print(fit)` is this with no target.

        Raises:
            InputError: If the target, an observable or a figure does not fit the state.
        """
        return fit_summary(self, target, expect, name, Extras(cuts, tangle, chsh, free))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.rho, dtype=dtype, copy=copy)

    @overload
    def fidelity(self, target: Any, *, free: None = None) -> Estimate: ...
    @overload
    def fidelity(self, target: Any, *, free: str) -> RotatedFidelity: ...
    def fidelity(self, target: Any, *, free: str | None = None) -> Estimate:
        """Return the squared fidelity (tr |√ρ √σ|)² to a target σ, which is <ψ|ρ|ψ> for a ket (Jozsa 1994).

        Args:
            target: A name such as "bell", a ket of shape (d,), a density matrix, a circuit, or a state of
                Qiskit, PennyLane or QuTiP.
            free: "z" for the best fidelity over a Z rotation of each qubit, or "local" for that over any
                rotation of each. The interval allows for the angles having been chosen on these counts.

        Returns:
            The fidelity. With `free`, it also has the `angles` and the rotated `target`.

        Raises:
            InputError: If the target does not fit the state, or `free` is unknown or is asked of qudits.
        """
        state = as_target(target, self.dims, self._names)
        if free is None:
            return self._fidelity(state)
        if set(self.dims) != {2}:
            raise InputError(f"free rotates qubits, but this state has {size_of(self.dims)}. Leave it out.")
        with blas_for(self.counts):
            best = Rotated(state, free, self.rho)
        # The interval for a mixed target already allows for the whole error of the estimate.
        found = curved_figure(self, best) if best.pure else self._fidelity(best.target)
        return RotatedFidelity(found.value, found.low, found.high, best.angles, best.target)

    def _fidelity(self, state: Complexes) -> Estimate:
        if state.ndim == 1 and (found := self._without_fit(lambda free: free.fidelity(state))):
            return found
        value = (
            density.overlap(state, self.rho @ state) if state.ndim == 1 else density.fidelity(self.rho, state)
        )
        return self._estimate(value, (0, 1), lambda figures: figures.fidelity(state))

    @overload
    def expect(self, observable: list[str] | tuple[str, ...]) -> list[Estimate]: ...  # type: ignore[overload-overlap]
    @overload
    def expect(self, observable: object) -> Estimate: ...
    def expect(self, observable: object) -> Estimate | list[Estimate]:
        """Return the mean tr(O ρ) of an observable, or of each of a list.

        Args:
            observable: "XIZ", "Z0Z1", a sum such as "0.5*Z0Z1 - X2" or `{"Z0Z1": 0.5}`, an operator of
                Qiskit, PennyLane or QuTiP, a Hermitian matrix, or an outcome such as "01" for its population.

        Returns:
            The mean with its 95% interval, or a list of them.

        Raises:
            InputError: If the observable cannot be read, or does not fit the state.
        """
        if (several := listed(observable)) is not None:
            return [self.expect(each) for each in several]
        matrix, limits = as_observable(observable, self.dims, self._names)
        value = density.overlap(matrix, self.rho)
        return self._estimate(value, limits, lambda figures: figures.expectation(matrix, limits))

    @cached_property
    def purity(self) -> Estimate:
        """The purity tr ρ², less what noise adds to it."""
        if found := self._without_fit(ShadowFigures.purity):
            return found
        value = density.overlap(self.rho, self.rho)
        return self._estimate(value, (1 / len(self.rho), 1), lambda figures: figures.purity)

    @cached_property
    def concurrence(self) -> Estimate:
        """The concurrence of two qubits, max(0, λ₁ - λ₂ - λ₃ - λ₄) (Wootters 1998).

        The λ are the singular values of √ρ (Y ⊗ Y) √ρ*, largest first.

        Raises:
            InputError: If the state is not of two qubits.
        """
        self._check_pair("Concurrence")
        return self._estimate(density.concurrence(self.rho), (0, 1), lambda figures: figures.concurrence)

    @property
    def tangle(self) -> Estimate:
        """The square of the concurrence of two qubits.

        Raises:
            InputError: If the state is not of two qubits.
        """
        self._check_pair("The tangle")
        return Estimate(self.concurrence.value**2, self.concurrence.low**2, self.concurrence.high**2)

    @cached_property
    def chsh(self) -> BellValue:
        """The most that a CHSH test of two qubits can give, with its analysers. Above 2, no local model does.

        It is 2 √(s₁² + s₂²), for the two largest singular values of T_ij = <σ_i ⊗ σ_j> (Horodecki,
        Horodecki and Horodecki 1995).

        Raises:
            InputError: If the state is not of two qubits.
        """
        self._check_pair("CHSH")
        found = curved_figure(self, Chsh())
        return BellValue(found.value, found.low, found.high, best_analysers(self.rho))

    def negativity(self, cut: Iterable[int] | int = (0,)) -> Estimate:
        """Return the negativity (‖ρ^T_A‖₁ - 1) / 2 across a cut (Vidal and Werner 2002).

        It is 1/2 for a Bell state. The state is shown to be entangled if `low` is above zero.

        Args:
            cut: The sites A on one side: from 0 at the left, or as Qiskit or PennyLane named them.

        Returns:
            The negativity.

        Raises:
            InputError: If a site is not there, or none is left for the other side.
        """
        return curved_figure(self, negativity(self._subsystem(cut)))

    def estimate(self, function: Callable[[Complexes], Any], limits: Interval | None = None) -> Estimate:
        """Return any real function of the state, with its interval.

        The bias that noise gives a curved function is simulated and taken off. A kink, as of `abs` or `max`,
        widens the interval. The function is called at most about 2 (d² + 400) times for complete counts.

        Args:
            function: Takes a density matrix of shape (d, d) and of full rank. It must be continuous: take
                a phase relative to one near it, so that it does not wrap.
            limits: The least and the most that it can be, if the estimate should be kept within them.

        Returns:
            The figure.

        Raises:
            InputError: If the function returns anything but a finite real number, or d is above 64.

        >>> from ketlearn.state import fit, simulate
        >>> found = fit(simulate([1, 0, 0, np.exp(0.3j)], seed=0)).estimate(lambda rho: np.angle(rho[3, 0]))
        >>> found.low < 0.3 < found.high
        True
        """
        if not callable(function):
            raise InputError(f"{function!r:.60} is no function. Give one of rho, or `expect` an observable.")
        if len(self.rho) > MAX_FUNCTION_DIMENSION:
            raise InputError(
                f"A function of {size_of(self.dims)} is past the limit of {MAX_FUNCTION_DIMENSION} levels. "
                "Keep the sites that it needs with `reduced`."
            )
        return curved_figure(self, Function(function, limits))

    def reduced(self, sites: Iterable[int] | int) -> "Fit":
        """Return the fit of some of the sites, with the others traced out. Every correction carries over.

        Shots in Pauli bases are added up over the other qubits and fitted afresh, so the sites may be
        determined where the whole is not. Other counts, and those with a correlated readout or unequal
        detectors, cannot be added up. `rho` is then the partial trace, and `counts`, `expected` and the test
        of fit stay those of the whole.

        Args:
            sites: From 0 at the left, or as Qiskit or PennyLane named them. The result numbers them from 0
                in this order: from the left, or for Qiskit's counts from the right.

        Returns:
            A fit with its own intervals.

        Raises:
            InputError: If a site is not there, or is named twice.
        """
        part, inference = self._subsystem(sites), self._inference
        if self._part.is_whole and (likelihood := added_up(inference.likelihood, part)) is not None:
            inference = Inference(likelihood, inference.seed)
            with blas_for(likelihood.counts):
                other = Fit(inference.state(self.method), self.method, inference.gap(self.method), inference)
        else:
            other = Fit(part.trace(self.rho), self.method, self.gap, inference, part.within(self._part))
        other._shots_only = self._shots_only
        return other

    @cached_property
    def spectrum(self) -> Reals:
        """The eigenvalues, largest first."""
        return density.spectrum(self.rho)

    @cached_property
    def entropy(self) -> Estimate:
        """The von Neumann entropy -tr ρ log₂ ρ. Its interval is wide where noise hides small eigenvalues."""
        return self._estimate(
            density.shannon(self.spectrum), (0, math.log2(len(self.rho))), lambda figures: figures.entropy
        )

    def shot_noise_only(self) -> "Fit":
        """Return this fit with the figures and intervals that it would have if shots were the only noise.

        That is the statistical error alone, for quoting beside the whole. It is too small on a restless
        apparatus.

        Returns:
            A fit with the same `rho`.
        """
        other = Fit(self.rho, self.method, self.gap, self._inference, self._part)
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
        return int(np.count_nonzero(self._hidden))

    @property
    def unmeasured(self) -> list[str]:
        """The Pauli strings that the measurement leaves open."""
        return self.first_unmeasured(self.unmeasured_count)

    def first_unmeasured(self, most: int) -> list[str]:
        """Return some of `unmeasured`, which can be long.

        Args:
            most: How many.

        Returns:
            Their labels.
        """
        masks = np.flatnonzero(self._hidden)[:most] + 1
        return sorted(operator_basis(self.dims).label(int(mask)) for mask in masks)

    @property
    def expected(self) -> Reals:
        """The counts that `rho` predicts, in the shape of `counts.observed`."""
        whole = self.rho if self._part.is_whole else self._inference.state(self.method)
        return self._inference.likelihood.predict(whole)

    def save(self, path: PathLike) -> None:
        """Write the state with its counts, so that `state.load` gives back the error bars too.

        Args:
            path: An `.npz` file. It is replaced only once the new one is whole.
        """
        archive_of(self, "state", {} if self._part.is_whole else {"sites": self._part.sites}).save(path)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Invert `save`, as `state.load` does.

        Args:
            archive: What was read from the file.

        Returns:
            The fit.
        """
        settings, likelihood = archive.settings, storage.unpack(archive)
        whole = likelihood.counts.dims
        part = Subsystem.checked(whole, settings.get("sites", range(len(whole))))
        rho = np.asarray(archive.arrays["rho"], complex).reshape(2 * (math.prod(part.dims),))
        as_target(rho)
        return cls(
            rho, str(settings["method"]), settings["gap"], Inference(likelihood, int(settings["seed"])), part
        )

    @property
    def _hidden(self) -> NDArray[np.bool_]:
        return hidden_strings(self._inference.span, self._part).ravel()[1:]

    @cached_property
    def _figures(self) -> FigureEstimator | MarginalFigures:
        whole, part = evidence_of(self)
        return whole if part.is_whole else MarginalFigures(whole, part)

    def _subsystem(self, sites: Any) -> Subsystem:
        named = self._names is not None and self._names.given
        return Subsystem.checked(self.dims, self._names.part(sites)[0] if named else sites)  # type: ignore[union-attr]

    def _check_pair(self, figure: str) -> None:
        if self.dims != (2, 2):
            advice = " Choose two with `reduced`, or --reduce." * (self.dims.count(2) > 1)
            raise InputError(f"{figure} needs two qubits, but this state has {size_of(self.dims)}.{advice}")

    def _without_fit(self, figure: Callable[[ShadowFigures], Estimate | None]) -> Estimate | None:
        """Return an informative classical shadow's estimate, where random bases are too few to fix ρ."""
        likelihood = self._inference.likelihood
        plain = self.method == "auto" and self._part.is_whole and likelihood.plain
        if not (plain and are_few(self.counts)):
            return None
        with blas_for(self.counts):
            free = ShadowFigures(self.counts, likelihood.readout)
            found = figure(free) if free.random else None
        return found if found and found.high - found.low < INFORMATIVE else None

    def _estimate(
        self, of_rho: float, limits: Interval, best: Callable[[FigureEstimator | MarginalFigures], Estimate]
    ) -> Estimate:
        """Return the best estimate of a figure or, for other methods, that of rho in the same interval."""
        value = float(min(max(of_rho, limits[0]), limits[1]))
        if not self.counts.has_shots:
            return Estimate(value, math.nan, math.nan)
        with blas_for(self.counts):
            found = best(self._figures)
        return (
            found if self.method == "auto" else Estimate(value, min(found.low, value), max(found.high, value))
        )


def archive_of(fit: Fit, kind: str, more: dict[str, Any]) -> Archive:
    """Return what a saved file holds of a fit, with `more` settings."""
    settings, arrays = storage.pack(fit._inference.likelihood)
    settings |= {"method": fit.method, "gap": fit.gap, "seed": fit._inference.seed, **more}
    return Archive(kind, settings, {"rho": fit.rho, **arrays})


def curved_figure(fit: Fit, figure: Curved) -> Estimate:
    """Return a figure that is not linear in the state, with its interval."""
    return fit._estimate(figure.value(fit.rho), figure.limits, lambda figures: figures.curved(figure))


def purity_in(fit: Fit, strings: NDArray[np.bool_], most: float) -> Estimate:
    """Return the part of a whole fit's purity in some strings, [z, x], given the `most` it can be."""
    part = fit.counts.measurement.operators.part(fit.rho, strings)
    return fit._estimate(
        density.overlap(part, part), (0, most), lambda _: evidence_of(fit)[0].purity_in(strings, most)
    )


def evidence_of(fit: Fit) -> tuple[FigureEstimator, Subsystem]:
    """Return the figures of all that a fit's counts measured, and the sites of that which the fit is of."""
    return fit._inference.shot_figures if fit._shots_only else fit._inference.figures, fit._part
