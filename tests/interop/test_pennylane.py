from functools import partial

import numpy as np
import pytest

from ketlearn import InputError, state
from ketlearn.interop import pennylane as bridge

qml = pytest.importorskip("pennylane")

WIRES = ["a", 7, "c"]


def lopsided(angle=0.9):
    qml.RX(-1.4, 7)  # first, so that the order of use is not that of the wires
    qml.RY(angle, "a")
    qml.CNOT(["a", "c"])
    qml.CRY(0.8, [7, "c"])
    qml.S("c")


def node(measure, shots=None, device="default.qubit", prepare=lopsided):
    def circuit(*args):
        prepare(*args)
        return measure()

    return qml.set_shots(qml.QNode(circuit, qml.device(device, wires=WIRES, seed=0)), shots)


def fidelity(counts, target, **options):
    return state.fidelity(state.fit(counts, "mle", **options).rho, target)


def test_an_idle_wire_and_a_complex_one():
    tapes = bridge.measurement_tapes(lambda: (qml.Hadamard(1), qml.S(1)), 2)
    results = qml.execute(tapes, qml.device("default.qubit", seed=0))
    assert fidelity(bridge.read_counts(results, tapes), state.named_state("0+i")) > 0.99


@pytest.mark.parametrize("device", ["default.qubit", "lightning.qubit", "default.mixed"])
@pytest.mark.parametrize("wires", [None, ["c", "a"]])
def test_tapes_give_pennylanes_own_matrix(device, wires):
    circuit = node(lambda: qml.density_matrix(wires or WIRES))
    tapes = bridge.measurement_tapes(circuit, wires, args=[1.1], shots=10_000)[::-1]
    results = qml.execute(tapes, qml.device(device, wires=WIRES, seed=0))
    assert fidelity(bridge.read_counts(results, tapes), circuit(1.1)) > 0.985


def test_a_noisy_device_with_a_calibration():
    device = qml.device("default.mixed", wires=WIRES, seed=0)
    tapes = bridge.measurement_tapes(lopsided, WIRES, shots=3000) + bridge.calibration_tapes(
        WIRES, shots=9000
    )
    errors = [qml.BitFlip(0.1, "a"), qml.AmplitudeDamping(0.2, "c")]
    results = qml.execute([tape.copy(operations=tape.operations + errors) for tape in tapes], device)
    counts, ket = bridge.read_counts(results, tapes), node(qml.state)()
    assert fidelity(counts, ket) < 0.85
    assert fidelity(counts, ket, readout=bridge.read_calibration(results, tapes)) > 0.97


def test_counts_with_their_bases():
    counts = node(lambda: qml.counts(wires=["c", 7]), 50, prepare=lambda: qml.X("c"))()
    assert bridge.read_counts([counts], ["ZZ"]).observed.tolist() == [[0, 0, 50, 0]]


def test_classical_shadow_data():
    order = ["c", "a", 7]
    data = node(lambda: qml.classical_shadow(order, seed=1), 6000)()  # PennyLane takes 0 for no seed
    theirs = qml.ClassicalShadow(*data, wire_map=order)
    energy = 0.5 * qml.Z("a") @ qml.Y(7) - qml.Z("c") + 2 * qml.Y(7) + 3 * qml.I("a")
    exact = node(lambda: qml.expval(energy))()
    for shadow in (bridge.read_shadow(theirs), bridge.read_shadow(data, wires=order)):
        found = shadow.expect(energy)
        assert abs(found.value - exact) < found.high - found.low < 0.2  # four standard errors
        assert shadow.expect(["Y7", qml.Y(7)]) == [shadow.expect("IIY")] * 2
    assert fidelity(bridge.read_counts(data), node(lambda: qml.density_matrix(order))()) > 0.96
    with pytest.raises(InputError, match="no qubit 'a'"):
        bridge.read_shadow(data).expect(qml.Z("a"))
    hadamard, both = bridge.read_shadow(data).expect([qml.Hadamard(0), "X0 + Z0"])
    assert hadamard.value == pytest.approx(both.value / 2**0.5)


@pytest.mark.parametrize("shots", [1, 3])
def test_random_bases(shots):
    tapes = bridge.measurement_tapes(lambda: (qml.X("c"), qml.SX(7)), WIRES, bases=20, shots=shots)
    shadow = bridge.read_shadow(qml.execute(tapes, qml.device("default.qubit", seed=0)), tapes)
    assert shadow.shots == 20 * shots
    assert [e.value for e in shadow.expect([qml.Z("a"), qml.Y(7), qml.Z("c")])] == [1, -1, -1]


def test_the_state_goes_back_into_a_circuit():
    def prepare():
        bridge.density_matrix(state.named_state("1+i"), ["c", "a"])

    circuit = node(lambda: [qml.expval(qml.Z("c")), qml.expval(qml.Y("a"))], None, "default.mixed", prepare)
    assert circuit() == pytest.approx([-1, 1])


