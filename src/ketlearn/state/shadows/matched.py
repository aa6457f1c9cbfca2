"""Purity and fidelity from Pauli bases, string by string.

Both are 2⁻ᵏ Σ_P y_P, with y = ⟨P⟩² or y = t_P ⟨P⟩ for a target with means t. Each y is estimated without bias
from the shots that match P. If every string was matched, that is all, and it holds for any bases.

Random bases match only some strings of each weight w, and each as likely as another. Those stand for the
rest, by the ratio estimator of survey sampling (Cochran 1977, chapter 6):

    Σ_P y_P ≈ (Σ_P x_P) (Σ_matched ω y) / (Σ_matched ω x)

For purity x = 1. For fidelity x = t², which is y if the state is the target, so that the luck of the draw
cancels. Strings that nothing stands for widen the interval by all that they could add.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.errors import InputError
from ketlearn.state.estimate import Estimate
from ketlearn.state.shadows.intervals import PHANTOMS, Interval, over_bases
from ketlearn.state.shadows.parities import Parities, string_weights

_ROUNDING = 1e-12
_HALF_TRUSTED = 10  # pairs of shots, at which a string's ⟨P⟩² has ω = 1/2: from one pair it is just ±1


@dataclass
class _Total:
    """An estimate and its errors, added up over the weights."""

    parities: Parities
    value: float
    unknown: Reals = field(default_factory=lambda: np.zeros(2))

    def __post_init__(self) -> None:
        self.influence, self._centres = np.zeros((2, len(self.parities.shots)))
        self._slopes, self._readout = np.zeros_like(self.parities.sums), np.zeros((2, self.parities.qubits))

    def add(
        self, whole: float, x: Reals, y: Reals, left: tuple[Reals, Reals], which: Integers, lost: Reals
    ) -> float:
        """Add whole · Σy / Σx, with the change on leaving out each basis, and return the ratio.

        Args:
            whole: The sum of x over all strings of this weight.
            x: ω x of each matched string, and `y` its ω y.
            left: The same two without each basis, of shape (subsets, bases).
            which: The string of each subset and basis.
            lost: The share of the change that is counted where that basis alone matches the string.
        """
        ratio, (x_left, y_left) = float(y.sum() / x.sum()), left
        counted = np.where(x_left > 0, 1, lost)
        change = (((y - ratio * x)[which] - (y_left - ratio * x_left)) * counted).sum(axis=0)
        remaining = x.sum() - ((x[which] - x_left) * counted).sum(axis=0)
        # A basis that alone holds a weight shows no spread. Its distance from zero overstates it: safe.
        alone = x.sum() - (x[which] - x_left).sum(axis=0) < _ROUNDING * x.sum()
        self.influence += whole * np.where(alone, ratio * lost, change / np.where(alone, 1, remaining))
        self.value += whole * ratio
        return ratio

    def add_slopes(
        self, subsets: Integers, slopes: Reals, matches: Reals, means: Reals, own: Reals | float = 0
    ) -> None:
        """Take the derivative along each sum, with the shots and the mean of its string."""
        self._readout += self.parities.readout_slopes(subsets, slopes, own)
        self._slopes[subsets] = slopes = (
            slopes * np.sqrt(matches / np.maximum(matches - 1, 1)) * (matches > 1)
        )
        self._centres += (slopes * means).sum(axis=0)

    def variances(self) -> tuple[float, float, float]:
        """Return the variance over bases, that over shots given the bases, and that of the calibration."""
        shots = self.parities.shot_variance(self._slopes, self._centres)
        return float(self.influence @ self.influence), shots, self.parities.flips.variance(*self._readout)

    def estimate(self, variance: float, limits: Interval, down: float = 0, up: float = 0) -> Estimate:
        """Return the sum in its interval."""
        unknown = self.unknown[0], self.unknown[1]
        return over_bases(
            self.value, self.influence, limits, variance=variance, least=(down, up), unknown=unknown
        )


def purity(parities: Parities, random: bool) -> Estimate:
    """Return tr ρ². A string with n matches, of sum T and sum of squares W, has y = (T² − W) / n(n − 1).

    A few strings may hold most of a weight, as in a product state. A draw that matches a share π misses m of
    them with the chance (1 − π)^m. So the interval reaches up by at least the m that 5% allows, each as large
    as any string so far.
    """
    dimension = len(parities.sums)
    total, null, across = _Total(parities, 1 / dimension), 0.0, 0.0
    largest = missed = 0.0
    for weight, subsets in parities.by_weight():
        _, which, measured = parities.strings(subsets)
        each = [
            measured * part for part in (parities.shots, parities.sums[subsets], parities.squares[subsets])
        ]
        matches, sums, squares = pooled = [_by_string(which, part) for part in each]
        pairs, number = matches * (matches - 1), math.comb(parities.qubits, weight) * 3**weight
        matched = np.count_nonzero(pairs)
        known = number if random and matched else matched
        total.unknown[1] += (number - known) / dimension
        if not matched:
            continue
        damping = 2 * _HALF_TRUSTED if matched < known else _ROUNDING
        x, y = _damped(pooled, damping)
        left = _damped([both[which] - own for both, own in zip(pooled, each, strict=True)], damping)
        largest = min(max(largest, y.max()), 1)
        if matched < known:
            hidden = min(math.log(0.05) // math.log1p(-matched / known), known - matched)
            missed = max(missed, hidden * largest / dimension)
        lost = _counted(matched / known, np.count_nonzero((x[which] > 0) & (left[0] == 0)) / known)
        total.add(known / dimension, x, y, left, which, lost)
        factor = known / dimension / x.sum() * (pairs > 0) / (pairs + damping)
        own, means = 2 * factor[which] * measured, sums / np.maximum(matches, 1)
        total.add_slopes(subsets, own * sums[which], matches[which], means[which], own)
        noise = 2 * (factor * squares / np.maximum(matches, 1)) ** 2  # of one pair, if ⟨P⟩ = 0
        null += noise @ pairs
        across += noise @ (pairs - _by_string(which, each[0] * (each[0] - 1)))
    # A jackknife counts the noise of pairs twice (Efron and Stein 1981).
    bases, shots, calibration = total.variances()
    return total.estimate(
        max(bases - across, shots - null, null) + calibration, (1 / dimension, 1), up=missed
    )


def fidelity(parities: Parities, means: Reals, random: bool) -> Estimate:
    """Return tr(σ ρ), given t_P = tr(σ P) for every string P of a pure state σ, flattened."""
    dimension, letters = len(parities.sums), string_weights(parities.qubits)
    masses, reaches = (np.bincount(letters, part) / dimension for part in (means**2, abs(means)))
    total, ratio, single = _Total(parities, 1 / dimension), 0.0, 0.0
    drops = np.zeros(len(parities.shots))
    for weight, subsets in parities.by_weight():
        if masses[weight] < _ROUNDING:
            continue
        strings, which, measured = parities.strings(subsets)
        each = [measured * part for part in (parities.shots, parities.sums[subsets])]
        matches, sums = (_by_string(which, part) for part in each)
        target = means[strings] * (matches > 0) * (abs(means[strings]) > _ROUNDING**0.5)
        x, seen = target**2, sums / np.maximum(matches, 1)
        matched = x.sum() / dimension
        known = masses[weight] if random and matched else matched
        if (mass := masses[weight] - known) > _ROUNDING:
            # By Cauchy-Schwarz, as a purity is at most 1. A lower weight's ratio is the best guess.
            reach = min(reaches[weight] - abs(target).sum() / dimension, mass**0.5)
            guess = mass * min(max(ratio, 0), 1) * random
            total.value, total.unknown = (
                total.value + guess,
                total.unknown + np.array([guess, -guess]) + reach,
            )
        if not matched:
            continue
        others = matches[which] - each[0]
        kept = target[which] * (others > 0)
        left = kept**2, kept * (sums[which] - each[1]) / np.maximum(others, 1)
        lost = _counted(matched / known, (x[which] - left[0]).sum() / dimension / known)
        ratio = total.add(known, x, target * seen, left, which, lost)
        factor = known / x.sum() * target / np.maximum(matches, 1)
        total.add_slopes(subsets, factor[which] * measured, matches[which], seen[which])
        single += ((factor * (seen - ratio * target))[matches == 1] ** 2).sum()
        share = PHANTOMS * ((factor * target)[which] * measured).sum(axis=0) / known
        drops += 2 * known * share / (1 + share)  # if a few shots of this basis had given the other sign
    bases, shots, calibration = total.variances()
    return total.estimate(max(bases, shots + single) + calibration, (0, 1), float(drops.max()))


def pauli_means(parities: Parities) -> Reals:
    """Return the mean of the matching shots for every string, flattened, or refuse if one has none."""
    means = np.append(1.0, np.full(4**parities.qubits - 1, np.nan))
    for _, subsets in parities.by_weight():
        strings, which, measured = parities.strings(subsets)
        each = parities.shots, parities.sums[subsets]
        matches, sums = (_by_string(which, measured * part) for part in each)
        means[strings[matches > 0]] = sums[matches > 0] / matches[matches > 0]
    if missing := np.count_nonzero(np.isnan(means)):
        raise InputError(
            f"No shot measured {missing:,} Pauli strings on these qubits. List fewer, or fit the state "
            "with state.fit, which takes any bases."
        )
    return means


def _by_string(which: Integers, values: Reals) -> Reals:
    return np.asarray(np.bincount(which.ravel(), values.ravel()), float)


def _damped(pooled: list[Reals], damping: float) -> tuple[Reals, Reals]:
    """Return ω = pairs / (pairs + damping), and ω y, given n, T and W."""
    matches, sums, squares = pooled
    pairs = matches * (matches - 1)
    scale = (pairs > 0) / (pairs + damping)
    return pairs * scale, (sums**2 - squares) * scale


def _counted(matched: float, fragile: float) -> Reals:
    """Return how much of the loss of a string a jackknife should count: the finite-population correction.

    If a share π of the strings is matched, the draw adds a variance in proportion to π(1 − π), where the
    jackknife's is in proportion to the share that the loss of one basis would leave unmatched.
    """
    return np.sqrt(np.clip(matched * (1 - matched) / max(fragile, _ROUNDING), 0, 1))  # type: ignore[no-any-return]
