"""The figures of a density matrix that has no counts behind it, and so no error bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ketlearn.core import density, pauli
from ketlearn.core.arrays import Complexes
from ketlearn.core.errors import InputError
from ketlearn.state.estimate import Estimate
from ketlearn.state.labels import pauli_mask
from ketlearn.state.states import as_target
from ketlearn.state.summary.levels import Levels
from ketlearn.state.summary.summary import Summary, listed, target_name


def bare_summary(
    rho: Complexes, levels: Levels, target: Any, expect: Sequence[str], name: str | None
) -> Summary:
    """Return the summary of a density matrix. The other arguments are those of `Fit.summary`."""
    figures, labels = {}, listed(expect)
    if target is not None:
        state = as_target(target, levels.dims)
        # A ket needs no eigenvectors.
        value = np.vdot(state, rho @ state).real if state.ndim == 1 else density.fidelity(rho, state)
        figures["fidelity"] = Estimate(float(np.clip(value, 0, 1)))
    if labels and not levels.qubits:
        raise InputError(f"Pauli strings are of qubits, and these sites have dimensions {levels.dims}.")
    means = pauli.decompose(np.ascontiguousarray(rho)).ravel() if labels else np.empty(0)
    expectations = {
        label.upper(): Estimate(float(means[pauli_mask(label, len(levels.dims))])) for label in labels
    }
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
