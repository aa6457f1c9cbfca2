"""With default settings, the circuit keeps the figures of the raw data."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ketlearn import InputError, loader
from ketlearn.loader import moments
from ketlearn.loader.binning import tally
from ketlearn.loader.distances import kl
from ketlearn.loader.figures import Marginal
from ketlearn.loader.grow import kernels
from ketlearn.loader.grow.candidate import Candidate
from ketlearn.loader.grow.search import Search
from ketlearn.report.loader import describe
from tests.oracles import circuits as oracle

quick = partial(loader.fit, effort=0.1, holdout=0)
quick_law = partial(loader.fit_distribution, effort=0.1)


def returns(rng, days):
    """Three heavy-tailed assets, of which two move together."""
    correlation = [[1, 0.89, 0.2], [0.89, 1, 0.15], [0.2, 0.15, 1]]
    draws = stats.multivariate_t(shape=correlation, df=3.5).rvs(days, random_state=rng)
    return 2e-4 + draws * [0.008, 0.011, 0.017]


def cvar(values, weights):
    order = np.argsort(values)
    return np.diff(np.minimum(weights[order].cumsum(), 0.01), prepend=0) @ values[order] / 0.01


def assert_keeps(model, raw):
    grid, p, even = model.grid.reshape(-1, raw.shape[1]), model.probabilities, np.full(len(raw), 1 / len(raw))
    covariance = np.atleast_2d(np.cov(grid.T, aweights=p, bias=True))
    spread = np.sqrt(covariance.diagonal())
    assert_allclose((p @ grid - raw.mean(0)) / raw.std(0), 0, atol=0.03)
    assert_allclose(spread, raw.std(0), rtol=0.05)
    assert_allclose(covariance / np.outer(spread, spread), np.corrcoef(raw.T), atol=0.04)
    for ours, theirs in zip([*grid.T, *-grid.T], [*raw.T, *-raw.T], strict=True):
        assert cvar(ours, p) == pytest.approx(cvar(theirs, even), rel=0.1)
    assert model.outside == 0


@pytest.mark.parametrize(("columns", "days"), [(1, 5000), (2, 300), (3, 5000)])
def test_returns_keep_their_means_spreads_correlations_and_tails(columns, days, rng):
    raw = returns(rng, days)[:, :columns]
    model = loader.fit(raw, holdout=0)
    assert_keeps(model, raw)
    assert model.target.max() < 0.3
    assert_allclose(model.figures["data"].correlation, np.corrcoef(raw.T))
    assert_allclose(model.figures["circuit"].mean, model.probabilities @ model.grid)


def test_a_tolerance_even_spacing_and_resuming_keep_them_too(rng):
    raw = returns(rng, 2000)[:, :2]
    short = quick(raw, 3, tolerance=0.1)
    assert short.kl <= 0.1
    assert_keeps(short, raw)
    assert_keeps(loader.resume(short, gates=20, effort=0.1), raw)
    even = quick(raw[:, :1], 4, spacing="even")
    assert_allclose(np.diff(even.grid), even.bins.axes[0].step)
    assert_keeps(even, raw[:, :1])


@pytest.mark.parametrize("sign", [1, -1])
def test_close_columns_keep_their_correlation_on_few_points(sign, rng):
    """One jump in the first column widens its grid, so that the two columns' own points do not line up."""
    for _ in range(5):
        raw = rng.multivariate_normal([0, 0], [[1, 0.98], [0.98, 1]], 400) * [1, 30 * sign]
        raw[0, 0] = 6
        model = quick(raw, 3, gates=57, loss="kl")
        assert_keeps(model, raw)


def test_too_few_gates_for_a_correlation_do_not_spoil_the_columns(rng):
    """With one gate to a column, about one data set in fifty loses a mean all the same."""
    fits = [quick(returns(rng, 2000)[:, :2], 3, gates=2).figures for _ in range(8)]
    misses = [np.abs((each["circuit"].mean - each["data"].mean) / each["data"].spread).max() for each in fits]
    assert sum(miss > 0.03 for miss in misses) <= 2


