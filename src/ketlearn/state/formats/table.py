"""Tell the form of a count table from its header, or from its first row."""

import re

from ketlearn.core.errors import InputError
from ketlearn.io.cells import RowError, tidy
from ketlearn.io.numbers import readings
from ketlearn.io.tables import Block, Layout
from ketlearn.state.formats.columns import Columns, role_of
from ketlearn.state.formats.groups import Part
from ketlearn.state.formats.layouts import Long, Projectors, Source, Wide, is_total
from ketlearn.state.formats.outcomes import is_basis, is_setting, letters, parse_key

EXPECTED = "Name the columns basis,outcome,count or basis,00,01,... or setting,coincidences."
_OUTCOME_NAME = re.compile(r"(?:(?:counts?|prob|outcome|[cnp])[ _]?)?(.+)", re.IGNORECASE)


class Tables(Source):
    """Finds the layouts of one source."""

    def find(self, names: list[str], separator: str, headless: bool = False) -> Layout[Part] | None:
        """Return the layout that a header, or a first row, stands for."""
        columns = Columns(names, self.choice)
        guessed = _guess_names(names) if headless and "label" not in columns else None
        if guessed:
            columns = Columns(guessed)
        elif headless and "label" not in columns and not names[0].strip() and _has_counts(columns):
            columns = Columns(["basis", *names[1:]], self.choice)  # pandas leaves its index unnamed
        if "label" not in columns or (separator == " " and _is_prose(columns.names)):
            return None
        layout: Layout[Part]
        wide = outcome_columns(names) if not guessed else {}
        if "outcome" in columns and not (len(wide) > 1 and columns.all("outcome")[0].rank > 1):
            vague = "count" in columns and all(column.rank > 1 for column in columns.all("outcome"))
            layout = (_ByFirstRow if vague else Long)(self, columns, separator)
        elif len(wide) > 1:
            layout = Wide(self, columns, separator, wide)
        elif "count" in columns or "probability" in columns:
            layout = Projectors(self, columns, separator)
        else:
            return None
        layout.headed = not guessed
        return layout


class _ByFirstRow(Layout[Part]):
    """state,setting,count: a state is the outcome of a basis, but beside a projector it is a label."""

    def __init__(self, source: Source, columns: Columns, separator: str) -> None:
        self._made = source, columns, separator
        self._form: Layout[Part] | None = None
        label, outcome, count = map(columns.best, ("label", "outcome", "count"))
        self._label = label.index if label else 0
        self.needed = 1 + max(column.index for column in (label, outcome, count) if column)

    def holds(self, cells: list[str]) -> bool:
        return is_basis(cells[self._label]) or is_setting(cells[self._label])

    def skips(self, cells: list[str]) -> bool:
        return is_total(cells, self._label)

    def convert(self, block: Block) -> Part:
        try:
            form = Projectors if is_setting(block([self._label])[0]) else Long
            self._form = self._form or form(*self._made)
        except InputError as error:
            raise RowError(0, f"in the header above, {error}") from None
        return self._form.convert(block)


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
