"""Climbing a chain's likelihood: Adam on a few shots at a time from afar, and L-BFGS on all nearby."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ketlearn.core import progress
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.state.models.chain.figures import reduced
from ketlearn.state.models.chain.likelihood import ChainLikelihood, Slope
from ketlearn.state.models.chain.noise import NoisyQubits, dressed
from ketlearn.state.models.chain.shots import Blocks
from ketlearn.state.models.chain.tensors import Purification, unpadded

_RATE = 0.03  # Adam's, at a bond of 8. Twice as much often left a break in the chain
_SLOWEST = 0.05  # of that rate, to which it falls over the second half of the steps
_MOMENTUM, _MEMORY = 0.9, 0.99  # Adam's β₁ and β₂
_CURVATURE = 6.0  # of the likelihood in the scaled entries, as measured near the maximum
_SCHMIDT_FLOOR, _KRAUS_FLOOR = 5e-4, 5e-3  # added to the weights, below which the curvature falls no further
_POPULATION_FLOOR = 0.01  # the same, for the eigenvalues of one qubit's 2ρ
_SUREST = 1 - 1e-9  # the largest share of white noise


def adam(tensors: Complexes, blocks: Blocks, steps: int, rng: np.random.Generator) -> Purification:
    """Climb from a pure state with Adam (Kingma and Ba 2015), on one block of shots a step.

    A shot that the state nearly forbids has a huge gradient, so each qubit's is cut to length one.

    Args:
        tensors: The start, padded, of shape (qubits, bond, 2, 1, bond).
        blocks: The shots. Readout error is left out.
        steps: How many to take.
        rng: Orders the blocks.

    Returns:
        The state after the last step.
    """
    bonds = [1, *[tensors.shape[1]] * (len(tensors) - 1), 1]
    likelihood, tensors = ChainLikelihood(blocks, bonds, pure=True), tensors.copy()
    epochs = -(-steps // len(blocks.chosen))
    order = np.concatenate([rng.permutation(blocks.chosen) for _ in range(epochs)])
    mean, square = np.zeros_like(tensors), np.zeros(tensors.shape)
    shots, fastest = blocks.total / len(blocks.chosen), _RATE * min(8 / max(bonds), 1) ** 0.5
    for step in progress.steps(range(1, steps + 1)):
        gradient = likelihood.slope(tensors, chosen=order[step - 1 : step]).tensors
        sizes = gradient.real**2 + gradient.imag**2
        cut = 1 / np.maximum(shots**2, sizes.sum(axis=(1, 2, 3, 4), keepdims=True))
        mean = _MOMENTUM * mean + (1 - _MOMENTUM) * np.sqrt(cut) * gradient
        square = _MEMORY * square + (1 - _MEMORY) * cut * sizes
        rate = fastest * min(1, max(_SLOWEST, 2 - 2 * step / steps))
        rate *= math.sqrt(1 - _MEMORY**step) / (1 - _MOMENTUM**step)
        tensors += mean * (rate / np.sqrt(square + 1e-16))
    return Purification.of(unpadded(tensors, bonds))


def polish(state: Purification, blocks: Blocks, steps: int, nats: float = 0.0) -> Purification:
    """Climb with L-BFGS, on all the shots and with the indices as they are.

    In canonical form, a change to entry A[a, s, k, b] moves the state in proportion to the Schmidt value of
    a, and is seen in proportion to the weight of k. Each entry is scaled by those, which saves most steps.

    Args:
        state: The start.
        blocks: The shots.
        steps: The most to take.
        nats: Stop once two steps have gained less than this each.

    Returns:
        The best state found.
    """
    likelihood = ChainLikelihood(blocks, state.bonds, state.kraus == 1 and blocks.readout is None)
    tensors, white = _climb(likelihood.slope, state.padded, state.white, _scales(state), blocks, steps, nats)
    return Purification.of(unpadded(tensors, state.bonds), white)


def polish_noise(model: NoisyQubits, blocks: Blocks, steps: int, nats: float = 0.0) -> NoisyQubits:
    """Do as `polish` does, on a pure state together with the noise on its qubits.

    An error K moves the state by K √ρ, with ρ the state of its qubit. So that is what is varied. Otherwise
    the decay or dephasing of a qubit that is seldom excited, as in a W state, would hardly be fitted.
    """
    pure, qubits = model.pure, model.pure.qubits
    likelihood = ChainLikelihood(blocks, pure.bonds, pure=False)
    alone = np.array([reduced(pure, j, j + 1) for j in range(qubits)])
    weights, kets = np.linalg.eigh(2 * alone + _POPULATION_FLOOR * np.eye(2))
    root = (kets * np.sqrt(weights)[:, None])[:, None]
    inverse = np.linalg.inv(root)
    # Mixing a channel's Kraus operators changes nothing, and these are orthogonal.
    _, sizes, directions = np.linalg.svd((model.errors @ root).reshape(qubits, 3, 4), full_matrices=False)
    errors, scales = sizes[..., None] * directions, (sizes**2 / 2 + _KRAUS_FLOOR).repeat(4) ** -0.5

    def parted(point: Complexes) -> tuple[Complexes, Complexes]:
        operators = point[: errors.size].reshape(qubits, 3, 2, 2) @ inverse
        return point[errors.size :].reshape(pure.padded.shape), operators

    def slope(point: Complexes, white: float) -> Slope:
        tensors, operators = parted(point)
        found = likelihood.slope(dressed(tensors, operators), white)
        of_errors = found.tensors[:, :, :, 1:]
        in_operators = np.einsum("jaskb,jatb->jkst", of_errors, tensors[:, :, :, 0].conj(), optimize=True)
        in_tensors = np.einsum("jaskb,jkst->jatb", of_errors, operators.conj(), optimize=True)
        in_operators = in_operators @ inverse.conj().mT
        return found._replace(tensors=np.append(in_operators, found.tensors[:, :, :, 0] + in_tensors))

    start, scales = np.append(errors, pure.padded), np.append(scales, _scales(pure))
    point, white = _climb(slope, start, pure.white, scales, blocks, steps, nats)
    tensors, operators = parted(point)
    return NoisyQubits(Purification.of(unpadded(tensors, pure.bonds), white), operators)


def _climb(
    slope: Callable[[Complexes, float], Slope],
    start: Complexes,
    white: float,
    scales: Reals,
    blocks: Blocks,
    steps: int,
    nats: float,
) -> tuple[Complexes, float]:
    """Return the best point and white share that L-BFGS finds. Entries whose scale is zero stay as they are.

    The white share is sin² of an angle, so that it stays in range, and a share of zero stays zero.
    """
    from scipy.optimize import minimize

    free, point = np.flatnonzero(scales), start.copy()
    scale = np.append(scales.take(free).repeat(2), 1) / math.sqrt(blocks.total)
    origin = np.append(point.take(free).view(float), math.asin(math.sqrt(white)))

    def place(move: Reals) -> float:
        moved = origin + scale * move
        point.put(free, moved[:-1].view(complex))
        return float(moved[-1])

    def climb(move: Reals) -> tuple[float, Reals]:
        angle = place(move)
        found = slope(point, min(math.sin(angle) ** 2, _SUREST))
        gradient = np.append(found.tensors.take(free).view(float), math.sin(2 * angle) * found.white)
        return found.value, scale * gradient

    # SciPy's first step has length one, so the unit is the length that the step should have.
    first = climb(np.zeros(len(origin)))
    unit, values = float(np.linalg.norm(first[1])) / _CURVATURE + 1e-9, [-first[0]]

    def loss(move: Reals) -> tuple[float, Reals]:
        value, gradient = climb(unit * move) if move.any() else first
        return -value, -unit * gradient

    def stop(intermediate_result: Any) -> None:
        values.append(intermediate_result.fun)
        progress.converge(max(values[-2] - values[-1], 1e-9), nats or 1.0)
        if len(values) > 2 and values[-3] - values[-1] < 2 * nats:
            raise StopIteration

    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 0, "gtol": 0, "maxls": 6}
    found = minimize(loss, np.zeros(len(origin)), jac=True, method="L-BFGS-B", callback=stop, options=options)
    return point, min(math.sin(place(unit * found.x)) ** 2, _SUREST)


def _scales(state: Purification) -> Reals:
    """Return 1 / √curvature of each padded entry, for one shot, and zero for the padding."""
    scales = np.zeros(state.padded.shape)
    for scale, schmidt, kraus, right in zip(
        scales, state.schmidt, state.kraus_weights, state.bonds[1:], strict=True
    ):
        block = np.outer(schmidt + _SCHMIDT_FLOOR, kraus + _KRAUS_FLOOR) ** -0.5
        scale[: len(schmidt), :, : len(kraus), :right] = block[:, None, :, None]
    return scales
