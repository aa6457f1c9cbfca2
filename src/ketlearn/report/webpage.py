"""A result as one HTML page that needs no script, no network and no other file."""

import base64
import math
from importlib import metadata, resources
from typing import Any

import jinja2
from matplotlib.figure import Figure

from ketlearn.core import density
from ketlearn.report import figures, text
from ketlearn.report.overview import Overview, Result, Target, survey
from ketlearn.report.sheet import amount, render

_OUTCOMES = 10


def page(result: Result, target: Target = None, **details: Any) -> str:
    """Return the HTML that `--report` writes. The arguments are those of `plot`."""
    return overview_page(survey(result, target, **details))


def overview_page(overview: Overview) -> str:
    """Return the page of an overview."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["amount"] = amount
    template = environment.from_string((resources.files(__package__) / "page.html").read_text("utf-8"))
    history, residuals = overview.history, overview.residuals
    return template.render(
        overview=overview,
        figures={name: str(estimate).partition(" ")[::2] for name, estimate in overview.figures.items()},
        intervals=any(not math.isnan(estimate.low) for estimate in overview.figures.values()),
        entropy=density.shannon(overview.spectrum),
        history_image=history and _image(figures.plot_history(history, name=overview.name)),
        matrix_image=_image(figures.matrix_figure(overview)),
        checks_image=_image(figures.checks_figure(overview)),
        entries=text.matrix(overview.rho),
        worst=residuals.worst(_OUTCOMES) if residuals else [],
        limit=residuals and residuals.limit,
        version=metadata.version("ketlearn"),
    )


def _image(figure: Figure) -> str:
    """Return a PNG, since that is what pastes into any notebook or slide."""
    return "data:image/png;base64," + base64.b64encode(render(figure, "png")).decode()
