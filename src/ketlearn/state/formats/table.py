"""From the header of a table of counts, through the rewrites of labs' layouts, to one of the three forms."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, RowError
from ketlearn.io.numbers import readings
from ketlearn.io.tables import Block, Layout
from ketlearn.state.formats import rewrites
from ketlearn.state.formats.columns import outcome_columns, role_of
from ketlearn.state.formats.expectations import PauliStrings, expectations
from ketlearn.state.formats.groups import Part
from ketlearn.state.formats.kets import KetLabels, ket_columns, with_kets
from ketlearn.state.formats.layouts import Form, Long, Projectors, Source, Wide, is_filler
from ketlearn.state.formats.naming import is_row, named
from ketlearn.state.formats.options import Reading
from ketlearn.state.formats.outcomes import Labels, is_basis, is_setting, letters, parse_key
from ketlearn.state.formats.plates import plates
from ketlearn.state.formats.remarks import Remarks, with_units
from ketlearn.state.formats.schema import Schema

EXPECTED = "Name the columns basis,outcome,count or basis,00,01,... or setting,coincidences."
_LETTER = re.compile(r"[^\W\d_TZ]|.%")
_WORD = re.compile(r"(?i)\s*(?!(n/?a|nan|null|inf)\s*$)[^\W\d_]")
_VALUE = re.compile(r"\s*(\w+\()?[\[({]*[-+]?[.,]?\d|\s*(\w+\()?\{")


class Tables(Source):
    """Finds the layouts of one source.

    Attributes:
        listed: How many rows have taken their setting from `bases`, or None if no table has needed that.
    """

    def __init__(self, labels: Labels, reading: Reading) -> None:
        super().__init__(labels, reading)
        self.remarks = Remarks(reading, labels.notes)
        self.listed: int | None = None
        self.coming = 0  # the rows of the block being read, which count once it has no fault

    def find(self, names: list[str], separator: str, headless: bool = False) -> Layout[Part] | None:
        """Return the layout that a line stands for. If `headless`, it may be a first row."""
        if self.reading.by_place:  # which any line would fit
            return self.layout(names, separator, headed=not is_row(names)) if headless else None
        first_row = headless and not self.reading.columns
        layout = self.layout(names, separator, headed=False) if first_row and is_row(names) else None
        if separator == " " and not self.reading.columns and _is_prose(names):
            return layout
        layout = layout or self.layout(names, separator, headed=True)
        if first_row and not layout and not names[0].strip() and _has_counts(names):
            # pandas leaves its index unnamed
            return self.layout(["basis", *names[1:]], separator, headed=True)
        return layout

    def layout(self, names: list[str], separator: str, *, headed: bool) -> Layout[Part] | None:
        """Return the layout of a header, or of a first row."""
        numbered = [f"column {place + 1}" for place in range(len(names))]
        schema: Schema | None = Schema(names if headed else numbered, separator, self.reading)
        if len(names) == 1 and self.reading.bases and not role_of(names[0]):  # under any title
            schema = Schema(["count"], separator, self.reading)
        elif schema and self.reading.columns:
            schema = named(schema)
        elif schema and not headed:
            schema = self._guessed(schema, names)
        if not schema or not _form(rewritten := self.rewritten(schema, None), self.labels, ""):
            return None
        layout = _Table(self, schema, rewritten)
        layout.headed = headed
        return layout

    def rewritten(self, schema: Schema, first: Block | None) -> Schema:
        """Apply every rewrite that fits. Without the `first` rows, only the names are seen."""
        notes = self.labels.notes if first else {}

        def rows(places: Sequence[int]) -> Cells:
            assert first is not None
            return schema.rewrite(first)[0](places)

        block = rows if first else None
        schema = rewrites.sites(schema, notes)
        schema = plates(schema, block, notes)
        if self.reading.bases and "label" not in schema.columns and not ket_columns(schema):
            schema = rewrites.in_order(schema, self._coming)
        schema = rewrites.transposed(schema, block, notes)
        schema = rewrites.grid(schema, block, notes)
        if ket_columns(schema):
            schema = with_kets(schema, self.use(KetLabels) if first else KetLabels(self.reading, {}))
        if of_values := expectations(schema, notes):
            schema, label = of_values, of_values.columns.all("label")[0]
            if block and len(letters(block([label.index])[0])) > 1:
                self.use(PauliStrings)
        return rewrites.dictionaries(schema, block) if block else schema

    def _coming(self, rows: int) -> list[str]:
        bases = self.reading.bases
        self.listed, self.coming = self.listed or 0, rows
        return [bases[row % len(bases)] for row in range(self.listed, self.listed + rows)]

    def _guessed(self, schema: Schema, cells: list[str]) -> Schema | None:
        """Name the columns of a first row that only one form can explain."""
        label, *rest = (cell.strip() for cell in cells)
        while rest and not rest[-1]:
            rest.pop()
        names, bases = list[str](), self.reading.bases
        if bases and all(map(readings, [label, *rest])):
            sites = len(letters(bases[0]))
            if rest and len(rest) + 1 == len(bases) and is_setting(bases[0]):
                self.listed = 0
                return rewrites.stacked(
                    schema, dict(enumerate(bases)), ["setting", "coincidences"], self.labels.notes
                )
            if len(rest) + 1 in (1, 2**sites, 3**sites, self.labels.size()):
                names = list(map(str, range(len(rest) + 1))) if rest else ["count"]
        elif not rest or not readings(rest[-1].removesuffix("%")):
            return None
        elif len(rest) == 1 and (is_setting(label) or (self.reading.kets and self.labels.knows(label))):
            names = ["setting", "coincidences"]
        # One qubit's "Z,1,0" may be long or wide.
        elif is_basis(label) and parse_key(rest[0]) and len(rest) <= min(2, len(letters(label))):
            names = ["basis", "outcome", "count"][: len(rest) + 1]
        return Schema(names, schema.separator, self.reading) if names else None


def _form(schema: Schema, labels: Labels, label: str) -> type[Form] | None:
    """Return the form of a table whose first row has this label."""
    columns, keys = schema.columns, list(schema.outcomes.values())
    if "label" not in columns:
        return None
    projectors = "count" in columns and is_setting(label) and not labels.knows(label)
    outcomes = columns.all("outcome")
    if outcomes and not (len(keys) > 1 and outcomes[0].rank > 1):
        # state,setting,count: a state is the outcome of a basis, but beside a projector it is a label.
        return Projectors if projectors and all(column.rank > 1 for column in outcomes) else Long
    # Beside the counts of a projector, C2 and C3 are other channels.
    if len(keys) > 1 and (not projectors or {"00", "000"} & set(keys)):
        return Wide
    return Projectors if "count" in columns or "probability" in columns else None


class _Table(Layout[Part]):
    """A header, with what comments add to it. The first rows settle its rewrites and its form."""

    def __init__(self, source: Tables, schema: Schema, rewritten: Schema) -> None:
        self._source, self._schema = source, schema
        self._marks: dict[str, str] = {}
        self._made: list[tuple[Schema, Form]] = []  # one, which the copies under other marks share
        columns = rewritten.columns
        label = columns.best("label")
        assert label is not None
        # Where the label is worked out from other columns, a row is told by its numbers.
        self._label = None if label.index >= schema.width or ket_columns(schema) else label.index
        wide = rewritten.outcomes if _form(rewritten, source.labels, "") is Wide else {}
        read = filter(None, map(columns.best, () if wide else ("outcome", "count")))
        places = [label.index, *wide, *rewritten.spent, *(column.index for column in read)]
        self.needed = 1 + max(place for place in [0, *places] if place < schema.width)

    def holds(self, cells: list[str]) -> bool:
        if self._label is None:
            return any(map(_VALUE.match, cells)) and not is_filler(cells, 0)
        label = cells[self._label]
        return self._source.labels.may_name(label) and bool(label.strip(" -"))  # no rule of Markdown

    def skips(self, cells: list[str]) -> bool:
        return is_filler(cells, self._label or 0)

    def under(self, remark: str, *, among_rows: bool) -> Layout[Part] | None:
        if not _LETTER.search(remark):  # a time, as a log may have thousands of
            return None
        schema = self._schema
        wide = schema.outcomes if _form(schema, self._source.labels, "") is Wide else {}
        names = with_units(remark, schema.columns, schema.separator, wide)
        marks = {} if names else self._source.remarks.marks(remark, among_rows=among_rows)
        if names == schema.names:
            return self
        if not (names or marks):
            return None
        layout = copy(self)
        layout._marks = self._marks | marks
        if names:
            layout._schema, layout._made = schema.renamed(dict(enumerate(names))), []
        return layout

    def convert(self, block: Block) -> Part:
        if not self._made:
            self._made.append(self._settled(block))
        (schema, form), source = self._made[0], self._source
        source.marks = self._marks
        rows, origin = schema.rewrite(block)
        try:
            part = form.convert(rows)
        except RowError as error:
            raise RowError(error.row if origin is None else origin[error.row], error) from None
        if source.listed is not None:
            source.listed += source.coming
        return part if origin is None else replace(part, origin=origin)

    def _settled(self, block: Block) -> tuple[Schema, Form]:
        try:
            schema = self._source.rewritten(self._schema, block)
            rows = schema.rewrite(block)[0]
            # "background light" is no background if it holds a word.
            words = [c.index for c in schema.columns.doubtful() if _WORD.match(rows([c.index])[0])]
            schema = schema.renamed({}, aside=words)
            label = schema.columns.best("label")
            first = rows([label.index])[0] if label else ""
            self._source.allow(first)
            if not (form := _form(schema, self._source.labels, first)):
                raise InputError(f"no column holds counts. {EXPECTED}")
            return schema, form(self._source, schema)
        except RowError:
            raise
        except InputError as error:
            raise RowError(0, f"in the header above, {error}") from None


def _has_counts(names: list[str]) -> bool:
    """Say whether a line is surely a header, and not a row that has lost its label."""
    keys = set(map(str, outcome_columns(dict(enumerate(names))).values()))
    counted = any(column and column.role == "count" for column in map(role_of, names))
    return counted or len(keys) in (2 ** max(map(len, keys), default=1), 3 ** max(map(len, keys), default=1))


def _is_prose(words: list[str]) -> bool:
    """Say whether a line that was split at its spaces is a title that happens to name some columns."""
    named = re.compile(r"(?i)[HVDARL]+|[IXYZ]+|[a-z]+_?\w?\d|alice|bob|expectation")
    known = sum(bool(role_of(word) or outcome_columns({0: word}) or named.fullmatch(word)) for word in words)
    joined = any(re.search(r"(?i)[,;:]|^(and|by|for|from|in|of|per|the|with)$", word) for word in words)
    return joined or 2 * known <= len(words)
