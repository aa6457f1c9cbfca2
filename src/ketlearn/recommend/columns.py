"""Which column of a table holds the users, the items, the ratings, the times or the titles."""

import math
import re
from collections.abc import Sequence

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown
from ketlearn.io.numbers import numbers_rows, readings
from ketlearn.io.tables import column_key

Roles = dict[str, int]
ROLES = ("user", "item", "rating", "time")
_ID = "(id|idx|index|no|number|key|code)"
_PEOPLE = "(customer|member|visitor|reviewer|person|client|account|reader|profile)"
_THINGS = "(movie|film|product|book|song|track|article|game|anime|business|joke|video)"
# Where several columns fit a role, the earlier pattern wins: an id before a name, which two may share.
_NAMES = {
    "user": [f"(user|u){_ID}", "user|u", f"{_PEOPLE}{_ID}", "(user|u)name", f"{_PEOPLE}(name)?"],
    "item": [
        f"(item|i){_ID}",
        "item|i",
        f"{_THINGS}(id|no|code)",
        "asin|isbn|sku",
        _THINGS,
        "(item|movie|film|product|book|song|track|game)(name|title)",
        "artist(id|no|code)",
        "artist(name|title)?",
        "title",
        "name",
    ],
    "rating": [
        "(user|my)?rating",
        r"(?!avg|average|mean|num|total|nratings)\w*ratings?|rate|r",
        r"ratings?\d+|value|score|stars?|overall|grade|vote|liked?",
        "weight|counts?|plays|playcount|clicks|quantity",
    ],
    "time": [
        r"\w*timestamp\w*|ts|t",
        "(unix|unixreview|event|review|rating)?(time|date|datetime)|(cre|r)atedat",
    ],
    "title": ["(item|movie|film|product|book|song|track|game)?title", "(item|movie|product|artist)?name"],
}
# These name the ratings only over numbers: a note or a review may as well be text.
_OVER_NUMBERS = re.compile(
    "pref(erence)?|relevance|feedback|review|points|label|target|listens|freq(uency)?|interactions?|confidence"
    "|bewertung|sterne|not[ae]|[eé]valuation|[eé]toiles|(calific|puntu|valor)aci[oó]n|avaliação|voto"
    "|valutazione|beoordeling|betyg|ocena|puan|оценка|рейтинг|评分|評分|評価|평점"
)
_STRENGTHS = re.compile(
    r"\w*(counts?|plays|clicks|views|listens|visits|purchases|quantity)|freq(uency)?|interactions?|confidence"
    r"|hours|minutes|seconds|duration|playtime"
)
_MOST_UNNAMED = 4
_LEAST_COUNTED = 5  # rows, below which users may count up by chance


def named(header: Sequence[str], roles: Sequence[str] = ROLES) -> Roles:
    """Return the roles that a header's names show."""
    keys, found = [column_key(cell) for cell in header], Roles()
    for role in roles:
        fits = [c for name in _NAMES[role] for c, text in enumerate(keys) if re.fullmatch(name, text)]
        if free := [column for column in fits if column not in found.values()]:
            found[role] = free[0]
    if "user" in roles and "user" not in found and "item" in found and keys[found["item"]] == "name":
        del found["item"]  # it may as well be the user's name, so the order decides
    return found


def kind_of(name: str, largest: float) -> str | None:
    """Return what the name of the values' column says that they are, if anything.

    Counts are often put under `rating` to suit a tool, so that name decides only on a scale up to ten.
    """
    if _STRENGTHS.fullmatch(column_key(name)):
        return "strengths"
    return "ratings" if re.search("rating|star", column_key(name)) and 1 < largest <= 10 else None


def find(
    header: Sequence[str],
    sample: Sequence[Sequence[str]],
    columns: Sequence[str | int] | None,
    *,
    headed: bool = True,
) -> Roles:
    """Return the place of the user, the item, and any rating and time.

    Args:
        header: The names of the columns, or else the first row.
        sample: The first rows, as text.
        columns: The user's choice, if any: names, or places from 0.
        headed: Whether `header` holds names.

    Raises:
        InputError: If a chosen column is not there, or the columns are ambiguous.
    """
    if columns is not None:
        return _chosen(header, columns)
    if headed:
        return _completed(named(header), header, sample)
    # An empty cell of the first row must not hide its column.
    return _completed(
        {}, [next(filter(None, cells), "") for cells in zip(header, *sample, strict=True)], sample
    )


