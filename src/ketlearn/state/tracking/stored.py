"""Rows that wait inside a saved file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.state.records import Records

_COLUMNS = "basis", "outcome", "count", "effects", "exposure", "accidentals", "time"


def rows_to_arrays(rows: Records | None, prefix: str) -> dict[str, NDArray[Any]]:
    """Return the columns of any rows, under a prefix."""
    columns = {name: getattr(rows, name) for name in _COLUMNS} if rows else {}
    if rows and rows.preparation is not None:  # as code points, since an archive holds no text
        columns["preparation"] = rows.preparation.copy().view(np.uint32).reshape(len(rows), -1)
    return {f"{prefix}.{name}": column for name, column in columns.items() if column is not None}


def rows_from_arrays(
    arrays: Mapping[str, NDArray[Any]], prefix: str, qubits: int, settings: int
) -> Records | None:
    """Return the rows that `rows_to_arrays` gave. Raise on an index or a shape that is wrong."""
    columns: dict[str, Any] = {
        name: arrays[key] for name in _COLUMNS if (key := f"{prefix}.{name}") in arrays
    }
    if not columns:
        return None
    size, d, effects = len(columns["count"]), 2**qubits, columns.pop("effects", None)
    if (points := arrays.get(f"{prefix}.preparation")) is not None:
        columns["preparation"] = np.array(["".join(map(chr, label)) for label in points.tolist()])
    if effects is None:
        np.ravel_multi_index((columns["basis"], columns["outcome"]), (settings, d))
    else:
        effects = effects.reshape((len(columns["exposure"]),) + (d,) * min(effects.ndim - 1, 2)).astype(
            complex
        )
    return Records(
        dims=(2,) * qubits, effects=effects, **{name: each.reshape(size) for name, each in columns.items()}
    )
