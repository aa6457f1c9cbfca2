"""What a plot or a page says of a fit, a tracker, a learner or a bare state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core import density, pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.report.history import History
from ketlearn.report.residuals import Residuals
from ketlearn.report.summary import Summary, summarise
from ketlearn.state.batch.result import Fit
from ketlearn.state.estimate import Estimate
from ketlearn.state.labels import pauli_mask
from ketlearn.state.online import Learner
from ketlearn.state.states import as_target
from ketlearn.state.tracking import Report, Tracker

Result: TypeAlias = Fit | Summary | Tracker | Learner | ArrayLike
Target: TypeAlias = str | ArrayLike | None

_LISTED = 12  # unmeasured Pauli strings


@dataclass
class Overview:
    """A state, and its target if it has one, with all that is to be said and drawn."""

    rho: Complexes
    target: Complexes | None = None  # a ket or a matrix
    name: str = ""  # of the target
    title: str = ""
    origin: str = ""
    figures: dict[str, Estimate] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)
    statements: dict[str, str] = field(default_factory=dict)
    residuals: Residuals | None = None
    history: History | None = None

    @property
    def qubits(self) -> int:
        """The number of qubits."""
        return len(self.rho).bit_length() - 1

    @cached_property
    def spectrum(self) -> Reals:
        """The eigenvalues, largest first."""
        return np.asarray(np.linalg.eigvalsh(self.rho)[::-1].clip(0))

    @property
    def target_spectrum(self) -> Reals | None:
        """The eigenvalues of the target."""
        if self.target is None:
            return None
        if self.target.ndim == 1:
            return np.eye(1, len(self.target)).ravel()
        return np.asarray(np.linalg.eigvalsh(self.target)[::-1].clip(0))

    @property
    def target_matrix(self) -> Complexes | None:
        """The target as a density matrix."""
        if self.target is None or self.target.ndim == 2:
            return self.target
        return np.outer(self.target, self.target.conj())


def states_of(result: Result, target: Target, name: str | None) -> Overview:
    """Return the state and the target alone, with no figure worked out."""
    if isinstance(result, Summary):
        name = name or (None if result.target == "the target" else result.target)
        result = result.fit
    if isinstance(result, Fit | Tracker | Learner):
        overview = Overview(result.rho)
    else:
        overview = Overview(density.as_density(as_target(result) if isinstance(result, str) else result))
    if target is not None:
        overview.target = as_target(target, overview.qubits)
        overview.name = printable(name or (target if isinstance(target, str) else ""))
    return overview


def survey(
    result: Result,
    target: Target = None,
    *,
    name: str | None = None,
    title: str | None = None,
    expect: Sequence[str] = (),
    history: Iterable[Report] | None = None,
    notes: Sequence[str] = (),
) -> Overview:
    """Return everything about a result. A `Summary` brings its figures, which are not worked out again."""
    overview, expect = states_of(result, target, name), [expect] if isinstance(expect, str) else expect
    overview.title = printable(title or f"{overview.qubits}-qubit state")
    if isinstance(result, Fit):
        result = summarise(result, overview.target, expect)
    if isinstance(result, Summary):
        _add_fit(overview, result)
    else:
        _add_state(overview, result if isinstance(result, Tracker) else None, expect)
    if notes:
        overview.statements["Assumed"] = "; ".join(notes)
    for said in (overview.warnings, overview.statements):
        said.update({heading: printable(text) for heading, text in said.items()})
    overview.history = None if history is None else History(history) or None
    return overview


def _add_fit(overview: Overview, summary: Summary) -> None:
    fit = summary.fit
    source = f"{fit.counts.total:,.0f} counts" if fit.counts.has_shots else "probabilities"
    overview.origin = f"The {fit.qubits}-qubit state from {source}, by the method {fit.method}"
    overview.figures = {name.capitalize(): estimate for name, estimate in summary.figures.items()}
    overview.figures |= {f"⟨{label}⟩": estimate for label, estimate in summary.expectations.items()}
    overview.residuals = Residuals(fit)
    for heading, text in summary.statements().items():
        grave = heading in ("Not measured", "Convergence") or (heading == "Model" and fit.rejected)
        if text.startswith("REJECTED: "):
            heading, text = "Model REJECTED", text.removeprefix("REJECTED: ")
        (overview.warnings if grave else overview.statements)[heading] = text


def _add_state(overview: Overview, tracker: Tracker | None, expect: Sequence[str]) -> None:
    rho, target, figures = overview.rho, overview.target, overview.figures
    if target is not None:
        figures["Fidelity"] = tracker.fidelity(target) if tracker else _fidelity(rho, target)
    figures["Purity"] = Estimate(min(density.overlap(rho, rho), 1.0))
    if overview.qubits == 2:
        figures["Concurrence"] = Estimate(density.concurrence(rho))
    for label in expect:
        figures[f"⟨{label.upper()}⟩"] = tracker.expect(label) if tracker else _expectation(overview, label)
    if tracker is None:
        overview.origin = "A state without its counts, and so without error bars"
        return
    overview.origin = (
        f"The {tracker.qubits}-qubit state after {tracker.updates:,} updates and {tracker.shots:,.0f} "
        f"counts, tracked by the method {tracker.method}"
    )
    if tracker.method != "auto":
        return
    chance = f"A still state raises any with a chance under {100 * tracker.false_alarm:g}%."
    if tracker.alarms:
        overview.warnings["Alarms"] = (
            f"The state has moved: {tracker.alarms:,} alarm{'s' * (tracker.alarms > 1)}, "
            f"the last at update {tracker.last_alarm:,}. {chance}"
        )
    else:
        overview.statements["Alarms"] = f"None. {chance}"
    if unmeasured := tracker.unmeasured:
        more = f" and {len(unmeasured) - _LISTED:,} more" if len(unmeasured) > _LISTED else ""
        overview.warnings["Not measured"] = (
            f"{' '.join(unmeasured[:_LISTED])}{more}. The state is a guess along these."
        )


def _fidelity(rho: Complexes, target: Complexes) -> Estimate:
    if target.ndim == 1:  # which needs no eigenvectors
        return Estimate(float(np.vdot(target, rho @ target).real.clip(0, 1)))
    return Estimate(density.fidelity(rho, target))


def _expectation(overview: Overview, label: str) -> Estimate:
    return Estimate(float(pauli.to_coefficients(overview.rho).flat[pauli_mask(label, overview.qubits)]))


def printable(text: str) -> str:
    r"""Return text without what XML or UTF-8 cannot carry, as a file's name may hold.

    >>> printable("run\x07.csv")
    'run�.csv'
    """
    return "".join(letter if letter.isprintable() else " " if letter.isspace() else "�" for letter in text)