def _chosen(header: Sequence[str], columns: Sequence[str | int]) -> Roles:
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


def _completed(found: Roles, header: Sequence[str], sample: Sequence[Sequence[str]]) -> Roles:
    """Give the roles that names left open to the other columns in order, going by a sample of rows."""
    # A data frame's index is saved under no name.
    free = [c for c, name in enumerate(header) if c not in found.values() and name.strip()]
    found, unnamed = dict(found), not found
    if open_ids := [role for role in ROLES[:2] if role not in found]:
        if len(free) > len(open_ids) and _is_key(header[free[0]], [row[free[0]] for row in sample]):
            free.pop(0)
        if not len(open_ids) <= len(free) <= _MOST_UNNAMED or _is_wide(found, free, sample):
            raise InputError(
                f"cannot tell the user and the item among {shown(list(header), 100)}. Give one rating a row, "
                "under the header user,item,rating, or choose the columns (--columns)."
            )
        if len(free) > len(open_ids) and _may_be_index([[row[c] for row in sample] for c in free]):
            shifted = found | dict(zip([role for role in ROLES if role not in found], free[1:], strict=False))
            places = ",".join(str(shifted[role] + 1) if role in shifted else "" for role in ROLES).strip(",")
            raise InputError(
                f"it is ambiguous whether column {free[0] + 1} holds the {open_ids[0]}s, or the row numbers "
                "that pandas writes. Name the columns user,item,rating, or choose them: "
                f"--columns {places} leaves it out."
            )
        found |= {role: free.pop(0) for role in open_ids}
    for column in free if len(free) <= 2 else ():
        cells = [row[column] for row in sample[:50]]
        numbers = [min(values.values()) for cell in cells if (values := readings(cell))]
        dates = [cell for cell in cells if re.match(r"\s*\d+([-/.])\w+\1\d", cell)]
        if 2 * (len(dates) + sum(1e8 < number < 1e19 for number in numbers)) > len(cells):
            found.setdefault("time", column)
        elif column > max(found["user"], found["item"]) and 2 * len(numbers) > len(cells):
            if not (open_ids or "rating" in found or _OVER_NUMBERS.fullmatch(column_key(header[column]))):
                ids = ",".join(header[found[role]] for role in ROLES[:2])
                raise InputError(
                    f"it is ambiguous whether the column {shown(header[column])} holds the ratings. Name it "
                    f"rating, or give the columns (--columns) {ids},{header[column]} if so and {ids} if not."
                )
            found.setdefault("time" if unnamed and "rating" in found else "rating", column)
        elif unnamed and numbers:  # mostly words: reading them as ratings will name the first
            found.setdefault("rating", column)
    return found


def _is_key(name: str, cells: Sequence[str]) -> bool:
    """Say whether a column is the table's own key, as databases and data frames write one."""
    is_key = column_key(name) in ("id", "index", "row", "rowid", "ratingid", "reviewid", "unnamed0")
    return is_key and len(set(cells)) == len(cells)


def _may_be_index(columns: Sequence[Sequence[str]]) -> bool:
    """Say whether the first column may number the rows, even of a frame that was filtered or shuffled."""
    first, last = columns[0], [min(readings(cell).values(), default=math.inf) for cell in columns[-1]]
    stars = max(last, default=math.inf) <= 100
    if len(columns) == _MOST_UNNAMED and stars and len(first) > 1:  # where the times should be
        return numbers_rows(first) or (all(map(str.isdecimal, first)) and len(set(first)) == len(first))
    return len(first) >= _LEAST_COUNTED and numbers_rows(first)


def _is_wide(found: Roles, free: Sequence[int], sample: Sequence[Sequence[str]]) -> bool:
    """Say whether a table has a row for each user and a column of stars for each item."""
    if set(found) != {"user"} or len(free) < 2:
        return False
    stars = all(re.fullmatch(r"(10|\d)([.,]\d)?|None|nan|", row[c]) for row in sample for c in free)
    return stars and len({row[found["user"]] for row in sample}) == len(sample) > 1
