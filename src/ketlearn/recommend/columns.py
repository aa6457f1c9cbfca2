"""Which column of a table holds the users, the items, the ratings, the times or the titles."""

import re
from collections.abc import Sequence

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown
from ketlearn.io.numbers import readings
from ketlearn.io.tables import column_key

Roles = dict[str, int]
ROLES = ("user", "item", "rating", "time")
_ID = "(id|idx|index|no|number|key|code|name)?"
# Where several columns fit a role, the earlier pattern wins.
_NAMES = {
    "user": [
        f"(user|u){_ID}",
        f"(customer|member|visitor|reviewer|person|client|account|reader|profile){_ID}",
    ],
    "item": [
        "(item|i)(id|idx|index|no|number|key|code)?",
        "(movie|film|product|book|song|track|artist|article|game|anime|business|joke|video)(id|no|code)?",
        "asin|isbn|sku|(item|movie|film|product|book|song|track|artist|game)?(name|title)",
    ],
    "rating": [
        r"\w*ratings?|rate|r",
        r"ratings?\d+|value|score|stars?|overall|grade|vote|liked?",
        "weight|counts?|plays|playcount|clicks|quantity",
    ],
    "time": [
        r"\w*timestamp\w*|ts|t",
        "(unix|unixreview|event|review|rating)?(time|date|datetime)|(cre|r)atedat",
    ],
    "title": ["(item|movie|film|product|book|song|track|game)?title", "(item|movie|product|artist)?name"],
}
_MOST_UNNAMED = 4


def named(header: Sequence[str], roles: Sequence[str] = ROLES) -> Roles:
    """Return the roles that a header's names show."""
    keys, found = [column_key(cell) for cell in header], Roles()
    for role in roles:
        fits = [c for name in _NAMES[role] for c, text in enumerate(keys) if re.fullmatch(name, text)]
        if free := [column for column in fits if column not in found.values()]:
            found[role] = free[0]
    return found


def chosen(header: Sequence[str], columns: Sequence[str | int]) -> Roles:
    """Return the roles of columns that are given by name or by place, as user, item, rating and time."""
    if isinstance(columns, str) or not 2 <= len(columns) <= len(ROLES):
        raise InputError(
            f"The columns are {shown(columns)}. List the user, item, rating and time, or the first two."
        )
    keys, found = [column_key(cell) for cell in header], Roles()
    for role, column in zip(ROLES, columns, strict=False):
        if isinstance(column, int) and 0 <= column < len(keys):
            found[role] = column
        elif isinstance(column, str) and column and column_key(column) in keys:
            found[role] = header.index(column) if column in header else keys.index(column_key(column))
        elif column not in ("", None) or role in ROLES[:2]:
            raise InputError(
                f"There is no column {shown(column)} for the {role}. Choose from {shown(header, 200)}."
            )
    if len(set(found.values())) < len(found):
        raise InputError(f"The columns {shown(columns)} name one twice. Give each role its own.")
    return found


def completed(found: Roles, header: Sequence[str], sample: Sequence[Sequence[str]]) -> Roles:
    """Give the roles that names left open to the other columns in order, going by a sample of rows."""
    # A data frame's index is saved under no name.
    free = [c for c, name in enumerate(header) if c not in found.values() and name.strip()]
    found, unnamed = dict(found), not found
    if open_ids := [role for role in ROLES[:2] if role not in found]:
        if not len(open_ids) <= len(free) <= _MOST_UNNAMED:
            raise InputError(
                f"cannot tell the user and the item among {shown(list(header), 100)}. Give one rating a row, "
                "under the header user,item,rating, or choose the columns (--columns)."
            )
        found |= {role: free.pop(0) for role in open_ids}
    for column in free if len(free) <= 2 else ():
        cells = [row[column] for row in sample]
        numbers = [min(values.values()) for cell in cells if (values := readings(cell))]
        dates = [cell for cell in cells if re.match(r"\s*\d+([-/.])\w+\1\d", cell)]
        if 2 * (len(dates) + sum(1e8 < number < 1e19 for number in numbers)) > len(cells):
            found.setdefault("time", column)
        elif column > max(found["user"], found["item"]) and 2 * len(numbers) > len(cells):
            found.setdefault("time" if unnamed and "rating" in found else "rating", column)
        elif unnamed and numbers:  # mostly words: reading them as ratings will name the first
            found.setdefault("rating", column)
    return found
