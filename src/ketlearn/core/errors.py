"""The error that bad input raises."""


class InputError(ValueError):
    """Input that cannot be used. The message says where, what, and how to mend it."""


class TooLargeForDense(InputError):
    """Counts that no density matrix can be fitted to. A shadow or a chain may still take them."""


class UnfinishedLine(InputError):
    """A last line that cannot be read and has no line end, as in a log that is being written."""
