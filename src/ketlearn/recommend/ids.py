"""The ids of users or items: kept as given, and compared as text."""

import json
import math
from collections.abc import Iterable
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.core.errors import InputError
from ketlearn.io.cells import PolarsCells, RowError, number_distinct, shown
from ketlearn.recommend.sparse import Array

Id: TypeAlias = Any


def key(name: Id) -> str:
    """Return the text by which an id is compared.

    >>> key(7), key(7.0), key("7"), key("007")
    ('7', '7', '7', '007')
    """
    if type(name) is int or (type(name) is str and name.strip()):
        return str(name)
    if isinstance(name, float | np.floating) and math.isfinite(name):
        return str(int(name)) if name == int(name) else str(name)
    text = str(name)
    missing = not isinstance(name, str) and text in ("None", "nan", "inf", "-inf", "<NA>", "NaT")
    if missing or not text.strip():
        raise InputError(f"the id {shown(name)} is missing. Give one, or remove the rating.")
    if isinstance(name, list | set | dict | np.ndarray):
        raise InputError(f"{shown(name)} is not one id. Give text or a number.")
    return text


class Ids:
    """Distinct ids, numbered as they appear."""

    def __init__(self, names: Iterable[Id] = ()) -> None:
        self.names: list[Id] = []
        self.places: dict[str, int] = {}
        self.number(names)

    def __len__(self) -> int:
        return len(self.names)

    def copy(self) -> "Ids":
        """Return ids that can grow apart from these."""
        other = Ids()
        other.names, other.places = self.names.copy(), self.places.copy()
        return other

    def number(self, names: Iterable[Id]) -> Integers:
        """Return the number of each id, adding those that are new."""
        names = list(names)
        if not self.names and set(map(type, names)) <= {int, str}:  # as in a saved model
            places = dict(zip(map(str, names), count()))
            if len(places) == len(names) and all(map(str.strip, places)):
                self.names, self.places = names, places
                return np.arange(len(names))
        numbers = []
        for row, name in enumerate(names):
            try:
                text = key(name)
            except InputError as error:
                raise RowError(row, error) from None
            numbers.append(self.places.setdefault(text, len(self.names)))
            if len(self.places) > len(self.names):
                self.names.append(name.item() if isinstance(name, np.number | np.str_) else name)
        return np.array(numbers, np.int64)

    def number_column(self, column: Any) -> Integers:
        """Do as `number` does, faster where ids repeat."""
        distinct: list[Any]
        if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and len(column) > 2000:
            distinct, codes = _distinct_integers(column)
        elif is_polars_text(column):
            distinct, codes = PolarsCells(column).distinct()
        else:
            plain = column.tolist() if isinstance(column, np.ndarray) else column
            try:
                distinct, codes = number_distinct(plain, len(plain))
            except TypeError:
                return self.number(plain)
        try:
            return self.number(distinct)[codes]
        except RowError as error:
            raise RowError(int(np.argmax(codes == error.row)), error) from None

    def find(self, name: Id) -> int:
        """Return an id's number, or -1."""
        return self.places.get(key(name), -1)

    def packed(self) -> Array:
        """Return the ids as JSON, in bytes. Those that are neither text nor numbers become text."""
        if set(map(type, self.names)) <= {str, int, float}:
            return pack(self.names)
        return pack([name if type(name) in (str, int, float) else key(name) for name in self.names])


def is_polars_text(column: Any) -> bool:
    """Say whether Polars can number a column without making a Python object of each cell."""
    return hasattr(column, "null_count") and str(column.dtype).startswith(("String", "Categorical", "Enum"))


def pack(value: object) -> Array:
    """Return JSON as an array for an archive."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack(array: Array) -> Any:
    """Return what `pack` stored."""
    return json.loads(array.tobytes())


def _distinct_integers(column: Array) -> tuple[list[int], Integers]:
    if column.min() >= 0 and column.max() < 4 * len(column):
        codes = column.astype(np.int64, copy=False)
    else:
        codes = np.unique(column, return_inverse=True)[1]
    firsts = np.full(codes.max() + 1, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    order = np.argsort(firsts)
    return column[firsts[order[: np.count_nonzero(firsts < len(codes))]]].tolist(), np.argsort(order)[codes]
