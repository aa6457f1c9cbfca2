"""How a state turns under a Hamiltonian, and the filters that learn that Hamiltonian.

With H = Σ h_P P / 2, the equation dρ/dt = -i[H, ρ] is linear both in the coefficients c and in h:

    dc/dt = J(c) h = -J(h) c,    J(c)[a, b] = S[a, b] c[a xor b]

where -i[P_b, P_(a xor b)] / 2 = S[a, b] P_a. A filter of (c, h) is an extended Kalman filter (Jazwinski
1970).
"""

import math
from functools import cache

import numpy as np

from ketlearn.core.arrays import Integers, Reals

FORGOTTEN = 50.0  # the amount of a walk that leaves nothing of the state: exp(-50) is below rounding
# Past either of these, in squared radians a step, the state may be anywhere on its orbit.
_MOST_UNKNOWN, _MOST_KNOWN = 100.0, 1e6
_SERIES_ANGLE = 0.1  # radians, up to which two terms of the exponential's series are right to 2e-4
# The linearisation leaves out the unknown angle times itself, and times the error in the state. The weights
# of the two were set on simulated rotations.
_ANGLE_WEIGHT, _ERROR_WEIGHT = 5, 10


class Commutators:
    """The maps J, for a state of `size` coefficients and a Hamiltonian of the strings `generators`."""

    def __init__(self, size: int, generators: Integers) -> None:
        self._signs, self._products = _structure(size)
        self.generators = generators
        self._columns = self._signs.take(generators, 1), self._products.take(generators, 1)

    def of_state(self, coefficients: Reals) -> Reals:
        """Return J(c), of shape (..., D, generators), for coefficients of shape (..., D)."""
        signs, products = self._columns
        return signs * coefficients.take(products, -1)

    def tangent(self, coefficients: Reals) -> Reals:
        """Return J Jᵀ over its trace: the covariance of a small random rotation of a state."""
        changes = self.of_state(coefficients)
        return np.dot(changes, changes.T / (np.vdot(changes, changes) + 1e-300))  # type: ignore[no-any-return]

    def rotations(self, hamiltonians: Reals, elapsed: float) -> Reals:
        """Return R = exp(-t J(h)) for each row h, by scaling and squaring."""
        size, angle = len(self._signs), elapsed * math.sqrt(np.vecdot(hamiltonians, hamiltonians).max())
        squarings = int(math.log2(1 + angle / _SERIES_ANGLE))
        whole = np.zeros((len(hamiltonians), size))
        whole[:, self.generators] = hamiltonians * (-elapsed / 2**squarings)
        step = self._signs * whole.take(self._products, 1)
        rotations = step @ (step / 2)
        rotations += step
        rotations.reshape(len(step), -1)[:, :: size + 1] += 1
        for _ in range(squarings):
            rotations = rotations @ rotations
        return rotations

    def advance(self, means: Reals, covariances: Reals, elapsed: float, changes: Reals) -> Reals:
        """Rotate each filter's state by its own Hamiltonian for a time t, in place.

        First the variance of each entry of h grows by `changes[model]`. Then, with c̄ the mean of c and R c:

            c ← R c,    C ← F C Fᵀ,    F = [[R, t J(c̄)], [0, I]]

        Returns:
            For each filter, the amount of a unitary walk that stands for the terms of second order. With
            φ = t² tr C_hh the squared unknown angle, it is (φ / 2) min(5 φ + 10 tr C_cc / |c|², 1).
        """
        size = len(self._signs)
        variances = covariances.reshape(len(means), -1)[:, :: means.shape[1] + 1]
        variances[:, size + 1 :] += changes[:, None]
        parts = 1, size  # the state without its trace, and the Hamiltonian
        sums = (
            np.add.reduceat(variances, parts, 1).tolist(),
            np.add.reduceat(means * means, parts, 1).tolist(),
        )
        amounts, squared = [], elapsed * elapsed
        for model, ((error, unknown), (signal, known)) in enumerate(zip(*sums, strict=True)):
            angle = unknown * squared
            if 0 <= angle < _MOST_UNKNOWN and known * squared <= _MOST_KNOWN:
                share = _ANGLE_WEIGHT * angle + _ERROR_WEIGHT * error / (signal + 1e-300)
                amounts.append(angle / 2 * min(max(share, 0), 1))
            else:
                amounts.append(FORGOTTEN)
                means[model, size:] = covariances[model, size:] = covariances[model, :, size:] = 0
        rotations = self.rotations(means[:, size:], elapsed)
        rotated = np.vecdot(rotations, means[:, None, :size])
        jacobians = np.concatenate([rotations, self.of_state((means[:, :size] + rotated) * (elapsed / 2))], 2)
        rows = jacobians @ covariances
        np.matmul(rows, jacobians.mT, out=covariances[:, :size, :size])
        means[:, :size] = rotated
        covariances[:, :size, size:] = rows[:, :, size:]  # `kalman.observe` reads only the upper triangle
        return np.array(amounts)


@cache
def _structure(size: int) -> tuple[Reals, Integers]:
    """Return S[a, b], and a xor b."""
    d = math.isqrt(size)
    a, b = np.indices((size, size))
    ys = np.bitwise_count(np.arange(size) // d & np.arange(size) % d).astype(int)
    # P = i^(z·x) X^x Z^z, so P_b P_c = i^power P_a. An even power means that they commute.
    power = ys[b] + ys[a ^ b] - ys[a] + 2 * np.bitwise_count(b // d & (a ^ b) % d)
    return np.array([0.0, 1, 0, -1])[power % 4], a ^ b
