import numpy as np
import pytest

from ketlearn import InputError, state
from ketlearn.interop import qiskit as bridge

pytest.importorskip("qiskit_aer")

from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm2, transpile
from qiskit.circuit import Clbit, Parameter
from qiskit.primitives import StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import (
    DensityMatrix,
    Pauli,
    SparseObservable,
    SparsePauliOp,
    Statevector,
    partial_trace,
)
from qiskit.result import marginal_counts
from qiskit.transpiler import CouplingMap, PassManager
from qiskit.transpiler.passes import RemoveDiagonalGatesBeforeMeasure
from qiskit_aer import AerSimulator, noise
from qiskit_aer.primitives import SamplerV2

LEGACY = qasm2.LEGACY_CUSTOM_INSTRUCTIONS


def lopsided():
    """Entangled, complex, and changed by any permutation of its qubits."""
    circuit = QuantumCircuit(3)
    circuit.ry(0.9, 0)
    circuit.cx(0, 2)
    circuit.rx(-1.4, 1)
    circuit.cry(0.8, 1, 2)
    circuit.cx(0, 1)
    circuit.s(2)
    return circuit


def plus_i():
    """|0> (x) |+i> in Qiskit's order."""
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.s(0)
    return circuit


def run(circuits, shots=1000, **options):
    return (
        AerSimulator(seed_simulator=1, max_parallel_threads=1, **options).run(circuits, shots=shots).result()
    )


def fidelity(counts, target, **options):
    return state.fidelity(state.fit(counts, "mle", **options).rho, target)


def misreading(wrong):
    model = noise.NoiseModel()
    for qubit, (up, down) in wrong.items():
        model.add_readout_error([[1 - up, up], [down, 1 - down]], [qubit])
    return model


@pytest.mark.parametrize(
    "execute",
    [
        lambda circuits: StatevectorSampler(seed=np.random.default_rng(0)).run(circuits),
        lambda circuits: SamplerV2(seed=0).run(circuits).result(),
        lambda circuits: [SamplerV2(seed=0).run(circuits[:4]), run(circuits[4:])],
        run,
        lambda circuits: run(circuits).get_counts(),
        lambda circuits: run([qasm2.loads(qasm2.dumps(c), custom_instructions=LEGACY) for c in circuits]),
    ],
)
def test_every_result_in_any_order_without_metadata(execute, rng):
    circuit = plus_i()
    circuit.measure_all()
    circuits = bridge.measurement_circuits(circuit)
    shuffled = [circuits[place].copy("unnamed") for place in rng.permutation(9)]
    result = execute(shuffled)
    assert fidelity(bridge.read_counts(result), state.named_state("0+i")) > 0.99
    assert [e.value for e in bridge.read_shadow(result).expect(["ZY", "Y0", "Z1"])] == [1, 1, 1]
    assert circuit.count_ops()["measure"] == 2


def test_qiskit_states_go_in_and_come_out():
    result = state.fit(bridge.read_counts(run(bridge.measurement_circuits(lopsided()))))
    ket = Statevector(lopsided())
    assert result.fidelity(ket).value > 0.98
    assert result.fidelity(DensityMatrix(ket)).value == pytest.approx(result.fidelity(ket).value)
    found = bridge.density_matrix(result)
    assert found.is_valid()
    assert found.expectation_value(Pauli("ZYI")) == pytest.approx(result.expect("ZYI").value, abs=0.03)


def test_a_permuted_subset():
    result = run(bridge.measurement_circuits(lopsided(), [2, 0]), 4000)
    reduced = partial_trace(Statevector(lopsided()), [1])
    assert fidelity(bridge.read_counts(result), reduced.reverse_qargs()) > 0.98
    assert state.fidelity(reduced, reduced.reverse_qargs()) < 0.95
    shadow = bridge.read_shadow(result)
    assert shadow.names == (0, 2)
    assert shadow.expect(["Z2", Pauli("ZII"), Pauli("IZ")]) == [shadow.expect("IZ")] * 3


def test_five_qubits_of_127():
    circuit = QuantumCircuit(127, 127)
    circuit.x(126)
    circuit.h([3, 64])
    circuit.s(64)
    circuit.measure(range(127), range(127))
    circuits = bridge.measurement_circuits(circuit, [126, 3, 90, 64, 0], bases=["zyzxz"])
    counts = bridge.read_counts(run(circuits, 20, method="stabilizer"))
    assert (counts.bases, counts.observed[0, 1], counts.total) == (["ZYZXZ"], 20, 20)


def test_outcomes_of_more_than_a_byte():
    circuit = QuantumCircuit(10)
    circuit.x([0, 9])
    circuits = bridge.measurement_circuits(circuit, bases=["Z" * 10])
    for result in (run(circuits, 5), SamplerV2().run(circuits, shots=5)):
        assert bridge.read_counts(result).observed[0, 513] == 5


