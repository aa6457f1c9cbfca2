"""The figures of a fit, a tracker or a bare state, gathered once for JSON, text and pages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core import density, pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.state.batch.result import Fit
from ketlearn.state.estimate import Estimate, figures_json
from ketlearn.state.labels import pauli_mask
from ketlearn.state.online import Learner
from ketlearn.state.states import as_target
from ketlearn.state.tracking import Tracker

_LISTED, _LISTED_IN_JSON = 12, 4096  # unmeasured Pauli strings
_METHODS = {
    "auto": "regularised likelihood (auto)",
    "mle": "maximum likelihood",
    "linear": "linear inversion",
}


@dataclass(frozen=True)
class Statement:
    """A plain sentence or two that a reader must know beside the figures."""

    text: str
    grave: bool = False


@dataclass(frozen=True)
class Summary:
    """A result with the figures that were asked of it."""

    result: Fit | Tracker | Learner | Complexes
    figures: dict[str, Estimate]  # fidelity, purity and concurrence, where they apply
    expectations: dict[str, Estimate] = field(default_factory=dict)
    target: str | None = None
    notes: Sequence[str] = ()  # what a reader of counts assumed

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
            source = f"{result.counts.total:,.0f} counts" if result.counts.has_shots else "probabilities"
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
            said = _of_fit(result)
        elif isinstance(result, Tracker) and result.method == "auto":
            said = _of_tracker(result)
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
            "entropy": density.shannon(self.spectrum),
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
    source = result if isinstance(result, Fit | Tracker) else _Bare(_rho(result))
    figures = {} if target is None else {"fidelity": source.fidelity(target)}
    if isinstance(result, Fit):
        figures["purity"], notes = result.purity, [*result.counts.notes, *notes]
    else:
        figures["purity"] = Estimate(min(density.overlap(source.rho, source.rho), 1.0))
    if len(source.rho) == 4:
        exact = isinstance(result, Fit) and result.concurrence
        figures["concurrence"] = exact or Estimate(density.concurrence(source.rho))
    expectations = {label.upper(): source.expect(label) for label in expect}
    label = None if target is None else name or (target if isinstance(target, str) else "the target")
    return Summary(result, figures, expectations, label, notes)


@dataclass(frozen=True)
class _Bare:
    rho: Complexes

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


def _of_fit(fit: Fit) -> dict[str, Statement]:
    if fit.p_value is None:
        model = "These are probabilities or rates. Error bars and a test need counts, or each basis's shots."
    elif fit.rejected:
        chance = f"p = {fit.p_value:.1g}" if fit.p_value >= 1e-4 else "p < 0.0001"
        model = (
            f"REJECTED: no state explains these counts ({chance}). Look for drift, misaligned settings, "
            "readout error or unequal detectors. The intervals do not cover such faults."
        )
    else:
        model = f"The state explains the counts (p = {fit.p_value:.2f})."
    said = {"Model": Statement(model, fit.rejected)} | _unmeasured(fit.unmeasured_count, fit.first_unmeasured)
    if fit.gap is not None and fit.gap > 1:
        said["Convergence"] = Statement(f"The fit stopped within {fit.gap:.3g} nats of the maximum.", True)
    return said


def _of_tracker(tracker: Tracker) -> dict[str, Statement]:
    alarms, hidden = "None.", tracker.unmeasured
    if count := tracker.alarms:
        plural, last = "s" * (count > 1), tracker.last_alarm
        alarms = f"The state has moved: {count:,} alarm{plural}, the last at update {last:,}."
    chance = f"A still state raises any with a chance under {100 * tracker.false_alarm:g}%."
    return {
        "Alarms": Statement(f"{alarms} {chance}", count > 0),
        **_unmeasured(len(hidden), lambda most: hidden[:most]),
        "Next basis": Statement(tracker.suggest()),
    }


def _unmeasured(count: int, first: Callable[[int], list[str]]) -> dict[str, Statement]:
    if not count:
        return {}
    more = f" and {count - _LISTED:,} more" if count > _LISTED else ""
    advice = "The state is a guess along these, and the intervals span what the counts allow."
    return {"Not measured": Statement(f"{' '.join(first(_LISTED))}{more}. {advice}", True)}


def _facts(result: Fit | Tracker | Learner | Complexes) -> dict[str, Any]:
    if isinstance(result, Fit):
        names = ["method", "gap", "p_value", "rejected", "unmeasured_count"]
        more = {"counts": result.counts.total, "unmeasured": result.first_unmeasured(_LISTED_IN_JSON)}
    elif isinstance(result, Tracker):
        names, more = ["method", "rows", "updates", "shots", "time"], {}
        if result.method == "auto":
            names += ["alarms", "false_alarm", "unmeasured"]
            more = {"last_alarm": result.last_alarm or None, "next_basis": result.suggest()}
    else:
        names, more = (
            [],
            {"method": result.name, "rounds": result.rounds} if isinstance(result, Learner) else {},
        )
    return {name: getattr(result, name) for name in names} | more
