"""Labs' layouts, each as a small rewrite into the columns basis or setting, outcome, and count."""

import json
import re
from collections.abc import Callable
from functools import reduce

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, refuse, shown, tidy
from ketlearn.io.documents import Repeated
from ketlearn.io.numbers import readings
from ketlearn.io.tables import Block, column_key
from ketlearn.state.formats.literals import as_json
from ketlearn.state.formats.outcomes import is_basis, is_setting, letters
from ketlearn.state.formats.schema import Schema

# What tells one site's column from another's, as in basis_q0, pol_A or alice_setting.
SITE = r"(?:q|qubit|qudit|photon|arm|ion|site|mode|path)?(?:\d+|[a-f])|alice|bob|charlie|signal|idler"
_OF_ONE_SITE = {
    "setting": "basis|setting|pauli|axis|pol|polari[sz]ation|polari[sz]er|proj|projector|projection"
    "|analy[sz]er|meas|measurement",
    "outcome": "outcome|result|bit|port",
    "preparation": "prep|preparation|prepared|input|inputstate",
}


def joined(schema: Schema, name: str, places: list[int]) -> Schema:
    """Return the schema with a column whose cells are those at some places, end to end."""

    def join(block: Block) -> tuple[list[Cells], None]:
        parts = [block([place]).map(lambda text: tidy(text).removesuffix(".0"), str) for place in places]
        empty = np.asarray((np.array(parts) == "").any(axis=0))
        refuse(empty, lambda _: f"a part of the {name} is empty. Give each.")
        return [Cells(reduce(np.strings.add, parts).tolist())], None

    return schema.adding([name], join, places)


def sites(schema: Schema, notes: dict[str, None]) -> Schema:
    """Join a column for each site, as in `basis_q0,basis_q1,...` or `Alice,Bob,coincidences`."""
    found = {role: _per_site(schema, words) for role, words in _OF_ONE_SITE.items()}
    columns = schema.columns
    if schema.reading.prepared and len(found["preparation"]) > 1 and "prepared" not in columns:
        schema = joined(schema, "preparation", list(found["preparation"].values()))
    labels = found["setting"]
    if not labels and "count" in columns and "label" not in columns:
        labels = _per_site(schema, "")
    if len(labels) < 2 or any(column.rank < 2 for column in columns.all("label")):
        return schema
    names = [schema.names[place].strip() for place in labels.values()]
    paired = found["outcome"].keys() == labels.keys()
    if (
        list(labels.values()) != sorted(labels.values())
        and not paired
        and (schema.outcomes or "outcome" in columns)
    ):
        raise InputError(
            "it is ambiguous which site the leftmost digit of an outcome is of. List them from left to "
            f"right, as in --columns basis={'+'.join(names)} or basis={'+'.join(names[::-1])}."
        )
    notes[f"The sites are {', '.join(names)}, from left to right"] = None
    schema = joined(schema, "setting", list(labels.values()))
    return joined(schema, "outcome", [found["outcome"][site] for site in labels]) if paired else schema


def site_order(site: str) -> tuple[int, str]:
    """Return a key that sorts sites by their numbers or letters, with the signal before the idler."""
    number = re.search(r"\d{1,9}", site)
    return int(number[0]) if number else int(site == "idler"), site


def _per_site(schema: Schema, words: str) -> dict[str, int]:
    """Return the place of each site's column, among those named by one of some words and a site."""
    pattern = re.compile(rf"(?:{words})({SITE})|({SITE})(?:{words})")
    found = {place: pattern.fullmatch(column_key(name)) for place, name in schema.free.items()}
    named = {match[1] or match[2]: place for place, match in found.items() if match}
    return {site: named[site] for site in sorted(named, key=site_order) if not site.isdigit() or words}


def stacked(
    schema: Schema, keys: dict[int, str], names: list[str], notes: dict[str, None], prefix: int | None = None
) -> Schema:
    """Make a row of each filled cell at some places: its column's key, after the cell at `prefix`, and it."""
    places = list(keys)

    def stack(block: Block) -> tuple[list[Cells], Integers]:
        values = block(places)
        filled = values.map(lambda text: bool(text.strip()), bool).reshape(-1, len(places))
        refuse(filled.sum(axis=1) == 0, lambda _: "this row has no values. Give them, or remove it.")
        if not filled.all():
            notes["Empty cells are left out"] = None
        rows, columns = filled.nonzero()
        labels = np.array(list(keys.values()))[columns]
        if prefix is not None:
            labels = np.strings.add(block([prefix]).map(tidy, str)[rows], labels)
        return [Cells(labels.tolist()), values.take(np.flatnonzero(filled))], rows

    return schema.adding(names, stack, places if prefix is None else [*places, prefix])


