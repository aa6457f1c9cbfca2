"""Keep two commands from each saving over the other's changes."""

import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from ketlearn.core.errors import InputError


def taking_turns(path: Path) -> AbstractContextManager[None]:
    """Wait until no other command is changing this file, and keep the others waiting within the block.

    The lock is on a hidden file beside it, because saving replaces the file itself.
    """
    return _locked(path, path.resolve().parent, path.resolve().name.casefold(), timeout=-1)


def alone(checkpoint: Path | None) -> AbstractContextManager[None]:
    """Refuse at once a checkpoint that another run has in hand. Waiting for one on a pipe might never end.

    The lock lies among the temporary files, so that a run that is killed leaves nothing beside the user's.
    A run that cannot see it, such as one on another machine, is refused when it comes to save.
    """
    if not checkpoint:
        return nullcontext()
    return _locked(checkpoint, Path(tempfile.gettempdir()), os.path.normcase(checkpoint.resolve()), timeout=0)


@contextmanager
def _locked(path: Path, folder: Path, key: str, timeout: float) -> Iterator[None]:
    """The system lifts a lock when a command is killed, so a file that is left behind holds up nobody."""
    from filelock import FileLock, Timeout

    marker = folder / f".ketlearn-{zlib.crc32(os.fsencode(key)):08x}.lock"
    with ExitStack() as stack:
        try:
            if folder.is_dir():  # filelock would make it
                stack.enter_context(FileLock(marker, timeout, mode=0o666))  # users may share a folder
                if sys.platform != "win32":  # there, filelock deletes it
                    stack.callback(_remove, marker)
        except Timeout:
            raise InputError(
                f"Another run is using the checkpoint {path}, so nothing was counted. Wait until it ends, or "
                "give this run its own checkpoint."
            ) from None
        except OSError as error:
            # Go on in a read-only folder, where nothing can be saved, and on a disk that has no locks.
            if isinstance(error, PermissionError) and os.path.lexists(marker):
                raise InputError(
                    f"Cannot lock {path}: {marker} cannot be written. Delete it, if no command is running."
                ) from None
        yield


def _remove(marker: Path) -> None:
    """Delete the file while we still hold it: whoever waits on it then finds it gone, and makes another."""
    with suppress(OSError):
        marker.unlink()
