"""How far each count is from what a fit expects, and which outcomes are farthest."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.errors import InputError
from ketlearn.state.estimators.result import Fit
from ketlearn.state.summary.outcomes import basis_name, outcome_name

_FLOOR = 0.01  # counts. An estimate can expect none at all, and one stray count is no infinite surprise.
_CHUNK = 2**16
_RISK = 0.05


@dataclass(frozen=True)
class Residual:
    """One count beside the fit's."""

    name: str
    observed: float
    expected: float
    score: float
    place: int  # in the arrays of `Residuals`


class Residuals:
    """The `observed` and `expected` count and the `scores` of each outcome that was watched, as flat arrays.

    A score is the signed root of the deviance: binomial for shots, and Poisson for projectors. At high counts
    it is the misfit in standard deviations. Unlike (n - m)/√m, it keeps a normal tail at low counts. For
    probabilities without shots, it is the plain difference.
    """

    def __init__(self, fit: Fit) -> None:
        if not isinstance(fit, Fit):
            raise InputError("Residuals need the counts. Give the result of state.fit.")
        self.counts = counts = fit.counts
        observed, expected = counts.observed, fit.expected
        self._cells = None if counts.exposure is None else np.flatnonzero(counts.exposure)
        if not counts.has_shots:
            scores = observed - expected
        else:
            scores, step = np.empty_like(observed), max(_CHUNK // observed[0].size, 1)
            for start in range(0, len(observed), step):
                rows = slice(start, start + step)
                scores[rows] = _scores(observed[rows], expected[rows], shots=counts.exposure is None)
        watched = slice(None) if self._cells is None else self._cells
        self.observed, self.expected, self.scores = (x.ravel()[watched] for x in (observed, expected, scores))

    @property
    def limit(self) -> float | None:
        """The score that the true state's counts all stay within, at least 95% of the time (by Chernoff)."""
        return math.sqrt(2 * math.log(2 * len(self.scores) / _RISK)) if self.counts.has_shots else None

    def worst(self, most: int = 8) -> list[Residual]:
        """Return the outcomes with the largest scores, worst first."""
        return [
            Residual(self.name(k), float(self.observed[k]), float(self.expected[k]), float(self.scores[k]), k)
            for k in _largest(self.scores, most).tolist()
        ]

    @cached_property
    def by_basis(self) -> Reals | None:
        """The root-mean-square score of each of `counts.bases`, for shots."""
        if self._cells is not None:
            return None
        table = self.scores.reshape(self.counts.observed.shape)
        return np.asarray(np.sqrt(np.vecdot(table, table) / len(table[0])))

    def worst_bases(self, most: int = 3) -> dict[str, float]:
        """Return the largest of `by_basis` by name, worst first."""
        if self.by_basis is None:
            return {}
        return {self.basis(row): float(self.by_basis[row]) for row in _largest(self.by_basis, most).tolist()}

    def basis(self, row: int) -> str:
        """Return the label of one row of shots."""
        return basis_name(self.counts, row)

    def name(self, place: int) -> str:
        """Name an outcome as its file does: "XZ 01", "HD", or "#7 HD" for the seventh of some effects."""
        return outcome_name(self.counts, place if self._cells is None else int(self._cells[place]))


def _scores(observed: Reals, expected: Reals, *, shots: bool) -> Reals:
    deviance = _deviance(observed, expected)
    if shots:
        deviance += _deviance(*(x.sum(axis=1, keepdims=True) - x for x in (observed, expected)))
    return np.asarray(np.copysign(np.sqrt(deviance.clip(0)), observed - expected))


def _deviance(observed: Reals, expected: Reals) -> Reals:
    expected = np.maximum(expected, np.minimum(observed, _FLOOR))
    excess = observed - expected
    # log1p keeps the digits that a ratio near 1 would lose at high counts.
    logs = np.log1p(np.maximum(excess / np.maximum(expected, 1e-300), 1e-16 - 1))
    return np.asarray(2 * (observed * logs - excess))


def _largest(values: Reals, most: int) -> Integers:
    """Return the places of the largest magnitudes, largest first, with no copy of a large array."""
    leaders = []
    for start in range(0, len(values), _CHUNK):
        sizes = -np.abs(values[start : start + _CHUNK])
        leaders.append(start + np.sort(np.argpartition(sizes, min(most, len(sizes) - 1))[:most]))
    places = np.concatenate(leaders)
    return np.asarray(places[np.argsort(-np.abs(values[places]), kind="stable")[:most]])
