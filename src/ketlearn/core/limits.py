"""Sizes past which input is refused at once."""

import math
from collections.abc import Iterable
from numbers import Integral

from ketlearn.core.errors import InputError, TooLargeForDense

MAX_QUBITS = 12
MAX_CHAIN_QUBITS = 2000
MAX_CHAIN_BITS = 2**30  # qubits times distinct shots
MAX_CHAIN_BOND = 32
MAX_MIXED_BOND = 16  # a pass over the shots costs its fourth power
MAX_DIMENSION = 2**MAX_QUBITS
MAX_FUNCTION_DIMENSION = 64  # of a state in `Fit.estimate`, whose gradient takes d² calls of the function
MAX_WATCHED_QUBITS = 2000  # whose neighbouring pairs each have a tracker
MAX_OUTCOMES = 2**27  # bases times outcomes a basis; every basis of 10 qubits makes 6e7
MAX_TABLE = 2**29  # the same, of counts that are an array already; every basis of 11 qubits makes 4e8
MAX_ARCHIVE_BYTES = 2**32
MAX_TEXT = 2**30  # characters in one line, or in a document that must be read whole
MAX_TITLE_LINES = 1000
MAX_WORKBOOK_BYTES = 2**31
MAX_SHEET_CELLS = 2**25
MAX_READ_SAMPLES = 2**29  # rows times the columns that are read
MAX_READ_RATINGS = 2**30
_KEEP_FEWER = ": a density matrix has 4^n entries. Keep only the qubits that you need."


def check_qubits(qubits: object, limit: int = MAX_QUBITS, advice: str = _KEEP_FEWER) -> int:
    """Return a number of qubits, or refuse one that is not a whole number from 1 to `limit`."""
    if not isinstance(qubits, Integral) or isinstance(qubits, bool) or qubits < 1:
        raise InputError(f"The number of qubits must be a whole number of at least 1, not {qubits!r}.")
    if int(qubits) > limit:
        kind = TooLargeForDense if limit == MAX_QUBITS else InputError
        raise kind(f"{qubits} qubits is past the limit of {limit}{advice}")
    return int(qubits)


def qubits_of(dimension: int, what: str) -> int:
    """Return the qubits that span `dimension`, or refuse `what` for having another size."""
    if dimension < 2 or dimension & (dimension - 1):
        raise InputError(f"{what} has dimension {dimension}, which is not 2, 4, 8 or another power of two.")
    return check_qubits(dimension.bit_length() - 1)


def dims_of(dimension: int, what: str = "The state", dims: Iterable[int] | None = None) -> tuple[int, ...]:
    """Return the dimension of each site of `what`: `dims` if they fit it, or else qubits, or one qudit."""
    if dims is None and dimension > 1 and not dimension & (dimension - 1):
        return (2,) * qubits_of(dimension, what)
    sites = check_dims((dimension,) if dims is None else dims)
    if math.prod(sites) != dimension:
        raise InputError(f"{what} has dimension {dimension}, but dims {sites} make {math.prod(sites)}.")
    return sites


def check_dims(dims: Iterable[int] | int) -> tuple[int, ...]:
    """Return the dimensions of some sites, or refuse those that are no dimensions or make too large a one."""
    sites = tuple(dims) if isinstance(dims, Iterable) else (dims,)
    if not sites or not all(isinstance(d, Integral) and d >= 2 for d in sites):
        raise InputError(f"The dimension of each site must be a whole number of at least 2, not {dims!r}.")
    if set(sites) == {2}:
        check_qubits(len(sites))
    if math.prod(map(int, sites)) > MAX_DIMENSION:
        raise InputError(
            f"Sites of dimensions {sites} are past the limit of {MAX_DIMENSION:,} levels in all."
        )
    return tuple(map(int, sites))


def check_outcomes(bases: int, outcomes: int, limit: int = MAX_OUTCOMES) -> None:
    """Refuse a table of this many bases, each with so many outcomes, if it is too large."""
    if bases * outcomes > limit:
        raise TooLargeForDense(
            f"{bases:,} bases of {outcomes:,} outcomes are past the limit of {limit:,} outcomes. "
            f"Give at most {limit // outcomes:,} bases."
        )
