"""A table's columns, as the rewrites of labs' layouts change it on the way to one of the three forms.

A rewrite leaves every column in its place. It adds columns that are worked out from others, and may make
several rows of one. So one reader of rows, units and times serves every layout, and still names the line of
each fault.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Self, TypeAlias

from ketlearn.core.arrays import Integers
from ketlearn.io.cells import Cells, RowError
from ketlearn.io.tables import Block
from ketlearn.state.formats.columns import Columns, outcome_columns
from ketlearn.state.formats.options import Reading

# Returns the cells of the new columns and, if it makes new rows, the old row that each comes from.
Step: TypeAlias = Callable[[Block], tuple[list[Cells], Integers | None]]


class Schema:
    """The names of a table's columns, and how those that the file lacks are worked out.

    Attributes:
        names: Those of the file, as renamed, and then those of the new columns.
        width: How many of them the file has.
        spent: The places of the columns that went into new ones.
        aside: The places of the columns that have lost the meaning of their name.
    """

    def __init__(self, names: Sequence[str], separator: str, reading: Reading) -> None:
        self.names, self.width = list(names), len(names)
        self.separator, self.reading = separator, reading
        self.spent: frozenset[int] = frozenset()
        self.aside: frozenset[int] = frozenset()
        self._steps: tuple[tuple[int, Step], ...] = ()

    @property
    def free(self) -> dict[int, str]:
        """The name of each column that may still have a meaning."""
        return {k: name for k, name in enumerate(self.names) if k not in self.spent and k not in self.aside}

    @property
    def columns(self) -> Columns:
        """What the names say."""
        return Columns(self.names, self.reading, self.aside, self.spent)

    @property
    def outcomes(self) -> dict[int, object]:
        """The key of each column that is named after an outcome."""
        return outcome_columns(self.free)

    def renamed(self, names: dict[int, str], aside: Iterable[int] = ()) -> Self:
        """Return the schema with new names at some places, and more columns set aside."""
        schema = copy(self)
        schema.names = [names.get(place, name) for place, name in enumerate(self.names)]
        schema.aside = self.aside.union(aside)
        return schema

    def adding(self, names: list[str], step: Step, spent: Iterable[int] = ()) -> Self:
        """Return the schema with the columns that `step` works out from those that are `spent`."""
        schema = copy(self)
        schema.names, schema.spent = self.names + names, self.spent.union(spent)
        schema._steps = (*self._steps, (len(self.names), step))
        return schema

    def rewrite(self, block: Block) -> tuple[Block, Integers | None]:
        """Return a block with its new columns and, if its rows are new, the file's row of each.

        Raises:
            RowError: At a row of the file.
        """
        origin = None
        for first, step in self._steps:
            try:
                cells, rows = step(block)
            except RowError as error:
                raise RowError(error.row if origin is None else origin[error.row], error) from None
            block = _extended(block, dict(enumerate(cells, first)), rows)
            origin = origin if rows is None else rows if origin is None else origin[rows]
        return block, origin


def _extended(block: Block, new: dict[int, Cells], rows: Integers | None) -> Block:
    def column(place: int) -> Cells:
        return new[place] if place in new else block([place]) if rows is None else block([place]).take(rows)

    def cells(places: Sequence[int]) -> Cells:
        if len(places) == 1:
            return column(places[0])
        if rows is None and new.keys().isdisjoint(places):
            return block(places)
        return Cells([text for row in zip(*(column(k).texts for k in places), strict=True) for text in row])

    return cells
