"""Follow up a tracker's alarm, until the counts show what moved."""

from dataclasses import replace
from typing import NamedTuple

from ketlearn.core.errors import InputError
from ketlearn.state.readout import Readout
from ketlearn.state.records import Records
from ketlearn.state.watch.alarms import Alarm
from ketlearn.state.watch.diagnosis import TOO_SMALL, BeforeAfter, Diagnosis, diagnose
from ketlearn.state.watch.recent import RecentRows, count_settings, pooled, split_at_change

SHOTS_A_SETTING = 50  # that are waited for before the first try
TRIES = 4  # each after twice the wait of the one before
_LONG = 2**16  # rows, from which a change that is not plain is fitted only at the last try
_COVERED = 0.9  # the share of the settings that each side must have. Random bases miss a few
TOO_FEW = Diagnosis("the counts on one side of it are too few to tell what moved")


class _Raised(NamedTuple):
    alarm: Alarm
    row: int  # the last that the tracker had taken


class Inquiry:
    """An alarm may come from one basis, but its cause shows only in a sweep. This waits for that.

    Alarms that come during the wait are taken to be of one change. Its cause is given to the first of them
    after the likeliest place of the change, so a small move just before a jump does not blur the jump.

    Args:
        readout: The tracker's.

    Attributes:
        recent: Give it every row before the tracker takes it.
        due: The update after which `look` is to be called, if an alarm is open.
    """

    def __init__(self, readout: Readout | None) -> None:
        self.recent, self._readout = RecentRows(), readout
        self.due: int | None = None
        self._raised: list[_Raised] = []
        self._since = 0  # the first row of the present state
        self._found: tuple[Diagnosis, int] | None = None  # by the latest try, with the row of the change
        self._tries = self._wait = 0

    @property
    def waiting(self) -> bool:
        """Whether an alarm is open, and the counts after it are still too few for a first try."""
        return bool(self._raised) and not self._found

    def open(self, alarm: Alarm, rows: int, shots: float) -> list[Alarm]:
        """Begin on an alarm that came after so many rows. Return the cause of the one before, if it is open.

        `shots` are those of a usual update.
        """
        if rows <= self._since:
            return []
        if self.waiting:
            self._raised.append(_Raised(alarm, rows - 1))
            return []
        said = self._close()
        self._raised, self._tries = [_Raised(alarm, rows - 1)], 0
        settings = count_settings(self.recent.between(self._since, rows))
        self._wait = round(settings * max(SHOTS_A_SETTING / max(shots, 1), 1))
        self.due = alarm.update + self._wait
        return said

    def look(self, updates: int, end: int, *, last: bool = False) -> list[Alarm]:
        """Try to name the cause with the rows up to `end`. Return it if it is sure, or if this is `last`."""
        if not self._raised:
            return []
        rows = self.recent.between(self._since, end)
        start = end - len(rows)
        cut, plain = split_at_change(rows, min(self._raised[-1].row, end - 1) - start)
        if cut is not None:
            self._raised = [each for each in self._raised if each.row >= start + cut]
        first, self._tries = self._raised[0], self._tries + 1
        last, self.due = last or self._tries == TRIES, first.alarm.update + self._wait
        if updates < self.due and not last:
            return []
        if cut is None:
            self._found, futile = (TOO_FEW, first.row + 1), False
        else:
            # A slow drift began long before its alarm, and the waits that are left would add few rows to it.
            futile = len(rows) - cut > 2 ** (TRIES - self._tries + 1) * (end - first.row)
            worth = plain or len(rows) < _LONG or (last and not futile)
            self._found = self._diagnose(rows, cut) if worth else TOO_SMALL, start + cut
        self.due = 2 * updates - first.alarm.update
        return self._close() if last or futile or self._found[0].settled else []

    def _diagnose(self, rows: Records, cut: int) -> Diagnosis:
        try:
            sides = pooled(rows[:cut]), pooled(rows[cut:])
        except InputError:  # no counts at all, as when the source is off
            return TOO_FEW
        found = diagnose([BeforeAfter(range(rows.qubits), *sides, self._readout)])
        if min(count_settings(rows[:cut]), count_settings(rows[cut:])) < _COVERED * count_settings(rows):
            found = replace(found, text=f"{found.text}, as far as part of a sweep shows", settled=False)
        return found

    def _close(self) -> list[Alarm]:
        if not self._found:
            return []
        (found, self._since), alarm = self._found, self._raised[0].alarm
        self._raised, self._found, self.due = [], None, None
        return [replace(alarm, kind="cause", text=found.text, qubits=found.qubits, changes=found.changes)]
