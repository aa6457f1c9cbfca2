"""What a summary says of a tracker."""

from typing import Any

from ketlearn.report.statements import Statement, unmeasured
from ketlearn.state.tracking import Tracker


def statements(tracker: Tracker) -> dict[str, Statement]:
    """Return what a reader must know, by heading."""
    if tracker.method != "auto":
        return {}
    alarms, hidden = "None.", tracker.unmeasured
    if count := tracker.alarms:
        plural, last = "s" * (count > 1), tracker.last_alarm
        alarms = f"The state has moved: {count:,} alarm{plural}, the last at update {last:,}."
    chance = f"A still state raises any with a chance under {100 * tracker.false_alarm:g}%."
    return {
        "Alarms": Statement(f"{alarms} {chance}", count > 0),
        **unmeasured(len(hidden), lambda most: hidden[:most]),
        "Next basis": Statement(tracker.suggest()),
    }


def facts(tracker: Tracker) -> dict[str, Any]:
    """Return the tracker's own entries of the JSON summary."""
    names, more = ["method", "rows", "updates", "shots", "time"], {}
    if tracker.method == "auto":
        names += ["alarms", "false_alarm", "unmeasured"]
        more = {"last_alarm": tracker.last_alarm or None, "next_basis": tracker.suggest()}
    return {name: getattr(tracker, name) for name in names} | more
