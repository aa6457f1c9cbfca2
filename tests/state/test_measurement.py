import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn.state.labels import basis_kets, basis_labels
from ketlearn.state.measurement import Effects, Kets, PauliBases
from ketlearn.state.states import random_state
from tests.oracles import dense


@pytest.mark.parametrize(("qubits", "size"), [(1, 3), (2, 9), (3, 5), (4, 70)])
@pytest.mark.parametrize("kind", ["bases", "kets", "effects"])
def test_maps_match_dense_effects(kind, qubits, size, rng):
    bases = np.sort(rng.choice(3**qubits, size, replace=False))
    effects = dense.effects(basis_labels(bases, qubits)).reshape(-1, 2**qubits, 2**qubits)
    measurement = {
        "bases": PauliBases(bases, qubits),
        "kets": Kets(np.concatenate([basis_kets(basis, qubits) for basis in bases])),
        "effects": Effects(effects),
    }[kind]
    rho = random_state(qubits, seed=rng)
    probabilities = measurement.probabilities(rho)
    weights = rng.normal(size=probabilities.shape)
    assert_allclose(probabilities.ravel(), np.einsum("kij,ji->k", effects, rho).real, atol=1e-13)
    assert_allclose(measurement.combine(weights), np.tensordot(weights.ravel(), effects, 1), atol=1e-12)
