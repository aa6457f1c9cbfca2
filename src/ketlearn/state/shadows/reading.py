"""Shadows from tables of shots."""

from collections.abc import Iterable, Iterator, Sequence

from ketlearn.core.errors import InputError
from ketlearn.io.cells import shown
from ketlearn.io.text import Source
from ketlearn.state.formats.groups import by_label
from ketlearn.state.formats.options import Names, Reading
from ketlearn.state.records import Records
from ketlearn.state.shadows.shadow import Shadow
from ketlearn.state.shadows.table import shot_rows
from ketlearn.state.vocabulary import QubitNames


class ReadShadow(Shadow):
    """A shadow that was read from a table. `notes` say what the reader assumed, or did not use."""

    def __init__(self, blocks: Iterable[Records], zero: str | None) -> None:
        if zero not in (None, "left", "right"):
            raise InputError(f"zero is {shown(zero)}. Give left or right: the end at which qubit 0 lies.")
        self.notes: tuple[str, ...] = ()
        super().__init__(self._shots(blocks), first=zero or "left")
        if zero:
            self._qubits = QubitNames(self.qubits, range(self.qubits)[:: 1 if zero == "left" else -1])

    def _shots(self, blocks: Iterable[Records]) -> Iterator[Records]:
        for rows in blocks:
            self.notes = tuple(dict.fromkeys(self.notes + rows.notes))
            yield rows


def read_shadow(
    source: Source, *, zero: str | None = None, pool: Names = None, encoding: str | None = None
) -> ReadShadow:
    r"""Read a table `basis,outcome[,count]` from a path, from "-" for standard input, or from an open file.

    `zero` is the end of a basis at which qubit 0 lies: "left", the default, or "right" as in Qiskit. A column
    that labels different states is refused: use `read_shadows`, or name the column in `pool` to add them up.

    >>> import io
    >>> read_shadow(io.StringIO("basis,outcome\nXZ,01\nYZ,11"), zero="right").expect("Z0").value
    -1.0
    """
    return ReadShadow(shot_rows(source, Reading(pool=pool, encoding=encoding)), zero)


def read_shadows(
    source: Source,
    by: str | Sequence[str],
    *,
    zero: str | None = None,
    pool: Names = None,
    encoding: str | None = None,
) -> dict[str, ReadShadow]:
    """Read the shadow of each label in the column `by`, as `read_groups` reads counts."""
    groups = by_label(shot_rows(source, Reading(by, pool=pool, encoding=encoding)))
    return {label: ReadShadow(blocks, zero) for label, blocks in groups.items()}
