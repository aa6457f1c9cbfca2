"""Users' effects and outcomes, checked and put in the form that the kernels take."""

from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ketlearn.core.arrays import Complexes, Reals, as_complexes, as_reals, describe_first
from ketlearn.core.errors import InputError
from ketlearn.core.jit import kernel
from ketlearn.core.limits import qubits_of
from ketlearn.state.online.hermitian import is_positive
from ketlearn.state.online.pairs import dot_add, dot_start, dot_value, load, store

TOLERANCE = 1e-6  # what was computed in single precision passes


class StackedEffects(NamedTuple):
    """Valid effects, stacked into rows: one row for a ket, or d for a matrix."""

    rows: Complexes
    are_kets: bool
    shape: tuple[int, int]  # rounds, and effects a round

    def during(self, start: int, stop: int) -> "StackedEffects":
        """Return the effects of some rounds."""
        height = self.shape[1] if self.are_kets else self.rows.shape[1]
        shape = min(stop, self.shape[0]) - start, self.shape[1]
        return StackedEffects(self.rows[start * height : stop * height], self.are_kets, shape)

    def probabilities(self, rho: Complexes) -> Reals:
        """Return the probability of every effect."""
        if self.are_kets:
            return np.asarray(np.vecdot(self.rows, self.rows @ rho.T).real)
        return np.asarray((self.rows.reshape(-1, rho.size) @ rho.conj().ravel()).real)

    def weighted_sum(self, weights: Reals) -> Complexes:
        """Return the sum of the effects, each times its weight."""
        d = self.rows.shape[1]
        if self.are_kets:
            return self.rows.T * weights @ self.rows.conj()
        return np.asarray(weights @ self.rows.reshape(-1, d * d).view(float)).view(complex).reshape(d, d)


def one_effect(effect: ArrayLike, d: int) -> StackedEffects:
    """Return a (d, d) matrix or a ket as one round."""
    array = _complexes(effect, "The effect")
    if array.shape not in ((d, d), (d,), (d, 1)):
        _refuse_shape("The effect has", array, d, f"a ({d}, {d}) matrix or a ket of length {d}")
    return _checked(array, d, array.size == d, (1, 1))


def many_effects(effects: ArrayLike, d: int | None = None) -> StackedEffects:
    """Return (T, d, d) matrices or (T, d) kets as T rounds. Without `d`, any power of two will do."""
    array = _complexes(effects, "The effects")
    if d is None:
        d = 2 ** qubits_of(array.shape[1] if array.ndim > 1 else 0, "Each effect")
    if array.shape[1:] not in ((d, d), (d,), (d, 1)) and array.shape != (0,):
        _refuse_shape("The effects have", array, d, f"(rounds, {d}, {d}) matrices or (rounds, {d}) kets")
    return _checked(array, d, array.shape[1:] != (d, d), (len(array), 1))


def measurements(kets: ArrayLike, d: int) -> StackedEffects:
    """Return (T, m, d) kets as T rounds."""
    array = _complexes(kets, "The kets")
    if array.ndim != 3 or array.shape[2] != d:
        _refuse_shape("The kets have", array, d, f"(rounds, outcomes a round, {d})")
    return _checked(array, d, True, array.shape[:2])


def one_outcome(outcome: ArrayLike) -> Reals:
    """Return a number from 0 to 1 as one round."""
    if isinstance(outcome, float | int) and 0 <= outcome <= 1:
        return np.array(float(outcome), ndmin=2)
    return as_outcomes(outcome, ()).reshape(1, 1)


def as_outcomes(outcomes: ArrayLike, shape: tuple[int, ...], what: str = "Outcomes") -> Reals:
    """Return numbers from 0 to 1, one for each effect, as a new array."""
    array = as_reals(outcomes, what)
    if array.shape != shape:
        raise InputError(f"{what} have shape {array.shape}, where {shape} is needed: one for each effect.")
    faulty = np.abs(array - 0.5) > 0.5 + TOLERANCE
    if faulty.any():
        raise InputError(
            f"{what} must be from 0 to 1, but {describe_first(array, faulty)}. "
            "Give 1 where the effect occurred and 0 where it did not, or its frequency."
        )
    return np.asarray(np.minimum(np.maximum(array, 0), 1))


def _complexes(values: ArrayLike, what: str) -> Complexes:
    # The kernel that checks effects catches what is not finite, so a ready array needs no pass here.
    if type(values) is np.ndarray and values.dtype == np.complex128 and values.flags.carray:
        return values
    return np.require(as_complexes(values, what), requirements=["C", "A", "W"])


def _refuse_shape(subject: str, array: NDArray[Any], d: int, wanted: str) -> NoReturn:
    raise InputError(f"{subject} shape {array.shape}. For a {d.bit_length() - 1}-qubit state, give {wanted}.")


def _checked(array: Complexes, d: int, are_kets: bool, shape: tuple[int, int]) -> StackedEffects:
    rows = array.reshape(-1, d)
    index = _first_long_ket(rows) if are_kets else _first_bad_matrix(rows)
    if index < 0:
        return StackedEffects(rows, are_kets, shape)
    where = "" if shape == (1, 1) else f" of round {index // shape[1]}"
    if are_kets:
        what = f"Ket {index % shape[1]}{where}" if shape[1] > 1 else f"The ket{where}"
        norm = np.hypot.reduce(np.abs(as_complexes(rows[index], what)))
        raise InputError(f"{what} has norm {norm:.7g}, which is above 1. Divide it by its norm.")
    what = f"The effect{where}"
    matrix = as_complexes(rows[index * d : index * d + d], what)
    if np.abs(matrix / 2 - matrix.conj().T / 2).max() > TOLERANCE / 2:
        raise InputError(f"{what} is not Hermitian. For a ket k, give k itself, or np.outer(k, k.conj()).")
    low, high = np.linalg.eigvalsh(matrix)[[0, -1]]
    raise InputError(
        f"{what} has eigenvalues from {low:.7g} to {high:.7g}, but they must lie from 0 to 1. "
        "For an observable P with eigenvalues -1 and 1, give (I + P) / 2."
    )


@kernel
def _first_long_ket(kets: Complexes) -> int:
    for t in range(len(kets)):
        squares = dot_start()
        for j in range(0, kets.shape[1], 2):
            squares = dot_add(squares, load(kets, t, j), load(kets, t, j))
        if not dot_value(squares).real <= 1 + TOLERANCE:
            return t
    return -1


@kernel
def _first_bad_matrix(rows: Complexes) -> int:
    d = rows.shape[1]
    matrix = np.empty((d, d), np.complex128)
    for t in range(len(rows) // d):
        square = 0.0
        for i in range(d):
            for j in range(i + 1):
                entry = rows[t * d + i, j]
                skew = entry - rows[t * d + j, i].conjugate()
                if not skew.real**2 + skew.imag**2 <= TOLERANCE**2:
                    return t
                square += (entry.real**2 + entry.imag**2) * (2 if j < i else 1)
        # Test E, then I - E, unless the Frobenius norm already keeps the eigenvalues below one.
        for side in range(1 if square <= 1 + TOLERANCE else 2):
            for i in range(d):
                for j in range(0, i + 1, 2):
                    store(matrix, i, j, load(rows, t * d + i, j) * (1.0 - 2 * side))
                matrix[i, i] += side + TOLERANCE
            if not is_positive(matrix):
                return t
    return -1
