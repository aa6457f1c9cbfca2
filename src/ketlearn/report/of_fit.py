"""What a summary says of a fit."""

from typing import Any

from ketlearn.report.statements import Statement, unmeasured
from ketlearn.state.batch.result import Fit

_LISTED_IN_JSON = 4096  # unmeasured Pauli strings


def statements(fit: Fit) -> dict[str, Statement]:
    """Return what a reader must know, by heading."""
    if fit.p_value is None:
        model = "These are probabilities or rates. Error bars and a test need counts, or each basis's shots."
    elif fit.rejected:
        chance = f"p = {fit.p_value:.1g}" if fit.p_value >= 1e-4 else "p < 0.0001"
        model = (
            f"REJECTED: no state explains these counts ({chance}). Look for drift, misaligned settings, "
            "readout error or unequal detectors. The intervals do not cover such faults."
        )
    else:
        model = f"The state explains the counts (p = {fit.p_value:.2f})."
    said = {"Model": Statement(model, fit.rejected)} | unmeasured(fit.unmeasured_count, fit.first_unmeasured)
    if fit.gap is not None and fit.gap > 1:
        said["Convergence"] = Statement(f"The fit stopped within {fit.gap:.3g} nats of the maximum.", True)
    return said


def facts(fit: Fit) -> dict[str, Any]:
    """Return the fit's own entries of the JSON summary."""
    names = ["method", "gap", "p_value", "rejected", "unmeasured_count"]
    more = {"counts": fit.counts.total, "unmeasured": fit.first_unmeasured(_LISTED_IN_JSON)}
    return {name: getattr(fit, name) for name in names} | more
