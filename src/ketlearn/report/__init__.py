"""Results as people read them: text, plots and pages. Matplotlib loads only when something is drawn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ketlearn.report.draw_loader import plot_loader
    from ketlearn.report.figures import plot, plot_history, plot_matrix, plot_residuals, plot_spectrum
    from ketlearn.report.files import save
    from ketlearn.report.history import History
    from ketlearn.report.residuals import Residuals
    from ketlearn.report.webpage import page

__all__ = [
    "History",
    "Residuals",
    "page",
    "plot",
    "plot_history",
    "plot_loader",
    "plot_matrix",
    "plot_residuals",
    "plot_spectrum",
    "save",
]
_HOMES = {
    "plot_loader": "draw_loader",
    "History": "history",
    "Residuals": "residuals",
    "page": "webpage",
    "save": "files",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'figures')}"), name)


def __dir__() -> list[str]:
    return __all__
