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
    """One count beside the fit's.

    Attributes:
        name: Of its outcome, such as "XZ 01".
        observed: The count.
        expected: The count that the fit predicts.
        score: The residual, in standard deviations.
        place: Its index in the arrays of `Residuals`.
    """

    name: str
    observed: float
    expected: float
    score: float
    place: int


class Residuals:
    """The deviance residuals of a fit: how far each count n lies from the count m that it predicts.

        r = sign(n − m) √(2 [n ln(n/m) − (n − m)])

    That is for projectors, which are Poisson. For shots, the bracket is added again for the other outcomes of
    the basis together, which makes it binomial. At high counts r is the misfit in standard deviations. Unlike
    (n − m)/√m, it keeps a normal tail at low counts. For probabilities without shots, it is n − m.

    Args:
        fit: The result of `state.fit`.

    Attributes:
        counts: Those of the fit.
        observed: n, for each of the K outcomes that were measured, of shape (K,).
        expected: m, of shape (K,).
        scores: r, of shape (K,).

    Raises:
        InputError: If it is no fit, and so has no counts.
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
        """Find the outcomes that the fit misses most.

        Args:
            most: How many to give.

        Returns:
            Those of largest |r|, worst first, each with its `name`, `observed`, `expected` and `score`.
        """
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
        """Find the bases that the fit misses most.

        Args:
            most: How many to give.

        Returns:
            The largest of `by_basis` by name, worst first. Projectors have no bases, and give none.
        """
        if self.by_basis is None:
            return {}
        return {self.basis(row): float(self.by_basis[row]) for row in _largest(self.by_basis, most).tolist()}

    def basis(self, row: int) -> str:
        """Name a basis.

        Args:
            row: Its index in `by_basis`.

        Returns:
            Its label, such as "XZ".
        """
        return basis_name(self.counts, row)

    def name(self, place: int) -> str:
        """Name an outcome as its file does.

        Args:
            place: Its index in `scores`.

        Returns:
            "XZ 01", "HD", or "#7 HD" for the seventh of some effects.
        """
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
