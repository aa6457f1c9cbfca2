"""Vectors and matrices in .npy, JSON or text files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes, as_complexes
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_QUBITS
from ketlearn.io.cells import shown
from ketlearn.io.header import CELL_ERROR, column_key, find_by_shape
from ketlearn.io.numbers import is_number, parse_complex
from ketlearn.io.tables import Block, Layout, by_rows, read_body
from ketlearn.io.text import Text, reading

_EXPECTED = "Write a row of the matrix on each line."
_PARTS = [("real", "imag"), ("re", "im"), ("real", "imaginary")]


def read_npy(path: object) -> Complexes | None:
    """Return the numbers of a .npy file, or None for any other source.

    Raises:
        InputError: If it is damaged, holds a pickle, or is past the limit of `MAX_QUBITS` qubits.
    """
    if not isinstance(path, str | os.PathLike):
        return None
    file = Path(path).expanduser()
    with reading(str(path)):
        if not file.is_file():
            return None
        with file.open("rb") as stream:
            if stream.read(6) != b"\x93NUMPY":
                return None
        # Mapping the file checks its header against its size before any memory is taken.
        mapped = np.load(file, mmap_mode="r", allow_pickle=False)
        if mapped.size > 2 * 4**MAX_QUBITS:
            raise InputError(f"{path} has shape {mapped.shape}, past the limit of {MAX_QUBITS} qubits.")
        return as_complexes(np.array(mapped), f"The entries of {path}")


def from_json(value: Any, name: str) -> Complexes:
    """Return nested lists of numbers or of texts like "0.5+0.1j", or `{"real": ..., "imag": ...}`."""
    what = f"The entries of {name}"
    if isinstance(value, dict):
        parts = {key.lower(): part for key, part in value.items()}
        for real, imaginary in _PARTS:
            if real in parts and imaginary in parts:
                first, second = as_complexes(parts[real], what), as_complexes(parts[imaginary], what)
                if first.shape != second.shape:
                    raise InputError(f"{name}: {real} and {imaginary} differ in shape. Give both in full.")
                return first + 1j * second
        raise InputError(f'{name} has the keys {shown(list(value))}. Give a list, or "real" and "imag".')
    if isinstance(value, list) and not all(isinstance(item, int | float) for item in value):
        return as_complexes([from_json(item, name) for item in value], what)
    try:
        return as_complexes(parse_complex(value) if isinstance(value, str) else value, what)
    except InputError as error:
        raise InputError(f"{name}: {error}" if isinstance(value, str) else error) from None


def from_text(text: Text, source: str) -> Complexes:
    """Return the matrix of a text with a row to a line, or with each row in brackets.

    Titles, and labels of rows and columns in their sorted order, are left out. Two columns named real and
    imag make one.

    Args:
        text: The source, for messages.
        source: All of its text.

    Returns:
        An array [row, column].

    Raises:
        InputError: If an entry is no number, the rows differ in length, or the labels are out of order.
    """
    if text.frame and all(map(is_number, text.frame.names)):
        source = source.partition("\n")[2]  # names such as 0 and 1 are no row
    text = Text(text.name, text.path, iter([_plain(source, text.name)]))
    header = find_by_shape(text, _EXPECTED, _is_labels, counted_row=True)
    if not header.numeric:
        raise InputError(f"{text.name} holds no numbers. {_EXPECTED}")
    width = max(k + 1 for row in header.rows or [header.names] for k, cell in enumerate(row) if cell)
    labelled = width > 1 and (0 not in header.numeric or bool(header.line and not header.names[0]))
    keys = list(map(column_key, header.names))
    parts = next(([keys.index(name) for name in pair] for pair in _PARTS if set(pair) <= set(keys)), None)
    blocks = list(read_body(text, header, _Entries(parts or range(labelled, width))))
    if not blocks:
        raise InputError(f"{text.name} has a header but no rows. {_EXPECTED}")
    across = header.names[1:width] if header.line and width > 3 and not parts else []
    for labels in ([label.strip() for firsts, _ in blocks for label in firsts], across) if labelled else ():
        if labels != sorted(labels, key=lambda label: (len(label), label)):
            raise InputError(f"{text.name} has the labels {shown(labels)}. Put them in the order 00, 01, ...")
    array = np.concatenate([entries for _, entries in blocks])
    return np.asarray(array @ [[1], [1j]]) if parts else array


def _is_labels(cells: list[str]) -> bool:
    """Say whether a line labels the columns of a matrix, above a column that labels its rows."""
    return not cells[0] and "." not in "".join(cells)


class _Entries(Layout[tuple[Sequence[str], Complexes]]):
    def __init__(self, columns: Sequence[int]) -> None:
        self._columns, self.needed = columns, max(columns) + 1

    def convert(self, block: Block) -> tuple[Sequence[str], Complexes]:
        return block([0]).texts, by_rows(lambda cells: cells.map(_entry, complex), block, self._columns)


def _entry(cell: str) -> complex:
    if re.fullmatch(r"\s*\([\d.,]+\)\s*", cell):
        raise InputError(f"the entry {shown(cell)} may mean a negative one. Write its sign.")
    return parse_complex(cell)


def _plain(source: str, name: str) -> str:
    """Return a matrix as NumPy, MATLAB or Python prints it, with a row to a line and no space in an entry."""
    source = re.sub(rf"(?m)^[ \t]*(?:#(?!{CELL_ERROR})|%|//).*", "", source)
    # Outside what NumPy prints, "1 -1j" is two entries, and "1 - 1j" or "1 +1j" is one.
    source = re.sub(r"(?<=[\d.]) +(?:(\+) *|(-) +)(?=[\d.]+(?:[eE][+-]?\d+)? ?\*?[ijI])", r"\1\2", source)
    source = re.sub(r"(?<=[\d.]) (?=[ijI]\b)", "", source)
    if "[" not in source:
        return re.sub(r"\n\s*(?=\n)", lambda gap: "\n#" * gap[0].count("\n"), source)  # no empty entries
    source = re.sub(r"(\.\d*) +(?=-\d+\.\d*j)", r"\1", source)
    outside = re.sub(r"\[[^\[\]]*\]|dtype=\w+", "", source[source.index("[") :])
    if outside.strip("[](),; \t\n") or outside.count("[") != outside.count("]"):
        raise InputError(f"{name} has {shown(outside.strip())} outside its rows. Check its brackets.")
    rows = ";".join(re.findall(r"\[([^\[\]]*)\]", source)).replace("\n", " ").split(";")
    return "".join(row + "\n" for row in rows if row.strip())
