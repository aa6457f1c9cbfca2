"""Moving states, and the slow, obvious twins of the tracker."""

from functools import cache, reduce
from itertools import product

import numpy as np
from scipy.linalg import expm
from scipy.special import gammaln
from scipy.stats import nbinom

from ketlearn.state.records import Records
from tests.oracles import dense

MOTIONS = ("still", "rotating", "walk", "jumps")


def hamiltonian(rng, d):
    """A random Hamiltonian that moves a pure state by about one radian in unit time."""
    a = rng.normal(size=(d, d)) + 1j * rng.normal(size=(d, d))
    return (a + a.conj().T) / (2 * np.sqrt(d))


def _state(rng, d, kind):
    root = rng.normal(size=(d, d if kind == "mixed" else 1, 2)) @ [1, 1j]
    if kind == "ghz":
        root = np.eye(d)[:, [0]] + np.eye(d)[:, [-1]] + 0j
    rho = root @ root.conj().T / np.vdot(root, root).real
    noise = {"pure": 0, "mixed": 0, "noisy": 0.1, "ghz": 0.02}[kind]
    return (1 - noise) * rho + noise * np.eye(d) / d


def phased(rho, angle):
    """The state after a turn of its last qubit about Z."""
    phases = np.exp(1j * angle * (np.arange(len(rho)) & 1))
    return rho * np.outer(phases, phases.conj())


def _damped(rho, kept, motion):
    """The state after every qubit has dephased, or relaxed to 0, keeping this share of its coherence."""
    d, lost = len(rho), np.sqrt(1 - kept**2)
    for bit in 1 << np.arange(d.bit_length() - 1):
        ones = np.arange(d) & bit > 0
        gone = lost**2 * rho * np.outer(ones, ones)
        back = np.arange(d) ^ bit * (motion == "relaxing")
        rho = rho * np.outer(*[np.where(ones, kept, 1)] * 2) + gone[np.ix_(back, back)]
    return rho


def path(rng, qubits, kind, motion, updates, travel=3.0):
    """The true state at each update: it covers about `travel` radians, or makes that many jumps."""
    d = 2**qubits
    states = [_state(rng, d, kind)]
    if motion == "decay":
        kept = np.exp(-travel / 10 * np.arange(updates) / updates)[:, None, None]
        return kept * states[0] + (1 - kept) * np.eye(d) / d
    if motion in ("dephasing", "relaxing"):
        kept = np.exp(-travel / 10 / qubits * np.arange(updates) / updates)
        return np.array([_damped(states[0], share, motion) for share in kept])
    if motion == "phase":
        return np.array([phased(states[0], travel * update / updates) for update in range(updates)])
    generator = hamiltonian(rng, d) if motion in ("rotating", "swinging") else np.zeros((d, d))
    unitary = expm(-1j * generator * travel / updates)
    jumps = set(rng.choice(updates, int(travel)).tolist()) if motion == "jumps" else ()
    for update in range(1, updates):
        if motion == "swinging":
            unitary = expm(-1j * generator * travel / updates * 1.5 * np.cos(4 * np.pi * update / updates))
        if motion == "walk":
            unitary = expm(-1j * hamiltonian(rng, d) * travel / 4 / np.sqrt(updates))
        if motion == "wander":
            # The spectrum changes too: no unitary does this.
            kick = np.eye(d) + rng.normal(size=(d, d, 2)) @ [1, 1j] * travel / 8 / np.sqrt(updates * d)
            moved = kick @ states[-1] @ kick.conj().T
            states.append(moved / moved.trace())
        elif update in jumps:
            states.append(_state(rng, d, "noisy" if kind == "ghz" else kind))
        else:
            states.append(unitary @ states[-1] @ unitary.conj().T)
    return np.array(states)


_BRAS = [np.linalg.eigh(-dense.PAULI[letter])[1].conj().T for letter in "XYZ"]


@cache
def bras(qubits):
    """bras[basis, outcome]"""
    return np.array([reduce(np.kron, factors) for factors in product(_BRAS, repeat=qubits)], complex)


