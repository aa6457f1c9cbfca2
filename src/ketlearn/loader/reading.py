"""Samples from tables: text, workbooks, Parquet and data frames."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError, located
from ketlearn.core.limits import MAX_READ_SAMPLES
from ketlearn.io.cells import RowError, refuse, shown, tidy
from ketlearn.io.header import Header, column_key, find_by_shape
from ketlearn.io.numbers import Numbers, is_number, numbers_rows
from ketlearn.io.tables import Block, Layout, read_body
from ketlearn.io.text import Source, open_text
from ketlearn.loader.samples import Samples

_TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average")
_DATES = ("date", "datetime", "timestamp")  # no samples, even as numbers such as Excel's serials
_FOOTER = 10  # the last rows, among which a total may be followed by other statistics
_LEAST_COUNTED = 5  # rows, below which samples may count up by chance


def read_samples(
    source: Source,
    columns: str | Sequence[str] | None = None,
    *,
    weights: str | None = None,
    encoding: str | None = None,
) -> Samples:
    r"""Read columns of numbers from a table.

    Args:
        source: A CSV, xlsx or Parquet file, "-" for standard input, an open file, or a data frame.
        columns: Their names, or their places from 1. By default, all that hold numbers but the dates.
        weights: The name or the place of a column of weights.
        encoding: The encoding of text that is not Unicode.

    Returns:
        The samples, with values [row, column]. A row that lacks one of them is skipped, and counted.

    Raises:
        InputError: If a column is not there, a cell is no number, or the values pass `MAX_READ_SAMPLES`.

    >>> import io
    >>> read_samples(io.StringIO("day;price\nMon;1,5\nTue;2"), "price").values.tolist()
    [[1.5], [2.0]]
    """
    wanted = [columns] if isinstance(columns, str) else [str(name) for name in columns or ()]
    with open_text(source, encoding=encoding) as text:
        expected = "Give a table with a column of numbers."
        header = find_by_shape(text, expected, partial(_names_all, wanted), lone=True)
        names = [tidy(name) if header.line else str(k + 1) for k, name in enumerate(header.names)]
        chosen = _choose(text.name, header, names, wanted, weights)
        blocks, size = [], text.frame.height * len(chosen) if text.frame else 0
        _check_size(size, text.name)
        for block in read_body(text, header, _SampleRows(header, chosen, names, weights is not None)):
            blocks.append(block)
            _check_size(size := size + block.size * (not text.frame), text.name)
    if not blocks:
        raise InputError(f"{text.name} has a header but no rows.")
    values, names = np.concatenate(blocks), [names[k] if header.line else f"x{k + 1}" for k in chosen]
    with located(text.name):
        if weights is None:
            return Samples.of(values, names=names)
        return Samples.of(values[:, :-1], values[:, -1], names[:-1])


def _names_all(wanted: list[str], cells: list[str]) -> bool:
    """Say whether a line names the wanted columns."""
    keys, places = set(map(column_key, wanted)), [str(k) for k in range(len(cells) + 1)]
    # A number that is no column's place can only be a name. A row of data may hold it too, 0 above all.
    named = not keys <= set(places[1:]) and (cells == places[:-1] or not ("0" in keys or is_number(cells[0])))
    return keys <= set(map(column_key, cells)) and (named or not all(map(str.isdecimal, keys)))


def _choose(name: str, header: Header, names: list[str], wanted: list[str], weights: str | None) -> list[int]:
    """Return the places of the wanted columns, and then that of the weights."""

    def place(column: str) -> int:
        found = [k for k, other in enumerate(names) if other == column]
        found = found or [k for k, other in enumerate(names) if column_key(other) == column_key(column)]
        found = found or [k for k in range(len(names)) if str(k + 1) == column]
        if len(found) != 1:
            raise InputError(
                f"{name} has {'several columns' if found else 'no column'} named {shown(column)}. "
                f"Choose from {shown(names, 300)}, by name or by place from 1."
            )
        return found[0]

    first = [] if header.line or wanted or weights or len(header.numeric) < 2 else [r[0] for r in header.rows]
    if len(first) >= _LEAST_COUNTED and first[0] == "0" and numbers_rows(first):
        raise InputError(
            f"{name}: it is ambiguous whether column 1 holds samples, or the row numbers that pandas "
            "writes. Choose the columns by their places, from 1."
        )
    joined = [name for name in names if [part.strip() for part in name.split(",")] == wanted]
    wanted = joined[:1] or wanted  # the command parts a name at its commas
    last = [] if weights is None else [place(weights)]
    # pandas writes its index without a name, and reads that back as "Unnamed: 0".
    named = [
        k for k in header.numeric if names[k] and not names[k].startswith("Unnamed: 0") and k not in last
    ]
    undated = [k for k in named if column_key(names[k]) not in _DATES]
    chosen = [place(column) for column in wanted] or undated or named
    if not chosen:
        raise InputError(f"{name} has no column of numbers: it starts {shown(header.names, 300)}.")
    return chosen + last


def _check_size(values: int, name: str) -> None:
    if values > MAX_READ_SAMPLES:
        raise InputError(
            f"{name} is past the limit of {MAX_READ_SAMPLES:,} values. Give fewer rows, or bins with weights."
        )


class _SampleRows(Layout[Reals]):
    def __init__(self, header: Header, chosen: list[int], names: list[str], weighted: bool) -> None:
        self.needed, self._lone, self._weighted = max(chosen) + 1, len(names) == 1, weighted
        self._readers = [
            (k, Numbers(f"value of {names[k]}", header.separator, signed=True, missing=True, percent=True))
            for k in chosen
        ]

    def holds(self, cells: list[str]) -> bool:
        return self._lone or super().holds(cells)

    def convert(self, block: Block) -> Reals:
        values, labels = np.column_stack([read(block([k])) for k, read in self._readers]), block([0])
        footer = np.arange(len(labels))[-_FOOTER:]
        for row, label in zip(footer, labels.take(footer).texts, strict=True):
            if column_key(label) in _TOTALS:
                raise RowError(row, f"the row {shown(label)} sums up the others. Remove it.")
        refuse(
            (values[:, -1] < 0) & self._weighted,
            lambda row: f"the weight {values[row, -1]:g} is negative. Give zero or more.",
        )
        return values
