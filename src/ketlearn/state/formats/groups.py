"""The last step of every reader: keep different states apart, and say what was not used or is not counts."""

import re
import shlex
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.core.errors import InputError, UnfinishedLine
from ketlearn.core.limits import MAX_QUBITS
from ketlearn.io.cells import Cells, number_distinct, shown, tidy
from ketlearn.io.numbers import readings
from ketlearn.io.tables import column_key
from ketlearn.io.text import Text
from ketlearn.state.formats import units
from ketlearn.state.formats.columns import role_of
from ketlearn.state.formats.options import Reading, is_named
from ketlearn.state.formats.outcomes import Labels
from ketlearn.state.formats.spare import (
    ColumnEvidence,
    Places,
    counts_repeats,
    is_tally,
    numbers_sweeps,
    preparation_rank,
)
from ketlearn.state.labels import from_digits
from ketlearn.state.records import Records

MAX_LABELS = 10_000
INDEX = "column 1"  # a first column without a name, as pandas writes its index
NOT_WHOLE = (
    "The counts are not whole, so they are means, rates or corrected values. Error bars need the totals that "
    "were counted"
)
_OR_COLUMNS = ", or the columns 'mean counts' and 'repeats', or 'counts (Hz)' and 'exposure'"
_AS_COUNTS = "The counts are not whole, but the tracker weighs them as counts, so its bands are only a guide"
_ROUNDING = 1e-3  # of a count that was worked out from a probability
_PRIME = 4099  # above the most outcomes of a basis, to hash the two together
_NAMED = 20  # columns in one note
_NUMBER = re.compile(r"([0-9]{1,18})(\.0)?\s*$")


@dataclass(frozen=True)
class Part:
    """A block of rows, and the cells of the columns that did not go into them. A cell spans `sizes` rows."""

    rows: Records
    spare: Mapping[str, Cells] = field(default_factory=dict)
    sizes: int | Integers = 1
    origin: Integers | None = None  # the row of the source that each cell comes from, if that made several

    def __len__(self) -> int:
        return len(self.rows)


