"""Basis labels, outcome keys and projector settings, as labs and Qiskit write them."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ketlearn.core.arrays import Integers
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_QUBITS, check_qubits
from ketlearn.io.cells import Cells, map_distinct, shown, tidy
from ketlearn.state.formats.options import Reading
from ketlearn.state.labels import AXES, circular_note, polarisations
from ketlearn.state.records import Records

_DECORATION = re.compile(r"[\s,⊗|<>⟨⟩()\[\]']")
_IDLE = "I_-."
_QUDIT = "WVU"  # the further bases of sites with up to 5 levels, which show that a site is no qubit
_AXIS_DIGITS = str.maketrans(AXES + _QUDIT, "012000", _IDLE)
_MEASURED = str.maketrans(AXES + _QUDIT + _IDLE, "111111" + "0" * len(_IDLE))
_SIGNS = str.maketrans("+-", "01")
_LEVELS = str.maketrans("gef", "012")
_EIGENVALUES = re.compile(r"[\s(\[]*+(?:[+-]?1(?:\.0)?[\s,)\]]*+)++")
_NAME_BITS = "name the bit of each letter with bits= or --bits, where bit 0 is the rightmost."
_MAX_BITS = 2**14
_MAX_REMEMBERED = 2**17
_TELLING = 30  # shots in each of two axes, in which no qubit always gives 0 (chance: under 1e-4)


@lru_cache(2**12)
def letters(label: str) -> str:
    """Return a label in capitals, without spaces, brackets or ⊗."""
    return _DECORATION.sub("", tidy(label)).upper()


def is_basis(label: str) -> bool:
    """Say whether a label is made of Pauli letters."""
    word = letters(label)
    return bool(word) and not word.strip(AXES + _IDLE)


def is_setting(label: str) -> bool:
    """Say whether a label is made of polarisations."""
    word = letters(label)
    return bool(word) and not word.strip("HVDARL-_/")


class Key(NamedTuple):
    """An outcome's bits as a number, and the sizes of its registers: none if it does not show its length."""

    value: int
    registers: tuple[int, ...]

    @property
    def length(self) -> int:
        """The bits that are written."""
        return sum(self.registers) or self.value.bit_length()


def parse_key(key: object) -> Key | None:
    """Read bits, Qiskit's registers or hex, signs, or a number in Python. Return None for anything else.

    >>> parse_key("01 0"), parse_key("0x5"), parse_key("+-")
    (Key(value=2, registers=(2, 1)), Key(value=5, registers=()), Key(value=1, registers=(2,)))
    """
    if isinstance(key, Integral):
        return Key(int(key), ()) if int(key) >= 0 else None
    if isinstance(key, tuple):
        key = "".join(map(str, key))
    if not isinstance(key, str) or len(key) > _MAX_BITS:
        return None
    if key and not key.strip("01"):
        return Key(int(key, 2), (len(key),))
    # Spreadsheets keep leading zeros as '01 or ="01", and write a bare 10 as 10.0.
    text = re.sub(r"(?<=\d)\.0+$", "", tidy(key).lower().strip("='\"|>⟩[]() "))
    if re.fullmatch("0x[0-9a-f]+|0b[01]+", text):
        return Key(int(text, 0), ())
    if not re.fullmatch(r"[01][01 ,_]*|[+-]+", text):
        return None
    registers = re.split("[ ,_]+", text.translate(_SIGNS).rstrip(" ,_"))
    return Key(int("".join(registers), 2), tuple(map(len, registers)))


def levels_of(key: object, sites: int) -> list[int] | None:
    """Return the level of each site in an outcome such as 02 or "0 12", with any zeros that it has lost.

    >>> levels_of("|02>", 2), levels_of("2", 2), levels_of("0, 12", 2), levels_of("002", 2)
    ([0, 2], [0, 2], [0, 12], None)
    """
    text = re.sub(r"(?<=\d)\.0+$", "", tidy(str(key)).strip("='\"|>⟩[]() "))
    if not re.fullmatch(r"[0-9][0-9 ,_]{0,200}", text):
        return None
    if len(parts := re.findall(r"\d+", text)) == 1 and sites > 1:
        parts = list(text.zfill(sites) if text[0] != "0" or text == "0" else text)
    return list(map(int, parts)) if len(parts) == sites and all(map(str.isdigit, parts)) else None


def are_decimal(keys: Sequence[object], dims: tuple[int, ...]) -> bool:
    """Say whether outcomes are numbered 0, 1, 2, 3, ..., and are not the digits of the sites.

    One must have a digit that no site has, and be above the number of sites, which a count of ions never is.
    """
    texts = [tidy(str(key)).removesuffix(".0") for key in keys]
    if len(dims) < 2 or not all(re.fullmatch(r"0|[1-9]\d{0,8}", text) for text in texts):
        return False
    telling = any(int(text) > len(dims) and int(max(text)) >= max(dims) for text in texts)
    return telling and max(map(int, texts)) < math.prod(dims)


