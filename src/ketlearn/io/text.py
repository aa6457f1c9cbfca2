"""Text from a file or a pipe, in chunks of whole lines, as soon as they arrive."""

import codecs
import io
import json
import os
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, TypeAlias

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_TEXT
from ketlearn.io.atomic import PathLike

Source: TypeAlias = PathLike | IO[bytes] | IO[str]

CHUNK_BYTES = 2**20
NAME_ENCODING = (
    "Save it as UTF-8, or name its encoding (--encoding): Excel writes cp1252 in western Europe and the "
    "Americas, cp1250 in central Europe and cp1251 for Cyrillic."
)
_HEAD = 4  # bytes, which show the packing
# What the bytes that are not UTF-8, which decode to surrogates, mean in Windows-1252.
_WINDOWS = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old or a locked workbook. Save it as xlsx without a password, or as CSV",
    b"\x89HDF": "an HDF5 file. Load its arrays in Python, or save them as CSV",
    b"\x93NUM": "a NumPy array. Load it in Python, or save it as CSV",
    b"BZh9": "packed with bzip2. Unpack it, or use gzip",
    b"\xfd7zX": "packed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or use gzip",
}


@dataclass
class Text:
    """An open source. Each of its chunks is whole lines, and each line ends in a line feed."""

    name: str
    path: Path | None
    chunks: Iterator[str]
    legacy: bool = False  # whether some bytes so far were not Unicode, and were taken as Windows-1252
    unfinished: bool = False  # whether the latest chunk is a last line that had no line end

    def head(self, lines: int) -> list[str]:
        """Return so many lines, or all if there are fewer, and consume nothing."""
        held, found = [], list[str]()
        for chunk in self.chunks:
            held.append(chunk)
            found += chunk.split("\n", lines - len(found))[:-1]
            if len(found) == lines:
                break
        self.chunks = chain(held, self.chunks)
        return found

    def first_line(self) -> str:
        """Return the start of the first line that is neither empty nor a comment, and consume nothing."""
        held, found, size = [], None, 0
        for chunk in self.chunks:
            held.append(chunk)
            found = re.search(r"(?m)^[^\S\n]*(?!#|//|%)(\S.{0,65535})", chunk)
            size += len(chunk)
            if found or size > CHUNK_BYTES:
                break
        self.chunks = chain(held, self.chunks)
        return found[1].rstrip() if found else ""

    def read(self) -> str:
        """Return all that is left."""
        parts, size = [], 0
        for chunk in self.chunks:
            parts.append(chunk)
            size += len(chunk)
            _check_length(size, self.name)
        self.unfinished = False  # a document shows for itself whether it is whole
        return "".join(parts)

    def error(self, line: int, problem: object) -> InputError:
        """Return the error for a fault in a line."""
        return InputError(f"{self.name}, line {line}: {problem}")


@contextmanager
def open_text(source: Source, *, exact: bool = False, encoding: str | None = None) -> Iterator[Text]:
    """Open a path, "-" for standard input, or an open file, which is left open.

    It may be gzipped, or a workbook. Bytes that are not Unicode are read as Windows-1252, unless `encoding`
    is named. No byte tells that code page from its neighbours, so where every letter matters, `exact` refuses
    them outside comments.
    """
    with ExitStack() as stack:
        stream: Any = source
        path = sheet = None
        if isinstance(source, str) and source == "-":
            name, stream = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        elif isinstance(source, str | os.PathLike):
            name, (path, sheet) = str(source), split_sheet(source)
            with reading(name):
                stream = stack.enter_context(path.expanduser().open("rb"))
        else:
            known = getattr(source, "name", None)
            name, path = (known, Path(known)) if isinstance(known, str) else ("the input", None)
        if not hasattr(stream, "read"):
            raise InputError(f"Cannot read a {type(stream).__name__}. Give a path or an open file.")
        text = Text(name, path, iter([]))
        lines = _whole_lines(_pieces(stream, name, sheet, encoding), name)
        text.chunks = (_ended(text, _as_windows(text, exact, chunk)) for chunk in lines)
        yield text


def split_sheet(path: PathLike) -> tuple[Path, str | None]:
    """Part the name of a workbook from that of a sheet after it.

    >>> split_sheet("runs.xlsx#Run #2")[1], split_sheet("run#2.csv")[1]
    ('Run #2', None)
    """
    match = re.fullmatch(r"(?i)(.*?\.xls[xm])#([^/\\]+)", os.fspath(path))
    return (Path(match[1]), match[2]) if match and not Path(path).exists() else (Path(path), None)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a failure to read into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, zlib.error, TokenError) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None


