"""Learn quantum states from data."""

from ketlearn.core.errors import InputError

__all__ = ["InputError"]
