"""What a reader must know beside the figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

_LISTED = 12  # unmeasured Pauli strings


@dataclass(frozen=True)
class Statement:
    """A plain sentence or two that a reader must know beside the figures."""

    text: str
    grave: bool = False


def corrected(names: Sequence[str]) -> dict[str, Statement]:
    """Return the statement on the corrections that were applied."""
    return {"Corrections": Statement(f"{', '.join(names) or 'none'}.".capitalize())}


def unmeasured(count: int, first: Callable[[int], list[str]]) -> dict[str, Statement]:
    """Return the statement on `count` unmeasured Pauli strings, of which `first(n)` lists n."""
    if not count:
        return {}
    more = f" and {count - _LISTED:,} more" if count > _LISTED else ""
    advice = "The state is a guess along these, and the intervals span what the counts allow."
    return {"Not measured": Statement(f"{' '.join(first(_LISTED))}{more}. {advice}", True)}
