"""Between shots grouped by basis and the table of counts that a dense fit takes."""

import numpy as np

from ketlearn.core.limits import check_outcomes
from ketlearn.state.counts import Counts
from ketlearn.state.labels import from_digits, to_digits
from ketlearn.state.measurements import LocalSettings, PauliBases
from ketlearn.state.measurements.unbiased import projectors
from ketlearn.state.readout import Readout
from ketlearn.state.shadows.bases import ShotsByBasis
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.parities import have_room
from ketlearn.state.shadows.reduced import ReducedState
from ketlearn.state.vocabulary import QubitNames


def to_counts(grouped: ShotsByBasis) -> Counts:
    """Return the counts of a few qubits in any local bases."""
    bases, qubits = len(grouped), grouped.bits.shape[1]
    check_outcomes(bases, qubits)
    table = np.zeros((bases, 2**qubits))
    table[grouped.basis, from_digits(grouped.bits, 2)] = grouped.count
    effects = list(projectors(grouped.unitaries.conj().swapaxes(0, 1)))
    measurement = LocalSettings(effects, np.tile(np.arange(bases)[:, None], qubits), (2,) * qubits)
    return Counts.of_settings(measurement, np.arange(bases), table)


def model_free(counts: Counts, readout: Readout | None) -> ReducedState | None:
    """Return the model-free figures of counts, if they are shots of qubits in random local bases."""
    measurement, observed, qubits = counts.measurement, counts.observed, counts.qubits
    if measurement.bits != qubits or counts.exposure is not None or (observed != observed.round()).any():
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
    if readout is not None and not readout.per_qubit:
        return None
    basis, outcome = observed.nonzero()
    bits = to_digits(outcome, 2, qubits).astype(np.uint8)
    grouped = ShotsByBasis.merged(settings, basis, bits, observed[basis, outcome])
    state = ReducedState(grouped, Flips(readout, qubits), QubitNames(qubits))
    return state if have_room(grouped) and state.random else None
