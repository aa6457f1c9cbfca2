"""The units that follow the name of a column."""

import re
from typing import NamedTuple

from ketlearn.io.cells import tidy
from ketlearn.io.times import SECONDS

_PREFIXES = {"": 1.0, "milli": 1e-3, "k": 1e3, "kilo": 1e3, "m": 1e6, "mega": 1e6, "g": 1e9}
_PREFIX, _TIME = f"(?P<prefix>{'|'.join(_PREFIXES)})", f"(?P<time>{'|'.join(SECONDS)})"
_COUNTS = "counts?|cnts?|cts?|coincidences|coinc|events|clicks|pairs|photons|shots"
_DURATION = re.compile(rf"(in|/)?{_TIME}")
_RATES = [
    re.compile(rf"(in|/)?{_PREFIX}(hz|hertz|cps)"),
    re.compile(rf"(in)?({_PREFIX}({_COUNTS}|cc?)|1)?(/|per)(?P<times>[1-9]\d*|\d*\.\d*[1-9])?{_TIME}"),
    re.compile(rf"(in|/)?({_COUNTS})?{_TIME}1"),  # s⁻¹
]
_EACH = re.compile(r"each|(/|per)(repeat|repetition|rep|run|sweep|trial)")
# What may stand in brackets in the place of a unit, and changes nothing.
_REMARKS = {
    "amount": rf"(in)?({_COUNTS})|raw|total|sum|measured|calc(ulated)?|est(imated)?|n|[a-d]{{2}}"
    r"|\dfold|(ch)?1(ch)?2|ch\dch\d",
    "time": "utc|gmt|local|unix|posix|epoch|iso(8601)?|excel|serial|h+m+s*",
    "shots": "total|(/|per)(basis|setting|circuit)",
    "efficiency": "rel|relative|au|arbu?|arbunits|fraction",
    "probability": "01|fraction",
    "exposure": "total|(/|per)(setting|point|row)",
}
# What follows a name in that of a column about it, as in "exposure_error".
_ABOUT = re.compile(r"err|std|sd|sig|unc|var|min|max|mode|type|method|note|start|end|total|sum|unit")


class Unit(NamedTuple):
    """A unit's `size` in seconds, counts, fractions or counts a second. `each` is "for each repeat"."""

    size: float | None = None
    rate: bool = False
    each: bool = False


def words(name: str) -> list[str]:
    """Return the words of a name in small letters, with each /, % and opening bracket as one.

    >>> words("singlesA2 [mHz]")
    ['singles', 'a', '2', '(', 'millihz']
    """
    text = re.sub("(?<![A-Za-z])m(Hz|cps)", "millihz", tidy(name))
    text = re.sub("(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=\d),(?=\d)", ".", text)).lower()
    return re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?|[/%(]", re.sub(r"[\[{]", "(", text))


def read(text: str, quantity: str, bracketed: bool = False) -> Unit | None:
    """Return the unit of an "amount" or of a role, from the joined words after its name, if it is understood.

    >>> read("counts/100ms", "amount"), read("bins", "window")
    (Unit(size=10.0, rate=True, each=False), None)
    """
    text, each = _EACH.subn("", text)
    text = re.sub("cpm$", "c/min", text)
    if not text:
        return Unit(each=bool(each))
    if quantity in ("time", "exposure", "window") and (match := _DURATION.fullmatch(text)):
        return Unit(SECONDS[match["time"]], each=bool(each))
    if quantity in ("efficiency", "probability") and re.fullmatch("(in|/)?(%|percent|pct)", text):
        return Unit(0.01)
    for match in filter(None, (rate.fullmatch(text) for rate in _RATES if quantity == "amount")):
        parts = match.groupdict()
        seconds = float(parts.get("times") or 1) * SECONDS[parts.get("time", "s")]
        return Unit(_PREFIXES[parts.get("prefix") or ""] / seconds, rate=True)
    if bracketed and quantity in _REMARKS and re.fullmatch(_REMARKS[quantity], text):
        return Unit(1.0 if quantity == "amount" else None, each=bool(each))
    return None


def may_be_one(text: str) -> bool:
    """Say whether the end of a name may be a unit, though it is not understood."""
    return not _ABOUT.match(text)
