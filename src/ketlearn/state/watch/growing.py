"""Read a log while another program writes it."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO, cast

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike
from ketlearn.state.read import read_rows
from ketlearn.state.records import Records

_POLL_SECONDS = 0.25
_KEPT = 4096  # bytes from each end of what has been read, by which the log is known again
_PACKED = (b"PK\x03\x04", b"PAR1", b"\x1f\x8b", b"BZh", b"\xfd7zX")  # xlsx, Parquet, gzip, bzip2 and xz


def follow(path: PathLike, *, patience: float | None = None, **options: Any) -> Iterator[Records]:
    """Yield the rows of a log from its start, and then each new one as it is written.

    A line counts once it has its line end. A log that is rewritten whole, with more rows, goes on from where
    it was. One that is emptied, or replaced by another, is read from its start as the rows that follow on.

    Args:
        path: A table or JSON Lines. If it does not exist yet, it is waited for.
        patience: End once the log has not grown for so many seconds. By default it never ends.
        **options: Those of `read_rows`.

    Yields:
        Blocks of rows, for `state.track` with `live=True`.

    Raises:
        InputError: At a bad line, if the log is packed or its folder is missing, or if rows that have been
            read are changed.
    """
    with closing(GrowingLog(path, patience=patience)) as log:
        yield from read_rows(cast(BinaryIO, log), **options)


class GrowingLog:
    """A file as a stream that waits for more, and gives only whole lines. See `follow`.

    Args:
        path: The file.
        patience: The seconds without growth after which the stream ends, if it is to.
        restarted: Is called when another log has taken the place of the one before.

    Raises:
        InputError: If the folder of the file does not exist.
    """

    endless = True  # so that a reader does not wait for the end of a document

    def __init__(
        self, path: PathLike, *, patience: float | None = None, restarted: Callable[[], None] = lambda: None
    ) -> None:
        self.name, self._path = os.fspath(path), Path(path).expanduser()
        if not self._path.parent.is_dir():
            raise InputError(f"Cannot follow {path}: its folder does not exist.")
        self._patience, self._restarted = patience, restarted
        self._file: BinaryIO | None = None
        self._offset, self._head, self._tail = 0, b"", b""

    def read(self, size: int) -> bytes:
        """Return the next whole lines, of `size` bytes at most, once there are any."""
        start = time.monotonic()
        while size and not (lines := self._poll(size)):
            if sys.platform == "win32":  # where the writer could not replace a file that we hold open
                self.close()
            if self._patience is not None and time.monotonic() - start >= self._patience:
                return b""
            time.sleep(_POLL_SECONDS)
        return lines if size else b""

    def close(self) -> None:
        """Let go of the file. A later `read` opens it again."""
        if self._file:
            self._file.close()
        self._file = None

    def _poll(self, size: int) -> bytes:
        try:
            self._file = self._file or self._path.open("rb", buffering=0)
            # A log that was renamed is read to its end first. Its writer has moved on once the new one has
            # begun.
            named = self._path.stat() if self._path.exists() else None
            replaced = named and named.st_size and not os.path.samestat(named, os.fstat(self._file.fileno()))
        except FileNotFoundError:
            return b""
        if (lines := self._new_lines(self._file, size)) or not replaced:
            return lines
        self.close()
        return self._poll(size)

    def _new_lines(self, file: BinaryIO, size: int) -> bytes:
        file.seek(self._offset - len(self._tail))
        data = file.read(len(self._tail) + size)
        known, new = data[: len(self._tail)], data[len(self._tail) :]
        # A writer that keeps its place in a file that was emptied leaves zeros up to there.
        if known not in (self._tail, bytes(len(self._tail))):
            return self._new_lines(file, size) if self._starts_afresh(file, len(known)) else b""
        if not self._offset and new.startswith(_PACKED):
            raise InputError(f"{self.name} is packed, and cannot be read as it grows. Write it as plain CSV.")
        end = max(new.rfind(b"\n"), new.rfind(b"\r")) + 1
        # In UTF-16 a zero completes the line end. A line that is longer than `size` comes in pieces.
        lines = new[: end + (new[end : end + 1] == b"\0")] if end else new * (len(new) == size)
        self._offset += len(lines)
        self._head, self._tail = (self._head + lines[:_KEPT])[:_KEPT], (known + lines[-_KEPT:])[-_KEPT:]
        return lines

    def _starts_afresh(self, file: BinaryIO, found: int) -> bool:
        """Decide on a file that no longer ends as it did, of whose old end `found` bytes are there."""
        file.seek(0)
        if not self._head.startswith(file.read(len(self._head))):
            self._offset, self._head, self._tail = 0, b"", b""
            self._restarted()
            return True
        file.seek(self._offset - len(self._tail))
        if found == len(self._tail) and len(again := file.read(found)) == found and again != self._tail:
            raise InputError(
                f"{self.name} was rewritten with changes to rows that are already counted. Only add rows to "
                "a log that is followed, or start again."
            )
        return False  # it is being written again from its start
