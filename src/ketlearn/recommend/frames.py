"""Results as data frames."""

from abc import ABC, abstractmethod
from typing import Any


class Tabular(ABC):
    """A result that has the form of a table."""

    def to_pandas(self) -> Any:
        """Return a pandas frame. This needs pandas, which ketlearn does not install."""
        import pandas  # type: ignore[import-untyped, import-not-found, unused-ignore]

        return pandas.DataFrame(self._columns())

    def to_polars(self) -> Any:
        """Return a Polars frame. Where ids mix numbers and text, all become text."""
        import polars

        return polars.DataFrame(self._columns(), strict=False)

    @abstractmethod
    def _columns(self) -> dict[str, Any]:
        """Return lists or arrays, by name."""
