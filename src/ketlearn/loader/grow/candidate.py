"""The circuits that the search works on: an RY on each qubit, then CZ gates, each with an RY on both ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.circuit import Circuit
from ketlearn.core.errors import InputError


@dataclass(eq=False)
class Candidate:
    """The `pairs` (a < b) of the CZ gates, and an angle for each qubit followed by two for each pair."""

    pairs: Integers
    angles: Reals
    loss: float = math.inf
    inverse: Reals | None = None  # the optimiser's estimate of the inverse Hessian
    added: tuple[int, int] | None = (
        None  # the place and number of its new angles, while `inverse` is the parent's
    )
    grown: int = 0  # how often gates were added to it
    pruned: bool = False

    @classmethod
    def of(cls, qubits: int, gates: Sequence[tuple[str, tuple[int, ...], tuple[float, ...]]]) -> "Candidate":
        """Return the candidate of bound RY and CZ gates."""
        pairs, angles, latest = [], [0.0] * qubits, list(range(qubits))
        for name, places, values in gates:
            if name == "ry":
                angles[latest[places[0]]] += values[0]
            elif name == "cz":
                a, b = sorted(places)
                pairs.append((a, b))
                latest[a], latest[b] = len(angles), len(angles) + 1
                angles += [0.0, 0.0]
            else:
                raise InputError(f"Only a circuit of RY and CZ gates can be grown, and this one has {name}.")
        return cls(np.array(pairs, np.int64).reshape(-1, 2), np.array(angles))

    @property
    def qubits(self) -> int:
        return len(self.angles) - self.pairs.size

    @cached_property
    def wires(self) -> list[int]:
        """The qubit of each angle."""
        return [*range(self.qubits), *self.pairs.ravel().tolist()]

    def circuit(self) -> tuple[Circuit, Reals]:
        """Return the circuit, without rotations by zero, and its angles."""
        gates: list[tuple[object, ...]] = []
        for place, (qubit, angle) in enumerate(zip(self.wires, self.angles.tolist(), strict=True)):
            step, second = divmod(place - self.qubits, 2)
            gates += [("cz", *self.pairs[step].tolist())] if step >= 0 and not second else []
            gates += [("ry", qubit)] if angle else []
        return Circuit(self.qubits, gates), self.angles[self.angles != 0]

    def probabilities(self) -> Reals:
        """Return the probability of each outcome."""
        circuit, angles = self.circuit()
        return circuit.probabilities(angles)

    def placed(self, places: Sequence[int], background: Reals) -> "Candidate":
        """Return the candidate on ascending `places` among more qubits, the others turned by `background`."""
        first = background.copy()
        first[list(places)] = self.angles[: self.qubits]
        return Candidate(np.array(places)[self.pairs], np.concatenate([first, self.angles[self.qubits :]]))

    def within(self, places: Sequence[int]) -> "Candidate":
        """Return the candidate on ascending `places` alone, which hold all of its pairs."""
        angles = np.concatenate([self.angles[list(places)], self.angles[self.qubits :]])
        return Candidate(np.searchsorted(places, self.pairs), angles)

    def inserted(self, step: int, a: int, b: int, copies: int, rotations: Sequence[float]) -> "Candidate":
        """Return the candidate with one or two CZ on a and b after `step` gates, seen in a turned basis."""
        at, angles = self.qubits + 2 * step, self.angles.tolist()
        angles[self._latest(at, a)] += rotations[0]
        angles[self._latest(at, b)] += rotations[1]
        angles[at:at] = [0.0, 0.0] * (copies - 1) + [-rotations[0], -rotations[1]]
        pairs = np.array(self.wires[self.qubits : at] + [a, b] * copies + self.wires[at:]).reshape(-1, 2)
        return Candidate(pairs, np.array(angles), inverse=self.inverse, added=(at, 2 * copies))

    def removals(self, step: int) -> list["Candidate"]:
        """Return the four candidates without a CZ: with a Z, or nothing, in its place on each end."""
        at = self.qubits + 2 * step
        pairs = np.concatenate([self.pairs[:step], self.pairs[step + 1 :]])
        ways = np.empty((2, 2, len(self.angles) - 2))
        ways[..., :at], ways[..., at:] = self.angles[:at], self.angles[at + 2 :]
        for end, (plain, flipped) in enumerate((ways, ways.swapaxes(0, 1))):
            qubit, angle = self.wires[at + end], self.angles[at + end]
            plain[:, self._latest(at, qubit)] += angle
            # A Z passes through to the end, and reverses each rotation on its way.
            flipped[:, self._latest(at, qubit)] -= angle
            flipped[:, at:] *= np.where(pairs[step:].ravel() == qubit, -1, 1)
        return [Candidate(pairs, angles) for angles in ways.reshape(4, -1)]

    def _latest(self, before: int, qubit: int) -> int:
        """Return the place of a qubit's last angle before some place."""
        return before - 1 - self.wires[before - 1 :: -1].index(qubit)
