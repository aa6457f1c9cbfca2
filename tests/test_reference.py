"""The code explains itself: its sources are in the bibliography."""

import re
from pathlib import Path

import pytest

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
