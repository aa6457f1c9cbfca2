"""What the columns of a count table hold, by the names that people give them."""

import math
import re
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from ketlearn.core.errors import InputError
from ketlearn.io.cells import tidy
from ketlearn.io.tables import column_key
from ketlearn.state.formats import units
from ketlearn.state.formats.outcomes import letters, parse_key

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
    "dwelltime acquisitiontime acqtime countingtime counttime measurementtime livetime seconds exptime "
    "meastime collectiontime tint tacq texp",
    "accidentals": "accidentals accidental accidentalcoincidences accidentalcoincidence accidentalcounts "
    "accidentalcount acc accs acccounts | background backgroundcounts backgroundcount bg",
    "window": "window coincidencewindow coincwindow ccwindow timewindow coincidencetimewindow windowwidth",
    "repeats": "repeats nrepeats numrepeats numberofrepeats repetitions nrepetitions numrepetitions "
    "numberofrepetitions reps nreps averages naverages navg nruns numruns nsweeps numsweeps",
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
_DETECTOR = r"((ch|channel|det|detector|d|arm)?(\d|[a-f])|alice|bob|signal|idler)"
# Roles that have a column for each detector.
_REPEATED = {
    "singles": re.compile(rf"singles?(counts?)?({_DETECTOR})?|{_DETECTOR}singles?(counts?)?|s[\dab]"),
    "efficiency": re.compile(
        r"(detector|relative)?(efficiency|efficiencies|eff|eta)(\d|[a-f])?|relativeintensity"
    ),
}
_OUTCOME = re.compile(r"(?i)(?:(?:counts?|prob|outcome|[cnp])[ _]?|(?-i:X)(?=\d))?(.+)")  # R writes 01 as X01
_AMOUNTS = ("count", "accidentals", "singles")
_CORRECTIONS = ("exposure", "window", "accidentals", "singles")
_MEANS = {"mean", "avg", "average", "averaged"}
_VAGUE = 3  # the rank of names of counts that may as well name something else
_VAGUE_FROM = {"label": 3, "outcome": 3, "count": _VAGUE, "probability": 1, "prepared": 0}
MEASURES = (*_CORRECTIONS, "count", "efficiency", "probability", "shots", "time")


@dataclass(frozen=True)
class Column:
    """A column whose name is known. A lower `rank` is a surer name.

    `unit` turns its numbers into seconds, counts, fractions or, for a `rate`, counts a second. It is None if
    the name gives no unit, and NaN if it gives one that is not understood.
    """

    index: int
    name: str
    role: str = ""
    rank: float = 0
    unit: float | None = None
    rate: bool = False
    mean: bool = False  # over repeats
    each: bool = False  # of one repeat
    span: float | None = None  # the seconds in which it was counted, as in "counts (10 s)"
    net: bool = False  # corrected, as for a background

    @property
    def dates(self) -> bool:
        """Whether a column of times is named as one of dates."""
        return "date" in self.name.lower()


class Columns:
    """The known columns of a header. One that the user `chose` as a label loses a vague meaning.

    Those at the places set `aside` have none, nor do those that are `spent` on a rewrite.
    """

    def __init__(
        self,
        names: list[str],
        chose: Container[str] = (),
        aside: Container[int] = (),
        spent: Container[int] = (),
    ) -> None:
        self.names, self.spent = names, spent
        self._found: dict[str, list[Column]] = defaultdict(list)
        for index, name in enumerate(names):
            known = None if index in aside or index in spent else role_of(name)
            if known and not (known.name in chose and known.rank >= _VAGUE_FROM.get(known.role, math.inf)):
                self._found[known.role].append(replace(known, index=index))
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

    def doubtful(self) -> list[Column]:
        """Return the columns whose name starts like that of a correction, and ends in no known unit."""
        roles = (*_CORRECTIONS, "efficiency")
        return [column for role in roles for column in self.all(role) if math.isnan(column.unit or 0)]

    def best(self, role: str) -> Column | None:
        """Return the column with the surest name for a role, and refuse a tie."""
        columns = sorted(self.all(role), key=lambda column: column.rank)
        if len(columns) > 1 and columns[0].rank == columns[1].rank:
            raise InputError(
                f"either of the columns {columns[0].name!r} and {columns[1].name!r} could hold the "
                f"{'basis' if role == 'label' else role}. Choose with --columns."
            )
        return columns[0] if columns else None


