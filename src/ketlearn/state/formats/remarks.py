"""What the titles and comments of a count table say of its rows: their units, and their state."""

import math
import re
from collections.abc import Collection, Iterator
from typing import TypeAlias

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown
from ketlearn.io.header import column_key, split_line
from ketlearn.state.formats.columns import MEASURES, Column, Columns, role_of
from ketlearn.state.formats.groups import ways_out
from ketlearn.state.formats.options import Reading, is_named
from ketlearn.state.formats.spare import counts_repeats, names_states

_Given: TypeAlias = tuple[Column, str]  # a column, and the unit that a remark gives it

_OPENERS = "#%/ "
_LONGEST = 500  # characters of a remark that are looked at
_REMEMBERED = 2**10  # remarks above the rows
_PAIR = re.compile(r"(?:^|[,;\t])\s*([^\W\d][\w ()\[\]°]{0,40}?)\s*[:=]\s*([^,;\t]*[^,;\s])")
_LETTERS = re.compile(r"[^\W\d_]+")
_ROUTINE = re.compile(r"(?i)t|z|utc|[ap]m|of|at|start(ed)?|date|time(stamp)?")  # the words around a time
_FILLERS = re.compile(r"(?i)\b(all|the|columns?|values?|units?( of| for)?|is|are|given)\b")
_CONNECTIVE = re.compile(r"(?i)([:=(\[]|\bin\b|(?=/|\bper\b))")
_SURE_UNIT = re.compile(
    r"(?i)\b([kmg]?(hz|cps)|per (sec(ond)?|min(ute)?)|in ([mµμunp]s|\w+seconds|minutes))\b|/s\b"
)
_READING = re.compile(r"[\w ]+[:=] *[-+\d.]+")  # which a log may have thousands of
_VAGUE = 2.75  # the rank past which a name, such as "rate" or "frequency", need not mean the counts


class Remarks:
    """Follows comments like `# state: phi+`, each of which labels the rows below it."""

    def __init__(self, reading: Reading, notes: dict[str, None]) -> None:
        self._reading, self._notes = reading, notes
        self._above: set[str] = set()
        self._states: dict[str, set[str]] = {}
        self._noted = False

    def marks(self, remark: str, *, among_rows: bool) -> dict[str, str]:
        """Return the labels that the user asked for. Refuse a second state that they did not expect."""
        text = remark[:_LONGEST].lstrip(_OPENERS + "\t").strip()
        pairs = dict(_PAIR.findall(text))
        marks = {key: value for key, value in pairs.items() if key in self._reading}
        for key, value in pairs.items():
            if not marks and names_states(key):
                known = self._states.setdefault(column_key(key), {value})
                if among_rows and value not in known:
                    raise InputError(
                        f"the comments on {key!r} seem to label different states "
                        f"({shown(min(known), 30)}, {shown(value, 30)}). {ways_out(key)}"
                    )
                known.add(value)
        if not among_rows and len(self._above) < _REMEMBERED:
            self._above.add(text)
        elif not (self._noted or marks or text in self._above or _is_routine(text)):
            self._noted = True
            self._notes[
                f"The rows around comments such as {shown(text, 40)} are pooled. If they are of different "
                "states, put '# name: value' above each, and give --by name"
            ] = None
        return marks


def _is_routine(text: str) -> bool:
    """Say whether a comment is a rule, a time, or the number of a sweep."""
    return all(_ROUTINE.fullmatch(word) or counts_repeats(word, "1") for word in _LETTERS.findall(text))


def with_units(remark: str, columns: Columns, separator: str, outcomes: Collection[int]) -> list[str] | None:
    """Return the names of the columns with the units that a remark gives them, or None if it gives none.

    `outcomes` are the places of the counts of a wide table.
    """
    text = remark[:_LONGEST].lstrip(_OPENERS)
    if _READING.fullmatch(text):
        return None
    measured = [column for role in MEASURES for column in columns.all(role)]
    measured += [Column(index, columns.names[index], "count") for index in outcomes]
    given = _row_of_units(remark[:_LONGEST], measured, separator, columns) or list(_in_words(text, measured))
    names = list(columns.names)
    for column, unit in given:
        said = _as_unit(column, unit)
        if said and (said.unit, said.rate, said.span) == (column.unit, column.rate, column.span):
            continue
        if said and not (said.rate or said.net) and (said.unit is None or column.index in outcomes):
            continue
        if column.unit is not None or column.index in outcomes:
            raise InputError(
                f"the unit {shown(unit)} does not fit the column {column.name!r}. Remove it from this line, "
                "and give each unit in the name of a column, as in basis,outcome,counts (Hz)."
            )
        names[column.index] = f"{column.name} ({unit})"
    return names if given else None