def measure(rng, states, shots, cycling=False):
    """The basis index and the table of counts of each update."""
    every = bras(states.shape[1].bit_length() - 1)
    bases = np.arange(len(states)) % len(every) if cycling else rng.integers(len(every), size=len(states))
    p = np.array(
        [np.vecdot(every[b], every[b] @ rho).real for b, rho in zip(bases, states, strict=True)]
    ).clip(0)
    return bases, rng.multinomial(shots, p / p.sum(1, keepdims=True))


def trace_distances(first, second):
    return np.abs(np.linalg.eigvalsh(first - second)).sum(-1) / 2


def project(matrices):
    values, vectors = np.linalg.eigh(matrices)
    shift = ((values[..., ::-1].cumsum(-1) - 1) / np.arange(1, values.shape[-1] + 1)).max(-1, keepdims=True)
    return vectors * (values - shift).clip(0)[..., None, :] @ vectors.conj().mT


def discounted_inversion(bases, table, half_lives, every=1):
    """states[half-life, update]: each Pauli's discounted mean over all shots that saw it, projected."""
    d = table.shape[1]
    qubits = d.bit_length() - 1
    paulis = np.array([dense.pauli_matrix(word) for word in dense.words("IXYZ", qubits)], complex)
    signs = np.tensordot(dense.effects(dense.words("XYZ", qubits)), paulis.mT, ((2, 3), (1, 2))).real.round()
    decay = 0.5 ** (1 / np.array(half_lives, float))[:, None]
    sums, shots, means = np.zeros((len(decay), d * d)), np.zeros((len(decay), d * d)), []
    for update, (basis, counts) in enumerate(zip(bases, table, strict=True)):
        sums = decay * sums + counts @ signs[basis]
        shots = decay * shots + counts @ np.abs(signs[basis])
        if update % every == 0:
            means.append(sums / np.maximum(shots, 1e-300))
    return project(np.tensordot(np.stack(means, 1), paulis, 1) / d)


def as_rows(bases, table, time=None):
    """Every outcome of every update, zeros too."""
    d = table.shape[1]
    return Records(
        dims=(2,) * (d.bit_length() - 1),
        basis=bases.repeat(d),
        outcome=np.tile(np.arange(d), len(bases)),
        count=table.ravel().astype(float),
        time=None if time is None else np.repeat(time, d).astype(float),
    )


def follow(tracker, bases, table, every=1, time=None):
    """The tracker's state at the same updates as `discounted_inversion` gives."""
    rows, d, states = as_rows(bases, table, time), table.shape[1], []
    for update in range(0, len(bases), every):
        tracker.feed(rows[tracker.rows : (update + 1) * d])
        states.append(tracker.rho)
    return np.array(states)


def observe(mean, covariance, noise, effects, cells):
    """One Kalman update a count, with SciPy's negative binomial as its score. The rate walks every second."""
    score, (flicker, walk) = 0.0, noise
    for k, (effect, (count, exposure, background)) in enumerate(zip(effects, cells, strict=True)):
        h = np.pad(exposure * effect, (0, len(mean) - len(effect)))
        expected, doubt = h @ mean + background, h @ covariance @ h
        rate = (expected + np.sqrt(expected**2 + 3 * doubt)) / 2
        spread = doubt + flicker * (rate**2 + doubt)
        score += nbinom.logpmf(count, rate**2 / spread, rate / (rate + spread)) + gammaln(count + 1)
        rate += (doubt / (spread + rate)) ** 2 * (count - rate)
        gain = covariance @ h / (doubt + rate + flicker * rate**2)
        mean, covariance = mean + gain * (count - expected), covariance - np.outer(gain, h @ covariance)
        state = mean * (np.arange(len(mean)) < len(effect))
        covariance = covariance + k % 2 * 2 * walk * np.outer(state, state)
    return mean, covariance, score


def bounds(basis, outcome, count, outcomes):
    """Where the updates that have surely ended start and end."""
    ends, seen = [0], []
    for row in range(len(basis)):
        if seen and (basis[row] != basis[row - 1] or outcome[row] in seen):
            ends, seen = [*ends, row], []
        seen.append(outcome[row])
        if len(seen) == outcomes or set(count[: row + 1]) == {1}:
            ends, seen = [*ends, row + 1], []
    return ends
