from functools import reduce

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ketlearn.core import threads
from ketlearn.core.devices import fetch, put
from ketlearn.state.labels import basis_labels, pauli_label
from ketlearn.state.measurements import Effects, Kets, PauliBases, walk
from ketlearn.state.readout import as_readout
from ketlearn.state.states import random_state
from tests.oracles import dense, gpu

DEVICES = [None, torch.device("cpu")]


def check(measurement, effects, device, rng):
    rho, weights = random_state(measurement.qubits, seed=rng), rng.random(effects.shape[:-2])
    chances = np.einsum("...ij,ji->...", effects, rho).real
    with gpu.strict():
        if device is not None:
            measurement = measurement.on(device)
        state, table = put(rho, device), put(weights, device)
        ratio = measurement.ratio(table, 7.0)
        maps = measurement.probabilities(state), measurement.combine(table), ratio(state), ratio(2 * state)
        found = list(map(fetch, maps))
    sums = [
        np.tensordot(w, effects, w.ndim) for w in (weights, weights / 7 / chances, weights / 14 / chances)
    ]
    for one, expected in zip(found, [chances, *sums], strict=True):
        assert_allclose(one, expected, atol=1e-10)


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=20)
@given(st.integers(1, 5), st.integers(1, 40), st.sampled_from([None, "each", "all"]), st.integers(0, 10**6))
def test_pauli_bases_match_dense_effects(device, qubits, size, errors, seed):
    rng = np.random.default_rng(seed)
    bases = rng.integers(3**qubits, size=size if qubits < 5 else 1 + size // 15)  # in any order, with repeats
    effects, readout = dense.effects(basis_labels(bases, qubits)), None
    if errors:
        flips = 0.8 * np.eye(2) + 0.2 * rng.dirichlet([1, 1], (qubits, 2)).mT
        matrix = reduce(np.kron, flips)
        readout = as_readout(flips if errors == "each" else matrix, qubits)
        effects = np.einsum("mt,btij->bmij", matrix, effects)
    check(PauliBases(bases, qubits, readout), effects, device, rng)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [(9, 4), (70, 32)])
def test_kets_and_effects_match_dense_effects(shape, device, rng):
    kets = rng.normal(size=(*shape, 2)) @ [1, 1j]
    effects = kets[:, :, None] * kets[:, None].conj()
    check(Kets(kets), effects, device, rng)
    check(Effects(effects), effects, device, rng)


@pytest.mark.parametrize("count", [2, 5])
def test_threads_share_a_pass(count, rng, monkeypatch):
    used, mapping = [], threads.mapping
    monkeypatch.setattr(walk, "_SHARE", 1)
    monkeypatch.setattr(threads, "available", lambda: count)
    monkeypatch.setattr(threads, "mapping", lambda number: used.append(number) or mapping(number))
    bases = np.tile(np.arange(81), 7)
    check(PauliBases(bases, 4), np.tile(dense.effects(dense.words("XYZ", 4)), (7, 1, 1, 1)), None, rng)
    assert set(used) == {count}


def test_tally_adds_the_bases_that_measure_each_string():
    totals = PauliBases(np.array([2, 7]), 2).tally(np.array([1.0, 10.0]))  # XZ and ZY
    found = {pauli_label(int(mask), 2): totals.flat[mask] for mask in np.flatnonzero(totals)}
    assert found == {"II": 11, "IZ": 1, "XI": 1, "XZ": 1, "IY": 10, "ZI": 10, "ZY": 10}
