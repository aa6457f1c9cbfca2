"""Write a file so that a failure never damages the one already there."""

import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from ketlearn.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

# Windows does not replace a file that any program has open. These are the seconds that we wait for
_READER_SECONDS = 1.0  # a plot, a backup or a virus scanner to close it,
_HOLDER_SECONDS = 10.0  # and a program that also forbids writing to it, as spreadsheets do.
_PAUSE_SECONDS = 0.02


class FileInUse(InputError):
    """Another program keeps a file from being written. A later try may succeed."""


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write a file atomically.

    Args:
        path: The file to write. A device or a named pipe is written directly.

    Yields:
        A new binary file, which takes the place of `path` only once it is whole and on disk.

    Raises:
        InputError: If it cannot be written. Unless the message says otherwise, nothing was changed.
    """
    try:
        if Path(path).is_char_device() or Path(path).is_fifo():
            with Path(path).open("wb") as stream:
                yield stream
            return
        target = Path(path).resolve()
        draft = target.with_name(f".ketlearn-{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as stream:
                if target.is_file():
                    shutil.copymode(target, draft)
                yield stream
                _to_disk(stream)
            held = _replace(draft, target)
        except BaseException:
            _discard(draft)
            raise
        if held:
            _copy_into(held, draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Nothing was changed.") from None


def _replace(draft: Path, target: Path) -> BinaryIO | None:
    """Rename the draft. If the target stays in use and can only be written into, return it, open for that."""
    start = time.monotonic()
    while True:
        try:
            draft.replace(target)
            return None
        except PermissionError:
            if target.is_dir() or (target.exists() and not os.access(target, os.W_OK)):
                raise
        if (waited := time.monotonic() - start) >= _READER_SECONDS:
            with suppress(PermissionError, FileNotFoundError):
                return target.open("r+b")
        if waited >= _HOLDER_SECONDS:
            raise FileInUse(
                f"Cannot write {target}: another program has it open. Close it there. Nothing was changed."
            )
        time.sleep(_PAUSE_SECONDS)


def _copy_into(stream: BinaryIO, draft: Path, target: Path) -> None:
    """Write over an open file. Until that is on disk, the draft stays as a whole copy."""
    try:
        with stream, draft.open("rb") as source:
            shutil.copyfileobj(source, stream)
            stream.truncate()
            _to_disk(stream)
    except (OSError, KeyboardInterrupt) as error:
        raise InputError(
            f"Cannot finish writing {target}, which another program has open: "
            f"{getattr(error, 'strerror', 'interrupted')}. Close it there, and put {draft} in its place."
        ) from None
    _discard(draft)


def _to_disk(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())


def _discard(draft: Path) -> None:
    with suppress(OSError):
        draft.chmod(stat.S_IWUSR)  # Windows does not delete a read-only file
    with suppress(OSError):
        draft.unlink()
