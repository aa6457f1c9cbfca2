"""Loaders on noisy devices, against Aer."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError, loader
from ketlearn.loader.grow.backends import backend_named, error_rates
from ketlearn.loader.grow.candidate import Candidate
from ketlearn.loader.grow.noise import DeviceNoise

aer = pytest.importorskip("qiskit_aer")
RETURNS = 0.008 * np.random.default_rng(0).standard_t(4, 5000)
fit = partial(loader.fit, RETURNS, 5, holdout=0, effort=0.3)


def under(noise, circuit):
    circuit.save_probabilities()
    simulator = aer.AerSimulator(method="density_matrix", noise_model=noise, max_parallel_threads=1)
    return simulator.run(circuit).result().data()["probabilities"]


def depolarising(rate):
    noise = aer.noise.NoiseModel()
    noise.add_all_qubit_quantum_error(aer.noise.depolarizing_error(4 / 3 * rate, 2), "cz")
    return noise


def variation(p, q):
    return np.abs(p - q).sum() / 2


def device(qubits=9):
    from qiskit.providers.fake_provider import GenericBackendV2
    from qiskit.transpiler import CouplingMap

    return GenericBackendV2(
        qubits, ["cz", "sx", "rz", "x"], coupling_map=CouplingMap.from_ring(qubits), seed=1
    )


@pytest.mark.parametrize("qubits", [2, 5])
def test_the_noisy_outcomes_are_aers(qubits, rng):
    pairs = np.sort([rng.choice(qubits, 2, replace=False) for _ in range(6)])
    candidate, rates = (
        Candidate(pairs, rng.uniform(-3, 3, qubits + 12)),
        rng.uniform(0, 0.05, (qubits, qubits)),
    )
    ours = DeviceNoise(rates, rng.uniform(0, 0.01, qubits), rng.uniform(0, 0.05, qubits))
    theirs, readout = aer.noise.NoiseModel(), np.ones((1, 1))
    for a, b in {tuple(pair) for pair in pairs.tolist()}:
        theirs.add_quantum_error(aer.noise.depolarizing_error(4 / 3 * rates[a, b], 2), "cz", [a, b])
    for qubit, (turn, flip) in enumerate(zip(ours.rotations, ours.readout, strict=True)):
        theirs.add_quantum_error(aer.noise.depolarizing_error(2 * turn, 1), "ry", [qubit])
        readout = np.kron([[1 - flip, flip], [flip, 1 - flip]], readout)
    circuit = loader.Model(*candidate.circuit(), loader.Grid.of_indices(qubits)).to_qiskit()
    expected = readout @ under(theirs, circuit)
    assert variation(ours.probabilities(candidate), expected) < 0.03 * variation(
        candidate.probabilities(), expected
    )


def test_the_chosen_circuit_is_as_good_as_the_best_length():
    plain, chosen = [fit(gates=gates) for gates in range(2, 13)], []
    for rate in 0.002, 0.03:
        chosen.append(model := fit(error_rate=rate))
        noisy = under(depolarising(rate), model.to_qiskit())
        best = min(variation(under(depolarising(rate), each.to_qiskit()), each.target) for each in plain)
        assert variation(noisy, model.target) < 1.1 * best
        assert variation(noisy, model.noisy) < 0.002
    assert fit(error_rate=0.1).gates < chosen[0].gates - 3  # at 0.03, 7 to 11 gates are about as good
    shorter = fit(error_rate=0.03, gates=model.gates - 1)
    assert shorter.gates < model.gates
    assert shorter.noisy_distances.tv >= model.noisy_distances.tv


def test_a_backend_gives_its_best_qubits_and_a_circuit_that_runs_there(tmp_path):
    backend = device()
    for qubit in 1, 8:
        backend.target["measure"][(qubit,)].error = 0.2
    for pair in (2, 3), (3, 2):
        backend.target["cz"][pair].error = 1
    fit(backend=backend).save(tmp_path / "m.npz")
    model = loader.load(tmp_path / "m.npz")
    assert sorted(model.layout) == [3, 4, 5, 6, 7]
    circuit = model.to_qiskit(backend, measure=True)
    assert circuit.count_ops()["cz"] <= model.gates
    simulator = aer.AerSimulator.from_backend(backend, method="density_matrix", max_parallel_threads=1)
    counts = simulator.run(circuit, shots=100_000, seed_simulator=0).result().get_counts().int_outcomes()
    measured = np.bincount(list(counts), list(counts.values()), 32) / 100_000
    assert variation(measured, model.noisy) < 0.015
    again = loader.resume(model, effort=0.1)
    assert again.layout == model.layout
    assert again.noisy_distances.tv <= model.noisy_distances.tv + 1e-9


@pytest.mark.parametrize(
    "coupling",
    [
        [(0, 1), (12, 13), (13, 17), (17, 30), (30, 29), (30, 31)],
        [(40, 7), (40, 8), (40, 9), (40, 1000)],
    ],
)
def test_any_connected_part_of_a_coupling_map_will_do(coupling):
    from qiskit import qasm2

    model = fit(coupling=coupling, effort=0.05)
    circuit = qasm2.loads(model.to_qasm(physical=True, measure=True))
    used = [(op.name, {circuit.find_bit(qubit).index for qubit in op.qubits}) for op in circuit.data]
    assert all(qubits in map(set, coupling) for name, qubits in used if name == "cz")
    assert [qubits for name, qubits in used if name == "measure"] == [{qubit} for qubit in model.layout]
    assert model.kl < 0.05


def test_backends_that_cannot_serve_are_named():
    with pytest.raises(InputError, match="reports no errors"):
        fit(backend=aer.AerSimulator())
    with pytest.raises(InputError, match="needs 5 joined qubits, but the device has at most 3"):
        fit(backend=device(3))


def test_backends_by_name(monkeypatch):
    runtime = pytest.importorskip("qiskit_ibm_runtime")
    pairs, _, readout = error_rates("fake_manila")
    assert list(pairs) == [(0, 1), (1, 2), (2, 3), (3, 4)]
    manila = runtime.fake_provider.FakeManilaV2().properties()
    assert_allclose(readout, [manila.readout_error(qubit) for qubit in range(5)])
    assert pairs[1, 2] >= manila.gate_error("cx", [1, 2])
    with pytest.raises(InputError, match="no snapshot"):
        backend_named("fake_nowhere")

    class Account:
        def backend(self, name):
            raise runtime.exceptions.IBMError(f"no {name}")

    monkeypatch.setattr(runtime, "QiskitRuntimeService", Account)
    with pytest.raises(InputError, match=r"account.*no ibm_nowhere"):
        backend_named("ibm_nowhere")
