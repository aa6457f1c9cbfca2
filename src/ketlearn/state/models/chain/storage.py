"""A chain as an archive: its tensors, its shots, and the fits to their halves if they have been made."""

from typing import Any

import numpy as np

from ketlearn.core.arrays import as_complexes, as_reals
from ketlearn.io.archive import Archive
from ketlearn.state.models.chain.checks import Misfit
from ketlearn.state.models.chain.experiment import Experiment, shadow_of
from ketlearn.state.models.chain.learning import Learnt
from ketlearn.state.models.chain.tensors import Purification, unpadded
from ketlearn.state.readout import Readout, as_readout
from ketlearn.state.shadows.bases import ShotsByBasis
from ketlearn.state.vocabulary.tensors import normalised

KIND = "chain"


def pack(experiment: Experiment, learnt: Learnt, halves: list[Purification]) -> Archive:
    """Return the archive of a chain."""
    data, states, names = experiment.data, [learnt.state, *halves], experiment.shadow.qubit_names
    arrays: dict[str, Any] = {f"tensors{index}": state.padded for index, state in enumerate(states)}
    arrays |= {"settings": data.settings, "basis": data.basis, "count": data.count}
    arrays["bits"] = np.packbits(data.bits, axis=1)
    if (readout := experiment.readout) is not None:
        arrays |= {"readout": readout.factors} | (
            {} if readout.shots is None else {"calibration": readout.shots}
        )
    settings = {
        "names": [int(n) if isinstance(n, int | np.integer) else str(n) for n in names]
        if names.given
        else None,
        "bond": int(experiment.bond),
        "seed": experiment.seed,
        "short": learnt.short,
        "failures": learnt.failures,
        "states": [{"bonds": state.bonds, "white": state.white} for state in states],
    }
    return Archive(KIND, settings, arrays)


def unpack(archive: Archive) -> tuple[Experiment, Learnt, list[Purification]]:
    """Return what `pack` was given. The kernels check nothing, so all that they index is checked here."""
    arrays, settings = archive.arrays, archive.settings
    whole, *halves = (
        _state(arrays[f"tensors{index}"], **entry) for index, entry in enumerate(settings["states"])
    )
    bits, basis = np.unpackbits(arrays["bits"], axis=1, count=whole.qubits), arrays["basis"].astype(np.int64)
    bases, count = arrays["settings"], as_reals(arrays["count"], "The counts")
    bases = bases.astype(np.uint8) if bases.ndim == 2 else as_complexes(bases, "The unitaries")
    shaped = (
        bases.shape[1:] in ((whole.qubits,), (whole.qubits, 2, 2))
        and basis.shape == count.shape == bits.shape[:1]
    )
    if (
        not shaped
        or basis.min() < 0
        or count.min() <= 0
        or bases.real.max() > 2
        or any(h.qubits != whole.qubits for h in halves)
    ):
        raise ValueError("the parts do not fit together")
    readout = None
    if "readout" in arrays:
        readout = Readout(
            as_readout(arrays["readout"], whole.qubits).factors.reshape(-1, 2, 2), arrays.get("calibration")
        )
    shadow = shadow_of(ShotsByBasis(bases, basis, bits, count), settings["names"])
    failures = settings["failures"] and [
        Misfit(test, tuple(places), score) for test, places, score in settings["failures"]
    ]
    experiment = Experiment(shadow, readout, settings["bond"], int(settings["seed"]))
    return experiment, Learnt(whole, bool(settings["short"]), failures), halves


def _state(padded: Any, bonds: list[int], white: float) -> Purification:
    if not 0 <= white < 1:
        raise ValueError("not a share")
    return Purification.of(normalised(unpadded(padded, bonds)), white)
