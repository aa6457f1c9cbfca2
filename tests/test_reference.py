"""The code explains itself: its sources, its arguments, and one meaning for each name."""

import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

from docs.build import exports

ROOT = Path(__file__).resolve().parents[1]
SOURCES = sorted((ROOT / "src").rglob("*.py"))
_NAME = r"(?!(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Excel)\b)[A-ZÀ-Ž][a-zà-ž][\w'-]*"
CITATION = re.compile(
    rf"\b((?:{_NAME}(?:, | and ))*{_NAME})(?: et al\.)?(?: \(|,? )(19\d\d|20[0-2]\d)\b(?![-/])"
)
ENTRIES = re.findall(r"(?m)^- (.+?) \((\d{4})\)\. \S", (ROOT / "docs/bibliography.md").read_text("utf-8"))


def unlisted(text):
    """Return the citations, by their last author before the year, that match no entry."""
    cited = CITATION.findall(re.sub(r"\s+(# )?", " ", text))
    return {
        f"{names} {year}"
        for names, year in cited
        if not any(year == when and names.split()[-1] in re.split(r",? ", who) for who, when in ENTRIES)
    }


def test_every_citation_is_in_the_bibliography():
    pages = [*SOURCES, *(ROOT / "docs").glob("*.md")]
    found = {str(path.relative_to(ROOT)): unlisted(path.read_text("utf-8")) for path in pages}
    assert {path: missing for path, missing in found.items() if missing} == {}


@pytest.mark.parametrize("cited", ["(Yang et al. {})", "Yang, Jiang, Zhang and\n    Sun ({})", "Sun, {};"])
def test_a_citation_with_the_wrong_year_is_found(cited):
    assert (len(unlisted(cited.format(2020))), len(unlisted(cited.format(2021)))) == (0, 1)


def unexplained(call):
    """Return the arguments that a call's docstring does not name."""
    text = " ".join(inspect.getdoc(each) or "" for each in (call, call.__init__))
    names = inspect.signature(call).parameters.keys() - {"self"}
    return {name for name in names if name[0] != "_" and not re.search(rf"\b{name}\b", text)}


def test_every_public_call_explains_its_arguments():
    exported = [value for members in exports().values() for value in members.values()]
    methods = [
        method
        for owner in filter(inspect.isclass, exported)
        for name, method in inspect.getmembers(owner, inspect.isroutine)
        if name[0] != "_" and str(getattr(method, "__module__", "")).startswith("ketlearn")
    ]
    calls = [
        call for call in exported + methods if not (inspect.isclass(call) and issubclass(call, Exception))
    ]
    assert len(calls) > 200
    assert {call.__qualname__: names for call in calls if (names := unexplained(call))} == {}


def test_a_class_name_has_one_meaning():
    names = Counter(
        re.findall(r"(?m)^class ([A-Z]\w*)", "".join(path.read_text("utf-8") for path in SOURCES))
    )
    # These are public, and always written after their job, as `loader.Model`.
    assert {name for name, times in names.items() if times > 1} == {"Counts", "Model", "Picture", "Score"}
