"""The default estimator: better eigenvalues for the eigenvectors of maximum likelihood.

Noise pushes eigenvalues apart, so maximum likelihood spreads them too widely. Cross-validation would show by
how much. This module maximises the likelihood of left-out shots in closed form, with no folds and so none of
their noise. Nothing pulls the eigenvectors towards any state, so a phase or any other coherent error is kept.

Let the maximum be X = Σ_i x_i |i><i|, with x descending, from N counts n_k with means μ_k(X). Let s_i =
<i|I - R|i> be the slack of positivity, which is zero wherever x_i > 0.

1. The variance of x_i is v_i = 1 / max(F_i - m_i² / N, max(F_i, m_i² / N) / 2). Here m_i = Σ_k μ_k(|i><i|),
   and F_i = Σ_k n_k μ_k(|i><i|)² / μ_k(X)² is the Fisher information. An entry off the diagonal is given the
   variance v_ij = (v_i + v_j) / 2.
2. Without positivity, the gaps would have been g_ij = x_i - x_j - max(N v_ij / 2, 0.35) (s_i - s_j).
3. Left-out shots like |i> less than the fitted ones do, by 2 Σ_j 1 / g_ij nats for each unit of x_i. That is
   Stein's lemma (Stein 1981), applied to first-order perturbation theory. Gaps within the noise are smoothed:

       c_i = 2.3 Σ_j h_ij,    h_ij = w g_ij / (g_ij² + 1.5 v_ij),

   where w is the share of the directions off the diagonal that were measured.
4. The levels y maximise Σ_k [n_k ln μ_k(Y) - μ_k(Y)] - Σ_i c_i y_i, for Y = Σ_i y_i |i><i| and y descending
   and not negative. Past d = 8, only a few levels are free, and the rest are linear in x between them.
5. y_i estimates <i|ρ|i>. Fidelity is best served by the square of <i|√ρ|i>, which is less by the weight that
   leaked in from other eigenvectors:

       r_i = √y_i exp(-a_i Σ_j max(v_ij h_ij (√y_i - √y_j) / (√y_i + √y_j), 0) / (2 y_i)),

   with a_i = 0.25 where x_i > 0, and 3 elsewhere.
6. The eigenvalues are (r_i + (√x_i - r_i) / d)², scaled to keep the expected total of the counts.
7. If the first exceeds the second by a third of itself, the part by which it does is rotated for six steps
   towards the greatest likelihood, with the rest held.

For a gate, I - R includes the multiplier of its constraint, and the result is retracted onto the channels.
Its w is also multiplied by the share of the d² parameters that are free, and by 1 / (1 + 16 z² / d³), where z
is the largest N s_i √v_i.

The constants were set on simulated states and gates of many kinds. `benchmarks/accuracy.py` and
`benchmarks/gates.py` judge a change.
"""

import math

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.density import diagonal_in, from_spectrum, trace
from ketlearn.core.devices import Array, beside, fetch, namespace
from ketlearn.core.eigen import Eigen
from ketlearn.state.estimators import few_bases
from ketlearn.state.estimators.ascent import Ascent
from ketlearn.state.estimators.levels import split, tabulate
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.estimators.mixture import best_mixture
from ketlearn.state.estimators.mle import Maximum

_REPULSION = 2.3  # Stein's 2, and a little for what the smoothing removes
_SMOOTHING = 1.5  # squared gaps below this many variances are noise
_COMPLIANCE = 0.35  # the least depth below zero of a clipped eigenvalue, for each unit of its slack
# How much of the weight that leaked in from larger eigenvalues is cleared: inside the maximum's support,
# where clearing it all would inflate the top eigenvalue, and outside, where the truth is often exactly zero.
_CLEARED_INSIDE, _CLEARED_OUTSIDE = 0.25, 3.0
_LEADING = (
    1 / 3
)  # the least share of the top eigenvalue by which it must exceed the next, to be rotated alone
_TOO_FEW = 128  # levels a basis, from which w is so small that the refit gains nothing on the maximum
_ROTATIONS = 6  # steps, after which a phase no longer moves


def regularise(likelihood: Likelihood, found: Maximum) -> Array:
    """Return the default estimate of X: the maximum, with its spectrum refitted wherever that can be done."""
    if not likelihood.counts.has_shots or likelihood.size < likelihood.dimension:
        return likelihood.unwhiten(found.whitened)
    if few_bases.apply_to(likelihood, _TOO_FEW):
        return found.whitened
    return likelihood.model.feasible(_refit_spectrum(likelihood, found))


