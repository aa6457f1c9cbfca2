import numpy as np
import pytest

from ketlearn import InputError, state
from ketlearn.interop.qiskit import fitter

pytest.importorskip("qiskit_experiments")

from qiskit import QuantumCircuit
from qiskit.circuit.library import RXGate, RYGate
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_experiments.library import MitigatedStateTomography, StateTomography
from qiskit_experiments.library.tomography.basis import LocalMeasurementBasis, PauliMeasurementBasis

from tests.interop.test_qiskit import lopsided, misreading, plus_i


def both(experiment, model=None, shots=3000, **options):
    """Return the states of Qiskit's fitter and of ours, from the same data."""
    backend = AerSimulator(noise_model=model, max_parallel_threads=1)
    # The experiment runs through a sampler, which ignores a seed set on the backend.
    run = experiment.run(backend, shots=shots, analysis=None, seed_simulator=2)
    data, found = run.block_for_results(), []
    for settings in ({}, {"fitter": fitter, **options}):
        experiment.analysis.set_options(**settings)
        done = experiment.analysis.run(data, replace_results=True).block_for_results()
        assert not done.errors()
        found.append([row for _, row in done.analysis_results("state", dataframe=True).iterrows()])
    return found


@pytest.mark.parametrize("indices", [None, [2, 0, 1], [2, 1]])
def test_the_same_state_as_qiskit_finds(indices):
    (theirs,), (ours,) = both(StateTomography(lopsided(), measurement_indices=indices))
    assert state.trace_distance(ours.value, theirs.value) < 0.04
    assert ours.fitter_metadata["fitter"] == "ketlearn_auto"


def test_options_reach_the_fit():
    options = {"method": "mle", "target": Statevector(plus_i()), "p_value": True}
    _, (ours,) = both(StateTomography(plus_i()), fitter_options=options)
    assert state.fidelity(ours.value, state.named_state("0+i")) > 0.99
    assert ours.fitter_metadata["fidelity"]["low"] > 0.98
    assert 0 < ours.fitter_metadata["p_value"] <= 1


def test_mitigation_follows_the_physical_qubits():
    model = misreading({0: (0.01, 0.03), 1: (0.15, 0.02), 3: (0.05, 0.25)})
    experiment = MitigatedStateTomography(lopsided(), physical_qubits=[3, 0, 1])
    (theirs,), (ours,) = both(experiment, model, 6000)
    ket = Statevector(lopsided())
    assert state.fidelity(ours.value, ket) > max(0.98, state.fidelity(theirs.value, ket))


def test_a_basis_that_is_not_pauli():
    tilted = LocalMeasurementBasis("tilted", [RXGate(0.3), RYGate(1.2), RXGate(1.9)])
    _, (ours,) = both(StateTomography(plus_i(), measurement_basis=tilted))
    assert state.fidelity(ours.value, state.named_state("0+i")) > 0.99


@pytest.mark.parametrize("given", [[0], [2, 0], [0, 1, 2]])
def test_conditioning_on_measured_qubits(given):
    experiment = StateTomography(lopsided())
    experiment.analysis.set_options(conditional_measurement_indices=given)
    if len(given) == 3:
        experiment.set_experiment_options(basis_indices=[([], [0, 1, 2]), ([], [0, 0, 1])])
    compare(*both(experiment), "conditional_measurement_index", "conditional_measurement_outcome")


def test_conditioning_on_the_circuits_bits():
    circuit = QuantumCircuit(3, 2).compose(lopsided())
    circuit.measure(0, 0)  # bit 1 stays 0, so two of the four conditions never occur
    experiment = StateTomography(circuit, measurement_indices=[2, 1], conditional_circuit_clbits=True)
    compare(*both(experiment), "conditional_circuit_outcome")


def compare(theirs, ours, *conditions):
    theirs, ours = ({tuple(row[name] for name in conditions): row for row in rows} for rows in (theirs, ours))
    assert ours.keys() == theirs.keys()
    assert len(ours) > 1
    for key, row in ours.items():
        assert row.conditional_probability == pytest.approx(theirs[key].conditional_probability, abs=0.02)
        assert np.abs(row.value.data - theirs[key].value.data).max() * row.conditional_probability < 0.02


def test_what_the_fitter_refuses():
    data = np.ones((1, 1, 2), int), np.array([2]), np.zeros((1, 1), int)
    with pytest.raises(InputError, match="that of its inputs"):
        fitter(*data, np.zeros((1, 1), int), PauliMeasurementBasis())
    with pytest.raises(InputError, match="no option 'metod'"):
        fitter(*data, np.zeros((1, 0), int), PauliMeasurementBasis(), metod="mle")
