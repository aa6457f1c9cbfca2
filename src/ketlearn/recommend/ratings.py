"""Who rated what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ketlearn.core.arrays import Integers, Reals, as_reals, describe_first
from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, RowError, shown
from ketlearn.io.frames import Frame
from ketlearn.io.numbers import Numbers
from ketlearn.io.times import Times
from ketlearn.recommend import columns as roles
from ketlearn.recommend.frames import Tabular
from ketlearn.recommend.ids import Id, Ids, is_polars_text, key, pack, unpack
from ketlearn.recommend.scales import KINDS, Scale, guess_kind
from ketlearn.recommend.settings import MAX_VALUE
from ketlearn.recommend.sparse import (
    Array,
    Arrays,
    Sparse,
    as_sparse,
    build,
    entries,
    packed,
    row_of_entries,
    sort_stably,
    unpacked,
    with_values,
)

REPEATS = ("latest", "sum")


@dataclass(frozen=True, eq=False, repr=False)
class Ratings(Tabular):
    """At most one rating for each user and item. Row u of `matrix` is `users[u]`, and column i is `items[i]`.

    >>> Ratings.from_columns(["007", "7", 7], ["a", "a", "a"], [5, 1, 2])
    Ratings(2 ratings, 2 users, 1 items, 1 duplicates)
    """

    user_ids: Ids
    item_ids: Ids
    matrix: Sparse  # SciPy CSR. A stored zero is a rating.
    explicit: bool  # false if no values were given, and each is the number of the pair's rows
    times: Reals | None = None  # in seconds, one for each stored entry
    duplicates: int = 0  # rows that repeated a pair
    titles: Mapping[str, str] = field(default_factory=dict)
    repeats: str = "latest"  # what a repeated pair has: the latest of its values, or their sum
    declared: str | None = None  # the `kind`, if the user or a column's name gave it

    @cached_property
    def kind(self) -> str:
        """What the values are: "ratings", of which low ones are dislikes, or "strengths", such as plays."""
        return self.declared or (guess_kind(self.matrix.data) if self.explicit else "strengths")

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.matrix.data, self.kind)

    @property
    def users(self) -> list[Id]:
        return self.user_ids.names

    @property
    def items(self) -> list[Id]:
        return self.item_ids.names

    def __len__(self) -> int:
        return int(self.matrix.nnz)

    def __repr__(self) -> str:
        sizes = f"{len(self):,} ratings, {len(self.users):,} users, {len(self.items):,} items"
        return f"Ratings({sizes}, {self.duplicates:,} duplicates)"

    @classmethod
    def from_columns(
        cls, users: Any, items: Any, values: Any = None, times: Any = None, *, repeats: str | None = None
    ) -> "Ratings":
        """Take one rating a row. Of a pair rated twice, the latest counts: by time, and then by order.

        Rows without values are events, and add up. `repeats`, "latest" or "sum", chooses for either.
        """
        given = {"users": users, "items": items, "values": values, "times": times}
        columns = {
            name: column if name in ("users", "items") and is_polars_text(column) else as_column(column, name)
            for name, column in given.items()
            if column is not None
        }
        if len({len(column) for column in columns.values()}) > 1 or users is None or items is None:
            sizes = ", ".join(f"{len(column):,} {name}" for name, column in columns.items())
            raise InputError(
                f"There are {sizes}. Give a user and an item for each rating, and as many of each."
            )
        if not len(columns["users"]):
            raise InputError("There are no ratings. Give at least one.")
        ids = Ids(), Ids()
        casts = {
            "users": ids[0].number_column,
            "items": ids[1].number_column,
            "values": _values,
            "times": _times,
        }
        for name, column in columns.items():
            try:
                columns[name] = casts[name](column)
            except RowError as error:
                raise InputError(f"In the {name}, at index {error.row}: {error}") from None
        return cls.from_codes(
            *ids, columns["users"], columns["items"], columns.get("values"), columns.get("times"), repeats
        )

    @classmethod
    def from_frame(
        cls, frame: Any, columns: Sequence[str | int] | None = None, *, repeats: str | None = None
    ) -> "Ratings":
        """Take a pandas or Polars frame. `columns` lists its user, item, rating and time, if names do not."""
        frame = Frame.of(frame)
        header, found = frame.names, roles.find(frame.names, frame.rows(), columns)
        given = (frame.column(found[role]) if role in found else None for role in roles.ROLES)
        ratings = cls.from_columns(*given, repeats=repeats)
        return ratings.named(header[found["rating"]]) if "rating" in found else ratings

    @classmethod
    def from_sparse(cls, matrix: object, users: Any = None, items: Any = None) -> "Ratings":
        """Take the stored entries of a SciPy matrix of users by items. Ids default to 0, 1, 2 and so on."""
        rows = as_sparse(matrix).copy()
        ids = []
        for name, given, size in ("users", users, rows.shape[0]), ("items", items, rows.shape[1]):
            names = range(size) if given is None else as_column(given, name)
            ids.append(Ids(names))
            if not len(names) == len(ids[-1]) == size:
                raise InputError(f"The matrix has {size:,} {name}. Give that many distinct ids.")
        if not rows.nnz:
            raise InputError("The matrix stores no ratings. Give at least one.")
        explicit = bool((check_values(rows.data) != 1).any())
        return cls(ids[0], ids[1], rows, explicit, repeats=REPEATS[not explicit])

    @classmethod
    def from_codes(
        cls,
        user_ids: Ids,
        item_ids: Ids,
        users: Integers,
        items: Integers,
        values: Reals | None,
        times: Reals | None,
        repeats: str | None,
    ) -> "Ratings":
        """Take ratings whose ids have been numbered."""
        repeats = REPEATS[values is None] if repeats is None else check_choice(repeats, REPEATS, "repeats")
        pairs = users.astype(np.int64) * len(item_ids) + items
        order, ascending = sort_stably(pairs)
        last = np.diff(ascending, append=-1) != 0
        if times is not None and not last.all():
            repeated = np.flatnonzero(~last | ~np.roll(last, 1))
            some = order[repeated]
            order[repeated] = some[np.lexsort((times[some], pairs[some]))]
        every, order = order, order[last]
        starts = np.searchsorted(ascending[last], np.arange(len(user_ids) + 1) * len(item_ids))
        data = np.ones(len(pairs)) if values is None else check_values(values)
        if repeats == "sum" and len(order) < len(pairs):
            data = check_values(np.bincount(last.cumsum() - last, data[every]).astype(float))
        else:
            data = data[order]
        matrix = build(data, items[order], starts, len(item_ids))
        kept = None if times is None else times[order]
        return cls(user_ids, item_ids, matrix, values is not None, kept, len(pairs) - len(order), {}, repeats)

    def with_kind(self, kind: str) -> "Ratings":
        """Return these values as "ratings" or as "strengths", whatever they look like."""
        if check_choice(kind, KINDS, "The kind") == "ratings" and not self.explicit:
            raise InputError("These rows have no values, so they cannot be ratings. Give a rating column.")
        return replace(self, declared=kind)

    def named(self, column: str) -> "Ratings":
        return replace(self, declared=roles.kind_of(column, self.matrix.data.max()))

    def projected(self, rows: Sparse) -> Sparse:
        # svd, tang and quantum are linear in the values, so one much-repeated event would drown the rest.
        return rows if self.explicit else with_values(rows, np.sign(rows.data))

    def with_titles(self, titles: Mapping[Id, str]) -> "Ratings":
        """Return these ratings with titles for their items."""
        return replace(self, titles={key(item): str(title) for item, title in titles.items()})

    def subset(self, keep: Array) -> "Ratings":
        """Return the stored entries that a mask keeps, with every id."""
        times = None if self.times is None else self.times[keep]
        return replace(self, matrix=entries(self.matrix, keep), times=times, duplicates=0, declared=self.kind)

    def extended(self, newer: "Ratings") -> "Ratings":
        """Return these ratings with others, which count as `repeats` says. Ids keep their numbers."""
        users, items = self.user_ids.copy(), self.item_ids.copy()
        rows = np.r_[row_of_entries(self.matrix), users.number(newer.users)[row_of_entries(newer.matrix)]]
        columns = np.r_[self.matrix.indices, items.number(newer.items)[newer.matrix.indices]]
        times = None
        if self.times is not None:
            times = np.r_[
                self.times, np.full(len(newer), self.times.max()) if newer.times is None else newer.times
            ]
        values = np.r_[self.matrix.data, newer.matrix.data]
        merged = Ratings.from_codes(users, items, rows, columns, values, times, self.repeats)
        duplicates = self.duplicates + newer.duplicates + merged.duplicates
        titles = {**self.titles, **newer.titles}
        return replace(
            merged, explicit=self.explicit, duplicates=duplicates, titles=titles, declared=self.declared
        )

    def arrays(self) -> Arrays:
        """Return what an archive must hold."""
        facts = pack(
            {
                name: getattr(self, name)
                for name in ("explicit", "duplicates", "titles", "repeats", "declared")
            }
        )
        arrays = {"users": self.user_ids.packed(), "items": self.item_ids.packed(), "facts": facts}
        return arrays | packed("matrix", self.matrix) | ({} if self.times is None else {"times": self.times})

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Ratings":
        """Return the ratings that `arrays` described."""
        users, items = Ids(unpack(arrays["users"])), Ids(unpack(arrays["items"]))
        matrix = unpacked("matrix", arrays)
        if matrix.shape != (len(users), len(items)):
            raise ValueError("the ids do not fit the matrix")
        return cls(users, items, matrix, times=arrays.get("times"), **unpack(arrays["facts"]))

    def _columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {
            "user": [self.users[row] for row in row_of_entries(self.matrix).tolist()],
            "item": [self.items[column] for column in self.matrix.indices.tolist()],
            "rating" if self.kind == "ratings" else "count": self.matrix.data.copy(),
        }
        return columns | ({} if self.times is None else {"time": self.times.copy()})


def check_choice(given: object, choices: Sequence[str], what: str) -> str:
    """Return one of some words, or refuse it."""
    if not isinstance(given, str) or given not in choices:
        raise InputError(f"{what} must be {' or '.join(map(repr, choices))}, not {shown(given)}.")
    return given


def as_column(column: Any, name: str) -> Any:
    """Return a column as a list or a flat array. A list stays one, so that its ids keep their types."""
    if hasattr(column, "to_numpy"):
        column = column.to_numpy()
    if isinstance(column, np.ndarray) and column.ndim == 1:
        return column
    if isinstance(column, str | bytes | np.ndarray | Mapping | set) or not hasattr(column, "__iter__"):
        raise InputError(f"The {name} must be one column of values, not a {type(column).__name__}.")
    return list(column)


def check_values(values: Reals) -> Reals:
    """Return ratings, unless one is too large to work with."""
    if (faulty := np.abs(values) > MAX_VALUE).any():
        raise InputError(
            f"Ratings must be within ±{MAX_VALUE:g}, but {describe_first(values, faulty)}. Rescale them."
        )
    return values


def _values(column: Any) -> Reals:
    if isinstance(column[0], str):
        return Numbers("rating", ";", signed=True)(Cells([str(cell) for cell in column]))
    if np.ndim(column[0]):
        raise RowError(0, "the rating is not one number. Give a flat column.")
    return as_reals(column, "The ratings")


def _times(column: Any) -> Reals:
    if isinstance(column[0], np.datetime64):
        column = (np.asarray(column) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if isinstance(column[0], int | float | np.number):
        return as_reals(column, "The times")
    return Times(",")(Cells([str(cell) for cell in column]))
