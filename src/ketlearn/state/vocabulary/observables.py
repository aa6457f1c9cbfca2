"""Observables as people write them, turned into weighted Pauli strings or into a matrix."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from ketlearn.core import pauli as transforms
from ketlearn.core.arrays import Complexes
from ketlearn.core.density import as_hermitian
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.cells import shown, tidy
from ketlearn.state.labels import AXES, pauli_label
from ketlearn.state.vocabulary.qubits import Names, QubitNames
from ketlearn.state.vocabulary.targets import foreign_array

# The (place, axis) of each letter other than I, by place. Place 0 is the leftmost letter of a basis.
Pauli: TypeAlias = tuple[tuple[int, int], ...]
_Terms: TypeAlias = Iterator[tuple[Pauli, complex]]

MAX_MATRIX_TERMS = 4**8
_ROUNDING = 1e-12  # a matrix's Pauli coefficient, over the largest, that is taken for zero
_FACTOR = r"([IXYZ])_?(?:(\d{1,9})(?![\d.])|\((\d{1,9})\))"
_TERM = re.compile(
    r"(?P<signs>(?:[+-]\s*)*)(?P<weight>(?:\d+\.?\d*|\.\d+)(?:E[+-]?\d+)?)?[ \t*]*\[?"
    rf"(?:(?P<numbered>(?:{_FACTOR}[ \t*@⊗]*)+)|(?P<letters>[IXYZ][IXYZ \t⊗]*))?\]?(?P<gap>\s*)"
)
_OUTCOME = re.compile(r"\|?([0-9]+)[>⟩]?")
_FORMS = "Write a letter for every qubit, as in ZZI, or number them, as in Z0Z1 or 0.5*Z0Z1 - X2."


def listed(observable: Any) -> list[Any] | None:
    """Return the members of a list of observables, or None for one observable, such as a matrix.

    >>> listed(("ZZ", "XX")), listed([[1, 0], [0, -1]])
    (['ZZ', 'XX'], None)
    """
    if isinstance(observable, np.ndarray):
        several = observable.ndim == 3 or (observable.ndim == 1 and observable.dtype.kind in "OU")
        return list(observable) if several else None
    if not isinstance(observable, list | tuple):
        return None
    row = observable[0] if observable else None
    is_row = isinstance(row, list | tuple | np.ndarray) and np.iterable(row)
    return None if is_row and all(isinstance(entry, Number) for entry in row) else list(observable)  # type: ignore[union-attr]


def outcome_bits(observable: object, dims: Sequence[int]) -> list[int] | None:
    """Return the digits of text such as "001" or "|001>", if it is an outcome of sites of these sizes."""
    found = _OUTCOME.fullmatch(observable.strip()) if isinstance(observable, str) else None
    digits = list(map(int, found[1])) if found else []
    return digits if len(digits) == len(dims) and all(map(int.__lt__, digits, map(int, dims))) else None


def pauli_terms(observable: Any, qubits: QubitNames) -> dict[Pauli, float]:
    """Return an observable as a sum of Pauli strings.

    Args:
        observable: Text such as "ZZI", "Z0Z1" or "0.5*Z0Z1 - X2"; `{observable: weight}`; an operator of
            Qiskit, PennyLane or QuTiP; or a Hermitian matrix on all the qubits.
        qubits: The qubits that were measured.

    Returns:
        The weight of each string that has one. The identity is the empty string.

    Raises:
        InputError: If the observable cannot be read, is not Hermitian, or names another qubit.

    >>> pauli_terms("0.5*Z0Z1 - X2", QubitNames(3))
    {((0, 2), (1, 2)): 0.5, ((2, 0),): -1.0}
    """
    terms: dict[Pauli, complex] = {}
    for pauli, weight in _terms(observable, qubits):
        terms[pauli] = terms.get(pauli, 0) + weight
    size = sum(map(abs, terms.values()))
    if not size < 1e100 or any(abs(weight.imag) > 1e-9 * size for weight in terms.values()):
        raise InputError(f"The observable {shown(observable)} needs real, finite weights, under 1e100.")
    return {pauli: weight.real for pauli, weight in terms.items() if weight.real}


def as_observable(
    observable: Any, dims: Sequence[int], names: Names = None
) -> tuple[Complexes, tuple[float, float]]:
    """Return an observable as a matrix, with its least and greatest eigenvalue.

    Args:
        observable: Anything that `pauli_terms` takes, or an outcome such as "01", for its projector. Sites
            that are not qubits take only a matrix or an outcome.
        dims: The dimension of each site.
        names: The sites' numbers or wires from left to right, if they have their own.

    Raises:
        InputError: If the observable cannot be read, is not Hermitian, or has another size.
    """
    qubits, dimension = QubitNames(len(dims), names), math.prod(dims)
    if (digits := outcome_bits(observable, dims)) is not None:
        return np.diag(np.eye(1, dimension, int(np.ravel_multi_index(digits, dims)), complex)[0]), (0.0, 1.0)
    if (matrix := _matrix(observable, qubits, dimension)) is None:
        if set(dims) != {2}:
            raise InputError(
                f"Pauli strings are for qubits, and these sites have {dims} levels. Give a matrix."
            )
        terms, coefficients = pauli_terms(observable, qubits), np.zeros((dimension, dimension))
        for pauli, weight in terms.items():
            z, x = (sum(dimension >> 1 + place for place, axis in pauli if axis != but) for but in (0, 2))
            coefficients[z, x] = weight
        matrix, constant = transforms.compose(coefficients), terms.pop((), 0.0)
        if len(terms) <= 1:
            reach = abs(sum(terms.values()))
            return matrix, (constant - reach, constant + reach)
    diagonal = np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())
    values = matrix.diagonal().real if diagonal else np.linalg.eigvalsh(matrix)
    return matrix, (float(values.min()), float(values.max()))


def spelled(pauli: Pauli, qubits: QubitNames) -> str:
    """Return a Pauli string with the names of its qubits, such as "X0Z7"."""
    named = ((AXES[axis], qubits.names[place]) for place, axis in pauli)
    return "".join(f"{axis}{name}" if str(name).isdigit() else f"{axis}({name!r})" for axis, name in named)


def _matrix(observable: Any, qubits: QubitNames, dimension: int) -> Complexes | None:
    """Return an observable that was given by its entries, and None for any other."""
    array = foreign_array(observable, qubits)
    if any(hasattr(array, name) for name in ("to_label", "to_sparse_list", "pauli_rep")):
        return None
    array = array.toarray() if hasattr(array, "toarray") else array
    if not isinstance(array, list | tuple) and (isinstance(array, str) or not hasattr(array, "__array__")):
        return None
    matrix = as_hermitian(array, "The observable")
    if len(matrix) != dimension:
        raise InputError(f"The observable has dimension {len(matrix)}, where {dimension} is needed.")
    return matrix


def _terms(observable: Any, qubits: QubitNames) -> _Terms:
    if isinstance(observable, str):
        yield from _parsed(observable, qubits)
    elif (sentence := getattr(observable, "pauli_rep", None)) is not None:  # PennyLane's
        for word, weight in sentence.items():
            yield _string(word.values(), map(qubits.place, word.keys())), _weight(weight)
    elif hasattr(observable, "pauli_rep") and hasattr(observable, "wires"):  # such as qml.Hermitian
        check_qubits(len(observable.wires))
        matrix = as_hermitian(observable.matrix(), "The observable")
        yield from _decomposed(matrix, list(map(qubits.place, observable.wires)))
    elif isinstance(observable, Mapping) and observable:
        for part, factor in observable.items():
            yield from ((pauli, weight * _weight(factor)) for pauli, weight in _terms(part, qubits))
    elif hasattr(observable, "to_label"):  # Qiskit's Pauli
        label = observable.to_label()
        letters, phase = label.lstrip("-i")[::-1], (-1 if "-" in label else 1) * (1j if "i" in label else 1)
        yield _qiskit_string(letters, range(len(letters)), len(letters), qubits), phase
    elif hasattr(observable, "to_sparse_list"):  # Qiskit's sums. Some may hold projectors.
        paulis = observable.as_paulis() if hasattr(observable, "as_paulis") else observable
        for letters, numbers, weight in paulis.to_sparse_list():
            yield _qiskit_string(letters, numbers, observable.num_qubits, qubits), _weight(weight)
    elif (entries := _matrix(observable, qubits, 2 ** len(qubits))) is not None:
        yield from _decomposed(entries, range(len(qubits)))
    else:
        raise InputError(f"The observable {shown(observable)} is not a sum of Pauli strings. {_FORMS}")


def _decomposed(matrix: Complexes, places: Sequence[int]) -> _Terms:
    """Yield the terms tr(P M) / d of a matrix whose tensor factors are at these places."""
    weights = transforms.decompose(matrix).ravel() / len(matrix)
    masks = np.flatnonzero(abs(weights) > _ROUNDING * abs(weights).max())
    if len(masks) > MAX_MATRIX_TERMS:
        raise InputError(
            f"The observable has {len(masks):,} Pauli terms, past the limit of {MAX_MATRIX_TERMS:,} for a "
            "matrix. For the projector on a state, ask for the fidelity."
        )
    for mask in masks.tolist():
        yield _string(pauli_label(mask, len(places)), places), weights[mask]


def _qiskit_string(letters: str, numbers: Iterable[int], size: int, qubits: QubitNames) -> Pauli:
    acting = [(axis, number) for axis, number in zip(letters, numbers, strict=True) if axis != "I"]
    return tuple(sorted((qubits.qiskit_place(number, size), AXES.index(axis)) for axis, number in acting))


def _string(letters: Iterable[str], places: Iterable[int]) -> Pauli:
    pairs = zip(letters, places, strict=True)
    return tuple(sorted((place, AXES.index(axis)) for axis, place in pairs if axis != "I"))


def _parsed(written: str, qubits: QubitNames) -> _Terms:
    text, at, joined = re.sub("#.*", "", tidy(written)).strip().upper(), 0, False
    while at < len(text) or not at:
        term = _TERM.match(text, at)
        assert term is not None
        signs, weight, numbered, letters = term.group("signs", "weight", "numbered", "letters")
        # A number alone on a line is a constant, but a number after a string may have been its weight.
        if not (weight or numbered or letters) or (joined and not signs):
            line = text[text.rfind("\n", 0, at) + 1 :].partition("\n")[0]
            raise InputError(f"Cannot read the observable {shown(line)}. {_FORMS}")
        if not (numbered or letters) and _may_be_bits(weight, text, len(qubits)):
            raise InputError(
                f"{shown(weight)} may be an outcome or a number. For its population, give it alone, with "
                f"a bit for each of the {len(qubits)} qubits. A number needs a decimal point."
            )
        pauli = _numbered(numbered, qubits) if numbered else _lettered(letters, qubits) if letters else ()
        yield pauli, (-1) ** signs.count("-") * float(weight or 1)
        at, joined = term.end(), "\n" not in term["gap"]


def _numbered(text: str, qubits: QubitNames) -> Pauli:
    factors = [(axis, int(bare or bracketed)) for axis, bare, bracketed in re.findall(_FACTOR, text)]
    if len({name for _, name in factors}) < len(factors):
        raise InputError(f"{shown(text.strip())} names a qubit twice. Give each one letter.")
    return tuple(sorted((qubits.place(name), AXES.index(axis)) for axis, name in factors if axis != "I"))


def _lettered(text: str, qubits: QubitNames) -> Pauli:
    letters = re.sub(r"[\s⊗]", "", text)
    if len(letters) != len(qubits):
        raise InputError(
            f"{shown(letters)} has {len(letters)} letters, but needs {len(qubits)} letters: one for each "
            f"qubit. {_FORMS}"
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
