"""Lay out text for a terminal, and make users' text safe to show."""

import textwrap
from collections.abc import Mapping

_WIDTH, _MARGIN = 100, 16  # columns of a line, and of the headings at its left


def block(title: str, lines: Mapping[str, str]) -> str:
    """Return a title over wrapped text with headings in the margin."""
    paragraphs = [
        textwrap.fill(
            text, _WIDTH, initial_indent=f"  {name} ".ljust(_MARGIN), subsequent_indent=" " * _MARGIN
        )
        for name, text in lines.items()
    ]
    return "\n".join([title, *paragraphs])


def printable(text: str) -> str:
    r"""Return text without what XML or UTF-8 cannot carry, as a file's name may hold.

    >>> printable("run\x07.csv")
    'run�.csv'
    """
    return "".join(letter if letter.isprintable() else " " if letter.isspace() else "�" for letter in text)
