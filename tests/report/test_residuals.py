import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from ketlearn import InputError, report, state
from ketlearn.report.residuals import _scores


def test_scores_of_projectors_are_roots_of_the_poisson_likelihood_ratio(james):
    found = report.Residuals(james)
    n, m = found.observed, found.expected
    ratio = stats.poisson.logpmf(n, n) - stats.poisson.logpmf(n, m)
    assert_allclose(found.scores, np.sign(n - m) * np.sqrt(2 * ratio), rtol=1e-6)


def test_scores_of_shots_are_roots_of_the_binomial_likelihood_ratio(sound):
    found = report.Residuals(sound)
    n, m = found.observed, found.expected
    ratio = stats.binom.logpmf(n, 2000, n / 2000) - stats.binom.logpmf(n, 2000, m / 2000)
    assert_allclose(found.scores, np.sign(n - m) * np.sqrt(2 * ratio), atol=1e-5)


@given(st.floats(-4, 4), st.floats(1, 6))
def test_scores_keep_a_normal_tail_at_any_mean(power, score):
    mean = 10**power
    counts = np.arange(2 * mean + 100) // 1
    beyond = np.abs(_scores(counts, np.full(len(counts), mean), shots=False)) > score
    assert stats.poisson.pmf(counts[beyond], mean).sum() <= 2 * np.exp(-(score**2) / 2)


def test_scores_at_the_extremes():
    observed, expected = np.array([0, 1, 50, 1e14 + 1e7]), np.array([0, 0, 0, 1e14])
    none, stray, many, huge = _scores(observed, expected, shots=False)
    assert none == 0
    assert 2 < stray < 3
    assert 20 < many < np.inf
    assert huge == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("qubits", [3, 7])
def test_a_basis_with_two_detectors_swapped_is_named(qubits):
    counts = state.simulate("ghz", 500, qubits=qubits, noise=0.05, seed=0)
    table, bad = counts.observed.copy(), "YYX".ljust(qubits, "X")
    row = counts.bases.index(bad)
    table[row] = table[row, np.arange(2**qubits) ^ 1]
    found = report.Residuals(state.fit(state.Counts.from_table(counts.bases, table), "linear"))
    assert next(iter(found.worst_bases())) == bad
    worst = found.worst(4)
    assert [abs(outcome.score) for outcome in worst] == sorted(np.abs(found.scores))[:-5:-1]
    if qubits > 3:  # on few qubits the fit gives way, and spreads the fault
        basis, bits = worst[0].name.split()
        assert (basis, table[row, int(bits, 2)]) == (bad, worst[0].observed)
        assert abs(worst[0].score) > found.limit


def test_sound_counts_stay_within_the_limit(sound):
    found = report.Residuals(sound)
    assert np.abs(found.scores).max() < found.limit


@pytest.mark.parametrize("circular", ["+i", "-i"])
def test_projectors_keep_the_names_in_their_file(james_file, circular):
    found = report.Residuals(state.fit(state.read_counts(james_file, circular=circular), "linear"))
    written = dict(line.split(",") for line in james_file.read_text().split()[1:])
    assert {outcome.name: f"{outcome.observed:.0f}" for outcome in found.worst(99)} == written


@pytest.mark.parametrize("matrices", [False, True])
def test_effects_are_numbered_and_named_if_they_are_polarisations(matrices, rng):
    names = [first + second for first in "HVDR" for second in "HVAL"]
    kets = np.array([state.named_state(name) for name in names])
    for vectors, tails in ((kets, [f" {name}" for name in names]), (rng.normal(size=(16, 4)), [""] * 16)):
        effects = np.einsum("ki,kj->kij", vectors, vectors.conj()) if matrices else vectors
        found = report.Residuals(state.fit(state.Counts.from_effects(effects, np.full(16, 50)), "linear"))
        assert [found.name(k) for k in range(16)] == [f"#{k}{tail}" for k, tail in enumerate(tails, 1)]


def test_probabilities_get_plain_differences():
    counts = state.Counts.from_dict({"X": {"0": 0.9, "1": 0.1}, "Z": {"0": 0.9, "1": 0.1}})
    found = report.Residuals(state.fit(counts, "mle"))
    assert found.limit is None
    assert_allclose(np.abs(found.scores), 0.9 - (1 + 0.5**0.5) / 2, atol=1e-3)


def test_a_state_without_counts_is_refused():
    with pytest.raises(InputError, match="need the counts"):
        report.plot_residuals(np.eye(2) / 2)
