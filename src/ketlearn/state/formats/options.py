"""The one set of options that every reader of counts takes."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_QUBITS, check_dims
from ketlearn.io.atomic import PathLike
from ketlearn.io.cells import shown
from ketlearn.io.tables import column_key

Names: TypeAlias = str | Sequence[str] | None

_PLACES = re.compile(r"#?\d+( *\+ *#?\d+)*")


class ReadingOptions(TypedDict, total=False):
    """How to read a file of counts. `read_counts` documents each."""

    circular: str
    bits: Sequence[int] | None
    conf: PathLike | None
    pool: Names
    encoding: str | None
    columns: Mapping[str, str | int | Sequence[str | int]] | Names
    bases: Names
    dims: Sequence[int] | int | None
    kets: PathLike | Mapping[str, Any] | None
    plates: str | None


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
        self.kets, self.plates = options.get("kets"), options.get("plates")
        self.dims = () if (dims := options.get("dims")) is None else check_dims(dims)
        self.columns, self.bases = _roles(options.get("columns")), _order(options.get("bases"))
        self.by_place = bool(self.columns) and all(map(_PLACES.fullmatch, self.columns.values()))

    def __contains__(self, name: object) -> bool:
        return any(is_named(str(name), wanted) for wanted in self.by + self.pool)


def listed(names: Names) -> list[str]:
    """Return the names in a text or a list of texts, each of which may hold several between commas."""
    several = [] if names is None else [names] if isinstance(names, str) or not np.iterable(names) else names
    return [name.strip() for text in several for name in str(text).split(",")]


def _roles(columns: Any) -> dict[str, str]:
    """Return the column of each role, from a dictionary or from texts like "setting=remark,count=C1"."""
    if isinstance(columns, Mapping):
        several = {role: [name] if isinstance(name, str | int) else name for role, name in columns.items()}
        return {str(role): "+".join(map(str, names)) for role, names in several.items()}
    roles: dict[str, str] = {}
    for pair in re.split(",(?=[^,=]*=)", ",".join(listed(columns))) if columns else ():
        role, _, name = map(str.strip, pair.partition("="))
        if not role or name in ("", "?") or role in roles:
            raise InputError(
                f"columns has {shown(pair)}. Give each role once, with the name or the place of its column, "
                "as in setting=remark,count=4."
            )
        roles[role] = name
    return roles


def _order(bases: Names) -> list[str]:
    """Return the settings of a list, in which XYZ:2 stands for XX, XY, XZ, YX, ..., ZZ."""
    order: list[str] = []
    for word in " ".join(listed(bases)).split():
        alphabet, _, sites = word.partition(":")
        if sites and not (re.fullmatch(r"[1-9]\d?", sites) and len(alphabet) ** int(sites) <= 3**MAX_QUBITS):
            raise InputError(f"bases has {shown(word)}. List the settings, or write them all like XYZ:2.")
        order += map("".join, product(alphabet, repeat=int(sites))) if sites else [word]
    return order


def is_named(name: str, wanted: str) -> bool:
    """Say whether a column is the one wanted. Its unit, and the JSON keys above it, may be left out."""
    forms = name, re.split(r"[(\[]", name)[0], name.rpartition(".")[2]
    return name == wanted or column_key(wanted) in filter(None, map(column_key, forms))
