"""Samples from tables: CSV, xlsx and Parquet."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_READ_SAMPLES
from ketlearn.io.cells import RowError, refuse, shown, tidy
from ketlearn.io.numbers import Numbers, readings
from ketlearn.io.tables import Block, Layout, column_key, read_known_table
from ketlearn.io.text import CHUNK_BYTES, NAME_ENCODING, Source, Text, open_text
from ketlearn.loader.samples import Samples, is_missing
from ketlearn.loader.survey import COMMENT, Shape, survey

_TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average")
_DATES = ("date", "datetime", "timestamp")  # no samples, even as numbers such as Excel's serials
_FOOTER = 10  # the last rows, among which a total may be followed by other statistics


def read_samples(
    source: Source,
    columns: str | Sequence[str] | None = None,
    *,
    weights: str | None = None,
    encoding: str | None = None,
) -> Samples:
    """Read the named columns of a CSV, xlsx or Parquet file, or by default all numbers but the dates.

    `weights` names a column of weights. Without a header, the columns are named 1, 2, ... A row with a
    missing value in a column that is read is skipped, and counted. `encoding` is needed if those columns'
    names are not Unicode.
    """
    wanted = [columns] if isinstance(columns, str) else [str(name) for name in columns or ()]
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".parquet", ".pq"):
        name, (names, values) = str(source), _read_parquet(Path(source).expanduser(), wanted, weights)
    else:
        with open_text(source, encoding=encoding) as text:
            name, (names, values) = text.name, _read_text(text, wanted, weights)
    try:
        if weights is None:
            return Samples.of(values, names=names)
        return Samples.of(values[:, :-1], values[:, -1], names[:-1])
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _choose(
    name: str, names: list[str], numeric: list[int], wanted: list[str], weights: str | None
) -> list[int]:
    """Return the places of the wanted columns, and then that of the weights."""

    def place(column: str) -> int:
        found = [k for k, other in enumerate(names) if other == column]
        found = found or [k for k, other in enumerate(names) if column_key(other) == column_key(column)]
        if len(found) != 1:
            raise InputError(
                f"{name} has {'several columns' if found else 'no column'} named {shown(column)}. "
                f"Choose from {shown(names, 300)}."
            )
        return found[0]

    joined = [name for name in names if [part.strip() for part in name.split(",")] == wanted]
    wanted = joined[:1] or wanted  # the command parts a name at its commas
    last = [] if weights is None else [place(weights)]
    # pandas writes its index without a name, and reads that back as "Unnamed: 0".
    named = [k for k in numeric if names[k] and not names[k].startswith("Unnamed: 0")]
    named = [k for k in named if k not in last]
    undated = [k for k in named if column_key(names[k]) not in _DATES]
    chosen = [place(column) for column in wanted] or undated or named
    if not chosen:
        raise InputError(f"{name} has no column of numbers among {shown(names, 300)}.")
    return chosen + last


def _read_parquet(path: Path, wanted: list[str], weights: str | None) -> tuple[list[str], Reals]:
    import polars as pl

    try:
        with path.open("rb") as stream:
            schema = pl.read_parquet_schema(stream)
            names, numeric = list(schema), [k for k, kind in enumerate(schema.values()) if kind.is_numeric()]
            numeric = [k for k in numeric if not names[k].startswith("__index_level")]
            chosen = [names[k] for k in _choose(str(path), names, numeric, wanted, weights)]
            _check_size(
                pl.scan_parquet(path, glob=False).select(pl.len()).collect().item() * len(chosen), path
            )
            stream.seek(0)  # on Windows, reading the schema leaves it at the end
            frame = pl.read_parquet(stream, columns=list(dict.fromkeys(chosen)))
        if dated := [name for name in chosen if schema[name].is_temporal()]:
            raise InputError(f"{path}: the column {shown(dated[0])} holds times. Choose one of numbers.")
        return chosen, np.column_stack([frame[name].cast(pl.Float64).to_numpy() for name in chosen])
    except (OSError, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(f"Cannot read {path}: {reason}.") from None


def _read_text(text: Text, wanted: list[str], weights: str | None) -> tuple[list[str], Reals]:
    shape = survey(text, wanted)
    names = [tidy(cell) for cell in shape.header] or [str(k + 1) for k in range(shape.width)]
    if shape.indexed and not wanted and weights is None:
        raise InputError(
            f"{text.name}: it is ambiguous whether column 1 holds samples, or the row numbers that pandas "
            "writes. Choose the columns by their places, from 1."
        )
    unsure = {k: cell for k, cell in enumerate(shape.header) if text.legacy and not cell.isascii()}
    try:
        chosen = _choose(text.name, names, shape.numeric, wanted, weights)
    except InputError:
        _refuse_encoding(text, [*unsure.values()])  # which is then the likely cause
        raise
    typed = {tidy(name) for name in (*wanted, weights or "")}  # a name that matches was read rightly
    _refuse_encoding(text, [unsure[k] for k in chosen if k in unsure and names[k] not in typed])
    if not shape.separator:
        text.chunks = _without_empty_end(text.chunks)
    layout = _Columns(chosen, names, shape, weights is not None)
    blocks, size = [], 0
    for block in read_known_table(text, layout, layout.separator, shape.start):
        blocks.append(block)
        _check_size(size := size + block.size, text.name)
    if not blocks:
        raise InputError(f"{text.name} has a header but no rows.")
    return [names[k] if shape.header else f"x{k + 1}" for k in chosen], np.concatenate(blocks)


def _refuse_encoding(text: Text, names: list[str]) -> None:
    if names:
        near = "".join(letter if letter.isascii() else "?" for letter in names[0])
        raise InputError(f"{text.name}: the name of the column {shown(near)} is not Unicode. {NAME_ENCODING}")


def _check_size(values: int, name: object) -> None:
    if values > MAX_READ_SAMPLES:
        raise InputError(
            f"{name} is past the limit of {MAX_READ_SAMPLES:,} values. Give fewer rows, or bins with weights."
        )


def _without_empty_end(chunks: Iterable[str]) -> Iterator[str]:
    """In a lone column, an empty line is a missing value, unless no row follows it."""
    held = 0
    for chunk in chunks:
        rows = chunk if chunk[-2:].strip() else chunk.rstrip() + "\n"
        if rows == "\n":
            held += chunk.count("\n")
            continue
        yield from ("\n" * min(held - done, CHUNK_BYTES) for done in range(0, held, CHUNK_BYTES))
        yield rows
        held = chunk.count("\n", len(rows) - 1) - 1


class _Columns(Layout[Reals]):
    def __init__(self, chosen: list[int], names: list[str], shape: Shape, weighted: bool) -> None:
        self.separator, self.headed, self.needed = (
            shape.separator or "\t",
            bool(shape.header),
            max(chosen) + 1,
        )
        self._places, self._lone, self._header, self._weighted = (
            chosen,
            not shape.separator,
            shape.header,
            weighted,
        )
        self._readers = [
            Numbers(f"value of {names[k]}", self.separator, signed=True, missing=is_missing, percent=True)
            for k in chosen
        ]
        # A header of numbers that comes again is a row.
        self._worded = not all(readings(self._header[k]) for k in chosen if self._header)

    def holds(self, cells: list[str]) -> bool:
        return not self.skips(cells) and (self._lone or bool("".join(cells).strip()))

    def skips(self, cells: list[str]) -> bool:
        return (self._worded and cells == self._header) or (
            self._lone and bool(COMMENT.match(cells[0] if cells else ""))
        )

    def convert(self, block: Block) -> Reals:
        columns = [read(block([k])) for k, read in zip(self._places, self._readers, strict=True)]
        labels = block([0])
        for row in range(len(labels))[-_FOOTER:]:
            if column_key(label := labels[row]) in _TOTALS:
                raise RowError(row, f"the row {shown(label)} sums up the others. Remove it.")
        if self._weighted:
            refuse(
                columns[-1] < 0,
                lambda row: f"the weight {columns[-1][row]:g} is negative. Give zero or more.",
            )
        return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)
