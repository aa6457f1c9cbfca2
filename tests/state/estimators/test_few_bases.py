"""The quicker ways to a maximum: a few bases of many qubits, and the gradients on a factor."""

from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import state
from ketlearn.state import Counts
from ketlearn.state.estimators import few_bases, witness
from ketlearn.state.estimators.likelihood import Likelihood
from ketlearn.state.labels import KETS
from ketlearn.state.measurements.gradients import Rotations, SmallEffects
from ketlearn.state.measurements.strings import MeasuredStrings, Strings
from ketlearn.state.measurements.walked import Walked
from ketlearn.state.readout import as_readout
from tests.oracles import gpu, kinds
from tests.oracles.rates import at_most

FLIP = [[0.97, 0.06], [0.03, 0.94]]


def random_bases(count, qubits, rng):
    return ["".join(letters) for letters in rng.choice(list("XYZ"), (count, qubits))]


def certificate(fit, flips):
    counts = fit.counts
    kets = np.array([reduce(np.kron, KETS[list(map("XYZ".index, basis))]) for basis in counts.bases])
    chances = np.vecdot(kets, kets @ fit.rho.T).real @ flips.T
    weights = (counts.observed / chances.clip(1e-300) @ flips).ravel()
    kets = kets.reshape(len(weights), -1)
    return np.linalg.eigvalsh(kets.T * weights @ kets.conj())[-1] - counts.total


@pytest.mark.parametrize(("count", "readout"), [(1, False), (1, True), (2, False), (6, False), (6, True)])
def test_the_gap_of_a_few_bases_is_a_bound(count, readout, rng):
    options = {"readout": [FLIP] * 8} if readout else {}
    bases = random_bases(count, 8, rng)
    counts = state.simulate(kinds.KINDS["pure"](8, rng), 500, bases=bases, seed=rng, **options)
    fit = state.fit(counts, "mle", **options)
    assert certificate(fit, reduce(np.kron, [FLIP if readout else np.eye(2)] * 8)) - 1e-6 <= fit.gap <= 1


def test_the_gap_is_a_bound_where_the_ratio_is_only_multiplied_by(rng):
    counts = state.simulate("w", 100, qubits=10, noise=0.1, bases=random_bases(3, 10, rng), seed=rng)
    fit = state.fit(counts, "mle")
    assert certificate(fit, np.eye(1024)) - 1e-6 <= fit.gap <= 1


@pytest.mark.parametrize("readout", [None, [FLIP] * 4, 0.1 * np.eye(16)[::-1] + 0.9 * np.eye(16)])
def test_the_measured_strings_alone_have_the_maps_of_them_all(readout, rng):
    counts = state.simulate("w", qubits=4, bases=random_bases(5, 4, rng), seed=rng)
    likelihood = Likelihood(counts, None if readout is None else as_readout(readout, 4))
    few, every = MeasuredStrings(likelihood.measurement), Strings(likelihood.measurement)
    rho, weights = kinds.KINDS["Ginibre"](4, rng), rng.normal(size=likelihood.observed.shape)
    assert_allclose(few.expand(few.decompose(rho)), every.expand(every.decompose(rho)), atol=1e-12)
    assert_allclose(few.compose(few.sums(weights)), every.compose(every.sums(weights)), atol=1e-12)
    scaling = every.preconditioner(likelihood.rates).diagonal
    assert_allclose(few.preconditioner(likelihood.rates).diagonal, few.pick(scaling))


@pytest.mark.parametrize("name", ["ghz", "w"])
def test_a_witness_by_products_gives_the_bounds_of_an_eigensolve(name, monkeypatch):
    bases = state.simulate(name, qubits=7, bases=["Z" * 7, "X" * 7], seed=0).measurement
    arguments = bases, np.array([2.0, 1]), state.named_state(name, 7)
    expected = witness.Witness(*arguments).fidelity_range((0.6, 0.8) if name == "w" else (0.9, 0.95))
    monkeypatch.setattr(witness, "_LARGE", 0)
    found = witness.Witness(*arguments).fidelity_range((0.6, 0.8) if name == "w" else (0.9, 0.95))
    assert_allclose(found, expected, atol=1e-3)


