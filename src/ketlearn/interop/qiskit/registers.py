"""The name of a classical register, which says what its circuit measured.

A register's name survives transpiling, QPY and OpenQASM, and comes back with the bits in every kind of
result. Metadata and the order of the circuits do not.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ketlearn.interop.runs import Kind, kind_of

_NAME = re.compile(r"ketlearn_(?:([01pmRL]+)_to_)?([XYZ]+|[01]+)((?:_\d+)*)")
# A name has no room for the signs of |+> and |->.
_SPELLED, _SIGNED = str.maketrans("+-", "pm"), str.maketrans("pm", "+-")


class Tag(NamedTuple):
    """What a circuit measured.

    Attributes:
        label: The basis, or the bits that a calibration prepared.
        suffix: The qubit of each letter, unless they are n-1, ..., 1, 0.
        preparation: The input of a gate, such as "0+".
    """

    label: str
    suffix: str = ""
    preparation: str = ""

    @property
    def setting(self) -> str:
        """The basis, after the input if there is one."""
        return f"{self.preparation.translate(_SPELLED)}_to_{self.label}" if self.preparation else self.label

    @property
    def name(self) -> str:
        """The register's name."""
        return f"ketlearn_{self.setting}{self.suffix}"

    @property
    def qubits(self) -> list[int]:
        """The qubit of each letter, from left to right."""
        return list(map(int, self.suffix.split("_")[1:]) if self.suffix else range(len(self.label))[::-1])

    @property
    def kind(self) -> Kind:
        """What the circuit is for."""
        return kind_of(self.label, self.preparation)


def suffix_of(qubits: Sequence[int]) -> str:
    """Return the part of the name that lists these qubits, the first of which is the rightmost letter."""
    return "" if list(qubits) == list(range(len(qubits))) else "".join(f"_{q}" for q in qubits[::-1])


@lru_cache(3**7)
def read_tag(name: str) -> Tag | None:
    """Return what a register's name says, if it is one of ours.

    >>> read_tag("ketlearn_XZ_12_7").qubits, read_tag("ketlearn_0p_to_XZ").preparation
    ([12, 7], '0+')
    """
    found = _NAME.fullmatch(name)
    return Tag(found[2], found[3], (found[1] or "").translate(_SIGNED)) if found else None
