"""A circuit's probabilities as a differentiable function of torch, by adjoint gradients."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ketlearn.core.arrays import Reals
from ketlearn.core.circuit import Circuit
from ketlearn.core.errors import InputError
from ketlearn.core.extras import require

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch")


def probabilities(circuit: Circuit, angles: torch.Tensor) -> torch.Tensor:
    """Return the probabilities of a circuit's outcomes, differentiable to any order in the angles.

    The simulation is on the CPU, in double precision. A gradient takes one adjoint pass, and the derivative
    of a gradient takes two more for each angle.

    Args:
        circuit: A circuit of n qubits.
        angles: Floats, of shape (..., *circuit.shape).

    Returns:
        A tensor of shape (..., 2^n), with the type and the device of the angles.

    Raises:
        InputError: If the angles have another shape, or are not floats.
    """
    batch = angles.dim() - len(circuit.shape)
    if batch < 0 or angles.shape[batch:] != circuit.shape or not angles.is_floating_point():
        raise InputError(
            f"The angles are {angles.dtype} of shape {tuple(angles.shape)}. "
            f"Give floats whose shape ends in {circuit.shape}."
        )
    return _simulate(angles, circuit)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch to one thread. Small networks gain nothing from more, and their sums would depend on it."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class _Simulation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, angles: torch.Tensor, circuit: Circuit) -> torch.Tensor:
        context.circuit = circuit
        context.save_for_backward(angles)
        rows = [circuit.probabilities(row) for row in _rows(angles, circuit.shape)]
        batch = angles.shape[: angles.dim() - len(circuit.shape)]
        return torch.from_numpy(np.array(rows)).reshape(*batch, 1 << circuit.qubits).to(angles)

    @staticmethod
    def backward(context: Any, weights: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _gradient(context.saved_tensors[0], weights, context.circuit), None


class _Gradient(torch.autograd.Function):
    """g(angles, weights): the gradient of `weights @ p` in the angles.

    Each angle turns one RY, so p and g are sinusoids in it, and the parameter-shift rule is exact:
    df/da = [f(a + pi/2) - f(a - pi/2)] / 2 (Mitarai et al. 2018). As the Hessian is symmetric, the
    derivatives of `v @ g` are sum_j v_j dg/da_j in the angles, and sum_j v_j dp/da_j in the weights.
    """

    @staticmethod
    def forward(context: Any, angles: torch.Tensor, weights: torch.Tensor, circuit: Circuit) -> torch.Tensor:
        context.circuit = circuit
        context.save_for_backward(angles, weights)
        pairs = zip(_rows(angles, circuit.shape), _rows(weights, weights.shape[-1:]), strict=True)
        rows = [circuit.probabilities_and_gradient(*pair)[1] for pair in pairs]
        return torch.from_numpy(np.array(rows)).reshape(angles.shape).to(angles)

    @staticmethod
    def backward(context: Any, direction: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        (angles, weights), circuit = context.saved_tensors, context.circuit
        batch, size = weights.shape[:-1], math.prod(circuit.shape)
        # Single precision would round the shifted angles.
        a, w, v = (tensor.to("cpu", torch.float64) for tensor in (angles, weights, direction))
        v = v.reshape(*batch, size)
        in_angles, in_weights = torch.zeros_like(v), torch.zeros_like(w)
        for j, step in enumerate(math.pi / 2 * torch.eye(size, dtype=torch.float64)):
            above, below = a + step.reshape(circuit.shape), a - step.reshape(circuit.shape)
            half = v[..., j, None] / 2
            if context.needs_input_grad[0]:
                change = _gradient(above, w, circuit) - _gradient(below, w, circuit)
                in_angles = in_angles + half * change.reshape(v.shape)
            if context.needs_input_grad[1]:
                in_weights = in_weights + half * (_simulate(above, circuit) - _simulate(below, circuit))
        return in_angles.reshape(angles.shape).to(angles), in_weights.to(weights), None


_simulate: Callable[..., torch.Tensor] = _Simulation.apply
_gradient: Callable[..., torch.Tensor] = _Gradient.apply


def _rows(tensor: torch.Tensor, shape: tuple[int, ...]) -> Reals:
    return tensor.detach().to("cpu", torch.float64).numpy().reshape(-1, *shape)
