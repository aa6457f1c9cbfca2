"""Kernels for a stack of Gaussian beliefs about a state: `means[model]` and `covariances[model]`.

A belief is about the D = 4^n flattened Pauli coefficients c, with rho = sum c_P P / 2^n. Entry 0 is the
trace: one for shots, and the relative intensity for projector counts. A belief of twice that size also
holds a Hamiltonian h, with H = sum h_P P / 2.
"""

import math

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.jit import kernel


@kernel
def judge(
    count: float, exposure: float, expected: float, doubt: float, flicker: float
) -> tuple[float, float]:
    """Return a count's score, as in `observe`, and its variance. `doubt` is the variance of its mean."""
    doubt = max(doubt, 0.0)
    # A rate that is within its doubt of zero is not zero. A Gamma law for it gives the heavy tail that keeps
    # one rare count from looking like a change.
    rate = max((expected + math.sqrt(expected * expected + 3 * doubt)) / 2, 1e-9)
    # No count is trusted past the digits that a covariance can keep.
    doubt += 1e-13 * (exposure * exposure + count * count)
    spread = doubt + flicker * (rate * rate + doubt)
    shape = min(rate * rate / spread, 1e7 * (1 + rate))
    score = -shape * math.log1p(rate / shape)
    if count > 0:
        score += math.lgamma(shape + count) - math.lgamma(shape) - count * math.log1p(shape / rate)
    # The variance follows from the mean. Where the count knows that better than the belief, it has a say.
    say = doubt / (spread + rate)
    rate += say * say * (count - rate)
    return score, doubt + rate + flicker * rate * rate


