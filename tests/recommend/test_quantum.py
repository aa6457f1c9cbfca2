import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from ketlearn import InputError, recommend
from ketlearn.interop.qiskit import projection_circuit, projection_qasm
from ketlearn.recommend import quantum
from ketlearn.recommend.lowrank import exact_svd
from tests.oracles.ratings import stars


def by_dense_svd(matrix, vector, threshold, bits):
    _, values, right = np.linalg.svd(matrix)
    norm, size = np.linalg.norm(matrix), 2**bits
    theta, readings = 2 * np.arccos(np.pad(values, (0, len(right) - len(values))) / norm), np.arange(size)
    chances = abs(np.fft.fft(np.exp(1j * np.outer(theta, readings))) / size) ** 2
    gains = chances @ (norm * abs(np.cos(np.pi * readings / size)) >= threshold)
    return right.T @ (gains * (right @ vector))


@pytest.mark.parametrize(("shape", "bits"), [((2, 2), 1), ((4, 4), 3), ((3, 5), 3), ((5, 2), 2), ((1, 3), 2)])
def test_the_closed_form_equals_the_circuit(rng, shape, bits):
    info = pytest.importorskip("qiskit.quantum_info")
    matrix, vector = rng.normal(size=shape), rng.normal(size=shape[1])
    matrix[2:3] = 0
    vector /= np.linalg.norm(vector)
    settings = {"threshold": 0.5 * np.linalg.norm(matrix), "phase_bits": bits}
    circuit = projection_circuit(matrix, vector, **settings)
    amplitudes = info.Statevector(circuit).data.reshape(2, -1)[1, : shape[1]]
    assert_allclose(amplitudes, quantum.project(matrix, vector, **settings), atol=1e-11)
    needs = quantum.resources(matrix, vector, **settings)
    assert needs.qubits == circuit.num_qubits
    assert needs.walk_steps == sum(n for name, n in circuit.count_ops().items() if name.startswith("walk"))
    assert needs.success_probability == pytest.approx(np.linalg.norm(amplitudes) ** 2)


def test_the_export_is_the_same_circuit():
    qiskit = pytest.importorskip("qiskit")
    matrix, vector, settings = [[2, 1, 0], [0, -1, 1]], [0.6, 0, 0.8], {"threshold": 1.5, "phase_bits": 2}
    circuit = projection_circuit(matrix, vector, **settings)
    again = qiskit.qasm2.loads(projection_qasm(circuit, 2)).remove_final_measurements(inplace=False)
    chances = qiskit.quantum_info.Statevector(again).probabilities().reshape(2, -1)[1, :3]
    assert_allclose(chances, quantum.project(matrix, vector, **settings) ** 2, atol=1e-10)
    assert projection_qasm(circuit).startswith("OPENQASM 3")
    with pytest.raises(InputError, match="past the limit"):
        projection_circuit(np.ones((99, 99)), np.ones(99), threshold=1, phase_bits=8)


@pytest.mark.parametrize("bits", [1, 5, 10])
@pytest.mark.parametrize("shape", [(6, 9), (30, 7), (260, 300)])
def test_the_polynomial_equals_the_filter_on_a_dense_svd(rng, shape, bits, monkeypatch):
    monkeypatch.setattr(quantum, "_DENSE_SIDE_FOR_MANY", 0)
    matrix, vector = sp.random_array(shape, density=0.2, rng=rng).toarray(), rng.normal(size=shape[1])
    threshold = np.linalg.svd(matrix, compute_uv=False)[3]
    expected = by_dense_svd(matrix, vector, threshold, bits)
    assert_allclose(
        quantum.project(matrix, vector, threshold=threshold, phase_bits=bits), expected, atol=1e-10
    )
    block = quantum.Projector(sp.csr_array(matrix), threshold, bits).apply(np.outer(vector, np.ones(9)))
    assert_allclose(block[:, 8], expected, atol=1e-10)


def test_kappa_brackets_the_threshold(clubs):
    projector = recommend.fit(clubs, "quantum", threshold=20, kappa=0.2).scorer
    assert projector.threshold == pytest.approx(18)
    assert projector.gain(np.linspace(20, 80)).min() > 0.8
    assert projector.gain(np.linspace(0, 16)).max() < 0.2


@pytest.mark.parametrize(
    ("matrix", "vector", "threshold", "bits"),
    [([[0]], [1], 1, 2), ([[1]], [1, 2], 1, 2), ([[1]], [1], -1, 2), ([[1]], [1], 1, 40), ([1], [1], 1, 2)],
)
def test_bad_arguments(matrix, vector, threshold, bits):
    with pytest.raises(InputError):
        quantum.project(matrix, vector, threshold=threshold, phase_bits=bits)


