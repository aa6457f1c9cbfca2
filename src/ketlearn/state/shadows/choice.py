"""The choice between a fit's figure and the one that needs no model."""

from collections.abc import Callable
from contextlib import suppress

from ketlearn.core.errors import InputError
from ketlearn.state.estimate import Estimate

INFORMATIVE = 0.5  # the width of an interval for a fidelity or a purity, past which it says little


def tighter(own: Estimate, model_free: Callable[[], Estimate | None]) -> Estimate:
    """Return a fit's figure or, where the bases give one and it is narrower, the model-free one.

    One interval is chosen, as the overlap of two would miss more often. A figure with no interval, as one
    that is withheld, gives way to any that is informative.
    """
    width = own.high - own.low
    with suppress(InputError):  # the bases do not suit it
        if (free := model_free()) and free.high - free.low < (width if width >= 0 else INFORMATIVE):
            return free
    return own
