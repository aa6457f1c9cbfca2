"""The error that bad input raises."""


class InputError(ValueError):
    """Input that cannot be used. The message says where, what, and how to mend it."""