def test_a_measurement_that_steers_a_gate_stays():
    circuit = QuantumCircuit(QuantumRegister(2), [Clbit()], ClassicalRegister(2, "c"))
    circuit.x(0)
    circuit.measure(0, 1)
    with circuit.if_test((circuit.clbits[1], 1)):
        circuit.h(1)
        circuit.s(1)
    circuit.measure(1, 2)
    counts = bridge.read_counts(run(bridge.measurement_circuits(circuit), 200))
    assert fidelity(counts, state.named_state("+i1")) > 0.98


def line(qubits):
    gates = ["rz", "sx", "x", "cz"]
    return GenericBackendV2(qubits, gates, coupling_map=CouplingMap.from_line(qubits), seed=0)


def test_transpiling_afterwards():
    circuits = transpile(
        bridge.measurement_circuits(lopsided()), line(5), optimization_level=3, seed_transpiler=0
    )
    assert fidelity(bridge.read_counts(run(circuits)), Statevector(lopsided())) > 0.98


@pytest.mark.parametrize("correlated", [False, True])
def test_transpiling_first_with_a_calibration_on_a_noisy_device(correlated):
    backend = line(5)
    placed = transpile(lopsided(), backend, initial_layout=[4, 1, 2], seed_transpiler=0)
    assert placed.layout.final_index_layout() != [4, 1, 2]
    circuits = bridge.measurement_circuits(placed)
    circuits += bridge.calibration_circuits(circuits, correlated=correlated)
    assert {name for each in circuits for name in each.count_ops()} <= {*backend.operation_names, "barrier"}
    model = misreading({q: (0.02 * q, 0.2 - 0.04 * q) for q in range(5)})
    result = run(circuits, 4000, noise_model=model)
    counts, readout = bridge.read_counts(result), bridge.read_calibration(result)
    assert len(readout) == (8 if correlated else 2)
    ket = Statevector(lopsided())
    assert fidelity(counts, ket) < 0.8
    assert fidelity(counts, ket, readout=readout) > 0.97
    energy = SparsePauliOp(["IIZ", "IYI", "ZII"], [1, 2, -1])
    found = bridge.read_shadow(result).expect(energy, readout=readout)
    assert found.value == pytest.approx(ket.expectation_value(energy).real, abs=0.08)


def test_a_noisy_state_is_found_within_its_error():
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(noise.depolarizing_error(0.1, 2), ["cx"])
    exact = lopsided().decompose("cry")
    exact.save_density_matrix()
    truth = run(exact, noise_model=model, method="density_matrix").data()["density_matrix"]
    circuits = bridge.measurement_circuits(lopsided().decompose("cry"))
    result = state.fit(bridge.read_counts(run(circuits, 2000, noise_model=model)))
    ket = Statevector(lopsided())
    assert state.fidelity(result.rho, truth) > 0.975
    found = result.fidelity(ket)
    assert (
        abs(found.value - state.fidelity(truth, ket)) < found.high - found.low < 0.05
    )  # four standard errors
    assert found.high < 0.8


def test_random_bases_on_70_qubits():
    circuit = QuantumCircuit(70)
    circuit.h([0, 68])
    circuit.cx(0, 40)
    circuit.sdg(68)
    circuit.x(69)
    circuits = bridge.measurement_circuits(circuit, bases=60, seed=3)
    result = run(circuits + bridge.calibration_circuits(circuits), 2, method="stabilizer")
    shadow = bridge.read_shadow(result)
    terms = [("YY", [0, 40], 2), ("Y", [68], 1), ("Z", [69], 4), ("", [], 0.5)]
    operator = SparsePauliOp.from_sparse_list(terms, 70)
    asked = [
        operator,
        SparseObservable.from_sparse_list([("1", [69], 1)], 70),
        Pauli("-Z" + "I" * 69),
        "X0X40",
    ]
    assert [e.value for e in shadow.expect(asked, readout=bridge.read_calibration(result))] == [-6.5, 1, 1, 1]
    with pytest.raises(InputError, match="limit of 12"):
        bridge.read_counts(result)


def test_an_operator_matches_plain_strings_letter_for_letter():
    assert state.Shadow.from_dict({"ZX": {"10": 9}}).expect(SparsePauliOp("ZI")).value == -1


def test_an_operator_matches_columns_by_number():
    assert state.Shadow.from_arrays([[2, 0]], [[1, 0]]).expect(SparsePauliOp("IZ")).value == -1


