"""Purity and fidelity of more qubits than a table of all their subsets can hold.

Both have a variance that grows exponentially, and that lies in bases or shots too rare to have been seen. So
each interval is at least as wide as theory gives, and past about 20 qubits it says nothing.
"""

import math

import numpy as np

from ketlearn.core import progress
from ketlearn.core.arrays import Reals
from ketlearn.core.errors import InputError
from ketlearn.state.estimate import Z_95, Estimate
from ketlearn.state.shadows.bases import ShotsByBasis
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.intervals import over_bases
from ketlearn.state.vocabulary import Tensors

MAX_PAIRS = 2 * 10**10  # of distinct outcomes within a basis
MAX_CONTRACTION = 10**12  # rows times the sum of the cubed bonds
_ENTRIES_AT_ONCE = 2**18
_LOG_HOPELESS = 10.0  # a log-variance past which an interval holds every possible value


def purity(grouped: ShotsByBasis, flips: Flips) -> Estimate:
    """Return tr ρ² from pairs of shots in one basis (Brydges et al. 2019).

    It is the mean of Π_q (1 + 3 x_q x'_q) / 2, which without readout error is 2ᵏ (−2)^(−Hamming distance).
    One pair of a fully mixed state has the variance 2.5ᵏ.
    """
    qubits, pairs = grouped.bits.shape[1], grouped.shots * (grouped.shots - 1)
    limits, used = (0.5**qubits, 1.0), np.flatnonzero(pairs)
    kernels = (1 + 3 * flips.scores[:, :, None] * flips.scores[:, None]) / 2
    if len(used) < 2:
        return Estimate(limits[0], *limits)
    log_null = np.log((kernels**2).mean(axis=(1, 2))).sum() + math.log((2 / pairs[used]).mean() / len(used))
    if log_null > _LOG_HOPELESS:
        return Estimate(limits[0], *limits)
    if (work := int((np.diff(grouped.starts) ** 2).sum())) > MAX_PAIRS:
        raise InputError(
            f"{work:,} pairs of outcomes are past the limit of {MAX_PAIRS:,}. Take fewer qubits."
        )
    values = np.array([_paired(grouped, int(basis), kernels) for basis in progress.steps(used)]) / pairs[used]
    return _mean(values, limits, grouped, flips, math.exp(log_null), order=2)


def fidelity(grouped: ShotsByBasis, tensors: Tensors, flips: Flips) -> Estimate:
    """Return the mean of ⟨ψ| ⊗_q (I + 3 x_q n_q·σ) / 2 |ψ⟩ (Huang et al. 2020).

    The variance that is allowed for is that of a product state: 1.5ⁿ a shot, of which 1.5ⁿ in Pauli bases, or
    1.2ⁿ in Haar-random ones, is common to the shots of a basis.
    """
    qubits, growth = len(tensors), math.log(1.2 if grouped.axes is None else 1.5)
    by_shot = qubits * math.log(1.5) - math.log(grouped.shots.sum())
    if (log_unseen := max(qubits * growth - math.log(len(grouped)), by_shot)) > _LOG_HOPELESS:
        return Estimate(0.5**qubits, 0.0, 1.0)
    if len(grouped.count) * sum(len(tensor) ** 3 for tensor in tensors) > MAX_CONTRACTION:
        raise InputError("The target is too entangled for this many shots. Take fewer qubits or shots.")
    step = max(_ENTRIES_AT_ONCE // max(map(len, tensors)) ** 2, 1)
    directions, overlaps = grouped.directions, np.empty(len(grouped.count))
    for start in progress.steps(range(0, len(overlaps), step)):
        rows = slice(start, start + step)
        scores = flips.scores[np.arange(qubits), grouped.bits[rows]]
        overlaps[rows] = _contracted(tensors, 3 * scores[:, :, None] * directions[grouped.basis[rows]])
    values = np.add.reduceat(overlaps * grouped.count, grouped.starts[:-1]) / grouped.shots
    return _mean(values, (0.0, 1.0), grouped, flips, math.exp(log_unseen), order=1)


def _mean(
    values: Reals, limits: tuple[float, float], grouped: ShotsByBasis, flips: Flips, unseen: float, order: int
) -> Estimate:
    """Return the mean over bases. What was not seen is large and positive, so it stretches the upper end."""
    value = float(values.mean())
    influence = (values - value) / math.sqrt(len(values) * (len(values) - 1))
    # For the calibration's noise, every qubit is taken to bear on the whole figure.
    slopes = np.full(grouped.bits.shape[1], order * min(max(value, 0), 1))
    variance = float(influence @ influence) + flips.variance(slopes, 0 * slopes)
    reach = Z_95 * math.sqrt(unseen)
    return over_bases(value, influence, limits, variance=variance, least=(reach * (order - 1), reach))


def _paired(grouped: ShotsByBasis, basis: int, kernels: Reals) -> float:
    """Return Σ Π_q kernels[q, s_q, s'_q] over the ordered pairs of different shots of a basis.

    A kernel is negative where the bits differ, and its logarithm is bilinear in them: one matrix product.
    """
    rows = slice(*grouped.starts[basis : basis + 2])
    bits, count, logs = grouped.bits[rows].astype(float), grouped.count[rows], np.log(abs(kernels))
    linear, joint = logs[:, 0, 1] - logs[:, 0, 0], logs[:, 1, 1] + logs[:, 0, 0] - 2 * logs[:, 0, 1]
    sizes = np.exp(bits @ linear + logs[:, 0, 0].sum() / 2)
    signed, step = count * sizes * (-1) ** bits.sum(axis=1), max(_ENTRIES_AT_ONCE // len(bits), 1)
    total = -count @ (sizes**2 * np.exp(bits @ joint))
    for start in range(0, len(bits), step):
        total += signed[start : start + step] @ np.exp(bits[start : start + step] * joint @ bits.T) @ signed
    return float(total)


def _contracted(tensors: Tensors, vectors: Reals) -> Reals:
    """Return ⟨ψ| ⊗_q (I + v_q·σ) / 2 |ψ⟩ for each row of Bloch vectors v, of shape (rows, qubits, 3)."""
    rows = len(vectors)
    environment = np.ones((1, 1, rows), complex)  # [bra's bond, ket's bond, row]
    for tensor, (x, y, z) in zip(tensors, vectors.transpose(1, 2, 0) / 2, strict=True):
        left, _, _, right = tensor.shape
        bra = tensor.reshape(left, -1).conj().T @ environment.reshape(left, -1)
        up, down = bra.reshape(2, right, left, rows)
        columns = [up * (0.5 + z) + down * (x + 1j * y), up * (x - 1j * y) + down * (0.5 - z)]
        environment = tensor.reshape(-1, right).T @ np.stack(columns, axis=2).reshape(right, -1, rows)
    return np.asarray(environment[0, 0].real)
