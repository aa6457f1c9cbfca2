"""Follow up a tracker's alarm, until the counts show what moved."""

from dataclasses import replace

from ketlearn.core.errors import InputError
from ketlearn.state.readout import Readout
from ketlearn.state.watch.alarms import Alarm
from ketlearn.state.watch.diagnosis import BeforeAfter, Diagnosis, diagnose
from ketlearn.state.watch.recent import RecentRows, count_settings, pooled, split_at_change

SHOTS_A_SETTING = 50  # that are waited for before the first try
TRIES = 4  # each after twice the wait of the one before
_COVERED = 0.9  # the share of the settings that each side must have. Random bases miss a few
TOO_FEW = Diagnosis("the counts on one side of it are too few to tell what moved")


class Inquiry:
    """An alarm may come from one basis, but its cause shows only in a sweep. This waits for that.

    Args:
        readout: The tracker's.

    Attributes:
        recent: Give it every row before the tracker takes it.
        due: The update after which `look` is to be called, if an alarm is open.
    """

    def __init__(self, readout: Readout | None) -> None:
        self.recent, self._readout = RecentRows(), readout
        self.due: int | None = None
        self._alarm: Alarm | None = None
        self._since = self._row = 0  # the first row of the present state, and the alarm's last
        self._found: tuple[Diagnosis, int] | None = None  # by the latest try, with the row of the change
        self._tries = 0

    def open(self, alarm: Alarm, rows: int, shots: float) -> list[Alarm]:
        """Begin on an alarm that came after so many rows. Return the cause of the one before, if it is open.

        `shots` are those of a usual update. An alarm that comes before the first try is taken to be of the
        same change.
        """
        if rows <= self._since or (self._alarm and not self._found):
            return []
        said = self._close()
        self._alarm, self._row, self._tries = alarm, rows - 1, 0
        recent = self.recent.between(self._since, rows)
        self.due = alarm.update + round(count_settings(recent) * max(SHOTS_A_SETTING / max(shots, 1), 1))
        return said

    def look(self, updates: int, rows: int, *, last: bool = False) -> list[Alarm]:
        """Try to name the cause with the rows so far, and return it if it is sure or this is the last try."""
        if not self._alarm:
            return []
        self._found, self._tries = self._try(rows), self._tries + 1
        self.due = 2 * updates - self._alarm.update
        return self._close() if last or self._found[0].settled or self._tries == TRIES else []

    def _try(self, end: int) -> tuple[Diagnosis, int]:
        rows = self.recent.between(self._since, end)
        start = end - len(rows)
        cut = split_at_change(rows, min(self._row, end - 1) - start)
        if cut is None:
            return TOO_FEW, self._row + 1
        try:
            sides = pooled(rows[:cut]), pooled(rows[cut:])
        except InputError:  # no counts at all, as when the source is off
            return TOO_FEW, start + cut
        found = diagnose([BeforeAfter(range(rows.qubits), *sides, self._readout)])
        if min(count_settings(rows[:cut]), count_settings(rows[cut:])) < _COVERED * count_settings(rows):
            found = replace(found, text=f"{found.text}, as far as part of a sweep shows", settled=False)
        return found, start + cut

    def _close(self) -> list[Alarm]:
        if not (self._alarm and self._found):
            return []
        (found, self._since), alarm = self._found, self._alarm
        self._alarm = self._found = self.due = None
        return [replace(alarm, kind="cause", text=found.text, qubits=found.qubits, changes=found.changes)]
