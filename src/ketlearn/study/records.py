"""What a trial returned, checked and as bytes: a line of JSON, then the arrays as they lie in memory."""

import json
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.errors import InputError
from ketlearn.study.trials import Outcome


def encode(returned: object, taken: Collection[str]) -> bytes:
    """Return the record of a trial's rows or `Outcome`. No column may have a name that is `taken`."""
    rows, arrays = returned if isinstance(returned, Outcome) else (returned, {})
    if not isinstance(rows, Mapping):
        raise InputError(f'A trial returns columns, such as {{"error": 0.1}}, not a {type(rows).__name__}.')
    columns = {str(name): _column(name, column) for name, column in rows.items()}
    lengths = {name: len(column) for name, column in columns.items() if column.ndim}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns of a trial must have one length, not {lengths}.")
    if clashes := [name for name in columns if name in taken]:
        raise InputError(f"The results already have a column {clashes[0]!r}. Give yours another name.")
    others = {str(name): np.asarray(array) for name, array in arrays.items()}
    for name, array in others.items():
        if array.dtype.kind not in "biufcU":
            raise InputError(f"The array {name!r} must hold numbers or text, not {array.dtype}.")
    header = [[(name, one.dtype.str, one.shape) for name, one in part.items()] for part in (columns, others)]
    content = (array.tobytes() for array in (*columns.values(), *others.values()))
    return b"".join([json.dumps(header).encode(), b"\n", *content])


def decode(record: bytes) -> Outcome:
    """Invert `encode`. The arrays are views of the record. A lone value has no dimensions."""
    offset = record.index(b"\n") + 1
    parts: list[dict[str, NDArray[Any]]] = [{}, {}]
    for part, listed in zip(parts, json.loads(record[:offset]), strict=True):
        for name, dtype, shape in listed:
            part[name] = np.frombuffer(record, dtype, math.prod(shape), offset).reshape(shape)
            offset += part[name].nbytes
    return Outcome(*parts)


def _column(name: object, given: Any) -> NDArray[Any]:
    with suppress(TypeError, ValueError):
        column = np.asarray(given)
        if column.ndim <= 1 and column.dtype.kind in "bUifuO":  # objects may be numbers, with None for gaps
            whole = float if column.dtype.kind == "u" and (column >= 2**63).any() else np.int64
            kind = {"i": whole, "u": whole, "f": float, "O": float}.get(column.dtype.kind, column.dtype)
            return column.astype(kind)
    raise InputError(
        f"The column {name!r} must be a value or a flat list, of real numbers or of text. "
        "Return other arrays in an Outcome."
    )
