"""The summary of any result that is a state."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ketlearn.core.arrays import Complexes
from ketlearn.state.estimators.result import Fit
from ketlearn.state.online import Learner
from ketlearn.state.summary import Levels, Summary
from ketlearn.state.summary.bare import bare_summary
from ketlearn.state.tracking import Tracker

__all__ = ["Summary", "summarise"]


def summarise(
    result: Fit | Tracker | Learner | Complexes,
    target: Any = None,
    expect: Sequence[str] = (),
    *,
    name: str | None = None,
    notes: Sequence[str] = (),
) -> Summary:
    """Return the summary of a result, with `notes` added. The other arguments are those of `Fit.summary`."""
    if isinstance(result, Fit | Tracker):
        summary = result.summary(target, expect, name=name)
    else:
        rho = result.rho if isinstance(result, Learner) else result
        summary = bare_summary(rho, Levels((2,) * (len(rho).bit_length() - 1)), target, expect, name)
    if isinstance(result, Learner):
        source = f" after {result.rounds:,} rounds, by {result.name}"
        facts = {"method": result.name, "rounds": result.rounds}
        summary = replace(summary, result=result, source=source, facts=facts)
    return replace(summary, notes=[*summary.notes, *notes])
