"""Wave-plate angles, as in `hwp1,qwp1,hwp2,qwp2,coincidences`, rewritten as the projectors that they set.

A plate of retardance δ, whose fast axis is turned by θ from H towards D, has the Jones matrix

    J = R(θ) diag(1, exp(iδ)) R(−θ),    R(θ) = [[cos θ, −sin θ], [sin θ, cos θ]].

Light that meets the plates J₁ and then J₂, and then a polariser that passes |p⟩, is projected on J₁† J₂† |p⟩.
"""

import re
from collections import defaultdict
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, refuse, shown
from ketlearn.io.numbers import Numbers
from ketlearn.io.tables import Block, column_key
from ketlearn.state.formats.rewrites import SITE, site_order
from ketlearn.state.formats.schema import Schema
from ketlearn.state.labels import KETS, polarisations

_COLUMN = re.compile(
    rf"(?P<before>{SITE})?(?:angle|theta)?(?:(?P<hwp>hwp|halfwave(?:plate)?|half|lambda2|λ2)|qwp|quarterwave"
    rf"(?:plate)?|quarter|lambda4|λ4)(?:angle)?(?P<after>{SITE})??(?:angle)?(?:in)?(?P<unit>deg|rad)?(?:rees|ians)?"
)
_RETARDANCE = {"hwp": np.pi, "qwp": np.pi / 2}
_LETTERS = KETS.reshape(6, 2)
_SAME = 1e-7  # infidelity between a ket and a letter's: that of angles in radians to four decimals


class Analyser(NamedTuple):
    """What the light meets in each arm, and how the angles are counted."""

    plates: tuple[str, ...] = ("qwp", "hwp")
    port: str = "H"
    slow: bool = False
    clockwise: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a convention such as "hwp,qwp,V,slow"."""
        words = re.findall(r"\w+", str(text).lower())
        plates = tuple(word for word in words if word in _RETARDANCE) or ("qwp", "hwp")
        known = {*_RETARDANCE, "h", "v", "slow", "clockwise"}
        if sorted(plates) != ["hwp", "qwp"] or not known.issuperset(words) or {"h", "v"} <= set(words):
            raise InputError(
                f"plates is {shown(text)}. List what the light meets, as in qwp,hwp,H or hwp,qwp,V. Add slow "
                "if the angles are of the slow axes, and clockwise if they turn from H towards A."
            )
        return cls(plates, "V" if "v" in words else "H", "slow" in words, "clockwise" in words)

    def __str__(self) -> str:
        first, second = (plate.upper() for plate in self.plates)
        return (
            f"The light is taken to meet the {first}, the {second}, and a polariser that passes {self.port}. "
            f"Angles are of the {'slow' if self.slow else 'fast'} axes, from H towards "
            f"{'A' if self.clockwise else 'D'}. For another convention, give --plates"
        )

    def kets(self, angles: dict[str, Reals]) -> Complexes:
        """Return the ket [row, amplitude] of one arm, from the angles of its plates in radians."""
        ket = np.array([[self.port == "H", self.port == "V"]], complex)
        for plate in filter(angles.__contains__, reversed(self.plates)):
            angle = angles[plate] * (-1 if self.clockwise else 1) + self.slow * np.pi / 2
            slow = np.column_stack([-np.sin(angle), np.cos(angle)])
            ket = ket + (np.exp(-1j * _RETARDANCE[plate]) - 1) * slow * (slow * ket).sum(
                axis=1, keepdims=True
            )
        return ket


def plates(schema: Schema, block: Block | None, notes: dict[str, None]) -> Schema:
    """Add the column `setting` if the angles of the first rows all give letters, and otherwise `ket`."""
    arms: dict[str, dict[str, int]] = defaultdict(dict)
    units: dict[int, str | None] = {}
    for place, name in schema.free.items():
        if match := _COLUMN.fullmatch(column_key(name.replace("°", "deg"))):
            arm = arms[match["before"] or match["after"] or ""]
            arm["hwp" if match["hwp"] else "qwp"], units[place] = place, match["unit"]
    if not arms or any(column.rank < 3 for column in schema.columns.all("label")):
        return schema
    if len(units) > sum(map(len, arms.values())):
        raise InputError("two columns name the same wave plate. Name them hwp1, qwp1, hwp2, qwp2.")
    if block is None:
        return schema.adding(["setting"], lambda _: ([], None), units)
    numbers = {place: Numbers("angle", schema.separator, signed=True) for place in units}

    in_order = [arms[site] for site in sorted(arms, key=site_order)]

    def kets(block: Block, analyser: Analyser) -> Complexes:
        radians = {k: numbers[k](block([k])) * (1 if units[k] == "rad" else np.pi / 180) for k in units}
        each = [analyser.kets({plate: radians[k] for plate, k in arm.items()}) for arm in in_order]
        return np.stack(each, axis=1)

    bare = [np.abs(numbers[place](block([place]))).max() for place in units if not units[place]]
    if 0.1 < max(bare, default=0) < 2 * np.pi:
        raise InputError("the angles are so small that they may be radians. End each name in (rad) or (deg).")
    given = schema.reading.plates
    choices = [Analyser.parse(given)] if given else [Analyser(), Analyser(("hwp", "qwp"))]
    # A lab's angles are chosen for its own order of plates, and in the other may leave an axis unmeasured.
    analyser = max(choices, key=lambda analyser: _directions(kets(block, analyser)))
    notes[str(analyser)] = None
    alphabet = np.array(list(polarisations(schema.reading.circular)))

    def as_letters(block: Block) -> tuple[list[Cells], None]:
        overlaps = _overlaps(kets(block, analyser))
        refuse(
            overlaps.max(axis=2).min(axis=1) < 1 - _SAME,
            lambda _: (
                "these angles give none of H, V, D, A, R, L, unlike those before. Put such a row first."
            ),
        )
        return [Cells(list(map("".join, alphabet[overlaps.argmax(axis=2)].tolist())))], None

    def as_kets(block: Block) -> tuple[list[Cells], None]:
        return [Cells([" ".join(map(str, reduce(np.kron, row))) for row in kets(block, analyser)])], None

    lettered = _overlaps(kets(block, analyser)).max(axis=2).min() >= 1 - _SAME
    return schema.adding(["setting" if lettered else "ket"], as_letters if lettered else as_kets, units)


def _overlaps(kets: Complexes) -> Reals:
    return np.asarray(np.abs(kets @ _LETTERS.conj().T) ** 2)


def _directions(kets: Complexes) -> int:
    """Return the number of independent projectors in the poorest arm, which is 4 for a whole tomography."""
    return int(np.linalg.matrix_rank(_overlaps(kets).swapaxes(0, 1), tol=1e-3).min())
