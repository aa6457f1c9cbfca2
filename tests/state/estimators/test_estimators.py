"""What every method must do, and what is particular to maximum likelihood and linear inversion."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ketlearn import InputError, state
from ketlearn.state import Counts
from tests.oracles import dense, kinds, likelihood

METHODS = ["auto", "mle", "linear"]


def flat_effects(counts):
    effects = dense.effects(counts.bases) * counts.observed.sum(axis=1)[:, None, None, None]
    return effects.reshape(-1, *effects.shape[2:])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["0+i", "-i1+"])
def test_an_asymmetric_complex_state_comes_back(method, name):
    ket = state.named_state(name)
    bases = dense.words("XYZ", len(ket).bit_length() - 1)[::-1]
    table = np.round(8000 * dense.probabilities(kinds.projector(ket), bases))
    assert_allclose(state.fit(Counts.from_table(bases, table), method).rho, kinds.projector(ket), atol=1e-5)


@given(
    st.integers(1, 3), st.integers(0, 10**6), st.sampled_from([0.1, 3, 1e3, 1e9]), st.sampled_from(METHODS)
)
def test_any_table_gives_a_state(qubits, seed, scale, method):
    rng = np.random.default_rng(seed)
    bases = rng.choice(dense.words("XYZ", qubits), rng.integers(1, 2 * 3**qubits))
    table = rng.poisson(scale * rng.random((len(bases), 2**qubits)) ** 6)
    table[0, 0] += 1
    fit = state.fit(Counts.from_table(bases, table), method)
    assert np.array_equal(fit.rho, fit.rho.conj().T)
    assert np.trace(fit.rho) == pytest.approx(1)
    assert np.linalg.eigvalsh(fit.rho)[0] > -1e-12
    assert fit.gap is None if method == "linear" else fit.gap <= 1
    figure = fit.expect("Z" * qubits)
    assert -1 <= figure.low <= figure.value <= figure.high <= 1


@pytest.mark.parametrize("kind", kinds.KINDS)
@pytest.mark.parametrize(("qubits", "shots"), [(2, 10), (4, 1000), (3, 10**7)])
def test_the_gap_bounds_an_independent_certificate(kind, qubits, shots, rng):
    counts = state.simulate(kinds.KINDS[kind](qubits, rng), shots, seed=rng)
    fit = state.fit(counts, "mle")
    assert likelihood.gap(fit.rho, flat_effects(counts), counts.observed.ravel()) - 1e-5 <= fit.gap <= 1


def test_unequal_shots_weigh_as_in_the_slow_twin(rng):
    bases = dense.words("XYZ", 2)
    table = rng.multinomial(rng.integers(20, 5000, 9), dense.probabilities(kinds.of_rank(2, 2, rng), bases))
    counts = Counts.from_table(bases, table)
    expected = likelihood.maximum(flat_effects(counts), table.ravel())
    assert_allclose(state.fit(counts, "mle", gap=1e-6).rho, expected, atol=1e-5)


@pytest.mark.parametrize("rank", [1, 2])
def test_general_effects_with_exposures_and_accidentals_match_the_slow_twin(rank, rng):
    roots = rng.normal(size=(40, 4, rank, 2)) @ [1, 1j]
    effects, exposure, accidentals = roots @ roots.conj().mT, 1 + rng.random(40), 300 * rng.random(40)
    signal = 500 * exposure * likelihood.chances(kinds.of_rank(2, 3, rng), effects)
    observed = rng.poisson(signal + accidentals)
    given = roots[..., 0] if rank == 1 else effects
    counts = Counts.from_effects(given, observed, exposure=exposure, accidentals=accidentals)
    expected = likelihood.maximum(effects * exposure[:, None, None], observed, accidentals)
    assert_allclose(state.fit(counts, "mle", gap=1e-6).rho, expected, atol=1e-4)


def test_a_gap_below_rounding_stalls_and_is_reported(rng):
    fit = state.fit(state.simulate(kinds.of_rank(3, 2, rng), 10**12, seed=rng), "mle", gap=1e-12)
    assert 1e-12 < fit.gap < 100


def test_a_few_bases_of_many_qubits_cost_little():
    fit = state.fit(state.simulate("ghz", qubits=8, bases=["Z" * 8, "X" * 8], seed=0), "mle")
    assert fit.gap <= 1
    assert state.fidelity(fit.rho, state.named_state("ghz", 8)) > 0.9


def test_linear_inversion_pools_each_string_by_shots():
    counts = {"ZZ": {"00": 60, "10": 40}, "ZX": {"00": 100, "01": 50, "10": 100, "11": 50}}
    rho = state.fit({**counts, "XX": {"00": 1, "01": 1, "10": 1, "11": 1}}, "linear").rho
    averages = {"II": 1, "ZI": 20 / 400, "IZ": 1, "ZZ": 0.2, "IX": 100 / 304}
    assert_allclose(
        rho, state.project(sum(v * dense.pauli_matrix(k) for k, v in averages.items()) / 4), atol=1e-12
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("qubits", [2, 5])
def test_exact_counts_of_general_kets_give_the_state(method, qubits, rng):
    rho, kets = (
        kinds.whitened(kinds.of_rank(qubits, 2, rng), 0.3),
        rng.normal(size=(3 * 4**qubits, 2**qubits, 2)) @ [1, 1j],
    )
    observed = np.round(1e8 * np.vecdot(kets, kets @ rho.T).real)
    assert state.trace_distance(state.fit(Counts.from_effects(kets, observed), method).rho, rho) < 1e-5


@pytest.mark.parametrize("kind", ["pure", "Ginibre"])
def test_probabilities_give_a_state_and_error_bars_only_with_shots(kind, rng):
    rho, bases = kinds.KINDS[kind](2, rng), dense.words("XYZ", 2)
    fit = state.fit(Counts.from_table(bases, dense.probabilities(rho, bases)))
    assert state.trace_distance(fit.rho, rho) < 1e-4
    assert np.isnan(fit.purity.low)
    assert fit.p_value is None
    figure = state.fit(Counts.from_table(bases, dense.probabilities(rho, bases), shots=10_000)).expect("XY")
    assert 0.01 < figure.high - figure.low < 0.04


@pytest.mark.parametrize(
    "options",
    [
        {"method": "best"},
        {"gap": 0},
        {"device": "tpu"},
        {"seed": -1},
        {"readout": np.eye(3)},
        {"efficiency": [1, 0]},
        {"counts": [1]},
    ],
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(InputError):
        state.fit(**{"counts": {"Z": {"0": 5}}} | options)


@pytest.mark.parametrize("scale", [2.5, 100])
def test_rates_and_percentages_are_not_taken_for_a_few_shots(scale):
    rho, bases, settings = kinds.whitened(kinds.ghz(2), 0.13), dense.words("XYZ", 2), dense.words("HVDR", 2)
    chances = np.array([state.fidelity(rho, state.named_state(setting)) for setting in settings])
    table = dense.probabilities(rho, bases)
    rows = "".join(
        f"{setting},{round(1e4 * chance)}\n" for setting, chance in zip(settings, chances, strict=True)
    )
    for counts in (
        Counts.from_table(bases, scale * table),
        Counts.from_projectors(settings, scale * chances),
        state.read_counts(io.StringIO("setting,probability\n" + rows)),
    ):
        assert not counts.has_shots
        assert state.trace_distance(state.fit(counts).rho, rho) < 1e-3


def test_each_basis_may_have_its_own_shots():
    counts = Counts.from_table(["Z", "X", "Z"], [[0.25, 0.75], [0.5, 0.5], [1, 0]], shots=[10, 7, 3])
    assert counts.has_shots
    assert counts.observed.tolist() == [[3.5, 3.5], [5.5, 7.5]]
    with pytest.raises(InputError, match="shots"):
        Counts.from_dict({"Z": {"0": 0.5, "1": 0.5}}, shots=[10])


def test_effects_of_zero_are_refused():
    with pytest.raises(InputError, match="all zero"):
        Counts.from_effects(np.zeros((3, 2, 2)), [1, 2, 3])


def test_huge_counts_of_just_enough_kets_do_not_stall():
    rng = np.random.default_rng(1)
    kets, rho = rng.normal(size=(256, 16, 2)) @ [1, 1j], kinds.KINDS["Ginibre"](4, rng)
    observed = rng.poisson(1e8 * np.vecdot(kets, kets @ rho.T).real)
    assert state.fit(Counts.from_effects(kets, observed), "mle").gap <= 0.25
