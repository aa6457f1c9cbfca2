"""The generator: a start state and a ring after it, run exactly or with finite shots."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.circuit import Circuit
from ketlearn.loader.ansatz import ring
from ketlearn.loader.grid import Grid
from ketlearn.loader.qgan.settings import QganSettings

_NEAR_START = 0.1
_NORMAL_TRIES = 8


@dataclass(frozen=True)
class Generator:
    """A circuit whose first `fixed` rows of angles prepare the start state, and are not trained."""

    circuit: Circuit
    fixed: int
    shots: int | None

    @classmethod
    def build(cls, qubits: int, settings: QganSettings) -> "Generator":
        """Return the generator that settings describe."""
        trained = ring(qubits, settings.depth, entangler=settings.entangler)
        if settings.init != "normal":
            return cls(trained, 0, settings.shots)
        gates = ring(qubits, 1, entangler=settings.entangler).gates + trained.gates
        return cls(Circuit(qubits, gates, (settings.depth + 3, qubits)), 2, settings.shots)

    def observe(self, probabilities: Reals, rng: np.random.Generator) -> Reals:
        """Return what a device would show of the probabilities."""
        if self.shots is None:
            return probabilities
        return rng.multinomial(self.shots, probabilities / probabilities.sum()) / self.shots

    def gradient(self, angles: Reals, weights: Reals, rng: np.random.Generator) -> Reals:
        """Return the gradient of `weights @ p`. With shots, it is measured by the parameter-shift rule."""
        if self.shots is None:
            gradient = self.circuit.probabilities_and_gradient(angles, weights)[1]
        else:
            gradient, moved = np.zeros_like(angles), angles.copy()
            for place in range(self.fixed * self.circuit.qubits, angles.size):
                for sign in (1, -1):
                    moved.flat[place] = angles.flat[place] + sign * np.pi / 2
                    seen = self.observe(self.circuit.probabilities(moved), rng)
                    gradient.flat[place] += sign * (weights @ seen) / 2
                moved.flat[place] = angles.flat[place]
        gradient[: self.fixed] = 0
        return gradient


def first_angles(settings: QganSettings, target: Reals, grid: Grid, rng: np.random.Generator) -> Reals:
    """Return the angles that training starts from."""
    shape = (settings.depth + 1, grid.qubits)
    if settings.init == "random":
        return rng.uniform(-np.pi, np.pi, shape)
    angles = rng.uniform(-_NEAR_START, _NEAR_START, shape)
    if settings.init == "normal":
        return np.vstack([_fit_normal(target, grid, settings.entangler, rng), angles])
    angles[0] += np.pi / 2  # on |0>, that turn is the Hadamard gate
    return angles


def _fit_normal(target: Reals, grid: Grid, entangler: str, rng: np.random.Generator) -> Reals:
    """Fit a ring of depth 1, by least squares, to normals with the mean and variance of each column."""
    from scipy.optimize import minimize

    table, bells = target.reshape(grid.shape), []
    for axis, size in enumerate(grid.shape):
        marginal = np.moveaxis(table, axis, 0).reshape(size, -1).sum(1)
        squares = (np.arange(size) - marginal @ np.arange(size)) ** 2
        bells.append(np.exp(-squares / max(2 * marginal @ squares, 0.1)))
    normal, circuit = reduce(np.kron, bells), ring(grid.qubits, 1, entangler=entangler)
    normal /= normal.sum()

    def loss(flat: Reals) -> tuple[float, Reals]:
        angles = flat.reshape(circuit.shape)
        gap = circuit.probabilities(angles) - normal
        weights = gap / (normal @ normal)
        return weights @ gap, 2 * circuit.probabilities_and_gradient(angles, weights)[1].ravel()

    starts = rng.uniform(-np.pi, np.pi, (_NORMAL_TRIES, 2 * grid.qubits))
    fits = (minimize(loss, start, jac=True, method="L-BFGS-B") for start in starts)
    return np.reshape(min(fits, key=lambda fit: fit.fun).x, circuit.shape)
