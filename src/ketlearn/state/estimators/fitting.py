"""`state.fit`: from counts to a state."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike
from ketlearn.io.text import Source
from ketlearn.state.counts import Counts
from ketlearn.state.estimators.mle import Progress
from ketlearn.state.estimators.result import Fit
from ketlearn.state.estimators.solving import Solver
from ketlearn.state.read import read_counts
from ketlearn.state.readout import ReadoutLike
from ketlearn.state.shadows import Shadow


def fit(
    counts: Counts | Shadow | Mapping[str, Any] | PathLike,
    method: str = "auto",
    *,
    readout: ReadoutLike | None = None,
    efficiency: ArrayLike | None = None,
    gap: float | None = None,
    seed: int | None = 0,
    device: object = "cpu",
    progress: Progress | None = None,
) -> Fit:
    """Estimate the state behind some counts.

    "mle" maximises the likelihood over all density matrices (Hradil 1997), and stops on a certificate. "auto"
    keeps its eigenvectors, and gives them the eigenvalues that left-out shots would favour: it is the most
    accurate. "linear" is linear inversion, followed by the nearest state (Smolin et al. 2012).

    Args:
        counts: A `Counts`, a dictionary for `Counts.from_dict`, or a path, open file or data frame for
            `read_counts`.
        method: "auto", "mle" or "linear".
        readout: M[measured, true] over all qubits, one 2x2 matrix a qubit, or calibration counts
            `{prepared: {outcome: count}}`.
        efficiency: The relative efficiency of the detectors of 0 and 1 on each qubit, of shape (qubits, 2),
            or of each outcome.
        gap: How many nats below the maximum to stop. By default it is at most 1.
        seed: Of the simulations behind the p-value and some intervals. It never changes the state.
        device: "cpu", or "cuda" (or "cuda:1") for a GPU through torch.
        progress: Is called at each step with a residual, which falls to about `gap`.

    Returns:
        The state, with its figures and their intervals.

    Raises:
        InputError: If the counts cannot be read, or a setting does not suit them.

    >>> result = fit({"X": {"0": 507, "1": 493}, "Y": {"0": 980, "1": 20}, "Z": {"0": 495, "1": 505}})
    >>> print(result.fidelity("+i"))
    0.9800 [0.9702, 0.9877]
    """
    return Solver(method, gap, seed, device, progress).solve(_as_counts(counts), readout, efficiency)


def _as_counts(counts: object) -> Counts:
    if isinstance(counts, Counts):
        return counts
    if isinstance(counts, Shadow):
        return counts.counts()
    if isinstance(counts, Mapping):
        return Counts.from_dict(counts)
    if not isinstance(counts, np.ndarray | list | tuple | Real | None):  # a path, a file or a data frame
        return read_counts(cast(Source, counts))
    raise InputError(
        f"Cannot fit a {type(counts).__name__}. Give a path, a dictionary of counts, or a Counts: "
        "Counts.from_table takes an array."
    )
