"""The error that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message says where, what, and how to mend it."""


class TooLargeForDense(InputError):
    """Counts that no density matrix can be fitted to. A shadow or a chain may still take them."""


class UnfinishedLine(InputError):
    """A last line that cannot be read and has no line end, as in a log that is being written."""


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put a file's name, or another place, in front of the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
