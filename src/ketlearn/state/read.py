"""Read counts, target states and readout calibrations from files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import Any, Unpack

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import as_state
from ketlearn.core.errors import InputError, UnfinishedLine
from ketlearn.io import matrices
from ketlearn.io.atomic import PathLike
from ketlearn.io.documents import Document, is_json, read_documents
from ketlearn.io.header import NoHeader
from ketlearn.io.tables import Layout, column_key, read_table
from ketlearn.io.text import Source, Text, open_text
from ketlearn.state.counts import Counts
from ketlearn.state.formats import calibration, kwiat
from ketlearn.state.formats.calibration import Calibration
from ketlearn.state.formats.groups import NOT_WHOLE, Groups, Part, by_label
from ketlearn.state.formats.objects import JsonObjects
from ketlearn.state.formats.options import Names, Reading, ReadingOptions
from ketlearn.state.formats.outcomes import Labels
from ketlearn.state.formats.table import EXPECTED, Tables
from ketlearn.state.records import Records


def read_counts(source: Source, *, shots: float | None = None, **options: Unpack[ReadingOptions]) -> Counts:
    r"""Read counts in any known form. The content shows which, whatever the file's name.

    Args:
        source: A path, "-" for standard input, an open file, or a data frame of Polars or pandas.
        shots: The shots of each basis, if the file holds probabilities.

    Keyword Args:
        circular (str): The sign in R = (H ± iV)/√2: "+i", the default, or "-i".
        bits (list[int]): The classical bit of each letter of the basis, with bit 0 rightmost, for outcomes
            that hold more.
        conf (path): The conf file of Kwiat's format, if it is not beside the data.
        pool (str | list[str]): Columns whose values are added up as one state. Otherwise a column that
            labels different states is refused: read such a file with `read_groups`.
        encoding (str): Such as "cp1252", for text that is not Unicode.

    Returns:
        The pooled counts. Their `notes` list whatever the reader assumed.

    Raises:
        InputError: If the source cannot be read, or is ambiguous. It names the line and the way out.

    >>> import io
    >>> read_counts(io.StringIO("basis,outcome,count\nXZ,00,480\nXZ,11,520"))
    Counts(qubits=2, outcomes=4, total=1000)
    """
    return _counts(read_records(source, Reading(**options)), shots)


def read_groups(
    source: Source, by: str | Sequence[str], *, shots: float | None = None, **options: Unpack[ReadingOptions]
) -> dict[str, Counts]:
    r"""Read the counts of several states, which a column or a JSON key labels.

    Args:
        source: As for `read_counts`.
        by: The name of that column. With several, a label is their texts joined by ", ".
        shots: As for `read_counts`.
        **options: Those of `read_counts`.

    Returns:
        The counts of each label, in the order that the labels appear.

    Raises:
        InputError: As `read_counts` does, or if some rows have no such column.

    >>> import io
    >>> read_groups(io.StringIO("state,basis,0,1\nup,Z,98,2\ndown,Z,1,49"), by="state")["down"]
    Counts(qubits=1, outcomes=2, total=50)
    """
    groups = {}
    for label, blocks in by_label(read_records(source, Reading(by, **options))).items():
        try:
            groups[label] = _counts(blocks, shots)
        except InputError as error:
            raise InputError(f"Under {label!r}: {error}") from None
    return groups


def read_rows(
    source: Source, *, by: Names = None, prepared: bool = False, **options: Unpack[ReadingOptions]
) -> Iterator[Records]:
    """Yield the counts of a source in its order, with their times.

    Tables and JSON Lines take constant memory, and each line of a pipe is yielded as soon as it is whole.

    Args:
        source: As for `read_counts`.
        by: As for `read_groups`. Each block then has one `label`, and the rows of a label keep their order.
        prepared: Whether the rows are of a gate. Each then has its `preparation`, from a column such as
            `preparation` or `input`, or from the outer keys of `{preparation: {basis: {outcome: count}}}`.
        **options: Those of `read_counts`.

    Yields:
        Blocks of rows.

    Raises:
        InputError: As `read_counts` does, once the rows before the bad line have been yielded.
    """
    return read_records(source, Reading(by, live=True, prepared=prepared, **options))


def read_records(source: Source, reading: Reading, labels: Labels | None = None) -> Iterator[Records]:
    """Yield the blocks of a source. Every reader of counts is built on this.

    Args:
        source: As for `read_counts`.
        reading: The options.
        labels: What turns the names of bases and outcomes into numbers, if not the usual one.
    """
    tables = Tables(labels or Labels(reading.circular, reading.bits), reading)
    with open_text(source, encoding=reading.encoding) as text:
        empty, groups = True, Groups(text, tables.labels, reading)
        for rows in groups.rows(_to_the_last_line(text, _parts(text, tables))):
            if reading.conf is not None and rows.effects is None:
                raise InputError(f"conf is for Kwiat's format, which {text.name} is not in. Leave it out.")
            empty, rows = False, replace(rows, unfinished=True) if text.unfinished else rows
            yield replace(rows, marginal=True) if tables.labels.drops_bits else rows
        if empty:
            raise InputError(f"{text.name} has no rows of counts. Give at least one.")


def _counts(blocks: Iterable[Records], shots: float | None) -> Counts:
    """Pool blocks. Numbers that are not whole need no note once their shots are given."""
    counts = Counts.from_rows(blocks, shots=shots)
    return replace(counts, notes=tuple(note for note in counts.notes if shots is None or note != NOT_WHOLE))


def _to_the_last_line(text: Text, parts: Iterator[Part]) -> Iterator[Part]:
    try:
        yield from parts
    except InputError as error:
        raise UnfinishedLine(error) if text.unfinished else error from None


def _parts(text: Text, tables: Tables) -> Iterator[Part]:
    def find(cells: list[str], separator: str, headless: bool) -> Layout[Part] | None:
        return tables.find(cells, separator, headless) or (
            kwiat.Table.find(cells, text, conf) if headless else None
        )

    first, conf = text.first_line(), tables.reading.conf
    if kwiat.is_script(first):
        yield Part(kwiat.read_script(text, conf))
    elif is_json(first):
        records = JsonObjects(text, tables)
        for documents in read_documents(text, records.scan):
            text.unfinished = False  # JSON that parses is whole
            if isinstance(documents, Part):
                yield documents
            elif len(documents) == 1 and kwiat.is_document(documents[0].value):
                yield kwiat.read_document(documents[0].value, text, conf)
            else:
                yield from records.read(documents)
    else:
        yield from read_table(text, find, EXPECTED)


def read_state(path: PathLike) -> Complexes:
    """Read a ket or a density matrix from a .npy, JSON or text file, and normalise it."""
    array = matrices.read_npy(path)
    if array is None:
        with open_text(path) as text:
            source = text.read()
        value = _json(text, source, ("rho", "state", "ket", "densitymatrix", "statevector"))
        if value is None:
            return as_state(matrices.from_text(text, source), f"The state in {path}")
        array = matrices.from_json(value, text.name)
    if array.shape[-1:] == (2,) and array.size > 4 and not array.imag.any():
        array = array @ np.array([1, 1j])  # pairs of a real and an imaginary part
    return as_state(array, f"The state in {path}")


def read_readout(path: PathLike) -> Reals | Calibration:
    """Read M[measured, true], one 2x2 matrix a qubit, or the counts `{prepared: {outcome: count}}`."""
    array = matrices.read_npy(path)
    if array is None:
        with open_text(path) as text:
            source = text.read()
        value = _json(text, source, ("readout", "matrix", "matrices", "counts", "calibration"))
        if isinstance(value, dict):
            with _naming(text):
                return calibration.pooled(calibration.from_mapping(value))
        with suppress(NoHeader):
            again = replace(text, chunks=iter([source] if value is None else []))
            entries = list(chain(*read_table(again, calibration.Table.find, calibration.EXPECTED)))
            with _naming(text):
                return calibration.pooled(entries)
        array = matrices.from_text(text, source) if value is None else matrices.from_json(value, text.name)
    if array.imag.any() or array.ndim not in (2, 3) or array.shape[-1] != array.shape[-2]:
        raise InputError(
            f"{path} holds {'complex numbers' if array.imag.any() else f'an array of shape {array.shape}'}. "
            f"Give a real square matrix, one 2x2 matrix a qubit, or counts. {calibration.EXPECTED}"
        )
    return array.real.copy()


def _json(text: Text, source: str, wrappers: Sequence[str]) -> Any:
    """Return the value of a JSON file, out of any wrapper. Return None for text, as NumPy prints it too."""
    again = replace(text, chunks=iter([source]))
    first = again.first_line()
    if not is_json(first):
        return None
    try:
        batches: Iterator[list[Document]] = read_documents(again)
        value, *others = (document.value for batch in batches for document in batch)
    except InputError:
        if first.startswith("{") or '"' in source:
            raise
        return None
    if others and first.startswith("{"):
        raise InputError(f"{text.name} holds {len(others) + 1} JSON documents. Keep the one to use.")
    if isinstance(value, dict):
        return next((part for key, part in value.items() if column_key(key) in wrappers), value)
    return [value, *others] if others else value


@contextmanager
def _naming(text: Text) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{text.name}: {error}") from None