def _refit_spectrum(likelihood: Likelihood, found: Maximum) -> Array:
    """Return the matrix that left-out shots would favour, on the eigenvectors of the maximum."""
    dimension, total = likelihood.dimension, likelihood.total
    matrix = likelihood.unwhiten(found.whitened)
    slack = likelihood.slack(likelihood.ratio()(found.whitened) if found.ratio is None else found.ratio)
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
    counted = tabulate(likelihood, hats, vectors, matrix, slack)
    table, sums, observed, background = counted.table, counted.sums, counted.observed, counted.background
    xp, means = namespace(table), beside(values[knots], table) @ table + background
    weights = observed / xp.maximum(means, 1e-3 / total * observed * counted.chances) ** 2
    information, common = fetch((table * table) @ weights), sums**2 / total
    sizes = hats.sum(axis=1)
    variances = sizes / np.maximum(information - common, np.maximum(information, common) / 2 / sizes) @ hats

    noise = (variances[:, None] + variances) / 2
    gaps = values[:, None] - values - np.maximum(total * noise / 2, _COMPLIANCE) * (pulls[:, None] - pulls)
    inverses = _measured_share(likelihood) * gaps / (gaps**2 + _SMOOTHING * noise)
    if likelihood.model.fixed is not None:
        inverses *= _trust_under_constraint(likelihood, float((total * pulls * np.sqrt(variances)).max()))
    costs = _REPULSION * hats @ inverses.sum(axis=1) + counted.offsets
    levels = best_mixture(table, observed, background, sums + costs, values[knots] + 1e-3 / dimension)

    cleared = np.where(np.arange(dimension) < rank, _CLEARED_INSIDE, _CLEARED_OUTSIDE)
    roots = _expected_roots(levels @ hats, cleared[:, None] * noise * inverses)
    # With few eigenvalues the correction is itself noisy, so a share of the old ones stays.
    refitted = (roots + (np.sqrt(values) - roots) / dimension) ** 2
    refitted *= sums @ values[knots] / (sums @ refitted[knots])
    weights, rest = split(refitted, vectors)
    matrix, lead = from_spectrum(weights, vectors, float(rest)), float(refitted[0] - refitted[1])
    if lead < _LEADING * refitted[0] or few_bases.apply_to(likelihood):
        return matrix
    return _realigned(likelihood, matrix, lead * vectors[:, -1:] @ vectors[:, -1:].conj().T, found.scale)


def _trust_under_constraint(likelihood: Likelihood, stiffest: float) -> float:
    """Return the share of the repulsion that a gate keeps, given the largest slack in units of its noise.

    Four inputs measure some directions far better than others, so an eigenvalue of zero can be noisy while
    the eigenvectors are sharp. A slack far above its noise shows that: some outcomes never occur.
    """
    dimension = likelihood.dimension
    return likelihood.parameters / dimension**2 / (1 + 16 * stiffest**2 / dimension**3)


def _realigned(likelihood: Likelihood, matrix: Array, leading: Array, scale: float) -> Array:
    """Return X with its `leading` part, of rank one, rotated to the likeliest direction beside the rest.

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
    for step in range(4 * _ROTATIONS):
        if ascent.step() < math.inf and step >= _ROTATIONS:
            return likelihood.unwhiten(rest + ascent.state * (trace(top) / trace(ascent.state)))
    return matrix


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


def _expected_roots(means: Reals, mixing: Reals) -> Reals:
    """Return E √x, given E x: fidelity is best served by the square of that.

    It is lower by the variance of √x, which comes from the squared overlaps `mixing` with other eigenvectors.
    """
    means = means + 1e-30
    roots = np.sqrt(means)
    spread = (mixing * (roots[:, None] - roots) / (roots[:, None] + roots)).clip(0).sum(axis=1)
    return np.asarray(roots * np.exp(-spread / means / 2))


def _measured_share(likelihood: Likelihood) -> float:
    """Return about what share of the eigenvectors' rotations was measured: only there can noise be fitted."""
    dimension = likelihood.dimension
    return min(max((likelihood.directions - dimension) / (likelihood.parameters - dimension), 0), 1)
