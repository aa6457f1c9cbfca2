"""The names of the settings and outcomes of counts."""

from collections.abc import Iterable

import numpy as np

from ketlearn.state.counts import Counts
from ketlearn.state.labels import KETS, POLARISATION_KETS, circular_note, polarisations, to_digits
from ketlearn.state.measurements import Effects, Kets, PauliBases
from ketlearn.state.summary.levels import PHOTONS, Levels


def levels_of(counts: Counts, dims: tuple[int, ...]) -> Levels:
    """Return how to name the levels of some sites of these counts: by H and V for polarisations."""
    return Levels(dims, PHOTONS * (set(dims) == {2} and of_polarisations(counts.notes)))


def of_polarisations(notes: Iterable[str]) -> bool:
    """Return whether a reader's notes, which are saved with a fit, say that it read polarisations."""
    return not {circular_note("+i"), circular_note("-i"), POLARISATION_KETS}.isdisjoint(notes)


def setting_name(counts: Counts, place: int) -> str:
    """Name a basis of shots by its row, or a projector by its place among all the counts."""
    return basis_name(counts, place) if counts.exposure is None else outcome_name(counts, place)


def basis_name(counts: Counts, row: int) -> str:
    """Name a row of shots by its letters, or as "#3" for the third of some settings that have none."""
    measurement = counts.measurement
    labels = None if isinstance(measurement, Kets | Effects) else measurement.take(np.array([row])).labels
    return labels[0] if labels else f"#{row + 1}"


def outcome_name(counts: Counts, cell: int) -> str:
    """Name a count as its file does: "XZ 01", "HD", or "#7 HD" for the seventh of some effects."""
    measurement, qubits, levels = counts.measurement, counts.qubits, Levels(counts.dims)
    signs = [sign for sign in ("+i", "-i") if circular_note(sign) in counts.notes]
    letters = polarisations(*signs[:1])
    if counts.observed.ndim == 2:
        row, outcome = divmod(cell, outcomes := counts.observed.shape[1])
        if not (signs and isinstance(measurement, PauliBases)):
            read = counts.dims[np.cumprod([1, *counts.dims]).tolist().index(measurement.inputs) :]
            word = (
                Levels(read).label(outcome)
                if outcomes * measurement.inputs == measurement.dimension
                else outcome
            )
            return f"{basis_name(counts, row)} {word}"
        digits = 2 * to_digits(measurement.bases[row], 3, qubits) + to_digits(np.array(outcome), 2, qubits)
        return "".join(letters[digit] for digit in digits)
    if not (levels.qubits and isinstance(measurement, Kets | Effects)):
        return f"#{cell + 1}"
    # The effects must look like polarisations throughout, and not just here and there.
    photonic = all(_polarisation(measurement, int(k)) for k in np.linspace(0, counts.observed.size - 1, 8))
    factors = _polarisation(measurement, cell) if photonic else []
    return f"#{cell + 1} {''.join(letters[factor] for factor in factors)}".strip()


def _polarisation(measurement: Kets | Effects, cell: int) -> list[int]:
    """Return the place in `KETS` of each factor of an effect, or nothing if it is not near such a product."""
    digits, kets = [], KETS.reshape(6, 2)
    for qubit in range(measurement.qubits):
        shape = (2**qubit, 2, 2 ** (measurement.qubits - qubit - 1))
        if isinstance(measurement, Kets):
            ket = measurement.kets[cell].reshape(shape)
            reduced = np.einsum("aib,ajb->ij", ket, ket.conj())
        else:
            reduced = np.einsum("aibajb->ij", measurement.effects[cell].reshape(shape + shape))
        overlaps = np.vecdot(kets, kets @ reduced.T).real
        if overlaps.max() <= 0.95 * reduced.trace().real:
            return []
        digits.append(int(overlaps.argmax()))
    return digits
