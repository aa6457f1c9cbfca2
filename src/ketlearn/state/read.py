"""Read counts, target states and readout calibrations from files."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar, Unpack

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import as_state
from ketlearn.core.errors import InputError, UnfinishedLine, located
from ketlearn.io import matrices
from ketlearn.io.atomic import PathLike
from ketlearn.io.documents import Document, read_documents
from ketlearn.io.frames import is_frame
from ketlearn.io.header import NoHeader
from ketlearn.io.tables import column_key, read_table
from ketlearn.io.text import Source, Text, open_text, split_sheet
from ketlearn.state.counts import Counts
from ketlearn.state.formats import calibration
from ketlearn.state.formats.calibration import Calibration
from ketlearn.state.formats.ending import without_cut_end
from ketlearn.state.formats.groups import NOT_WHOLE, Groups, by_label
from ketlearn.state.formats.options import Names, Reading, ReadingOptions
from ketlearn.state.formats.outcomes import Labels, parse_key
from ketlearn.state.formats.qudits import Leakage, Qudits, labels_for
from ketlearn.state.formats.sources import is_document, parts_of, read_kets
from ketlearn.state.formats.table import Tables
from ketlearn.state.records import Records

Result = TypeVar("Result")


def read_counts(source: Source, *, shots: float | None = None, **options: Unpack[ReadingOptions]) -> Counts:
    r"""Read counts in any known form. The content shows which, whatever the file's name.

    Args:
        source: A path, "-" for standard input, an open file, or a data frame of Polars or pandas.
        shots: The shots of each basis, if the file holds probabilities or expectation values.
        **options: The keywords below.

    Keyword Args:
        columns (str | dict): Which column holds what, by name or by place from 1, as in
            "setting=remark,count=4" or {"outcome": ["c0", "c1"]}. Several columns are joined end to end.
        bases (str | list[str]): The settings in the order of the rows, if the file names none. They repeat
            for further sweeps. "XYZ:2" stands for XX, XY, XZ, YX, ..., ZZ.
        dims (list[int]): The number of levels of each site. Without it, outcomes past 1 are taken as leaked
            shots or as the levels of qudits where the counts leave no doubt, and are refused elsewhere.
        kets (path | dict): The kets or effects of each setting: a table `setting,outcome,ket`, or
            `{setting: kets[outcome, amplitude]}`.
        plates (str): For wave-plate angles, what the light meets: "qwp,hwp,H" unless only "hwp,qwp,H" makes
            a whole tomography.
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
    return read_whole(source, Reading(**options), partial(_counts, shots=shots))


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
    for label, blocks in read_whole(source, Reading(by, **options), by_label).items():
        with located(f"Under {label!r}"):
            groups[label] = _counts(blocks, shots)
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
    tables = Tables(labels or (labels_for(reading) if reading.kets is None else read_kets(reading)), reading)
    with open_text(source, encoding=reading.encoding) as text:

        def marked(blocks: Iterable[Records]) -> Iterator[Records]:
            for rows in blocks:
                if reading.conf is not None and rows.effects is None:
                    raise InputError(
                        f"conf is for Kwiat's format, which {text.name} is not in. Leave it out."
                    )
                yield replace(rows, unfinished=text.unfinished, marginal=tables.labels.drops_bits)

        blocks = marked(Groups(text, lambda: tables.labels, reading).rows(parts_of(text, tables)))
        if (first := next(blocks, None)) is None:
            raise InputError(f"{text.name} has no rows of counts. Give at least one.")
        # The first rows have settled how the settings are named.
        blocks = Leakage(text.name, reading, tables.labels).without_leaks(chain([first], blocks))
        yield from tables.labels.finish(blocks)


