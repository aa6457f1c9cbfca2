"""Counts and their apparatus, as the parts of an archive."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import as_reals
from ketlearn.core.limits import check_qubits
from ketlearn.io.archive import Archive
from ketlearn.state.counts import Counts, as_effects
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.measurement import Effects, Kets, Measurement, PauliBases
from ketlearn.state.readout import Readout, as_efficiency, as_readout
from ketlearn.state.repeats import Repeats

_COLUMNS = ("observed", "exposure", "accidentals")


def pack(likelihood: Likelihood) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the settings and the arrays."""
    counts, readout = likelihood.counts, likelihood.readout
    arrays = {
        **{name: getattr(counts, name) for name in _COLUMNS},
        **{name: getattr(counts.measurement, name, None) for name in ("bases", "kets", "effects")},
        **{
            f"sweeps_{name}": column
            for name, column in (vars(counts.repeats) if counts.repeats else {}).items()
        },
        "order": counts.order,
        "readout": readout and readout.factors,
        "readout_shots": readout and readout.shots,
        "efficiency": likelihood.efficiency,
    }
    settings = {"qubits": counts.qubits, "has_shots": counts.has_shots, "notes": counts.notes}
    return settings, {name: array for name, array in arrays.items() if array is not None}


def unpack(archive: Archive) -> Likelihood:
    """Invert `pack`. Kernels check no index, so every shape and range is checked here."""
    settings, arrays = archive.settings, archive.arrays
    qubits = check_qubits(settings["qubits"])
    measurement: Measurement
    if "bases" in arrays:
        bases = np.arange(3**qubits)[arrays["bases"].ravel()]
        measurement, shape = PauliBases(bases, qubits), [len(bases), 2**qubits]
    else:
        effects = as_effects(arrays["kets" if "kets" in arrays else "effects"])
        measurement, shape = (Kets if effects.ndim == 2 else Effects)(effects), [len(effects)]
    observed, exposure, accidentals = (
        as_reals(arrays[name], f"The {name}").reshape(shape) if name in arrays else None for name in _COLUMNS
    )
    if observed is None or observed.min() < 0 or not observed.any() or measurement.qubits != qubits:
        raise ValueError("no counts")
    if any(amounts is not None and amounts.min() < 0 for amounts in (exposure, accidentals)):
        raise ValueError("a negative exposure or background")
    notes = tuple(map(str, settings["notes"]))
    repeats = order = None
    if "sweeps_observed" in arrays:
        sweeps = {
            name: as_reals(arrays[f"sweeps_{name}"], "The sweeps") for name in _COLUMNS if name in arrays
        }
        repeats = Repeats(**sweeps).mapped(lambda column: column.reshape(len(sweeps["observed"]), *shape))
        if min(column.min() for column in sweeps.values()) < 0 or not np.allclose(
            repeats.observed.sum(axis=0), observed
        ):
            raise ValueError("the sweeps do not add up to the counts")
    if "order" in arrays:
        order = as_reals(arrays["order"], "The order").reshape(shape[0], 1 if exposure is None else shape[1])
    has_shots = bool(settings["has_shots"])
    counts = Counts(measurement, observed, exposure, accidentals, has_shots, notes, repeats, order)
    readout = efficiency = None
    if "readout" in arrays:
        readout = as_readout(Readout(arrays["readout"], arrays.get("readout_shots")), qubits)
        shots = readout.shots
        if shots is not None and (shots.shape != readout.factors.shape[:2] or not (shots > 0).all()):
            raise ValueError("the calibration's shots do not fit it")
    if "efficiency" in arrays:
        efficiency = as_efficiency(arrays["efficiency"], qubits)
    return Likelihood(counts, readout, efficiency)
