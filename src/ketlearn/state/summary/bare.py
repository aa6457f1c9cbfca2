"""The figures of a density matrix that has no counts behind it, and so no error bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ketlearn.core import density
from ketlearn.core.arrays import Complexes
from ketlearn.state.estimate import Estimate
from ketlearn.state.states import as_target
from ketlearn.state.summary.levels import Levels
from ketlearn.state.summary.summary import Summary, labelled, target_name
from ketlearn.state.vocabulary import as_observable


def bare_summary(
    rho: Complexes, levels: Levels, target: Any, expect: Sequence[str], name: str | None
) -> Summary:
    """Return the summary of a density matrix. The other arguments are those of `Fit.summary`."""
    figures = {}
    if target is not None:
        state = as_target(target, levels.dims)
        # A ket needs no eigenvectors.
        value = np.vdot(state, rho @ state).real if state.ndim == 1 else density.fidelity(rho, state)
        figures["fidelity"] = Estimate(float(np.clip(value, 0, 1)))
    matrices = {label: as_observable(each, levels.dims)[0] for label, each in labelled(expect).items()}
    expectations = {label: Estimate(density.overlap(matrix, rho)) for label, matrix in matrices.items()}
    return Summary(
        result=rho,
        rho=rho,
        levels=levels,
        source=", without its counts and so without error bars",
        figures=figures | invariants(rho, levels),
        expectations=expectations,
        target=target_name(target, name),
    )


def invariants(rho: Complexes, levels: Levels) -> dict[str, Estimate]:
    """Return the figures that need no target: purity, the concurrence of two qubits, and entropy."""
    figures = {"purity": min(density.overlap(rho, rho), 1.0)}
    if levels.dims == (2, 2):
        figures["concurrence"] = density.concurrence(rho)
    figures["entropy"] = density.shannon(density.spectrum(rho))
    return {name: Estimate(value) for name, value in figures.items()}
