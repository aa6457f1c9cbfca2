"""The zip package of an xlsx workbook: what must be known of it before calamine loads a sheet."""

import io
import math
import re
import zipfile
from collections.abc import Iterator
from typing import IO

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES

_PLACE = rb'([A-Z]{1,3})(\d{1,10})"'
_TAGS = b"</f>", b"<mergeCell "
# A program that writes formulas leaves their values empty or 0, and asks Excel to calculate them on loading.
_UNCALCULATED = re.compile(rb'(<c r="\w+")[^<>]*><f\b[^<]*(?:</f>)?(?:<v ?/>|<v>0?</v>)?</c>')
_ERROR_CELL = rb'\1 t="str"><v>#UNCALCULATED!</v></c>'


def open_package(blocks: Iterator[bytes], name: str) -> tuple[io.BytesIO, bool]:
    """Return a workbook that is safe to load, and whether it has merged cells, which take time to find."""
    too_large = InputError(
        f"{name} unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} GiB. Save its table as CSV."
    )
    package = io.BytesIO()
    for block in blocks:
        if package.tell() + package.write(block) > MAX_WORKBOOK_BYTES:
            raise too_large
    zipped = zipfile.ZipFile(package)
    parts = zipped.infolist()
    if not (books := [part for part in parts if part.filename.lower().endswith("workbook.xml")]):
        raise InputError(f"{name} is a zip archive, but not an xlsx workbook. Give a table as CSV or xlsx.")
    if sum(part.file_size for part in parts) > MAX_WORKBOOK_BYTES:
        raise too_large
    sheets = [part for part in parts if "worksheets/" in part.filename]
    tags = set[bytes]().union(*(_scan_sheet(zipped.open(part), name) for part in sheets))
    if b"</f>" in tags and b'fullCalcOnLoad="1"' in zipped.read(books[0]):
        with zipfile.ZipFile(package := io.BytesIO(), "w") as marked:
            for part in parts:
                marked.writestr(part.filename, _UNCALCULATED.sub(_ERROR_CELL, zipped.read(part)))
    package.seek(0)
    return package, b"<mergeCell " in tags


def check_cells(rows: int, columns: int, name: str) -> None:
    """Refuse a sheet that is past the limit."""
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"{name} has a sheet of {rows:,} rows by {columns:,} columns, past the limit of "
            f"{MAX_SHEET_CELLS:,} cells. Clear the cells outside its table, or save the table as CSV."
        )


def _scan_sheet(part: IO[bytes], name: str) -> set[bytes]:
    """Return the `_TAGS` of a sheet. Refuse a far, stray cell: calamine takes memory for all up to it."""
    block = part.read(2**12)
    stated = re.search(rb'<dimension ref="\w+:' + _PLACE, block)
    large = stated and math.prod(_corner([stated.groups()])) > MAX_SHEET_CELLS
    rows, columns, tags = 0, 0, set[bytes]()
    while block:
        if large:  # the stated size may count cells that only have a format
            found = _corner(re.findall(rb'<c r="' + _PLACE + rb"[^>/]*>", block))
            check_cells(rows := max(rows, found[0]), columns := max(columns, found[1]), name)
        tags.update(filter(block.__contains__, _TAGS))
        more = part.read(2**20)
        block = more and block[-200:] + more
    return tags


def _corner(places: list[tuple[bytes, ...]]) -> tuple[int, int]:
    """Return the last row and the last column of some places such as (b"AB", b"7")."""
    letters = max((column.rjust(3, b"@") for column, _ in places), default=b"")
    column = sum((letter - ord("@")) * 26**power for power, letter in enumerate(letters[::-1]))
    return max((int(row) for _, row in places), default=0), column
