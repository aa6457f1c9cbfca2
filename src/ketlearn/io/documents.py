"""JSON: one document, several in a row, or one to a line."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from ketlearn.core.errors import InputError
from ketlearn.io.tables import Block, polars_block, worth_polars
from ketlearn.io.text import Text

Result = TypeVar("Result")

_COMMENT = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)
_GAP = re.compile(r"\s*")


class Repeated(dict[str, Any]):
    """A JSON object that has some key twice. Its `items` are all of its pairs."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs

    def keys(self) -> Any:
        return [key for key, _ in self._pairs]

    def values(self) -> Any:
        return [value for _, value in self._pairs]


def _keep_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    return plain if len(plain) == len(pairs) else Repeated(pairs)


_decode = json.JSONDecoder(object_pairs_hook=_keep_repeats).raw_decode


class Document(NamedTuple):
    """A JSON value, with the line where it starts and its text."""

    value: Any
    line: int
    source: str

    def line_of(self, *keys: object) -> int:
        """Return the line that a path of keys leads to, as nearly as a search of the text can tell."""
        at = 0
        for key in keys:
            found = re.compile(re.escape(json.dumps(key, ensure_ascii=False)) + r"\s*:").search(
                self.source, at
            )
            at = found.start() if found else at
        return self.line + self.source.count("\n", 0, at)

    def line_of_item(self, index: int) -> int:
        """Return the line of an item of an array."""
        at = 0
        for item in range(index + 1):
            at = _skip(self.source, at + 1)
            if item < index:
                at = _skip(self.source, _decode(self.source, at)[1])
        return self.line + self.source.count("\n", 0, at)


def is_json(first_line: str) -> bool:
    """Say whether a line opens a JSON object or array, and not a title in brackets."""
    return bool(re.match(r'\{|\[\s*(?:$|[\[\]{"\d-])', first_line))


def read_documents(
    text: Text, take_table: Callable[[tuple[str, ...], Block], Result | None] | None = None
) -> Iterator[list[Document] | Result]:
    """Read JSON documents. While each has a line to itself, they come as soon as their lines do.

    Args:
        text: The source.
        take_table: Is first offered each large chunk of flat records, as their keys and their cells.

    Yields:
        Batches of documents, or what `take_table` made of a chunk unless that is None.

    Raises:
        InputError: If the text is not JSON. The documents before the fault are yielded first.
    """
    number, seen = 0, False
    for chunk in text.chunks:
        table = _as_table(chunk) if take_table and worth_polars(chunk) else None
        if take_table and table and (result := take_table(*table)) is not None:
            yield result
            number, seen = number + chunk.count("\n"), True
            continue
        batch: list[Document] = []
        lines = chunk.split("\n")[:-1]
        for place, line in enumerate(map(str.strip, lines)):
            try:
                batch += [] if _COMMENT.match(line) else list(_documents(text, line, number + place + 1))
            except InputError:
                if seen or batch:  # JSON Lines, of which this one is broken
                    yield from filter(None, [batch])
                    raise
                whole = _COMMENT.sub("", "\n".join([*lines[place:], text.read()]))
                yield from ([document] for document in _documents(text, whole, number + place + 1))
                return
        yield from filter(None, [batch])
        number, seen = number + len(lines), seen or bool(batch)


def _as_table(chunk: str) -> tuple[tuple[str, ...], Block] | None:
    """Return the keys and the cells of JSON Lines by Polars, if all are flat, with the same keys."""
    import polars as pl

    with suppress(ValueError, TypeError, RecursionError, pl.exceptions.PolarsError):
        names = tuple(json.loads(chunk[: chunk.index("\n")]))
        frame = pl.read_ndjson(chunk.encode(), schema=dict.fromkeys(names, pl.String))
        # Polars would pass over another key, and spell a list as text.
        flat = "[" not in chunk and chunk.count(",") == len(frame) * (len(names) - 1)
        if flat and chunk.count("{") == len(frame) and not any(frame.null_count().row(0)):
            return names, polars_block(frame.to_series)
    return None


def _documents(text: Text, source: str, first_line: int) -> Iterator[Document]:
    at, line = _skip(source, 0), first_line
    while at < len(source):
        try:
            value, end = _decode(source, at)
        except json.JSONDecodeError as error:
            raise text.error(
                first_line + min(error.lineno - 1, source.rstrip().count("\n")),
                f"this is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}.",
            ) from None
        except (ValueError, RecursionError):
            raise text.error(line, "this JSON is nested too deeply, or has too long a number.") from None
        yield Document(value, line, source[at:end])
        start, at = at, _skip(source, end)
        line += source.count("\n", start, at)


def _skip(source: str, at: int) -> int:
    gap = _GAP.match(source, at)
    assert gap is not None
    return gap.end()
