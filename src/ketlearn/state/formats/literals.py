"""Dictionaries as Python prints them, respelled as JSON. Nothing is evaluated."""

import json
import re

# As in "Counts for basis XZ:". Any other word might name a state, and must not be dropped.
_FILLING = r"(?:(?i:counts|results?|basis|setting|measurement|measuring|for|in|the)\b|[ \t:=>-])*+"
_LABEL = rf"(?=\w){_FILLING}([A-Z]+|[xyz]+(?! *=))\b{_FILLING}"
# {'XZ': ..., [Counter({..., XZ: {'00': ..., or counts = {...
_OPENS = re.compile(
    rf"(?:{_LABEL}|[a-z_]\w*[ \t]*=)?[\s\[]*(?:\w+\((?:<class.*>, )?)?\{{\s*(?:['\"(\d]|np\.|$)"
)
_LABELLED = re.compile(rf"(?m)^{_LABEL}((?:\w+\()?\{{.*\}}\)?)[ \t]*$")
_ASSIGNED = re.compile(r"(?m)^[a-z_]\w*[ \t]*=[ \t]*")
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_SPELLINGS = re.compile(
    rf"""{_STRING}|'(?P<text>(?:[^'\\\n]|\\.)*+)'|\((?P<tuple>[\w', ]{{0,200}})\)(?=\s*:)"""
    r"""|(?<![\w.])(?:(?P<word>None|True|False)\b|[A-Za-z][\w.]*+\((?:<class '\w+'>,|(?P<scalar>\d+)\))?)"""
    r"""|,\s*+dtype=\w+|\)"""
)
_LEFT_OVER = re.compile(rf"{_STRING}|(?<![\w.])(?P<key>\d++)(?=\s*+:)|(?P<comma>,)(?=\s*+[}}\]])")
_WORDS = {"None": "null", "True": "true", "False": "false"}


def is_printed(start: str) -> bool:
    """Say whether a text starts as Python prints a dictionary, or a list of them, and JSON does not."""
    return bool(_OPENS.match(start) and re.search(r"^\w|['(]|\d\s*:", re.sub(_STRING, "", start[: 2**10])))


def as_json(text: str) -> str:
    """Return printed dictionaries as JSON, line for line. What is not understood stays as it is.

    >>> as_json("Counter({'00': np.int64(7), 3: 1,})"), as_json("XZ: {(0, 1): 2}")
    ('{"00": 7, "3": 1}', '{"XZ": {"01": 2}}')
    """

    def respelled(match: re.Match[str]) -> str:
        if match["text"] is not None:
            return json.dumps(match["text"], ensure_ascii=False)
        if match["tuple"] is not None:
            return json.dumps(re.sub(r"[', ]", "", match["tuple"]))
        return match[0] if match[0][0] == '"' else _WORDS.get(match["word"]) or match["scalar"] or ""

    text = _SPELLINGS.sub(respelled, _ASSIGNED.sub("", _LABELLED.sub(r'{"\1": \2}', text)))
    return _LEFT_OVER.sub(lambda m: f'"{m["key"]}"' if m["key"] else "" if m["comma"] else m[0], text)
