"""Every way to write an observable or a target gives the same one, on states that show order and phase."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ketlearn.core.errors import InputError
from ketlearn.state.vocabulary import QubitNames, as_chain, as_dense, as_observable, listed, pauli_terms
from ketlearn.state.vocabulary.circuits import circuit_chain
from ketlearn.state.vocabulary.tensors import to_dense

LETTERS = {"I": np.eye(2), "X": np.eye(2)[::-1], "Y": np.array([[0, -1j], [1j, 0]]), "Z": np.diag([1, -1])}
DIMS = (2, 2, 2)


def string(label):
    return reduce(np.kron, [LETTERS[letter] for letter in label])


SUM = 0.5 * string("XYI") - string("IIZ")


def overlap(first, second):
    return abs(np.vdot(first, second))


def reversed_ket(ket):
    return ket.reshape((2,) * (len(ket).bit_length() - 1)).T.ravel()


@pytest.fixture
def circuit():
    qiskit = pytest.importorskip("qiskit")
    built = qiskit.QuantumCircuit(4)
    built.initialize([0.6, 0.8j], 3)
    built.u(0.4, 0.9, 0.2, 0)
    built.cx(0, 2)
    built.barrier()
    built.rx(1.1, 1)
    built.ccx(3, 1, 0)
    built.cry(0.7, 2, 1)
    return built


@pytest.mark.parametrize(
    "written", ["0.5*X0Y1 - Z2", "0.5 XYI - IIZ", {"X0Y1": 0.5, "IIZ": -1}, SUM, SUM.tolist()]
)
def test_text_and_matrices_give_one_observable(written):
    matrix, limits = as_observable(written, DIMS)
    assert_allclose(matrix, SUM, atol=1e-12)
    assert limits == pytest.approx((-1.5, 1.5))
    assert pauli_terms(written, QubitNames(3)) == pytest.approx({((0, 0), (1, 1)): 0.5, ((2, 2),): -1})
    assert listed(written) is None
    assert len(listed([written, written])) == 2


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.dictionaries(st.text("IXYZ", min_size=3, max_size=3), st.floats(0.1, 2), min_size=1, max_size=5))
def test_a_sum_is_its_matrix_within_its_spectrum(terms):
    expected = sum(weight * string(label) for label, weight in terms.items())
    matrix, limits = as_observable(terms, DIMS)
    assert_allclose(matrix, expected, atol=1e-12)
    assert limits == pytest.approx(tuple(np.linalg.eigvalsh(expected)[[0, -1]]))


def test_an_outcome_is_its_projector_on_qudits_too():
    assert as_observable("|12>", (2, 3))[0].diagonal().tolist() == [0, 0, 0, 0, 0, 1]
    with pytest.raises(InputError, match="for qubits"):
        as_observable("ZZ", (2, 3))


@pytest.mark.parametrize(("names", "label"), [(None, "XYI"), ((2, 1, 0), "XYI"), ((0, 1, 2), "IYX")])
def test_qiskit_operators_follow_the_names(names, label):
    info = pytest.importorskip("qiskit.quantum_info")
    for operator in info.Pauli("XYI"), info.SparsePauliOp("XYI"), info.Operator.from_label("XYI"):
        assert_allclose(as_observable(operator, DIMS, names)[0], string(label), atol=1e-12)


def test_pennylane_operators_act_on_their_wires():
    qml = pytest.importorskip("pennylane")
    for operator in 0.5 * qml.X("a") @ qml.Y("b"), qml.Hermitian(0.5 * string("YX"), wires=["b", "a"]):
        assert_allclose(as_observable(operator - qml.Z("c"), DIMS, "abc")[0], SUM, atol=1e-12)


def test_qutip_objects_keep_their_order_and_a_bra_its_phase():
    qutip = pytest.importorskip("qutip")
    operator = qutip.tensor(qutip.sigmax(), qutip.sigmay(), qutip.qeye(2))
    assert pauli_terms(operator, QubitNames(3)) == {((0, 0), (1, 1)): 1}
    ket = qutip.tensor(qutip.basis(2, 1), qutip.basis(2, 0) + 1j * qutip.basis(2, 1)).unit()
    for target in ket, ket.dag(), ket.proj():
        assert overlap(to_dense(as_chain(target, 2)), [0, 0, 1, 1j]) == pytest.approx(2**0.5)


def test_qiskit_targets_follow_the_names(circuit):
    info = pytest.importorskip("qiskit.quantum_info")
    vector = info.Statevector(circuit)
    for target in circuit, circuit.measure_all(inplace=False), vector, info.DensityMatrix(vector):
        for names, expected in (None, vector.data), (range(4), reversed_ket(vector.data)):
            assert overlap(to_dense(as_chain(target, 4, names)), expected) == pytest.approx(1)
    cycled = vector.data.reshape(2, 2, 2, 2).transpose(2, 1, 3, 0).ravel()  # axis j is qubit 3 - j
    for target in circuit, vector:
        assert overlap(as_dense(target, 4, (1, 2, 0, 3)), cycled) == pytest.approx(1)


def test_quimb_gives_the_state_of_a_circuit(circuit):
    pytest.importorskip("quimb")
    chain = circuit_chain(circuit, QubitNames(4))
    assert overlap(to_dense(chain), as_dense(circuit)) == pytest.approx(1)


def test_a_qnode_is_a_target():
    qml = pytest.importorskip("pennylane")

    @qml.qnode(qml.device("default.qubit", wires=3))
    def node():
        qml.StatePrep([0.6, 0.8j], wires=2)
        qml.RX(0.7, 1)
        qml.Toffoli([2, 1, 0])
        return qml.state()

    assert overlap(as_dense(node), node()) == pytest.approx(1)


def test_names_of_any_size():
    assert_allclose(to_dense(as_chain("cluster", 3)) * 8**0.5, [1, 1, 1, -1, 1, 1, -1, 1], atol=1e-12)
    assert_allclose(to_dense(as_chain("W", 3)) * 3**0.5, [0, 1, 1, 0, 1, 0, 0, 0], atol=1e-12)
    assert_allclose(to_dense(as_chain("ghz", 1)) * 2**0.5, [1, 1])
    assert np.isfinite(np.concatenate([tensor.ravel() for tensor in as_chain("cluster", 3000)])).all()


def test_a_mixed_state_goes_to_a_chain_and_back():
    root = np.random.default_rng(0).normal(size=(8, 3, 2)) @ [1, 1j]
    rho = root @ root.conj().T / np.vdot(root, root)
    assert_allclose(as_dense([3 * tensor for tensor in as_chain(rho, 3)]), rho, atol=1e-12)


def test_bad_targets_are_refused(circuit):
    with pytest.raises(InputError, match="on 4 qubits, where 3"):
        as_chain(circuit, 3)
    with pytest.raises(InputError, match="on 2 qubits, where 3"):
        as_chain("bell", 3)
    with pytest.raises(InputError, match=r"Tensor 1 .* shape \(2, 2, kraus, 1\)"):
        as_chain([np.ones((1, 2, 1, 2)), np.ones((3, 2, 1, 1))], 2)
    circuit.reset(0)
    with pytest.raises(InputError, match="'reset' that is no gate"):
        as_dense(circuit)
