"""Write a result to files, whose names say what each is to hold."""

import os
from collections.abc import Iterable
from typing import Any

from ketlearn.io.atomic import PathLike
from ketlearn.report.chain import chain_figure, chain_page, chain_summary
from ketlearn.report.figures import overview_figure
from ketlearn.report.files import PAGES, PLOTS, kind_of, save_figure, write
from ketlearn.report.overview import Result, Target, overview_of


def save(paths: PathLike | Iterable[PathLike], result: Result, target: Target = None, **details: Any) -> None:
    """Write the plots of a result to one or more files, each atomically.

    Args:
        paths: A name or several: .png, .svg or .pdf for the sheet of `plot`, and .html for `page`.
        result: As for `plot`.
        target: As for `plot`.
        **details: As for `plot`.

    Raises:
        InputError: If a name has another ending, a file cannot be written, or the target does not fit.
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    kinds = {path: kind_of(path, PLOTS + PAGES) for path in listed}
    if chain := chain_summary(result, target, **details):
        for path, kind in kinds.items():
            if kind in PAGES:
                write(path, chain_page(chain, details.get("title")).encode())
            else:
                save_figure(path, chain_figure(chain, details.get("title")))
        return
    overview = overview_of(result, target, **details)
    for path, kind in kinds.items():
        if kind in PAGES:
            from ketlearn.report.webpage import overview_page

            write(path, overview_page(overview).encode())
        else:
            save_figure(path, overview_figure(overview))
