"""Counts and their apparatus, as the parts of an archive."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import as_reals
from ketlearn.core.limits import check_dims, check_qubits, dims_of
from ketlearn.io.archive import Archive
from ketlearn.state.counts import Counts
from ketlearn.state.effects import as_effects
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.measurements import Effects, Kets, LocalSettings, Measurement, PauliBases
from ketlearn.state.models.density import UNCONSTRAINED, DensityMatrix
from ketlearn.state.readout import Readout, as_efficiency, as_readout
from ketlearn.state.repeats import Repeats
from ketlearn.state.vocabulary import QubitNames

_COLUMNS = ("observed", "exposure", "accidentals")


def pack(likelihood: Likelihood) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the settings and the arrays."""
    counts, readout = likelihood.counts, likelihood.readout
    arrays = {
        **{name: getattr(counts, name) for name in _COLUMNS},
        **counts.measurement.arrays(),
        **{
            f"sweeps_{name}": column
            for name, column in (vars(counts.repeats) if counts.repeats else {}).items()
        },
        "order": counts.order,
        "readout": readout and readout.factors,
        "readout_shots": readout and readout.shots,
        "efficiency": likelihood.efficiency,
    }
    settings = {name: getattr(counts, name) for name in ("qubits", "dims", "has_shots", "notes", "leaked")}
    settings["names"] = counts.measurement.names
    settings["site_names"] = counts.site_names and counts.site_names.to_json()
    return settings, {name: array for name, array in arrays.items() if array is not None}


def unpack(archive: Archive, model: DensityMatrix = UNCONSTRAINED, inputs: int = 1) -> Likelihood:
    """Invert `pack`. Kernels check no index, so every shape and range is checked here."""
    settings, arrays = archive.settings, archive.arrays
    dims = check_dims(settings.get("dims") or (2,) * check_qubits(settings["qubits"]))
    measurement = _measurement(arrays, dims, settings.get("names"), inputs)
    shape, qubits = measurement.shape, measurement.bits
    observed, exposure, accidentals = (
        as_reals(arrays[name], f"The {name}").reshape(shape) if name in arrays else None for name in _COLUMNS
    )
    if (
        observed is None
        or observed.min() < 0
        or not observed.any()
        or measurement.qubits != settings["qubits"]
    ):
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
    has_shots, leaked = bool(settings["has_shots"]), float(settings.get("leaked", 0))
    counts = Counts(measurement, observed, exposure, accidentals, has_shots, notes, repeats, order, leaked)
    if settings.get("site_names"):
        counts = replace(counts, site_names=QubitNames(len(dims), **settings["site_names"]))
    readout = efficiency = None
    if "readout" in arrays:
        readout = as_readout(Readout(arrays["readout"], arrays.get("readout_shots")), qubits)
        shots = readout.shots
        if shots is not None and (shots.shape != readout.factors.shape[:2] or not (shots > 0).all()):
            raise ValueError("the calibration's shots do not fit it")
    if "efficiency" in arrays:
        efficiency = as_efficiency(arrays["efficiency"], qubits)
    return Likelihood(counts, readout, efficiency, None, model)


def _measurement(
    arrays: Mapping[str, NDArray[Any]], dims: tuple[int, ...], names: Any, inputs: int
) -> Measurement:
    """Invert `Measurement.arrays`."""
    if "bases" in arrays:
        return PauliBases(np.arange(3 ** len(dims))[arrays["bases"].ravel()], len(dims))
    if "settings" in arrays:
        parties = range(arrays["settings"].shape[1])
        local = [_effects(arrays[f"local_{party}"], 2) for party in parties]
        dims_of(math.prod(own.shape[3] for own in local), dims=dims)
        chosen = [
            np.arange(len(own))[column] for own, column in zip(local, arrays["settings"].T, strict=True)
        ]
        if names is not None:
            names = [
                [str(words[s]) for s in range(len(own))] for words, own in zip(names, local, strict=True)
            ]
        return LocalSettings(local, np.stack(chosen, axis=1), dims, names, inputs)
    kind, effects = (
        (Kets, _effects(arrays["kets"], 1)) if "kets" in arrays else (Effects, _effects(arrays["effects"], 2))
    )
    return kind(effects, dims_of(effects.shape[-1], dims=dims))


def _effects(array: NDArray[Any], axes: int) -> NDArray[Any]:
    """Check a table of kets or matrices, each of which has so many axes."""
    return as_effects(array.reshape(-1, *array.shape[-axes:])).reshape(array.shape)
