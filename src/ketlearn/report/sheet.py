"""A figure laid out by hand, in inches. Matplotlib's layout engines would double the cost of drawing."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

WIDTH, LEFT, RIGHT = 8.5, 0.75, 8.3
DPI = 160
INK, GREY, BLUE, RED = "#1c2330", "#69717d", "#2166ac", "#b2182b"

_STYLE: dict[str, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # spares a search for the height of each title
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": "cycler(color=['#5b9bd0'])",
    "grid.color": "#dde1e6",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "text.color": INK,
    "text.parse_math": False,  # a $ in a file's name is a $
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "ketlearn",
}


class Plot(Figure):
    """A Matplotlib figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return render(self, "png", dpi=110)


class Sheet:
    """A figure that grows downwards. Distances are in inches, from the left edge and from the current row."""

    def __init__(self, width: float) -> None:
        self.figure, self._width, self._depth = Plot(dpi=100), width, 0.0
        self._boxes: dict[Axes, tuple[float, float, float, float]] = {}
        self._texts: dict[Text, tuple[float, float]] = {}

    def axes(
        self, left: float, top: float, width: float, height: float, projection: str | None = None
    ) -> Axes:
        """Add axes to the current row."""
        axes = self.figure.add_axes((0, 0, 1, 1), projection=projection)
        axes.tick_params(labelsize=7.5, length=2.5, width=0.6, pad=2, color=GREY, labelcolor=INK)
        self._boxes[axes] = (left, self._depth + top + height, width, height)
        return axes

    def text(self, left: float, top: float, text: str, **look: Any) -> None:
        """Add text to the current row."""
        self._texts[self.figure.text(0, 0, text, va="top", **look)] = (left, self._depth + top)

    def advance(self, height: float) -> None:
        """Start a new row, this far down."""
        self._depth += height

    def finish(self) -> None:
        """Size the figure to its rows."""
        across, down = self._width, self._depth
        self.figure.set_size_inches(across, down)
        for text, (left, top) in self._texts.items():
            text.set_position((left / across, 1 - top / down))
        for axes, (left, bottom, width, height) in self._boxes.items():
            axes.set_position((left / across, 1 - bottom / down, width / across, height / down))


@contextmanager
def drawing(width: float = WIDTH) -> Iterator[Sheet]:
    """Yield a new sheet. The user's Matplotlib settings are set aside only while it is drawn."""
    with style.context(_STYLE, after_reset=True):
        sheet = Sheet(width)
        yield sheet
        sheet.finish()


def render(figure: Figure, kind: str, dpi: int = DPI) -> bytes:
    """Return a figure as a png, svg or pdf file. The same figure gives the same bytes."""
    stream = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    with style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(stream, format=kind, dpi=dpi, metadata=undated)
    return stream.getvalue()


def logarithmic(axes: Axes) -> None:
    """Give axes that are drawn a logarithmic y scale in plain numbers, as our plots parse no mathematics."""
    axes.set_yscale("log")
    decades = np.ptp(np.log10(axes.get_ylim()))
    steps: Any = (1,) if decades >= 2 else (1, 2, 5) if decades >= 0.7 else "all"
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=steps, numticks=9))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(ticker.NullLocator())


def shorten(text: str, most: int) -> str:
    """Return a user's text in at most so many characters. A path keeps its end.

    >>> shorten("/data/2026/run7.csv", 9)
    '…run7.csv'
    """
    return text if len(text) <= most else "…" + text[1 - most :]


def amount(number: float) -> str:
    """Return a count or a probability with the digits that a reader needs.

    >>> amount(34749.2), amount(2.0), amount(0.04168)
    ('34,749', '2', '0.0417')
    """
    return f"{number:,.0f}" if abs(number) >= 100 else f"{round(number, 6):z.3g}"
