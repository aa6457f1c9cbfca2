"""The three forms of a count table: long, wide, and projectors."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_QUBITS
from ketlearn.io.cells import Cells, RowError, number_distinct, refuse, shown
from ketlearn.io.numbers import Numbers, readings
from ketlearn.io.tables import Block, by_rows, column_key
from ketlearn.io.times import Times
from ketlearn.state.formats import apparatus
from ketlearn.state.formats.apparatus import ApparatusColumns, CountsBehind
from ketlearn.state.formats.columns import Column
from ketlearn.state.formats.digits import EXPECTED_SHOTS, LongLabels
from ketlearn.state.formats.groups import INDEX, Part, ways_out
from ketlearn.state.formats.options import Reading, is_named
from ketlearn.state.formats.outcomes import Labels, is_basis, is_setting, letters, parse_key
from ketlearn.state.formats.qudits import QuditLabels
from ketlearn.state.formats.schema import Schema
from ketlearn.state.formats.spare import counts_repeats, preparation_rank
from ketlearn.state.records import Records
from ketlearn.state.stamps import Stamps

Kind = TypeVar("Kind", bound=Labels)

_PAIRS = re.compile("(HV|VH|DA|AD|RL|LR)+")
_SHARES = ("count", "probability", "efficiency")  # which may be written like 26.3%
_UNITS = {
    "exposure": "s, ms or min",
    "window": "ns or ps",
    **dict.fromkeys(["count", "accidentals", "singles"], "counts, Hz, kHz or 1/s"),
}


class Source:
    """What the parts of one source share: it may repeat its header."""

    def __init__(self, labels: Labels, reading: Reading) -> None:
        self.labels, self.reading, self.timed = labels, reading, reading.live
        self.marks: dict[str, str] = {}  # the labels that comments give to the rows being read
        self._kind: tuple[bool, ...] | None = None

    def use(self, kind: type[Kind]) -> Kind:
        """Read settings in another way than the options said, as a table's own columns turn out to need."""
        if type(self.labels) is not kind:
            if self._kind or type(self.labels) not in (Labels, QuditLabels):
                raise InputError("its settings are of another kind than the other rows or the options need.")
            self.labels = kind(self.reading, self.labels.notes)
        assert isinstance(self.labels, kind)
        return self.labels

    def allow(self, label: str) -> None:
        """Give a stream rows of digits, if its first basis has more qubits than a number can spell."""
        large = sum(map(letters(label).count, "XYZ")) > MAX_QUBITS
        if large and self.timed and type(self.labels) is Labels and not self.labels.qubits:
            self.labels = LongLabels(self.reading, self.labels.notes)

    def expect(self, exposures: bool, accidentals: bool, times: bool) -> None:
        """Refuse a part of the source that has other kinds of data than the first."""
        kind = (exposures, accidentals, times and self.timed)
        self._kind = self._kind or kind
        for what, first, now in zip(("projectors", "accidentals", "times"), self._kind, kind, strict=True):
            if first != now:
                raise RowError(
                    0,
                    f"the rows from here on have {'' if now else 'no '}{what}, unlike those before. "
                    "Give every row the same columns.",
                )


def is_filler(cells: list[str], label: int) -> bool:
    """Say whether a row is empty, has a dash for the unit of each column, or sums up the others."""
    if not "".join(cells).strip(" -:[]"):
        return True
    name = column_key(cells[label]) if label < len(cells) else ""
    first = next(cell for cell in cells if cell.strip())
    return (name or column_key(first)) in ("total", "totals", "sum", "grandtotal")


def _through(ports: Integers | None, outcome: Integers) -> Integers:
    """Return outcomes that were counted from the first ports. A negative one has leaked, and stays so."""
    return outcome if ports is None else np.where(outcome < 0, outcome, outcome ^ ports)


