"""Array types, and the conversion of users' values to them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.errors import InputError

Reals: TypeAlias = NDArray[np.float64]
Complexes: TypeAlias = NDArray[np.complex128]
Integers: TypeAlias = NDArray[np.int64]


def as_reals(values: object, what: str) -> Reals:
    """Return finite real numbers as a C-ordered array, copied only if it must be."""
    return _finite(values, what, np.float64)


def as_complexes(values: object, what: str) -> Complexes:
    """Return finite complex numbers as a C-ordered array, copied only if it must be."""
    return _finite(values, what, np.complex128)


def _finite(values: object, what: str, dtype: type[np.generic]) -> NDArray[Any]:
    try:
        array = np.asarray(values)
        casting: Any = "same_kind" if array.dtype.kind == "c" else "unsafe"
        array = array.astype(dtype, order="C", casting=casting, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be numbers in a regular array: {error}.") from None
    finite = np.isfinite(array)
    if not finite.all():
        raise InputError(f"{what} must be finite, but {describe_first(array, ~finite)}.")
    return array


def describe_first(array: NDArray[Any], faulty: NDArray[np.bool_]) -> str:
    """Name the first faulty entry of an array, for an error message."""
    index = np.unravel_index(np.argmax(faulty), array.shape)
    return f"entry {[int(i) for i in index]} is {array[index]}" if index else f"it is {array}"
