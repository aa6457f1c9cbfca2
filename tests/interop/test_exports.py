"""The bit order of a loader in Cirq and in Braket."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError, loader

# Qubit 0 has no gate in the first, and a toolkit must not drop it. In the second, CX has a direction.
MODELS = [
    loader.Model(loader.Circuit(2, [("ry", 1)]), [2 * np.arcsin((7 / 8) ** 0.5)], loader.Grid.of_indices(2)),
    loader.Model(
        loader.ring(4, 2, entangler="chain"), np.arange(12).reshape(3, 4) * 0.7, loader.Grid.of_indices(4)
    ),
    loader.Model(loader.ring(3, 1), [[0.3, 1, 2], [1e-7, 0.5, -1]], loader.Grid.of_indices(3)),
]
# It always reads 001, and sits on a device's qubits 5, 2 and 3.
PLACED = replace(MODELS[2], angles=[[np.pi, 0, 0], [0, 0, 0]], settings={"layout": [5, 2, 3]})


@pytest.mark.parametrize("model", MODELS)
def test_cirq_gives_the_same_probabilities(model):
    pytest.importorskip("cirq")
    state = model.to_cirq().final_state_vector(dtype=np.complex128)
    assert_allclose(np.abs(state) ** 2, model.probabilities, atol=1e-12)


def test_cirq_measures_the_outcome_on_any_qubits():
    cirq = pytest.importorskip("cirq")
    for qubits in None, PLACED.layout[::-1], cirq.GridQubit.rect(1, 3)[::-1]:
        result = cirq.Simulator().run(PLACED.to_cirq(qubits, measure=True), repetitions=5)
        assert result.histogram(key="outcome") == {1: 5}
    with pytest.raises(InputError, match="needs 3 wires"):
        PLACED.to_cirq([0, 0, 1])


def run_on_braket(source, shots):
    simulator = pytest.importorskip("braket.default_simulator").StateVectorSimulator()
    return simulator.run(pytest.importorskip("braket.ir.openqasm").Program(source=source), shots=shots)


@pytest.mark.parametrize("model", MODELS)
def test_braket_gives_the_same_probabilities(model):
    result = run_on_braket(model.to_qasm("braket") + "#pragma braket result probability\n", 0)
    assert_allclose(result.resultTypes[0].value, model.probabilities, atol=1e-12)


@pytest.mark.parametrize(("measure", "physical"), [(False, False), (True, False), (True, True)])
def test_brakets_bit_strings_are_the_outcomes(measure, physical):
    result = run_on_braket(PLACED.to_qasm("braket", measure=measure, physical=physical), 3)
    assert np.array(result.measurements, int).tolist() == [[0, 0, 1]] * 3


def test_brakets_sdk_takes_the_circuit():
    simulator = pytest.importorskip("braket.devices").LocalSimulator()
    for model in MODELS:
        result = simulator.run(model.to_braket().probability(), shots=0).result()
        assert_allclose(result.values[0], model.probabilities, atol=1e-12)
    result = simulator.run(PLACED.to_braket(measure=True, physical=True), shots=3).result()
    assert result.measurement_counts == {"001": 3}
