"""Keep two commands from each saving over the other's changes."""

import hashlib
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ketlearn.core.errors import InputError


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """Wait until no other command is changing this file, and keep the others waiting within the block.

    The lock is on a hidden file beside it, because saving replaces the file itself. The system lifts the lock
    when a command is killed, so a lock file that is left behind holds up nobody.
    """
    from filelock import FileLock

    target = path.resolve()
    marker = target.parent / f".ketlearn-{zlib.crc32(os.fsencode(target.name.casefold())):08x}.lock"
    with ExitStack() as stack:
        try:
            if target.parent.is_dir():  # filelock would make it
                stack.enter_context(FileLock(marker, mode=0o666))  # a folder may be shared by several users
                stack.callback(_remove, marker)
        except OSError as error:
            # Go on in a read-only folder, where nothing can be saved, and on a disk that has no locks.
            if isinstance(error, PermissionError) and os.path.lexists(marker):
                raise InputError(
                    f"Cannot lock {path}: {marker} cannot be written. Delete it, if no command is running."
                ) from None
        yield


@contextmanager
def alone(checkpoint: Path | None) -> Iterator[None]:
    """Refuse at once a checkpoint that another run has in hand. Waiting for one on a pipe might never end.

    The lock lies among the temporary files, so that a run that is killed leaves nothing beside the user's.
    A run that cannot see it, such as one on another machine, is refused when it comes to save.
    """
    with ExitStack() as stack:
        if checkpoint:
            from filelock import FileLock, Timeout

            name = hashlib.sha256(os.fsencode(os.path.normcase(checkpoint.resolve()))).hexdigest()[:32]
            try:
                stack.enter_context(FileLock(Path(tempfile.gettempdir(), f"ketlearn-{name}.lock"), timeout=0))
            except Timeout:
                raise InputError(
                    f"Another run is using the checkpoint {checkpoint}, so nothing was counted. Wait until "
                    "it ends, or give this run its own checkpoint."
                ) from None
            except OSError:  # another user's lock, or a folder that cannot be written
                pass
        yield


def _remove(marker: Path) -> None:
    """Delete the file while we still hold it: whoever waits on it then finds it gone, and makes another."""
    if sys.platform != "win32":  # there, filelock does it
        with suppress(OSError):
            marker.unlink()
