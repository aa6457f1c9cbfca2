"""Shots drawn from a chain, one qubit after another (Ferris and Vidal 2012)."""

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers, Reals
from ketlearn.state.models.chain.kernels import draw_site
from ketlearn.state.models.chain.shots import local_settings
from ketlearn.state.models.chain.tensors import Purification
from ketlearn.state.shadows.bases import ShotsByBasis


def draw(
    state: Purification,
    settings: NDArray[np.generic],
    basis: Integers,
    readout: Reals | None,
    rng: np.random.Generator,
) -> ShotsByBasis:
    """Draw one shot in each of some bases.

    Args:
        state: What to measure.
        settings: The bases, as `ShotsByBasis` holds them.
        basis: The number of each shot's basis, in rising order.
        readout: M[qubit, measured, true], if there is readout error.
        rng: Drives the draws.

    Returns:
        One row for each shot, in the order given. Equal outcomes are not merged.
    """
    bits = np.empty((state.qubits, len(basis)), np.uint8)
    shots = ShotsByBasis(settings, basis, bits.T, np.ones(len(basis)))
    unitaries, local = local_settings(shots)
    local = np.ascontiguousarray(local.T) if shots.axes is not None else local.T
    vectors = np.zeros((len(basis), state.bond), complex)
    vectors[:, 0] = 1
    garbage = np.flatnonzero(rng.random(len(basis)) < state.white)
    for j, tensor in enumerate(state.tensors):
        ordered, bras = np.ascontiguousarray(tensor.transpose(2, 3, 1, 0)), unitaries[j].copy()
        draw_site(
            ordered, bras, local[j].take(basis).astype(np.int64), rng.random(len(basis)), vectors, bits[j]
        )
        bits[j, garbage] = rng.integers(2, size=len(garbage))
        if readout is not None:
            bits[j] = rng.random(len(basis)) < readout[j, 1].take(bits[j])
    return ShotsByBasis(settings, basis, np.ascontiguousarray(bits.T), shots.count)
