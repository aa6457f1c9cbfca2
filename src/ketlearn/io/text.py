"""Open a source: its text in chunks of whole lines, as soon as they arrive, or else its data frame."""

import bz2
import codecs
import gzip
import io
import json
import lzma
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
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

from ketlearn.core import progress
from ketlearn.core.errors import InputError, UnfinishedLine
from ketlearn.core.limits import MAX_TEXT
from ketlearn.io.atomic import PathLike
from ketlearn.io.frames import DataFrame, Frame, is_frame

Source: TypeAlias = PathLike | IO[bytes] | IO[str] | DataFrame

CHUNK_BYTES = 2**20
_SIGNATURE_BYTES = 4  # that must have arrived before the kind of a file is judged
_UNPACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9]": bz2.open, rb"\xfd7zX": lzma.open}
_BINARY_FORMATS = {
    rb"MATLAB \d\.\d MAT": "a MATLAB file. Save its table as CSV (writetable), or use scipy.io.loadmat",
    rb"RD[XAB][23]\n|X\n\0\0\0": "an R data file. Save its table as CSV (write.csv)",
    rb"\x89HDF|CDF[\1\2\5]": "an HDF5 or netCDF file. Load its arrays in Python, or save them as CSV",
    rb"\x93NUM": "a NumPy array. Load it in Python, or save it as CSV",
    rb"\x80[\2-\5]": "a Python pickle, which could run code. Save its data as CSV or JSON",
    rb"TDSm": "a LabVIEW TDMS file. Export its channels as CSV",
    rb"ARROW1\0|SQLite format 3": "an Arrow or SQLite file. Load it as a data frame, or save it as CSV",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a PDF file or a picture. Give the data as CSV, xlsx or JSON",
    rb"\xd0\xcf\x11\xe0": "an old or a locked workbook. Save it as xlsx without a password, or as CSV",
    rb"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or use gzip",
    rb"(?s).{0,4096}?\0{8}": "not a text file. Save the data as CSV, xlsx or JSON",
}


@dataclass
class Text:
    """An open source.

    Attributes:
        name: What messages call it.
        path: Its file, if it has one.
        chunks: What is left of it. Each chunk is whole lines, and each line ends in a line feed.
        frame: Its columns, if it is a data frame or a Parquet file. `chunks` then spell them as CSV.
        unfinished: Whether the latest chunk is a last line that had no line end.
        endless: Whether it is a log that is followed as it grows, whose end never comes.
    """

    name: str
    path: Path | None
    chunks: Iterator[str]
    frame: Frame | None = None
    unfinished: bool = False
    endless: bool = False

    def ahead(self) -> Iterator[str]:
        """Yield the coming lines, without their ends, and leave them in `chunks`."""
        rest, held = self.chunks, list[str]()
        self.chunks = chain(iter(held), rest)
        for chunk in rest:
            held.append(chunk)
            yield from (line[1] for line in re.finditer("(.*)\n", chunk))

    def first_line(self) -> str:
        """Return the start of the first line that is neither empty nor a comment, and consume nothing."""
        lines = map(str.strip, () if self.frame else self.ahead())
        return next((line[: 2**16] for line in lines if line and not line.startswith(("#", "//", "%"))), "")

    def read(self) -> str:
        """Return all that is left, or raise an `InputError` if that is past `MAX_TEXT`."""
        if self.endless:
            raise InputError(
                f"{self.name} is one document or has a bad line, and cannot be read as it grows. Write a "
                "table, or JSON Lines with a whole record on each line."
            )
        whole = io.StringIO()
        for chunk in self.chunks:
            _check_length(whole.tell() + whole.write(chunk), self.name)
        self.unfinished = False  # a document shows for itself whether it is whole
        return whole.getvalue()

    def error(self, line: int, problem: object) -> InputError:
        """Return the error for a fault in a line, counted from 1. A frame's names are its line 1."""
        place = f"line {line}" if not self.frame else f"row {line - 2}" if line > 1 else "column names"
        return InputError(f"{self.name}, {place}: {problem}")


@contextmanager
def open_text(source: Source, *, encoding: str | None = None) -> Iterator[Text]:
    """Open text, an xlsx workbook, Parquet or a data frame. A file may be packed with gzip, bzip2 or xz.

    Args:
        source: A path, "-" for standard input, a Polars or pandas frame, or an open file, which is left open.
            Any object will do whose `read(size)` returns what has arrived, and nothing only at the end.
        encoding: The encoding of text that is not UTF-8, UTF-16 or UTF-32. A code page is never guessed.

    Yields:
        The open source. A workbook's sheet is spelled as tab-separated text.

    Raises:
        InputError: If it cannot be read or decoded, or is in a binary format, which the message names.
    """
    with ExitStack() as stack:
        stream: Any = source
        text, sheet = Text("the input", None, iter([])), None
        if isinstance(source, str) and source == "-":
            text.name, stream = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        elif isinstance(source, str | os.PathLike):
            text.name, (text.path, sheet) = str(source), split_sheet(source)
            with reading(text.name):
                stream = stack.enter_context(text.path.expanduser().open("rb"))
        elif is_frame(source):
            text.name, text.frame = "the frame", Frame.of(source)
        elif not hasattr(source, "read"):
            raise InputError(f"Cannot read a {type(source).__name__}. Give a path, an open file or a frame.")
        elif isinstance(name := getattr(source, "name", None), str):
            text.name, text.path, text.endless = name, Path(name), getattr(source, "endless", False)
        with reading(text.name):
            pieces = text.frame.as_csv() if text.frame else _pieces(text, stream, sheet, encoding)
        if stream is not source and text.path and stream.seekable():
            pieces = _with_progress(pieces, stream)
        text.chunks = _whole_lines(text, pieces)
        yield text


