"""The two steps of a Kalman filter, as kernels for a stack of filters: `means[model]`, `covariances[model]`.

A filter holds a Gaussian, of mean m and covariance C, over the D coefficients c of `design`. Entry 0 is the
trace: one for shots, and the relative intensity for projector counts. Entries past D are the Hamiltonian of
a filter that follows a `rotation`.

`observe` is the measurement update (Kalman 1960). The mixing in `predict` is that of the interacting multiple
model filter (Blom and Bar-Shalom 1988).

Neither kernel allocates or calls NumPy, since either would take longer to compile than the kernel does.
"""

import math

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.devices import Array
from ketlearn.core.jit import kernel
from ketlearn.state.tracking.lapack import add_squares

BATCH = 16  # counts between two updates of a covariance. On 4 qubits their gains just fit the fastest cache
_LINE = 8  # numbers in a line of the cache
_LEAST_RATE = 1e-9  # keeps the logarithm of a count that was thought impossible finite
_ROUNDING = 1e-13  # relative: the least variance that a covariance in double precision can keep
_POISSON = 1e7  # a Gamma law with this shape for each expected count is as good as certain


@kernel
def predictive(
    count: float, exposure: float, expected: float, variance: float, flicker: float
) -> tuple[float, float]:
    """Return the log-probability of a count y, less that of 1 / y!, and the variance S of its innovation.

    A filter expects μ = `expected` with v = `variance`, and the source's rate has the relative variance f =
    `flicker`. A rate that is within its error of zero is not zero, so the rate is given a Gamma law:

        λ = (μ + √(μ² + 3v)) / 2,    of variance    w = v + f (λ² + v)

    The count is then negative binomial, with mean λ and shape λ² / w. Its heavy tail keeps one rare count
    from looking like a change. The shot noise follows from the rate, of which a count has its own say where
    it knows more than the filter:

        λ' = λ + (v / (w + λ))² (y - λ),    S = v + λ' + f λ'²
    """
    variance = variance if variance > 0 else 0.0
    rate = (expected + math.sqrt(expected * expected + 3 * variance)) / 2
    rate = rate if rate > _LEAST_RATE else _LEAST_RATE
    variance += _ROUNDING * (exposure * exposure + count * count)
    spread = variance + flicker * (rate * rate + variance)
    shape, most = rate * rate / spread, _POISSON * (1 + rate)
    shape = shape if shape < most else most
    score = -shape * math.log1p(rate / shape)
    if count > 0:
        score += math.lgamma(shape + count) - math.lgamma(shape) - count * math.log1p(shape / rate)
    say = variance / (spread + rate)
    rate += say * say * (count - rate)
    return score, variance + rate + flicker * rate * rate


