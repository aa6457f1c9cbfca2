"""A gate's matrices and figures, against Qiskit and their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import quantum_info
from qiskit.circuit import library
from scipy.stats import unitary_group

from ketlearn import process
from ketlearn.process.coherent import NearestUnitary
from tests.oracles import channels
from tests.oracles.channels import rotation
from tests.oracles.dense import pauli_matrix, words
from tests.oracles.rates import covers

CZ = np.diag([1, 1, 1, -1.0])


def fitted(kraus, shots, rng, method="auto", **options):
    return process.fit(process.simulate(kraus, shots, seed=rng, **options), method)


def test_the_simulator_draws_from_the_definition(rng):
    kraus = channels.random_channel(4, 4, 2, rng)
    counts = process.simulate(kraus, 10**8, inputs=6, seed=rng)
    expected = [channels.probabilities(kraus, [label], [basis])[0, 0] for label, basis in counts.settings]
    assert len(expected) == 36 * 9
    assert_allclose(counts.observed / 10**8, expected, atol=3e-4)


def test_the_matrices_and_figures_are_qiskits(rng):
    unitary, kraus = channels.noisy_gate("damping", 2, rng)
    gate, truth = fitted(kraus, 10**9, rng, "mle"), quantum_info.Kraus(list(kraus))
    assert_allclose(gate.choi, quantum_info.Choi(truth).data, atol=1e-3)
    found, target = quantum_info.Choi(gate.choi), quantum_info.Operator(unitary)
    assert_allclose(gate.ptm, quantum_info.PTM(found).data, atol=1e-9)
    assert_allclose(4 * gate.chi, quantum_info.Chi(found).data, atol=1e-9)
    assert gate.fidelity(unitary).value == pytest.approx(quantum_info.process_fidelity(found, target))
    average = quantum_info.average_gate_fidelity(found, target)
    assert gate.average_fidelity(unitary).value == pytest.approx(average)
    assert gate.unitarity.value == pytest.approx(channels.unitarity(gate.kraus))
    assert gate.ptm_entry("XY", "ZI").value == pytest.approx(gate.ptm[6, 12])


@pytest.mark.parametrize(
    ("name", "theirs"),
    {
        "cnot": library.CXGate(),
        "CH": library.CHGate(),
        "ecr": library.ECRGate(),
        "iswap": library.iSwapGate(),
        "sqrt_iswap": library.XXPlusYYGate(-np.pi / 2),
        "toffoli": library.CCXGate(),
        "sx": library.SXGate(),
        "tdg": library.TdgGate(),
        "rzx(0.3)": library.RZXGate(0.3),
        "cp(-3*pi/4)": library.CPhaseGate(-0.75 * np.pi),
        "ms": library.RXXGate(np.pi / 2),
    }.items(),
)
def test_named_gates_are_qiskits_with_the_first_qubit_left(name, theirs):
    assert_allclose(process.named_gate(name), quantum_info.Operator(theirs).reverse_qargs().data, atol=1e-12)


def test_the_average_fidelity_of_an_isometry(rng):
    isometry = unitary_group.rvs(4, random_state=rng)[:, :2]
    gate = fitted(channels.damping(2, 0.2) @ isometry, 10**4, rng, "mle")
    kets = np.array([channels.ket(letter) for letter in "01+-RL"])  # a design
    overlaps = np.einsum("po,koi,pi->pk", (kets @ isometry.T).conj(), gate.kraus, kets)
    assert gate.average_fidelity(isometry).value == pytest.approx(np.sum(abs(overlaps) ** 2) / 6)


def test_the_figures_are_unbiased_and_cover(rng):
    unitary, kraus = channels.noisy_gate("10% white noise", 1, rng)
    truths = channels.fidelity(kraus, unitary), channels.unitarity(kraus), channels.ptm(kraus)[1, 2]
    gates = [fitted(kraus, 1000, rng) for _ in range(200)]
    found = [(gate.fidelity(unitary), gate.unitarity, gate.ptm_entry("X", "Y")) for gate in gates]
    for column, truth in zip(zip(*found, strict=True), truths, strict=True):
        values = [estimate.value for estimate in column]
        assert abs(np.mean(values) - truth) < 0.3 * np.std(values)
        assert 0.9 <= np.mean([covers(estimate, truth) for estimate in column]) <= 0.995


@pytest.mark.parametrize("qubits", [2, 3])
def test_the_transfer_matrix_lies_in_its_intervals(qubits, rng):
    kraus = channels.noisy_gate("10% white noise", qubits, rng)[1]
    (low, high), truth = fitted(kraus, 1000, rng).ptm_intervals, channels.ptm(kraus)
    assert 0.9 < np.mean(((low <= truth) & (truth <= high))[1:]) < 0.99
    assert_allclose([low[0], high[0]], [truth[0], truth[0]], atol=1e-6)


def test_too_few_inputs_widen_the_intervals(rng):
    kraus = channels.white(2, 0.04) @ CZ
    whole = fitted(kraus, 1000, rng).fidelity("cz")
    gate = fitted(kraus, 1000, rng, inputs=words("01", 2))
    assert gate.fidelity("cz").low < 0.1 < whole.low  # a phase on each level would look the same
    assert covers(gate.fidelity("cz"), channels.fidelity(kraus, CZ))
    assert "Not measured" in str(gate.summary("cz"))


def test_a_wandering_phase_widens_the_intervals(rng):
    inputs, bases, held = words("01+R", 1), words("XYZ", 1), []
    for _ in range(30):
        sweeps = [channels.white(1, 0.1) @ rotation({"Z": 0.4 + 0.15 * rng.normal()}) for _ in range(8)]
        chances = np.concatenate([channels.probabilities(kraus, inputs, bases) for kraus in sweeps])
        gate = process.fit(
            process.Counts.from_table(inputs * 8, bases, channels.shots_of(chances, 4000, rng))
        )
        truth = 0.025 + 0.9 * (1 + np.cos(0.4) * np.exp(-(0.15**2) / 2)) / 2
        held.append([covers(own.fidelity("i"), truth) for own in (gate, gate.shot_noise_only())])
        assert gate.rejected
    assert np.mean(held, axis=0)[0] >= 0.85 > 0.6 > np.mean(held, axis=0)[1]


def test_planted_errors_are_named(rng):
    angles, rates = {"ZZ": 0.03, "XI": -0.05}, {"IZ": 0.01, "YX": 0.004}
    kraus = channels.pauli_noise(rates) @ rotation(angles) @ CZ
    gate = fitted(kraus, 10**6, rng)
    budget = gate.errors("cz")
    assert (list(budget.hamiltonian)[:2], list(budget.pauli)[:2]) == (["XI", "ZZ"], ["IZ", "YX"])
    assert [budget.hamiltonian[name].value for name in angles] == pytest.approx([*angles.values()], abs=1e-3)
    assert [budget.pauli[name].value for name in rates] == pytest.approx([*rates.values()], abs=7e-4)
    assert budget.incoherent.value == pytest.approx(0.014, abs=7e-4)
    assert budget.coherent.value == pytest.approx(0.986 - channels.fidelity(kraus, CZ), abs=1e-4)
    summary = gate.summary("cz")
    assert set(summary.standing_out(budget.hamiltonian)) == {"XI", "ZZ"}
    assert "XI -0.0" in str(summary)


def test_an_angle_moves_along_its_tangent(rng):
    unitary, kraus = channels.noisy_gate("a small environment", 2, rng)
    rho = channels.choi(rotation({"XZ": 0.4, "YI": 0.3}) @ kraus) / 4
    change = 1e-5 * (channels.choi(channels.random_channel(4, 4, 2, rng)) / 4 - rho)
    here, there = (NearestUnitary(matrix, unitary, (2, 2)) for matrix in (rho, rho + change))
    moved = [np.vdot(here.tangent(string), rho + change).real for string in range(1, 16)]
    assert_allclose(moved - here.angles[1:], (there.angles - here.angles)[1:], atol=1e-8)


@pytest.mark.parametrize("name", ["cz", "iswap", "h,sx"])
def test_the_best_z_rotations_mend_the_gate(name, rng):
    target = process.named_gate(name)

    def rz(angles):
        return rotation(dict(zip(["ZI", "IZ"], angles, strict=True)))

    kraus = channels.white(2, 0.04) @ rz([0.3, -0.2]) @ target @ rz([-0.1, 0.5])
    best = fitted(kraus, 10**5, rng).fidelity(target, free="z")
    assert best.value == pytest.approx(0.9625, abs=1e-3)
    assert channels.fidelity(rz(best.after) @ kraus @ rz(best.before), target) > 0.9624
    assert best.before.any() == (name == "h,sx")


def test_chi_acts_as_the_channel(rng):
    gate, rho = fitted(channels.random_channel(2, 2, 2, rng), 100, rng), np.array([[0.7, 0.2j], [-0.2j, 0.3]])
    strings = [pauli_matrix(letter) for letter in "IXYZ"]
    through = np.einsum("pq,pij,jk,qkl->il", gate.chi, strings, rho, strings)
    assert_allclose(through, channels.apply(gate.kraus, rho), atol=1e-12)
