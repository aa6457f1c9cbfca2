"""Write a plot, a page or a table. Checking a file's name here loads neither Matplotlib nor a job."""

from pathlib import Path
from typing import TYPE_CHECKING

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTS, PAGES, TABLES = ("png", "svg", "pdf"), ("html", "htm"), ("csv", "tex")


def save_figure(path: PathLike, figure: "Figure") -> None:
    """Write a figure to a .png, .svg or .pdf file, atomically. Its text stays editable in the last two.

    Args:
        path: The file, whose ending chooses the format.
        figure: Any Matplotlib figure.

    Raises:
        InputError: If the name has another ending, or the file cannot be written.
    """
    from ketlearn.report.sheet import render

    write(path, render(figure, kind_of(path, PLOTS)))


def write(path: PathLike, content: bytes) -> None:
    """Replace a file, atomically."""
    with replacing(path) as stream:
        stream.write(content)


def kind_of(path: PathLike, kinds: tuple[str, ...]) -> str:
    """Return the kind of file that a name ends in, or refuse one that is not of these."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in kinds:
        *others, last = (f".{name}" for name in kinds)
        raise InputError(
            f"Cannot tell what to write to {path}. End its name in {', '.join(others)} or {last}."
        )
    return kind
