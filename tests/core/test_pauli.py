from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn.core import pauli
from ketlearn.state.labels import basis_masks, pauli_label, pauli_mask
from ketlearn.state.states import random_state
from tests.oracles import dense


@pytest.mark.parametrize("qubits", [1, 2, 3, 4])
def test_coefficients_are_traces_with_pauli_strings(qubits):
    rho = random_state(qubits, seed=qubits)
    coefficients = pauli.to_coefficients(rho)
    for label in dense.words("IXYZ", qubits):
        mask = pauli_mask(label, qubits)
        assert pauli_label(mask, qubits) == label
        assert coefficients.flat[mask] == pytest.approx(np.trace(dense.pauli_matrix(label) @ rho).real)
    assert_allclose(pauli.from_coefficients(coefficients) / 2**qubits, rho, atol=1e-14)


@pytest.mark.parametrize("qubits", [1, 2, 3, 4, 5])
def test_transform_is_a_tensor_product(qubits, rng):
    stages, columns = rng.normal(size=(qubits, 2, 2)), rng.normal(size=(2**qubits, 3))
    expected = reduce(np.kron, stages) @ columns
    pauli.transform(columns.reshape(-1), stages)
    assert_allclose(columns, expected, atol=1e-12)


@pytest.mark.parametrize("qubits", [1, 2, 4])
def test_the_fused_pass_sums_effects_over_their_probabilities(qubits, rng):
    bases = np.sort(rng.choice(3**qubits, 3**qubits // 2 + 1, replace=False))
    labels = np.array(dense.words("XYZ", qubits))[bases]
    rho, frequencies = random_state(qubits, seed=rng), rng.random((len(bases), 2**qubits))
    expected = np.tensordot(frequencies / dense.probabilities(rho, labels), dense.effects(labels))
    stages, masks = pauli.hadamards(qubits) / 2, basis_masks(bases, qubits)
    assert_allclose(pauli.ratio_sum(rho, pauli.to_blocks(frequencies), masks, stages, stages), expected)


def test_tally_adds_the_bases_that_measure_each_string():
    totals = pauli.tally(np.array([1.0, 10.0]), basis_masks(np.array([2, 8]), 2), 4)  # XZ and ZZ
    found = {pauli_label(int(mask), 2): totals.flat[mask] for mask in np.flatnonzero(totals)}
    assert found == {"II": 11, "IZ": 11, "XI": 1, "XZ": 1, "ZI": 10, "ZZ": 10}
