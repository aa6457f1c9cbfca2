"""`process.fit`: from counts to a gate."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.errors import InputError
from ketlearn.io.atomic import PathLike
from ketlearn.io.text import Source
from ketlearn.process.channel import Channel
from ketlearn.process.counts import Counts
from ketlearn.process.inputs import PreparationLike, as_prepared
from ketlearn.process.reading import read_counts
from ketlearn.process.result import Gate
from ketlearn.state import counts as of_state
from ketlearn.state.estimators.mle import Progress
from ketlearn.state.estimators.solving import Solver
from ketlearn.state.measurements import LocalSettings
from ketlearn.state.models.density import UNCONSTRAINED
from ketlearn.state.readout import ReadoutLike

_EQUAL_TRIES = "Every setting is taken to have been tried equally often, so that its total shows its loss"


def fit(
    counts: Counts | Mapping[str, Any] | PathLike,
    method: str = "auto",
    *,
    readout: ReadoutLike | None = None,
    preparation: PreparationLike | None = None,
    efficiency: ArrayLike | None = None,
    loss: bool = False,
    gap: float | None = None,
    seed: int | None = 0,
    device: object = "cpu",
    progress: Progress | None = None,
) -> Gate:
    """Estimate the gate behind some counts. It is completely positive and, without `loss`, trace preserving.

    The estimators are those of `state.fit`, on the Choi state, under the constraint tr_out J = I. Errors of
    preparation and readout are charged to the gate, unless their calibrations are given.

    Args:
        counts: A `Counts`, a dictionary for `Counts.from_dict`, or a path, open file or data frame for
            `read_counts`.
        method: "auto" (regularised, and the most accurate), "mle" (maximum likelihood, with a certificate),
            or "linear" (linear inversion, then the nearest channel).
        readout: Of the qubits that come out, as in `state.fit`.
        preparation: What was really prepared. It is the chance that a qubit starts in the opposite state,
            such as its thermal population; or a mapping from letters to the measured kets or density
            matrices. A list gives one of those for each qubit. It is taken as exact.
        efficiency: As in `state.fit`.
        loss: Whether the gate may lose photons, and more of some inputs than of others.
        gap: How many nats below the maximum to stop. By default it is at most 1.
        seed: Of the simulations behind the p-value and some intervals. It never changes the gate.
        device: "cpu", or "cuda" (or "cuda:1") for a GPU through torch.
        progress: Is called at each step with a residual, which falls to about `gap`.

    Returns:
        The gate, with its figures and their intervals.

    Raises:
        InputError: If the counts cannot be read, or a setting does not suit them.

    >>> from ketlearn.process import simulate
    >>> f'{fit(simulate("cz", 10_000, noise=0.04, seed=0)).fidelity("cz"):.2f}'
    '0.96'
    """
    solver, counts = Solver(method, gap, seed, device, progress), _as_counts(counts)
    joint = counts.joint
    if preparation is not None:
        joint = replace(joint, measurement=as_prepared(cast(LocalSettings, joint.measurement), preparation))
    if loss and joint.exposure is None:
        joint = _with_free_totals(joint)
    model = UNCONSTRAINED if loss else Channel(math.prod(counts.input_dims), math.prod(counts.output_dims))
    state = solver.solve(joint, readout, efficiency, model)
    return Gate(state, loss=bool(loss), prepared=preparation is not None, names=counts.site_names)


def _with_free_totals(counts: of_state.Counts) -> of_state.Counts:
    """Return shots as Poisson counts, with an exposure for each time that a setting was listed."""
    sweeps = counts.observed[None] if counts.repeats is None else counts.repeats.observed
    tried = sweeps.any(axis=-1, keepdims=True) * np.ones(sweeps.shape)
    return replace(
        counts,
        exposure=tried.sum(axis=0),
        repeats=counts.repeats and replace(counts.repeats, exposure=tried),
        order=None if counts.order is None else counts.order * np.ones(counts.observed.shape),
        notes=(*counts.notes, _EQUAL_TRIES),
    )


def _as_counts(counts: object) -> Counts:
    if isinstance(counts, Counts):
        return counts
    if isinstance(counts, Mapping):
        return Counts.from_dict(counts)
    if isinstance(counts, of_state.Counts | np.ndarray | list | tuple | None):
        raise InputError(
            "process.fit needs counts with their preparations. Give a path, a dictionary, or a "
            "process.Counts, whose from_table takes an array."
        )
    return read_counts(cast(Source, counts))
