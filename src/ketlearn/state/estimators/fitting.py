"""`state.fit`: from counts to a state."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike
from ketlearn.state.counts import Counts
from ketlearn.state.estimators.mle import Progress
from ketlearn.state.estimators.result import Fit
from ketlearn.state.estimators.solving import Solver
from ketlearn.state.models.chain.fitting import fit_chain, read_either, wants_chain
from ketlearn.state.models.chain.result import Chain
from ketlearn.state.read import read_counts
from ketlearn.state.readout import ReadoutLike
from ketlearn.state.shadows import Shadow
from ketlearn.state.shadows.dense import are_few
from ketlearn.state.shadows.reading import read_shadow

Data = Counts | Shadow | Mapping[str, Any] | PathLike


@overload
def fit(counts: Data, method: Literal["mps"], **options: Any) -> Chain: ...


@overload
def fit(counts: Data, method: str = "auto", **options: Any) -> Fit: ...


def fit(  # type: ignore[misc]
    counts: Data,
    method: str = "auto",
    *,
    readout: ReadoutLike | None = None,
    efficiency: ArrayLike | None = None,
    gap: float | None = None,
    bond: int | None = None,
    seed: int | None = 0,
    device: object = "cpu",
    progress: Progress | None = None,
) -> Fit | Chain:
    """Estimate the state behind some counts.

    "mle" maximises the likelihood over all density matrices (Hradil 1997), and stops on a certificate. "auto"
    keeps its eigenvectors, and gives them the eigenvalues that left-out shots would favour: it is the most
    accurate. "linear" is linear inversion, followed by the nearest state (Smolin et al. 2012). "mps"
    fits a chain of up to 2,000 qubits to shots in random bases, and so does "auto" past the dense limit.

    Args:
        counts: A `Counts` or a `Shadow`, a dictionary for `Counts.from_dict`, or a path, open file or data
            frame for `read_counts`.
        method: "auto", "mle", "linear" or "mps".
        readout: M[measured, true] over all qubits, one 2x2 matrix a qubit, or calibration counts
            `{prepared: {outcome: count}}`.
        efficiency: The relative efficiency of the detectors of 0 and 1 on each qubit, of shape (qubits, 2),
            or of each outcome.
        gap: How many nats below the maximum to stop. By default it is at most 1.
        bond: The largest bond dimension that a chain may choose. By default it is the limit, 32.
        seed: Of the simulations behind the p-value and some intervals, and of a chain's start.
        device: "cpu", or "cuda" (or "cuda:1") for a GPU through torch.
        progress: Is called at each step with a residual, which falls to about `gap`.

    Returns:
        The state, with its figures and their intervals: a `Fit`, or a `Chain`.

    Raises:
        InputError: If the counts cannot be read, or a setting does not suit them.

    >>> result = fit({"X": {"0": 507, "1": 493}, "Y": {"0": 980, "1": 20}, "Z": {"0": 495, "1": 505}})
    >>> print(result.fidelity("+i"))
    0.9800 [0.9702, 0.9877]
    """
    solver = None if wants_chain(None, method) else Solver(method, gap, seed, device, progress)
    data = _read(counts, method)
    if solver is None or wants_chain(data, method):
        if efficiency is not None or gap is not None or str(device) != "cpu":
            raise InputError("A chain is fitted on the CPU, and takes no efficiency or gap. Leave them out.")
        return fit_chain(data, readout, bond, seed)
    if bond is not None:
        raise InputError('bond is for a chain. Leave it out, or give the method "mps".')
    if not isinstance(data, Shadow):
        return solver.solve(data, readout, efficiency)
    # Its fidelity and purity may need no matrix.
    return solver.solve(table := data.counts(), readout, efficiency, lazy=are_few(table))


def _read(counts: object, method: str) -> Any:
    if isinstance(counts, Counts | Shadow):
        return counts
    if isinstance(counts, Mapping):
        return read_either(counts, method, Counts.from_dict, Shadow.from_dict)
    if not isinstance(counts, np.ndarray | list | tuple | Real | None):  # a path, a file or a data frame
        return read_either(counts, method, read_counts, read_shadow)
    raise InputError(
        f"Cannot fit a {type(counts).__name__}. Give a path, a dictionary of counts, or a Counts: "
        "Counts.from_table takes an array."
    )
