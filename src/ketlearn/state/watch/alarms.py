"""What a watch tells its user."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from typing import Any

from ketlearn.state.summary import Statement
from ketlearn.state.watch.changes import Change

KEPT_ALARMS = 1000  # by a watch, so that its memory is bounded
_RECOUNTED = 5  # of each kind, in a summary


@dataclass(frozen=True)
class Alarm:
    """One message of a watch. `print` gives it as a sentence.

    Attributes:
        kind: "moved" as soon as the state has; "cause" once the counts that follow show what moved; "below"
            when the fidelity has fallen under the threshold; and "recovered" when it is back above.
        update: The number of the update at which it came. A cause has that of its alarm, and its time too.
        time: Of that update, in seconds, if the counts have times.
        when: That time as the file wrote it.
        text: What happened.
        qubits: For a cause, the qubits that may have moved, from 0 at the left.
        changes: For a cause, each fault that was found, as its rival explanations with the likeliest first.
            A Bell state, for one, cannot show which qubit turned.
    """

    kind: str
    update: int
    time: float | None
    when: str | None
    text: str
    qubits: tuple[int, ...] = ()
    changes: tuple[tuple[Change, ...], ...] = ()

    @property
    def raised(self) -> bool:
        """Whether it is an alarm itself, and not news of one."""
        return self.kind in ("moved", "below")

    @property
    def moment(self) -> str:
        """When it came, in words: the time if there is one, or else the update."""
        return self.when or (f"update {self.update:,}" if self.time is None else f"{self.time:.13g}")

    def __str__(self) -> str:
        lead = "ALARM" if self.raised else "Cause of the alarm" if self.kind == "cause" else "Recovered"
        return f"{lead} at {self.moment}: {self.text}"

    def to_json(self) -> dict[str, Any]:
        """Return the fields, and the whole sentence under "message"."""
        return asdict(self) | {"message": str(self)}


def with_alarms(statements: dict[str, Statement], alarms: Collection[Alarm]) -> dict[str, Statement]:
    """Return a tracker's statements with the time of its last alarm, and then what `recount` adds."""
    first = {heading: said for heading, said in statements.items() if heading == "Alarms"}
    last = next((alarm for alarm in reversed(list(alarms)) if alarm.kind == "moved"), None)
    if first and last and last.time is not None:
        update = f"update {last.update:,}"
        text = first["Alarms"].text.replace(f"{update}.", f"{update} ({last.moment}).")
        first["Alarms"] = Statement(text, first["Alarms"].grave)
    return first | recount(alarms) | statements | first


def recount(alarms: Iterable[Alarm]) -> dict[str, Statement]:
    """Return what a summary says of the latest causes, and of the threshold."""
    said, messages = {}, list(alarms)
    for heading, kinds in {"What moved": ("cause",), "Threshold": ("below", "recovered")}.items():
        if own := [alarm for alarm in messages if alarm.kind in kinds]:
            text = " ".join(f"At {alarm.moment}, {alarm.text}." for alarm in own[-_RECOUNTED:])
            earlier = f"The last {_RECOUNTED} of {len(own):,}: " * (len(own) > _RECOUNTED)
            named = any(alarm.changes for alarm in own[-_RECOUNTED:])
            counting = " Qubits count from 0 at the left." * named
            said[heading] = Statement(earlier + text + counting, own[-1].kind != "recovered")
    return said
