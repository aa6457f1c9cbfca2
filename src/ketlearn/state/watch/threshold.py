"""An alarm on the fidelity itself."""

from numbers import Real

from ketlearn.core.errors import InputError
from ketlearn.state.estimate import Estimate


class Threshold:
    """Says when the whole band of a fidelity has gone below a level, and when it is all above again.

    While the band holds the level nothing is said, so a fidelity that hovers there does not chatter.

    Raises:
        InputError: If the level is not between 0 and 1.
    """

    level: float
    under: bool

    def __init__(self, level: float) -> None:
        if not isinstance(level, Real) or not 0 < level < 1:
            raise InputError(f"below is {level!r}. Give a fidelity between 0 and 1, such as 0.9.")
        self.level, self.under = float(level), False

    def crossing(self, fidelity: Estimate) -> tuple[str, str] | None:
        """Take the fidelity now, and return the kind and the text of an `Alarm` if it has crossed."""
        if not (fidelity.low > self.level if self.under else fidelity.high < self.level):
            return None
        self.under = not self.under
        kind, side = ("below", "below") if self.under else ("recovered", "back above")
        return kind, f"the fidelity, {fidelity}, is {side} {self.level:g}"
