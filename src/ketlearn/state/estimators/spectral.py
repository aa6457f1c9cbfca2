"""Convex figures of a spectrum: negativity, the best CHSH value, and the distance between two runs.

Each has a kink where two neighbouring levels meet, and the states that labs aim at lie on it. Noise pushes
equal levels apart, which raises the figure by several standard deviations. So the levels around the kink are
tested for being equal: their sum of squares about their mean is compared with what noise alone would give.
The widest group that passes is merged (as in moment selection: Andrews and Soares 2010).

- The lower end is that of a witness which weighs the merged levels alike, so that noise cannot raise it.
  Its remaining bias is simulated around the merged matrix, moved to that end.
- The upper end is that of the figure with its levels apart, less the smooth bias of `curved`.
- The value shrinks the group's levels towards their mean, by the share of their spread that is noise.
  No value is unbiased there, so it is averaged with the figure of the regularised state, which positivity
  steadies.

Where no levels merge, the three agree.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.state.estimate import Z_95, Estimate
from ketlearn.state.estimators.curved import Corrected, Curved, Unbiased, spanning

_APART = 0.003  # the chance that equal levels are taken for different ones, which adds to that of a miss
# The lower end is zero unless it is above zero at this many standard deviations. That leaves a part of the
# 2.5% for levels that were wrongly kept apart, and for the choice of a witness.
_ABOVE_ZERO = 2.2
_CLEARLY = 3.0  # standard deviations by which the mean of a group must be negative, for a witness to take it
_MOST_SPREAD = 10  # times that of noise, past which no group passes


@dataclass(frozen=True)
class Eigenframe:
    """The eigenvectors of a matrix x, or its singular vectors.

    Attributes:
        levels: The eigenvalues or singular values, largest first.
        observable: Returns, given weights w, the O for which tr(O x) = w · levels.
        blocks: Returns a stack of changes of x in this frame. To first order, the levels of a degenerate
            group move by the eigenvalues of its block.
        norm: tr O², for weights of unit length.
    """

    levels: Reals
    observable: Callable[[Reals], Complexes]
    blocks: Callable[[Complexes], Complexes | Reals]
    norm: float = 1.0


class Spectral(Curved):
    """A figure that is the greatest w · levels over some set of weights w."""

    convex = True

    @abstractmethod
    def levels(self, matrices: Complexes) -> Reals:
        """Return the levels of each matrix in a stack, largest first."""

    @abstractmethod
    def frame(self, matrix: Complexes) -> Eigenframe:
        """Return the levels of one matrix, with their vectors."""

    @abstractmethod
    def weights(self, levels: Reals) -> Reals:
        """Return the best weights, for each row of levels. Those of the levels past the kink are zero."""

    def values(self, matrices: Complexes) -> Reals:
        return self._of(self.levels(matrices))

    def gradient(self, matrix: Complexes) -> Complexes:
        frame = self.frame(matrix)
        return frame.observable(self.weights(frame.levels))

    def estimate(self, found: Unbiased) -> Estimate:
        frame = self.frame(found.matrix)
        levels, weights = frame.levels, self.weights(frame.levels)
        kink = int(np.count_nonzero(weights))
        group, real = _unresolved(levels, frame.blocks(found.draws), kink, found.exact)
        merged, witness = levels.copy(), weights
        if group is not None:
            merged[group] = levels[group].mean()
            witness = self._witness(found, frame, merged, group)
        lower = self._corrected(found, frame, witness, merged, lambda moved: moved @ witness)
        upper = self._corrected(found, frame, weights, levels, self._of)
        value = lower.centre + float(self._of(merged + real * (levels - merged)) - merged @ witness)
        if group is not None and found.pilot is not None:
            value = (value + self.value(found.pilot)) / 2
        top = Corrected(max(upper.centre, lower.centre), 0, upper.up)
        nearer = self._lowered(merged, witness, float(merged @ witness) - lower.centre + lower.down)
        there = self._corrected(found, frame, witness, nearer, lambda moved: moved @ witness)
        lower = replace(lower, centre=min(there.centre, lower.centre))
        rivals = [lower, top]
        estimate = spanning(value, rivals, self.limits)
        if lower.centre > lower.down * _ABOVE_ZERO / Z_95:
            return estimate
        return Estimate(estimate.value, 0.0, estimate.high)

    def _corrected(
        self,
        found: Unbiased,
        frame: Eigenframe,
        weights: Reals,
        truth: Reals,
        figure: Callable[[Reals], Reals],
    ) -> Corrected:
        """Return a `figure` of the levels, less the bias that it would have if these were the `truth`."""
        supposed = found.matrix + frame.observable(truth - frame.levels) / frame.norm
        errors, tangent = (
            figure(self.levels(found.around(supposed))) - figure(truth),
            frame.observable(weights),
        )
        centre = float(figure(frame.levels) - errors.mean())
        return Corrected.of(centre, found.linear(tangent), found.slopes(tangent), float(errors.var()))

    def _lowered(self, levels: Reals, weights: Reals, fall: float) -> Reals:
        """Return the levels after weights · levels has fallen by so much, or until two of them meet."""
        direction = weights - weights.mean()
        closing = -np.diff(direction)
        if not (closing > 1e-9).any():
            return levels
        meeting = (-np.diff(levels)[closing > 1e-9] / closing[closing > 1e-9]).min()
        return np.asarray(levels - min(fall / (direction @ weights), meeting) * direction)

    def _witness(self, found: Unbiased, frame: Eigenframe, merged: Reals, group: slice) -> Reals:
        """Return the weights for merged levels, which are equal within their group."""
        weights = self.weights(merged)
        weights[group] = weights[group].mean()
        return weights

    def _of(self, levels: Reals) -> Reals:
        return np.asarray(np.vecdot(self.weights(levels), levels))


class NegativePart(Spectral):
    """Minus the sum of the negative eigenvalues of M(x), for a map M that is its own adjoint and inverse.

    With no negative eigenvalue it is minus the least one, so that it tells how far from zero it is.
    """

    def __init__(self, change: Callable[[Complexes], Complexes], most: float) -> None:
        self._change, self.limits = change, (0.0, most)

    def levels(self, matrices: Complexes) -> Reals:
        return np.asarray(-np.linalg.eigvalsh(self._change(matrices)))

    def frame(self, matrix: Complexes) -> Eigenframe:
        values, vectors = np.linalg.eigh(self._change(matrix))
        return Eigenframe(
            -values,
            lambda weights: np.ascontiguousarray(-self._change(vectors * weights @ vectors.conj().T)),
            lambda changes: -vectors.conj().T @ self._change(changes) @ vectors,
        )

    def weights(self, levels: Reals) -> Reals:
        return np.asarray((levels > 0) | (np.arange(levels.shape[-1]) == 0), float)

    def _witness(self, found: Unbiased, frame: Eigenframe, merged: Reals, group: slice) -> Reals:
        # A group whose mean may be zero is left out, as taking it only when it helps would raise the sum.
        weights, members = self.weights(merged), np.zeros(len(merged))
        members[group] = 1
        noise = math.sqrt(np.mean(found.slopes(frame.observable(members)) ** 2))
        weights[group] = group.start == 0 or merged @ members > _CLEARLY * noise
        return weights


def _unresolved(
    levels: Reals, blocks: Complexes | Reals, kink: int, exact: bool
) -> tuple[slice | None, float]:
    """Return the widest group around the kink that may be equal, and the real share of its spread."""
    from scipy.special import chdtrc

    squares = np.pad(np.mean(np.abs(blocks) ** 2, axis=0).cumsum(axis=0).cumsum(axis=1), (1, 0))
    traces = np.pad(blocks.diagonal(axis1=1, axis2=2).real.cumsum(axis=1), [(0, 0), (1, 0)])
    sums, powers = (np.append(0, np.cumsum(levels**power)) for power in (1, 2))
    first, last = np.array(list(product(range(kink), range(kink + 1, len(levels) + 1))), int).reshape(-1, 2).T
    sizes = last - first
    spreads = powers[last] - powers[first] - (sums[last] - sums[first]) ** 2 / sizes
    noises = squares[last, last] - 2 * squares[first, last] + squares[first, first]
    noises -= (
        np.square(traces).mean(axis=0)[[first, last]].sum(axis=0)
        - 2 * (traces.T @ traces)[first, last] / len(traces)
    ) / sizes
    for index in np.lexsort([spreads, -sizes]):
        spread, noise, group = spreads[index], noises[index], slice(first[index], last[index])
        if spread < _MOST_SPREAD * noise:
            # The spread is a weighted sum of chi-squared numbers, and is given the law with its two moments.
            own = blocks[:, group, group]
            own = own - own.trace(0, 1, 2)[:, None, None] * np.eye(sizes[index]) / sizes[index]
            freedom = _freedom(own.reshape(len(own), -1), exact)
            if chdtrc(freedom, freedom * spread / noise) > _APART:
                return group, max(1 - noise / max(spread, 1e-300), 0)
    return None, 1.0


def _freedom(draws: Complexes | Reals, exact: bool) -> float:
    """Return (tr C)² / tr C², for the covariance C of some draws (Satterthwaite 1946)."""
    overlaps = (draws.conj() @ draws.T).real
    squares = np.square(overlaps).sum()
    if not exact:  # the overlap of an independent draw with itself tells of tr C, and not of tr C²
        squares = (squares - np.square(overlaps.diagonal()).sum()) * (1 + 1 / len(draws))
    return max(float(overlaps.trace() ** 2 / (squares + 1e-300)), 1.0)
