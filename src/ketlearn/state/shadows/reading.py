"""Shadows from files of shots."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_ARCHIVE_BYTES
from ketlearn.io.cells import shown
from ketlearn.io.text import Source
from ketlearn.state.formats.groups import by_label
from ketlearn.state.formats.options import Reading, ReadingOptions
from ketlearn.state.records import Records
from ketlearn.state.shadows.shadow import Shadow
from ketlearn.state.shadows.table import shot_rows
from ketlearn.state.vocabulary import QubitNames

_ARRAYS = "Save the arrays unitaries and outcomes, or bases and outcomes, under those names."


def read_shadow(source: Source, *, zero: str | None = None, **options: Unpack[ReadingOptions]) -> Shadow:
    r"""Read shots on any number of qubits.

    Args:
        source: A table `basis,outcome[,count]`, as a path, "-" for standard input, an open file or a data
            frame. Or the path of an .npz file with the arrays `unitaries` and `outcomes` of
            `Shadow.from_unitaries`, or `bases`, `outcomes` and perhaps `counts` of `Shadow.from_arrays`.
        zero: The end of a basis at which qubit 0 lies: "left", the default, or "right" as in Qiskit.
        **options: Those of `read_counts`. A column that labels different states is refused: use
            `read_shadows`, or name the column in `pool` to add them up.

    Returns:
        The shadow. Its `notes` list whatever the reader assumed.

    Raises:
        InputError: If the source cannot be read. It names the line and the way out.

    >>> import io
    >>> read_shadow(io.StringIO("basis,outcome\nXZ,01\nYZ,11"), zero="right").expect("Z0").value
    -1.0
    """
    _check_zero(zero)
    if holds_arrays(source):
        return _numbered(_read_arrays(Path(source).expanduser()), zero)  # type: ignore[arg-type]
    return _numbered(Shadow(shot_rows(source, Reading(**options))), zero)


def read_shadows(
    source: Source, by: str | Sequence[str], *, zero: str | None = None, **options: Unpack[ReadingOptions]
) -> dict[str, Shadow]:
    """Read the shots of several states from one table, as `read_groups` reads counts.

    Args:
        source: A table, as for `read_shadow`.
        by: The column that labels the states.
        zero: As for `read_shadow`.
        **options: Those of `read_counts`.

    Returns:
        The shadow of each label, in the order that the labels appear.

    Raises:
        InputError: As `read_shadow` does, or if there is no such column.
    """
    _check_zero(zero)
    if holds_arrays(source):
        raise InputError(f"{source} holds arrays, which have no column {shown(by)}. Leave out by.")
    groups: dict[str, Iterable[Records]] = dict(by_label(shot_rows(source, Reading(by, **options))))
    return {label: _numbered(Shadow(blocks), zero) for label, blocks in groups.items()}


def holds_arrays(source: object) -> bool:
    """Say whether a source is the path of an .npz file."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz"


def _check_zero(zero: str | None) -> None:
    if zero not in (None, "left", "right"):
        raise InputError(f"zero is {shown(zero)}. Give left or right: the end at which qubit 0 lies.")


def _numbered(shadow: Shadow, zero: str | None) -> Shadow:
    if zero:
        names = range(shadow.qubits)[:: 1 if zero == "left" else -1]
        shadow.qubit_names = QubitNames(shadow.qubits, names, zero)
    return shadow


def _read_arrays(path: Path) -> Shadow:
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
            assert file.zip
            if sum(member.file_size for member in file.zip.infolist()) > MAX_ARCHIVE_BYTES:
                raise InputError(f"it unpacks to more than the limit of {MAX_ARCHIVE_BYTES >> 30} GiB.")
            keys = {key.lower(): key for key in file}
            wanted = keys.keys() & {"unitaries", "bases", "outcomes", "counts"}
            arrays: dict[str, Any] = {name: file[keys[name]] for name in wanted}
        if wanted == {"unitaries", "outcomes"}:
            return Shadow.from_unitaries(**arrays)
        if wanted - {"counts"} == {"bases", "outcomes"}:
            return Shadow.from_arrays(**arrays)
        raise InputError(f"it holds {shown(list(keys.values()))}. {_ARRAYS}")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, MemoryError):
        raise InputError(
            f"{path} is damaged, or holds Python objects, which are never loaded. {_ARRAYS}"
        ) from None