def named_by(schema: Schema, is_label: Callable[[str], bool]) -> dict[int, str]:
    """Return the letters of the columns that are named by labels, if two or more are, all of one length."""
    keys = {k: letters(name) for k, name in schema.free.items() if is_label(name) and letters(name).isalpha()}
    alike = len(keys) > 1 and len(set(map(len, keys.values()))) == 1
    return keys if alike and not any(map(readings, schema.names)) else {}


def grid(schema: Schema, block: Block | None, notes: dict[str, None]) -> Schema:
    """Read columns named by projectors: `time,HH,HV,HD,...`, or `,H,V,D,...` with a row for each letter."""
    if not (keys := named_by(schema, is_setting)):
        return schema
    columns = schema.columns
    others = [place for place in schema.free if place not in keys]
    # basis,HH,HV,VH,VV is wide, and HH,HV,VH,VV alone lacks its bases.
    ports = ("label" in columns or not others) and not "".join(keys.values()).strip("HV")
    if ports or "count" in columns or "probability" in columns:
        return schema
    first = label.index if (label := columns.best("label")) else next(iter(others), None)
    if first is not None and block and not is_setting(block([first])[0]):
        first = None  # it numbers or dates the sweeps
    elif first is not None:
        notes["A row's letter is taken as the left photon's, and a column's as the right one's"] = None
    return stacked(schema, keys, ["setting", "coincidences"], notes, first)


def transposed(schema: Schema, block: Block | None, notes: dict[str, None]) -> Schema:
    """Read a column for each basis and a row for each outcome, as pandas lays out a dictionary of counts."""
    if not (keys := named_by(schema, is_basis)) or "label" in schema.columns:
        return schema
    if "outcome" not in schema.columns:
        unnamed = ("", "unnamed0")  # pandas reads its own index back as "Unnamed: 0"
        index = next((place for place, name in schema.free.items() if column_key(name) in unnamed), None)
        if index is None or (block and not block([index])[0].strip()):
            return schema
        if block is None:
            return schema.adding(["basis", "outcome"], lambda _: ([], None), [index, *keys])
        # An unnamed index may as well number rows of expectation values.
        values = block(list(keys)).map(lambda text: min(readings(text).values(), default=0), float)
        sums = values.reshape(-1, len(keys)).sum(axis=0)
        if values.max() < 2 and not (values.size > len(keys) and np.allclose(sums, 1, atol=0.02)):
            return schema
        schema = schema.renamed({index: "outcome"})
    return stacked(schema, keys, ["basis", "count"], notes)


def in_order(schema: Schema, settings: Callable[[int], list[str]]) -> Schema:
    """Give the rows of a table that names no settings those of `--bases`, in turn."""
    return schema.adding(["setting"], lambda block: ([Cells(settings(len(block([0]))))], None))


def dictionaries(schema: Schema, block: Block) -> Schema:
    """Make a row of each outcome, where a cell holds them all: `XZ,"{'00': 480, '11': 520}"`."""
    columns = schema.columns
    rivals = [column for role in ("count", "probability", "outcome") for column in columns.all(role)]
    if not (held := [column for column in rivals if re.match(r"\s*(\w+\()?\{", block([column.index])[0])]):
        return schema
    column = min(held, key=lambda column: column.rank)

    def unpack(block: Block) -> tuple[list[Cells], Integers]:
        tables = block([column.index]).map(_outcomes, object).tolist()
        keys = [key for table in tables for key in table.keys()]  # noqa: SIM118
        counts = [str(count) for table in tables for count in table.values()]
        return [Cells(keys), Cells(counts)], np.arange(len(tables)).repeat([len(t.items()) for t in tables])

    amount = "count" if column.role == "outcome" else column.name
    aside = [rival.index for rival in rivals]
    return schema.renamed({}, aside).adding(["outcome", amount], unpack, [column.index])


def _outcomes(text: str) -> Repeated:
    try:
        table = json.loads(as_json(text), object_pairs_hook=Repeated)
    except (ValueError, RecursionError):
        table = None
    if not isinstance(table, Repeated):
        raise InputError(f"the counts {shown(text)} cannot be read. Write them like {{'00': 480}}.")
    return table or Repeated([("0", 0)])
