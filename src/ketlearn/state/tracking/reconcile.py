"""Make a guess at the state agree with the counts wherever they are sharp.

Cleaning a spectrum treats all directions alike. With missing bases or unequal shots they are not, and it
moves those that are well measured as far as the rest. So the guess g is compared with the mean m along each
Pauli string P, whose variance is v_P. If a miss is well beyond chance, the guess is given six times the least
variance that explains its worst one:

    s = 6 max_P [(g_P - m_P)² / (2 ln D) - v_P]

2 ln D is about the largest of D squared normal numbers. The result is the state that minimises
Σ (c_P - m_P)² / v_P + |c - g|² / s.
"""

import math

import numpy as np

from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import hermitian_part, onto_simplex
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.design import flattened, matrix_of
from ketlearn.state.tracking.lapack import eigh

_SLIGHT = 0.5  # a miss that needs less than this share of its own variance added would hardly move the guess
_DISTRUST = 6  # of a guess that has missed. With 1, the error in a first sweep is 2% larger
_STEPS = 200
_TOLERANCE = 0.5  # standard deviations, in the worst of all the coefficients
# A penalty that stiffens at this rate meets the sharpest counts in tens of steps. A faster one stops short.
_STIFFEN = 1.25
_RELAX = 1.7  # over-relaxation, within the 1.5 to 1.8 that Boyd et al. advise
_FINEST = 1e-12  # a variance below this is rounding


def reconciled(guess: Complexes, belief: Beliefs) -> Complexes:
    """Return the likeliest state under a belief, with the guess as one more measurement of each direction.

    The guess is returned as it is if chance explains all its misses.
    """
    mean, variances = belief.means[0], belief.variances()
    apart = flattened(guess) - mean
    misses = apart * apart / (2 * math.log(len(mean)))
    if np.maximum.reduce(misses - (1 + _SLIGHT) * variances) < _FINEST:
        return guess
    slack, variances = _DISTRUST * (misses - variances).max(), np.maximum(variances, _FINEST)
    return nearest_state(mean + apart * variances / (variances + slack), 1 / variances + 1 / slack)


def explains(rho: Complexes, belief: Beliefs) -> bool:
    """Return whether a state is about as near to the mean as noise would leave the true one."""
    apart = flattened(rho) - belief.means[0]
    return belief.distance(apart, _FINEST) < 2 * len(apart) + 6


def nearest_state(centre: Reals, precisions: Reals) -> Complexes:
    """Return the state whose coefficients c minimise Σ precisions (c - centre)².

    It alternates between the quadratic and the projection onto states, by ADMM in its scaled form (Boyd et
    al. 2011).
    """
    penalty, state, dual = 3 * precisions.min(), centre, np.zeros(len(centre))
    for _ in range(_STEPS):
        free = centre + (state - dual - centre) / (1 + precisions / penalty)
        dual += state + _RELAX * (free - state)
        values, vectors = eigh(matrix_of(dual))
        rho = (vectors * onto_simplex(values)).dot(vectors.conj().T)
        before, state = state, flattened(rho)
        if (precisions * ((state - free) ** 2 + (state - before) ** 2)).max() < _TOLERANCE**2:
            break
        dual, penalty = (dual - state) / _STIFFEN, penalty * _STIFFEN
    return np.asarray(hermitian_part(rho))