class Form(ABC):
    """What the three forms share: a label, amounts, the apparatus and the time."""

    def __init__(self, source: Source, schema: Schema) -> None:
        columns, separator = schema.columns, schema.separator
        self._totals: CountsBehind | None = None
        self._spare: dict[str, int] | None = None
        self._source, self._labels, self._columns, self._separator = source, source.labels, columns, separator
        self._used: set[int] = set()
        self._amounts: dict[str, Numbers] = {}
        self._apparatus: ApparatusColumns | None = None
        self._has_shots: bool | None = None
        label = self._use(columns.best("label"))
        assert label is not None
        self._label = label.index
        self._time = self._use(columns.best("time") or columns.best("date"))
        self._date = self._use(columns.best("date")) if "time" in columns else None
        clock = self._time or Column(0, "")
        self._times, self._days = (
            Times(separator, clock.unit, dates=clock.dates),
            Times(separator, dates=True),
        )

    @property
    def kind(self) -> tuple[bool, bool, bool]:
        """Whether the rows have exposures, accidentals and times."""
        poisson = self._apparatus is not None
        accidentals = poisson and ("accidentals" in self._columns or "window" in self._columns)
        return poisson, accidentals, self._time is not None

    @abstractmethod
    def convert(self, block: Block) -> Part:
        """Cast a block, or raise a `RowError`."""

    def _use(self, column: Column | None) -> Column | None:
        if column:
            self._used.add(column.index)
        return column

    def _bases(self, block: Block, sites: int = 0) -> tuple[Integers, Integers | None]:
        """Return each row's basis and, if it is named by polarisations, the outcome of the first ports.

        A photon's basis may be written as one letter or, if the number of `sites` is known, as both: HV.
        """
        cells = block([self._label])
        if not is_setting(cells[0]) or is_basis(cells[0]) or self._labels.knows(cells[0]):
            return self._labels.basis_cells(cells), None
        texts, codes = cells.distinct()
        words = [re.sub("[-_/]", "", letters(text)) for text in texts]
        paired = all(map(_PAIRS.fullmatch, words))
        if paired and len(words[0]) == 2 * sites:
            texts = [word[::2] for word in words]
        elif paired and len(words[0]) == 2 and self._spare is None:
            raise RowError(
                0,
                f"it is ambiguous whether {shown(cells[0])} is one basis or a projector for each of two "
                "photons. Name the bases by X, Y and Z.",
            )
        return self._labels.settings(texts, codes)

    def _reader(
        self, column: Column | None, what: str, *, whole: bool = False
    ) -> Callable[[Block], Reals] | None:
        if not self._use(column) or column is None:
            return None
        if math.isnan(column.unit or 0):
            raise InputError(
                f"the unit of the column {column.name!r} is not understood. Give it in "
                f"{_UNITS.get(column.role, 'plain numbers')}, or name the column {column.role} if the rest "
                "is no unit. If it holds something else, give it another name."
            )
        # 2.500 may well be thousands of milliseconds, and is hardly thousands of kHz.
        whole = (column.unit or 1) < 1 if what == "exposure" else whole and (column.unit or 1) <= 1
        numbers = self._amounts[what] = Numbers(what, self._separator, whole=whole, percent=what in _SHARES)
        index, unit = column.index, column.unit

        def read(block: Block) -> Reals:
            values = numbers(block([index]))
            return values * unit if unit and not numbers.saw_percent else values

        return read

    def _count_reader(self) -> Callable[[Block], Reals] | None:
        count, chance, shots = map(self._columns.best, ("count", "probability", "shots"))
        if count and count.net:
            self._has_shots = False
            self._labels.notes[
                f"{count.name!r} is corrected, so it lacks the noise of counts. For error bars, give the raw "
                "counts, with any background in a column accidentals"
            ] = None
        if count and (count.rate or count.mean):
            if not chance:
                self._totals = CountsBehind(self._columns, count, self._labels, self._reader)
                self._has_shots = self._totals.known and not count.net
                return self._totals
        elif count or not chance:
            return self._reader(count or shots, "count", whole=True)
        chances, totals = self._reader(chance, "probability"), self._reader(shots, "shots", whole=True)
        self._has_shots = totals is not None
        if not chances or not totals:
            return chances

        def counts(block: Block) -> Reals:
            values = chances(block)
            refuse(
                values > 1.001, lambda row: f"the probability {values[row]:g} is above 1. Give a fraction."
            )
            return values * totals(block)

        return counts

    def _unused(self) -> dict[str, int]:
        """Return the place of each column that is not read, or that the user named."""
        names, found = [name.strip() for name in self._columns.names], dict[str, int]()
        for index in range(max(index for index, name in enumerate(names) if name) + 1):
            name = names[index] if names[index] and names[index] not in found else f"column {index + 1}"
            if index not in self._columns.spent and (index not in self._used or name in self._source.reading):
                found[name] = index
        return found

    def _unknown_numbers(self, block: Block) -> dict[str, float]:
        """Return the first value of each column of numbers that might hold counts."""
        known = {column.index for role in ("index", "shots", "singles") for column in self._columns.all(role)}
        found = dict[str, float]()
        for name, index in self._unused().items():
            first = block([index])[0]
            explained = index in known or name in self._source.reading or counts_repeats(name, first)
            explained |= self._source.reading.prepared and preparation_rank(name) is not None
            if not explained and name != INDEX and (values := readings(first)):
                found[name] = min(values.values())
        return found

    def _time_of(self, block: Block, cells: Cells) -> Stamps:
        if self._date and re.match(r"\s*\d\d?:\d\d", cells[0]):
            (days, day), (clocks, clock) = block([self._date.index]).distinct(), cells.distinct()
            cells = Cells([f"{days[d]} {clocks[c]}" for d, c in zip(day, clock, strict=True)])
        elif self._date and self._times.serials is not False and readings(block([self._date.index])[0]):
            midnights = self._days(block([self._date.index]))
            if self._days.serials and min(readings(cells[0]).values(), default=1) < 1:  # parts of a day
                return Stamps(midnights + (86400 * Numbers("time", self._separator)(cells)).round(3), cells)
        times = self._times(cells)
        if self._times.serials:
            self._labels.notes["The times are taken as a spreadsheet's dates, in days"] = None
        return Stamps(times, cells)

    def _spare_cells(self, block: Block) -> dict[str, Cells]:
        places = self._unused() if self._spare is None else self._spare
        spare = {name: block([index]) for name, index in places.items()}
        marks = self._source.marks.items()
        return {name: Cells([mark] * len(block([self._label]))) for name, mark in marks} | spare

    def _note_repeats(self, block: Block, count: Reals) -> None:
        """Whole numbers beside a number of repeats may be their totals, or means that were rounded."""
        for column in [] if self._totals or self._has_shots is not None else self._columns.all("repeats"):
            if block([column.index])[0].strip() != "1" and (count == np.rint(count)).all():
                self._labels.notes[
                    f"The counts are taken as totals over {column.name!r}, and any exposure as that of a "
                    "whole row. If they are means, give them in a column 'mean counts'"
                ] = None

    def _rows(self, block: Block, repeat: int = 1, **columns: Any) -> Part:
        if self._spare is None:
            self._source.expect(*self.kind)
            self._spare = self._unused()
            if len(self._columns.all("singles")) > 1 and not self.kind[1]:
                self._labels.notes[f"{apparatus.NO_WINDOW} in a column window_ns"] = None
        self._note_repeats(block, columns["count"])
        time = None
        # Times come last, as only they remember the rows of a block: nothing may fail after them.
        if self._time and self._source.timed:
            stamps = self._time_of(block, block([self._time.index]))
            time, columns["stamps"] = stamps.seconds.repeat(repeat), (stamps,)
        if self._has_shots is None and "count" in self._amounts and self._amounts["count"].saw_percent:
            self._has_shots = False
        notes = tuple(self._labels.notes)
        rows = Records(dims=self._labels.dims, time=time, has_shots=self._has_shots, notes=notes, **columns)
        return Part(rows, self._spare_cells(block), repeat)


