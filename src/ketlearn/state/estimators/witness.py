"""Bounds on the fidelity to a ket, from one observable that incomplete Pauli bases do measure.

Each outcome scores its chance under the ket, over that of the likeliest outcome of its basis. The mean score
is the expectation of a matrix W. For a stabiliser state it is the chance of passing the bases' checks, and
the bounds are the usual witness. W does not depend on the counts, so its one interval covers every bound.
"""

from functools import partial

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import to_matrix
from ketlearn.core.eigen import Eigen
from ketlearn.core.krylov import ritz_pairs
from ketlearn.state.estimators.intervals import Interval
from ketlearn.state.measurements import Measurement, PauliBases
from ketlearn.state.measurements.gradients import Rotations

_SHARES = np.geomspace(1e-9, 1, 200, endpoint=False)
_STRIDES = np.geomspace(1e-9, 1e3, 200)
_LARGE, _STEPS = 1024, 60  # the dimension from which W is only multiplied by, and how many times


class Witness:
    """W for some bases, of which each counts as its `shots` do.

    Attributes:
        scores: The weight of each outcome's projector in W.
    """

    def __init__(self, bases: Measurement, shots: Reals, ket: Complexes) -> None:
        turns = None
        if isinstance(bases, PauliBases) and len(ket) >= max(_LARGE, 16 * len(shots)):
            turns = Rotations(bases.bases, np.ones(bases.shape), None, None)
        chances = turns.table(ket[:, None], np.ones(1)) if turns else bases.probabilities(to_matrix(ket))
        self.scores = chances * (shots / shots.sum() / chances.max(axis=1))[:, None]
        if turns:
            # Two random columns find the top two eigenvalues, even if they are equal. None is below zero.
            others = np.random.default_rng(0).normal(size=(len(ket), 4)).view(complex)
            values, vectors = ritz_pairs(partial(turns.times, self.scores), np.c_[ket, others], _STEPS)
            self._values, self._weights = np.append(0, values), np.append(0, abs(ket.conj() @ vectors) ** 2)
        else:
            eigen = Eigen(bases.combine(self.scores))
            self._values, self._weights = eigen.values, np.abs(ket.conj() @ eigen.vectors()) ** 2

    def fidelity_range(self, score: Interval) -> Interval:
        """Return the range of the fidelity over all states whose tr(W rho) lies within `score`.

        Let a = <ket|(W - x)⁻¹|ket>. Then a (W - x) lies above the ket's projector for x outside the spectrum
        of W, and below it for x between the top two eigenvalues, if a is positive. The best of many x is
        taken.
        """
        values = self._values
        least, most = np.clip(score, values[0], values[-1])

        def slopes(shifts: Reals) -> Reals:
            return np.asarray(1 / (values - shifts[:, None]) @ self._weights)

        below, above = values[0] - _STRIDES, values[-1] + _STRIDES
        high = min((slopes(below) * (most - below)).min(), (slopes(above) * (least - above)).min(), 1)
        if (gap := values[-1] - values[-2]) < 1e-5:
            return 0.0, float(high)
        between = values[-2] + gap * _SHARES
        return float((slopes(between).clip(0) * (least - between).clip(0)).max()), float(high)
