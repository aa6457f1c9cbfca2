"""Products and pivots give what an eigensolve does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn.core.krylov import ritz_pairs, steps_for, thin_root, top_eigenvalue


def with_spectrum(values, rng):
    vectors = np.linalg.qr(rng.normal(size=(len(values), len(values), 2)) @ [1, 1j])[0]
    return vectors * values @ vectors.conj().T


@pytest.mark.parametrize("error", [0.1, 1e-3])
@pytest.mark.parametrize("power", [0, 0.1, 1, 10])
def test_the_top_eigenvalue_is_found_from_below_to_the_error_asked(error, power, rng):
    matrix = with_spectrum(np.append(rng.random(299) ** power * (1 - 2 * error), 1), rng)
    assert 1 - error <= top_eigenvalue(matrix.dot, 300, steps_for(300, error)) <= 1 + 1e-12


def test_ritz_pairs_find_a_top_eigenvalue_that_is_double(rng):
    matrix = with_spectrum(np.append(rng.choice([0, 0.3, 0.5], 98), [1, 1]), rng)
    values, vectors = ritz_pairs(matrix.dot, rng.normal(size=(100, 2, 2)) @ [1, 1j], 30)
    assert_allclose(values[-3:], [0.5, 1, 1])
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-8)


def test_a_root_is_given_only_if_it_is_thin(rng):
    columns = rng.normal(size=(512, 70, 2)) @ [1, 1j] * np.geomspace(1, 1e-4, 70)
    assert thin_root(columns @ columns.conj().T) is None
    root = thin_root(matrix := columns[:, :40] @ columns[:, :40].conj().T)
    assert root.shape == (512, 40)
    assert_allclose(root @ root.conj().T, matrix, atol=1e-10)
