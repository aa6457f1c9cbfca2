import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ketlearn.state.online import rules
from ketlearn.state.online.hermitian import is_positive
from ketlearn.state.online.pairs import conj, dot_add, dot_start, dot_value, load, reciprocal, store, twice
from ketlearn.state.online.tridiagonal import POLES, RESIDUES
from tests.oracles import online as oracle

SPECTRA = {
    "spread": lambda rng, d: rng.normal(size=d),
    "repeated": lambda rng, d: rng.integers(-1, 2, size=d) * 1.0,
    "clustered": lambda rng, d: rng.integers(-1, 2, size=d) + 1e-12 * rng.normal(size=d),
    "graded": lambda rng, d: rng.choice([-1, 1], d) * 1e-9 ** np.arange(d),
    "rank one": lambda rng, d: np.eye(d)[0] * rng.choice([-1, 1]),
    "zero": lambda rng, d: np.zeros(d),
}


@st.composite
def hermitians(draw):
    """Matrices that trouble an eigensolver: repeated or graded eigenvalues, and blocks that do not couple."""
    d, rng = 2 ** draw(st.integers(1, 6)), np.random.default_rng(draw(st.integers(0, 1000)))
    values = SPECTRA[draw(st.sampled_from(list(SPECTRA)))](rng, d) * 10.0 ** draw(st.integers(-3, 3))
    size = draw(st.sampled_from([1, 2, d // 2, d, d]))
    block = np.linalg.qr(rng.normal(size=(size, size, 2)) @ [1, draw(st.sampled_from([0j, 1j]))]).Q
    vectors = np.kron(np.eye(d // size), block)[rng.permutation(d) if draw(st.booleans()) else slice(None)]
    return vectors * values @ vectors.conj().T


def solve(rule, matrix):
    rho = matrix.copy()
    rule(matrix.copy(), rho, rules.new_workspace(len(matrix)))
    return rho


@given(hermitians())
@settings(max_examples=200)
def test_projection_matches_oracle(matrix):
    matrix += np.eye(len(matrix)) * (1 - matrix.trace()) / len(matrix)
    assert_allclose(solve(rules.nearest_state, matrix), oracle.nearest_state(matrix), atol=1e-10)


@given(hermitians())
@settings(max_examples=200)
def test_exponential_matches_oracle(matrix):
    assert_allclose(solve(rules.gibbs_state, matrix), oracle.gibbs_state(matrix), atol=1e-10)


@given(hermitians())
@settings(max_examples=200)
def test_top_state_is_pure_and_reaches_the_top_eigenvalue(matrix):
    rho, values = solve(rules.top_state, matrix), np.linalg.eigvalsh(matrix)
    assert_allclose(rho @ rho, rho, atol=1e-12)
    assert np.vdot(rho, matrix).real == pytest.approx(values[-1], abs=1e-9 * np.abs(values).max())


@given(hermitians(), st.sampled_from([-1e-8, 1e-8]))
@settings(max_examples=200)
def test_positivity_turns_at_the_lowest_eigenvalue(matrix, margin):
    matrix /= np.abs(matrix).max() or 1
    matrix += np.eye(len(matrix)) * (margin - np.linalg.eigvalsh(matrix)[0])
    assert is_positive(matrix) == (margin > 0)


def test_poles_and_residues_give_the_exponential():
    x = -np.append(0, np.logspace(-3, 10, 2000))
    assert_allclose((RESIDUES / (POLES - x[:, None])).sum(1).real, np.exp(x), rtol=0, atol=1e-13)


def use_every_pair_operation(matrix):
    a, b = load(matrix, 0, 0), load(matrix, 1, 2)
    store(matrix, 2, 2, reciprocal(a * b + conj(a) * (2 + 3j) - b * 0.5 + twice(7.0)))
    return dot_value(dot_add(dot_add(dot_start(), a, b), b, load(matrix, 2, 2)))


def test_compiled_pairs_mean_what_their_python_bodies_say(rng):
    plain = rng.normal(size=(3, 4, 2)) @ [1, 1j]
    compiled = plain.copy()
    assert numba.njit(use_every_pair_operation)(compiled) == pytest.approx(use_every_pair_operation(plain))
    assert_allclose(compiled, plain)
