import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from ketlearn import InputError, state
from ketlearn.state import Counts
from ketlearn.state.estimators.tangents import concurrence_witness, fidelity_tangent
from ketlearn.state.estimators.witness import Witness
from ketlearn.state.measurements import PauliBases
from tests.oracles import dense, kinds
from tests.oracles.likelihood import ideal_widths
from tests.oracles.rates import at_least, at_most, covers


@pytest.mark.parametrize(
    ("kind", "qubits", "shots", "runs"),
    [
        ("Ginibre", 1, 100, 400),
        ("10% white noise", 2, 200, 300),
        ("noisy GHZ", 3, 100, 200),
        ("1% white noise", 4, 100, 150),
    ],
)
def test_intervals_cover_the_truth_and_are_not_wide(kind, qubits, shots, runs, rng):
    rho = kinds.KINDS[kind](qubits, rng)
    ket, label = np.linalg.eigh(rho)[1][:, -1], "X" * qubits
    string = dense.pauli_matrix(label)
    figures = [
        (lambda fit: fit.fidelity(ket), state.fidelity(rho, ket), kinds.projector(ket)),
        (lambda fit: fit.expect(label), np.trace(string @ rho).real, string),
        (lambda fit: fit.purity, state.purity(rho), 2 * rho),
        *[
            (lambda fit: fit.concurrence, state.concurrence(rho), concurrence_witness(rho))
            for _ in range(qubits == 2)
        ],
    ]
    fits = [state.fit(state.simulate(rho, shots, seed=rng)) for _ in range(runs)]
    for figure, truth, gradient in figures:
        estimates = [figure(fit) for fit in fits]
        covered = [covers(e, truth) for e in estimates]
        assert at_least(covered, 0.94)
        if all(0 < abs(e.low) < 1 and e.high < 1 for e in estimates):  # at a limit, an interval covers more
            assert at_most(covered, 0.97)
        assert np.mean([e.high - e.low for e in estimates]) < 1.5 * ideal_widths(rho, shots, [gradient])[0]


@pytest.mark.parametrize("errors", [0, 3, 40, 500])
def test_one_basis_gives_about_the_exact_binomial_interval(errors):
    exact = stats.binomtest(errors, 1000).proportion_ci()
    figure = state.fit({"Z": {"0": 1000 - errors, "1": errors}}).expect(np.diag([0, 1]))
    assert_allclose([figure.low, figure.high], exact, atol=0.08 * (exact.high - exact.low))


def test_the_interval_of_maximum_likelihood_undoes_its_bias(rng):
    rho = kinds.KINDS["10% white noise"](5, rng)
    ket = np.linalg.eigh(rho)[1][:, -1]
    figures = [state.fit(state.simulate(rho, 100, seed=rng), "mle").fidelity(ket) for _ in range(10)]
    assert at_least((covers(figure, state.fidelity(rho, ket)) for figure in figures), 0.95)


def test_fidelity_to_a_mixed_state_is_covered(rng):
    rho, other = kinds.of_rank(2, 3, rng), kinds.of_rank(2, 4, rng)
    fits = [state.fit(state.simulate(rho, seed=rng)) for _ in range(20)]
    assert at_least((covers(fit.fidelity(other), state.fidelity(rho, other)) for fit in fits), 0.95)
    assert at_least((covers(fit.fidelity(rho), 1) for fit in fits), 0.95)
    assert fits[0].fidelity(rho).low > 0.93


@pytest.mark.parametrize("rho", [kinds.whitened(kinds.ghz(2), 0.2), np.diag([0.7, 0.1, 0.15, 0.05]) + 0j])
def test_tangents_touch_their_figures_and_stay_on_one_side(rho, rng):
    target = kinds.of_rank(2, 2, rng)
    witness, tangent = concurrence_witness(rho), fidelity_tangent(rho, target)
    assert max(np.trace(witness @ rho).real, 0) == pytest.approx(state.concurrence(rho))
    assert np.trace(tangent @ rho).real == pytest.approx(state.fidelity(rho, target))
    for other in (kinds.of_rank(2, 1, rng) for _ in range(200)):
        assert np.trace(witness @ other).real <= state.concurrence(other) + 1e-9
        assert np.trace(tangent @ other).real >= state.fidelity(other, target) - 1e-9


