"""A fit, a tracker and a shadow of the same shots take the same words, and mean the same qubits by them."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from ketlearn import InputError, state
from ketlearn.cli.main import app

Y, Z = np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])


@pytest.fixture(scope="module")
def counts():
    return state.simulate("+i 1", shots=2000, seed=0)


@pytest.fixture(scope="module", params=["fit", "tracker", "shadow"])
def result(request, counts):
    rows = dict(zip(counts.bases, counts.observed.astype(int).tolist(), strict=True))
    if request.param == "shadow":
        return state.Shadow.from_dict({basis: dict(enumerate(row)) for basis, row in rows.items()})
    if request.param == "fit":
        return state.fit(counts)
    tracker = state.Tracker(2)
    for basis, row in rows.items():
        tracker.update(basis, row)
    return tracker


def test_observables(result):
    info, qml, qutip = map(pytest.importorskip, ["qiskit.quantum_info", "pennylane", "qutip"])
    matrix = np.kron(Y, np.eye(2)) - 0.5 * np.kron(Y, Z)
    forms = ["Y0 - 0.5*Y0Z1", {"YI": 1, "YZ": -0.5}, matrix, qutip.Qobj(matrix), info.Operator(matrix)]
    forms += [info.SparsePauliOp(["YI", "YZ"], [1, -0.5]), qml.Y(0) - 0.5 * qml.Y(0) @ qml.Z(1)]
    assert [each.value for each in result.expect(forms)] == pytest.approx([1.5] * len(forms), abs=0.02)
    assert result.expect("01").value == pytest.approx(0.5, abs=0.05)
    with pytest.raises(InputError, match="no qubit 2"):
        result.expect("Z2")


def test_targets(result):
    qiskit, qutip = map(pytest.importorskip, ["qiskit", "qutip"])
    circuit = qiskit.QuantumCircuit(2)
    circuit.x(0)
    circuit.rx(-np.pi / 2, 1)
    tensors = [np.reshape(ket, (1, 2, 1, 1)) for ket in ([1, 1j], [0, 1])]
    for target in "R1", [0, 1, 0, 1j], tensors, circuit, qutip.Qobj([0, 1, 0, 1j]).dag():
        assert result.fidelity(target).value > 0.98
    assert result.fidelity("cluster").value == pytest.approx(0.25, abs=0.04)


def test_counts_from_qiskit_keep_the_circuits_numbers(tmp_path):
    qiskit = pytest.importorskip("qiskit")
    from qiskit.primitives import StatevectorSampler

    from ketlearn.interop import qiskit as bridge

    circuit, pair = qiskit.QuantumCircuit(3), qiskit.QuantumCircuit(2)
    for each, last in (circuit, 2), (pair, 1):
        each.x(0)
        each.rx(-np.pi / 2, last)
    run = StatevectorSampler(seed=np.random.default_rng(0)).run(
        bridge.measurement_circuits(circuit), shots=200
    )
    state.fit(bridge.read_counts(run)).save(tmp_path / "fit.npz")
    for found in (
        state.load(tmp_path / "fit.npz"),
        bridge.read_shadow(run),
        state.fit(bridge.read_shadow(run)),
    ):
        assert [each.value for each in found.expect(["Z0", "Y2", "YZZ"])] == pytest.approx(
            [-1, 1, -1], abs=0.05
        )
        assert found.fidelity(circuit).value > 0.95
        part = found.reduced([0, 2])
        assert min(part.fidelity(pair).value, part.fidelity("+i 1").value) > 0.95


def test_the_command(counts, tmp_path):
    pytest.importorskip("qiskit")
    rows = zip(counts.bases, counts.observed.astype(int), strict=True)
    lines = [f"{basis},{outcome:02b},{count}" for basis, row in rows for outcome, count in enumerate(row)]
    (tmp_path / "c.csv").write_text("\n".join(["basis,outcome,count", *lines]))
    (tmp_path / "c.qasm").write_text('OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; x q[0]; h q[1]; s q[1];')

    def run(command, *arguments):
        paths = str(tmp_path / "c.csv"), "--target", str(tmp_path / "c.qasm")
        return CliRunner().invoke(app, ["state", command, *paths, "--json", *arguments])

    found = json.loads(run("fit", "--expect", "Y0 - 0.5*Y0 Z1,YI IZ").stdout)
    assert found["expectations"] == pytest.approx({"Y0 - 0.5*Y0 Z1": 1.5, "YI": 1, "IZ": -1}, abs=0.02)
    assert min(found["fidelity"], json.loads(run("expect").stdout)["fidelity"]["value"]) > 0.98
    assert "decimal point" in str(run("fit", "--expect", "0,5*ZZ").exception)