class Labels:
    """Turns the names of Pauli bases and of their outcomes into numbers. The first fixes the qubits.

    An outcome in which some qubits have leaked gets a negative number, whose bits mark them.

    Attributes:
        qubits: The number of sites, or 0 before any label.
        notes: What was assumed, in the order that it was.
        highest: For each site that was seen past 1, its highest level.
        qudit_letters: For each site that had a letter of a qudit's bases, such a label.
    """

    def __init__(self, reading: Reading | None = None, notes: dict[str, None] | None = None) -> None:
        self._reading = reading = reading or Reading()
        self._polarisations, self._circular = polarisations(reading.circular), reading.circular
        self._bits = None if reading.bits is None else _checked_bits(reading.bits)
        self.qubits = 0
        self._dims: tuple[int, ...] = ()
        self.notes = {} if notes is None else notes
        self.highest: dict[int, int] = {}
        self.qudit_letters: dict[int, str] = {}
        self._decimal = False  # whether outcomes are numbered 0, 1, 2, 3, ...
        self._signed = False  # whether they are eigenvalues, so that 1 is the bit 0
        self._first = self._measured = ""
        self._places: list[int] | None = None  # the bit of each letter, in keys with more bits than letters
        self._longest = 0  # of the outcomes, in bits
        self._unused = 0  # bits that must stay zero, or the places were guessed wrongly
        self._learned = self._any_whole = False
        self._spelled = False  # whether some outcome has shown a bit for each letter
        self._padded = np.zeros(4)  # until then, the shots in each axis of the first qubit
        self._runs: dict[tuple[int, ...], list[int]] = {}
        self._bases: dict[str, int] = {}
        self._outcomes: dict[object, int] = {}

    @property
    def dims(self) -> tuple[int, ...]:
        """The dimension of each site."""
        return self._dims or (2,) * self.qubits

    @dims.setter
    def dims(self, dims: tuple[int, ...]) -> None:
        self._dims, self.qubits = dims, len(dims)

    def size(self) -> int:
        """Return the number of outcomes of every basis, or 0 if they need not have the same."""
        return math.prod(self.dims)

    def knows(self, label: str) -> bool:
        """Say whether a label is one that only the options define, such as that of a ket."""
        return False

    def may_name(self, label: str) -> bool:
        """Say whether a label looks like that of any basis or projector."""
        return _is_word(label) or is_setting(label) or self.knows(label)

    def finish(self, blocks: Iterable[Records]) -> Iterator[Records]:
        """Yield rows whose numbers mean the same outside this class."""
        return iter(blocks)

    def bases(self, labels: list[str], codes: Integers) -> Integers:
        """Return the index of each of `labels[codes]`."""
        return map_distinct(self._basis, labels, codes, np.int64)

    def outcomes(self, keys: Sequence[object], codes: Integers) -> Integers:
        """Return the measured bits of each of `keys[codes]`. A basis must have been read before."""
        if not self._learned:
            self._signed = any(_EIGENVALUES.fullmatch(k) and k.strip(" ,()[]1.0") for k in map(str, keys))
        if self._signed:
            self.notes["The outcomes are taken as eigenvalues: +1 is the bit 0, and -1 is 1"] = None
            map_distinct(_signs, list(keys), codes, object)  # names the row of a bad key
            keys = list(map(_signs, keys))
        elif keys and all(isinstance(key, str) and key and not key.strip("gef") for key in keys):
            keys = [str(key).translate(_LEVELS) for key in keys]
        if not self._learned and keys:
            self._learn(keys)
        return map_distinct(self._outcome, list(keys), codes, np.int64)

    def basis_cells(self, cells: Cells) -> Integers:
        """Return `bases` of a column."""
        return self.bases(*cells.distinct())

    @property
    def drops_bits(self) -> bool:
        """Whether some outcome so far held more bits than were kept."""
        return self._longest > self.qubits

    def outcome_cells(self, cells: Cells) -> Integers:
        """Return `outcomes` of a column."""
        return self.outcomes(*cells.distinct())

    def settings(self, labels: list[str], codes: Integers) -> tuple[Integers, Integers]:
        """Return the basis and the outcome that each of the projectors `labels[codes]` watches."""
        both = map_distinct(self._setting, labels, codes, np.int64)
        self.notes[circular_note(self._circular)] = None
        return both >> self.qubits, both & (2**self.qubits - 1)

    def count_padded(self, rows: Records) -> bool:
        """Say whether every outcome so far has had zeros put in front of it, and if so count the shots."""
        if (padded := self._learned and not self._spelled) and rows.basis is not None:
            axes = rows.basis[:, 0] if rows.basis.ndim > 1 else rows.basis // 3 ** (self.qubits - 1)
            shares = (rows.count != np.rint(rows.count)).any()
            self._padded += np.bincount(axes, rows.count * (_TELLING if shares else 1), 4)
        return padded

    def doubt_padding(self, *, ended: bool) -> str | None:
        """Say why the outcomes cannot have just lost their zeros. A stream's last axis may be unfinished."""
        if self._spelled or (self._padded[:3] > _TELLING - 1).sum() < (2 if ended else 3):
            return None
        return (
            f"no outcome has a bit for each of the {self.qubits} letters. They may be parities, or the bits "
            "of some qubits, which do not fix the outcomes. Give every bit of each, with its leading zeros."
        )

    def _basis(self, label: str) -> int:
        if (known := self._bases.get(label)) is not None:
            return known
        if not isinstance(label, str) or not _is_word(label, qudits=not self._reading.dims):
            raise InputError(
                f"the basis {shown(label)} {'has an unknown letter' if str(label).strip() else 'is empty'}. "
                "Give X, Y or Z for each qubit. For other bases, give --dims or --kets."
            )
        word = letters(label)
        digits, measured = word.translate(_AXIS_DIGITS), word.translate(_MEASURED)
        if not digits:
            raise InputError(f"the basis {shown(label)} measures no qubit. Remove it.")
        if measured != self._measured:
            self._fix_qubits(label, len(digits), measured)
        sites = enumerate(letter for letter in word if letter not in _IDLE)
        self.qudit_letters |= {site: label for site, letter in sites if letter in _QUDIT}
        return _remember(self._bases, label, int(digits, 3))

    def _setting(self, label: str) -> int:
        word = re.sub("[-_/]", "", letters(label)) if isinstance(label, str) else ""
        if not word or word.strip("HVDARL"):
            raise InputError(
                f"the setting {shown(label)} {'has an unknown letter' if word else 'is empty'}. Give one of "
                "H, V, D, A, R, L for each photon, or give a basis of X, Y, Z with an outcome."
            )
        if "1" * len(word) != self._measured:
            self._fix_qubits(label, len(word), "1" * len(word))
        basis = outcome = 0
        for digit in map(self._polarisations.index, word):
            basis, outcome = 3 * basis + (digit >> 1), 2 * outcome + (digit & 1)
        return (basis << self.qubits) + outcome

    def _fix_qubits(self, label: str, qubits: int, measured: str) -> None:
        if self._measured:
            raise InputError(
                f"{shown(label)} measures other qubits than {shown(self._first)} does. "
                "Give a letter for the same qubits in every label."
            )
        check_qubits(qubits)
        if len(dims := self._reading.dims) not in (0, qubits):
            raise InputError(f"dims is {dims}, but {shown(label)} has {qubits} letters. List every site.")
        if self._bits is not None and len(self._bits) != qubits:
            raise InputError(
                f"bits lists {len(self._bits)} bits, but {shown(label)} measures {qubits} qubits. "
                "List one bit for each letter."
            )
        self.qubits, self._first, self._measured = qubits, label, measured
        if qubits < len(measured):
            self.notes[f"Only the {qubits} measured qubits of {len(measured)} are kept"] = None

    def _learn(self, texts: Sequence[object]) -> None:
        """Find the measured bits from the first keys, where `bits` does not name them."""
        self._learned, self._places = True, self._bits
        self._any_whole = any(isinstance(text, str) and len(text.strip()) == self.qubits for text in texts)
        if self._bits is None and "0" not in self._measured and are_decimal(texts, self.dims):
            self._decimal = self._spelled = True
            self.notes["The outcomes are taken as decimal numbers, with the leftmost bit the highest"] = None
            return
        keys = [key for key in map(parse_key, texts) if key]
        if self._bits is not None or not keys:
            return
        longest, seen = max(key.length for key in keys), 0
        for key in keys:
            seen |= key.value
        if "0" in self._measured:
            measured = int(self._measured, 2)
            unsized = not keys[0].registers and not seen & ~measured
            if unsized or self.qubits < longest <= len(self._measured):
                self._places = _ones(measured)
                self._unused = ~measured if unsized else -1 << len(self._measured)
        elif longest > MAX_QUBITS and seen.bit_count() == self.qubits and len(keys[0].registers) < 2:
            # The register of a whole device, where a bit that was not measured stays zero.
            self._places, self._unused = _ones(seen), ~seen
            self.notes[f"The letters are taken as bits {self._places}, the only ones that are ever 1"] = None

    def _outcome(self, text: object) -> int:
        if (known := self._outcomes.get(text)) is not None:
            return known
        key = parse_key(text)
        if self._decimal:
            number = re.fullmatch(r"(0|[1-9]\d{0,8})(\.0)?", tidy(str(text)))
            if not number or int(number[1]) >> self.qubits:
                raise InputError(
                    f"the outcome {shown(text)} is not a number below {self.size()}, as others are."
                )
            return int(number[1])
        if key is None or (self.qubits == 1 and self._places is None and isinstance(text, int) and text > 1):
            return _remember(self._outcomes, text, self._leaked(text))
        places, length = self._places, key.length
        self._longest = max(self._longest, length)
        self._spelled |= length >= self.qubits
        # A spreadsheet drops every leading zero, so a short key that keeps one is short for another reason.
        may_grow = length == key.value.bit_length() or length <= 1
        may_grow = may_grow and len(key.registers) < 2
        needed = self.qubits if places is None else max(places) + 1 if self._bits else len(self._measured)
        if length < needed and not may_grow:
            raise InputError(
                f"the outcome {shown(text)} has {length} bits, where {needed} are needed. "
                + ("Check bits: bit 0 is the rightmost." if self._bits else "Give one bit for each letter.")
            )
        if places is not None and not key.value & self._unused:
            value = sum((key.value >> place & 1) << shift for shift, place in enumerate(places[::-1]))
        elif places is None and length <= self.qubits:
            value = key.value
        elif places is None and len(key.registers) > 1:
            value = self._register(key, text)
        else:
            raise InputError(
                f"{shown(self._first)} covers {self.qubits} qubits, but the outcome {shown(text)} "
                f"has {length} bits. Give one bit for each letter, or {_NAME_BITS}"
            )
        return _remember(self._outcomes, text, value)

    def _leaked(self, text: object) -> int:
        levels = None if self._places else levels_of(text, self.qubits)
        # Unless others show all their digits, a lone 2 may as well be a decimal number or a count of ions.
        shown_whole = self._spelled or len(re.findall(r"\d", str(text).removesuffix(".0"))) >= self.qubits
        if levels is None or max(levels) < 2 or not (shown_whole or self._any_whole):
            raise InputError(
                f"the outcome {shown(text)} is not a string of bits. Give 0 or 1 for each qubit."
            )
        self._spelled = True
        past = {site: level for site, level in enumerate(levels) if level > 1}
        self.highest |= {site: max(level, self.highest.get(site, 0)) for site, level in past.items()}
        return -sum(1 << self.qubits - 1 - site for site in past)

    def _register(self, key: Key, text: object) -> int:
        """Return the one run of registers that has a bit for each letter, or the only such run in use."""
        mask = (1 << self.qubits) - 1
        edges = [0, *accumulate(key.registers[::-1])]
        shifts = [edge for edge in edges if edge + self.qubits in edges]
        if len(shifts) > 1:
            shifts = [s for s in self._runs.get(key.registers, shifts) if not key.value & ~(mask << s)]
        values = {key.value >> shift & mask for shift in shifts}
        if len(values) != 1:
            raise InputError(
                f"it is ambiguous which {self.qubits} bits of the outcome {shown(text)} were measured in "
                f"{shown(self._first)}. To choose, {_NAME_BITS}"
            )
        self._runs[key.registers] = shifts
        if len(shifts) == 1:
            places = _ones(mask << shifts[0])
            self.notes[f"The letters are taken as bits {places}, and the other registers are ignored"] = None
        return values.pop()


