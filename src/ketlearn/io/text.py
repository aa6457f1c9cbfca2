"""Text from a file or a pipe, in chunks of whole lines, as soon as they arrive."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike

Source: TypeAlias = PathLike | IO[bytes] | IO[str]

CHUNK_BYTES = 2**20
MAX_TEXT = 2**30  # characters in one line, or in a document that must be read whole
_SAMPLE_BYTES = 2**14
# Few candidates, and UTF-8 wins if it fits: on short files the detector often ranks a code page first.
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive. Save the table in it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the table in it as CSV",
    b"\x89HDF": "an HDF5 file. Load its arrays in Python, or save them as CSV",
    b"\x93NUMPY": "a NumPy array. Load it in Python, or save it as CSV",
    b"BZh9": "packed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "packed with xz. Unpack it, or use gzip",
}


@dataclass
class Text:
    """An open source. Each of its chunks is whole lines, and each line ends in a line feed."""

    name: str
    path: Path | None
    chunks: Iterator[str]

    def first_line(self) -> str:
        """Return the start of the first line that is neither empty nor a comment, and consume nothing."""
        held, found, size = [], "", 0
        for chunk in self.chunks:
            held.append(chunk)
            lines = (line.strip() for line in chunk[: CHUNK_BYTES // 16].split("\n"))
            found = next((line for line in lines if line and not line.startswith(("#", "//", "%"))), "")
            size += len(chunk)
            if found or size > CHUNK_BYTES:
                break
        self.chunks = chain(held, self.chunks)
        return found

    def read(self) -> str:
        """Return all that is left."""
        parts, size = [], 0
        for chunk in self.chunks:
            parts.append(chunk)
            size += len(chunk)
            _check_length(size, self.name)
        return "".join(parts)

    def error(self, line: int, problem: object) -> InputError:
        """Return the error for a fault in a line."""
        return InputError(f"{self.name}, line {line}: {problem}")


@contextmanager
def open_text(source: Source, *, exact: bool = False, encoding: str | None = None) -> Iterator[Text]:
    """Open a path, "-" for standard input, or an open file, which is left open. It may be gzipped.

    Bytes that cannot be decoded are replaced, unless every character matters: `exact` refuses them.
    """
    with ExitStack() as stack:
        stream: Any = source
        if isinstance(source, str) and source == "-":
            name, path, stream = "standard input", None, getattr(sys.stdin, "buffer", sys.stdin)
        elif isinstance(source, str | os.PathLike):
            name, path = str(source), Path(source)
            with reading(name):
                stream = stack.enter_context(path.expanduser().open("rb"))
        else:
            known = getattr(source, "name", None)
            name, path = (known, Path(known)) if isinstance(known, str) else ("the input", None)
        if not hasattr(stream, "read"):
            raise InputError(f"Cannot read a {type(stream).__name__}. Give a path or an open file.")
        yield Text(name, path, _whole_lines(_pieces(stream, name, exact, encoding), name))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a failure to read into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None


def _pieces(stream: Any, name: str, exact: bool, encoding: str | None) -> Iterator[str]:
    with reading(name):
        if isinstance(stream, io.TextIOWrapper) and not stream.seekable():
            # A text pipe can only wait for a line or for a full buffer, so read the bytes beneath it.
            # It refuses to be reconfigured if it has read ahead, and then those bytes would miss some.
            with suppress(io.UnsupportedOperation):
                stream.reconfigure(encoding=stream.encoding, errors=stream.errors)
                stream = stream.buffer
        if isinstance(stream.read(0), str):
            live = isinstance(stream, io.IOBase) and not stream.seekable()
            yield from iter(stream.readline if live else lambda: stream.read(CHUNK_BYTES), "")
        else:
            yield from _decoded(getattr(stream, "read1", stream.read), name, exact, encoding)


def _decoded(read: Callable[[int], bytes], name: str, exact: bool, encoding: str | None) -> Iterator[str]:
    from charset_normalizer import from_bytes

    head = _head(read, lambda seen: len(seen) >= 2)
    if head.startswith(b"\x1f\x8b"):
        read, head = gzip.GzipFile(fileobj=_Replay(head, read)).read1, b""
    head = _head(read, lambda seen: len(seen) >= 4 and (b"\n" in seen or b"\r" in seen), head)
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{name} is {what}.")
    # The sample must end between characters.
    sample = head[:_SAMPLE_BYTES]
    wide = sample.count(0) > 1
    sample = sample[: len(sample) // 4 * 4 if wide else sample.rfind(b"\n") + 1 or None]
    if exact and not encoding and not wide:
        # Only a character past ASCII tells the encodings apart, and the first may come late.
        while head and head.isascii():
            yield head.decode()
            head = read(CHUNK_BYTES)
        head += read(CHUNK_BYTES)
        encoding = "cp1252" if _is_western(head) else "utf_8"
    elif not encoding:
        matches = from_bytes(sample, cp_isolation=_WIDE if wide else _NARROW, threshold=100)
        encoding = next(
            (m.encoding for m in matches if wide or m.encoding == "utf_8"), "cp1252" if matches else "utf_8"
        )
    try:
        "a".encode(encoding)
        decoder = codecs.getincrementaldecoder(encoding)("strict" if exact else "replace")
        first = decoder.decode(head)
        if "\0\0" in first[:_SAMPLE_BYTES]:
            raise InputError(f"{name} is not a text file. Save the data as CSV or JSON.")
        yield first
        while data := read(CHUNK_BYTES):
            yield decoder.decode(data)
        yield decoder.decode(b"", True)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Give one such as utf-8 or cp1251.") from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise InputError(
            f"{name} is not {error.encoding} text near {near!r}. "
            "Save it as UTF-8, or name its encoding (--encoding)."
        ) from None


def _is_western(data: bytes) -> bool:
    """Say whether bytes look like Windows-1252: next to no UTF-8, and accents only here and there."""
    decoded = data.decode(errors="replace")
    faults = decoded.count("\ufffd")
    characters = len(decoded) - len(decoded.encode("ascii", "ignore")) - faults
    return faults > 10 * characters and not re.search(rb"[\x80-\xff]{4}", data)


def _head(read: Callable[[int], bytes], enough: Callable[[bytes], bool], head: bytes = b"") -> bytes:
    while not enough(head) and len(head) < _SAMPLE_BYTES and (data := read(CHUNK_BYTES)):
        head += data
    return head


class _Replay(io.RawIOBase):
    """A stream with its first bytes put back. Its reads do not wait to be filled."""

    def __init__(self, head: bytes, read: Callable[[int], bytes]) -> None:
        self._head, self._read = io.BytesIO(head), read

    def read(self, size: int = -1) -> bytes:
        data = self._head.read(size) or self._read(size)
        # gzip takes the two bytes that open a member in one read.
        return data + self._read(1) if size == 2 and len(data) == 1 else data


def _whole_lines(pieces: Iterator[str], name: str) -> Iterator[str]:
    partial: list[str] = []
    size, after_return = 0, False
    for piece in filter(None, pieces):
        text = piece.removeprefix("\n") if after_return else piece
        after_return = piece.endswith("\r")
        if "\r" in text:
            text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
        if not text.isascii():
            text = text.replace("\ufeff", "")  # each file of a concatenation brings its byte-order mark
        if end := text.rfind("\n") + 1:
            yield "".join([*partial, text[:end]])
            partial, size = [], 0
        partial.append(text[end:])
        size += len(text) - end
        _check_length(size, name)
    if last := "".join(partial).rstrip("\x1a"):
        yield last + "\n"


def _check_length(size: int, name: str) -> None:
    if size > MAX_TEXT:
        raise InputError(
            f"{name} is past the limit of {MAX_TEXT >> 30} GiB for one line or document. "
            "Write it as CSV or JSON Lines, which may have any length."
        )
