"""Estimates from any local unitaries that were drawn evenly, such as Haar-random ones.

With z_bS the mean parity of subset S in basis b, the classical shadow of that basis has the Pauli means
3^|P| D_bP z_bS (Huang et al. 2020). `parities` defines D.
"""

import math

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.state.estimate import Estimate
from ketlearn.state.shadows.bases import ShotsByBasis
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.intervals import over_bases, ratio_over_bases
from ketlearn.state.shadows.parities import Parities, onto_bases, onto_strings, string_means, string_weights
from ketlearn.state.vocabulary import Pauli, Tensors

_HALF_TRUSTED = 100  # bases, at which G gets half its share: from few, its own error is not in the jackknife
_DISAGREE = 3  # standard deviations by which C may lie below H
_ROUNDING = 1e-12
_THIN = 4  # the bond up to which two copies of a chain are cheaper than all its strings
_AMPLITUDES_AT_ONCE = 2**17
_LETTERS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def purity(parities: Parities) -> Estimate:
    """Return tr ρ², mainly from pairs of shots within a basis.

    The part of each weight w has two unbiased estimates, as means over the bases b. With m_bS the parity that
    the mean shadow of all other bases predicts, and sums over the subsets of that weight,

        H_w = 2⁻ᵏ 3^w Σ (z_bS², less each shot's pairing with itself)     (Brydges et al. 2019)
        C_w = 2⁻ᵏ 3^w Σ z_bS m_bS                                         (Elben et al. 2020)
        G_w = 2⁻ᵏ 3^w Σ m_bS², less its mean over all bases

    The estimate is 2⁻ᵏ + Σ_w (1 − c_w) (H_w − g_w G_w) + c_w C_w.

    G has mean zero, and cancels the luck of the draw (Vermersch et al. 2024). Its share g is the squared part
    of the mean shadow's norm that is not noise. H and G hold even if the unitaries were not quite those that
    were meant, which lowers C. So C only gets a share c as far as shot noise rules H, and none if the two
    disagree. With one shot a basis, there is only C.
    """
    shots, directions, dimension = parities.shots, parities.grouped.directions, len(parities.sums)
    bases, scale, paired = len(shots), 3.0 ** parities.weights[:, None], shots.min() > 1
    pairs, strings = shots * (shots - 1) if paired else np.inf, 3.0 ** np.arange(1, parities.qubits + 1)
    shadows = parities.sums * (scale / shots)
    # These two maps are most of the work. Single precision is far within the noise of their results.
    total = onto_strings(shadows.astype(np.float32), directions)
    predicted = (onto_bases(total, directions) - shadows) / (bases - 1)
    by_weight = np.eye(parities.qubits + 1)[1:, parities.weights] / dimension
    within = by_weight @ ((parities.sums**2 - parities.squares) * (scale / pairs))
    across = by_weight @ (shadows * predicted)
    norms = np.bincount(string_weights(parities.qubits), total**2)[1:, None] / dimension
    norms = (norms - by_weight @ shadows**2 - 2 * (bases - 1) * across) / (bases - 1) ** 2
    signal = (within.mean(axis=1) / (norms.mean(axis=1) + _ROUNDING)).clip(0, 1)
    luck = by_weight @ (scale * predicted**2) - norms
    within -= luck * (signal**2 * bases / (bases + _HALF_TRUSTED))[:, None]
    # The variances of H and C if the state were fully mixed.
    noise = 2 * by_weight @ (scale[:, 0] * (parities.squares / shots).mean(axis=1)) ** 2 / dimension
    null_within, null_across = (
        noise * np.mean(1 / pairs) / bases,
        noise * strings * np.mean(1 / shots / bases) ** 2,
    )
    by_within = (within - within.mean(axis=1, keepdims=True)) / math.sqrt(bases * (bases - 1))
    by_across = (across - across.mean(axis=1, keepdims=True)) * 2 / math.sqrt(bases * (bases - 2))
    share = np.ones(parities.qubits)
    if paired:
        ruled = null_within / np.maximum((by_within**2).sum(axis=1), null_within)
        share = ruled * null_within / (null_within + null_across)
        share *= (share @ (within - across)).mean() < _DISAGREE * np.linalg.norm(
            share @ (by_within - by_across)
        )
    influence = (1 - share) @ by_within + share @ by_across
    twice = share**2 @ null_across  # a jackknife counts the noise of pairs twice (Efron and Stein 1981)
    variance = max(influence @ influence - twice, (1 - share) ** 2 @ null_within + twice)
    if parities.flips.calibrated:
        shares = np.append(0, share)[parities.weights, None]
        own = 2 * (1 - shares) * scale / pairs / (bases * dimension)
        slopes = own * parities.sums + 2 * shares * scale / shots * predicted / (bases * dimension)
        variance += parities.flips.variance(*parities.readout_slopes(np.arange(dimension), slopes, own))
    value = 1 / dimension + ((1 - share) @ within + share @ across).mean()
    return over_bases(value, influence, (1 / dimension, 1), variance=variance)


