"""The names of bases, Pauli strings and polarisations. Left is left in all of them."""

import math
from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Complexes, Integers
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_QUBITS, check_dims, check_qubits

AXES = "XYZ"
POLARISATION_KETS = "The kets are polarisations, with H first"  # the note of a source that names no letters
_LETTERS = "XYWVUTSRQPONMLKJHGFEDCBA"  # of a qudit's bases, before Z
_HALF = 0.5**0.5
# KETS[axis, bit]. Outcome 0 is eigenvalue +1.
KETS: Complexes = np.array(
    [[[_HALF, _HALF], [_HALF, -_HALF]], [[_HALF, 1j * _HALF], [_HALF, -1j * _HALF]], [[1, 0], [0, 1]]]
)


@cache
def unbiased_bases(dimension: int) -> Complexes:
    """Return mutually unbiased bases of one site: |<a|b>|² = 1 / d for kets of different bases.

    The last is Z, the levels themselves. For a prime d, ket a of basis b has the amplitudes

        <j|b, a> = exp(2πi (a j + b j²) / d) / √d,    with i^(b j²) for the second factor if d = 2,

    so that basis 0, X, is Fourier's (Wootters and Fields 1989). For d = p^k, a and j are vectors of k digits,
    and b runs over symmetric matrices whose differences are invertible modulo p (Bandyopadhyay et al. 2002).
    Other dimensions have no known complete set. They get X, Z, and Y with the phases exp(πi j² / d), or with
    j (j + d) for j² if d is odd, which do not determine a state.

    Args:
        dimension: The number of levels, d.

    Returns:
        The kets, as [basis, outcome, amplitude], in the order of `basis_names`.

    Raises:
        InputError: If the dimension is under 2 or over 24.

    >>> unbiased_bases(3).shape, basis_names(3)
    ((4, 3, 3), 'XYWZ')
    """
    (d,) = check_dims((dimension,))
    if d > len(_LETTERS):
        raise InputError(f"Bases are built in up to dimension {len(_LETTERS)}, not {d}. Give their kets.")
    prime = next(p for p in range(2, d + 1) if d % p == 0)
    length, levels = round(math.log(d, prime)), np.arange(d)
    if prime**length == d:
        digits = to_digits(levels, prime, length)
        forms = np.einsum("ji,bik,jk->bj", digits, _spread(prime, length), digits)
        cycles = digits @ digits.T / prime + forms[:, None] / (4 if prime == 2 else prime)
    else:
        cycles = np.outer(levels, levels) / d + np.outer([0, 0.5 / d], levels * (levels + d % 2 * d))[:, None]
    kets = (
        np.concatenate([np.exp(2j * np.pi * cycles) / math.sqrt(d), np.eye(d)[None]])
        if d > 2
        else KETS.copy()
    )
    kets.flags.writeable = False
    return np.asarray(kets, complex)


def _spread(prime: int, length: int) -> Integers:
    """Return the Hankel matrices of a recurrence's solutions, of which only the zero one is singular."""
    starts = to_digits(np.arange(prime**length), prime, length)
    for recurrence in product(range(prime), repeat=length):
        terms = starts
        for _ in range(length - 1):
            terms = np.column_stack([terms, terms[:, -length:] @ recurrence % prime])
        matrices = terms[:, np.add.outer(range(length), range(length))]
        if (np.linalg.det(matrices[1:]).round() % prime).all():
            break
    return np.asarray(matrices)


def basis_names(dimension: int) -> str:
    """Return the letter of each of `unbiased_bases`."""
    return _LETTERS[: len(unbiased_bases(dimension)) - 1] + "Z"


def size_of(dims: tuple[int, ...]) -> str:
    """Return "qubits=2" or "dims=(2, 3)"."""
    return f"qubits={len(dims)}" if set(dims) == {2} else f"dims={dims}"


def polarisations(circular: str = "+i") -> str:
    """Return the letters HVDARL in the order of `KETS`: letter 2 * axis + bit."""
    if circular not in ("+i", "-i"):
        raise InputError(f"circular is {circular!r}. Give '+i' for R = (H+iV)/√2, or '-i' for R = (H-iV)/√2.")
    return "DARLHV" if circular == "+i" else "DALRHV"


def circular_note(circular: str) -> str:
    """Return the statement of which sign of R was used."""
    return f"R = (H{circular}V)/√2"


def parse_words(words: Iterable[str], alphabet: str, what: str, limit: int = MAX_QUBITS) -> Integers:
    """Return digits[word, position] for words of one length, in any letter case."""
    words = [words] if isinstance(words, str) else list(words)
    if not words:
        raise InputError(f"No {what} was given. Give at least one.")
    try:
        text = "".join(words).encode("ascii", "replace").upper()
    except TypeError:
        raise InputError(f"Each {what} must be text, with one of the letters {alphabet} a qubit.") from None
    if len(set(map(len, words))) > 1:
        other = next(word for word in words if len(word) != len(words[0]))
        raise InputError(
            f"The {what} {other!r} has another length than {words[0]!r}. Give one letter a qubit."
        )
    digit_of = np.full(128, -1)
    digit_of[list(alphabet.encode())] = range(len(alphabet))
    digits = digit_of[np.frombuffer(text, np.uint8)].reshape(len(words), -1)
    if (digits < 0).any():
        word = words[int(np.argmax((digits < 0).any(axis=1)))]
        raise InputError(
            f"The {what} {word!r} has an unknown letter. Use only {', '.join(sorted(alphabet))}."
        )
    check_qubits(digits.shape[1], limit)
    return digits


def from_digits(digits: NDArray[Any], base: int) -> Integers:
    """Return the number that each row of digits spells, most significant first."""
    return np.asarray(digits @ base ** np.arange(digits.shape[-1] - 1, -1, -1))


def to_digits(numbers: Integers, base: int, length: int) -> Integers:
    """Invert `from_digits`."""
    return np.asarray(np.asarray(numbers)[..., None] // base ** np.arange(length - 1, -1, -1) % base)


def basis_labels(bases: Integers, qubits: int) -> list[str]:
    """Return the labels of basis indices.

    >>> basis_labels([0, 5], 2)
    ['XX', 'YZ']
    """
    return ["".join(letters) for letters in np.array(list(AXES))[to_digits(bases, 3, qubits)].tolist()]


def basis_masks(bases: Integers, qubits: int) -> Integers:
    """Return z * 2^n + x for each basis index: its place among flattened Pauli coefficients."""
    axes = to_digits(bases, 3, qubits)
    return (from_digits(axes != 0, 2) << qubits) + from_digits(axes != 2, 2)


def pauli_mask(label: str, qubits: int) -> int:
    """Return the place of a Pauli string, such as "XIZ", among flattened Pauli coefficients."""
    digits = parse_words([label], "IXZY", "Pauli string")[0]
    if len(digits) != qubits:
        raise InputError(f"The Pauli string {label!r} needs {qubits} letters. Write I for an idle qubit.")
    return int((from_digits(digits >> 1, 2) << qubits) + from_digits(digits & 1, 2))


def pauli_label(mask: int, qubits: int) -> str:
    """Invert `pauli_mask`."""
    z, x = to_digits(np.array(divmod(mask, 2**qubits)), 2, qubits)
    return "".join("IXZY"[digit] for digit in 2 * z + x)
