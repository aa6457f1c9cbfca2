"""What is said of a gate, as text, JSON and a notebook's HTML."""

import math
import re
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtri

from ketlearn.core import progress
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.wording import block
from ketlearn.process.budget import ErrorBudget, VirtualZ
from ketlearn.process.counts import Counts
from ketlearn.process.gates import as_unitary
from ketlearn.process.representations import Dims
from ketlearn.state.estimate import Z_95, Estimate, figures_json
from ketlearn.state.estimators.result import Fit
from ketlearn.state.estimators.wording import METHODS, facts_of, statements_of, widening_of
from ketlearn.state.summary import Statement
from ketlearn.state.summary.notebook import lines_html
from ketlearn.state.summary.statements import corrected
from ketlearn.state.summary.summary import target_name

_LISTED = 5  # terms of each kind, in the text
_MOST_TERMS = {True: 15, False: 6}  # that are worked out, by whether the gate is small
_SMALL = 64  # the dimension of the Choi matrix up to which JSON holds the matrices
_UNCHECKED = (
    "Inputs or bases that are not what their labels say, or drift. These settings are too few to tell which: "
    "prepare all six inputs of each qubit."
)
HEADINGS = {  # of each figure: in the margin of the text, and on a page
    "fidelity": ("Fidelity", "Fidelity"),
    "average_fidelity": ("Average", "Average gate fidelity"),
    "unitarity": ("Unitarity", "Unitarity"),
    "virtual_z_fidelity": ("Virtual Z", "Fidelity after virtual Z"),
    "coherent": ("Coherent", "Coherent error"),
    "incoherent": ("Incoherent", "Incoherent error"),
    "purity": ("Purity", "Purity of the Choi state"),
}


class FittedGate(Protocol):
    """What the wording reads of a `Gate`, which is built on it."""

    choi: Complexes
    state: Fit
    counts: Counts
    loss: bool
    input_dims: Dims
    output_dims: Dims

    @property
    def ptm(self) -> Reals: ...
    @property
    def transmission(self) -> Complexes: ...
    @property
    def unitarity(self) -> Estimate: ...
    @property
    def corrections(self) -> list[str]: ...
    def fidelity(self, target: Any, *, free: str | None = None) -> Estimate: ...
    def average_fidelity(self, target: Any) -> Estimate: ...
    def errors(self, target: Any, most: int = 15) -> ErrorBudget: ...
    def shot_noise_only(self) -> "FittedGate": ...


