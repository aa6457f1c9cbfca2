"""Write a plot or a page. Checking a file's name here loads neither Matplotlib nor a job."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ketlearn.report.overview import Result, Target

PLOTS, PAGES = ("png", "svg", "pdf"), ("html", "htm")


def save(
    paths: PathLike | Iterable[PathLike], result: "Result", target: "Target" = None, **details: Any
) -> None:
    """Write one or more files, atomically: .png, .svg or .pdf for `plot`, and .html for `page`."""
    from ketlearn.report.figures import overview_figure
    from ketlearn.report.overview import survey

    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    kinds = {path: kind_of(path, PLOTS + PAGES) for path in listed}
    overview = survey(result, target, **details)
    for path, kind in kinds.items():
        if kind in PAGES:
            from ketlearn.report.webpage import overview_page

            _write(path, overview_page(overview).encode())
        else:
            save_figure(path, overview_figure(overview))


def save_figure(path: PathLike, figure: "Figure") -> None:
    """Write a figure to a .png, .svg or .pdf file, atomically."""
    from ketlearn.report.sheet import render

    _write(path, render(figure, kind_of(path, PLOTS)))


def _write(path: PathLike, content: bytes) -> None:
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
