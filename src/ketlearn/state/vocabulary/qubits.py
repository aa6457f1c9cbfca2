"""Which letter of a basis a user means by a qubit's number or wire."""

from collections.abc import Hashable, Iterable, Iterator
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown

Names: TypeAlias = Iterable[Hashable] | None


class QubitNames:
    """The name of the qubit at each place. Place 0 is the leftmost letter, and the first tensor factor.

    Args:
        size: The number of qubits.
        names: Their numbers or wires, from left to right. By default they count from 0 on the left.
        first: The end at which the first of a list of qubits goes, in their reduced state. Qiskit's is
            "right".

    Raises:
        InputError: If the names are not `size` different ones.
    """

    def __init__(self, size: int, names: Names = None, first: str = "left") -> None:
        if first not in ("left", "right"):
            raise InputError(f"first is {shown(first)}. Give left or right.")
        self.first = first
        self.names = tuple(range(size) if names is None else names)
        self.given: bool = names.given if isinstance(names, QubitNames) else names is not None
        self._numbered = self.given and set(self.names) == set(range(size))
        self._places = {name: place for place, name in enumerate(self.names)}
        if not len(self._places) == len(self.names) == size:
            raise InputError(f"The qubits are named {shown(self.names)}. Give {size} different names.")

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.names)

    def place(self, name: Hashable) -> int:
        """Return the place of a qubit, or refuse an unknown one."""
        if not isinstance(name, Hashable) or isinstance(name, bool) or name not in self._places:
            raise InputError(f"There is no qubit {shown(name)}. The qubits are {shown(list(self.names))}.")
        return self._places[name]

    def places(self, names: Names | Hashable) -> list[int]:
        """Return the places of one qubit, of several different ones, or for None of all."""
        if names is None:
            return list(range(len(self)))
        several = np.iterable(names) and not isinstance(names, str)
        places = list(map(self.place, names if several else [names]))  # type: ignore[arg-type]
        if not places or len(set(places)) < len(places):
            raise InputError(f"The qubits are {shown(names)}. List at least one, and each once.")
        return places

    def part(self, names: Names | Hashable) -> tuple[list[int], "QubitNames"]:
        """Return the places of some qubits from left to right, and their names as a state of their own.

        There they are numbered from 0 as they were listed. None gives all, with the names that they have.
        """
        places = self.places(names)
        if names is None:
            return places, self
        return places[:: -1 if self.first == "right" else 1], self.of(len(places))

    def of(self, size: int) -> "QubitNames":
        """Return the names that a reduced state of this many qubits has."""
        numbers = range(size)[:: -1 if self.first == "right" else 1]
        return QubitNames(size, numbers if self.given else None, self.first)

    def to_json(self) -> dict[str, Any] | None:
        """Return the arguments that make these names again, if they are the user's, and numbers or text."""
        names = [int(name) if isinstance(name, Integral) else name for name in self.names]
        plain = self.given and all(isinstance(name, int | str) for name in names)
        return {"names": names, "first": self.first} if plain else None

    def qiskit_place(self, number: int, size: int) -> int:
        """Return the place of a qubit of one of Qiskit's operators, states or circuits on `size` qubits.

        Qiskit's qubit k is the one named k. But where the qubits have no names, or others than 0 to n - 1, an
        object on all of them is lined up as Qiskit writes it: its qubit 0 is the rightmost letter.
        """
        return size - 1 - number if size == len(self) and not self._numbered else self.place(number)

    def qiskit_places(self) -> list[int]:
        """Return the place of each qubit, from 0 on, of one of Qiskit's objects on all the qubits."""
        return [self.qiskit_place(number, len(self)) for number in range(len(self))]
