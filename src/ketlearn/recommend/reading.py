"""Ratings and titles from files, data frames and matrices."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from ketlearn.core.arrays import Integers
from ketlearn.core.errors import InputError, located
from ketlearn.core.limits import MAX_READ_RATINGS
from ketlearn.io.cells import Cells, RowError, refuse, shown
from ketlearn.io.header import CELL_ERROR, Header, column_key, find_by_shape, split_line
from ketlearn.io.numbers import Numbers, is_number, numbers_rows
from ketlearn.io.tables import Block, Layout, read_body
from ketlearn.io.text import Source, Text, open_text
from ketlearn.io.times import Times
from ketlearn.recommend import columns as roles
from ketlearn.recommend.ids import Id, Ids
from ketlearn.recommend.ratings import REPEATS, Ratings, check_choice
from ketlearn.recommend.settings import MAX_VALUE
from ketlearn.recommend.tree import SampleTree

# An error or a rounded number stands for many ids, which must not pass for one.
_LOST = r"^\s*(#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE|UNCALCULATED)!)|\d[.,]\d+[eE]\+\d\d)?\s*$"


def read_ratings(
    source: Any,
    *,
    titles: Source | Mapping[Id, str] | None = None,
    columns: Sequence[str | int] | None = None,
    encoding: str | None = None,
    kind: str | None = None,
    repeats: str | None = None,
) -> Ratings:
    r"""Read who rated what.

    A table has a user, an item, and perhaps a rating and a time. They are found by name, or else taken in
    that order.

    Args:
        source: A text, xlsx or Parquet file, "-" for standard input, an open file, a data frame, a SciPy
            matrix [user, item], or a `SampleTree`.
        titles: The title of each item, as a mapping or as a table for `read_titles`.
        columns: The user, item, rating and time, or the first two or three: names, or places from 0.
        encoding: The encoding of text that is not Unicode, for the ratings and the titles.
        kind: "ratings", of which low ones are dislikes, or "strengths", such as plays. By default, the name
            of the column and the spread of its values decide.
        repeats: Whether a pair that comes twice has the "latest" of its values, which is the default, or
            their "sum", the default for events without values.

    Returns:
        The ratings. The ids of a text file are text, so 007 and 7 differ.

    Raises:
        InputError: If the columns are ambiguous, a row is bad, or there are over `MAX_READ_RATINGS` rows.

    >>> import io
    >>> read_ratings(io.StringIO("user,item,rating\nann,Up,5\nbo,Up,3"))
    Ratings(2 ratings, 2 users, 1 items, 0 duplicates)
    """
    if isinstance(source, Ratings):
        ratings = source
    elif sp.issparse(source) or isinstance(source, SampleTree):
        ratings = Ratings.from_sparse(source.to_sparse() if isinstance(source, SampleTree) else source)
    else:
        with open_text(source, encoding=encoding) as text:
            ratings = _read_rows(text, columns, repeats)
    if repeats not in (None, ratings.repeats):  # it then holds for what is added
        ratings = replace(ratings, repeats=check_choice(repeats, REPEATS, "repeats"))
    if kind is not None:
        ratings = ratings.with_kind(kind)
    if titles is None:
        return ratings
    return ratings.with_titles(
        titles if isinstance(titles, Mapping) else read_titles(titles, encoding=encoding)
    )


def read_titles(source: Source, *, encoding: str | None = None) -> dict[Id, str]:
    """Read the title of each item.

    Args:
        source: A table in any form that `read_ratings` takes. The item and the title are found by name, or
            else are its first two columns.
        encoding: The encoding of text that is not Unicode.

    Returns:
        The titles that are not empty, by the text of their item's id.

    Raises:
        InputError: If there are none, an item is empty, or the first column may only number the rows.
    """
    with open_text(source, encoding=encoding) as text:
        expected = "Give an item and its title on each line."
        header = _find(text, expected, lambda cells: any(cells[1:]) and bool(roles.named(cells, ["title"])))
        found = roles.named(header.names, ["title", "item"]) if header.line else {}
        shifted = len(header.names) > 2 and (header.names[0] == "0" or 1 in header.numeric)
        if "title" not in found and shifted and numbers_rows([row[0] for row in header.rows]):
            raise InputError(
                f"{text.name}: it is ambiguous whether column 1 holds the items, or the row numbers that "
                "pandas writes. Put a header above the columns that names the item and the title."
            )
        title = found.get("title", 1)
        layout = _TitleRows(found.get("item", int(not title)), title)
        titles = dict[Id, str](chain.from_iterable(read_body(text, header, layout)))
    if not titles:
        raise InputError(f"{text.name} has no titles. {expected}")
    return dict(zip(_plain_ids(list(titles)), titles.values(), strict=True))


def _find(text: Text, expected: str, known: Any) -> Header:
    """Find the header. Quote an id such as #Alive where it opens a full row, lest it pass for a comment."""
    header = find_by_shape(text, expected, known)
    separator, width = header.separator, len(header.names)
    if width < 2:
        raise InputError(f"{text.name} has one column: it starts {shown(header.names)}. {expected}")

    def quoted(line: re.Match[str]) -> str:
        cells = split_line(line[0], separator)
        full = len(cells) == width and (any(map(is_number, cells[1:])) or " " not in line[0])
        return f'"{line[1]}"{line[2]}' if full and len(roles.named(cells)) < 2 else line[0]

    pattern = rf'(?m)^(#(?!{CELL_ERROR})\w[^"\n{separator}]*)([{separator}].*)'
    if separator != " ":
        text.chunks = (re.sub(pattern, quoted, chunk) if "#" in chunk else chunk for chunk in text.chunks)
    return header