@pytest.mark.parametrize("width", [0.1, 0.7, 1.39, 1.5])
def test_options_on_a_log_normal(width, rng):
    law = stats.lognorm(width, scale=100 * np.exp(-(width**2) / 2))
    raw = law.rvs(20_000, rng)
    of_law, of_samples = quick_law(law), quick(raw)
    for strike in 100, law.median():
        d = np.log(100 / strike) / width + width / 2
        call = 100 * stats.norm.cdf(d) - strike * stats.norm.cdf(d - width)
        for sign, price in (1, call), (-1, call - 100 + strike):
            sampled = np.maximum(sign * (raw - strike), 0).mean()
            for model, right in (of_law, price), (of_samples, sampled):
                payoff = np.maximum(sign * (model.grid - strike), 0)
                assert model.probabilities @ payoff == pytest.approx(right, rel=0.02)
    assert of_law.probabilities.max() < 0.2
    assert of_law.bins.axes[0].even == (width < 1)


@pytest.mark.parametrize("qubits", [3, 4])
@pytest.mark.parametrize("width", [0.1, 0.3, 0.9, 1.4])
def test_options_on_few_qubits(width, qubits):
    model = quick_law(stats.lognorm(width, scale=100 * np.exp(-(width**2) / 2)), qubits)
    prices = model.probabilities @ np.maximum(np.outer(model.grid - 100, [1, -1]), 0)
    assert_allclose(prices, 100 * (2 * stats.norm.cdf(width / 2) - 1), rtol=0.02)


def test_even_spacing_takes_the_qubits_that_it_needs():
    model = loader.fit_distribution(
        stats.lognorm(1.2, scale=100 * np.exp(-0.72)), spacing="even", effort=0.02
    )
    assert_allclose(np.diff(model.grid), model.bins.axes[0].step)
    put = 100 * (2 * stats.norm.cdf(0.6) - 1)
    assert model.probabilities @ np.maximum(100 - model.grid, 0) == pytest.approx(put, rel=0.02)


def test_an_uneven_grid_states_its_formula_and_has_no_step(tmp_path):
    quick_law(stats.t(3), 4).save(tmp_path / "m.npz")
    model = loader.load(tmp_path / "m.npz")
    centre, _, scale, first, _, step, _ = model.bins.axes[0].formula().replace("sinh(", "").split()
    assert_allclose(
        float(centre) + float(scale) * np.sinh(float(first) + float(step) * np.arange(16)), model.grid
    )
    with pytest.raises(InputError, match='spacing="even"'):
        _ = model.bins.axes[0].step


@pytest.mark.parametrize(
    "law",
    [stats.poisson(50), stats.poisson(700), stats.binom(1000, 0.3), stats.geom(0.02), stats.zipf(3)],
    ids=lambda law: law.dist.name,
)
def test_whole_numbers_stay_whole_and_keep_their_mean(law, rng):
    raw = law.rvs(50_000, rng)
    for model, mean in (quick_law(law), law.mean()), (quick(raw), raw.mean()):
        assert_array_equal(model.grid, np.unique(model.grid.round()))
        assert model.probabilities @ model.grid == pytest.approx(mean, rel=2e-3)
        assert model.probabilities.max() < max(1 / 3, 1.01 * law.pmf(1))  # three steps to the quartiles


def test_a_whole_number_halfway_between_points_is_shared():
    assert_allclose(quick([0, 1, 1, 1, 2, 4], 2, bounds=(0, 6)).target, np.array([2.5, 2.5, 1, 0]) / 6)
    for law in stats.binom(200, 0.4), stats.Binomial(n=200, p=0.4):
        model = quick_law(law, 6, bounds=(20, 146), gates=0)
        assert model.target @ model.grid == pytest.approx(80)


