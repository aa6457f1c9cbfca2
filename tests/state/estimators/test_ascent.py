"""The steps of the solver."""

import math

import numpy as np

from ketlearn import state
from ketlearn.state.estimators import lbfgs
from ketlearn.state.estimators.ascent import Ascent
from ketlearn.state.estimators.likelihood import Likelihood


def test_a_move_that_is_all_uphill_is_given_up_and_not_shortened_for_ever():
    likelihood = Likelihood(state.simulate("bell", noise=0.1, seed=0))
    ascent = Ascent(likelihood.ratio(), np.eye(4, dtype=complex) / 2)
    ascent.step()
    # Turn the move round, and make it steeper than was thought, as a wrongly interpolated gradient would.
    move = lbfgs.last_move(ascent._vectors, ascent._pairs)
    ascent.factor -= 1.01 * move
    move *= -0.01
    ascent._held[lbfgs._BEFORE] *= 1e-5
    residuals = [ascent.step() for _ in range(40)]
    assert 1 <= residuals.count(math.inf) <= 4
    assert ascent.certificate() < 1e-4
