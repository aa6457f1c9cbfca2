"""The density matrix, and with it what the estimators ask of any model that is a positive matrix."""

import numpy as np
from numpy.typing import NDArray

from ketlearn.core import density
from ketlearn.core.devices import Array
from ketlearn.core.eigen import eigenvalues


class DensityMatrix:
    """A positive matrix X = Σ_a |a><a| over the rows a of a factor. Its trace is a free intensity, near 1.

    A model with linear constraints, such as a gate's, overrides the methods that here change nothing.

    Attributes:
        fixed: Marks the strings, as [z, x], whose coefficients the constraint holds at zero.
    """

    fixed: NDArray[np.bool_] | None = None

    def retract(self, factor: Array) -> None:
        """Move a factor, in place, so that its matrix meets the constraint."""

    def feasible(self, positive: Array) -> Array:
        """Return the matrix of the retracted factor of a positive matrix."""
        return positive

    def with_multiplier(self, matrix: Array, ratio: Array) -> Array:
        """Return R less the Lagrange multiplier at X, so that a maximum has R ≤ I and R X = X."""
        return ratio

    def nearest(self, hermitian: Array) -> Array:
        """Return the nearest matrix of the model with unit trace, in Frobenius norm."""
        return density.nearest(hermitian)

    def certificate(self, matrix: Array, ratio: Array) -> float:
        """Return a bound on how far the log-likelihood of each count lies below its maximum.

        The log-likelihood L is concave, with gradient N (R - I) for N counts. So for any other X' of the
        model,

            L(X') - L(X) ≤ N tr[(R - I)(X' - X)] ≤ N [(λ_max(R) - 1) tr X' + tr X - tr(R X)],

        and tr X' ≤ 1 at the maximum. At unit trace, with no background, this is N (λ_max(R) - 1), the bound
        of Glancy, Knill and Girard 2012. A multiplier changes neither side, so it may be any.

        Args:
            matrix: X, which meets the constraint.
            ratio: R, as `with_multiplier` returns it.
        """
        weight, top = density.trace(matrix), eigenvalues(ratio)[-1]
        return float(max(max(top - 1, 0) * max(weight, 1) + weight - density.overlap(ratio, matrix), 0))

    def is_within(self, matrix: Array, ratio: Array, goal: float) -> bool:
        """Return whether `certificate` is at most `goal`: a test of positivity, which needs no eigenvalue."""
        weight = density.trace(matrix)
        margin = goal - weight + density.overlap(ratio, matrix)
        return margin > 0 and density.is_positive(-ratio, 1 + margin / max(weight, 1))


UNCONSTRAINED = DensityMatrix()
