"""The files of the Kwiat group's Quantum-Tomography. Its text files are Python, but are never executed.

A row of its data is a time, the singles, the coincidences, and for each photon the ket of port 0. There is
one detector for each photon, or one at each of its two ports.
"""

import re
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes, Integers, Reals, as_reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_OUTCOMES, MAX_QUBITS, check_qubits
from ketlearn.io.atomic import PathLike
from ketlearn.io.cells import RowError, refuse, shown
from ketlearn.io.matrices import from_json
from ketlearn.io.numbers import parse_complex
from ketlearn.io.tables import Block, Layout, column_key
from ketlearn.io.text import Text, open_text
from ketlearn.state.formats.table import EXPECTED, accidental_counts
from ketlearn.state.labels import KETS, from_digits, to_digits
from ketlearn.state.rows import Rows

# The number of columns gives the qubits and the detectors of each.
_SHAPES = {3 * n + 2: (n, 1) for n in range(1, MAX_QUBITS + 1)} | {
    2**n + 4 * n + 1: (n, 2) for n in range(1, MAX_QUBITS + 1)
}
_ASSIGNMENT = re.compile(
    r"""(?:^|(?<=;))[ \t]*(?:conf[ \t]*(?:\[[ \t]*['"](\w+)['"][ \t]*\]|\.(\w+))|(\w+))[ \t]*=""",
    re.MULTILINE | re.IGNORECASE,
)
_SETTINGS = re.compile(
    "tomoinput|intensity|nqubits|ndetectors|crosstalk|efficiency|window|doaccidentalcorrection"
    # The rest steer the tool's own fitter.
    "|bellstate|getbellsettings|dodriftcorrection|doerrorestimation|usederivative|rhostart|startingmatrix"
    "|method|beta|[fgx]tol|maxfev|nmeasurementsperqubit"
)
_NANOSECOND = 1e-9


def is_script(first_line: str) -> bool:
    """Say whether a line opens a data, conf or eval file."""
    return bool(re.match(r"(?i)(tomo_input|intensity)\s*=|conf\s*[\[.]|import numpy", first_line))


def is_document(value: Any) -> bool:
    """Say whether a JSON value is a data file."""
    return (
        isinstance(value, dict) and "data" in value and ("n_qubits" in value or "measurement_states" in value)
    )


