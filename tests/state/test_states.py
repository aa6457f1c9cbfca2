import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError, state
from tests.oracles import dense


@pytest.mark.parametrize(
    ("name", "ket"),
    [
        ("Bell", [1, 0, 0, 1]),
        ("phi-", [1, 0, 0, -1]),
        ("psi_plus", [0, 1, 1, 0]),
        ("singlet", [0, 1, -1, 0]),
        ("w", [0, 1, 1, 0, 1, 0, 0, 0]),
        ("GHZ", [1, 0, 0, 0, 0, 0, 0, 1]),
        ("|0,+i>", [1, 1j, 0, 0]),
        ("LV", [0, 1, 0, -1j]),
    ],
)
def test_named_states(name, ket):
    assert_allclose(state.named_state(name, len(ket).bit_length() - 1), ket / np.linalg.norm(ket))


@pytest.mark.parametrize(("name", "qubits"), [("bel", 2), ("bell", 3), ("ghz", None), ("ghz", 30), ("", 1)])
def test_unknown_and_misfitting_names_are_refused(name, qubits):
    with pytest.raises(InputError):
        state.named_state(name, qubits)


def test_simulated_counts_follow_the_born_rule():
    rho, flips = state.random_state(2, seed=1), np.array([[[0.9, 0.2], [0.1, 0.8]], np.eye(2)])
    counts = state.simulate(rho, 10**8, noise=0.2, bases=["ZY", "XZ"], readout=flips, seed=0)
    expected = dense.probabilities(0.8 * rho + 0.05 * np.eye(4), counts.bases) @ np.kron(*flips).T
    assert_allclose(counts.observed / 10**8, expected, atol=3e-4)


@pytest.mark.parametrize("options", [{"shots": 0}, {"noise": 2}, {"bases": ["X"]}, {"qubits": 12}])
def test_bad_simulations_are_refused(options):
    with pytest.raises(InputError):
        state.simulate("ghz", **{"qubits": 2} | options)
