"""Samples, from arrays and data frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals, describe_first
from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown
from ketlearn.io.numbers import is_missing
from ketlearn.loader.grid import default_names


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows of finite numbers.

    Attributes:
        values: Of shape (rows, columns).
        names: One for each column.
        weights: Of shape (rows,), or None if all rows count alike.
        skipped: The number of rows that had a value missing.
    """

    values: Reals
    names: tuple[str, ...]
    weights: Reals | None = None
    skipped: int = 0

    @property
    def shares(self) -> Reals | None:
        """The weights, if any, scaled so that the largest is 1."""
        return None if self.weights is None else self.weights / self.weights.max()

    @classmethod
    def of(cls, data: Any, weights: Any = None, names: Sequence[str] | None = None) -> "Samples":
        """Check samples, and skip the rows that have a NaN.

        Args:
            data: A vector, an array of shape (rows, columns), a dict of columns, a series or a data frame.
            weights: Of shape (rows,), or the name of a column of `data`.
            names: The names of an array's columns.

        Returns:
            The rows that are whole.

        Raises:
            InputError: If a value is infinite or no number, a weight is negative, or no row is left.
        """
        if isinstance(data, Samples):
            if weights is not None:
                raise InputError("Samples that were read carry their weights. Name the column when reading.")
            return data
        if isinstance(data, Mapping) or hasattr(data, "columns"):
            keys = list(data if isinstance(data, Mapping) else data.columns)
            if isinstance(weights, str):
                if weights not in keys:
                    raise InputError(f"There is no column {weights!r} of weights among {shown(keys)}.")
                keys.remove(weights)
                weights = data[weights]
            names, columns = [str(key) for key in keys], [_numbers(data[k], f"Column {k!r}") for k in keys]
            if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
                raise InputError("Give at least one column, and the same number of values in each.")
            values = np.stack(columns, axis=1)
        else:
            values = _numbers(data, "The samples")
            if values.ndim == 1:
                name = getattr(data, "name", None)
                values, names = values[:, None], names or ([str(name)] if name else None)
        if values.ndim != 2 or not values.size:
            raise InputError(f"The samples have shape {values.shape}. Give a vector, or one row a sample.")
        missing = np.isnan(values).any(axis=1) if np.isnan(values.min()) else np.zeros(len(values), bool)
        if weights is not None:
            weights = _numbers(weights, "The weights")
            if weights.shape != missing.shape:
                raise InputError(f"The weights have shape {weights.shape}. Give one a row: {missing.shape}.")
            if (weights < 0).any():
                raise InputError(
                    f"The weights must not be negative, but {describe_first(weights, weights < 0)}."
                )
            missing |= np.isnan(weights)
            weights = weights[~missing]
        if missing.all():
            raise InputError(f"Each of the {len(values):,} rows has a missing value, so none is left to fit.")
        if weights is not None and not weights.any():
            raise InputError("Every weight is zero. Give some row a weight above zero.")
        kept = values[~missing] if missing.any() else values
        return cls(
            kept, tuple(names or default_names(kept.shape[1])), weights, int(np.count_nonzero(missing))
        )


def _numbers(values: Any, what: str) -> Reals:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "OUT":
            cells = [np.nan if is_missing(str(cell)) else cell for cell in array.ravel().tolist()]
            array = np.array(cells, float).reshape(array.shape)
        array = array.astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be real numbers in a regular array: {error}.") from None
    if np.ma.isMaskedArray(values):
        array = np.where(np.ma.getmaskarray(values), np.nan, array)
    if np.isinf(array).any():
        raise InputError(
            f"{what} must be finite, or NaN if missing, but {describe_first(array, np.isinf(array))}."
        )
    return array
