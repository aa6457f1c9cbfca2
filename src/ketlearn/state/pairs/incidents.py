"""Gather the alarms of neighbouring pairs, and name the qubits behind them."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.state.counts import Counts
from ketlearn.state.pairs.batches import Batch, pair_rows
from ketlearn.state.readout import Readout
from ketlearn.state.watch.alarms import Alarm
from ketlearn.state.watch.diagnosis import BeforeAfter, Diagnosis, diagnose
from ketlearn.state.watch.inquiry import SHOTS_A_SETTING, TOO_FEW, TRIES
from ketlearn.state.watch.recent import change_point

_KEPT = 2**23  # counts of recent batches, as far as that makes between 64 and 1,024 batches
_UPDATES = 27  # random bases, after which a pair has had 95% of its nine


@dataclass(eq=False)
class Incident:
    """The alarms of some pairs that lie together. Pair k is of qubits k and k + 1."""

    alarm: Alarm
    pairs: set[int]
    batch: int  # the number of that which raised the first of them
    shots: float  # at that moment
    told: bool
    tries: int = 0


class Incidents:
    """Waits after an alarm until the counts show which qubit moved.

    A qubit is in two pairs, whose alarms may come far apart. So the later alarms of a qubit that has been
    named are told only if the counts since then show a further change.
    """

    def __init__(self, readouts: Sequence[Readout | None]) -> None:
        self._readouts, pairs = readouts, len(readouts)
        self._recent: deque[Reals] = deque(maxlen=int(np.clip(_KEPT // (36 * pairs), 64, 1024)))
        self._batches = 0
        self._since = np.zeros(pairs, int)  # for each pair, the first batch of its state now
        self._named: set[int] = set()  # pairs
        self._open: list[Incident] = []

    def take(self, batch: Batch, alarmed: Sequence[int]) -> list[Alarm]:
        """Take the next batch and the pairs that it alarmed, and return what there is to tell."""
        self._recent.append(batch.counts.astype(np.float32))
        self._batches += 1
        for pair in alarmed:
            self._join(pair, batch)
        said = []
        for incident in list(self._open):
            if not incident.told and not incident.pairs <= self._named:
                said.append(self._tell(incident))
            wait = 2**incident.tries
            shots, updates = batch.shots - incident.shots, batch.updates - incident.alarm.update
            if shots >= wait * 9 * SHOTS_A_SETTING and updates >= wait * _UPDATES:
                said += self._try(incident, last=incident.tries == TRIES - 1)
        return said

    def finish(self) -> list[Alarm]:
        """Return the best cause of each alarm that is still open."""
        return [alarm for incident in list(self._open) for alarm in self._try(incident, last=True)]

    def _join(self, pair: int, batch: Batch) -> None:
        near = [each for each in self._open if each.pairs & set(range(pair - 2, pair + 3))]
        if not near:
            alarm = Alarm("moved", batch.updates, batch.time, batch.when, "")
            self._open.append(Incident(alarm, {pair}, self._batches - 1, batch.shots, told=False))
        for other in near:
            near[0].pairs |= {pair, *other.pairs}
            near[0].told |= other.told
        self._open = [each for each in self._open if each not in near[1:]]

    def _tell(self, incident: Incident) -> Alarm:
        first, last = min(incident.pairs), max(incident.pairs) + 1
        text = f"the state of qubits {first} {'and' if last == first + 1 else 'to'} {last} has moved"
        incident.told = True
        return replace(incident.alarm, text=text, qubits=tuple(range(first, last + 1)))

    def _try(self, incident: Incident, *, last: bool) -> list[Alarm]:
        incident.tries += 1
        found, cut = self._diagnose(incident)
        if not (found.settled or last):
            return []
        self._open.remove(incident)
        if not (incident.told or found.significant):
            return []
        named = {
            pair for qubit in found.qubits for pair in (qubit - 1, qubit) if 0 <= pair < len(self._since)
        }
        self._named |= named | incident.pairs
        self._since[list(named | incident.pairs)] = cut
        cause = replace(
            incident.alarm, kind="cause", text=found.text, qubits=found.qubits, changes=found.changes
        )
        return [cause] if incident.told else [self._tell(incident), cause]

    def _diagnose(self, incident: Incident) -> tuple[Diagnosis, int]:
        """Return what moved, and the first batch after it did."""
        first, stop = max(min(incident.pairs) - 1, 0), min(max(incident.pairs) + 2, len(self._since))
        start = self._batches - len(self._recent)
        counts = np.array([table[first:stop] for table in self._recent], float)
        counts[np.arange(start, self._batches)[:, None] < self._since[first:stop]] = 0
        if incident.batch <= start:
            return TOO_FEW, incident.batch + 1
        own = counts[:, [pair - first for pair in incident.pairs]]
        periods = np.add.reduceat(own, np.arange(incident.batch - start + 1))  # the last holds all since
        cut = change_point(periods, periods.sum(axis=-1, keepdims=True))
        # The batch of the change may hold both states, on either side of the cut.
        sides = counts[: max(cut - 1, 1)].sum(axis=0), counts[min(cut + 1, len(counts) - 1) :].sum(axis=0)
        parts = [
            BeforeAfter((pair, pair + 1), _counts(before), _counts(after), self._readouts[pair])
            for pair, before, after in zip(range(first, stop), *sides, strict=True)
            if before.any() and after.any()
        ]
        return diagnose(parts) if parts else TOO_FEW, start + cut + 1


def _counts(table: Reals) -> Counts:
    return Counts.from_rows([pair_rows(table[None])[0]])
