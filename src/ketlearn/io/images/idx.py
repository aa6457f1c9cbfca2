"""IDX, the format of MNIST: two zero bytes, a type, the number of axes, their lengths, and the values."""

import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.errors import InputError, located
from ketlearn.io.images.collection import Images, check_size
from ketlearn.io.text import reading, unpacked

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(path: Path) -> bool:
    """Say whether a file, which may be gzipped, starts as IDX does."""
    with reading(str(path)), path.open("rb") as stream:
        head = unpacked(stream)[0]
    return len(head) > 3 and head[:2] == b"\0\0" and head[2] in _TYPES


def read_idx(path: Path, labels: Path | None) -> Images:
    """Read images, with the labels from the file given or from the one that MNIST puts beside them."""
    pixels = _array(path, 3, "images")
    if labels is None:
        name = path.name.removesuffix(".gz").replace("images", "labels").replace("idx3", "idx1")
        beside = (path.with_name(name + ending) for ending in ("", ".gz"))
        labels = next((other for other in beside if other.is_file() and "labels" in name), None)
    named = None if labels is None else _array(labels, 1, "labels")
    with located(f"{path}{f' and {labels}' if labels else ''}"):
        return replace(Images.from_arrays(pixels, named), files=(labels,) if labels else ())


def _array(path: Path, axes: int, what: str) -> NDArray[Any]:
    wrong = InputError(f"{path} is not an IDX file of {what}. Give one such as train-{what}-idx{axes}-ubyte.")
    if not is_idx(path):
        raise wrong
    with reading(str(path)), path.open("rb") as stream:
        (head, blocks), start = unpacked(stream), 4 + 4 * axes
        if head[3] != axes or len(head) < start:
            raise wrong
        shape, kind = struct.unpack(f">{axes}I", head[4:start]), np.dtype(_TYPES[head[2]])
        check_size(math.prod(shape), path)
        size = start + math.prod(shape) * kind.itemsize
        data = bytearray()  # which grows only as far as the file bears its header out
        while len(data) <= size and (block := next(blocks, b"")):
            data += block
    if len(data) != size:
        raise InputError(
            f"{path} is {'shorter' if len(data) < size else 'longer'} than the {shape[0]:,} {what} "
            "that its header promises. Fetch it again."
        )
    return np.frombuffer(data, kind, offset=start).reshape(shape)
