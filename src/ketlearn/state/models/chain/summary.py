"""A chain with the figures that were asked of it, for text, JSON, tables and pages."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from ketlearn.core.wording import block
from ketlearn.state.estimate import Estimate
from ketlearn.state.summary.notebook import lines_html
from ketlearn.state.summary.statements import Statement

_WORST = 3  # qubits that the text names


@dataclass(frozen=True, kw_only=True, repr=False)
class ChainSummary:
    """A chain's figures. `print` gives them as text, and a notebook as a table.

    Attributes:
        result: The chain.
        names: Of its qubits, from left to right.
        target: The name of the target.
        figures: The purity, and the fidelity if there is a target.
        expectations: The mean of each observable that was asked for, by its label.
        qubit_errors: As `Chain.qubit_errors` gives them.
        bond_errors: As `Chain.bond_errors` gives them.
        entanglement: As `Chain.entanglement` gives it.
        statements: What a reader must know beside the figures, by heading.
        facts: The chain's own entries of `to_json`.
    """

    result: Any
    names: Sequence[Hashable]
    target: str | None
    figures: dict[str, Estimate]
    expectations: dict[str, Estimate]
    qubit_errors: list[Estimate]
    bond_errors: list[Estimate]
    entanglement: list[Estimate]
    statements: dict[str, Statement]
    facts: dict[str, Any]

    @property
    def title(self) -> str:
        """What the state is, and where it came from."""
        facts = self.facts
        return (
            f"The {len(self.names)}-qubit chain from {facts['counts']:,} shots in {facts['bases']:,} bases, "
            "with 95% intervals"
        )

    def lines(self) -> dict[str, str]:
        """Return the text under each heading."""
        lines = {name.capitalize(): str(figure) for name, figure in self.figures.items()}
        if self.target:
            lines["Fidelity"] += f" to {self.target}"
        lines |= {f"<{label}>": str(figure) for label, figure in self.expectations.items()}
        if not math.isnan(self.qubit_errors[0].value):
            typical = f"{median(error.value for error in self.qubit_errors):.2g} on a typical qubit"
            weak = [f"{self.qubit_errors[j]} on {self.names[j]}" for j in self.outliers(self.qubit_errors)]
            lines["Error"] = ", but ".join([typical, ", ".join(weak[:_WORST])]) if weak else typical
        if bonds := self.outliers(self.bond_errors):
            lines["Worst bond"] = f"{self.bond_name(bonds[0])}, with an error of {self.bond_errors[bonds[0]]}"
        if cuts := [cut.value for cut in self.entanglement if not math.isnan(cut.value)]:
            weakest = self.bond_name(cuts.index(min(cuts)))
            lines["Entanglement"] = (
                f"{min(cuts):.3f} to {max(cuts):.3f} bits across a bond, least at {weakest}"
            )
        return lines | {heading: statement.text for heading, statement in self.statements.items()}

    def bond_name(self, bond: int) -> str:
        """Return the qubits on each side of the bond at a place, as "3-4"."""
        return f"{self.names[bond]}-{self.names[bond + 1]}"

    @staticmethod
    def worst(errors: Sequence[Estimate], most: int) -> list[int]:
        """Return the places of the largest errors, among those that are clearly not zero."""
        places = [place for place, error in enumerate(errors) if error.low > 0]
        return sorted(places, key=lambda place: -errors[place].value)[:most]

    @classmethod
    def outliers(cls, errors: Sequence[Estimate]) -> list[int]:
        """Return the places of the errors that clearly stand above the rest, largest first."""
        typical = median(error.high for error in errors)
        return [place for place in cls.worst(errors, len(errors)) if errors[place].low > typical]

    def warnings(self) -> list[str]:
        """Return a few words for each statement that must go wherever the figures go."""
        return [f"{heading.lower()}: {said.text}" for heading, said in self.statements.items() if said.grave]

    def __str__(self) -> str:
        return block(self.title, self.lines())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        grave = [heading for heading, statement in self.statements.items() if statement.grave]
        return f"<div>{lines_html(self.title, self.lines(), grave)}</div>"

    def to_json(self) -> dict[str, Any]:
        """Return plain numbers under each name, with their intervals under "intervals". Withheld is None."""
        profiles = {name: getattr(self, name) for name in ("qubit_errors", "bond_errors", "entanglement")}
        intervals: dict[str, Any] = {
            name: [e.low, e.high] for name, e in (self.figures | self.expectations).items()
        }
        return {
            "qubits": len(self.names),
            **self.facts,
            "target": self.target,
            **{name: _value(figure) for name, figure in self.figures.items()},
            "expectations": {name: _value(figure) for name, figure in self.expectations.items()},
            **{name: list(map(_value, figures)) for name, figures in profiles.items()},
            "intervals": intervals | {name: [[e.low, e.high] for e in es] for name, es in profiles.items()},
            "statements": [statement.text for statement in self.statements.values()],
        }


def _value(figure: Estimate) -> float | None:
    return None if math.isnan(figure.value) else figure.value
