"""What the commands of `ketlearn recommend` share: reading ratings, and printing."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ketlearn.cli import options

if TYPE_CHECKING:
    from ketlearn.recommend import Ratings

Columns = Annotated[
    str | None,
    typer.Option(
        help="The columns of the user, item, rating and time, by name or from 1, such as who,what,3."
    ),
]
Encoding = options.Encoding
Count = Annotated[int, typer.Option("-n", min=1, help="The number of items.")]


def read(source: str, columns: str | None, encoding: str | None, titles: str | None = None) -> "Ratings":
    """Read ratings, with the columns as `--columns` lists them."""
    from ketlearn.recommend import read_ratings

    names = [name.strip() for name in columns.split(",")] if columns else []
    chosen: list[str | int] = [int(name) - 1 if name.isdecimal() and int(name) else name for name in names]
    return read_ratings(source, titles=titles, columns=chosen or None, encoding=encoding)


def show(text: str, facts: dict[str, Any], as_json: bool) -> None:
    """Print a result as text or as JSON."""
    print(json.dumps(facts) if as_json else text)
