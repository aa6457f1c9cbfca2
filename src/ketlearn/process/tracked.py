"""What is said of a gate that is tracked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.process.budget import ErrorBudget
from ketlearn.process.gates import as_unitary
from ketlearn.process.representations import Dims
from ketlearn.process.wording import GateSummary, charged, not_measured
from ketlearn.state.estimate import Estimate
from ketlearn.state.summary import Statement
from ketlearn.state.summary.statements import unmeasured
from ketlearn.state.summary.summary import target_name
from ketlearn.state.tracking.wording import Counted, alarm_facts, alarm_statement, run_so_far


class FollowedGate(Counted, Protocol):
    """What the wording reads of a `GateTracker`, which is built on it."""

    @property
    def choi(self) -> Complexes: ...
    @property
    def ptm(self) -> Reals: ...
    @property
    def purity(self) -> float: ...
    def average_fidelity(self, target: Any) -> Estimate: ...
    def errors(self, target: Any) -> ErrorBudget: ...


class ChannelNow(NamedTuple):
    """A tracked gate at one moment, which later counts do not change."""

    choi: Complexes
    ptm: Reals
    input_dims: Dims
    output_dims: Dims


@dataclass(frozen=True, kw_only=True, repr=False)
class TrackedGateSummary(GateSummary):
    """The `GateSummary` of a tracker, whose intervals are its bands.

    Attributes:
        gate: The channel at the latest counts.
        facts: The tracker's own entries of `to_json`.
        notes: What was assumed in reading the counts.
    """

    gate: ChannelNow  # type: ignore[assignment]
    facts: dict[str, Any]
    notes: Sequence[str] = ()

    @property
    def remarks(self) -> dict[str, Statement]:
        """What to fix, the statements, and then the notes."""
        return super().remarks | ({"Notes": Statement("; ".join(self.notes))} if self.notes else {})

    def _facts(self) -> dict[str, Any]:
        return self.facts | {"notes": list(self.notes)}


def tracked_summary(tracker: FollowedGate, given: Any, name: str | None) -> TrackedGateSummary:
    """Work out what `GateTracker.summary` returns, for a tracker with no open update."""
    dims, hidden, figures, budget = (2,) * tracker.qubits, tracker.unmeasured, {}, None
    target = None if given is None else as_unitary(given, 2**tracker.qubits, 2**tracker.qubits)
    if target is not None:
        figures = {"fidelity": tracker.fidelity(target), "average_fidelity": tracker.average_fidelity(target)}
        if not hidden:
            budget = tracker.errors(target)
            figures |= {"coherent": budget.coherent, "incoherent": budget.incoherent}
    return TrackedGateSummary(
        gate=ChannelNow(tracker.choi, tracker.ptm, dims, dims),
        title=f"The {tracker.qubits}-qubit gate{run_so_far(tracker)}" + ", with 95% bands" * bool(figures),
        target=target_name(given, name),
        unitary=target,
        figures=figures | {"purity": Estimate(tracker.purity)},
        budget=budget,
        statements=alarm_statement(tracker, "gate")
        | charged(tracker.corrections)
        | not_measured(unmeasured(len(hidden), lambda most: hidden[:most])),
        widening={},
        facts=alarm_facts(tracker),
    )