def test_the_test_of_fit_keeps_its_level_in_a_few_bases_and_can_reject(rng):
    bases = ["Z" + rest for rest in random_bases(32, 7, rng)]
    runs = [state.simulate(kinds.KINDS["pure"](8, rng), bases=bases, seed=rng) for _ in range(8)]
    assert at_most((state.fit(counts).rejected for counts in runs), 0.01)
    table = runs[0].observed.copy()
    table[::2, :128] *= 3  # qubit 0 leans one way in half of the bases
    assert state.fit(Counts.from_table(runs[0].bases, table)).rejected


def test_a_factor_of_low_rank_claims_no_coherence_that_was_not_measured():
    counts = state.simulate("ghz", qubits=8, noise=0.02, bases=["Z" * 8, "X" + "Z" * 7], seed=0)
    assert abs(state.fit(counts).rho[0, -1]) < 0.01


def test_counts_that_many_states_explain_keep_the_full_rank():
    assert state.fit(Counts.from_table(["X" * 8, "Z" * 8], np.full((2, 256), 400))).entropy > 7.99


def test_a_few_bases_give_the_state_of_the_general_solver_on_any_device(rng, monkeypatch):
    counts = state.simulate(kinds.KINDS["pure"](8, rng), bases=random_bases(6, 8, rng), seed=rng)
    found = state.fit(counts, gap=0.1).rho
    with gpu.strict():
        assert_allclose(state.fit(counts, gap=0.1, device="torch:cpu").rho, found, atol=1e-6)
    monkeypatch.setattr(few_bases, "apply_to", lambda *_: False)
    assert state.trace_distance(state.fit(counts, gap=0.1).rho, found) < 0.02


@pytest.mark.parametrize(
    ("kind", "qubits"), [(SmallEffects, 1), (SmallEffects, 3), (Rotations, 5), (Walked, 4)]
)
@pytest.mark.parametrize("variant", [1, 2])
def test_each_gradient_is_that_of_the_ratio(kind, qubits, variant, rng):
    size, readout = 2**qubits, None
    if kind is not SmallEffects:
        bases = random_bases(5 if kind is Rotations else 40, qubits, rng)
        counts = state.simulate("w", qubits=qubits, bases=bases, seed=rng)
        readout = as_readout([FLIP] * qubits, qubits) if variant == 2 else None
    else:
        roots = rng.normal(size=(200, size, variant, 2)) @ [1, 1j]
        effects = roots[..., 0] if variant == 1 else roots @ roots.conj().mT
        counts = Counts.from_effects(
            effects, rng.poisson(9, 200), exposure=1 + rng.random(200), accidentals=2
        )
    likelihood, factor = Likelihood(counts, readout), rng.normal(size=(3, size, 2)) @ [1, 1j] / size**0.5
    expected = factor - factor @ likelihood.ratio()(factor.T @ factor.conj()).T
    gradient = likelihood.gradient()
    assert isinstance(gradient, kind)
    assert_allclose(gradient(factor)[0], expected, atol=1e-10)


def test_single_precision_gives_way_to_double_before_its_rounding_matters(rng):
    counts = state.simulate(kinds.KINDS["noisy GHZ"](6, rng), seed=rng)
    likelihood = Likelihood(counts)
    factor = rng.normal(size=(9, 64, 2)) @ [1, 1j] / 34
    expected = factor - factor @ likelihood.ratio()(factor.T @ factor.conj()).T
    assert_allclose(likelihood.gradient()(factor)[0], expected, atol=1e-6)
    fit = state.fit(counts, "mle", gap=1e-4)  # a thousandth of that rounding
    assert certificate(fit, np.eye(64)) - 1e-6 <= fit.gap <= 1e-4


@pytest.mark.parametrize("repeats", [1, 4])
def test_linear_inversion_of_effects_is_the_shortest_weighted_least_squares(repeats, rng):
    kets = np.tile(rng.normal(size=(40 // repeats, 4, 2)) @ [1, 1j], (repeats, 1))  # 10 kets are too few
    observed, exposure = rng.poisson(100, 40), 1 + rng.random(40)
    rows = (kets.conj()[:, :, None] * kets[:, None]).reshape(40, -1) * exposure[:, None] ** 0.5
    matrix = np.linalg.lstsq(rows, observed / exposure**0.5)[0].reshape(4, 4)
    fit = state.fit(Counts.from_effects(kets, observed, exposure=exposure), "linear")
    assert_allclose(fit.rho, state.project(matrix / matrix.trace()), atol=1e-8)
