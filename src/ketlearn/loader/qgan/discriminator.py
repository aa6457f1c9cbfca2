"""The discriminator: linear layers of 50, 20 and 1 nodes, with LeakyReLU between and a sigmoid after."""

from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import leaky_relu

from ketlearn.core.arrays import Reals
from ketlearn.loader.grid import Grid

NODES, SLOPE = (50, 20, 1), 0.2
_BLOCK = 4096  # points at a time, whose activations stay in the cache


def features(grid: Grid, *, bits: bool) -> torch.Tensor:
    """Return the input for each outcome: its place on each axis, centred and scaled, and perhaps its bits."""
    outcomes = np.arange(1 << grid.qubits)
    places = np.unravel_index(outcomes, grid.shape)
    columns = [((place - place.mean()) / place.std()).astype(np.float32) for place in places]
    columns += [(2 * (outcomes >> bit & 1) - 1).astype(np.float32) for bit in range(grid.qubits * bits)]
    return torch.from_numpy(np.stack(columns, axis=1))


class Discriminator:
    """Scores every point of the grid. Weighting the points by probability stands for any number of samples.

    The backward pass is written out, as autograd's bookkeeping would be most of a small step.
    """

    def __init__(self, inputs: torch.Tensor, rng: np.random.Generator) -> None:
        shapes = list(pairwise((inputs.shape[1], *NODES)))
        drawn = [rng.uniform(-1, 1, (before + 1) * after) / before**0.5 for before, after in shapes]
        self.weights = torch.tensor(np.concatenate(drawn), dtype=inputs.dtype)
        self.gradient = torch.zeros_like(self.weights)
        self.layers, self._slopes = (_layers(flat, shapes) for flat in (self.weights, self.gradient))
        self._blocks = inputs.split(_BLOCK)  # type: ignore[no-untyped-call]

    def judge(self, real: Reals, fake: Reals) -> Reals:
        """Return D's logits, and set `gradient` to that of -(real @ log D + fake @ log(1 - D))."""
        logits = np.empty(len(real))
        self.gradient.zero_()
        for start, block in zip(range(0, len(real), _BLOCK), self._blocks, strict=True):
            part, seen = slice(start, start + _BLOCK), [block]
            for matrix, bias in self.layers[:-1]:
                seen.append(leaky_relu(torch.addmm(bias, seen[-1], matrix), SLOPE, inplace=True))
            matrix, bias = self.layers[-1]
            logits[part] = (output := torch.addmm(bias, seen[-1], matrix).numpy()[:, 0])
            slope = (real[part] + fake[part]) * (1 + np.tanh(logits[part] / 2)) / 2 - real[part]
            self._backward(seen, torch.from_numpy(slope.astype(output.dtype)[:, None]))
        return logits

    def _backward(self, seen: list[torch.Tensor], slope: torch.Tensor) -> None:
        for layer in reversed(range(len(seen))):
            of_matrix, of_bias = self._slopes[layer]
            of_matrix.addmm_(seen[layer].t(), slope)
            of_bias.add_(slope.sum(0))
            if layer:
                above = slope.mm(self.layers[layer][0].t())
                slope = torch.ops.aten.leaky_relu_backward.default(above, seen[layer], SLOPE, True)


def _layers(flat: torch.Tensor, shapes: list[tuple[int, int]]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Return views of each layer's matrix and bias."""
    parts = torch.split(flat, [(before + 1) * after for before, after in shapes])
    tables = [part.view(-1, after) for part, (_, after) in zip(parts, shapes, strict=True)]
    return [(table[:-1], table[-1]) for table in tables]
