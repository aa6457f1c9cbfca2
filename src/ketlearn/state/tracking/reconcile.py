"""Make a guess at the state agree with the counts wherever they are sharp.

Cleaning a spectrum treats all directions alike. With missing bases or unequal shots they are not, and it
moves those that are well measured as far as the rest. So the guess g is compared with the mean m along each
Pauli string, and on 1 and 2 qubits along each principal axis of the covariance too. With v_i the variance
along direction i, the guess is given the least variance that explains its worst miss:

    s = max_i (g_i - m_i)² / (2 ln D) - v_i

2 ln D is about the largest of D squared normal numbers. If s is positive, the result is the state that
minimises Σ (c_i - m_i)² / v_i + |c - g|² / s.
"""

import math

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import hermitian_part, onto_simplex
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import flattened, matrix_of
from ketlearn.state.tracking.lapack import eigh

_AXES_SIZE = 16  # the most coefficients whose principal axes take no longer to find than the rest of a guess
_SLIGHT = 0.5  # a miss that needs less than this share of its own variance added would hardly move the guess
_STEPS = 200
_TOLERANCE = 0.3  # standard deviations
# A penalty that stiffens at this rate meets the sharpest counts in tens of steps. A faster one stops short.
_STIFFEN = 1.07
_RELAX = 1.7  # over-relaxation, within the 1.5 to 1.8 that Boyd et al. advise
_FINEST = 1e-12  # a variance below this is rounding


def reconciled(guess: Complexes, belief: Beliefs) -> Complexes:
    """Return the likeliest state under a belief, with the guess as one more measurement of each direction.

    The guess is returned as it is if chance explains all its misses.
    """
    mean, variances, axes = belief.means[0], belief.variances(), None
    apart, chance = flattened(guess) - mean, 2 * math.log(len(mean))
    misses = apart * apart / chance
    slack = (misses - variances).max()
    if len(mean) > _AXES_SIZE:
        if slack < _FINEST or (misses - (1 + _SLIGHT) * variances).max() < _FINEST:
            return guess
    elif belief.distance(apart, _FINEST) > chance:  # or else no one direction can be too far
        variances, axes = belief.axes()
        mean, apart = axes.dot(mean), axes.dot(apart)
        slack = max(slack, (apart * apart / chance - variances).max())
    if slack < 2 * _FINEST:
        return guess
    variances = np.maximum(variances, _FINEST)
    return nearest_state(mean + apart * variances / (variances + slack), 1 / variances + 1 / slack, axes)


def explains(rho: Complexes, belief: Beliefs) -> bool:
    """Return whether a state is about as near to the mean as noise would leave the true one."""
    apart = flattened(rho) - belief.means[0]
    return belief.distance(apart, _FINEST) < 2 * len(apart) + 6


def nearest_state(centre: Reals, precisions: Reals, axes: Reals | None) -> Complexes:
    """Return the state whose coefficients c minimise Σ precisions (axes @ c - centre)².

    It alternates between the quadratic and the projection onto states, by ADMM in its scaled form (Boyd et
    al. 2011). With no `axes`, they are the coefficients themselves.
    """
    penalty, state, dual = 3 * precisions.min(), centre, np.zeros(len(centre))
    for _ in range(_STEPS):
        free = centre + (state - dual - centre) / (1 + precisions / penalty)
        dual += state + _RELAX * (free - state)
        values, vectors = eigh(matrix_of(dual if axes is None else dual.dot(axes)))
        rho = (vectors * onto_simplex(values)).dot(vectors.conj().T)
        before, state = state, flattened(rho) if axes is None else axes.dot(flattened(rho))
        if (precisions * ((state - free) ** 2 + (state - before) ** 2)).max() < _TOLERANCE**2:
            break
        dual, penalty = (dual - state) / _STIFFEN, penalty * _STIFFEN
    return np.asarray(hermitian_part(rho))
