"""Intervals on an apparatus that will not hold still, and what is said of it."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ketlearn import state
from ketlearn.state import Counts
from ketlearn.state.estimators import posterior
from tests.oracles import dense, kinds, restless
from tests.oracles.rates import at_least, at_most, covers

BELL = kinds.whitened(kinds.ghz(2), 0.04) + 0j
SKEW = kinds.whitened(kinds.projector([0.5, 0.1 + 0.3j, -0.4j, 0.7]), 0.05)
W = kinds.whitened(kinds.projector(state.named_state("w", 3)), 0.08)


def figures(fit, rho):
    ket, label = np.linalg.eigh(rho)[1][:, -1], "X" * (fit.qubits - 1) + "Y"
    return [fit.fidelity(ket), fit.purity, fit.expect(label)]


def truths(mean, rho):
    ket, label = np.linalg.eigh(rho)[1][:, -1], "X" * (restless.qubits_of(rho) - 1) + "Y"
    return [state.fidelity(mean, ket), state.purity(mean), np.vdot(dense.pauli_matrix(label), mean).real]


def widths(estimates):
    return np.array([e.high - e.low for e in estimates])


@pytest.mark.parametrize(
    ("apparatus", "rho", "counts", "strength", "runs"),
    [
        (restless.jitter, BELL, 5000, 0.12, 100),
        (restless.fading, BELL, 2000, 0.02, 80),
        (restless.flicker, BELL, 60_000, 0.04, 80),
        (restless.flicker, SKEW, 60_000, 0.02, 80),
        (restless.wander, SKEW, 60_000, 0.03, 80),
        (restless.plates, BELL, 60_000, 1, 80),
        (restless.marked_plates, SKEW, 60_000, 1, 60),
        (restless.tilts, SKEW, 10_000, 0.04, 80),
        (restless.plates, W, 20_000, 1, 30),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_intervals_hold_on_a_restless_apparatus(apparatus, rho, counts, strength, runs, rng):
    found, alone = [], []
    for _ in range(runs):
        table, mean = apparatus(rho, counts, strength, rng)
        found.append(figures(fit := state.fit(table), rho))
        alone.append(figures(fit.shot_noise_only(), rho))
    for estimates, truth in zip(zip(*found, strict=True), truths(mean, rho), strict=True):
        assert at_least((covers(e, truth) for e in estimates), 0.9)
        ideal = 3.92 * np.sqrt(np.mean([(e.value - truth) ** 2 for e in estimates]))
        assert widths(estimates).mean() < 2 * ideal * (1 + 2 / runs**0.5)
    # The apparatus is restless enough to matter.
    covered = [[covers(e, truth) for e, truth in zip(run, truths(mean, rho), strict=True)] for run in alone]
    assert np.mean(covered, axis=0).min() < 0.8


def test_a_flicker_of_many_projectors_is_measured(rng):
    rho = kinds.KINDS["10% white noise"](4, rng)
    fit = state.fit(restless.flicker(rho, 100_000, 0.04, rng)[0])
    assert [cause.name for cause in fit.causes] == ["flicker"]
    assert fit.causes[0].size == pytest.approx(0.04, rel=0.15)
    for found, truth in zip(figures(fit, rho), truths(rho, rho), strict=True):
        assert abs(found.value - truth) < found.high - found.low < 0.03


@pytest.mark.parametrize(
    "apparatus",
    [restless.flicker, partial(restless.jitter, sweeps=1), restless.jitter],
    ids=["projectors", "shots", "sweeps"],
)
def test_clean_counts_are_hardly_widened(apparatus, rng):
    fits = [state.fit(apparatus(SKEW, 1000, 0, rng)[0]) for _ in range(150)]
    whole, alone = (
        np.mean([widths(figures(part(fit), SKEW)) for fit in fits], axis=0)
        for part in (lambda fit: fit, state.Fit.shot_noise_only)
    )
    assert (whole < 1.1 * alone).all()


@pytest.mark.parametrize(
    ("kind", "qubits", "shots", "sweeps"),
    [("pure", 2, 3, 10), ("noisy GHZ", 2, 500, 3), ("damped W", 4, 10, 4)],
)
def test_sweeps_of_one_state_agree_however_few_the_counts(kind, qubits, shots, sweeps, rng):
    rho = kinds.KINDS[kind](qubits, rng) + 0j
    fits = (state.fit(restless.jitter(rho, shots, 0, rng, sweeps)[0]) for _ in range(300 // qubits))
    assert at_most((fit._inference.noise.repeats_p_value < 0.05 for fit in fits), 0.05)


def test_a_rate_that_changes_between_sweeps_moves_no_state(rng):
    settings = dense.words("HVDARL", 2) * 4
    counts = restless.coincidences(
        SKEW, 20_000, rng, settings, lambda size: np.repeat([1, 0.7, 1.2, 0.5], 36)
    )[0]
    fit = state.fit(counts)
    assert fit.excess.repeats == 4
    assert fit.p_value > 1e-4


def test_nor_do_its_sweeps_disagree_when_the_last_is_cut_short(rng):
    settings = (dense.words("HVDARL", 2) * 3)[:-20]
    counts = restless.coincidences(
        SKEW, 10**6, rng, settings, lambda size: np.repeat([1, 0.7, 1.2], 36)[:size]
    )[0]
    assert state.fit(counts)._inference.noise.repeats_p_value > 1e-4


def test_a_falling_rate_is_allowed_for_where_no_setting_could_show_it(rng):
    found = []
    for _ in range(20):
        counts, _ = restless.coincidences(
            SKEW, 60_000, rng, restless.SIXTEEN * 5, lambda size: np.linspace(1, 0.8, size)
        )
        found.append(state.fit(counts).expect("XY"))
    assert at_least((covers(e, truths(SKEW, SKEW)[2]) for e in found), 0.9)


def test_a_jitter_that_no_basis_sees_to_first_order_leaves_a_usable_interval(rng):
    found = []
    for _ in range(40):
        tables = [
            restless.shots_of(restless.phased(BELL, a), 5000, rng)[[0, 4, 8]] for a in rng.normal(0, 0.2, 6)
        ]
        found.append(
            state.fit(Counts.from_table(["XX", "YY", "ZZ"] * 6, np.concatenate(tables))).fidelity("bell")
        )
    assert at_least(
        (covers(e, state.fidelity(restless.dephased(BELL, 0.2), kinds.ghz(2))) for e in found), 0.9
    )
    assert widths(found).mean() < 0.07


@pytest.mark.parametrize("accidentals", [3e4, 1e9])
def test_accidentals_that_swamp_the_counts_say_nothing_of_the_state(accidentals):
    fit = state.fit(Counts.from_projectors(dense.words("HVDARL", 2), [100] * 36, accidentals=accidentals))
    assert fit.rejected
    assert covers(fit.purity, 0.25)
    assert covers(fit.purity, 1)


def test_sweeps_of_any_effects_are_compared(rng):
    kets = rng.normal(size=(30, 4, 2)) @ [1, 1j]
    means = [1000 * np.vecdot(kets, kets @ restless.phased(SKEW, 0.1 * k).T).real for k in range(6)]
    fit = state.fit(Counts.from_effects(np.tile(kets, (6, 1)), rng.poisson(means).ravel()))
    assert fit.excess.repeats == 6
    assert (fit.causes[0].name, fit.causes[0].places, fit.causes[0].axis) == ("drift", (0,), "Z")
    assert fit.causes[0].size == pytest.approx(0.1 * np.std(range(6), ddof=1), rel=0.2)


def test_bounds_on_incomplete_data_allow_for_jitter(rng):
    def lower(spread):
        tables = [
            restless.shots_of(restless.phased(BELL, angle), 20_000, rng)[[0, 8]]
            for angle in spread * np.array([-1, 0, 1.5, 0.3, -0.4, 0])
        ]
        fit = state.fit(Counts.from_table(["XX", "ZZ"] * 6, np.concatenate(tables)))
        return fit.shot_noise_only().fidelity("bell").low - fit.fidelity("bell").low

    assert lower(0.3) > 0.01


def swapped(counts):
    table = counts.observed.reshape(-1, *[2] * counts.qubits).transpose(0, *range(counts.qubits, 0, -1))
    return table.reshape(counts.observed.shape)


@pytest.mark.parametrize("qubits", [2, 4])
@pytest.mark.parametrize("scale", [1, 1e-3], ids=["counts", "probabilities"])
def test_the_other_bit_order_is_named(qubits, scale, rng):
    counts = state.simulate("0R+L"[:qubits], noise=0.04, seed=rng)
    assert [
        cause.name for cause in state.fit(Counts.from_table(counts.bases, scale * swapped(counts))).causes
    ] == ["bit order"]
    assert "bit order" not in [
        cause.name for cause in state.fit(Counts.from_table(counts.bases, scale * counts.observed)).causes
    ]


def test_readout_error_is_named_where_it_shows(rng):
    counts = state.simulate("ghz", 100_000, qubits=3, readout=[[1, 0.1], [0, 0.9]], seed=rng)
    assert state.fit(counts).causes[0].name == "readout"


def test_a_calibration_that_corrects_too_much_is_named(rng):
    fit = state.fit(state.simulate(BELL, 5000, seed=rng), readout=[[0.93, 0.07], [0.07, 0.93]])
    assert fit.causes[0].name == "calibration"


def test_unequal_detectors_are_named(rng):
    chances = dense.probabilities(SKEW, bases := dense.words("XYZ", 2)) * [1, 1, 0.8, 0.8]
    counts = Counts.from_table(bases, rng.multinomial(20_000, chances / chances.sum(axis=1, keepdims=True)))
    assert state.fit(counts).causes[0].name == "detectors"
    assert state.fit(counts, efficiency=[1, 1, 0.8, 0.8]).p_value > 1e-4


@pytest.mark.parametrize("qubits", [3, 5])
def test_one_bad_basis_is_named_and_does_not_spoil_the_figures(qubits, rng):
    counts = state.simulate("w", 1000, qubits=qubits, noise=0.1, seed=rng)
    table, row = counts.observed.copy(), counts.bases.index("X" * qubits)
    table[row] = np.roll(table[row], 2 ** (qubits - 1))
    fit = state.fit(Counts.from_table(counts.bases, table))
    assert (fit.causes[0].name, fit.causes[0].places) == ("setting", (row,))
    fidelity = fit.fidelity("w")
    assert abs(fidelity.value - 0.9 - 0.1 / 2**qubits) < fidelity.high - fidelity.low


def test_a_basis_that_only_positivity_shows_to_be_bad_is_named(rng):
    table = state.simulate(BELL, seed=rng).observed
    table[4] = np.roll(table[4], 2)  # YY
    causes = state.fit(Counts.from_table(dense.words("XYZ", 2), table)).causes
    assert any(cause.name == "setting" and 4 in cause.places for cause in causes)


def test_counts_outside_the_states_keep_the_figures_of_the_maximum(rng):
    rho, found = kinds.whitened(kinds.ghz(2), 0.02), []
    for _ in range(20):
        fit = state.fit(restless.flicker(rho, 70_000, 0.05, rng, restless.SIXTEEN)[0])
        assert not fit.excess.checked
        assert not fit.causes  # any one setting could be blamed
        found.append(fit.fidelity("bell"))
    assert at_least((covers(e, 0.985) for e in found), 0.9)
    assert np.median([e.high for e in found]) < 1
    assert np.median(widths(found)) < 0.2


@pytest.mark.parametrize("freedom", [3, 7, 30])
def test_a_noise_that_dominates_gives_students_interval(freedom):
    grid = posterior.strengths(1, 1e14)
    ratios = posterior.log_ratios(grid, np.ones(1), np.array([freedom]), np.array([1e8 * freedom]))
    weights = posterior.weigh([ratios], [np.ones(len(grid))], [1])[0]
    assert posterior.reach(1, weights, grid) ** 0.5 == pytest.approx(
        1e4 * stats.t.ppf(0.975, freedom), rel=0.01
    )


def test_the_slopes_of_the_apparatus_are_those_of_a_small_turn():
    counts = restless.coincidences(SKEW, 10**9, np.random.default_rng(0))[0]
    inference = state.fit(counts)._inference
    apparatus, means = inference.noise.apparatus, inference.likelihood.means
    for place, (qubit, axis) in enumerate(np.ndindex(2, 3)):
        turns = [
            np.kron(*[restless.turn(angle * np.eye(3)[axis] * (q == qubit)) for q in (0, 1)])
            for angle in (-1e-3, 0, 1e-3)
        ]
        before, here, after = (means(turn @ inference.regularised @ turn.conj().T) for turn in turns)
        assert_allclose(apparatus.turns[place], (after - before) / 2e-3, atol=1e3)
        assert_allclose(apparatus.blurs[place], (after + before - 2 * here) / 2e-6, atol=1e3)


def test_the_patterns_of_a_disturbance_give_its_variance(rng):
    for apparatus in (restless.flicker, restless.tilts):
        inference = state.fit(apparatus(SKEW, 1000, 0, rng)[0])._inference
        weights = rng.normal(size=(9, 4))
        for disturbance in [
            *inference.noise.apparatus.disturbances(),
            inference.noise.apparatus.bad_setting(2),
        ]:
            patterns = disturbance.patterns()
            assert np.square(np.tensordot(patterns, weights)).sum() == pytest.approx(
                disturbance.variance(weights)
            )
            assert_allclose(np.square(patterns).sum(axis=0), disturbance.diagonal, atol=1e-9)
