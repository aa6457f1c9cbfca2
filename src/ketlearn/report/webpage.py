"""A result as one HTML page that needs no script, no network and no other file."""

from typing import Any

from matplotlib.figure import Figure

from ketlearn.report import figures
from ketlearn.report.chain import chain_page, chain_summary
from ketlearn.report.html import Status, embedded, fill
from ketlearn.report.overview import Overview, Result, Target, overview_of
from ketlearn.report.sheet import amount, render
from ketlearn.state.summary.matrix import matrix_text

_OUTCOMES = 10


def page(result: Result, target: Target = None, **details: Any) -> str:
    """Return the HTML that `--report` writes: one page that needs no script, network or other file.

    Args:
        result: As for `plot`.
        target: As for `plot`.
        **details: As for `plot`.

    Returns:
        The whole document, with its plots inside it as PNG.

    Raises:
        InputError: If the result is no state, or the target does not fit it.
    """
    if chain := chain_summary(result, target, **details):
        return chain_page(chain, details.get("title"))
    return overview_page(overview_of(result, target, **details))


def overview_page(overview: Overview, status: Status | None = None) -> str:
    """Return the page of an overview."""
    history, residuals = overview.history, overview.residuals
    return fill(
        "page.html",
        title=overview.title,
        filters={"amount": amount},
        overview=overview,
        status=status,
        figures={name: str(estimate).partition(" ")[::2] for name, estimate in overview.figures.items()},
        history_image=history
        and _image(figures.plot_history(history, name=overview.name, below=overview.below)),
        matrix_image=_image(figures.matrix_figure(overview)),
        checks_image=_image(figures.checks_figure(overview)),
        entries="" if overview.gate else matrix_text(overview.rho, overview.levels),
        worst=residuals.worst(_OUTCOMES) if residuals else [],
        limit=residuals and residuals.limit,
    )


def _image(figure: Figure) -> str:
    """Return a PNG, since that is what pastes into any notebook or slide."""
    return embedded(render(figure, "png"))
