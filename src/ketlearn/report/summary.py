"""The summary of any result that is a state."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ketlearn.core.arrays import Complexes
from ketlearn.core.limits import dims_of
from ketlearn.state.estimators.result import Fit
from ketlearn.state.online import Learner
from ketlearn.state.summary import Levels, Summary
from ketlearn.state.summary.bare import bare_summary
from ketlearn.state.summary.levels import PHOTONS
from ketlearn.state.summary.outcomes import of_polarisations
from ketlearn.state.tracking import Tracker

__all__ = ["Summary", "summarise"]


def summarise(
    result: Fit | Tracker | Learner | Complexes,
    target: Any = None,
    expect: Sequence[str] = (),
    *,
    name: str | None = None,
    notes: Sequence[str] = (),
    dims: Sequence[int] | None = None,
) -> Summary:
    """Return the summary of a result, and add `notes`. See `plot` and `Fit.summary`."""
    if isinstance(result, Fit | Tracker):
        summary = result.summary(target, expect, name=name)
    else:
        rho = result.rho if isinstance(result, Learner) else result
        summary = bare_summary(rho, Levels(dims_of(len(rho), dims=dims)), target, expect, name)
    if isinstance(result, Learner):
        source = f" after {result.rounds:,} rounds, by {result.name}"
        facts = {"method": result.name, "rounds": result.rounds}
        summary = replace(summary, result=result, source=source, facts=facts)
    return with_notes(summary, notes)


def with_notes(summary: Summary, notes: Sequence[str]) -> Summary:
    """Return a summary with the reader's notes, which may show that a state's levels are polarisations."""
    if isinstance(summary, Summary) and summary.levels.qubits and of_polarisations(notes):
        summary = replace(summary, levels=Levels(summary.levels.dims, PHOTONS))
    return replace(summary, notes=[*summary.notes, *notes])
