"""`--columns`: the user says which column holds what, and is shown the columns when none is understood."""

import math
import re
import shlex
from collections.abc import Sequence

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown, tidy
from ketlearn.io.header import Header
from ketlearn.io.numbers import readings
from ketlearn.io.tables import column_key
from ketlearn.state.formats.columns import outcome_columns, role_of
from ketlearn.state.formats.options import Reading, is_named
from ketlearn.state.formats.outcomes import is_basis, is_setting, parse_key
from ketlearn.state.formats.rewrites import joined
from ketlearn.state.formats.schema import Schema

ROLES = "basis or setting, outcome, count, time, exposure, accidentals, shots, expectation, preparation"
_OTHER_ROLE = re.compile(r"ignore|expectation|ket.*|effect|s[0-3]|[hq]wp.*|[ixyz]+|[hvdarl]+|\d+|sweep")
_SHOWN = 40  # columns in one message
# Roles that several columns may have at once, so that naming one takes nothing from the others.
_SHARED = ("singles", "efficiency", "index")


def places_of(wanted: str, names: Sequence[str]) -> list[int] | None:
    """Return the place of a column, or of each of several with + between, or None if one is not there.

    A number is a place, counted from 1, unless a column has that name. "#3" is always a place.

    >>> places_of("b", ["a", "B (s)"]), places_of("2+a", ["a", "b"]), places_of("c", ["a", "b"])
    ([1], [1, 0], None)
    """
    number = re.fullmatch(r"(#|column )?([1-9]\d{0,5})", wanted)
    if not (number and number[1] == "#"):
        exact = [k for k, name in enumerate(names) if name.strip() == wanted]
        close = [k for k, name in enumerate(names) if "+" not in wanted and is_named(name, wanted)]
        if len(found := exact or close) > 1:
            raise InputError(f"several columns are named {wanted!r}. Give its place, such as {found[0] + 1}.")
        if found:
            return found
    if number:
        return [int(number[2]) - 1] if int(number[2]) <= len(names) else None
    parts = [places_of(part.strip(), names) for part in wanted.split("+") if "+" in wanted]
    return [part[0] for part in parts if part] if parts and all(parts) else None


def named(schema: Schema) -> Schema | None:
    """Return a schema with the roles that the user gave, or None if it lacks one of their columns."""
    reading = schema.reading
    for role in reading.columns:
        if not (
            role_of(role) or role in reading or _OTHER_ROLE.fullmatch(column_key(role)) or parse_key(role)
        ):
            raise InputError(f"there is no role {role!r}. Give {ROLES}, or a label for --by.")
    places = {role: places_of(wanted, schema.names) for role, wanted in reading.columns.items()}
    if not all(places.values()):
        return None
    chosen = {place for found in places.values() for place in found or ()}
    for role in places:
        schema = schema.renamed({}, aside=_rivals(schema, role) - chosen)
    for role, found in places.items():
        assert found is not None
        if role == "ignore":
            schema = schema.renamed({}, aside=found)
        elif len(found) > 1:
            schema = joined(schema, role, found)
        else:
            schema = schema.renamed({found[0]: _with_unit(role, schema.names[found[0]])})
    return schema


def is_row(cells: list[str]) -> bool:
    """Say whether a line has values, where a header has words or the names of outcomes."""
    return any(map(_is_value, cells)) and not names_outcomes(cells)


def _is_value(cell: str) -> bool:
    return bool(readings(cell.removesuffix("%")) or cell.lstrip().startswith("{"))


def names_outcomes(cells: list[str]) -> bool:
    """Say whether the numbers of a line are 00, 01, 10, 11 or the like, which head a wide table."""
    keys = [tidy(cell).removesuffix(".0") for cell in cells if readings(cell)]
    bits = len(keys[0]) if keys else 0
    labelled = any(is_basis(cell) and cell.strip().isalpha() for cell in cells)
    return not labelled and len(keys) == 2**bits and keys == [f"{key:0{bits}b}" for key in range(len(keys))]


def _rivals(schema: Schema, role: str) -> set[int]:
    """Return the columns whose own names claim what the user gave to another."""
    meant, columns = role_of(role), schema.columns
    if not meant or meant.role in _SHARED:
        return set()
    rivals = {column.index for column in columns.all(meant.role)}
    if meant.role == "count":
        rivals |= schema.outcomes.keys()
    if column_key(role) == "setting":  # beside a projector, a "result" or a "state" is no outcome
        rivals |= {column.index for column in columns.all("outcome") if column.rank > 1}
    return rivals


def _with_unit(role: str, name: str) -> str:
    """Return a role with the unit that ends the column's own name, unless the role has one."""
    meant = role_of(role)
    if not meant or meant.unit is not None or meant.rate:
        return role
    if bracket := re.search(r"[(\[].*", name):
        return f"{role} {bracket[0]}"
    if (own := role_of(name)) and own.role == meant.role:
        return name
    for ending in re.finditer(r"(?<=.)(?=[ _/])", name.strip()):
        said = role_of(candidate := role + name.strip()[ending.start() :])
        if said and said.role == meant.role and (said.rate or not math.isnan(said.unit or math.nan)):
            return candidate
    return role


def explain(header: Header, reading: Reading) -> str:
    """Return a table's columns, with the `--columns` line to complete."""
    names = [name.strip() for name in header.names] if header.line else []
    first = [cell.strip() for cell in next(iter(header.rows), [""] * len(header.names))]
    listed = [
        f"  {k + 1:>2}  {shown(names[k], 30) if names else '':<24}{shown(value, 40)}"
        for k, value in enumerate(first[:_SHOWN])
    ]

    def typed(fits: list[int]) -> str:
        plain = [names[k] if names and re.fullmatch(r"[^\W\d]\w*", names[k]) else str(k + 1) for k in fits]
        return "+".join(plain) or "?"

    kinds = {"setting": is_setting, "basis": is_basis}
    labels = {
        role: [k for k, cell in enumerate(first) if cell.isalpha() and fits(cell)]
        for role, fits in kinds.items()
    }
    role = max(labels, key=lambda role: len(labels[role]))
    line = {role: typed(labels[role])} if labels[role] or not reading.bases else {}
    wide = role == "basis" and len(outcome_columns(dict(enumerate(names)))) > 1
    if role == "basis" and not wide and any(re.fullmatch("[01]+", cell) for cell in first):
        line["outcome"] = "?"
    if not wide:
        numbers = [k for k, cell in enumerate(first) if _is_value(cell)]
        line["count"] = typed(numbers if len(numbers) == 1 else [])
    absent = [wanted for wanted in reading.columns.values() if places_of(wanted, names or first) is None]
    option = shlex.quote(",".join(f"{role}={column}" for role, column in line.items()))
    return "\n".join(
        [
            f"{f'There is no column {absent[0]!r}. ' if absent else ''}Its columns, with their first values:",
            *listed,
            *[f"  ... and {len(first) - _SHOWN} more"] * (len(first) > _SHOWN),
            "Say which holds what, by name or by place, in this option (columns= in Python):",
            f"  --columns {option}",
            f"The roles are {ROLES}. If no column names the settings, give their order with --bases.",
        ]
    )