def test_translating_at_level_0_leaves_the_qubits_in_place():
    backend = GenericBackendV2(5, ["u", "cx"], coupling_map=CouplingMap.from_line(5), seed=0)
    circuits = bridge.measurement_circuits(transpile(plus_i(), backend, initial_layout=[4, 2]), bases=["XY"])
    for each in transpile(circuits + bridge.calibration_circuits(circuits), backend, optimization_level=0):
        reads = {each.find_bit(s.clbits[0]).index: s.qubits[0] for s in each.data if s.name == "measure"}
        assert reads == {0: each.qubits[4], 1: each.qubits[2]}


def test_results_that_do_not_name_their_bases():
    circuit = plus_i()
    circuit.add_register(ClassicalRegister(3, "spare"))
    circuits = bridge.measurement_circuits(circuit)
    result, labels = run(circuits), [each.name[-2:] for each in circuits]
    expected = bridge.read_counts(result).observed
    plain, hexadecimal = list(map(dict, result.get_counts())), [result.data(k)["counts"] for k in range(9)]
    for counts, bases in [(plain, circuits), (plain, labels), (hexadecimal, circuits)]:
        assert np.array_equal(bridge.read_counts(counts, bases).observed, expected)
    for arguments, message in [
        ((plain,), "nothing in it names its basis"),
        ((plain, labels[1:]), "9 results and 8 bases"),
        ((result, labels[::-1]), "it measured 'XX', not 'ZZ'"),
        ((hexadecimal, labels), "more than the 2 bits"),
        (([{"01 10": 5}], ["ZZ"]), "exactly one register"),
        (([{"0x": 5}], ["ZZ"]), "not a string of bits"),
        (([{"01": -5}], ["ZZ"]), "negative"),
        (("counts.csv",), "Cannot read"),
        (([result, run(bridge.measurement_circuits(circuit, [1, 0]), 1)],), "an earlier one measures"),
    ]:
        with pytest.raises(InputError, match=message):
            bridge.read_counts(*arguments)
    own = plus_i()
    own.measure_all()
    assert bridge.read_counts(SamplerV2().run([own]), ["ZZ"]).observed[0, 2:].sum() == 0
    with pytest.raises(InputError, match="calibration_circuits"):
        bridge.read_calibration(result)


def test_a_sweep_is_never_pooled():
    circuit = QuantumCircuit(1)
    circuit.rx(Parameter("angle"), 0)
    result = SamplerV2(seed=0).run(
        [(c, [[np.pi / 2], [-np.pi / 2]]) for c in bridge.measurement_circuits(circuit)]
    )
    assert [bridge.read_shadow(result, index=k).expect("Y").value for k in (0, 1)] == [-1, 1]
    for index, message in [(None, "Pick one state"), (2, "index is 2"), ((0, 0), "index is")]:
        with pytest.raises(InputError, match=message):
            bridge.read_counts(result, index=index)


def test_circuits_that_cannot_be_made():
    measured = lopsided()
    measured.measure_all()
    for arguments, options, message in [
        ((transpile(measured, line(4)),), {}, "transpiled, and ends in measurements"),
        ((transpile(lopsided(), line(4)), [3]), {}, "before transpiling"),
        ((plus_i(), [0, 0]), {}, "different qubits"),
        ((plus_i(), 2), {}, "different qubits"),
        ((plus_i(),), {"bases": ["XYZ"]}, "needs 2 letters"),
        ((plus_i(),), {"bases": 0}, "bases is 0"),
        ((QuantumCircuit(30),), {}, "random bases"),
        ((bridge.measurement_circuits(plus_i())[0],), {}, "already"),
        (([plus_i()],), {}, "one QuantumCircuit"),
    ]:
        with pytest.raises(InputError, match=message):
            bridge.measurement_circuits(*arguments, **options)
    first = bridge.measurement_circuits(plus_i())[0]
    with pytest.raises(InputError, match="same qubits"):
        bridge.calibration_circuits([transpile(first, line(4), initial_layout=at) for at in ([0, 1], [2, 3])])


@pytest.mark.parametrize("own", [[1], [2], [3], [2, 2]])
@pytest.mark.parametrize(
    "pick",
    [
        lambda data, name: data.data[name].get_counts(),
        lambda data, name: data.data[name].get_int_counts(),
        lambda data, name: data.join_data().get_counts(),
        lambda data, name: data.join_data().get_int_counts(),
    ],
)
def test_the_counts_of_our_register_or_of_all_beside_the_users_own(own, pick):
    circuit = lopsided()
    for size in own:
        circuit.add_register(ClassicalRegister(size))
    circuit.x(1)
    circuit.measure(1, 0)  # not a final one, so the user's bits are not all zero
    circuit.h(1)
    circuits = bridge.measurement_circuits(circuit, [2, 0])
    result = SamplerV2(seed=0).run(circuits, shots=50).result()
    counts = [pick(data, each.cregs[-1].name) for data, each in zip(result, circuits, strict=True)]
    assert np.array_equal(bridge.read_counts(counts, circuits).observed, bridge.read_counts(result).observed)


