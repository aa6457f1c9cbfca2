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


class Tracked(Protocol):
    """What the wording reads of a `Tracker`, which is built on it."""

    qubits: int
    method: str
    false_alarm: float

    @property
    def rho(self) -> Complexes: ...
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
    def rate_noise(self) -> SourceNoise | None: ...
    @property
    def unmeasured(self) -> list[str]: ...
    def fidelity(self, target: Any) -> Estimate: ...
    def expect(self, observable: Any, /) -> Estimate: ...
    def suggest(self) -> str: ...


def tracker_summary(tracker: Tracked, target: Any, expect: Sequence[str], name: str | None) -> Summary:
    """Work out what `Tracker.summary` returns, for a tracker with no open update."""
    rho, levels = tracker.rho, tracked_levels(tracker)
    updates = f"{tracker.updates:,} update" + "s" * (tracker.updates != 1)
    return Summary(
        result=tracker,
        rho=rho,
        levels=levels,
        source=f" after {updates} and {tracker.shots:,.0f} counts, by {tracker.method}",
        figures=({} if target is None else {"fidelity": tracker.fidelity(target)}) | invariants(rho, levels),
        expectations={label: tracker.expect(each) for label, each in labelled(expect).items()},
        target=target_name(target, name),
        statements=_statements(tracker),
        facts=_facts(tracker),
    )


def tracked_levels(tracker: Tracked) -> Levels:
    """Return how to name the levels: by H and V if projectors were counted one at a time, as photons' are."""
    return Levels((2,) * tracker.qubits, PHOTONS * (tracker.rate_noise is not None))


def _statements(tracker: Tracked) -> dict[str, Statement]:
    """Return what a reader must know, by heading."""
    corrections = corrected(tracker.corrections)
    if tracker.method != "auto":
        return corrections
    alarms, hidden = "None.", tracker.unmeasured
    if count := tracker.alarms:
        plural, last = "s" * (count > 1), tracker.last_alarm
        alarms = f"The state has moved: {count:,} alarm{plural}, the last at update {last:,}."
    chance = f"A still state raises any with a chance under {100 * tracker.false_alarm:g}%."
    return {
        "Alarms": Statement(f"{alarms} {chance}", count > 0),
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


def _facts(tracker: Tracked) -> dict[str, Any]:
    """Return the tracker's own entries of the JSON summary."""
    more: dict[str, Any]
    names, more = ["method", "rows", "updates", "shots", "time", "corrections"], {}
    if tracker.method == "auto":
        names += ["alarms", "false_alarm", "unmeasured"]
        more = {"last_alarm": tracker.last_alarm or None, "next_basis": tracker.suggest()}
        more["rate_noise"] = (noise := tracker.rate_noise) and noise._asdict()
    return {name: getattr(tracker, name) for name in names} | more