def _as_unit(column: Column, text: str) -> Column | None:
    """Return a column of the same role that has a unit, if the unit is understood."""
    role = "accidentals" if column.role == "singles" else column.role  # "singles (5" would name a detector
    said = role_of(f"{role} ({text})")
    return said if said and said.role == role and not math.isnan(said.unit or 0) else None


def _row_of_units(line: str, measured: list[Column], separator: str, columns: Columns) -> list[_Given]:
    """Read a line like `#,counts,s,Hz`."""
    cells = [cell.strip(" ()[]") for cell in split_line(line.lstrip(_OPENERS), separator)]
    label, width = next((column.index for column in columns.all("label")), 0), len(columns.names)
    if len(cells) <= label or any(re.fullmatch(r"(?!1$)[-+]?\d[-+\d.,eE]*", cell) for cell in cells):
        return []
    given = [(c, cells[c.index]) for c in measured if c.index < len(cells)]
    given = [(c, cell) for c, cell in given if _LETTERS.search(cell) or cell == "%"]
    known = [_as_unit(column, cell) for column, cell in given]
    # With nothing under the settings it is no sentence, so a cell that is not understood is a unit too.
    plain = column_key(cells[label]) in ("", "unit", "units")
    fits = len(cells) == width if separator == " " or not plain else True
    sure = any(said and said.unit for said in known) or (separator != " " and line[:2] == f"#{separator}")
    if not (fits and sure and (plain or all(known))):
        return []
    return [(c, cell) for (c, cell), said in zip(given, known, strict=True) if said or not role_of(cell)]


def _in_words(text: str, measured: list[Column]) -> Iterator[_Given]:
    """Read a line like `# exposure in ms, accidentals in Hz`, and refuse a less plain one."""
    listed: list[Column] = []  # named without a unit, so that the next one may be meant for them too
    for clause in map(str.strip, re.split(r"(?i)[,;\t&]|\.\s| and ", text)):
        words = _FILLERS.sub("", clause).split()
        name, connective, unit = (*_CONNECTIVE.split(" ".join(words), maxsplit=1), "", "")[:3]
        meant, unit, doubted = _meant(name, measured), unit.strip(" .()[]"), []
        background = any(column.role in ("accidentals", "singles") for column in meant)
        unit = unit or "Hz" * (background and "rate" in name.lower())
        any_unit = background and connective in ("in", "") and len(unit.removeprefix("per").split()) == 1
        if meant and unit and (any_unit or _as_unit(meant[0], unit)):
            yield from ((column, unit) for column in meant)
            doubted, listed = listed, []
        elif meant and not unit:
            listed += meant
        # With a number, it tells of the apparatus: "coincidences peak at 5 kHz".
        elif (sure := _SURE_UNIT.search(clause)) and not re.search(r"(?<![\w^{-])(?!1 ?/)\d", clause):
            unit, doubted = sure[0], [c for word in words if len(word) > 1 for c in _meant(word, measured)]
            if not re.search(r"\w{3}", re.sub(rf"(?i)rates|{re.escape(unit)}", "", " ".join(words))):
                doubted = measured  # nothing but units
        able = [column for column in doubted if (said := _as_unit(column, unit)) and said.unit]
        if able and all(column.unit is None for column in able):
            raise InputError(
                f"it is ambiguous whether {shown(clause)} gives the unit of {able[0].name!r}. Put each unit "
                "in the name of its column, as in 'accidentals (Hz)' or 'accidentals (counts)'."
            )


def _meant(name: str, measured: list[Column]) -> list[Column]:
    """Return the column of a name, or else all of its role."""
    named = role_of(name)
    if not named or named.unit is not None:
        return []
    alike = [column for column in measured if column.role == named.role]
    own = [column for column in alike if is_named(column.name, name)]
    return own or ([] if named.rank > _VAGUE or re.search(r"\d", name) else alike)
