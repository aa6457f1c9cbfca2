"""The estimators of a gate, against definitions and a dense solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import unitary_group

from ketlearn import InputError, process, state
from ketlearn.process.channel import Channel
from tests.oracles import channels
from tests.oracles.dense import words

METHODS = ["auto", "mle", "linear"]
KIND = "damping and white noise"


def counts_of(kraus, shots, rng, inputs=None, bases=None):
    outputs, size = (length.bit_length() - 1 for length in kraus[0].shape)
    inputs, bases = words("01+R", size) if inputs is None else inputs, bases or words("XYZ", outputs)
    table = channels.shots_of(channels.probabilities(kraus, inputs, bases), shots, rng)
    return process.Counts.from_table(inputs, bases, table), (inputs, bases, table)


def assert_channel(gate):
    size = int(np.prod(gate.input_dims))
    assert np.linalg.eigvalsh(gate.choi)[0] > -1e-10
    blocks = gate.choi.reshape(2 * (size, len(gate.choi) // size))
    assert_allclose(np.einsum("iaja->ij", blocks), np.eye(size), atol=1e-9)


@pytest.mark.parametrize("qubits", [1, 2])
def test_mle_is_the_dense_solvers_within_its_certificate(qubits, rng):
    counts, data = counts_of(channels.noisy_gate(KIND, qubits, rng)[1], 300, rng)
    dense = channels.mle(*data, rounds=1500)
    rough, close = process.fit(counts, "mle"), process.fit(counts, "mle", gap=1e-5)
    best = channels.log_likelihood(close.choi, *data)
    assert best >= channels.log_likelihood(dense, *data) - 1e-5
    assert 0 <= best - channels.log_likelihood(rough.choi, *data) <= rough.gap <= 1
    assert_allclose(close.choi, dense, atol=2e-3)


@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(2, 2), (2, 4), (4, 2), (4, 4)]),
    shots=st.sampled_from([1, 20, 10**6]),
    kept=st.floats(0.2, 1.5),
    method=st.sampled_from(METHODS),
)
def test_every_result_is_a_channel(seed, shape, shots, kept, method):
    rng = np.random.default_rng(seed)
    inputs, bases, table = counts_of(channels.random_channel(*shape, 2, rng), shots, rng)[1]
    used = rng.random(table.shape[:2]) < kept
    used[0, 0] = True
    assert_channel(process.fit(process.Counts.from_table(inputs, bases, table * used[..., None]), method))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(2, 2), (2, 4), (4, 2), (4, 4)])
@pytest.mark.parametrize("letters", ["01+R", "01+-RL"])
def test_many_shots_give_the_channel(method, shape, letters, rng):
    kraus = channels.random_channel(*shape, 3, rng)
    gate = process.fit(counts_of(kraus, 10**8, rng, words(letters, shape[0] // 2))[0], method)
    assert_allclose(gate.choi, channels.choi(kraus), atol=2e-3)
    assert_allclose(gate.ptm, channels.ptm(kraus), atol=2e-3)
    assert_allclose(channels.choi(gate.kraus), gate.choi, atol=1e-9)


def test_any_input_states_will_do(rng):
    kraus, kets = channels.random_channel(4, 4, 2, rng), unitary_group.rvs(4, 6, rng).reshape(-1, 4)
    counts, (_, bases, table) = counts_of(kraus, 10**7, rng, kets)
    assert_allclose(process.fit(counts).choi, channels.choi(kraus), atol=5e-3)
    matrices = np.einsum("ki,kj->kij", kets, kets.conj())
    again = process.fit(process.Counts.from_table(matrices, bases, table))
    assert_allclose(again.choi, channels.choi(kraus), atol=5e-3)


@pytest.mark.parametrize("dims", [(3,), (2, 3)])
def test_qudits(dims, rng):
    size = int(np.prod(dims))
    kraus, kets = channels.random_channel(size, size, 2, rng), unitary_group.rvs(size, 2 * size, rng)
    kets = kets.reshape(-1, size)
    simulated = process.simulate(kraus, 10**7, dims=dims, inputs=kets, seed=rng)
    last = simulated.observed[[basis == "Z" * len(dims) for _, basis in simulated.settings]]
    assert_allclose(last / 10**7, np.sum(abs(kraus @ kets.T) ** 2, axis=0).T, atol=1e-3)
    gate = process.fit(simulated)
    assert_channel(gate)
    assert (gate.input_dims, gate.rejected) == (dims, False)
    assert_allclose(gate.choi, channels.choi(kraus), atol=5e-3)


def test_auto_is_nearer_the_truth_than_mle(rng):
    ratios = []
    for kind in channels.NOISES:
        kraus = channels.noisy_gate(kind, 2, rng)[1]
        counts, truth = counts_of(kraus, 1000, rng)[0], channels.choi(kraus) / 4
        auto, mle = (1 - state.fidelity(process.fit(counts, own).choi / 4, truth) for own in METHODS[:2])
        ratios.append(auto / mle)
    assert np.exp(np.mean(np.log(ratios))) < 0.5


@pytest.mark.parametrize("method", METHODS)
def test_calibrations_are_not_charged_to_the_gate(method, rng):
    kraus = channels.random_channel(4, 4, 2, rng)
    inputs, bases = words("01+R", 2), words("XYZ", 2)
    errors, flips = [0.02, 0.06], np.array([[[0.97, 0.08], [0.03, 0.92]], [[0.99, 0.02], [0.01, 0.98]]])
    opposite, chances = dict(zip("01+R", "10-L", strict=True)), 0
    for wrong in np.ndindex(2, 2):
        actual = [
            "".join(opposite[c] if w else c for c, w in zip(word, wrong, strict=True)) for word in inputs
        ]
        chance = np.prod([error if w else 1 - error for error, w in zip(errors, wrong, strict=True)])
        chances += chance * channels.probabilities(kraus, actual, bases)
    table = channels.shots_of(chances @ np.kron(*flips).T, 10**8, rng)
    counts = process.Counts.from_table(inputs, bases, table)
    gate = process.fit(counts, method, readout=flips, preparation=errors)
    assert_allclose(gate.choi, channels.choi(kraus), atol=2e-3)
    assert gate.corrections == ["preparation error", "readout error"]
    assert "preparation and readout are charged" in " ".join(str(process.fit(counts, method)).split())


def test_measured_inputs_replace_their_letters(rng):
    kraus, plus = channels.random_channel(2, 2, 2, rng), np.array([np.cos(0.7), np.sin(0.7) * np.exp(0.1j)])
    table = channels.shots_of(channels.probabilities(kraus, ["0", "1", plus, "R"], "XYZ"), 10**8, rng)
    gate = process.fit(process.Counts.from_table(list("01+R"), list("XYZ"), table), preparation={"+": plus})
    assert_allclose(gate.choi, channels.choi(kraus), atol=2e-3)


def test_photons_with_loss(rng):
    polariser = unitary_group.rvs(2, random_state=rng) @ np.diag([1, 0.6])
    letters = dict(zip("HVDARL", "01+-RL", strict=True))
    pairs = words(letters, 2)
    means = [
        abs(channels.ket(letters[b]).conj() @ polariser @ channels.ket(letters[a])) ** 2 for a, b in pairs
    ]
    counts = process.Counts.from_projectors(*zip(*pairs, strict=True), rng.poisson(1e7 * np.array(means)))
    gate = process.fit(counts, loss=True)
    assert_allclose(gate.choi, channels.choi([polariser]), atol=3e-3)
    assert_allclose(gate.transmission, np.diag([1, 0.36]), atol=3e-3)
    assert not gate.rejected
    forced = process.fit(counts)
    assert_channel(forced)
    assert forced.rejected
    assert "--loss" in str(forced)


def test_the_nearest_channel_is_nearer_than_any_other(rng):
    noise = rng.normal(size=(8, 8)) + 1j * rng.normal(size=(8, 8))
    given = channels.choi(channels.random_channel(2, 4, 1, rng)) / 2 + 0.03 * (noise + noise.conj().T)
    nearest = Channel(2, 4).nearest(given)
    others = [channels.choi(channels.random_channel(2, 4, rank, rng)) / 2 for rank in [1, 2, 8] * 30]
    assert max(np.vdot(given - nearest, other - nearest).real for other in others) < 1e-7


def test_torch_gives_the_same_gate(rng):
    counts = counts_of(channels.noisy_gate(KIND, 2, rng)[1], 1000, rng)[0]
    for method in METHODS:
        host, device = (process.fit(counts, method, gap=1e-4, device=own) for own in ("cpu", "torch:cpu"))
        assert_allclose(device.choi, host.choi, atol=1e-3)


def test_the_ion_is_the_reference_and_is_rejected(real_data):
    path = real_data.parent / "process" / "ion_rx" / "counts.csv"
    gate = process.fit(path, "mle")
    assert gate.fidelity("rx(pi/2)").value == pytest.approx(0.7815, abs=0.002)
    assert gate.rejected
    assert process.fit(path).rejected


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: process.Counts.from_table(["0", "Q"], ["Z"], np.ones((2, 1, 2))), "Unknown preparation 'Q'"),
        (lambda: process.Counts.from_table(["0", "00"], ["Z"], np.ones((2, 1, 2))), "names 2 qubits"),
        (lambda: process.Counts.from_table(["0"], ["Z"], np.ones((1, 2))), "shape"),
        (lambda: process.Counts.from_table(["0"], ["Z"], -np.ones((1, 1, 2))), "negative"),
        (lambda: process.Counts.from_table(["0" * 6], ["Z" * 6], np.ones((1, 1, 64))), "past the limit"),
        (lambda: process.fit(state.simulate("bell")), "preparations"),
        (lambda: process.fit(process.simulate("x"), "best"), "Unknown method"),
        (lambda: process.fit(process.simulate("x"), preparation=0.7), "no small chance"),
        (lambda: process.fit(process.simulate("x")).fidelity([[1, 0], [0, 0.5]]), "not unitary"),
        (lambda: process.fit(process.simulate("x")).fidelity("cz"), "shape"),
        (lambda: process.fit(process.simulate("x")).fidelity("cq"), "Unknown gate"),
        (lambda: process.simulate(np.ones((2, 2, 2))), "Kraus"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
