"""The one set of options that every reader of counts takes."""

import re
from collections.abc import Sequence
from typing import TypeAlias, TypedDict, Unpack

import numpy as np

from ketlearn.io.atomic import PathLike
from ketlearn.io.tables import column_key

Names: TypeAlias = str | Sequence[str] | None


class ReadingOptions(TypedDict, total=False):
    """How to read a file of counts. `read_counts` documents each."""

    circular: str
    bits: Sequence[int] | None
    conf: PathLike | None
    pool: Names
    encoding: str | None


class Reading:
    """The options of one reading. `name in reading` says whether a column was given in `by` or `pool`.

    Args:
        by: The columns whose labels part the rows.
        live: Whether rows are wanted as they arrive, with their times.
        prepared: Whether each row names the state that was put into a gate.
    """

    def __init__(
        self,
        by: Names = None,
        *,
        live: bool = False,
        prepared: bool = False,
        **options: Unpack[ReadingOptions],
    ) -> None:
        for name in options.keys() - ReadingOptions.__annotations__.keys():
            raise TypeError(f"There is no option {name!r}. Give {', '.join(ReadingOptions.__annotations__)}.")
        self.by, self.pool = listed(by), listed(options.get("pool"))
        self.live, self.prepared = live, prepared
        self.circular, self.bits = options.get("circular", "+i"), options.get("bits")
        self.conf, self.encoding = options.get("conf"), options.get("encoding")

    def __contains__(self, name: object) -> bool:
        return any(is_named(str(name), wanted) for wanted in self.by + self.pool)


def listed(names: Names) -> list[str]:
    """Return the names in a text or a list of texts, each of which may hold several between commas."""
    several = [] if names is None else [names] if isinstance(names, str) or not np.iterable(names) else names
    return [name.strip() for text in several for name in str(text).split(",")]


def is_named(name: str, wanted: str) -> bool:
    """Say whether a column is the one wanted. Its unit, and the JSON keys above it, may be left out."""
    forms = name, re.split(r"[(\[]", name)[0], name.rpartition(".")[2]
    return name == wanted or column_key(wanted) in filter(None, map(column_key, forms))
