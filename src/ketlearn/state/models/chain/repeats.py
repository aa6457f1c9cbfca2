"""The chain's purity against the one that pairs of shots in one basis give (Brydges et al. 2019).

    tr ρ² = mean 2ᵏ (-2)^(-H)

over such pairs, where H counts the bits of k qubits in which they differ. This never asks which basis it was.
So it is blind to rotations that miss their mark, which a fit must read as noise. It also sees entanglement
that the chain has taken for noise. The first shows on a few neighbours, and the second only on many.

The purity that the chain lacks is that of the shots less that of their twins. On few qubits it is found more
precisely by applying the same kernel to the difference of their histograms.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Reals
from ketlearn.state.models.chain.checks import ALARM
from ketlearn.state.models.chain.sampling import draw
from ketlearn.state.models.chain.tensors import Purification
from ketlearn.state.shadows.bases import ShotsByBasis

_FEW, _MANY = 4, 10  # neighbours in a window
_SHOTS, _BASES = (4, 200), (30, 1000)  # the fewest that serve, and the most that are used
_NEGLIGIBLE = 0.03  # of ln tr ρ²
_ROTATIONS = 2.0  # times the excess on few neighbours: the most that bad rotations give on many
_KERNEL = np.array([[2, -1], [-1, 2]], np.float32)


class MissingPurity(NamedTuple):
    """By how much ln tr ρ² from repeated shots exceeds the chain's. Each is zero unless it is beyond doubt.

    Attributes:
        restless: From rotations, or a state, that change from basis to basis.
        hidden: Beyond that, from entanglement that the chain lacks.
    """

    restless: float = 0.0
    hidden: float = 0.0


def excess(
    state: Purification, data: ShotsByBasis, readout: Reals | None, rng: np.random.Generator
) -> MissingPurity:
    """Return the purity that a chain lacks. Bases of one shot each say nothing of it.

    Args:
        state: The fit.
        data: Its shots.
        readout: M[qubit, measured, true], if there is readout error.
        rng: Picks the shots, and drives their twins.
    """
    totals = data.shots.astype(np.int64)
    bases = np.sort(rng.permutation(np.flatnonzero(totals >= _SHOTS[0]))[: _BASES[1]])
    if len(bases) < _BASES[0]:
        return MissingPurity()
    sizes, firsts = np.minimum(totals[bases], _SHOTS[1]), (totals.cumsum() - totals)[bases]
    picked = [
        first + rng.choice(total, size, False)
        for first, total, size in zip(firsts, totals[bases], sizes, strict=True)
    ]
    real = data.bits[np.searchsorted(data.count.cumsum(), np.concatenate(picked), "right")]
    twin = draw(state, data.settings, bases.repeat(sizes), readout, rng).bits
    few, many = _by_basis(real, twin, sizes, _FEW)[0], _by_basis(real, twin, sizes, _MANY)[1]
    return MissingPurity(_if_sure(few), _if_sure(many - _ROTATIONS * few * (few.mean() > 0)))


def _if_sure(values: Reals) -> float:
    mean = float(values.mean())
    return mean if mean > max(ALARM * values.std(ddof=1) / math.sqrt(len(values)), _NEGLIGIBLE) else 0.0


def _by_basis(
    real: NDArray[np.uint8], twin: NDArray[np.uint8], sizes: NDArray[np.int64], width: int
) -> Reals:
    """Return each basis's two estimates of the missing purity, over the chain's and summed over windows."""
    qubits, basis, pairs = real.shape[1], np.arange(len(sizes)).repeat(sizes), sizes * (sizes - 1)
    total = np.zeros((2, len(sizes)))
    for window in np.array_split(np.arange(qubits), -(-qubits // width)):
        k = len(window)
        one, two = (bits[:, window] @ (1 << np.arange(k)) for bits in (real, twin))
        seen, drawn = (np.bincount(basis << k | each, minlength=len(sizes) << k) for each in (one, two))
        alone = np.bincount(basis, 2 ** (k + 1) * (1 - (-0.5) ** np.bitwise_count(one ^ two)))
        of_twins = _squares(drawn, k)
        purity = max(((of_twins - 2**k * sizes) / pairs).mean(), 0.5**k)
        total += np.array([_squares(seen - drawn, k) - alone, _squares(seen, k) - of_twins]) / pairs / purity
    return total


def _squares(histograms: NDArray[np.int64], qubits: int) -> Reals:
    """Return hᵀ K h of each basis, with K = 2ᵏ (-2)^(-H) as a product over two halves of the qubits."""
    left, right = (
        reduce(np.kron, [_KERNEL] * k, np.ones((1, 1), np.float32))
        for k in (qubits // 2, qubits - qubits // 2)
    )
    tables = histograms.astype(np.float32).reshape(-1, len(left), len(right))
    return np.asarray((tables * (left @ tables @ right)).sum(axis=(1, 2), dtype=float))
