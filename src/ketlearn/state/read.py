"""Read counts, target states and readout calibrations from files."""

from collections.abc import Iterator, Sequence

from ketlearn.io.atomic import PathLike
from ketlearn.io.tables import read_table
from ketlearn.io.text import Source, open_text
from ketlearn.state.counts import Counts
from ketlearn.state.formats.outcomes import Labels
from ketlearn.state.formats.table import EXPECTED, Tables
from ketlearn.state.rows import Rows


def read_counts(
    source: Source,
    *,
    circular: str = "+i",
    bits: Sequence[int] | None = None,
    shots: float | None = None,
    conf: PathLike | None = None,
) -> Counts:
    """Read a file of counts."""
    return Counts.from_rows(read_rows(source, circular=circular, bits=bits, conf=conf), shots=shots)


def read_rows(
    source: Source, *, circular: str = "+i", bits: Sequence[int] | None = None, conf: PathLike | None = None
) -> Iterator[Rows]:
    """Yield the counts of a file in its order."""
    with open_text(source) as text:
        yield from read_table(text, Tables(Labels(circular, bits), timed=True).find, EXPECTED)
