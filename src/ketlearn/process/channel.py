"""The model of a gate: a Choi state whose channel preserves the trace.

A channel Λ has the Choi matrix J = Σ_ij |i><j| ⊗ Λ(|i><j|), input first (Choi 1975). It is completely
positive if J ≥ 0, and preserves the trace if tr_out J = I. An input ρ then gives the effect E with
probability tr[(ρᵀ ⊗ E) J]. So J / d is a state under product effects, and the estimators of states serve,
with one constraint.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Reals
from ketlearn.core.density import hermitian_part, overlap, trace
from ketlearn.core.devices import Array, beside, fetch, identity, namespace
from ketlearn.core.eigen import Eigen
from ketlearn.state.models.density import DensityMatrix

_SINGULAR = 1e-30  # of the mean eigenvalue of a marginal


class Channel(DensityMatrix):
    """A positive X for which tr_out X is a multiple of the identity.

    Args:
        inputs: The dimension of the input.
        outputs: That of the output.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        self.inputs, self.outputs = inputs, outputs

    @cached_property
    def fixed(self) -> NDArray[np.bool_]:  # type: ignore[override]
        """The strings P ⊗ I other than the identity."""
        marks = np.zeros(2 * (self.inputs * self.outputs,), bool)
        marks[:: self.outputs, :: self.outputs] = True
        marks[0, 0] = False
        return marks

    def retract(self, factor: Array) -> None:
        """Multiply each row by Y^(-1/2) ⊗ I, where Y ∝ tr_out X (Fiurášek and Hradil 2001)."""
        kraus = factor.reshape(-1, self.inputs, self.outputs).swapaxes(0, 1)
        stacked = kraus.reshape(self.inputs, -1)
        kraus[:] = (self._whitening(stacked @ stacked.conj().T) @ stacked).reshape(kraus.shape)

    def feasible(self, positive: Array) -> Array:
        """Return (Y^(-1/2) ⊗ I) X (Y^(-1/2) ⊗ I)."""
        root, size = self._whitening(self.marginal(positive)), len(positive)
        for _ in range(2):
            positive = (root @ positive.reshape(self.inputs, -1)).reshape(size, size).conj().T
        return hermitian_part(positive)

    def with_multiplier(self, matrix: Array, ratio: Array) -> Array:
        """Return R - L ⊗ I, in the memory of R. L is the traceless Hermitian part of d tr_out(R X) / tr X."""
        moment = ratio.reshape(self.inputs, -1) @ matrix.reshape(self.inputs, -1).conj().T
        multiplier = (moment + moment.conj().T) * (0.5 * self.inputs / matrix.trace().real)
        diagonal = multiplier.reshape(-1)[:: self.inputs + 1]
        diagonal -= diagonal.sum() / self.inputs
        return self._less(ratio, multiplier)

    def nearest(self, hermitian: Array) -> Array:
        """Return the Choi state nearest to a Hermitian H, in Frobenius norm.

        It is the positive part of H - L ⊗ I, for the L that minimises |(H - L ⊗ I)₊|² / 2 + tr L / d (Malick
        2004).
        """
        from scipy.optimize import minimize

        host, size = fetch(hermitian), self.inputs

        def positive_part(numbers: Reals) -> Array:
            eigen = Eigen(self._less(host.copy(), hermitian_part(numbers.view(complex).reshape(size, size))))
            root = eigen.root(eigen.values.clip(0))
            return root @ root.conj().T

        def dual(numbers: Reals) -> tuple[float, Reals]:
            part = positive_part(numbers)
            slope = np.eye(size) / size - self.marginal(part)
            return overlap(part, part) / 2 + numbers[:: 2 * size + 2].sum() / size, slope.ravel().view(float)

        options = {"ftol": 0, "gtol": 1e-8 / math.sqrt(size)}
        best = minimize(dual, np.zeros(2 * size * size), jac=True, method="L-BFGS-B", options=options)
        found = self.feasible(positive_part(best.x))
        return beside(found / trace(found), hermitian)

    def marginal(self, matrix: Array) -> Array:
        """Return tr_out of a matrix."""
        return namespace(matrix).einsum("iojo->ij", matrix.reshape(2 * (self.inputs, self.outputs)))

    def _whitening(self, marginal: Array) -> Array:
        values, vectors = namespace(marginal).linalg.eigh(marginal)
        shares = abs(values * (self.inputs / values.sum())) + _SINGULAR
        return vectors * shares**-0.5 @ vectors.conj().T

    def _less(self, matrix: Array, multiplier: Array) -> Array:
        blocks = matrix.reshape(2 * (self.inputs, self.outputs))
        blocks -= multiplier[:, None, :, None] * identity(self.outputs, matrix)[:, None]
        return blocks.reshape(matrix.shape)
