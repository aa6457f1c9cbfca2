"""What the commands of `ketlearn recommend` share: reading ratings and lists of items, and printing."""

import json
import os
from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ketlearn.cli import options
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.recommend import Model, Ratings

Columns = Annotated[
    str | None,
    typer.Option(
        help="The columns of the user, item, rating and time, by name or from 1, such as who,what,3."
    ),
]
Encoding = options.Encoding
Count = Annotated[int, typer.Option("-n", min=1, help="The number of items.")]
Kind = Annotated[
    str | None,
    typer.Option(
        help="What the values are: ratings, of which low ones are dislikes, or strengths, such as plays. "
        "Default: as the column's name and values suggest."
    ),
]
Repeats = Annotated[
    str | None,
    typer.Option(
        help="What a pair that comes twice has: the latest value, or the sum. "
        "Default: latest, and sum for events without values."
    ),
]
_LISTED = "ids parted by commas, or a file with one a line. May be given repeatedly."
Allow = Annotated[list[str] | None, typer.Option(metavar="ITEMS", help=f"Give only these items: {_LISTED}")]
Exclude = Annotated[list[str] | None, typer.Option(metavar="ITEMS", help=f"Leave these items out: {_LISTED}")]
Session = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ITEMS",
        help=f"Ratings that count now and are not stored, each ITEM=VALUE or a liked ITEM: {_LISTED}",
    ),
]


def read(source: str, columns: str | None, encoding: str | None, **settings: str | None) -> "Ratings":
    """Read ratings, with the columns as `--columns` lists them."""
    from ketlearn.recommend import read_ratings

    names = [name.strip() for name in columns.split(",")] if columns else []
    chosen: list[str | int] = [int(name) - 1 if name.isdecimal() and int(name) else name for name in names]
    return read_ratings(source, columns=chosen or None, encoding=encoding, **settings)


def choices(model: "Model", **given: list[str] | None) -> dict[str, Any]:
    """Return the options `allow`, `exclude` and `session` as a model takes them.

    A list without one known item is refused: it is more likely a mistyped file, or titles in place of ids.
    """
    from ketlearn.io.cells import shown
    from ketlearn.io.text import open_text

    def entries(word: str) -> list[str]:
        if word in known or _rating(word, known)[0] in known:
            return [word]
        if os.path.isfile(word):  # noqa: PTH113, as Path fails on a long list of ids
            with open_text(Path(word)) as text:
                return text.read().splitlines()
        return word.split(",")

    known, found = model.ratings.item_ids.places, dict[str, Any]()
    for name, words in given.items():
        if words:
            listed = [entry.strip() for word in words for entry in entries(word) if entry.strip()]
            pairs = [_rating(entry, known) if name == "session" else (entry, None) for entry in listed]
            if pairs and not any(item in known for item, _ in pairs):
                raise InputError(
                    f"--{name} names no item that the model knows: it starts {shown(listed[0])}. "
                    "Give ids parted by commas, or a file with one a line."
                )
            found[name] = pairs if name == "session" else listed
    return found


def _rating(entry: str, known: Container[str]) -> tuple[str, float | None]:
    """Split ITEM=VALUE, unless all of it is an id."""
    item, _, value = entry.rpartition("=")
    if entry in known or not item:
        return entry, None
    try:
        return item.strip(), float(value)
    except ValueError:
        if item.strip() in known and "," not in value:
            raise InputError(f"The value in {entry!r} is not a number. Give one, such as {item}=4.") from None
        return entry, None


def show(text: str, facts: dict[str, Any], as_json: bool) -> None:
    """Print a result as text or as JSON."""
    print(json.dumps(facts) if as_json else text)
