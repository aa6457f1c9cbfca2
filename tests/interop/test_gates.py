"""Process tomography through Qiskit, qiskit-experiments and PennyLane, against their own matrices."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError, process
from ketlearn.interop import pennylane as kp
from ketlearn.interop import qiskit as kq

pytest.importorskip("qiskit_experiments")
pytest.importorskip("pennylane")

import pennylane as qml
from qiskit import ClassicalRegister, QuantumCircuit, qasm2, qasm3, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import CXGate, RXGate, RYGate
from qiskit.quantum_info import PTM, Choi, Clifford, Operator
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from qiskit_experiments.framework import ExperimentData
from qiskit_experiments.library import MitigatedProcessTomography, ProcessTomography, StateTomography
from qiskit_experiments.library.tomography import basis

from tests.interop.test_experiments import both
from tests.interop.test_qiskit import misreading, plus_i, run

TILTED = basis.LocalPreparationBasis("tilted", [RXGate(0.2), RXGate(2.0), RXGate(4.2), RYGate(1.3)])


def skew(first=0, second=1, width=2):
    """Neither symmetric nor real, and changed by swapping its qubits."""
    circuit = QuantumCircuit(width)
    circuit.ry(0.9, first)
    circuit.cx(first, second)
    circuit.rx(-0.6, second)
    circuit.s(first)
    return circuit


def skew_tape(first=0, second=1):
    qml.RY(0.9, first)
    qml.CNOT([first, second])
    qml.RX(-0.6, second)
    qml.S(first)


def distance(one, other):
    return np.abs(np.asarray(one) - np.asarray(other)).max()


def ours(counts, **options):
    return process.fit(counts, "linear", **options)


@pytest.fixture(scope="module")
def sampled():
    circuits = kq.process_circuits(skew())
    return circuits, run(circuits, 2000)


def test_the_choi_matrix_is_qiskits(sampled):
    matrix = Operator(skew()).data
    assert min(distance(Choi(Operator(m)), Choi(skew())) for m in (matrix.T, matrix.conj())) > 0.3
    gate = process.fit(kq.read_process(sampled[1]))
    assert distance(kq.choi(gate), Choi(skew())) < 0.04
    assert_allclose(PTM(kq.choi(gate)).data, gate.ptm, atol=1e-12)
    for target in skew(), skew().to_gate(), Operator(skew()), Choi(skew()), matrix:
        assert gate.fidelity(target) > 0.99


def test_every_form_of_result_gives_the_same_counts(sampled):
    circuits, result = sampled
    counts, plain = kq.read_process(result), [dict(each) for each in result.get_counts()]
    pairs = [(a + b, c + d) for a in "01+R" for b in "01+R" for c in "XYZ" for d in "XYZ"]
    nested = {label: {} for label, _ in pairs}
    for (label, letters), each in zip(pairs, plain, strict=True):
        nested[label][letters] = each
    for arguments in (result.get_counts()[::-1],), (plain, circuits), (plain, pairs), (nested,):
        other = kq.read_process(*arguments)
        assert (other.settings, other.observed.tolist()) == (counts.settings, counts.observed.tolist())
    assert len(kq.read_process([result, result]).joint.repeats.observed) == 2
    with pytest.raises(InputError, match="are for read_process"):
        kq.read_counts(result)
    with pytest.raises(InputError, match=r"pair \(input, basis\)"):
        kq.read_process(plain, [basis for _, basis in pairs])
    with pytest.raises(InputError, match="it measured '00_to_XX'"):
        kq.read_process(result, [("01", "XX"), *pairs[1:]])


@pytest.mark.parametrize(("qubits", "circuit"), [([1, 0], skew(1, 0)), ([3, 1], skew(3, 1, 4))])
def test_chosen_qubits_and_a_register_of_the_users(qubits, circuit, tmp_path):
    circuit = circuit.copy()
    circuit.add_register(ClassicalRegister(3))
    circuit.measure(0, 1)
    result = SamplerV2(seed=0).run(kq.process_circuits(circuit, qubits), shots=1000).result()
    ours(kq.read_process(result)).save(tmp_path / "gate.npz")
    gate = process.load(tmp_path / "gate.npz")
    assert distance(kq.choi(gate), Choi(skew())) < 0.1
    assert gate.shot_noise_only().fidelity(circuit) > 0.95
    assert gate.fidelity(qml.tape.make_qscript(skew_tape)(*qubits)) > 0.95


def test_a_routed_gate_goes_in_and_comes_out_on_different_qubits():
    routed = transpile(
        skew(),
        basis_gates=["rz", "sx", "x", "cx"],
        coupling_map=[[0, 1], [1, 2], [2, 3]],
        initial_layout=[3, 0],
        seed_transpiler=0,
    )
    assert routed.layout.initial_index_layout()[:2] != routed.layout.final_index_layout()
    circuits = kq.process_circuits(routed)
    assert set().union(*(each.count_ops() for each in circuits)) <= {
        "rz",
        "sx",
        "x",
        "cx",
        "barrier",
        "measure",
    }
    model = misreading({0: (0.02, 0.2), 1: (0.15, 0.02), 2: (0.01, 0.1), 3: (0.1, 0.04)})
    result = run(circuits + 20 * kq.calibration_circuits(circuits), 1000, noise_model=model)
    counts = kq.read_process(result)
    assert ours(counts).fidelity(skew()) < 0.85
    assert process.fit(counts, readout=kq.read_calibration(result)).fidelity(skew()) > 0.97


def test_six_inputs_of_a_bare_gate_survive_openqasm():
    circuits = kq.process_circuits(RXGate(0.7), inputs=6)
    legacy = qasm2.LEGACY_CUSTOM_INSTRUCTIONS
    circuits = [qasm2.loads(qasm2.dumps(each), custom_instructions=legacy) for each in circuits]
    assert "ketlearn_m_to_X" in qasm3.dumps(circuits[9])
    gate = process.fit(kq.read_process(run(circuits, 4000)))
    assert distance(gate.choi, Choi(RXGate(0.7))) < 0.03
    assert not gate.rejected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gate": "cz"}, "Give one QuantumCircuit or gate"),
        ({"gate": QuantumCircuit(6)}, "five qubits"),
        ({"gate": QuantumCircuit(5), "inputs": 6}, "past the limit of 1,000,000"),
        ({"gate": CXGate(), "inputs": 5}, "Give 4 or 6"),
        ({"gate": CXGate(), "inputs": ["0"]}, "needs 2 of"),
        ({"gate": CXGate(), "inputs": ["0Q"]}, "Unknown preparation"),
    ],
)
def test_bad_circuits(arguments, message):
    with pytest.raises(InputError, match=message):
        kq.process_circuits(**arguments)


def test_targets_of_three_libraries():
    qutip = pytest.importorskip("qutip")
    gate = ours(process.simulate("cx", 500, seed=0))  # the left qubit controls, and that is Qiskit's 1
    circuit, right = QuantumCircuit(2), gate.fidelity("cx").value
    circuit.cx(1, 0)
    same = [circuit, Clifford(circuit), qml.CNOT([0, 1]), qml.CNOT(["c", "a"]), lambda: qml.CNOT([0, 1])]
    for target in *same, qutip.gates.cnot():
        assert gate.fidelity(target).value == pytest.approx(right)
    for target in CXGate(), qml.CNOT([1, 0]):
        assert gate.fidelity(target).value == pytest.approx(1 / 16, abs=0.02)
    assert gate.fidelity(qml.X(1)).value == pytest.approx(gate.fidelity("i,x").value)
    assert ours(process.simulate(skew(), 500, seed=0)).fidelity(Operator(skew()).data) > 0.9
    circuit.reset(0)
    for target in circuit, qml.AmplitudeDamping(0.1, 0):
        with pytest.raises(InputError, match="has no unitary"):
            gate.fidelity(target)
    with pytest.raises(InputError, match="has no unitary"):
        gate.fidelity(RXGate(Parameter("t")).control())
    for target, message in (qml.X(5), "on the wires"), (CXGate, "the class"), (lambda: np.eye(4), "no gate"):
        with pytest.raises(InputError, match=message):
            gate.fidelity(target)


@pytest.mark.parametrize(
    "options",
    [
        {"preparation_indices": [1, 0]},
        {"preparation_indices": [1], "measurement_indices": [1, 0]},
        {
            "preparation_indices": [0],
            "measurement_indices": [1],
            "preparation_basis": basis.Pauli6PreparationBasis(),
        },
        {"preparation_indices": [0], "preparation_basis": TILTED},
        {
            "preparation_indices": [1],
            "measurement_indices": [1],
            "measurement_basis": basis.LocalMeasurementBasis(
                "tilted", [RXGate(0.3), RYGate(1.2), RXGate(1.9)]
            ),
        },
    ],
)
def test_the_fitter_finds_the_channel_that_qiskit_does(options):
    (theirs,), (found,) = both(ProcessTomography(skew(), **options), fitter_options={"method": "mle"})
    assert found.value.dim == theirs.value.dim
    assert distance(found.value, theirs.value) < 0.06
    assert found.value.is_cptp(atol=1e-6)
    assert found.fitter_metadata["gap"] <= 1


def test_a_mitigated_experiment_is_fitted_and_read_with_its_calibration():
    experiment = MitigatedProcessTomography(
        skew(), physical_qubits=[2, 0], preparation_indices=[1], measurement_indices=[1]
    )
    experiment.analysis.set_options(fitter=kq.fitter, target=None)
    backend = AerSimulator(noise_model=misreading({0: (0.03, 0.2), 2: (0.2, 0.02)}), max_parallel_threads=1)
    data = experiment.run(backend, shots=10_000, seed_simulator=2).block_for_results()
    turned = Choi(RXGate(-0.6)).data, Choi(RXGate(np.pi - 0.6)).data
    truth = np.cos(0.45) ** 2 * turned[0] + np.sin(0.45) ** 2 * turned[1]
    assert distance(data.analysis_results("state", dataframe=True).iloc[0].value, truth) < 0.04
    counts = kq.read_process(data)
    assert distance(process.fit(counts, readout=kq.read_calibration(data)).choi, truth) < 0.04
    assert distance(process.fit(counts).choi, truth) > 0.1
    bare = ExperimentData()
    bare.add_data(data.data())
    with pytest.raises(InputError, match="lost their experiment"):
        kq.read_process(bare)
    assert_allclose(kq.read_process(bare, experiment=experiment).observed, counts.observed)
    with pytest.raises(InputError, match="with read_process"):
        kq.read_counts(data)


def test_the_data_of_a_state_experiment():
    data = StateTomography(plus_i()).run(AerSimulator(), shots=100, analysis=None, seed_simulator=0)
    counts = kq.read_counts(data)
    assert counts.observed[counts.bases.index("ZY")].tolist() == [100, 0, 0, 0]
    with pytest.raises(InputError, match="no readout calibration"):
        kq.read_calibration(data)


@pytest.mark.parametrize("wires", [["a", "b"], ["b", "a"]])
def test_pennylane_tapes(wires):
    tapes = kp.process_tapes(skew_tape, wires, args=["a", "b"]) + kp.calibration_tapes(wires)
    results = qml.execute(tapes, qml.device("default.qubit", seed=0))
    gate = ours(kp.read_process(results, copy.deepcopy(tapes)), readout=kp.read_calibration(results, tapes))
    assert distance(gate.choi, Choi(skew(wires.index("b"), wires.index("a")))) < 0.1
    assert gate.fidelity(lambda: skew_tape("a", "b")) > 0.95
    states = [
        qml.execute([qml.tape.QuantumScript([qml.H("b"), *gates], [qml.density_matrix(wires)])], device)[0]
        for gates in ([kp.channel(gate)], qml.tape.make_qscript(skew_tape)("a", "b").operations)
        for device in [qml.device("default.mixed", wires=wires)]
    ]
    assert distance(*states) < 0.05
    with pytest.raises(InputError, match="are for read_process"):
        kp.read_counts(results, tapes)


def test_six_inputs_of_a_noisy_operator():
    tapes = kp.process_tapes(qml.AmplitudeDamping(0.3, "q"), inputs=6, shots=5000)
    gate = process.fit(kp.read_process(qml.execute(tapes, qml.device("default.mixed", seed=0)), tapes))
    root = 0.7**0.5
    assert_allclose(gate.ptm, np.diag([1, root, root, 0.7]) + np.diag([0.3], -3), atol=0.04)
    assert not gate.rejected
