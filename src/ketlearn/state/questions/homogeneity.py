"""The test of two runs being of one state.

The difference δ of the two unbiased estimates is taken over the strings that both measured. If the runs are
of one state, it has mean zero and a covariance N that follows from their pooled state (Rao's score test). In
coordinates that whiten N, |δ|² has a chi-squared law. Where N is too large to invert, each string is only
scaled, and the law is the one with the same two moments (Satterthwaite 1946).

A state that jitters between sweeps adds much variance along a few directions. Those are the principal axes of
the sweeps' deviations whose variance lies above the edge (1 + √(p / m))² of what noise gives, for p strings
and m degrees of freedom (Marchenko and Pastur 1967). Along each, δ is judged by Welch's t. The rest is judged
by Fisher's F against what is left of the sweeps' scatter. It is first divided by 1 + Σ t² / m, since the axes
are themselves estimates. The two parts share the level (Šidák 1967).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc

from ketlearn.core.arrays import Reals

_KNOWN = 1e9  # degrees of freedom of a variance that is not an estimate
_SMALLEST = 1e-300


@dataclass(frozen=True)
class RunNoise:
    """The noise in one run's estimate. Each array has a column for each string.

    Attributes:
        axes: Rows whose squares add up to the covariance that the shots and the settings give.
        exact: Whether they do so exactly, and are not random probes.
        freedom: The degrees of freedom of that covariance, if the scatter of the settings gave it.
        sweeps: Rows whose squares add up to the covariance that the sweeps show. There may be none.
        sweep_freedom: The degrees of freedom of that.
    """

    axes: Reals
    exact: bool
    freedom: float
    sweeps: Reals
    sweep_freedom: float

    def mapped(self, matrix: Reals) -> "RunNoise":
        """Return the noise in other coordinates, given a matrix or the diagonal of one."""
        axes, sweeps = (
            rows @ matrix if matrix.ndim == 2 else rows * matrix for rows in (self.axes, self.sweeps)
        )
        return replace(self, axes=axes, sweeps=sweeps)

    def without(self, axis: Reals) -> "RunNoise":
        """Return the noise at right angles to a unit vector."""
        axes, sweeps = (rows - np.outer(rows @ axis, axis) for rows in (self.axes, self.sweeps))
        return replace(self, axes=axes, sweeps=sweeps)


def p_value(difference: Reals, runs: list[RunNoise]) -> tuple[float, list[Reals]]:
    """Test a difference against the noise of its runs.

    Args:
        difference: δ, in coordinates in which the noise is about white.
        runs: The noise of each run, in the same coordinates.

    Returns:
        The chance of so large a difference, and the axes of the jitter.
    """
    squares, leak, axes = 0.0, 1.0, list[Reals]()
    while (axis := _jitter(runs, len(axes))) is not None:
        along = [_squares((run.sweeps if len(run.sweeps) else run.axes) @ axis) for run in runs]
        freedom = _welch(along, [run.sweep_freedom or run.freedom for run in runs])
        ratio = float(difference @ axis) ** 2 / sum(along) / leak
        squares += chdtri(1, max(fdtrc(1, freedom, ratio), _SMALLEST))
        leak *= 1 + ratio / freedom
        difference, runs = difference - (difference @ axis) * axis, [run.without(axis) for run in runs]
        axes.append(axis)
    variances, freedoms = [_squares(run.axes) for run in runs], [run.freedom for run in runs]
    if sum(variances) < 1e-9:  # nothing else can vary
        return float(chdtrc(len(axes), squares)) if axes else 1.0, axes
    strings = _effective_strings(runs)
    excess, left = _excess(runs, len(axes))
    for index, run in enumerate(runs):
        if len(run.sweeps) and excess > 1:
            variances[index] *= excess
            freedoms[index] = min(run.freedom, strings * left / 2)
    tail = fdtrc(strings, _welch(variances, freedoms), _squares(difference) / sum(variances) / leak)
    if not axes:
        return float(tail), axes
    least = float(min(tail, chdtrc(len(axes), squares)))
    return least * (2 - least), axes


def _jitter(runs: list[RunNoise], found: int) -> Reals | None:
    """Return the unit vector along which the sweeps differ most, if noise does not account for it."""
    swept = [run for run in runs if len(run.sweeps)]
    if (
        not swept
        or (left := _excess(runs, found)[1]) < 0.5
        or sum(_squares(run.axes) for run in swept) < 1e-9
    ):
        return None
    rows = np.concatenate([run.sweeps for run in swept])
    values, vectors = np.linalg.eigh(rows @ rows.T)
    axis = vectors[:, -1] @ rows / math.sqrt(values[-1] + _SMALLEST)
    strings, level = _effective_strings(swept), _excess([run.without(axis) for run in swept], found + 1)[0]
    mean = level * sum(_squares(run.axes) for run in swept) / strings * left / (left + found)
    return axis if values[-1] > mean * (1 + math.sqrt(strings / left)) ** 2 else None


def _excess(runs: list[RunNoise], found: int) -> tuple[float, float]:
    """Return the sweeps' variance over that of the shots, and its degrees of freedom after `found` axes."""
    swept = [run for run in runs if len(run.sweeps)]
    usual = [_squares(run.axes) for run in swept]
    whole = _welch(usual, [run.sweep_freedom for run in swept]) if swept else 0
    if (left := whole - found) < 0.5:
        return 1.0, left
    return max(sum(_squares(run.sweeps) for run in swept) / (sum(usual) + _SMALLEST) * whole / left, 1), left


def _effective_strings(runs: list[RunNoise]) -> float:
    """Return (tr N)² / tr N², the number of independent directions in which the runs' noise lies."""
    rows = np.concatenate([run.axes for run in runs])
    products, first = np.square(rows @ rows.T), 0
    for run in runs:
        own = products[first : first + len(run.axes), first : first + len(run.axes)]
        first += len(own)
        if not run.exact:  # a probe's overlap with itself says nothing of tr N²
            np.fill_diagonal(own, 0)
            own *= len(own) / (len(own) - 1)
    return float(np.clip(_squares(rows) ** 2 / (products.sum() + _SMALLEST), 1, rows.shape[1]))


def _welch(variances: list[float], freedoms: list[float]) -> float:
    """Return the degrees of freedom of a sum of estimated variances."""
    shares = np.divide(variances, sum(variances) + _SMALLEST)
    return float(1 / max(np.sum(shares**2 / freedoms), 1 / _KNOWN))


def _squares(rows: Reals) -> float:
    return float(np.vdot(rows, rows))
