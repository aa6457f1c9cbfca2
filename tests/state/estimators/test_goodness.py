import numpy as np
import pytest

from ketlearn import state
from tests.oracles import kinds
from tests.oracles.rates import at_most


@pytest.mark.parametrize(("kind", "qubits", "shots"), [("pure", 2, 5), ("noisy GHZ", 3, 100)])
def test_p_values_are_uniform_even_at_low_counts(kind, qubits, shots, rng):
    rho = kinds.KINDS[kind](qubits, rng)
    values = np.array([state.fit(state.simulate(rho, shots, seed=rng)).p_value for _ in range(60)])
    assert at_most(values < 0.05, 0.05)
    assert abs(values.mean() - 0.5) < 0.1 + 4 * (12 * len(values)) ** -0.5


@pytest.mark.parametrize("method", ["auto", "mle", "linear"])
def test_counts_beyond_every_state_are_fitted_and_rejected(method):
    fit = state.fit({axis: {"0": 100} for axis in "XYZ"}, method)
    assert fit.rejected
    assert fit.expect("X").value == pytest.approx(3**-0.5, abs=1e-3)


@pytest.mark.parametrize("qubits", [2, 6])
def test_a_state_that_drifts_between_bases_is_rejected(qubits, rng):
    first, second = (state.simulate(kinds.of_rank(qubits, 1, rng), 300, seed=rng) for _ in range(2))
    assert state.fit(first).p_value > 1e-4
    table = np.where(np.arange(3**qubits)[:, None] % 2, first.observed, second.observed)
    assert state.fit(state.Counts.from_table(first.bases, table)).p_value < 1e-6


def test_counts_that_a_state_fits_exactly_raise_no_doubt():
    assert state.fit({axis: {"0": 60, "1": 40} for axis in "XYZ"}).p_value > 0.9


def test_the_seed_fixes_the_p_value_and_leaves_the_state_alone():
    counts = state.simulate("bell", noise=0.1, seed=0)
    first, again, other = (state.fit(counts, seed=seed) for seed in (1, 1, 2))
    assert first.p_value == again.p_value != other.p_value
    assert np.array_equal(first.rho, other.rho)


def test_one_flipped_basis_among_many_is_rejected():
    counts = state.simulate("w", 300, qubits=6, noise=0.1, seed=0)
    assert state.fit(counts).p_value > 1e-4
    table, row = counts.observed.copy(), counts.bases.index("ZXYYXX")
    table[row] = np.roll(table[row], 32)  # the left qubit's bit
    assert state.fit(state.Counts.from_table(counts.bases, table)).p_value < 1e-4