@kernel
def observe(means: Reals, covariances: Reals, noise: Reals, effects: Reals, cells: Reals) -> Reals:
    """Update every belief with Poisson counts, and return their log-probability, less their factorials.

    `cells[k]` is (count, exposure, background), and the count's mean is exposure * effects[k] @ c +
    background. Shots fit too: with the trace fixed, the Poisson likelihood of all outcomes of a basis is the
    multinomial one. `noise[model]` holds two relative variances of a source's rate: that of its flicker, and
    what its walk gains with each count.
    """
    size, scores = means.shape[1], np.zeros(len(means))
    rank = max(size // 8, 8)  # counts between two downdates of a covariance, which BLAS does as one product
    factors, product = np.empty((rank, size)), np.empty((size, size))
    # The effect of an outcome has few coefficients that are not zero.
    places, lengths = np.empty(effects.shape, np.uint64), np.zeros(len(cells), np.uint64)
    for k in range(len(cells)):
        for j in range(effects.shape[1]):
            places[k, lengths[k]] = j
            lengths[k] += effects[k, j] != 0
    for model in range(len(means)):
        held, flicker, walk = 0, noise[model, 0], noise[model, 1]
        most = max(effects.shape[1] // 16, 2) if walk else rank  # the rate walks only at a downdate
        for k in range(len(cells)):
            count, exposure, expected, doubt = cells[k, 0], cells[k, 1], cells[k, 2], 0.0
            for i in range(size):
                factors[held, i] = 0
            for entry in range(lengths[k]):
                j = places[k, entry]
                weight = exposure * effects[k, j]
                expected += weight * means[model, j]
                for i in range(size):
                    factors[held, i] += weight * covariances[model, j, i]
            for earlier in range(held + 1):
                overlap = 0.0
                for entry in range(lengths[k]):
                    overlap += effects[k, places[k, entry]] * factors[earlier, places[k, entry]]
                doubt = overlap * exposure
                if earlier < held:
                    for i in range(size):
                        factors[held, i] -= doubt * factors[earlier, i]
            score, variance = judge(count, exposure, expected, doubt, flicker)
            scores[model] += score
            step, root = (count - expected) / variance, 1 / math.sqrt(variance)
            for i in range(size):
                means[model, i] += step * factors[held, i]
                factors[held, i] *= root
            held += 1
            if held == most or k == len(cells) - 1:
                np.dot(factors[:held].T, factors[:held], product)
                for j in range(size):
                    for i in range(size):
                        covariances[model, j, i] -= product[j, i]
                for j in range(effects.shape[1] if walk else 0):
                    scaled = held * walk * means[model, j]
                    for i in range(effects.shape[1]):
                        covariances[model, j, i] += scaled * means[model, i]
                held = 0
    return scores


@kernel
def commutators(coefficients: Reals, signs: Reals) -> Reals:
    """Return J, for which J @ h holds the coefficients of -i[H, rho]."""
    out = np.empty(signs.shape)
    for a in range(len(signs)):
        for b in range(len(signs)):
            out[a, b] = signs[a, b] * coefficients[np.uint64(a ^ b)]
    return out


@kernel
def diffuse(means: Reals, covariances: Reals, amounts: Reals, unitary: Reals, tangent: Reals) -> None:
    """Let every state wander, so that its coefficients shrink by exp(-amount) in the mean.

    A unitary walk keeps its purity, and moves along `tangent`, a covariance of unit trace. Any other moves
    in all directions, towards a random state.
    """
    size = len(tangent)
    for model in range(len(means)):
        mean, covariance = means[model], covariances[model]
        kept, lost = math.exp(-amounts[model]), -math.expm1(-2 * amounts[model])
        if lost == 0:
            continue
        along, around = 0.0, lost * mean[0] ** 2 / (math.sqrt(size) + 1)
        if unitary[model]:
            known, doubt = 0.0, 0.0
            for i in range(1, size):
                known += mean[i] ** 2
                doubt += covariance[i, i]
            along, around = lost * kept**2 * known, lost * (lost * known + doubt) / (size - 1)
        for i in range(1, size):
            mean[i] *= kept
            for j in range(1, size):
                covariance[i, j] = kept**2 * covariance[i, j] + along * tangent[i, j]
            covariance[i, i] += around
            covariance[0, i] = covariance[i, 0] = kept * covariance[0, i]
            for j in range(size, len(mean)):
                covariance[i, j] = covariance[j, i] = kept * covariance[i, j]


@kernel
def rotation(hamiltonian: Reals, signs: Reals, elapsed: float, angle: float) -> Reals:
    """Return the matrix that turns coefficients by exp(-iHt), by scaling and squaring."""
    generator = commutators(hamiltonian, signs)
    squarings = int(math.log2(1 + angle * 20))
    step = -elapsed / 2.0**squarings
    out: Reals = np.dot(generator, generator, np.empty(signs.shape))
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = step * (generator[i, j] + step / 2 * out[i, j])
        out[i, i] += 1
    for _ in range(squarings):
        out = np.dot(out, out, np.empty(signs.shape))
    return out


@kernel
def turn(means: Reals, covariances: Reals, signs: Reals, elapsed: float, changes: Reals) -> Reals:
    """Turn each state by its own Hamiltonian, whose variance then grows by `changes[model]`.

    Return how far each should also `diffuse`, for what the linearisation leaves out.
    """
    size = len(signs)
    amounts, jacobian = np.empty(len(means)), np.empty((size, 2 * size))
    turned, rows, corner = np.empty(size), np.empty((size, 2 * size)), np.empty((size, size))
    for model in range(len(means)):
        mean, covariance = means[model], covariances[model]
        doubt, speed = 0.0, 0.0
        for i in range(size + 1, 2 * size):
            covariance[i, i] += changes[model]
            doubt += covariance[i, i]
            speed += mean[i] ** 2
        if not 0 <= doubt * elapsed**2 < 100 or speed * elapsed**2 > 1e6:
            amounts[model] = 50  # the state may be anywhere on its orbit
            continue
        turning = rotation(mean[size:], signs, elapsed, math.sqrt(speed) * elapsed)
        for i in range(size):
            turned[i] = 0
            for j in range(size):
                turned[i] += turning[i, j] * mean[j]
        for i in range(size):
            for j in range(size):
                middle = (mean[np.uint64(i ^ j)] + turned[np.uint64(i ^ j)]) / 2
                jacobian[i, j], jacobian[i, size + j] = turning[i, j], elapsed * signs[i, j] * middle
        np.dot(np.dot(jacobian, covariance, rows), jacobian.T, corner)
        for i in range(size):
            mean[i] = turned[i]
            for j in range(size):
                covariance[i, j] = (corner[i, j] + corner[j, i]) / 2
                covariance[i, size + j] = covariance[size + j, i] = rows[i, size + j]
        # What is left out is second order: the unknown angle, times itself or the error in the state.
        angle, known, error = doubt * elapsed**2, 1e-300, 0.0
        for i in range(1, size):
            known += mean[i] ** 2
            error += covariance[i, i]
        amounts[model] = angle / 2 * min(5 * angle + 10 * error / known, 1.0)
    return amounts


@kernel
def merge(means: Reals, covariances: Reals, shares: Reals, mean: Reals, covariance: Reals) -> None:
    """Replace each belief by the Gaussian nearest to its mixture with a share of another."""
    apart = np.empty(len(mean))
    for model in range(len(means)):
        share = shares[model]
        if share == 0:
            continue
        for i in range(len(mean)):
            apart[i] = mean[i] - means[model, i]
            means[model, i] += share * apart[i]
        for i in range(len(mean)):
            spread = (1 - share) * apart[i]
            for j in range(len(mean)):
                own = (1 - share) * covariances[model, i, j]
                covariances[model, i, j] = own + share * (covariance[i, j] + spread * apart[j])


@kernel
def collapse(means: Reals, covariances: Reals, weights: Reals, mean: Reals, covariance: Reals) -> None:
    """Add each belief's weighted second moments about `mean` to `covariance`."""
    for model in range(len(means)):
        weight = weights[model]
        if weight == 0:
            continue
        for i in range(len(mean)):
            apart = means[model, i] - mean[i]
            for j in range(len(mean)):
                covariance[i, j] += weight * (covariances[model, i, j] + apart * (means[model, j] - mean[j]))
