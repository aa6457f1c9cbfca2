"""The tool's JSON data files."""

from functools import reduce
from typing import Any

import numpy as np

from ketlearn.core.arrays import Complexes, Integers, Reals, as_reals
from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.atomic import PathLike
from ketlearn.io.cells import RowError, refuse, shown
from ketlearn.io.matrices import from_json
from ketlearn.io.text import Text
from ketlearn.state.formats.apparatus import accidental_counts
from ketlearn.state.formats.groups import Part
from ketlearn.state.formats.kwiat.effects import (
    NANOSECOND,
    checked_crosstalk,
    corrections,
    effects_of,
    exposure_of,
    rows_of,
)
from ketlearn.state.formats.kwiat.settings import Conf
from ketlearn.state.formats.objects import key_cells, spare_keys
from ketlearn.state.labels import KETS, from_digits
from ketlearn.state.records import Records

_SIZES = ("n_qubits", "n_detectors_per_qubit", "n_measurements_per_qubit")
_KEYS = (*_SIZES, "data", "measurement_states", "relative_efficiency", "coincidence_window", "crosstalk")
_ENTRY_KEYS = ("basis", "counts", "integration_time", "relative_intensity", "detectors_used")


def is_document(value: Any) -> bool:
    """Say whether a JSON value is a data file."""
    return (
        isinstance(value, dict) and "data" in value and ("n_qubits" in value or "measurement_states" in value)
    )


def read_document(document: dict[str, Any], text: Text, conf: PathLike | None) -> Part:
    """Return the rows of the tool's JSON form, which has one coincidence to an entry."""
    settings = Conf()
    settings.read_conf(text, conf)
    with_accidentals = settings.wants_accidentals()
    try:
        rows, outer = _document_rows(document, with_accidentals), spare_keys(document, _KEYS, {})
        return Part(rows, key_cells([spare_keys(entry, _ENTRY_KEYS, outer) for entry in document["data"]]))
    except RowError as error:
        raise InputError(f"{text.name}, entry {error.row + 1} of data: {error}") from None
    except InputError as error:
        raise InputError(f"{text.name}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{text.name} is not a whole data file of Kwiat's format ({type(error).__name__}: {error}). Give "
            "each entry of data a basis of measurement_states, its counts, and valid detectors_used."
        ) from None


def _document_rows(document: dict[str, Any], with_accidentals: bool) -> Records:
    data = document["data"]
    named = dict(zip("DARLHV", KETS.reshape(6, 2), strict=True))
    named |= {name: from_json(ket, name) for name, ket in document.get("measurement_states", {}).items()}
    qubits = check_qubits(document.get("n_qubits", len(data[0]["basis"])))
    refuse(
        np.array([len(entry["basis"]) != qubits for entry in data]),
        lambda row: f"the basis {shown(data[row]['basis'])} needs one state for each of {qubits} qubits.",
    )
    kets = np.array([[named[name] for name in entry["basis"]] for entry in data]).reshape(
        len(data), qubits, 2
    )

    def column(values: list[Any], what: str) -> Reals:
        array = as_reals(values, f"The {what}").reshape(len(data), -1)
        refuse(array.min(axis=1) < 0, lambda _: f"the {what} cannot be negative. Give zero or more.")
        return array

    def of_detectors(key: str) -> Reals:
        matrix = as_reals(document[key], key)
        if matrix.size == 1 or not np.ptp(matrix):
            return column([matrix.flat[0]] * len(data), key)
        return column([matrix[tuple(entry["detectors_used"])] for entry in data], key)

    # The tool lists the singles, then the pairs, and so on up to all photons, and would ignore any more.
    refuse(
        np.array([len(entry["counts"]) >= 2**qubits for entry in data]),
        lambda row: (
            f"it is ambiguous which of {shown(data[row]['counts'])} is the count. End the list with it, "
            f"and give at most {2**qubits - 1}."
        ),
    )
    counts = column([entry["counts"][-1] for entry in data], "counts")
    seconds = column([entry.get("integration_time", 1) for entry in data], "integration_time")
    intensity = column([entry.get("relative_intensity", 1) for entry in data], "relative_intensity")
    exposure, notes = exposure_of(seconds[:, 0], intensity[:, 0])
    exposure = exposure[:, None]
    two_ports = document.get("n_detectors_per_qubit", 1) > 1
    if unequal := two_ports and document.get("relative_efficiency") is not None:
        exposure = exposure * of_detectors("relative_efficiency")
    accidentals = None
    windowed = with_accidentals and qubits > 1 and np.any(document.get("coincidence_window"))
    has_singles = all(len(entry["counts"]) > qubits for entry in data)
    if windowed and not has_singles:
        notes += ("The window is not used. For accidentals, list the singles before each coincidence",)
    elif windowed:
        singles = column([entry["counts"][:qubits] for entry in data], "singles").prod(axis=1, keepdims=True)
        window = of_detectors("coincidence_window") * NANOSECOND
        accidentals = accidental_counts(singles, window, seconds, qubits).ravel()
    crosstalk, outcomes = None, np.zeros((len(data), 1), np.int64)
    if document.get("crosstalk") is not None:
        matrix = from_json(document["crosstalk"], "crosstalk")
        if matrix.ndim == 3 and matrix.shape != (qubits, 2, 2):
            raise InputError(f"crosstalk has shape {matrix.shape}. Give one 2x2 matrix for each qubit.")
        crosstalk = checked_crosstalk(
            np.asarray(reduce(np.kron, list(matrix.reshape(-1, *matrix.shape[-2:])))), 2**qubits
        )
    if two_ports and crosstalk is not None:
        kets, outcomes = _by_port(kets)
    idle = with_accidentals and has_singles and not windowed and any(entry["counts"][0] for entry in data)
    notes += corrections(efficiency=unequal, crosstalk=crosstalk is not None, idle_singles=idle)
    return rows_of(effects_of(kets, outcomes, crosstalk), counts, exposure, accidentals, notes)


def _by_port(kets: Complexes) -> tuple[Complexes, Integers]:
    """Return the kets of port 0, and each entry's ports. As in the tool, a basis's first entry is port 0."""
    up, down = kets[..., 0], kets[..., 1]
    cross = 2 * up.conj() * down
    bloch = np.stack([cross.real, cross.imag, abs(up) ** 2 - abs(down) ** 2], axis=-1)
    bloch /= np.linalg.norm(bloch, axis=-1, keepdims=True).clip(1e-300)
    axes = (bloch[..., None] * bloch[..., None, :]).round(3).reshape(len(kets), -1) + 0.0
    _, first, group = np.unique(axes, axis=0, return_index=True, return_inverse=True)
    flipped = np.vecdot(bloch, bloch[first[group]]) < 0
    return kets[first[group]], from_digits(flipped, 2)[:, None]
