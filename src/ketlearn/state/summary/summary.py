"""The figures of a fit, a tracker or a bare state, gathered once for text, JSON, tables and pages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ketlearn.core import density
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.wording import block
from ketlearn.state.estimate import Estimate, figures_json
from ketlearn.state.summary.levels import Levels
from ketlearn.state.summary.matrix import matrix_text
from ketlearn.state.summary.notebook import lines_html, matrix_html
from ketlearn.state.summary.statements import Statement
from ketlearn.state.vocabulary import listed

_EIGENVALUES = 8  # that the text lists
_WARNINGS = {
    "Model": "model rejected",
    "Not measured": "not all directions measured",
    "Convergence": "not converged",
    "Alarms": "the state moved",
}
_HEADINGS = {"chsh": "CHSH"}  # of the figures whose key does not just take a capital


@dataclass(frozen=True, kw_only=True, repr=False)
class Summary:
    """A result with the figures that were asked of it. `print` gives it as text, and a notebook as a table.

    Attributes:
        result: The fit, tracker, learner or matrix that it is of.
        rho: The density matrix, of shape (d, d).
        levels: The dimensions of the sites, and the letters of their levels.
        source: Where the state came from, as the words that follow "The 2-qubit state".
        figures: Fidelity, purity, concurrence and entropy, where they apply.
        expectations: The mean of each observable that was asked for, by its label.
        target: The name of the target.
        statements: What a reader must know beside the figures, by heading.
        facts: The result's own entries of `to_json`.
        notes: What was assumed in reading the counts.
        widening: How many times wider each interval is than shot noise alone would make it.
    """

    result: Any
    rho: Complexes
    levels: Levels
    source: str
    figures: dict[str, Estimate]
    expectations: dict[str, Estimate] = field(default_factory=dict)
    target: str | None = None
    statements: dict[str, Statement] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    widening: dict[str, float] = field(default_factory=dict)

    @cached_property
    def spectrum(self) -> Reals:
        """The eigenvalues, largest first."""
        known = getattr(self.result, "rho", None) is self.rho and hasattr(self.result, "spectrum")
        return self.result.spectrum if known else density.spectrum(self.rho)

    @property
    def title(self) -> str:
        """What the state is, where it came from, and whether its figures have intervals."""
        intervals = any(not math.isnan(estimate.low) for estimate in self.figures.values())
        return f"The {self.levels.system} state{self.source}" + ", with 95% intervals" * intervals

    @property
    def remarks(self) -> dict[str, Statement]:
        """The statements, and then the notes."""
        return self.statements | ({"Notes": Statement("; ".join(self.notes))} if self.notes else {})

    def warnings(self) -> list[str]:
        """Return a few words for each grave statement, for a table that has no room for the sentences."""
        return [
            words for key, words in _WARNINGS.items() if key in self.statements and self.statements[key].grave
        ]

    def __str__(self) -> str:
        return f"{block(self.title, self._lines())}\n\n{matrix_text(self.rho, self.levels)}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        grave = [heading for heading, statement in self.statements.items() if statement.grave]
        return (
            f"<div>{lines_html(self.title, self._lines(), grave)}{matrix_html(self.rho, self.levels)}</div>"
        )

    def to_json(self) -> dict[str, Any]:
        """Return plain numbers under each name, with their 95% intervals under "intervals"."""
        figures, expectations = figures_json(self.figures), figures_json(self.expectations)
        return {
            "qubits": len(self.levels.dims),
            "dims": list(self.levels.dims),
            **self.facts,
            "target": self.target,
            **figures,
            "intervals": figures["intervals"] | expectations.pop("intervals"),
            "expectations": expectations,
            "widening": self.widening,
            "notes": list(self.notes),
            "statements": [statement.text for statement in self.remarks.values()],
            "eigenvalues": self.spectrum.tolist(),
            "rho": {"real": self.rho.real.tolist(), "imag": self.rho.imag.tolist()},
        }

    def _lines(self) -> dict[str, str]:
        suffixes = {"entropy": " bits", "fidelity": f" to {self.target}" if self.target else ""}
        lines = {heading(name): f"{value}{suffixes.get(name, '')}" for name, value in self.figures.items()}
        lines |= {f"<{label}>": str(estimate) for label, estimate in self.expectations.items()}
        listed = " ".join(f"{value:.4f}" for value in self.spectrum[:_EIGENVALUES])
        lines["Eigenvalues"] = listed + " ..." * (len(self.spectrum) > _EIGENVALUES)
        return lines | {name: statement.text for name, statement in self.remarks.items()}


def heading(figure: str) -> str:
    """Return the name of a figure as a reader sees it, given its key in JSON."""
    return _HEADINGS.get(figure) or figure[:1].upper() + figure[1:].replace("_", " ")


def target_name(target: object, name: str | None) -> str | None:
    """Return what to call a target: the `name` that was given for it, or its own if it is a word."""
    return None if target is None else name or (target if isinstance(target, str) else "the target")


def labelled(observables: Any) -> dict[str, Any]:
    """Return one observable or several by label: text as it is written, and any other by its number."""
    several = listed(observables)
    numbered = enumerate([observables] if several is None else several, 1)
    return {each.upper() if isinstance(each, str) else f"O{number}": each for number, each in numbered}