class Groups:
    """Passes the parts of one source on as rows. When live, a fault is raised as soon as it is plain."""

    def __init__(self, text: Text, labels: Callable[[], Labels], reading: Reading) -> None:
        self._text, self._current, self._reading, self._live = text, labels, reading, reading.live
        self._watched: dict[str, bool] = {}  # for each spare column
        self._watches: dict[str | None, dict[str, ColumnEvidence]] = defaultdict(dict)
        self._notes: dict[str, None] = {}
        self._units: list[str] = []  # the columns that hold units
        self._numbered = False
        self._sweeps: str | None = None  # the column that numbers them
        self._bases = np.zeros(3**MAX_QUBITS, np.bool_)
        self._complete = False

    @property
    def _labels(self) -> Labels:
        return self._current()

    def rows(self, parts: Iterable[Part]) -> Iterator[Records]:
        """Yield the rows of each part: in one block, or in one for each of its labels."""
        for part in parts:
            part = self._with_preparations(part) if self._reading.prepared else part
            self._meet(part)
            part = self._with_sweeps(part)
            if self._labels.count_padded(part.rows):
                self._notes["Outcomes with too few bits are taken to have lost their leading zeros"] = None
            blocks = self._split(part) if part.spare or self._reading.by else [part.rows]
            if self._live:
                self._judge([rows.label for rows in blocks], ended=False)
            yield from map(self._noted, blocks)
        self._judge(list(self._watches), ended=True)

    def _with_preparations(self, part: Part) -> Part:
        """Move the label of each row's input state from its column into the rows."""
        free = [name for name in part.spare if name not in self._reading]
        ranks = {name: rank for name in free if (rank := preparation_rank(name)) is not None}
        if len(names := [name for name in ranks if ranks[name] == min(ranks.values())]) != 1:
            found = (
                f"it is ambiguous which of {shown(names)} holds" if names else "no column is known to hold"
            )
            raise InputError(
                f"{self._text.name}: {found} the state that was put into the gate. Name it preparation, or "
                "give --columns preparation=NAME."
            )
        texts, codes = part.spare[names[0]].distinct()
        texts = [tidy(text).lstrip("='").strip('"') for text in texts]  # a spreadsheet keeps 01 as ="01"
        if "" in texts:
            fault = UnfinishedLine if self._text.unfinished else InputError
            raise fault(f"{self._text.name}: some rows have no {names[0]!r}. Give each its preparation.")
        rows = replace(part.rows, preparation=np.array(texts)[codes].repeat(part.sizes))
        return Part(rows, {name: part.spare[name] for name in part.spare if name != names[0]}, part.sizes)

    def _meet(self, part: Part) -> None:
        """Decide what to do with the columns that are new."""
        unused, pooled = [], []
        for name in [name for name in part.spare if name not in self._watched]:
            first = part.spare[name][0]
            repeats, chosen = counts_repeats(name, first), name in self._reading
            self._numbered |= repeats
            self._watched[name] = not (repeats or chosen or is_tally(name))
            if any(is_named(name, wanted) for wanted in self._reading.pool):
                pooled.append(name)
            elif repeats and not (chosen or self._live or self._sweeps) and numbers_sweeps(name):
                self._sweeps = name
                self._notes[f"The repeats in {shown(name)} are pooled"] = None
            elif not chosen and name != INDEX:
                self._units += [name] * _holds_units(name, timed=self._live)
                unused.append(name)
        for name in filter(part.spare.__contains__, self._units):
            for value in part.spare[name].distinct()[0]:
                self._check_unit(name, value)
        for what, names in ("Columns not used", unused), ("Pooled on request", pooled):
            more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
            listed = ", ".join(n if n.isprintable() and len(n) < 60 else shown(n) for n in names[:_NAMED])
            self._notes |= {f"{what}: {listed}{more}": None} if names else {}

    def _with_sweeps(self, part: Part) -> Part:
        """Give the rows the last number in each cell of the column of sweeps."""
        if self._sweeps is None or self._sweeps not in part.spare:
            return part
        texts, codes = part.spare[self._sweeps].distinct()
        numbers = np.array(
            [int(found[1]) if (found := _NUMBER.search(text)) else -1 for text in texts], np.int64
        )
        return replace(part, rows=replace(part.rows, sweep=numbers[codes].repeat(part.sizes)))

    def _check_unit(self, name: str, value: str) -> None:
        """Refuse a unit that has a column or a key of its own, as it would be dropped."""
        said = units.read_remark(units.words(value[:80]), "amount", counts=True)
        # A "unit" may also be a piece of apparatus.
        harmless = (
            said and not (said.net or said.each) and (said.size or column_key(name) in ("unit", "units"))
        )
        if not harmless and "".join(units.words(value[:80])) not in ("", "s", "sec", "second", "seconds"):
            raise InputError(
                f"{self._text.name}: the unit {shown(value)} in {name!r} cannot be applied. Remove it, and "
                "put it in the name of its column, as in 'counts (Hz)' or 'exposure (ms)'. If it is no unit, "
                "give the column another name."
            )

    def _split(self, part: Part) -> list[Records]:
        watched = {name: cells for name, cells in part.spare.items() if self._watched[name]}
        if not watched and not self._reading.by:
            return [part.rows]
        cells = len(part) // part.sizes if isinstance(part.sizes, int) else len(part.sizes)
        entries, blocks = np.arange(cells).repeat(part.sizes), []
        for label, chosen in self._by_label(part, entries):
            blocks.append(rows := replace(part.rows[chosen], label=label))
            places, watches = self._places(rows), self._watches[label]
            for name, column in watched.items():
                watches[name] = watches.get(name) or ColumnEvidence(name)
                if isinstance(chosen, slice):
                    watches[name].see(column, entries, places)
                else:
                    own, local = np.unique(entries[chosen], return_inverse=True)
                    watches[name].see(column.take(own), local, places)
        return blocks

    def _by_label(self, part: Part, entries: Integers) -> Iterator[tuple[str | None, slice | Integers]]:
        if not self._reading.by:
            yield None, slice(None)
            return
        columns = [self._labels_in(part, wanted) for wanted in self._reading.by]
        texts, codes = columns[0]
        if len(columns) > 1:
            each = ([texts[code] for code in codes.tolist()] for texts, codes in columns)
            texts, codes = number_distinct(map(", ".join, zip(*each, strict=True)), len(codes))
        if len(self._watches.keys() | texts) > MAX_LABELS:
            raise InputError(
                f"{self._text.name} is past the limit of {MAX_LABELS:,} labels. Choose a column that has one "
                "value for each state."
            )
        codes = codes[entries]
        chosen = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
        yield from ((text, rows) for text, rows in zip(texts, chosen, strict=False) if len(rows))

    def _labels_in(self, part: Part, wanted: str) -> tuple[list[str], Integers]:
        names = [name for name in part.spare if column_key(name) == column_key(wanted)]
        names = names or [name for name in part.spare if is_named(name, wanted)]
        if len(names := [wanted] if wanted in names else names) != 1:
            others = f"Choose from {shown(list(part.spare), 200)}" if part.spare else "Leave --by out"
            raise InputError(
                f"{self._text.name} has rows with {'several columns' if names else 'no column'} "
                f"{wanted!r}. {others}."
            )
        texts, codes = part.spare[names[0]].distinct()
        spelled = (text.strip() if text.isascii() or not readings(text) else tidy(text) for text in texts)
        texts, merged = number_distinct(spelled, len(texts))
        if "" in texts:
            fault = UnfinishedLine if self._text.unfinished else InputError
            raise fault(f"{self._text.name}: some rows have no {names[0]!r}. Give each its label.")
        return texts, merged[codes]

    def _places(self, rows: Records) -> Places:
        basis, outcome, size = rows.basis, rows.outcome, len(self._bases)
        if basis is None:
            assert rows.effects is not None
            basis = np.rint(1000 * rows.effects.reshape(len(rows), -1).view(float)).astype(np.int64)
        if outcome is None or basis.ndim > 1:  # effects, or the letters of a shadow
            return Places(hashed := from_digits(basis, 5) % size, hashed, size)
        if type(self._labels) is Labels and rows.preparation is None:
            self._bases[basis] = True
            self._complete = bool(self._bases[: 3**rows.qubits].all())
            cell, size = (basis << rows.qubits) + outcome.clip(0), 6**rows.qubits
        else:
            if rows.preparation is not None:
                inputs, codes = np.unique(rows.preparation, return_inverse=True)
                basis = basis + np.array([zlib.crc32(text.encode()) for text in inputs.tolist()])[codes]
            cell = (basis * _PRIME + outcome) % size
        return Places(basis if rows.exposure is None else cell, cell, size)

    def _judge(self, labels: Iterable[str | None], *, ended: bool) -> None:
        if problem := self._labels.doubt_padding(ended=ended):
            raise InputError(f"{self._text.name}: {problem}")
        for name, watch in (pair for label in labels for pair in self._watches[label].items()):
            if watch.labels_states(ended=ended, complete=self._complete, numbered=self._numbered):
                values = [shown(value, 30) for value in watch.values[:3]] + ["..."] * (len(watch.values) > 3)
                raise InputError(
                    f"{self._text.name}: the column {name!r} seems to label different states "
                    f"({', '.join(values)}). {ways_out(name)}"
                )

    def _noted(self, rows: Records) -> Records:
        notes, has_shots = (*rows.notes, *self._notes), rows.has_shots
        parts = rows.count[rows.count != np.rint(rows.count)]
        if has_shots is None and np.abs(parts - np.rint(parts)).max(initial=0) > _ROUNDING:
            # Kwiat's format declares its numbers as counts, and a tracker can take nothing else.
            if self._live and rows.effects is not None:
                notes += (_AS_COUNTS,)
            elif rows.exposure is not None or rows.count.max() > 100.5:  # less may be percentages
                projectors = rows.exposure is not None and rows.effects is None
                notes, has_shots = (*notes, NOT_WHOLE + _OR_COLUMNS * projectors), False
        return rows if notes == rows.notes else replace(rows, notes=notes, has_shots=has_shots)


def _holds_units(name: str, *, timed: bool) -> bool:
    """Say whether a column gives the unit of something that is read."""
    subject, found = re.subn(r"(?i)^(.*\.)?units?\b|[\W_]*units?$", "", name)
    column = role_of(subject.rpartition(".")[2]) if found else None
    matters = column and column.role != "index" and (timed or column.role != "time")
    return bool(found and (matters or not subject))


def by_label(blocks: Iterable[Records]) -> dict[str, list[Records]]:
    """Return the blocks of each label."""
    groups = defaultdict(list)
    for rows in blocks:
        if rows.label is None:
            raise InputError("by names no column. Give the one that labels the states.")
        groups[rows.label].append(rows)
    return groups


def ways_out(name: str) -> str:
    """Return the advice for a column that may label states."""
    typed = shlex.quote(name.replace(",", " "))
    return f"Give --by {typed} for a result each, or --pool {typed} if all are one state (by= or pool=)."
