"""A tracker for each neighbouring pair of a large device, within one budget of false alarms."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals, as_reals
from ketlearn.core.errors import InputError, UnfinishedLine
from ketlearn.core.limits import MAX_WATCHED_QUBITS, check_qubits
from ketlearn.state.labels import parse_words, to_digits
from ketlearn.state.pairs.batches import Batch, Batches, pair_rows
from ketlearn.state.pairs.incidents import Incidents
from ketlearn.state.pairs.wording import PairSummary, pair_summary
from ketlearn.state.records import Records
from ketlearn.state.tracking import Tracker
from ketlearn.state.tracking.updates import refuse_disorder
from ketlearn.state.watch.alarms import KEPT_ALARMS, Alarm

_PERIODS = 64  # into which the run is cut at most, for a picture of it


class PairWatch:
    """Follow every neighbouring pair of a device from shots in Pauli bases, and name the qubits that move.

    Each of the n − 1 pairs has a `Tracker` with the false-alarm chance p / (n − 1). By the union bound, a
    still device then ever raises an alarm with a chance under p, however its pairs are correlated. A change
    that no pair's reduced state shows, such as the phase of a GHZ state, is not seen.

    Args:
        qubits: How many. Neighbours are those side by side in a basis, and qubit 0 is at the left.
        false_alarm: p, the most chance that a still device ever raises an alarm.
        readout: M[measured, true] of each qubit, of shape (qubits, 2, 2), or one (2, 2) for all.
        on_alarm: Is called with each `Alarm`, such as to notify someone.

    Attributes:
        pairs: The trackers. Number k is of qubits k and k + 1, and gives their state now, with bands.
        alarms: The latest 1,000 messages.
        moved: The qubits that have been named so far, with those that could not be told from them.
        periods: The run so far in at most 64 stretches, each with the counts of every pair.
        notes: What was assumed in reading the shots.

    Raises:
        InputError: If there are under 2 qubits or over 2,000, p is no probability, or the readout has another
            shape.
    """

    def __init__(
        self,
        qubits: int,
        *,
        false_alarm: float = 0.01,
        readout: Any = None,
        on_alarm: Callable[[Alarm], object] | None = None,
    ) -> None:
        self.qubits, self._on_alarm = check_qubits(qubits, MAX_WATCHED_QUBITS), on_alarm
        if qubits < 2:
            raise InputError("One qubit has no pair. Use a Tracker.")
        self.false_alarm = Tracker(1, false_alarm=false_alarm).false_alarm  # which checks it
        matrices = None if readout is None else _matrices(readout, qubits)
        share = self.false_alarm / (qubits - 1)
        self.pairs = [
            Tracker(2, false_alarm=share, readout=None if matrices is None else matrices[pair : pair + 2])
            for pair in range(qubits - 1)
        ]
        self.alarms: deque[Alarm] = deque(maxlen=KEPT_ALARMS)
        self.moved: set[int] = set()
        self.periods: list[Batch] = []
        self.notes: list[str] = []
        self._batches, self._incidents = Batches(qubits), Incidents([each.readout for each in self.pairs])
        self._rows, self._time = 0, -np.inf
        self._counted, self._length = 0, 1  # batches in all, and in a period

    def __repr__(self) -> str:
        return f"PairWatch(qubits={self.qubits}, moved={sorted(self.moved)})"

    def __str__(self) -> str:
        return str(self.summary())

    def summary(self) -> PairSummary:
        """Return what moved and how pure each pair is, ready to print."""
        return pair_summary(self.pairs, self.periods, self.alarms, self.moved, self.false_alarm, self.notes)

    def update(
        self, basis: str, counts: Mapping[str, float] | str, *, time: float | None = None
    ) -> list[Alarm]:
        """Take the shots of one basis.

        Args:
            basis: X, Y or Z for each qubit, or I for one that was not measured.
            counts: `{outcome: count}`, or the one outcome of a single shot, with a bit for each qubit.
            time: In any one unit.

        Returns:
            The messages that they brought. Shots are taken in batches of 144 or more, so most calls bring
            none.

        Raises:
            InputError: If a letter, a bit or a count is bad, or the time goes back. Nothing is then changed.
        """
        counts = {counts: 1} if isinstance(counts, str) else counts
        axes = parse_words([basis], "XYZI", "basis", MAX_WATCHED_QUBITS)
        bits = parse_words(counts, "01", "outcome", MAX_WATCHED_QUBITS)
        if axes.shape[1] != bits.shape[1]:
            raise InputError(
                f"The basis has {axes.shape[1]} letters, but an outcome has {bits.shape[1]} bits."
            )
        count, dims = as_reals(list(counts.values()), "The counts"), (2,) * bits.shape[1]
        times = None if time is None else np.full(len(bits), as_reals(time, "The time"))
        return self.feed(
            Records(dims=dims, basis=axes.repeat(len(bits), 0), outcome=bits, count=count, time=times)
        )

    def feed(self, rows: Records) -> list[Alarm]:
        """Take a block of rows. How the rows were cut into blocks makes no difference.

        Args:
            rows: As `read_rows` and `follow` yield them.

        Returns:
            The messages that they brought.

        Raises:
            InputError: If they are not whole shots in Pauli bases of these qubits, or their time goes back.
        """
        batches = self._batches.add(self._checked(rows))
        self.notes += [note for note in rows.notes if note not in self.notes]
        return self._tell(self._take(batches))

    def finish(self) -> list[Alarm]:
        """Take the last shots, which may not fill a batch.

        Returns:
            The last messages. An alarm that still waits for its cause gets the best there is.
        """
        return self._tell(self._take(self._batches.finish()) + self._incidents.finish())

    def track(self, blocks: Iterable[Records]) -> Iterator[Alarm]:
        """Feed a whole input, and finish.

        Args:
            blocks: From `read_rows` or `follow`. A last line with no line end may be half written, and is
                left out.

        Yields:
            Each message as it comes.

        Raises:
            InputError: As `feed` does.
        """
        try:
            for rows in blocks:
                if rows.unfinished and self._rows:
                    raise UnfinishedLine
                yield from self.feed(rows)
        except UnfinishedLine:
            self.notes.append("The last line is left out: it has no line end, and may be half written")
        yield from self.finish()

    def _checked(self, rows: Records) -> Records:
        if (
            rows.dims != (2,) * self.qubits
            or rows.basis is None
            or rows.outcome is None
            or rows.exposure is not None
        ):
            raise InputError(
                f"Pairs are followed from shots of {self.qubits} qubits in Pauli bases. Give those."
            )
        if rows.has_shots is False or (rows.count != rows.count.round().clip(0)).any():
            raise InputError("The counts are not whole numbers of zero or more. Give the numbers of shots.")
        if rows.time is not None and len(rows):
            refuse_disorder(rows.time, self._time, self._rows)
            self._time = rows.time[-1]
        self._rows += len(rows)
        if rows.basis.ndim == 2:
            return rows
        return replace(
            rows, basis=to_digits(rows.basis, 3, self.qubits), outcome=to_digits(rows.outcome, 2, self.qubits)
        )

    def _take(self, batches: list[Batch]) -> list[Alarm]:
        if not batches:
            return []
        counts = np.array([batch.counts for batch in batches])
        alarmed: list[list[int]] = [[] for _ in batches]
        for pair, tracker in enumerate(self.pairs):
            (rows, batch_of), before = pair_rows(counts[:, pair]), tracker.rows
            # It pauses at alarms alone.
            for _ in tracker.follow(rows, lambda updates: updates + counts.size) if len(rows) else ():
                alarmed[batch_of[max(tracker.rows - before - 1, 0) // 4]].append(pair)
        said = []
        for batch, pairs in zip(batches, alarmed, strict=True):
            said += self._incidents.take(batch, pairs)
            self._keep(batch)
        return said

    def _keep(self, batch: Batch) -> None:
        def joined(first: Batch, second: Batch) -> Batch:
            return second._replace(counts=first.counts + second.counts)

        if self._counted == self._length * _PERIODS:
            self.periods, self._length = (
                list(map(joined, self.periods[::2], self.periods[1::2])),
                2 * self._length,
            )
        fresh = self._counted % self._length == 0
        self.periods.append(
            batch._replace(counts=batch.counts.copy()) if fresh else joined(self.periods.pop(), batch)
        )
        self._counted += 1

    def _tell(self, said: list[Alarm]) -> list[Alarm]:
        self.alarms.extend(said)
        self.moved.update(qubit for alarm in said if alarm.kind == "cause" for qubit in alarm.qubits)
        if self._on_alarm:
            for alarm in said:
                self._on_alarm(alarm)
        return said


def _matrices(readout: Any, qubits: int) -> Reals:
    matrices = None if isinstance(readout, Mapping) else as_reals(readout, "The readout")
    if matrices is None or matrices.shape not in ((2, 2), (qubits, 2, 2)):
        raise InputError(
            f"Pairs need the readout as one 2x2 matrix for each of the {qubits} qubits, or one for all."
        )
    return np.broadcast_to(matrices, (qubits, 2, 2))
