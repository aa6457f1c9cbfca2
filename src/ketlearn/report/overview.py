"""What a plot or a page says of a fit, a tracker, a learner or a bare state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core import density
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.wording import printable
from ketlearn.report.history import History
from ketlearn.report.residuals import Residuals
from ketlearn.report.summary import Summary, summarise
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators.result import Fit
from ketlearn.state.online import Learner
from ketlearn.state.states import as_target
from ketlearn.state.tracking import Report, Tracker

Result: TypeAlias = Fit | Summary | Tracker | Learner | ArrayLike
Target: TypeAlias = str | ArrayLike | None


@dataclass
class Overview:
    """A state, and its target if it has one, with all that is to be said and drawn."""

    rho: Complexes
    target: Complexes | None = None  # a ket or a matrix
    name: str = ""  # of the target
    title: str = ""
    origin: str = ""
    figures: dict[str, Estimate] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)
    statements: dict[str, str] = field(default_factory=dict)
    residuals: Residuals | None = None
    history: History | None = None

    @property
    def qubits(self) -> int:
        """The number of qubits."""
        return len(self.rho).bit_length() - 1

    @cached_property
    def spectrum(self) -> Reals:
        """The eigenvalues, largest first."""
        return density.spectrum(self.rho)

    @property
    def target_spectrum(self) -> Reals | None:
        """The eigenvalues of the target."""
        if self.target is None:
            return None
        if self.target.ndim == 1:
            return np.eye(1, len(self.target)).ravel()
        return density.spectrum(self.target)

    @property
    def target_matrix(self) -> Complexes | None:
        """The target as a density matrix."""
        return None if self.target is None else density.to_matrix(self.target)


def states_of(result: Result, target: Target, name: str | None) -> Overview:
    """Return the state and the target alone, with no figure worked out."""
    if isinstance(result, Summary):
        name = name or (None if result.target == "the target" else result.target)
        result = result.result
    if isinstance(result, Fit | Tracker | Learner):
        overview = Overview(result.rho)
    else:
        overview = Overview(density.as_density(as_target(result) if isinstance(result, str) else result))
    if target is not None:
        overview.target = as_target(target, overview.qubits)
        overview.name = printable(name or (target if isinstance(target, str) else ""))
    return overview


def survey(
    result: Result,
    target: Target = None,
    *,
    name: str | None = None,
    title: str | None = None,
    expect: Sequence[str] = (),
    history: Iterable[Report] | None = None,
    notes: Sequence[str] = (),
) -> Overview:
    """Return everything about a result. A `Summary` brings its figures, which are not worked out again."""
    overview, expect = states_of(result, target, name), [expect] if isinstance(expect, str) else expect
    overview.title = printable(title or f"{overview.qubits}-qubit state")
    if not isinstance(result, Summary):
        known = result if isinstance(result, Fit | Tracker | Learner) else overview.rho
        result = summarise(known, overview.target, expect, notes=notes)
    overview.origin = result.title
    overview.figures = {name.capitalize(): estimate for name, estimate in result.figures.items()}
    overview.figures |= {f"⟨{label}⟩": estimate for label, estimate in result.expectations.items()}
    overview.residuals = Residuals(result.result) if isinstance(result.result, Fit) else None
    for heading, statement in result.remarks.items():
        text = printable(statement.text)
        if text.startswith("REJECTED: "):
            heading, text = "Model REJECTED", text.removeprefix("REJECTED: ")
        (overview.warnings if statement.grave else overview.statements)[heading] = text
    overview.history = None if history is None else History(history) or None
    return overview
