"""Between shots grouped by basis and the table of counts that a dense fit takes."""

from functools import partial

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.limits import check_outcomes
from ketlearn.state.counts import Counts
from ketlearn.state.estimate import Estimate
from ketlearn.state.labels import from_digits, to_digits
from ketlearn.state.measurements import LocalSettings, PauliBases
from ketlearn.state.measurements.unbiased import projectors
from ketlearn.state.readout import Readout
from ketlearn.state.shadows.bases import ShotsByBasis
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.parities import have_room
from ketlearn.state.shadows.reduced import ReducedState
from ketlearn.state.vocabulary import QubitNames

_MANY_QUBITS = 7  # from which a fit takes longer than the figures do


def to_counts(grouped: ShotsByBasis) -> Counts:
    """Return the counts of a few qubits in any local bases."""
    bases, qubits = len(grouped), grouped.bits.shape[1]
    check_outcomes(bases, 2**qubits)
    table = np.zeros((bases, 2**qubits))
    table[grouped.basis, from_digits(grouped.bits, 2)] = grouped.count
    effects = list(projectors(grouped.unitaries.conj().swapaxes(0, 1)))
    measurement = LocalSettings(effects, np.tile(np.arange(bases)[:, None], qubits), (2,) * qubits)
    return Counts.of_settings(measurement, np.arange(bases), table)


def are_few(counts: Counts) -> bool:
    """Say whether many qubits have so few bases that, if random, they bound a figure better than a fit."""
    return counts.qubits >= _MANY_QUBITS and len(counts.observed) <= counts.measurement.dimension


class ShadowFigures:
    """The figures that counts give with no fit. Each is None unless the bases were drawn as it needs.

    Args:
        counts: Any. Only shots of qubits in local bases give figures.
        readout: The errors of the detectors.
    """

    def __init__(self, counts: Counts, readout: Readout | None) -> None:
        self._state = _reduced_state(counts, readout)
        self.random = self._state is not None and self._state.random

    def purity(self) -> Estimate | None:
        """Return tr ρ², from random bases."""
        return self._state.purity if self._state and self.random else None

    def fidelity(self, ket: Complexes) -> Estimate | None:
        """Return ⟨ψ|ρ|ψ⟩, from random bases or from those of direct fidelity estimation."""
        if self._state is None:
            return None
        return self._state.fidelity(ket) if self.random else self._state.direct_fidelity(ket)


def _reduced_state(counts: Counts, readout: Readout | None) -> ReducedState | None:
    measurement, observed, qubits = counts.measurement, counts.observed, counts.qubits
    if measurement.bits != qubits or counts.exposure is not None or not counts.has_shots:
        return None
    if isinstance(measurement, PauliBases):
        if 2 * len(observed) > 3**qubits:  # so many are a table with gaps, and not a draw
            return None
        settings = to_digits(measurement.bases, 3, qubits).astype(np.uint8)
    elif isinstance(measurement, LocalSettings):
        chosen = zip(measurement.effects, measurement.settings.T, strict=True)
        values, vectors = np.linalg.eigh(np.stack([own[column, 0] for own, column in chosen], axis=1))
        if not np.allclose(values, [0, 1]):  # not projectors
            return None
        settings = vectors[..., ::-1].conj().mT
    else:
        return None
    if (readout is not None and not readout.per_qubit) or (observed != observed.round()).any():
        return None

    def by_visit(sweeps: Reals) -> ShotsByBasis:
        sweep, basis, outcome = sweeps.nonzero()
        bits, count = to_digits(outcome, 2, qubits).astype(np.uint8), sweeps[sweep, basis, outcome]
        listed = np.concatenate([settings] * len(sweeps))
        return ShotsByBasis.merged(listed, sweep * len(settings) + basis, bits, count)

    if not have_room(grouped := by_visit(observed[None])):
        return None
    visits = partial(by_visit, counts.repeats.observed) if counts.repeats else None
    return ReducedState(grouped, Flips(readout, qubits), QubitNames(qubits), visits)
