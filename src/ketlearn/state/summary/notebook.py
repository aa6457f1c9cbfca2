"""A summary as the HTML that a notebook shows. It sets no text colour, so that it suits a dark theme too."""

from collections.abc import Collection, Mapping
from html import escape

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.state.summary.levels import Levels
from ketlearn.state.summary.matrix import matrix_text

_GRID = 16  # the largest dimension that is shown cell by cell
_NUMBERED = 9  # and with a number in each cell. Beyond that, the number shows under the pointer
_POSITIVE, _NEGATIVE = "214,96,77", "67,147,195"  # red and blue, as in the plots
_CELL = "padding:2px 5px;text-align:right"


def lines_html(title: str, lines: Mapping[str, str], grave: Collection[str] = ()) -> str:
    """Return a title over a table of headings and text. The `grave` headings are marked in red."""
    rows = "".join(
        f'<tr style="background:rgba({_POSITIVE},{0.25 * (heading in grave)})">'
        f'<th style="text-align:left;white-space:nowrap;vertical-align:top;padding-right:1em">'
        f"{_text(heading)}</th>"
        f'<td style="text-align:left">{_text(text)}</td></tr>'
        for heading, text in lines.items()
    )
    return f"<p><strong>{_text(title)}</strong></p><table>{rows}</table>"


def matrix_html(rho: Complexes, levels: Levels) -> str:
    """Return the real and imaginary parts side by side, coloured on one scale."""
    if len(rho) > _GRID:
        return f"<pre>{_text(matrix_text(rho, levels))}</pre>"
    labels, largest = [_text(label) for label in levels.labels()], float(np.abs(rho).max())
    parts = {"Re ρ": rho.real, "Im ρ": rho.imag}
    tables = "".join(_grid(name, values, labels, largest) for name, values in parts.items())
    return f'<div style="display:flex;flex-wrap:wrap;gap:0 2em">{tables}</div>'


def _grid(name: str, values: Reals, labels: list[str], largest: float) -> str:
    def cell(value: float) -> str:
        number = f"{value:z.3f}".replace("-", "−")
        colour = f"rgba({_POSITIVE if value > 0 else _NEGATIVE},{0.8 * abs(value) / largest:.2f})"
        return f'<td style="{_CELL};background:{colour}" title="{number}">{number * numbered}</td>'

    numbered = len(values) <= _NUMBERED
    upright = "" if numbered else ";writing-mode:vertical-lr;padding:2px 0"
    heading = "".join(f'<th style="{_CELL}{upright}">|{label}⟩</th>' for label in labels)
    rows = "".join(
        f'<tr style="background:none"><th style="{_CELL}">⟨{label}|</th>{"".join(map(cell, row))}</tr>'
        for label, row in zip(labels, values.tolist(), strict=True)
    )
    return f'<table style="margin:1em 0"><tr><th>{name}</th>{heading}</tr>{rows}</table>'


def _text(text: str) -> str:
    """Escape markup, and part each $ from the next, between which a notebook would typeset mathematics."""
    return escape(text).replace("$", "<span>$</span>")
