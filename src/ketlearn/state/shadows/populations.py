"""The chance of each outcome along Z."""

import numpy as np

from ketlearn.core import pauli
from ketlearn.core.arrays import Reals
from ketlearn.state.estimate import Z_95, Estimate
from ketlearn.state.labels import AXES, from_digits
from ketlearn.state.shadows.bases import ShotsByBasis
from ketlearn.state.shadows.flips import Flips
from ketlearn.state.shadows.intervals import PHANTOMS, over_bases, ratio_over_bases, sign_interval
from ketlearn.state.shadows.parities import Parities
from ketlearn.state.shadows.randomness import not_random


def estimate(grouped: ShotsByBasis, flips: Flips, random: bool) -> dict[str, Estimate]:
    """Return every population, from the shots along Z or from all shots, whichever the bases favour.

    The first are frequencies, times the inverse of the readout matrix. The second are

        ⟨s|ρ|s⟩ = 2⁻ᵏ Σ_S (−1)^(s·S) ⟨Z_S⟩

    with each string from every basis that bears on it. The variances are about 1 / (shots along Z) and at
    most 1.5ᵏ / bases.
    """
    qubits = grouped.bits.shape[1]
    along = np.zeros(len(grouped), bool) if grouped.axes is None else (grouped.axes == AXES.index("Z")).all(1)
    shots = float(grouped.shots[along].sum())
    if shots and (not random or shots * 1.5**qubits >= len(grouped)):
        rows = along[grouped.basis]
        counts = np.bincount(from_digits(grouped.bits[rows], 2), grouped.count[rows], 2**qubits)
        found = _along_z(np.asarray(counts, float), flips)
    elif random:
        found = _from_all(grouped, flips)
    elif grouped.axes is None:
        raise not_random()
    else:
        found = [Estimate(0.5**qubits, 0.0, 1.0)] * 2**qubits
    return {f"{outcome:0{qubits}b}": each for outcome, each in enumerate(found)}


def _along_z(counts: Reals, flips: Flips) -> list[Estimate]:
    shots = counts.sum()
    ends = (1 + np.array([sign_interval(shots - count, shots) for count in counts])) / 2
    if flips.perfect:
        return [Estimate(*map(float, numbers)) for numbers in np.column_stack([counts / shots, ends])]
    inverses = np.asarray(np.linalg.inv(flips.matrices), float)
    values, squares = counts / shots, counts / shots
    pauli.transform(values, inverses)
    pauli.transform(squares, inverses**2)
    variances = (squares - values**2).clip(0) / shots + _calibration(values, flips)
    # Wilson's interval, scaled as the correction scales an outcome's own count, allows for rare counts.
    gains = np.ones(len(counts))
    pauli.transform(gains, inverses * np.eye(2))
    reaches = np.maximum(
        gains[:, None] * abs(ends - counts[:, None] / shots), Z_95 * variances[:, None] ** 0.5
    )
    return [
        over_bases(value, np.zeros(1), (0, 1), least=reach)
        for value, reach in zip(values, reaches, strict=True)
    ]


def _from_all(grouped: ShotsByBasis, flips: Flips) -> list[Estimate]:
    qubits, parities = grouped.bits.shape[1], Parities(grouped, flips).sums / grouped.shots
    overlaps = np.ones((1, len(grouped)))
    for along_z in grouped.directions[:, ::-1, 2].T:
        overlaps = np.concatenate([overlaps, overlaps * along_z])
    values, influences = ratio_over_bases(overlaps * parities, overlaps**2)
    values, unknown = values.copy(), np.count_nonzero(~overlaps.any(axis=1)) / 2**qubits
    for table in values, influences:
        pauli.transform(table.reshape(-1), pauli.hadamards(qubits) / 2)
    variances = (influences**2).sum(axis=1) + _calibration(values, flips)
    rare = PHANTOMS / (grouped.shots.sum() + PHANTOMS)
    return [
        over_bases(
            value, influence, (0, 1), variance=variance, least=(rare, rare), unknown=(unknown, unknown)
        )
        for value, influence, variance in zip(values, influences, variances, strict=True)
    ]


def _calibration(values: Reals, flips: Flips) -> Reals:
    """Return the variance that the calibration gives to each population."""
    if not flips.calibrated:
        return np.zeros(len(values))
    bits = 1 << np.arange(len(flips.scores))[::-1]
    outcomes = np.arange(len(values))[:, None]
    flipped, signs = values[outcomes ^ bits], np.where(outcomes & bits, -1, 1)
    wholes, rests = (values[:, None] - flipped) / 2, signs * (values[:, None] + flipped) / 2
    return np.array(list(map(flips.variance, wholes, rests)))
