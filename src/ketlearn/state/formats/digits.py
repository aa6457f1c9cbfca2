"""Bases and outcomes of any number of qubits, as rows of digits."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers
from ketlearn.core.errors import InputError
from ketlearn.io.cells import Cells, RowError, shown
from ketlearn.state.formats.outcomes import Labels, is_basis, letters, parse_key

Digits: TypeAlias = NDArray[np.uint8]  # [row, site]

EXPECTED_SHOTS = "Name the columns basis,outcome,count, or basis,outcome if each row is one shot."
_UNKNOWN = 255


def _alphabet(*spellings: str) -> bytes:
    digits = {ord(letter): digit for digit, spelling in enumerate(spellings) for letter in spelling}
    return bytes(digits.get(byte, _UNKNOWN) for byte in range(256))


_AXES, _BITS = _alphabet("Xx", "Yy", "Zz", "Ii_-."), _alphabet("0", "1")


class LongLabels(Labels):
    """Gives a row of digits for each label, where a number would overflow. Axis 3 is a qubit left alone."""

    def basis_cells(self, cells: Cells) -> Any:
        self.qubits = self.qubits or len(letters(str(cells[0])))
        return self._digits(cells, _AXES)

    def outcome_cells(self, cells: Cells) -> Any:
        self._learned = True
        return self._digits(cells, _BITS)

    def bases(self, labels: list[str], codes: Integers) -> Any:
        return self._spread(self.basis_cells, labels, codes)

    def outcomes(self, keys: Sequence[Any], codes: Integers) -> Any:
        return self._spread(self.outcome_cells, keys, codes) if keys else np.zeros((0, self.qubits), np.uint8)

    @staticmethod
    def _spread(read: Callable[[Cells], Digits], texts: Sequence[str], codes: Integers) -> Digits:
        try:
            return read(Cells(texts))[codes]
        except RowError as error:
            raise RowError(int(np.argmax(codes == error.row)), error) from None

    def settings(self, labels: list[str], codes: Integers) -> NoReturn:
        raise RowError(0, f"this table has no outcomes. {EXPECTED_SHOTS}")

    def _digits(self, cells: Cells, alphabet: bytes) -> Digits:
        size = self.qubits
        regular = cells.letters(size) if size else None
        if regular is not None and _UNKNOWN not in (plain := regular.tobytes().translate(alphabet)):
            self._spelled |= alphabet is _BITS
            return np.frombuffer(plain, np.uint8).reshape(-1, size)
        texts, codes = cells.distinct()
        words: list[str] = []
        try:
            for text in texts:
                words.append(self._plain_basis(text) if alphabet is _AXES else self._plain_outcome(text))
        except InputError as error:
            raise RowError(int(np.argmax(codes == len(words))), error) from None
        return np.frombuffer("".join(words).encode().translate(alphabet), np.uint8).reshape(-1, size)[codes]

    def _plain_basis(self, text: object) -> str:
        if not isinstance(text, str) or not is_basis(text):
            raise InputError(f"the basis {shown(text)} is not made of X, Y and Z. Give one for each qubit.")
        if len(word := letters(text)) != self.qubits:
            raise InputError(
                f"the basis {shown(text)} has {len(word)} letters, but the first has {self.qubits}. "
                "Give a letter for every qubit, with I for one that was not measured."
            )
        return word

    def _plain_outcome(self, text: object) -> str:
        if (key := parse_key(text)) is None:
            raise InputError(
                f"the outcome {shown(text)} is not a string of bits. "
                + (
                    "A spreadsheet has rounded it as a number: go back to the original file."
                    if "E+" in str(text).upper()
                    else "Give 0 or 1 for each qubit."
                )
            )
        # A spreadsheet drops every leading zero, so a short key that keeps one is short for another reason.
        may_grow = len(key.registers) < 2 and key.length <= max(key.value.bit_length(), 1)
        if key.length > self.qubits or (key.length < self.qubits and not may_grow):
            raise InputError(
                f"the outcome {shown(text)} has {key.length} bits, but the basis has {self.qubits} letters. "
                "Give one bit for each letter."
            )
        self._spelled |= key.length == self.qubits
        return f"{key.value:0{self.qubits}b}"
