"""The figures of a study as files, and its report."""

import re

from ketlearn.report.html import embedded, fill
from ketlearn.study.definition import Results
from ketlearn.study.folder import PAGE
from ketlearn.study.summary import cells, shown


def report_files(results: Results) -> dict[str, bytes]:
    """Return the content of each figure's PNG, and of the page that holds them all."""
    files, figures = {}, []
    for name, (figure, caption) in results.figures.items():
        from ketlearn.report.sheet import render

        stem = re.sub(r"[^-\w]+", "-", name)
        while f"{stem}.png" in files:
            stem += "-"
        files[f"{stem}.png"] = image = render(figure, "png")
        figures.append((name, embedded(image), caption))
    page = fill(
        "study.html",
        title=results.study.name,
        results=results,
        paragraphs=re.split(r"\n\s*\n", results.study.notes.strip()),
        figures=figures,
        tables={title: cells(table) for title, table in results.tables.items()},
        settings={name: shown(value, exact=True) for name, value in results.settings.items()},
    )
    return files | {PAGE: page.encode(errors="replace")}
