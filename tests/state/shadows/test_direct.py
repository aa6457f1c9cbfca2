"""Direct fidelity estimation, against whole groups, dense matrices and Stim's samples."""

import itertools
import json

import numpy as np
import pytest
import stim
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from ketlearn import InputError, state
from ketlearn.cli.main import app
from ketlearn.state.readout import Readout
from ketlearn.state.shadows.groups import group_of
from ketlearn.state.states import as_target
from ketlearn.state.vocabulary import QubitNames
from tests.oracles.shadows import TURNS, measure
from tests.oracles.stabilisers import prepared, shots_of, true_fidelity
from tests.state.shadows.test_figures import FLIPS, READOUT, near


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["H 0", "H 1", "S 1", "S 3", "X 2", "CX 0 1", "CX 1 2", "CX 2 3", "CZ 0 3"])))
def test_the_cosets_are_the_group_with_its_signs(gates):
    circuit = stim.Circuit("\n".join(["I 3", *gates]))
    group, found = group_of(circuit, QubitNames(4)), []
    for axes in itertools.product(range(3), repeat=4):
        if coset := group.coset(np.array(axes, np.uint8)):
            for chosen in itertools.product([0, 1], repeat=len(coset.parities) - 1):
                support, odd = ([1, *chosen] @ part % 2 for part in coset)
                found.append(
                    "+-"[odd] + "".join("XYZ"[a] if on else "_" for a, on in zip(axes, support, strict=True))
                )
    whole = [stim.PauliString(4)]
    for generator in circuit.to_tableau().to_stabilizers():
        whole += [each * generator for each in whole]
    assert sorted(found) == sorted(map(str, whole))


@pytest.mark.parametrize("name", ["ghz", "cluster", "random", "css"])
def test_the_fidelity_of_a_state_with_coherent_errors(name):
    circuit, rng = prepared(name, 6), np.random.default_rng(0)
    ket = circuit.to_tableau().to_state_vector(endian="big").astype(complex)
    actual = ket + 0.06 * rng.normal(size=(64, 2)) @ [1, 1j]
    actual /= np.linalg.norm(actual)
    axes = np.array(
        [["XYZ".index(letter) for letter in each] for each in state.fidelity_bases(circuit, 6, 60)]
    )
    shadow = state.Shadow.from_unitaries(TURNS[axes], measure(rng, actual, TURNS[axes], 500, FLIPS))
    for target in circuit, ket, list(map(str, circuit.to_tableau().to_stabilizers())):
        assert near(shadow.fidelity(target, readout=READOUT), abs(np.vdot(ket, actual)) ** 2, 0.08)


@pytest.mark.parametrize(("name", "shots"), [("ghz", 100), ("ghz", 1), ("grid", 100), ("css", 100)])
def test_a_hundred_qubits_under_readout_error(name, shots):
    circuit, rng = prepared(name, 100), np.random.default_rng(1)
    bases = state.fidelity_bases(circuit, 100, 60 if shots > 1 else 1500)
    shadow = state.Shadow.from_arrays(*shots_of(rng, circuit, bases, shots, 0.003, (0.001, 0.004)))
    truth = true_fidelity(circuit, 0.003, 20_000)
    assert near(shadow.fidelity(circuit, readout=[[0.999, 0.004], [0.001, 0.996]]), truth, 0.15)
    assert shadow.fidelity(circuit).high < truth


@pytest.mark.parametrize("restless", [False, True])
def test_intervals_cover(restless):
    circuit, held = prepared("ghz", 5), []
    truth = (
        (true_fidelity(circuit, 0.1, 20_000) + 1) / 2 if restless else true_fidelity(circuit, 0.05, 20_000)
    )
    for seed in range(40):
        rng, bases = np.random.default_rng(seed), state.fidelity_bases("ghz", 5, 60, seed=seed)
        chance = 0.1 * rng.integers(2, size=60) if restless else 0.05
        found = state.Shadow.from_arrays(*shots_of(rng, circuit, bases, 100, chance)).fidelity("ghz")
        held.append(found.low <= truth <= found.high)
    assert np.mean(held) > 0.8


def test_the_calibration_adds_the_variance_of_its_own_shots():
    circuit, rng = prepared("ghz", 13), np.random.default_rng(0)
    shadow = state.Shadow.from_arrays(
        *shots_of(rng, circuit, state.fidelity_bases("ghz", 13, 20), 300, 0.04, FLIPS)
    )
    readout = Readout(np.array([READOUT] * 13), np.full((13, 2), 300))
    spread = np.std([shadow.fidelity("ghz", readout=readout.recalibrated(rng).factors) for _ in range(30)])
    known, measured = (
        (f.high - f.low) / 3.92 for f in (shadow.fidelity("ghz", readout=r) for r in (READOUT, readout))
    )
    assert np.sqrt(measured**2 - known**2) == pytest.approx(spread, rel=0.4)


