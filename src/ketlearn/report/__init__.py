"""Results as people read them: text, plots and pages. Matplotlib loads only when something is drawn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ketlearn.report.bars import plot_bars, plot_paulis
    from ketlearn.report.draw_loader import plot_loader
    from ketlearn.report.figures import (
        plot,
        plot_gate,
        plot_history,
        plot_matrix,
        plot_residuals,
        plot_spectrum,
    )
    from ketlearn.report.files import save_figure
    from ketlearn.report.history import History
    from ketlearn.report.pairs import plot_pairs
    from ketlearn.report.residuals import Residuals
    from ketlearn.report.saving import save
    from ketlearn.report.tables import FigureTable, table
    from ketlearn.report.webpage import page

__all__ = [
    "FigureTable",
    "History",
    "Residuals",
    "page",
    "plot",
    "plot_bars",
    "plot_gate",
    "plot_history",
    "plot_loader",
    "plot_matrix",
    "plot_pairs",
    "plot_paulis",
    "plot_residuals",
    "plot_spectrum",
    "save",
    "save_figure",
    "table",
]
_HOMES = {
    "plot_loader": "draw_loader",
    "History": "history",
    "Residuals": "residuals",
    "page": "webpage",
    "save": "saving",
    "save_figure": "files",
    "plot_pairs": "pairs",
    "plot_bars": "bars",
    "plot_paulis": "bars",
    "table": "tables",
    "FigureTable": "tables",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'figures')}"), name)


def __dir__() -> list[str]:
    return __all__