def test_marginal_counts_and_the_wrong_register():
    circuit = plus_i()
    circuit.add_register(ClassicalRegister(3, "spare"))
    circuit.measure_all()
    circuits = bridge.measurement_circuits(circuit)
    result = run(circuits)
    for marginal in (
        marginal_counts(result, [5, 6]),
        [marginal_counts(c, [5, 6]) for c in result.get_counts()],
    ):
        assert fidelity(bridge.read_counts(marginal, circuits), state.named_state("0+i")) > 0.99
    sampled = SamplerV2(seed=0).run(circuits, shots=20).result()
    for counts, given, message in [
        ([each.data.meas.get_counts() for each in sampled], circuits, "one of your own registers"),
        ([each.data.spare.get_counts() for each in sampled], circuits, "have 3 bits"),
        ([{1: 20}], circuits[:1], "strings of bits"),
    ]:
        with pytest.raises(InputError, match=message):
            bridge.read_counts(counts, given)


def with_a_tail():
    """It ends in what a transpiler drops or moves before a measurement."""
    circuit = lopsided()
    circuit.swap(0, 1)
    circuit.swap(1, 2)
    circuit.barrier()
    circuit.cz(0, 1)
    circuit.s(0)
    circuit.t(2)
    return circuit


@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize("on_device", [False, True])
def test_a_transpiled_circuit_gives_its_state_or_is_refused(level, on_device):
    def compiled(circuits):
        backend = line(4) if on_device else AerSimulator()
        return transpile(circuits, backend, optimization_level=level, seed_transpiler=0)

    ket, measured = Statevector(with_a_tail()), with_a_tail()
    measured.add_register(ClassicalRegister(3))
    measured.measure(range(3), range(3))
    everything = with_a_tail().measure_all(inplace=False)
    right = [
        bridge.measurement_circuits(compiled(with_a_tail())),
        compiled(bridge.measurement_circuits(measured)),
    ]
    if not compiled(everything).layout:
        right.append(bridge.measurement_circuits(compiled(everything)))
    for circuits in right:
        assert fidelity(bridge.read_counts(run(circuits)), ket) > 0.98
    for refused in (compiled(measured), compiled(measured).copy()):
        with pytest.raises(InputError, match="transpiled, and ends in measurements"):
            bridge.measurement_circuits(refused)


def test_measurements_that_a_single_pass_or_a_schedule_has_seen():
    circuit = QuantumCircuit(2, 2).compose(plus_i())
    circuit.measure([0, 1], [0, 1])
    padded = transpile(circuit, line(2), scheduling_method="asap")
    for qubit in range(2):
        padded.delay(16, qubit)
    for seen in (PassManager(RemoveDiagonalGatesBeforeMeasure()).run(circuit), padded):
        with pytest.raises(InputError, match="transpiled, and ends in measurements"):
            bridge.measurement_circuits(seen)


@pytest.mark.parametrize("pair", [[0, 1], [0, 2], [2, 1]])
def test_a_pair_of_a_shadow_is_the_pair_that_would_be_measured(pair):
    shadow = bridge.read_shadow(run(bridge.measurement_circuits(lopsided(), [1, 2, 0])))
    direct = state.fit(bridge.read_counts(run(bridge.measurement_circuits(lopsided(), pair), 4000)), "mle")
    reduced = partial_trace(Statevector(lopsided()), list({0, 1, 2} - set(pair)))
    reduced = reduced if pair == sorted(pair) else reduced.reverse_qargs()
    assert state.fidelity(reduced, reduced.reverse_qargs()) < 0.95
    assert min(state.fidelity(direct.rho, reduced), fidelity(shadow.counts(pair), reduced)) > 0.975
    assert np.array_equal(shadow.counts([1, 2, 0]).observed, shadow.counts().observed)


def test_repeats_are_handed_on_apart_and_in_order(monkeypatch):
    circuits = bridge.measurement_circuits(plus_i(), bases=["XX", "XX", "ZY", "XX"])
    result, tables = SamplerV2(seed=0).run(circuits, shots=30).result(), []
    from_table = state.Counts.from_table
    monkeypatch.setattr(state.Counts, "from_table", lambda *given: tables.append(given) or from_table(*given))
    bridge.read_counts(result)
    ((bases, table),) = tables
    assert bases == ["XX", "XX", "ZY", "XX"]
    assert table.tolist() == [[r.join_data().get_int_counts().get(k, 0) for k in range(4)] for r in result]
