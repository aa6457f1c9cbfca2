"""Which faults of the apparatus the counts so far were corrected for."""

import math
from dataclasses import dataclass

from ketlearn.state.formats.kwiat.effects import CROSSTALK
from ketlearn.state.records import Records


@dataclass
class Corrections:
    """What the rows of projectors have carried. `exposure` is the first that was above zero."""

    exposure: float = 0.0
    unequal: bool = False
    accidentals: bool = False
    crosstalk: bool = False
    unrecorded: bool = False  # whether some rows were counted before this was kept, in format 1

    def note(self, rows: Records) -> None:
        """Take note of some rows."""
        if rows.exposure is None:
            return
        if not self.unequal and (exposures := [each for each in set(rows.exposure.tolist()) if each]):
            self.exposure = self.exposure or float(rows.exposure[(rows.exposure > 0).argmax()])
            self.unequal = not all(math.isclose(each, self.exposure, rel_tol=1e-5) for each in exposures)
        self.accidentals = self.accidentals or (
            rows.accidentals is not None and any(rows.accidentals.tolist())
        )
        self.crosstalk = self.crosstalk or CROSSTALK in rows.notes

    def names(self) -> list[str]:
        """Return the name of each, as a fit has it."""
        applied = {
            "unequal exposures or efficiencies": self.unequal,
            "accidentals": self.accidentals,
            "crosstalk": self.crosstalk,
            "any exposures and accidentals of the counts that ketlearn 0.1.0 saved": self.unrecorded,
        }
        return [name for name, used in applied.items() if used]
