"""Saved results: versioned NPZ files with no pickle in them."""

import json
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_ARCHIVE_BYTES
from ketlearn.io.atomic import PathLike, replacing

VERSION = 2
_HEADER = "ketlearn"
_OTHER_FORMATS = r"\.(csv|tsv|txt|jsonl?|gz|xlsx|parquet|npy|qasm|html|png|svg|pdf)"

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, SyntaxError, EOFError, RuntimeError),
    *(LookupError, TypeError, ValueError, AttributeError, ArithmeticError),  # from a builder
)

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Archive:
    """What a file holds: its kind of object, settings that JSON can carry, and named arrays."""

    kind: str
    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    version: int = VERSION  # of the format that it was read from

    def save(self, path: PathLike) -> None:
        """Write the archive to exactly this path, atomically."""
        check_name(path)
        header = json.dumps({"version": VERSION, "kind": self.kind, "settings": self.settings})
        with replacing(path) as stream:
            np.savez(stream, allow_pickle=False, **{_HEADER: np.array(header)}, **self.arrays)


def check_name(path: PathLike) -> None:
    """Refuse a name that promises another format: it is more likely someone's data than a place for ours."""
    if re.fullmatch(_OTHER_FORMATS, suffix := Path(path).suffix.lower()):
        raise InputError(f"A saved result is an NPZ file, not {suffix}. Name it {Path(path).stem}.npz.")


def load(path: PathLike, builders: Mapping[str, Callable[[Archive], Loaded]]) -> Loaded:
    """Open an archive, and hand it to the builder of its kind.

    Args:
        path: The file.
        builders: A function for each kind that is accepted. It may index the archive freely: a missing or
            misshapen part is reported as a damaged file.

    Returns:
        What the builder returns.

    Raises:
        InputError: If the file cannot be read, is damaged, is of another kind, or has a newer format.
    """
    try:
        archive = _read(path)
        if archive.kind not in builders:
            raise InputError(
                f"it holds a saved {archive.kind}, where a saved {' or '.join(builders)} is needed."
            )
        return builders[archive.kind](archive)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except MemoryError:
        raise InputError(f"{path} is damaged, or needs more memory than there is.") from None
    except _DAMAGE:
        raise InputError(f"{path} is damaged, or is not a file that ketlearn saved.") from None


def _read(path: PathLike) -> Archive:
    with zipfile.ZipFile(path) as zipped:
        # `save` does not compress, so whatever it wrote opens.
        most = max(MAX_ARCHIVE_BYTES, Path(path).stat().st_size)
        if sum(member.file_size for member in zipped.infolist()) > most:
            raise InputError(f"it unpacks to more than the limit of {MAX_ARCHIVE_BYTES >> 30} GiB.")
        header = json.loads(str(_array(zipped, f"{_HEADER}.npy", "U")))
        if header["version"] > VERSION:
            raise InputError(f"it has format version {header['version']}. Upgrade ketlearn to open it.")
        names = [name for name in zipped.namelist() if name != f"{_HEADER}.npy"]
        arrays = {name.removesuffix(".npy"): _array(zipped, name, "biufc") for name in names}
    return Archive(header["kind"], header["settings"], arrays, header["version"])


def _array(zipped: zipfile.ZipFile, name: str, kinds: str) -> NDArray[Any]:
    """Read an array, once its header is seen to promise no more than is there."""
    if zipped.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("not as NumPy packs it")
    with zipped.open(name) as member:
        npy.read_magic(member)
        shape, _, kind = npy.read_array_header_1_0(member)
        size = math.prod(shape) * kind.itemsize
        if (
            kind.kind not in kinds
            or not kind.itemsize
            or member.tell() + size != zipped.getinfo(name).file_size
        ):
            raise ValueError("not the array that it claims to be")
        member.seek(0)
        return np.asarray(npy.read_array(member, allow_pickle=False), kind.newbyteorder("="))


def is_archive(path: PathLike) -> bool:
    """Say whether a path is that of a saved result. A workbook is a zip file too."""
    try:
        if not Path(path).is_file():  # looking into a pipe would consume it
            return False
        with zipfile.ZipFile(path) as zipped:
            return f"{_HEADER}.npy" in zipped.namelist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return Path(path).suffix.lower() == ".npz"