@pytest.mark.parametrize("method", ["auto", "mle", "linear"])
def test_z_bases_alone_never_give_a_confident_state(method):
    fit = state.fit({"ZZ": {"00": 500, "11": 500}}, method)
    assert set(fit.unmeasured) == set(dense.words("IXYZ", 2)) - {"II", "IZ", "ZI", "ZZ"}
    assert_allclose(fit.rho, np.diag([0.5, 0, 0, 0.5]), atol=1e-4)
    assert fit.expect("ZZ").low > 0.99
    for figure, ends in [
        (fit.fidelity("bell"), (0, 1)),
        (fit.expect("XX"), (-1, 1)),
        (fit.concurrence, (0, 1)),
    ]:
        assert_allclose((figure.low, figure.high), ends, atol=0.01)
    assert fit.purity.low < 0.5 < 0.99 < fit.purity.high


def test_positivity_bounds_what_was_not_measured():
    fit = state.fit(state.simulate("bell", 10_000, noise=0.04, bases=["XX", "ZZ"], seed=0))
    figure = fit.fidelity("bell")  # from (XX + ZZ) / 2 to (1 + XX) / 2
    assert 0.945 < figure.low < 0.96 < 0.98 < figure.high < 0.99


def test_projectors_that_leave_the_intensity_open_say_nothing_of_the_rest():
    fit = state.fit(Counts.from_projectors(["HH", "VV"], [500, 500]))
    assert "ZZ" in fit.unmeasured
    assert (fit.expect("ZZ").low, fit.expect("ZZ").high) == (-1, 1)
    fit = state.fit(Counts.from_projectors(list("HVD"), [500, 500, 900]))
    assert fit.unmeasured == ["Y"]
    assert 0.6 < fit.expect("X").low < 0.8 < fit.expect("X").high < 1
    assert fit.expect("Y").low < -0.6 < 0.6 < fit.expect("Y").high


def test_bounds_hold_when_a_few_kets_see_little_of_the_state(rng):
    rho, kets = kinds.KINDS["damped W"](3, rng), rng.normal(size=(8, 8, 2)) @ [1, 1j]
    fit = state.fit(Counts.from_effects(kets, rng.poisson(1e4 * np.vecdot(kets, kets @ rho.T).real)))
    assert covers(fit.fidelity("w"), 0.95)


@pytest.mark.parametrize("observable", ["Z", "ZQ", np.eye(2), np.triu(np.ones((4, 4)))])
def test_bad_observables_are_refused(observable):
    with pytest.raises(InputError):
        state.fit({"ZZ": {"00": 5}}).expect(observable)


def test_two_bases_of_a_ghz_state_give_the_usual_witness():
    counts = state.simulate("ghz", qubits=6, noise=0.05, bases=["X" * 6, "Z" * 6], seed=0)
    even = counts.observed[0, np.bitwise_count(np.arange(64)) % 2 == 0].sum()
    usual = (even + counts.observed[1, [0, -1]].sum()) / 1000 - 1
    assert usual - 0.03 < state.fit(counts).fidelity("ghz").low < usual - 0.01


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_a_score_bounds_the_fidelity_of_every_state(seed, size):
    rng = np.random.default_rng(seed)
    ket = state.named_state("w", 3) + rng.choice([0, 0.1, 9]) * (rng.normal(size=(8, 2)) @ [1, 1j])
    ket /= np.linalg.norm(ket)
    bases = PauliBases(rng.choice(27, size, replace=False), 3)
    witness = Witness(bases, rng.random(size), ket)
    scores = bases.combine(witness.scores)
    # The extremes of a mixture of the two figures are where the bounds are tight.
    for slope in rng.normal(size=10) * 3:
        for other in np.linalg.eigh(kinds.projector(ket) + slope * scores)[1].T[[0, -1]]:
            score = np.vdot(other, scores @ other).real
            low, high = witness.fidelity_range((score, score))
            assert low - 1e-5 <= abs(np.vdot(ket, other)) ** 2 <= high + 1e-5


@pytest.mark.parametrize("readout", [None, [[0.95, 0.1], [0.05, 0.9]]])
def test_bounds_cover_a_state_that_sits_on_them(readout, rng):
    flipped = np.array([0, 1, 1, 0]) / 2**0.5  # which fails the check of ZZ, and passes that of XX
    rho = 0.9 * kinds.ghz(2) + 0.1 * kinds.projector(flipped)
    fits = [
        state.fit(state.simulate(rho, 500, bases=["XX", "ZZ"], readout=readout, seed=rng), readout=readout)
        for _ in range(30)
    ]
    assert at_least((covers(fit.fidelity("bell"), 0.9) and covers(fit.purity, 0.82) for fit in fits), 0.95)
