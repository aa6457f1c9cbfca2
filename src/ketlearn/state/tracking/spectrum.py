"""Take out of a mean's eigenvalues what noise and the prior did to them.

Let λ be the ascending eigenvalues of the mean, Σ their covariance, and Π its part that comes from the prior.

1. The prior pulls every state towards the mixed one. That is undone as far as the state looks pure: with
   u the pull along the state itself and q its purity above the mixed state's, from 0 to 1, distances from
   1/d are stretched by a = 1 / (1 - 0.8 u q).
2. Noise pushes eigenvalues apart. That is undone as in Stein's estimator of a covariance matrix (Stein
   1986), so that a tail that noise explains comes out flat. With N = Σ - (1 - q) Π,
   g_ij = λ_i - λ_j, and v_ij = (N_ii + N_jj) / 2 - N_ij for the noise between two eigenvectors:

        λ_i ← 1/d + a (λ_i - 1/d - 2.5 Σ_j v_ij g_ij / (g_ij² + v_ij / 2))

   A pair with the leading eigenvalue has 0.4 in place of 2.5, and v_ij = min(N_ii, N_jj) d / (d - 1).
3. On 1 and 2 qubits, a value more than one standard deviation below zero is lifted to that, and the others
   move as their errors go along (Hildreth 1957).
4. The order is restored by isotonic regression, and the values are projected onto the simplex.

The constants were set on simulated states, for the least trace distance.
"""

import math

from ketlearn.core.arrays import Reals
from ketlearn.core.density import simplex_shift
from ketlearn.core.jit import kernel

_UNDONE, _MOST_PULL = 0.8, 0.7  # of the prior's pull. More would stretch the noise of a few shots
_LEAST_KNOWN = 0.3  # the share of the prior that is taken to be overcome at least, in judging the purity
# Trace distance asks for less of Stein's correction on the leading eigenvalue than squared error would.
_TAIL, _LEADING = 2.5, 0.4
_LIFTED_DIMENSION = 4  # with a longer tail, lifting it would take too much from the leading eigenvalue
_SWEEPS = 20  # of Hildreth's method


@kernel
def clean_spectrum(
    values: Reals, covariance: Reals, squared: Reals, total_variance: float, out: Reals
) -> None:
    """Find probabilities for the noisy eigenvalues of a mean.

    Args:
        values: λ, ascending, of shape (d,).
        covariance: Σ = V C Vᵀ, of shape (d, d), where V holds the coefficients of the eigenvectors.
        squared: V C² Vᵀ, which is Π / (d + 1).
        total_variance: The trace of C, the covariance of the mean's coefficients.
        out: Zeros, of shape (2, d). The result is left in the first row.
    """
    d, signal, pull = len(values), -1.0, 0.0
    for i in range(d):
        signal += d * values[i] * values[i]
        for j in range(d):
            pull += values[i] * covariance[i, j] * values[j]
    known = _within(1 - total_variance / (d - 1), _LEAST_KNOWN, 1.0)
    pureness = _within((signal / known - total_variance) / known / (d - 1), 0.0, 1.0)
    pull *= d * d * (d + 1) / _within(signal, 1e-9, math.inf)
    stretch = 1 / (1 - _UNDONE * _within(pull, 0.0, _MOST_PULL) * pureness)
    # What was not measured is missing from the mean, which scrambles it only as far as there is a signal.
    unseen = (1 - pureness) * (d + 1)
    for i in range(d):
        out[0, i], own = 1 / d + stretch * (values[i] - 1 / d), covariance[i, i] - unseen * squared[i, i]
        for j in range(i):
            other = covariance[j, j] - unseen * squared[j, j]
            strength, noise = _TAIL, (own + other) / 2 - covariance[i, j] + unseen * squared[i, j]
            if i == d - 1:
                strength, noise = _LEADING, (own if own < other else other) * d / (d - 1)
            gap, noise = values[i] - values[j], _within(noise, 1e-300, math.inf)
            push = stretch * strength * noise * gap / (gap * gap + noise / 2)
            out[0, i], out[0, j] = out[0, i] - push, out[0, j] + push
    for sweep in range(_SWEEPS * d * (d <= _LIFTED_DIMENSION)):  # row 1 holds the Lagrange multipliers
        i = sweep % d
        variance = _within(covariance[i, i], 1e-14, math.inf)
        change = _within(-(out[0, i] + math.sqrt(variance)) / variance, -out[1, i], math.inf)
        out[1, i] += change
        for j in range(d):
            out[0, j] += change * covariance[i, j]
    for first in range(d):  # isotonic regression: each run takes the least mean of any that starts with it
        total, least = 0.0, math.inf
        for i in range(first, d):
            total += out[0, i]
            least = _within(total / (i + 1 - first), -math.inf, least)
        if first + 1 < d:
            out[0, first + 1] += out[0, first] - least
        out[0, first] = least
    shift = simplex_shift(out[0])
    for i in range(d):
        out[0, i] = _within(out[0, i] - shift, 0.0, math.inf)


@kernel
def _within(value: float, low: float, high: float) -> float:
    """Return the nearest number from low to high. Each of Python's min and max would be compiled anew."""
    return low if value < low else high if value > high else value
