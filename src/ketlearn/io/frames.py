"""Data frames, of Polars or pandas, and Parquet files: tables whose columns need no parsing."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.io.cells import PolarsCells

if TYPE_CHECKING:
    import polars as pl

SAMPLED = 200  # rows, by which a job judges the columns of a table
_DATES = ("datetime64[ms]", "datetime64[us]", "datetime64[ns]")  # those that Polars has too


class DataFrame(Protocol):
    """A frame of Polars, eager or lazy, or of pandas."""

    @property
    def columns(self) -> Any: ...


def is_frame(source: object) -> bool:
    """Say whether an object is a data frame, without importing the libraries that make them."""
    return hasattr(type(source), "columns")


@dataclass(frozen=True)
class Frame:
    """A data frame of either library.

    Attributes:
        names: The names of its columns. An index of pandas that has no name is called "".
        height: Its number of rows.
        column: Returns the column at a place, as a Polars series. It is converted or read when first needed.
        sample: Returns some first rows of the column at a place.
    """

    names: list[str]
    height: int
    column: Callable[[int], pl.Series]
    sample: Callable[[int], pl.Series]

    @classmethod
    def of(cls, frame: Any) -> Frame:
        """Take a frame. An index of pandas becomes the first columns, unless it only numbers the rows."""
        if isinstance(frame, Frame):
            return frame
        if not hasattr(frame, "iloc"):
            frame = frame.lazy().collect()
            return cls(frame.columns, frame.height, frame.to_series, frame.head(SAMPLED).to_series)
        levels = map(frame.index.get_level_values, range(frame.index.nlevels))
        index = [(at.name or "", at) for at in levels if at.name or at.dtype.kind not in "iu"]
        columns = [(name, at) for name, at in index if name not in frame.columns] + list(frame.items())
        column = cache(lambda k: _from_pandas(columns[k][1]))
        return cls([str(name) for name, _ in columns], len(frame), column, lambda k: column(k).head(SAMPLED))

    @classmethod
    def from_parquet(cls, data: bytes, name: str) -> Frame:
        """Take the bytes of the Parquet file `name`. Damage raises an `InputError` when it is reached."""
        import polars as pl

        def read(what: pl.Expr, rows: int | None = None) -> pl.DataFrame:
            try:
                return pl.scan_parquet(io.BytesIO(data), n_rows=rows).select(what).collect()
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
                raise InputError(f"Cannot read {name} as Parquet: {str(error).splitlines()[0]}") from None

        head = read(pl.all(), rows=SAMPLED)
        names = ["" if name.startswith("__index_level") else name for name in head.columns]
        column = cache(lambda k: read(pl.nth(k)).to_series())
        return cls(names, read(pl.len()).item(), column, head.to_series)

    @property
    def header(self) -> str:
        """The names, as a line of CSV."""
        return _as_csv([self.names])[:-2]

    def rows(self, *, whole: bool = False) -> list[list[str]]:
        """Return the first rows as text, or else the `whole` frame."""
        columns = map(self.column if whole else self.sample, range(len(self.names)))
        return list(map(list, zip(*(PolarsCells(column).texts for column in columns), strict=True)))

    def as_csv(self) -> Iterator[str]:
        """Yield the whole frame as text, for the readers of small things such as a matrix."""
        yield _as_csv([self.names, *self.rows(whole=True)])


def _as_csv(rows: list[list[str]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def _from_pandas(column: Any) -> pl.Series:
    """Convert a series or an index. Polars' own conversion would need pyarrow."""
    import polars as pl

    if column.dtype.kind == "m":
        return pl.Series(column.to_numpy() / np.timedelta64(1, "s"), nan_to_null=True)
    if column.dtype.kind != "O":
        values = column.to_numpy()
        if values.dtype.kind in "biuf" or values.dtype.name in _DATES:
            return pl.Series(values, nan_to_null=True)
    codes, distinct = column.factorize()  # a missing value has the code -1
    cells = [*distinct.tolist(), None]
    kind = pl.String if all(isinstance(cell, str | None) for cell in cells) else pl.Object
    return pl.Series(cells, dtype=kind).gather(codes)
