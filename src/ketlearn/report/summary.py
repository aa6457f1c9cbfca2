"""The figures of a fit, gathered once for JSON, text and pages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from ketlearn.core.arrays import Complexes
from ketlearn.state.batch.result import Fit
from ketlearn.state.estimate import Estimate

_LISTED, _LISTED_IN_JSON = 12, 4096  # unmeasured Pauli strings


@dataclass(frozen=True)
class Summary:
    """A fit with the figures that were asked of it."""

    fit: Fit
    figures: dict[str, Estimate]  # fidelity, purity and concurrence, where they apply
    expectations: dict[str, Estimate] = field(default_factory=dict)
    target: str | None = None

    def statements(self) -> dict[str, str]:
        """Return what a reader must know beside the figures, in plain sentences, by heading."""
        fit, said = self.fit, {}
        if fit.p_value is None:
            said["Model"] = "These are probabilities. Give the shots of each basis for error bars and a test."
        elif fit.rejected:
            chance = f"p = {fit.p_value:.1g}" if fit.p_value >= 1e-4 else "p < 0.0001"
            said["Model"] = (
                f"REJECTED: no state explains these counts ({chance}). Look for drift, misaligned settings, "
                "readout error or unequal detectors. The intervals do not cover such faults."
            )
        else:
            said["Model"] = f"The state explains the counts (p = {fit.p_value:.2f})."
        if count := fit.unmeasured_count:
            more = f" and {count - _LISTED:,} more" if count > _LISTED else ""
            said["Not measured"] = (
                f"{' '.join(fit.first_unmeasured(_LISTED))}{more}. The state is a guess along these, and the "
                "intervals span what the counts allow."
            )
        if fit.gap is not None and fit.gap > 1:
            said["Convergence"] = f"The fit stopped within {fit.gap:.3g} nats of the maximum likelihood."
        if fit.counts.notes:
            said["Notes"] = "; ".join(fit.counts.notes)
        return said

    def to_json(self) -> dict[str, Any]:
        """Return plain numbers under each name, with their 95% intervals under "intervals"."""
        fit, estimates = self.fit, self.figures | self.expectations
        return {
            "qubits": fit.qubits,
            "method": fit.method,
            "counts": fit.counts.total,
            "target": self.target,
            **{name: estimate.value for name, estimate in self.figures.items()},
            "entropy": fit.entropy,
            "expectations": {name: estimate.value for name, estimate in self.expectations.items()},
            "intervals": {name: [e.low, e.high] for name, e in estimates.items() if fit.counts.has_shots},
            "gap": fit.gap,
            "p_value": fit.p_value,
            "rejected": fit.rejected,
            "unmeasured_count": fit.unmeasured_count,
            "unmeasured": fit.first_unmeasured(_LISTED_IN_JSON),
            "statements": list(self.statements().values()),
            "eigenvalues": fit.spectrum.tolist(),
            "rho": matrix_json(fit.rho),
        }


def summarise(
    fit: Fit, target: str | ArrayLike | None = None, expect: Sequence[str] = (), *, name: str | None = None
) -> Summary:
    """Compute the figures of a fit. `name` labels a target that is given as an array."""
    figures = {} if target is None else {"fidelity": fit.fidelity(target)}
    figures["purity"] = fit.purity
    if fit.qubits == 2:
        figures["concurrence"] = fit.concurrence
    expectations = {label.upper(): fit.expect(label) for label in expect}
    label = None if target is None else name or (target if isinstance(target, str) else "the target")
    return Summary(fit, figures, expectations, label)


def matrix_json(matrix: Complexes) -> dict[str, Any]:
    """Return a complex matrix as JSON can carry it."""
    return {"real": matrix.real.tolist(), "imag": matrix.imag.tolist()}
