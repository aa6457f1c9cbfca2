"""A chain as an archive: its tensors, its shots, and the fits to their halves."""

from dataclasses import replace
from typing import Any

import numpy as np

from ketlearn.core.arrays import as_complexes, as_reals
from ketlearn.io.archive import Archive
from ketlearn.state.models.chain.checks import Misfit
from ketlearn.state.models.chain.experiment import Experiment, shadow_of
from ketlearn.state.models.chain.learning import Learnt
from ketlearn.state.models.chain.replicas import Replicas
from ketlearn.state.models.chain.tensors import Purification, unpadded
from ketlearn.state.readout import Readout, as_readout
from ketlearn.state.shadows.bases import ShotsByBasis
from ketlearn.state.vocabulary.tensors import normalised

KIND = "chain"


def pack(experiment: Experiment, learnt: Learnt, models: list[Replicas]) -> Archive:
    """Return the archive of a chain."""
    data, names, readout = experiment.data, experiment.shadow.qubit_names, experiment.readout
    arrays: dict[str, Any] = {"settings": data.settings, "basis": data.basis, "count": data.count}
    arrays["bits"] = np.packbits(data.bits, axis=1)
    if readout is not None:
        arrays["readout"] = readout.factors
        arrays |= {} if readout.shots is None else {"calibration": readout.shots}

    def entry(state: Purification) -> dict[str, Any]:
        arrays[name := f"tensors{len(arrays)}"] = state.padded
        return {"array": name, "bonds": state.bonds, "white": state.white}

    settings = {
        "names": [int(n) if isinstance(n, int | np.integer) else str(n) for n in names]
        if names.given
        else None,
        "bond": int(experiment.bond),
        "seed": experiment.seed,
        "searched": experiment.searched,
        "state": entry(learnt.state),
        "short": learnt.short,
        "failures": learnt.failures,
        "models": [model._asdict() | {"states": list(map(entry, model.states))} for model in models],
    }
    return Archive(KIND, settings, arrays)


def unpack(archive: Archive) -> tuple[Experiment, Learnt, list[Replicas]]:
    """Return what `pack` was given. The kernels check nothing, so all that they index is checked here."""
    arrays, settings = archive.arrays, archive.settings
    qubits = len(settings["state"]["bonds"]) - 1

    def state(entry: dict[str, Any]) -> Purification:
        tensors = normalised(unpadded(arrays[entry["array"]], entry["bonds"]))
        if len(tensors) != qubits or not 0 <= entry["white"] < 1:
            raise ValueError("a state does not fit")
        return Purification.of(tensors, entry["white"])

    readout = None
    if "readout" in arrays:
        readout = Readout(
            as_readout(arrays["readout"], qubits).factors.reshape(-1, 2, 2), arrays.get("calibration")
        )
    shadow = shadow_of(_shots(arrays, qubits), settings["names"])
    experiment = Experiment(shadow, readout, settings["bond"], int(settings["seed"]))
    failures = [Misfit(test, tuple(places), float(score)) for test, places, score in settings["failures"]]
    models = [
        Replicas(list(map(state, model["states"])), float(model["weight"]), float(model["factor"]))
        for model in settings["models"]
    ]
    if experiment.seed < 0 or not all(len(model.states) > 1 and model.weight > 0 for model in models):
        raise ValueError("the refits cannot be these")
    learnt = Learnt(state(settings["state"]), bool(settings["short"]), failures)
    return replace(experiment, searched=int(settings["searched"])), learnt, models


def _shots(arrays: dict[str, Any], qubits: int) -> ShotsByBasis:
    bits, basis = np.unpackbits(arrays["bits"], axis=1, count=qubits), arrays["basis"].astype(np.int64)
    bases, count = arrays["settings"], as_reals(arrays["count"], "The counts")
    bases = bases.astype(np.uint8) if bases.ndim == 2 else as_complexes(bases, "The unitaries")
    if bases.shape[1:] not in ((qubits,), (qubits, 2, 2)) or not basis.shape == count.shape == bits.shape[:1]:
        raise ValueError("the shots do not fit")
    if basis.min() < 0 or count.min() <= 0 or bases.real.max() > 2:
        raise ValueError("a shot is out of range")
    return ShotsByBasis(bases, basis, bits, count)