@pytest.mark.parametrize(("shape", "bits"), [((2, 2), 1), ((4, 4), 3), ((3, 5), 3), ((5, 2), 2)])
def test_singular_value_estimation_equals_its_circuit(rng, shape, bits):
    info = pytest.importorskip("qiskit.quantum_info")
    matrix, vector, size = rng.normal(size=shape), rng.normal(size=shape[1]), 2**bits
    estimates = quantum.estimate_singular_values(matrix, vector, phase_bits=bits)
    # The projection's circuit is that of Figure 2, with a flag where the figure writes the estimate.
    circuit = projection_circuit(matrix, vector, threshold=0, phase_bits=bits)
    names = [step.name for step in circuit.data]
    before, after = circuit.copy_empty_like(), circuit.copy_empty_like()
    before.data, after.data = circuit.data[: names.index("qft_dg") + 1], circuit.data[names.index("qft") :]
    state = info.Statevector(before).data.reshape(2, size, -1)
    readings = np.linalg.norm(matrix) * abs(np.cos(np.pi * np.arange(size) / size))
    for place, value in enumerate(estimates.values):
        branch = info.Statevector((state * np.isclose(readings, value)[:, None]).ravel())
        assert estimates.probabilities[place] == pytest.approx(np.linalg.norm(branch.data) ** 2, abs=1e-11)
        assert_allclose(estimates.amplitudes(place), branch.evolve(after).data[: shape[1]], atol=1e-11)
    assert estimates.walk_steps == names.count("walk")


def test_the_estimates_are_the_singular_values_along_the_vector(rng):
    matrix = sp.random_array((300, 400), density=0.05, rng=rng)
    _, values, right = np.linalg.svd(matrix.toarray())
    estimates = quantum.estimate_singular_values(matrix, 3 * right[0] + 4 * right[200], phase_bits=11)
    drawn = estimates.sample(4000, seed=0)
    for sigma, share in (values[0], 0.36), (values[200], 0.64):
        assert estimates.probabilities[abs(estimates.values - sigma) < 1].sum() == pytest.approx(
            share, abs=0.01
        )
        assert np.mean(abs(drawn - sigma) < 1) == pytest.approx(share, abs=0.05)
    with pytest.raises(InputError, match="vector is zero"):
        quantum.estimate_singular_values(matrix, np.zeros(400), phase_bits=3)


@pytest.mark.parametrize("rank", [1, 4, 10, 20, 40])
def test_a_rank_keeps_that_many_singular_values(rank):
    matrix = stars(200, 150, 25)
    gains = recommend.fit(matrix, "quantum", rank=rank).scorer.gain(np.linalg.svd(matrix.toarray())[1])
    assert abs(np.count_nonzero(gains > 0.5) - rank) <= max(1, rank // 10)


def test_a_rank_past_the_matrix_keeps_all_of_it():
    model = recommend.fit(sp.csr_array(np.diag([3.0, 2, 0])), "quantum", rank=30)
    assert_allclose(model.scorer.gain(np.array([3.0, 2, 0])), [1, 1, 0], atol=0.1)


def test_the_cost_is_that_of_an_item_that_may_be_given(clubs):
    model = recommend.fit(clubs, "quantum", rank=4)
    x, scorer = model.vector("u0"), model.scorer
    squares = (
        by_dense_svd(clubs.matrix.toarray(), x / np.linalg.norm(x), scorer.threshold, scorer.phase_bits) ** 2
    )
    assert model.resources("u0").repetitions == pytest.approx(1 / squares[x == 0].sum())
    assert model.resources("u0", seen=True).repetitions == pytest.approx(1 / squares.sum())
    assert model.resources("u0", allow=[clubs.items[30]]).success_probability == pytest.approx(squares[30])
    assert model.resources("u0", allow=[]).repetitions == np.inf


def test_rank_and_cost_on_movielens(movielens):
    model, values = recommend.fit(movielens, "quantum", rank=20), exact_svd(movielens.matrix, 60)[0]
    assert 18 <= np.count_nonzero(model.scorer.gain(values) > 0.5) <= 22
    # With the paper's slack below the 20th value, over 40 pass, and this user's row nearly comes back.
    loose = recommend.fit(movielens, "quantum", threshold=values[19])
    assert loose.resources(414).repetitions == pytest.approx(1290, rel=0.01)
    assert loose.resources(414, seen=True).repetitions == pytest.approx(1.02, abs=0.01)
