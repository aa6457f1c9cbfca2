"""The trials of a plan, as one table."""

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.errors import InputError
from ketlearn.io.formulas import inert
from ketlearn.study.trials import TrialGrid

if TYPE_CHECKING:
    from polars import DataFrame, Series


def tabulate(grid: TrialGrid, rows: Sequence[Mapping[str, NDArray[Any]]]) -> "DataFrame":
    """Return a column for each axis, then `trial`, then the columns of each trial's `rows`."""
    import polars as pl

    lengths = np.array([next((len(c) for c in own.values() if c.ndim), min(len(own), 1)) for own in rows])
    cells, indices = np.divmod(np.arange(len(rows)), grid.trials)
    columns, owners = [pl.Series("trial", np.repeat(indices, lengths))], np.repeat(cells, lengths)
    for name, options in reversed(grid.options.items()):
        if name in grid.axes:
            owners, which = np.divmod(owners, len(options))
            columns.insert(0, pl.Series(name, [one.label for one in options], strict=False).gather(which))
    names = dict.fromkeys(name for own in rows for name in own)
    return pl.DataFrame(columns + [_joined(name, rows, lengths) for name in names])


def to_csv(table: "DataFrame") -> bytes:
    """Return a table as CSV, with no cell that a spreadsheet would take for a formula."""
    import polars as pl

    stream = io.BytesIO()
    for column in table.select(pl.col(pl.String)):
        unsafe = {text: inert(text) for text in column.unique().drop_nulls() if inert(text) != text}
        table = table.with_columns(column.replace(unsafe)) if unsafe else table
    table.rename(inert).write_csv(stream)
    return stream.getvalue()


def _joined(name: str, rows: Sequence[Mapping[str, NDArray[Any]]], lengths: NDArray[Any]) -> "Series":
    import polars as pl

    present = np.array([name in own and _has_values(own[name]) for own in rows])
    parts = [np.broadcast_to(rows[place][name], lengths[place]) for place in np.flatnonzero(present).tolist()]
    if len({part.dtype.kind == "U" for part in parts}) > 1:
        raise InputError(
            f"The column {name!r} is text in some trials and numbers in others. Make it one kind."
        )
    column = pl.Series(name, np.concatenate(parts or [np.empty(0)]), nan_to_null=True)
    if present.all():
        return column
    filled = np.repeat(present, lengths)
    return column.gather(pl.Series(filled.cumsum() - 1).set(pl.Series(~filled), None))


def _has_values(column: NDArray[Any]) -> bool:
    """Say whether a column has more than gaps, which would pass for floats and change its type."""
    return column.dtype.kind != "f" or not np.isnan(column).all()
