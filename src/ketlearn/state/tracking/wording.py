"""What a summary says of a tracker."""

from collections.abc import Sequence
from typing import Any, Protocol

from ketlearn.core.arrays import Complexes
from ketlearn.state.estimate import Estimate
from ketlearn.state.summary import Levels, Statement, Summary
from ketlearn.state.summary.bare import invariants
from ketlearn.state.summary.levels import PHOTONS
from ketlearn.state.summary.statements import corrected, unmeasured
from ketlearn.state.summary.summary import labelled, target_name
from ketlearn.state.tracking.noise import SourceNoise


class Counted(Protocol):
    """What the wording reads of any tracker, which is built on it."""

    qubits: int
    method: str
    false_alarm: float

    @property
    def updates(self) -> int: ...
    @property
    def shots(self) -> float: ...
    @property
    def alarms(self) -> int: ...
    @property
    def last_alarm(self) -> int: ...
    @property
    def corrections(self) -> list[str]: ...
    @property
    def unmeasured(self) -> list[str]: ...
    def fidelity(self, target: Any) -> Estimate: ...


class Tracked(Counted, Protocol):
    """What it reads of the `Tracker` of a state."""

    @property
    def rho(self) -> Complexes: ...
    @property
    def rate_noise(self) -> SourceNoise | None: ...
    def expect(self, observable: Any, /) -> Estimate: ...
    def suggest(self) -> str: ...


def tracker_summary(tracker: Tracked, target: Any, expect: Sequence[str], name: str | None) -> Summary:
    """Work out what `Tracker.summary` returns, for a tracker with no open update."""
    rho, levels = tracker.rho, tracked_levels(tracker)
    return Summary(
        result=tracker,
        rho=rho,
        levels=levels,
        source=f"{run_so_far(tracker)}, by {tracker.method}",
        figures=({} if target is None else {"fidelity": tracker.fidelity(target)}) | invariants(rho, levels),
        expectations={label: tracker.expect(each) for label, each in labelled(expect).items()},
        target=target_name(target, name),
        statements=_statements(tracker),
        facts=_facts(tracker),
    )


def tracked_levels(tracker: Tracked) -> Levels:
    """Return how to name the levels: by H and V if projectors were counted one at a time, as photons' are."""
    return Levels((2,) * tracker.qubits, PHOTONS * (tracker.rate_noise is not None))


def run_so_far(tracker: Counted) -> str:
    """Return the words that follow "The 2-qubit state"."""
    updates = f"{tracker.updates:,} update" + "s" * (tracker.updates != 1)
    return f" after {updates} and {tracker.shots:,.0f} counts"


def alarm_statement(tracker: Counted, subject: str) -> dict[str, Statement]:
    """Return the statement on the alarms of a tracked state or gate."""
    alarms = "None."
    if count := tracker.alarms:
        plural, last = "s" * (count > 1), tracker.last_alarm
        alarms = f"The {subject} has moved: {count:,} alarm{plural}, the last at update {last:,}."
    chance = f"A still {subject} raises any with a chance under {100 * tracker.false_alarm:g}%."
    return {"Alarms": Statement(f"{alarms} {chance}", count > 0)}


def _statements(tracker: Tracked) -> dict[str, Statement]:
    """Return what a reader must know, by heading."""
    corrections = corrected(tracker.corrections)
    if tracker.method != "auto":
        return corrections
    hidden = tracker.unmeasured
    return {
        **alarm_statement(tracker, "state"),
        **_rate_noise(tracker),
        **corrections,
        **unmeasured(len(hidden), lambda most: hidden[:most]),
        "Next basis": Statement(tracker.suggest()),
    }


def _rate_noise(tracker: Tracked) -> dict[str, Statement]:
    if (noise := tracker.rate_noise) is None:
        return {}
    if not noise.measured:
        allowed = f"Bands and alarms allow for a flicker of {100 * noise.flicker:.0f}%."
        return {"Noise": Statement(f"These settings are too few to show how steady the source is. {allowed}")}
    if not noise.flicker:
        return {"Noise": Statement("Shot noise explains the counts within each sweep.")}
    text = f"The source's rate flickers by {100 * noise.flicker:.2g}% from one setting to the next"
    text += f", and wanders by {100 * noise.wander:.2g}% in a sweep" * (noise.wander > 0)
    return {"Noise": Statement(f"{text}, or the settings are off by as much. Bands and alarms allow for it.")}


def alarm_facts(tracker: Counted) -> dict[str, Any]:
    """Return the entries of the JSON summary that every tracker has, with the alarms if it raises any."""
    names = ["method", "rows", "updates", "shots", "time", "corrections"]
    if tracker.method != "auto":
        return {name: getattr(tracker, name) for name in names}
    facts = {name: getattr(tracker, name) for name in (*names, "alarms", "false_alarm", "unmeasured")}
    return facts | {"last_alarm": tracker.last_alarm or None}


def _facts(tracker: Tracked) -> dict[str, Any]:
    if tracker.method != "auto":
        return alarm_facts(tracker)
    noise = tracker.rate_noise
    return alarm_facts(tracker) | {"next_basis": tracker.suggest(), "rate_noise": noise and noise._asdict()}
