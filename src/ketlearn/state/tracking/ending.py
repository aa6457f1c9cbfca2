"""Deal with the end of an input, which may be a log that is still being written.

Its last line may lack its last digits, and its last basis some of its outcomes. Yet a finished file may lack
its last line end too, or leave out its zeros. So these rows are never saved as counted, and they enter the
result only if they look whole.
"""

import copy
from collections.abc import Iterable, Iterator
from typing import Generic

from ketlearn.core.errors import InputError, UnfinishedLine
from ketlearn.state.records import Records
from ketlearn.state.tracking.base import AnyTracker
from ketlearn.state.tracking.checkpoint import Checkpoint


class Ending(Generic[AnyTracker]):
    """Keeps a last line with no line end from a tracker, and decides on it once the input is over.

    Args:
        tracker: The one that takes the input.
        checkpoint: Its checkpoint, if it has one.

    Attributes:
        tracker: After `finish`, it has all the rows that were taken.
        notes: After `finish`, what was held back.
    """

    def __init__(self, tracker: AnyTracker, checkpoint: Checkpoint[AnyTracker] | None = None) -> None:
        self.tracker, self._checkpoint = tracker, checkpoint
        self.notes: list[str] = []
        self._line: Records | None = None
        self._result: AnyTracker | None = None

    def whole_lines(self, blocks: Iterable[Records], *, live: bool) -> Iterator[Records]:
        """Pass an input on, but for a last line with no line end.

        Args:
            blocks: The input, from `read_rows`.
            live: Whether it is a pipe or a log that is followed.

        Yields:
            The rows of whole lines that the checkpoint has not counted.
        """
        blocks = self._readable(blocks)
        for rows in self._checkpoint.unseen(blocks, live=live) if self._checkpoint else blocks:
            if not rows.unfinished:
                yield rows
            elif len(rows):
                self._line = Records.join([self._line, rows]) if self._line else rows

    def finish(self) -> AnyTracker:
        """Return the tracker to report on, which has no open update."""
        self._result = self._result or self._take_line() or self._close()
        return self._result

    def _readable(self, blocks: Iterable[Records]) -> Iterator[Records]:
        begun = False
        try:
            for rows in blocks:
                begun = True
                yield rows
        except UnfinishedLine as error:
            if not begun:
                raise
            self._hold_back(f"cannot be read ({error})")

    def _take_line(self) -> AnyTracker | None:
        if not self._line:
            return None
        trial = copy.deepcopy(self.tracker)
        try:
            whole = trial.ends_whole(self._line)
        except InputError as error:
            self._hold_back(f"cannot be used ({error})")
            return None
        if self._checkpoint and whole is not False:
            self._checkpoint.hold(self._line)
        if not self._trusted(whole):
            self._hold_back("may be half written. If it is whole, end it with a line end")
            return None
        if self._checkpoint:  # whose own tracker must stay as the file has it
            self.tracker = trial
            self.notes.append("The last line has no line end. It counts here, and is read again on resuming")
        else:
            self.tracker.feed(self._line)
            if whole is None:
                self.notes.append("The last line has no line end. It is taken to be whole")
        return trial.settled()

    def _close(self) -> AnyTracker:
        without = self.tracker.settled(whole=False)
        if without is self.tracker:
            return without
        trusted = self._trusted(copy.deepcopy(self.tracker).ends_whole())
        self.tracker.hold_back(not trusted)
        if self._checkpoint:
            self._checkpoint.touch()
        if trusted:
            return self.tracker.settled()
        self.notes.append(
            "The last basis is held back: it may be partly written. If it is whole, list its zero counts too"
        )
        return without

    def _trusted(self, whole: bool | None) -> bool:
        """With a checkpoint, the input is likely to grow. Without one, it has the benefit of the doubt."""
        return not self._checkpoint if whole is None else whole

    def _hold_back(self, why: str) -> None:
        self.notes.append(f"The last line is held back: it has no line end, and {why}")