def test_bad_input():
    tapes, bits = bridge.measurement_tapes(lopsided, ["a"]), np.zeros((5, 1))
    foreign = qml.tape.QuantumScript([qml.Hadamard(0)], [qml.sample(wires=[0])])
    for call, message in [
        (lambda: bridge.measurement_tapes(lopsided), "wires is None"),
        (lambda: bridge.measurement_tapes("bell", 2), "quantum function"),
        (lambda: bridge.measurement_tapes(lopsided, WIRES, shots=0), "shots is 0"),
        (lambda: bridge.read_counts([bits] * 3), "give the tapes"),
        (lambda: bridge.read_counts([bits], tapes), "3 tapes"),
        (lambda: bridge.read_counts([bits - 1] * 3, tapes), "must be bits"),
        (lambda: bridge.read_counts([{1.0: 5}], ["Z"]), "strings of 1 bits"),
        (lambda: bridge.read_counts([bits], [foreign]), "does not say"),
        (lambda: bridge.density_matrix([1, 0], 2), "wires lists 2"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@qml.transform
def drop_last_phase(tape):
    """A user's own transform, which is right for what the circuit returns."""
    in_z = all(
        each.samples_computational_basis and "Purity" not in type(each).__name__ for each in tape.measurements
    )
    return [tape.copy(operations=tape.operations[:-1]) if in_z else tape], lambda results: results[0]


ROUTED = partial(qml.transforms.transpile, coupling_map=[("a", 7), (7, "c")])
TRANSFORMS = {
    "transpile": ROUTED,
    "diagonalize": qml.transforms.diagonalize_measurements,
    "both": lambda circuit: qml.transforms.diagonalize_measurements(ROUTED(qml.compile(circuit))),
    "rename": partial(qml.map_wires, wire_map={"a": 7, 7: "c", "c": "a"}),
    "undo_swaps": lambda circuit: qml.transforms.undo_swaps(ROUTED(circuit)),
    "split": qml.transforms.split_non_commuting,
    "own": drop_last_phase,
}


def test_a_wrapped_circuit_gives_its_own_gates_or_is_refused():
    def circuit(angle, wire=0):
        qml.RY(angle, wire)
        return qml.expval(qml.X(wire))

    node, turned = qml.QNode(circuit, qml.device("default.qubit")), TRANSFORMS["diagonalize"](circuit)
    for inner in node, turned:
        (tape,) = bridge.measurement_tapes(partial(inner, 0.3, wire=1), [1], bases=["Z"])
        assert [gate for gate in tape.operations if gate.name != "Barrier"] == [qml.RY(0.3, 1)]
    for wrapper in (lambda: node(0.3), lambda: turned(0.3)):
        with pytest.raises(InputError, match="Give that one itself"):
            bridge.measurement_tapes(wrapper, [0])


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("wires", [WIRES, ["c", "a"]])
def test_a_transform_changes_neither_the_state_nor_the_names(name, inside, wires):
    def circuit():
        lopsided()
        return qml.probs("a") if name == "own" else (qml.expval(qml.X("a")), qml.expval(qml.Y("c")))

    device, change = qml.device("default.qubit", wires=WIRES, seed=0), TRANSFORMS[name]
    changed = qml.QNode(change(circuit), device) if inside else change(qml.QNode(circuit, device))
    tapes = bridge.measurement_tapes(changed, wires, shots=3000)
    results = qml.execute(tapes, device)
    assert fidelity(bridge.read_counts(results, tapes), node(lambda: qml.density_matrix(wires))()) > 0.975
    assert bridge.read_shadow(results, tapes).names == tuple(wires)


def test_noise_that_a_transform_adds_stays():
    def damped(measure):
        return qml.noise.insert(node(measure, device="default.mixed"), qml.AmplitudeDamping, 0.3, "end")

    tapes = bridge.measurement_tapes(damped(lambda: qml.expval(qml.X("a"))), shots=3000)
    counts = bridge.read_counts(qml.execute(tapes, qml.device("default.mixed", wires=WIRES, seed=0)), tapes)
    assert fidelity(counts, damped(lambda: qml.density_matrix(WIRES))()) > 0.95
    assert fidelity(counts, node(qml.state)()) < 0.9


def test_a_calibration_must_follow_wires_that_were_moved():
    tapes = bridge.measurement_tapes(ROUTED(node(qml.state)), bases=["ZZZ"])
    device, moved = qml.device("default.qubit", wires=WIRES), tapes[0].measurements[0].wires
    right, wrong = (tapes + bridge.calibration_tapes(wires, shots=5) for wires in (moved, WIRES))
    assert bridge.read_calibration(qml.execute(right, device), right)["111"] == {"111": 5}
    with pytest.raises(InputError, match="moved the state"):
        bridge.read_calibration(qml.execute(wrong, device), wrong)


def test_transforms_that_leave_no_one_state_are_refused():
    circuit = node(lambda: qml.expval(qml.X("a")), 10)
    folding = {"folding": qml.noise.fold_global, "extrapolate": qml.noise.richardson_extrapolate}
    for changed in (
        qml.noise.mitigate_with_zne(circuit, [1, 3], **folding),
        qml.devices.preprocess.measurements_from_samples(circuit),
    ):
        with pytest.raises(InputError, match="without that transform"):
            bridge.measurement_tapes(changed)
    with pytest.raises(TypeError):
        bridge.measurement_tapes(circuit, args=[1, 2])
