"""The circuits that the search works on: an RY on each qubit, then CZ gates, each with an RY on both ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.circuit import Circuit
from ketlearn.core.errors import InputError


@dataclass(eq=False)
class Draft:
    """The `pairs` (a < b) of the CZ gates, and an angle for each qubit followed by two for each pair."""

    pairs: Integers
    angles: Reals
    loss: float = math.inf
    inverse: Reals | None = None  # the optimiser's estimate of the inverse Hessian
    origins: Integers | None = None  # where each angle was in the parent, or -1, until `inverse` is its own
    sweeps: Integers | None = None
    grown: int = 0  # how often gates were added to it
    pruned: bool = False

    @classmethod
    def of(cls, qubits: int, gates: Sequence[tuple[str, tuple[int, ...], tuple[float, ...]]]) -> "Draft":
        """Return the draft of bound RY and CZ gates."""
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

    @property
    def wires(self) -> Integers:
        """The qubit of each angle."""
        return np.concatenate([np.arange(self.qubits), self.pairs.ravel()])

    def circuit(self) -> tuple[Circuit, Reals]:
        """Return the circuit, without rotations by zero, and its angles."""
        gates: list[tuple[object, ...]] = []
        for place, (qubit, angle) in enumerate(zip(self.wires.tolist(), self.angles.tolist(), strict=True)):
            step, second = divmod(place - self.qubits, 2)
            gates += [("cz", *self.pairs[step].tolist())] if step >= 0 and not second else []
            gates += [("ry", qubit)] if angle else []
        return Circuit(self.qubits, gates), self.angles[self.angles != 0]

    def placed(self, places: Sequence[int], background: Reals) -> "Draft":
        """Return the draft on ascending `places` among more qubits, the others turned by `background`."""
        first = background.copy()
        first[list(places)] = self.angles[: self.qubits]
        return Draft(np.array(places)[self.pairs], np.concatenate([first, self.angles[self.qubits :]]))

    def inserted(self, step: int, a: int, b: int, copies: int, turns: Reals) -> "Draft":
        """Return the draft with one or two CZ on a and b after `step` gates, seen in a turned basis."""
        at = self.qubits + 2 * step
        angles = np.concatenate([self.angles[:at], [0.0, 0.0] * (copies - 1), -turns, self.angles[at:]])
        angles[self._latest(step, a)] += turns[0]
        angles[self._latest(step, b)] += turns[1]
        pairs = np.concatenate([self.pairs[:step], [(a, b)] * copies, self.pairs[step:]])
        origins = np.concatenate([np.arange(at), [-1, -1] * copies, np.arange(at, len(self.angles))])
        return Draft(pairs, angles, inverse=self.inverse, origins=origins)

    def removed(self, step: int, flips: Sequence[bool]) -> "Draft":
        """Return the draft without a CZ, and with a Z in its place on the ends that `flips` marks."""
        at, angles = self.qubits + 2 * step, self.angles.copy()
        for end, (qubit, flip) in enumerate(zip(self.pairs[step].tolist(), flips, strict=True)):
            if flip:  # a Z passes through to the end, and reverses each rotation on its way
                angles[at:][self.pairs[step:].ravel() == qubit] *= -1
            angles[self._latest(step, qubit)] += angles[at + end]
        kept = np.concatenate([np.arange(at), np.arange(at + 2, len(angles))])
        return Draft(np.concatenate([self.pairs[:step], self.pairs[step + 1 :]]), angles[kept])

    def _latest(self, step: int, qubit: int) -> int:
        """Return the place of the last angle of a qubit within so many gates."""
        (places,) = (self.pairs[:step].ravel() == qubit).nonzero()
        return self.qubits + int(places[-1]) if len(places) else qubit
