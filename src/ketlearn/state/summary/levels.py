"""The names of a system and of its computational basis states."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ketlearn.core.errors import InputError

PHOTONS = "HV"  # horizontal polarisation is level 0
_SITES = {2: "qubit", 3: "qutrit", 4: "ququart"}


@dataclass(frozen=True)
class Levels:
    """The dimension of each site from the left, and the letters of the levels if they are not digits."""

    dims: tuple[int, ...]
    letters: str = ""

    def __post_init__(self) -> None:
        if self.letters and (not isinstance(self.letters, str) or len(set(self.letters)) < max(self.dims)):
            raise InputError(
                f"levels is {self.letters!r}. Give a letter for each of the {max(self.dims)} levels, "
                "such as 'HV' or 'gef'."
            )

    @property
    def qubits(self) -> bool:
        """Whether every site is a qubit."""
        return set(self.dims) == {2}

    @property
    def system(self) -> str:
        """The system as an adjective.

        >>> [Levels(dims).system for dims in [(2, 2), (3, 3), (2, 3), (5,)]]
        ['2-qubit', '2-qutrit', 'qubit-qutrit', '5-level']
        """
        (dimension, count), *others = Counter(self.dims).items()
        if dimension in _SITES and not others:
            return f"{count}-{_SITES[dimension]}"
        if len(self.dims) == 2 and set(self.dims) <= set(_SITES):
            return "-".join(_SITES[site] for site in self.dims)
        return "x".join(map(str, self.dims)) + "-level"

    def label(self, index: int) -> str:
        """Return the name of a row of the density matrix.

        >>> Levels((2, 2), "HV").label(1), Levels((2, 3)).label(5), Levels((2, 12)).label(23)
        ('HV', '12', '1,11')
        """
        digits = [int(digit) for digit in np.unravel_index(index, self.dims)]
        if self.letters:
            return "".join(self.letters[digit] for digit in digits)
        return ("," if max(self.dims) > 10 else "").join(map(str, digits))

    def labels(self) -> list[str]:
        """Return the name of every row."""
        return [self.label(index) for index in range(math.prod(self.dims))]
