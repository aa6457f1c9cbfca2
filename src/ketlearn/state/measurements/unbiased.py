"""Measurements in the mutually unbiased bases of each site. For qubits these are the Pauli bases."""

import math
from collections.abc import Iterable

import numpy as np

from ketlearn.core.arrays import Complexes, Integers
from ketlearn.core.errors import InputError
from ketlearn.state.labels import AXES, basis_names, from_digits, parse_words, unbiased_bases
from ketlearn.state.measurements.base import Measurement
from ketlearn.state.measurements.local import LocalSettings
from ketlearn.state.measurements.pauli_bases import PauliBases


def count_bases(dims: tuple[int, ...]) -> int:
    """Return how many product bases there are."""
    return math.prod(len(basis_names(d)) for d in dims)


def basis_numbers(labels: Iterable[str], dims: tuple[int, ...]) -> Integers:
    """Return the number of each label, such as "XZ", with the leftmost site most significant."""
    letters = max((basis_names(d) for d in dims), key=len)
    digits = parse_words(labels, letters, "basis")
    if digits.shape[1] != len(dims):
        sites = "qubits" if letters == AXES else "sites"
        raise InputError(f"Each basis has {digits.shape[1]} letters, but the state has {len(dims)} {sites}.")
    if letters == AXES:
        return from_digits(digits, 3)
    own = np.array([[basis_names(d).find(letter) for letter in letters] for d in dims])[
        range(len(dims)), digits
    ]
    if own.min() < 0:
        row, site = np.argwhere(own < 0)[0]
        raise InputError(
            f"Site {site} has dimension {dims[site]}, and no basis {letters[digits[row, site]]}. "
            f"Give one of {', '.join(basis_names(dims[site]))}."
        )
    return np.asarray(np.ravel_multi_index(tuple(own.T), [len(basis_names(d)) for d in dims]))


def projectors(kets: Complexes) -> Complexes:
    """Return |v><v| for each ket of an array [..., amplitude]."""
    return np.asarray(kets[..., :, None] * kets[..., None, :].conj())


def in_bases(numbers: Integers, dims: tuple[int, ...]) -> Measurement:
    """Return the measurement in the bases with these numbers, which are all different."""
    if set(dims) == {2}:
        return PauliBases(numbers, len(dims))
    names = [basis_names(d) for d in dims]
    settings = np.stack(np.unravel_index(numbers, [len(own) for own in names]), axis=1)
    return LocalSettings(
        [projectors(unbiased_bases(d)) for d in dims], settings, dims, [[*own] for own in names]
    )
