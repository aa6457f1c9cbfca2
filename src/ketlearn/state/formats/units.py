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
]
_INVERSE = re.compile(rf"(?i)(?<![^\W\d_])(?!d-){_TIME}[\^*$({{ ]*-1(?!\d)")  # s⁻¹, but not the detector D-1
_SPAN = re.compile(r"(in)?(?P<times>[1-9]\d*|\d*\.\d*[1-9])(?P<time>[a-z]+)")
_EACH = re.compile(r"each|(/|per) ?(repeat|repetition|rep|run|sweep|trial)")
# The words that may stand in brackets in the place of a unit, and change nothing. A number or a letter that
# is not listed may be a factor or a prefix.
_ANY_REMARK = (
    r"(ch|chan|channel|det|detector|d|apd|spad|spcm|snspd|pmt|arm|port|output)s?( \d\d?)?|alice|bob|signal"
    "|idler|transmitted|reflected|and|set|nominal|actual|raw|measured|calc(ulated)?|est(imated)?|corrected"
)
_COUNTED = rf"(in )?({_COUNTS})|total|sum|(/|per) (setting|point|row|basis|exposure|measurement)"
_REMARKS = {
    "amount": rf"{_COUNTED}|n|[a-d]{{1,2}}|[hv]{{1,2}}|[\d.]+ (nm|[np]s( window)?)|\d( fold)?|12",
    "time": "utc|gmt|local|unix|posix|epoch|iso( 8601)?|excel|serial|h+ ?m+( ?s+)?",
    "shots": "total|(/|per) (basis|setting|circuit)",
    "efficiency": "rel|relative|a ?u|arb( ?u| units)?|fraction",
    "probability": "0 1|fraction",
    "exposure": "total|(/|per) (setting|point|row)",
}
_NET = r"\bnet\b|((background|bg|dark|acc[a-z]*|dead ?time) )?(corr(ected)?|subtracted)"
# What follows a name in that of a column about it, as in "exposure_error".
_ABOUT = re.compile("err|std|sd|sig|unc|var|min|max|mode|type|method|note|start|end|total|sum|unit|subtr")
_ABOUT_UNLESS_MARKED = re.compile("correct|remov|flag|enabled|applied|(id|index|no|nr|number|count|on|ok)$")


class Unit(NamedTuple):
    """A unit's `size` in seconds, counts, fractions or counts a second.

    `each` is "for each repeat", `span` the seconds in which counts were made, and `net` "after a correction".
    """

    size: float | None = None
    rate: bool = False
    each: bool = False
    span: float | None = None
    net: bool = False


def words(name: str) -> list[str]:
    """Return the words of a name in small letters, with each /, % and opening bracket as one.

    >>> words("singlesA2 [mHz]")
    ['singles', 'a', '2', '(', 'millihz']
    """
    text = re.sub("(?<![A-Za-z])m(Hz|cps)", "millihz", _INVERSE.sub(r"/\g<time>", tidy(name)))
    text = re.sub("(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=\d),(?=\d)", ".", text)).lower()
    return re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?|[/%(]", re.sub(r"[\[{]", "(", text))


def read(text: str, quantity: str) -> Unit | None:
    """Return the unit of an "amount" or of a role, from the joined words after its name, if it is understood.

    >>> read("counts/100ms", "amount")[:2], read("bins", "window")
    ((10.0, True), None)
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
    # Anything shorter than a millisecond is rather a coincidence window.
    if quantity == "amount" and (match := _SPAN.fullmatch(text)) and SECONDS.get(match["time"], 0) >= 1e-3:
        return Unit(1.0, each=bool(each), span=float(match["times"]) * SECONDS[match["time"]])
    return Unit(1.0, each=bool(each)) if quantity == "amount" and re.fullmatch("counts?", text) else None


def read_remark(words: list[str], quantity: str, *, counts: bool = False) -> Unit | None:
    """Return what words in brackets say, if none of them can be a unit. Only `counts` can be net.

    >>> read_remark(["apd", "2"], "amount").size, read_remark(["a", "u"], "amount")
    (None, None)
    """
    text, each = _EACH.subn("", " ".join(word for word in words if word != "("))
    text, net = re.subn(_NET, "", text) if counts else (text, 0)
    known = f"{_ANY_REMARK}|{_REMARKS.get(quantity, '')}"
    if not re.fullmatch(rf"(?>(?:{known}) | )*", f"{text} ") or re.search(r"\bd ?b\b", text):  # decibels
        return None
    counted = quantity == "amount" and re.search(rf"\b({_COUNTED})\b", text)
    return Unit(1.0 if counted else None, each=bool(each), net=bool(net))


def may_be_one(text: str, marked: bool) -> bool:
    """Say whether the end of a name may be an unknown unit. It is `marked` by a bracket, "per" or "in"."""
    return not (_ABOUT.match(text) or (not marked and _ABOUT_UNLESS_MARKED.match(text)))
