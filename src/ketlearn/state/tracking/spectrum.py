"""Take out of a mean's eigenvalues what noise and the prior did to them.

Let λ be the ascending eigenvalues of the mean, Σ their covariance, and Π its part that comes from the prior.

1. The prior pulls every state towards the mixed one. That is undone as far as the state looks pure: with
   u the pull along the state itself and q its purity above the mixed state's, from 0 to 1, distances from
   1/d are stretched by a = 1 / (1 - 0.8 u q).
2. Noise pushes eigenvalues apart. That is undone as in Stein's estimator of a covariance matrix (Stein
   1986), so that a tail that noise explains comes out flat. With N = Σ - (1 - q) Π,
   g_ij = λ_i - λ_j, and v_ij = (N_ii + N_jj) / 2 - N_ij for the noise between two eigenvectors:

        λ_i ← 1/d + a (λ_i - 1/d - 2.5 Σ_j v_ij g_ij / (g_ij² + v_ij / 2))

   A pair with the leading eigenvalue has 0.5 in place of 2.5, and v_ij = min(N_ii, N_jj) d / (d - 1).
3. On 1 and 2 qubits, a value more than one standard deviation below zero is lifted to that, and the others
   move as their errors go along (Hildreth 1957).
4. The order is restored by isotonic regression, and the values are projected onto the simplex.

The constants were set on simulated states, for the least trace distance.
"""

import math
from functools import cache

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import simplex_shift
from ketlearn.core.jit import kernel
from ketlearn.core.pauli import to_coefficients

_UNDONE, _MOST_PULL = 0.8, 0.7  # of the prior's pull. More would stretch the noise of a few shots
_LEAST_KNOWN = 0.3  # the share of the prior that is taken to be overcome at least, in judging the purity
# Trace distance asks for less of Stein's correction on the leading eigenvalue than squared error would.
_TAIL, _LEADING = 2.5, 0.5
_LIFTED_DIMENSION = 4  # with a longer tail, lifting it would take too much from the leading eigenvalue
_SWEEPS, _SETTLED = 20, 1e-2  # of Hildreth's method, and the change in standard deviations at which it ends


def projector_coefficients(vectors: Complexes) -> Reals:
    """Return the `design.coefficients` of each column's projector, of shape (d, D)."""
    d = len(vectors)
    if d > pauli.DENSE_DIMENSION:
        return _projector_coefficients(vectors)
    kets = vectors.T
    projectors = np.multiply(kets[:, :, None], kets.conj()[:, None], order="C")
    return projectors.reshape(d, -1).view(float).dot(_effects(d))  # type: ignore[no-any-return]


@cache
def _effects(d: int) -> Reals:
    return np.ascontiguousarray(pauli.strings(d).view(float).T / d)


@kernel
def _projector_coefficients(vectors: Complexes) -> Reals:
    d = len(vectors)
    out, matrix = np.empty((d, d * d)), np.empty((d, d), np.complex128)
    for k in range(d):
        for i in range(d):
            for j in range(d):
                matrix[i, j] = vectors[i, k] * vectors[j, k].conjugate() / d
        flat = to_coefficients(matrix).reshape(-1)
        for i in range(d * d):
            out[k, i] = flat[i]
    return out


def clean_spectrum(values: Reals, covariance: Reals, prior: Reals, total_variance: float) -> Reals:
    """Return probabilities for the noisy eigenvalues of a mean.

    Args:
        values: λ, ascending, of shape (d,).
        covariance: Σ, of shape (d, d).
        prior: Π, of shape (d, d).
        total_variance: The trace of the covariance of the mean's coefficients.
    """
    d = len(values)
    signal, known = d * float(values.dot(values)) - 1, max(1 - total_variance / (d - 1), _LEAST_KNOWN)
    pureness = min(max((signal / known - total_variance) / known / (d - 1), 0.0), 1.0)
    pull = float(values.dot(covariance).dot(values)) * d * d * (d + 1) / max(signal, 1e-9)
    stretch = 1 / (1 - _UNDONE * min(max(pull, 0.0), _MOST_PULL) * pureness)

    # What was not measured is missing from the mean, which scrambles it only as far as there is a signal.
    noises = covariance - (1 - pureness) * prior
    own = noises.diagonal()
    halves = own - noises + own[:, None] - noises  # 2 v
    halves[-1] = halves[:, -1] = np.minimum(own, own[-1]) * (2 * d / (d - 1))
    halves = np.maximum(halves, 1e-300) / 4
    gaps = values[:, None] - values
    pushes = np.vecdot(_strengths(d), halves * gaps / (gaps * gaps + halves))
    cleaned = [1 / d + stretch * (each - 1 / d) for each in (values - pushes).tolist()]
    if d <= _LIFTED_DIMENSION and min(cleaned) < 0:
        _lift(cleaned, covariance.tolist())
    ordered = np.array(_isotonic(cleaned))
    return np.maximum(ordered - simplex_shift(ordered), 0)


@cache
def _strengths(d: int) -> Reals:
    strengths = np.full((d, d), 2 * _TAIL)
    strengths[-1] = strengths[:, -1] = 2 * _LEADING
    return strengths


def _lift(values: list[float], covariance: list[list[float]]) -> None:
    """Move values the least Mahalanobis distance that leaves none a standard deviation below zero."""
    multipliers = [0.0] * len(values)
    for _ in range(_SWEEPS):
        largest = 0.0
        for i, row in enumerate(covariance):
            deviation = math.sqrt(max(row[i], 1e-14))
            if change := max(-multipliers[i], -(values[i] + deviation) / deviation**2):
                multipliers[i], largest = multipliers[i] + change, max(largest, abs(change) * deviation)
                values[:] = [value + change * entry for value, entry in zip(values, row, strict=True)]
        if largest < _SETTLED:
            return


def _isotonic(values: list[float]) -> list[float]:
    """Return the nearest ascending values, by pooling adjacent violators."""
    runs: list[tuple[float, int]] = []
    for mean in values:
        length = 1
        while runs and runs[-1][0] > mean:
            before, more = runs.pop()
            mean, length = (before * more + mean * length) / (more + length), more + length
        runs.append((mean, length))
    return [mean for mean, length in runs for _ in range(length)]