def _with_progress(pieces: Iterator[str], file: Any) -> Iterator[str]:
    size = os.fstat(file.fileno()).st_size
    for piece in pieces:
        progress.advance(file.tell(), size or 1)
        yield piece


def split_sheet(path: PathLike) -> tuple[Path, str | None]:
    """Part the name of a workbook from that of a sheet after it.

    >>> split_sheet("runs.xlsx#Run #2")[1], split_sheet("run#2.csv")[1]
    ('Run #2', None)
    """
    match = re.fullmatch(r"(?i)(.*?\.xls[xm])#([^/\\]+)", os.fspath(path))
    return (Path(match[1]), match[2]) if match and not Path(path).exists() else (Path(path), None)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a failure to read or to decode the source `name` into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        cut = error.reason in ("unexpected end of data", "truncated data")  # within a letter
        raise (UnfinishedLine if cut else InputError)(
            f"{name} is not {error.encoding} text near {near!r}. Save it as UTF-8, or name its encoding "
            "(--encoding): Excel writes cp1252 in western Europe and the Americas, cp1250 in central Europe "
            "and cp1251 for Cyrillic."
        ) from None
    except (OSError, EOFError, ValueError, LookupError, zlib.error, lzma.LZMAError, TokenError) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None


def unpacked(stream: Any) -> tuple[Any, Iterator[Any]]:
    """Return the first block of an open file, and then all of its blocks as they arrive, both unpacked."""
    if isinstance(stream, io.TextIOBase) and not stream.seekable():
        read: Any = stream.readline  # which alone does not wait for a full buffer
    else:
        read = getattr(stream, "read1", stream.read)
    head = read(CHUNK_BYTES)
    while 0 < len(head) < _SIGNATURE_BYTES and (more := read(CHUNK_BYTES)):
        head += more
    for signature, unpack in _UNPACKERS.items() if isinstance(head, bytes) else ():
        if re.match(signature, head):
            start = io.BytesIO(head).read
            whole = SimpleNamespace(read=lambda size: (part := start(size)) + stream.read(size - len(part)))  # noqa: B023
            head = (read := unpack(whole).read)(CHUNK_BYTES)
            break
    return head, chain([head], iter(partial(read, CHUNK_BYTES), head[:0]) if head else ())


def _pieces(text: Text, stream: Any, sheet: str | None, encoding: str | None) -> Iterator[str]:
    """Return the text of a stream, in pieces that may end anywhere."""
    if isinstance(stream, io.TextIOWrapper) and not stream.seekable():
        # The bytes beneath a text pipe are far quicker to read. It refuses this if it has read ahead.
        with suppress(io.UnsupportedOperation):
            stream.reconfigure(encoding=stream.encoding, errors=stream.errors)
            stream = stream.buffer
    head, blocks = unpacked(stream)
    if isinstance(head, str):
        return blocks
    if head.startswith(b"PK\3\4"):
        from ketlearn.io.workbook import sheet_text

        return sheet_text(blocks, text.name, sheet)
    if re.match(rb"PAR1[\0-\x08\x0e-\x1f]", head):
        text.frame = Frame.from_parquet(b"".join(blocks), text.name)
        return text.frame.as_csv()
    for signature, what in _BINARY_FORMATS.items():
        if re.match(signature, head):
            raise InputError(f"{text.name} is {what}.")
    "".encode(encoding or "utf-8")  # refuses a codec that is not for text
    return codecs.iterdecode(blocks, encoding or json.detect_encoding(head))


def _whole_lines(text: Text, pieces: Iterator[str]) -> Iterator[str]:
    line_ends, rest = io.IncrementalNewlineDecoder(None, translate=True), io.StringIO()
    with reading(text.name):
        for piece in chain(filter(None, pieces), [""]):
            piece = line_ends.decode(piece, final=not piece)
            if end := piece.rfind("\n") + 1:
                yield _normalised(rest.getvalue() + piece[:end])
                rest = io.StringIO()
            _check_length(rest.tell() + rest.write(piece[end:]), text.name)
    if last := _normalised(rest.getvalue()).rstrip("\x1a"):
        text.unfinished = True
        yield last + "\n"


def _normalised(lines: str) -> str:
    """Give accents one spelling, and drop the byte-order marks that files bring when they are joined."""
    return unicodedata.normalize("NFC", lines.replace("\ufeff", ""))


def _check_length(size: int, name: str) -> None:
    if size > MAX_TEXT:
        raise InputError(
            f"{name} is past the limit of {MAX_TEXT >> 30} GiB for one line or document. "
            "Write it as CSV or JSON Lines, which may have any length."
        )