@dataclass
class Settings:
    """The assignments of data and conf files: the text of each value, and its file and line."""

    values: dict[str, tuple[str, Text, int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def read(self, text: Text) -> None:
        """Add the assignments of a file."""
        source = re.sub(r"(?m)(?:[#%]|^import ).*", "", text.read())
        matches, line, at = list(_ASSIGNMENT.finditer(source)), 1, 0
        if source[: matches[0].start() if matches else None].strip():
            raise InputError(f"{text.name} is not a Kwiat file. Write lines like conf['NQubits'] = 2.")
        for match, after in zip(matches, [*matches[1:], None], strict=False):
            line, at = line + source.count("\n", at, match.start()), match.start()
            name = match[1] or match[2] or match[3]
            key = {"ctalk": "crosstalk", "intensities": "intensity"}.get(column_key(name), column_key(name))
            if not _SETTINGS.fullmatch(key):
                raise text.error(line, f"{name!r} is not a setting of Kwiat's format. Correct or remove it.")
            if key == "tomoinput" and key in self.values:
                raise text.error(line, "tomo_input is given twice. Join the two lists, or keep one.")
            self.values[key] = source[match.end() : after and after.start()].rstrip("; \t\n"), text, line

    def read_conf(self, data: Text, conf: PathLike | None) -> None:
        """Add the conf file that was named, or else the one beside data that has no settings of its own."""
        if conf is None and "nqubits" not in self.values and data.path:
            conf = _beside(data.path)
        if conf is not None:
            with open_text(conf) as text:
                self.read(text)
            self.notes.append(f"Settings are from {Path(conf).name}")
        elif "nqubits" not in self.values:
            self.notes.append("No conf file was found, so the detectors are taken as ideal")

    def error(self, key: str, problem: object) -> InputError:
        """Return the error for a fault in a setting."""
        _, text, line = self.values[key]
        return text.error(line, problem)

    def matrix(self, key: str) -> tuple[Complexes, list[int]]:
        """Return a number or nested lists as a matrix, and the line of each row."""
        value, text, line = self.values[key]
        value = re.sub(
            r"(?:np|numpy)\.(?:array|complex128|float64)|,[ \t]*dtype[ \t]*=[ \t]*[\w.]+", "", value
        )
        value = value if "[" in value else f"[{value}]"
        outside = re.sub(r"\[[^\[\]]*\]", "", value)
        if outside.strip("[](),; \t\n") or outside.count("[") != outside.count("]"):
            raise self.error(
                key, f"{shown(value.strip())} is not a whole list of numbers. Check its brackets."
            )
        rows: list[list[complex]] = []
        lines: list[int] = []
        at = 0
        for match in re.finditer(r"\[([^\[\]]*)\]", value):
            line, at = line + value.count("\n", at, match.start()), match.start()
            for row in filter(str.strip, match[1].split(";")):
                try:
                    rows.append(
                        [parse_complex(c) for c in row.strip(", \t\n").split("," if "," in row else None)]
                    )
                    if len(rows[-1]) != len(rows[0]):
                        raise InputError(f"it has {len(rows[-1])} entries, but the first has {len(rows[0])}.")
                except InputError as error:
                    raise text.error(line, f"in row {len(lines) + 1}, {error}") from None
                lines.append(line)
        return np.array(rows or [[]], complex), lines

    def amounts(self, key: str, size: int, *, default: float, one_for_all: bool = False) -> Reals:
        """Return `size` numbers. The tool writes 0, -1 or an empty list for a setting that is not in use."""
        if key not in self.values or self.values[key][0].strip() == "None":
            return np.full(size, default)
        values = self.matrix(key)[0].ravel()
        if (values == default).all() or (len(values) == 1 and values[0] in (0, -1)):
            return np.full(size, default)
        if (len(values) != size and not (one_for_all and len(values) == 1)) or (values != abs(values)).any():
            raise self.error(
                key, f"{key} needs {size} numbers of zero or more, but is {shown(values.real.tolist())}."
            )
        return np.resize(values.real, size)

    def crosstalk(self, dimension: int) -> Reals | None:
        """Return the crosstalk matrix, unless there is no crosstalk."""
        if "crosstalk" not in self.values:
            return None
        matrix = self.matrix("crosstalk")[0]
        try:
            return _checked_crosstalk(matrix, dimension) if matrix.size > 1 else None
        except InputError as error:
            raise self.error("crosstalk", error) from None

    def wants_accidentals(self) -> bool:
        """Say whether a window, if there is one, is to be used."""
        if "doaccidentalcorrection" not in self.values:
            return True
        word = column_key(self.values["doaccidentalcorrection"][0])
        if word not in ("yes", "y", "true", "t", "1", "no", "n", "false", "f", "0"):
            raise self.error("doaccidentalcorrection", f"{word!r} is neither yes nor no.")
        return word[0] in "yt1"


def _beside(data: Path) -> Path | None:
    stem = data.name.lower().split(".")[0]
    stems = ["conf".join(stem.rsplit("data", 1)), f"{stem}_conf", f"{stem}conf", "conf"]
    files = {
        file.name.lower(): file for file in data.parent.glob("*[cC][oO][nN][fF]*") if file.name != data.name
    }
    return next((files[s + end] for s in stems for end in (".txt", ".toml") if s + end in files), None)


def _checked_crosstalk(matrix: Complexes, dimension: int) -> Reals | None:
    if np.array_equal(matrix, np.eye(len(matrix))):
        return None
    if (
        matrix.shape != (dimension, dimension)
        or (matrix != abs(matrix)).any()
        or not matrix.sum(axis=1).all()
    ):
        raise InputError(
            f"the crosstalk must be a {dimension}x{dimension} matrix of numbers of zero or more."
        )
    return np.asarray(matrix.real / matrix.real.sum(axis=1, keepdims=True))


class Apparatus:
    """Turns rows of one width into effects, exposures and accidentals."""

    def __init__(self, width: int, settings: Settings) -> None:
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
        if self._qubits > 1 and settings.wants_accidentals():
            self._window = settings.amounts("window", outcomes, default=0, one_for_all=True) * _NANOSECOND
        self._notes = tuple(settings.notes)

    def rows(self, table: Complexes, intensity: Reals | None = None) -> Rows:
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
        exposure = _exposure(seconds[:, 0], intensity)[:, None] * self._efficiency
        effects = _effects(kets, np.arange(outcomes)[None].repeat(len(kets), axis=0), self._crosstalk)
        return _rows(effects, counts, exposure, accidentals, self._notes)


def _exposure(seconds: Reals, intensity: Reals | None) -> Reals:
    seconds = seconds if seconds.any() or intensity is None else np.ones(len(seconds))
    if intensity is None:
        return seconds
    # The tool itself does not weigh by time, so its users put unequal times into the intensity as well.
    twice = np.ptp(seconds) > 0 and np.allclose(
        intensity * seconds[0], seconds * intensity[0], rtol=1e-3, atol=0
    )
    return seconds if twice else seconds * intensity


def _effects(kets: Complexes, outcomes: Integers, crosstalk: Reals | None) -> Complexes:
    """Return the effect of each of outcomes[row], given kets[row, photon] for port 0."""
    rows, qubits, _ = kets.shape
    size = outcomes.size * 2**qubits if crosstalk is None else (outcomes.size + rows) * 4**qubits
    if size > MAX_OUTCOMES:
        raise RowError(0, f"the effects would hold {size:,} numbers, past the limit of {MAX_OUTCOMES:,}.")
    norms = np.linalg.norm(kets, axis=2, keepdims=True)
    refuse(
        ~((norms > 0) & (norms < np.inf)).all(axis=(1, 2)),
        lambda _: "a photon's ket is zero. Give its state.",
    )
    ports = np.stack([kets, kets[..., ::-1].conj() * [1, -1]], axis=2) / norms[..., None]
    wanted = outcomes if crosstalk is None else np.arange(2**qubits)[None]
    bits = to_digits(wanted, 2, qubits)
    factors = [ports[np.arange(rows)[:, None], photon, bits[..., photon]] for photon in range(qubits)]
    products = reduce(lambda a, b: (a[..., None] * b[..., None, :]).reshape(*a.shape[:2], -1), factors)
    if crosstalk is None:
        return np.asarray(products.reshape(outcomes.size, -1))
    weighted = products.mT[:, None] * crosstalk[outcomes][:, :, None]
    return np.asarray((weighted @ products.conj()[:, None]).reshape(outcomes.size, 2**qubits, -1))


def _rows(
    effects: Complexes, counts: Reals, exposure: Reals, accidentals: Reals | None, notes: tuple[str, ...]
) -> Rows:
    refuse(
        ((exposure == 0) & (counts > 0)).any(axis=1),
        lambda _: "there are counts with no time, intensity or efficiency. Give one above zero.",
    )
    if accidentals is not None:
        notes = (*notes, "Accidentals are computed from the singles and the window")
    return Rows(
        qubits=effects.shape[1].bit_length() - 1,
        effects=effects,
        count=counts.ravel(),
        exposure=exposure.ravel(),
        accidentals=accidentals,
        notes=notes,
    )


def read_script(text: Text, conf: PathLike | None) -> Rows:
    """Return the rows of a data file, or of an eval file, which holds its settings as well."""
    settings = Settings()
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


class Table(Layout[Rows]):
    """The rows of tomo_input as a table without a header."""

    headed = False

    def __init__(self, width: int, text: Text, conf: PathLike | None) -> None:
        settings = Settings()
        settings.read_conf(text, conf)
        settings.notes.insert(0, "The columns are taken as Kwiat's: time, singles, coincidences, kets")
        self.needed, self._apparatus = width, Apparatus(width, settings)
        self._qubits = _SHAPES[width][0]

    @classmethod
    def find(cls, cells: list[str], text: Text, conf: PathLike | None) -> "Table | None":
        """Return the layout of a first row of numbers, if it has one of the tool's widths."""
        width = max((column + 1 for column, cell in enumerate(cells) if cell.strip()), default=0)
        if width not in _SHAPES or not _is_number(cells[0]) or 2 * sum(map(_is_number, cells)) <= width:
            return None
        return cls(width, text, conf)

    def holds(self, cells: list[str]) -> bool:
        return _is_number(cells[0])

    def convert(self, block: Block) -> Rows:
        try:
            table = block(range(self.needed)).map(parse_complex, complex).reshape(-1, self.needed)
        except RowError as error:
            raise RowError(error.row // self.needed, error) from None
        # Only its kets show that a bare table of numbers is the tool's: (1, 1), (0.5, 0.5) or normalised.
        squares = (abs(table[:, -2 * self._qubits :].reshape(len(table), -1, 2)) ** 2).sum(axis=2)
        refuse(
            abs(squares[..., None] / [0.5, 1, 2] - 1).min(axis=2).max(axis=1) > 0.03,
            lambda _: (
                "a table without a header is read as Kwiat's, but this row does not end in normalised "
                f"kets. {EXPECTED}"
            ),
        )
        return self._apparatus.rows(table)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"\s*\(?[-+]?[.,]?\d[\d.,eij+\- ]*\)?\s*", text, re.IGNORECASE))


def read_document(document: dict[str, Any], text: Text, conf: PathLike | None) -> Rows:
    """Return the rows of the tool's JSON form, which has one coincidence to an entry."""
    settings = Settings()
    settings.read_conf(text, conf)
    with_accidentals = settings.wants_accidentals()
    try:
        return _document_rows(document, with_accidentals)
    except RowError as error:
        raise InputError(f"{text.name}, entry {error.row + 1} of data: {error}") from None
    except InputError as error:
        raise InputError(f"{text.name}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{text.name} is not a whole data file of Kwiat's format ({type(error).__name__}: {error}). Give "
            "each entry of data a basis of measurement_states, its counts, and valid detectors_used."
        ) from None


def _document_rows(document: dict[str, Any], with_accidentals: bool) -> Rows:
    data = document["data"]
    named = dict(zip("DARLHV", KETS.reshape(6, 2), strict=True))
    named |= {name: from_json(ket, name) for name, ket in document.get("measurement_states", {}).items()}
    qubits = check_qubits(document.get("n_qubits", len(data[0]["basis"])))
    refuse(
        np.array([len(entry["basis"]) != qubits for entry in data]),
        lambda row: f"the basis {shown(data[row]['basis'])} needs one state for each of {qubits} qubits.",
    )
    kets = np.array([[named[name] for name in entry["basis"]] for entry in data]).reshape(
        len(data), qubits, 2
    )

    def column(values: list[Any], what: str) -> Reals:
        array = as_reals(values, f"The {what}").reshape(len(data), -1)
        refuse(array.min(axis=1) < 0, lambda _: f"the {what} cannot be negative. Give zero or more.")
        return array

    def of_detectors(key: str) -> Reals:
        matrix = as_reals(document[key], key)
        if matrix.size == 1 or not np.ptp(matrix):
            return column([matrix.flat[0]] * len(data), key)
        return column([matrix[tuple(entry["detectors_used"])] for entry in data], key)

    counts = column([entry["counts"][-1] for entry in data], "counts")
    seconds = column([entry.get("integration_time", 1) for entry in data], "integration_time")
    intensity = column([entry.get("relative_intensity", 1) for entry in data], "relative_intensity")
    exposure = _exposure(seconds[:, 0], intensity[:, 0])[:, None]
    two_ports = document.get("n_detectors_per_qubit", 1) > 1
    if two_ports and document.get("relative_efficiency") is not None:
        exposure = exposure * of_detectors("relative_efficiency")
    accidentals = None
    windowed = with_accidentals and qubits > 1 and np.any(document.get("coincidence_window"))
    if windowed and all(len(entry["counts"]) > qubits for entry in data):
        singles = column([entry["counts"][:qubits] for entry in data], "singles").prod(axis=1, keepdims=True)
        window = of_detectors("coincidence_window") * _NANOSECOND
        accidentals = accidental_counts(singles, window, seconds, qubits).ravel()
    crosstalk, outcomes = None, np.zeros((len(data), 1), np.int64)
    if document.get("crosstalk") is not None:
        matrix = from_json(document["crosstalk"], "crosstalk")
        if matrix.ndim == 3 and matrix.shape != (qubits, 2, 2):
            raise InputError(f"crosstalk has shape {matrix.shape}. Give one 2x2 matrix for each qubit.")
        crosstalk = _checked_crosstalk(
            np.asarray(reduce(np.kron, list(matrix.reshape(-1, *matrix.shape[-2:])))), 2**qubits
        )
    if two_ports and crosstalk is not None:
        kets, outcomes = _by_port(kets)
    return _rows(_effects(kets, outcomes, crosstalk), counts, exposure, accidentals, ())


def _by_port(kets: Complexes) -> tuple[Complexes, Integers]:
    """Return the kets of port 0, and each entry's ports. As in the tool, a basis's first entry is port 0."""
    up, down = kets[..., 0], kets[..., 1]
    cross = 2 * up.conj() * down
    bloch = np.stack([cross.real, cross.imag, abs(up) ** 2 - abs(down) ** 2], axis=-1)
    bloch /= np.linalg.norm(bloch, axis=-1, keepdims=True).clip(1e-300)
    axes = (bloch[..., None] * bloch[..., None, :]).round(3).reshape(len(kets), -1) + 0.0
    _, first, group = np.unique(axes, axis=0, return_index=True, return_inverse=True)
    flipped = np.vecdot(bloch, bloch[first[group]]) < 0
    return kets[first[group]], from_digits(flipped, 2)[:, None]
