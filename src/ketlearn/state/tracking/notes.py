"""What a user should be told of the rows that a tracker took, beyond what the tracker keeps."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ketlearn.core.errors import InputError
from ketlearn.state.records import Records
from ketlearn.state.tracking.base import BaseTracker
from ketlearn.state.tracking.tracker import AUTO_QUBITS

_ROWS = 2**15  # from the start, which hold several sweeps of counts, or enough single shots
_BLOCK = 32  # the rows whose memory a block takes, however short


class Notes:
    """The reader's notes, and the first shots, on which the other bit order is tried."""

    def __init__(self) -> None:
        self._noted: dict[str, None] = {}
        self._head: list[Records] = []
        self._room = _ROWS

    def watch(self, blocks: Iterable[Records]) -> Iterator[Records]:
        """Pass blocks on."""
        for rows in blocks:
            self._noted.update(dict.fromkeys(rows.notes))
            of_state = rows.exposure is None and rows.preparation is None
            if self._room > 0 and of_state and 1 < rows.qubits <= AUTO_QUBITS:
                self._head.append(rows[: self._room])
                self._room -= max(len(rows), _BLOCK)
            yield rows

    @property
    def so_far(self) -> list[str]:
        """The notes, without the trial of the other bit order that `listed` makes."""
        return list(self._noted)

    def listed(self, tracker: BaseTracker) -> list[str]:
        """Return the notes so far. The other bit order is tried with the readout of the `tracker`."""
        if self._head:
            from ketlearn.state.counts import Counts
            from ketlearn.state.estimators.causes import bit_order, reversed_bits
            from ketlearn.state.estimators.likelihood import Likelihood

            with suppress(InputError):  # such as no shots at all
                counts, self._head = Counts.from_rows(self._head), []
                if cause := bit_order(Likelihood(counts, tracker.readout), plainly=True):
                    self._noted[reversed_bits(cause, counts.qubits).removesuffix(".")] = None
        return list(self._noted)
