"""`state.fit`: from counts to a state."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.checks import check_seed
from ketlearn.core.devices import Device
from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike
from ketlearn.io.text import Source
from ketlearn.state.counts import Counts
from ketlearn.state.estimators.hardware import blas_for, find_device
from ketlearn.state.estimators.inference import Inference
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.mle import Progress
from ketlearn.state.estimators.result import Fit
from ketlearn.state.read import read_counts
from ketlearn.state.readout import ReadoutLike, as_efficiency, as_readout

METHODS = ("auto", "mle", "linear")


def fit(
    counts: Counts | Mapping[str, Any] | PathLike,
    method: str = "auto",
    *,
    readout: ReadoutLike | None = None,
    efficiency: ArrayLike | None = None,
    gap: float | None = None,
    seed: int | None = 0,
    device: object = "cpu",
    progress: Progress | None = None,
) -> Fit:
    """Estimate the state behind some counts: a `Counts`, a dictionary for `Counts.from_dict`, or a file.

    `method` is "auto" (regularised, and the most accurate), "mle" (maximum likelihood), or "linear"
    (linear inversion, then the nearest state). `readout` is M[measured, true] over all qubits, one 2x2
    matrix a qubit, or calibration counts `{prepared: {outcome: count}}`. `efficiency` is the relative
    efficiency of the detectors of 0 and 1 on each qubit, or of each outcome. `gap` is how many nats below
    the maximum to stop: at most 1 by default. `seed` drives the simulations behind the p-value and some
    intervals, and never the state. `device` is "cpu", or "cuda" (or "cuda:1") for a GPU through torch.
    `progress` gets a residual at each step, which falls to about `gap`.

    >>> result = fit({"X": {"0": 507, "1": 493}, "Y": {"0": 980, "1": 20}, "Z": {"0": 495, "1": 505}})
    >>> print(result.fidelity("+i"))
    0.9800 [0.9702, 0.9877]
    """
    name = str(method).lower()
    if name not in METHODS:
        raise InputError(f"Unknown method {method!r}. Give one of {', '.join(METHODS)}.")
    if gap is not None and not (isinstance(gap, Real) and gap > 0):
        raise InputError(f"gap is {gap!r}. Give a number of nats above zero.")
    check_seed(seed)
    place, counts = find_device(device), _as_counts(counts)
    with blas_for(counts):
        likelihood = _likelihood(counts, readout, efficiency, place)
        inference = Inference(likelihood, int(seed or 0), gap, progress)
        return Fit(inference.state(name), name, inference.gap(name), inference)


def _as_counts(counts: object) -> Counts:
    if isinstance(counts, Counts):
        return counts
    if isinstance(counts, Mapping):
        return Counts.from_dict(counts)
    if not isinstance(
        counts, np.ndarray | list | tuple | Real | None
    ):  # a path, an open file or a data frame
        return read_counts(cast(Source, counts))
    raise InputError(
        f"Cannot fit a {type(counts).__name__}. Give a path, a dictionary of counts, or a Counts: "
        "Counts.from_table takes an array."
    )


def _likelihood(
    counts: Counts, readout: ReadoutLike | None, efficiency: ArrayLike | None, device: Device
) -> Likelihood:
    bits = counts.measurement.bits
    if (readout is not None or efficiency is not None) and not bits:
        raise InputError(
            "readout and efficiency need outcomes of qubits in Pauli bases, and these are of other effects. "
            "Fold them into the effects and their exposures."
        )
    return Likelihood(
        counts,
        None if readout is None else as_readout(readout, bits),
        None if efficiency is None else as_efficiency(efficiency, bits),
        device,
    )
