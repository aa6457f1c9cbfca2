"""The cells of a column, which stay text until they are cast explicitly."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

Result = TypeVar("Result")
_TYPICAL = 2**11  # cells, among which each basis or outcome of a few qubits appears


class RowError(InputError):
    """A fault at an index of a block. Whoever knows that row's line puts it in front of the message."""

    def __init__(self, row: int, problem: object) -> None:
        super().__init__(str(problem))
        self.row = int(row)


def until_fault(convert: Callable[[int], Result], size: int) -> Iterator[Result]:
    """Yield `convert(n)` for the most leading rows n that have no fault, then raise the first fault."""
    fault = None
    while size:
        try:
            result = convert(size)
        except RowError as error:
            fault, size = error, error.row
        else:
            yield result
            break
    if fault:
        raise fault


def refuse(faulty: NDArray[np.bool_], problem: Callable[[int], str]) -> None:
    """Raise the problem of the first faulty row, if there is one."""
    if faulty.any():
        row = int(faulty.argmax())
        raise RowError(row, problem(row))


def tidy(text: str) -> str:
    """Return a cell without outer spaces, full-width forms or a typographic minus."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\u2212", "-")).strip()


def shown(value: object, limit: int = 60) -> str:
    """Quote a value in a message, cut to a readable length."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= limit else f"{text[: limit - 12]}...{text[-8:]}"


def number_distinct(values: Iterable[Any], size: int) -> tuple[list[Any], Integers]:
    """Return the distinct values as they appear, and the place of each value among them."""
    places: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, values), np.int64, size)
    return list(places), codes


def map_distinct(
    parse: Callable[[Any], Any], values: list[Any], codes: Integers, dtype: type
) -> NDArray[Any]:
    """Parse each distinct value once. An `InputError` becomes a `RowError` at the value's first row."""
    parsed = []
    try:
        for value in values:
            parsed.append(parse(value))
    except InputError as error:
        raise RowError(int(np.argmax(codes == len(parsed))), error) from None
    return np.array(parsed, dtype).take(codes, axis=0)


class Cells:
    """Some cells of a table, held as Python strings: those of a small file, or of a few lines of a pipe."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> str:
        return self.texts[index]

    @cached_property
    def series(self) -> pl.Series:
        """The cells as a Polars series of text."""
        import polars as pl

        return pl.Series(self.texts, dtype=pl.String)

    @staticmethod
    def join(parts: Sequence[Cells]) -> Cells:
        """Return some cells after others."""
        if not any(isinstance(part, PolarsCells) for part in parts):
            return Cells([text for part in parts for text in part.texts])
        import polars as pl

        return PolarsCells(pl.concat([part.series for part in parts]))

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        """Say of each cell whether it holds a regular expression."""
        return np.fromiter(map(re.compile(pattern).search, self.texts), bool, len(self))

    def take(self, indices: Integers) -> Cells:
        """Return the cells at some places."""
        return Cells([self.texts[index] for index in indices.tolist()])

    def distinct(self) -> tuple[list[str], Integers]:
        """Return the distinct texts as they appear, and the place of each cell among them."""
        return number_distinct(self.texts, len(self))

    def map(self, parse: Callable[[str], Any], dtype: type) -> NDArray[Any]:
        """Return `parse` of each cell. Its `InputError` becomes a `RowError`."""
        return map_distinct(parse, *self.distinct(), dtype)

    def map_at(self, indices: Integers, parse: Callable[[str], float]) -> Reals:
        """Do as `map` does for the cells at some places. A `RowError` counts among all cells."""
        try:
            return self.take(indices).map(parse, float)
        except RowError as error:
            raise RowError(indices[error.row], error) from None

    def decimals(self, mark: str) -> Reals:
        """Return plain, finite numbers with this decimal mark ("" for none), and NaN where in doubt."""
        lines = "\n".join(self.texts)
        with suppress(ValueError):
            if re.fullmatch(rf"[-+0-9eE \n{mark}]*", lines):
                values = np.fromiter(map(float, lines.replace(",", ".").split("\n")), float)
                if len(values) == len(self) and np.isfinite(values).all():
                    return values
        return np.full(len(self), np.nan)

    def letters(self, length: int) -> NDArray[np.uint8] | None:
        """Return the bytes [cell, letter] if every cell is text of this length, and otherwise None."""
        if set(map(type, self.texts)) != {str} or set(map(len, self.texts)) != {length}:
            return None
        return np.frombuffer("".join(self.texts).encode("ascii", "replace"), np.uint8).reshape(-1, length)


class PolarsCells(Cells):
    """Cells held as a Polars series: those of a large file, or of a data frame, which may have any type."""

    def __init__(self, values: pl.Series) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int) -> str:
        return str(self.series[int(index)])

    @cached_property
    def series(self) -> pl.Series:
        import polars as pl

        values = self.values
        if values.dtype == pl.Duration:
            values = values.dt.total_seconds(fractional=True)
        elif values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
            values = pl.Series([None if cell is None else str(cell) for cell in values.to_list()])
        values = values.cast(pl.String)
        return values.fill_null("") if values.has_nulls() else values

    @cached_property
    def texts(self) -> Sequence[str]:  # type: ignore[override]
        return self.series.to_list()

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        return self.series.str.contains(pattern).to_numpy()

    def take(self, indices: Integers) -> Cells:
        return PolarsCells(self.values.gather(indices))

    def distinct(self) -> tuple[list[str], Integers]:
        import polars as pl

        texts = self.series.head(_TYPICAL).unique(maintain_order=True)  # which mostly are all
        if (places := self.series.cast(pl.Enum(texts), strict=False)).has_nulls():
            places = self.series.cast(pl.Enum(texts := self.series.unique(maintain_order=True)))
        return texts.to_list(), places.to_physical().to_numpy().astype(np.int64)

    def decimals(self, mark: str) -> Reals:
        import polars as pl

        cells = self.values if self.values.dtype.is_numeric() else self.series
        if mark != "." and cells.dtype == pl.String:  # a point must then fail
            cells = cells.str.replace_many([".", ","], ["?", "." if mark else "?"])
        if (numbers := cells.cast(pl.Float64, strict=False)).has_nulls() and cells.dtype == pl.String:
            numbers = cells.str.strip_chars(" ").cast(pl.Float64, strict=False)
        return np.where(np.isfinite(values := numbers.to_numpy()), values, np.nan)

    def letters(self, length: int) -> NDArray[np.uint8] | None:
        if not (self.series.str.len_bytes() == length).all():
            return None
        return np.frombuffer(self.series.str.join().item().encode(), np.uint8).reshape(-1, length)
