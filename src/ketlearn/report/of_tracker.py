"""What a summary says of a tracker."""

from typing import Any

from ketlearn.report.statements import Statement, corrected, unmeasured
from ketlearn.state.tracking import Tracker


def statements(tracker: Tracker) -> dict[str, Statement]:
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


def _rate_noise(tracker: Tracker) -> dict[str, Statement]:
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


def facts(tracker: Tracker) -> dict[str, Any]:
    """Return the tracker's own entries of the JSON summary."""
    more: dict[str, Any]
    names, more = ["method", "rows", "updates", "shots", "time", "corrections"], {}
    if tracker.method == "auto":
        names += ["alarms", "false_alarm", "unmeasured"]
        more = {"last_alarm": tracker.last_alarm or None, "next_basis": tracker.suggest()}
        more["rate_noise"] = (noise := tracker.rate_noise) and noise._asdict()
    return {name: getattr(tracker, name) for name in names} | more