@dataclass(frozen=True, kw_only=True, repr=False)
class GateSummary:
    """A gate with the figures that were asked of it. `print` gives it as text, and a notebook as a table.

    Attributes:
        gate: What it is of.
        title: What the gate is, and where it came from.
        target: The name of the target.
        unitary: The target itself.
        figures: The fidelities, the unitarity and the parts of the error, where they apply.
        budget: The terms of the error, if there is a target.
        statements: What a reader must know beside the figures, by heading.
        widening: How many times wider each interval is than shot noise alone would make it.
    """

    gate: FittedGate
    title: str
    target: str | None
    unitary: Complexes | None
    figures: dict[str, Estimate]
    budget: ErrorBudget | None
    statements: dict[str, Statement]
    widening: dict[str, float]

    def __str__(self) -> str:
        return block(self.title, self.lines()).replace("\xa0", " ")

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return lines_html(self.title, self.lines(), list(self.warnings()))

    @property
    def remarks(self) -> dict[str, Statement]:
        """What to fix, and then the statements."""
        return self.advice() | self.statements

    def warnings(self) -> dict[str, str]:
        """Return the statements that must not be missed.

        Returns:
            Their text, by heading.
        """
        return {heading: said.text for heading, said in self.statements.items() if said.grave}

    def lines(self) -> dict[str, str]:
        """Return all that the text says.

        Returns:
            Each line, by its heading.
        """
        suffixes = {"fidelity": f" to {self.target}", "average_fidelity": " over all inputs"}
        suffixes |= {"coherent": ", which a unitary would mend", "incoherent": ", which none would"}
        suffixes["purity"] = " of the Choi state"
        lines = {
            HEADINGS[name][0]: f"{value}{suffixes.get(name, '')}" for name, value in self.figures.items()
        }
        return lines | {heading: said.text for heading, said in self.remarks.items()}

    def advice(self) -> dict[str, Statement]:
        """Return what to fix.

        Returns:
            The terms of the error that stand out, and the best Z rotations, by heading.
        """
        if self.budget is None:
            return {}
        said = {
            "Rotations": self._terms(self.budget.hamiltonian, " rad"),
            "Pauli errors": self._terms(self.budget.pauli, ""),
        }
        if isinstance(rotated := self.figures.get("virtual_z_fidelity"), VirtualZ):
            said["Best Z"] = f"Apply {_rotations(rotated)}, with the left qubit's angle first."
        return {heading: Statement(text) for heading, text in said.items()}

    def standing_out(self, terms: dict[str, Estimate]) -> dict[str, Estimate]:
        """Return the terms that are not zero, at 95% for all the gate's strings together (Bonferroni).

        Args:
            terms: Those of `budget.hamiltonian` or `budget.pauli`.

        Returns:
            Some of them. Without intervals, all.
        """
        score = -ndtri(0.025 / (len(self.gate.choi) - 1)) / Z_95
        return {
            name: term
            for name, term in terms.items()
            if not abs(term.low + term.high) <= score * (term.high - term.low)
        }

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints.

        Returns:
            Plain numbers under each name, with their 95% intervals under "intervals". Up to three qubits, it
            has the Choi and transfer matrices too.
        """
        gate, found = self.gate, figures_json(self.figures)
        if self.budget is not None:
            found |= {kind: figures_json(getattr(self.budget, kind)) for kind in ("hamiltonian", "pauli")}
        if isinstance(rotated := self.figures.get("virtual_z_fidelity"), VirtualZ):
            found["virtual_z"] = {"before": rotated.before.tolist(), "after": rotated.after.tolist()}
        if len(gate.choi) <= _SMALL:
            choi = {"real": gate.choi.real.tolist(), "imag": gate.choi.imag.tolist()}
            found |= {"ptm": gate.ptm.tolist(), "choi": choi}
        return {
            "input_dims": list(gate.input_dims),
            "output_dims": list(gate.output_dims),
            **self._facts(),
            "target": self.target,
            "widening": self.widening,
            "statements": [said.text for said in self.statements.values()],
            **found,
        }

    def _facts(self) -> dict[str, Any]:
        gate = self.gate
        own = {"corrections": gate.corrections, "loss": gate.loss, "notes": list(gate.state.counts.notes)}
        return facts_of(gate.state) | own

    def _terms(self, terms: dict[str, Estimate], unit: str) -> str:
        # A term stays on one line.
        clear = [
            f"{name} {term}{unit}".replace(" ", "\xa0") for name, term in self.standing_out(terms).items()
        ]
        if not clear:
            return "None stands out from the noise."
        return ", ".join(clear[:_LISTED]) + ", and smaller ones" * (len(clear) > _LISTED)


def gate_summary(gate: FittedGate, given: Any, name: str | None) -> GateSummary:
    """Work out what `Gate.summary` returns."""
    state, sizes = gate.state, (math.prod(gate.input_dims), math.prod(gate.output_dims))
    target = None if given is None else as_unitary(given, *sizes, gate.counts.site_names)
    progress.stage("Working out the error bars")
    figures, budget = _figures(gate, target), None
    widening = {}
    if state.excess is not None and (state.excess.settings > 1 or state.excess.repeats > 1):
        widening = widening_of(figures, _figures(gate.shot_noise_only(), target))
    if target is not None and sizes[0] == sizes[1] and not state.unmeasured_count:
        progress.stage("Finding what to fix")
        budget = gate.errors(target, _MOST_TERMS[len(gate.choi) <= _SMALL])
        if set(state.dims) == {2}:
            figures["virtual_z_fidelity"] = gate.fidelity(target, free="z")
        figures |= {"coherent": budget.coherent, "incoherent": budget.incoherent}
    progress.stage("Testing the fit")
    counts = state.counts
    data = f"{counts.total:,.0f} counts" if counts.has_shots else "probabilities or rates"
    return GateSummary(
        gate=gate,
        title=f"The {_system(gate)} from {data}, by {METHODS[state.method]}"
        + ", with 95% intervals" * counts.has_shots,
        target=target_name(given, name),
        unitary=target,
        figures=figures,
        budget=budget,
        statements=_statements(gate, {key.replace("_", " "): factor for key, factor in widening.items()}),
        widening=widening,
    )


def _figures(gate: FittedGate, target: Any) -> dict[str, Estimate]:
    if target is None:
        return {"unitarity": gate.unitarity}
    found = {"fidelity": gate.fidelity(target), "average_fidelity": gate.average_fidelity(target)}
    return found | {"unitarity": gate.unitarity}


def _statements(gate: FittedGate, widening: dict[str, float]) -> dict[str, Statement]:
    """Return what is said of the Choi state, as said of the gate."""
    state, counts = gate.state, gate.state.counts
    said = {
        heading: Statement(
            re.sub(r"\bstate\b", "gate", own.text.replace("state track", "process track")), own.grave
        )
        for heading, own in statements_of(state, widening).items()
    }
    said |= charged(gate.corrections) | not_measured(said)
    if state.rejected and not state.causes and state.excess and not state.excess.checked:
        said["Likely cause"] = Statement(_UNCHECKED, True)
    if gate.loss:
        least = float(np.linalg.eigvalsh(gate.transmission)[0])
        said["Loss"] = Statement(
            f"The worst input comes through {least:.0%} as often as the best. "
            "The figures are of what came through."
        )
    elif state.rejected and counts.exposure is not None:
        said["Loss"] = Statement("If the gate loses more of some inputs than of others, give --loss.", True)
    return said | ({"Notes": Statement("; ".join(counts.notes))} if counts.notes else {})


def charged(corrections: list[str]) -> dict[str, Statement]:
    """Return the statement on the corrections, and on the errors that count against the gate."""
    names = [name for name in ("preparation", "readout") if f"{name} error" not in corrections]
    rest = f" Errors of {' and '.join(names)} are charged to the gate." * bool(names)
    return {"Corrections": Statement(corrected(corrections)["Corrections"].text + rest)}


def not_measured(said: dict[str, Statement]) -> dict[str, Statement]:
    """Return any statement on the unmeasured strings of a Choi state, as said of its gate."""
    if "Not measured" not in said:
        return {}
    text = said["Not measured"].text.replace("The state", "The gate")
    return {
        "Not measured": Statement(
            f"{text} Each string names the input, then the output. Add inputs or bases.", True
        )
    }


def _system(gate: FittedGate) -> str:
    inputs, outputs = ("x".join(map(str, dims)) for dims in (gate.input_dims, gate.output_dims))
    if inputs != outputs:
        return f"channel from dimensions {inputs} to {outputs}"
    return (
        f"{len(gate.input_dims)}-qubit gate"
        if set(gate.input_dims) == {2}
        else f"gate of dimensions {inputs}"
    )


def _rotations(found: VirtualZ) -> str:
    sides = {"before": found.before, "after": found.after}
    listed = (
        f"rz({', '.join(f'{angle:z.3f}' for angle in angles)}) {side}"
        for side, angles in sides.items()
        if side == "after" or angles.any()
    )
    return f"{' and '.join(listed)} the gate"
