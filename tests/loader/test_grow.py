from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ketlearn import InputError, loader
from ketlearn.loader.distances import kl
from ketlearn.loader.grow import starts
from ketlearn.loader.grow.candidate import Candidate
from ketlearn.loader.grow.moves import Insertions
from ketlearn.loader.grow.search import Search
from ketlearn.loader.grow.wiring import edges_of
from tests.oracles import circuits as oracle

LOG_NORMAL = partial(loader.fit_distribution, stats.lognorm(1, scale=np.e), bounds=(0, 7), effort=0.1)


def wiring_of(coupling, qubits):
    wiring = np.zeros((qubits, qubits), bool)
    for a, b in edges_of(coupling, range(qubits)):
        if b < qubits:
            wiring[a, b] = wiring[b, a] = True
    return wiring


def probabilities(candidate):
    return oracle.probabilities(*candidate.circuit())


def random_draft(qubits, size, rng):
    pairs = np.array([np.sort(rng.choice(qubits, 2, replace=False)) for _ in range(size)], int).reshape(-1, 2)
    return Candidate(pairs, rng.uniform(-3, 3, qubits + 2 * size))


@given(st.integers(2, 7), st.integers(0, 8), st.integers(0, 2**32))
def test_the_search_scores_a_draft_as_the_oracle_does(qubits, size, seed):
    rng = np.random.default_rng(seed)
    candidate, target = random_draft(qubits, size, rng), rng.dirichlet(np.ones(1 << qubits))
    before = kl(target, probabilities(candidate))
    Search(target, wiring_of(None, qubits), size, 0, rng, print).offer(candidate, 20)
    assert candidate.loss == pytest.approx(kl(target, probabilities(candidate)), abs=1e-12)
    assert candidate.loss < before


def test_two_new_gates_change_nothing_and_can_be_taken_out(rng):
    candidate = random_draft(5, 6, rng)
    insertions = Insertions(candidate, np.sqrt(rng.dirichlet(np.ones(32))), wiring_of(None, 5))
    for child in insertions.doubles(10, rng, 1):
        assert_allclose(probabilities(child), probabilities(candidate), atol=1e-13)
    idle = Candidate(
        np.array([[0, 1], [0, 1]]), np.array([np.pi, 0.7, 0.3, 0.2, 0.5, 0.9])
    )  # qubit 0 starts as 1
    assert_allclose(probabilities(idle.removals(0)[1]), probabilities(idle), atol=1e-13)


def test_one_new_gate_is_put_in_the_basis_that_helps(rng):
    # Qubit 0 is turned one way or the other by qubit 1, which one CZ can do and no product state can.
    roots = np.zeros(16)
    roots[:4] = np.array([np.cos(0.6), np.sin(0.6), np.cos(0.9), np.sin(0.9)]) / np.sqrt(2)
    product = Candidate(np.empty((0, 2), int), np.array([1.5, np.pi / 2]))
    (child,) = Insertions(product, roots, wiring_of(None, 2)).singles(1, rng, 0)
    assert kl(roots[:4] ** 2, probabilities(child)) < kl(roots[:4] ** 2, probabilities(product)) / 2


@pytest.mark.parametrize("qubits", range(1, 7))
def test_exact_preparation(qubits, rng):
    target = rng.dirichlet(np.ones(1 << qubits)) * (np.arange(1 << qubits) % 5 != 1)
    candidate = starts.exact(target / target.sum())
    assert len(candidate.pairs) == 2**qubits - qubits - 1
    assert_allclose(probabilities(candidate), target / target.sum(), atol=1e-14)


@pytest.mark.parametrize("greedy", [False, True])
@pytest.mark.parametrize("qubits", [2, 3, 6])
def test_the_tree_is_exact_at_bond_two(qubits, greedy):
    roots = np.sin(np.linspace(0.1, 3, 1 << qubits))
    roots /= np.linalg.norm(roots)
    candidate = starts.tree(roots, wiring_of("line", qubits), greedy=greedy)
    assert len(candidate.pairs) == 2 * qubits - 3
    assert_allclose(probabilities(candidate), roots**2, atol=1e-13)


def test_a_smooth_density_beats_its_matrix_product_state():
    steps = []
    model = LOG_NORMAL(6, gates=13, callback=steps.append)
    assert model.gates <= 13
    assert model.kl < 2.6e-5 / 2  # half of what mps-to-circuit gives with 13 gates
    assert model.history[-1] == pytest.approx([model.gates, model.kl])
    assert (np.diff(model.history[:, 1]) < 0).all()
    assert model.kl <= min(step.kl for step in steps) * (1 + 1e-6)
    assert kl(model.target, steps[0].probabilities) == pytest.approx(steps[0].kl)
    assert_array_equal(LOG_NORMAL(6, gates=13).angles, model.angles)


def test_a_tolerance_gives_the_shortest_and_resume_goes_on():
    model = LOG_NORMAL(6, tolerance=1e-3)
    assert model.kl <= 1e-3 < model.history[-2, 1]
    assert model.gates <= 9
    longer = loader.resume(model, gates=12, effort=0.1)
    assert longer.kl < model.kl / 5
    assert longer.outside == model.outside
    assert loader.resume(longer, effort=0.01, seed=5).kl <= longer.kl + 1e-13  # a sum of 64 roundings
    assert loader.resume(longer, gates=3, effort=0.1).gates <= 3


def test_many_qubits_are_searched_through_those_that_matter():
    model = LOG_NORMAL(16, tolerance=1e-3)
    assert model.kl <= 1e-3
    assert model.gates <= 16
    assert model.history[-2, 1] > 1e-3


@pytest.mark.parametrize(
    ("qubits", "coupling"), [(9, "line"), (5, [(0, 2), (1, 2), (3, 2), (3, 4), (4, 99)])]
)
def test_gates_keep_to_the_coupling(qubits, coupling):
    model = LOG_NORMAL(qubits, gates=2 * qubits, coupling=coupling, effort=0.03)
    allowed = wiring_of(coupling, qubits)
    assert all(allowed[gate.qubits] for gate in model.circuit.gates if gate.name != "ry")
    assert model.kl < 1e-3


def test_no_gate_is_spent_for_nothing(rng):
    assert loader.fit_distribution(np.kron([1, 2], np.kron([3, 1], [1, 5])), gates=9).gates == 0
    assert loader.fit_distribution([1, 0, 0, 1], gates=9).gates == 1
    model = loader.fit_distribution(rng.random(64), gates=57, effort=0.01)
    assert (model.gates, model.kl) == (57, pytest.approx(0, abs=1e-12))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gates": -1}, "budget"),
        ({"gates": 2.5}, "budget"),
        ({"tolerance": 0}, "tolerance"),
        ({"effort": np.nan}, "effort"),
        ({"coupling": [(0, 1)]}, "needs 3 joined qubits, but the device has at most 2"),
        ({"loss": "l2"}, "kl or moments"),
        ({"error_rate": 2}, "error rate"),
        ({"backend": 7}, "Qiskit backend"),
        ({"coupling": "star"}, "'line', 'ring'"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        loader.fit_distribution(np.arange(8), **options)


def test_a_search_ends_early_once_the_circuit_is_exact(rng):
    search = Search(np.bincount([0, 63]) / 2, wiring_of(None, 6), 15, 0, rng, id)
    search.offer(Candidate(np.empty((0, 2), np.int64), np.ones(6)))
    search.run(1.0)
    assert (len(search.front()[-1].pairs), search.front()[-1].loss) == pytest.approx((5, 0), abs=1e-12)
    assert search.work < 0.5
