"""What a call to a model may bring: a rating, a choice of items, or a session."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeAlias

from ketlearn.core.checks import number
from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown
from ketlearn.recommend import columns as roles
from ketlearn.recommend.ids import Id
from ketlearn.recommend.ratings import Ratings, as_column
from ketlearn.recommend.settings import MAX_VALUE

Items: TypeAlias = Iterable[Id] | None
Session: TypeAlias = Mapping[Id, float] | Iterable[Id] | None


def checked_rating(value: object) -> float:
    """Return a rating as a float, or raise an `InputError` if it is no number within ±`MAX_VALUE`."""
    return number(value, "The rating", -MAX_VALUE, MAX_VALUE)


def listed_items(items: Any) -> Any:
    """Return ids that came as a list, a set, a column, a frame or one id."""
    if hasattr(type(items), "columns"):
        return as_column(_frame_columns(items)[0], "items")
    if isinstance(items, str) or not isinstance(items, Iterable):
        return [items]
    return list(items) if isinstance(items, Set | Mapping) else as_column(items, "items")


def session_ratings(session: Any, fitted: Ratings) -> list[tuple[Id, float]]:
    """Return a session's items and values. An item alone has the top rating, or the usual strength."""
    if hasattr(type(session), "columns") and len(columns := _frame_columns(session)) > 1:
        given = list(zip(*columns, strict=True))
    elif isinstance(session, Mapping) or _is_keyed(session):
        given = list(session.items())
    else:
        given = listed_items(session)
    liked = fitted.scale.like if fitted.explicit else 1.0
    pairs = (each if isinstance(each, tuple) and len(each) == 2 else (each, None) for each in given)
    return [(item, liked if value is None else checked_rating(value)) for item, value in pairs]


def _is_keyed(column: Any) -> bool:
    """Say whether this is a pandas column of values by item, and not one of items."""
    return hasattr(column, "iloc") and bool(
        column.ndim == 1 and (column.index.name or column.index.dtype.kind != "i" or column.dtype.kind == "f")
    )


def _frame_columns(frame: Any) -> list[Any]:
    """Return a frame's column of items, and that of their values if it has one."""
    names = list(frame.columns)
    found = roles.named(list(map(str, names)), ["item", "rating"])
    if "item" not in found and len(names) != 1:
        raise InputError(f"Cannot tell the items among the columns {shown(names)}. Name theirs item.")
    return [frame[names[place]] for place in (found if "item" in found else {"item": 0}).values()]
