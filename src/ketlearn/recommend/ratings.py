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
    """At most one rating for each user and item. Make them with `read_ratings` or a `from_` method.

    Attributes:
        user_ids: The users, numbered as they first appear.
        item_ids: The items, likewise.
        matrix: A SciPy CSR array of shape (users, items). A stored zero is a rating.
        explicit: False if no values were given, and each is the number of the pair's rows.
        times: The time of each stored entry in seconds, of shape (ratings,), or None.
        duplicates: The number of rows that repeated a pair.
        titles: The title of each item, by the text of its id.
        repeats: What a repeated pair has: the "latest" of its values, or their "sum".
        declared: The `kind`, if the user or a column's name gave it.

    >>> Ratings.from_columns(["007", "7", 7], ["a", "a", "a"], [5, 1, 2])
    Ratings(2 ratings, 2 users, 1 items, 1 duplicates)
    """

    user_ids: Ids
    item_ids: Ids
    matrix: Sparse
    explicit: bool
    times: Reals | None = None
    duplicates: int = 0
    titles: Mapping[str, str] = field(default_factory=dict)
    repeats: str = "latest"
    declared: str | None = None

    @cached_property
    def kind(self) -> str:
        """What the values are: "ratings", of which low ones are dislikes, or "strengths", such as plays."""
        return self.declared or (guess_kind(self.matrix.data) if self.explicit else "strengths")

    @cached_property
    def scale(self) -> Scale:
        """What each value counts for, from dislike to like."""
        return Scale.of(self.matrix.data, self.kind)

    @property
    def users(self) -> list[Id]:
        """The id of each row of `matrix`."""
        return self.user_ids.names

    @property
    def items(self) -> list[Id]:
        """The id of each column of `matrix`."""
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
        """Take one rating a row, from lists, arrays or series of shape (rows,).

        Args:
            users: Ids. They are kept as given and compared as text, so 7 and "7" are one, and "007" another.
            items: Ids, likewise.
            values: Numbers. Without them, the rows are events.
            times: Seconds, dates or text.
            repeats: Whether a pair that comes twice has the "latest" value, by time and then by order, or the
                "sum". By default, values are replaced and events add up.

        Returns:
            The ratings.

        Raises:
            InputError: If the lengths differ or are zero, an id is missing, or a value or a time cannot be
                read.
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
        """Take one rating a row of a data frame.

        Args:
            frame: A frame of Polars or pandas. A named index counts as a column.
            columns: Its user, item, rating and time, by name or by place from 0, if their names do not show
                it.
            repeats: As in `from_columns`.

        Returns:
            The ratings.

        Raises:
            InputError: If the columns are ambiguous, or as `from_columns` does.
        """
        frame = Frame.of(frame)
        header, found = frame.names, roles.find(frame.names, frame.rows(), columns)
        given = (frame.column(found[role]) if role in found else None for role in roles.ROLES)
        ratings = cls.from_columns(*given, repeats=repeats)
        return ratings.named(header[found["rating"]]) if "rating" in found else ratings

    @classmethod
    def from_sparse(cls, matrix: object, users: Any = None, items: Any = None) -> "Ratings":
        """Take the stored entries of a matrix. If all are 1, they count as events without values.

        Args:
            matrix: A SciPy or a dense matrix, of shape (users, items).
            users: The id of each row. By default 0, 1, 2 and so on.
            items: The id of each column, likewise.

        Returns:
            The ratings.

        Raises:
            InputError: If it stores nothing, a value is not finite, or the ids do not fit its shape.
        """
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
        """Take ratings whose ids have been numbered. Nothing but the values is checked.

        Args:
            user_ids: The distinct users.
            item_ids: The distinct items.
            users: The place of each row's user among those, of shape (rows,).
            items: The same for its item.
            values: The value of each row, or None.
            times: The seconds of each row, or None.
            repeats: As in `from_columns`.

        Returns:
            The ratings.
        """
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
        """Say what the values are, whatever they look like.

        Args:
            kind: "ratings", of which low ones are dislikes, or "strengths", such as plays.

        Returns:
            The same ratings, of that kind.

        Raises:
            InputError: If the kind is unknown, or is "ratings" and there are no values.
        """
        if check_choice(kind, KINDS, "The kind") == "ratings" and not self.explicit:
            raise InputError("These rows have no values, so they cannot be ratings. Give a rating column.")
        return replace(self, declared=kind)

    def named(self, column: str) -> "Ratings":
        """Take the kind of the values from the name of their column, if that shows it.

        Args:
            column: A name such as "stars" or "play count".

        Returns:
            The same ratings, with that kind declared.
        """
        return replace(self, declared=roles.kind_of(column, self.matrix.data.max()))

    def projected(self, rows: Sparse) -> Sparse:
        """Return rows as svd, tang and quantum take them, in which an event counts once.

        Args:
            rows: A CSR array of shape (users, items), in the units of these ratings.

        Returns:
            The same rows if the ratings have values, and otherwise their signs.
        """
        # svd, tang and quantum are linear in the values, so one much-repeated event would drown the rest.
        return rows if self.explicit else with_values(rows, np.sign(rows.data))

    def with_titles(self, titles: Mapping[Id, str]) -> "Ratings":
        """Give the items titles, in place of any that they have.

        Args:
            titles: The title of each item, by id.

        Returns:
            The same ratings, with those titles.
        """
        return replace(self, titles={key(item): str(title) for item, title in titles.items()})

    def subset(self, keep: Array) -> "Ratings":
        """Keep some of the ratings, and every id.

        Args:
            keep: A mask over the stored entries of `matrix`, of shape (ratings,).

        Returns:
            Ratings whose matrix has the same shape.
        """
        times = None if self.times is None else self.times[keep]
        return replace(self, matrix=entries(self.matrix, keep), times=times, duplicates=0, declared=self.kind)

    def extended(self, newer: "Ratings") -> "Ratings":
        """Join other ratings to these. A pair that both have counts as `repeats` says.

        Args:
            newer: The others. Without times, they count as the latest.

        Returns:
            All the ratings. These ids keep their numbers, and new ones follow.
        """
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
        """Rebuild ratings from an archive.

        Args:
            arrays: What `arrays` returned.

        Returns:
            The ratings.
        """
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
