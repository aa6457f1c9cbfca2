"""Whether a column that the fit has no use for labels different states.

A label has two values that were each measured in many of the same settings. That leaves out a constant, a
row's id, a wave plate's angle, a remark on a few rows, and a reading that scatters from row to row. A value
on a few rows is a label too if they come on top of whole sweeps, where a remark would leave gaps in them.
"""

import re
from typing import NamedTuple

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.io.cells import Cells
from ketlearn.io.numbers import readings
from ketlearn.io.tables import column_key
from ketlearn.state.formats.columns import role_of

_STATES = re.compile(
    "((prepared|input|target|initial|bell)?state|input|prep(ared|aration)?|target|device|backend|chip|sample"
    "|qubits?|(qubit)?pair|key)(name|label|id)?"
)
_PREPARATIONS = [
    re.compile("preparations?"),
    re.compile("(state)?(prep(ared|aration)?|inputs?|init(ial)?|in|probe)(state)?(name|label)?"),
    re.compile("state|key"),
]
_REPEATS = re.compile(
    "(sweep|run|repeat|repetition|rep|replicate|shot|trial|batch|round|cycle|iteration|iter|scan|loop|frame"
    "|row|pass|block|seed)(id|no|nr|num|number|index|idx|count|counter)?"
)
_STAMPS = re.compile("job(id)?|(run|batch)id|(start|end|stop|wall)(time|stamp)m?s?")
_REMARKS = re.compile("(remark|note|comment|description|info|message|warning|operator|user|who)s?")
_MOMENT = re.compile(r"(\d{4}[-/.]\d\d?[-/.]|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?:\d\d:)[-+\d.,:_ TZUCAPM]*")
# These say how much was counted, and nothing of what, under names up to this rank.
_TALLIES = {"count": 2.7, "probability": 0, "shots": 0, "exposure": 0, "singles": 3}
_JSON_WORDS = {"true": "True", "false": "False", "null": ""}

_FOLLOWED = 2**9  # values of one column; the rest share one place
_IDS = 2**16  # values, past which a column that has not shown itself as a label is a row's id
_SLOTS = 67  # among which settings are hashed: a prime, and above the 36 projectors of two photons
_CELLS = 2**20  # outcomes whose value is remembered
_MANY = 16  # settings, as in the least tomography of two photons
_CLOSE = 0.25  # the relative range of a monitor's readings
_ENOUGH = 1000  # rows, before which a stream may look regular by chance
_KEPT = 2**15  # rows, up to which the value and the outcome of each are remembered


class Places(NamedTuple):
    """A number for the setting of each row, and one below `size` for its setting and outcome together."""

    setting: Integers
    cell: Integers
    size: int


def counts_repeats(name: str, value: str) -> bool:
    """Say whether a column only numbers or dates the repeats of one state, given one of its values."""
    key, value = _key(name), value.strip()
    repeat = _REPEATS.fullmatch(key)
    if repeat and re.fullmatch(rf"(?i)({repeat[1]}|{key[0]})?[ _#-]*\d+(\.0)?", value):
        return True
    stamped = key == "jobid" or (_STAMPS.fullmatch(key) and re.search(r"\d", value))
    return bool(stamped or (_MOMENT.fullmatch(value) and not _STATES.fullmatch(key)))


def names_states(name: str) -> bool:
    """Say whether a name is one that people give to the label of a state."""
    return bool(_STATES.fullmatch(_key(name)))


def preparation_rank(name: str) -> int | None:
    """Return how surely a column names the input of a gate, where 0 is surest, or None if it does not."""
    return next((rank for rank, names in enumerate(_PREPARATIONS) if names.fullmatch(_key(name))), None)


def numbers_sweeps(name: str) -> bool:
    """Say whether a column that counts repeats may number whole sweeps."""
    repeat = _REPEATS.fullmatch(_key(name))
    return bool(repeat and repeat[1] not in ("shot", "row"))


def is_tally(name: str) -> bool:
    """Say whether a column holds another measure of the counts, such as their total."""
    column = role_of(name)
    return bool(column and column.rank <= _TALLIES.get(column.role, -1)) or _key(name) in ("total", "sum")


def _key(name: str) -> str:
    return column_key(name.rpartition(".")[2] or name)


