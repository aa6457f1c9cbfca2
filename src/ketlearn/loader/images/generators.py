"""Two generators of the same size. Each turns a class and noise into the code of an image."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ketlearn.core.autograd import probabilities
from ketlearn.loader.ansatz import ring

QUBITS = 5
CODE = 2**QUBITS - 1  # the strings of Z and I, but for the identity
NOISE = 16
_GAIN = 11.0  # real codes then ask for probabilities that vary by half their mean, and so stay positive


class Quantum(nn.Module):
    """A ring whose every RY has the angle offset + scale * (one noise value). Each class has its own numbers.

    The code is the expectation of each string of Z, which one measurement setting gives. Every trained
    number belongs to one gate: no classical layer mixes the noise or the results.
    """

    rate = 0.01

    def __init__(self, classes: int, depth: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.circuit = ring(QUBITS, depth, entangler="chain")
        size = math.prod(self.circuit.shape)
        self.base = nn.Buffer(as_tensor(rng.uniform(-np.pi, np.pi, size)))
        self.offset = nn.Parameter(as_tensor(rng.normal(0, 0.1, (classes, size))))
        self.scale = nn.Parameter(as_tensor(rng.normal(0, 0.3, (classes, size))))
        self._unit = 8 / (_GAIN * math.sqrt(size))  # so that a step moves the code alike at any depth
        self._source = torch.arange(size) % NOISE
        outcomes = np.arange(2**QUBITS)
        self._signs = as_tensor(_GAIN * (-1.0) ** np.bitwise_count(outcomes[:, None] & outcomes[1:]))

    def angles(self, classes: Tensor, noise: Tensor) -> Tensor:
        """Return the circuit's angles for each draw."""
        offsets = self.offset[classes] + self.scale[classes] * noise[:, self._source]
        return (self.base + self._unit * offsets).view(-1, *self.circuit.shape)

    def read(self, frequencies: Tensor) -> Tensor:
        """Return the codes that the frequencies of outcomes stand for."""
        return frequencies @ self._signs

    def forward(self, classes: Tensor, noise: Tensor) -> Tensor:
        return self.read(probabilities(self.circuit, self.angles(classes, noise)))


class Classical(nn.Module):
    """A network with one hidden layer, as wide as brings it nearest to `parameters` trained numbers."""

    rate = 0.002

    def __init__(self, classes: int, parameters: int, rng: np.random.Generator) -> None:
        super().__init__()
        hidden = max(round((parameters - CODE) / (NOISE + classes + 1 + CODE)), 1)
        self.network = network((NOISE + classes, hidden, CODE), rng)
        self._flags = 3 * torch.eye(classes, dtype=torch.float32)  # about as loud as the noise

    def forward(self, classes: Tensor, noise: Tensor) -> Tensor:
        codes: Tensor = self.network(torch.cat([noise, self._flags[classes]], dim=1))
        return codes


def network(sizes: tuple[int, ...], rng: np.random.Generator) -> nn.Sequential:
    """Return linear layers with LeakyReLU between them. Torch's own random numbers are left alone."""
    layers: list[nn.Module] = []
    for before, after in pairwise(sizes):
        linear = nn.Linear(before, after, device="meta")
        linear.weight = nn.Parameter(as_tensor(rng.uniform(-1, 1, (after, before)) / before**0.5))
        linear.bias = nn.Parameter(as_tensor(rng.uniform(-1, 1, after) / before**0.5))
        layers += [linear, nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers[:-1])


def count_parameters(module: nn.Module) -> int:
    """Return how many numbers are trained."""
    return sum(parameter.numel() for parameter in module.parameters())


def as_tensor(array: object) -> Tensor:
    """Return an array in single precision."""
    return torch.from_numpy(np.array(array, np.float32))


def draw_noise(count: int, rng: np.random.Generator) -> Tensor:
    """Return the noise for so many images."""
    return as_tensor(rng.standard_normal((count, NOISE)))
