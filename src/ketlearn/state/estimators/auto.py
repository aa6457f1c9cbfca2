"""The default estimator: better eigenvalues for the eigenvectors of maximum likelihood.

Noise pushes eigenvalues apart, so maximum likelihood spreads them too widely. Cross-validation would show
by how much: left-out shots like eigenvalue i less than the fitted ones do, by 2 sum_j 1 / (y_i - y_j) nats
for each unit of it (Stein's lemma), where y is the spectrum before positivity clipped it. This module
maximises that left-out likelihood over monotone spectra, with no folds and so none of their noise.

Nothing pulls the eigenvectors towards any state, so a phase or any other coherent error is kept.
The constants were set on simulated states of many kinds. `benchmarks/accuracy.py` judges a change.
"""

import math

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.density import diagonal_in, from_spectrum, trace
from ketlearn.core.devices import Array, beside, identity, namespace
from ketlearn.core.eigen import Eigen
from ketlearn.state.estimators import few_bases
from ketlearn.state.estimators.ascent import Ascent
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.mixture import best_mixture
from ketlearn.state.estimators.mle import Maximum

_REPULSION = 2.3  # Stein's 2, and a little for what the smoothing removes
_SMOOTHING = 1.5  # squared gaps below this many variances are noise
_COMPLIANCE = 0.35  # the least depth below zero of a clipped eigenvalue, for each unit of its slack
# How much of the weight that leaked in from larger eigenvalues is cleared: inside the maximum's support,
# where clearing it all would inflate the top eigenvalue, and outside, where the truth is often exactly zero.
_CLEARED_INSIDE, _CLEARED_OUTSIDE = 0.25, 3.0
_LEADING = 1 / 3  # the least share of the top eigenvalue by which it must exceed the next, to be turned alone
_TURNS = 6  # steps, after which a phase no longer moves


def regularise(likelihood: Likelihood, found: Maximum) -> Array:
    """Return the default estimate of X: the maximum, with its spectrum refitted wherever that can be done."""
    if not likelihood.counts.has_shots or likelihood.size < likelihood.dimension:
        return likelihood.unwhiten(found.whitened)
    if few_bases.are_one(likelihood):  # no eigenvector was fitted
        return found.whitened
    return likelihood.model.feasible(_refit_spectrum(likelihood, found))


def _refit_spectrum(likelihood: Likelihood, found: Maximum) -> Array:
    """Return the matrix that left-out shots would favour, on the eigenvectors of the maximum."""
    dimension, total = likelihood.dimension, likelihood.total
    matrix, slack = likelihood.unwhiten(found.whitened), likelihood.slack(found.ratio)
    # The slack lives where the matrix vanishes, and orders the eigenvectors there.
    eigen = Eigen(matrix - found.scale * slack)
    unclipped, diagonal = eigen.values[::-1], np.zeros(dimension)
    # A few bases cannot order the many eigenvectors far below the support, which then share one level.
    few = few_bases.apply_to(likelihood) and len(likelihood.observed) < dimension / 40
    kept = 2 * np.count_nonzero(unclipped > 0) + 32 if few else dimension
    vectors = eigen.vectors(np.arange(dimension)[::-1] < kept if kept < dimension else None)
    diagonal[:kept] = diagonal_in(vectors, matrix)[::-1]
    values, pulls = diagonal.clip(0), ((diagonal - unclipped) / found.scale).clip(0)
    rank = np.count_nonzero(values > found.scale * pulls)
    if rank <= 1:
        return matrix

    knots = _knots(dimension, int(rank), int(kept))
    hats = _hats(unclipped, knots)
    table, sums, observed, background = _tabulate(likelihood, hats, vectors)
    xp, means = namespace(table), beside(values[knots], table) @ table + background
    weights = observed / xp.maximum(means, 1e-3 / total * observed) ** 2
    information, common = np.array([float(row * row @ weights) for row in table]), sums**2 / total
    sizes = hats.sum(axis=1)
    variances = sizes / np.maximum(information - common, np.maximum(information, common) / 2 / sizes) @ hats

    noise = (variances[:, None] + variances) / 2
    gaps = values[:, None] - values - np.maximum(total * noise / 2, _COMPLIANCE) * (pulls[:, None] - pulls)
    inverses = _measured_share(likelihood) * gaps / (gaps**2 + _SMOOTHING * noise)
    costs = _REPULSION * hats @ inverses.sum(axis=1)
    levels = best_mixture(table, observed, background, sums + costs, values[knots] + 1e-3 / dimension)

    cleared = np.where(np.arange(dimension) < rank, _CLEARED_INSIDE, _CLEARED_OUTSIDE)
    roots = _expected_roots(levels @ hats, cleared[:, None] * noise * inverses)
    # With few eigenvalues the correction is itself noisy, so a share of the old ones stays.
    refitted = (roots + (np.sqrt(values) - roots) / dimension) ** 2
    refitted *= sums @ values[knots] / (sums @ refitted[knots])
    matrix, lead = _composed(refitted, vectors), float(refitted[0] - refitted[1])
    if lead < _LEADING * refitted[0] or few_bases.apply_to(likelihood):
        return matrix
    return _realigned(likelihood, matrix, lead * vectors[:, -1:] @ vectors[:, -1:].conj().T, found.scale)


