"""A candidate's outcomes on a noisy device.

Each gate is followed by depolarising noise, which is a random Pauli error, and each bit may flip at readout.
An error needs no gate of its own. Up to a phase, Y is RY(pi) and X is YZ; and Z commutes with CZ and reverses
every later RY of its qubit. So a run with errors is the same circuit at other angles.
"""

from dataclasses import dataclass

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.loader.grow.candidate import Candidate
from ketlearn.loader.grow.kernels import averaged

_MOST_RUNS, _LEAST_RUNS, _AMPLITUDES = 4096, 64, 2**22  # runs with errors, and their amplitudes in all


@dataclass(frozen=True, eq=False)
class DeviceNoise:
    """Depolarising and readout noise. An average infidelity r is a Pauli error of chance r (d + 1)/d.

    That relation is from Nielsen (2002).

    Attributes:
        pairs: The average infidelity of the CZ on each pair of qubits, of shape (n, n).
        rotations: That of each qubit's RY, of shape (n,).
        readout: The chance that each qubit's bit is flipped, of shape (n,).
    """

    pairs: Reals
    rotations: Reals
    readout: Reals

    def probabilities(self, candidate: Candidate) -> Reals:
        """Return the probability of each outcome.

        The run without errors is exact. The others are sampled: their first error evenly over all that can
        come first, and the later ones at random, from a fixed seed.
        """
        chances = self._chances(candidate)
        clean, faulty = np.cumprod(np.append(1, 1 - chances)), np.zeros(1 << candidate.qubits)
        if clean[-1] < 1:
            runs = min(max(_AMPLITUDES >> candidate.qubits, _LEAST_RUNS), _MOST_RUNS)
            angles = _faulty(candidate, chances, (1 - clean) / (1 - clean[-1]), runs)
            averaged(candidate.qubits, candidate.pairs, angles, faulty)
        p: Reals = clean[-1] * candidate.probabilities() + (1 - clean[-1]) * faulty
        for qubit, error in enumerate(self.readout):
            p += error * (flipped(p, qubit) - p)
        return p

    def survival(self, candidate: Candidate) -> float:
        """Return the chance of a run without any error."""
        return float(np.prod(1 - self._chances(candidate)) * np.prod(1 - self.readout))

    def _chances(self, candidate: Candidate) -> Reals:
        """Return the chance of an error at each RY, and then at each CZ: 1 + 1/d times the infidelity."""
        return np.append(1.5 * self.rotations[candidate.wires], 1.25 * self.pairs[tuple(candidate.pairs.T)])


def flipped(p: Reals, qubit: int) -> Reals:
    """Return the probabilities with one bit of every outcome flipped."""
    return p.reshape(-1, 2, 1 << qubit)[:, ::-1].ravel()


def _faulty(candidate: Candidate, chances: Reals, before: Reals, runs: int) -> Reals:
    """Return the angles of runs with an error. In a share `before[k]` of them, it comes before place k."""
    rng, rotations = np.random.default_rng(0), len(candidate.angles)
    first = np.interp((np.arange(runs) + 0.5) / runs, before, np.arange(len(before)))[:, None]
    places, draws = np.arange(len(chances)), rng.random((runs, len(chances)))
    # Where there is an error, `kinds` is below 1, and picks one of 3 or 15 Paulis: two bits for each qubit.
    kinds = np.where(places > first, draws / np.maximum(chances, 1e-300), first - places)
    codes = np.where(kinds < 1, 1 + kinds.clip(max=1) * np.where(places < rotations, 3, 15), 0).astype(int)
    paulis, joint = codes[:, :rotations], codes[:, rotations:]
    paulis[:, candidate.qubits :: 2] ^= joint & 3
    paulis[:, candidate.qubits + 1 :: 2] ^= joint >> 2
    wires = np.array(candidate.wires)
    reversals = (paulis >> 1).astype(float) @ np.triu(wires[:, None] == wires) % 2
    return np.asarray((candidate.angles + np.pi * (paulis & 1)) * (1 - 2 * reversals))
