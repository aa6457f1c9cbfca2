"""A sheet of an xlsx workbook as tab-separated text, so that every reader of tables reads workbooks too."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any, TypeAlias

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown
from ketlearn.io.numbers import readings
from ketlearn.io.package import check_cells, open_package

_ROWS_AT_ONCE = 2000
_Corner: TypeAlias = tuple[int, int]


def sheet_text(blocks: Iterator[bytes], name: str, wanted: str | None) -> Iterator[str]:
    """Spell a sheet as tab-separated text.

    Args:
        blocks: The bytes of the workbook.
        name: What messages call it.
        wanted: The name of the sheet, or None for the only one that holds a table.

    Yields:
        A line for each row, many at a time.

    Raises:
        InputError: If the workbook is damaged or past a limit, or the sheet is not there or is ambiguous.
    """
    try:
        package, merged = open_package(blocks, name)
        book = CalamineWorkbook.from_filelike(package)
        sheet = _only_table(book, name, merged) if wanted is None else _named(book, name, wanted, merged)
    except (CalamineError, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"Cannot read {name} as a workbook: {error}. Save its table as CSV.") from None
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True) if sheet.height else iter([])
    if merged and sheet.start:
        rows = _filled_down(rows, sheet.merged_cell_ranges, sheet.start[1], sheet.width)
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        yield "".join("\t".join(map(_spelling, row)) + "\n" for row in batch)


def _named(book: CalamineWorkbook, name: str, wanted: str, merged: bool) -> CalamineSheet:
    title = next((title for title in book.sheet_names if title.casefold() == wanted.casefold()), None)
    if title is None:
        raise InputError(f"{name} names no sheet. Choose from {shown(book.sheet_names, 300)}.")
    sheet = book.get_sheet_by_name(title, load_merged_cells=merged)
    check_cells(sheet.height, sheet.width, name)
    return sheet


def _only_table(book: CalamineWorkbook, name: str, merged: bool) -> CalamineSheet:
    titles = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(titles) == 1:
        return _named(book, name, titles[0], merged)
    tables = list(islice(filter(_holds_table, (_named(book, name, title, merged) for title in titles)), 2))
    if not tables:
        raise InputError(f"{name} has no table on any sheet.")
    if len(tables) > 1:
        raise InputError(
            f"{name} has several sheets: {shown(titles, 300)}. "
            f"Choose one after its name, like '{name}#{tables[0].name}'."
        )
    return tables[0]


def _holds_table(sheet: CalamineSheet) -> bool:
    """Say whether a sheet is neither empty nor a column of remarks."""
    if sheet.width != 1:
        return sheet.width > 1
    return any(readings(str(cell)) for (cell,) in sheet.iter_rows())


def _filled_down(
    rows: Iterator[list[Any]], ranges: list[tuple[_Corner, _Corner]], left: int, width: int
) -> Iterator[list[Any]]:
    """Repeat a label that is merged over the rows of a group, as pandas writes an index of several levels."""
    tops = defaultdict(list)
    for (top, first), (bottom, last) in ranges:
        if first == last and 0 <= first - left < width - 1:  # the last column holds no labels
            tops[top].append((first - left, bottom))
    labels: dict[int, tuple[Any, int]] = {}
    for number, row in enumerate(rows):
        if any(cell != "" for cell in row):
            for column, (label, bottom) in labels.items():
                if number <= bottom:
                    row[column] = label
        labels |= {column: (row[column], bottom) for column, bottom in tops.get(number, ())}
        yield row


def _spelling(value: Any) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if type(value) not in (float, int, bool):
        text = " ".join(str(value.value if isinstance(value, CellError) else value).split())
        return '"' + text.replace('"', '""') + '"' if '"' in text else text
    if not abs(value) < 1e15:  # a workbook keeps 15 digits, so this must not pass for a whole outcome
        return f"{value:.16e}"
    text = str(int(value)) if value == int(value) else repr(value)
    return text + "0" if text[-4:-3] == "." else text  # 1.234 could be over a thousand, and 1.2340 cannot
