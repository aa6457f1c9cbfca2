"""Results as text."""

from ketlearn.core.wording import block, printable

describe = str

__all__ = ["block", "describe", "printable"]
