"""The methods by name: their settings, and how each is fitted to a matrix."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ketlearn.core.checks import check_seed, generator, number, whole
from ketlearn.core.errors import InputError
from ketlearn.core.threads import taken_from_blas
from ketlearn.io.cells import shown
from ketlearn.recommend import quantum, tang
from ketlearn.recommend.filter import WEIGHTS, Filter, FilterParameters, Terms
from ketlearn.recommend.lowrank import exact_svd
from ketlearn.recommend.prediction import Factors
from ketlearn.recommend.ranking import Popularity, Projection, Scorer
from ketlearn.recommend.scales import Scale
from ketlearn.recommend.selection import choose_weights
from ketlearn.recommend.settings import LEAST_SCALE, MAX_RANK, MAX_SAMPLES
from ketlearn.recommend.sparse import Arrays, Sparse
from ketlearn.recommend.tree import SampleTree

RANK = 20
TAKES = {
    "auto": ("rank", "weights"),
    "svd": ("rank",),
    "tang": ("rank", "threshold", "samples"),
    "quantum": ("rank", "threshold", "kappa", "phase_bits"),
    "popularity": (),
}
SCORERS: dict[str, Callable[[Arrays], Scorer]] = {
    kind.__name__.lower(): kind.from_arrays
    for kind in (Filter, Factors, Projection, Popularity, tang.Sketch, quantum.Projector)
}


@dataclass(frozen=True)
class MethodSettings:
    """A method and its settings. Those left as None are chosen from the data."""

    method: str = "auto"
    seed: int | None = 0
    rank: int | None = None
    weights: Mapping[str, float] | None = None
    threshold: float | None = None
    samples: int | None = None
    kappa: float | None = None
    phase_bits: int | None = None

    def checked(self) -> "MethodSettings":
        """Return the settings as plain numbers, or refuse them."""
        if not isinstance(self.method, str) or self.method not in TAKES:
            raise InputError(f"There is no method {shown(self.method)}. Choose from {', '.join(TAKES)}.")
        checks: dict[str, Callable[[Any], Any]] = {
            "seed": check_seed,
            "rank": lambda value: whole(value, "The rank", most=MAX_RANK),
            "weights": _checked_weights,
            "threshold": lambda value: number(value, "The threshold"),
            "samples": lambda value: whole(value, "samples", most=MAX_SAMPLES),
            "kappa": lambda value: number(value, "kappa", most=1),
            "phase_bits": lambda value: whole(value, "phase_bits", most=quantum.MAX_PHASE_BITS),
        }
        given = {name: value for name, value in self.given().items() if name in checks}
        for name in given.keys() - {"seed", *TAKES[self.method]}:
            users = " or ".join(method for method, names in TAKES.items() if name in names)
            raise InputError(f"The method {self.method} takes no {name}. Leave it out, or use {users}.")
        if self.method == "quantum" and {"rank", "threshold"} <= given.keys():
            raise InputError("For the method quantum, the rank sets the threshold. Give only one of them.")
        return replace(self, **{name: checks[name](value) for name, value in given.items()})

    def given(self) -> dict[str, Any]:
        """Return the settings that have a value."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@taken_from_blas()
def fit_filter(matrix: Sparse, scale: Scale, settings: MethodSettings) -> tuple[Scorer, MethodSettings]:
    """Return the scorer of the method auto, and settings that give it again with nothing left to choose."""
    parameters = FilterParameters.of(matrix, scale.rated, settings.rank)
    weights = settings.weights or choose_weights(matrix, scale, parameters, generator(settings.seed))
    scorer = Terms(matrix, scale, parameters, generator(settings.seed)).combine(weights)
    return scorer, replace(settings, rank=parameters.rank, weights=dict(weights))


@taken_from_blas()
def fit_projection(matrix: Sparse, settings: MethodSettings) -> tuple[Scorer, MethodSettings]:
    """Do as `fit_filter` does for svd, tang or quantum."""
    _check_scale(np.abs(matrix.data).max(), settings.method)
    if settings.method == "tang":
        return fit_sketch(SampleTree.from_sparse(matrix), settings)
    settings = _with_rank(settings, matrix.shape)
    if settings.method == "svd":
        return Projection(exact_svd(matrix, settings.rank or RANK)[1]), settings
    kappa, bits = quantum.KAPPA if settings.kappa is None else settings.kappa, settings.phase_bits
    if settings.threshold is None:
        scorer = quantum.Projector.for_rank(matrix, settings.rank or RANK, kappa, bits)
    else:
        scorer = quantum.Projector.for_singular_value(matrix, settings.threshold, kappa, bits)
    if not scorer.accepted.any():
        raise _none_passes(exact_svd(matrix, 1)[0][0])
    return scorer, replace(settings, kappa=kappa, phase_bits=scorer.phase_bits)


@taken_from_blas()
def fit_sketch(tree: SampleTree, settings: MethodSettings) -> tuple[tang.Sketch, MethodSettings]:
    """Do as `fit_filter` does for tang, reading only the rows that it draws."""
    _check_scale(tree.norm, settings.method)
    settings = replace(_with_rank(settings, tree.shape), samples=settings.samples or tang.SAMPLES)
    run = partial(tang.modfkv, tree, samples=settings.samples or tang.SAMPLES, seed=settings.seed)
    sketch = run(rank=settings.rank, threshold=settings.threshold)
    if not len(sketch.singular_values):
        raise _none_passes(run(rank=1).singular_values[0])
    return sketch, settings


@taken_from_blas()
def fit_residual(residuals: Sparse, settings: MethodSettings) -> Scorer | None:
    """Return the method's model of what the biases leave, if it has one."""
    if settings.method == "popularity" or np.abs(residuals.data).max() < 1e-9:
        return None
    if settings.method == "auto":
        return Factors.fit(residuals, generator(settings.seed))
    # A threshold is in the unit of the ratings, and does not carry over.
    return fit_projection(residuals, replace(settings, threshold=None))[0]


def _with_rank(settings: MethodSettings, shape: tuple[int, int]) -> MethodSettings:
    if settings.rank is None and settings.threshold is None:  # at full rank, each row would come back
        return replace(settings, rank=max(1, min(RANK, min(shape) // 4)))
    return settings


def _check_scale(largest: float, method: str) -> None:
    if largest < LEAST_SCALE:
        raise InputError(
            f"Every rating is zero, or within ±{LEAST_SCALE:g}, which leaves {method} nothing to work on. "
            "Rescale them, or use the method auto."
        )


def _none_passes(largest: float) -> InputError:
    return InputError(
        f"No singular value passes the threshold. The largest is {largest:.4g}: give a lower one."
    )


def _checked_weights(weights: object) -> dict[str, float]:
    if not isinstance(weights, Mapping) or not weights or not weights.keys() <= WEIGHTS.keys():
        raise InputError(
            f"The weights are {shown(weights)}. Give a number for some of: {', '.join(WEIGHTS)}."
        )
    return {name: number(value, f"The weight {name!r}", -1e6, 1e6) for name, value in weights.items()}