class Long(Form):
    """basis,outcome,count. Without a count, a row is one shot."""

    def __init__(self, source: Source, schema: Schema) -> None:
        super().__init__(source, schema)
        columns = self._columns
        outcome = self._use(columns.best("outcome"))
        assert outcome is not None
        self._outcome, self._count = outcome.index, self._count_reader()
        # The exposure of rates has gone into their totals.
        exposed = any(c.rank < 1 and c.index not in self._used for c in columns.all("exposure"))
        if self._count and (exposed or any(role in columns for role in apparatus.ROLES)):
            self._apparatus = ApparatusColumns(columns, self._labels, self._reader, self._totals)
            self._labels.notes["Each row is taken as a projector watched alone, for its own exposure"] = None

    def convert(self, block: Block) -> Part:
        basis, ports = self._bases(block)
        outcome = _through(ports, self._labels.outcome_cells(block([self._outcome])))
        if not self._count and self._spare is None:
            for name, value in self._unknown_numbers(block).items():
                if 0 <= value < 1 or (value > 0 and value.is_integer()):
                    raise RowError(
                        0,
                        f"it is ambiguous whether the column {name!r} holds counts. If so, name it count. "
                        f"If each row is one shot, the column may label states. {ways_out(name)}",
                    )
        count = self._count(block) if self._count else np.ones(len(basis))
        rest = self._apparatus(block, count) if self._apparatus else {}
        return self._rows(block, basis=basis, outcome=outcome, count=count, **rest)