@lru_cache(2**12)
def role_of(name: str) -> Column | None:
    """Return what a name says of its column. It is the longest known name, and then a unit.

    >>> role_of("Integration time (ms)").unit, role_of("singlesRate1_kHz").unit
    (0.001, 1000.0)
    """
    name, words = name.strip(), units.words(name[:80])
    rate, mean = not {"rate", "rates"}.isdisjoint(words), not _MEANS.isdisjoint(words)
    words = [word for word in words if word not in ("rate", "rates", *_MEANS)]
    words = words[1:] if words[:1] == ["of"] else words
    text = "".join(word for word in words if word != "(")
    ends = {len("".join(words[:k]).replace("(", "")): k for k in reversed(range(len(words) + 1))}
    # An s that stands alone is seconds, and makes no plural but in "count(s)".
    alone = {cut for cut, k in ends.items() if cut > 1 and words[k - 1] == "s"}
    for cut in reversed(range(len(text) + 1)):
        key, rest = text[:cut].replace("/", ""), text[cut:]
        bare = not cut and (rate or mean or rest.endswith("cps"))  # "Rate (Hz)"
        role, rank = ("count", _VAGUE) if bare else _known(key)
        # A name may end inside a word, as in "exposurems", but "windows" is a plural.
        inside = cut not in ends and (cut < 4 or rest == "s")
        if not role or inside or text[:cut].endswith("/") or (rate and role not in _AMOUNTS):
            continue
        plural = name.lower().endswith("(s)") and not rest and role != "exposure"
        if (cut in alone and not plural) or (role in _AMOUNTS and "/" in text[:cut]):
            continue
        after, quantity = words[ends.get(cut, len(words)) :], "amount" if role in _AMOUNTS else role
        following, unit = after[0] if after else "", units.read(rest, quantity)
        if unit is None and following in ("(", "per"):
            unit = units.read_remark(after, quantity, counts=role == "count")
        elif unit and unit.span and following not in ("(", "in"):  # "singles1 (min)"
            continue
        vague = len(key) < 2 or (role == "count" and rank == _VAGUE)
        if unit is None and role not in MEASURES and following == "(":
            unit = units.Unit()
        elif unit is None:
            marked = role in MEASURES and following in ("(", "/", "per", "in")
            suffixed = role in _CORRECTIONS and len(key) > 2 and following
            if vague or not (marked or suffixed) or not units.may_be_one(rest, marked):
                continue
            unit = units.Unit(math.nan)
        if vague and unit.rate and not bare:  # "frequency (Hz)"
            return None
        is_rate, is_mean = rate or unit.rate, role in _AMOUNTS and (mean or unit.each)
        if mean and role not in (*_AMOUNTS, "exposure", "efficiency", "probability"):
            return None
        # What is worked out from counts yields to them, but not to a vague name. A unit in doubt loses a tie.
        order = _VAGUE - 0.5 + rank / 10 if is_rate or is_mean or unit.net else rank
        order += 0.01 * math.isnan(unit.size or 0)
        return Column(0, name, role, order, unit.size, is_rate, is_mean, unit.each, unit.span, unit.net)
    return None


def outcome_columns(names: Mapping[int, str]) -> dict[int, object]:
    """Return the key of each column that is named after an outcome, as in n_01, X01, +-, HV or ge.

    >>> outcome_columns({0: "basis", 1: "p0", 2: "p1"}), outcome_columns({1: "HV", 2: "VV"})
    ({1: '0', 2: '1'}, {1: '01', 2: '11'})
    """
    named = {
        place: match[1]
        for place, name in names.items()
        if (match := _OUTCOME.fullmatch(tidy(name).removesuffix(".0")))
    }
    texts = {place: text for place, text in named.items() if text.isdigit() or parse_key(text)}
    if "+" not in texts.values():
        texts = {place: text for place, text in texts.items() if text != "-"}
    if len(texts) > 2 and set(texts.values()) == set(map(str, range(len(texts)))):
        return {place: int(text) for place, text in texts.items()}
    ports = {place: letters(text) for place, text in named.items() if re.fullmatch("[HV]+", letters(text))}
    if len(ports) > max(1, len(texts)):
        return {place: text.translate(str.maketrans("HV", "01")) for place, text in ports.items()}
    levels = {place: text for place, text in named.items() if not text.strip("gef")}
    return dict(levels if len(levels) > max(1, len(texts)) else texts)


def _known(key: str) -> tuple[str, int]:
    repeated = (role for role, pattern in _REPEATED.items() if pattern.fullmatch(key))
    return _ROLES.get(key) or (next(repeated, ""), 0)
