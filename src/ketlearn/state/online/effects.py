"""Users' effects and outcomes, checked and put in the form that the kernels take."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ketlearn.core.arrays import Complexes, Reals, as_complexes, as_reals, describe_first
from ketlearn.core.errors import InputError

TOLERANCE = 1e-6  # single precision passes


class Effects(NamedTuple):
    """The effects of T rounds: `array` holds m kets a round, (T, m, d), or one matrix, (T, d, d)."""

    array: Complexes
    are_kets: bool

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the outcomes and of the predictions."""
        return len(self.array), self.array.shape[1] if self.are_kets else 1


def one_effect(effect: ArrayLike, dimension: int) -> Effects:
    array = as_complexes(effect, "The effect")
    if array.shape == (dimension, dimension):
        return _checked(array[None], False, "The effect")
    if array.shape in ((dimension,), (dimension, 1)):
        return _checked(array.reshape(1, 1, dimension), True, "The effect")
    raise InputError(f"The effect has shape {array.shape}.")


def many_effects(effects: ArrayLike, dimension: int) -> Effects:
    array = as_complexes(effects, "The effects")
    if array.shape[1:] == (dimension, dimension):
        return _checked(array, False, "The effect")
    if array.shape[1:] in ((dimension,), (dimension, 1)) or array.shape == (0,):
        return _checked(array.reshape(-1, 1, dimension), True, "The effect")
    raise InputError(f"The effects have shape {array.shape}.")


def measurements(kets: ArrayLike, dimension: int) -> Effects:
    array = as_complexes(kets, "The kets")
    if array.ndim != 3 or array.shape[2] != dimension:
        raise InputError(f"The kets have shape {array.shape}.")
    return _checked(array, True, "The ket")


def _checked(array: NDArray[Any], are_kets: bool, what: str) -> Effects:
    values = np.linalg.norm(array, axis=2) if are_kets else np.linalg.eigvalsh(array)
    if values.size and (values.min() < -TOLERANCE or values.max() > 1 + TOLERANCE):
        raise InputError(f"{what} must lie between 0 and the identity.")
    return Effects(array, are_kets)


def as_outcomes(outcomes: ArrayLike, shape: tuple[int, ...]) -> Reals:
    array = as_reals(outcomes, "Outcomes")
    if array.shape != shape:
        raise InputError(f"The outcomes have shape {array.shape}, where {shape} is needed.")
    faulty = (array < -TOLERANCE) | (array > 1 + TOLERANCE)
    if faulty.any():
        raise InputError(f"Outcomes must be from 0 to 1, but {describe_first(array, faulty)}.")
    return array.clip(0, 1)