@lru_cache(2**12)
def _is_word(label: str, *, qudits: bool = True) -> bool:
    word = letters(label)
    return bool(word) and not word.strip(AXES + _IDLE + _QUDIT * qudits)


def _signs(key: object) -> str:
    """Return eigenvalues such as (1, -1) as bits."""
    if not _EIGENVALUES.fullmatch(str(key)):
        raise InputError(f"the outcome {shown(key)} is not +1 or -1 for each qubit, as others are.")
    return "".join("01"[sign == "-"] for sign in re.findall("([+-]?)1", str(key)))


def _checked_bits(bits: Sequence[int]) -> list[int]:
    listed = list(bits) if np.iterable(bits) else []
    valid = all(isinstance(bit, Integral) and 0 <= bit < _MAX_BITS for bit in listed)
    if not listed or not valid or len(set(listed)) < len(listed):
        raise InputError(
            f"bits is {shown(bits)}. List a different bit, from 0 up, for each letter of the basis."
        )
    return [int(bit) for bit in listed]


def _ones(number: int) -> list[int]:
    return [bit for bit in reversed(range(number.bit_length())) if number >> bit & 1]


def _remember(known: dict[Any, int], name: object, index: int) -> int:
    if len(known) >= _MAX_REMEMBERED:
        known.clear()
    known[name] = index
    return index