@pytest.mark.parametrize(
    ("name", "bases"),
    [
        ("cluster", ["Z" * q + "X" + "Z" * (29 - q) for q in range(30)]),
        ("cluster", ["XZ" * 15, "ZX" * 15]),
        ("ghz", ["Z" * 30] + ["X" * q + "YY" + "X" * (28 - q) for q in range(29)]),
        ("ghz", [each for each in state.fidelity_bases("ghz", 30, 30) if "Z" not in each]),
        ("ghz", state.fidelity_bases("cluster", 30)),
    ],
)
def test_bases_that_were_chosen_are_refused(name, bases):
    shadow = state.Shadow.from_arrays(
        *shots_of(np.random.default_rng(0), prepared(name, 30), bases, 10, 0.01)
    )
    with pytest.raises(InputError, match="fidelity_bases draws"):
        shadow.fidelity(name)


def test_a_fit_gives_the_direct_estimate():
    circuit, bases = prepared("cluster", 6), state.fidelity_bases("cluster", 6, 30)
    counts = state.Shadow.from_arrays(*shots_of(np.random.default_rng(0), circuit, bases, 200, 0.05)).counts()
    assert near(state.fit(counts).fidelity("cluster"), true_fidelity(circuit, 0.05, 20_000), 0.1)


def test_every_job_takes_generators_and_graphs():
    assert abs(np.vdot(as_target(["-YI", "IZ"]), state.named_state("-i0"))) == pytest.approx(1)
    line = state.graph_state([(7, 3), (3, 9), (9, 3)])
    assert abs(np.vdot(as_target(line, 3, [9, 3, 7]), state.named_state("cluster", 3))) == pytest.approx(
        1, abs=1e-12
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: state.fidelity_bases("w", 3), "not recognised as a stabiliser"),
        (lambda: state.fidelity_bases([1, np.exp(0.05j)], 1), "not recognised as a stabiliser"),
        (lambda: state.fidelity_bases(["XX", "ZI"], 2), "fix no single state"),
        (lambda: state.fidelity_bases(["XX"], 2), "fix no single state"),
        (lambda: state.fidelity_bases(["XX", "ZZ"], 3), "on 2 qubits, where 3"),
        (lambda: state.fidelity_bases(stim.Circuit("H 0\nX_ERROR(0.1) 0"), 1), "X_ERROR that is no gate"),
        (lambda: state.fidelity_bases("ghz", 3, 5), "from 20"),
        (lambda: state.fidelity_bases("ghz", 0), "Give their number"),
        (lambda: state.fidelity_bases("ghz", 10**4), "5,?000"),
        (lambda: state.graph_state([(0, 0)]), "pair of different"),
    ],
)
def test_bad_targets(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_qiskit_with_its_qubits_permuted():
    pytest.importorskip("qiskit_aer")
    from qiskit import QuantumCircuit

    from ketlearn.interop import qiskit as kq
    from tests.interop.test_qiskit import run

    circuit, order = QuantumCircuit(20), np.random.default_rng(0).permutation(20).tolist()
    circuit.h(range(0, 20, 3))
    circuit.cx(range(19), range(1, 20))
    circuit.s([2, 11])
    circuit.sx(5)
    faulty = circuit.copy()
    faulty.z(0)
    for made, truth in (circuit, 1), (faulty, 0):
        result = run(kq.fidelity_circuits(made, circuit, order, number=40), 20, method="stabilizer")
        assert near(kq.read_shadow(result).fidelity(circuit), truth, 0.05 if truth else 0.7)
    circuit.t(0)
    with pytest.raises(InputError, match="every gate is Clifford"):
        kq.fidelity_circuits(circuit)


def test_the_commands(tmp_path):
    circuit, target = prepared("random", 20), tmp_path / "state.stim"
    circuit.to_file(target)
    listed = CliRunner().invoke(app, ["state", "bases", "--qubits", "20", "--target", str(target)])
    axes, bits = shots_of(np.random.default_rng(0), circuit, listed.stdout.split(), 50, 0.01)
    np.savez(tmp_path / "shots.npz", bases=axes, outcomes=bits)
    asked = ["state", "expect", str(tmp_path / "shots.npz"), "--target", str(target), "--json"]
    found = json.loads(CliRunner().invoke(app, asked).stdout)["fidelity"]
    assert near(state.Estimate(**found), 0.99**20, 0.05)
