"""The two players, and one step of their game."""

import numpy as np
import torch

from ketlearn.core.arrays import Reals
from ketlearn.loader.grid import Grid
from ketlearn.loader.qgan.discriminator import Discriminator, features
from ketlearn.loader.qgan.generator import Generator
from ketlearn.loader.qgan.optimiser import Adam, falling
from ketlearn.loader.qgan.record import BestSoFar
from ketlearn.loader.qgan.settings import QganSettings

_PARTS = ("values", "mean", "square", "largest", "steps")  # of an optimiser's state


class GanGame:
    """A circuit's `angles` against a discriminator. `state` names all the tensors that the steps change."""

    def __init__(
        self, target: Reals, grid: Grid, settings: QganSettings, angles: Reals, rng: np.random.Generator
    ) -> None:
        self._target, self._settings, self._rng = target, settings, rng
        self.generator, self.angles = Generator.build(grid.qubits, settings), angles.copy()
        self.record = BestSoFar(target)
        self._discriminator = Discriminator(features(grid, bits=settings.tuned), rng)
        self._of_circuit = Adam([torch.from_numpy(self.angles)], settings.betas, amsgrad=True)
        self._of_network = Adam([self._discriminator.weights], settings.betas, amsgrad=True)
        self.state = {
            f"{player}.{part}": tensor
            for player, optimiser in (("generator", self._of_circuit), ("discriminator", self._of_network))
            for part, tensor in zip(_PARTS, optimiser.state, strict=True)
        }

    def look(self, step: int) -> None:
        """Work out the circuit's probabilities `p`, and take note of them."""
        self.p = self.generator.circuit.probabilities(self.angles)
        self.record.note(self.angles, self.p, step)

    def move(self, done: float) -> None:
        """Move both players, at the rates for this share of the run."""
        settings, generator = self._settings, self.generator
        share = falling(done) if settings.tuned else 1.0
        logits = self._discriminator.judge(self._target, generator.observe(self.p, self._rng))
        self._of_network.step([self._discriminator.gradient], share * settings.discriminator_rate)
        # The loss -log D all but ignores a bin that the circuit has emptied, and so drops whole modes.
        losses = -np.logaddexp(0, logits) if settings.tuned else np.logaddexp(0, -logits)
        gradient = torch.from_numpy(generator.gradient(self.angles, losses, self._rng))
        self._of_circuit.step([gradient], share * settings.generator_rate)

    def scramble(self) -> None:
        """Give the trained angles random values."""
        trained = self.angles[self.generator.fixed :]
        trained[:] = self._rng.uniform(-np.pi, np.pi, trained.shape)
