"""A circuit, ready to run."""

from collections.abc import Sequence

import numpy as np

from ketlearn.core.arrays import Reals


class Program:
    """Runs gates one at a time."""

    def __init__(self, qubits: int, gates: Sequence[tuple[str, tuple[int, ...]]]) -> None:
        self._gates, self._index = gates, np.arange(1 << qubits)

    def probabilities(self, angles: Reals) -> Reals:
        return self._forward(angles) ** 2

    def probabilities_and_gradient(self, angles: Reals, weights: Reals) -> tuple[Reals, Reals]:
        state = self._forward(angles)
        p, adjoint, values, gradient = state**2, weights * state, list(angles.ravel()), []
        for name, qubits in reversed(self._gates):
            angle = -values.pop() if name == "ry" else 0.0
            if name == "ry":
                gradient.append(adjoint @ self._apply(state, name, qubits, np.pi))
            state, adjoint = (self._apply(v, name, qubits, angle) for v in (state, adjoint))
        return p, np.reshape(gradient[::-1], angles.shape)

    def _forward(self, angles: Reals) -> Reals:
        state, values = (self._index == 0) * 1.0, iter(angles.ravel())
        for name, qubits in self._gates:
            state = self._apply(state, name, qubits, next(values) if name == "ry" else 0.0)
        return state

    def _apply(self, state: Reals, name: str, qubits: tuple[int, ...], angle: float) -> Reals:
        j, first, last = self._index, self._index >> qubits[0] & 1, qubits[-1]
        if name == "ry":
            return np.cos(angle / 2) * state + np.sin(angle / 2) * (2 * first - 1) * state[j ^ 1 << last]
        return state[j ^ first << last] if name == "cx" else state * (1 - 2 * (first & j >> last))