class Wide(Form):
    """basis,00,01,10,11."""

    def __init__(self, source: Source, schema: Schema) -> None:
        super().__init__(source, schema)
        columns, separator, keys = self._columns, schema.separator, schema.outcomes
        for role in apparatus.ROLES:
            for column in columns.all(role):
                raise InputError(
                    f"the column {column.name!r} needs a row for each outcome. "
                    "Write the table as basis,outcome,count or as setting,coincidences."
                )
        if isinstance(self._labels, LongLabels):
            raise InputError(f"this table needs a row for each outcome. {EXPECTED_SHOTS}")
        self._indices, self._keys = list(keys), list(keys.values())
        for index in keys:
            self._use(Column(index, ""))
        self._counts = self._amounts["count"] = Numbers("count", separator, whole=True, empty=0, percent=True)
        self._shots = self._reader(columns.best("shots"), "shots", whole=True)
        self._outcomes: Integers | None = None

    def convert(self, block: Block) -> Part:
        width = len(self._keys)
        basis, ports = self._bases(block, sites=width.bit_length() - 1)
        if self._outcomes is None:
            self._outcomes = self._read_header(block)
        table = by_rows(self._counts, block, self._indices)
        if self._shots:
            shots, sums = self._shots(block), table.sum(axis=1)
            percentages = (np.abs(sums - 100) < 0.5) & (table != np.rint(table)).any(axis=1)
            table *= np.where(np.abs(sums - 1) < 0.01, shots, np.where(percentages, shots / 100, 1))[:, None]
            self._has_shots = True if np.allclose(table.sum(axis=1), shots, rtol=0.011) else None
        if self._counts.saw_empty:
            self._labels.notes["An empty cell is taken as an outcome that did not occur"] = None
        outcome = _through(
            None if ports is None else ports.repeat(width), np.tile(self._outcomes, len(basis))
        )
        return self._rows(block, width, basis=basis.repeat(width), outcome=outcome, count=table.ravel())

    def _read_header(self, block: Block) -> Integers:
        try:
            outcomes = self._labels.outcomes(self._keys, np.arange(len(self._keys)))
        except RowError as error:
            raise RowError(0, f"in the header above, {error}") from None
        first: dict[object, str] = {}
        for index, key in zip(self._indices, self._keys, strict=True):
            name, value = self._columns.names[index], bits.value if (bits := parse_key(key)) else key
            if value in first:
                raise RowError(0, f"the columns {first[value]!r} and {name!r} name one outcome. Keep one.")
            first[value] = name
        qubits, size = self._labels.qubits, self._labels.size()
        if size and (missing := size - len(set(outcomes[outcomes >= 0].tolist()))):
            short = all(len(str(key)) < qubits for key in self._keys)
            if short or 0 in self._keys or outcomes.min() < 0:
                raise RowError(
                    0,
                    f"the columns {shown(list(first.values()))} do not name outcomes of {qubits} qubits. "
                    "They may be parities, which do not fix the outcomes, or hold a bit each. Name a column "
                    f"for each outcome, such as {0:0{qubits}b}, or join the bits with --columns outcome=A+B.",
                )
            for name in self._unknown_numbers(block):
                raise RowError(
                    0,
                    f"some outcomes have no column, so it is ambiguous whether {name!r} holds one. "
                    "Name it by its bits, or remove it.",
                )
            self._labels.notes[f"{missing} of the outcomes have no column, and are taken as zero"] = None
        return outcomes


