"""Images in a table: one square image a row, with or without a label, or one image as a grid."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.errors import InputError, located
from ketlearn.io.cells import refuse
from ketlearn.io.header import CELL_ERROR, Header, column_key, find_by_shape
from ketlearn.io.images.collection import Images, Pixels, check_size
from ketlearn.io.numbers import Numbers, readings
from ketlearn.io.tables import Block, Layout, by_rows, read_body
from ketlearn.io.text import Source, open_text

_LABELS = {"label", "labels", "class", "digit", "target", "category", "y"}
_ROW_NUMBERS = {"", "id", "index", "unnamed0"}
_NO_LABEL = re.compile(rf"(?i)|nan|n/a|#({CELL_ERROR})")
_FEWEST = 16  # columns: a narrower table hardly holds images
_LEAST_SIDE = 8  # of an image in a row; with fewer pixels a row, a square table is one image
_EXPECTED = "Give one square image a row, such as 784 pixels, with a label in the first or last column."


def read_image_table(source: Source, label_column: str | None) -> Images:
    """Read a table of images.

    Args:
        source: The table, in any form that `open_text` takes.
        label_column: "first" or "last", for a table whose header does not name its label.

    Returns:
        The images, with a note if the column of labels was inferred.

    Raises:
        InputError: If a row is no square image, a cell is no number, or either end may hold the labels.
    """
    with open_text(source) as text:
        header = find_by_shape(text, _EXPECTED, _is_header)
        with located(text.name):
            layout = _ImageRows(header, label_column)
        blocks, size = [], 0
        for block in read_body(text, header, layout):
            blocks.append(block)
            check_size(size := size + block[0].size, text.name)
    pixels, labels = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    width, side = len(layout.pixels), math.isqrt(len(layout.pixels))
    if width != (len(pixels) if layout.grid else side**2):
        raise InputError(f"{text.name}: {width} pixels a row do not make a square image. {_EXPECTED}")
    pixels = pixels[None] if layout.grid else pixels.reshape(-1, side, side)
    return Images.from_arrays(pixels, None if layout.label is None else labels, notes=layout.notes)


def _is_header(cells: list[str]) -> bool:
    """Say whether a line names a label, or numbers its columns as a data frame does."""
    inner = [int(cell) for cell in cells[1:-1] if cell.isdecimal() and len(cell) < 10]
    counted = len(inner) == len(cells) - 2 and (np.diff(inner) == 1).all()
    return bool(counted or not _LABELS.isdisjoint(map(column_key, cells)))


class _ImageRows(Layout[tuple[Pixels, NDArray[np.str_]]]):
    """The places of the pixels and of the label, judged by the header and the first rows."""

    def __init__(self, header: Header, end: str | None) -> None:
        keys = list(map(column_key, header.names if header.line else [""] * len(header.names)))
        columns = [k for k, key in enumerate(keys) if key or any(row[k] for row in header.rows)]
        if len(header.numeric) < _FEWEST - 1 or not header.rows:
            raise InputError(f"there are no rows of {_FEWEST} or more pixels. {_EXPECTED}")
        columns = list(range(bool(header.line) and keys[0] in _ROW_NUMBERS, columns[-1] + 1))
        self.label, self.notes = next((k for k in columns if keys[k] in _LABELS), None), tuple[str, ...]()
        if self.label is not None:  # then a column of remarks is no pixel
            columns = [k for k in columns if k == self.label or k in header.numeric]
        side = math.isqrt(len(columns))
        spare = len(columns) - side**2
        small = side < _LEAST_SIDE and len(header.rows) == len(columns)
        self.grid = not (header.line or end) and (spare > 1 or small)
        if self.label is None and not self.grid and (end or spare == 1):
            self.notes = (
                ()
                if end
                else (f"The {(end := _end_of_label(header, columns))} column is taken as the label.",)
            )
            self.label = columns[0 if end == "first" else -1]
        self.pixels, self.needed = [k for k in columns if k != self.label], columns[-1] + 1
        if len({keys[k].rstrip("0123456789") for k in self.pixels}) == 1 and all(
            re.fullmatch(r"\D*[0-9]{1,9}", header.names[k]) for k in self.pixels
        ):
            self.pixels.sort(
                key=lambda k: (len(keys[k]), keys[k])
            )  # a sorted header has pixel10 before pixel2
        self._numbers = Numbers("pixel", header.separator, signed=True)

    def convert(self, block: Block) -> tuple[Pixels, NDArray[np.str_]]:
        labels = block([self.label or 0])
        refuse(
            labels.map(lambda cell: bool(_NO_LABEL.fullmatch(cell.strip())), bool) & (self.label is not None),
            lambda _: "the label is empty, or holds an error. Fill it in, or remove the row.",
        )
        return by_rows(self._numbers, block, self.pixels).astype(np.float32), labels.map(str.strip, str)


def _end_of_label(header: Header, columns: list[int]) -> str:
    """Return the end of the rows that is a label. A corner pixel is a number, much like the one beside it."""
    gaps = []
    for corner, beside in columns[:2], columns[:-3:-1]:
        pairs = [
            [min(readings(row[k]).values(), default=math.nan) for k in (corner, beside)]
            for row in header.rows
        ]
        gaps.append(np.nansum(np.abs(np.diff(pairs))) if corner in header.numeric else math.inf)
    if max(gaps) <= 2 * min(gaps):
        raise InputError(
            "either the first or the last column may be the label. Say which with label_column "
            "(--label-column), or head it 'label'."
        )
    return "first" if gaps[0] > gaps[1] else "last"
