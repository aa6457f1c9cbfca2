"""What the tool's kets, crosstalk, times and intensities mean."""

from functools import reduce

import numpy as np

from ketlearn.core.arrays import Complexes, Integers, Reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_OUTCOMES
from ketlearn.io.cells import RowError, refuse
from ketlearn.state.formats.apparatus import NO_WINDOW
from ketlearn.state.labels import POLARISATION_KETS, to_digits
from ketlearn.state.records import Records

CROSSTALK = "The crosstalk is mixed into the effects"
NANOSECOND = 1e-9


def checked_crosstalk(matrix: Complexes, dimension: int) -> Reals | None:
    """Return a crosstalk matrix with rows that sum to 1, or None if it is the identity."""
    if np.array_equal(matrix, np.eye(len(matrix))):
        return None
    if (
        matrix.shape != (dimension, dimension)
        or (matrix != abs(matrix)).any()
        or not matrix.sum(axis=1).all()
    ):
        raise InputError(
            f"the crosstalk must be a {dimension}x{dimension} matrix of numbers of zero or more."
        )
    return np.asarray(matrix.real / matrix.real.sum(axis=1, keepdims=True))


def exposure_of(seconds: Reals, intensity: Reals | None) -> tuple[Reals, tuple[str, ...]]:
    """Return the exposure of each row, and a note of how the intensity went into it.

    The tool weighs a row by its intensity alone, so its users with unequal times write time × pump power
    there. Others write the power. The reading that leaves the steadier power is taken.
    """
    if intensity is None:
        return seconds, ()
    seconds = seconds if seconds.any() else np.ones(len(seconds))
    live = (seconds > 0) & (intensity > 0)
    if not live.any() or not np.ptp(intensity):
        return seconds * intensity, ()
    if (
        np.ptp(seconds[live])
        and np.log(intensity[live] / seconds[live]).std() < np.log(intensity[live]).std()
    ):
        note = "The intensity follows the times, so it is the whole exposure, as in Kwiat's tool"
        return intensity * (seconds.sum() / intensity.sum()), (note,)
    return seconds * intensity, ("The exposure is the time × the intensity",)


def corrections(*, efficiency: bool, crosstalk: bool, idle_singles: bool) -> tuple[str, ...]:
    """Return the notes of what went into the effects and the exposures, and of singles that did not."""
    notes = {
        "The exposures are multiplied by the detectors' efficiency": efficiency,
        CROSSTALK: crosstalk,
        f"{NO_WINDOW} among the settings": idle_singles,
    }
    return tuple(note for note, holds in notes.items() if holds)


def effects_of(kets: Complexes, outcomes: Integers, crosstalk: Reals | None) -> Complexes:
    """Return the effect of each of outcomes[row], given kets[row, photon] for port 0."""
    rows, qubits, _ = kets.shape
    size = outcomes.size * 2**qubits if crosstalk is None else (outcomes.size + rows) * 4**qubits
    if size > MAX_OUTCOMES:
        raise RowError(0, f"the effects would hold {size:,} numbers, past the limit of {MAX_OUTCOMES:,}.")
    norms = np.linalg.norm(kets, axis=2, keepdims=True)
    refuse(
        ~((norms > 0) & (norms < np.inf)).all(axis=(1, 2)),
        lambda _: "a photon's ket is zero. Give its state.",
    )
    ports = np.stack([kets, kets[..., ::-1].conj() * [1, -1]], axis=2) / norms[..., None]
    wanted = outcomes if crosstalk is None else np.arange(2**qubits)[None]
    bits = to_digits(wanted, 2, qubits)
    factors = [ports[np.arange(rows)[:, None], photon, bits[..., photon]] for photon in range(qubits)]
    products = reduce(lambda a, b: (a[..., None] * b[..., None, :]).reshape(*a.shape[:2], -1), factors)
    if crosstalk is None:
        return np.asarray(products.reshape(outcomes.size, -1))
    weighted = products.mT[:, None] * crosstalk[outcomes][:, :, None]
    return np.asarray((weighted @ products.conj()[:, None]).reshape(outcomes.size, 2**qubits, -1))


def rows_of(
    effects: Complexes, counts: Reals, exposure: Reals, accidentals: Reals | None, notes: tuple[str, ...]
) -> Records:
    """Return a row for each of counts[row, coincidence]."""
    refuse(
        ((exposure == 0) & (counts > 0)).any(axis=1),
        lambda _: "there are counts with no time, intensity or efficiency. Give one above zero.",
    )
    if accidentals is not None:
        notes = (*notes, "Accidentals are computed from the singles and the window")
    return Records(
        dims=(2,) * (effects.shape[1].bit_length() - 1),
        effects=effects,
        count=counts.ravel(),
        exposure=exposure.ravel(),
        accidentals=accidentals,
        notes=(POLARISATION_KETS, *notes),
    )
