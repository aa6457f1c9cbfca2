"""Tell the form of a count table from its header, or from its first row."""

import re
from copy import copy

from ketlearn.core.errors import InputError
from ketlearn.io.cells import RowError, tidy
from ketlearn.io.numbers import readings
from ketlearn.io.tables import Block, Layout
from ketlearn.state.formats.columns import Columns, role_of
from ketlearn.state.formats.groups import Part
from ketlearn.state.formats.layouts import Form, Long, Projectors, Source, Wide, is_total
from ketlearn.state.formats.options import Reading
from ketlearn.state.formats.outcomes import Labels, is_basis, is_setting, letters, parse_key
from ketlearn.state.formats.remarks import Remarks, with_units

EXPECTED = "Name the columns basis,outcome,count or basis,00,01,... or setting,coincidences."
_OUTCOME_NAME = re.compile(r"(?:(?:counts?|prob|outcome|[cnp])[ _]?)?(.+)", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\d_TZ]|.%")
_WORD = re.compile(r"(?i)\s*(?!(n/?a|nan|null|inf)\s*$)[^\W\d_]")


class Tables(Source):
    """Finds the layouts of one source."""

    def __init__(self, labels: Labels, reading: Reading) -> None:
        super().__init__(labels, reading)
        self.remarks = Remarks(reading, labels.notes)

    def find(self, names: list[str], separator: str, headless: bool = False) -> Layout[Part] | None:
        """Return the layout that a header, or a first row, stands for."""
        columns = Columns(names, self.reading)
        guessed = _guess_names(names) if headless and "label" not in columns else None
        if guessed:
            columns = Columns(guessed)
        elif headless and "label" not in columns and not names[0].strip() and _has_counts(columns):
            columns = Columns(["basis", *names[1:]], self.reading)  # pandas leaves its index unnamed
        if "label" not in columns or (separator == " " and _is_prose(columns.names)):
            return None
        wide = outcome_columns(names) if not guessed else {}
        forms: list[type[Form]]
        if "outcome" in columns and not (len(wide) > 1 and columns.all("outcome")[0].rank > 1):
            # state,setting,count: a state is the outcome of a basis, but beside a projector it is a label.
            vague = "count" in columns and all(column.rank > 1 for column in columns.all("outcome"))
            forms = [Long, Projectors] if vague else [Long]
        elif len(wide) > 1:
            forms = [Wide]
        elif "count" in columns or "probability" in columns:
            forms = [Projectors]
        else:
            return None
        layout = _Table(self, columns, separator, forms)
        layout.headed = not guessed
        return layout


class _Table(Layout[Part]):
    """A header, with what comments add to it. Where it leaves a doubt, the first row settles the form."""

    def __init__(self, source: Tables, columns: Columns, separator: str, forms: list[type[Form]]) -> None:
        self._source, self._columns, self._separator, self._forms = source, columns, separator, forms
        self._keys = outcome_columns(columns.names) if forms == [Wide] else {}
        self._marks: dict[str, str] = {}
        self._made: list[Form] = []  # one, which the copies under other marks share
        label = columns.best("label")
        assert label is not None
        self._label, self._is_label = label.index, forms[0].is_label
        if len(forms) == 1 and not columns.doubtful():
            self._made.append(self._make(forms[0], columns))
            self.needed = self._made[0].needed
        else:
            read = filter(None, map(columns.best, () if self._keys else ("outcome", "count")))
            self.needed = 1 + max([self._label, *self._keys, *(column.index for column in read)])

    def _make(self, form: type[Form], columns: Columns) -> Form:
        made = self._source, columns, self._separator
        return Wide(*made, self._keys) if self._keys else form(*made)

    def holds(self, cells: list[str]) -> bool:
        label = cells[self._label]
        return self._is_label(label) or (len(self._forms) > 1 and is_setting(label))

    def skips(self, cells: list[str]) -> bool:
        return is_total(cells, self._label) or not "".join(cells).strip(" -[]")  # a row of no units

    def under(self, remark: str, *, among_rows: bool) -> Layout[Part] | None:
        if not _LETTER.search(remark):  # a time, as a log may have thousands of
            return None
        names = with_units(remark, self._columns, self._separator, self._keys)
        marks = {} if names else self._source.remarks.marks(remark, among_rows=among_rows)
        if names == self._columns.names:
            return self
        if not (names or marks):
            return None
        layout = copy(self)
        layout._marks = self._marks | marks
        if names:
            layout._columns, layout._made = Columns(names, self._source.reading), []
        return layout

    def convert(self, block: Block) -> Part:
        if not self._made:
            # "background light" is no background if it holds a word.
            words = [c.index for c in self._columns.doubtful() if _WORD.match(block([c.index])[0])]
            columns = Columns(self._columns.names, self._source.reading, aside=words)
            try:
                form = self._forms[-1 if is_setting(block([self._label])[0]) else 0]
                self._made.append(self._make(form, columns))
            except InputError as error:
                raise RowError(0, f"in the header above, {error}") from None
        self._source.marks = self._marks
        return self._made[0].convert(block)


def outcome_columns(names: list[str]) -> dict[int, object]:
    """Return the key of each column that is named after an outcome."""
    texts = {i: match[1] for i, name in enumerate(names) if (match := _OUTCOME_NAME.fullmatch(tidy(name)))}
    texts = {i: text for i, text in texts.items() if text.isdigit() or (parse_key(text) and text != "-")}
    if len(texts) > 2 and set(texts.values()) == set(map(str, range(len(texts)))):
        return {index: int(text) for index, text in texts.items()}
    return dict(texts)


def _has_counts(columns: Columns) -> bool:
    """Say whether a line is surely a header, and not a row that has lost its label."""
    keys = set(map(str, outcome_columns(columns.names).values()))
    return "count" in columns or len(keys) == 2 ** max(map(len, keys), default=1)


def _is_prose(words: list[str]) -> bool:
    """Say whether a line that was split at its spaces is a title that happens to name some columns."""
    known = sum(bool(role_of(word) or outcome_columns([word])) for word in words)
    joined = any(re.search(r"(?i)[,;:]|^(and|by|for|from|in|of|per|the|with)$", word) for word in words)
    return joined or 2 * known <= len(words)


def _guess_names(cells: list[str]) -> list[str] | None:
    """Name the columns of a row that only one form can explain."""
    label, *rest = (cell.strip() for cell in cells)
    while rest and not rest[-1]:
        rest.pop()
    if not rest or not readings(rest[-1].removesuffix("%")):
        return None
    if is_setting(label) and len(rest) == 1:
        return ["setting", "coincidences"]
    # One qubit's "Z,1,0" may be long or wide.
    if is_basis(label) and parse_key(rest[0]) and len(rest) <= min(2, len(letters(label))):
        return ["basis", "outcome", "count"][: len(rest) + 1]
    return None
