"""Take rows in order, refuse those that do not fit, and hand whole updates to a method."""

import copy
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.core.errors import InputError
from ketlearn.io.archive import Archive
from ketlearn.state.corrections import Corrections
from ketlearn.state.formats.kwiat.effects import CROSSTALK
from ketlearn.state.records import Records
from ketlearn.state.tracking.engine import Engine
from ketlearn.state.tracking.entries import MAX_COUNT
from ketlearn.state.tracking.stored import rows_from_arrays, rows_to_arrays
from ketlearn.state.tracking.updates import Updates, refuse_disorder, refuse_probabilities, split


@dataclass
class IntakeTotals:
    """What a tracker has taken so far."""

    rows: int = 0
    updates: int = 0
    shots: float = 0.0
    time: float | None = None
    last_alarm: int = 0  # the update that raised it
    photonic: bool = False
    singles: bool = True


class Intake:
    """A method's `engine`, the rows that it has had, and the `open` rows whose update may yet go on.

    The engine and the open rows know each of the `settings` by its number.
    """

    def __init__(self, qubits: int, engine: Engine) -> None:
        self.qubits, self.engine, self.progress = qubits, engine, IntakeTotals()
        self.settings: int = 3**qubits
        self.open: Records | None = None
        self.held_back = False  # whether the open rows may be half a basis, and so count for nothing yet
        self.corrections = Corrections()

    @property
    def rows(self) -> int:
        return self.progress.rows + len(self.open or ())

    @property
    def counted(self) -> Records | None:
        """The open rows, unless they are held back."""
        return None if self.held_back else self.open

    @property
    def time(self) -> float | None:
        if self.open and self.open.time is not None:
            return float(self.open.time[-1])
        return self.progress.time

    def numbered(self, rows: Records) -> Records:
        """Return rows whose `basis` is the number of their setting. For a state, it is already."""
        if rows.preparation is not None:
            raise InputError(
                "These counts name a preparation, and so are of a gate. Use process.GateTracker."
            )
        return rows

    def follow(self, rows: Records, next_pause: Callable[[int], int]) -> Iterator[None]:
        """Take a block of rows, and pause at each alarm and after update `next_pause(updates so far)`."""
        if not len(rows):
            return
        rows = self._checked(rows)
        if rows.has_shots is False:
            raise InputError(
                "These are probabilities, means or rates, but a tracker weighs counts by their number. Give "
                "the totals that were counted, or add a shots column."
            )
        if self.open:
            rows = Records.join([self.open, rows])
        updates, singles = split(rows, self.progress.singles)
        if not singles and rows.exposure is None:
            refuse_probabilities(rows.count, updates.bounds, self.progress.rows)
        self.open, self.held_back, self.progress.singles = None, False, singles
        yield from self._take(updates, next_pause)
        if updates.bounds[-1] < len(rows):
            self.open = copy.deepcopy(rows[updates.bounds[-1] :])

    def take_whole(self, rows: Records) -> bool:
        """Take rows as one update, and return whether they raised an alarm."""
        rows, alarms = self._checked(rows), self.engine.alarms
        if rows.exposure is None:
            refuse_probabilities(rows.count, np.array([0, len(rows)]), self.rows)
        if len(rows):
            self.close()
            self._take_one(rows, rows.count.tolist())
        return self.engine.alarms > alarms

    def follows_on(self, time: Any) -> bool:
        """Return whether shots at this time plainly fit what came before."""
        progress = self.progress
        if self.open or progress.photonic or not progress.rows:
            return False
        if time is None or progress.time is None:
            return time is None and progress.time is None
        return isinstance(time, float | int) and progress.time <= time <= sys.float_info.max

    def take_shots(self, basis: int, outcomes: Integers, counts: list[float], time: float | None) -> bool:
        """Take one update that needs no checks, and return whether it raised an alarm."""
        times = None if time is None else np.array([float(time)] * len(counts))
        bases, count = np.array([basis] * len(counts)), np.array(counts, float)
        return self._take_one(
            Records(dims=(2,) * self.qubits, basis=bases, outcome=outcomes, count=count, time=times), counts
        )

    def close(self) -> None:
        """Take the open rows as a whole update."""
        if rows := self.open:
            self.open = None
            self._take_one(rows, rows.count.tolist())

    def to_archive(self, kind: str) -> Archive:
        """Return all that changes, as an archive of this kind."""
        engine = self.engine.to_archive()
        arrays: dict[str, Any] = {f"engine.{name}": array for name, array in engine.arrays.items()}
        settings: dict[str, Any] = {
            "progress": asdict(self.progress),
            "corrections": asdict(self.corrections),
        }
        settings |= {"held_back": True} if self.open and self.held_back else {}
        return Archive(
            kind, settings | {"engine": engine.settings}, arrays | rows_to_arrays(self.open, "open")
        )

    def restore(self, archive: Archive) -> None:
        """Take the state that `to_archive` gave."""
        arrays = {k.removeprefix("engine."): v for k, v in archive.arrays.items() if k.startswith("engine.")}
        self.progress = IntakeTotals(**archive.settings["progress"])
        if not min(self.progress.rows, self.progress.updates, self.progress.shots) >= 0:
            raise ValueError("the totals are not counts")
        if self.progress.photonic:
            self.engine = self.engine.for_projectors()
        settings = archive.settings
        self.engine.restore(Archive(settings["method"], settings["engine"], arrays, archive.version))
        self.open = rows_from_arrays(archive.arrays, "open", self.qubits, self.settings)
        self.held_back = bool(settings.get("held_back"))
        unrecorded = {"unrecorded": self.progress.photonic}
        self.corrections = Corrections(**(unrecorded if archive.version == 1 else settings["corrections"]))

    def ends_whole(self, rows: Records | None) -> bool | None:
        """As `Tracker.ends_whole`."""
        progress = copy.copy(self.progress)
        self.engine.begin_check()
        for _ in self.follow(rows, lambda updates: updates + len(rows) + 1) if rows else ():
            pass
        ended = copy.deepcopy(self)
        ended.close()
        if progress.updates and not progress.photonic:
            shots, updates = ended.progress.shots - progress.shots, ended.progress.updates - progress.updates
            if shots * progress.updates >= progress.shots * updates:  # as many shots as usual
                return True
            if (
                self.open and progress.rows == progress.updates << self.qubits
            ):  # no outcome was left out before
                return False
        return ended.engine.looks_whole()

    def _checked(self, rows: Records) -> Records:
        """Return rows as `numbered`, or refuse them if they do not fit those before them."""
        if set(rows.dims) != {2}:
            raise InputError(f"The tracker is for qubits, and these sites have {rows.dims} levels. Fit them.")
        if rows.outcome is None and rows.exposure is None:
            raise InputError(
                "The tracker takes shots in Pauli bases, or projectors, and not the outcomes of other "
                "settings or expectation values. Fit them."
            )
        if rows.qubits != self.qubits:
            raise InputError(
                f"These counts are on {rows.qubits} qubits, but the tracker is on {self.qubits}."
            )
        photonic = rows.exposure is not None
        if self.rows and photonic != self.progress.photonic:
            raise InputError(
                "A tracker takes shots in bases or counts of projectors, not both. Keep one for each."
            )
        if self.rows and (rows.time is None) != (self.time is None):
            raise InputError(
                "Some counts have a time and others have none. Give a time for all, or for none."
            )
        self.engine.check(rows)
        if len(rows) and rows.count.max() > MAX_COUNT:
            raise InputError(f"A count of {rows.count.max():g} is past the limit of {MAX_COUNT:g}.")
        if rows.time is not None and len(rows):
            refuse_disorder(rows.time, rows.time[0] if self.time is None else self.time, self.rows)
        return self.numbered(rows)

    def _begin(self, rows: Records) -> None:
        if rows.exposure is not None:
            self.corrections.note(rows.exposure, rows.accidentals, crosstalk=CROSSTALK in rows.notes)
            if not self.progress.photonic:
                self.engine, self.progress.photonic = self.engine.for_projectors(), True

    def _take_one(self, rows: Records, counts: list[float]) -> bool:
        self._begin(rows)
        progress, alarms = self.progress, self.engine.alarms
        progress.singles = progress.singles and counts.count(1) == len(counts)
        self.engine.take(Updates(rows, np.array((0, len(counts)))), 0, 1)
        progress.shots = float(sum(counts, progress.shots))
        return self._count(rows, 0, len(counts), 1, alarms)

    def _take(self, updates: Updates, next_pause: Callable[[int], int]) -> Iterator[None]:
        rows, progress, start = updates.rows, self.progress, 0
        self._begin(rows)
        while start < len(updates):
            pause, alarms = next_pause(progress.updates), self.engine.alarms
            stop = self.engine.take(updates, start, min(start + pause - progress.updates, len(updates)))
            first, end = int(updates.bounds[start]), int(updates.bounds[stop])
            if progress.singles and not progress.photonic:
                progress.shots += end - first
            else:  # one by one, so that the rounding does not depend on the blocks
                progress.shots = float(np.append(progress.shots, rows.count[first:end]).cumsum()[-1])
            alarm, start = self._count(rows, first, end, stop - start, alarms), stop
            if alarm or progress.updates == pause:
                yield

    def _count(self, rows: Records, first: int, end: int, updates: int, alarms_before: int) -> bool:
        progress = self.progress
        progress.rows += end - first
        progress.updates += updates
        progress.time = None if rows.time is None else float(rows.time[end - 1])
        if alarm := self.engine.alarms > alarms_before:
            progress.last_alarm = progress.updates
        return alarm
