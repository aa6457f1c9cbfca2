"""Fit a circuit to samples or to a distribution, by any method.

A method is a module in `METHODS` with a function

    train(target, grid, *, seed, callback=None, start=None, **its_own_options) -> Model

which takes the 2^n probabilities and their `Grid`, and returns its best model. `start` is a model of its own
to go on from, which `resume` passes.
"""

import inspect
from collections.abc import Callable
from dataclasses import astuple, replace
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketlearn.core.arrays import Reals
from ketlearn.core.checks import check_seed
from ketlearn.core.errors import InputError
from ketlearn.loader.binning import split
from ketlearn.loader.distances import EXACT, Distances, HeldOut
from ketlearn.loader.model import Callback, Model
from ketlearn.loader.outliers import screened
from ketlearn.loader.restarts import restarted
from ketlearn.loader.samples import Samples
from ketlearn.loader.targets import Binning, Qubits, Target, from_distribution, from_samples

# The module of each method, imported when first used.
METHODS = {"grow": "ketlearn.loader.grow", "qgan": "ketlearn.loader.qgan"}
_LEAST_HELD_OUT = 10


def fit(
    samples: Any,
    qubits: Qubits = None,
    *,
    bounds: ArrayLike | None = None,
    spacing: str = "auto",
    tails: str | None = None,
    weights: Any = None,
    holdout: float = 0.2,
    method: str = "grow",
    seed: int = 0,
    restarts: int = 1,
    workers: int | None = None,
    scheduler: str | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> Model:
    """Return a short circuit whose measured outcomes follow the distribution of some samples.

    The samples are counted on a grid. Unless `bounds` are given, those shares b are tilted to the target
    q ∝ b exp(Σ_j w_j f_j), the nearest in KL that has the raw data's moments E f_j: means, variances,
    correlations, put prices and CVaRs. See `Model.figures`.

    "grow" then searches over circuits of RY and CZ gates, for the probabilities p with the least

        KL(q‖p) + 0.02 Σ_j (√(1 + r_j²) − 1)

    where r_j is the error of moment j over its allowance, which is 0.5% to 1.5%. It is a beam search that
    adds and removes gates, with BFGS on the angles. "qgan" trains a fixed ansatz against a discriminator D
    (Zoufal et al. 2019):

        min_p max_D  Σ_k q_k ln D_k + p_k ln(1 − D_k)

    Args:
        samples: A vector, an array of shape (rows, columns), a data frame, or what `read_samples` returns.
        qubits: A number for every column, or one for each. By default 6 for one column, and 4 for two or
            three.
        bounds: The first and last points of an even grid, of shape (2,) or (columns, 2). By default the grid
            is made to suit the samples.
        spacing: "auto", which spaces the points unevenly for heavy tails, or "even".
        tails: Whether to "drop" what lies beyond `bounds`, which is the default, or "clip" it to the ends.
        weights: Of shape (rows,), or the name of a column of a data frame.
        holdout: The share that a second, quicker fit leaves out and is scored on. The model sees all.
        method: "grow", or "qgan", which needs the `torch` extra.
        seed: The seed of the search and of the held-out rows.
        restarts: The number of runs, of which the best is kept.
        workers: The local processes for the restarts, by default one a core.
        scheduler: The address of a Dask scheduler, whose cluster then runs them.
        callback: Given a `Step` after each step of training or, with restarts, the best so far after each.
        **options: The method's own. "grow" takes `gates`, `tolerance`, `loss`, `coupling`, `error_rate`,
            `backend` and `effort`. "qgan" takes `preset`, `depth`, `entangler`, `init`, `steps`, `shots`,
            `generator_rate` and `discriminator_rate`. The manual's pages on each explain them.

    Returns:
        The circuit, its grid, and its errors.

    Raises:
        InputError: If the samples or an option are bad, the bounds exclude every row, or a `tolerance` cannot
            be met.
    """
    train = _trainer(method, seed, options)
    best = restarted(train, restarts, workers, scheduler)
    if not isinstance(holdout, Real) or not 0 <= holdout < 1:
        raise InputError(f"The share held out must be at least 0 and below 1, not {holdout!r}.")
    asked = Binning(qubits, bounds, spacing, tails)
    data, raw, outliers = screened(Samples.of(samples, weights), keep=bounds is not None)
    target = from_samples(data, raw, asked)
    options = _keeping_moments(method, options)
    model = best(target.probabilities, target.grid, seed=seed, callback=callback, **options)
    if method == "grow":
        options = {name: model.settings[name] for name in ("coupling", "loss")}
        options |= {"gates": model.gates, "effort": model.settings["effort"] / 4}

    def refit(kept: Reals) -> Reals:
        # An exact circuit with an angle for each probability would learn the kept samples by heart too.
        if method == "grow" and model.kl <= EXACT and model.qubits + 2 * model.gates >= len(kept) - 1:
            return kept
        return train(kept, target.grid, seed=seed, **options).probabilities

    held_out = _hold_out(target, data, holdout, seed, refit, clip=asked.clip)
    model = replace(model, rows=len(data.values), skipped=data.skipped, outliers=outliers, held_out=held_out)
    return _with_source(model, target)


def fit_distribution(
    distribution: Any,
    qubits: Qubits = None,
    *,
    bounds: ArrayLike | None = None,
    spacing: str = "auto",
    tails: str | None = None,
    method: str = "grow",
    seed: int = 0,
    restarts: int = 1,
    workers: int | None = None,
    scheduler: str | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> Model:
    """Return a short circuit that loads a table of probabilities, or a SciPy distribution.

    The methods are those of `fit`. A table's loss is KL(data‖model) alone, unless `loss="moments"`.

    Args:
        distribution: A frozen SciPy distribution, or probabilities with an axis for each column. They are
            normalised, and each axis is padded with zeros to a power of two.
        qubits: A number for every column, or one for each.
        bounds: The first and last points of an even grid, of shape (2,) or (columns, 2).
        spacing: "auto", which spaces the points unevenly for heavy tails, or "even".
        tails: Whether to "drop" what lies beyond `bounds`, which is the default, or "clip" it to the ends.
        method: "grow" or "qgan".
        seed: The seed of the search.
        restarts: The number of runs, of which the best is kept.
        workers: The local processes for the restarts, by default one a core.
        scheduler: The address of a Dask scheduler, whose cluster then runs them.
        callback: Given a `Step` after each step of training.
        **options: The method's own, as for `fit`.

    Returns:
        The circuit, its grid, and its errors.

    Raises:
        InputError: If a probability is negative, all are zero, an option is bad, or a `tolerance` cannot be
            met.

    >>> fit_distribution([1 / 8, 0, 7 / 8, 0]).probabilities.round(9)
    array([0.125, 0.   , 0.875, 0.   ])
    """
    train = restarted(_trainer(method, seed, options), restarts, workers, scheduler)
    target = from_distribution(distribution, Binning(qubits, bounds, spacing, tails))
    options = _keeping_moments(method, options) if target.raw else options
    return _with_source(
        train(target.probabilities, target.grid, seed=seed, callback=callback, **options), target
    )


def resume(
    model: Model,
    *,
    seed: int = 0,
    restarts: int = 1,
    workers: int | None = None,
    scheduler: str | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> Model:
    """Go on training a model on its own data, for instance with more `gates` or a lower `tolerance`.

    Args:
        model: A model from `fit`, `fit_distribution` or `load`. It is not changed.
        seed: The seed of the search.
        restarts: The number of runs, of which the best is kept.
        workers: The local processes for the restarts, by default one a core.
        scheduler: The address of a Dask scheduler, whose cluster then runs them.
        callback: Given a `Step` after each step of training.
        **options: The method's own, as for `fit`.

    Returns:
        A new model. It has no held-out figures, as those described the earlier circuit.

    Raises:
        InputError: If the model has no target, or an option is bad or would change a qGAN's ansatz.
    """
    if model.target is None:
        raise InputError("This model was built without a target, so there is nothing to train it on.")
    train = restarted(_trainer(model.method, seed, options), restarts, workers, scheduler)
    resumed = train(model.target, model.bins, seed=seed, callback=callback, start=model, **options)
    return _with_source(
        replace(resumed, rows=model.rows, skipped=model.skipped, outliers=model.outliers), model
    )


def _keeping_moments(method: str, options: dict[str, Any]) -> dict[str, Any]:
    return options | {"loss": options.get("loss") or "moments"} if method == "grow" else options


def _with_source(model: Model, source: Target | Model) -> Model:
    return replace(model, raw=source.raw, outside=source.outside, clipped=source.clipped)


def _trainer(method: str, seed: int, options: dict[str, Any]) -> Callable[..., Model]:
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    check_seed(seed)
    train: Callable[..., Model] = import_module(METHODS[method]).train
    parameters = inspect.signature(train).parameters.values()
    known = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    if (unknown := sorted(set(options) - set(known))) and all(
        p.kind is not p.VAR_KEYWORD for p in parameters
    ):
        raise InputError(f"The method {method} has no option {unknown[0]}. It takes {', '.join(known)}.")
    return train


def _hold_out(
    target: Target, data: Samples, share: float, seed: int, refit: Callable[[Reals], Reals], *, clip: bool
) -> HeldOut | None:
    rng = np.random.default_rng(seed)
    kept, held, rows, worth = split(target.grid, data, target.mass, share, rng, clip=clip)
    if rows < _LEAST_HELD_OUT or not kept.any():
        return None
    tilt = target.probabilities / np.where(
        target.mass > 0, target.mass, 1
    )  # both parts are weighted as the whole
    kept, held = kept * tilt / (kept @ tilt), held * tilt
    p, shape = refit(kept), target.grid.shape
    p = p / p.sum()
    unseen, size = Distances.between(held / held.sum(), p, shape), max(round(worth), 1)
    draws = [rng.multinomial(size, p) / size for _ in range(20 if target.grid.qubits <= 16 else 1)]
    noise = np.mean([astuple(Distances.between(draw, p, shape)) for draw in draws], axis=0)
    return HeldOut(rows, Distances.between(kept, p, shape), unseen, Distances(*noise.tolist()))
