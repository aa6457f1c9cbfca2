"""What the columns of a count table hold, by the names that people give them."""

import re
from collections import defaultdict
from dataclasses import dataclass

from ketlearn.core.errors import InputError
from ketlearn.io.cells import tidy
from ketlearn.io.tables import column_key
from ketlearn.io.times import SECONDS

# Within a role, names before a "|" win over names after it.
_NAMES = {
    "label": "basis bases paulibasis measurementbasis measbasis | setting settings measurementsetting "
    "projector projectors projection | pauli paulis paulistring measurement axis axes polarisation "
    "polarization polarisations polarizations | label observable operator",
    "outcome": "outcome outcomes measurementoutcome | bitstring bitstrings bits | result results measured "
    "| readout bit state output",
    "count": "coincidences coincidence coincidencecounts coincidencecount coinc coincs cc | count counts "
    "| occurrences hits clicks events tally ncounts numcounts numberofcounts cnt | n freq frequency "
    "frequencies number num observed",
    "probability": "probability probabilities prob probs | p fraction",
    "shots": "shots nshots numshots totalshots numberofshots",
    "time": "timestamp datetime | time | t elapsed elapsedtime unixtime epoch",
    "date": "date",
    "exposure": "exposure exposures exposuretime integrationtime integration inttime | duration dwell "
    "dwelltime acquisitiontime acqtime countingtime counttime measurementtime livetime seconds",
    "accidentals": "accidentals accidental accidentalcoincidences accidentalcounts acc accs | background "
    "backgroundcounts bg",
    "window": "window coincidencewindow",
    "prepared": "prepared preparedstate prep preparation | true input",
    "index": "index idx id row no nr shot shotid shotindex shotnumber run runid job jobid trial round step "
    "iteration seq sample batch seed unnamed0",
}
_ROLES = {
    name: (role, rank)
    for role, names in _NAMES.items()
    for rank, tier in enumerate(names.split("|"))
    for name in tier.split()
}
# Roles that have a column for each detector.
_REPEATED = {
    "singles": re.compile(r"singles?(counts)?(\d|[a-f]|alice|bob|signal|idler)?|s[\dab]"),
    "efficiency": re.compile(
        r"(detector|relative)?(efficiency|efficiencies|eff|eta)(\d|[a-f])?|relativeintensity"
    ),
}


@dataclass(frozen=True)
class Column:
    """A column whose name is known. `unit` is in seconds, and a lower `rank` is a surer name."""

    index: int
    name: str
    rank: int = 0
    unit: float | None = None


class Columns:
    """The known columns of a header."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._found: dict[str, list[Column]] = defaultdict(list)
        for index, name in enumerate(names):
            if known := role_of(name):
                self._found[known[0]].append(Column(index, name.strip(), *known[1:]))
        # These two name the outcome beside a basis, and the projector on their own.
        either = [
            c
            for c in self.all("label") + self.all("outcome")
            if column_key(c.name) in ("state", "measurement")
        ]
        for role, other in (("label", "outcome"), ("outcome", "label")):
            if (
                not self.all(role)
                and either
                and "prepared" not in self
                and len(self.all(other)) > (other == "label")
            ):
                self._found[other].remove(either[0])
                self._found[role].append(either[0])
                break

    def __contains__(self, role: str) -> bool:
        return bool(self._found.get(role))

    def all(self, role: str) -> list[Column]:
        """Return every column that may have a role."""
        return self._found.get(role, [])

    def best(self, role: str) -> Column | None:
        """Return the column with the surest name for a role, and refuse a tie."""
        columns = sorted(self.all(role), key=lambda column: column.rank)
        if len(columns) > 1 and columns[0].rank == columns[1].rank:
            raise InputError(
                f"either of the columns {columns[0].name!r} and {columns[1].name!r} could hold the "
                f"{'basis' if role == 'label' else role}. Rename or remove one."
            )
        return columns[0] if columns else None


def role_of(name: str) -> tuple[str, int, float | None] | None:
    """Return the role of a column, the rank of its name, and the unit of time that the name gives.

    >>> role_of("Integration time (ms)")
    ('exposure', 0, 0.001)
    """
    words = re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", tidy(name[:80])).lower())
    unit = SECONDS.get(words[-1]) if len(words) > 1 else None
    bare = column_key(re.sub(r"[(\[].*", "", tidy(name[:80])))
    for key, its_unit in [("".join(words), None), ("".join(words[:-1]) if unit else "", unit), (bare, None)]:
        if key in _ROLES:
            role, rank = _ROLES[key]
            if role in ("count", "accidentals") and re.search(r"(?i)/|hz|cps|per", name):
                return None  # a rate
            return role, rank, its_unit if role in ("time", "exposure", "window") else None
        for role, pattern in _REPEATED.items():
            if pattern.fullmatch(key):
                return role, 0, None
    return None
