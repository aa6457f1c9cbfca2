"""Save a run as it goes, and know on the next run which rows it has already counted."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from itertools import chain
from pathlib import Path
from typing import Generic

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.io import archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.records import Records
from ketlearn.state.tracking.base import AnyTracker
from ketlearn.state.tracking.stored import rows_from_arrays, rows_to_arrays

_HEAD = 2**13  # numbers kept from the start of an input
_CHANCE = 100  # new rows do not repeat more of them than this


@dataclass
class Mark:
    """What identifies an input: its first numbers, and the number and the checksum of the rows taken."""

    head: Reals
    rows: int = 0
    checksum: int = 0

    def add(self, rows: Records) -> None:
        """Note that the input went on with these rows."""
        numbers = _numbers(rows)
        self.head = np.append(self.head, numbers[: _HEAD - len(self.head)])
        self.rows += len(rows)
        self.checksum = zlib.crc32(numbers.data, self.checksum)

    def shares(self, other: "Mark") -> int:
        """Return how many numbers the two inputs start with alike."""
        size = min(len(self.head), len(other.head))
        return int(np.append(self.head[:size] != other.head[:size], True).argmax())


def _numbers(rows: Records) -> Reals:
    effects = None if rows.effects is None else np.ascontiguousarray(rows.effects).view(float)
    columns = [rows.basis, rows.outcome, rows.count, rows.exposure, rows.accidentals, rows.time, effects]
    if rows.preparation is not None:
        labels, which = np.unique(rows.preparation, return_inverse=True)
        columns.append(np.array([zlib.crc32(label.encode()) for label in labels.tolist()])[which])
    return np.hstack([c.reshape(len(rows), -1) for c in columns if c is not None], dtype=float).ravel()


class Checkpoint(Generic[AnyTracker]):
    """A file that holds a tracker, and marks of the input behind it. It is also a saved tracker.

    A save is refused if another run has saved to the file in the meantime.

    Args:
        path: The file, which need not exist.
        fresh: The tracker to start with if it does not. The settings of the two must agree.
        new_rows: Whether all input counts as new, whatever it looks like.

    Attributes:
        tracker: The one in the file, or else `fresh`.
        skipped: How many rows at the start of the input had been counted before.

    Raises:
        InputError: If the file holds no tracker, or one with other settings.
    """

    def __init__(self, path: PathLike, fresh: AnyTracker, *, new_rows: bool = False) -> None:
        self.path, self.tracker, self.new_rows = path, fresh, new_rows
        self.skipped = 0
        # One mark is of all the input. A second is of its latest part, once a run has brought new rows only.
        self._marks: list[Mark] = []
        self._held: Records | None = None  # the last line of the latest input, if it had no line end
        self._unsaved, self._stamp = False, _stamp(path)
        self._inputs: object = None  # what the file held, when we last read or wrote it
        if self._stamp:
            archive.load(path, {fresh.kind: self._resume})
        else:
            self._unsaved = True

    def _resume(self, saved: archive.Archive) -> None:
        tracker = self.tracker.from_archive(saved)
        for name, now in self.tracker.settings.items():
            if (was := tracker.settings[name]) != now:
                raise InputError(f"it has {name} = {was}, not {now}. Use the same, or another checkpoint.")
        given, kept = (astuple(t.readout) if t.readout else (None, None) for t in (tracker, self.tracker))
        if not all(map(np.array_equal, given, kept)):
            raise InputError("it was made with another readout. Use the same one, or another checkpoint.")
        self.tracker, self._inputs = tracker, _identity(saved)
        self._held = rows_from_arrays(saved.arrays, "held", tracker.qubits, 3**tracker.qubits)
        self._marks = [
            Mark(saved.arrays[f"input.{index}"], int(mark["rows"]), int(mark["checksum"]))
            for index, mark in enumerate(saved.settings.get("inputs", []))
        ]

    def unseen(self, blocks: Iterable[Records], *, live: bool) -> Iterator[Records]:
        """Yield the rows that the tracker has not counted.

        Input that starts as the saved one did must repeat all of it, and those rows are dropped. Input that
        starts otherwise is new rows if it is `live`, and else the wrong file.

        Args:
            blocks: The input, from `read_rows`.
            live: Whether it is a pipe or a log that is followed.

        Yields:
            The blocks of new rows.

        Raises:
            InputError: If it is the wrong file, or differs within the rows that were counted.
        """
        blocks = (rows for rows in blocks if len(rows))
        if self.tracker.rows and not self.new_rows:
            marks, held, seen = self._marks, [], Mark(np.empty(0))
            for rows in blocks:
                held.append(rows)
                seen.add(rows)
                marks = [m for m in marks if m.shares(seen) == min(len(m.head), len(seen.head))]
                if all(len(mark.head) <= len(seen.head) for mark in marks):
                    break
            blocks = (rows for rows in chain(held, blocks))
            if marks:
                self.hold(None)
                yield from self._after(marks[0], blocks)
                return
            if not live or not self._marks or any(mark.shares(seen) > _CHANCE for mark in self._marks):
                raise self._refusal("is not the one that it was made from")
        line = self._held if self.new_rows or self.tracker.rows else None
        if line:  # the input before is over, so its last line is whole
            self.tracker.feed(line)
            self.add(line)
        self.hold(None)
        self.begin_input()
        yield from blocks

    def begin_input(self) -> None:
        """Note that the next rows start another input, such as a rotated log, which a run may replay."""
        self._marks = [*self._marks[:1], Mark(np.empty(0))]

    def _after(self, mark: Mark, blocks: Iterator[Records]) -> Iterator[Records]:
        seen = Mark(np.empty(0))
        for rows in blocks:
            old = mark.rows - seen.rows
            seen.add(rows[:old])
            if seen.rows == mark.rows:
                if seen.checksum != mark.checksum:
                    raise self._refusal(
                        f"starts as before, but differs within the {mark.rows:,} rows counted"
                    )
                self.skipped = mark.rows
                yield rows[old:]
                yield from blocks
                return
        raise self._refusal(f"starts as before, but ends at row {seen.rows:,} of the {mark.rows:,} counted")

    def _refusal(self, problem: str) -> InputError:
        return InputError(
            f"The checkpoint {self.path} is unchanged: the input {problem}. Give the same input, or another "
            "checkpoint. If every row is new and follows on, say so with --new-rows."
        )

    def add(self, rows: Records) -> None:
        """Note that the tracker has taken some rows. More of their last basis may yet come.

        Args:
            rows: The next of the input.
        """
        self.tracker.hold_back()
        for mark in self._marks:
            mark.add(rows)
        self._unsaved = True

    def hold(self, line: Records | None) -> None:
        """Keep a last line that has no line end. It is counted if the next input follows on with new rows.

        Args:
            line: Its rows, or None to keep none.
        """
        self._unsaved = self._unsaved or line is not None
        self._held = line

    def touch(self) -> None:
        """Note that the tracker has changed."""
        self._unsaved = True

    def save(self) -> None:
        """Write the tracker and the marks together, atomically, if they have changed."""
        if not self._unsaved or not (self.tracker.rows or self._held):
            return
        # A backup or a sync may touch the file, so what counts is what it holds.
        if (
            _stamp(self.path) not in (None, self._stamp)
            and archive.load(self.path, {self.tracker.kind: _identity}) != self._inputs
        ):
            raise InputError(
                f"Another run has saved to the checkpoint {self.path} since this one read it, so this one's "
                "latest rows are not saved. Give them again, or give each run its own checkpoint."
            )
        saved = self.tracker.to_archive()
        saved.settings["inputs"] = [{"rows": m.rows, "checksum": m.checksum} for m in self._marks]
        saved.arrays.update({f"input.{index}": mark.head for index, mark in enumerate(self._marks)})
        saved.arrays.update(rows_to_arrays(self._held, "held"))
        saved.save(self.path)
        self._unsaved, self._stamp, self._inputs = False, _stamp(self.path), _identity(saved)


def _stamp(path: PathLike) -> tuple[int, int] | None:
    """Return what changes whenever a file is saved, if there is one."""
    if not Path(path).exists():
        return None
    status = Path(path).stat()
    return status.st_ino, status.st_mtime_ns


def _identity(saved: archive.Archive) -> object:
    return saved.settings["progress"]["rows"], saved.settings.get("inputs")
