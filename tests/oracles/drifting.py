"""Gates that drift, and their counts, by Kraus operators and dense matrices."""

from functools import reduce
from itertools import product

import numpy as np
from scipy.linalg import expm

from ketlearn import process
from ketlearn.state.records import Records
from tests.oracles import dense, tracking

MOTIONS = ("still", "detuning", "rotating", "walk", "decay", "dephasing", "jump")
_HALF = 0.5**0.5
KETS = {"0": [1, 0], "1": [0, 1], "+": [_HALF, _HALF], "-": [_HALF, -_HALF]}
KETS |= {"R": [_HALF, 1j * _HALF], "L": [_HALF, -1j * _HALF]}


def path(rng, unitary, motion, updates, travel=0.4, noise=0.02):
    """The Choi state at each update. The gate goes about `travel` radians, or loses a tenth of that."""
    d, times = len(unitary), np.arange(updates) / updates
    z = np.diag(1.0 - 2 * (np.arange(d) & 1))
    generator = z / 2 if motion == "detuning" else tracking.hamiltonian(rng, d) / 2
    angles = {"detuning": times, "rotating": times, "jump": times >= 0.5}.get(motion, 0 * times)
    values, vectors = np.linalg.eigh(generator)
    gates = vectors * np.exp(-1j * travel * np.outer(angles, values))[:, None] @ vectors.conj().T @ unitary
    for update in range(1, updates if motion == "walk" else 0):
        gates[update] = gates[update - 1] @ expm(-0.5j * tracking.hamiltonian(rng, d) * travel / updates**0.5)
    kets, lost = gates.mT.reshape(updates, -1) / d**0.5, travel / 10 * times[:, None, None]
    states, flip = kets[:, :, None] * kets.conj()[:, None], np.kron(np.eye(d), z)
    if motion == "dephasing":
        states = (1 - lost) * states + lost * flip @ states @ flip
    white = noise + lost * (motion == "decay")
    return (1 - white) * states + white * np.eye(d * d) / d**2


def measure(rng, states, shots, letters="01+R", *, shuffled=False, readout=None, flip=0.0):
    """The preparation, the basis and the counts of each update, in sweeps through all settings."""
    d = round(len(states[0]) ** 0.5)
    qubits = d.bit_length() - 1
    bases = dense.words("XYZ", qubits)
    settings = list(product(dense.words(letters, qubits), range(len(bases))))
    own = {letter: np.outer(ket, np.conj(ket)) for letter, ket in KETS.items()}
    own = {letter: (1 - 2 * flip) * rho + flip * np.eye(2) for letter, rho in own.items()}
    inputs = {label: reduce(np.kron, map(own.get, label)) for label in dense.words(letters, qubits)}
    updates = []
    for number, state in enumerate(states):
        label, basis = settings[rng.integers(len(settings)) if shuffled else number % len(settings)]
        output = d * np.einsum("ij,iajb->ab", inputs[label], state.reshape(4 * (d,)))
        bras = tracking.bras(qubits)[basis]
        chances = np.vecdot(bras.conj(), bras.conj() @ output.T).real.clip(0)
        chances = chances if readout is None else readout @ chances
        updates.append((label, bases[basis], rng.multinomial(shots, chances / chances.sum())))
    return updates


def as_rows(updates):
    labels, bases, table = zip(*updates, strict=True)
    numbers = {word: number for number, word in enumerate(dense.words("XYZ", len(bases[0])))}
    rows = tracking.as_rows(np.array([numbers[word] for word in bases]), np.array(table))
    return Records(**vars(rows) | {"preparation": np.repeat(labels, len(table[0]))})


def fidelities(states, unitary):
    ket = unitary.T.ravel() / len(unitary) ** 0.5
    return (states @ ket @ ket.conj()).real


def trial(
    rng, gate, motion, shots, updates, letters="01+R", *, travel=0.4, shuffled=False, looks=10, **settings
):
    """Whether the band held, its width, the error and the alarms so far, at evenly spaced looks."""
    unitary = process.named_gate(gate)
    states = path(rng, unitary, motion, updates, travel)
    rows = as_rows(measure(rng, states, shots, letters, shuffled=shuffled))
    tracker, found = process.GateTracker(len(unitary).bit_length() - 1, **settings), []
    for end in np.arange(1, looks + 1) * updates // looks:
        tracker.feed(rows[tracker.rows : end * len(unitary)])
        band, truth = tracker.fidelity(unitary), fidelities(states[end - 1], unitary)
        found.append((band.low <= truth <= band.high, band.high - band.low, band - truth, tracker.alarms))
    return np.array(found)