@kernel
def observe(
    means: Reals,
    covariances: Reals,
    models: Integers,
    noise: Reals,
    effects: Reals,
    places: Integers,
    cells: Reals,
    stride: int,
    scores: Reals,
    workspace: Reals,
    call: Array,
) -> None:
    """Update the listed `models` with `Observations`, one count at a time, and add up their `scores`.

    For a count y, with h = exposure · e and the score and S of `predictive`:

        μ = h · m + background,    g = C h,    v = h · g
        m ← m + g (y - μ) / S,     C ← C - g gᵀ / S

    Shots fit too: with the trace fixed, the Poisson likelihood of all outcomes of a basis is the multinomial
    one. `noise[model]` holds two relative variances of a source's rate: that of its flicker, and the q that
    its walk gains with each count. After each `stride` of counts, C ← C + stride q m mᵀ.

    The changes to C wait for a batch of counts, as rows of `workspace`, which holds zeros in 2 batch + 2 rows
    as long as m. The g / √S go down from its middle, and the walk's steps go up. BLAS then adds them to the
    upper triangle, through `call`. Row 0 notes in which batch each row of C was last completed from that.
    """
    size, rows, width = np.uint64(means.shape[1]), effects.shape[1], effects.shape[2]
    middle, batch = len(workspace) // 2, 1
    for model in models:
        top = held = middle
        for k in range(len(cells)):
            group, row = k // rows, k % rows
            block = group % len(effects)
            count, exposure, expected, variance = cells[k, 0], cells[k, 1], cells[k, 2], 0.0
            for i in range(size):
                workspace[held, i] = 0
            for entry in range(width):
                weight, j = exposure * effects[block, row, entry], np.uint64(places[group, entry])
                if workspace[0, j] != batch:
                    workspace[0, j] = batch
                    for i in range(j):
                        covariances[model, j, i] = covariances[model, i, j]
                if weight != 0:
                    expected += weight * means[model, j]
                    for i in range(size):
                        workspace[held, i] += weight * covariances[model, j, i]
            for earlier in range(top, held + 1):  # the last leaves v
                variance = 0.0
                for entry in range(width):
                    j = np.uint64(places[group, entry])
                    variance += exposure * effects[block, row, entry] * workspace[earlier, j]
                weight = variance if earlier < middle else -variance
                for i in range(size if earlier < held else np.uint64(0)):
                    workspace[held, i] += weight * workspace[earlier, i]
            score, total = predictive(count, exposure, expected, variance, noise[model, 0])
            scores[model] += score
            weight, scale = (count - expected) / total, 1 / math.sqrt(total)
            for i in range(size):
                means[model, i] += weight * workspace[held, i]
                workspace[held, i] *= scale
            held, last = held + 1, k == len(cells) - 1
            if noise[model, 1] > 0 and (last or (k + 1) % stride == 0):
                top, scale = top - 1, math.sqrt((k % stride + 1) * noise[model, 1])
                for i in range(size):
                    workspace[top, i] = scale * means[model, i] * (i < width)
            if last or held == len(workspace) - 1:
                address = covariances.ctypes.data + model * covariances.strides[0]
                add_squares(address, workspace, top, middle, 1.0, call)
                add_squares(address, workspace, middle, held, -1.0, call)
                top, held, batch = middle, middle, batch + 1
        for first in range(0, len(workspace[0]), _LINE):
            for above in range(np.uint64(first + _LINE)):
                for i in range(np.uint64(first), np.uint64(first + _LINE)):
                    if above < i < size:
                        covariances[model, i, above] = covariances[model, above, i]


@kernel
def predict(
    means: Reals,
    covariances: Reals,
    shares: Reals,
    mean: Reals,
    covariance: Reals,
    amounts: Reals,
    unitary: Reals,
    tangent: Reals,
    prior: Reals,
) -> None:
    """Mix a share s of another Gaussian (m', C') into each filter, then let its state walk by an amount a.

    The mixture is replaced by the Gaussian that has its moments. With δ = m' - m:

        m ← m + s δ,    C ← (1 - s) C + s C' + s (1 - s) δ δᵀ

    A walk shrinks each coefficient that can vary by κ = exp(-a), and adds noise Q. With l = 1 - κ², V the
    diagonal matrix of `prior`, and r the squared length of those coefficients' mean:

        m ← κ m,    C ← κ² C + Q
        Q = l m₀² V                                 in any direction, which ends at the prior
        Q = l κ² r T + l (l r + tr C) V / tr V      if `unitary`, which keeps the purity

    T is `tangent`, the covariance of a small random rotation, of unit trace and shape (D, D).
    """
    size = len(mean)
    for model in range(len(means)):
        share, lost = shares[model], -math.expm1(-2 * amounts[model])
        if share == 0 and lost == 0:
            continue
        kept, spread = math.exp(-amounts[model]), share * (1 - share)
        signal = error = total = 0.0
        for i in range(size):
            if prior[i] > 0:
                apart = mean[i] - means[model, i]
                signal += (means[model, i] + share * apart) * (means[model, i] + share * apart)
                error += (1 - share) * covariances[model, i, i] + share * covariance[i, i]
                error += spread * apart * apart
                total += prior[i]
        trace = means[model, 0] + share * (mean[0] - means[model, 0])
        around = lost * (lost * signal + error) / total if unitary[model] else lost * trace * trace
        along = lost * kept * kept * signal * unitary[model]
        for i in range(size):
            shrink, apart = kept if prior[i] > 0 else 1.0, mean[i] - means[model, i]
            for j in range(size):
                mixed = (1 - share) * covariances[model, i, j] + share * covariance[i, j]
                mixed += spread * apart * (mean[j] - means[model, j])
                covariances[model, i, j] = mixed * shrink * (kept if prior[j] > 0 else 1.0)
            covariances[model, i, i] += around * prior[i]
            for j in range(len(tangent) if prior[i] > 0 else 0):
                covariances[model, i, j] += along * tangent[i, j]
        for i in range(size):
            means[model, i] += share * (mean[i] - means[model, i])
            means[model, i] *= kept if prior[i] > 0 else 1.0
