"""The figures of one result or of several, as a data frame, CSV or LaTeX."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

from ketlearn.core.errors import InputError
from ketlearn.core.wording import printable
from ketlearn.io.atomic import PathLike
from ketlearn.io.formulas import inert
from ketlearn.process import Gate, GateSummary
from ketlearn.report import latex
from ketlearn.report.files import TABLES, kind_of, write
from ketlearn.report.overview import GATES, summary_of
from ketlearn.state.estimate import Estimate
from ketlearn.state.models.chain.result import Chain
from ketlearn.state.models.chain.summary import ChainSummary
from ketlearn.state.shadows import Shadow
from ketlearn.state.summary import Summary
from ketlearn.state.summary.notebook import lines_html
from ketlearn.state.summary.summary import heading, labelled

if TYPE_CHECKING:
    import polars


@dataclass(frozen=True, repr=False)
class FigureTable:
    """Figures with their 95% intervals. Make one with `report.table`.

    Attributes:
        figures: The estimates of each result by name, under its label. A lone result has the label None.
        warnings: What must not be lost with the figures, such as a rejected model, under the same labels.
    """

    figures: dict[str | None, dict[str, Estimate]]
    warnings: dict[str | None, str]

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each figure: `label` if there are labels, `figure`, `value`, `low` and `high`.

        A missing end is None. If any result has a warning, the rows end with `warning`.
        """
        return [
            ({} if label is None else {"label": label})
            | {"figure": name, **estimate.to_json()}
            | ({"warning": self.warnings.get(label)} if self.warnings else {})
            for label, figures in self.figures.items()
            for name, estimate in figures.items()
        ]

    def to_polars(self) -> "polars.DataFrame":
        """Return the `rows` as a Polars frame."""
        import polars

        numbers = dict.fromkeys(("value", "low", "high"), polars.Float64)
        return polars.DataFrame(self.rows(), schema_overrides=numbers, infer_schema_length=None)

    def to_pandas(self) -> Any:
        """Return the `rows` as a pandas frame. pandas must be installed."""
        import pandas

        return pandas.DataFrame(self.rows()).astype(dict.fromkeys(("value", "low", "high"), float))

    def to_csv(self) -> str:
        """Return the `rows` as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
        rows, text = self.rows(), io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(rows[0])
        writer.writerows(
            [inert(printable(cell)) if isinstance(cell, str) else cell for cell in row.values()]
            for row in rows
        )
        return text.getvalue()

    def to_latex(self) -> str:
        """Return a `tabular` that needs no package: a row for each figure, or for each of several results."""
        marks = {label: r"$^\dagger$" * (label in self.warnings) for label in self.figures}
        if None in self.figures:
            rows = [["Figure", "Value" + marks[None], r"95\% interval"]]
            for name, estimate in self.figures[None].items():
                value, _, interval = str(estimate).partition(" ")
                rows.append([_latex_name(name), f"${value}$", interval and f"${interval}$"])
        else:
            names = list(dict.fromkeys(name for figures in self.figures.values() for name in figures))
            rows = [["", *map(_latex_name, names)]]
            for label, figures in self.figures.items():
                cells = [latex.estimate(figures[name]) if name in figures else "" for name in names]
                rows.append([latex.text(label or "") + marks[label], *cells])
        notes = [r"$^\dagger$" + latex.text(self._warning(label)) for label in self.warnings]
        return latex.tabular(rows, notes)

    def save(self, path: PathLike) -> None:
        """Write a .csv or .tex file, atomically.

        Args:
            path: The file, whose ending chooses `to_csv` or `to_latex`.

        Raises:
            InputError: If the name has another ending, or the file cannot be written.
        """
        write(path, (self.to_csv() if kind_of(path, TABLES) == "csv" else self.to_latex()).encode())

    def __repr__(self) -> str:
        lines = self._lines()
        return "\n".join(f"{name:<{max(map(len, lines))}}  {text}" for name, text in lines.items())

    def _repr_html_(self) -> str:
        return lines_html("Figures, with 95% intervals", self._lines(), ["Warning"])

    def _lines(self) -> dict[str, str]:
        lines = {
            printable(name if label is None else f"{label}: {name}"): str(estimate)
            for label, figures in self.figures.items()
            for name, estimate in figures.items()
        }
        return lines | ({"Warning": "; ".join(map(self._warning, self.warnings))} if self.warnings else {})

    def _warning(self, label: str | None) -> str:
        return printable(("" if label is None else f"{label}: ") + self.warnings[label])


def table(results: Any, target: Any = None, *, expect: Sequence[str] = ()) -> FigureTable:
    """Gather figures for a data frame, a CSV file or a LaTeX table.

    Args:
        results: A fit, a chain, a gate, a tracker, a shadow, a summary, a bare state or a table; or figures
            of your own, as `{name: Estimate}`; or several of those, as `{label: result}` or as a list. A
            shadow gives only what `target` and `expect` ask for.
        target: A state to give the fidelity to.
        expect: Observables to give the means of, such as `["ZZ", "XX"]`.

    Returns:
        The table. It marks a result whose model was rejected, or which left directions unmeasured.

    Raises:
        InputError: If there is no result, or the target or an observable does not fit one.

    >>> print(table({"visibility": Estimate(0.9512, 0.9431, 0.9593)}).to_csv(), end="")
    figure,value,low,high
    visibility,0.9512,0.9431,0.9593
    """
    if isinstance(results, list | tuple) and all(_is_result(each) for each in results):
        results = dict(enumerate(results, 1))
    several = isinstance(results, Mapping) and not _is_figures(results)
    given = {str(label): each for label, each in results.items()} if several else {None: results}
    if not given:
        raise InputError("There are no figures for the table. Give at least one result.")
    found = FigureTable({}, {})
    for label, result in given.items():
        if isinstance(result, FigureTable):
            for own, figures in result.figures.items():
                joined = ", ".join(filter(None, (label, own))) or None
                found.figures[joined] = figures
                found.warnings.update({joined: result.warnings[own]} if own in result.warnings else {})
            continue
        if isinstance(result, Shadow):
            found.figures[label] = _of_shadow(result, target, expect)
            continue
        if _is_figures(result):
            found.figures[label] = {
                str(name): value
                if isinstance(value, Estimate)
                else Estimate(float(value), math.nan, math.nan)
                for name, value in result.items()
            }
            continue
        summary: Summary | GateSummary | ChainSummary
        if isinstance(result, GATES):
            summary = result if isinstance(result, GateSummary) else result.summary(target)
            kinds = (
                {"rotation": summary.budget.hamiltonian, "Pauli error": summary.budget.pauli}
                if summary.budget
                else {}
            )
            more = {f"{kind} {name}": e for kind, terms in kinds.items() for name, e in terms.items()}
        else:
            result = result.summary(target, expect) if isinstance(result, Chain) else result
            summary = result if isinstance(result, ChainSummary) else summary_of(result, target, expect)
            more = {f"<{key}>": e for key, e in summary.expectations.items()}
        found.figures[label] = summary.figures | more
        if warnings := summary.warnings():
            found.warnings[label] = ", ".join(warnings)
    return found


def _of_shadow(shadow: Shadow, target: Any, expect: Sequence[str]) -> dict[str, Estimate]:
    figures = {} if target is None else {"fidelity": shadow.fidelity(target)}
    figures |= {f"<{label}>": shadow.expect(each) for label, each in labelled(expect).items()}
    if not figures:
        raise InputError("A shadow has no figures until some are asked for. Give a target, or expect=.")
    return figures


def _is_result(value: object) -> bool:
    kinds = Summary | Gate | GateSummary | Chain | ChainSummary | Shadow | FigureTable
    return isinstance(value, (kinds, Mapping)) or hasattr(value, "rho")


def _is_figures(value: object) -> bool:
    return isinstance(value, Mapping) and bool(value) and all(isinstance(v, Real) for v in value.values())


def _latex_name(name: str) -> str:
    if name.startswith("<") and name.endswith(">"):
        return latex.text(f"⟨{name[1:-1]}⟩")
    known = name in ("fidelity", "purity", "concurrence", "entropy", "negativity", "tangle", "chsh")
    known = known or name.startswith(("negativity_", "rotated_"))
    return latex.text(heading(name) + " (bits)" * (name == "entropy") if known else name)
