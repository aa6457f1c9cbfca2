"""The von Neumann entropy, bracketed from the spectrum of the unbiased matrix.

No estimate of entropy is unbiased. Noise E pushes the eigenvalues y of the unbiased matrix apart, by
r_i = Σ_j <|E_ij|²> / (y_i - y_j) in second-order perturbation theory. Taking that off gives the true spectrum
where its eigenvalues are resolved, and one that is too uneven where they are not: a lower end. Taking it off
twice gives the diagonal of the true state on the noisy eigenvectors (Bun, Bouchaud and Potters, Phys. Rep.
666, 1, 2017), which is never less even than the spectrum: an upper end. The value is their middle. They meet
as the counts grow.
"""

import math

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.density import from_spectrum, onto_simplex, shannon
from ketlearn.core.eigen import Eigen
from ketlearn.state.estimate import Z_95
from ketlearn.state.estimators.intervals import Interval, Intervals

_UNSEEN = 4.0  # counts that a state may give on average, and still show none


def entropy(intervals: Intervals) -> tuple[float, float, float]:
    """Return the entropy in bits and the ends of its interval, for counts that determine the state."""
    eigen = Eigen(intervals.unbiased)
    values, vectors = eigen.values, eigen.vectors()
    couplings, traces = np.zeros(vectors.shape), np.zeros(len(values))
    for error in intervals.errors(None if len(values) <= 64 else 2):
        turned = vectors.conj().T @ error @ vectors
        couplings += turned.real**2 + turned.imag**2
        traces += np.cumsum(turned.diagonal().real) ** 2
    gaps = values[:, None] - values
    repulsion = (couplings * gaps / (gaps**2 + couplings + 1e-300)).sum(axis=1)
    spectrum, diagonal = np.sort(values - repulsion), _ascending(values - 2 * repulsion)

    # Klein's inequality, S <= -tr(rho log sigma), has no infinite slope if sigma allows for what noise may
    # hide.
    unseen = _UNSEEN / intervals.likelihood.total
    hidden = Z_95 * math.sqrt(traces.max()) + unseen
    levels = onto_simplex(diagonal) + hidden / len(values)
    surprises = -np.log2(levels / levels.sum())
    tangent = intervals.linear(from_spectrum(surprises, vectors))
    down, up = (abs(end - tangent.centre) for end in tangent.interval())
    uneven, even = _top_unit(spectrum), onto_simplex(diagonal)
    least = shannon(uneven)
    # Entropy falls faster than its tangent, so the lower end also moves that much weight onto the top
    # eigenvector.
    slope = float(levels[:-1] @ surprises[:-1] / levels[:-1].sum() - surprises[-1])
    moved = min(down / max(slope, 1e-9) + unseen / 2, hidden)
    rest = uneven[1:] * max(1 - moved / max(1 - uneven[0], 1e-300), 0)
    low = min(least - down, shannon(np.append(rest, 1 - rest.sum())))
    return (least + shannon(even)) / 2, low, float(even @ surprises) + up


def range_by_purity(purity: Interval, dimension: int) -> Interval:
    """Return the range of the entropy over all states whose purity lies in an interval.

    It is at least the Rényi entropy -log tr rho², and at most that of one eigenvalue over a flat rest.
    """
    top = (1 + math.sqrt((dimension - 1) * max(dimension * purity[0] - 1, 0))) / dimension
    rest = max(1 - top, 0) / (dimension - 1)
    return -math.log2(purity[1]), shannon(np.append(np.full(dimension - 1, rest), top))


def _top_unit(ascending: Reals) -> Reals:
    """Return the largest eigenvalues, as far as they add up to 1: the least even state that they allow."""
    return np.diff(np.cumsum(ascending[::-1].clip(0)).clip(max=1), prepend=0)


def _ascending(values: Reals) -> Reals:
    """Return the nearest ascending sequence, by pooling adjacent violators."""
    sums: list[float] = []
    sizes: list[int] = []
    for value in values.tolist():
        size = 1
        while sums and sums[-1] * size > value * sizes[-1]:
            value, size = value + sums.pop(), size + sizes.pop()
        sums.append(value)
        sizes.append(size)
    return np.repeat(np.divide(sums, sizes), sizes)
