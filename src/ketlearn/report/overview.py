"""What a plot or a page says of a fit, a tracker, a learner or a bare state."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core import density
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import dims_of
from ketlearn.core.wording import printable
from ketlearn.process import Gate, GateSummary, GateTracker
from ketlearn.process.representations import choi_ket
from ketlearn.process.tracked import TrackedGateSummary
from ketlearn.process.wording import HEADINGS
from ketlearn.report.history import History
from ketlearn.report.residuals import Residuals
from ketlearn.report.summary import summarise
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.result import Fit
from ketlearn.state.online import Learner
from ketlearn.state.shadows import Shadow
from ketlearn.state.states import as_target
from ketlearn.state.summary import Levels, Statement, Summary
from ketlearn.state.summary.outcomes import levels_of
from ketlearn.state.summary.summary import heading
from ketlearn.state.tracking import Report, Tracker, Watch
from ketlearn.state.tracking.wording import tracked_levels
from ketlearn.state.watch.alarms import with_alarms

Result: TypeAlias = Fit | Summary | Gate | GateSummary | GateTracker | Tracker | Learner | ArrayLike
Target: TypeAlias = str | ArrayLike | None
GATES = Gate, GateTracker, GateSummary


@dataclass
class Overview:
    """A state, and its target if it has one, with all that is to be said and drawn."""

    rho: Complexes
    levels: Levels
    target: Complexes | None = None  # a ket or a matrix
    name: str = ""  # of the target
    title: str = ""
    origin: str = ""
    figures: dict[str, Estimate] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)
    statements: dict[str, str] = field(default_factory=dict)
    residuals: Residuals | None = None
    history: History | None = None
    gate: GateSummary | None = None  # of which `rho` is the Choi state
    below: float | None = None  # the threshold of the fidelity

    @cached_property
    def spectrum(self) -> Reals:
        """The eigenvalues, largest first."""
        return density.spectrum(self.rho)

    @property
    def target_spectrum(self) -> Reals | None:
        """The eigenvalues of the target."""
        if self.target is None:
            return None
        if self.target.ndim == 1:
            return np.eye(1, len(self.target)).ravel()
        return density.spectrum(self.target)

    @property
    def target_matrix(self) -> Complexes | None:
        """The target as a density matrix."""
        return None if self.target is None else density.to_matrix(self.target)


def states_of(
    result: Result,
    target: Target,
    name: str | None,
    *,
    levels: str | None = None,
    dims: Sequence[int] | None = None,
) -> Overview:
    """Return the state and the target alone, with no figure worked out. The arguments are those of `plot`."""
    if isinstance(result, GATES):
        raise InputError("That is for states. Draw a gate with plot_gate, or its Choi state as gate.state.")
    if isinstance(result, Summary):
        name = name or (None if result.target == "the target" else result.target)
        rho, known = result.rho, result.levels
    elif isinstance(result, Fit):
        rho, known = result.rho, levels_of(result.counts, result.dims)
    elif isinstance(result, Tracker):
        rho, known = result.rho, tracked_levels(result)
    else:
        rho = result.rho if isinstance(result, Learner) else _bare(result, dims)
        known = Levels(dims_of(len(rho), dims=dims))
    overview = Overview(rho, known if levels is None else Levels(known.dims, levels))
    if target is not None:
        overview.target = as_target(target, known.dims)
        overview.name = printable(name or (target if isinstance(target, str) else ""))
    return overview


def _bare(result: Any, dims: Sequence[int] | None) -> Complexes:
    if isinstance(result, Shadow | Watch):
        instead = "state.fit(shadow)" if isinstance(result, Shadow) else "watch.summary()"
        raise InputError(f"A {type(result).__name__} has no density matrix to show. Give {instead}.")
    try:
        return density.to_matrix(as_target(result, tuple(dims) if dims else None))
    except InputError as error:  # which was worded for a target
        raise InputError(str(error).replace("The target", "The state to show")) from None


def summary_of(
    result: Result,
    target: Target,
    expect: Sequence[str] = (),
    *,
    notes: Sequence[str] = (),
    dims: Sequence[int] | None = None,
) -> Summary:
    """Return the summary of any result. A `Summary` brings its figures, which are not worked out again."""
    if isinstance(result, Summary):
        return result
    known = (
        result
        if isinstance(result, Fit | Tracker | Learner)
        else states_of(result, None, None, dims=dims).rho
    )
    return summarise(known, target, expect, notes=notes, dims=dims)


def overview_of(
    result: Result,
    target: Target = None,
    *,
    name: str | None = None,
    title: str | None = None,
    expect: Sequence[str] = (),
    history: Iterable[Report] | None = None,
    below: float | None = None,
    notes: Sequence[str] = (),
    **naming: Any,
) -> Overview:
    """Return everything about a result. The arguments are those of `plot`."""
    if isinstance(result, GATES):
        overview, remarks = _of_gate(result, target, name, title, notes)
    else:
        overview = states_of(result, target, name, **naming)
        summary = summary_of(result, overview.target, expect, notes=notes, dims=overview.levels.dims)
        overview.title = printable(title or f"{overview.levels.system} state".capitalize())
        overview.origin, remarks = summary.title, summary.remarks
        overview.figures = {heading(name): estimate for name, estimate in summary.figures.items()}
        overview.figures |= {f"⟨{label}⟩": estimate for label, estimate in summary.expectations.items()}
        overview.residuals = Residuals(summary.result) if isinstance(summary.result, Fit) else None
    overview.history, overview.below = None if history is None else History(history) or None, below
    _sort_remarks(overview, with_alarms(remarks, overview.history.alarms if overview.history else ()))
    return overview


def _of_gate(
    result: Gate | GateTracker | GateSummary,
    target: Target,
    name: str | None,
    title: str | None,
    notes: Sequence[str],
) -> tuple[Overview, dict[str, Statement]]:
    if isinstance(result, GateTracker):
        result = replace(result.summary(target, name=name), notes=notes)
    summary = result.summary(target, name=name) if isinstance(result, Gate) else result
    gate, unitary = summary.gate, summary.unitary
    rho, levels = gate.choi / gate.choi.trace().real, Levels(gate.input_dims + gate.output_dims)
    overview = Overview(rho, levels, gate=summary, origin=summary.title, title=printable(title or "Gate"))
    if not isinstance(summary, TrackedGateSummary):
        overview.residuals = Residuals(gate.state)
    if unitary is not None:
        overview.target, overview.name = choi_ket(unitary), printable(summary.target or "")
    overview.figures = {HEADINGS[key][1]: estimate for key, estimate in summary.figures.items()}
    return overview, summary.remarks


def _sort_remarks(overview: Overview, remarks: Mapping[str, Statement]) -> None:
    for topic, statement in remarks.items():
        text = printable(statement.text)
        if text.startswith("REJECTED: "):
            topic, text = "Model REJECTED", text.removeprefix("REJECTED: ")
        (overview.warnings if statement.grave else overview.statements)[topic] = text