def fidelity(parities: Parities, tensors: Tensors) -> Estimate:
    """Return tr(σ ρ), for the chain of a pure state σ, whose strings have the means t_P.

    With t_bS the parities that σ itself would give, and A_w = 2⁻ᵏ Σ t_P² over the strings of weight w,

        F = 2⁻ᵏ + Σ_w A_w (Σ t_bS z_bS) / (Σ t_bS²)

    summed over bases and the subsets of that weight. The plain shadow estimate has the denominator's mean in
    its place. Dividing by what was drawn cancels the luck of the draw, as common randomized measurements do
    by subtraction (Vermersch et al. 2024). The bias falls as 1 / bases.
    """
    dimension, masses = len(parities.sums), _masses(tensors)
    expected = _chances(tensors, parities.grouped.unitaries)
    pauli.transform(expected.reshape(-1), pauli.hadamards(parities.qubits))
    by_weight = np.eye(parities.qubits + 1)[:, parities.weights]
    sizes, masses = by_weight @ expected**2, masses * (masses > _ROUNDING)
    masses[0] = 0
    ratios, changes = ratio_over_bases(by_weight @ (expected * parities.sums) / parities.shots, sizes)
    influence = masses @ changes
    variance = float(influence @ influence)
    if parities.flips.calibrated:
        slopes = (
            expected / parities.shots * (masses / sizes.sum(axis=1).clip(_ROUNDING))[parities.weights, None]
        )
        variance += parities.flips.variance(*parities.readout_slopes(np.arange(dimension), slopes))
    return over_bases(1 / dimension + float(masses @ ratios), influence, (0, 1), variance=variance)


def _chances(tensors: Tensors, unitaries: Complexes) -> Reals:
    """Return the chance of each outcome of a pure chain, as [outcome, basis]. Each half is expanded alone."""
    middle, bases = len(tensors) // 2, len(unitaries)
    table = np.empty((2 ** len(tensors), bases))
    for start in range(0, bases, step := max(_AMPLITUDES_AT_ONCE >> len(tensors), 1)):
        some = unitaries[start : start + step]
        # The halves are [basis, outcome, bond] and [basis, bond, outcome].
        left = right = np.ones((len(some), 1, 1), complex)
        turned = [some[:, None, place] @ tensor[:, :, 0] for place, tensor in enumerate(tensors)]
        for each in turned[:middle]:  # [basis, left, outcome, right]
            left = (left @ each.reshape(*each.shape[:2], -1)).reshape(len(some), -1, each.shape[3])
        for each in turned[middle:][::-1]:
            right = (each.reshape(len(some), -1, each.shape[3]) @ right).reshape(*each.shape[:2], -1)
        amplitudes = (left * right if left.shape[2] == 1 else left @ right).reshape(len(some), -1)
        table[:, start : start + step] = (amplitudes.real**2 + amplitudes.imag**2).T
    return table


def _masses(tensors: Tensors) -> Reals:
    """Return A_w for each weight from 0 on: from two copies of a thin chain, or else from every string."""
    qubits = len(tensors)
    if max(map(len, tensors)) > _THIN:
        return np.asarray(np.bincount(string_weights(qubits), string_means(tensors) ** 2) / 2**qubits)
    sums = np.eye(qubits + 1, 1, dtype=complex)[..., None]  # [weight, one copy's bonds, the other's]
    for tensor in tensors:
        transfers = np.einsum("asb,pst,ctd->pacbd", tensor[:, :, 0].conj(), _LETTERS, tensor[:, :, 0])
        transfers = transfers.reshape(4, 1, len(tensor) ** 2, -1)
        idle, *letters = transfers.mT @ sums @ transfers / 2
        sums = idle + np.roll(np.sum(letters, axis=0), 1, axis=0)
    return np.asarray(sums.real.ravel())


def expectation(grouped: ShotsByBasis, terms: dict[Pauli, float], flips: Flips) -> Estimate:
    """Return the mean of a sum of Pauli strings other than the identity: ⟨P⟩ = Σ_b D_bP z_bS / Σ_b D_bP²."""
    directions, starts = grouped.directions, grouped.starts[:-1]
    value, influence, readout = 0.0, np.zeros(len(grouped)), np.zeros((2, len(flips.scores)))
    for string, weight in terms.items():
        places, axes = map(list, zip(*string, strict=True))
        scores = np.array([flips.scores[place].take(grouped.bits[:, place]) for place in places])
        overlaps, parity = directions[:, places, axes].prod(axis=1), scores.prod(axis=0) * grouped.count
        ratio, change = ratio_over_bases(
            overlaps * np.add.reduceat(parity, starts) / grouped.shots, overlaps**2
        )
        value, influence = value + weight * ratio, influence + weight * change
        if flips.calibrated:
            slopes = (weight * overlaps / grouped.shots / (overlaps @ overlaps))[grouped.basis]
            readout[:, places] += [np.full(len(places), weight * ratio), parity / scores @ slopes]
    span = sum(map(abs, terms.values()))
    variance = float(influence @ influence) + flips.variance(*readout)
    return over_bases(value, influence, (-span, span), variance=variance)


def pauli_means(parities: Parities) -> Reals:
    """Return ⟨P⟩ for every string, flattened, as `expectation` estimates it."""
    directions = parities.grouped.directions
    sizes = onto_strings(np.broadcast_to(1.0, parities.sums.shape), directions**2)
    return onto_strings(parities.sums / parities.shots, directions) / np.maximum(sizes, _ROUNDING)