def _pieces(stream: Any, name: str, sheet: str | None, encoding: str | None) -> Iterator[str]:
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
            return
        head, blocks = _peek(iter(partial(getattr(stream, "read1", stream.read), CHUNK_BYTES), b""))
        if head.startswith(b"\x1f\x8b"):
            head, blocks = _peek(_unzipped(blocks))
        if what := _NOT_TEXT.get(head[:_HEAD]):
            raise InputError(f"{name} is {what}.")
        if head.startswith(b"PK\x03\x04"):
            from ketlearn.io.workbook import sheet_text

            yield from sheet_text(blocks, name, sheet)
        else:
            yield from _decoded(blocks, name, encoding or _encoding(head), bool(encoding))


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first = b""
    while len(first) < _HEAD and (block := next(blocks, b"")):
        first += block
    return first[: 2**10], chain([first], blocks)


def _encoding(head: bytes) -> str:
    # Without a byte-order mark, only ASCII shows UTF-16 by its zeros, and a title may be in another script.
    wide = re.match(rb"(?s)(?:..)*?((?:[\t-~]\0){2}|(?:\0[\t-~]){2})", head)
    found = json.detect_encoding(head)
    return json.detect_encoding(wide[1]) if wide and found == "utf-8" else found


def _unzipped(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Unpack gzip as it arrives. `gzip.open` would either wait for a full buffer, or give tiny pieces."""
    from isal import igzip_lib

    member = None
    for block in blocks:
        while block or (member and not member.needs_input):
            member = member or igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
            try:
                data, block = member.decompress(block, CHUNK_BYTES), b""
            except igzip_lib.IsalError:  # type: ignore[misc]
                raise ValueError("its gzip data is damaged") from None
            if data:
                yield data
            if member.eof:  # files that were joined
                block, member = member.unused_data.lstrip(b"\0"), None
    if member:
        raise EOFError("its gzip data ended early")


def _decoded(blocks: Iterator[bytes], name: str, encoding: str, named: bool) -> Iterator[str]:
    errors = "strict" if named or encoding != "utf-8" else "surrogateescape"
    try:
        "a".encode(encoding)  # refuses codecs that are not for text
        pieces = codecs.iterdecode(blocks, encoding, errors)
        first = next(pieces, "")
        if "\0\0" in first[: 2**14]:
            raise InputError(f"{name} is not a text file. Save the data as CSV, xlsx or JSON.")
        yield from chain([first], pieces)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Give one such as utf-8 or cp1251.") from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise InputError(f"{name} is not {encoding} text near {near!r}. {NAME_ENCODING}") from None


def _as_windows(text: Text, exact: bool, chunk: str) -> str:
    if chunk.isascii() or not re.search("[\udc80-\udcff]", chunk):
        return chunk
    if exact and (found := re.search("(?m)^(?! *# ).*?(.{0,20}[\udc80-\udcff].{0,20})", chunk)):
        near = re.sub("[\udc80-\udcff]", "?", found[1])
        raise InputError(f"{text.name} is not Unicode near {near!r}. {NAME_ENCODING}")
    text.legacy = True
    return re.sub("[\udc80-\udcff]+", lambda odd: odd[0].translate(_WINDOWS), chunk)


def _whole_lines(pieces: Iterator[str], name: str) -> Iterator[str]:
    unfinished: list[str] = []
    size, after_return = 0, False
    for piece in filter(None, pieces):
        text = piece.removeprefix("\n") if after_return else piece
        after_return = piece.endswith("\r")
        if "\r" in text:
            text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
        if not text.isascii():
            text = text.replace("\ufeff", "")  # each file of a concatenation brings its byte-order mark
        if end := text.rfind("\n") + 1:
            yield unicodedata.normalize("NFC", "".join([*unfinished, text[:end]]))
            unfinished, size = [], 0
        unfinished.append(text[end:])
        size += len(text) - end
        _check_length(size, name)
    if last := "".join(unfinished).rstrip("\x1a"):
        yield unicodedata.normalize("NFC", last)


def _ended(text: Text, chunk: str) -> str:
    text.unfinished = not chunk.endswith("\n")
    return chunk + "\n" * text.unfinished


def _check_length(size: int, name: str) -> None:
    if size > MAX_TEXT:
        raise InputError(
            f"{name} is past the limit of {MAX_TEXT >> 30} GiB for one line or document. "
            "Write it as CSV or JSON Lines, which may have any length."
        )
