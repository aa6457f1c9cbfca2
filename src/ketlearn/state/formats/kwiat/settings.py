"""The assignments of data, conf and eval files."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike
from ketlearn.io.cells import shown
from ketlearn.io.numbers import parse_complex
from ketlearn.io.tables import column_key
from ketlearn.io.text import Text, open_text
from ketlearn.state.formats.kwiat.effects import (
    checked_crosstalk,
)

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


@dataclass
class Conf:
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
            return checked_crosstalk(matrix, dimension) if matrix.size > 1 else None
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
