"""Read a gate's counts, with the reader of the state job."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Unpack

from numpy.typing import ArrayLike

from ketlearn.core.errors import InputError
from ketlearn.io.text import Source
from ketlearn.process.counts import Counts
from ketlearn.state.formats.groups import by_label
from ketlearn.state.formats.options import Reading, ReadingOptions
from ketlearn.state.read import read_records, read_whole
from ketlearn.state.records import Records


def read_counts(
    source: Source,
    *,
    shots: float | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[ReadingOptions],
) -> Counts:
    r"""Read a gate's counts: any table or JSON of `state.read_counts`, with a preparation in each row.

    Args:
        source: A path, "-" for standard input, an open file or a data frame. Its columns are such as
            `preparation,basis,outcome,count`, or it has a column for each outcome.
        shots: For probabilities, the shots of each setting.
        inputs: The ket or density matrix that each label stands for. By default a label has one of 0, 1, +,
            -, R and L for each qubit, or of H, V, D, A, R and L for each photon.
        **options: Those of `state.read_counts`.

    Returns:
        The counts.

    Raises:
        InputError: If the source is not understood. The message names the line.

    >>> import io
    >>> read_counts(io.StringIO("preparation,basis,0,1\n0,Z,2,98\n+,X,97,3"))
    Counts(qubits=1, settings=2, total=200)
    """
    reading = Reading(prepared=True, **options)
    return read_whole(
        source, reading, partial(Counts.from_rows, shots=shots, inputs=inputs, circular=reading.circular)
    )


def read_groups(
    source: Source,
    by: str | Sequence[str],
    *,
    shots: float | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[ReadingOptions],
) -> dict[str, Counts]:
    """Read the counts of several gates, which a column or a JSON key labels.

    Args:
        source: As for `read_counts`.
        by: The name of that column. With several, a label is their texts joined by ", ".
        shots: As for `read_counts`.
        inputs: As for `read_counts`.
        **options: Those of `state.read_counts`.

    Returns:
        The counts of each label, in the order that the labels appear.

    Raises:
        InputError: As `read_counts` does, or if some rows have no such column.
    """
    reading, groups = Reading(by, prepared=True, **options), {}
    for label, blocks in read_whole(source, reading, by_label).items():
        try:
            groups[label] = Counts.from_rows(blocks, shots=shots, inputs=inputs, circular=reading.circular)
        except InputError as error:
            raise InputError(f"Under {label!r}: {error}") from None
    return groups


def read_rows(source: Source, **options: Unpack[ReadingOptions]) -> Iterator[Records]:
    """Yield a gate's counts in their order, with their times, in constant memory.

    Args:
        source: As for `read_counts`. Each line of a pipe is yielded as soon as it is whole.
        **options: Those of `state.read_counts`.

    Yields:
        Blocks of rows, for `track`.

    Raises:
        InputError: As `read_counts` does, once the rows before the bad line have been yielded.
    """
    return read_records(source, Reading(live=True, prepared=True, **options))