class Projectors(Form):
    """setting,coincidences."""

    def __init__(self, source: Source, schema: Schema) -> None:
        super().__init__(source, schema)
        columns, separator = self._columns, schema.separator
        self._count = self._count_reader()
        self._apparatus = ApparatusColumns(columns, self._labels, self._reader, self._totals)
        # Many labs write "time" for the exposure.
        self._time_in_doubt = bool(self._time and self._time.rank >= 1 and not self._apparatus.exposure)
        self._numbers = Numbers("time", separator, signed=True)
        self._latest: dict[tuple[str, ...], float] = {}  # under each label

    def convert(self, block: Block) -> Part:
        assert self._count is not None
        assert self._apparatus is not None
        basis, outcome = self._labels.settings(*block([self._label]).distinct())
        count = self._count(block)
        rest = self._apparatus(block, count)
        latest = self._check_time(block) if self._time_in_doubt else {}
        rows = self._rows(block, basis=basis, outcome=outcome, count=count, **rest)
        self._latest |= latest
        return rows

    def _check_time(self, block: Block) -> dict[tuple[str, ...], float]:
        """Refuse times that fall within the rows of one state, and return the last of each."""
        assert self._time is not None
        cells, name = block([self._time.index]), self._time.name
        if not self._latest and not 0 < min(readings(cells[0]).values(), default=0) < 1e6:
            self._time_in_doubt = False
            return {}
        times = self._numbers(cells)
        by = [
            column.map(str.strip, object)
            for key, column in self._spare_cells(block).items()
            if any(is_named(key, wanted) for wanted in self._source.reading.by)
        ]
        labels, codes = (
            number_distinct(zip(*by, strict=True), len(times)) if by else ([()], np.zeros(len(times), int))
        )
        order, sizes = codes.argsort(kind="stable"), np.bincount(codes)
        ends, before = sizes.cumsum(), np.empty(len(times))
        before[order] = np.roll(times[order], 1)
        before[order[ends - sizes]] = [self._latest.get(label, 0.0) for label in labels]
        steps = times - before
        refuse(
            steps <= 0 if "window" in self._columns else steps < 0,  # accidentals need the exposure's size
            lambda row: (
                f"the column {name!r} does not rise at {times[row]:g}, so its meaning is ambiguous. Name it "
                "exposure if it says how long each count took, or timestamp if it says when. If it starts "
                "again for each state, give --by and their column."
            ),
        )
        self._labels.notes[
            f"{name!r} is taken as when each count was made. For how long, name it exposure"
        ] = None
        return dict(zip(labels, times[order[ends - 1]].tolist(), strict=True))