class ColumnEvidence:
    """Follows the values of one column, in constant memory."""

    def __init__(self, name: str) -> None:
        self._key = _key(name)
        self.values: list[str] = []
        self._places: dict[str | float, int] = {}
        self._rows = np.zeros(_FOLLOWED + 1, np.int64)
        self._settings = np.zeros((_FOLLOWED + 1, _SLOTS), np.bool_)
        self._owners = np.zeros(0, np.int16)  # of each cell: 1 + the place of the last value seen there
        self._shared = False  # whether some cell was seen under two values
        self._aligned = True  # whether every run of a value starts at the same setting
        self._start = self._last = -1
        self._others = self._runs = 0
        self._kept = np.zeros((2, 0), np.int64)

    def see(self, cells: Cells, entries: Integers, places: Places) -> None:
        """Take rows whose values are `cells[entries]`."""
        if self._others > _IDS:
            return
        texts, codes = cells.distinct()
        codes, found = codes[entries], np.zeros(len(texts), np.int16)
        used = np.flatnonzero(np.bincount(codes))
        found[used] = [self._place(texts[code]) for code in used.tolist()]
        value = found[codes]
        self._rows += np.bincount(value, minlength=len(self._rows))
        self._settings[value, places.setting % _SLOTS] = True
        starts = (np.diff(value, prepend=self._last) != 0) & (value != self._places.get("", -1))
        self._runs += int(starts.sum())
        if self._rows.sum() <= _KEPT:
            self._kept = np.hstack([self._kept, [value, places.cell]])
        if len(openers := places.setting[starts]):
            self._start = openers[0] if self._start < 0 else self._start
            self._aligned &= bool((openers == self._start).all())
        self._last = value[-1]
        if not self._shared:
            self._owners = self._owners if len(self._owners) else np.zeros(min(places.size, _CELLS), np.int16)
            kept = places.cell < _CELLS
            cell, owner = places.cell[kept], value[kept] + 1
            before, self._owners[cell] = self._owners[cell], owner
            self._shared = bool((((before != owner) & (before > 0)) | (self._owners[cell] != owner)).any())

    def _place(self, text: str) -> int:
        if (place := self._places.get(text)) is None:
            if len(self.values) == _FOLLOWED:
                self._others += 1
                return _FOLLOWED
            word = _JSON_WORDS.get(text, text.strip())
            place = self._places.setdefault(min(readings(word).values(), default=word), len(self.values))
            self.values += [word] * (place == len(self.values))
            if len(self._places) < 4 * _FOLLOWED:
                self._places[text] = place
        return place

    def _even(self) -> bool:
        """Say whether, under each value, all its outcomes are listed equally often."""
        if self._rows.sum() > _KEPT:
            return False
        (value, _), times = np.unique(self._kept, axis=1, return_counts=True)
        return not np.diff(times)[np.diff(value) == 0].any()

    def labels_states(self, *, ended: bool, complete: bool, numbered: bool) -> bool:
        """Judge the rows so far.

        Args:
            ended: Whether they are all. Until then, only what more rows would hardly undo counts.
            complete: Whether they have every basis. In random bases, two states need share no setting.
            numbered: Whether another column numbers repeats, on which a remark may then be.
        """
        if (size := len(self.values)) < 2:
            return False
        reach, rows = self._settings[:size].sum(axis=1), self._rows[:size]
        seen = int(self._settings.any(axis=0).sum())
        # Beside a single setting, an id looks like a scan.
        least = 1 if ended and seen == 1 and not re.search(r"id$|index|^column\d|^unnamed", self._key) else 2
        if _STATES.fullmatch(self._key) and (reach >= least).sum() > 1:
            return True
        wide = reach >= max(least, min(_MANY, seen // 2 + 1))
        shared = self._shared or (ended and not complete and (reach >= _MANY).sum() > 1)
        if _REMARKS.fullmatch(self._key):
            # Labels that take turns have like shares of the rows, in all the settings.
            turns = self._runs > max(size, seen / 2) and rows.max() < 2 * rows.min()
            turns = turns and reach.min() >= min(seen, _MANY) and (ended or rows.sum() >= _ENOUGH)
            regular = not numbered if self._aligned else turns
            return bool(shared and regular and wide.all() and all(self.values))
        # Sets of any size that start alike, or a label that is written only on the first of its rows.
        if self._aligned and self._shared and (size > 2 if "" in self.values else (reach > 1).sum() > 1):
            return True
        if not shared:
            return False
        numbers = [key for key in self._places if isinstance(key, float)]
        close = len(numbers) >= size - ("" in self.values) > 1 and np.ptp(numbers) < _CLOSE * abs(numbers[0])
        if wide.sum() < 2:
            return bool(ended and reach.max() == seen > 1 and all(self.values) and not close and self._even())
        if self._aligned:
            return True
        ragged = size - wide.sum() > max(1, size / 10)
        if ended:
            return not (ragged or (close and rows.max() > 1.5 * rows.min()))
        return not (ragged or close or rows.sum() < _ENOUGH)
