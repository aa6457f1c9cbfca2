"""The matrix tomo_input, in a script or as a bare table.

A row is a time, the singles, the coincidences, and for each photon the ket of port 0. There is one detector
for each photon, or one at each of its two ports.
"""

import re
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_QUBITS
from ketlearn.io.atomic import PathLike
from ketlearn.io.cells import RowError, refuse
from ketlearn.io.numbers import parse_complex
from ketlearn.io.tables import Block, Layout, by_rows
from ketlearn.io.text import Text
from ketlearn.state.formats.apparatus import accidental_counts
from ketlearn.state.formats.groups import Part
from ketlearn.state.formats.kwiat.effects import (
    NANOSECOND,
    corrections,
    effects_of,
    exposure_of,
    rows_of,
)
from ketlearn.state.formats.kwiat.settings import Conf
from ketlearn.state.formats.table import EXPECTED
from ketlearn.state.labels import to_digits
from ketlearn.state.records import Records

# The number of columns gives the qubits and the detectors of each.
_SHAPES = {3 * n + 2: (n, 1) for n in range(1, MAX_QUBITS + 1)} | {
    2**n + 4 * n + 1: (n, 2) for n in range(1, MAX_QUBITS + 1)
}


def is_script(first_line: str) -> bool:
    """Say whether a line opens a data, conf or eval file."""
    return bool(re.match(r"(?i)(tomo_input|intensity)\s*=|conf\s*[\[.]|import numpy", first_line))


class Apparatus:
    """Turns rows of one width into effects, exposures and accidentals."""

    def __init__(self, width: int, settings: Conf) -> None:
        self._qubits, self._detectors = _SHAPES[width]
        for key, found in (("nqubits", self._qubits), ("ndetectors", self._detectors)):
            if (stated := settings.amounts(key, 1, default=found)[0]) != found:
                raise settings.error(
                    key,
                    f"{key} is {stated:g}, but rows of {width} entries mean {found}. Correct the conf.",
                )
        outcomes = self._detectors**self._qubits
        self._efficiency = settings.amounts("efficiency", outcomes, default=1) if outcomes > 1 else np.ones(1)
        self._crosstalk = settings.crosstalk(2**self._qubits)
        self._window = np.zeros(outcomes)
        self._corrects = self._qubits > 1 and settings.wants_accidentals()
        if self._corrects:
            self._window = settings.amounts("window", outcomes, default=0, one_for_all=True) * NANOSECOND
        self._notes = tuple(settings.notes)

    def rows(self, table: Complexes, intensity: Reals | None = None) -> Records:
        """Return a row for each coincidence of each row of the table."""
        qubits, outcomes = self._qubits, len(self._window)
        amounts, kets = table[:, : -2 * qubits], table[:, -2 * qubits :].reshape(-1, qubits, 2)
        refuse(
            (amounts != abs(amounts)).any(axis=1),
            lambda _: "a time or a count is negative or complex. Give zero or more.",
        )
        seconds, singles, counts = np.split(amounts.real, [1, 1 + self._detectors * qubits], axis=1)
        ports = to_digits(np.arange(outcomes), 2, qubits)
        accidentals = None
        if self._window.any():
            # The tool's order of singles: A0, B0, A1, B1 for the last two photons, then a pair each.
            first = np.array([*range(2 * qubits - 2, 2, -2), 0, 1])
            columns = first + ports * np.where(first < 2, 2, 1) if outcomes > 1 else np.arange(qubits)[None]
            accidentals = accidental_counts(
                singles[:, columns].prod(axis=2), self._window, seconds, qubits
            ).ravel()
        exposure, notes = exposure_of(seconds[:, 0], intensity)
        notes += corrections(
            efficiency=bool(np.ptp(self._efficiency)),
            crosstalk=self._crosstalk is not None,
            idle_singles=self._corrects and accidentals is None and bool(singles.any()),
        )
        effects = effects_of(kets, np.arange(outcomes)[None].repeat(len(kets), axis=0), self._crosstalk)
        return rows_of(
            effects, counts, exposure[:, None] * self._efficiency, accidentals, self._notes + notes
        )


def read_script(text: Text, conf: PathLike | None) -> Records:
    """Return the rows of a data file, or of an eval file, which holds its settings as well."""
    settings = Conf()
    settings.read(text)
    if "tomoinput" not in settings.values:
        raise InputError(f"{text.name} has no tomo_input. Give the data file, with this one as its conf.")
    settings.read_conf(text, conf)
    table, lines = settings.matrix("tomoinput")
    if table.shape[1] not in _SHAPES:
        raise settings.error(
            "tomoinput",
            f"the rows have {table.shape[1]} entries. For n qubits, up to the limit of {MAX_QUBITS}, give "
            "3n + 2 with one detector a photon, or 2^n + 4n + 1 with two.",
        )
    try:
        return Apparatus(table.shape[1], settings).rows(
            table, settings.amounts("intensity", len(table), default=1)
        )
    except RowError as error:
        raise text.error(lines[error.row], f"in row {error.row + 1}, {error}") from None


class MatrixLayout(Layout[Part]):
    """The rows of tomo_input as a table without a header."""

    headed = False

    def __init__(self, width: int, text: Text, conf: PathLike | None) -> None:
        settings = Conf()
        settings.read_conf(text, conf)
        settings.notes.insert(0, "The columns are taken as Kwiat's: time, singles, coincidences, kets")
        self.needed, self._apparatus = width, Apparatus(width, settings)

    @classmethod
    def find(cls, cells: list[str], text: Text, conf: PathLike | None) -> "MatrixLayout | None":
        """Return the layout of a first row of numbers, if it has one of the tool's widths."""
        width = max((column + 1 for column, cell in enumerate(cells) if cell.strip()), default=0)
        if width not in _SHAPES or not _is_number(cells[0]) or 2 * sum(map(_is_number, cells)) <= width:
            return None
        with suppress(InputError):  # a damaged cell is named later
            if not _has_kets(np.array([list(map(parse_complex, cells[:width]))]))[0]:
                return None
        return cls(width, text, conf)

    def holds(self, cells: list[str]) -> bool:
        return _is_number(cells[0])

    def convert(self, block: Block) -> Part:
        table = by_rows(lambda cells: cells.map(parse_complex, complex), block, range(self.needed))
        refuse(
            ~_has_kets(table),
            lambda _: (
                "a table without a header is read as Kwiat's, but this row does not end in normalised "
                f"kets. {EXPECTED}"
            ),
        )
        return Part(self._apparatus.rows(table))


def _has_kets(table: Complexes) -> NDArray[np.bool_]:
    """Say which rows end in normalised kets, or in ones like (1, 1) or (0.5, 0.5): the format's mark."""
    qubits = _SHAPES[table.shape[1]][0]
    squares = (abs(table[:, -2 * qubits :].reshape(len(table), -1, 2)) ** 2).sum(axis=2)
    return np.asarray(abs(squares[..., None] / [0.5, 1, 2] - 1).min(axis=2).max(axis=1) <= 0.03)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"\s*\(?[-+]?[.,]?\d[\d.,eij+\- ]*\)?\s*", text, re.IGNORECASE))
