"""Bounds on the fidelity to a ket, from one observable that incomplete Pauli bases do measure.

Each outcome scores its chance under the ket, over that of the likeliest outcome of its basis. The mean score
is the expectation of a matrix W. For a stabiliser state it is the chance of passing the bases' checks, and
the bounds are the usual witness. W does not depend on the counts, so its one interval covers every bound.
"""

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import to_matrix
from ketlearn.core.eigen import Eigen
from ketlearn.state.estimators.intervals import Interval
from ketlearn.state.measurements import Measurement

_SHARES = np.geomspace(1e-9, 1, 200, endpoint=False)
_STRIDES = np.geomspace(1e-9, 1e3, 200)


def score_matrix(bases: Measurement, shots: Reals, ket: Complexes) -> Complexes:
    """Return W, in which each basis counts as its `shots` do."""
    chances = bases.probabilities(to_matrix(ket))
    return np.asarray(bases.combine(chances * (shots / shots.sum() / chances.max(axis=1))[:, None]))


def fidelity_range(scores: Complexes, ket: Complexes, score: Interval) -> Interval:
    """Return the range of the fidelity over all states whose tr(W rho) lies within `score`.

    Let a = <ket|(W - x)⁻¹|ket>. Then a (W - x) lies above the ket's projector for x outside the spectrum of
    W, and below it for x between the top two eigenvalues, if a is positive. The best of many x is taken.
    """
    eigen = Eigen(scores)
    values, weights = eigen.values, np.abs(ket.conj() @ eigen.vectors()) ** 2
    least, most = np.clip(score, values[0], values[-1])

    def slopes(shifts: Reals) -> Reals:
        return np.asarray(1 / (values - shifts[:, None]) @ weights)

    below, above = values[0] - _STRIDES, values[-1] + _STRIDES
    high = min((slopes(below) * (most - below)).min(), (slopes(above) * (least - above)).min(), 1)
    if (gap := values[-1] - values[-2]) < 1e-5:
        return 0.0, float(high)
    between = values[-2] + gap * _SHARES
    return float((slopes(between).clip(0) * (least - between).clip(0)).max()), float(high)