def _realigned(likelihood: Likelihood, matrix: Array, leading: Array, scale: float) -> Array:
    """Return X with its `leading` part, of rank one, turned to the likeliest direction beside the rest.

    The maximum's small eigenvalues are ragged, and its top eigenvector leans to make up for them: at 100
    shots a basis, by a twentieth of a GHZ state's phase. Beside a smooth spectrum it has no need to.
    """
    ratio, top, rest = likelihood.ratio(), likelihood.scaled(leading), likelihood.scaled(matrix - leading)
    column = int(top.diagonal().real.argmax())
    ascent = Ascent(
        lambda part: likelihood.model.with_multiplier(part + rest, ratio(part + rest)),
        top[None, :, column] / float(top[column, column].real) ** 0.5,
        scale,
    )
    for step in range(4 * _TURNS):
        if ascent.step() < math.inf and step >= _TURNS:
            return likelihood.unwhiten(rest + ascent.state * (trace(top) / trace(ascent.state)))
    return matrix


def _composed(descending: Reals, vectors: Array) -> Array:
    """Return the matrix with these eigenvalues. Those past the ascending `vectors` take their mean."""
    dimension, kept = vectors.shape
    if kept == dimension:
        return from_spectrum(descending[::-1], vectors)
    rest = float(descending[kept:].mean())
    matrix = from_spectrum(descending[kept - 1 :: -1] - rest, vectors)
    return matrix + rest * identity(dimension, matrix) if rest else matrix


def _knots(dimension: int, rank: int, kept: int) -> Integers:
    """Return the eigenvalues that are free: all of a small matrix, or else most densely at the ends."""
    if dimension <= 8:
        return np.arange(dimension)
    powers = 2 ** np.arange(dimension.bit_length())
    inner = [2, rank, (rank + dimension) // 2, 3 * dimension // 4]
    return np.unique(
        np.concatenate([powers - 1, rank - powers[::2], inner]).clip(0, min(kept, dimension - 1))
    )


def _hats(descending: Reals, knots: Integers) -> Reals:
    """Return hats[knot, eigenvalue], which interpolate between the knots linearly in the old eigenvalues."""
    position = 1e-12 * np.arange(len(descending)) - descending / descending[0]
    return np.array([np.interp(position, position[knots], unit) for unit in np.eye(len(knots))])


def _tabulate(likelihood: Likelihood, hats: Reals, vectors: Array) -> tuple[Array, Reals, Array, Array]:
    """Return each hat's means on the outcomes seen, its total, and those outcomes' counts and background."""
    xp, counts = namespace(vectors), likelihood.observed.ravel()
    seen = xp.nonzero(counts)[0]
    table = xp.empty((len(hats), len(seen)), dtype=counts.dtype, device=counts.device)
    sums = np.empty(len(hats))
    for index, hat in enumerate(hats):
        means = likelihood.signal(_composed(hat, vectors))
        table[index], sums[index] = means.take(seen), float(means.sum())
    observed = counts.take(seen)
    background = 0 * observed if likelihood.accidentals is None else likelihood.accidentals.take(seen)
    return table, sums, observed, background


def _expected_roots(means: Reals, mixing: Reals) -> Reals:
    """Return E √x, given E x: fidelity is best served by the square of that.

    It is lower by the variance of √x, which comes from the squared overlaps `mixing` with other eigenvectors.
    """
    means = means + 1e-30
    roots = np.sqrt(means)
    spread = (mixing * (roots[:, None] - roots) / (roots[:, None] + roots)).clip(0).sum(axis=1)
    return np.asarray(roots * np.exp(-spread / means / 2))


def _measured_share(likelihood: Likelihood) -> float:
    """Return about what share of the eigenvectors' turns was measured: only there can noise be fitted."""
    dimension = likelihood.dimension
    return min(max((likelihood.directions - dimension) / (likelihood.parameters - dimension), 0), 1)
