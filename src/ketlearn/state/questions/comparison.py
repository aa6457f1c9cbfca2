"""`state.compare`: whether two runs differ, by how much, and in which terms."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.core.operators import operator_basis
from ketlearn.core.wording import block, printable
from ketlearn.state.estimate import Z_95, Estimate, figures_json
from ketlearn.state.estimators.curved import Unbiased
from ketlearn.state.estimators.hardware import blas_for
from ketlearn.state.estimators.intervals import Sum
from ketlearn.state.estimators.result import Fit
from ketlearn.state.estimators.spectral import NegativePart
from ketlearn.state.labels import size_of
from ketlearn.state.questions import homogeneity
from ketlearn.state.questions.runs import Run, composed
from ketlearn.state.summary.notebook import lines_html

LEVEL = 0.05
_MOST_TERMS, _PRINTED_TERMS = 20, 8
_RIDGE = (
    0.3  # counts that are added to the variance of each outcome, so that none is trusted to be impossible
)
_LEAST_SHARE = 0.05  # the same for large states, as a share of the variance of a string whose mean is zero


def compare(first: Fit, second: Fit) -> "Comparison":
    """Ask whether two runs measured one state.

    Each run's own corrections apply, and the noise that it shows between sweeps and settings is allowed for.
    The runs may have different settings and shots. What only one of them measured is left out.

    Args:
        first: The fit of one run.
        second: The fit of another, with the same sites. Differences are this one less the first.

    Returns:
        The test, the distance and the terms that differ.

    Raises:
        InputError: If the fits have other sites or no shots, or measured nothing in common.

    >>> from ketlearn.state import fit, simulate
    >>> turned = [1, 0, 0, np.exp(0.3j)]
    >>> found = compare(fit(simulate("bell", seed=1)), fit(simulate(turned, seed=2)))
    >>> found.differ, sorted([*found.terms][:2])
    (True, ['XY', 'YX'])
    """
    for which, fit in (("first", first), ("second", second)):
        if not isinstance(fit, Fit):
            raise InputError(
                f"The {which} run is a {type(fit).__name__}. Give what state.fit returns for it."
            )
        if not fit.counts.has_shots:
            raise InputError(f"The {which} run has probabilities, and a test needs counts. Give their shots.")
    if first.dims != second.dims:
        raise InputError(
            f"The runs are of {size_of(first.dims)} and {size_of(second.dims)}. Give runs of the same sites: "
            "`reduced` keeps some of them."
        )
    return Comparison(first, second)


class Comparison:
    """The result of `state.compare`. `print` gives it as text.

    Attributes:
        first: The fit of the first run.
        second: That of the second.
        p_value: The chance of a difference this large, if both runs measured one state.
    """

    def __init__(self, first: Fit, second: Fit) -> None:
        self.first, self.second, self._operators = first, second, operator_basis(first.dims)
        with blas_for(first.counts):
            self._runs = a, b = Run(first), Run(second)
            self._shared = a.measured & b.measured
            if not self._shared.any():
                raise InputError("The runs measured no observable in common, so nothing can be compared.")
            pooled = (a.total * a.rho + b.total * b.rho) / (a.total + b.total)
            apart = not a.shares_calibration(b)
            rng = np.random.default_rng(0)
            found = [run.about(pooled, self._shared, rng, calibration=apart) for run in self._runs]
            self._change, self._noises = found[1][0] - found[0][0], [noise for _, noise in found]
            whitening = self._whitening(pooled)
            change = self._change @ whitening if whitening.ndim == 2 else self._change * whitening
            noises = [noise.mapped(whitening) for noise in self._noises]
            self.p_value, self._jitter = homogeneity.p_value(change, noises)

    @property
    def differ(self) -> bool:
        """Whether one state is rejected, at the 5% level."""
        return self.p_value < LEVEL

    @property
    def complete(self) -> bool:
        """Whether both runs determine every term of the state."""
        return bool(self._shared[1:].all())

    @cached_property
    def distance(self) -> Estimate:
        """The trace distance ‖ρ₂ - ρ₁‖₁ / 2: the most by which the chance of any outcome has changed.

        It is corrected for the distance that noise alone puts between two fits. The interval starts at zero
        unless the runs `differ`. If they are not `complete`, it ends at 1, and the value is a lower bound.
        """
        with blas_for(self.first.counts):
            least = self._least_distance()
            found = self._distance() if self.complete else least
        low = max(found.low, least.low) if self.differ else 0.0
        return Estimate(max(found.value, low), low, max(found.high, low))

    @cached_property
    def terms(self) -> dict[str, Estimate]:
        """The change in the mean of each Pauli string that has clearly moved, the clearest first.

        A string is listed only if the runs `differ`, and it does at the 5% level shared among all strings
        (Bonferroni). At most 20 are. For qudits, they are the strings of `Fit.unmeasured`.
        """
        places, least = np.flatnonzero(self._shared), ndtri(1 - LEVEL / 2 / len(self._change))
        scores, found = self._scores, []
        for index in np.argsort(-scores)[: 2 * _MOST_TERMS * self.differ]:
            if scores[index] > least / 2:
                change = self._linear(self._string(places[index]))
                near = change.interval()[change.centre < 0]
                score = Z_95 * change.centre / (change.centre - near)
                found += [(-score, int(places[index]), change)] * bool(score > least)
        return {
            self._operators.label(place): Estimate(change.centre, *change.interval())
            for _, place, change in sorted(found)[:_MOST_TERMS]
        }

    def change(self, observable: Any) -> Estimate:
        """Return the mean of an observable in the second run, less that in the first.

        The two intervals are joined end by end (Zou and Donner 2008).

        Args:
            observable: Any one that `Fit.expect` takes.

        Returns:
            The change, with its 95% interval.
        """
        a, b = self.first.expect(observable), self.second.expect(observable)
        value = b.value - a.value
        down, up = (
            math.hypot(b.value - b.low, a.high - a.value),
            math.hypot(b.high - b.value, a.value - a.low),
        )
        return Estimate(value, value - down, value + up)

    def describe(self, names: tuple[str, str] = ("the first run", "the second")) -> str:
        """Return the comparison as text.

        Args:
            names: What to call the two runs.

        Returns:
            What `ketlearn state compare` prints.
        """
        return block(*self._lines(names))

    __str__ = __repr__ = describe

    def _repr_html_(self) -> str:
        return lines_html(*self._lines(("the first run", "the second")))

    def to_json(self) -> dict[str, Any]:
        """Return plain numbers under each name, with their 95% intervals under "intervals"."""
        distance, terms = figures_json({"distance": self.distance}), figures_json(self.terms)
        return {
            **{name: getattr(self, name) for name in ("p_value", "differ", "complete")},
            **distance,
            "intervals": distance["intervals"] | terms.pop("intervals"),
            "terms": terms,
            "notes": self._notes(),
        }

    def _lines(self, names: tuple[str, str]) -> tuple[str, dict[str, str]]:
        chance = f"p = {self.p_value:.2g}" if self.p_value >= 1e-4 else "p < 0.0001"
        verdict = "The states DIFFER" if self.differ else "One state explains both runs"
        lines = {"Test": f"{verdict} ({chance}).", "Distance": f"{self.distance} in trace distance"}
        lines |= {
            f"<{label}>": f"changed by {change}" for label, change in [*self.terms.items()][:_PRINTED_TERMS]
        }
        if len(self.terms) > _PRINTED_TERMS:
            lines["Also"] = ", ".join([*self.terms][_PRINTED_TERMS:])
        if self.differ and not self.terms:
            lines["Terms"] = "No one term stands out: the change is spread over many."
        lines |= {"Notes": " ".join(notes)} if (notes := self._notes()) else {}
        return f"From {printable(names[0])} to {printable(names[1])}, with 95% intervals", lines

    def _notes(self) -> list[str]:
        notes, excesses = [], [fit.excess for fit in (self.first, self.second) if fit.excess]
        if not self.complete:
            notes.append(
                f"Only {self._shared.sum():,} of {self._shared.size - 1:,} terms were measured in both."
            )
        if any(excess.sweeps > 1 for excess in excesses):
            notes.append(
                "The state moves between sweeps, so the mean states are compared against that scatter."
            )
        if any(excess.settings > 1.05 for excess in excesses):
            notes.append("The settings scatter more than shots do, which is allowed for.")
        if self.differ and any(excess.repeats == 1 for excess in excesses):
            notes.append("With only one sweep in a run, a change cannot be told from jitter between sweeps.")
        if self.first.corrections != self.second.corrections:
            notes.append("The runs were not corrected for the same faults.")
        return notes

    @cached_property
    def _scores(self) -> Reals:
        """About how many standard deviations each shared string has moved."""
        variances = sum(np.square(noise.axes).sum(axis=0) for noise in self._noises)
        return np.asarray(np.abs(self._change) / np.sqrt(variances + 1e-300))

    def _whitening(self, pooled: Complexes) -> Reals:
        """Return the matrix, or the diagonal of one, that makes the noise of the difference about white."""
        rows = np.concatenate([noise.axes for noise in self._noises])
        if all(noise.exact for noise in self._noises):
            values, vectors = np.linalg.eigh(rows.T @ rows)
            each = min(run.total / run.outcomes for run in self._runs)
            return np.asarray(vectors / np.sqrt(values.clip(0) + _RIDGE / each * values.mean() + 1e-300))
        # A few probes measure only the mean variance of the strings that act on the same sites.
        dims, means = self._operators.dims, self._operators.decompose(pooled).ravel()[self._shared]
        z, x = np.reshape(np.unravel_index(np.flatnonzero(self._shared), 2 * dims), (2, len(dims), -1))
        kinds = np.unique((z + x > 0).sum(axis=0), return_inverse=True)[1]
        shape = (1 - means**2).clip(0) + _LEAST_SHARE
        levels = np.bincount(kinds, np.square(rows).sum(axis=0)) / np.bincount(kinds, shape)
        return np.asarray(1 / np.sqrt(np.maximum(levels, 1e-6 * levels.max())[kinds] * shape + 1e-300))

    def _linear(self, observable: Complexes) -> Sum:
        a, b = (run.found.linear(observable) for run in self._runs)
        return Sum(
            b.centre - a.centre,
            a.variance + b.variance,
            b.third - a.third,
            (min(b.extremes[0], -a.extremes[1]), max(b.extremes[1], -a.extremes[0])),
            (b.reach[0] + a.reach[1], b.reach[1] + a.reach[0]),
        )

    def _string(self, place: int) -> Complexes:
        size = self._operators.dimension
        return np.asarray(self._operators.compose(np.eye(1, size**2, place).reshape(size, size)))

    def _distance(self) -> Estimate:
        (a, b), rng, size = self._runs, np.random.default_rng(1), self._operators.dimension
        draws = np.array(
            [later - earlier for earlier, later in zip(a.found.draws, b.draws(rng), strict=False)]
        )
        hidden = 0.0
        for noise in self._noises if self._jitter else ():
            # The sweeps show the shot noise too, so only their largest axes are added.
            _, sizes, axes = np.linalg.svd(noise.sweeps, full_matrices=False)
            extra = sizes**2 - np.square(noise.axes @ axes.T).sum(axis=0)
            for axis in (axes * np.sqrt(extra.clip(0))[:, None])[: len(self._jitter)]:
                matrix = composed(self._operators, self._shared, axis / size)
                draws = draws + np.multiply.outer(rng.normal(size=len(draws)), matrix)
                # A change that the jitter happened to cancel is not among the eigenvectors of the difference.
                if span := float(np.ptp(np.linalg.eigvalsh(matrix))):
                    hidden = max(hidden, *np.abs(self._linear(matrix / span).interval()))
        difference = Unbiased(b.found.matrix - a.found.matrix, draws, self._linear, exact=a.found.exact)
        found = NegativePart(lambda matrix: matrix, 1.0).estimate(difference)
        return Estimate(found.value, found.low, max(found.high, min(float(hidden), 1.0)))

    def _least_distance(self) -> Estimate:
        """Bound the distance by the clearest term: |tr(P Δ)| is at most the distance times P's range."""
        places = np.flatnonzero(self._shared)
        string = self._string(places[self._scores.argmax()])
        change, span = self._linear(string), float(np.ptp(np.linalg.eigvalsh(string)))
        low, high = change.interval(ndtri(1 - LEVEL / 2 / len(places)))
        return Estimate(min(abs(change.centre) / span, 1), min(max(low, -high, 0) / span, 1), 1.0)
