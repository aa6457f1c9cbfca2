"""The apparatus behind projectors that are watched alone: exposures, efficiencies and accidentals."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.io.cells import RowError, refuse
from ketlearn.io.tables import Block
from ketlearn.state.formats.columns import Column, Columns
from ketlearn.state.formats.outcomes import Labels

ROLES = ("efficiency", "accidentals", "window")
NO_WINDOW = "The singles are not used. For accidentals, give the coincidence window"


class Opener(Protocol):
    """Returns the reader of a column of numbers, if there is such a column."""

    def __call__(
        self, column: Column | None, what: str, *, whole: bool = False
    ) -> Callable[[Block], Reals] | None: ...


class CountsBehind:
    """Reads rates or means as the counts behind them: rate × exposure × repeats, or mean × repeats.

    `known` says whether the table gives every factor, so that the result has the noise of counts.
    """

    def __init__(self, columns: Columns, count: Column, labels: Labels, reader: Opener) -> None:
        exposure, repeats = columns.best("exposure") if count.rate else None, columns.best("repeats")
        # Beside repeats, an exposure may be that of one or of all.
        repeated = bool(repeats and (exposure.each if exposure else not count.rate))
        alone = bool(exposure and not (exposure.each or count.mean or repeats))
        self.known = repeated or alone
        self.repeats = reader(repeats, "repeats", whole=True) if repeated else None
        self._factors = [reader(count, "count", whole=True), reader(exposure, "exposure"), self.repeats]
        factors = [c.name for c in (count, exposure, repeats if repeated else None) if c]
        wanted = "the exposure" if count.rate and not (exposure or repeats) else "repeats"
        wanted = "repeats and exposure_each" if count.rate and (repeats or count.mean) else wanted
        labels.notes[
            f"The counts are {' × '.join(factors)}"
            if self.known
            else f"{count.name!r} is not a total. For error bars, give the totals, or {wanted}"
        ] = None

    def __call__(self, block: Block) -> Reals:
        return np.asarray(np.prod([read(block) for read in filter(None, self._factors)], axis=0))


class ApparatusColumns:
    """Reads the columns of a table that describe its apparatus."""

    def __init__(self, columns: Columns, labels: Labels, reader: Opener, totals: CountsBehind | None) -> None:
        self._labels, self._repeats = labels, totals and totals.repeats
        self.exposure = reader(columns.best("exposure"), "exposure")
        self._efficiencies = {c.name: reader(c, "efficiency") for c in columns.all("efficiency")}
        accidentals = columns.best("accidentals")
        window = None if accidentals else columns.best("window")
        self._window, self._window_unit = reader(window, "window"), window and window.unit
        singles = columns.all("singles") if window else []
        if len(plain := [column for column in singles if not column.rate]) > 1:
            singles = plain  # the rates beside them say the same
        self._backgrounds = [
            (column, reader(column, column.role, whole=column.role == "singles"))
            for column in ([accidentals] if accidentals else singles)
        ]
        count = columns.best("count") or Column(0, "")
        self._spans = [column for column in (count, *(c for c, _ in self._backgrounds)) if column.span]
        if count.span and not self.exposure:
            self.exposure = lambda block: np.full(len(block([count.index])), count.span)
        if count.net and (self._backgrounds or (self._efficiencies and "corr" in count.name.lower())):
            raise InputError(
                f"{count.name!r} is corrected already, and the accidentals or efficiencies beside it may "
                "correct it twice. Give the raw counts, or remove those columns."
            )
        for column, _ in self._backgrounds:
            self._check_unit(column, count)
        # Means beside repeats may be counts in the exposure, or in one second.
        self._may_be_rates = "repeats" in columns and not totals
        self._first_exposure: float | None = None

    def _check_unit(self, column: Column, count: Column) -> None:
        if column.rate and not (self.exposure or count.rate):
            raise InputError(
                f"{column.name!r} is a rate, and the counts are not. Add a column exposure, with how long "
                "each count took."
            )
        unmarked = count.rate and self.exposure and column.unit is None
        if not column.rate and (unmarked or (column.mean and not count.mean)):
            raise InputError(
                f"beside {count.name!r}, it is ambiguous whether {column.name!r} is a rate or is counted in "
                "the exposure. End its name in (Hz) or (counts)."
            )
        if column.rate:
            self._labels.notes[f"{column.name!r} is taken as a rate, and multiplied by the exposure"] = None

    def __call__(self, block: Block, count: Reals) -> dict[str, Any]:
        """Return the exposure and the accidentals of each row."""
        notes = self._labels.notes
        seconds = exposure = self.exposure(block) if self.exposure else np.ones(len(count))
        for column in self._spans:
            if (other := ~np.isclose(seconds, column.span or 0, rtol=0.01, atol=0)).any():
                raise RowError(
                    int(other.argmax()),
                    f"{column.name!r} names another time than the exposure. Give that in a column exposure, "
                    "and end this name in (counts), or in a rate such as (Hz).",
                )
        if self._may_be_rates:
            self._first_exposure = self._first_exposure or seconds[0]
            refuse(
                (seconds != self._first_exposure) & (count != np.rint(count)),
                lambda row: (
                    f"it is ambiguous whether {count[row]:g} is a mean of counts or of rates, and the "
                    "exposures differ. Name its column 'mean counts' or 'counts (Hz)'."
                ),
            )
        for efficiency in filter(None, self._efficiencies.values()):
            exposure = exposure * efficiency(block)
            notes[f"The exposures are multiplied by {', '.join(self._efficiencies)}"] = None
        refuse(
            (exposure == 0) & (count > 0),
            lambda row: (
                f"there are {count[row]:g} counts with no exposure or efficiency. Give one above zero."
            ),
        )
        counted = [read(block) * (seconds if c.rate else 1) for c, read in self._backgrounds if read]
        accidentals = counted[0] if counted else None
        if self._window:
            qubits, window = self._labels.qubits, self._window(block)
            if len(counted) != qubits or qubits < 2:
                raise RowError(
                    0,
                    f"a window needs the singles of each of two or more photons, and there are "
                    f"{len(counted)} such columns for {qubits}. Name them singles1, singles2, ...",
                )
            if not self._window_unit:
                refuse(
                    window > 1e-4,
                    lambda row: (
                        f"the window {window[row]:g} has no unit. Name its column window_ns or window_s."
                    ),
                )
            accidentals = accidental_counts(np.prod(counted, axis=0), window, seconds, qubits)
            notes["Accidentals are computed from the singles and the window"] = None
            if not self.exposure:
                notes["With no exposure, each count is taken to have lasted 1 s"] = None
        if self._repeats:
            repeats = self._repeats(block)
            exposure, accidentals = exposure * repeats, None if accidentals is None else accidentals * repeats
        return {"exposure": exposure, "accidentals": accidentals}


def accidental_counts(singles: Reals, window: Reals, seconds: Reals, photons: int) -> Reals:
    """Return the coincidences expected by chance, from the product of the singles counted in `seconds`."""
    share = np.divide(window, seconds, out=np.zeros(np.broadcast(window, seconds).shape), where=seconds > 0)
    return np.asarray(singles * share ** (photons - 1))
