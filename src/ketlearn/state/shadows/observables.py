"""Observables as people write them, turned into weighted Pauli strings."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown, tidy
from ketlearn.state.labels import AXES

# The (place, axis) of each letter other than I, by place. Place 0 is the leftmost letter of a basis.
Pauli: TypeAlias = tuple[tuple[int, int], ...]

_FACTOR = r"([IXYZ])_?(?:(\d{1,9})(?![\d.])|\((\d{1,9})\))"
_TERM = re.compile(
    r"(?P<signs>(?:[+-]\s*)*)(?P<weight>(?:\d+\.?\d*|\.\d+)(?:E[+-]?\d+)?)?[ \t*]*\[?"
    rf"(?:(?P<numbered>(?:{_FACTOR}[ \t*@⊗]*)+)|(?P<letters>[IXYZ][IXYZ \t⊗]*))?\]?(?P<gap>\s*)"
)
_OUTCOME = re.compile(r"\|?([01]+)[>⟩]?")
_FORMS = "Write a letter for every qubit, as in ZZI, or number them, as in Z0Z1 or 0.5*Z0Z1 - X2."


class Qubits:
    """The name of the qubit at each place. Unless `names` are given, they count from 0 on the left."""

    def __init__(self, size: int, names: Iterable[Hashable] | None) -> None:
        self.names = tuple(range(size) if names is None else names)
        self._places = {name: place for place, name in enumerate(self.names)}
        self._given = names is not None
        if not len(self._places) == len(self.names) == size:
            raise InputError(f"The qubits are named {shown(self.names)}. Give {size} different names.")

    def place(self, name: Hashable) -> int:
        """Return the place of a qubit."""
        if name not in self._places:
            raise InputError(f"There is no qubit {shown(name)}. The shots are of {shown(list(self.names))}.")
        return self._places[name]

    def spell(self, pauli: Pauli) -> str:
        """Return a Pauli string with the names of its qubits."""
        named = ((AXES[axis], self.names[place]) for place, axis in pauli)
        return "".join(f"{a}{name}" if str(name).isdigit() else f"{a}({name!r})" for a, name in named)

    def outcome(self, observable: object) -> list[int] | None:
        """Return the bits of text such as "001" or "|001>", if it has one for each qubit."""
        found = _OUTCOME.fullmatch(observable.strip()) if isinstance(observable, str) else None
        return list(map(int, found[1])) if found and len(found[1]) == len(self.names) else None

    def terms(self, observable: Any) -> dict[Pauli, float]:
        """Return the weight of each Pauli string of text, `{text: weight}`, or a framework's operator."""
        terms: dict[Pauli, complex] = {}
        for pauli, weight in self._listed(observable):
            terms[pauli] = terms.get(pauli, 0) + weight
        size = sum(map(abs, terms.values()))
        if not size < 1e100 or any(abs(weight.imag) > 1e-9 * size for weight in terms.values()):
            raise InputError(f"The observable {shown(observable)} needs real, finite weights, under 1e100.")
        return {pauli: weight.real for pauli, weight in terms.items() if weight.real}

    def _listed(self, observable: Any) -> Iterator[tuple[Pauli, complex]]:
        if isinstance(observable, str):
            yield from self._parse(observable)
        elif (sentence := getattr(observable, "pauli_rep", None)) is not None:  # PennyLane's
            for word, weight in sentence.items():
                yield self._named(word.values(), word.keys()), _weight(weight)
        elif isinstance(observable, Mapping) and observable:
            for part, factor in observable.items():
                yield from ((pauli, weight * _weight(factor)) for pauli, weight in self._listed(part))
        elif hasattr(observable, "to_label"):  # Qiskit's Pauli
            label = observable.to_label()
            letters = label.lstrip("-i")[::-1]
            phase = (-1 if "-" in label else 1) * (1j if "i" in label else 1)
            yield from self._qiskit([(letters, range(len(letters)), phase)], len(letters))
        elif hasattr(observable, "to_sparse_list"):  # Qiskit's sums. Some may hold projectors.
            paulis = observable.as_paulis() if hasattr(observable, "as_paulis") else observable
            yield from self._qiskit(paulis.to_sparse_list(), observable.num_qubits)
        else:
            raise InputError(f"The observable {shown(observable)} is not a sum of Pauli strings. {_FORMS}")

    def _qiskit(self, terms: Sequence[Any], size: int) -> Iterator[tuple[Pauli, complex]]:
        # An operator's numbers are those of a circuit. Where ours are not, its label is read as it stands.
        by_label = size == len(self.names) and not (self._given and set(self.names) == set(range(size)))
        for letters, numbers, weight in terms:
            names = [self.names[-1 - number] for number in numbers] if by_label else numbers
            yield self._named(letters, names), _weight(weight)

    def _named(self, letters: Iterable[str], names: Iterable[Hashable]) -> Pauli:
        pairs = zip(letters, names, strict=True)
        return tuple(sorted((self.place(name), AXES.index(axis)) for axis, name in pairs if axis != "I"))

    def _parse(self, written: str) -> Iterator[tuple[Pauli, complex]]:
        text, at, joined = re.sub("#.*", "", tidy(written)).strip().upper(), 0, False
        while at < len(text) or not at:
            term = _TERM.match(text, at)
            assert term is not None
            signs, weight, numbered, letters = term.group("signs", "weight", "numbered", "letters")
            # A number alone on a line is a constant, but a number after a string may have been its weight.
            if not (weight or numbered or letters) or (joined and not signs):
                line = text[text.rfind("\n", 0, at) + 1 :].partition("\n")[0]
                raise InputError(f"Cannot read the observable {shown(line)}. {_FORMS}")
            if not (numbered or letters) and _may_be_bits(weight, text, len(self.names)):
                raise InputError(
                    f"{shown(weight)} may be an outcome or a number. For its population, give it alone, with "
                    f"a bit for each of the {len(self.names)} qubits. A number needs a decimal point."
                )
            if numbered:
                factors = re.findall(_FACTOR, numbered)
                names = [int(bare or bracketed) for _, bare, bracketed in factors]
                if len(set(names)) < len(names):
                    raise InputError(f"{shown(numbered.strip())} names a qubit twice. Give each one letter.")
                pauli = self._named((factor[0] for factor in factors), names)
            else:
                pauli = self._spelled(re.sub(r"[\s⊗]", "", letters)) if letters else ()
            yield pauli, (-1) ** signs.count("-") * float(weight or 1)
            at, joined = term.end(), "\n" not in term["gap"]

    def _spelled(self, letters: str) -> Pauli:
        if len(letters) != len(self.names):
            raise InputError(
                f"{shown(letters)} has {len(letters)} letters, but the shots are of {len(self.names)} "
                f"qubits. {_FORMS}"
            )
        return tuple((found.start(), AXES.index(found[0])) for found in re.finditer("[XYZ]", letters))


def _may_be_bits(number: str, text: str, qubits: int) -> bool:
    """Say whether a term that is only a number may be an outcome: in "00 + 11", but not in "Z0 + 10"."""
    if number.strip("01") or len(number) < min(qubits, 2):
        return False
    return (len(number) > 1 and number[0] == "0") or not re.search("[IXYZ]", text)


def _weight(value: Any) -> complex:
    with suppress(TypeError, ValueError, OverflowError):
        return complex(value)
    raise InputError(f"The weight {shown(value)} is not a number. Give each term a number.")