def read_whole(source: Source, reading: Reading, gather: Callable[[Iterable[Records]], Result]) -> Result:
    """Read a finished source. One that turns out to be of qudits is read again, if it can be."""
    stream: Any = source
    start = stream.tell() if isinstance(source, io.IOBase) and source.seekable() else None
    try:
        return gather(without_cut_end(read_records(source, reading)))
    except UnfinishedLine as error:
        raise InputError(f"{error} This last line has no line end, and may be cut short.") from None
    except Qudits as found:
        if start is not None:
            stream.seek(start)
        elif not (
            is_frame(source) or (isinstance(source, str | os.PathLike) and split_sheet(source)[0].is_file())
        ):
            raise InputError(found) from None
        reading.dims = found.dims
    return gather(without_cut_end(read_records(source, reading)))


def _counts(blocks: Iterable[Records], shots: float | None) -> Counts:
    """Pool blocks. Numbers that are not whole need no note once their shots are given."""
    counts = Counts.from_rows(blocks, shots=shots)
    return replace(counts, notes=tuple(note for note in counts.notes if shots is None or note != NOT_WHOLE))


def read_state(path: PathLike) -> Complexes:
    """Read a target state.

    Args:
        path: A .npy, JSON or text file with a ket or a density matrix, of any scale.

    Returns:
        The normalised ket, of shape (d,), or density matrix, of shape (d, d).

    Raises:
        InputError: If the file holds neither. Pickles are never loaded.
    """
    return as_state(
        read_matrix(path, ("rho", "state", "ket", "densitymatrix", "statevector")), f"The state in {path}"
    )


def read_matrix(path: PathLike, keys: Sequence[str]) -> Complexes:
    """Read a vector or a matrix from a .npy, JSON or text file. In JSON it may lie under one of `keys`."""
    if (array := matrices.read_npy(path)) is not None:
        return _unpaired(array)
    with open_text(path) as text:
        source = text.read()
    value = _json(text, source, keys)
    return (
        matrices.from_text(text, source) if value is None else _unpaired(matrices.from_json(value, text.name))
    )


def read_states(path: PathLike) -> dict[str, Complexes]:
    """Read a JSON file with a ket or a density matrix under each label."""
    with open_text(path) as text:
        value = _json(text, text.read(), ("inputs", "states", "preparations"))
    if not isinstance(value, dict) or not value:
        raise InputError(
            f'{path} must be JSON with a ket or a matrix for each label, such as {{"0": [1, 0]}}.'
        )
    return {label: _unpaired(matrices.from_json(state, text.name)) for label, state in value.items()}


def _unpaired(array: Complexes) -> Complexes:
    """Take a last axis of two as the real and imaginary parts, unless the array is a qubit's."""
    paired = array.shape[-1:] == (2,) and array.size > 4 and not array.imag.any()
    return np.asarray(array @ np.array([1, 1j])) if paired else array


def read_readout(path: PathLike) -> Reals | Calibration:
    """Read a calibration of the readout, for `readout=`.

    Args:
        path: A .npy, JSON or text file with a matrix, or with the counts of prepared strings of bits.

    Returns:
        M[measured, true], of shape (d, d) or (qubits, 2, 2), or else `{prepared: {outcome: count}}`.

    Raises:
        InputError: If the file holds none of these.
    """
    array = matrices.read_npy(path)
    if array is None:
        with open_text(path) as text:
            source = text.read()
        value = _json(text, source, ("readout", "matrix", "matrices", "counts", "calibration"))
        with located(text.name):
            if (listed := calibration.from_json(value)) is not None:
                return calibration.pooled(listed)
        with suppress(NoHeader):
            again = replace(text, chunks=iter([source] if value is None else []))
            entries = list(
                chain(*read_table(again, calibration.CalibrationLayout.find, calibration.EXPECTED))
            )
            with located(text.name):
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
    if not is_document(again):
        return None
    first = again.first_line()
    try:
        batches: Iterator[list[Document]] = read_documents(again)
        value, *others = (document.value for batch in batches for document in batch)
    except InputError:
        if first.startswith("{") or '"' in source:
            raise
        return None
    if others and first.startswith("{") and not any(map(parse_key, value)):
        raise InputError(f"{text.name} holds {len(others) + 1} JSON documents. Keep the one to use.")
    if isinstance(value, dict) and not others:
        return next((part for key, part in value.items() if column_key(key) in wrappers), value)
    return [value, *others] if others else value
