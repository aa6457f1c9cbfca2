"""The names of the settings and outcomes of counts."""

import numpy as np

from ketlearn.state.counts import Counts
from ketlearn.state.labels import KETS, basis_labels, circular_note, polarisations, to_digits
from ketlearn.state.measurements import Effects, Kets, PauliBases


def setting_name(counts: Counts, place: int) -> str:
    """Name a basis of shots by its row, or a projector by its place among all the counts."""
    return basis_name(counts, place) if counts.exposure is None else outcome_name(counts, place)


def basis_name(counts: Counts, row: int) -> str:
    """Name a row of shots."""
    assert isinstance(counts.measurement, PauliBases)
    return basis_labels(counts.measurement.bases[[row]], counts.qubits)[0]


def outcome_name(counts: Counts, cell: int) -> str:
    """Name a count as its file does: "XZ 01", "HD", or "#7 HD" for the seventh of some effects."""
    measurement, qubits = counts.measurement, counts.qubits
    signs = [sign for sign in ("+i", "-i") if circular_note(sign) in counts.notes]
    letters = polarisations(*signs[:1])
    if isinstance(measurement, PauliBases):
        row, outcome = divmod(cell, 2**qubits)
        if not signs:
            return f"{basis_name(counts, row)} {outcome:0{qubits}b}"
        digits = 2 * to_digits(measurement.bases[row], 3, qubits) + to_digits(np.array(outcome), 2, qubits)
        return "".join(letters[digit] for digit in digits)
    assert isinstance(measurement, Kets | Effects)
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
