"""Counts from an apparatus that will not hold still, made the slow and obvious way.

Each function takes a state, the counts a setting, a strength and a generator. It returns the counts, and the
state that an honest interval should hold: the mean of those that the source gave.
"""

from functools import cache, reduce

import numpy as np

from ketlearn.state import Counts
from tests.oracles import dense

ROOT = 0.5**0.5
KETS = {
    "H": (1, 0),
    "V": (0, 1),
    "D": (ROOT, ROOT),
    "A": (ROOT, -ROOT),
    "R": (ROOT, 1j * ROOT),
    "L": (ROOT, -1j * ROOT),
}
PORTS = {"X": "DA", "Y": "RL", "Z": "HV"}
SIXTEEN = ["HH", "HV", "VV", "VH", "RH", "RV", "DV", "DH", "DR", "DD", "RD", "HD", "VD", "VL", "HL", "RL"]


def qubits_of(rho):
    return len(rho).bit_length() - 1


def turn(angles):
    """The rotation of the Bloch sphere by this vector, in radians."""
    size = np.linalg.norm(angles) + 1e-300
    axis = sum(angle / size * dense.PAULI[letter] for angle, letter in zip(angles, "XYZ", strict=True))
    return np.cos(size / 2) * np.eye(2) - 1j * np.sin(size / 2) * axis


def phased(rho, angle):
    """Turn the left qubit about Z."""
    phases = np.exp(1j * angle * (np.arange(len(rho)) >= len(rho) // 2))
    return rho * np.outer(phases, phases.conj())


def dephased(rho, spread):
    """The mean of `phased` over normal angles."""
    kept = np.exp(-(spread**2) / 2)
    return (1 + kept) / 2 * rho + (1 - kept) / 2 * phased(rho, np.pi)


@cache
def effects(qubits):
    return dense.effects(dense.words("XYZ", qubits))


def shots_of(rho, shots, rng):
    chances = np.einsum("boij,ji->bo", effects(qubits_of(rho)), rho).real.clip(0)
    return rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))


def swept(states, shots, rng):
    bases = dense.words("XYZ", qubits_of(states[0]))
    return Counts.from_table(
        bases * len(states), np.concatenate([shots_of(rho, shots, rng) for rho in states])
    )


def jitter(rho, shots, spread, rng, sweeps=8):
    """The phase of the left qubit is drawn afresh for each sweep."""
    return swept([phased(rho, angle) for angle in rng.normal(0, spread, sweeps)], shots, rng), dephased(
        rho, spread
    )


def fading(rho, shots, spread, rng, sweeps=8):
    """The share of white noise is drawn afresh for each sweep, evenly from 0 up."""
    white, most = np.eye(len(rho)) / len(rho), spread * 12**0.5
    states = [rho + share * (white - rho) for share in rng.uniform(0, most, sweeps)]
    return swept(states, shots, rng), rho + most / 2 * (white - rho)


def coincidences(
    rho, pairs, rng, settings=None, rates=lambda size: 1, ket=lambda qubit, letter: KETS[letter]
):
    settings = settings or dense.words("HVDARL", qubits_of(rho))
    kets = np.array([reduce(np.kron, [ket(*pair) for pair in enumerate(setting)]) for setting in settings])
    means = pairs * np.vecdot(kets, kets @ rho.T).real * rates(len(kets))
    return Counts.from_projectors(settings, rng.poisson(means.clip(0))), rho


def flicker(rho, pairs, spread, rng, settings=None):
    """The rate is drawn afresh for each projector."""
    return coincidences(rho, pairs, rng, settings, lambda size: rng.normal(1, spread, size))


def wander(rho, pairs, spread, rng, settings=None):
    """The rate walks at random, by about `spread` in all."""
    return coincidences(
        rho,
        pairs,
        rng,
        settings,
        lambda size: np.exp(rng.normal(0, spread * (6 / size) ** 0.5, size).cumsum()),
    )


def plate(angle, phase):
    turned = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return turned @ np.diag([1, phase]) @ turned.T


def analyser(letter, errors):
    """The ket that a quarter-wave plate, a half-wave plate and a polariser pass, with errors in degrees."""
    angles = {"H": (0, 0), "V": (0, 45), "D": (45, 22.5), "A": (45, -22.5), "R": (0, -22.5), "L": (0, 22.5)}
    quarter, half = np.radians(angles[letter] + errors)
    return (plate(half, -1) @ plate(quarter, 1j))[0].conj()


def plates(rho, pairs, degrees, rng, settings=None):
    """Every wave plate misses its angle afresh at each setting."""
    return coincidences(
        rho, pairs, rng, settings, ket=lambda _, letter: analyser(letter, rng.normal(0, degrees, 2))
    )


def marked_plates(rho, pairs, degrees, rng, settings=None):
    """Each photon's plates miss each of their six positions in the same way every time."""
    missed = cache(lambda qubit, letter: analyser(letter, rng.normal(0, degrees, 2)))
    return coincidences(rho, pairs, rng, settings, ket=missed)


def tilts(rho, shots, spread, rng):
    """Shots, for which every qubit is turned at random before each basis."""
    qubits, rows = qubits_of(rho), []
    for basis in effects(qubits):
        unitary = reduce(np.kron, [turn(rng.normal(0, spread, 3)) for _ in range(qubits)])
        chances = np.einsum("oij,ji->o", basis, unitary @ rho @ unitary.conj().T).real.clip(0)
        rows.append(rng.multinomial(shots, chances / chances.sum()))
    return Counts.from_table(dense.words("XYZ", qubits), rows), rho