def test_a_code_for_no_value_is_skipped_and_named(rng):
    prices = rng.normal(100, 5, 1000).round(2)
    model = quick(np.append(prices, -9999))
    assert_array_equal(model.target, quick(prices).target)
    assert (model.rows, model.skipped) == (1000, 1)
    assert "-9999 skipped" in repr(model)
    assert "x = -9999 (0.0999% of the rows)" in describe(model)
    assert not quick(prices).outliers


def test_another_outlier_is_kept_and_named_without_hiding_the_rest(rng, tmp_path):
    raw = np.append(rng.normal(100, 5, 1000), 12345)
    quick(raw).save(tmp_path / "m.npz")
    model = loader.load(tmp_path / "m.npz")
    assert [(outlier.value, outlier.kept) for outlier in model.outliers] == [(12345, True)]
    assert_keeps(model, raw[:, None])
    assert model.probabilities.max() < 0.15


def test_tails_beyond_bounds_can_be_clipped():
    model = quick([0, 1, 9], 1, bounds=(0, 1), weights=[1, 3, 4], tails="clip")
    assert (model.outside, model.clipped, *model.target) == pytest.approx((0, 0.5, 1 / 8, 7 / 8))
    law = stats.lognorm(1, scale=np.e)
    model = quick_law(law, 3, bounds=(0, 7), tails="clip")
    assert (model.clipped, model.target[-1]) == pytest.approx((law.sf(7.5), law.sf(6.5)))
    assert model.figures["data"].mean[0] == pytest.approx(law.mean(), rel=1e-3)


def test_a_plain_vector_minimises_the_kl_alone():
    p = stats.t(3).pdf(np.linspace(-9, 7, 32))
    plain, named, kept = (quick_law(p, gates=3, **loss) for loss in ({}, {"loss": "kl"}, {"loss": "moments"}))
    assert_array_equal(plain.angles, named.angles)
    assert_allclose(plain.target, p / p.sum())
    slope = plain.circuit.probabilities_and_gradient(plain.angles, plain.target / plain.probabilities)[1]
    assert_allclose(slope, 0, atol=1e-4)
    gaps = [abs(m.figures["circuit"].spread / m.figures["grid"].spread - 1) for m in (plain, kept)]
    assert plain.kl < kept.kl
    assert gaps[1] < gaps[0]


@given(st.integers(1, 30_000), st.booleans(), st.booleans(), st.integers(0, 2**32))
def test_a_marginal_stands_for_its_column(rows, weighted, whole, seed):
    rng = np.random.default_rng(seed)
    values = rng.poisson(9, rows).astype(float) if whole else rng.standard_t(3, rows)
    weights = rng.lognormal(0, 2, rows) if weighted else np.ones(rows)
    column, weights = Marginal.of(values, weights if weighted else None), weights / weights.sum()
    mean = weights @ values
    expected = mean, np.sqrt(weights @ (values - mean) ** 2), cvar(values, weights)
    assert (column.mean, column.spread, column.tail_mean()) == pytest.approx(expected, rel=5e-3, abs=5e-3)
    assert column.values[[0, -1]] == pytest.approx([values.min(), values.max()])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["heavy", "whole", "far", "tiny", "mostly 0", "constant"])
def test_a_few_hundred_values_stand_for_a_long_column(kind, weighted, rng):
    normal, rows = rng.normal(size=300_000), np.arange(300_000)
    values = {
        "heavy": rng.standard_t(2, len(rows)),
        "whole": (9 + 3 * normal).round(),
        "far": 1e9 + np.sort(normal),
        "tiny": 1e-30 * np.exp(2 * normal),
        "mostly 0": np.where(rows % 50_000, 0, normal),
        "constant": np.full(len(rows), 0.1),
    }[kind]
    weights = rng.integers(3, size=len(rows)) / 2 if weighted else np.ones(len(rows))
    column, order = Marginal.of(values, weights if weighted else None), np.argsort(values)
    exact = Marginal(values[order][weights[order] > 0], weights[order][weights[order] > 0] / weights.sum())
    assert (np.diff(column.values) > 0).all()
    assert_array_equal(column.values[[0, -1]], exact.values[[0, -1]])
    ours, true = ([m.mean, m.spread, m.tail_mean(), m.negated.tail_mean()] for m in (column, exact))
    assert_allclose(ours, true, rtol=1e-11, atol=2e-3 * exact.spread + 1e-11 * abs(exact.mean))


