"""Chains learn what is there, and say so when they cannot."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

from ketlearn import InputError, state
from ketlearn.state import Shadow, Withheld, simulate_shadow
from ketlearn.state.models.chain.repeats import excess
from ketlearn.state.models.chain.tensors import Purification
from ketlearn.state.vocabulary import as_chain
from tests.oracles.chains import PAULIS, after, brickwork, dense, ghz, random_chain
from tests.oracles.shadows import draw_unitaries, measure


def near(estimate, truth, width):
    """Say whether an interval is this narrow, and would hold the truth if it were twice as wide."""
    below, above = estimate.value - estimate.low, estimate.high - estimate.value
    return below + above < width and -2 * below - 1e-9 <= truth - estimate.value <= 2 * above + 1e-9


@pytest.fixture(scope="module")
def noisy():
    """A cluster state of 8 qubits, with 4% of depolarising noise on each."""
    return state.fit(simulate_shadow("cluster", 10, qubits=8, local_noise=0.04, seed=0), "mps")


@pytest.mark.parametrize(("name", "bond"), [("w", 2), ("brickwork", 4)])
def test_a_pure_state_is_learnt_with_its_own_bond(rng, name, bond):
    truth = brickwork(rng, 16, 4) if name == "brickwork" else name
    chain = state.fit(simulate_shadow(truth, 1, qubits=16, bases=10_000, seed=1))
    assert (chain.kraus, chain.garbage, chain.problems) == (1, 0, {})
    assert chain.bond in (bond, bond + 1)  # held-out bases may keep one Schmidt value that is noise
    assert near(chain.fidelity(truth), 1, 0.06)


def test_a_chain_agrees_with_the_dense_fit():
    shadow = simulate_shadow("cluster", 40, qubits=5, local_noise=0.04, weak_gates={1: 0.6}, seed=0)
    chain, fit = state.fit(shadow, "mps"), state.fit(shadow)
    assert np.linalg.norm(chain.rho - fit.rho) < 0.08
    assert_allclose(chain.rho, dense(chain.tensors), atol=1e-12)
    for ours, theirs in [(chain.fidelity("cluster"), fit.fidelity("cluster")), (chain.purity, fit.purity)]:
        assert ours.low < theirs.high
        assert theirs.low < ours.high
        assert ours.high - ours.low < 0.05


def test_noise_on_each_qubit_gives_its_known_figures(noisy):
    assert noisy._learnt.lean.weight == 1
    assert near(noisy.fidelity("cluster"), 0.97**8, 0.12)  # over seeds, the width is 0.05 to 0.10
    assert near(noisy.purity, (0.97**2 + 3 * 0.01**2) ** 8, 0.18)
    assert near(noisy.expect("Z2X3Z4"), 0.96**3, 0.12)
    assert near(noisy.entanglement[3], 1, 0.1)
    assert_allclose(sum(noisy.qubit_errors("cluster")), -math.log(noisy.fidelity("cluster")), atol=0.01)


def test_the_error_of_each_qubit_is_held_by_its_interval():
    runs = (simulate_shadow("cluster", 40, qubits=24, bases=500, local_noise=0.01, seed=k) for k in range(4))
    inner = [error for run in runs for error in state.fit(run).qubit_errors("cluster")[1:-1]]
    assert np.mean([error.low < -math.log(1 - 0.0075) < error.high for error in inner]) > 0.88


def test_noise_between_gates_frees_the_kraus_indices():
    ideal, truth = (brickwork(np.random.default_rng(2), 8, 4, noise) for noise in (0, 0.02))
    chain = state.fit(simulate_shadow(truth, 5, qubits=8, bases=4000, seed=0), "mps")
    assert chain._learnt.lean is None or chain._learnt.lean.weight < 1
    assert near(chain.fidelity(ideal), np.vdot(dense(ideal), dense(truth)).real, 0.1)


def test_the_decay_of_a_w_state_is_seen():
    """Its shots show no flips, so depolarising noise does not raise the likelihood."""
    decay = np.array([[[1, 0], [0, 0.9**0.5]], [[0, 0.1**0.5], [0, 0]]])
    truth = [after(decay, tensor) for tensor in as_chain("w", 16)]
    chain = state.fit(simulate_shadow(truth, 10, qubits=16, seed=0))
    assert near(chain.fidelity("w"), 0.9, 0.06)


def test_rotations_that_miss_their_mark_withhold_the_purity(rng):
    unitaries = draw_unitaries(rng, 1000, 6, True)
    slips = expm(-0.5j * np.tensordot(rng.normal(0, 0.15, (1000, 6, 3)), PAULIS[1:], 1))
    ket = state.named_state("010101")
    chain = state.fit(Shadow.from_unitaries(unitaries, measure(rng, ket, slips @ unitaries, 30)), "mps")
    assert np.linalg.norm(chain.rho) ** 2 < 0.92
    assert chain.purity.value == chain.shadow.purity().value
    assert "rotations" in str(chain)
    assert chain.fidelity(ket).value < 0.95 < 0.99 < chain.fidelity(ket).high


def test_entanglement_that_reads_as_noise_is_seen_by_repeated_shots(rng):
    ket, unitaries = rng.normal(size=(256, 2)) @ [1, 1j], draw_unitaries(rng, 200, 8, True)
    outcomes = measure(rng, ket / np.linalg.norm(ket), unitaries, 100)
    mixed = Purification.of([np.eye(2, dtype=complex).reshape(1, 2, 2, 1)] * 8)
    assert excess(mixed, Shadow.from_unitaries(unitaries, outcomes).by_basis, None, rng).hidden > 10
    noise = Shadow.from_unitaries(unitaries, rng.integers(2, size=outcomes.shape))
    assert excess(mixed, noise.by_basis, None, rng) == (0, 0)


def test_readout_error_is_not_blamed_on_the_state():
    readout = [[0.98, 0.05], [0.02, 0.95]]
    shadow = simulate_shadow("cluster", 5, qubits=8, readout=readout, seed=0)
    calibration = {bit * 8: {} for bit in "01"}
    for bit, row in calibration.items():
        found = simulate_shadow(bit, 2000, qubits=8, bases=["Z" * 8], readout=readout, seed=1).by_basis
        for outcome, count in zip(found.bits, found.count, strict=True):
            row["".join(map(str, outcome))] = count
    assert near(state.fit(shadow, "mps", readout=calibration).fidelity("cluster"), 1, 0.15)
    assert state.fit(shadow, "mps").fidelity("cluster").high < 0.8


def test_any_local_bases_serve(rng):
    truth, unitaries = random_chain(rng, [2] * 5, 1), draw_unitaries(rng, 300, 6, True)
    ket = np.linalg.eigh(dense(truth))[1][:, -1]
    chain = state.fit(Shadow.from_unitaries(unitaries, measure(rng, ket, unitaries, 20)), "mps")
    assert near(chain.fidelity(ket), 1, 0.03)


def test_too_small_a_bond_withholds_the_figures(rng):
    truth = brickwork(rng, 30, 4)
    chain = state.fit(simulate_shadow(truth, 1, qubits=30, bases=5000, seed=0), bond=2)
    for figure in (chain.fidelity(truth), chain.purity, chain.entanglement[5]):
        assert isinstance(figure, Withheld)
        assert math.isnan(figure)
        assert "bond" in figure.reason
    assert chain.expect("Z0Z1") == chain.shadow.expect("Z0Z1")
    assert chain.summary(truth).to_json()["fidelity"] is None


def test_garbage_shots_are_counted():
    chain = state.fit(simulate_shadow("cluster", 5, qubits=20, noise=0.05, seed=0))
    fidelity = chain.fidelity("cluster")
    assert_allclose([chain.garbage, fidelity.value], [0.05, 0.95], atol=0.015)
    assert fidelity.low < 0.95
    assert fidelity.high > 0.99
    assert "random bits" in str(chain)


def test_a_ghz_phase_is_withheld_until_the_suggested_bases_are_added():
    truth = ghz(30, 2.0)
    chain = state.fit(simulate_shadow(truth, 5, qubits=30, seed=0))
    assert isinstance(chain.fidelity(truth), Withheld)
    assert "X or Y" in chain.problems["bases"]
    chain = chain.update(simulate_shadow(truth, 5, qubits=30, bases=chain.suggest(200), seed=1))
    assert near(chain.fidelity(truth), 1, 0.06)
    assert near(chain.fidelity("ghz"), math.cos(1) ** 2, 0.15)


def test_bases_that_are_not_random_are_found_out():
    chain = state.fit(simulate_shadow("cluster", 500, qubits=14, bases=["XZ" * 7, "ZX" * 7], seed=0))
    assert isinstance(chain.purity, Withheld)
    assert "at random" in chain.problems["bases"]


def test_further_shots_go_on_from_the_fit(noisy, monkeypatch):
    more = simulate_shadow("cluster", 10, qubits=8, bases=600, local_noise=0.04, seed=2)
    monkeypatch.setattr("ketlearn.state.models.chain.learning.adam", None)
    later = noisy.update(more)
    assert (noisy.shadow.shots, later.shadow.shots) == (10_000, 16_000)
    assert near(later.fidelity("cluster"), 0.97**8, 0.05)
    with pytest.raises(TypeError, match="not callable"):  # past twice the shots, it searches afresh
        later.update(more)


def test_targets_and_observables_are_those_of_any_result(noisy):
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import SparsePauliOp

    circuit = QuantumCircuit(8)
    circuit.h(range(8))
    circuit.cz(range(7), range(1, 8))
    for target in (circuit, state.named_state("cluster", 8)):
        assert_allclose(noisy.fidelity(target), noisy.fidelity("cluster"))
    one, two, operator = noisy.expect(["X0Z1", "ZXZIIIII", SparsePauliOp("IIIIIIZX")])
    assert_allclose([noisy.expect("2*X0Z1 - Z0X1Z2 + 1"), operator], [2 * one - two + 1, one])
    assert near(noisy.expect("0" * 8), 2**-8, 0.004)
    assert "Purity" in str(noisy)
    assert "<table" in noisy._repr_html_()


def test_quimb_gets_the_same_state(noisy):
    assert_allclose(noisy.to_quimb().to_dense(), noisy.rho, atol=1e-12)


def test_a_saved_chain_is_the_same(noisy, tmp_path):
    noisy.save(path := tmp_path / "chain.npz")
    again = state.load(path)
    assert str(again.summary("cluster", "X0Z1")) == str(noisy.summary("cluster", "X0Z1"))
    assert_allclose(again.rho, noisy.rho, atol=1e-12)


@pytest.mark.parametrize("name", ["settings", "basis", "count", "bits", "tensors4"])
@pytest.mark.parametrize("damage", [lambda a: a[:-1], lambda a: a - 1e9, lambda a: a + 10**6 * (a == a)])
def test_a_damaged_file_is_refused_before_a_kernel_sees_it(noisy, tmp_path, name, damage):
    noisy.save(path := tmp_path / "chain.npz")
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {name: damage(arrays[name])})
    try:
        again = state.load(path)
    except InputError:
        return
    assert again.shadow.by_basis.axes.max() <= 2
    assert 0 <= again.purity.low <= 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: state.fit(Shadow.from_arrays(*np.zeros((2, 300, 2001), int))), "limit of 2000"),
        (lambda c: state.fit(c.shadow, "mps", bond=33), "limit of 32"),
        (lambda c: state.fit(c.shadow, bond=2), "bond is for a chain"),
        (lambda c: state.fit(c.shadow, "mps", gap=1), "takes no"),
        (lambda c: state.fit({"ZZ": {"00": 9}}, "mps"), "280 shots"),
        (lambda c: state.fit({"ZI": {"00": 900}, "XX": {"00": 900}}, "mps"), "qubit 1 unmeasured"),
        (lambda c: state.fit({"Z" * 13: {"0" * 13: 900}}, "mle"), "give the method mps"),
        (lambda c: c.fidelity(np.eye(256) / 256), "mixed"),
        (lambda c: c.fidelity("bell"), "2 qubits"),
        (lambda c: c.update(simulate_shadow("ghz", 1, qubits=9, bases=1)), "same qubits"),
        (lambda c: simulate_shadow("ghz", 10**6, qubits=100), "limit"),
        (lambda c: simulate_shadow("ghz", qubits=9, weak_gates={8: 1}), "from 0 to 7"),
    ],
)
def test_bad_input_is_refused(noisy, call, message):
    with pytest.raises(InputError, match=message):
        call(noisy)
