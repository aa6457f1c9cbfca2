"""Which faults of the apparatus some counts were corrected for, in a fit and in a tracker alike."""

from dataclasses import dataclass

import numpy as np

from ketlearn.core.arrays import Reals

_SAME_EXPOSURE = 1e-5  # relative: exposures that differ by less differ only in how they were rounded


@dataclass
class Corrections:
    """What the counts so far have carried. `exposure` is the first that was above zero."""

    exposure: float = 0.0
    unequal: bool = False
    accidentals: bool = False
    crosstalk: bool = False
    unrecorded: bool = False  # whether a tracker counted some rows before this was kept, in format 1

    def note(self, exposure: Reals | None, accidentals: Reals | None, *, crosstalk: bool = False) -> None:
        """Take note of the exposures and accidentals of some counts, where they have any."""
        if exposure is not None and not self.unequal and len(watched := exposure[exposure > 0]):
            self.exposure = self.exposure or float(watched[0])
            self.unequal = bool(np.abs(watched - self.exposure).max() > _SAME_EXPOSURE * self.exposure)
        self.accidentals = self.accidentals or (accidentals is not None and bool(accidentals.any()))
        self.crosstalk = self.crosstalk or crosstalk

    def names(self, *, readout: bool, efficiency: bool = False) -> list[str]:
        """Return the name of each correction, given whether a readout and efficiencies were applied too."""
        applied = {
            "readout error": readout,
            "detector efficiencies": efficiency,
            "unequal exposures or efficiencies": self.unequal,
            "accidentals": self.accidentals,
            "crosstalk": self.crosstalk,
            "any exposures and accidentals of the counts that ketlearn 0.1.0 saved": self.unrecorded,
        }
        return [name for name, used in applied.items() if used]
