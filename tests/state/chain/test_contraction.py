"""A chain's kernels and figures, against dense matrices."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import chisquare

from ketlearn import state
from ketlearn.core import threads
from ketlearn.state.models.chain import figures
from ketlearn.state.models.chain.likelihood import ChainLikelihood, log_likelihood, shot_logs
from ketlearn.state.models.chain.noise import NoisyQubits
from ketlearn.state.models.chain.sampling import draw
from ketlearn.state.models.chain.shots import Blocks
from ketlearn.state.models.chain.tensors import Purification
from ketlearn.state.vocabulary.tensors import normalised
from tests.oracles.chains import PAULIS, after, chances, dense, part, random_chain
from tests.oracles.shadows import draw_unitaries

BONDS = st.lists(st.integers(1, 5), min_size=1, max_size=4)
SEEDS = st.integers(0, 2**32)


def any_shots(rng, qubits, haar, bases=40, shots=5):
    outcomes = rng.integers(2, size=(bases, shots, qubits))
    data = state.Shadow.from_unitaries(draw_unitaries(rng, bases, qubits, haar), outcomes).by_basis
    return data, Blocks.deal(data, rng)


def any_readout(rng, qubits):
    return np.array([[[1 - a, b], [a, 1 - b]] for a, b in rng.uniform(0, 0.2, (qubits, 2))])


@given(BONDS, st.integers(1, 3), st.booleans(), st.booleans(), st.sampled_from([0, 0.2]), SEEDS)
def test_each_shots_likelihood_is_that_of_the_matrix(bonds, kraus, haar, misread, white, seed):
    rng, qubits = np.random.default_rng(seed), len(bonds) + 1
    tensors, (data, blocks) = random_chain(rng, bonds, kraus), any_shots(rng, qubits, haar)
    readout = any_readout(rng, qubits) if misread else None
    table = np.array([chances(dense(tensors), basis, readout) for basis in data.unitaries])
    expected = (1 - white) * 2**qubits * table[data.basis, data.bits @ 2 ** np.arange(qubits)[::-1]] + white
    found, used = shot_logs(Purification.of(tensors, white), blocks.through(readout)), blocks.counts > 0
    assert_allclose(np.exp(found[used]), expected[blocks.rows[used]], atol=2e-5, rtol=1e-4)
    assert_allclose(np.bincount(blocks.rows[used], blocks.counts[used]), data.count)


@pytest.mark.parametrize("haar", [False, True])
@pytest.mark.parametrize(("bond", "kraus"), [(2, 1), (11, 1), (3, 2), (5, 3)])
def test_the_gradient_is_the_slope(rng, bond, kraus, haar):
    chain, (_, blocks) = Purification.of(random_chain(rng, [bond] * 9, kraus)), any_shots(rng, 10, haar)
    likelihood, start = ChainLikelihood(blocks, chain.bonds, kraus == 1), chain.padded
    move = 1e-3 * (rng.normal(size=(*start.shape, 2)) @ [1, 1j]) * (start != 0)
    slope = likelihood.slope(start, 0.3)
    change = likelihood.slope(start + move, 0.3).value - likelihood.slope(start - move, 0.3).value
    assert_allclose(2 * np.vdot(slope.tensors, move).real, change, rtol=0.01)
    change = likelihood.slope(start, 0.301).value - likelihood.slope(start, 0.299).value
    assert_allclose(0.002 * slope.white, change, rtol=0.01)


@pytest.mark.parametrize("kraus", [1, 2])
def test_a_long_chain_does_not_underflow(rng, kraus):
    tensors, (data, blocks) = random_chain(rng, [1] * 1499, kraus), any_shots(rng, 1500, False, 14, 1)
    rhos = np.array([dense([tensor]) for tensor in tensors])
    bras = np.take_along_axis(data.unitaries[data.basis], data.bits[..., None, None].astype(int), 2)[:, :, 0]
    expected = np.log(2 * np.einsum("rqs,qst,rqt->rq", bras, rhos, bras.conj()).real).sum()
    assert_allclose(log_likelihood(Purification.of(tensors), blocks), expected, rtol=1e-4)


def test_threads_do_not_change_the_gradient(rng):
    chain, (_, blocks) = Purification.of(random_chain(rng, [2] * 11, 1)), any_shots(rng, 12, False, 1000, 20)
    found = []
    for count in (1, 3):
        with threads.settled(count):
            found.append(ChainLikelihood(blocks, chain.bonds, True).slope(chain.padded).tensors)
    assert np.array_equal(*found)


@pytest.mark.parametrize("haar", [False, True])
def test_shots_follow_the_matrix(rng, haar):
    tensors, readout = random_chain(rng, [2, 3, 2], 2), any_readout(rng, 4)
    data = any_shots(rng, 4, haar, bases=3)[0]
    drawn = draw(Purification.of(tensors, 0.1), data.settings, np.arange(3).repeat(20_000), readout, rng)
    rho = 0.9 * dense(tensors) + 0.1 * np.eye(16) / 16
    for bits, basis in zip(drawn.bits.reshape(3, -1, 4), data.unitaries, strict=True):
        assert (
            chisquare(np.bincount(bits @ [8, 4, 2, 1]), 20_000 * chances(rho, basis, readout)).pvalue > 1e-4
        )


@given(BONDS, st.integers(1, 3), SEEDS)
def test_the_figures_are_those_of_the_matrix(bonds, kraus, seed):
    rng, qubits = np.random.default_rng(seed), len(bonds) + 1
    tensors, target = random_chain(rng, bonds, kraus), random_chain(rng, bonds[::-1], 1)
    chain, goal, rho, sigma = Purification.of(tensors), Purification.of(target), dense(tensors), dense(target)
    log = np.log(np.vdot(sigma, rho).real)
    assert_allclose(figures.overlap_logs(chain.tensors, normalised(target))[-1], log, atol=1e-8)
    assert_allclose(figures.error_shares(chain, goal).sum(), -log, atol=1e-3)

    def renyi(start, stop):
        return -np.log2(np.linalg.norm(part(rho, start, stop)) ** 2)

    shared = [renyi(0, cut) + renyi(cut, qubits) - renyi(0, qubits) for cut in range(1, qubits)]
    assert_allclose(2 * figures.entanglement(chain), shared, atol=1e-8)
    assert_allclose(figures.purity_logs(chain)[0][-1], -np.log(2) * renyi(0, qubits), atol=1e-8)
    letters = [*rng.integers(4, size=qubits - 1), 2]
    pauli = tuple((place, letter - 1) for place, letter in enumerate(letters) if letter)
    assert_allclose(
        figures.expectation(chain, pauli), np.vdot(reduce(np.kron, PAULIS[letters]), rho), atol=1e-8
    )
    for bond, error in enumerate(figures.bond_errors(chain, goal)):
        window = max(bond - 1, 0), min(bond + 3, qubits)
        assert_allclose(1 - error, state.fidelity(part(rho, *window), part(sigma, *window)), atol=1e-5)


@given(BONDS, SEEDS)
def test_white_and_local_noise_are_what_they_say(bonds, seed):
    tensors = random_chain(np.random.default_rng(seed), bonds, 1)
    rho = dense(tensors)
    white = 0.7 * rho + 0.3 * np.eye(len(rho)) / len(rho)
    assert_allclose(dense(Purification.of(tensors, 0.3).whole().tensors), white, atol=1e-9)
    channel = PAULIS * np.sqrt([0.85, 0.05, 0.05, 0.05])[:, None, None]
    local = NoisyQubits.depolarised(Purification.of(tensors), 0.2).state
    assert_allclose(dense(local.tensors), dense([after(channel, a) for a in tensors]), atol=1e-9)