def test_a_long_table_keeps_its_figures_and_loses_its_codes(rng):
    raw = returns(rng, 300_000)[:, :2]
    model = quick(np.vstack([raw, [[-999.99, 0]] * 7]), 3, gates=57, loss="kl")
    assert model.skipped == 7
    assert_allclose(model.figures["data"].correlation, np.corrcoef(raw.T))
    assert_keeps(model, raw)


def test_binning_on_uneven_points_finds_the_nearest(rng):
    grid = loader.Grid((loader.Axis("x", 3, -4, 9, 0.5, 0.7), loader.Axis("y", 2, -1, 1)))
    rows = rng.standard_t(2, (20_000, 2))
    nearest = np.abs(rows[:, None] - grid.points).sum(axis=2).argmin(axis=1)
    assert_array_equal(tally(grid, rows, clip=True)[0], np.bincount(nearest, minlength=32))


@pytest.mark.parametrize("kind", [kernels.KL, kernels.VARIATION])
def test_the_search_descends_the_loss_that_it_states(kind, rng):
    grid, target = loader.Grid.of_indices(3, 2), rng.dirichlet(np.ones(32))
    kept = moments.of_target(grid, target)

    def loss(angles):
        p = oracle.probabilities(*Candidate(candidate.pairs, angles).circuit())
        rounded = (np.hypot(p - target, 0.01 / 32) - 0.01 / 32).sum()
        plain = kl(target, p) if kind == kernels.KL else rounded + 0.1 * kl(target, p)
        return plain + moments.cost(np.array([moment.miss(grid, p) for moment in kept]))

    candidate = Candidate(np.array([[0, 3], [2, 4], [1, 2], [3, 4]]), rng.uniform(1, 2, 13))
    misses = moments.on_qubits(kept, grid, range(5), np.empty(0))
    search = Search(target, ~np.eye(5, dtype=bool), 4, 0, rng, misses=misses, kind=kind)
    search.offer(candidate)
    search.polish(3000)
    assert candidate.loss == pytest.approx(loss(candidate.angles))
    assert (
        min(loss(candidate.angles + step) for step in 1e-3 * rng.normal(size=(20, 13)))
        > candidate.loss - 1e-6
    )


@pytest.mark.parametrize("qubits", [3, 4])
def test_a_cvar_that_rests_on_the_last_point_is_held(qubits):
    grid, target = loader.Grid.of_indices(qubits), np.ones(1 << qubits)
    target[[0, 1]] = 0.012 * len(target), 0.004 * len(target)
    target /= target.sum()
    thinned = target.copy()
    thinned[[0, 1]] += np.array([-0.008, 0.008])
    assert max(abs(moment.miss(grid, target)) for moment in moments.of_target(grid, target)) < 1e-9
    assert max(abs(moment.miss(grid, thinned)) for moment in moments.of_target(grid, target)) > 5


def test_moments_on_a_core_take_the_other_qubits_as_independent(rng):
    grid, halves, inner = loader.Grid.of_indices(3, 2), rng.dirichlet([1, 1], 5), rng.dirichlet(np.ones(8))
    p = np.einsum("ace,b,d->abcde", inner.reshape(2, 2, 2), halves[3], halves[1]).ravel()
    kept = moments.of_target(grid, rng.dirichlet(np.ones(32)))
    assert_allclose(moments.on_qubits(kept, grid, [0, 2, 4], halves) @ inner, [m.miss(grid, p) for m in kept])
