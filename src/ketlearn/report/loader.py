"""A loader's figures, as text and as JSON."""

import csv
import math
from collections.abc import Iterator
from dataclasses import asdict
from io import StringIO
from itertools import combinations
from typing import Any

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.wording import block, printable
from ketlearn.io.formulas import inert
from ketlearn.loader.distances import Distances
from ketlearn.loader.model import Model

STAGES = {"data": "Raw data", "grid": "On the grid", "circuit": "Circuit", "noisy": "Under noise"}
_FIGURES = {
    "mean": "mean",
    "spread": "spread",
    "lower_cvar": "lower 99% CVaR",
    "upper_cvar": "upper 99% CVaR",
}


def title(model: Model) -> str:
    """Return what a model is, in a line."""
    source = f" from {model.rows:,} samples" if model.rows else ""
    noise = ", without noise" if model.noisy is None else ""
    return f"The {model.qubits}-qubit loader{source}, by {model.method} (simulated{noise})"


def statements(model: Model) -> dict[str, str]:
    """Return a model's figures under their headings."""
    lines = {
        "Gates": f"{model.gates:,} two-qubit, in {model.circuit.two_qubit_depth:,} layers. "
        f"Exact preparation takes {model.exact_gates:,}."
    }
    if model.target is not None:
        lines["Error"] = f"{_spelled(model.distances)}, to the data on the grid"
        if model.kl > max(model.settings.get("tolerance") or model.kl, 1e-12):
            lines["Error"] += f". The tolerance of {model.settings['tolerance']:g} was not met."
    if model.noisy is not None and model.target is not None:
        lines["Under noise"] = f"{_spelled(model.noisy_distances)}. The circuit was chosen for this noise."
    if model.layout != list(range(model.qubits)):
        lines["Device"] = f"Qubits 0 to {model.qubits - 1} belong on {', '.join(map(str, model.layout))}."
    if held := model.held_out:
        lines["Held out"] = (
            f"{_spelled(held.unseen)}, for a second fit on {held.rows:,} samples that it had not seen. "
            f"Sampling noise alone would give {_spelled(held.noise)}."
        )
    if model.outside > 1e-12:
        lines["Outside"] = f"{100 * model.outside:.3g}% of the mass is outside the grid, and was left out."
    if model.clipped > 1e-12:
        lines["Clipped"] = f"{100 * model.clipped:.3g}% of the mass is beyond the grid, and went to its ends."
    if uneven := [axis.name for axis in model.bins.axes if not axis.even]:
        lines["Spacing"] = f"The points of {', '.join(uneven)} are uneven, to suit heavy tails."
    if model.outliers:
        lines["Outliers"] = " ".join(
            f"{o.column} = {o.value:.12g} ({100 * o.share:.3g}% of the rows) is far from the rest, and was "
            + ("kept." if o.kept else "taken for a missing value.")
            for o in model.outliers
        )
    if model.skipped:
        lines["Skipped"] = (
            f"{model.skipped:,} {'row' if model.skipped == 1 else 'rows'} with a missing value."
        )
    return lines


def describe(model: Model) -> str:
    """Return a model's figures and the layout of its bits."""
    layout = model.bins.layout()
    names = ["Grid"] if len(layout) == 1 else [f"Column {k + 1}" for k in range(len(layout))]
    text = block(title(model), statements(model) | dict(zip(names, layout, strict=True)))
    rows = comparison(model)
    width = max(len(row[0]) for row in rows)
    table = [f"  {name:{width}}" + "".join(f"{cell:>14}" for cell in cells) for name, *cells in rows]
    return "\n".join([text, "", *table])


def comparison(model: Model) -> list[list[str]]:
    """Return a table that sets the circuit's figures beside those of the raw data, and of the grid."""
    names, stages = [printable(axis.name) for axis in model.bins.axes], model.figures.values()
    rows = [["", *(STAGES[stage] for stage in model.figures)]]
    for k, name in enumerate(names):
        # Enough digits to show a thousandth of the spread, however far from 0 the column lies.
        spread = max(figures.spread[k] for figures in stages) or 1
        for figure, words in _FIGURES.items():
            values = [getattr(figures, figure)[k] for figures in stages]
            places = 3 - math.floor(math.log10(spread))
            plain = -6 < places < 9 and max(map(abs, values)) < 10 ** (11 - max(places, 0))
            form = f"z.{max(places, 0)}f" if plain else ".6g"
            rows.append([f"{name}, {words}", *(format(value, form) for value in values)])
    for j, k in combinations(range(len(names)), 2):
        cells = (f"{figures.correlation[j, k]:z.3f}" for figures in stages)
        rows.append([f"{names[j]} and {names[k]}, correlation", *cells])
    return rows


def to_json(model: Model) -> dict[str, Any]:
    """Return a model's figures as plain data."""
    axes = zip(model.bins.axes, model.bins.registers, strict=True)
    return {
        "method": model.method,
        "simulated": True,
        "qubits": model.qubits,
        "gates": model.gates,
        "exact_gates": model.exact_gates,
        "depth": model.circuit.two_qubit_depth,
        **({} if model.target is None else asdict(model.distances)),
        "held_out": model.held_out and asdict(model.held_out),
        "rows": model.rows,
        "skipped": model.skipped,
        "outside": model.outside,
        "clipped": model.clipped,
        "outliers": [asdict(outlier) for outlier in model.outliers],
        "columns": [
            asdict(axis) | {"step": axis.step if axis.even else None, "register": list(bits)}
            for axis, bits in axes
        ],
        "figures": {
            stage: {name: getattr(figures, name).tolist() for name in (*_FIGURES, "correlation")}
            for stage, figures in model.figures.items()
        },
        "layout": model.layout,
        "noisy": None if model.noisy is None or model.target is None else asdict(model.noisy_distances),
        "settings": model.settings,
    }


def _spelled(distances: Distances) -> str:
    kl, tv, ks = (f"{x:.3g}" if x > 1e-13 else "0" for x in (distances.kl, distances.tv, distances.ks))
    return f"KL {kl}, total variation {tv}, KS {ks}"


def csv_lines(names: list[str], samples: Reals) -> Iterator[str]:
    """Yield samples as CSV, many rows at a time."""
    csv.writer(header := StringIO()).writerow(map(inert, names))
    yield header.getvalue().removesuffix("\r\n") + "\n"
    for start in range(0, len(samples), 100_000):
        rows = samples[start : start + 100_000]
        cells = np.empty(rows.shape, object)
        for k, column in enumerate(rows.T):  # a grid has few values, and each is spelt once
            values, places = np.unique(column, return_inverse=True)
            end = "," if k + 1 < len(names) else "\n"
            cells[:, k] = np.array([f"{value}{end}" for value in values.tolist()], object)[places]
        yield "".join(cells.ravel().tolist())