def _is_header(columns: Sequence[str | int] | None, cells: list[str]) -> bool:
    if names := {column_key(name) for name in columns or () if isinstance(name, str) and name}:
        return names <= set(map(column_key, cells))
    return {"user", "item"} <= set(roles.named(cells)) or column_key(cells[0]) in ("user", "userid")


def _read_rows(text: Text, columns: Sequence[str | int] | None, repeats: str | None) -> Ratings:
    expected = "Give a user, an item and perhaps a rating on each line, under the header user,item,rating."
    header = _find(text, expected, partial(_is_header, columns))
    with located(text.name):
        if text.frame:  # whose ids keep their types
            _check_size(text.frame.height, "it")
            return Ratings.from_frame(text.frame, columns, repeats=repeats)
        found = roles.find(header.names, header.rows, columns, headed=bool(header.line))
    blocks, size = [], 0
    for block in read_body(text, header, _RatingRows(found, header)):
        blocks.append(block)
        _check_size(size := size + len(block["user"]), text.name)
    if not blocks:
        raise InputError(f"{text.name} has no ratings. {expected}")
    parts = {role: [block[role] for block in blocks] for role in found}
    (users, rows), (items, places) = (_numbered(Cells.join(parts[role])) for role in ("user", "item"))
    values, times = (np.concatenate(parts[role]) if role in found else None for role in ("rating", "time"))
    del blocks, parts
    ratings = Ratings.from_codes(users, items, rows, places, values, times, repeats)
    return ratings.named(header.names[found["rating"]]) if header.line and "rating" in found else ratings


def _numbered(cells: Cells) -> tuple[Ids, Integers]:
    """Return the ids of a column, and the number of each cell's."""
    ids, (texts, codes) = Ids(), cells.distinct()
    return ids, ids.number(_plain_ids(texts))[codes]


def _plain_ids(texts: Sequence[str]) -> list[str]:
    """Return ids without stray spaces, and without the .0 that pandas adds to a column that has a gap."""
    plain = [text.strip().replace("\xa0", " ") for text in texts]
    return [text[:-2] for text in plain] if all(re.fullmatch(r"\d+\.0", text) for text in plain) else plain


def _check_size(rows: int, name: str) -> None:
    if rows > MAX_READ_RATINGS:
        raise InputError(f"{name} is past the limit of {MAX_READ_RATINGS:,} ratings. Give fewer rows.")


class _RatingRows(Layout[dict[str, Any]]):
    def __init__(self, found: roles.Roles, header: Header) -> None:
        self._found, self.needed = found, max(found.values()) + 1
        self._names = [header.names[found[role]].lower() for role in roles.ROLES[:2] if header.line]
        self._ratings, self._times = (
            Numbers("rating", header.separator, signed=True),
            Times(header.separator, dates=True),
        )

    def holds(self, cells: list[str]) -> bool:
        return super().holds(cells) and not self.skips(cells)

    def skips(self, cells: list[str]) -> bool:
        """Pass over the header where it comes again, in whatever letter case or quotes."""
        places = self._found["user"], self._found["item"]
        worded = len(cells) > max(places) and [cells[k].strip().lower() for k in places] == self._names
        return worded and not any(map(is_number, cells))

    def convert(self, block: Block) -> dict[str, Any]:
        out: dict[str, Any] = {role: block([column]) for role, column in self._found.items()}
        for role in roles.ROLES[:2]:
            for row in np.flatnonzero(out[role].matches(_LOST))[:1]:
                if lost := out[role][row].strip():
                    raise RowError(
                        row,
                        f"the {role} {shown(lost)} is an id that a spreadsheet lost. Store the ids as text.",
                    )
                raise RowError(row, f"the {role} is empty. Give one, or remove the row.")
        if self._names and not any(map(is_number, self._names)):
            user, item = (rf"(?i)^ *{re.escape(name)} *$" for name in self._names)
            refuse(
                (named := out["user"].matches(user)) & (named.any() and out["item"].matches(item)),
                lambda _: "this repeats the header with other columns. Remove the line.",
            )
        if "rating" in out:
            out["rating"] = self._ratings(out["rating"])
            refuse(
                np.abs(out["rating"]) > MAX_VALUE, lambda _: f"the rating is past ±{MAX_VALUE:g}. Rescale it."
            )
        return out | ({"time": self._times(out["time"])} if "time" in out else {})


class _TitleRows(Layout[list[tuple[str, str]]]):
    def __init__(self, item: int, title: int) -> None:
        self._columns, self.needed = (item, title), max(item, title) + 1

    def convert(self, block: Block) -> list[tuple[str, str]]:
        items, titles = (block([column]).map(str.strip, object) for column in self._columns)
        refuse(items == "", lambda _: "the item is empty. Give one, or remove the row.")
        return [(item, title) for item, title in zip(items, titles, strict=True) if title]
