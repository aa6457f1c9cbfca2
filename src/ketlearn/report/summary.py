"""The figures of a fit, a tracker or a bare state, gathered once for JSON, text and pages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core import density, pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.report import of_fit, of_tracker
from ketlearn.report.statements import Statement
from ketlearn.state.estimate import Estimate, figures_json
from ketlearn.state.estimators.result import Fit
from ketlearn.state.labels import pauli_mask
from ketlearn.state.online import Learner
from ketlearn.state.states import as_target
from ketlearn.state.tracking import Tracker

_METHODS = {
    "auto": "regularised likelihood (auto)",
    "mle": "maximum likelihood",
    "linear": "linear inversion",
}


@dataclass(frozen=True)
class Summary:
    """A result with the figures that were asked of it."""

    result: Fit | Tracker | Learner | Complexes
    figures: dict[str, Estimate]  # fidelity, purity, concurrence and entropy, where they apply
    expectations: dict[str, Estimate] = field(default_factory=dict)
    target: str | None = None
    notes: Sequence[str] = ()  # what a reader of counts assumed
    widening: dict[str, float] = field(default_factory=dict)  # of a fit's intervals, over shot noise alone

    @cached_property
    def rho(self) -> Complexes:
        """The density matrix."""
        return _rho(self.result)

    @cached_property
    def spectrum(self) -> Reals:
        """The eigenvalues, largest first."""
        return density.spectrum(self.rho)

    @property
    def origin(self) -> str:
        """Where the state came from."""
        result, state = self.result, f"The {len(self.rho).bit_length() - 1}-qubit state"
        if isinstance(result, Fit):
            source = (
                f"{result.counts.total:,.0f} counts" if result.counts.has_shots else "probabilities or rates"
            )
            return f"{state} from {source}, by {_METHODS.get(result.method, result.method)}"
        if isinstance(result, Tracker):
            return (
                f"{state} after {result.updates:,} updates and {result.shots:,.0f} counts, by {result.method}"
            )
        if isinstance(result, Learner):
            return f"{state} after {result.rounds:,} rounds, by {result.name}"
        return f"{state}, without its counts and so without error bars"

    def statements(self) -> dict[str, Statement]:
        """Return what a reader must know, by heading."""
        result, said = self.result, {}
        if isinstance(result, Fit):
            said = of_fit.statements(result, self.widening)
        elif isinstance(result, Tracker):
            said = of_tracker.statements(result)
        return said | ({"Notes": Statement("; ".join(self.notes))} if self.notes else {})

    def to_json(self) -> dict[str, Any]:
        """Return plain numbers under each name, with their 95% intervals under "intervals"."""
        figures, expectations = figures_json(self.figures), figures_json(self.expectations)
        return {
            "qubits": len(self.rho).bit_length() - 1,
            **_facts(self.result),
            "target": self.target,
            **figures,
            "intervals": figures["intervals"] | expectations.pop("intervals"),
            "expectations": expectations,
            "widening": self.widening,
            "notes": list(self.notes),
            "statements": [statement.text for statement in self.statements().values()],
            "eigenvalues": self.spectrum.tolist(),
            "rho": {"real": self.rho.real.tolist(), "imag": self.rho.imag.tolist()},
        }


def summarise(
    result: Fit | Tracker | Learner | Complexes,
    target: str | ArrayLike | None = None,
    expect: Sequence[str] = (),
    *,
    name: str | None = None,
    notes: Sequence[str] = (),
) -> Summary:
    """Compute the figures of a result. `name` labels a target that is given as an array."""
    result = result.settled() if isinstance(result, Tracker) else result
    figures, expectations = _figures(result, target, expect)
    label = None if target is None else name or (target if isinstance(target, str) else "the target")
    if not isinstance(result, Fit):
        return Summary(result, figures, expectations, label, notes)
    widening: dict[str, float] = {}
    if result.excess is not None and (result.excess.settings > 1 or result.excess.repeats > 1):
        alone = _figures(result.shot_noise_only(), target, expect)
        for whole, shots in zip((figures, expectations), alone, strict=True):
            widening |= {key: _width(whole[key]) / _width(shots[key]) for key in whole}
    return Summary(result, figures, expectations, label, [*result.counts.notes, *notes], widening)


def _figures(
    result: Fit | Tracker | Learner | Complexes, target: str | ArrayLike | None, expect: Sequence[str]
) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """Return the figures by name, and the expectations by label."""
    source = result if isinstance(result, Fit | Tracker) else _Bare(_rho(result))
    figures = {} if target is None else {"fidelity": source.fidelity(target)}
    curved = source if isinstance(source, Fit) else _Bare(source.rho)
    names = ["purity", *["concurrence"] * (len(source.rho) == 4), "entropy"]
    figures |= {name: getattr(curved, name) for name in names}
    return figures, {label.upper(): source.expect(label) for label in expect}


def _width(estimate: Estimate) -> float:
    return max(estimate.high - estimate.low, 1e-12)


@dataclass(frozen=True)
class _Bare:
    rho: Complexes

    @property
    def purity(self) -> Estimate:
        return Estimate(min(density.overlap(self.rho, self.rho), 1.0))

    @property
    def concurrence(self) -> Estimate:
        return Estimate(density.concurrence(self.rho))

    @property
    def entropy(self) -> Estimate:
        return Estimate(density.shannon(density.spectrum(self.rho)))

    def fidelity(self, target: str | ArrayLike) -> Estimate:
        state = as_target(target, len(self.rho).bit_length() - 1)
        if state.ndim == 1:  # which needs no eigenvectors
            return Estimate(float(np.vdot(state, self.rho @ state).real.clip(0, 1)))
        return Estimate(density.fidelity(self.rho, state))

    def expect(self, label: str) -> Estimate:
        mask = pauli_mask(label, len(self.rho).bit_length() - 1)
        return Estimate(float(pauli.to_coefficients(self.rho).flat[mask]))


def _rho(result: Fit | Tracker | Learner | Complexes) -> Complexes:
    return result if isinstance(result, np.ndarray) else result.rho


def _facts(result: Fit | Tracker | Learner | Complexes) -> dict[str, Any]:
    if isinstance(result, Fit):
        return of_fit.facts(result)
    if isinstance(result, Tracker):
        return of_tracker.facts(result)
    return {"method": result.name, "rounds": result.rounds} if isinstance(result, Learner) else {}
